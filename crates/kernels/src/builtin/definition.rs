//! What a built-in kernel's file uses to define it.

use crate::description::{Argument, Description, Shape};
use crate::kernel::Kernel;
use crate::slice::CpuFunction;

/// A built-in kernel. The fields are those of [`Description`], and the CPU implementation.
pub(super) struct Definition {
    pub id: u64,
    pub name: &'static str,
    pub summary: &'static str,
    pub keywords: &'static [&'static str],
    pub shape: Shape,
    pub arguments: Vec<Argument>,
    pub cpu: CpuFunction,
}

impl Definition {
    pub fn into_kernel(self) -> Kernel {
        let description = Description {
            name: self.name.to_owned(),
            id: self.id,
            summary: self.summary.to_owned(),
            keywords: self.keywords.iter().map(|&keyword| keyword.to_owned()).collect(),
            shape: self.shape,
            arguments: self.arguments,
        };
        Kernel { description, cpu: Some(self.cpu) }
    }
}

/// Makes a [`CpuFunction`] that runs `$run` with the widest vector instructions that the processor has.
///
/// Only inlined code is compiled for those instructions, so `$run` and every function in its loops must
/// be `#[inline(always)]`. arm64 needs no variants, since it always has NEON.
macro_rules! vectorised {
    ($run:expr) => {{
        #[multiversion::multiversion(targets(
            "x86_64+avx512f+avx512bw+avx512dq+avx512vl",
            "x86_64+avx2"
        ))]
        fn widest(slice: &crate::Slice, outputs: &mut [&mut [u8]]) {
            $run(slice, outputs)
        }
        widest
    }};
}

pub(super) use vectorised;
