//! Generates the test launches with which `almacl build` and `almacl selftest` check a kernel.

use almacl_kernels::{
    Access, Argument, Description, Element, Extent, Geometry, Grid, Kernel, Kind, Shape, Slice,
};
use anyhow::{Context, Result};
use bitstream_db::Limits;
use fastrand::Rng;

use crate::program;

/// The widths and heights to try. They lie around every number of lanes and every burst length, and
/// include rows both shorter and longer than a group.
const SIZES: [(u64, u64); 14] = [
    (1, 1),
    (2, 1),
    (1, 2),
    (3, 3),
    (1, 70),
    (5, 13),
    (15, 4),
    (16, 3),
    (17, 5),
    (64, 2),
    (63, 3),
    (130, 1),
    (33, 40),
    (201, 43),
];

/// The most elements in a buffer whose length is a scalar, if that scalar allows more.
const MAX_COUNT: u64 = 1024;

/// How many sets of random scalars are tried at each size, to find one that meets a kernel's rules.
const ATTEMPTS: usize = 200;
/// The most work in a random launch of a kernel with expressions, and the most elements in its buffers.
const MAX_RANDOM_WORK: u64 = 1 << 17;

/// One launch of a kernel, with its data.
pub struct Case {
    pub grid: Grid,
    pub geometry: Geometry,
    /// The bytes of each argument before the launch. Outputs start out with random bytes.
    pub arguments: Vec<Vec<u8>>,
}

/// How a case's values are chosen.
#[derive(Clone, Copy, PartialEq)]
enum Values {
    Random,
    /// The inputs have only a few distinct values, so that equal neighbours and repeated words occur.
    WithTies,
    /// Each integer scalar has its largest value, which is the slowest for one that counts something.
    LargestScalars,
}

impl Case {
    /// The launch's global size.
    pub fn size(&self) -> [usize; 3] {
        self.grid.sides().map(|side| side as usize)
    }

    /// Runs the case on the CPU, and returns each argument's bytes afterwards. Returns `None` if the
    /// kernel has no CPU implementation.
    pub fn on_cpu(&self, kernel: &Kernel) -> Result<Option<Vec<Vec<u8>>>> {
        let mut after = self.arguments.clone();
        if let Some(code) = kernel.program() {
            let launch = program::prepare(&kernel.description, code, &self.geometry)?;
            program::run(&launch, 0..launch.range.group_count() as u32, &mut after)?;
            return Ok(Some(after));
        }
        let Some(function) = kernel.function() else { return Ok(None) };
        let mut inputs: Vec<&[u8]> = Vec::new();
        let mut outputs: Vec<&mut [u8]> = Vec::new();
        for (argument, bytes) in kernel.description.arguments.iter().zip(&mut after) {
            match argument.access() {
                None => {}
                Some(Access::Read) => inputs.push(bytes),
                Some(Access::Write | Access::ReadWrite) => outputs.push(bytes),
            }
        }
        let items = 0..self.geometry.index_count as usize;
        let slice =
            Slice { grid: self.grid, items, inputs: &inputs, scalars: &self.geometry.scalars };
        function(&slice, &mut outputs);
        Ok(Some(after))
    }
}

