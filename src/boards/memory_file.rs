//! Files for passing bytes to a child process.

use std::fs::File;
use std::io;

use nix::sys::memfd::{MFdFlags, memfd_create};

/// Creates a file in memory. Cloning it moves its descriptor above 2, since the application may have closed
/// its standard streams.
pub(super) fn memory_file(name: &str) -> io::Result<File> {
    File::from(memfd_create(name, MFdFlags::MFD_CLOEXEC)?).try_clone()
}
