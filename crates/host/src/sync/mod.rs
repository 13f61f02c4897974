//! How the driver's threads wait for each other. With the feature `shuttle`, a model checker schedules
//! everything that is imported from here.

mod bell;
mod combiner;
#[cfg(feature = "shuttle")]
mod model;
mod spin;

#[cfg(not(feature = "shuttle"))]
pub use std::{sync::atomic, thread};

pub use bell::Bell;
pub use combiner::{Combiner, CombinerGuard, Delivery, Round};
#[cfg(feature = "shuttle")]
pub use model::{Condvar, Mutex, MutexGuard, atomic, may_switch, thread};
#[cfg(not(feature = "shuttle"))]
pub use parking_lot::{Condvar, Mutex, MutexGuard};
pub use spin::spin_until;

/// Lets the model checker switch threads here. It marks an access to shared memory that does not go through
/// this module's types, such as a virtual board's registers. Without the model checker it does nothing.
#[cfg(not(feature = "shuttle"))]
pub fn may_switch() {}
