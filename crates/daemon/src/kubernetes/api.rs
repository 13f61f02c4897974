//! The messages of the kubelet's device plugin API, with only the fields that almacl uses.

use prost::Message;

pub const VERSION: &str = "v1beta1";
pub const REGISTER: &str = "/v1beta1.Registration/Register";
pub const GET_OPTIONS: &str = "/v1beta1.DevicePlugin/GetDevicePluginOptions";
pub const LIST_AND_WATCH: &str = "/v1beta1.DevicePlugin/ListAndWatch";
pub const GET_PREFERRED_ALLOCATION: &str = "/v1beta1.DevicePlugin/GetPreferredAllocation";
pub const ALLOCATE: &str = "/v1beta1.DevicePlugin/Allocate";
pub const PRE_START_CONTAINER: &str = "/v1beta1.DevicePlugin/PreStartContainer";

#[derive(Message)]
pub struct Registration {
    #[prost(string, tag = "1")]
    pub version: String,
    /// The name of the plugin's socket in the kubelet's folder.
    #[prost(string, tag = "2")]
    pub endpoint: String,
    #[prost(string, tag = "3")]
    pub resource_name: String,
    #[prost(message, optional, tag = "4")]
    pub options: Option<Options>,
}

#[derive(Message)]
pub struct Options {
    #[prost(bool, tag = "1")]
    pub needs_pre_start: bool,
    #[prost(bool, tag = "2")]
    pub has_preferences: bool,
}

#[derive(Message, PartialEq)]
pub struct DeviceList {
    #[prost(message, repeated, tag = "1")]
    pub devices: Vec<Device>,
}

#[derive(Message, PartialEq)]
pub struct Device {
    #[prost(string, tag = "1")]
    pub id: String,
    /// `Healthy` or `Unhealthy`.
    #[prost(string, tag = "2")]
    pub health: String,
}

/// One container's devices. It is also the request that precedes the container's start.
#[derive(Message)]
pub struct DeviceIds {
    #[prost(string, repeated, tag = "1")]
    pub ids: Vec<String>,
}

/// The request for an allocation, and the answer to a [`PreferenceRequest`].
#[derive(Message)]
pub struct DevicesOfContainers {
    #[prost(message, repeated, tag = "1")]
    pub containers: Vec<DeviceIds>,
}

#[derive(Message)]
pub struct PreferenceRequest {
    #[prost(message, repeated, tag = "1")]
    pub containers: Vec<Choice>,
}

#[derive(Message)]
pub struct Choice {
    #[prost(string, repeated, tag = "1")]
    pub available: Vec<String>,
    #[prost(string, repeated, tag = "2")]
    pub required: Vec<String>,
    #[prost(int32, tag = "3")]
    pub count: i32,
}

#[derive(Message)]
pub struct Allocation {
    #[prost(message, repeated, tag = "1")]
    pub containers: Vec<ContainerEdits>,
}

#[derive(Message)]
pub struct ContainerEdits {
    #[prost(message, repeated, tag = "2")]
    pub mounts: Vec<Mount>,
}

#[derive(Message)]
pub struct Mount {
    #[prost(string, tag = "1")]
    pub container_path: String,
    #[prost(string, tag = "2")]
    pub host_path: String,
    #[prost(bool, tag = "3")]
    pub is_read_only: bool,
}
