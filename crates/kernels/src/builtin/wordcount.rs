//! Counts a word in a text.

use std::ops::Range;

use super::definition::{Definition, vectorised};
use crate::slice::elements;
use crate::{Argument, Element, Extent, Rules, Shape, Slice};

/// The number of starting positions that are tested together. A count of them must fit in a byte.
const BLOCK: usize = 128;

pub(super) fn kernels() -> Vec<Definition> {
    let arguments = vec![
        Argument::input("text", Element::U8, Extent::PerItem)
            .described("the text, in ASCII or UTF-8"),
        Argument::input("word", Element::U8, Extent::CountedBy(2))
            .described("the word to count, without a terminating zero"),
        Argument::scalar("length", Element::U32, 1..=32).described("the word's length in bytes"),
        Argument::output("out", Element::U64, Extent::Fixed(1))
            .described("the number of times that it occurs as a whole word"),
    ];
    let summary =
        "counts how often a whole word of 1 to 32 ASCII letters and digits occurs; case matters";
    vec![Definition {
        id: 0x103,
        name: "almacl.wordcount.u8",
        summary,
        keywords: &["word count", "text", "string", "search", "match", "grep", "reduction"],
        shape: Shape::Sequence,
        arguments,
        rules: Rules::default(),
        cpu: vectorised!(run),
    }]
}

#[inline(always)]
fn run(slice: &Slice, outputs: &mut [&mut [u8]]) {
    let (text, word, Range { start, end }) =
        (slice.inputs[0], slice.inputs[1], slice.items.clone());
    // A word belongs to the slice in which it starts, wherever it ends.
    let is_apart = |at: usize| !text.get(at).is_some_and(u8::is_ascii_alphanumeric);
    let starts_at = |&at: &usize| {
        text[at..].starts_with(word) && is_apart(at.wrapping_sub(1)) && is_apart(at + word.len())
    };
    let mut found = 0;
    if word.iter().all(u8::is_ascii_alphanumeric) {
        // Blocks cover the positions that have a byte before them and a byte after the word. The
        // remaining positions are tested one at a time.
        let first = start.max(1);
        let blocks = end.min(text.len().saturating_sub(word.len())).saturating_sub(first) / BLOCK;
        for block in 0..blocks {
            found += count_in_block(&text[first + block * BLOCK - 1..], word);
        }
        found += (start..first).chain(first + blocks * BLOCK..end).filter(starts_at).count();
    }
    let total = &mut elements(outputs[0])[0];
    let before = if slice.is_first() { 0 } else { u64::from_le_bytes(*total) };
    *total = (before + found as u64).to_le_bytes();
}

/// Counts the matches that start in one block. `text` starts one byte before the block.
#[inline(always)]
fn count_in_block(text: &[u8], word: &[u8]) -> usize {
    // For each position, the bits in which the text differs from the word.
    let mut misses = [0_u8; BLOCK];
    for (offset, letter) in word.iter().enumerate() {
        let bytes = &text[1 + offset..][..BLOCK];
        for lane in 0..BLOCK {
            misses[lane] |= bytes[lane] ^ letter;
        }
    }
    let is_in_a_word =
        |byte: u8| ((byte | 0x20).wrapping_sub(b'a') < 26) | (byte.wrapping_sub(b'0') < 10);
    let (before, after, mut found) = (&text[..BLOCK], &text[1 + word.len()..][..BLOCK], 0_u8);
    for lane in 0..BLOCK {
        found += u8::from(
            (misses[lane] == 0) & !is_in_a_word(before[lane]) & !is_in_a_word(after[lane]),
        );
    }
    found.into()
}
