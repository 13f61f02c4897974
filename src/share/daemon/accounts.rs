//! Each user's weight and memory on each board.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use almacl_device::{Device, Fault, FaultKind, MemoryId, Share};

use crate::fabric::Fabric;
use crate::share::status::UserStatus;

/// What a buffer counts as at least, for the daemon's own records of it.
const LEAST_CHARGE: u64 = 4096;
const LEAST_DEFAULT_QUOTA: u64 = 1 << 30;

/// By user's name.
#[derive(Default)]
pub struct UserLimits {
    pub weights: BTreeMap<String, u32>,
    pub quotas: BTreeMap<String, u64>,
    pub usual_quota: Option<u64>,
}

pub(super) struct Account {
    pub fabric: Arc<Fabric>,
    pub share: Arc<Share>,
    quota: u64,
    charged: AtomicU64,
}

/// Memory that is freed once its client and every command that names it are done with it.
pub(super) struct Allocation {
    account: Arc<Account>,
    pub memory: MemoryId,
    pub size: u64,
}

impl Account {
    pub(super) fn new(fabric: Arc<Fabric>, user: &str, terms: &UserLimits) -> Self {
        let quota = terms.quotas.get(user).copied().or(terms.usual_quota);
        Self {
            quota: quota.unwrap_or((2 * fabric.info().memory_size).max(LEAST_DEFAULT_QUOTA)),
            share: Arc::new(Share::new(
                user.to_owned(),
                terms.weights.get(user).copied().unwrap_or(1),
            )),
            charged: AtomicU64::new(0),
            fabric,
        }
    }

    pub(super) fn hold(self: &Arc<Self>, size: u64) -> Result<Arc<Allocation>, Fault> {
        let charge = |charged: u64| {
            charged.checked_add(size.max(LEAST_CHARGE)).filter(|&total| total <= self.quota)
        };
        match self.charged.fetch_update(Relaxed, Relaxed, charge) {
            Ok(_) => Ok(Arc::new(Allocation {
                account: self.clone(),
                memory: self.fabric.new_memory(size),
                size,
            })),
            Err(charged) => Err(Fault::new(
                FaultKind::DeviceMemory,
                format!(
                    "a buffer of {size} bytes would pass the quota of {}, who has {charged} of {} bytes",
                    self.share.user, self.quota
                ),
            )),
        }
    }

    pub(super) fn status(&self) -> UserStatus {
        let Share { user, weight, .. } = &*self.share;
        UserStatus {
            name: user.clone(),
            weight: *weight,
            seconds: self.share.total().as_secs_f64(),
            bytes: self.charged.load(Relaxed),
            quota: self.quota,
        }
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        self.account.fabric.free(self.memory);
        self.account.charged.fetch_sub(self.size.max(LEAST_CHARGE), Relaxed);
    }
}
