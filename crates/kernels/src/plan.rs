//! Checks a launch against its kernel's description and works out the bytes that it touches.

use std::ops::Range;

use crate::description::{Access, Argument, Description, Shape};
use crate::geometry::{Few, Geometry, Span};
use crate::refusal::Refusal;

/// What an argument is set to. `S` identifies a buffer's storage, and `window` is the part of that
/// storage that the buffer covers. Different storages never overlap.
#[derive(Clone, Debug)]
pub enum Binding<S> {
    Buffer { storage: S, window: Range<u64> },
    Scalar(u64),
}

/// An argument as a launch uses it. An output with gaps between its rows counts as read and written,
/// since what the gaps held before the launch must be there afterwards.
#[derive(Clone, Debug, PartialEq)]
pub enum Operand<S> {
    Bytes { storage: S, range: Range<u64>, access: Access },
    Value(u64),
}

/// A launch that has passed its checks: it stays within its buffers, and has no forbidden overlap.
#[derive(Clone, Debug)]
pub struct Plan<S> {
    pub geometry: Geometry,
    /// The global offset. The operands' ranges already include it.
    pub first: u64,
    pub operands: Few<Operand<S>>,
}

impl Description {
    /// Checks a launch, and works out its operands. The caller ensures that `global` contains no zero,
    /// that `offset` is empty or as long as `global`, and that there is a binding for each argument.
    pub fn plan<S: Clone + PartialEq>(
        &self,
        global: &[u64],
        offset: &[u64],
        bindings: &[Binding<S>],
    ) -> Result<Plan<S>, Refusal> {
        let grid = self.grid(global)?;
        let first = match offset {
            _ if offset.iter().all(|&offset| offset == 0) => 0,
            &[first] if self.shape == Shape::ElementWise => first,
            _ => return Err(Refusal::Offset(offset.to_vec())),
        };
        let mut scalars = Few::new();
        for (argument, binding) in self.arguments.iter().zip(bindings) {
            match (argument.access(), binding) {
                (None, &Binding::Scalar(value)) => scalars.push(value),
                (Some(_), Binding::Buffer { .. }) => {}
                _ => return Err(Refusal::Kind(argument.name.clone())),
            }
        }
        let geometry = self.geometry(grid, &scalars)?;
        let mut operands = Few::new();
        self.push_operands(&mut operands, &geometry, first, bindings)?;
        Ok(Plan { geometry, first, operands })
    }

    /// The part of [`Self::plan`] that depends on the buffers. `geometry` is that of the scalars among
    /// `bindings`, and each binding is of its argument's kind.
    #[inline]
    pub fn push_operands<S: Clone + PartialEq>(
        &self,
        operands: &mut Few<Operand<S>>,
        geometry: &Geometry,
        first: u64,
        bindings: &[Binding<S>],
    ) -> Result<(), Refusal> {
        let mut buffer_count = 0;
        for (argument, binding) in self.arguments.iter().zip(bindings) {
            operands.push(match binding {
                Binding::Scalar(value) => Operand::Value(*value),
                Binding::Buffer { storage, window } => {
                    let span = &geometry.buffers[buffer_count];
                    buffer_count += 1;
                    let access = match argument.access() {
                        Some(Access::Write) if span.has_gaps() => Access::ReadWrite,
                        access => access.unwrap_or(Access::Read),
                    };
                    let range = bytes_within(argument, span, first, window)?;
                    Operand::Bytes { storage: storage.clone(), range, access }
                }
            });
        }
        self.check_overlap(operands)
    }

    /// Refuses an output that overlaps another buffer. The one exception is an element-wise kernel's
    /// output on exactly the bytes of an input.
    fn check_overlap<S: PartialEq>(&self, operands: &[Operand<S>]) -> Result<(), Refusal> {
        let buffers = || {
            self.arguments.iter().zip(operands).filter_map(|(argument, operand)| match operand {
                Operand::Bytes { storage, range, access } => {
                    Some((argument, storage, range, *access))
                }
                Operand::Value(_) => None,
            })
        };
        for (output, storage, written, _) in buffers().filter(|(.., access)| access.writes()) {
            for (other, other_storage, range, access) in buffers() {
                let overlaps = storage == other_storage
                    && written.start < range.end
                    && range.start < written.end;
                let in_place =
                    self.shape == Shape::ElementWise && access == Access::Read && written == range;
                if overlaps && !in_place && !std::ptr::eq(output, other) {
                    return Err(Refusal::Overlap {
                        output: output.name.clone(),
                        other: other.name.clone(),
                    });
                }
            }
        }
        Ok(())
    }
}

/// The bytes of `span` after the global offset `first`, if they lie within `window`.
#[inline]
fn bytes_within(
    argument: &Argument,
    span: &Span,
    first: u64,
    window: &Range<u64>,
) -> Result<Range<u64>, Refusal> {
    let size = window.end - window.start;
    let skip = u128::from(first) * u128::from(span.rows.map_or(0, |rows| rows.pitch));
    let needed = skip + u128::from(span.size);
    if needed > u128::from(size) {
        return Err(Refusal::PastEnd { argument: argument.name.clone(), needed, size });
    }
    Ok(window.start + skip as u64..window.start + needed as u64)
}
