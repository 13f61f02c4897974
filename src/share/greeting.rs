//! How a connection begins: one message each way, in a form that every version can begin to read.

use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::{Duration, Instant};

use almacl_device::{DeviceInfo, Fault};
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{self, AddressFamily, SendFlags, SocketAddrUnix, SocketFlags, SocketType};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::protocol::Serial;

pub(super) const VERSION: u32 = 1;
const MAGIC: [u8; 8] = *b"almacld\n";
pub(super) const MAX_HELLO: u32 = 16 << 10;
pub(super) const MAX_ANSWER: u32 = 64 << 20;
/// The daemon may have to read its databases first.
pub(super) const ANSWER_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Serialize, Deserialize)]
pub(super) struct Hello {
    pub order: Purpose,
    pub token: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// Both get a welcome, but only the second begins a session.
    Describe {
        board: usize,
    },
    Attach {
        board: usize,
    },
    Status,
    Abort {
        client: u64,
        launch: Option<Serial>,
    },
}

#[derive(Serialize, Deserialize)]
pub(super) struct Welcome {
    /// How many the daemon has.
    pub boards: usize,
    pub info: DeviceInfo,
    /// The size into which a transfer is best cut.
    pub piece_size: u64,
    /// Their descriptions.
    pub kernels: Result<Vec<Value>, Fault>,
}

/// A socket on which all must be done by a deadline, and which raises no SIGPIPE.
pub(super) struct DeadlineSocket<S> {
    pub socket: S,
    pub deadline: Instant,
}

impl<S: AsFd> DeadlineSocket<S> {
    pub(super) fn new(socket: S, patience: Duration) -> Self {
        Self { socket, deadline: Instant::now() + patience }
    }

    fn hurry(
        &self,
        direction: Timeout,
        mut call: impl FnMut(&S) -> rustix::io::Result<usize>,
    ) -> io::Result<usize> {
        let timed_out = || io::Error::new(io::ErrorKind::TimedOut, "it did not answer in time");
        loop {
            let left = Some(self.deadline - Instant::now())
                .filter(|left| !left.is_zero())
                .ok_or_else(timed_out)?;
            set_socket_timeout(&self.socket, direction, Some(left))?;
            match call(&self.socket) {
                Err(rustix::io::Errno::AGAIN | rustix::io::Errno::INTR) => {}
                outcome => return Ok(outcome?),
            }
        }
    }
}

impl<S: AsFd> Read for DeadlineSocket<S> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.hurry(Timeout::Recv, |socket| rustix::io::read(socket, &mut *bytes))
    }
}

impl<S: AsFd> Write for DeadlineSocket<S> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.hurry(Timeout::Send, |socket| net::send(socket, bytes, SendFlags::NOSIGNAL))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) fn send(stream: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    let text = serde_json::to_vec(message)?;
    stream.write_all(
        &[&MAGIC[..], &VERSION.to_le_bytes(), &(text.len() as u32).to_le_bytes(), &text].concat(),
    )?;
    stream.flush()
}

/// `peer` and `us` are for a message about versions.
pub(super) fn receive<T: DeserializeOwned>(
    stream: &mut impl Read,
    limit: u32,
    [peer, us]: [&str; 2],
) -> io::Result<T> {
    let (mut magic, mut words) = ([0; MAGIC.len()], [[0; 4]; 2]);
    stream.read_exact(&mut magic)?;
    if magic != MAGIC {
        return Err(io::Error::other("it does not speak almacl's protocol"));
    }
    stream.read_exact(words.as_flattened_mut())?;
    let [version, size] = words.map(u32::from_le_bytes);
    if version != VERSION {
        return Err(io::Error::other(format!(
            "the {peer} speaks version {version} of the protocol and the {us} version {VERSION}; upgrade the older"
        )));
    } else if size > limit {
        return Err(io::Error::other(format!(
            "a greeting of {size} bytes is past the limit of {limit}"
        )));
    }
    let mut text = Vec::new();
    stream.take(size.into()).read_to_end(&mut text)?;
    Ok(serde_json::from_slice(&text)?)
}

/// The client's half.
pub(super) fn greet<T: DeserializeOwned>(
    stream: &mut (impl Read + Write),
    hello: &Hello,
) -> io::Result<T> {
    // A daemon that refuses us may hang up before it has read this, and its reason says more.
    let sent = send(stream, hello);
    match receive::<Result<T, String>>(stream, MAX_ANSWER, ["daemon", "client"]) {
        Ok(answer) => answer.map_err(io::Error::other),
        Err(error) => sent.and(Err(error)),
    }
}

/// Unlike `UnixStream::connect`, it does not wait for ever on a daemon that accepts nobody.
pub(super) fn connect(path: &Path) -> io::Result<DeadlineSocket<UnixStream>> {
    let socket =
        net::socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
    let (stream, address) = (
        DeadlineSocket::new(UnixStream::from(socket), ANSWER_PATIENCE),
        SocketAddrUnix::new(path)?,
    );
    stream.hurry(Timeout::Send, |socket| net::connect(socket, &address).map(|()| 0)).map_err(
        |error| {
            let cure = if error.kind() == io::ErrorKind::PermissionDenied {
                "; join the socket's group"
            } else {
                ""
            };
            io::Error::other(format!("cannot connect to {}: {error}{cure}", path.display()))
        },
    )?;
    Ok(stream)
}

/// Gives the daemon an order that begins no session.
pub fn ask<T: DeserializeOwned>(socket: &Path, order: Purpose) -> io::Result<T> {
    greet(&mut connect(socket)?, &Hello { order, token: None })
}
