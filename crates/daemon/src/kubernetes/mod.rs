//! The Kubernetes device plugin. It is a process of its own, which uses the operators' socket.
//!
//! 1. The `supervisor` asks the daemon about its boards every second, keeps the plugin registered with the
//!    kubelet, and has the node's `labels` kept up to date.
//! 2. The `service` answers the kubelet, in the messages of `api`, which `grpc` carries.
//! 3. The devices are the `shares` of the boards. Just before a container starts, its shares become a
//!    grant, whose socket it has mounted.
//!
//! The plugin keeps no state: the kubelet remembers who has which share, and the daemon the grants.

mod api;
mod grpc;
mod labels;
mod service;
mod shares;
mod supervisor;

pub use labels::NodeLabeller;
pub use shares::ShareTerms;
pub use supervisor::{PluginSettings, run_device_plugin};
