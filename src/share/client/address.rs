//! Finding the daemon that a board's options name, and beginning a session with it.

use std::net::{TcpStream, ToSocketAddrs};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{env, io};

use bitstream_db::{Token, files};
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, ClientConnection, RootCertStore, Stream};
use url::Url;

use crate::boards::{Options, SpecError};
use crate::share::channel::{self, Channel, Side};
use crate::share::greeting::{self, ANSWER_PATIENCE, DeadlineSocket, Hello, Purpose, Welcome};
use crate::share::relay::Relay;

const TOKEN_VARIABLE: &str = "ALMACL_DAEMON_TOKEN";
const USUAL_PORT: u16 = 8421;
const CONNECT_PATIENCE: Duration = Duration::from_secs(5);

pub(super) enum Address {
    Local(PathBuf),
    Remote { host: String, port: u16, token_file: Option<PathBuf>, authority: Option<PathBuf> },
}

enum Line {
    Local(UnixStream),
    Remote(Box<ClientConnection>, TcpStream),
}

impl Address {
    pub(super) fn take_from(options: &mut Options) -> Result<Self, SpecError> {
        let socket = options.path("socket")?;
        let parse = |text: &str| {
            let url = Url::parse(text).ok().filter(|url| {
                url.scheme() == "tls"
                    && url.username().is_empty()
                    && url.path().len() <= 1
                    && socket.is_none()
            })?;
            Some((
                url.host_str()?.trim_matches(['[', ']']).to_owned(),
                url.port().unwrap_or(USUAL_PORT),
            ))
        };
        Ok(
            match options.take(
                "url",
                "tls://HOST or tls://HOST:PORT, and no `socket` beside it",
                parse,
            )? {
                Some((host, port)) => Self::Remote {
                    host,
                    port,
                    token_file: options.path("token-file")?,
                    authority: options.path("ca")?,
                },
                None => Self::Local(socket.unwrap_or_else(crate::share::system_socket)),
            },
        )
    }

    pub(super) fn name(&self) -> String {
        match self {
            Self::Local(path) => path.display().to_string(),
            Self::Remote { host, port, .. } => format!("{host}:{port}"),
        }
    }

    pub(super) fn ask_about(&self, board: usize) -> io::Result<Welcome> {
        self.greet(Purpose::Describe { board }).map(|(welcome, _)| welcome)
    }

    /// A remote session needs its relay to be run.
    pub(super) fn attach(&self, board: usize) -> io::Result<(Welcome, Channel, Option<Relay>)> {
        Ok(match self.greet(Purpose::Attach { board })? {
            (welcome, Line::Local(socket)) => (
                welcome,
                Channel::open(&channel::receive_file(&socket)?, socket, Side::Client)?,
                None,
            ),
            (welcome, Line::Remote(tls, stream)) => {
                let (ours, channel) = Channel::pair()?;
                (welcome, ours, Some(Relay { channel, tls: (*tls).into(), stream }))
            }
        })
    }

    fn greet(&self, order: Purpose) -> io::Result<(Welcome, Line)> {
        let (host, port, token_file, authority) = match self {
            Self::Remote { host, port, token_file, authority } => {
                (host, *port, token_file, authority)
            }
            Self::Local(path) => {
                let mut stream = greeting::connect(path)?;
                return Ok((
                    greeting::greet(&mut stream, &Hello { order, token: None })?,
                    Line::Local(stream.socket),
                ));
            }
        };
        let token = Some(read_token(token_file.as_deref())?);
        let config = authority
            .as_deref()
            .map_or_else(|| Ok(bitstream_db::tls_with_system_roots()), trusting)?;
        let name = ServerName::try_from(host.clone()).map_err(io::Error::other)?;
        let mut tls = ClientConnection::new(Arc::new(config), name).map_err(io::Error::other)?;
        let mut attempts = (host.as_str(), port)
            .to_socket_addrs()?
            .map(|address| TcpStream::connect_timeout(&address, CONNECT_PATIENCE));
        let first = attempts.next().ok_or_else(|| io::Error::other("its name has no address"))?;
        let stream =
            first.or_else(|error| attempts.find_map(Result::ok).ok_or(error))?.try_clone()?;
        let mut socket = DeadlineSocket::new(stream, ANSWER_PATIENCE);
        let welcome =
            greeting::greet(&mut Stream::new(&mut tls, &mut socket), &Hello { order, token })
                .map_err(advise)?;
        Ok((welcome, Line::Remote(tls.into(), socket.socket)))
    }
}

/// Adds the cure to a complaint about the daemon's certificate.
fn advise(error: io::Error) -> io::Error {
    match error.get_ref().and_then(|cause| cause.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(why)) => io::Error::other(format!(
            "its certificate is not trusted. One that is self-signed must be given as `ca`, name the \
             host in subjectAltName, and have basicConstraints=CA:FALSE ({why})"
        )),
        _ => error,
    }
}

fn read_token(file: Option<&Path>) -> io::Result<String> {
    let text = match (file, env::var(TOKEN_VARIABLE)) {
        (Some(file), _) => files::read_text(file, 16 << 10).map_err(io::Error::other)?,
        (None, Ok(text)) => text,
        (None, Err(_)) => {
            return Err(io::Error::other(format!(
                "it needs a token: give `token-file`, or set {TOKEN_VARIABLE}"
            )));
        }
    };
    Ok(text.parse::<Token>().map_err(io::Error::other)?.reveal().to_owned())
}

/// Only the certificates in this file.
fn trusting(file: &Path) -> io::Result<ClientConfig> {
    let (unusable, mut roots) = (
        |why: String| io::Error::other(format!("cannot use {}: {why}", file.display())),
        RootCertStore::empty(),
    );
    for certificate in
        CertificateDer::pem_file_iter(file).map_err(|error| unusable(error.to_string()))?
    {
        roots
            .add(certificate.map_err(|error| unusable(error.to_string()))?)
            .map_err(|error| unusable(error.to_string()))?;
    }
    let builder = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions();
    Ok(builder.map_err(io::Error::other)?.with_root_certificates(roots).with_no_client_auth())
}
