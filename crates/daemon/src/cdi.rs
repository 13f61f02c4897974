//! A Container Device Interface specification, by which a container runtime gives a container the driver
//! and the daemon's socket.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use almacl_protocol::grant::{SOCKET_NAME, folder_of_grants};
use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::container::{InstalledDriver, RESOURCE_NAME};

/// Describes one device, `almacl/fpga=all`, which stands for all of the daemon's boards.
///
/// `icd` is the driver's installed `.icd` file. With `adds_group`, the container's processes join the
/// socket's group.
pub fn generate_cdi_spec(icd: &Path, socket_folder: &Path, adds_group: bool) -> Result<Value> {
    let driver = InstalledDriver::read(icd)?;
    let library = driver.library.display();
    ensure!(driver.library.is_file(), "{} names {library}, which is no file", icd.display());
    let socket = socket_folder.join(SOCKET_NAME);
    let socket = fs::metadata(&socket)
        .with_context(|| format!("cannot find {}; start the daemon first", socket.display()))?;

    // The daemon keeps its grants beside the operators' socket.
    let grants = folder_of_grants(&socket_folder.join(SOCKET_NAME));
    ensure!(
        !grants.exists(),
        "containers would get the operators' socket, which is beside {0}; give the daemon an \
         --operator-socket in another folder, and remove {0}",
        grants.display()
    );

    let mounts = driver.mounts(socket_folder)?.map(|mount| {
        json!({
            "hostPath": mount.on_host,
            "containerPath": mount.in_container,
            "options": ["bind", "ro", "nosuid", "nodev"],
        })
    });
    let mut edits = json!({ "mounts": mounts });
    // A runtime refuses a version that is newer than it knows, so this is the oldest that will do.
    let mut version = "0.5.0";
    if adds_group {
        edits["additionalGids"] = json!([socket.gid()]);
        version = "0.7.0";
    }
    Ok(json!({
        "cdiVersion": version,
        "kind": RESOURCE_NAME,
        "devices": [{ "name": "all", "containerEdits": edits }],
    }))
}
