//! A copy of some of a buffer's bytes between the host and the buffer's slot, which any thread can make.

use std::ops::Range;

use almacl_device::MemoryId;
use almaif::BoardError;

use super::byte_set::{Ranges, size_of_all};
use super::endpoint::Endpoint;
use crate::boards::Board;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    Fill,
    Save,
}

pub struct Move {
    /// Its name in traces.
    pub(super) name: &'static str,
    pub(super) memory: MemoryId,
    pub(super) direction: Direction,
    pub(super) ranges: Ranges,
    /// The address of the slot.
    pub(super) address: u64,
    /// The copy on the host, or zeros.
    pub(super) off_board: Endpoint,
}

impl Move {
    pub fn run(&self, board: &dyn Board) -> Result<(), BoardError> {
        let slot = Endpoint::Board(self.address);
        let (source, target) = match self.direction {
            Direction::Fill => (&self.off_board, &slot),
            Direction::Save => (&slot, &self.off_board),
        };
        let mut bounce = Vec::new();
        for range in &self.ranges {
            source.copy_to(board, range.clone(), (target, range.start), &mut bounce)?;
        }
        Ok(())
    }

    pub(super) fn size(&self) -> u64 {
        size_of_all(&self.ranges)
    }

    /// Drops all but its first `size` bytes.
    pub(super) fn truncate(&mut self, mut size: u64) {
        self.ranges.retain(|Range { start, end }| {
            let length = size.min(*end - *start);
            *end = *start + length;
            size -= length;
            length > 0
        });
    }
}
