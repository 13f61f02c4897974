//! Allocates board memory, whether the driver picks the addresses or the board's own allocator does.

use std::ops::Range;
use std::sync::Arc;

use almacl_device::FreeSpace;
use almaif::BoardError;

use crate::boards::Board;

pub struct Banks {
    board: Arc<dyn Board>,
    free: FreeSpace,
}

pub struct Allocation {
    pub bank: usize,
    /// It may be longer than was asked for.
    pub addresses: Range<u64>,
}

impl Banks {
    pub fn new(board: Arc<dyn Board>) -> Self {
        Self { free: FreeSpace::new(board.info().memory.clone()), board }
    }

    /// Allocates in the first of `banks` that has room.
    pub fn allocate(
        &mut self,
        banks: &[usize],
        size: u64,
    ) -> Result<Option<Allocation>, BoardError> {
        for &bank in banks {
            let addresses = match self.board.allocator() {
                Some(allocator) => allocator.reserve(bank, size)?.map(|start| start..start + size),
                None => self.free.take(size),
            };
            if let Some(addresses) = addresses {
                return Ok(Some(Allocation { bank, addresses }));
            }
        }
        Ok(None)
    }

    pub fn free(&mut self, allocation: Allocation) {
        match self.board.allocator() {
            Some(allocator) => allocator.release(allocation.addresses.start),
            None => self.free.give_back(allocation.addresses),
        }
    }
}
