//! Decodes and validates requests without running them, for fuzzers and property tests.

use std::ops::Range;
use std::sync::Arc;

use almacl::{BuildQueue, Fabric};
use almacl_device::{Argument, Caller, Extent, Fault, HostSpan, MemoryId, Placement, Transfer};
use almacl_kernels::{Kernel, Operand};
use almacl_protocol::{ARENA_SIZE, Header, Request};

use crate::account::{Account, UserLimits};
use crate::board::Board;
use crate::validator::{Task, Validated, Validator};

pub struct FuzzHarness {
    account: Arc<Account>,
    kernels: Vec<Arc<Kernel>>,
    arena: HostSpan,
}

/// Bytes that a request would touch, and the size of the buffer or the arena that they must lie in.
#[derive(Debug)]
pub struct Access {
    pub bytes: Range<u64>,
    pub limit: u64,
}

impl Access {
    pub fn is_in_bounds(&self) -> bool {
        self.bytes.start <= self.bytes.end && self.bytes.end <= self.limit
    }
}

impl FuzzHarness {
    pub fn new(fabric: Fabric) -> Result<Self, Fault> {
        let board = Arc::new(Board::start(fabric)?);
        Ok(Self {
            kernels: board.describe(1).kernels,
            account: Arc::new(Account::new(
                board,
                "fuzzer",
                &UserLimits::default(),
                None,
                BuildQueue::new(1),
            )),
            arena: HostSpan::zeroed(ARENA_SIZE)?,
        })
    }

    /// Takes frames that lie end to end as a new session would, up to the first that is denied.
    pub fn accesses_of(&self, mut frames: &[u8]) -> Vec<Access> {
        let mut validator =
            Validator::new(self.account.clone(), self.kernels.clone(), self.arena.clone());
        let mut accesses = Vec::new();
        while let Some(request) = next_request(&mut frames)
            && let Ok(validated) = validator.validate(request.action)
        {
            list_accesses(&validated, &mut accesses);
        }
        self.account.board.device().advance(Caller::Driver);
        accesses
    }
}

fn next_request(frames: &mut &[u8]) -> Option<Request> {
    let header = Header::decode(frames.split_off(..Header::SIZE)?.as_array()?).ok()?;
    almacl_protocol::decode(frames.split_off(..header.body_size)?).ok()
}

fn list_accesses(validated: &Validated, accesses: &mut Vec<Access>) {
    // A memory that is not among the request's own buffers has no room at all.
    let size_of = |memory: MemoryId| {
        let own = validated.allocations.iter().find(|allocation| allocation.memory == memory);
        own.map_or(0, |allocation| allocation.size)
    };
    let mut add_block = |limit: u64, placement: Placement, extent: Extent| {
        accesses.extend(placement.rows(extent).map(|bytes| Access { bytes, limit }));
    };
    match &validated.task {
        Task::Launch { plan, .. } => {
            for operand in &plan.operands {
                if let Operand::Bytes { storage, range, .. } = operand {
                    accesses.push(Access { bytes: range.clone(), limit: size_of(*storage) });
                }
            }
        }
        Task::LaunchCompiled { kernel, range, arguments } => {
            if kernel.prepare(range, arguments).is_ok() {
                for argument in arguments {
                    if let Argument::Buffer(buffer) = argument {
                        let bytes = buffer.window.clone();
                        accesses.push(Access { bytes, limit: size_of(buffer.memory) });
                    }
                }
            }
        }
        Task::Transfer { transfer, .. } => match transfer {
            Transfer::Write { from: host, to: board, extent }
            | Transfer::Read { from: board, to: host, extent } => {
                add_block(host.0.size(), host.1, *extent);
                add_block(size_of(board.0), board.1, *extent);
            }
            Transfer::Copy { from, to, extent } => {
                add_block(size_of(from.0), from.1, *extent);
                add_block(size_of(to.0), to.1, *extent);
            }
            Transfer::Fill { memory, range, .. } => {
                accesses.push(Access { bytes: range.clone(), limit: size_of(*memory) });
            }
            // No client may get a view of the board's memory.
            Transfer::Map { .. } | Transfer::Unmap { .. } => {
                accesses.push(Access { bytes: 0..1, limit: 0 });
            }
        },
        Task::Prefetch(_) | Task::BuffersSaved | Task::Nothing => {}
    }
}
