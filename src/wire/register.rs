//! The control registers, at the start of an accelerator's window.

use std::ops::Range;

use super::{join, split};

pub const STATUS: u64 = 0x000;
pub const COMMAND: u64 = 0x200;
/// Where [`Identity`] starts.
pub const IDENTITY: u64 = 0x300;
/// The least size of the register space.
pub const SPACE: u64 = 0x400;

pub const STATUS_STALLED: u32 = 1 << 0;
pub const STATUS_PAUSED: u32 = 1 << 1;
pub const STATUS_IN_RESET: u32 = 1 << 2;

pub const COMMAND_RESET: u32 = 1;
pub const COMMAND_RUN: u32 = 2;
pub const COMMAND_PAUSE: u32 = 4;

pub const VERSION: u32 = 3;
/// Pointers and memory starts are absolute addresses. Without it, pointers count from the start of
/// data memory, starts count from the control block, and nothing else can be reached.
pub const FEATURE_BUS_MASTER: u64 = 1 << 0;

/// The start of data memory belongs to the firmware's constants.
pub const FIRMWARE_CONSTANTS_SIZE: u64 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment {
    pub start: u64,
    pub size: u64,
}

impl Segment {
    /// Where the segment lies when `origin` is taken as 0, unless it lies before it or overflows.
    pub fn counted_from(self, origin: u64) -> Option<Range<u64>> {
        let start = self.start.checked_sub(origin)?;
        Some(start..start.checked_add(self.size)?)
    }
}

/// The registers in which an accelerator describes itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    pub version: u32,
    pub cores: u32,
    pub control_size: u32,
    pub configuration: Segment,
    pub queue: Segment,
    pub data: Segment,
    pub features: u64,
    pub pointer_size: u32,
}

impl Identity {
    pub const WORDS: usize = 19;

    pub fn decode(words: &[u32; Self::WORDS]) -> Self {
        let wide = |at: usize| join(&words[at..at + 2]);
        Self {
            version: words[2],
            cores: words[3],
            control_size: words[4],
            configuration: Segment { size: words[5].into(), start: wide(6) },
            queue: Segment { size: wide(8), start: wide(10) },
            data: Segment { size: wide(12), start: wide(14) },
            features: wide(16),
            pointer_size: words[18],
        }
    }

    pub fn encode(&self) -> [u32; Self::WORDS] {
        let mut words = [0; Self::WORDS];
        let configuration_size = self.configuration.size as u32;
        words[2..6].copy_from_slice(&[
            self.version,
            self.cores,
            self.control_size,
            configuration_size,
        ]);
        let (queue, data) = (self.queue, self.data);
        let wide = [
            self.configuration.start,
            queue.size,
            queue.start,
            data.size,
            data.start,
            self.features,
        ];
        words[6..18].copy_from_slice(wide.map(split).as_flattened());
        words[18] = self.pointer_size;
        words
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each register holds its own offset, so the numbers below are those of the AlmaIF manual.
    #[test]
    fn identity_registers_are_at_their_documented_offsets() {
        let mut words = std::array::from_fn(|index| IDENTITY as u32 + 4 * index as u32);
        words[..2].fill(0);
        let identity = Identity {
            version: 0x308,
            cores: 0x30C,
            control_size: 0x310,
            configuration: Segment { size: 0x314, start: 0x31C_0000_0318 },
            queue: Segment { size: 0x324_0000_0320, start: 0x32C_0000_0328 },
            data: Segment { size: 0x334_0000_0330, start: 0x33C_0000_0338 },
            features: 0x344_0000_0340,
            pointer_size: 0x348,
        };
        assert_eq!(Identity::decode(&words), identity);
        assert_eq!(identity.encode(), words);
    }
}
