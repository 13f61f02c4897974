//! The one platform and its devices, which live as long as the process.

use std::sync::{Arc, LazyLock};
use std::time::Instant;

use almacl_device as device;
use opencl_sys as cl;

use super::handle::{self, Handle};
use crate::companion::Companion;
use crate::config::{Config, ConfigError};

static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

pub struct Platform {
    handle: Handle,
    /// Never empty. Companions come first, and the first is the default device.
    pub devices: Vec<Arc<Device>>,
}

pub struct Device {
    handle: Handle,
    pub backend: Arc<dyn device::Device>,
    /// The same, if it is another driver's.
    pub companion: Option<Arc<Companion>>,
}

impl Device {
    pub fn built_ins(&self) -> Result<&dyn device::BuiltInKernels, device::Fault> {
        self.backend.built_in_kernels().ok_or_else(|| {
            let name = &self.backend.info().name;
            let why = format!(
                "{name} has no built-in kernels; the boards are of the type CL_DEVICE_TYPE_CUSTOM"
            );
            device::Fault::new(device::FaultKind::NoImage, why)
        })
    }

    pub(super) fn new(
        backend: Arc<dyn device::Device>,
        companion: Option<Arc<Companion>>,
    ) -> Arc<Self> {
        Arc::new(Self { handle: Handle::default(), backend, companion })
    }
}

impl Platform {
    /// The platform that the configuration describes. Without a device there is none, since an empty
    /// platform trips programs that take the first they find.
    pub fn discover() -> Result<Option<Arc<Self>>, ConfigError> {
        let config = Config::load()?;
        let boards = config.open_boards()?;
        boards.left_out.iter().for_each(|sentence| log::warn!("{sentence}"));
        let (companions, boards) = boards.into_devices();
        let companions = companions
            .into_iter()
            .map(Arc::new)
            .map(|companion| Device::new(companion.clone(), Some(companion)));
        let devices = Vec::from_iter(
            companions.chain(boards.into_iter().map(|board| Device::new(board, None))),
        );
        if devices.is_empty() {
            return Ok(None);
        }
        config.start_trace();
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
