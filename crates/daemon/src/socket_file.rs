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
pub(crate) struct SocketFile(PathBuf);

impl Drop for SocketFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

/// Listens at `path`, or at the system's place, unless systemd has passed a socket. No other thread may be
/// running, because this changes the process's umask for a moment.
pub(crate) fn listen(
    path: Option<&Path>,
    group: Option<&str>,
) -> Result<(UnixListener, Option<SocketFile>)> {
    let passed = ListenFd::from_env().take_unix_listener(0);
    if let Some(listener) = passed.context("cannot take systemd's socket")? {
        listener.set_nonblocking(false)?;
        return Ok((listener, None));
    }
    let group = group.map(find_group).transpose()?;
    let path = match path {
        Some(path) => path.to_owned(),
        None => prepare_system_socket()?,
    };
    remove_if_stale(&path)?;
    // Nobody else may connect until the socket has its group.
    let bound = with_umask(0o177, || UnixListener::bind(&path));
    let listener = bound.with_context(|| format!("cannot listen on {}", path.display()))?;
    let file = SocketFile(path);
    chown(&file.0, None, group).context("cannot give the socket to that group")?;
    fs::set_permissions(&file.0, Permissions::from_mode(0o660))?;
    Ok((listener, Some(file)))
}

/// Makes the folder of the system's socket, which every user must be able to enter.
fn prepare_system_socket() -> Result<PathBuf> {
    let path = almacl::system_socket();
    if let Some(folder) = path.parent() {
        with_umask(0o022, || fs::create_dir_all(folder))
            .with_context(|| format!("cannot make {}; give --socket", folder.display()))?;
    }
    Ok(path)
}

fn find_group(name: &str) -> Result<u32> {
    match Group::from_name(name) {
        Ok(Some(group)) => Ok(group.gid.as_raw()),
        _ => name.parse().ok().with_context(|| format!("there is no group {name:?}")),
    }
}

/// Removes the socket of a daemon that has died. Any other kind of file is left alone.
fn remove_if_stale(path: &Path) -> Result<()> {
    if fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket()) {
        match UnixStream::connect(path) {
            Ok(_) => bail!("a daemon is listening on {} already", path.display()),
            Err(error) if error.kind() == ErrorKind::ConnectionRefused => fs::remove_file(path)?,
            Err(_) => {}
        }
    }
    Ok(())
}

fn with_umask<T>(mask: u32, body: impl FnOnce() -> T) -> T {
    let before = umask(Mode::from_bits_truncate(mask));
    let result = body();
    umask(before);
    result
}
