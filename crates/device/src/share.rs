//! Whose a command is, and how urgent.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

/// Use of a board counts half as much after this long.
const HALF_LIFE: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Priority {
    Low,
    #[default]
    Medium,
    High,
}

/// One user's use of one board.
pub struct Share {
    pub user: String,
    pub weight: u32,
    account: Mutex<Account>,
}

struct Account {
    total: Duration,
    /// The user's recent use of the board in seconds, as of `then`.
    recent: f64,
    then: Instant,
}

impl Share {
    pub fn new(user: String, weight: u32) -> Self {
        Self {
            user,
            weight,
            account: Mutex::new(Account {
                total: Duration::ZERO,
                recent: 0.0,
                then: Instant::now(),
            }),
        }
    }

    pub fn charge(&self, time: Duration, now: Instant) {
        let mut account = self.account.lock();
        *account = Account {
            total: account.total + time,
            recent: account.recent_at(now) + time.as_secs_f64(),
            then: now,
        };
    }

    /// The user's recent use divided by their weight, in nanoseconds. The user with the lowest is served
    /// first.
    pub fn standing(&self, now: Instant) -> i64 {
        (self.account.lock().recent_at(now) * 1e9 / f64::from(self.weight)) as i64
    }

    pub fn total(&self) -> Duration {
        self.account.lock().total
    }
}

impl Account {
    fn recent_at(&self, now: Instant) -> f64 {
        self.recent * (-(now - self.then).div_duration_f64(HALF_LIFE)).exp2()
    }
}
