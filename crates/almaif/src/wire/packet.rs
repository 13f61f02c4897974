//! The packet ring, its packets, and the record in which a packet's outcome is left.

use std::ops::Range;

use super::words::{join, split};

/// Queue memory: a header the size of a packet, then the packets. Offsets are in bytes.
pub mod queue {
    pub const PACKET_SIZE: u64 = 64;
    pub const PACKET_WORDS: usize = 16;

    pub const LENGTH: u64 = 24;
    pub const WRITE_INDEX: u64 = 40;
    pub const READ_INDEX: u64 = 48;

    /// In a packet of any kind: the word at which its record's address starts.
    pub const RECORD_WORD: usize = 14;
    /// In a dispatch: where its three sizes, its kernel, its arguments' address and its slice start.
    pub const GRID_WORD: usize = 3;
    pub const KERNEL_WORD: usize = 8;
    pub const ARGUMENTS_WORD: usize = 10;
    pub const SLICE_WORD: usize = 12;
    /// In an AND barrier: the words of its five signal addresses.
    pub const SIGNAL_WORDS: std::ops::Range<usize> = 2..12;

    /// The number of slots in a queue memory of this size. The header's length field cannot be used, since
    /// firmware may overwrite it.
    pub fn slots(memory_size: u64) -> u64 {
        (memory_size / PACKET_SIZE).saturating_sub(1)
    }

    pub fn packet_offset(index: u32, slots: u64) -> u64 {
        PACKET_SIZE * (1 + u64::from(index) % slots)
    }
}

/// The low half of a packet's first word. This is not HSA's encoding.
pub mod header {
    pub const INVALID: u32 = 1;
    pub const DISPATCH: u32 = 1 << 2;
    pub const BARRIER_AND: u32 = 1 << 3;
    pub const AFTER_ALL_EARLIER: u32 = 1 << 8;

    /// With `FEATURE_SLICES`: the reserved field holds a slice's first work-group and their number.
    pub const SLICED: u32 = 1 << 14;

    pub fn is_invalid(first_word: u32) -> bool {
        first_word & 0xFFFF == INVALID
    }
}

/// A kernel launch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dispatch {
    pub dimensions: u16,
    /// The work-groups of a built-in kernel are single items, which every grid divides into.
    pub work_group: [u16; 3],
    /// In work-items.
    pub grid: [u32; 3],
    /// What to compute, if not all: work-groups, or the indices of the axis along which a built-in kernel
    /// is split.
    pub slice: Option<Range<u32>>,
    pub kernel: u64,
    pub arguments: u64,
    pub record: u64,
}

impl Dispatch {
    pub fn encode(&self) -> [u32; queue::PACKET_WORDS] {
        let mut words = [0; queue::PACKET_WORDS];
        words[0] = u32::from(self.dimensions) << 16 | header::DISPATCH | header::AFTER_ALL_EARLIER;
        let [x, y, z] = self.work_group.map(u32::from);
        words[1..3].copy_from_slice(&[y << 16 | x, z]);
        words[queue::GRID_WORD..][..3].copy_from_slice(&self.grid);
        for (word, value) in [
            (queue::KERNEL_WORD, self.kernel),
            (queue::ARGUMENTS_WORD, self.arguments),
            (queue::RECORD_WORD, self.record),
        ] {
            words[word..][..2].copy_from_slice(&split(value));
        }
        if let Some(Range { start, end }) = self.slice {
            words[0] |= header::SLICED;
            words[queue::SLICE_WORD..][..2].copy_from_slice(&[start, end - start]);
        }
        words
    }

