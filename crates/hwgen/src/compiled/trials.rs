//! Makes up launches of an unknown kernel whose result does not depend on the order of its
//! work-items, and runs them in the interpreter.
//!
//! Made-up arguments can make any kernel race. So the work-items are first run as work-groups of one,
//! each alone and all in both orders. Only if those runs agree is a launch of all of them a trial, and
//! otherwise it has just one.

use std::ops::Range;
use std::time::Duration;

use almacl_compiler::interpreter;
use almacl_compiler::ir::{Kernel, Op, ParameterKind, Query, Space, Terminator};
use almacl_compiler::launch::{Argument, Buffer, Launch, NdRange, Outcome, Status};
use anyhow::Result;

/// The second is for kernels of one dimension. With 4 lanes or more, a row ends in a partly empty token.
const GRIDS: [[u64; 3]; 2] = [[18, 2, 1], [37, 1, 1]];
const BUFFER_BYTES: usize = 16 << 10;
const LOCAL_BYTES: u64 = 4 << 10;
/// Each gives a set of arguments. They are small, since they are often sizes and counts.
const INTEGERS: [u64; 3] = [20, 3, 0];
const TIME_LIMIT: Duration = Duration::from_millis(100);

/// A launch, and what it must do.
pub struct Trial {
    pub range: NdRange,
    /// The bytes of each argument before the launch and after it. Those of local memory give its size.
    pub before: Vec<Vec<u8>>,
    pub after: Vec<Vec<u8>>,
    pub outcome: Outcome,
}

pub fn trials(kernel: &Kernel) -> Result<Vec<Trial>> {
    let mut trials = Vec::new();
    for integer in INTEGERS {
        let before = arguments(kernel, integer);
        let mut ranges = vec![NdRange::linear(1, 1)];
        for grid in GRIDS {
            let apart = NdRange {
                dimensions: 2,
                global_offset: [0; 3],
                global_size: grid,
                local_size: [1; 3],
            };
            if is_independent(kernel, apart, &before)? {
                ranges.push(apart);
                if ignores_groups(kernel) {
                    ranges.push(NdRange { local_size: grid, ..apart });
                }
                break;
            }
        }
        for range in ranges {
            let mut after = before.clone();
            let outcome = run(kernel, range, 0..range.group_count(), &mut after)?;
            if outcome.status != Status::TimedOut {
                trials.push(Trial { range, before: before.clone(), after, outcome });
            }
        }
    }
    Ok(trials)
}

fn arguments(kernel: &Kernel, integer: u64) -> Vec<Vec<u8>> {
    let mut rng = fastrand::Rng::with_seed(integer);
    let mut arguments = Vec::new();
    for parameter in &kernel.parameters {
        let size = match parameter.kind {
            ParameterKind::Value { size } => size as usize,
            ParameterKind::Global | ParameterKind::Constant => BUFFER_BYTES,
            ParameterKind::Local => LOCAL_BYTES as usize,
        };
        let is_value = matches!(parameter.kind, ParameterKind::Value { .. });
        let mut bytes = Vec::new();
        while bytes.len() < size {
            if parameter.type_name.starts_with("float") {
                bytes.extend((4.0 * rng.f32() - 2.0).to_le_bytes());
            } else if parameter.type_name.starts_with("double") {
                bytes.extend((4.0 * rng.f64() - 2.0).to_le_bytes());
            } else if is_value {
                bytes.extend(integer.to_le_bytes());
            } else {
                bytes.extend(rng.u32(..64).to_le_bytes());
            }
        }
        bytes.truncate(size);
        arguments.push(bytes);
    }
    arguments
}

fn run(
    kernel: &Kernel,
    range: NdRange,
    groups: Range<u64>,
    contents: &mut [Vec<u8>],
) -> Result<Outcome> {
    let mut arguments = Vec::new();
    for (parameter, bytes) in kernel.parameters.iter().zip(contents) {
        arguments.push(match parameter.kind {
            ParameterKind::Value { .. } => Argument::Value(bytes),
            ParameterKind::Local => Argument::Local(bytes.len() as u64),
            _ => Argument::Buffer(Buffer::from_slice(bytes)),
        });
    }
    let launch =
        Launch { groups, group_timeout: Some(TIME_LIMIT), ..Launch::new(range, &arguments) };
    Ok(interpreter::run(kernel, &launch)?)
}

/// Whether the work-groups change different bytes, and leave the same whatever their order.
fn is_independent(kernel: &Kernel, range: NdRange, before: &[Vec<u8>]) -> Result<bool> {
    let count = range.group_count();
    let [mut merged, mut forwards, mut backwards] = [(); 3].map(|()| before.to_vec());
    for group in 0..count {
        let mut alone = before.to_vec();
        for (contents, group) in
            [(&mut alone, group), (&mut forwards, group), (&mut backwards, count - 1 - group)]
        {
            if run(kernel, range, group..group + 1, contents)?.status != Status::Done {
                return Ok(false);
            }
        }
        for (index, changed) in alone.iter().enumerate().filter(|(it, new)| **new != before[*it]) {
            for (at, &byte) in changed.iter().enumerate() {
                if byte != before[index][at] {
                    if merged[index][at] != before[index][at] {
                        return Ok(false);
                    }
                    merged[index][at] = byte;
                }
            }
        }
    }
    Ok(merged == forwards && merged == backwards)
}

/// Whether the kernel does the same however its work-items are grouped.
fn ignores_groups(kernel: &Kernel) -> bool {
    use Query::{GroupCount, GroupId, LocalId, LocalSize};
    let function = &kernel.function;
    let asks = |op: Op| matches!(op, Op::Query(LocalId | LocalSize | GroupId | GroupCount, _));
    !function.values.iter().any(|instruction| asks(instruction.op))
        && !function.blocks.iter().any(|it| matches!(it.terminator, Terminator::Barrier { .. }))
        && !kernel.objects.iter().any(|object| object.kind.space() == Space::Local)
}
