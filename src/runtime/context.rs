//! Contexts: a set of devices that share buffers, events and one scheduler.

use std::sync::Arc;

use almacl_device::{Error, Result, ensure};
use opencl_sys as cl;

use super::callbacks::{Destructors, ErrorCallback, Notifier};
use super::commands::Scheduler;
use super::handle::{self, Handle};
use super::platform::Device;
use super::svm_allocations::Allocations;

pub struct Context {
    handle: Handle,
    pub destructors: Destructors,
    pub devices: Vec<Arc<Device>>,
    /// The back end of each device, in the same order.
    pub(super) backends: Arc<[Arc<dyn almacl_device::Device>]>,
    /// The properties that the application gave, with their terminating zero.
    pub properties: Vec<cl::cl_context_properties>,
    pub(super) notifier: Arc<Notifier>,
    pub(super) scheduler: Arc<Scheduler>,
    pub svm: Allocations,
}

impl Context {
    pub fn new(
        listed: Vec<Arc<Device>>,
        properties: Vec<cl::cl_context_properties>,
        on_error: Option<ErrorCallback>,
    ) -> Result<Arc<Self>> {
        let mut devices: Vec<Arc<Device>> = Vec::new();
        for device in listed {
            if !devices.iter().any(|other| Arc::ptr_eq(other, &device)) {
                device.backend.start()?;
                devices.push(device);
            }
        }
        let backends: Arc<[_]> = devices.iter().map(|device| device.backend.clone()).collect();
        let notifier = Arc::new(Notifier::new(on_error));
        Ok(Arc::new(Self {
            handle: Handle::default(),
            destructors: Destructors::default(),
            scheduler: Scheduler::new(backends.clone(), notifier.clone()),
            svm: Allocations::new(backends.clone()),
            devices,
            backends,
            properties,
            notifier,
        }))
    }

    pub fn index_of(&self, device: &Arc<Device>) -> Result<usize> {
        let index = self.devices.iter().position(|own| Arc::ptr_eq(own, device));
        index.ok_or_else(|| {
            Error::new(cl::CL_INVALID_DEVICE, "the device is not one of the context's")
        })
    }

    pub fn check_has_images(&self) -> Result<()> {
        ensure!(
            self.backends.iter().any(|device| device.images().is_some()),
            cl::CL_INVALID_OPERATION,
            "no device of the context has images or samplers; a companion may, but a board does not"
        );
        Ok(())
    }

    /// Fails unless `other` is this context. `what` names the object that belongs to `other`.
    pub fn check_same(self: &Arc<Self>, other: &Arc<Self>, what: &str) -> Result<()> {
        ensure!(
            Arc::ptr_eq(self, other),
            cl::CL_INVALID_CONTEXT,
            "{what} belongs to another context"
        );
        Ok(())
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        self.destructors.run(&self.notifier, || std::mem::take(&mut self.handle));
    }
}

handle::object!(Context, "context", cl::CL_INVALID_CONTEXT, |context| Some(&context.notifier));
