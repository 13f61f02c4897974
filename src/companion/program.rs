//! A program of the other driver's, for one device.

use std::ffi::{CStr, CString};
use std::ptr::{null, null_mut};
use std::sync::Arc;

use almaif::wire::bits;
use opencl_sys as cl;

use super::Companion;
use super::driver::{OwnProgram, Raw, Result, call, check, create, query, status, text};

pub struct Program {
    pub(super) companion: Arc<Companion>,
    pub(super) own: OwnProgram,
}

/// The other driver's compiler may define these, though the features are not forwarded.
const WITHHELD_MACROS: [&str; 8] = [
    "__IMAGE_SUPPORT__",
    "__opencl_c_3d_image_writes",
    "__opencl_c_device_enqueue",
    "__opencl_c_images",
    "__opencl_c_pipes",
    "__opencl_c_read_write_images",
    "cl_khr_3d_image_writes",
    "cl_khr_depth_images",
];

/// There is no build option for this. A source that names none stays as it is, for the driver's debugger.
fn without_withheld_macros(source: &[u8]) -> Vec<u8> {
    let text = String::from_utf8_lossy(source);
    let named = WITHHELD_MACROS.iter().filter(|name| text.contains(*name));
    let directives = String::from_iter(named.map(|name| format!("#undef {name}\n")));
    if directives.is_empty() {
        return source.to_vec();
    }
    let body = source.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(source);
    [directives.as_bytes(), b"#line 1\n", body].concat()
}

/// It tells buffers from scalars, and those that are only read from the rest.
fn with_argument_info(options: &CStr) -> CString {
    CString::new([options.to_bytes(), b" -cl-kernel-arg-info"].concat()).unwrap_or_default()
}

impl Program {
    fn adopt(companion: &Arc<Companion>, raw: Raw) -> Self {
        Self { companion: companion.clone(), own: OwnProgram(companion.driver.clone(), raw) }
    }

    pub fn with_source(companion: &Arc<Companion>, source: &[u8]) -> Result<Self> {
        let (context, mut ended) = (companion.engine()?.context.1, without_withheld_macros(source));
        let length = ended.len();
        ended.push(0);
        // SAFETY: there is one string, which ends in a zero.
        let raw = unsafe {
            create!(
                companion.driver,
                clCreateProgramWithSource(context, 1, &mut ended.as_ptr().cast(), &length)
            )
        }?;
        Ok(Self::adopt(companion, raw))
    }

    pub fn with_il(companion: &Arc<Companion>, il: &[u8]) -> Result<Self> {
        companion.driver.require([2, 1], "clCreateProgramWithIL")?;
        let context = companion.engine()?.context.1;
        // SAFETY: the table has the entry, and the pointer and the length are a slice's.
        let raw = unsafe {
            create!(companion.driver, clCreateProgramWithIL(context, il.as_ptr().cast(), il.len()))
        }?;
        Ok(Self::adopt(companion, raw))
    }

    pub fn with_binary(companion: &Arc<Companion>, binary: &[u8]) -> Result<Self> {
        let (context, device) = (companion.engine()?.context.1, companion.raw());
        // SAFETY: each list has one entry.
        let raw = unsafe {
            create!(
                companion.driver,
                clCreateProgramWithBinary(
                    context,
                    1,
                    &device,
                    &binary.len(),
                    &mut binary.as_ptr(),
                    null_mut()
                )
            )
        }?;
        Ok(Self::adopt(companion, raw))
    }

