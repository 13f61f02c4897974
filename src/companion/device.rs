//! Finds another driver's devices, and implements [`Device`], [`Images`] and [`Compiler`] for one.

use std::ffi::CStr;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use almacl_device::{
    BuildTime, Caller, Capabilities, Command, CommandId, Compiler, Device, DeviceInfo, Error,
    Fault, HostSpan, ImageDescription, ImageFill, ImageFormat, Images, Linked, Lookahead, MemoryId,
    SvmSupport, Transfer,
};
use opencl_sys as cl;

use super::driver::{self, Driver};
use super::engine::{Engine, Work};
use super::memories::Memories;
use super::program::Program;
use super::raw_device::RawDevice;
use super::{images, info, svm};
use crate::boards::{Spec, SpecError};

/// Where loaders look for drivers.
pub const VENDORS: &str = "/etc/OpenCL/vendors";

pub struct Companion {
    device: RawDevice,
    info: DeviceInfo,
    capabilities: Capabilities,
    engine: OnceLock<Result<Arc<Engine>, Fault>>,
    has_images: bool,
    has_svm: bool,
}

impl Companion {
    pub const KIND: &str = "companion";

    /// The devices of the driver that a spec names, or else of the first other one among `vendors`.
    pub fn open(spec: &Spec, vendors: &Path) -> Result<Vec<Self>, SpecError> {
        let mut options = spec.options();
        let icd = options.path("icd")?;
        let wanted = options
            .take("platform", "a part of a platform's name", |text| Some(normalize(text)))?
            .unwrap_or_default();
        options.finish()?;

        let mut passed_over = Vec::new();
        for path in icd.map_or_else(|| driver::listed_in(vendors), |icd| vec![icd]) {
            let drivers = Driver::open(&path).unwrap_or_else(|why| {
                passed_over.push(format!("{}: {why}", path.display()));
                Vec::new()
            });
            let is_named_by_file =
                path.file_stem().is_some_and(|stem| normalize(&stem.to_string_lossy()) == wanted);
            for driver in drivers {
                let devices: Vec<_> =
                    RawDevice::all_of(&driver).into_iter().filter_map(Self::of).collect();
                let is_wanted = is_named_by_file || normalize(&driver.name).contains(&wanted);
                if is_wanted && !devices.is_empty() {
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

    pub fn platform_name(&self) -> &str {
        &self.device.driver.name
    }

    /// `None` for a custom device, which has only built-in kernels, and those are not forwarded.
    fn of(device: RawDevice) -> Option<Self> {
        let capabilities = info::capabilities(&device);
        if capabilities.device_type & cl::CL_DEVICE_TYPE_CUSTOM != 0 {
            return None;
        }
        Some(Self {
            info: info::device_info(&device)?,
            has_images: device.number(cl::CL_DEVICE_IMAGE_SUPPORT) != 0,
            has_svm: svm::is_supported(&device),
            device,
            capabilities,
            engine: OnceLock::new(),
        })
    }

    /// The engine is there for any device that a context of ours has.
    fn engine(&self) -> Option<&Arc<Engine>> {
        self.engine.get()?.as_ref().ok()
    }

    fn memories(&self) -> &Memories {
        &self.engine().expect("the runtime starts a device before it uses its memory").memories
    }

    fn engine_for_program(&self) -> Result<&Arc<Engine>, Error> {
        self.engine().ok_or_else(|| Error::new(cl::CL_INVALID_CONTEXT, "the device has no context"))
    }
}

/// A name in the form in which names are compared. In a variable, a space would need an escape.
fn normalize(name: &str) -> String {
    name.to_lowercase().replace([' ', '_', '-'], "")
}

impl Device for Companion {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn capabilities(&self) -> &Capabilities {
        &self.capabilities
    }

    fn answer_query(&self, query: cl::cl_device_info) -> Option<Vec<u8>> {
        info::answer(&self.device, query)
    }

    fn compiler(&self) -> Option<&dyn Compiler> {
        Some(self)
    }

    fn images(&self) -> Option<&dyn Images> {
        if self.has_images { Some(self) } else { None }
    }

    fn svm_support(&self) -> Option<SvmSupport> {
        self.has_svm.then_some(SvmSupport::InPlace)
    }

    fn lookahead(&self) -> Lookahead {
        if self.device.driver.is_serial() { Lookahead::InOrder } else { Lookahead::WithinQueue }
    }

    fn start(&self) -> Result<(), Fault> {
        match self.engine.get_or_init(|| Ok(Engine::new(self.device.clone())?)) {
            Ok(_) => Ok(()),
            Err(fault) => Err(fault.clone()),
        }
    }

    fn allocate(&self, size: u64, on_host: &dyn Fn() -> Result<HostSpan, Fault>) -> MemoryId {
        self.memories().add_buffer(size, on_host)
    }

    fn allocate_with(&self, on_host: &HostSpan) -> Option<MemoryId> {
        self.memories().add_buffer_with(on_host)
    }

    fn allocate_shared(&self, size: u64) -> Result<HostSpan, Fault> {
        svm::allocate(
            self.engine().expect("the runtime starts a device before it uses its memory"),
            size,
        )
    }

    fn free(&self, memory: MemoryId) {
        self.memories().remove(memory);
    }

    fn transfer(&self, command: Command<Arc<Transfer>>) {
        if let Some(engine) = self.engine() {
            engine.submit(command.map_work(Work::Transfer));
        }
    }

    fn advance(&self, caller: Caller) -> bool {
        self.engine().is_some_and(|engine| engine.advance(caller))
    }

    fn request_wakeup(&self) {
        if let Some(engine) = self.engine() {
            engine.request_wakeup();
        }
    }

    fn wait_for(&self, command: CommandId) {
        if let Some(engine) = self.engine() {
            engine.wait_for(command);
        }
    }
}

impl Images for Companion {
    fn formats(
        &self,
        access: cl::cl_mem_flags,
        image_type: cl::cl_mem_object_type,
    ) -> Vec<ImageFormat> {
        // A driver of OpenCL 1.2 refuses the query for images that one kernel reads and writes.
        images::formats(&self.memories().context, access, image_type).unwrap_or_default()
    }

    fn largest_size(&self, image_type: cl::cl_mem_object_type) -> [u64; 3] {
        images::largest_size(&self.device, image_type)
    }

    fn allocate_image(&self, description: &ImageDescription) -> MemoryId {
        self.memories().add_image(description)
    }

    fn fill_image(&self, command: Command<Arc<ImageFill>>) {
        if let Some(engine) = self.engine() {
            engine.submit(command.map_work(Work::FillImage));
        }
    }
}

impl Compiler for Companion {
    fn takes_il(&self) -> bool {
        self.device.query(cl::CL_DEVICE_IL_VERSION).is_ok_and(|versions| versions.len() > 1)
    }

    fn program_from_source(&self, source: &[u8]) -> Result<Box<dyn almacl_device::Program>, Error> {
        Ok(Box::new(Program::with_source(self.engine_for_program()?, source)?))
    }

    fn program_from_il(&self, il: &[u8]) -> Result<Box<dyn almacl_device::Program>, Error> {
        Ok(Box::new(Program::with_il(self.engine_for_program()?, il)?))
    }

    fn program_from_binary(&self, binary: &[u8]) -> Result<Box<dyn almacl_device::Program>, Error> {
        Ok(Box::new(Program::with_binary(self.engine_for_program()?, binary)?))
    }

    fn link(
        &self,
        inputs: &[&dyn almacl_device::Program],
        options: &CStr,
        _time: BuildTime,
    ) -> Result<Linked, Error> {
        Program::link(self.engine_for_program()?, &almacl_device::downcast_all(inputs)?, options)
    }
}
