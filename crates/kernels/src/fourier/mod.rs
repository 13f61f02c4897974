//! Fourier transforms of complex floats, with the same operations as the hardware's.

mod points;
mod stockham;
mod twiddles;

pub(crate) use stockham::Transforms;
