use almacl_device::{Fault, FaultKind};
use almacl_kernels::Refusal;
use opencl_sys as cl;

use crate::companion;

pub type Result<T> = std::result::Result<T, Error>;

/// An OpenCL error code and the sentence that explains it.
#[derive(Clone, Debug)]
pub struct Error {
    pub code: cl::cl_int,
    pub message: String,
    /// Not news: the answer to a probe, or a failure that has been announced already.
    pub is_quiet: bool,
}

impl Error {
    pub fn new(code: cl::cl_int, message: impl ToString) -> Self {
        Self { code, message: message.to_string(), is_quiet: false }
    }

    pub fn quiet(code: cl::cl_int, message: impl ToString) -> Self {
        Self { is_quiet: true, ..Self::new(code, message) }
    }

    pub(super) fn refused(kernel: &str, refusal: &Refusal) -> Self {
        let code = match refusal {
            Refusal::Dimensions(_) => cl::CL_INVALID_WORK_DIMENSION,
            Refusal::TooManyItems(_) | Refusal::PastEnd { .. } => cl::CL_INVALID_GLOBAL_WORK_SIZE,
            Refusal::Offset(_) => cl::CL_INVALID_GLOBAL_OFFSET,
            Refusal::Overlap { .. } => cl::CL_MEM_COPY_OVERLAP,
            Refusal::Value { .. } | Refusal::Kind(_) => cl::CL_INVALID_ARG_VALUE,
        };
        Self::new(code, format!("{kernel} {refusal}"))
    }
}

impl From<companion::Refusal> for Error {
    /// Programs probe with calls that fail, and a failed build has its own log.
    fn from(refusal: companion::Refusal) -> Self {
        Self {
            is_quiet: refusal.call != "clEnqueueNDRangeKernel",
            ..Self::new(refusal.code, refusal)
        }
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        let code = match fault.kind {
            FaultKind::NoImage => cl::CL_INVALID_PROGRAM_EXECUTABLE,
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

/// Returns an error with this code and formatted message unless the condition holds.
macro_rules! ensure_that {
    ($condition:expr, $code:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::runtime::Error::new($code, format!($($message)+)));
        }
    };
}
pub(crate) use ensure_that as ensure;
