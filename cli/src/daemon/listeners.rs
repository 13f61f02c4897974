//! The daemon's Unix socket: the one that systemd passes, or one of its own.

use std::fs::{self, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::{FileTypeExt, PermissionsExt, chown};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use listenfd::ListenFd;
use nix::sys::stat::{Mode, umask};
use nix::unistd::Group;

/// Removes the socket's file when it is dropped.
pub struct SocketFile(PathBuf);

impl Drop for SocketFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

/// No other thread may be running.
pub fn open(path: &Path, group: Option<&str>) -> Result<(UnixListener, Option<SocketFile>)> {
    if let Some(listener) =
        ListenFd::from_env().take_unix_listener(0).context("cannot take systemd's socket")?
    {
        listener.set_nonblocking(false)?;
        return Ok((listener, None));
    }
    let find = |name: &str| {
        Group::from_name(name).ok().flatten().map(|group| group.gid.as_raw()).or(name.parse().ok())
    };
    let group = group
        .map(|name| find(name).with_context(|| format!("there is no group {name:?}")))
        .transpose()?;
    if fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket()) {
        match UnixStream::connect(path) {
            Ok(_) => bail!("a daemon is listening on {} already", path.display()),
            Err(error) if error.kind() == ErrorKind::ConnectionRefused => fs::remove_file(path)?,
            Err(_) => {}
        }
    }
    // Nobody else may connect until it has its group.
    let before = umask(Mode::from_bits_truncate(0o177));
    let bound = UnixListener::bind(path);
    umask(before);
    let (listener, file) = (
        bound.with_context(|| format!("cannot listen on {}", path.display()))?,
        SocketFile(path.to_owned()),
    );
    chown(path, None, group).context("cannot give the socket to that group")?;
    fs::set_permissions(path, Permissions::from_mode(0o660))?;
    Ok((listener, Some(file)))
}
