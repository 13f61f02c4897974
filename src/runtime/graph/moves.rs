//! Bringing a command's bytes to where it needs them.

use std::sync::Arc;

use almacl_device::{
    Caller, Command, CommandId, CompletionSink, Fault, Outcome, Placement, Priority, Transfer,
};

use super::{Ending, Endings, settle};
use crate::runtime::Buffer;
use crate::runtime::event::EventId;
use crate::runtime::residency::Move;
use crate::runtime::task::Use;

/// Returns whether the bytes are where `command` needs them. If not, it is woken after their next move.
pub(super) fn gather(usage: &Use, command: EventId) -> Result<bool, Fault> {
    if usage.is_in_place() {
        return Ok(true);
    }
    let (buffer, storage) = (&usage.buffer, &usage.buffer.storage);
    let mut residency = storage.residency.lock();
    if !residency.is_moving() {
        let moves = if usage.needs_contents() {
            residency.moves_towards(usage.holder, &usage.range)
        } else {
            Vec::new()
        };
        if moves.is_empty() {
            return Ok(true);
        }
        let host = storage.host()?;
        residency.begin(&moves);
        for step in moves {
            let (placement, extent) =
                (Placement::at(step.range.start), [step.range.end - step.range.start, 1, 1]);
            let (host, device) =
                ((host.clone(), placement), (storage.on_device(step.device), placement));
            let transfer = match step.is_upload {
                true => Transfer::Write { from: host, to: device, extent },
                false => Transfer::Read { from: device, to: host, extent },
            };
            let backend = &buffer.context.devices[step.device].backend;
            let sink = Box::new(Moving { buffer: buffer.clone(), step });
            backend.transfer(Command {
                id: CommandId::issue(),
                after: None,
                work: transfer.into(),
                is_timed: false,
                priority: Priority::default(),
                share: None,
                sink,
            });
        }
    }
    residency.add_waiter(command);
    Ok(false)
}

struct Moving {
    buffer: Arc<Buffer>,
    step: Move,
}

impl CompletionSink for Moving {
    fn ended(self: Box<Self>, outcome: Outcome) {
        let context = self.buffer.context.clone();
        let (waiters, mut fault) =
            self.buffer.storage.residency.lock().end(&self.step, outcome.map(drop));
        drop(self);
        let mut endings = Endings::new();
        let mut graph = context.graph.lock();
        for id in waiters {
            let Some(node) = graph.nodes.get_mut(&id) else { continue };
            node.ahead -= 1;
            // The command that began the moves takes their fault. The others may not need those bytes.
            if let Some(fault) = fault.take()
                && let Some(task) = node.task.take()
            {
                endings.push_back(Ending {
                    event: node.event.clone(),
                    uses: task.uses,
                    outcome: Err(fault.into()),
                });
            }
            graph.advance(id, &mut endings);
        }
        context.unlock(graph, Caller::Driver);
        settle(endings);
    }
}
