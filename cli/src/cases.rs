//! The launches by which an image is checked.

use almacl_kernels::{
    Access, Argument, Description, Element, Extent, Grid, Kernel, Kind, Shape, Slice,
};
use almaif::wire::bits;
use bitstream_db::Limits;
use fastrand::Rng;

/// Around every number of lanes and every burst, with rows shorter and longer than a group.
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

pub struct Case {
    pub grid: Grid,
    /// A scalar's, or a buffer's, bytes. An output's are what it held before.
    pub arguments: Vec<Vec<u8>>,
}

impl Case {
    pub fn size(&self) -> [usize; 2] {
        [self.grid.width, self.grid.height].map(|side| side as usize)
    }

    /// Its arguments as they must be afterwards, if the kernel has a CPU function.
    pub fn on_cpu(&self, kernel: &Kernel) -> Option<Vec<Vec<u8>>> {
        let (arguments, mut after) = (&kernel.description.arguments, self.arguments.clone());
        let given = |access| {
            arguments.iter().zip(&self.arguments).filter(move |(it, _)| it.access() == access)
        };
        let inputs: Vec<_> = given(Some(Access::Read)).map(|(_, bytes)| &bytes[..]).collect();
        let scalars: Vec<_> = given(None).map(|(_, bytes)| bits(bytes)).collect();
        let slice = Slice {
            grid: self.grid,
            items: 0..self.grid.items() as usize,
            inputs: &inputs,
            scalars: &scalars,
        };
        let outputs =
            arguments.iter().zip(&mut after).filter(|(it, _)| it.access() == Some(Access::Write));
        kernel.cpu?(&slice, &mut Vec::from_iter(outputs.map(|(_, bytes)| &mut bytes[..])));
        Some(after)
    }
}

/// `most_items` is what the image has memory for.
pub fn varied(description: &Description, limits: &Limits, most_items: u32) -> Vec<Case> {
    let (mut rng, step) =
        (Rng::with_seed(description.id), limits.width_multiple.unwrap_or(1).max(1));
    let is_picture = description.shape == Shape::Picture;
    let (widest, lowest) = (
        limits.max_width.unwrap_or(u64::MAX),
        limits.min_height.filter(|_| is_picture).unwrap_or(1),
    );
    let sizes = SIZES.into_iter().chain(SIZES).chain((widest <= 1 << 16).then_some((widest, 3)));
    let sizes = sizes
        .map(
            |(width, height)| {
                if is_picture { (width, height.max(lowest)) } else { (width * height, 1) }
            },
        )
        .map(|(width, height)| (width.next_multiple_of(step).min(widest - widest % step), height))
        .filter(|&(width, height)| (1..=most_items.into()).contains(&width.saturating_mul(height)));
    let case = |(index, (width, height))| {
        make(
            description,
            limits,
            (width as u32, height as u32),
            index >= SIZES.len(),
            &mut rng,
            any_scalar,
        )
    };
    sizes.enumerate().map(case).collect()
}

/// For timing: its scalars are at their largest, which is the slowest for any that counts something.
pub fn timed(description: &Description, limits: &Limits, items: u32) -> Case {
    let width = limits.max_width.unwrap_or(u64::MAX).min(64) as u32;
    make(
        description,
        limits,
        (width, items / width),
        false,
        &mut Rng::with_seed(0),
        |_, _, most| most,
    )
}

fn make(
    description: &Description,
    limits: &Limits,
    (width, height): (u32, u32),
    has_ties: bool,
    rng: &mut Rng,
    scalar: fn(&mut Rng, u64, u64) -> u64,
) -> Case {
    let grid = if description.shape == Shape::Picture {
        Grid { width, height }
    } else {
        Grid { width: width * height, height: 1 }
    };
    let counts = |index| {
        description.arguments.iter().any(|other| matches!(other.kind, Kind::Buffer { extent: Extent::CountedBy(counter), .. } if counter == index))
    };
    let pick = |(index, argument): (usize, &Argument)| match &argument.kind {
        Kind::Scalar { .. } if argument.element == Element::F32 => float(rng),
        Kind::Scalar { range } => {
            // A count with no bound of its own must still fit in memory.
            let bounds =
                [counts(index).then_some(1024), limits.max_arguments.get(&argument.name).copied()];
            let most = bounds.into_iter().flatten().fold(*range.end(), u64::min);
            scalar(rng, *range.start(), most.max(*range.start()))
        }
        Kind::Buffer { .. } => 0,
    };
    let scalars: Vec<_> = description.arguments.iter().enumerate().map(pick).collect();
    let fill = |(argument, value): (&Argument, &u64)| {
        let bytes = |value: u64| value.to_le_bytes().into_iter().take(argument.element.size());
        let Kind::Buffer { access, extent } = argument.kind else { return bytes(*value).collect() };
        let count = match extent {
            Extent::PerItem => grid.items(),
            Extent::Fixed(count) => count,
            Extent::CountedBy(index) => scalars[index],
        };
        (0..count)
            .flat_map(|_| bytes(element(rng, argument.element, has_ties && access == Access::Read)))
            .collect()
    };
    Case { grid, arguments: description.arguments.iter().zip(&scalars).map(fill).collect() }
}

/// Small values as often as large ones.
fn any_scalar(rng: &mut Rng, least: u64, most: u64) -> u64 {
    let shift = rng.u32(..=(most - least).max(1).ilog2());
    least + rng.u64(..=(most - least) >> shift)
}

/// With `has_ties` there are few values, so that equal neighbours and repeated words occur.
fn element(rng: &mut Rng, element: Element, has_ties: bool) -> u64 {
    let sign = element.all_bits() / 2 + 1;
    match element {
        Element::F32 if has_ties => [0, sign, 0x3F80_0000, sign | 0x3F80_0000][rng.usize(..4)],
        Element::F32 => float(rng),
        _ if has_ties => [97, 97, 97, 97, 32, 0, sign, element.all_bits()][rng.usize(..8)],
        _ => rng.u64(..),
    }
}

/// Of magnitudes far enough apart that the order of additions shows.
fn float(rng: &mut Rng) -> u64 {
    ((rng.f32() - 0.5) * 2_f32.powi(rng.i32(-12..12))).to_bits().into()
}
