//! One user's weight and memory on one board.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use almacl_device::{Fault, FaultKind, MemoryId, Share};
use almacl_protocol::status::UserStatus;

use crate::board::Board;

/// What even the smallest buffer counts for, since the daemon keeps records of it.
const MIN_CHARGE: u64 = 4096;
const MIN_DEFAULT_QUOTA: u64 = 1 << 30;

/// The operator's weights and quotas, by user name.
#[derive(Default)]
pub struct UserLimits {
    pub weights: BTreeMap<String, u32>,
    pub quotas: BTreeMap<String, u64>,
    /// For the users who are not in `quotas`.
    pub default_quota: Option<u64>,
}

/// All of a user's sessions on a board share one account.
pub(crate) struct Account {
    pub board: Arc<Board>,
    pub share: Arc<Share>,
    quota: u64,
    /// The sum of the charges of the user's allocations.
    charged: AtomicU64,
}

/// A client's buffer on the board. It is freed when the client and every command that names it have let go.
pub(crate) struct Allocation {
    account: Arc<Account>,
    pub memory: MemoryId,
    /// The client's name for it.
    pub handle: u64,
    pub size: u64,
    /// What it counts for against the quota.
    charge: AtomicU64,
}

impl Account {
    pub(crate) fn new(board: Arc<Board>, user: &str, limits: &UserLimits) -> Self {
        let quota = limits.quotas.get(user).copied().or(limits.default_quota);
        let weight = limits.weights.get(user).copied().unwrap_or(1);
        Self {
            quota: quota.unwrap_or((2 * board.device().info().memory_size).max(MIN_DEFAULT_QUOTA)),
            share: Arc::new(Share::new(user.to_owned(), weight)),
            charged: AtomicU64::new(0),
            board,
        }
    }

    pub(crate) fn allocate(self: &Arc<Self>, handle: u64, size: u64) -> Result<Allocation, Fault> {
        let charge = size.max(MIN_CHARGE);
        let add = |charged: u64| charged.checked_add(charge).filter(|&total| total <= self.quota);
        if let Err(charged) = self.charged.fetch_update(Relaxed, Relaxed, add) {
            let why = format!(
                "a buffer of {size} bytes would pass the quota of {}, who has {charged} of {} bytes",
                self.share.user, self.quota
            );
            return Err(Fault::new(FaultKind::DeviceMemory, why));
        }
        let no_host_copy = || Err(Fault::bug("a client's buffer has no copy here".to_owned()));
        let memory = self.board.device().allocate(size, &no_host_copy);
        Ok(Allocation { account: self.clone(), memory, handle, size, charge: charge.into() })
    }

    pub(crate) fn status(&self) -> UserStatus {
        UserStatus {
            name: self.share.user.clone(),
            weight: self.share.weight,
            seconds: self.share.total().as_secs_f64(),
            bytes: self.charged.load(Relaxed),
            quota: self.quota,
        }
    }
}

impl Allocation {
    /// Stops charging for bytes that the board has lost, so that the client has room to replace them.
    pub(crate) fn note_lost(&self) {
        let refund = self.charge.swap(MIN_CHARGE, Relaxed) - MIN_CHARGE;
        self.account.charged.fetch_sub(refund, Relaxed);
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        self.account.board.device().free(self.memory);
        self.account.charged.fetch_sub(*self.charge.get_mut(), Relaxed);
    }
}
