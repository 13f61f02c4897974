//! Byte copy.

use super::definition::Definition;
use crate::{Argument, Element, Extent, Rules, Shape, Slice};

pub(super) fn kernels() -> Vec<Definition> {
    let arguments = vec![
        Argument::input("in", Element::I8, Extent::PerItem).described("the bytes to copy"),
        Argument::output("out", Element::I8, Extent::PerItem).described("the copy"),
    ];
    let summary = "copies bytes";
    vec![Definition {
        id: 0,
        name: "pocl.copy.i8",
        summary,
        keywords: &["memcpy", "move", "identity", "bandwidth"],
        shape: Shape::ElementWise,
        arguments,
        rules: Rules::default(),
        cpu: run,
    }]
}

fn run(slice: &Slice, outputs: &mut [&mut [u8]]) {
    outputs[0].copy_from_slice(slice.own::<1>(0).as_flattened());
}
