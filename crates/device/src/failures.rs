//! The commands that have just failed, which a device must remember for the sake of their followers.

use rustc_hash::FxHashSet;

use crate::command_id::CommandId;

/// Newest first. A follower may be among the commands that the device takes next, but in none after.
#[derive(Default)]
pub struct RecentFailures([FxHashSet<CommandId>; 2]);

impl RecentFailures {
    pub fn note(&mut self, ticket: CommandId) {
        self.0[0].insert(ticket);
    }

    /// Whether a command that follows `after` must fail too.
    pub fn doom(&self, after: Option<CommandId>) -> bool {
        after.is_some_and(|after| self.0.iter().any(|failed| failed.contains(&after)))
    }

    /// For each time that the device has taken its commands, and before it reads them.
    pub fn age(&mut self) {
        if self.0.iter().any(|failed| !failed.is_empty()) {
            self.0 = [FxHashSet::default(), std::mem::take(&mut self.0[0])];
        }
    }
}
