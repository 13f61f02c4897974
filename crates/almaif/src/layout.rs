//! Where things are in an accelerator's window. Its registers are input, so all of it is checked.

use std::ops::Range;

use super::AlmaifError;
use crate::bus::{BoardError, Window};
use crate::wire::register::{self, Identity, Segment};
use crate::wire::{Record, queue};

/// Data memory, after the firmware's constants: printf scratch and the seal, then a cell for each packet in
/// flight, holding its record and arguments. The rest is free for buffers.
const PRINTF_SIZE: u64 = 64;
pub(super) const CELL_SIZE: u64 = 128;
const FIRST_CELL: u64 = register::FIRMWARE_CONSTANTS_SIZE + PRINTF_SIZE;
pub const ARGUMENTS_SIZE: u64 = CELL_SIZE - Record::SIZE;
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
        let cells = identity.data.size.saturating_sub(FIRST_CELL) / CELL_SIZE;
        expect(cells > 0, "a data memory size of", identity.data.size, "at least 4288")?;
        // Without a bus master, buffers need data memory too.
        let cells = if bus_master { cells } else { cells.div_ceil(4) };
        Ok(Self {
            configuration,
            queue,
            slots,
            depth: slots.min(cells).min(MAX_DEPTH) as u32,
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
        self.data_pointer + FIRST_CELL + CELL_SIZE * u64::from(index % self.depth)
    }

    /// The offset of the word by which the driver recognises its own logic. No accelerator uses it.
    pub(super) fn seal(&self) -> u64 {
        self.data.start + FIRST_CELL - 4
    }

    /// A blank record. Some firmware writes through its printf fields on every dispatch.
    pub(super) fn blank_record(&self) -> Record {
        match u32::try_from(self.data_pointer + FIRST_CELL) {
            Ok(end) => Record {
                printf_position: end - PRINTF_SIZE as u32,
                printf_buffer: end - PRINTF_SIZE as u32 + 4,
                printf_capacity: PRINTF_SIZE as u32 - 8,
                ..Record::default()
            },
            // The fields have 32 bits, so firmware that uses them cannot live up here.
            Err(_) => Record::default(),
        }
    }

    /// The addresses in data memory that are free for buffers, in whole words.
    pub(super) fn spare_data(&self) -> Range<u64> {
        let used = FIRST_CELL + CELL_SIZE * u64::from(self.depth);
        self.data_pointer + used..self.data_pointer + (self.data.end - self.data.start) / 4 * 4
    }

    pub(super) fn offset_of(&self, data_pointer: u64) -> u64 {
        data_pointer - self.data_pointer + self.data.start
    }
}
