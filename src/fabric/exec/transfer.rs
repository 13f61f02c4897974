//! A transfer whose source and target have been found, so that any thread can carry it out.

use std::ops::Range;
use std::time::Instant;

use almacl_device::{CommandId, Extent, Fault, MemoryId, Placement, Transfer};
use almacl_host::guest;
use almaif::retry_transient;

use super::completion::{Completion, WorkOutcome};
use crate::boards::Board;
use crate::fabric::context::Effort;
use crate::fabric::memory::endpoint::Endpoint;
use crate::fabric::memory::error::MemoryError;
use crate::fabric::memory::manager::{Lease, MemoryManager};
use crate::fabric::memory::rows::copy_rows;

pub struct TransferTask {
    job: CommandId,
    /// The transfer's name in traces and messages.
    name: &'static str,
    bytes: u64,
    action: Action,
}

enum Action {
    Copy {
        from: Side,
        to: Side,
        extent: Extent,
    },
    /// Hands these board addresses of a view to the host, which synchronizes caches.
    Map(Option<Range<u64>>),
    /// Hands them back.
    Unmap(Option<Range<u64>>),
}

/// The source or the target of a copy.
enum Side {
    Buffer(Lease, Placement),
    /// The application's memory, or a fill's pattern.
    Other(Endpoint, Placement),
}

impl Side {
    fn endpoint(&self) -> &Endpoint {
        match self {
            Self::Buffer(lease, _) => &lease.endpoint,
            Self::Other(endpoint, _) => endpoint,
        }
    }

    fn placement(&self) -> Placement {
        let (Self::Buffer(_, placement) | Self::Other(_, placement)) = self;
        *placement
    }
}

impl TransferTask {
    pub fn plan(
        job: CommandId,
        transfer: &Transfer,
        memory: &mut MemoryManager,
        effort: Effort,
    ) -> Result<Self, MemoryError> {
        let (name, bytes) = transfer.describe();
        let extent = transfer.extent();
        let lease_source = |memory: &mut MemoryManager, (id, placement): (MemoryId, Placement)| {
            let bounds = placement.bounds(extent).unwrap_or_default();
            Side::Buffer(memory.lease_to_read(id, &bounds), placement)
        };
        let mut lease_target = |(id, placement): (MemoryId, Placement)| {
            let bounds = placement.bounds(extent).unwrap_or_default();
            let lease = if bounds.end - bounds.start == bytes {
                memory.lease_to_overwrite(id, &bounds, effort)?
            } else {
                memory.lease_to_write(id, &bounds)?
            };
            Ok::<_, MemoryError>(Side::Buffer(lease, placement))
        };
        let action = match transfer {
            Transfer::Write { from: (span, placement), to, .. } => {
                let from = Side::Other(Endpoint::Host(span.clone()), *placement);
                Action::Copy { from, to: lease_target(*to)?, extent }
            }
            Transfer::Read { from, to: (span, placement), .. } => {
                let to = Side::Other(Endpoint::Host(span.clone()), *placement);
                Action::Copy { from: lease_source(memory, *from), to, extent }
            }
            Transfer::Copy { from, to, .. } => {
                let to = lease_target(*to)?;
                Action::Copy { from: lease_source(memory, *from), to, extent }
            }
            Transfer::Fill { memory: id, range, pattern } => {
                let from = Side::Other(Endpoint::Pattern(pattern.clone()), Placement::at(0));
                Action::Copy { from, to: lease_target((*id, Placement::at(range.start)))?, extent }
            }
            Transfer::Map { memory: id, range, .. } => {
                memory.prepare_map(*id, range, effort)?;
                Action::Map(memory.viewed_addresses(*id, range))
            }
            Transfer::Unmap { memory: id, written, .. } => {
                Action::Unmap(memory.viewed_addresses(*id, written))
            }
        };
        Ok(Self { job, name, bytes, action })
    }

    pub fn job(&self) -> CommandId {
        self.job
    }

    /// Whether it copies bytes from or to board memory.
    pub fn touches_board(&self) -> bool {
        match &self.action {
            Action::Copy { from, to, .. } => {
                from.endpoint().is_on_board() || to.endpoint().is_on_board()
            }
            Action::Map(_) | Action::Unmap(_) => false,
        }
    }

    pub fn run(&self, board: &dyn Board) -> Result<(), Fault> {
        match (&self.action, board.mappable()) {
            (Action::Copy { from, to, extent }, _) => {
                let [from, to] = [from, to].map(|side| (side.endpoint(), side.placement()));
                let copy = || guest::contain(|| copy_rows(board, from, to, *extent));
                guest::touch_application(copy).map_err(Fault::bug)??;
            }
            (Action::Map(Some(addresses)), Some(memory)) if !addresses.is_empty() => {
                retry_transient(|| memory.give_to_host(addresses.clone()))?;
            }
            (Action::Unmap(Some(addresses)), Some(memory)) if !addresses.is_empty() => {
                retry_transient(|| memory.give_to_board(addresses.clone()))?;
            }
            (Action::Map(_) | Action::Unmap(_), _) => {}
        }
        Ok(())
    }

    /// Gives back the leases. `outcome` is when the transfer ran, or why it failed.
    pub fn finish(
        self,
        outcome: Result<Range<Instant>, Fault>,
        memory: &mut MemoryManager,
    ) -> Completion {
        if let Action::Copy { from, to, extent } = &self.action {
            if let Side::Buffer(lease, placement) = to
                && let Some(bounds) = placement.bounds(*extent)
            {
                memory.mark_stale(lease.memory(), bounds);
            }
            for side in [from, to] {
                if let Side::Buffer(lease, _) = side {
                    memory.release(lease, outcome.is_ok());
                }
            }
        }
        let outcome = match outcome {
            Ok(span) => {
                memory.trace(self.name, span.clone(), self.bytes);
                WorkOutcome::Transferred(span)
            }
            Err(fault) => WorkOutcome::Failed(fault),
        };
        Completion { job: self.job, units: 0..0, outcome, notices: Vec::new() }
    }
}
