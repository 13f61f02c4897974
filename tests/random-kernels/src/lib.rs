//! Seeded random OpenCL C kernels, with their launches, for differential tests.
//!
//! A kernel has no data race, no undefined behaviour and no access out of bounds, and its result
//! does not depend on the order of its work-items. So every correct implementation leaves the same
//! bytes in the buffers of an integer kernel. Floating-point kernels also compute NaNs and call
//! `mad`, so only implementations of our own IR have to agree on those.

mod expression;
mod statement;
mod types;

use fastrand::Rng;

use expression::{INPUT_BYTES, Scope};
use statement::{COUNTERS, Program, SLOTS};

/// What a kernel may contain.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub floats: bool,
    pub doubles: bool,
    /// The number of statements, nested ones included.
    pub statements: usize,
}

impl Options {
    /// Kernels on which every OpenCL implementation must agree.
    pub const INTEGER: Self = Self { floats: false, doubles: false, statements: 12 };
    pub const ALL: Self = Self { floats: true, doubles: true, statements: 12 };
}

/// A kernel and its launch. The kernel's arguments are `buffers`, in order, and then `scalar`.
#[derive(Clone, Debug)]
pub struct RandomKernel {
    /// The name contains the seed, so the sources of several seeds can be joined into one program.
    pub name: String,
    pub source: String,
    pub offset: [usize; 3],
    pub global_size: [usize; 3],
    pub local_size: [usize; 3],
    /// The initial contents of each global buffer. Compare all of them after the launch.
    pub buffers: Vec<Vec<u8>>,
    pub scalar: u32,
}

/// Work-group sizes that fill a whole number of vectors, part of one, and both.
const LOCAL_SIZES: [[usize; 3]; 12] = [
    [1, 1, 1],
    [3, 1, 1],
    [8, 1, 1],
    [16, 1, 1],
    [20, 1, 1],
    [32, 1, 1],
    [37, 1, 1],
    [4, 4, 1],
    [16, 2, 1],
    [1, 12, 1],
    [5, 3, 2],
    [2, 1, 16],
];

/// Returns the kernel for a seed. It has at most 128 work-items.
pub fn generate(seed: u64, options: Options) -> RandomKernel {
    let mut rng = Rng::with_seed(seed);
    let local_size = LOCAL_SIZES[rng.usize(..LOCAL_SIZES.len())];
    let mut global_size = local_size;
    global_size[rng.usize(..3)] *= rng.usize(1..=3);
    let mut offset = [0; 3];
    if rng.u8(..4) == 0 {
        offset[rng.usize(..3)] = rng.usize(1..1000);
    }
    let items: usize = global_size.iter().product();
    let group_items = local_size.iter().product();

    let name = format!("random_{seed}");
    let scope = Scope::new(rng.fork(), options.floats, options.doubles);
    let source = Program::new(scope, items, group_items).write(&name, options.statements);
    let sizes = [INPUT_BYTES, items * SLOTS * 8, items * 4, COUNTERS * 8, items * 8];
    let buffers = sizes.iter().map(|&size| contents(&mut rng, size)).collect();
    RandomKernel { name, source, offset, global_size, local_size, buffers, scalar: rng.u32(..) }
}

/// Uniformly random bits are rarely small integers or ordinary floats, so those are mixed in.
fn contents(rng: &mut Rng, size: usize) -> Vec<u8> {
    const SPECIAL: [u32; 7] = [0, 1, !0, 1 << 31, 0x7fff_ffff, 0x7f80_0000, 0xff80_0001];
    let mut bytes = Vec::with_capacity(size);
    while bytes.len() < size {
        let word = match rng.u8(..8) {
            0 => SPECIAL[rng.usize(..SPECIAL.len())],
            1 => rng.u32(..20),
            2..5 => (rng.f32() * 200.0 - 100.0).to_bits(),
            _ => rng.u32(..),
        };
        bytes.extend(word.to_le_bytes());
    }
    bytes
}
