//! Evaluates a kernel's description for one global size and one set of scalars. Bounds checks, guards and
//! slices all come from the result.

use std::ops::{Range, RangeInclusive};

use smallvec::SmallVec;

use crate::description::{Argument, Description, Extent, Kind, Shape};
use crate::expression::Expression;
use crate::refusal::Refusal;
use crate::rules::{Example, SIZE_NAMES};

/// A list with one entry for each argument. It needs no allocation for a streaming kernel.
pub type Few<T> = SmallVec<[T; 5]>;

/// A launch's work-items. Those of an element-wise kernel or a sequence are flattened to one row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    pub width: u32,
    pub height: u32,
    pub depth: u32,
}

/// The sizes of one launch that meets its kernel's rules.
#[derive(Clone, Debug)]
pub struct Geometry {
    pub grid: Grid,
    /// The length of the axis along which the launch is split. It is at least 1.
    pub index_count: u32,
    /// Every slice starts at a multiple of this index.
    pub step: u32,
    /// How much the launch has to do, in whatever the kernel's speed counts. It is at least 1.
    pub work: u64,
    /// The bits of each scalar argument, and then each derived value.
    pub scalars: Few<u64>,
    /// One for each buffer argument.
    pub buffers: Few<Span>,
}

/// The bytes that a launch touches of one buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    /// From the first byte to the last. It is at least 1, and `u64::MAX` if it would be more.
    pub size: u64,
    /// `None` if any slice may touch all of the bytes.
    pub rows: Option<Rows>,
}

/// Index `i` of the split axis has `length` bytes, from the byte `i * pitch` on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rows {
    pub length: u64,
    pub pitch: u64,
}

/// The values of the names in a kernel's expressions.
struct Scope<'a> {
    description: &'a Description,
    grid: Grid,
    /// As in [`Geometry`], though the derived values may not all be there yet.
    scalars: &'a [u64],
}

impl Grid {
    pub fn new(width: u32, height: u32, depth: u32) -> Self {
        Self { width, height, depth }
    }

    pub fn sides(self) -> [u32; 3] {
        [self.width, self.height, self.depth]
    }

    pub fn items(self) -> u64 {
        u64::from(self.width) * u64::from(self.height) * u64::from(self.depth)
    }
}

impl Span {
    /// The bytes that a slice touches, counted from the first that the launch does. `indices` is not empty.
    pub fn part(&self, indices: Range<u64>) -> Range<u64> {
        match self.rows {
            Some(Rows { length, pitch }) => {
                indices.start * pitch..(indices.end - 1) * pitch + length
            }
            None => 0..self.size,
        }
    }

    /// Whether there are bytes between the rows, which the launch leaves alone.
    pub fn has_gaps(&self) -> bool {
        self.rows.is_some_and(|rows| rows.pitch > rows.length && self.size > rows.length)
    }
}

impl Geometry {
    /// The most slices that the launch can be cut into.
    pub fn step_count(&self) -> u32 {
        self.index_count.div_ceil(self.step)
    }

    /// The indices in a range of steps. The last step may be short.
    pub fn indices_of(&self, steps: Range<u32>) -> Range<u32> {
        steps.start * self.step..steps.end.saturating_mul(self.step).min(self.index_count)
    }

    /// The share of the launch's work that so many indices have, rounded up.
    pub fn work_of(&self, indices: u64) -> u64 {
        if self.work == u64::from(self.index_count) {
            return indices;
        }
        (u128::from(self.work) * u128::from(indices)).div_ceil(self.index_count.into()) as u64
    }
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
    /// Reads a global size, which has one to three sides and no zero, as this kernel's shape says.
    pub fn grid(&self, global: &[u64]) -> Result<Grid, Refusal> {
        let items = (global.iter().try_fold(1_u64, |items, &size| items.checked_mul(size)))
            .and_then(|items| u32::try_from(items).ok())
            .ok_or_else(|| Refusal::TooManyItems(global.to_vec()))?;
        // Each side is a factor of `items`, so it fits.
        let side = |axis: usize| global.get(axis).map_or(1, |&size| size as u32);
        match self.shape {
            Shape::ElementWise | Shape::Sequence => Ok(Grid::new(items, 1, 1)),
            Shape::Picture if global.len() < 2 || side(2) != 1 => {
                Err(Refusal::Dimensions(global.to_vec()))
            }
            Shape::Picture | Shape::Volume => Ok(Grid::new(side(0), side(1), side(2))),
        }
    }

