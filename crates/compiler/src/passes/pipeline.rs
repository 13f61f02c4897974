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
use super::svm::{self, Heap};
use super::unroll::unroll_loops;
use crate::ir::{Kernel, Location};
use crate::limits::{MAX_BUILD_TIME, MAX_UNOPTIMISED_INSTRUCTIONS};
use crate::verifier::{VerifyError, verify, verify_unfinished};
use std::time::Instant;

/// The most times that a group of passes is repeated while it still finds something to improve.
const MAX_ROUNDS: usize = 8;

/// A finished kernel, with its SVM form if that has a heap. Such a form cannot be made later, because the finished
/// kernel no longer shows which accesses went through untraced pointers.
pub struct Finished {
    pub kernel: Kernel,
    pub form_with_heap: Option<Kernel>,
}

/// Optimises any well-formed kernel, such as one from the builder, and gives it the finished form.
pub fn finish(kernel: Kernel) -> Result<Kernel, VerifyError> {
    let deadline = Instant::now() + MAX_BUILD_TIME;
    Ok(finish_with_pointers(kernel, &Pointers::default(), deadline)?.kernel)
}

/// Like [`finish`], for a kernel with accesses through pointers. It gives up at `deadline`.
pub fn finish_with_pointers(
    kernel: Kernel,
    pointers: &Pointers,
    deadline: Instant,
) -> Result<Finished, VerifyError> {
    verify_unfinished(&kernel)?;
    let mut pipeline = Pipeline { kernel, deadline };
    pipeline.trace_pointers(pointers)?;
    let mut form_with_heap = None;
    if pointers.may_reach_heap(&pipeline.kernel) {
        let mut form = Pipeline { kernel: pipeline.kernel.clone(), deadline };
        let heap = form.run(|kernel| svm::add_parameters(kernel, true))?;
        form_with_heap = Some(form.complete(pointers, heap)?);
    }
    Ok(Finished { kernel: pipeline.complete(pointers, None)?, form_with_heap })
}

/// The SVM form of a finished kernel that has no form with a heap.
pub fn svm_form(kernel: &Kernel) -> Result<Kernel, VerifyError> {
    let mut form = Pipeline { kernel: kernel.clone(), deadline: Instant::now() + MAX_BUILD_TIME };
    form.run(|kernel| svm::add_parameters(kernel, false))?;
    form.complete(&Pointers::of_finished(kernel), None)
}

struct Pipeline {
    kernel: Kernel,
    deadline: Instant,
}

impl Pipeline {
    fn trace_pointers(&mut self, pointers: &Pointers) -> Result<(), VerifyError> {
        self.run(|_| ())?;
        self.run(make_reducible)?;
        // Promoting a variable that holds a pointer lets that pointer be traced, which may let its object be promoted.
        for round in 0..MAX_ROUNDS {
            self.run(|kernel| pointers::trace(kernel, pointers))?;
            self.run(simplify)?;
            if !self.run(promote)? && round > 0 {
                break;
            }
            self.run(simplify)?;
        }
        Ok(())
    }

    /// Runs the passes that come after `trace_pointers`.
    fn complete(mut self, pointers: &Pointers, heap: Option<Heap>) -> Result<Kernel, VerifyError> {
        self.run(|kernel| pointers::expand(kernel, pointers, heap, MAX_UNOPTIMISED_INSTRUCTIONS))?;

        for _ in 0..MAX_ROUNDS {
            self.simplify_all()?;
            let unrolled = self.run(|kernel| {
                normalise_loops(&mut kernel.function);
                unroll_loops(kernel)
            })?;
            if !unrolled {
                break;
            }
            self.run(simplify)?;
            self.run(promote)?;
        }

        self.run(replace_divisions)?;
        self.run(|kernel| {
            normalise_loops(&mut kernel.function);
            hoist_invariants(&mut kernel.function);
        })?;
        self.run(simplify)?;
        self.run(forward_loads)?;
        self.simplify_all()?;

        let mut kernel = self.kernel;
        normalise_loops(&mut kernel.function);
        remove_unused_objects(&mut kernel, pointers.fixed_objects);
        verify(&kernel)?;
        Ok(kernel)
    }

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
