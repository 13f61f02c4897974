//! A Container Device Interface specification, by which a container runtime gives a container the driver
//! and the daemon's socket.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{self, Path};

use anyhow::{Context, Result, ensure};
use bitstream_db::files;
use serde_json::{Value, json};

const KIND: &str = "almacl/fpga";
/// Where every OpenCL loader looks.
const ICD_IN_CONTAINER: &str = "/etc/OpenCL/vendors/almacl.icd";
/// Where the driver looks for the socket when nothing is configured.
const SOCKET_FOLDER_IN_CONTAINER: &str = "/run/almacl";
const SOCKET_NAME: &str = "almacl.sock";
const MAX_ICD_SIZE: u64 = 4096;

/// Describes one device, `almacl/fpga=all`, which stands for all of the daemon's boards.
///
/// `icd` is the driver's installed `.icd` file. The socket's folder is mounted instead of the socket,
/// because a restarted daemon makes a new socket, which a mount of the old one would hide. With
/// `adds_group`, the container's processes join the socket's group.
pub fn generate_cdi_spec(icd: &Path, socket_folder: &Path, adds_group: bool) -> Result<Value> {
    let registration = files::read_text(icd, MAX_ICD_SIZE)
        .context("the driver is not installed; run `sudo make install`, or give --icd")?;
    let library = Path::new(registration.trim());
    ensure!(
        library.is_absolute() && library.is_file(),
        "{} names {}, which is not the full path of a file",
        icd.display(),
        library.display()
    );
    let socket = socket_folder.join(SOCKET_NAME);
    let socket = fs::metadata(&socket)
        .with_context(|| format!("cannot find {}; start the daemon first", socket.display()))?;

    let mut edits = json!({
        "mounts": [
            read_only_mount(library, library)?,
            read_only_mount(icd, Path::new(ICD_IN_CONTAINER))?,
            read_only_mount(socket_folder, Path::new(SOCKET_FOLDER_IN_CONTAINER))?,
        ],
    });
    // A runtime refuses a version that is newer than it knows, so this is the oldest that will do.
    let mut version = "0.5.0";
    if adds_group {
        edits["additionalGids"] = json!([socket.gid()]);
        version = "0.7.0";
    }
    Ok(json!({
        "cdiVersion": version,
        "kind": KIND,
        "devices": [{ "name": "all", "containerEdits": edits }],
    }))
}

fn read_only_mount(on_host: &Path, in_container: &Path) -> Result<Value> {
    let on_host = path::absolute(on_host)?;
    let not_text = |path: &Path| format!("{} is not UTF-8, as JSON needs", path.display());
    Ok(json!({
        "hostPath": on_host.to_str().with_context(|| not_text(&on_host))?,
        "containerPath": in_container.to_str().with_context(|| not_text(in_container))?,
        "options": ["bind", "ro", "nosuid", "nodev"],
    }))
}
