//! Turns a launch, or a piece of a transfer, into the protocol's terms.

use almacl_compiler::ir::ParameterKind;
use almacl_device::{Fault, MemoryId, Placement, Transfer};
use almacl_kernels::{Extent, Kind, Operand};
use almacl_protocol::{Action, Argument, Block, Buffer, CompiledArgument, IndexSpace};

use super::buffers::BufferTable;
use super::pieces::Piece;
use super::work::{CompiledLaunch, Launch};

/// `at` is where the piece of a read or a write lies in the arena.
pub(super) fn transfer(
    transfer: &Transfer,
    piece: Piece,
    at: u64,
    buffers: &BufferTable,
) -> Result<Action, Fault> {
    let extent = piece.extent;
    let block = |&(id, whole): &(MemoryId, Placement)| -> Result<Block, Fault> {
        Ok(Block { buffer: buffer(id, buffers)?, placement: piece.within(whole) })
    };
    match transfer {
        Transfer::Write { to, .. } => Ok(Action::Write { at, to: block(to)?, extent }),
        Transfer::Read { from, .. } => Ok(Action::Read { from: block(from)?, at, extent }),
        Transfer::Copy { from, to, .. } => {
            Ok(Action::Copy { from: block(from)?, to: block(to)?, extent })
        }
        Transfer::Fill { memory, range, pattern } => {
            let Block { buffer, placement } = block(&(*memory, Placement::at(range.start)))?;
            let (offset, size) = (placement.offset, piece.size());
            Ok(Action::Fill { buffer, offset, size, pattern: pattern.clone() })
        }
        Transfer::Map { .. } | Transfer::Unmap { .. } => {
            Err(Fault::bug("a daemon's board has no views to map".to_owned()))
        }
    }
}

/// The daemon does not trust the client's plan, so it is sent the arguments from which to make its own.
/// `index` is the kernel's place in the daemon's list.
pub(super) fn launch(launch: &Launch, index: u32, buffers: &BufferTable) -> Result<Action, Fault> {
    let Launch { kernel, plan } = launch;
    let mut arguments = Vec::with_capacity(plan.operands.len());
    for (argument, operand) in kernel.description.arguments.iter().zip(&plan.operands) {
        arguments.push(match operand {
            Operand::Value(value) => Argument::Scalar(*value),
            Operand::Bytes { storage, range, .. } => {
                let mut origin = range.start;
                // The plan has added the global offset, and the daemon's plan will add it again.
                if matches!(argument.kind, Kind::Buffer { extent: Extent::PerItem, .. }) {
                    origin -= plan.first * argument.element.size() as u64;
                }
                Argument::Buffer { buffer: buffer(*storage, buffers)?, origin }
            }
        });
    }
    let grid = plan.geometry.grid.sides();
    Ok(Action::Launch { kernel: index, grid, first: plan.first, arguments })
}

pub(super) fn compiled_launch(
    launch: &CompiledLaunch,
    buffers: &BufferTable,
) -> Result<Action, Fault> {
    use almacl_device::Argument as Given;

    let CompiledLaunch { kernel, range, .. } = launch;
    let mut arguments = Vec::with_capacity(launch.arguments.len());
    for (parameter, given) in kernel.code.parameters.iter().zip(&launch.arguments) {
        arguments.push(match given {
            Given::Buffer(given) => CompiledArgument::Buffer {
                buffer: buffer(given.memory, buffers)?,
                window: given.window.clone(),
            },
            Given::Bytes(bytes) => CompiledArgument::Value(bytes.to_vec()),
            Given::Null { size } if parameter.kind == ParameterKind::Local => {
                CompiledArgument::Local(*size as u32)
            }
            Given::Null { .. } => CompiledArgument::NullBuffer,
            _ => return Err(Fault::bug("a daemon's board takes no such argument".to_owned())),
        });
    }
    let range = Box::new(IndexSpace {
        dimensions: range.dimensions,
        offset: range.global_offset,
        global: range.global_size,
        local: range.local_size,
    });
    Ok(Action::LaunchCompiled { kernel: kernel.handle, range, arguments })
}

fn buffer(id: MemoryId, buffers: &BufferTable) -> Result<Buffer, Fault> {
    match buffers.size_of(id) {
        Some(size) => Ok(Buffer { handle: id.0, size }),
        // The runtime may free a buffer while it is being saved or restored.
        None => Err(Fault::bug("a transfer names a buffer that has been freed".to_owned())),
    }
}
