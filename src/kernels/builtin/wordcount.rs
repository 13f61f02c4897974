//! Counts a word in a text.

use crate::kernels::slice::elements;
use crate::kernels::{Argument, Element, Extent, Kernel, Shape, Slice};

pub(super) fn kernels() -> Vec<Kernel> {
    let arguments = [
        Argument::input("text", Element::U8, Extent::PerItem),
        Argument::input("word", Element::U8, Extent::CountedBy(2)),
        Argument::scalar("length", Element::U32, 1..=32),
        Argument::output("out", Element::U64, Extent::Fixed(1)),
    ];
    let summary =
        "counts how often a whole word of 1 to 32 ASCII letters and digits occurs; case matters";
    vec![super::kernel(0x103, "almacl.wordcount.u8", summary, Shape::Sequence, arguments, run)]
}

fn run(slice: &Slice, outputs: &mut [&mut [u8]]) {
    let (text, word) = (slice.inputs[0], slice.inputs[1]);
    let is_in_a_word = |at: usize| text.get(at).is_some_and(u8::is_ascii_alphanumeric);
    // A word belongs to the slice in which it starts, wherever it ends.
    let starts_at = |&at: &usize| {
        text[at] == word[0]
            && text[at..].starts_with(word)
            && (at == 0 || !is_in_a_word(at - 1))
            && !is_in_a_word(at + word.len())
    };
    let can_occur = word.iter().all(u8::is_ascii_alphanumeric);
    let found = if can_occur { slice.items.clone().filter(starts_at).count() } else { 0 };
    let total = &mut elements(outputs[0])[0];
    let before = if slice.is_first() { 0 } else { u64::from_le_bytes(*total) };
    *total = (before + found as u64).to_le_bytes();
}
