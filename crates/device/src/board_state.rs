//! A board's state at one moment, as its operator sees it in `almacl top` and in the metrics.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub struct BoardState {
    pub is_lost: bool,
    pub regions: Vec<RegionState>,
    /// The number of commands that have not ended.
    pub queued: usize,
    /// The number of commands that have ended.
    pub ended: u64,
    pub loads: u64,
    pub buffers: usize,
    pub bytes_on_board: u64,
    /// The number of incidents of each kind.
    pub incidents: BTreeMap<String, u64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RegionState {
    /// `empty`, `loading`, `stuck`, `set-aside`, `idle` or `running`.
    pub state: String,
    pub image: Option<String>,
    /// The kernel of the launch that is running.
    pub kernel: Option<String>,
    /// The user whose launch is running.
    pub user: Option<String>,
}
