//! Compares what a launch left in memory with what it should have, and describes the first difference.

use std::ops::Range;

use almacl_kernels::{Access, Argument, Description, Span};
use almaif::wire::bits;
use anyhow::{Result, bail};

use super::layout::MemoryLayout;
use crate::cases::Case;

/// How many elements are shown on each side of the one that matters.
const CONTEXT: usize = 4;
/// How many are shown from the start of a buffer that has no particular part for that element.
const SHOWN: usize = 16;

/// A buffer of a launch.
struct Buffer<'a> {
    argument: &'a Argument,
    span: Span,
    before: &'a [u8],
    /// Where it lies in memory.
    range: Range<usize>,
}

pub fn compare(
    description: &Description,
    case: &Case,
    expected: &MemoryLayout,
    found: &[u8],
) -> Result<()> {
    let Some(wrong_byte) = expected.bytes.iter().zip(found).position(|(a, b)| a != b) else {
        return Ok(());
    };
    let all = description.arguments.iter().zip(&case.arguments).zip(&expected.ranges);
    let mut buffers = Vec::new();
    for (((argument, before), range), &span) in
        all.filter(|((it, _), _)| it.access().is_some()).zip(&case.geometry.buffers)
    {
        buffers.push(Buffer { argument, span, before, range: range.clone() });
    }

    let differs = |it: &&Buffer| expected.bytes[it.range.clone()] != found[it.range.clone()];
    let Some(output) = buffers.iter().find(differs) else {
        bail!("it wrote outside its outputs, {}", place(&buffers, wrong_byte));
    };
    let (expected, found) = (&expected.bytes[output.range.clone()], &found[output.range.clone()]);
    let Argument { name, element, .. } = output.argument;
    let pairs = || expected.chunks(element.size()).zip(found.chunks(element.size()));
    let index = pairs().position(|(a, b)| a != b).unwrap_or(0);
    let value = |bytes| output.value(bytes, index);
    let mut lines = vec![
        format!("expected {} in {name}[{index}] but found {}", value(expected), value(found)),
        format!(
            "{} of its {} elements differ.",
            pairs().filter(|(a, b)| a != b).count(),
            pairs().len()
        ),
    ];
    if value(found) == value(output.before) {
        lines[1] += " That one is as it was before the launch.";
    }
    for input in buffers.iter().filter(|it| it.argument.access().is_some_and(Access::reads)) {
        lines.push(format!(
            "input    {}",
            input.excerpt(input.before, input.place_of(output, index))
        ));
    }
    lines.push(format!("expected {}", output.excerpt(expected, Some(index))));
    lines.push(format!("found    {}", output.excerpt(found, Some(index))));
    bail!("{}", lines.join("\n"))
}

/// Lists a launch's scalars and derived values.
pub fn scalars(description: &Description, case: &Case) -> String {
    let mut values = case.geometry.scalars.iter();
    let mut listed = Vec::new();
    for (argument, &bits) in description.scalar_arguments().zip(&mut values) {
        listed.push(format!("{} = {}", argument.name, argument.element.format_value(bits)));
    }
    for (derived, value) in description.rules.derived.iter().zip(values) {
        listed.push(format!("{} = {value}", derived.name));
    }
    listed.join(", ")
}

/// Says where a byte outside all the buffers lies.
fn place(buffers: &[Buffer], byte: usize) -> String {
    let distance = |it: &Buffer| it.range.start.abs_diff(byte).min(it.range.end.abs_diff(byte));
    match buffers.iter().min_by_key(|buffer| distance(buffer)) {
        Some(Buffer { argument, range, .. }) if byte < range.start => {
            format!("at the byte -{} of `{}`", range.start - byte, argument.name)
        }
        Some(Buffer { argument, range, .. }) => {
            format!(
                "at the byte {} of `{}`, which has {}",
                byte - range.start,
                argument.name,
                range.len()
            )
        }
        None => format!("at the byte {byte}"),
    }
}

impl Buffer<'_> {
    fn value(&self, bytes: &[u8], index: usize) -> String {
        let element = self.argument.element;
        let bits = bits(&bytes[index * element.size()..][..element.size()]);
        // Floats that print alike, such as two NaNs, may differ in their bits.
        if element.float(bits).is_some_and(f64::is_nan) {
            return format!("NaN({bits:#x})");
        }
        element.format_value(bits)
    }

    /// The element of this buffer that lies where an element of `output` does: at the same index of the
    /// split axis, and as far along that index's row.
    fn place_of(&self, output: &Buffer, element: usize) -> Option<usize> {
        let (own, theirs) = (self.span.rows?, output.span.rows?);
        let byte = (element * output.argument.element.size()) as u64;
        let (index, within) = (byte / theirs.pitch.max(1), byte % theirs.pitch.max(1));
        let along = within.min(theirs.length - 1) * own.length / theirs.length;
        Some((index * own.pitch + along) as usize / self.argument.element.size())
    }

    /// Shows the elements around `marked`, which gets brackets, or else the first few.
    fn excerpt(&self, bytes: &[u8], marked: Option<usize>) -> String {
        let count = bytes.len() / self.argument.element.size();
        let shown = match marked {
            Some(index) => index.saturating_sub(CONTEXT)..count.min(index + CONTEXT + 1),
            None => 0..count.min(SHOWN),
        };
        let mut text = format!("{}[{}..{}]:", self.argument.name, shown.start, shown.end);
        for index in shown {
            let value = self.value(bytes, index);
            text +=
                &if Some(index) == marked { format!(" [{value}]") } else { format!(" {value}") };
        }
        text
    }
}