    /// Checks a launch against the kernel's rules, and works out its sizes. `scalars` has the bits of each
    /// scalar argument.
    pub fn geometry(&self, grid: Grid, scalars: &[u64]) -> Result<Geometry, Refusal> {
        for (argument, &value) in self.scalar_arguments().zip(scalars) {
            argument.check_value(value)?;
        }
        let rules = &self.rules;
        let mut scalars = Few::from_slice(scalars);
        for derived in &rules.derived {
            let scope = Scope { description: self, grid, scalars: &scalars };
            scalars.push(scope.number(&derived.value, 0..=u32::MAX.into())?);
        }
        let scope = Scope { description: self, grid, scalars: &scalars };
        for condition in &rules.requires {
            scope.require(condition)?;
        }
        let (index_count, step) = match &rules.split {
            Some(split) => (scope.number(&split.along, 1..=u32::MAX.into())?, split.step),
            None => (grid.items(), 1),
        };
        let work = match &rules.work {
            Some(work) => scope.number(work, 1..=u64::MAX)?,
            None => grid.items(),
        };
        let mut buffers = Few::new();
        for argument in &self.arguments {
            if let Kind::Buffer { extent, .. } = &argument.kind {
                buffers.push(scope.span(argument, extent, index_count)?);
            }
        }
        Ok(Geometry { grid, index_count: index_count as u32, step, work, scalars, buffers })
    }

    /// The sizes of one of the kernel's examples. The error says why it is not a valid launch.
    pub fn geometry_of(&self, example: &Example) -> Result<Geometry, String> {
        if example.size.contains(&0) {
            return Err("its size has a 0".to_owned());
        }
        let is_scalar = |name: &str| self.scalar_arguments().any(|it| it.name == name);
        if let Some(name) = example.scalars.keys().find(|name| !is_scalar(name)) {
            return Err(format!("{name:?} is not a scalar argument"));
        }
        let mut scalars = Few::new();
        for Argument { name, element, .. } in self.scalar_arguments() {
            let value = example.scalars.get(name).ok_or(format!("it gives no `{name}`"))?;
            let wrong_type = || format!("`{name}` cannot be {value}, given its type");
            scalars.push(element.bits_of(value).ok_or_else(wrong_type)?);
        }
        let grid = self.grid(&example.size.map(u64::from));
        let geometry = grid.and_then(|grid| self.geometry(grid, &scalars));
        geometry.map_err(|refusal| format!("the kernel {refusal}"))
    }

    /// Checks a launch against a condition from one of the kernel's images. No launch meets one that this
    /// release cannot read.
    pub fn check_condition(&self, condition: &str, geometry: &Geometry) -> Result<(), Refusal> {
        let condition: Expression = condition.parse().map_err(|values| Refusal::Rule {
            condition: "a condition to hold".to_owned(),
            values,
            names_the_size: false,
        })?;
        let Geometry { grid, scalars, .. } = geometry;
        Scope { description: self, grid: *grid, scalars }.require(&condition)
    }

    /// The value of an expression in one launch, if it has one.
    pub fn evaluate(&self, expression: &Expression, geometry: &Geometry) -> Option<i128> {
        let Geometry { grid, scalars, .. } = geometry;
        Scope { description: self, grid: *grid, scalars }.evaluate(expression)
    }
}

