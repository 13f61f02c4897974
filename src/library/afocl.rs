//! What AFOCL's accelerators can do, which its database folders do not say.

use std::path::Path;

use almacl_kernels as kernels;
use bitstream_db::afocl::Overlay;
use bitstream_db::{Error, Limits, Served};

/// The kernels whose line buffers in AFOCL have a fixed size and take whole bus words.
const STENCILS: [&str; 3] =
    ["pocl.sobel3x3.u8", "pocl.oriented.nonmaxsuppression.u16", "pocl.canny.u8"];
/// The kernels for which AFOCL computes the phase in fixed point, so that it can be off by one.
const INEXACT: [&str; 2] = ["pocl.phase.u8", "pocl.canny.u8"];
/// AFOCL's DMA engines ignore the low six bits of an address or a length, and a length has 26 bits.
const DMA_ALIGNMENT: u64 = 64;
const MAX_DMA_BYTES: u64 = (1 << 26) - DMA_ALIGNMENT;

/// Reads a folder in AFOCL's layout, giving each kernel the limits of AFOCL's accelerator.
pub fn read(folder: &Path) -> Result<Vec<Overlay>, Error> {
    bitstream_db::afocl::read(folder, served)
}

fn served(id: u64) -> Option<Served> {
    let name = kernels::by_id(id)?.description.name.as_str();
    let mut served = Served { inexact: INEXACT.contains(&name), ..Served::new(name) };
    if STENCILS.contains(&name) {
        served.limits = Limits {
            max_width: Some(4480),
            width_multiple: Some(64),
            min_height: Some(2),
            ..Limits::default()
        };
    }
    served.limits.buffer_alignment = Some(DMA_ALIGNMENT);
    served.limits.max_buffer_bytes = Some(MAX_DMA_BYTES);
    Some(served)
}
