//! Wrapping sums.

use crate::{Element, Kernel};

pub(super) fn kernels() -> Vec<Kernel> {
    let summary = "adds two arrays, wrapping";
    vec![
        arithmetic!(1, "pocl.add.i32", summary, Element::I32, i32::wrapping_add),
        arithmetic!(14, "pocl.add.i16", summary, Element::I16, i16::wrapping_add),
        arithmetic!(12, "pocl.add.i8", summary, Element::I8, i8::wrapping_add),
    ]
}
