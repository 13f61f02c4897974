//! Takes connections, on a Unix socket and over TLS, and answers their greetings.

use std::io::{self, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use almacl_host::guest;
use almacl_protocol::greeting::{self, ANSWER_TIMEOUT, Hello, Purpose, Refusal};
use almacl_protocol::{Channel, ChannelError, DeadlineSocket, Relay, Side, unix};
use anyhow::Context;
use bitstream_db::Digest;
use nix::sys::socket::getsockopt;
use nix::sys::socket::sockopt::PeerCredentials;
use rustls::{ServerConnection, Stream};

use crate::credentials::CurrentCredentials;
use crate::daemon::{Admission, Daemon};
use crate::grants::Grants;
use crate::handshakes::{HandshakeLimiter, Permit};
use crate::peer::{Entrance, Grantee, Peer};

/// How long a client may take over its greeting.
const HELLO_TIMEOUT: Duration = Duration::from_secs(5);
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);

/// Starts a thread that takes a Unix socket's connections, until the socket is shut down. Only the
/// operators' socket has `grants`.
pub(crate) fn serve_locally(
    listener: UnixListener,
    entrance: Entrance,
    daemon: Arc<Daemon>,
    grants: Option<Arc<Grants>>,
) -> io::Result<()> {
    let limiter = Arc::new(HandshakeLimiter::default());
    let accept = move || {
        let (socket, _) = listener.accept()?;
        let origin = match &entrance {
            Entrance::Grant(grantee) => grantee.user.clone(),
            _ => format!("uid {}", getsockopt(&socket, PeerCredentials)?.uid()),
        };
        let (entrance, daemon, grants) = (entrance.clone(), daemon.clone(), grants.clone());
        let handler = move |permit| {
            let peer = Peer::local(&socket, &entrance)?;
            greet_locally(socket, peer, permit, &daemon, grants.as_deref())
        };
        limiter.submit(origin, Box::new(handler));
        Ok(())
    };
    guest::spawn("listener", move || accept_all(accept)).map(drop)
}

pub(crate) fn serve_grant(
    listener: UnixListener,
    grantee: Arc<Grantee>,
    daemon: Arc<Daemon>,
) -> io::Result<()> {
    serve_locally(listener, Entrance::Grant(grantee), daemon, None)
}

pub(crate) fn serve_remotely(
    listener: &TcpListener,
    daemon: &Arc<Daemon>,
    credentials: &Arc<CurrentCredentials>,
) {
    let limiter = Arc::new(HandshakeLimiter::default());
    accept_all(|| {
        let (socket, address) = listener.accept()?;
        let daemon = daemon.clone();
        let credentials = credentials.clone();
        let handler = move |permit| greet_remotely(socket, address, permit, &daemon, &credentials);
        limiter.submit(address.ip().to_string(), Box::new(handler));
        Ok(())
    })
}

fn accept_all(accept: impl Fn() -> io::Result<()>) {
    loop {
        match accept() {
            Ok(()) => {}
            // The socket has been shut down.
            Err(error) if error.kind() == io::ErrorKind::InvalidInput => return,
            // Most likely the daemon is out of file descriptors, until some client leaves.
            Err(error) => {
                log::warn!("cannot take a connection: {error}");
                thread::sleep(PAUSE_AFTER_ERROR);
            }
        }
    }
}

