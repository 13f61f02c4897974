//! The order of the passes.

use super::cleanup::{remove_dead_code, remove_unused_objects};
use super::control_flow::simplify_control_flow;
use super::divide::replace_divisions;
use super::forward::forward_loads;
use super::hoist::hoist_invariants;
use super::loop_form::normalise_loops;
use super::pointers::{self, Pointers};
use super::promote::promote;
use super::reducible::make_reducible;
use super::simplify::simplify;
use super::unroll::unroll_loops;
use crate::ir::{Kernel, Location};
use crate::limits::{MAX_BUILD_TIME, MAX_UNOPTIMISED_INSTRUCTIONS};
use crate::verifier::{VerifyError, verify, verify_unfinished};
use std::time::Instant;

/// The most times that a group of passes is repeated while it still finds something to improve.
const MAX_ROUNDS: usize = 8;

/// Optimises any well-formed kernel, such as one from the builder, and gives it the finished form.
pub fn finish(kernel: Kernel) -> Result<Kernel, VerifyError> {
    finish_with_pointers(kernel, &Pointers::default(), Instant::now() + MAX_BUILD_TIME)
}

/// Like [`finish`], for a kernel with accesses through pointers. It gives up at `deadline`.
pub fn finish_with_pointers(
    kernel: Kernel,
    pointers: &Pointers,
    deadline: Instant,
) -> Result<Kernel, VerifyError> {
    verify_unfinished(&kernel)?;
    let mut pipeline = Pipeline { kernel, deadline };
    pipeline.run(|_| ())?;
    pipeline.run(make_reducible)?;

    // Promoting a variable that holds a pointer lets that pointer be traced, which may let its object be promoted.
    for round in 0..MAX_ROUNDS {
        pipeline.run(|kernel| pointers::trace(kernel, pointers))?;
        pipeline.run(simplify)?;
        if !pipeline.run(promote)? && round > 0 {
            break;
        }
        pipeline.run(simplify)?;
    }
    pipeline.run(|kernel| pointers::expand(kernel, pointers, MAX_UNOPTIMISED_INSTRUCTIONS))?;

    for _ in 0..MAX_ROUNDS {
        pipeline.simplify_all()?;
        let unrolled = pipeline.run(|kernel| {
            normalise_loops(&mut kernel.function);
            unroll_loops(kernel)
        })?;
        if !unrolled {
            break;
        }
        pipeline.run(simplify)?;
        pipeline.run(promote)?;
    }

    pipeline.run(replace_divisions)?;
    pipeline.run(|kernel| {
        normalise_loops(&mut kernel.function);
        hoist_invariants(&mut kernel.function);
    })?;
    pipeline.run(simplify)?;
    pipeline.run(forward_loads)?;
    pipeline.simplify_all()?;

    let mut kernel = pipeline.kernel;
    normalise_loops(&mut kernel.function);
    remove_unused_objects(&mut kernel, pointers.fixed_objects);
    verify(&kernel)?;
    Ok(kernel)
}

struct Pipeline {
    kernel: Kernel,
    deadline: Instant,
}

impl Pipeline {
    /// Runs a pass, checks the limits, and removes the dead code that the pass left.
    fn run<T>(&mut self, pass: impl FnOnce(&mut Kernel) -> T) -> Result<T, VerifyError> {
        let result = pass(&mut self.kernel);
        let size: usize =
            self.kernel.function.blocks.iter().map(|block| block.instructions.len()).sum();
        let message = if size > MAX_UNOPTIMISED_INSTRUCTIONS {
            format!("it has more than {MAX_UNOPTIMISED_INSTRUCTIONS} instructions")
        } else if Instant::now() > self.deadline {
            format!("the build took more than {} seconds", MAX_BUILD_TIME.as_secs())
        } else {
            remove_dead_code(&mut self.kernel.function);
            return Ok(result);
        };
        Err(VerifyError { message, location: Location::default() })
    }

    /// Simplifies control flow and instructions in turn.
    fn simplify_all(&mut self) -> Result<(), VerifyError> {
        for round in 0.. {
            let before = self.kernel.function.blocks.len();
            self.run(|kernel| simplify_control_flow(&mut kernel.function))?;
            self.run(simplify)?;
            if self.kernel.function.blocks.len() == before || round == MAX_ROUNDS {
                break;
            }
        }
        Ok(())
    }
}
