//! The piece of a launch that an executor is given.

use std::ops::Range;
use std::sync::Arc;

use almacl_device::{CommandId, MemoryId};

use crate::fabric::kernel::plan::LaunchPlan;

/// A range of a launch's units, which may be all of them.
pub struct Slice {
    pub job: CommandId,
    pub launch: Arc<LaunchPlan>,
    pub units: Range<u32>,
}

impl Slice {
    pub fn is_whole(&self) -> bool {
        self.units == self.launch.shape.all_units()
    }

    pub fn item_count(&self) -> u64 {
        self.launch.shape.items_in(&self.units)
    }

    /// The bytes of each output that the slice may write.
    pub fn written(&self) -> impl Iterator<Item = (MemoryId, Range<u64>)> {
        self.launch.shape.written_by(&self.units)
    }
}
