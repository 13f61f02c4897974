#[macro_use]
pub mod host;
#[macro_use]
pub mod command_buffer;
pub mod daemon;
pub mod database;
pub mod images;
pub mod lab;
pub mod litex;
pub mod server;
pub mod svm;
pub mod twins;
pub mod vendor_files;
mod xclbin;

use std::time::{Duration, Instant};

/// A virtual board of each kind that the driver must handle.
pub const KINDS_OF_BOARD: [&str; 6] = [
    "virtual",
    "virtual,regions=3,load-ms=1",
    "virtual,wipe=true,regions=2",
    "virtual,dialect=afocl,wipe=true",
    "virtual,addressing=relative,pointer-size=4,slots=5",
    "virtual,addressing=relative,slots=1,dialect=afocl,pointer-size=8",
];

/// PoCL, which runs commands on threads of its own, and Oclgrind, which runs them as it is called.
pub const COMPANIONS: [&str; 2] = [
    "companion,icd=/etc/OpenCL/vendors/pocl.icd",
    "companion,icd=/usr/lib/oclgrind/liboclgrind-rt-icd.so",
];

/// Options under which a fault, or a launch that fits no image, is an error.
pub const BARE: &str = "protect=none,fallback=never";

/// Polls until `has_happened` returns true. The deadline is only there to turn a hang into a failure.
#[track_caller]
pub fn eventually(what: &str, mut has_happened: impl FnMut() -> bool) {
    let start = Instant::now();
    while !has_happened() {
        assert!(start.elapsed() < Duration::from_secs(60), "waited in vain for {what}");
        std::thread::sleep(Duration::from_millis(1));
    }
}

#[track_caller]
pub fn assert_mentions(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "{word:?} is not in:\n{text}");
    }
}
