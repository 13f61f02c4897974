//! Where a daemon is, as the board options give it, and how to greet it there.

use std::net::{TcpStream, ToSocketAddrs};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{env, io};

use almacl_host::guest;
use almacl_protocol::greeting::{
    self, ANSWER_TIMEOUT, GreetingError, Hello, Purpose, Refusal, Welcome,
};
use almacl_protocol::{Channel, ChannelError, DeadlineSocket, Relay, Reply, Side, shorten, unix};
use bitstream_db::{Digest, Token, files};
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, ClientConnection, RootCertStore, Stream};
use url::Url;

use crate::boards::{Options, SpecError, machine_path};

const TOKEN_VARIABLE: &str = "ALMACL_DAEMON_TOKEN";
const MAX_TOKEN_FILE_SIZE: u64 = 16 << 10;
const DEFAULT_PORT: u16 = 8421;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A daemon hangs up on a client that takes too long over its greeting, as one does that is stopped in a
/// debugger. So a greeting that gets no answer at all is tried this many times.
const GREETING_ATTEMPTS: usize = 3;

/// Where the system's daemon listens.
pub fn system_socket() -> PathBuf {
    machine_path("/run/almacl/almacl.sock")
}

pub(super) enum Address {
    Local(PathBuf),
    Remote(RemoteAddress),
}

pub(super) struct RemoteAddress {
    host: String,
    port: u16,
    token_file: Option<PathBuf>,
    /// The file with the only certificates to trust.
    authority: Option<PathBuf>,
}

/// One board of a daemon, and the terms on which this client uses it.
pub(super) struct Endpoint {
    pub address: Arc<Address>,
    /// Its number among the daemon's boards.
    pub board: usize,
    /// The only images that launches may use, if there is a lock file.
    pub pins: Option<Vec<Digest>>,
    /// Whether the board had kernels when it was opened, so that the program may be using them.
    pub needs_kernels: bool,
    /// How long commands wait for a daemon that is not there.
    pub restart_timeout: Duration,
    /// How long commands wait for a daemon that is there and does not answer.
    pub silence_timeout: Duration,
}

/// A session that has just begun.
pub(super) struct Attachment {
    pub channel: Channel,
    pub welcome: Welcome,
}

/// A connection on which the daemon has answered a greeting.
enum Connection {
    Local(DeadlineSocket<UnixStream>),
    Remote(Box<ClientConnection>, TcpStream),
}

impl Address {
    pub(super) fn take_from(options: &mut Options) -> Result<Self, SpecError> {
        let socket = options.path("socket")?;
        let expected = "tls://HOST or tls://HOST:PORT, and no `socket` beside it";
        let url =
            options.take("url", expected, |text| parse_url(text).filter(|_| socket.is_none()))?;
        let Some((host, port)) = url else {
            return Ok(Self::Local(socket.unwrap_or_else(system_socket)));
        };
        let token_file = options.path("token-file")?;
        let authority = options.path("ca")?;
        Ok(Self::Remote(RemoteAddress { host, port, token_file, authority }))
    }

    pub(super) fn name(&self) -> String {
        match self {
            Self::Local(path) => path.display().to_string(),
            Self::Remote(RemoteAddress { host, port, .. }) => format!("{host}:{port}"),
        }
    }

    pub(super) fn describe(&self, board: usize) -> Result<Welcome, GreetingError> {
        let (welcome, _) = self.greet(Purpose::Describe { board }, ANSWER_TIMEOUT)?;
        Ok(welcome)
    }

    fn greet(
        &self,
        purpose: Purpose,
        timeout: Duration,
    ) -> Result<(Welcome, Connection), GreetingError> {
        for _ in 0..GREETING_ATTEMPTS {
            let result = match self {
                Self::Local(path) => greet_locally(path, purpose.clone(), timeout),
                Self::Remote(address) => address.greet(purpose.clone(), timeout),
            };
            if !matches!(result, Err(GreetingError::Dropped)) {
                return result;
            }
        }
        Err(GreetingError::Dropped)
    }
}

impl Endpoint {
    pub(super) fn name(&self) -> String {
        self.address.name()
    }