fn greet_locally(
    socket: UnixStream,
    peer: Peer,
    permit: Permit,
    daemon: &Daemon,
    grants: Option<&Grants>,
) -> io::Result<()> {
    let mut stream = DeadlineSocket::new(socket, HELLO_TIMEOUT);
    let hello = greeting::receive_hello(&mut stream)?;
    stream.time_left = ANSWER_TIMEOUT;
    let (board, pins) = match hello.purpose {
        Purpose::Attach { board, pins } => (board, pins),
        Purpose::Describe { board } => return describe(&mut stream, daemon, &peer, board),
        Purpose::Status => return greeting::answer(&mut stream, Ok(&daemon.status_for(&peer))),
        Purpose::Abort { client, launch } => {
            return greeting::answer(&mut stream, daemon.abort(&peer, client, launch).as_ref());
        }
        Purpose::Grant(grant) => {
            let grants =
                grants.context("the daemon takes that request only on the operators' socket");
            return match grants.and_then(|grants| grants.add(grant)) {
                Ok(()) => greeting::answer(&mut stream, Ok(&())),
                Err(error) => refuse(&mut stream, Refusal::permanent(format!("{error:#}"))),
            };
        }
    };
    let memory = match Channel::new_memory() {
        Ok(memory) => memory,
        Err(error) => {
            let why = format!("it cannot make a session's shared memory: {error}");
            return refuse(&mut stream, Refusal::permanent(why));
        }
    };
    let channel = Channel::open(&memory, &stream.socket, Side::Daemon)?;
    let admission = match daemon.admit(peer, board, pins, channel) {
        Ok(admission) => admission,
        Err(refusal) => return refuse(&mut stream, refusal),
    };
    greeting::answer(&mut stream, Ok(&admission.welcome))?;
    unix::send_file(&mut stream, &memory)?;
    drop((permit, stream, memory));
    admission.serve();
    Ok(())
}

fn greet_remotely(
    socket: TcpStream,
    address: SocketAddr,
    permit: Permit,
    daemon: &Daemon,
    credentials: &CurrentCredentials,
) -> io::Result<()> {
    let config = credentials.get().tls.clone();
    let config = config.ok_or_else(|| io::Error::other("there is no certificate"))?;
    let mut tls = ServerConnection::new(config).map_err(io::Error::other)?;
    let mut socket = DeadlineSocket::new(socket, HELLO_TIMEOUT);
    let Hello { purpose, token } =
        greeting::receive_hello(&mut Stream::new(&mut tls, &mut socket))?;
    socket.time_left = ANSWER_TIMEOUT;
    let mut stream = Stream::new(&mut tls, &mut socket);

    let unknown_token = || Refusal::permanent("the daemon does not know that token");
    let token = Digest::of(token.unwrap_or_default().as_bytes());
    let Some(user) = credentials.get().users.get(&token).cloned() else {
        return refuse(&mut stream, unknown_token());
    };
    let peer = Peer::remote(&user, address, token);
    let (board, pins) = match purpose {
        Purpose::Attach { board, pins } => (board, pins),
        Purpose::Describe { board } => return describe(&mut stream, daemon, &peer, board),
        Purpose::Status | Purpose::Abort { .. } | Purpose::Grant(_) => {
            let why = "the daemon takes that request only on its own machine";
            return refuse(&mut stream, Refusal::permanent(why));
        }
    };
    let (relays, sessions) = Channel::pair()?;
    let admission = match daemon.admit(peer, board, pins, sessions) {
        Ok(admission) => admission,
        Err(refusal) => return refuse(&mut stream, refusal),
    };
    // A reload that has just revoked the token may have looked at the sessions before this one was there.
    if credentials.get().users.get(&token) != Some(&user) {
        return refuse(&mut stream, unknown_token());
    }
    greeting::answer(&mut stream, Ok(&admission.welcome))?;
    drop(permit);
    serve_through(Relay::new(relays, tls.into(), socket.socket), admission)
}

fn serve_through(relay: Relay, admission: Admission) -> io::Result<()> {
    let id = admission.session.id;
    let log_failure = move |_: &Channel, error| {
        if let ChannelError::Broken(why) = error {
            log::warn!("the connection of client {id} has failed: {why}");
        }
    };
    guest::spawn("relay", move || relay.run(log_failure))?;
    admission.serve();
    Ok(())
}

fn describe(stream: &mut impl Write, daemon: &Daemon, peer: &Peer, board: usize) -> io::Result<()> {
    let description = daemon.describe(peer, board);
    greeting::answer(stream, description.as_ref().map(|description| &description.welcome))
}

/// Tells the client why it is refused. A lasting reason is also returned as an error, for the log.
fn refuse(stream: &mut impl Write, refusal: Refusal) -> io::Result<()> {
    greeting::answer::<()>(stream, Err(&refusal))?;
    if refusal.is_temporary { Ok(()) } else { Err(io::Error::other(refusal)) }
}
