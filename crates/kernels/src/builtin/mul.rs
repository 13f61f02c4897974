//! Wrapping products.

use crate::{Element, Kernel};

pub(super) fn kernels() -> Vec<Kernel> {
    let summary = "multiplies two arrays, keeping the low bits";
    vec![
        arithmetic!(2, "pocl.mul.i32", summary, Element::I32, i32::wrapping_mul),
        arithmetic!(15, "pocl.mul.i16", summary, Element::I16, i16::wrapping_mul),
        arithmetic!(13, "pocl.mul.i8", summary, Element::I8, i8::wrapping_mul),
    ]
}
