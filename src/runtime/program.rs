//! Programs: a set of built-in kernels, or code that each companion has a program of its own for.

use std::ffi::{CStr, CString};
use std::sync::Arc;

use almacl_kernels as kernels;
use opencl_sys as cl;
use parking_lot::Mutex;

use super::handle::{self, Handle};
use super::{Context, Device, Error, Result, ensure};
use crate::companion::{self, Companion};

pub const NO_COMPILER: &str = "this device has no compiler, and runs only built-in kernels: list them with \
    CL_DEVICE_BUILT_IN_KERNELS or `almacl kernels`, and use clCreateProgramWithBuiltInKernels";

pub struct Program {
    handle: Handle,
    pub context: Arc<Context>,
    pub devices: Vec<Arc<Device>>,
    pub origin: Origin,
    /// For each device: a companion's own program.
    pub copies: Vec<Option<companion::Program>>,
    /// For each device, the options of the last build.
    options: Mutex<Vec<Option<CString>>>,
}

pub enum Origin {
    /// Each with the name that it was asked for by.
    BuiltIn(Vec<(String, Arc<kernels::Kernel>)>),
    Source(Vec<u8>),
    Il(Vec<u8>),
    /// Binaries, or a link.
    Other,
}

type Copy = companion::Result<Option<companion::Program>>;

impl Program {
    pub fn with_source(context: Arc<Context>, source: Vec<u8>) -> Result<Arc<Self>> {
        let make = |(_, companion): (usize, &Arc<Companion>)| {
            companion::Program::with_source(companion, &source).map(Some)
        };
        Self::new(context.clone(), context.devices.clone(), Origin::Source(source.clone()), make)
    }

    pub fn with_il(context: Arc<Context>, il: &[u8]) -> Result<Arc<Self>> {
        let is_taken = context
            .devices
            .iter()
            .flat_map(|device| &device.companion)
            .any(|companion| companion.takes_il());
        ensure!(
            is_taken,
            cl::CL_INVALID_OPERATION,
            "no device of the context takes an intermediate language"
        );
        let make = |(_, companion): (usize, &Arc<Companion>)| {
            companion.takes_il().then(|| companion::Program::with_il(companion, il)).transpose()
        };
        Self::new(context.clone(), context.devices.clone(), Origin::Il(il.to_vec()), make)
    }

    /// There is a binary for each device. Beside a companion's, a board's is empty, as its query gives it.
    pub fn with_binaries(
        context: Arc<Context>,
        devices: Vec<Arc<Device>>,
        binaries: &[&[u8]],
    ) -> Result<Arc<Self>> {
        devices.iter().try_for_each(|device| context.index_of(device).map(drop))?;
        let mut boards =
            devices.iter().zip(binaries).filter(|(device, _)| device.companion.is_none());
        ensure!(
            has_companion(&devices) && boards.all(|(_, binary)| binary.is_empty()),
            cl::CL_INVALID_BINARY,
            "bitstreams come only from a database; use clCreateProgramWithBuiltInKernels"
        );
        Self::new(context, devices, Origin::Other, |(index, companion)| {
            companion::Program::with_binary(companion, binaries[index]).map(Some)
        })
    }

    /// `names` are separated by semicolons. Each must be on offer on one of the devices.
    pub fn with_built_ins(
        context: Arc<Context>,
        devices: Vec<Arc<Device>>,
        names: &str,
    ) -> Result<Arc<Self>> {
        devices.iter().try_for_each(|device| context.index_of(device).map(drop))?;
        let has_board = devices.iter().any(|device| device.companion.is_none());
        let is_worth_asking = |device: &&Arc<Device>| !has_board || device.companion.is_none();
        let mut built_ins: Vec<(String, Arc<kernels::Kernel>)> = Vec::new();
        for name in names.split(';').map(str::trim).filter(|name| !name.is_empty()) {
            let offers =
                devices.iter().filter(is_worth_asking).map(|device| device.built_ins()?.find(name));
            if let Some(offer) =
                offers.reduce(|first, next| first.or_else(|fault| next.or(Err(fault))))
            {
                let kernel = offer.map_err(|fault| Error::new(cl::CL_INVALID_VALUE, fault))?;
                if !built_ins.iter().any(|(_, listed)| Arc::ptr_eq(listed, &kernel)) {
                    built_ins.push((name.to_owned(), kernel));
                }
            }
        }
        if built_ins.is_empty() {
            // A program that passes the device's whole list gets here when the database has failed.
            let fault = devices
                .iter()
                .filter(is_worth_asking)
                .find_map(|device| device.built_ins().and_then(|it| it.list()).err());
            let why =
                fault.map(|fault| format!(", and none is on offer: {fault}")).unwrap_or_default();
            return Err(Error::new(cl::CL_INVALID_VALUE, format!("no kernel is named{why}")));
        }
        Self::new(context, devices, Origin::BuiltIn(built_ins), |_| Ok(None))
    }

    /// A link that fails may still give a program, for its log.
    pub fn link(
        context: Arc<Context>,
        devices: Vec<Arc<Device>>,
        parts: &[Arc<Self>],
        options: &CStr,
    ) -> Result<(Arc<Self>, Result<()>)> {
        devices.iter().try_for_each(|device| context.index_of(device).map(drop))?;
        ensure!(has_companion(&devices), cl::CL_LINKER_NOT_AVAILABLE, "{NO_COMPILER}");
        let mut outcome = Ok(());
        let program = Self::new(context, devices.clone(), Origin::Other, |(index, companion)| {
            let own =
                parts.iter().map(|part| part.copy_for(&devices[index])).collect::<Option<Vec<_>>>();
            let own = own.ok_or(companion::Refusal {
                call: "clLinkProgram",
                code: cl::CL_INVALID_PROGRAM,
            })?;
            match companion::Program::link(companion, &own, options) {
                (None, linked) => linked.map(|()| None),
                (program, linked) => {
                    outcome = outcome.clone().and(linked);
                    Ok(program)
                }
            }
        })?;
        program.options.lock().fill(Some(options.to_owned()));
        Ok((program, outcome.map_err(Error::from)))
    }

