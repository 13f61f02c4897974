//! A program of the other driver's, for one device.

use std::ffi::{CStr, CString};
use std::ptr::{null, null_mut};
use std::sync::Arc;

use almacl_device::{BuildState, BuildTime, Header, Linked, Result};
use almaif::wire::bits;
use opencl_sys as cl;

use super::driver::{self, OwnProgram, Raw, call, check, create, query, status, text};
use super::engine::Engine;
use super::kernel::Kernel;

/// The other driver's compiler may define these, though the features are not forwarded.
const WITHHELD_MACROS: [&str; 2] = ["__opencl_c_device_enqueue", "__opencl_c_pipes"];

pub(super) struct Program {
    engine: Arc<Engine>,
    own: OwnProgram,
}

impl Program {
    pub(super) fn with_source(engine: &Arc<Engine>, source: &[u8]) -> Result<Self> {
        let mut source = without_withheld_macros(source);
        let length = source.len();
        source.push(0);
        let (driver, context) = (&engine.memories.context.0, engine.memories.context.1);
        // SAFETY: there is one string, which ends in a zero.
        let raw = unsafe {
            create!(
                driver,
                clCreateProgramWithSource(context, 1, &mut source.as_ptr().cast(), &length)
            )
        }?;
        Ok(Self::adopt(engine, raw))
    }

    pub(super) fn with_il(engine: &Arc<Engine>, il: &[u8]) -> Result<Self> {
        let (driver, context) = (&engine.memories.context.0, engine.memories.context.1);
        driver.require([2, 1], "clCreateProgramWithIL")?;
        // SAFETY: the table has the entry, and the pointer and the length are a slice's.
        let raw = unsafe {
            create!(driver, clCreateProgramWithIL(context, il.as_ptr().cast(), il.len()))
        }?;
        Ok(Self::adopt(engine, raw))
    }

    pub(super) fn with_binary(engine: &Arc<Engine>, binary: &[u8]) -> Result<Self> {
        let (driver, context, device) =
            (&engine.memories.context.0, engine.memories.context.1, engine.device.raw());
        let (length, mut start) = (binary.len(), binary.as_ptr());
        // SAFETY: each list has one entry.
        let raw = unsafe {
            create!(
                driver,
                clCreateProgramWithBinary(context, 1, &device, &length, &mut start, null_mut())
            )
        }?;
        Ok(Self::adopt(engine, raw))
    }

    pub(super) fn link(engine: &Arc<Engine>, inputs: &[&Self], options: &CStr) -> Result<Linked> {
        let inputs: Vec<Raw> = inputs.iter().map(|input| input.own.1).collect();
        let mut code = cl::CL_SUCCESS;
        // SAFETY: the lists have the lengths that are given, and there is no callback.
        let (call, raw) = unsafe {
            call!(
                engine.memories.context.0,
                clLinkProgram(
                    engine.memories.context.1,
                    1,
                    &engine.device.raw(),
                    options.as_ptr(),
                    inputs.len() as u32,
                    inputs.as_ptr(),
                    None,
                    null_mut(),
                    &raw mut code
                )
            )
        }?;
        if raw.is_null() {
            return Err(driver::CallError { call, code }.into());
        }
        let outcome = status(call, code).map_err(Into::into);
        Ok(Linked { program: Box::new(Self::adopt(engine, raw)), outcome })
    }

    fn adopt(engine: &Arc<Engine>, raw: Raw) -> Self {
        Self { engine: engine.clone(), own: OwnProgram(engine.memories.context.0.clone(), raw) }
    }

    /// Any query but that for the binary, whose answer the caller must have filled with pointers.
    fn query(&self, query: cl::cl_program_info) -> driver::Result<Vec<u8>> {
        assert_ne!(query, cl::CL_PROGRAM_BINARIES);
        // SAFETY: the program is alive.
        unsafe { query!(self.own.0, clGetProgramInfo(self.own.1, query)) }
    }

    /// The answer is empty if the other driver has none.
    fn query_build(&self, query: cl::cl_program_build_info) -> Vec<u8> {
        let device = self.engine.device.raw();
        // SAFETY: the program is alive, and is the device's.
        unsafe { query!(self.own.0, clGetProgramBuildInfo(self.own.1, device, query)) }
            .unwrap_or_default()
    }

    /// Whether the program is in OpenCL C 1.x. It is false where that is not known, as for a binary.
    fn is_opencl_c_1(&self) -> bool {
        let options = text(&self.query_build(cl::CL_PROGRAM_BUILD_OPTIONS));
        let is_later_standard =
            |option: &str| option.starts_with("-cl-std=") && !option.starts_with("-cl-std=CL1.");
        let has_source = self.query(cl::CL_PROGRAM_SOURCE).is_ok_and(|source| source.len() > 1);
        has_source && !options.split(' ').any(is_later_standard)
    }
}

