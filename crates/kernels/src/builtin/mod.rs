//! The built-in kernels. Each family is one file with a `kernels` function, and one line in [`families`].

mod abs;
mod arithmetic;
mod canny;
mod conv2d;
mod copy;
mod countred;
mod definition;
mod fir;
mod gaussian;
mod magnitude;
mod minmaxloc;
mod phase;
mod sobel;
mod suppression;
mod wordcount;

use std::sync::Arc;

use definition::Definition;

use crate::kernel::Family;

pub(crate) fn families() -> Vec<Family> {
    vec![
        family("copy", copy::kernels()),
        family("add", arithmetic::add_kernels()),
        family("mul", arithmetic::mul_kernels()),
        family("countred", countred::kernels()),
        family("abs", abs::kernels()),
        family("minmaxloc", minmaxloc::kernels()),
        family("sobel", sobel::kernels()),
        family("phase", phase::kernels()),
        family("magnitude", magnitude::kernels()),
        family("suppression", suppression::kernels()),
        family("canny", canny::kernels()),
        family("fir", fir::kernels()),
        family("conv2d", conv2d::kernels()),
        family("gaussian", gaussian::kernels()),
        family("wordcount", wordcount::kernels()),
    ]
}

fn family(name: &'static str, definitions: Vec<Definition>) -> Family {
    let kernels = definitions.into_iter().map(|definition| Arc::new(definition.into_kernel()));
    Family { name, kernels: kernels.collect() }
}
