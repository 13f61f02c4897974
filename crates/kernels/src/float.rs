//! Single-precision floats as buffers hold them.

/// A little-endian float, at any alignment.
pub(crate) type Float = [u8; 4];

/// The only NaN that the hardware makes.
pub(crate) const NAN: f32 = f32::from_bits(0x7FC0_0000);

/// Processors differ in the NaNs that they make, so a result's NaN becomes the hardware's.
#[inline(always)]
pub(crate) fn canonical(value: f32) -> f32 {
    if value.is_nan() { NAN } else { value }
}
