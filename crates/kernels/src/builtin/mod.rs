//! The built-in kernels that have a CPU function in Rust, and a datapath in SystemVerilog.
//!
//! Each family is one file with a `kernels` function, and one line in [`families`].

mod abs;
mod arithmetic;
mod canny;
mod conv2d;
mod conv_layer;
mod copy;
mod countred;
mod definition;
mod dense;
mod fft;
mod fir;
mod gaussian;
mod gemm;
mod layer;
mod magnitude;
mod maxpool;
mod minmaxloc;
mod phase;
mod sobel;
mod suppression;
mod wordcount;

pub(crate) use definition::{DefinitionOf, family};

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
        family("gemm", gemm::kernels()),
        family("conv-layer", conv_layer::kernels()),
        family("dense", dense::kernels()),
        family("maxpool", maxpool::kernels()),
        family("fft", fft::kernels()),
    ]
}
