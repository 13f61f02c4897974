//! Who is at the other end of a connection.

use std::io;
use std::net::SocketAddr;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use almacl_protocol::grant::Grant;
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
    /// The grant through whose socket it has come.
    pub grantee: Option<Arc<Grantee>>,
}

/// The one user that all of a grant's clients are, whatever their user ids.
pub(crate) struct Grantee {
    pub user: String,
    pub grant: Grant,
    pub is_revoked: AtomicBool,
}

/// The kind of Unix socket through which a peer has come.
#[derive(Clone)]
pub(crate) enum Entrance {
    /// The usual socket of a daemon that has no other. Root and the daemon's own user are operators.
    Everybody,
    /// The usual socket of a daemon that has one for operators too.
    Users,
    Operators,
    Grant(Arc<Grantee>),
}

impl Grantee {
    pub(crate) fn new(grant: Grant) -> Self {
        // No user of the machine has a colon in their name.
        Self { user: format!("grant:{}", grant.shares[0]), grant, is_revoked: false.into() }
    }
}

impl Peer {
    /// Asks the kernel who has connected.
    pub(crate) fn local(socket: &UnixStream, entrance: &Entrance) -> io::Result<Self> {
        let credentials = getsockopt(socket, PeerCredentials)?;
        let uid = Uid::from_raw(credentials.uid());
        let is_operator = match entrance {
            Entrance::Everybody => uid.is_root() || uid == Uid::effective(),
            Entrance::Operators => true,
            Entrance::Users | Entrance::Grant(_) => false,
        };
        let (user, grantee) = match entrance {
            Entrance::Grant(grantee) => (grantee.user.clone(), Some(grantee.clone())),
            _ => (User::from_uid(uid).ok().flatten().map_or(uid.to_string(), |it| it.name), None),
        };
        let origin = format!("process {}", credentials.pid());
        Ok(Self { user, origin, is_operator, token: None, grantee })
    }

    pub(crate) fn remote(user: &str, address: SocketAddr, token: Digest) -> Self {
        let (user, origin) = (user.to_owned(), address.to_string());
        Self { user, origin, is_operator: false, token: Some(token), grantee: None }
    }
}
