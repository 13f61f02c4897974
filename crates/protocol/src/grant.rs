//! A grant: a socket of its own, whose clients are one user with fixed boards, weights and quotas.
//!
//! The socket is `almacl.sock` in a folder that has nothing else, so that a container can mount the folder.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub const SOCKET_NAME: &str = "almacl.sock";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant {
    /// The names of the shares that it takes up. A later grant with any of them ends this one. The first
    /// names the grant itself, its folder and its user.
    pub shares: Vec<String>,
    /// Its clients number these from 0, and see no other board.
    pub boards: Vec<GrantedBoard>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GrantedBoard {
    /// Its number among the daemon's boards.
    pub board: usize,
    pub weight: u32,
    pub quota: u64,
}

/// The folder that has a folder for each grant of the daemon with this operators' socket.
pub fn folder_of_grants(operator_socket: &Path) -> PathBuf {
    operator_socket.with_file_name("grants")
}