/// Makes about 30 cases of different sizes, all within an image's `limits` and of at most `most_items`
/// items. They are the same on every run.
pub fn varied(description: &Description, limits: &Limits, most_items: u32) -> Vec<Case> {
    let mut rng = Rng::with_seed(description.id);
    let step = limits.width_step(1);
    let widest = limits.max_width.unwrap_or(u64::MAX);
    let mut wanted = [SIZES, SIZES].concat();
    if widest <= 1 << 16 {
        wanted.push((widest, 3));
    }

    let mut cases = Vec::new();
    for geometry in examples(description, limits, most_items) {
        cases.push(fill(description, geometry, Values::Random, &mut rng));
    }
    for (index, (width, height)) in wanted.into_iter().enumerate() {
        let (width, height, depth) = match description.shape {
            Shape::ElementWise | Shape::Sequence => (width * height, 1, 1),
            Shape::Picture => (width, height.max(limits.min_height.unwrap_or(1)), 1),
            Shape::Volume => (width, height, [1, 1, 3][index % 3]),
        };
        let width = width.next_multiple_of(step).min(widest - widest % step);
        if (1..=most_items.into()).contains(&width.saturating_mul(height).saturating_mul(depth)) {
            let values = if index < SIZES.len() { Values::Random } else { Values::WithTies };
            let grid = Grid::new(width as u32, height as u32, depth as u32);
            let geometry = if description.has_expressions() {
                search(description, limits, grid, most_items, &mut rng)
            } else {
                draw(description, limits, grid, values, &mut rng)
            };
            cases.extend(geometry.map(|it| fill(description, it, values, &mut rng)));
        }
    }
    cases
}

/// Makes a case for measuring a kernel's speed. It is the kernel's last example if there is one, and
/// otherwise has about `items` items.
pub(crate) fn timed(description: &Description, limits: &Limits, items: u32) -> Result<Case> {
    let (values, mut rng) = (Values::LargestScalars, Rng::with_seed(0));
    let geometry = if description.rules.examples.is_empty() {
        let width = limits.max_width.unwrap_or(u64::MAX).min(64) as u32;
        let grid = description.grid(&[width, items / width].map(u64::from))?;
        draw(description, limits, grid, values, &mut rng)
    } else {
        examples(description, limits, u32::MAX).pop()
    };
    let geometry = geometry.context("none of its examples is within its image's limits")?;
    Ok(fill(description, geometry, values, &mut rng))
}

/// The kernel's examples that are within an image's limits.
fn examples(description: &Description, limits: &Limits, most_items: u32) -> Vec<Geometry> {
    let all = description.rules.examples.iter().filter_map(|it| description.geometry_of(it).ok());
    all.filter(|geometry| is_within(description, geometry, limits, most_items.into())).collect()
}

/// Whether an image takes a launch, and none of its buffers has more than `most_elements` elements.
pub fn is_within(
    description: &Description,
    geometry: &Geometry,
    limits: &Limits,
    most_elements: u64,
) -> bool {
    let [width, height, _] = geometry.grid.sides().map(u64::from);
    let mut scalars = description.scalar_arguments().zip(&geometry.scalars);
    let mut buffers = description.buffer_arguments().zip(&geometry.buffers);
    limits.max_width.is_none_or(|most| width <= most)
        && limits.width_multiple.is_none_or(|step| width.is_multiple_of(step))
        && limits.requires.iter().all(|it| description.check_condition(it, geometry).is_ok())
        && limits.min_height.is_none_or(|least| height >= least)
        && scalars
            .all(|(it, value)| limits.max_arguments.get(&it.name).is_none_or(|most| value <= most))
        && buffers.all(|(argument, span)| {
            span.size / argument.element.size() as u64 <= most_elements
                && limits.max_buffer_bytes.is_none_or(|most| span.size <= most)
                && limits.buffer_alignment.is_none_or(|step| span.size.is_multiple_of(step))
        })
}

/// Chooses the scalars of a kernel that takes any within their ranges.
fn draw(
    description: &Description,
    limits: &Limits,
    grid: Grid,
    values: Values,
    rng: &mut Rng,
) -> Option<Geometry> {
    let indices = 0..description.arguments.len();
    let scalars: Vec<_> =
        indices.filter_map(|index| scalar(description, index, limits, values, rng)).collect();
    description.geometry(grid, &scalars).ok()
}

