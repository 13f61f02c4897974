//! Another installed OpenCL driver's devices, shown as ours.
//!
//! Each has one context of the other driver's for the whole process. Its buffers are made over the host's
//! copy of ours, so a device that can use host memory copies nothing.

#![expect(unsafe_code)]

mod driver;
mod engine;
mod kernel;
mod program;
mod transfers;

use std::path::Path;
use std::ptr::null_mut;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use almacl_device::{
    Caller, Command, CommandId, Device, DeviceInfo, Fault, FaultKind, HostSpan, MemoryId, Transfer,
};
use almaif::wire::bits;
use driver::{Driver, OwnContext, OwnMemory, Raw, create, query, text};
pub use driver::{MARK, Refusal, Result};
use engine::Engine;
pub use kernel::{Argument, Kernel, Parameter, Range};
use opencl_sys as cl;
pub use program::Program;

use crate::boards::{Spec, SpecError};

/// Where loaders look for drivers.
pub const VENDORS: &str = "/etc/OpenCL/vendors";

pub struct Companion {
    driver: Arc<Driver>,
    device: usize,
    info: DeviceInfo,
    engine: OnceLock<std::result::Result<Arc<Engine>, Fault>>,
    next_memory: AtomicU64,
}

impl Companion {
    pub const KIND: &str = "companion";

    /// The devices of the driver that a spec names, or else of the first other one among `vendors`.
    pub fn open(spec: &Spec, vendors: &Path) -> std::result::Result<Vec<Self>, SpecError> {
        let mut options = spec.options();
        // In a variable, a space would need an escape.
        let plain = |name: &str| name.to_lowercase().replace([' ', '_', '-'], "");
        let icd = options.path("icd")?;
        let wanted = options
            .take("platform", "a part of a platform's name", |text| Some(plain(text)))?
            .unwrap_or_default();
        options.finish()?;
        let mut passed_over = Vec::new();
        for path in icd.map_or_else(|| driver::listed_in(vendors), |icd| vec![icd]) {
            let drivers = Driver::open(&path)
                .inspect_err(|why| passed_over.push(format!("{}: {why}", path.display())));
            let is_named_by_file =
                path.file_stem().is_some_and(|stem| plain(&stem.to_string_lossy()) == wanted);
            for driver in drivers.unwrap_or_default() {
                let devices = Vec::from_iter(
                    driver.devices().into_iter().filter_map(|device| Self::of(&driver, device)),
                );
                if !devices.is_empty()
                    && (is_named_by_file || plain(&driver.name).contains(&wanted))
                {
                    return Ok(devices);
                }
                passed_over.push(format!("{} has {} devices", driver.name, devices.len()));
            }
        }
        let found = if passed_over.is_empty() {
            format!("{} lists none", vendors.display())
        } else {
            passed_over.join("; ")
        };
        Err(SpecError::Unavailable(format!("there is no such driver with a device ({found})")))
    }

    fn of(driver: &Arc<Driver>, device: Raw) -> Option<Self> {
        // SAFETY: the device is this driver's.
        let ask = |query| unsafe { query!(driver, clGetDeviceInfo(device, query)) }.ok();
        let number = |query| ask(query).map(|answer| bits(&answer));
        (number(cl::CL_DEVICE_TYPE)? & cl::CL_DEVICE_TYPE_CUSTOM == 0).then_some(())?;
        let info = DeviceInfo {
            name: text(&ask(cl::CL_DEVICE_NAME)?),
            compute_units: number(cl::CL_DEVICE_MAX_COMPUTE_UNITS)? as u32,
            clock_mhz: number(cl::CL_DEVICE_MAX_CLOCK_FREQUENCY)? as u32,
            address_bits: number(cl::CL_DEVICE_ADDRESS_BITS)? as u32,
            memory_size: number(cl::CL_DEVICE_GLOBAL_MEM_SIZE)?,
            max_allocation: number(cl::CL_DEVICE_MAX_MEM_ALLOC_SIZE)?,
        };
        Some(Self {
            driver: driver.clone(),
            device: device.expose_provenance(),
            info,
            engine: OnceLock::new(),
            next_memory: AtomicU64::new(0),
        })
    }