    /// Begins a session. For a remote daemon, this starts the thread that carries it.
    pub(super) fn attach(&self) -> Result<Attachment, GreetingError> {
        let purpose = Purpose::Attach { board: self.board, pins: self.pins.clone() };
        let timeout = ANSWER_TIMEOUT.min(self.silence_timeout);
        let (welcome, connection) = self.address.greet(purpose, timeout)?;
        // A session's list of kernels is fixed, so one that began without it could never launch anything.
        if let (true, Err(fault)) = (self.needs_kernels, &welcome.kernels) {
            return Err(Refusal::temporary(format!("it has no kernels: {fault}")).into());
        }
        let channel = match connection {
            Connection::Local(mut stream) => {
                let memory = unix::receive_file(&mut stream)?;
                Channel::open(&memory, &stream.socket, Side::Client)?
            }
            Connection::Remote(tls, stream) => {
                let (ours, relays) = Channel::pair()?;
                let relay = Relay::new(relays, (*tls).into(), stream);
                guest::spawn("relay", move || relay.run(report_disconnection))?;
                ours
            }
        };
        Ok(Attachment { channel, welcome })
    }
}

/// The relay stands in for the daemon, so it says in the daemon's place why the connection has ended.
fn report_disconnection(channel: &Channel, error: ChannelError) {
    let _ = channel.send(&Reply::Disconnected(shorten(error.to_string())), 0..0);
}

fn greet_locally(
    path: &Path,
    purpose: Purpose,
    timeout: Duration,
) -> Result<(Welcome, Connection), GreetingError> {
    let mut stream = unix::connect(path, timeout)?;
    let welcome = greeting::greet(&mut stream, &Hello { purpose, token: None })??;
    Ok((welcome, Connection::Local(stream)))
}

impl RemoteAddress {
    /// The token and the certificates are read for each connection, so that they can be replaced.
    fn greet(
        &self,
        purpose: Purpose,
        timeout: Duration,
    ) -> Result<(Welcome, Connection), GreetingError> {
        let token = Some(self.read_token()?);
        let config = match &self.authority {
            Some(file) => trust_only(file).map_err(|error| {
                Refusal::permanent(format!("cannot use {}: {error}", file.display()))
            })?,
            None => bitstream_db::tls_with_system_roots(),
        };
        let name = ServerName::try_from(self.host.clone()).map_err(Refusal::permanent)?;
        let mut tls = ClientConnection::new(Arc::new(config), name).map_err(Refusal::permanent)?;
        let mut socket = DeadlineSocket::new(self.connect()?, timeout);
        let answer =
            greeting::greet(&mut Stream::new(&mut tls, &mut socket), &Hello { purpose, token });
        let welcome = answer.map_err(explain_tls_error)??;
        Ok((welcome, Connection::Remote(Box::new(tls), socket.socket)))
    }

    /// Tries each of the host's addresses. If none answers, the error is the first one's.
    fn connect(&self) -> io::Result<TcpStream> {
        let mut first_error = None;
        for address in (self.host.as_str(), self.port).to_socket_addrs()? {
            match TcpStream::connect_timeout(&address, CONNECT_TIMEOUT) {
                // Cloning moves the descriptor above 2, since the application may have closed its standard
                // streams.
                Ok(stream) => return stream.try_clone(),
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        Err(first_error.unwrap_or_else(|| io::Error::other("its name has no address")))
    }

    fn read_token(&self) -> Result<String, Refusal> {
        let text = match &self.token_file {
            Some(file) => {
                files::read_text(file, MAX_TOKEN_FILE_SIZE).map_err(Refusal::permanent)?
            }
            None => env::var(TOKEN_VARIABLE).map_err(|_| {
                Refusal::permanent(format!(
                    "it needs a token: give `token-file`, or set {TOKEN_VARIABLE}"
                ))
            })?,
        };
        let token: Token = text.parse().map_err(Refusal::permanent)?;
        Ok(token.reveal().to_owned())
    }
}

/// Gives the host and the port.
fn parse_url(text: &str) -> Option<(String, u16)> {
    let url = Url::parse(text).ok()?;
    if url.scheme() != "tls" || !url.username().is_empty() || url.path().len() > 1 {
        return None;
    }
    let host = url.host_str()?.trim_matches(['[', ']']);
    Some((host.to_owned(), url.port().unwrap_or(DEFAULT_PORT)))
}

/// Adds a remedy to an error about the daemon's certificate.
fn explain_tls_error(error: io::Error) -> GreetingError {
    match error.get_ref().and_then(|cause| cause.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(why)) => Refusal::permanent(format!(
            "its certificate is not trusted. One that is self-signed must be given as `ca`, name the \
             host in subjectAltName, and have basicConstraints=CA:FALSE ({why})"
        ))
        .into(),
        _ => error.into(),
    }
}

/// A TLS configuration that trusts only the certificates in a file.
fn trust_only(file: &Path) -> Result<ClientConfig, Box<dyn std::error::Error>> {
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_file_iter(file)? {
        roots.add(certificate?)?;
    }
    let builder = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    Ok(builder
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth())
}