    /// `make` is given each companion, with its index.
    fn new(
        context: Arc<Context>,
        devices: Vec<Arc<Device>>,
        origin: Origin,
        mut make: impl FnMut((usize, &Arc<Companion>)) -> Copy,
    ) -> Result<Arc<Self>> {
        let copies = devices.iter().enumerate().map(|(index, device)| {
            device.companion.as_ref().map_or(Ok(None), |own| make((index, own)))
        });
        let (copies, options) =
            (copies.collect::<companion::Result<_>>()?, Mutex::new(vec![None; devices.len()]));
        Ok(Arc::new(Self { handle: Handle::default(), context, devices, origin, copies, options }))
    }

    pub fn index_of(&self, device: &Arc<Device>) -> Result<usize> {
        (self.devices.iter().position(|own| Arc::ptr_eq(own, device))).ok_or_else(|| {
            Error::new(cl::CL_INVALID_DEVICE, "the device is not one of the program's")
        })
    }

    pub fn is_built_in(&self) -> bool {
        matches!(self.origin, Origin::BuiltIn(_))
    }

    /// Built-in kernels need no build, but real programs ask for one. Programs also build for every device of
    /// their context, so boards are passed over where there is a companion. With `headers` it only compiles.
    pub fn build(
        &self,
        devices: &[Arc<Device>],
        options: &CStr,
        headers: Option<&[(Arc<Self>, &CStr)]>,
    ) -> Result<()> {
        let indices =
            devices.iter().map(|device| self.index_of(device)).collect::<Result<Vec<_>>>()?;
        let (has_compiler, mut outcome) =
            (indices.iter().any(|&index| self.copies[index].is_some()), Ok(()));
        for index in
            indices.into_iter().filter(|&index| !has_compiler || self.copies[index].is_some())
        {
            self.options.lock()[index] = Some(options.to_owned());
            let Some(own) = &self.copies[index] else { continue };
            outcome = outcome.and(match headers {
                None => own.build(options),
                Some(headers) => {
                    let found = headers.iter().map(|(header, name)| {
                        Some((header.copy_for(&self.devices[index])?, *name))
                    });
                    own.compile(
                        options,
                        &found.collect::<Option<Vec<_>>>().ok_or_else(|| {
                            Error::new(cl::CL_INVALID_PROGRAM, "a header has no source")
                        })?,
                    )
                }
            });
        }
        ensure!(has_compiler || self.is_built_in(), cl::CL_COMPILER_NOT_AVAILABLE, "{NO_COMPILER}");
        Ok(outcome?)
    }

    /// `None` if it has not been built for the device with this index.
    pub fn options(&self, index: usize) -> Option<CString> {
        self.options.lock()[index].clone()
    }

    pub fn kernel_names(&self) -> Result<Vec<String>> {
        if let Origin::BuiltIn(built_ins) = &self.origin {
            return Ok(built_ins.iter().map(|(name, _)| name.clone()).collect());
        }
        let names = self
            .executables()
            .flatten()
            .next()
            .ok_or_else(|| self.not_built())?
            .query(cl::CL_PROGRAM_KERNEL_NAMES)?;
        Ok(String::from_utf8_lossy(&names)
            .split([';', '\0'])
            .filter(|name| !name.is_empty())
            .map(str::to_owned)
            .collect())
    }

    /// For each device: its own program, if that has been built.
    pub(super) fn executables(&self) -> impl Iterator<Item = Option<&companion::Program>> {
        self.copies.iter().map(|own| own.as_ref().filter(|own| own.is_executable()))
    }

    pub(super) fn not_built(&self) -> Error {
        match has_companion(&self.devices) {
            true => {
                Error::quiet(cl::CL_INVALID_PROGRAM_EXECUTABLE, "the program has not been built")
            }
            false => Error::new(
                cl::CL_INVALID_PROGRAM_EXECUTABLE,
                format!("the program is source, and {NO_COMPILER}"),
            ),
        }
    }

    /// `None` if it is not a program of built-in kernels.
    pub(super) fn built_in(&self, name: &str) -> Result<Option<Arc<kernels::Kernel>>> {
        let Origin::BuiltIn(built_ins) = &self.origin else { return Ok(None) };
        if let Some((_, kernel)) =
            built_ins.iter().find(|(_, kernel)| kernel.description.answers_to(name))
        {
            return Ok(Some(kernel.clone()));
        }
        let message = format!(
            "the program has no kernel {name:?}; it has {}",
            self.kernel_names()?.join(", ")
        );
        // pyopencl looks for its own private attributes among the kernels.
        Err(Error {
            is_quiet: name.starts_with('_'),
            ..Error::new(cl::CL_INVALID_KERNEL_NAME, message)
        })
    }

    fn copy_for(&self, device: &Arc<Device>) -> Option<&companion::Program> {
        self.copies[self.index_of(device).ok()?].as_ref()
    }
}

fn has_companion(devices: &[Arc<Device>]) -> bool {
    devices.iter().any(|device| device.companion.is_some())
}

handle::object!(Program, "program", cl::CL_INVALID_PROGRAM, |it| Some(it.context.clone()));
