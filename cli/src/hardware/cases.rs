//! The launches by which a datapath is checked.

use almacl::kernels::{Access, Argument, Element, Extent, Grid, Kind, Shape};
use fastrand::Rng;

use super::design::Datapath;

/// Around every number of lanes and every burst, with rows shorter and longer than a group.
const SIZES: [(u32, u32); 14] = [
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

/// `most_items` is what the image has memory for.
pub fn varied(datapath: &Datapath, most_items: u32) -> Vec<Case> {
    let (mut rng, widest) =
        (Rng::with_seed(datapath.kernel.description.id), datapath.entry.max_width);
    let sizes = SIZES
        .into_iter()
        .chain(SIZES)
        .chain(widest.filter(|&width| width <= 1 << 16).map(|width| (width, 3)));
    let sizes = sizes
        .map(|(width, height)| (width.min(widest.unwrap_or(width)), height))
        .filter(|(width, height)| width * height <= most_items);
    sizes
        .enumerate()
        .map(|(index, size)| make(datapath, size, index >= SIZES.len(), &mut rng, any_scalar))
        .collect()
}

/// For timing: its scalars are at their largest, which is the slowest for any that counts something.
pub fn timed(datapath: &Datapath, items: u32) -> Case {
    let width = datapath.entry.max_width.unwrap_or(u32::MAX).min(64);
    make(datapath, (width, items / width), false, &mut Rng::with_seed(0), |_, _, most| most)
}

fn make(
    datapath: &Datapath,
    (width, height): (u32, u32),
    has_ties: bool,
    rng: &mut Rng,
    scalar: fn(&mut Rng, u64, u64) -> u64,
) -> Case {
    let description = &datapath.kernel.description;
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
        // A count with no bound of its own must still fit in memory.
        Kind::Scalar { range } if counts(index) => {
            scalar(rng, *range.start(), *range.end().min(range.start().max(&1024)))
        }
        Kind::Scalar { range } => scalar(rng, *range.start(), *range.end()),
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
