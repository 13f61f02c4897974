//! A command as a device receives it, and how the device reports on it.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use crate::command_id::CommandId;
use crate::fault::Fault;
use crate::notice::Notice;
use crate::share::{Priority, Share};

/// Work of the type `W`, with its place in the order of commands.
pub struct Command<W> {
    pub id: CommandId,
    /// The command's leader: an earlier command of the same device whose sink has not returned from
    /// `ended`. This command takes effect after its leader and ends after it. If the leader fails, this
    /// one ends with [`Fault::cancelled`], though it may have run.
    pub after: Option<CommandId>,
    /// Whether it must not even start before its leader has succeeded. That is asked only of a device that
    /// [looks further ahead](crate::Lookahead), and by a daemon of its boards. A companion keeps to it only for
    /// a leader that its driver refuses, since a failure of a running command spoils that driver's context.
    pub is_strict: bool,
    pub work: W,
    /// Whether the sink needs to know when the command ran.
    pub is_timed: bool,
    pub priority: Priority,
    /// The user to charge, on a device that several users share.
    pub share: Option<Arc<Share>>,
    pub sink: Box<dyn CompletionSink>,
}

impl<W> Command<W> {
    /// The same command with its work in another form, such as a device's own.
    pub fn map_work<V>(self, convert: impl FnOnce(W) -> V) -> Command<V> {
        let Self { id, after, is_strict, work, is_timed, priority, share, sink } = self;
        Command { id, after, is_strict, work: convert(work), is_timed, priority, share, sink }
    }
}

/// How a command ended. A success has the time during which the command ran, if that is known.
pub type Outcome = Result<Option<Range<Instant>>, Fault>;

/// Receives a device's reports on one command.
///
/// A device calls `ended` with none of its locks held, for one command at a time, and in the order in
/// which its commands ended. So `ended` may submit commands and free memory, but it must not wait for
/// the device, and it must not run the application's code. The other methods must not call the
/// device at all.
pub trait CompletionSink: Send {
    /// Whether anyone can ask after this very command. If not, and later commands follow it, its end may
    /// be reported as late as theirs.
    fn is_observed(&self) -> bool {
        true
    }

    fn started(&self) {}

    fn notice(&self, _notice: Notice) {}

    /// Called exactly once, when the device no longer touches the command's host memory.
    fn ended(self: Box<Self>, outcome: Outcome);
}
