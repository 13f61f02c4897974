//! `almacl selftest`, which checks a board. A card's owner runs it, and sends its report with a bug report.

mod checks;
mod command;
mod registers;
mod verdict;

pub use command::Selftest;
