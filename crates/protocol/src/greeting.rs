//! How a connection begins: one message each way, with a header that every version can read.

use std::io::{self, ErrorKind, Read, Write};
use std::time::Duration;

use almacl_device::{DeviceInfo, Fault};
use bitstream_db::Digest;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::grant::Grant;
use crate::messages::Serial;

pub const VERSION: u32 = 2;
/// How long a client waits for an answer. The daemon may have to read its databases first.
pub const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);
const MAGIC: [u8; 8] = *b"almacld\n";
const MAX_HELLO: u32 = 64 << 10;
const MAX_ANSWER: u32 = 64 << 20;

/// The client's greeting.
#[derive(Serialize, Deserialize)]
pub struct Hello {
    pub purpose: Purpose,
    /// Needed over a network.
    pub token: Option<String>,
}

/// What a client wants of a connection.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// Answered with a [`Welcome`].
    Describe { board: usize },
    /// Answered with a [`Welcome`], after which a session begins. With `pins`, the session's launches
    /// may run only on the images that have those digests.
    Attach { board: usize, pins: Option<Vec<Digest>> },
    /// Answered with a [`Status`](crate::status::Status).
    Status,
    /// Fails one launch of a client, or ends the client's session.
    Abort { client: u64, launch: Option<Serial> },
    /// Makes a socket with these terms. Only the operators' socket takes it.
    Grant(Grant),
}

/// The daemon's description of one of its boards.
#[derive(Serialize, Deserialize)]
pub struct Welcome {
    /// How many boards the daemon has.
    pub boards: usize,
    pub info: DeviceInfo,
    pub shell: String,
    pub shell_build: String,
    /// The size of the pieces into which a transfer is best cut.
    pub piece_size: u64,
    /// The descriptions of the kernels on offer.
    pub kernels: Result<Vec<Value>, Fault>,
    /// The images from which those kernels come.
    pub images: Vec<BitstreamInfo>,
}

#[derive(Serialize, Deserialize)]
pub struct BitstreamInfo {
    pub name: String,
    pub version: String,
    pub sha256: Digest,
}

/// The daemon's answer when it will not do what was asked.
#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub message: String,
    /// Whether the same greeting may succeed a little later.
    pub is_temporary: bool,
}

impl Refusal {
    pub fn permanent(message: impl ToString) -> Self {
        Self { message: message.to_string(), is_temporary: false }
    }

    pub fn temporary(message: impl ToString) -> Self {
        Self { message: message.to_string(), is_temporary: true }
    }
}

/// Why a client has not got the answer that it asked for.
#[derive(Debug, thiserror::Error)]
pub enum GreetingError {
    #[error("{0}")]
    Unreachable(io::Error),
    #[error("it hung up without an answer")]
    Dropped,
    #[error(transparent)]
    Refused(#[from] Refusal),
}

impl GreetingError {
    pub fn is_temporary(&self) -> bool {
        match self {
            Self::Unreachable(_) | Self::Dropped => true,
            Self::Refused(refusal) => refusal.is_temporary,
        }
    }
}

impl From<io::Error> for GreetingError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe => {
                Self::Dropped
            }
            // A wrong version, a wrong certificate, or something that is no daemon.
            ErrorKind::InvalidData => Refusal::permanent(error).into(),
            _ => Self::Unreachable(error),
        }
    }
}

/// The client's half: sends its greeting, and reads the answer.
pub fn greet<T: DeserializeOwned>(
    stream: &mut (impl Read + Write),
    hello: &Hello,
) -> io::Result<Result<T, Refusal>> {
    // A daemon that refuses us may hang up before it has read the greeting, and its reason says more.
    let sent = send(stream, hello);
    match receive(stream, MAX_ANSWER, "daemon", "client") {
        Ok(answer) => Ok(answer),
        Err(error) if error.kind() == ErrorKind::InvalidData => Err(error),
        Err(error) => Err(sent.err().unwrap_or(error)),
    }
}

/// Reads a client's greeting. A client that cannot be understood is told why.
pub fn receive_hello(stream: &mut (impl Read + Write)) -> io::Result<Hello> {
    let hello = receive(stream, MAX_HELLO, "client", "daemon");
    if let Err(error) = &hello
        && error.kind() == ErrorKind::InvalidData
    {
        let _ = answer::<()>(stream, Err(&Refusal::permanent(error)));
    }
    hello
}

pub fn answer<T: Serialize>(
    stream: &mut impl Write,
    answer: Result<&T, &Refusal>,
) -> io::Result<()> {
    send(stream, &answer)
}

fn send(stream: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    let text = serde_json::to_vec(message)?;
    let size = text.len() as u32;
    stream.write_all(&[&MAGIC[..], &VERSION.to_le_bytes(), &size.to_le_bytes(), &text].concat())?;
    stream.flush()
}

/// `sender` and `receiver` name the two sides in a message about versions.
fn receive<T: DeserializeOwned>(
    stream: &mut impl Read,
    limit: u32,
    sender: &str,
    receiver: &str,
) -> io::Result<T> {
    let invalid = |why: String| io::Error::new(ErrorKind::InvalidData, why);
    if read_array(stream)? != MAGIC {
        return Err(invalid("it does not speak almacl's protocol".to_owned()));
    }
    let version = u32::from_le_bytes(read_array(stream)?);
    let size = u32::from_le_bytes(read_array(stream)?);
    if version != VERSION {
        return Err(invalid(format!(
            "the {sender} speaks version {version} of the protocol and the {receiver} version {VERSION}; \
             upgrade the older"
        )));
    }
    if size > limit {
        return Err(invalid(format!("a greeting of {size} bytes is past the limit of {limit}")));
    }
    let mut text = Vec::new();
    if stream.take(size.into()).read_to_end(&mut text)? < size as usize {
        return Err(ErrorKind::UnexpectedEof.into());
    }
    serde_json::from_slice(&text).map_err(|error| invalid(error.to_string()))
}

fn read_array<const N: usize>(stream: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    stream.read_exact(&mut bytes)?;
    Ok(bytes)
}
