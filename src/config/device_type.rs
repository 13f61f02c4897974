//! The type that boards report in place of their own, for programs that insist on one.

use std::str::FromStr;

use opencl_sys as cl;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeviceType {
    Gpu,
    Cpu,
}

impl DeviceType {
    pub const VARIABLE: &str = "ALMACL_DEVICE_TYPE";

    pub fn name(self) -> &'static str {
        match self {
            Self::Gpu => "gpu",
            Self::Cpu => "cpu",
        }
    }

    pub fn bit(self) -> cl::cl_device_type {
        match self {
            Self::Gpu => cl::CL_DEVICE_TYPE_GPU,
            Self::Cpu => cl::CL_DEVICE_TYPE_CPU,
        }
    }
}

impl FromStr for DeviceType {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        [Self::Gpu, Self::Cpu]
            .into_iter()
            .find(|device_type| device_type.name().eq_ignore_ascii_case(text.trim()))
            .ok_or_else(|| format!("{text:?} is neither gpu nor cpu"))
    }
}