    pub fn decode(words: &[u32; queue::PACKET_WORDS]) -> Self {
        let wide = |word: usize| join(&words[word..][..2]);
        let (first, count) = (words[queue::SLICE_WORD], words[queue::SLICE_WORD + 1]);
        Self {
            dimensions: (words[0] >> 16) as u16,
            work_group: [words[1], words[1] >> 16, words[2]].map(|size| size as u16),
            grid: std::array::from_fn(|side| words[queue::GRID_WORD + side]),
            slice: (words[0] & header::SLICED != 0).then(|| first..first.wrapping_add(count)),
            kernel: wide(queue::KERNEL_WORD),
            arguments: wide(queue::ARGUMENTS_WORD),
            record: wide(queue::RECORD_WORD),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record {
    /// The packet's outcome, which is 0 until it is done. No other field shows that it is done.
    pub completion: u32,
    /// When the packet started and finished, in the accelerator's cycles. Both stay 0 if it has no clock.
    pub start: u64,
    pub finish: u64,
    pub printf_buffer: u32,
    pub printf_capacity: u32,
    /// The address of the word that counts the bytes printed.
    pub printf_position: u32,
}

impl Record {
    pub const WORDS: usize = 8;
    pub const SIZE: u64 = 32;
    pub const START_WORD: usize = 2;
    pub const FINISH_WORD: usize = 4;
    /// AFOCL's fused Canny reads this many more words after a record. Each is a pointer, through which
    /// it writes `COUNTERS_SIZE` bytes of performance counters.
    pub const COUNTER_POINTERS: usize = 3;
    pub const COUNTERS_SIZE: u64 = 64;
    pub const SUCCESS: u32 = 1;
    pub const FAILURE: u32 = 2;

    pub fn encode(&self) -> [u32; Self::WORDS] {
        let mut words = [0; Self::WORDS];
        words[..2].copy_from_slice(&[self.completion, self.printf_buffer]);
        words[Self::START_WORD..][..4]
            .copy_from_slice([self.start, self.finish].map(split).as_flattened());
        words[6..].copy_from_slice(&[self.printf_capacity, self.printf_position]);
        words
    }

    pub fn decode(words: &[u32; Self::WORDS]) -> Self {
        Self {
            completion: words[0],
            printf_buffer: words[1],
            start: join(&words[Self::START_WORD..][..2]),
            finish: join(&words[Self::FINISH_WORD..][..2]),
            printf_capacity: words[6],
            printf_position: words[7],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dispatch_has_the_documented_layout() {
        let dispatch = Dispatch {
            dimensions: 2,
            work_group: [1; 3],
            grid: [640, 480, 1],
            slice: None,
            kernel: 25,
            arguments: 0x1_0000_0040,
            record: 0x2_0000_0020,
        };
        let words = [0x0002_0104, 0x0001_0001, 1, 640, 480, 1, 0, 0, 25, 0, 0x40, 1, 0, 0, 0x20, 2];
        assert_eq!(dispatch.encode(), words);
        assert_eq!(Dispatch::decode(&words), dispatch);

        let sliced = Dispatch { slice: Some(100..107), ..dispatch };
        let words = sliced.encode();
        assert_eq!((words[0], &words[12..14]), (0x0002_4104, &[100, 7][..]));
        assert_eq!(Dispatch::decode(&words), sliced);

        let grouped = Dispatch { work_group: [16, 8, 2], ..sliced };
        assert_eq!(grouped.encode()[1..3], [0x0008_0010, 2]);
        assert_eq!(Dispatch::decode(&grouped.encode()), grouped);
    }

    /// Each word holds its own byte offset.
    #[test]
    fn a_record_has_the_documented_layout() {
        let words = [0, 4, 8, 12, 16, 20, 24, 28];
        let record = Record {
            completion: 0,
            printf_buffer: 4,
            start: 12 << 32 | 8,
            finish: 20 << 32 | 16,
            printf_capacity: 24,
            printf_position: 28,
        };
        assert_eq!(Record::decode(&words), record);
        assert_eq!(record.encode(), words);
    }

    #[test]
    fn a_ring_of_three_wraps_after_its_third_packet() {
        assert_eq!(queue::slots(256), 3);
        assert_eq!([0, 1, 2, 3].map(|index| queue::packet_offset(index, 3)), [64, 128, 192, 64]);
    }
}