/// Looks for scalars that meet a kernel's rules at one size. Most scalars of such kernels are sizes
/// themselves, so it tries small numbers and those near the sides of the grid.
fn search(
    description: &Description,
    limits: &Limits,
    grid: Grid,
    most_items: u32,
    rng: &mut Rng,
) -> Option<Geometry> {
    let [width, height, depth] = grid.sides().map(u64::from);
    for _ in 0..ATTEMPTS {
        let mut scalars = Vec::new();
        for Argument { kind, element, .. } in &description.arguments {
            let Kind::Scalar { range } = kind else { continue };
            let pitch = width + rng.u64(1..9);
            let likely = [width, height, depth, pitch, rng.u64(..4), rng.u64(1..40)];
            let integer = likely[rng.usize(..likely.len())].clamp(*range.start(), *range.end());
            scalars.push(if element.is_float() { float(rng, *element) } else { integer });
        }
        if let Ok(geometry) = description.geometry(grid, &scalars)
            && geometry.work <= MAX_RANDOM_WORK
            && is_within(description, &geometry, limits, MAX_RANDOM_WORK.min(most_items.into()))
        {
            return Some(geometry);
        }
    }
    None
}

/// Gives a launch its data.
fn fill(description: &Description, geometry: Geometry, values: Values, rng: &mut Rng) -> Case {
    let (mut scalars, mut spans) = (geometry.scalars.iter(), geometry.buffers.iter());
    let mut arguments = Vec::new();
    for argument in &description.arguments {
        let size = argument.element.size();
        let mut bytes = Vec::new();
        if let Some(access) = argument.access() {
            let has_ties = values == Values::WithTies && access.reads();
            for _ in 0..spans.next().map_or(0, |span| span.size / size as u64) {
                bytes.extend(&element(rng, argument.element, has_ties).to_le_bytes()[..size]);
            }
        } else if let Some(value) = scalars.next() {
            bytes.extend(&value.to_le_bytes()[..size]);
        }
        arguments.push(bytes);
    }
    Case { grid: geometry.grid, geometry, arguments }
}

/// Chooses the bits of the argument with this index if it is a scalar.
fn scalar(
    description: &Description,
    index: usize,
    limits: &Limits,
    values: Values,
    rng: &mut Rng,
) -> Option<u64> {
    let argument = &description.arguments[index];
    let Kind::Scalar { range } = &argument.kind else { return None };
    if argument.element.is_float() {
        return Some(float(rng, argument.element).clamp(*range.start(), *range.end()));
    }
    let least = *range.start();
    let mut most = *range.end();
    if let Some(&limit) = limits.max_arguments.get(&argument.name) {
        most = most.min(limit);
    }
    let is_counted_by_it = |other: &Argument| matches!(other.kind, Kind::Buffer { extent: Extent::CountedBy(by), .. } if by == index);
    if description.arguments.iter().any(is_counted_by_it) {
        most = most.min(MAX_COUNT);
    }
    let most = most.max(least);
    if values == Values::LargestScalars {
        return Some(most);
    }
    // A random shift makes small values as likely as large ones.
    let shift = rng.u32(..=(most - least).max(1).ilog2());
    Some(least + rng.u64(..=(most - least) >> shift))
}

/// Chooses the bits of one element of a buffer.
fn element(rng: &mut Rng, element: Element, has_ties: bool) -> u64 {
    let sign = element.all_bits() / 2 + 1;
    let [letter, space] = [b'a', b' '].map(u64::from);
    match element.bits_of_float(1.0) {
        Some(one) if has_ties => [0, sign, one, sign | one][rng.usize(..4)],
        Some(_) => float(rng, element),
        None if has_ties => {
            [letter, letter, letter, letter, space, 0, sign, element.all_bits()][rng.usize(..8)]
        }
        None => rng.u64(..),
    }
}

/// Chooses the bits of a float. The magnitudes vary enough for the order of additions to affect a sum, and
/// little enough for a sum of products to stay finite.
fn float(rng: &mut Rng, element: Element) -> u64 {
    let exponents = if element == Element::F16 { -3..3 } else { -12..12 };
    let value = (rng.f64() - 0.5) * 2_f64.powi(rng.i32(exponents));
    element.bits_of_float(value).unwrap_or_default()
}
