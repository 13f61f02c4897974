//! What the layers of an int8 network share: their arithmetic, and the layout of their pictures.
//!
//! A picture's channels are interleaved. The global size is the output's channels, columns and rows.

use crate::{Argument, Element, Rules};

/// The four arguments that place a window on the input. None can be more than `most`.
pub(super) fn window_arguments(most: u64) -> [Argument; 4] {
    [
        ("window_size_x", "the window's columns"),
        ("window_size_y", "the window's rows"),
        ("stride_x", "the columns from one window to the next"),
        ("stride_y", "the rows from one window to the next"),
    ]
    .map(|(name, meaning)| Argument::scalar(name, Element::U32, 1..=most).described(meaning))
}

/// The rules of a layer whose input pixels have `channels` bytes. It is split between the output's rows.
/// The derived values are the fields of [`Layout`], in order.
pub(super) fn window_rules(channels: &str) -> Rules {
    Rules::default()
        .derive("input_pitch", &format!("((height - 1) * stride_x + window_size_x) * {channels}"))
        .derive("input_pixel_step", &format!("stride_x * {channels}"))
        .derive("input_row_step", "stride_y * input_pitch")
        .derive("output_pitch", "width * height")
        .require("((depth - 1) * stride_y + window_size_y) * input_pitch <= 4294967295")
        .split("depth", 1)
}

/// Distances in bytes.
pub(super) struct Layout {
    /// From one row of the input to the next.
    pub input_pitch: usize,
    /// From one window to the next in a row, and to the one below.
    pub pixel_step: usize,
    pub row_step: usize,
    pub output_pitch: usize,
}

impl Layout {
    pub fn new(derived: &[u64]) -> Self {
        let [input_pitch, pixel_step, row_step, output_pitch] =
            std::array::from_fn(|index| derived[index] as usize);
        Self { input_pitch, pixel_step, row_step, output_pitch }
    }
}

/// The sum of the products of signed bytes, wrapping.
#[inline(always)]
pub(super) fn dot_product(a: &[u8], b: &[u8]) -> i32 {
    let mut sum = 0_i32;
    for (&a, &b) in a.iter().zip(b) {
        sum = sum.wrapping_add(i32::from(a as i8) * i32::from(b as i8));
    }
    sum
}

/// Applies a ReLU, multiplies by `scale` / 2^`shift` with halves rounded up, adds `offset` and clamps.
#[inline(always)]
pub(super) fn requantize(sum: i32, scale: u32, shift: u32, offset: i64) -> u8 {
    let doubled = (2 * sum.max(0) as u64 * u64::from(scale)) >> (shift % 64);
    (doubled.div_ceil(2) as i64 + offset).clamp(-128, 127) as u8
}
