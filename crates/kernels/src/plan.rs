//! Checks a launch against its kernel's description and works out the bytes that it touches.

use std::ops::Range;

use smallvec::SmallVec;

use super::description::{Access, Argument, Description, Extent, Kind, Shape};

/// A list with one entry for each argument. It needs no allocation for any of the registry's kernels.
pub type Few<T> = SmallVec<[T; 5]>;

/// A launch's work-items. Anything but a picture is flattened to one row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    pub width: u32,
    pub height: u32,
}

impl Grid {
    pub fn items(self) -> u64 {
        u64::from(self.width) * u64::from(self.height)
    }
}

/// What an argument is set to. `S` identifies a buffer's storage, and `window` is the part of that
/// storage that the buffer covers. Different storages never overlap.
#[derive(Clone, Debug)]
pub enum Binding<S> {
    Buffer { storage: S, window: Range<u64> },
    Scalar(u64),
}

/// An argument as a launch uses it.
#[derive(Clone, Debug, PartialEq)]
pub enum Operand<S> {
    Bytes { storage: S, range: Range<u64>, access: Access },
    Value(u64),
}

/// A launch that has passed its checks: it stays within its buffers, and has no forbidden overlap.
#[derive(Clone, Debug)]
pub struct Plan<S> {
    pub grid: Grid,
    /// The global offset. The operands' ranges already include it.
    pub first: u64,
    pub operands: Few<Operand<S>>,
}

/// Why a launch is refused. Each message continues a sentence that starts with the kernel's name.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("takes a 2-D global size, width by height, but was given {0:?}")]
    Dimensions(Vec<u64>),
    #[error("takes at most {max} work-items, but was given {0:?}", max = u32::MAX)]
    TooManyItems(Vec<u64>),
    #[error("cannot take the global offset {0:?}: only element-wise kernels take one, in 1-D")]
    Offset(Vec<u64>),
    #[error("needs {needed} bytes of `{argument}`, whose buffer has {size}")]
    PastEnd { argument: String, needed: u128, size: u64 },
    #[error("cannot write `{output}` where it overlaps `{other}`")]
    Overlap { output: String, other: String },
    #[error("takes {range} for `{argument}`, but was given {value}")]
    Value { argument: String, value: String, range: String },
    #[error("was given the wrong kind of value for `{0}`")]
    Kind(String),
}

impl Argument {
    /// Checks that this argument is a scalar that can have the bits `value`.
    pub fn check_value(&self, value: u64) -> Result<(), Refusal> {
        match &self.kind {
            Kind::Scalar { range } if range.contains(&value) => Ok(()),
            Kind::Scalar { range } => Err(Refusal::Value {
                argument: self.name.clone(),
                value: self.element.format_value(value),
                range: self.element.format_range(range),
            }),
            Kind::Buffer { .. } => Err(Refusal::Kind(self.name.clone())),
        }
    }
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
        let mut operands = Few::new();
        for (argument, binding) in self.arguments.iter().zip(bindings) {
            operands.push(match (&argument.kind, binding) {
                (_, &Binding::Scalar(value)) => {
                    argument.check_value(value)?;
                    Operand::Value(value)
                }
                (&Kind::Buffer { access, extent }, Binding::Buffer { storage, window }) => {
                    let (skip, count) = match extent {
                        Extent::PerItem => (first, grid.items()),
                        Extent::Fixed(count) => (0, count),
                        Extent::CountedBy(index) => (0, self.count(argument, index, bindings)?),
                    };
                    let range = bytes_within(argument, skip, count, window)?;
                    Operand::Bytes { storage: storage.clone(), range, access }
                }
                _ => return Err(Refusal::Kind(argument.name.clone())),
            });
        }
        self.check_overlap(&operands)?;
        Ok(Plan { grid, first, operands })
    }

    fn grid(&self, global: &[u64]) -> Result<Grid, Refusal> {
        let items = (global.iter().try_fold(1_u64, |items, &size| items.checked_mul(size)))
            .and_then(|items| u32::try_from(items).ok())
            .ok_or_else(|| Refusal::TooManyItems(global.to_vec()))?;
        match (self.shape, global) {
            // Each side is a factor of `items`, so it fits.
            (Shape::Picture, &[width, height] | &[width, height, 1]) => {
                Ok(Grid { width: width as u32, height: height as u32 })
            }
            (Shape::Picture, _) => Err(Refusal::Dimensions(global.to_vec())),
            _ => Ok(Grid { width: items, height: 1 }),
        }
    }

    /// The length of the buffer `of`, which is the scalar argument `index`. The scalar is checked first,
    /// so that a count out of range is not reported as a buffer that is too short.
    fn count<S>(
        &self,
        of: &Argument,
        index: usize,
        bindings: &[Binding<S>],
    ) -> Result<u64, Refusal> {
        match (self.arguments.get(index), bindings.get(index)) {
            (Some(counter), Some(&Binding::Scalar(count))) => {
                counter.check_value(count)?;
                Ok(count)
            }
            _ => Err(Refusal::Kind(of.name.clone())),
        }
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
        for (output, storage, written, _) in
            buffers().filter(|(.., access)| *access == Access::Write)
        {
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

/// The bytes of `count` elements after the first `skip`, if they lie within `window`.
fn bytes_within(
    argument: &Argument,
    skip: u64,
    count: u64,
    window: &Range<u64>,
) -> Result<Range<u64>, Refusal> {
    let (element, size) = (argument.element.size() as u64, window.end - window.start);
    let needed = (u128::from(skip) + u128::from(count)) * u128::from(element);
    if needed > u128::from(size) {
        return Err(Refusal::PastEnd { argument: argument.name.clone(), needed, size });
    }
    Ok(window.start + skip * element..window.start + (skip + count) * element)
}
