//! Explicit vector instructions, for the kernels whose speed cannot be left to the compiler's vectoriser.

mod instructions;
#[cfg(target_arch = "x86_64")]
mod x86;

pub(crate) use instructions::{Instructions, Job, LANES, Vector, load, store};

/// Runs a job with the widest vector instructions that the processor has.
pub(crate) fn run(job: impl Job) {
    #[cfg(target_arch = "x86_64")]
    if let Some(set) = x86::Avx512::detect() {
        return set.run(job);
    } else if let Some(set) = x86::Avx2::detect() {
        return set.run(job);
    }
    job.run(instructions::Portable);
}

/// Runs a job with one of the instruction sets, from 0 for the portable one to 2 for the widest. The tests
/// against NumPy reach only the last.
#[cfg(test)]
pub(crate) fn run_with_set(number: usize, job: impl Job) {
    #[cfg(target_arch = "x86_64")]
    if let (1, Some(set)) = (number, x86::Avx2::detect()) {
        return set.run(job);
    }
    if number == 0 { job.run(instructions::Portable) } else { run(job) }
}
