//! Where things are in an accelerator's window. Its registers are input, so all of it is checked.

use std::ops::Range;

use super::AlmaifError;
use crate::bus::{BoardError, Window};
use crate::wire::register::{self, Identity, Segment};
use crate::wire::{Record, queue};

// Data memory holds, in this order: the firmware's constants; printf scratch, which ends with the seal;
// scratch for performance counters, unless the accelerator is one of almacl's; and a cell for each packet
// in flight, with its record and arguments. The rest is free for buffers.
const PRINTF_SIZE: u64 = 64;
const PRINTF_END: u64 = register::FIRMWARE_CONSTANTS_SIZE + PRINTF_SIZE;
/// The size of a record with the pointers to the counters, and padding.
const LONG_RECORD_SIZE: u64 = 48;
pub const ARGUMENTS_SIZE: u64 = 96;
pub(super) const MAX_CELL_SIZE: u64 = LONG_RECORD_SIZE + ARGUMENTS_SIZE;
/// More packets in flight gain nothing, and lengthen the drain before a load.
const MAX_DEPTH: u64 = 256;
/// The most slots that a ring may have, which bounds the work of clearing it.
const MAX_SLOTS: u64 = 1 << 20;

/// All ranges are offsets in the window.
#[derive(Debug)]
pub(super) struct Layout {
    pub configuration: Range<u64>,
    pub queue: u64,
    pub slots: u64,
    /// How many packets can be in flight.
    pub depth: u32,
    pub pointer_size: usize,
    /// The distance from a record to its packet's arguments.
    pub record_size: u64,
    /// The first cell's distance from the start of data memory.
    first_cell: u64,
    features: u64,
    data: Range<u64>,
    /// The pointer by which the accelerator names the start of data memory.
    data_pointer: u64,
}

impl Layout {
    pub(super) fn new(identity: &Identity, window: &Window) -> Result<Self, AlmaifError> {
        let expect = |holds: bool, what, found: u64, expected| match holds {
            true => Ok(()),
            false => Err(AlmaifError::Reply { what, found: found.to_string(), expected }),
        };
        let Identity { version, cores, pointer_size, control_size, .. } = *identity;
        if version == u32::MAX {
            return Err(BoardError::Lost.into());
        }
        expect(version == register::VERSION, "AlmaIF version", version.into(), "3")?;
        expect(cores == 1, "a core count of", cores.into(), "1")?;
        expect(matches!(pointer_size, 4 | 8), "a pointer size of", pointer_size.into(), "4 or 8")?;

        let bus_master = identity.features & register::FEATURE_BUS_MASTER != 0;
        let aligned = || identity.queue.start - identity.queue.start % window.size.max(1);
        let origin = if bus_master { window.base.unwrap_or_else(aligned) } else { 0 };
        let mut taken = vec![];
        taken.push(0..register::SPACE.max(control_size.into()));
        let mut claim = |what, segment: Segment| {
            let is_free = |range: &Range<u64>| {
                range.start.is_multiple_of(4)
                    && range.end <= window.size
                    && taken
                        .iter()
                        .all(|other| other.end <= range.start || range.end <= other.start)
            };
            match segment.counted_from(origin).filter(is_free) {
                _ if segment.size == 0 => Ok(0..0),
                Some(range) => {
                    taken.push(range.clone());
                    Ok(range)
                }
                None => Err(AlmaifError::Reply {
                    what,
                    found: format!("of {} bytes at {:#x}", segment.size, segment.start),
                    expected: "an aligned range of its own within the window",
                }),
            }
        };
        let configuration = claim("configuration memory", identity.configuration)?;
        let queue = claim("queue memory", identity.queue)?.start;
        let data = claim("data memory", identity.data)?;

        let slots = queue::slots(identity.queue.size);
        expect((1..=MAX_SLOTS).contains(&slots), "a queue length of", slots, "1 to 1048576")?;
        // Only almacl's own accelerators take slices, and none of them writes counters.
        let (record_size, first_cell, least) = if identity.features & register::FEATURE_SLICES != 0
        {
            (Record::SIZE, PRINTF_END, "at least 4288")
        } else {
            (LONG_RECORD_SIZE, PRINTF_END + Record::COUNTERS_SIZE, "at least 4368")
        };
        let cells = identity.data.size.saturating_sub(first_cell) / (record_size + ARGUMENTS_SIZE);
        expect(cells > 0, "a data memory size of", identity.data.size, least)?;
        // Without a bus master, buffers need data memory too.
        let cells = if bus_master { cells } else { cells.div_ceil(4) };
        Ok(Self {
            configuration,
            queue,
            slots,
            depth: slots.min(cells).min(MAX_DEPTH) as u32,
            record_size,
            first_cell,
            features: identity.features,
            pointer_size: pointer_size as usize,
            data,
            data_pointer: if bus_master { identity.data.start } else { 0 },
        })
    }

    pub(super) fn has(&self, feature: u64) -> bool {
        self.features & feature != 0
    }

    pub(super) fn packet(&self, index: u32) -> u64 {
        self.queue + queue::packet_offset(index, self.slots)
    }

    /// The pointer to a packet's record, which its arguments follow.
    pub(super) fn cell(&self, index: u32) -> u64 {
        self.end_of_cells(index % self.depth)
    }

    /// The pointer to the end of the first `count` cells.
    fn end_of_cells(&self, count: u32) -> u64 {
        self.data_pointer + self.first_cell + (self.record_size + ARGUMENTS_SIZE) * u64::from(count)
    }

    /// The offset of the word by which the driver recognises its own logic. No accelerator uses it.
    pub(super) fn seal(&self) -> u64 {
        self.data.start + PRINTF_END - 4
    }

    /// A cell with a blank record and no arguments. Some firmware writes through a record's pointers on
    /// every dispatch, so they point at scratch memory.
    pub(super) fn blank_cell(&self) -> [u32; MAX_CELL_SIZE as usize / 4] {
        let mut words = [0; _];
        // The pointers have 32 bits, so firmware that uses them cannot have its memory above 4 GiB.
        let Ok(printf_end) = u32::try_from(self.data_pointer + PRINTF_END) else { return words };
        let record = Record {
            printf_position: printf_end - PRINTF_SIZE as u32,
            printf_buffer: printf_end - PRINTF_SIZE as u32 + 4,
            printf_capacity: PRINTF_SIZE as u32 - 8,
            ..Record::default()
        };
        words[..Record::WORDS].copy_from_slice(&record.encode());
        if self.record_size == LONG_RECORD_SIZE {
            words[Record::WORDS..][..Record::COUNTER_POINTERS].fill(printf_end);
        }
        words
    }

    /// The addresses in data memory that are free for buffers, in whole words.
    pub(super) fn spare_data(&self) -> Range<u64> {
        self.end_of_cells(self.depth)..self.data_pointer + (self.data.end - self.data.start) / 4 * 4
    }

    pub(super) fn offset_of(&self, data_pointer: u64) -> u64 {
        data_pointer - self.data_pointer + self.data.start
    }
}
