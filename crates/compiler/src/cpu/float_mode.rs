//! Gives a thread the floating-point mode that the IR assumes, for as long as it runs a kernel.
//!
//! A program that is linked with `-ffast-math` flushes subnormals, and one that calls
//! `feenableexcept` gets a signal for an invalid operation. The threads that it starts inherit both.

/// Restores the thread's earlier mode when it is dropped.
pub struct DefaultFloatMode {
    earlier: usize,
}

impl DefaultFloatMode {
    pub fn enter() -> DefaultFloatMode {
        DefaultFloatMode { earlier: exchange(DEFAULT) }
    }
}

impl Drop for DefaultFloatMode {
    fn drop(&mut self) {
        exchange(self.earlier);
    }
}

/// Rounding to nearest, with subnormals, and with all exceptions masked.
const DEFAULT: usize = if cfg!(target_arch = "x86_64") { 0x1f80 } else { 0 };

/// Sets the control register, and gives what it held.
#[allow(unsafe_code)]
fn exchange(mode: usize) -> usize {
    let mut earlier = 0;
    // SAFETY: these instructions touch only the two variables and the control register. That gets
    // the mode that Rust itself assumes, or what the program had put there.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &mut earlier, in(reg) &mode);
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("mrs {}, fpcr", "msr fpcr, {}", out(reg) earlier, in(reg) mode);
        #[cfg(all(target_arch = "arm", target_abi = "eabihf"))]
        std::arch::asm!("vmrs {}, fpscr", "vmsr fpscr, {}", out(reg) earlier, in(reg) mode);
    }
    earlier
}
