//! The error of an OpenCL call.

use opencl_sys as cl;

use crate::fault::{Fault, FaultKind};

pub type Result<T> = std::result::Result<T, Error>;

/// An OpenCL error code and the sentence that explains it.
#[derive(Clone, Debug)]
pub struct Error {
    pub code: cl::cl_int,
    pub message: String,
    /// Whether the message is kept from the context's callback and the log's warnings. That is so for
    /// the answer to a probe, and for a failure that has been reported already.
    pub is_quiet: bool,
}

impl Error {
    pub fn new(code: cl::cl_int, message: impl ToString) -> Self {
        Self { code, message: message.to_string(), is_quiet: false }
    }

    pub fn quiet(code: cl::cl_int, message: impl ToString) -> Self {
        Self { is_quiet: true, ..Self::new(code, message) }
    }

    /// The error of `clCreateKernel` for a name that is not among a program's `kernels`.
    pub fn no_such_kernel(name: &str, kernels: &[String]) -> Self {
        let message = format!("the program has no kernel {name:?}; it has {}", kernels.join(", "));
        // pyopencl looks its own private attributes up as kernels, so such a name gets no warning.
        Self { code: cl::CL_INVALID_KERNEL_NAME, message, is_quiet: name.starts_with('_') }
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        let code = match fault.kind {
            FaultKind::NoBitstream => cl::CL_INVALID_PROGRAM_EXECUTABLE,
            FaultKind::SizeLimit => cl::CL_INVALID_GLOBAL_WORK_SIZE,
            FaultKind::ArgumentLimit => cl::CL_INVALID_KERNEL_ARGS,
            FaultKind::DeviceMemory => cl::CL_MEM_OBJECT_ALLOCATION_FAILURE,
            FaultKind::HostMemory => cl::CL_OUT_OF_HOST_MEMORY,
            FaultKind::BoardLost | FaultKind::MemoryLost(_) => cl::CL_DEVICE_NOT_AVAILABLE,
            FaultKind::Failed | FaultKind::Refused => cl::CL_OUT_OF_RESOURCES,
            FaultKind::Foreign(code) => code.min(-1),
            FaultKind::Cancelled => cl::CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST,
        };
        Self { code, message: fault.message, is_quiet: fault.kind == FaultKind::Cancelled }
    }
}

/// Returns an [`Error`] with this code and formatted message, unless the condition holds.
#[doc(hidden)]
#[macro_export]
macro_rules! ensure_or_error {
    ($condition:expr, $code:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::Error::new($code, format!($($message)+)));
        }
    };
}
pub use ensure_or_error as ensure;
