//! The work that a daemon's board takes, and the memory that it touches.

use std::ops::Range;
use std::sync::Arc;

use almacl_compiler::ir;
use almacl_compiler::launch::NdRange;
use almacl_device::{Argument, BufferAccess, Effect, HostSpan, MemoryId, Transfer};
use almacl_kernels::{Access, Few, Kernel, Operand, Plan};
use almacl_protocol::KernelHandle;
use bitstream_db::Digest;

pub(super) enum Work {
    Transfer(Arc<Transfer>),
    Launch(Arc<Launch>),
    Compiled(Arc<CompiledLaunch>),
}

pub(super) struct Launch {
    pub kernel: Arc<Kernel>,
    pub plan: Plan<MemoryId>,
}

/// All that the daemon is told of a compiled kernel, once in each session.
pub(super) struct KernelDefinition {
    pub handle: KernelHandle,
    pub code: Arc<ir::Kernel>,
    pub binary: Vec<u8>,
    pub pins: Option<Vec<Digest>>,
}

/// The terms are those of [`crate::board_compiler::RunnableKernel::admit`].
pub(super) struct CompiledLaunch {
    pub kernel: Arc<KernelDefinition>,
    pub range: NdRange,
    pub arguments: Vec<Argument>,
    pub accesses: Few<BufferAccess>,
}

/// A device memory that some work names.
pub(super) struct MemoryUse {
    pub memory: MemoryId,
    /// From the first byte that the work may write to the last. It is empty for an input.
    pub written: Range<u64>,
}

impl Work {
    pub(super) fn memories(&self) -> Few<MemoryUse> {
        let mut uses = Few::new();
        let mut add = |memory: &MemoryId, written: Option<Range<u64>>| {
            uses.push(MemoryUse { memory: *memory, written: written.unwrap_or_default() });
        };
        match self {
            Self::Launch(launch) => {
                for operand in &launch.plan.operands {
                    if let Operand::Bytes { storage, range, access } = operand {
                        add(storage, (*access != Access::Read).then(|| range.clone()));
                    }
                }
            }
            Self::Compiled(launch) => {
                for BufferAccess { argument, range, effect } in &launch.accesses {
                    if let Some(memory) = launch.arguments[*argument].memory() {
                        add(&memory, (*effect != Effect::Read).then(|| range.clone()));
                    }
                }
            }
            Self::Transfer(transfer) => match &**transfer {
                Transfer::Write { to, extent, .. } => add(&to.0, to.1.bounds(*extent)),
                Transfer::Read { from, .. } => add(&from.0, None),
                Transfer::Copy { from, to, extent } => {
                    add(&from.0, None);
                    add(&to.0, to.1.bounds(*extent));
                }
                Transfer::Fill { memory, range, .. } => add(memory, Some(range.clone())),
                Transfer::Map { memory, .. } | Transfer::Unmap { memory, .. } => add(memory, None),
            },
        }
        uses
    }

    pub(super) fn as_transfer(&self) -> Option<&Transfer> {
        match self {
            Self::Transfer(transfer) => Some(transfer),
            Self::Launch(_) | Self::Compiled(_) => None,
        }
    }

    /// The number of bytes that pass through the arena, if the work is a read or a write.
    pub(super) fn arena_bytes(&self) -> Option<u64> {
        match self.as_transfer()? {
            Transfer::Write { extent, .. } | Transfer::Read { extent, .. } => {
                Some(extent.iter().product())
            }
            _ => None,
        }
    }

    /// The host addresses from which a write takes its bytes.
    pub(super) fn host_source(&self) -> Option<Range<usize>> {
        match self.as_transfer()? {
            Transfer::Write { from: (span, _), .. } => Some(addresses_of(span)),
            _ => None,
        }
    }

    /// The host addresses at which a read puts its bytes.
    pub(super) fn host_target(&self) -> Option<Range<usize>> {
        match self.as_transfer()? {
            Transfer::Read { to: (span, _), .. } => Some(addresses_of(span)),
            _ => None,
        }
    }
}

fn addresses_of(span: &HostSpan) -> Range<usize> {
    span.address(0).addr()..span.address(span.size()).addr()
}
