//! Where a shell has its regions' windows, one after the other.

use crate::boards::{BoardError, Options, SpecError, Window};

#[derive(Clone, Copy)]
pub struct Windows {
    first: Option<u64>,
    pub size: u64,
}

impl Windows {
    /// Takes the options `window` and `window-size`. The default size is that of almacl's own designs.
    pub fn take_from(options: &mut Options) -> Result<Self, SpecError> {
        let is_usable = |size: &u64| size.is_power_of_two() && (4096..=1 << 30).contains(size);
        let size = options.take("window-size", "a power of two from 4KiB to 1GiB", |text| {
            crate::boards::spec::parse_size(text).filter(is_usable)
        })?;
        Ok(Self { first: options.address("window")?, size: size.unwrap_or(1 << 20) })
    }

    /// Puts the first window at `first`, unless the user has given its address.
    pub fn or_at(self, first: u64) -> Self {
        Self { first: self.first.or(Some(first)), ..self }
    }

    pub fn start(self, region: usize) -> u64 {
        self.first.unwrap_or(0) + region as u64 * self.size
    }

    /// The address of `count` words of a region's window.
    pub fn locate(self, region: usize, offset: u64, count: usize) -> Result<u64, BoardError> {
        check_access(self.size, offset, count).map(|()| self.start(region) + offset)
    }

    pub fn loaded(self, has_interrupts: bool) -> Vec<Window> {
        vec![Window { has_interrupts, ..Window::new(self.size) }]
    }
}

/// Checks that `count` words at `offset` lie inside a window. Vendors' drivers do not reliably check that.
pub fn check_access(size: u64, offset: u64, count: usize) -> Result<(), BoardError> {
    if offset.is_multiple_of(4) && offset.saturating_add(4 * count as u64) <= size {
        return Ok(());
    }
    Err(BoardError::Refused(format!("{count} words at {offset:#x} of a window of {size} bytes")))
}
