//! Who is at the other end of a connection.

use std::io;
use std::net::SocketAddr;
use std::os::unix::net::UnixStream;

use bitstream_db::Digest;
use nix::sys::socket::getsockopt;
use nix::sys::socket::sockopt::PeerCredentials;
use nix::unistd::{Uid, User};

#[derive(Clone)]
pub(crate) struct Peer {
    pub user: String,
    /// Its process, or its network address.
    pub origin: String,
    /// An operator sees every client, and may abort any.
    pub is_operator: bool,
    /// The hash of the token by which a remote peer was admitted.
    pub token: Option<Digest>,
}

impl Peer {
    /// Asks the kernel who has connected. Root and the daemon's own user are operators.
    pub(crate) fn local(socket: &UnixStream) -> io::Result<Self> {
        let credentials = getsockopt(socket, PeerCredentials)?;
        let uid = Uid::from_raw(credentials.uid());
        let user = match User::from_uid(uid) {
            Ok(Some(user)) => user.name,
            _ => uid.to_string(),
        };
        Ok(Self {
            user,
            origin: format!("process {}", credentials.pid()),
            is_operator: uid.is_root() || uid == Uid::effective(),
            token: None,
        })
    }

    pub(crate) fn remote(user: &str, address: SocketAddr, token: Digest) -> Self {
        let origin = address.to_string();
        Self { user: user.to_owned(), origin, is_operator: false, token: Some(token) }
    }
}