impl almacl_device::Program for Program {
    fn build(&self, options: &CStr, _time: BuildTime) -> Result<()> {
        let (OwnProgram(driver, program), options) = (&self.own, with_argument_info(options));
        // SAFETY: the program is alive, and there is no callback.
        unsafe {
            check!(driver, clBuildProgram(*program, 0, null(), options.as_ptr(), None, null_mut()))
        }?;
        Ok(())
    }

    fn compile(&self, options: &CStr, headers: &[Header], _time: BuildTime) -> Result<()> {
        let sources = headers.iter().map(|header| Self::with_source(&self.engine, header.source));
        let sources = sources.collect::<Result<Vec<_>>>()?;
        let programs: Vec<Raw> = sources.iter().map(|source| source.own.1).collect();
        let mut names: Vec<_> = headers.iter().map(|header| header.name.as_ptr()).collect();
        let (programs, names) = if headers.is_empty() {
            (null(), null_mut())
        } else {
            (programs.as_ptr(), names.as_mut_ptr())
        };
        let options = with_argument_info(options);
        // SAFETY: the lists have the length that is given, and there is no callback.
        unsafe {
            check!(
                self.own.0,
                clCompileProgram(
                    self.own.1,
                    0,
                    null(),
                    options.as_ptr(),
                    headers.len() as u32,
                    programs,
                    names,
                    None,
                    null_mut()
                )
            )
        }?;
        Ok(())
    }

    fn specialize(&self, id: u32, value: &[u8]) -> Result<()> {
        let OwnProgram(driver, program) = &self.own;
        driver.require([2, 2], "clSetProgramSpecializationConstant")?;
        let (size, value) = (value.len(), value.as_ptr().cast());
        // SAFETY: the table has the entry, and the pointer and the size are a slice's.
        unsafe { check!(driver, clSetProgramSpecializationConstant(*program, id, size, value)) }?;
        Ok(())
    }

    fn state(&self) -> BuildState {
        BuildState {
            status: bits(&self.query_build(cl::CL_PROGRAM_BUILD_STATUS)) as cl::cl_build_status,
            binary_type: bits(&self.query_build(cl::CL_PROGRAM_BINARY_TYPE)) as u32,
            is_deferred: false,
        }
    }

    fn log(&self) -> String {
        text(&self.query_build(cl::CL_PROGRAM_BUILD_LOG))
    }

    fn binary(&self) -> Result<Vec<u8>> {
        let size = self.query(cl::CL_PROGRAM_BINARY_SIZES).map_or(0, |answer| bits(&answer));
        let mut binary = vec![0_u8; size as usize];
        if !binary.is_empty() {
            let (OwnProgram(driver, program), mut start) = (&self.own, binary.as_mut_ptr());
            let (room, list) = (size_of_val(&start), (&raw mut start).cast());
            // SAFETY: the program has one device, and there is room for its binary.
            unsafe {
                check!(
                    driver,
                    clGetProgramInfo(*program, cl::CL_PROGRAM_BINARIES, room, list, null_mut())
                )
            }?;
        }
        Ok(binary)
    }

    fn global_variable_size(&self) -> u64 {
        bits(&self.query_build(cl::CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE))
    }

    fn kernel_names(&self) -> Result<Vec<String>> {
        let names = text(&self.query(cl::CL_PROGRAM_KERNEL_NAMES)?);
        Ok(names.split(';').filter(|name| !name.is_empty()).map(str::to_owned).collect())
    }

    fn kernel(&self, name: &str) -> Result<Arc<dyn almacl_device::Kernel>> {
        Ok(Arc::new(Kernel::new(self.engine.clone(), &self.own, name, self.is_opencl_c_1())?))
    }
}

/// There is no build option that undefines a macro. A source that names none of them stays as it is, for
/// the other driver's debugger.
fn without_withheld_macros(source: &[u8]) -> Vec<u8> {
    let text = String::from_utf8_lossy(source);
    let named = WITHHELD_MACROS.iter().filter(|name| text.contains(*name));
    let directives: String = named.map(|name| format!("#undef {name}\n")).collect();
    if directives.is_empty() {
        return source.to_vec();
    }
    let body = source.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(source);
    [directives.as_bytes(), b"#line 1\n", body].concat()
}

/// Argument info tells buffers from scalars, and the buffers that are only read from the rest.
fn with_argument_info(options: &CStr) -> CString {
    CString::new([options.to_bytes(), b" -cl-kernel-arg-info"].concat()).unwrap_or_default()
}
