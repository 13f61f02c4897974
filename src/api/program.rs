use std::ffi::{CStr, c_char, c_void};
use std::sync::Arc;

use opencl_sys as cl;

use super::context::ObjectCallback;
use super::entry::{create, status};
use super::pointers::{self, Out, check_user_data, objects, required};
use crate::runtime::handle::{self, Raw};
use crate::runtime::{Context, Device, Program, Result, ensure};

pub(super) unsafe extern "C" fn create_with_built_ins(
    context: Raw,
    count: cl::cl_uint,
    devices: *const Raw,
    names: *const c_char,
    errcode_ret: *mut cl::cl_int,
) -> Raw {
    // SAFETY: the contract.
    unsafe {
        create("clCreateProgramWithBuiltInKernels", context, errcode_ret, || {
            let (context, devices) =
                (handle::find(context)?, objects(pointers::array(devices, count as usize))?);
            let names = required(pointers::text(names), "the list of names")?.to_string_lossy();
            Program::with_built_ins(context, devices, &names).map(handle::give)
        })
    }
}

pub(super) unsafe extern "C" fn create_with_source(
    context: Raw,
    count: cl::cl_uint,
    strings: *mut *const c_char,
    lengths: *const usize,
    errcode_ret: *mut cl::cl_int,
) -> Raw {
    // SAFETY: the contract.
    unsafe {
        create("clCreateProgramWithSource", context, errcode_ret, || {
            let context = handle::find(context)?;
            let strings = pointers::array(strings, count as usize).unwrap_or_default();
            ensure!(!strings.is_empty(), cl::CL_INVALID_VALUE, "there is no source");
            let mut source = Vec::new();
            for (index, &string) in strings.iter().enumerate() {
                let bytes = match pointers::array(lengths, strings.len())
                    .map_or(0, |lengths| lengths[index])
                {
                    0 => pointers::text(string).map(CStr::to_bytes),
                    length => pointers::array(string.cast(), length),
                };
                source.extend_from_slice(required(bytes, "a string of the source")?);
            }
            Program::with_source(context, source).map(handle::give)
        })
    }
}

pub(super) unsafe extern "C" fn create_with_il(
    context: Raw,
    il: *const c_void,
    length: usize,
    errcode_ret: *mut cl::cl_int,
) -> Raw {
    // SAFETY: the contract.
    unsafe {
        create("clCreateProgramWithIL", context, errcode_ret, || {
            Program::with_il(
                handle::find(context)?,
                pointers::array(il.cast(), length).unwrap_or_default(),
            )
            .map(handle::give)
        })
    }
}

pub(super) unsafe extern "C" fn create_with_binary(
    context: Raw,
    count: cl::cl_uint,
    devices: *const Raw,
    lengths: *const usize,
    binaries: *mut *const u8,
    statuses: *mut cl::cl_int,
    errcode_ret: *mut cl::cl_int,
) -> Raw {
    // SAFETY: the contract.
    unsafe {
        create("clCreateProgramWithBinary", context, errcode_ret, || {
            let (context, count) = (handle::find::<Context>(context)?, count as usize);
            let devices = objects(pointers::array(devices, count))?;
            let (lengths, starts) = (
                required(pointers::array(lengths, count), "the list of lengths")?,
                required(pointers::array(binaries, count), "the list of binaries")?,
            );
            let binaries = Vec::from_iter(
                starts
                    .iter()
                    .zip(lengths)
                    .map(|(&start, &length)| pointers::array(start, length).unwrap_or_default()),
            );
            let program = Program::with_binaries(context, devices, &binaries);
            Out::new(statuses).set_all(vec![
                program.as_ref().map_or_else(
                    |error| error.code,
                    |_| cl::CL_SUCCESS
                );
                count
            ]);
            program.map(handle::give)
        })
    }
}

/// What building, compiling and linking are all given.
struct BuildRequest<'a> {
    devices: Option<Vec<Arc<Device>>>,
    options: &'a CStr,
    callback: ObjectCallback,
    user_data: *mut c_void,
}

