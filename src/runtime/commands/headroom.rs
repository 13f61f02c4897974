//! Refusing a command while there is still memory to say so.
//!
//! Rust aborts the process when a small allocation fails, and under `ulimit -v` a long queue gets there.
//! So as a queue grows, the address space that its commands will need is tried out first.

use almacl_device::{Error, Result};
use memmap2::MmapOptions;
use opencl_sys as cl;

/// The number of commands between two checks.
const STEP: usize = 1024;
/// More than a device's tables and its inbox take for a command, even while they are being doubled.
const BYTES_PER_COMMAND: usize = 2048;
/// Room for the allocator's next arena, a thread's stack, and the application's way out.
const SPARE_BYTES: usize = 32 << 20;

#[derive(Default)]
pub struct Headroom {
    /// The number of commands for which there was room at the last check.
    checked: usize,
}

impl Headroom {
    /// Fails unless the process has room for this many pending commands.
    pub fn check(&mut self, commands: usize) -> Result<()> {
        if commands < STEP {
            self.checked = 0;
        } else if commands > self.checked {
            let bytes = commands.saturating_mul(BYTES_PER_COMMAND).saturating_add(SPARE_BYTES);
            if MmapOptions::new().len(bytes).no_reserve_swap().map_anon().is_err() {
                let message = format!(
                    "the process has too little memory left for {commands} pending commands; wait \
                     for some of them, or raise its limit"
                );
                return Err(Error::new(cl::CL_OUT_OF_HOST_MEMORY, message));
            }
            self.checked = commands + STEP;
        }
        Ok(())
    }
}
