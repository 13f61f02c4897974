//! Byte copy.

use crate::{Argument, Element, Extent, Kernel, Shape, Slice};

pub(super) fn kernels() -> Vec<Kernel> {
    let arguments = [
        Argument::input("in", Element::I8, Extent::PerItem),
        Argument::output("out", Element::I8, Extent::PerItem),
    ];
    let summary = "copies bytes";
    vec![super::kernel(0, "pocl.copy.i8", summary, Shape::ElementWise, arguments, run)]
}

fn run(slice: &Slice, outputs: &mut [&mut [u8]]) {
    outputs[0].copy_from_slice(slice.own::<1>(0).as_flattened());
}
