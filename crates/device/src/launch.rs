//! A launch that is ready to be submitted, alone or in a series.

use std::any::Any;
use std::sync::Arc;

use crate::command::Command;

/// The most work-items in a step of a series. A larger launch takes longer than the driver spends on it.
pub const MAX_STEP_ITEMS: u64 = 4096;

/// A kernel launch that a device has checked and prepared. It can be submitted any number of times.
pub trait Launch: Any + Send + Sync {
    /// Gives the launch to the device that prepared it, on the terms of [`crate::Device::transfer`].
    fn submit(&self, command: Command<()>);

    /// Hints that the launch will be submitted, perhaps many times. A command buffer calls this for each
    /// of its launches in order, and `is_first` starts a new sequence.
    fn preload(&self, _is_first: bool) {}

    /// What makes a series that begins with this launch, if one would pay now.
    fn joiner(&self) -> Option<Arc<dyn Joiner>> {
        None
    }
}

/// Joins short launches into a *series*: one launch that runs them in order, as its *steps*. A series costs
/// the driver one command instead of one for each step.
pub trait Joiner: Send + Sync {
    fn accepts(&self, step: &dyn Launch) -> bool;

    /// Each step is a launch that has been accepted, or one that was prepared again from the same call.
    fn join(&self, steps: &[&dyn Launch]) -> Arc<dyn Launch>;
}
