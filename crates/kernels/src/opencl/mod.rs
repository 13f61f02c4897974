//! The built-in kernels that are written once, in OpenCL C. The compiler makes both their CPU code and their
//! hardware.
//!
//! Each has a source file in this folder, and beside it the IR that `scripts/compile-kernels.sh` has made of
//! that. Their descriptions are in the modules below.

mod definition;
mod learning;
mod numerics;
mod vision;

use crate::builtin::family;
use crate::kernel::Family;

pub(crate) fn families() -> Vec<Family> {
    vec![
        family("float", [learning::add(), learning::mul()]),
        family("conv2d-nchw", [learning::conv2d_nchw()]),
        family("kmeans", [learning::kmeans_assign()]),
        family("scale-nearest", [vision::scale_nearest()]),
        family("scale-bilinear", [vision::scale_bilinear()]),
        family("convert", [vision::convert_depth()]),
        family("color", [vision::rgb_to_gray(), vision::nv12_to_rgb()]),
        family("threshold", [vision::threshold()]),
        family("histogram", [vision::histogram()]),
        family("blur", [vision::gaussian_blur()]),
        family("trace", [vision::trace_edges()]),
        family("fir-f32", [numerics::fir()]),
        family("wavelet53", [numerics::wavelet53()]),
        family("wavelet97", [numerics::wavelet97()]),
        family("gemm-strided", [numerics::gemm_strided()]),
        family("lu", [numerics::lu()]),
        family("cholesky", [numerics::cholesky()]),
    ]
}
