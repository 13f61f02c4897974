//! How the command writes counts, tables and progress.

use std::io::{self, Write};

use bytesize::ByteSize;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Their number and their total size.
pub fn files(sizes: impl IntoIterator<Item = u64>) -> String {
    let (number, total) =
        sizes.into_iter().fold((0, 0), |(number, total), size| (number + 1, total + size));
    format!("{} ({})", count(number, "file"), ByteSize(total))
}

pub fn table<const N: usize>(rows: &[[String; N]], out: &mut impl Write) -> io::Result<()> {
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0));
    rows.iter().try_for_each(|row| {
        let cells: Vec<_> = row
            .iter()
            .zip(widths)
            .take(N - 1)
            .map(|(cell, width)| format!("{cell:width$}  "))
            .collect();
        writeln!(out, "{}{}", cells.concat(), row[N - 1])
    })
}

/// It shows only on a terminal, and goes when it is dropped.
pub fn progress(bar: ProgressBar, template: &str) -> ProgressBar {
    bar.with_style(ProgressStyle::with_template(template).expect("the templates are constants"))
        .with_finish(ProgressFinish::AndClear)
}
