//! Programs: a set of built-in kernels, or source that no device here can build.

use std::sync::Arc;

use opencl_sys as cl;
use parking_lot::Mutex;

use super::handle::{self, Handle};
use super::{Context, Device, Error, Result, ensure};
use crate::kernels;

const NO_COMPILER: &str = "this device has no compiler, and runs only built-in kernels: list them with \
    CL_DEVICE_BUILT_IN_KERNELS or `almacl kernels`, and use clCreateProgramWithBuiltInKernels";

pub struct Program {
    handle: Handle,
    pub context: Arc<Context>,
    pub devices: Vec<Arc<Device>>,
    pub source: Option<Vec<u8>>,
    /// Each with the name that it was asked for by.
    built_ins: Vec<(String, Arc<kernels::Kernel>)>,
    /// For each device, the options of the last build.
    build_options: Mutex<Vec<Option<Vec<u8>>>>,
}

/// What `clGetProgramBuildInfo` reports.
pub struct Build {
    pub status: cl::cl_build_status,
    pub options: Vec<u8>,
    pub log: &'static str,
}

impl Program {
    pub fn with_source(context: Arc<Context>, source: Vec<u8>) -> Arc<Self> {
        Self::new(context.devices.clone(), context, Some(source), Vec::new())
    }

    /// `names` are separated by semicolons. Each must be on offer on one of the devices.
    pub fn with_built_ins(
        context: Arc<Context>,
        devices: Vec<Arc<Device>>,
        names: &str,
    ) -> Result<Arc<Self>> {
        devices.iter().try_for_each(|device| context.index_of(device).map(drop))?;
        let mut built_ins: Vec<(String, Arc<kernels::Kernel>)> = Vec::new();
        for name in names.split(';').map(str::trim).filter(|name| !name.is_empty()) {
            let offers = devices.iter().map(|device| device.backend.kernel(name));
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
            let fault = devices.iter().find_map(|device| device.backend.kernels().err());
            let why =
                fault.map(|fault| format!(", and none is on offer: {fault}")).unwrap_or_default();
            return Err(Error::new(cl::CL_INVALID_VALUE, format!("no kernel is named{why}")));
        }
        Ok(Self::new(devices, context, None, built_ins))
    }

    fn new(
        devices: Vec<Arc<Device>>,
        context: Arc<Context>,
        source: Option<Vec<u8>>,
        built_ins: Vec<(String, Arc<kernels::Kernel>)>,
    ) -> Arc<Self> {
        let build_options = Mutex::new(vec![None; devices.len()]);
        Arc::new(Self {
            handle: Handle::default(),
            context,
            devices,
            source,
            built_ins,
            build_options,
        })
    }

    pub fn index_of(&self, device: &Arc<Device>) -> Result<usize> {
        (self.devices.iter().position(|own| Arc::ptr_eq(own, device))).ok_or_else(|| {
            Error::new(cl::CL_INVALID_DEVICE, "the device is not one of the program's")
        })
    }

    /// Built-in kernels need no build, but real programs ask for one.
    pub fn build(&self, devices: &[Arc<Device>], options: &[u8]) -> Result<()> {
        for index in
            devices.iter().map(|device| self.index_of(device)).collect::<Result<Vec<_>>>()?
        {
            self.build_options.lock()[index] = Some(options.to_vec());
        }
        ensure!(self.source.is_none(), cl::CL_COMPILER_NOT_AVAILABLE, "{NO_COMPILER}");
        Ok(())
    }

    pub fn last_build(&self, device: &Arc<Device>) -> Result<Build> {
        let options = self.build_options.lock()[self.index_of(device)?].clone();
        let (status, log) = match (&self.source, &options) {
            (None, _) => (cl::CL_BUILD_SUCCESS, ""),
            (Some(_), None) => (cl::CL_BUILD_NONE, ""),
            (Some(_), Some(_)) => (cl::CL_BUILD_ERROR, NO_COMPILER),
        };
        Ok(Build { status, options: options.unwrap_or_default(), log })
    }

    pub fn kernel_names(&self) -> Result<Vec<&str>> {
        ensure!(
            self.source.is_none(),
            cl::CL_INVALID_PROGRAM_EXECUTABLE,
            "the program is source, and {NO_COMPILER}"
        );
        Ok(self.built_ins.iter().map(|(name, _)| name.as_str()).collect())
    }

    pub(super) fn built_in(&self, name: &str) -> Result<Arc<kernels::Kernel>> {
        let names = self.kernel_names()?;
        let found = self.built_ins.iter().find(|(_, kernel)| kernel.description.answers_to(name));
        found.map(|(_, kernel)| kernel.clone()).ok_or_else(|| {
            let message =
                format!("the program has no kernel {name:?}; it has {}", names.join(", "));
            // pyopencl looks for its own private attributes among the kernels.
            Error {
                is_quiet: name.starts_with('_'),
                ..Error::new(cl::CL_INVALID_KERNEL_NAME, message)
            }
        })
    }
}

handle::object!(Program, "program", cl::CL_INVALID_PROGRAM, |it| Some(it.context.clone()));
