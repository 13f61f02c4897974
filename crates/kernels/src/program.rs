//! A kernel that is written in OpenCL C, and how the slices of its launches fall on work-groups.

use std::borrow::Cow;

use crate::description::Description;
use crate::expression::Expression;
use crate::geometry::Geometry;

/// The most work-items in a work-group of a program that requires no size.
const LARGEST_FREE_GROUP: u64 = 64;

/// The kernel's parameters are the description's arguments, and then its derived values.
#[derive(Clone, Debug)]
pub struct Program {
    /// The compiler's finished IR, in its text form.
    pub code: Cow<'static, str>,
    /// The work-items that the code needs, if they are not those of the launch.
    pub size: Option<[Expression; 3]>,
    /// The lanes that hardware should have where they fit, if the compiler's own choice is too low.
    pub lanes: Option<u32>,
}

/// The work-groups of one launch of a program.
///
/// Each index of the split axis has an equal share of the work-items, in row-major order. A slice can end
/// only where a step of the kernel's split and a work-group both do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WorkGroups {
    /// Each side is rounded up to a multiple of that of `local`.
    pub global: [u64; 3],
    pub local: [u64; 3],
    /// Takes the place of [`Geometry::step`]. It is a multiple of that, or else the whole axis.
    pub step: u32,
    pub groups_per_step: u64,
}

impl Program {
    pub fn new(code: impl Into<Cow<'static, str>>) -> Self {
        Self { code: code.into(), size: None, lanes: None }
    }

    /// `required` is the size that the code requires of a work-group. Returns `None` if a side of
    /// [`Self::size`] is not a number of work-items.
    pub fn work_groups(
        &self,
        description: &Description,
        geometry: &Geometry,
        required: Option<[u32; 3]>,
    ) -> Option<WorkGroups> {
        let mut size = geometry.grid.sides().map(u64::from);
        for (side, expression) in size.iter_mut().zip(self.size.iter().flatten()) {
            let value = u32::try_from(description.evaluate(expression, geometry)?).ok()?;
            *side = value.max(1).into();
        }
        let local = match required {
            Some(required) => required.map(|side| side.max(1).into()),
            None => [greatest_common_divisor(size[0], LARGEST_FREE_GROUP), 1, 1],
        };
        let counts = [0, 1, 2].map(|axis| size[axis].div_ceil(local[axis]));
        let whole = WorkGroups {
            global: [0, 1, 2].map(|axis| counts[axis] * local[axis]),
            local,
            step: geometry.index_count,
            groups_per_step: product(&counts)?,
        };
        // A program has no way to take up a reduction's state, so it runs a reduction in one piece.
        if !description.splits_freely() {
            return Some(whole);
        }
        for axis in 0..3 {
            // A layer is all the work-items that share their coordinates from `axis` on.
            let layers = product(&size[axis..])?;
            let groups_follow_layers = local[axis + 1..].iter().all(|&side| side == 1)
                && (size[axis].is_multiple_of(local[axis]) || layers == size[axis]);
            if groups_follow_layers && layers.is_multiple_of(geometry.index_count.into()) {
                let per_index = layers / u64::from(geometry.index_count);
                let per_step = per_index.checked_mul(geometry.step.into())?;
                let steps = local[axis] / greatest_common_divisor(per_step, local[axis]);
                let step = steps * u64::from(geometry.step);
                if step >= geometry.index_count.into() {
                    break;
                }
                let groups_per_step = step * per_index / local[axis] * product(&counts[..axis])?;
                return Some(WorkGroups { step: step as u32, groups_per_step, ..whole });
            }
        }
        Some(whole)
    }
}

fn product(numbers: &[u64]) -> Option<u64> {
    numbers.iter().try_fold(1_u64, |product, &number| product.checked_mul(number))
}

fn greatest_common_divisor(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Argument, Element, Extent, Grid, Rules, Shape};

    #[test]
    fn a_step_is_whole_work_groups_or_else_the_whole_launch() {
        // The split, the launch's size, the required group, and the step with its work-groups.
        for (along, step, size, required, expected) in [
            ("items", 1, [1000, 1, 1], Some([256, 1, 1]), (256, 1)),
            ("items", 1, [200, 1, 1], Some([256, 1, 1]), (200, 1)),
            ("items", 1, [24, 5, 1], None, (8, 1)),
            ("items", 1, [100, 3, 1], Some([64, 1, 1]), (300, 6)),
            ("items / 6", 1, [600, 1, 1], Some([64, 1, 1]), (32, 3)),
            ("height", 8, [100, 12, 1], Some([64, 1, 1]), (8, 16)),
            ("height", 6, [40, 100, 1], Some([16, 4, 1]), (12, 9)),
            ("height * depth", 1, [40, 6, 3], Some([16, 4, 1]), (18, 18)),
            ("depth", 1, [40, 6, 3], Some([16, 4, 1]), (1, 6)),
        ] {
            let description = Description {
                name: String::new(),
                id: 0,
                summary: String::new(),
                keywords: Vec::new(),
                shape: Shape::Volume,
                arguments: vec![Argument::output("out", Element::U8, Extent::PerItem)],
                rules: Rules::default().split(along, step),
            };
            let [width, height, depth] = size;
            let geometry = description.geometry(Grid::new(width, height, depth), &[]).unwrap();
            let groups = Program::new("").work_groups(&description, &geometry, required).unwrap();
            assert_eq!((groups.step, groups.groups_per_step), expected, "{along} {size:?}");
        }
    }
}
