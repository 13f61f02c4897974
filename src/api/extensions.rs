//! The extensions of a device, and those of the platform, which are the ones that all its devices have.

use std::sync::Arc;

use super::info::{Answer, list, named_version, string, version};
use crate::runtime::Device;

/// The runtime provides these on every device.
const RUNTIME_EXTENSIONS: [(&str, u32); 2] =
    [("cl_khr_icd", version(1, 0)), ("cl_khr_command_buffer", version(0, 9) | 8)];

/// It provides these on every device that has built-in kernels.
const BUILT_IN_EXTENSIONS: [(&str, u32); 2] =
    [("cl_exp_tensor", version(0, 2) | 1), ("cl_exp_defined_builtin_kernels", version(0, 3) | 1)];

pub(super) fn names(devices: &[Arc<Device>]) -> Answer {
    let names: Vec<_> = shared_by(devices).map(|(name, _)| name).collect();
    string(names.join(" "))
}

pub(super) fn with_versions(devices: &[Arc<Device>]) -> Answer {
    list(shared_by(devices).map(|(name, version)| named_version(name, version)))
}

/// Each extension that all of the devices have, with its version. There is at least one device.
fn shared_by(devices: &[Arc<Device>]) -> impl Iterator<Item = (&str, u32)> {
    let is_shared = |name: &&String| {
        devices.iter().all(|device| device.backend.capabilities().extensions.contains(name))
    };
    let own = devices[0].backend.capabilities().extensions.iter().filter(is_shared);
    let have_built_ins = devices.iter().all(|device| device.backend.built_in_kernels().is_some());
    let built_in = BUILT_IN_EXTENSIONS.into_iter().filter(move |_| have_built_ins);
    RUNTIME_EXTENSIONS
        .into_iter()
        .chain(built_in)
        .chain(own.map(|name| (name.as_str(), version(1, 0))))
}
