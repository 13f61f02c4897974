//! The built-in kernels. A family is a file with a `kernels` function, and a line in the list below.

use std::sync::Arc;

use super::{Argument, CpuFunction, Description, Family, Kernel, Shape};

macro_rules! families {
    ($($module:ident,)*) => {
        $(mod $module;)*

        pub(super) fn families() -> Vec<Family> {
            vec![$(Family {
                name: stringify!($module),
                kernels: $module::kernels().into_iter().map(Arc::new).collect(),
            },)*]
        }
    };
}

/// A CPU function that runs `$run` with the widest vectors that this processor has. Only what is
/// inlined gains, so `$run` and all in its loops are `#[inline(always)]`. On arm64 NEON is always there.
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

/// An element-wise kernel `out = a op b` on one integer type.
macro_rules! arithmetic {
    ($id:expr, $name:expr, $summary:expr, $element:expr, $int:ident::$operation:ident) => {{
        use crate::{Argument, Extent::PerItem, Shape::ElementWise};
        let input = |name| Argument::input(name, $element, PerItem);
        let arguments = [input("a"), input("b"), Argument::output("out", $element, PerItem)];
        #[inline(always)]
        fn run(slice: &crate::Slice, outputs: &mut [&mut [u8]]) {
            slice.combine(outputs[0], |a, b| {
                $int::from_le_bytes(a).$operation($int::from_le_bytes(b)).to_le_bytes()
            });
        }
        super::kernel($id, $name, $summary, ElementWise, arguments, vectorised!(run))
    }};
}

families! {
    copy,
    add,
    mul,
    countred,
    abs,
    minmaxloc,
    sobel,
    phase,
    magnitude,
    suppression,
    canny,
    fir,
    conv2d,
    gaussian,
    wordcount,
}

fn kernel(
    id: u64,
    name: &str,
    summary: &str,
    shape: Shape,
    arguments: impl Into<Vec<Argument>>,
    cpu: CpuFunction,
) -> Kernel {
    let (name, summary, arguments) = (name.to_owned(), summary.to_owned(), arguments.into());
    Kernel { description: Description { name, id, summary, shape, arguments }, cpu: Some(cpu) }
}
