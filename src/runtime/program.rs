//! Program objects. Each has a part for every device that can take it, which that device has made.

use std::ffi::{CStr, CString};
use std::sync::Arc;

use almacl_device::{BuildState, BuildTime, Compiler, Error, Header, Result, ensure};
use opencl_sys as cl;
use parking_lot::Mutex;

use super::built_in::{self, BuiltInProgram, FINDING_BOARDS};
use super::context::Context;
use super::defined::{DefinedProgram, Definition};
use super::handle::{self, Handle};
use super::platform::Device;
use super::tensor::Tensor;

const NO_COMPILER: &str = "this device has no compiler, and runs only built-in kernels: list them \
    with CL_DEVICE_BUILT_IN_KERNELS or `almacl kernels`, and use clCreateProgramWithBuiltInKernels";

type Part = Box<dyn almacl_device::Program>;

pub struct Program {
    handle: Handle,
    pub context: Arc<Context>,
    pub devices: Vec<Arc<Device>>,
    pub origin: Origin,
    /// By the device's index in the program. A device that cannot take the program has no part.
    parts: Vec<Option<Part>>,
    /// For each device, the options of its last build.
    options: Mutex<Vec<Option<CString>>>,
    /// Each kernel object holds a reference to this, and while one does, the program cannot be rebuilt.
    kernel_token: Arc<()>,
}

pub enum Origin {
    /// Built-in kernels. If they are defined ones, it has their definitions.
    BuiltIn(Vec<Definition>),
    Source(Vec<u8>),
    Il(Vec<u8>),
    /// Binaries, or a link.
    Other,
}

impl Program {
    pub fn with_source(context: Arc<Context>, source: Vec<u8>) -> Result<Arc<Self>> {
        let devices = context.devices.clone();
        let parts =
            make_parts(&devices, |_, compiler| compiler.program_from_source(&source).map(Some))?;
        Ok(Self::new(context, devices, Origin::Source(source), parts))
    }

    pub fn with_il(context: Arc<Context>, il: &[u8]) -> Result<Arc<Self>> {
        let devices = context.devices.clone();
        ensure!(
            takes_il(&devices),
            cl::CL_INVALID_OPERATION,
            "no device of the context takes an intermediate language"
        );
        let parts = make_parts(&devices, |_, compiler| {
            compiler.takes_il().then(|| compiler.program_from_il(il)).transpose()
        })?;
        Ok(Self::new(context, devices, Origin::Il(il.to_vec()), parts))
    }

    /// There is a binary for each device. Some may be empty, as the query gives them for a device that
    /// the program was not built for.
    pub fn with_binaries(
        context: Arc<Context>,
        devices: Vec<Arc<Device>>,
        binaries: &[&[u8]],
    ) -> Result<Arc<Self>> {
        for (device, binary) in devices.iter().zip(binaries) {
            context.index_of(device)?;
            ensure!(
                binary.is_empty() || device.backend.compiler().is_some(),
                cl::CL_INVALID_BINARY,
                "bitstreams come only from a database; use clCreateProgramWithBuiltInKernels"
            );
        }
        let has_binary = binaries.iter().any(|binary| !binary.is_empty());
        ensure!(has_binary, cl::CL_INVALID_VALUE, "every binary is empty");
        let parts = make_parts(&devices, |index, compiler| match binaries[index] {
            [] => Ok(None),
            binary => compiler.program_from_binary(binary).map(Some),
        })?;
        Ok(Self::new(context, devices, Origin::Other, parts))
    }

    /// `names` are separated by semicolons. Each must be on offer on one of the devices.
    pub fn with_built_ins(
        context: Arc<Context>,
        devices: Vec<Arc<Device>>,
        names: &str,
    ) -> Result<Arc<Self>> {
        let mut offers = Vec::new();
        for device in &devices {
            context.index_of(device)?;
            offers.extend(device.backend.built_in_kernels());
        }
        let kernels = built_in::find_kernels(&offers, names)?;
        let parts = devices.iter().map(|device| -> Option<Part> {
            device.backend.built_in_kernels()?;
            Some(Box::new(BuiltInProgram {
                device: device.backend.clone(),
                kernels: kernels.clone(),
            }))
        });
        let parts = parts.collect();
        Ok(Self::new(context, devices, Origin::BuiltIn(Vec::new()), parts))
    }

