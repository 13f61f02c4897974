//! The control registers, at the start of an accelerator's window.

use std::ops::Range;

use super::words::{join, split};

pub const STATUS: u64 = 0x000;
pub const PROGRAM_COUNTER: u64 = 0x004;
pub const CYCLES: u64 = 0x008;
pub const COMMAND: u64 = 0x200;
/// Where [`Identity`] starts.
pub const IDENTITY: u64 = 0x300;
/// The word of [`Identity`] that holds [`VERSION`].
pub const INTERFACE_VERSION: u64 = 0x308;
/// With [`FEATURE_IMAGE_ID`]: four words that name the image.
pub const IMAGE_ID: u64 = 0x350;
/// With [`FEATURE_PROGRESS`]: a word that keeps changing while a packet makes progress.
pub const PROGRESS: u64 = 0x360;
/// The least size of the register space.
pub const SPACE: u64 = 0x400;

/// The registers of [`Identity`].
pub mod at {
    pub const VERSION: u64 = 0x308;
    pub const CORES: u64 = 0x30C;
    pub const CONTROL_SIZE: u64 = 0x310;
    pub const CONFIGURATION_SIZE: u64 = 0x314;
    pub const CONFIGURATION_START: u64 = 0x318;
    pub const QUEUE_SIZE: u64 = 0x320;
    pub const QUEUE_START: u64 = 0x328;
    pub const DATA_SIZE: u64 = 0x330;
    pub const DATA_START: u64 = 0x338;
    pub const FEATURES: u64 = 0x340;
    pub const POINTER_SIZE: u64 = 0x348;
}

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
/// These are almacl's extensions, in the word that AlmaIF leaves empty.
pub const FEATURE_SLICES: u64 = 1 << 32;
pub const FEATURE_IMAGE_ID: u64 = 1 << 33;
pub const FEATURE_PROGRESS: u64 = 1 << 34;

/// The start of data memory belongs to the firmware's constants.
pub const FIRMWARE_CONSTANTS_SIZE: u64 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment {
    pub start: u64,
    pub size: u64,
}

impl Segment {
    /// The segment's range relative to `origin`, or `None` if it starts before `origin` or overflows.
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
        let word = |offset| words[Self::index(offset)];
        let wide = |offset| join(&[word(offset), word(offset + 4)]);
        Self {
            version: word(at::VERSION),
            cores: word(at::CORES),
            control_size: word(at::CONTROL_SIZE),
            configuration: Segment {
                size: word(at::CONFIGURATION_SIZE).into(),
                start: wide(at::CONFIGURATION_START),
            },
            queue: Segment { size: wide(at::QUEUE_SIZE), start: wide(at::QUEUE_START) },
            data: Segment { size: wide(at::DATA_SIZE), start: wide(at::DATA_START) },
            features: wide(at::FEATURES),
            pointer_size: word(at::POINTER_SIZE),
        }
    }

    pub fn encode(&self) -> [u32; Self::WORDS] {
        let mut words = [0; Self::WORDS];
        for (offset, word) in [
            (at::VERSION, self.version),
            (at::CORES, self.cores),
            (at::CONTROL_SIZE, self.control_size),
            (at::CONFIGURATION_SIZE, self.configuration.size as u32),
            (at::POINTER_SIZE, self.pointer_size),
        ] {
            words[Self::index(offset)] = word;
        }
        for (offset, wide) in [
            (at::CONFIGURATION_START, self.configuration.start),
            (at::QUEUE_SIZE, self.queue.size),
            (at::QUEUE_START, self.queue.start),
            (at::DATA_SIZE, self.data.size),
            (at::DATA_START, self.data.start),
            (at::FEATURES, self.features),
        ] {
            words[Self::index(offset)..][..2].copy_from_slice(&split(wide));
        }
        words
    }

    fn index(offset: u64) -> usize {
        (offset - IDENTITY) as usize / 4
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
