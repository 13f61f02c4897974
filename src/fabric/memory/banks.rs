//! Room in board memory, whether we pick the addresses or the board does.

use std::ops::Range;
use std::sync::Arc;

use almacl_device::FreeSpace;

use crate::boards::{Board, BoardError};

pub(super) struct Banks {
    board: Arc<dyn Board>,
    free: FreeSpace,
}

impl Banks {
    pub(super) fn new(board: Arc<dyn Board>) -> Self {
        Self { free: FreeSpace::new(board.info().memory.clone()), board }
    }

    /// The first of these banks that has room, and the addresses there.
    pub(super) fn take(
        &mut self,
        banks: &[usize],
        size: u64,
    ) -> Result<Option<(usize, Range<u64>)>, BoardError> {
        for &bank in banks {
            let range = match self.board.allocator() {
                Some(allocator) => allocator.reserve(bank, size)?.map(|start| start..start + size),
                None => self.free.take(size),
            };
            if let Some(range) = range {
                return Ok(Some((bank, range)));
            }
        }
        Ok(None)
    }

    pub(super) fn give_back(&mut self, range: Range<u64>) {
        match self.board.allocator() {
            Some(allocator) => allocator.release(range.start),
            None => self.free.give_back(range),
        }
    }
}
