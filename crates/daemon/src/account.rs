//! One user's weight, memory and builds on one board.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use almacl::{BuildLimits, BuildQueue, Tenant};
use almacl_device::{Fault, FaultKind, HostSpan, MemoryId, Share};
use almacl_host::OutOfHostMemory;
use almacl_protocol::Buffer;
use almacl_protocol::grant::GrantedBoard;
use almacl_protocol::status::UserStatus;

use crate::board::Board;

pub const WEIGHTS: RangeInclusive<u32> = 1..=1000;
/// What even the smallest buffer counts for, since the daemon keeps records of it.
const MIN_CHARGE: u64 = 4096;
const MIN_DEFAULT_QUOTA: u64 = 1 << 30;
const DEFAULT_BUILD_TIME: Duration = Duration::from_hours(12);
const DEFAULT_BUILD_MEMORY: u64 = 32 << 30;

/// What the operator allows each user.
#[derive(Default)]
pub struct UserLimits {
    pub weights: PerUser<u32>,
    pub quotas: PerUser<u64>,
    pub build_times: PerUser<Duration>,
    pub build_memories: PerUser<u64>,
}

/// One setting, by user name. Its value under `None` is for the users who are not named.
#[derive(Default)]
pub struct PerUser<T>(pub BTreeMap<Option<String>, T>);

/// All of a user's sessions on a board share one account.
pub(crate) struct Account {
    pub board: Arc<Board>,
    pub share: Arc<Share>,
    pub tenant: Arc<Tenant>,
    quota: u64,
    /// The sum of the user's charges.
    charged: AtomicU64,
}

/// Bytes that count against a quota until this is dropped.
pub(crate) struct Charge {
    account: Arc<Account>,
    bytes: AtomicU64,
}

/// A client's buffer on the board. It is freed when the client and every command that names it have let go.
pub(crate) struct Allocation {
    pub memory: MemoryId,
    /// The client's name for it.
    pub handle: u64,
    pub size: u64,
    charge: Charge,
}

impl<T: Copy> PerUser<T> {
    fn of(&self, user: &str) -> Option<T> {
        self.0.get(&Some(user.to_owned())).or(self.0.get(&None)).copied()
    }
}

impl Account {
    /// A grant's terms take the place of the user's weight and quota.
    pub(crate) fn new(
        board: Arc<Board>,
        user: &str,
        limits: &UserLimits,
        granted: Option<GrantedBoard>,
        builds: Arc<BuildQueue>,
    ) -> Self {
        let weight = granted.map(|it| it.weight).or(limits.weights.of(user)).unwrap_or(1);
        let default_quota = (2 * board.device().info().memory_size).max(MIN_DEFAULT_QUOTA);
        let build_limits = BuildLimits {
            time: limits.build_times.of(user).unwrap_or(DEFAULT_BUILD_TIME),
            memory: limits.build_memories.of(user).unwrap_or(DEFAULT_BUILD_MEMORY),
        };
        Self {
            quota: granted.map(|it| it.quota).or(limits.quotas.of(user)).unwrap_or(default_quota),
            share: Arc::new(Share::new(user.to_owned(), weight)),
            tenant: Arc::new(Tenant { name: user.to_owned(), build_limits, builds }),
            charged: AtomicU64::new(0),
            board,
        }
    }

    /// `what` names the thing that takes the bytes, for the fault.
    pub(crate) fn charge(
        self: &Arc<Self>,
        bytes: u64,
        what: fmt::Arguments,
    ) -> Result<Charge, Fault> {
        let add = |charged: u64| charged.checked_add(bytes).filter(|&total| total <= self.quota);
        if let Err(charged) = self.charged.fetch_update(Relaxed, Relaxed, add) {
            let why = format!(
                "{what} would pass the quota of {}, who has {charged} of {} bytes",
                self.share.user, self.quota
            );
            return Err(Fault::new(FaultKind::DeviceMemory, why));
        }
        Ok(Charge { account: self.clone(), bytes: bytes.into() })
    }

    /// Makes a buffer of zeros, or a small one with a copy of `contents`.
    pub(crate) fn allocate(
        self: &Arc<Self>,
        Buffer { handle, size }: Buffer,
        contents: Option<&HostSpan>,
    ) -> Result<Allocation, Fault> {
        let charge = self.charge(size.max(MIN_CHARGE), format_args!("a buffer of {size} bytes"))?;
        let no_host_copy = || Err(Fault::bug("a client's buffer has no copy here".to_owned()));
        let device = self.board.device();
        let memory = match contents {
            Some(contents) => device.allocate_with(contents).ok_or(OutOfHostMemory(size))?,
            None => device.allocate(size, &no_host_copy),
        };
        Ok(Allocation { memory, handle, size, charge })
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
        let refund = self.charge.bytes.swap(MIN_CHARGE, Relaxed) - MIN_CHARGE;
        self.charge.account.charged.fetch_sub(refund, Relaxed);
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        self.charge.account.board.device().free(self.memory);
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.account.charged.fetch_sub(*self.bytes.get_mut(), Relaxed);
    }
}