    /// A link that fails may still leave a program, for its log.
    pub fn link(
        companion: &Arc<Companion>,
        parts: &[&Self],
        options: &CStr,
    ) -> (Option<Self>, Result<()>) {
        let (parts, device, mut code) =
            (Vec::from_iter(parts.iter().map(|part| part.own.1)), companion.raw(), cl::CL_SUCCESS);
        let linked = companion.engine().and_then(|engine| {
            // SAFETY: the lists have the lengths that are given, and there is no callback.
            unsafe {
                call!(
                    companion.driver,
                    clLinkProgram(
                        engine.context.1,
                        1,
                        &device,
                        options.as_ptr(),
                        parts.len() as u32,
                        parts.as_ptr(),
                        None,
                        null_mut(),
                        &raw mut code
                    )
                )
            }
        });
        let program = linked
            .as_ref()
            .ok()
            .filter(|(_, raw)| !raw.is_null())
            .map(|&(_, raw)| Self::adopt(companion, raw));
        (program, linked.and_then(|(call, _)| status(call, code)))
    }

    pub fn build(&self, options: &CStr) -> Result<()> {
        let options = with_argument_info(options);
        // SAFETY: the program is alive, and there is no callback.
        unsafe {
            check!(
                self.own.0,
                clBuildProgram(self.own.1, 0, null(), options.as_ptr(), None, null_mut())
            )
        }
    }

    pub fn compile(&self, options: &CStr, headers: &[(&Self, &CStr)]) -> Result<()> {
        let (programs, mut names): (Vec<_>, Vec<_>) =
            headers.iter().map(|(header, name)| (header.own.1, name.as_ptr())).unzip();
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
        }
    }

    pub fn specialise(&self, id: u32, value: &[u8]) -> Result<()> {
        self.own.0.require([2, 2], "clSetProgramSpecializationConstant")?;
        // SAFETY: the table has the entry, and the pointer and the length are a slice's.
        unsafe {
            check!(
                self.own.0,
                clSetProgramSpecializationConstant(
                    self.own.1,
                    id,
                    value.len(),
                    value.as_ptr().cast()
                )
            )
        }
    }

    /// Not for its binary.
    pub fn query(&self, query: u32) -> Result<Vec<u8>> {
        debug_assert_ne!(query, cl::CL_PROGRAM_BINARIES);
        // SAFETY: the program is alive.
        unsafe { query!(self.own.0, clGetProgramInfo(self.own.1, query)) }
    }

    pub fn query_build(&self, query: u32) -> Result<Vec<u8>> {
        // SAFETY: the program is alive, and is the device's.
        unsafe {
            query!(self.own.0, clGetProgramBuildInfo(self.own.1, self.companion.raw(), query))
        }
    }

    pub fn is_executable(&self) -> bool {
        let number = |query| self.query_build(query).ok().map(|answer| bits(&answer));
        number(cl::CL_PROGRAM_BUILD_STATUS) == Some(0)
            && number(cl::CL_PROGRAM_BINARY_TYPE)
                == Some(cl::CL_PROGRAM_BINARY_TYPE_EXECUTABLE.into())
    }

    /// It is false where that is not known, as for a binary.
    pub(super) fn is_in_opencl_c_1(&self) -> bool {
        let options = text(&self.query_build(cl::CL_PROGRAM_BUILD_OPTIONS).unwrap_or_default());
        let names_later = options
            .split(' ')
            .any(|it| it.starts_with("-cl-std=") && !it.starts_with("-cl-std=CL1."));
        !names_later && self.query(cl::CL_PROGRAM_SOURCE).is_ok_and(|source| source.len() > 1)
    }

    pub fn binary(&self) -> Result<Vec<u8>> {
        let mut binary = vec![0_u8; bits(&self.query(cl::CL_PROGRAM_BINARY_SIZES)?) as usize];
        if !binary.is_empty() {
            let mut start = binary.as_mut_ptr();
            // SAFETY: the program has one device, and there is room for its binary.
            unsafe {
                check!(
                    self.own.0,
                    clGetProgramInfo(
                        self.own.1,
                        cl::CL_PROGRAM_BINARIES,
                        size_of_val(&start),
                        (&raw mut start).cast(),
                        null_mut()
                    )
                )
            }?;
        }
        Ok(binary)
    }
}
