//! `almacl daemon`, and the commands that talk to it.

mod cdi;
#[cfg(feature = "kubernetes")]
mod device_plugin;
pub mod operate;
mod serve;

pub use cdi::Cdi;
#[cfg(feature = "kubernetes")]
pub use device_plugin::DevicePlugin;
pub use serve::Serve;
