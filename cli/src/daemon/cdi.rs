//! `almacl cdi`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use clap::Subcommand;

#[derive(Subcommand)]
pub enum Cdi {
    /// Print a specification that gives a container the driver and the daemon's socket
    Generate {
        /// The driver's installed .icd file
        #[arg(long, value_name = "FILE", default_value = "/etc/OpenCL/vendors/almacl.icd")]
        icd: PathBuf,
        /// The folder that has the daemon's almacl.sock; containers see all that is in it
        #[arg(long, value_name = "DIR", default_value = "/run/almacl")]
        socket_folder: PathBuf,
        /// Put the container's processes in the socket's group; the runtime must know CDI 0.7
        #[arg(long)]
        add_group: bool,
    },
}

impl Cdi {
    pub fn run(self, out: &mut impl Write) -> Result<()> {
        let Self::Generate { icd, socket_folder, add_group } = self;
        let spec = almacl_daemon::generate_cdi_spec(&icd, &socket_folder, add_group)?;
        Ok(writeln!(out, "{spec:#}")?)
    }
}
