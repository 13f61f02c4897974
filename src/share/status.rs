//! What the daemon tells its operator.

use serde::{Deserialize, Serialize};

use super::protocol::Serial;
use crate::fabric::Survey;

#[derive(Serialize, Deserialize)]
pub struct Status {
    pub boards: Vec<BoardStatus>,
    pub clients: Vec<ClientStatus>,
    /// Sessions that were ended for breaking the protocol.
    pub clients_cut_off: u64,
}

#[derive(Serialize, Deserialize)]
pub struct BoardStatus {
    pub name: String,
    pub celsius: Option<f64>,
    pub watts: Option<f64>,
    /// `None` if its manager is too busy to say.
    pub state: Option<Survey>,
    pub users: Vec<UserStatus>,
}

#[derive(Serialize, Deserialize)]
pub struct UserStatus {
    pub name: String,
    pub weight: u32,
    /// For which its launches have held regions.
    pub seconds: f64,
    pub bytes: u64,
    pub quota: u64,
}

#[derive(Serialize, Deserialize)]
pub struct ClientStatus {
    pub id: u64,
    pub user: String,
    /// Its process, or its address.
    pub peer: String,
    pub board: usize,
    pub queued: usize,
    pub launched: u64,
    /// The oldest of those that have not ended.
    pub launches: Vec<LaunchStatus>,
}

#[derive(Serialize, Deserialize)]
pub struct LaunchStatus {
    pub id: Serial,
    pub kernel: String,
    pub is_running: bool,
}
