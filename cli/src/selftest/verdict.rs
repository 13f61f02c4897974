//! The outcome of one check.

use anyhow::{Result, bail};

/// The outcome of a check that found nothing wrong, with a line for the report. A check that fails
/// returns an error instead.
pub enum Verdict {
    Passed(String),
    Skipped(String),
}

/// Fails, naming the first byte that differs, unless the two are equal.
pub fn compare(expected: &[u8], found: &[u8]) -> Result<()> {
    let mut wrong =
        expected.iter().zip(found).enumerate().filter(|(_, (expected, found))| expected != found);
    let Some((at, (expected, found))) = wrong.next() else { return Ok(()) };
    bail!(
        "expected {expected:#04x} at byte {at} but found {found:#04x}, and {} more differ",
        wrong.count()
    )
}