    pub fn platform_name(&self) -> &str {
        &self.driver.name
    }

    /// The other driver's answer to a device query.
    pub fn query(&self, query: u32) -> Result<Vec<u8>> {
        // SAFETY: the device is this driver's.
        unsafe { query!(self.driver, clGetDeviceInfo(self.raw(), query)) }
    }

    /// The same as a number, which is 0 if there is no answer.
    pub fn number(&self, query: u32) -> u64 {
        self.query(query).map_or(0, |answer| bits(&answer))
    }

    /// Without the bit for the default device, which is ours to give.
    pub fn device_type(&self) -> cl::cl_device_type {
        self.number(cl::CL_DEVICE_TYPE) & !cl::CL_DEVICE_TYPE_DEFAULT
    }

    pub fn takes_il(&self) -> bool {
        self.query(cl::CL_DEVICE_IL_VERSION).is_ok_and(|versions| versions.len() > 1)
    }

    fn raw(&self) -> Raw {
        std::ptr::with_exposed_provenance_mut(self.device)
    }

    /// It is there for any device that a context of ours has.
    fn engine(&self) -> Result<&Arc<Engine>> {
        self.engine
            .get()
            .and_then(|engine| engine.as_ref().ok())
            .ok_or(Refusal { call: "clCreateContext", code: cl::CL_INVALID_CONTEXT })
    }

    fn new_engine(&self) -> Result<Arc<Engine>> {
        let properties =
            [cl::CL_CONTEXT_PLATFORM, self.driver.platform.expose_provenance() as _, 0];
        // SAFETY: the lists are whole, and there is no callback.
        let context = unsafe {
            create!(
                self.driver,
                clCreateContext(properties.as_ptr(), 1, &self.raw(), None, null_mut())
            )
        }?;
        Engine::new(OwnContext(self.driver.clone(), context), self.raw())
    }
}

impl From<Refusal> for Fault {
    fn from(refusal: Refusal) -> Self {
        Self::new(FaultKind::Foreign(refusal.code), refusal)
    }
}

impl Device for Companion {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn start(&self) -> std::result::Result<(), Fault> {
        self.engine.get_or_init(|| Ok(self.new_engine()?)).as_ref().map(drop).map_err(Fault::clone)
    }

    fn allocate(
        &self,
        size: u64,
        on_host: &dyn Fn() -> std::result::Result<HostSpan, Fault>,
    ) -> MemoryId {
        let id = MemoryId(self.next_memory.fetch_add(1, Relaxed));
        if let Ok(engine) = self.engine() {
            let memory = on_host().and_then(|host| {
                // SAFETY: the host's copy has that size, and outlives this memory and the commands that name it.
                let raw = unsafe {
                    create!(
                        self.driver,
                        clCreateBuffer(
                            engine.context.1,
                            cl::CL_MEM_USE_HOST_PTR,
                            size as usize,
                            host.address(0).cast()
                        )
                    )
                }?;
                Ok((Arc::new(OwnMemory(self.driver.clone(), raw)), host))
            });
            engine.memories.lock().insert(id, memory);
        }
        id
    }

    fn free(&self, memory: MemoryId) {
        // Released without the lock, since the driver may be busy.
        drop(self.engine().map(|engine| engine.memories.lock().remove(&memory)));
    }

    fn transfer(&self, command: Command<Arc<Transfer>>) {
        if let Ok(engine) = self.engine() {
            engine.post(command.map_work(engine::Work::Transfer));
        }
    }

    fn advance(&self, caller: Caller) -> bool {
        self.engine().is_ok_and(|engine| engine.advance(caller))
    }

    fn request_wakeup(&self) {
        self.engine().into_iter().for_each(|engine| engine.request_wakeup());
    }

    fn wait_for(&self, ticket: CommandId) {
        self.engine().into_iter().for_each(|engine| engine.wait_for(ticket));
    }
}
