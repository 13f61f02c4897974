//! The arguments of `almacl device-plugin`.

use std::path::{self, PathBuf};

use almacl_daemon::kubernetes::{NodeLabeller, PluginSettings, ShareTerms, run_device_plugin};
use anyhow::Result;
use bytesize::ByteSize;
use clap::{Args, value_parser};

#[derive(Args)]
pub struct DevicePlugin {
    /// How many shares of each board to offer
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = value_parser!(u32).range(1..=100))]
    shares: u32,
    /// One share's part of its board's time, where a user of the node usually has 1
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..=10))]
    weight: u32,
    /// One share's quota [default: the board's memory, divided by the number of shares]
    #[arg(long, value_name = "SIZE")]
    quota: Option<ByteSize>,
    /// Label this node with its boards' shells, using the pod's service account
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    /// The folder with that account's token and the cluster's ca.crt
    #[arg(
        long,
        value_name = "DIR",
        default_value = "/var/run/secrets/kubernetes.io/serviceaccount"
    )]
    service_account: PathBuf,
    /// The daemon's socket for operators [default: /run/almacl-operator/operator.sock]
    #[arg(long, value_name = "PATH")]
    operator_socket: Option<PathBuf>,
    /// The driver's installed .icd file
    #[arg(long, value_name = "FILE", default_value = "/etc/OpenCL/vendors/almacl.icd")]
    icd: PathBuf,
    /// The kubelet's folder for device plugins
    #[arg(long, value_name = "DIR", default_value = "/var/lib/kubelet/device-plugins")]
    kubelet_folder: PathBuf,
}

impl DevicePlugin {
    pub fn run(self) -> Result<()> {
        let labeller = self.node.map(|node| NodeLabeller::new(&node, self.service_account));
        let socket = self.operator_socket.unwrap_or_else(almacl_daemon::system_operator_socket);
        run_device_plugin(PluginSettings {
            operator_socket: path::absolute(socket)?,
            icd: self.icd,
            kubelet_folder: self.kubelet_folder,
            terms: ShareTerms {
                shares_per_board: self.shares,
                weight: self.weight,
                quota: self.quota.map(|ByteSize(size)| size),
            },
            labeller: labeller.transpose()?,
        })
    }
}
