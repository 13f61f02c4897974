//! What a container needs in order to use the daemon: the driver, its `.icd` file and a socket's folder.

use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bitstream_db::files;

/// The name of the devices, both in a CDI specification and in Kubernetes.
pub(crate) const RESOURCE_NAME: &str = "almacl/fpga";
/// Where every OpenCL loader looks.
const ICD_IN_CONTAINER: &str = "/etc/OpenCL/vendors/almacl.icd";
/// Where the driver looks for the socket when nothing is configured.
const SOCKET_FOLDER_IN_CONTAINER: &str = "/run/almacl";
const MAX_ICD_SIZE: u64 = 4096;

pub(crate) struct InstalledDriver {
    icd: PathBuf,
    pub library: PathBuf,
}

pub(crate) struct Mount {
    pub on_host: String,
    pub in_container: String,
}

impl InstalledDriver {
    pub(crate) fn read(icd: &Path) -> Result<Self> {
        let registration = files::read_text(icd, MAX_ICD_SIZE)
            .context("the driver is not installed; run `sudo make install`, or give --icd")?;
        let library = PathBuf::from(registration.trim());
        ensure!(
            library.is_absolute(),
            "{} names {}, which is not the full path of a file",
            icd.display(),
            library.display()
        );
        Ok(Self { icd: icd.to_owned(), library })
    }

    /// The socket's folder is mounted instead of the socket, because a restarted daemon makes a new
    /// socket, which a mount of the old one would hide.
    pub(crate) fn mounts(&self, socket_folder: &Path) -> Result<[Mount; 3]> {
        Ok([
            Mount::new(&self.library, &self.library)?,
            Mount::new(&self.icd, Path::new(ICD_IN_CONTAINER))?,
            Mount::new(socket_folder, Path::new(SOCKET_FOLDER_IN_CONTAINER))?,
        ])
    }
}

impl Mount {
    fn new(on_host: &Path, in_container: &Path) -> Result<Self> {
        let text_of = |path: &Path| {
            let text = path.to_str().with_context(|| format!("{} is not UTF-8", path.display()));
            text.map(str::to_owned)
        };
        Ok(Self {
            on_host: text_of(&path::absolute(on_host)?)?,
            in_container: text_of(in_container)?,
        })
    }
}
