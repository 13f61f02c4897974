//! The other driver's handle of a device, and its answers to queries.

use std::sync::Arc;

use almaif::wire::bits;
use opencl_sys as cl;

use super::driver::{Driver, Raw, Result, query};

#[derive(Clone)]
pub(super) struct RawDevice {
    pub driver: Arc<Driver>,
    /// The address of one of that driver's devices, which lives as long as the process.
    address: usize,
}

impl RawDevice {
    pub(super) fn all_of(driver: &Arc<Driver>) -> Vec<Self> {
        let wrap = |raw: Raw| Self { driver: driver.clone(), address: raw.expose_provenance() };
        driver.devices().into_iter().map(wrap).collect()
    }

    pub(super) fn raw(&self) -> Raw {
        std::ptr::with_exposed_provenance_mut(self.address)
    }

    pub(super) fn query(&self, query: cl::cl_device_info) -> Result<Vec<u8>> {
        // SAFETY: the device is this driver's.
        unsafe { query!(self.driver, clGetDeviceInfo(self.raw(), query)) }
    }

    /// The answer to a query as a number, which is 0 if there is no answer.
    pub(super) fn number(&self, query: cl::cl_device_info) -> u64 {
        self.query(query).map_or(0, |answer| bits(&answer))
    }
}
