//! The report that a command has ended, on its way from a device's outbox to the command's sink.

use almacl_host::sync::Delivery;

use crate::command::{CompletionSink, Outcome};
use crate::command_id::CommandId;

pub struct Completion {
    pub id: CommandId,
    pub sink: Box<dyn CompletionSink>,
    pub outcome: Outcome,
}

/// The message that a device gets once the sink of a failed command has returned. All the followers of
/// that command were posted before it, so the device now calls
/// [`PendingCommands::forget_failure`](crate::PendingCommands::forget_failure).
pub struct FailureReported(pub CommandId);

impl<M: From<FailureReported>> Delivery<M> for Completion {
    fn deliver(self) -> Option<M> {
        let has_failed = self.outcome.is_err();
        self.sink.ended(self.outcome);
        has_failed.then(|| FailureReported(self.id).into())
    }
}
