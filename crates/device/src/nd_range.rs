//! The index space of a launch, and the rules for its work-group size.

use opencl_sys as cl;

use crate::error::{Result, ensure};

/// An ND-range as the application gave it. Unused dimensions have the size 1 and the offset 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NdRange {
    /// 1, 2 or 3.
    pub dimensions: usize,
    pub offset: [u64; 3],
    pub global: [u64; 3],
    /// `None` leaves the work-group size to the device.
    pub local: Option<[u64; 3]>,
}

/// The work-groups that a kernel can run with on one device.
#[derive(Clone, Copy, Debug)]
pub struct WorkGroupLimits {
    pub max_items: u64,
    pub max_sizes: [u64; 3],
    /// The size that the kernel's source demands.
    pub required: Option<[u64; 3]>,
    /// Whether the local size must divide the global size.
    pub must_be_uniform: bool,
}

impl NdRange {
    /// A range of one work-item, as `clEnqueueTask` launches.
    pub fn single_item(dimensions: usize) -> Self {
        Self { dimensions, offset: [0; 3], global: [1; 3], local: Some([1; 3]) }
    }

    /// Whether the range has no work-items. Such a launch succeeds and does nothing.
    pub fn is_empty(&self) -> bool {
        self.global.contains(&0)
    }

    /// Refuses a local size that the limits do not allow, with the specification's error code.
    pub fn check_local_size(&self, limits: &WorkGroupLimits) -> Result<()> {
        let Some(local) = self.local else { return Ok(()) };
        let shown = &local[..self.dimensions];
        for (size, limit) in local.into_iter().zip(limits.max_sizes) {
            ensure!(
                size <= limit,
                cl::CL_INVALID_WORK_ITEM_SIZE,
                "the local size {shown:?} has a side above {limit}"
            );
        }
        let items = local.into_iter().fold(1, u64::saturating_mul);
        ensure!(
            (1..=limits.max_items).contains(&items),
            cl::CL_INVALID_WORK_GROUP_SIZE,
            "the local size {shown:?} must have 1 to {} items",
            limits.max_items
        );
        if let Some(required) = limits.required {
            ensure!(
                local == required,
                cl::CL_INVALID_WORK_GROUP_SIZE,
                "the kernel requires the local size {required:?}, not {shown:?}"
            );
        }
        let divides = (0..3).all(|axis| self.global[axis].is_multiple_of(local[axis]));
        ensure!(
            divides || !limits.must_be_uniform,
            cl::CL_INVALID_WORK_GROUP_SIZE,
            "the local size {shown:?} does not divide the global size {:?}",
            &self.global[..self.dimensions]
        );
        Ok(())
    }

    /// Refuses an offset with which a work-item's id would not fit in a `size_t`.
    pub fn check_offset(&self) -> Result<()> {
        for (offset, size) in self.offset.into_iter().zip(self.global) {
            ensure!(
                offset.checked_add(size).is_some_and(|end| usize::try_from(end).is_ok()),
                cl::CL_INVALID_GLOBAL_OFFSET,
                "the global offset {offset} and the global size {size} pass the largest id"
            );
        }
        Ok(())
    }
}
