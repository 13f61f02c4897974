//! How the command writes counts, tables and progress.

use std::io::{self, Write};

use bytesize::ByteSize;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use semver::Version;

/// Writes a number with its noun, such as "1 file" or "2 files".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Writes the number of files and their total size, such as "2 files (3 KiB)".
pub fn files(sizes: impl IntoIterator<Item = u64>) -> String {
    let mut number = 0;
    let mut total = 0;
    for size in sizes {
        number += 1;
        total += size;
    }
    format!("{} ({})", count(number, "file"), ByteSize(total))
}

/// Prints rows with their columns aligned. The last column is not padded.
pub fn table<const N: usize>(rows: &[[String; N]], out: &mut impl Write) -> io::Result<()> {
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0));
    for row in rows {
        for (cell, width) in row[..N - 1].iter().zip(widths) {
            write!(out, "{cell:width$}  ")?;
        }
        writeln!(out, "{}", row[N - 1])?;
    }
    Ok(())
}

/// Styles a progress bar. The bar shows only on a terminal, and is erased when it is dropped.
pub fn progress(bar: ProgressBar, template: &str) -> ProgressBar {
    bar.with_style(ProgressStyle::with_template(template).expect("the templates are constants"))
        .with_finish(ProgressFinish::AndClear)
}

/// Reads an image's version. The library's own errors do not say what a version looks like.
pub fn parse_version(text: &str) -> Result<Version, &'static str> {
    text.parse().map_err(|_| "a version has three numbers, as in 1.2.0 or 2.0.0-beta.1")
}