    /// Makes a program of defined built-in kernels, which one device at least must support. `support` gets
    /// the status of each device.
    pub fn with_definitions(
        context: Arc<Context>,
        devices: Vec<Arc<Device>>,
        definitions: Vec<Definition>,
        support: &mut [cl::cl_int],
    ) -> Result<Arc<Self>> {
        let (mut parts, mut refusal) = (Vec::<Option<Part>>::new(), None);
        for (device, status) in devices.iter().zip(support) {
            context.index_of(device)?;
            match DefinedProgram::new(&device.backend, &definitions) {
                Ok(part) => {
                    *status = cl::CL_SUCCESS;
                    parts.push(Some(Box::new(part)));
                }
                Err(error) => {
                    *status = error.code;
                    parts.push(None);
                    refusal = Some(error);
                }
            }
        }
        match refusal {
            Some(error) if parts.iter().all(Option::is_none) => Err(error),
            _ => Ok(Self::new(context, devices, Origin::BuiltIn(definitions), parts)),
        }
    }

    /// The tensor that an argument of a defined built-in kernel must be.
    pub(super) fn tensor_of(&self, kernel: &str, index: usize) -> Option<&Tensor> {
        let Origin::BuiltIn(definitions) = &self.origin else { return None };
        definitions.iter().find(|it| it.name == kernel)?.operation.tensor(index)
    }

    /// Links for each device that all of the inputs were compiled for. A link that fails still gives a
    /// program, for its log.
    pub fn link(
        context: Arc<Context>,
        devices: Vec<Arc<Device>>,
        inputs: &[Arc<Self>],
        options: &CStr,
    ) -> Result<(Arc<Self>, Result<()>)> {
        for device in &devices {
            context.index_of(device)?;
        }
        ensure!(compilers(&devices).next().is_some(), cl::CL_LINKER_NOT_AVAILABLE, "{NO_COMPILER}");
        ensure!(!inputs.is_empty(), cl::CL_INVALID_VALUE, "the list of programs is empty or null");
        let mut outcome = Ok(());
        let parts = make_parts(&devices, |index, compiler| {
            let device = &devices[index];
            let compiled: Vec<_> = inputs.iter().filter_map(|it| it.compiled_for(device)).collect();
            if compiled.is_empty() {
                return Ok(None);
            }
            ensure!(
                compiled.len() == inputs.len(),
                cl::CL_INVALID_OPERATION,
                "only some of the programs have been compiled for {}",
                device.backend.info().name
            );
            let linked = compiler.link(&compiled, options, build_time(compiler, &devices))?;
            if outcome.is_ok() {
                outcome = linked.outcome;
            }
            Ok(Some(linked.program))
        })?;
        ensure!(
            parts.iter().any(Option::is_some),
            cl::CL_INVALID_OPERATION,
            "the programs have not been compiled for any of the devices"
        );
        let program = Self::new(context, devices, Origin::Other, parts);
        program.options.lock().fill(Some(options.to_owned()));
        Ok((program, outcome))
    }

    fn new(
        context: Arc<Context>,
        devices: Vec<Arc<Device>>,
        origin: Origin,
        parts: Vec<Option<Part>>,
    ) -> Arc<Self> {
        let options = Mutex::new(vec![None; devices.len()]);
        Arc::new(Self {
            handle: Handle::default(),
            context,
            devices,
            origin,
            parts,
            options,
            kernel_token: Arc::default(),
        })
    }

    pub fn index_of(&self, device: &Arc<Device>) -> Result<usize> {
        let index = self.devices.iter().position(|own| Arc::ptr_eq(own, device));
        index.ok_or_else(|| {
            Error::new(cl::CL_INVALID_DEVICE, "the device is not one of the program's")
        })
    }

    /// What a kernel object keeps for as long as it lives.
    pub(super) fn kernel_token(&self) -> Arc<()> {
        self.kernel_token.clone()
    }

