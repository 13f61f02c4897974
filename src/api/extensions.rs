//! The extensions of a device, and those of the platform, which are the ones that all its devices have.

use std::sync::Arc;

use super::info::{Answer, list, named_version, string, version};
use crate::runtime::Device;

/// The runtime provides these on every device.
const RUNTIME_EXTENSIONS: [(&str, u32); 2] =
    [("cl_khr_icd", version(1, 0)), ("cl_khr_command_buffer", version(0, 9) | 8)];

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
    RUNTIME_EXTENSIONS.into_iter().chain(own.map(|name| (name.as_str(), version(1, 0))))
}
