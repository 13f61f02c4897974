//! Taking connections, on a Unix socket and over TLS.

use std::collections::HashMap;
use std::net::{TcpListener, TcpStream};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, thread};

use almacl_host::guest;
use nix::sys::socket::getsockopt;
use nix::sys::socket::sockopt::PeerCredentials;
use nix::unistd::{Uid, User};
use parking_lot::Mutex;
use rustls::{ServerConfig, ServerConnection, Stream};

use super::{Daemon, Peer};
use crate::share::channel::{self, Channel, Side};
use crate::share::greeting::{self, ANSWER_PATIENCE, DeadlineSocket, Hello, MAX_HELLO, Purpose};
use crate::share::relay::Relay;

const HELLO_PATIENCE: Duration = Duration::from_secs(5);
/// Connections that have no session yet: from one user or address, and in all at one door.
const MAX_STRANGERS_ALIKE: usize = 64;
const MAX_STRANGERS: usize = 512;

/// Gives the user whom a token stands for.
type Authority = dyn Fn(&str) -> Option<String> + Send + Sync;

#[derive(Clone, Default)]
struct HandshakeLimiter(Arc<Mutex<HashMap<String, usize>>>);

/// A place there, until this is dropped.
struct Permit(HandshakeLimiter, String);

impl HandshakeLimiter {
    fn enter(&self, origin: String) -> Option<Permit> {
        let mut counts = self.0.lock();
        let has_room = counts.values().sum::<usize>() < MAX_STRANGERS
            && counts.get(&origin).is_none_or(|&count| count < MAX_STRANGERS_ALIKE);
        has_room
            .then(|| *counts.entry(origin.clone()).or_default() += 1)
            .map(|()| Permit(self.clone(), origin))
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut counts = self.0.0.lock();
        counts.entry(self.1.clone()).and_modify(|count| *count -= 1);
        counts.retain(|_, count| *count > 0);
    }
}

/// Gives each connection a thread. `accept` returns it with its origin.
fn answer_door<S: Send + 'static>(
    accept: impl Fn() -> io::Result<(S, String)>,
    visit: impl Fn(S, Permit) -> io::Result<()> + Clone + Send + 'static,
) -> ! {
    let limiter = HandshakeLimiter::default();
    loop {
        let spawned = accept().and_then(|(stream, origin)| {
            let Some(permit) = limiter.enter(origin.clone()) else { return Ok(()) };
            let visit = visit.clone();
            let serve = move || {
                visit(stream, permit).inspect_err(|error| {
                    log::warn!("a connection from {origin} has failed: {error}")
                })
            };
            guest::spawn("client", serve).map(drop)
        });
        // Out of descriptors or threads, most likely, until some client leaves.
        if let Err(error) = spawned {
            log::warn!("cannot take a connection: {error}");
            thread::sleep(Duration::from_millis(100));
        }
    }
}

impl Daemon {
    pub fn serve_locally(self: Arc<Self>, listener: &UnixListener) -> ! {
        let accept = || {
            let (stream, _) = listener.accept()?;
            let uid = getsockopt(&stream, PeerCredentials)?.uid();
            Ok((stream, format!("uid {uid}")))
        };
        answer_door(accept, move |stream, permit| self.visit_locally(stream, permit))
    }

    pub fn serve_remotely(
        self: Arc<Self>,
        listener: &TcpListener,
        tls: Arc<ServerConfig>,
        authority: Arc<Authority>,
    ) -> ! {
        let accept =
            || listener.accept().map(|(stream, address)| (stream, address.ip().to_string()));
        answer_door(accept, move |stream, permit| {
            self.visit_remotely(stream, permit, tls.clone(), &*authority)
        })
    }

    fn visit_locally(&self, socket: UnixStream, permit: Permit) -> io::Result<()> {
        let peer = getsockopt(&socket, PeerCredentials)?;
        let uid = Uid::from_raw(peer.uid());
        let user = User::from_uid(uid).ok().flatten().map_or(uid.to_string(), |user| user.name);
        let visitor = Peer {
            user,
            peer: format!("process {}", peer.pid()),
            is_operator: uid.is_root() || uid == Uid::effective(),
        };
        let mut stream = DeadlineSocket::new(socket, HELLO_PATIENCE);
        let hello = hear(&mut stream)?;
        stream.deadline = Instant::now() + ANSWER_PATIENCE;
        let board = match hello.order {
            Purpose::Attach { board } => board,
            Purpose::Describe { board } => {
                return greeting::send(&mut stream, &self.describe(board));
            }
            Purpose::Status => return greeting::send(&mut stream, &Ok::<_, ()>(self.status())),
            Purpose::Abort { client, launch } => {
                return greeting::send(&mut stream, &self.abort(&visitor, client, launch));
            }
        };
        let memory = Channel::new_memory()?;
        let admitted = self.admit(
            &visitor,
            board,
            Channel::open(&memory, stream.socket.try_clone()?, Side::Daemon)?,
        );
        greeting::send(&mut stream, &admitted.as_ref().map(|(_, welcome)| welcome))?;
        let (admission, _) = admitted.map_err(io::Error::other)?;
        channel::send_file(&stream.socket, &memory)?;
        drop((permit, stream, memory));
        admission.serve();
        Ok(())
    }

    fn visit_remotely(
        &self,
        socket: TcpStream,
        permit: Permit,
        config: Arc<ServerConfig>,
        authority: &Authority,
    ) -> io::Result<()> {
        let (peer, mut tls) = (
            socket.peer_addr()?.to_string(),
            ServerConnection::new(config).map_err(io::Error::other)?,
        );
        let mut socket = DeadlineSocket::new(socket, HELLO_PATIENCE);
        let Hello { order, token } = hear(&mut Stream::new(&mut tls, &mut socket))?;
        socket.deadline = Instant::now() + ANSWER_PATIENCE;
        let mut ours = None;
        let admitted = match (token.as_deref().and_then(authority), order) {
            (None, _) => Err("the daemon does not know that token".to_owned()),
            (Some(_), Purpose::Describe { board }) => {
                return greeting::send(
                    &mut Stream::new(&mut tls, &mut socket),
                    &self.describe(board),
                );
            }
            (Some(user), Purpose::Attach { board }) => {
                let (client, daemon) = Channel::pair()?;
                ours = Some(client);
                self.admit(&Peer { user, peer, is_operator: false }, board, daemon)
            }
            _ => Err("that order is taken only on the daemon's own machine".to_owned()),
        };
        greeting::send(
            &mut Stream::new(&mut tls, &mut socket),
            &admitted.as_ref().map(|(_, welcome)| welcome),
        )?;
        let ((admission, _), Some(channel)) = (admitted.map_err(io::Error::other)?, ours) else {
            return Ok(());
        };
        drop(permit);
        let relay = Relay { channel, tls: tls.into(), stream: socket.socket };
        let id = admission.session.id;
        let explain = move |_: &Channel, why: String| {
            if why != Channel::GONE {
                log::warn!("the connection of client {id} has failed: {why}");
            }
        };
        guest::spawn("relay", move || relay.run(explain))?;
        admission.serve();
        Ok(())
    }
}

/// A client that cannot be understood is told why.
fn hear(stream: &mut (impl io::Read + io::Write)) -> io::Result<Hello> {
    greeting::receive(stream, MAX_HELLO, ["client", "daemon"])
        .inspect_err(|error| drop(greeting::send(stream, &Err::<(), _>(error.to_string()))))
}
