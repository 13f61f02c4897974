//! What the daemon reports of itself, in `almacl top` and on its HTTP pages.

use almacl_device::BoardState;
use serde::{Deserialize, Serialize};

use crate::messages::Serial;

#[derive(Serialize, Deserialize)]
pub struct Status {
    pub boards: Vec<BoardStatus>,
    pub clients: Vec<ClientStatus>,
    pub builds: Vec<BuildStatus>,
    /// The number of sessions that were ended for breaking the protocol.
    pub clients_cut_off: u64,
    /// Why the daemon could not read its settings or its databases when it last tried.
    pub reload_error: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct BoardStatus {
    pub name: String,
    pub shell: String,
    pub memory_size: u64,
    pub celsius: Option<f64>,
    pub watts: Option<f64>,
    /// `None` if the board's thread is too busy to say.
    pub state: Option<BoardState>,
    pub users: Vec<UserStatus>,
}

#[derive(Serialize, Deserialize)]
pub struct UserStatus {
    pub name: String,
    pub weight: u32,
    /// The time for which the user's launches have held regions.
    pub seconds: f64,
    /// The size of the user's buffers, as it counts against the quota.
    pub bytes: u64,
    pub quota: u64,
}

#[derive(Serialize, Deserialize)]
pub struct ClientStatus {
    pub id: u64,
    pub user: String,
    /// The client's process, or its network address.
    pub peer: String,
    pub board: usize,
    pub queued: usize,
    pub launched: u64,
    /// The oldest few of its launches that have not ended.
    pub launches: Vec<LaunchStatus>,
}

#[derive(Serialize, Deserialize)]
pub struct LaunchStatus {
    pub id: Serial,
    pub kernel: String,
    pub is_running: bool,
}

/// The build of a compiled kernel's image, as one of the users who have asked for it sees it.
#[derive(Serialize, Deserialize)]
pub struct BuildStatus {
    pub user: String,
    pub kernel: String,
    /// For how long it has been running, or `None` while it waits its turn.
    pub seconds: Option<f64>,
}

impl Status {
    /// Removes all that tells who the other users are, or what they run.
    pub fn restrict_to(&mut self, user: &str) {
        self.clients.retain(|client| client.user == user);
        self.builds.retain(|build| build.user == user);
        self.reload_error = None;
        for board in &mut self.boards {
            board.users.retain(|other| other.name == user);
            for region in board.state.iter_mut().flat_map(|state| &mut state.regions) {
                // Even an idle region's image tells what somebody has just run.
                if region.user.as_deref() != Some(user) {
                    region.image = None;
                    region.kernel = None;
                    region.user = None;
                }
            }
        }
    }
}
