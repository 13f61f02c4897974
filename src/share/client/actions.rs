//! Putting a command in the protocol's words.

use std::sync::Arc;

use almacl_device::{MemoryId, Placement, Transfer};
use almacl_kernels::{Extent, Kernel, Kind, Operand};
use rustc_hash::FxHashMap;

use super::pieces::Piece;
use crate::share::client::work::Launch;
use crate::share::protocol::{Action, Argument, Buffer};

/// What the daemon knows this client's buffers and kernels by.
pub(super) struct Names {
    sizes: FxHashMap<MemoryId, u64>,
    /// In the daemon's order, with gaps for any that this version cannot take. Each comes with whether
    /// the daemon has been told to expect it.
    kernels: Vec<(Option<Arc<Kernel>>, bool)>,
}

impl Names {
    pub(super) fn new(kernels: Vec<Option<Arc<Kernel>>>) -> Self {
        Self {
            sizes: FxHashMap::default(),
            kernels: kernels.into_iter().map(|kernel| (kernel, false)).collect(),
        }
    }

    pub(super) fn add(&mut self, id: MemoryId, size: u64) {
        self.sizes.insert(id, size);
    }

    pub(super) fn remove(&mut self, id: MemoryId) -> Option<Action> {
        self.sizes.remove(&id).map(|_| Action::Free { handle: id.0 })
    }

    pub(super) fn expect(&mut self, kernel: &Kernel) -> Option<Action> {
        let index = self.index_of(kernel)?;
        (!std::mem::replace(&mut self.kernels[index].1, true))
            .then_some(Action::Expect { kernel: index as u32 })
    }

    /// `at` is where a piece of a read or a write is in the arena.
    pub(super) fn transfer(
        &self,
        transfer: &Transfer,
        piece: Piece,
        at: u64,
    ) -> Result<Action, String> {
        let (extent, block) = (piece.extent, |(id, whole)| (self.buffer(id), piece.within(whole)));
        Ok(match *transfer {
            Transfer::Write { to, .. } => Action::Write { at, to: block(to), extent },
            Transfer::Read { from, .. } => Action::Read { from: block(from), at, extent },
            Transfer::Copy { from, to, .. } => {
                Action::Copy { from: block(from), to: block(to), extent }
            }
            Transfer::Fill { memory, ref range, ref pattern } => {
                let (buffer, Placement { offset, .. }) =
                    block((memory, Placement::at(range.start)));
                Action::Fill { buffer, offset, size: piece.size(), pattern: pattern.clone() }
            }
            Transfer::Map { .. } | Transfer::Unmap { .. } => {
                return Err("a client has no views to map".to_owned());
            }
        })
    }

    pub(super) fn launch(&self, Launch { kernel, plan, .. }: &Launch) -> Result<Action, String> {
        let arguments =
            kernel.description.arguments.iter().zip(&plan.operands).map(|(argument, operand)| {
                match operand {
                    Operand::Value(value) => Argument::Scalar(*value),
                    Operand::Bytes { storage, range, .. } => {
                        let is_offset =
                            matches!(argument.kind, Kind::Buffer { extent: Extent::PerItem, .. });
                        Argument::Buffer(
                            self.buffer(*storage),
                            range.start
                                - u64::from(is_offset)
                                    * plan.first
                                    * argument.element.size() as u64,
                        )
                    }
                }
            });
        let kernel =
            self.index_of(kernel).ok_or("it no longer offers a kernel that it did")? as u32;
        Ok(Action::Launch {
            kernel,
            grid: [plan.grid.width, plan.grid.height],
            first: plan.first,
            arguments: arguments.collect(),
        })
    }

    fn index_of(&self, kernel: &Kernel) -> Option<usize> {
        self.kernels
            .iter()
            .position(|(own, _)| own.as_ref().is_some_and(|own| own.is_same_as(kernel)))
    }

    fn buffer(&self, id: MemoryId) -> Buffer {
        Buffer { handle: id.0, size: self.sizes[&id] }
    }
}