    /// The part of the device with this index.
    pub fn part(&self, index: usize) -> Option<&dyn almacl_device::Program> {
        self.parts[index].as_deref()
    }

    pub fn build(&self, devices: &[Arc<Device>], options: &CStr) -> Result<()> {
        self.build_parts(devices, options, |part, time| part.build(options, time))
    }

    /// Each header is a program of source, with the name by which it is included.
    pub fn compile(
        &self,
        devices: &[Arc<Device>],
        options: &CStr,
        headers: &[(Arc<Self>, &CStr)],
    ) -> Result<()> {
        ensure!(
            matches!(self.origin, Origin::Source(_) | Origin::Il(_)),
            cl::CL_INVALID_OPERATION,
            "the program has no source"
        );
        let mut files = Vec::new();
        for (header, name) in headers {
            let Origin::Source(source) = &header.origin else {
                return Err(Error::new(cl::CL_INVALID_PROGRAM, "a header has no source"));
            };
            files.push(Header { name, source });
        }
        self.build_parts(devices, options, |part, time| part.compile(options, &files, time))
    }

    pub fn specialize(&self, id: u32, value: Option<&[u8]>) -> Result<()> {
        if !matches!(self.origin, Origin::Il(_)) {
            let code = if takes_il(&self.devices) {
                cl::CL_INVALID_PROGRAM
            } else {
                cl::CL_INVALID_OPERATION
            };
            return Err(Error::new(code, "the program is not in an intermediate language"));
        }
        let value = value.ok_or_else(|| Error::new(cl::CL_INVALID_VALUE, "the value is null"))?;
        self.parts.iter().flatten().try_for_each(|part| part.specialize(id, value))
    }

    /// The options of the last build for the device with this index.
    pub fn options(&self, index: usize) -> CString {
        self.options.lock()[index].clone().unwrap_or_default()
    }

    pub fn state(&self, index: usize) -> BuildState {
        match self.part(index) {
            Some(part) => part.state(),
            None if self.has_failed_without_compiler(index) => {
                BuildState::without_binary(cl::CL_BUILD_ERROR)
            }
            None if matches!(self.origin, Origin::BuiltIn(_)) => BuildState::EXECUTABLE,
            None => BuildState::without_binary(cl::CL_BUILD_NONE),
        }
    }

    /// The binary for the device with this index, which is empty if there is none.
    pub fn binary(&self, index: usize) -> Result<Vec<u8>> {
        self.part(index).map_or(Ok(Vec::new()), |part| part.binary())
    }

    pub fn log(&self, index: usize) -> String {
        match self.part(index) {
            Some(part) => part.log(),
            None if self.has_failed_without_compiler(index) => NO_COMPILER.to_owned(),
            None => String::new(),
        }
    }

    pub fn kernel_names(&self) -> Result<Vec<String>> {
        self.executable(self.first_executable()?)?.kernel_names()
    }

    /// The index of the device that describes the program's kernels. One whose build is deferred is
    /// chosen only if there is no other.
    pub(super) fn first_executable(&self) -> Result<usize> {
        let states = self.parts.iter().enumerate().filter_map(|(index, part)| {
            let state = part.as_ref()?.state();
            state.is_executable().then_some((state.is_deferred, index))
        });
        let has_failed = |part: &Part| part.state().status == cl::CL_BUILD_ERROR;
        match states.min() {
            Some((_, index)) => Ok(index),
            None if let Some(failed) = self.parts.iter().flatten().find(|it| has_failed(it)) => {
                Err(Error::new(
                    cl::CL_INVALID_PROGRAM_EXECUTABLE,
                    format!("the program's build has failed:\n{}", failed.log()),
                ))
            }
            None if self.parts.iter().all(Option::is_none) => Err(Error::new(
                cl::CL_INVALID_PROGRAM_EXECUTABLE,
                format!("the program is source, and {NO_COMPILER}"),
            )),
            None => Err(Error::quiet(
                cl::CL_INVALID_PROGRAM_EXECUTABLE,
                "the program has not been built",
            )),
        }
    }

