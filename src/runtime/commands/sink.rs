//! Collects what a device reports about one attempt at a command, until the attempt ends.

use std::cell::Cell;
use std::sync::Arc;

use almacl_device::{CommandId, CompletionSink, Notice, Outcome, StepCounts};

use super::kernel_output::KernelOutput;
use super::status::CommandStatus;
use super::task::Task;
use crate::runtime::callbacks::Notifier;

/// An attempt that has ended, with how far it got.
pub struct Attempt {
    pub id: CommandId,
    pub task: Arc<Task>,
    pub has_started: bool,
    pub steps: Option<StepCounts>,
}

/// Is told the end of each attempt.
pub trait AttemptListener: Send + Sync + 'static {
    /// Where incidents are reported.
    fn notifier(&self) -> &Arc<Notifier>;

    fn attempt_ended(self: &Arc<Self>, attempt: Attempt, outcome: Outcome);
}

pub struct CommandSink<L> {
    listener: Arc<L>,
    id: CommandId,
    status: Arc<CommandStatus>,
    task: Arc<Task>,
    has_started: Cell<bool>,
    steps: Cell<Option<StepCounts>>,
    printed: KernelOutput,
}

impl<L> CommandSink<L> {
    pub fn new(
        listener: Arc<L>,
        id: CommandId,
        status: Arc<CommandStatus>,
        task: Arc<Task>,
    ) -> Self {
        Self {
            listener,
            id,
            status,
            task,
            has_started: Cell::new(false),
            steps: Cell::new(None),
            printed: KernelOutput::default(),
        }
    }
}

impl<L: AttemptListener> CompletionSink for CommandSink<L> {
    fn is_observed(&self) -> bool {
        // A command buffer ends with its last step.
        self.status.is_observed && self.status.id == self.id
    }

    fn started(&self) {
        self.has_started.set(true);
        self.status.mark_running();
    }

    fn notice(&self, notice: Notice) {
        match notice {
            Notice::Incident(sentence) => {
                if let Some(tally) = self.task.tally() {
                    tally.note(&sentence);
                }
                self.listener.notifier().notify_later(sentence);
            }
            Notice::RanOn(place) => self.status.set_ran_on(place),
            Notice::Printed(text) => self.printed.append(text),
            Notice::Steps(counts) => {
                self.steps.set(Some(self.steps.get().map_or(counts, |it| it.merge(counts))));
            }
        }
    }

    fn ended(self: Box<Self>, outcome: Outcome) {
        let Self { listener, id, task, has_started, steps, printed, .. } = *self;
        printed.finish(&outcome);
        let attempt = Attempt { id, task, has_started: has_started.get(), steps: steps.get() };
        listener.attempt_ended(attempt, outcome);
    }
}
