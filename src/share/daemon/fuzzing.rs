//! The daemon's reading and checking of requests with nothing run, for fuzzers and property tests.

use std::sync::Arc;

use almacl_device::{
    BuiltInKernels, Caller, Device, Extent, Fault, HostMemory, MemoryId, Placement, Transfer,
};
use almacl_kernels::Operand;

use super::accounts::{Account, UserLimits};
use super::checks::Validator;
use crate::fabric::Fabric;
use crate::fabric::Work;
use crate::share::protocol::{self, ARENA_SIZE, Header, Request};

pub struct FuzzHarness {
    account: Arc<Account>,
    arena: HostMemory,
}

/// Bytes that a request would touch, and the size of the buffer or the arena that they should be in.
pub type Reach = (std::ops::Range<u64>, u64);

impl FuzzHarness {
    pub fn new(fabric: Fabric) -> Result<Self, Fault> {
        fabric.start()?;
        Ok(Self {
            account: Arc::new(Account::new(fabric.into(), "trial", &UserLimits::default())),
            arena: HostMemory::zeroed(ARENA_SIZE)?,
        })
    }

    /// Takes frames that lie end to end, as a new session would, up to the first breach.
    pub fn reaches_of(&self, mut frames: &[u8]) -> Vec<Reach> {
        let mut scope = Validator::new(
            self.account.clone(),
            self.account.fabric.list().unwrap_or_default(),
            self.arena.span(),
        );
        let mut reaches = Vec::new();
        while let Some(Ok(header)) =
            frames.split_off(..Header::SIZE).and_then(<[u8]>::as_array).map(Header::decode)
            && let Some(Ok(Request { action, .. })) =
                frames.split_off(..header.body_size).map(protocol::decode)
            && let Ok(checked) = scope.check(action)
        {
            let Some(checked) = checked else { continue };
            let size_of = |id: MemoryId| {
                checked.holdings.iter().find(|held| held.memory == id).map_or(0, |held| held.size)
            };
            let mut note = |size, placement: Placement, extent: Extent| {
                reaches.extend(placement.rows(extent).map(|row| (row, size)))
            };
            match &checked.work {
                Work::Launch(launch) => launch.plan.operands.iter().for_each(|operand| {
                    if let Operand::Bytes { storage, range, .. } = operand {
                        note(
                            size_of(*storage),
                            Placement::at(range.start),
                            [range.end - range.start, 1, 1],
                        );
                    }
                }),
                Work::Transfer(transfer) => match **transfer {
                    Transfer::Write { from: ref host, to: board, extent }
                    | Transfer::Read { from: board, to: ref host, extent } => {
                        note(host.0.size(), host.1, extent);
                        note(size_of(board.0), board.1, extent);
                    }
                    Transfer::Copy { from, to, extent } => [from, to]
                        .into_iter()
                        .for_each(|(id, block)| note(size_of(id), block, extent)),
                    Transfer::Fill { memory, ref range, .. } => {
                        note(size_of(memory), Placement::at(range.start), transfer.extent())
                    }
                    Transfer::Map { .. } | Transfer::Unmap { .. } => {
                        note(0, Placement::at(0), [1; 3])
                    }
                },
            }
        }
        self.account.fabric.advance(Caller::Driver);
        reaches
    }
}