    /// The part of the device with this index, or the reason why it has no kernels to run.
    pub(super) fn executable(&self, index: usize) -> Result<&dyn almacl_device::Program> {
        let name = &self.devices[index].backend.info().name;
        let why = match self.part(index) {
            Some(part) if part.state().is_executable() => return Ok(part),
            Some(part) if part.state().status == cl::CL_BUILD_ERROR => {
                format!("the program's build for {name} has failed:\n{}", part.log())
            }
            None if matches!(&self.origin, Origin::BuiltIn(defined) if !defined.is_empty()) => {
                format!("{name} does not support the program's defined built-in kernels")
            }
            None if matches!(self.origin, Origin::BuiltIn(_)) => {
                format!("{name} has no built-in kernels; {FINDING_BOARDS}")
            }
            None if self.devices[index].backend.compiler().is_none() => {
                format!(
                    "the program has not been built for {name}, as such a board runs only built-in kernels"
                )
            }
            _ => format!("the program has not been built for {name}"),
        };
        Err(Error::new(cl::CL_INVALID_PROGRAM_EXECUTABLE, why))
    }

    /// Programs and libraries build for every device of their context. So a device that cannot take the
    /// program is passed over, as long as some device of the program can.
    fn build_parts(
        &self,
        devices: &[Arc<Device>],
        options: &CStr,
        build: impl Fn(&dyn almacl_device::Program, BuildTime) -> Result<()>,
    ) -> Result<()> {
        ensure!(
            matches!(self.origin, Origin::BuiltIn(_)) || Arc::strong_count(&self.kernel_token) == 1,
            cl::CL_INVALID_OPERATION,
            "the program cannot be built again until its kernels have been released"
        );
        let indices = devices.iter().map(|device| self.index_of(device));
        let mut outcome = Ok(());
        for index in indices.collect::<Result<Vec<_>>>()? {
            self.options.lock()[index] = Some(options.to_owned());
            if let Some(part) = self.part(index) {
                let compiler = self.devices[index].backend.compiler();
                let time = compiler.map_or(BuildTime::Now, |it| build_time(it, devices));
                outcome = outcome.and(build(part, time));
            }
        }
        let has_part = self.parts.iter().any(Option::is_some);
        ensure!(has_part, cl::CL_COMPILER_NOT_AVAILABLE, "{NO_COMPILER}");
        outcome
    }

    fn has_failed_without_compiler(&self, index: usize) -> bool {
        self.parts.iter().all(Option::is_none) && self.options.lock()[index].is_some()
    }

    /// The part for a device, if that has a binary or the promise of one.
    fn compiled_for(&self, device: &Arc<Device>) -> Option<&dyn almacl_device::Program> {
        let part = self.part(self.index_of(device).ok()?)?;
        (part.state().binary_type != cl::CL_PROGRAM_BINARY_TYPE_NONE).then_some(part)
    }
}

fn compilers(devices: &[Arc<Device>]) -> impl Iterator<Item = &dyn Compiler> {
    devices.iter().filter_map(|device| device.backend.compiler())
}

fn takes_il(devices: &[Arc<Device>]) -> bool {
    compilers(devices).any(Compiler::takes_il)
}

/// A build is deferred only if the same call builds for another device that reports the source's errors.
fn build_time(compiler: &dyn Compiler, devices: &[Arc<Device>]) -> BuildTime {
    if compiler.can_defer() && compilers(devices).any(|other| !other.can_defer()) {
        BuildTime::WhenNeeded
    } else {
        BuildTime::Now
    }
}

/// Calls `make` for each device that has a compiler, with the device's index.
fn make_parts(
    devices: &[Arc<Device>],
    mut make: impl FnMut(usize, &dyn Compiler) -> Result<Option<Part>>,
) -> Result<Vec<Option<Part>>> {
    let mut parts = Vec::new();
    for (index, device) in devices.iter().enumerate() {
        parts.push(match device.backend.compiler() {
            Some(compiler) => make(index, compiler)?,
            None => None,
        });
    }
    Ok(parts)
}

handle::object!(Program, "program", cl::CL_INVALID_PROGRAM, |program| Some(
    &program.context.notifier
));
