//! The sockets that operators have granted, as the device plugin does for each container.
//!
//! A grant's terms are in a file beside its socket's folder, so a restarted daemon listens there again.

use std::fs::{self, DirBuilder, Permissions};
use std::io::ErrorKind;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use almacl_protocol::grant::{self, Grant, SOCKET_NAME};
use anyhow::{Context, Result, ensure};
use bitstream_db::files;
use nix::sys::socket::{Shutdown, shutdown};
use nix::unistd::Uid;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::account::WEIGHTS;
use crate::daemon::Daemon;
use crate::peer::Grantee;
use crate::socket_file;

const VERSION: u32 = 1;
const MAX_FILE_SIZE: u64 = 1 << 20;
const MAX_GRANTS: usize = 4096;
const MAX_NAME_LENGTH: usize = 32;

/// Starts to take a grant's clients, until the listener is shut down.
pub(crate) type Serve = fn(UnixListener, Arc<Grantee>, Arc<Daemon>) -> std::io::Result<()>;

pub(crate) struct Grants {
    folder: PathBuf,
    daemon: Arc<Daemon>,
    serve: Serve,
    open: Mutex<Vec<OpenGrant>>,
}

struct OpenGrant {
    grantee: Arc<Grantee>,
    listener: UnixListener,
}

#[derive(Serialize, Deserialize)]
struct GrantFile {
    version: u32,
    grant: Grant,
}

impl Grants {
    /// Takes over the grants that an earlier daemon with this operators' socket has left.
    pub(crate) fn restore(
        operator_socket: &Path,
        daemon: Arc<Daemon>,
        serve: Serve,
    ) -> Result<Self> {
        let folder = grant::folder_of_grants(operator_socket);
        make_private_folder(&folder).with_context(|| format!("cannot use {}", folder.display()))?;
        let grants = Self { folder, daemon, serve, open: Mutex::default() };
        for entry in fs::read_dir(&grants.folder)? {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == "json")
                && let Err(error) = grants.restore_one(&path)
            {
                log::warn!("the grant in {} is not restored: {error:#}", path.display());
            }
        }
        Ok(grants)
    }

    /// Makes a grant, and ends every earlier one that has any of its shares.
    pub(crate) fn add(&self, grant: Grant) -> Result<()> {
        self.check(&grant)?;
        let mut open = self.open.lock();
        let overlaps = |other: &mut OpenGrant| {
            other.grantee.grant.shares.iter().any(|share| grant.shares.contains(share))
        };
        for earlier in open.extract_if(.., overlaps) {
            self.daemon.revoke(&earlier.grantee);
            // This ends the thread that waits for its connections.
            let _ = shutdown(earlier.listener.as_raw_fd(), Shutdown::Both);
            self.remove_files(&earlier.grantee.grant);
        }
        ensure!(open.len() < MAX_GRANTS, "there are {MAX_GRANTS} grants already");
        // A container that outlives its grant still has the old folder, where no new socket may appear.
        self.remove_files(&grant);
        let (_, file) = self.paths_of(&grant);
        let text = serde_json::to_vec(&GrantFile { version: VERSION, grant: grant.clone() })?;
        files::replace(&file, &text)?;
        open.push(self.listen(grant)?);
        Ok(())
    }

    fn restore_one(&self, path: &Path) -> Result<()> {
        let GrantFile { version, grant } =
            serde_json::from_slice(&files::read_whole(path, MAX_FILE_SIZE)?)?;
        ensure!(version == VERSION, "it has version {version}, and this release reads {VERSION}");
        self.check(&grant)?;
        self.open.lock().push(self.listen(grant)?);
        Ok(())
    }

    fn check(&self, Grant { shares, boards }: &Grant) -> Result<()> {
        let is_name = |name: &String| {
            (1..=MAX_NAME_LENGTH).contains(&name.len())
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
        };
        ensure!(
            !shares.is_empty() && shares.iter().all(is_name),
            "a grant needs shares, whose names have 1 to {MAX_NAME_LENGTH} letters, digits and dashes"
        );
        let count = self.daemon.boards().len();
        ensure!(
            !boards.is_empty() && boards.iter().all(|it| it.board < count),
            "a grant needs boards, and the daemon's are numbered 0 to {}",
            count - 1
        );
        ensure!(
            boards.iter().all(|it| WEIGHTS.contains(&it.weight)),
            "a weight is from {} to {}",
            WEIGHTS.start(),
            WEIGHTS.end()
        );
        Ok(())
    }

    fn listen(&self, grant: Grant) -> Result<OpenGrant> {
        let (folder, _) = self.paths_of(&grant);
        fs::create_dir_all(&folder)?;
        let socket = folder.join(SOCKET_NAME);
        socket_file::remove_if_stale(&socket)?;
        let listener = UnixListener::bind(&socket)
            .with_context(|| format!("cannot listen on {}", socket.display()))?;
        // Whoever has been given the folder may connect. Others cannot pass the folder above it.
        fs::set_permissions(&folder, Permissions::from_mode(0o755))?;
        fs::set_permissions(&socket, Permissions::from_mode(0o666))?;
        let grantee = Arc::new(Grantee::new(grant));
        (self.serve)(listener.try_clone()?, grantee.clone(), self.daemon.clone())?;
        log::info!("{} has the socket {}", grantee.user, socket.display());
        Ok(OpenGrant { grantee, listener })
    }

    /// The socket's folder, and the file with the terms.
    fn paths_of(&self, grant: &Grant) -> (PathBuf, PathBuf) {
        let folder = self.folder.join(&grant.shares[0]);
        (folder.clone(), folder.with_extension("json"))
    }

    fn remove_files(&self, grant: &Grant) {
        let (folder, file) = self.paths_of(grant);
        let _ = fs::remove_file(file);
        let _ = fs::remove_file(folder.join(SOCKET_NAME));
        let _ = fs::remove_dir(folder);
    }
}

fn make_private_folder(path: &Path) -> Result<()> {
    match DirBuilder::new().mode(0o700).create(path) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error.into()),
        _ => {}
    }
    let folder = fs::symlink_metadata(path)?;
    ensure!(
        folder.is_dir() && folder.uid() == Uid::effective().as_raw() && folder.mode() & 0o077 == 0,
        "it must be a folder that only the daemon's user can enter"
    );
    Ok(())
}
