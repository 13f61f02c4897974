use std::sync::Arc;

use almacl_device::Caller;
use almacl_host::guest;
use almacl_host::sync::Mutex;
use opencl_sys as cl;

use super::callbacks::Destructors;
use super::graph::Graph;
use super::handle::{self, Handle};
use super::{Device, Error, Result};

/// The application's error callback.
pub type Notify = Box<dyn Fn(&str) + Send + Sync>;

pub struct Context {
    /// Dropped before `handle`, so that the handle which they are given names no other object.
    pub destructors: Destructors,
    handle: Handle,
    pub devices: Vec<Arc<Device>>,
    /// As given, with the terminating zero.
    pub properties: Vec<cl::cl_context_properties>,
    notify: Option<Notify>,
    pub(super) graph: Mutex<Graph>,
}

impl Context {
    pub fn new(
        listed: Vec<Arc<Device>>,
        properties: Vec<cl::cl_context_properties>,
        notify: Option<Notify>,
    ) -> Result<Arc<Self>> {
        let mut devices: Vec<Arc<Device>> = Vec::new();
        for device in listed {
            if !devices.iter().any(|other| Arc::ptr_eq(other, &device)) {
                device.backend.start()?;
                devices.push(device);
            }
        }
        let (destructors, handle, graph) = Default::default();
        Ok(Arc::new(Self { destructors, handle, devices, properties, notify, graph }))
    }

    pub fn index_of(&self, device: &Arc<Device>) -> Result<usize> {
        (self.devices.iter().position(|own| Arc::ptr_eq(own, device))).ok_or_else(|| {
            Error::new(cl::CL_INVALID_DEVICE, "the device is not one of the context's")
        })
    }

    /// `what` names the object that belongs to `other`.
    pub fn check_same(self: &Arc<Self>, other: &Arc<Self>, what: &str) -> Result<()> {
        super::ensure!(
            Arc::ptr_eq(self, other),
            cl::CL_INVALID_CONTEXT,
            "{what} belongs to another context"
        );
        Ok(())
    }

    /// Has each device look for commands that have ended. Returns whether one has.
    pub(super) fn poll(&self, caller: Caller) -> bool {
        self.devices
            .iter()
            .fold(false, |has_ended, device| device.backend.advance(caller) | has_ended)
    }

    /// For whoever needs to hear of a command's end, and will not poll for it.
    pub(super) fn request_wakeup(&self) {
        self.devices.iter().for_each(|device| device.backend.request_wakeup());
    }

    /// Says why something failed, in the log and to the application's callback.
    pub fn announce(&self, sentence: &str) {
        log::warn!("{sentence}");
        self.tell(sentence);
    }

    pub(super) fn tell(&self, sentence: &str) {
        if let Some(notify) = &self.notify {
            guest::touch_application(|| notify(sentence));
        }
    }
}

handle::object!(Context, "context", cl::CL_INVALID_CONTEXT, |it| Some(it));
