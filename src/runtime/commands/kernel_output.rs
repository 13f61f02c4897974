//! What a launch's `printf` calls have produced. It is the only text that the driver writes to stdout.

use std::cell::RefCell;
use std::io::{self, Write};

use almacl_device::{Fault, FaultKind, Outcome};

/// Text is held until its launch ends, since a device hands it over under a lock and a write can block.
#[derive(Default)]
pub(super) struct KernelOutput(RefCell<Vec<u8>>);

impl KernelOutput {
    pub(super) fn append(&self, mut text: Vec<u8>) {
        self.0.borrow_mut().append(&mut text);
    }

    /// Writes the text, unless the launch is to run again and so will print it again.
    pub(super) fn finish(self, outcome: &Outcome) {
        let text = self.0.into_inner();
        if text.is_empty() || matches!(outcome, Err(Fault { kind: FaultKind::MemoryLost(_), .. })) {
            return;
        }
        let write = || {
            let mut stdout = io::stdout().lock();
            stdout.write_all(&text)?;
            stdout.flush()
        };
        if let Err(error) = almacl_host::without_write_signals(write) {
            log::warn!("cannot write the output of a kernel's printf: {error}");
        }
    }
}
