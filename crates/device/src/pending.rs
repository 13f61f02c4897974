//! The commands that a device has accepted and not yet ended, and the rule that a failure passes on.
//!
//! A command may follow another, its leader. When a leader fails, its followers are cancelled. A follower
//! can also arrive after its leader has failed, because its sender had not heard of that yet. So the table
//! remembers each failure until it is told that no such follower can come any more.

use std::ops::{Index, IndexMut};

use smallvec::SmallVec;

use crate::command::Outcome;
use crate::command_id::CommandId;
use crate::command_map::CommandMap;
use crate::fault::Fault;

/// `T` is what the table's owner keeps about each command.
pub struct PendingCommands<T, K = CommandId> {
    commands: CommandMap<Pending<T, K>, K>,
    failed: CommandMap<(), K>,
}

pub struct Pending<T, K = CommandId> {
    pub value: T,
    leader: Option<K>,
    followers: SmallVec<[K; 2]>,
    fault: Option<Box<Fault>>,
}

/// A command that has left the table.
pub struct Ended<T, K = CommandId> {
    pub value: T,
    pub outcome: Outcome,
    /// The commands that followed it, which now have no leader. If it failed, they have a fault too.
    /// The owner starts or removes each of them, in a loop, since a chain can be very long.
    pub followers: SmallVec<[K; 2]>,
}

impl<T, K: Copy> Pending<T, K> {
    /// The command that this one follows, for as long as that is in the table.
    pub fn leader(&self) -> Option<K> {
        self.leader
    }

    pub fn followers(&self) -> &[K] {
        &self.followers
    }

    /// The fault with which the command will end, whatever else becomes of it.
    pub fn fault(&self) -> Option<&Fault> {
        self.fault.as_deref()
    }

    /// Gives the command a fault to end with, unless it has one.
    pub fn fail(&mut self, fault: Fault) {
        if self.fault.is_none() {
            self.fault = Some(Box::new(fault));
        }
    }
}

impl<T, K> Default for PendingCommands<T, K> {
    fn default() -> Self {
        Self { commands: CommandMap::default(), failed: CommandMap::default() }
    }
}

impl<T, K: Copy + Into<u64>> PendingCommands<T, K> {
    /// Adds a command that follows `after`. If that has failed already, the command has a fault at once.
    pub fn insert(&mut self, id: K, after: Option<K>, value: T) -> &mut Pending<T, K> {
        let mut pending = Pending { value, leader: None, followers: SmallVec::new(), fault: None };
        if let Some(after) = after {
            if let Some(leader) = self.commands.get_mut(after) {
                leader.followers.push(id);
                pending.leader = Some(after);
            } else if self.failed.contains(after) {
                pending.fail(Fault::cancelled());
            }
        }
        self.commands.insert(id, pending)
    }

    pub fn get(&self, id: K) -> Option<&Pending<T, K>> {
        self.commands.get(id)
    }

    pub fn get_mut(&mut self, id: K) -> Option<&mut Pending<T, K>> {
        self.commands.get_mut(id)
    }

    pub fn len(&self) -> usize {
        self.commands.len()
    }

    pub fn is_empty(&self) -> bool {
        self.commands.is_empty()
    }

    /// Visits the commands in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (K, &Pending<T, K>)> {
        self.commands.iter()
    }

    /// The ids of all the commands, oldest first.
    pub fn ids(&self) -> Vec<K> {
        self.commands.sorted_keys()
    }

    /// Ends a command, with its own fault if it has one and otherwise with `outcome`. A device must not
    /// end a command that still has a leader.
    pub fn remove(&mut self, id: K, outcome: Outcome) -> Option<Ended<T, K>> {
        let Pending { value, followers, fault, .. } = self.commands.remove(id)?;
        let outcome = match fault {
            Some(fault) => Err(*fault),
            None => outcome,
        };
        if outcome.is_err() {
            self.failed.insert(id, ());
        }
        for &follower in &followers {
            if let Some(follower) = self.commands.get_mut(follower) {
                follower.leader = None;
                if outcome.is_err() {
                    follower.fail(Fault::cancelled());
                }
            }
        }
        Some(Ended { value, outcome, followers })
    }

    /// Removes every command, oldest first, and remembers each one as failed.
    pub fn drain(&mut self) -> Vec<(K, T)> {
        let mut drained = Vec::with_capacity(self.len());
        for id in self.ids() {
            if let Some(pending) = self.commands.remove(id) {
                self.failed.insert(id, ());
                drained.push((id, pending.value));
            }
        }
        drained
    }

    /// Forgets that a command has failed, because no more followers of it can arrive.
    pub fn forget_failure(&mut self, id: K) {
        self.failed.remove(id);
    }

    /// The number of failures that have not been forgotten.
    pub fn remembered_failures(&self) -> usize {
        self.failed.len()
    }
}

impl<T, K: Copy + Into<u64>> Index<K> for PendingCommands<T, K> {
    type Output = Pending<T, K>;

    fn index(&self, id: K) -> &Pending<T, K> {
        &self.commands[id]
    }
}

impl<T, K: Copy + Into<u64>> IndexMut<K> for PendingCommands<T, K> {
    fn index_mut(&mut self, id: K) -> &mut Pending<T, K> {
        &mut self.commands[id]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fault::FaultKind;

    type Table = PendingCommands<(), u64>;

    fn fault(kind: FaultKind) -> Fault {
        Fault::new(kind, "it is a test")
    }

    /// Removes a command whose work has succeeded, and gives the kind of fault that it ends with.
    fn succeed(table: &mut Table, id: u64) -> Option<FaultKind> {
        table.remove(id, Ok(None)).unwrap().outcome.err().map(|fault| fault.kind)
    }

    #[test]
    fn a_failure_passes_down_a_chain_and_leaves_other_commands_alone() {
        let mut table = Table::default();
        for (id, after) in [(1, None), (2, Some(1)), (3, Some(2)), (4, Some(1)), (5, None)] {
            table.insert(id, after, ());
        }
        table[4].fail(fault(FaultKind::BoardLost));
        assert_eq!(table[2].leader(), Some(1));

        let ended = table.remove(1, Err(fault(FaultKind::Failed))).unwrap();
        assert_eq!(ended.followers[..], [2, 4]);
        assert_eq!((table[2].leader(), table[3].leader()), (None, Some(2)));
        assert_eq!(succeed(&mut table, 2), Some(FaultKind::Cancelled));
        assert_eq!(succeed(&mut table, 3), Some(FaultKind::Cancelled));
        assert_eq!(succeed(&mut table, 4), Some(FaultKind::BoardLost));
        assert_eq!(succeed(&mut table, 5), None);
    }

    #[test]
    fn a_late_follower_is_cancelled_only_if_its_leader_failed() {
        let mut table = Table::default();
        table.insert(1, None, ());
        table.insert(2, None, ());
        succeed(&mut table, 1);
        table.remove(2, Err(fault(FaultKind::Failed)));
        assert_eq!(table.insert(3, Some(1), ()).fault(), None);
        assert_eq!(table.insert(4, Some(2), ()).fault(), Some(&Fault::cancelled()));

        assert_eq!(table.drain(), [(3, ()), (4, ())]);
        assert_eq!(table.insert(5, Some(3), ()).fault(), Some(&Fault::cancelled()));
        for id in 2..=4 {
            table.forget_failure(id);
        }
        assert_eq!(table.remembered_failures(), 0);
    }
}