impl BuildRequest<'_> {
    /// # Safety
    /// The arguments are as `clBuildProgram` requires.
    unsafe fn new(
        count: cl::cl_uint,
        devices: *const Raw,
        options: *const c_char,
        callback: ObjectCallback,
        user_data: *mut c_void,
    ) -> Result<Self> {
        // SAFETY: the caller's promise.
        let (listed, options) = unsafe {
            (pointers::array(devices, count as usize), pointers::text(options).unwrap_or_default())
        };
        let devices = (listed.is_some() || count > 0).then(|| objects(listed)).transpose()?;
        check_user_data(callback.is_some(), user_data).map(|()| Self {
            devices,
            options,
            callback,
            user_data,
        })
    }

    /// Runs `build` for the listed devices, or else for all of the program's, and then calls back.
    fn run(
        &self,
        program: &Arc<Program>,
        build: impl FnOnce(&[Arc<Device>], &CStr) -> Result<()>,
    ) -> Result<()> {
        let outcome = build(self.devices.as_ref().unwrap_or(&program.devices), self.options);
        self.call_back(program);
        outcome
    }

    /// Calls the application's callback. It is called after a failed build too, since the application may be
    /// waiting for it.
    fn call_back(&self, program: &Arc<Program>) {
        if let Some(callback) = self.callback {
            // SAFETY: the promise made to `new`.
            unsafe { callback(handle::of(program), self.user_data) };
        }
    }
}

pub(super) unsafe extern "C" fn build(
    program: Raw,
    count: cl::cl_uint,
    devices: *const Raw,
    options: *const c_char,
    callback: ObjectCallback,
    user_data: *mut c_void,
) -> cl::cl_int {
    status("clBuildProgram", program, || {
        let program = handle::find::<Program>(program)?;
        // SAFETY: the contract.
        let request = unsafe { BuildRequest::new(count, devices, options, callback, user_data) }?;
        request.run(&program, |devices, options| program.build(devices, options))
    })
}

pub(super) unsafe extern "C" fn compile(
    program: Raw,
    count: cl::cl_uint,
    devices: *const Raw,
    options: *const c_char,
    header_count: cl::cl_uint,
    headers: *const Raw,
    header_names: *mut *const c_char,
    callback: ObjectCallback,
    user_data: *mut c_void,
) -> cl::cl_int {
    // SAFETY: the contract.
    status("clCompileProgram", program, || unsafe {
        let program = handle::find::<Program>(program)?;
        let lists = pointers::array(headers, header_count as usize)
            .zip(pointers::array(header_names, header_count as usize));
        let is_consistent = if header_count == 0 {
            headers.is_null() && header_names.is_null()
        } else {
            lists.is_some()
        };
        ensure!(
            is_consistent,
            cl::CL_INVALID_VALUE,
            "the lists of headers must be null exactly when their count is 0"
        );
        let header = |(&raw, &name): (&Raw, _)| {
            Ok((handle::find(raw)?, required(pointers::text(name), "a header's name")?))
        };
        let headers = lists
            .into_iter()
            .flat_map(|(programs, names)| programs.iter().zip(names))
            .map(header)
            .collect::<Result<Vec<_>>>()?;
        let request = BuildRequest::new(count, devices, options, callback, user_data)?;
        request.run(&program, |devices, options| program.compile(devices, options, &headers))
    })
}

pub(super) unsafe extern "C" fn link(
    context: Raw,
    count: cl::cl_uint,
    devices: *const Raw,
    options: *const c_char,
    part_count: cl::cl_uint,
    parts: *const Raw,
    callback: ObjectCallback,
    user_data: *mut c_void,
    errcode_ret: *mut cl::cl_int,
) -> Raw {
    // A link that fails gives both an error and a program.
    let mut linked = Raw::default();
    // SAFETY: the contract.
    unsafe {
        create("clLinkProgram", context, errcode_ret, || {
            let (context, request) = (
                handle::find::<Context>(context)?,
                BuildRequest::new(count, devices, options, callback, user_data)?,
            );
            let devices = request.devices.clone().unwrap_or_else(|| context.devices.clone());
            let listed = pointers::array(parts, part_count as usize).unwrap_or_default();
            let parts = listed.iter().map(|&raw| handle::find(raw)).collect::<Result<Vec<_>>>()?;
            let (program, outcome) = Program::link(context, devices, &parts, request.options)?;
            linked = handle::give(program.clone());
            request.call_back(&program);
            outcome.map(|()| linked)
        });
    }
    linked
}

pub(super) unsafe extern "C" fn specialize(
    program: Raw,
    id: cl::cl_uint,
    size: usize,
    value: *const c_void,
) -> cl::cl_int {
    status("clSetProgramSpecializationConstant", program, || {
        let program = handle::find::<Program>(program)?;
        // SAFETY: the contract.
        let value = unsafe { pointers::array(value.cast(), size) };
        program.specialize(id, value)
    })
}
