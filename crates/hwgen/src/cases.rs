//! Generates the test launches with which `almacl build` and `almacl selftest` check a kernel.

use almacl_kernels::{
    Access, Argument, Description, Element, Extent, Grid, Kernel, Kind, Shape, Slice,
};
use almaif::wire::bits;
use bitstream_db::Limits;
use fastrand::Rng;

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

/// One launch of a kernel, with its data.
pub struct Case {
    pub grid: Grid,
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
    pub fn size(&self) -> [usize; 2] {
        [self.grid.width as usize, self.grid.height as usize]
    }

    /// Runs the case on the CPU, and returns each argument's bytes afterwards. Returns `None` if the
    /// kernel has no CPU implementation.
    pub fn on_cpu(&self, kernel: &Kernel) -> Option<Vec<Vec<u8>>> {
        let mut after = self.arguments.clone();
        let mut scalars = Vec::new();
        let mut inputs: Vec<&[u8]> = Vec::new();
        let mut outputs: Vec<&mut [u8]> = Vec::new();
        for (argument, bytes) in kernel.description.arguments.iter().zip(&mut after) {
            match argument.access() {
                None => scalars.push(bits(bytes)),
                Some(Access::Read) => inputs.push(bytes),
                Some(Access::Write) => outputs.push(bytes),
            }
        }
        let items = 0..self.grid.items() as usize;
        let slice = Slice { grid: self.grid, items, inputs: &inputs, scalars: &scalars };
        kernel.cpu?(&slice, &mut outputs);
        Some(after)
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
    for (width, height) in wanted {
        let (width, height) = if description.shape == Shape::Picture {
            (width, height.max(limits.min_height.unwrap_or(1)))
        } else {
            (width * height, 1)
        };
        let width = width.next_multiple_of(step).min(widest - widest % step);
        if (1..=most_items.into()).contains(&width.saturating_mul(height)) {
            let values = if cases.len() < SIZES.len() { Values::Random } else { Values::WithTies };
            let grid = Grid { width: width as u32, height: height as u32 };
            cases.push(make(description, limits, grid, values, &mut rng));
        }
    }
    cases
}

/// Makes a case of about `items` items, for measuring a kernel's speed.
pub(crate) fn timed(description: &Description, limits: &Limits, items: u32) -> Case {
    let width = limits.max_width.unwrap_or(u64::MAX).min(64) as u32;
    let height = items / width;
    let grid = if description.shape == Shape::Picture {
        Grid { width, height }
    } else {
        Grid { width: width * height, height: 1 }
    };
    make(description, limits, grid, Values::LargestScalars, &mut Rng::with_seed(0))
}

fn make(
    description: &Description,
    limits: &Limits,
    grid: Grid,
    values: Values,
    rng: &mut Rng,
) -> Case {
    // The scalars come first, since one may give a buffer's length.
    let scalars: Vec<_> = (0..description.arguments.len())
        .map(|index| scalar(description, index, limits, values, rng))
        .collect();
    let mut arguments = Vec::new();
    for (argument, value) in description.arguments.iter().zip(&scalars) {
        let size = argument.element.size();
        let Kind::Buffer { access, extent } = argument.kind else {
            arguments.push(value.to_le_bytes()[..size].to_vec());
            continue;
        };
        let count = match extent {
            Extent::PerItem => grid.items(),
            Extent::Fixed(count) => count,
            Extent::CountedBy(index) => scalars[index],
        };
        let has_ties = values == Values::WithTies && access == Access::Read;
        let mut bytes = Vec::new();
        for _ in 0..count {
            bytes.extend(&element(rng, argument.element, has_ties).to_le_bytes()[..size]);
        }
        arguments.push(bytes);
    }
    Case { grid, arguments }
}

/// Chooses the bits of the argument with this index if it is a scalar, and returns 0 for a buffer.
fn scalar(
    description: &Description,
    index: usize,
    limits: &Limits,
    values: Values,
    rng: &mut Rng,
) -> u64 {
    let argument = &description.arguments[index];
    let Kind::Scalar { range } = &argument.kind else { return 0 };
    if argument.element == Element::F32 {
        return float(rng);
    }
    let least = *range.start();
    let mut most = *range.end();
    if let Some(&limit) = limits.max_arguments.get(&argument.name) {
        most = most.min(limit);
    }
    let is_counted_by_it = |other: &Argument| matches!(other.kind, Kind::Buffer { extent, .. } if extent == Extent::CountedBy(index));
    if description.arguments.iter().any(is_counted_by_it) {
        most = most.min(MAX_COUNT);
    }
    let most = most.max(least);
    if values == Values::LargestScalars {
        return most;
    }
    // A random shift makes small values as likely as large ones.
    let shift = rng.u32(..=(most - least).max(1).ilog2());
    least + rng.u64(..=(most - least) >> shift)
}

/// Chooses the bits of one element of a buffer.
fn element(rng: &mut Rng, element: Element, has_ties: bool) -> u64 {
    let sign = element.all_bits() / 2 + 1;
    let one = u64::from(1_f32.to_bits());
    let [letter, space] = [b'a', b' '].map(u64::from);
    match element {
        Element::F32 if has_ties => [0, sign, one, sign | one][rng.usize(..4)],
        Element::F32 => float(rng),
        _ if has_ties => {
            [letter, letter, letter, letter, space, 0, sign, element.all_bits()][rng.usize(..8)]
        }
        _ => rng.u64(..),
    }
}

/// Chooses the bits of a float. The magnitudes vary enough for the order of additions to affect a sum.
fn float(rng: &mut Rng) -> u64 {
    ((rng.f32() - 0.5) * 2_f32.powi(rng.i32(-12..12))).to_bits().into()
}
