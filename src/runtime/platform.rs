//! The one platform and its devices, which live as long as the process.

use std::sync::{Arc, LazyLock};
use std::time::Instant;

use opencl_sys as cl;

use super::handle::{self, Handle};
use crate::config::{Config, ConfigError};
use crate::{recording, summary};

static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

pub struct Platform {
    handle: Handle,
    /// Never empty. Companions come first, and the first is the default device.
    pub devices: Vec<Arc<Device>>,
}

pub struct Device {
    handle: Handle,
    pub backend: Arc<dyn almacl_device::Device>,
    /// The value of `CL_DEVICE_TYPE`.
    pub device_type: cl::cl_device_type,
}

impl Device {
    pub(super) fn new(backend: Arc<dyn almacl_device::Device>) -> Arc<Self> {
        let own_type = backend.capabilities().device_type;
        Self::with_type(backend, own_type)
    }

    fn with_type(
        backend: Arc<dyn almacl_device::Device>,
        device_type: cl::cl_device_type,
    ) -> Arc<Self> {
        Arc::new(Self { handle: Handle::default(), backend, device_type })
    }

    /// The types by which `clGetDeviceIDs` finds the device. One that reports another type than its own is
    /// still found by its own.
    pub fn found_as(&self) -> cl::cl_device_type {
        self.device_type | self.backend.capabilities().found_as
    }
}

impl Platform {
    /// Makes the platform that the configuration describes. Without a device there is none, since an empty
    /// platform would break programs that take the first that they find.
    pub fn discover() -> Result<Option<Arc<Self>>, ConfigError> {
        let config = Config::load()?;
        let boards = config.open_boards()?;
        for sentence in &boards.left_out {
            log::warn!("{sentence}");
        }
        let (companions, boards) = boards.into_devices();
        let mut devices: Vec<_> =
            companions.into_iter().map(|it| Device::new(Arc::new(it))).collect();
        for board in boards {
            devices.push(match config.device_type {
                Some(reported) => Device::with_type(board, reported.bit()),
                None => Device::new(board),
            });
        }
        if devices.is_empty() {
            return Ok(None);
        }
        config.start_trace();
        if let Some(folder) = &config.recording {
            recording::start(folder);
        }
        if config.has_summary {
            summary::start();
        }
        LazyLock::force(&EPOCH);
        Ok(Some(Arc::new(Self { handle: Handle::default(), devices })))
    }

    /// A moment in nanoseconds, on the clock that the host and every device share.
    pub fn timestamp(moment: Instant) -> u64 {
        moment.duration_since(*EPOCH).as_nanos() as u64
    }
}

handle::object!(Platform, "platform", cl::CL_INVALID_PLATFORM, |_| None);

handle::object!(Device, "device", cl::CL_INVALID_DEVICE, |_| None);