impl Scope<'_> {
    /// A scalar argument hides a side of the global size that has the same name.
    fn value_of(&self, name: &str) -> Option<i128> {
        let mut values = self.scalars.iter();
        for (argument, &bits) in self.description.scalar_arguments().zip(&mut values) {
            if argument.name == name {
                return argument.element.integer(bits);
            }
        }
        for (derived, &value) in self.description.rules.derived.iter().zip(values) {
            if derived.name == name {
                return Some(value.into());
            }
        }
        let [width, height, depth] = self.grid.sides().map(u64::from);
        let position = SIZE_NAMES.iter().position(|&known| known == name)?;
        Some([width, height, depth, self.grid.items()][position].into())
    }

    fn evaluate(&self, expression: &Expression) -> Option<i128> {
        expression.evaluate(&|name| self.value_of(name))
    }

    fn require(&self, condition: &Expression) -> Result<(), Refusal> {
        match self.evaluate(condition) {
            None | Some(0) => Err(self.refuse(format!("`{condition}`"), &[condition])),
            Some(_) => Ok(()),
        }
    }

    fn number(&self, expression: &Expression, range: RangeInclusive<u64>) -> Result<u64, Refusal> {
        let value = self.evaluate(expression).and_then(|value| u64::try_from(value).ok());
        value.filter(|value| range.contains(value)).ok_or_else(|| {
            let condition = format!("`{expression}` to be {} to {}", range.start(), range.end());
            self.refuse(condition, &[expression])
        })
    }

    fn span(
        &self,
        argument: &Argument,
        extent: &Extent,
        index_count: u64,
    ) -> Result<Span, Refusal> {
        let bytes = |count: u64| count.saturating_mul(argument.element.size() as u64);
        let whole = |count| Ok(Span { size: bytes(count), rows: None });
        let (length, pitch) = match extent {
            Extent::Fixed(count) => return whole(*count),
            Extent::CountedBy(index) => {
                let before = self.description.arguments.iter().take(*index);
                let count = self.scalars.get(before.filter(|it| it.access().is_none()).count());
                return whole(*count.ok_or_else(|| Refusal::Kind(argument.name.clone()))?);
            }
            Extent::Sized(count) => return whole(self.number(count, 1..=u64::MAX)?),
            Extent::PerItem => {
                let length = self.items_per_index(index_count)?;
                (length, length)
            }
            Extent::PerIndex { length, pitch } => self.length_and_pitch(argument, length, pitch)?,
        };
        let rows = Rows { length: bytes(length), pitch: bytes(pitch) };
        let size = (index_count - 1).saturating_mul(rows.pitch).saturating_add(rows.length);
        Ok(Span { size, rows: Some(rows) })
    }

    fn items_per_index(&self, index_count: u64) -> Result<u64, Refusal> {
        let Some(split) = &self.description.rules.split else { return Ok(1) };
        if !self.grid.items().is_multiple_of(index_count) {
            let condition = format!("`items` to be a multiple of `{}`", split.along);
            return Err(self.refuse(condition, &[&Expression::literal("items"), &split.along]));
        }
        Ok(self.grid.items() / index_count)
    }

    fn length_and_pitch(
        &self,
        argument: &Argument,
        length: &Expression,
        pitch: &Option<Expression>,
    ) -> Result<(u64, u64), Refusal> {
        let length_value = self.number(length, 1..=u64::MAX)?;
        let Some(pitch) = pitch else { return Ok((length_value, length_value)) };
        let pitch_value = self.number(pitch, 0..=u64::MAX)?;
        // The rows of an input may overlap, but two slices may not write the same bytes.
        if argument.is_written() && pitch_value < length_value {
            return Err(self.refuse(format!("`{pitch} >= {length}`"), &[pitch, length]));
        }
        Ok((length_value, pitch_value))
    }

    /// The refusal for a condition that is made of these expressions.
    fn refuse(&self, condition: String, expressions: &[&Expression]) -> Refusal {
        let mut values = Vec::new();
        let mut names_the_size = false;
        for name in expressions.iter().flat_map(|expression| expression.names()) {
            names_the_size |= SIZE_NAMES.contains(&name);
            let value = format!("{name} is {}", self.value_of(name).unwrap_or_default());
            if !values.contains(&value) {
                values.push(value);
            }
        }
        let values = if values.is_empty() { "it never is".to_owned() } else { values.join(", ") };
        Refusal::Rule { condition, values, names_the_size }
    }
}
