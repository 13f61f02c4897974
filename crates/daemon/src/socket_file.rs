//! The daemon's Unix sockets: one for users, which systemd may pass, and one for operators.

use std::fs::{self, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::{FileTypeExt, PermissionsExt, chown};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use almacl::boards::machine_path;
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

/// The daemon's Unix sockets, and the files that it has made for them.
pub(crate) struct Sockets {
    pub users: UnixListener,
    pub operators: Option<(UnixListener, PathBuf)>,
    pub files: Vec<SocketFile>,
}

/// Where the system's daemon listens for operators. It is outside the folder that containers mount.
pub fn system_operator_socket() -> PathBuf {
    machine_path("/run/almacl-operator/operator.sock")
}

/// Listens at `path`, unless systemd has passed a socket, and at `operator_path`. With neither a path nor
/// systemd, both sockets are at the system's places. No other thread may be running, because this changes
/// the process's umask for a moment.
pub(crate) fn listen(
    path: Option<&Path>,
    group: Option<&str>,
    operator_path: Option<&Path>,
) -> Result<Sockets> {
    let mut files = Vec::new();
    let mut operator_path = operator_path.map(Path::to_owned);
    let passed = ListenFd::from_env().take_unix_listener(0);
    let users = if let Some(listener) = passed.context("cannot take systemd's socket")? {
        listener.set_nonblocking(false)?;
        listener
    } else {
        let group = group.map(find_group).transpose()?;
        let path = match path {
            Some(path) => path.to_owned(),
            None => {
                let path = with_folder(almacl::system_socket(), "--socket")?;
                if operator_path.is_none() {
                    operator_path =
                        Some(with_folder(system_operator_socket(), "--operator-socket")?);
                }
                path
            }
        };
        let listener = bind_privately(&path, &mut files)?;
        chown(&path, None, group).context("cannot give the socket to that group")?;
        fs::set_permissions(&path, Permissions::from_mode(0o660))?;
        listener
    };
    let operators = match operator_path {
        Some(path) => Some((bind_privately(&path, &mut files)?, path)),
        None => None,
    };
    Ok(Sockets { users, operators, files })
}

/// Makes a socket to which only this user and root can connect.
fn bind_privately(path: &Path, files: &mut Vec<SocketFile>) -> Result<UnixListener> {
    remove_if_stale(path)?;
    let bound = with_umask(0o177, || UnixListener::bind(path));
    let listener = bound.with_context(|| format!("cannot listen on {}", path.display()))?;
    files.push(SocketFile(path.to_owned()));
    Ok(listener)
}

/// Makes the folder of one of the system's sockets, which every user can enter. `option` would move it.
fn with_folder(socket: PathBuf, option: &str) -> Result<PathBuf> {
    if let Some(folder) = socket.parent() {
        with_umask(0o022, || fs::create_dir_all(folder))
            .with_context(|| format!("cannot make {}; give {option}", folder.display()))?;
    }
    Ok(socket)
}

fn find_group(name: &str) -> Result<u32> {
    match Group::from_name(name) {
        Ok(Some(group)) => Ok(group.gid.as_raw()),
        _ => name.parse().ok().with_context(|| format!("there is no group {name:?}")),
    }
}

/// Removes the socket of a daemon that has died. Any other kind of file is left alone.
pub(crate) fn remove_if_stale(path: &Path) -> Result<()> {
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
