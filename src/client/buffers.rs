//! Where the bytes of each of the client's buffers are: in the daemon, saved in this process, or lost.
//!
//! The daemon takes any handle that it does not know for a new buffer of zeros. So once a session has
//! ended, no request may name a buffer that was written, until its saved copy has been written back.
//! That happens when a command next needs the buffer.

use std::ops::Range;

use almacl_device::{Fault, FaultKind, HostSpan, MemoryId, Placement, Transfer};
use rustc_hash::FxHashMap;

use super::work::MemoryUse;

#[derive(Default)]
pub(super) struct BufferTable {
    buffers: FxHashMap<MemoryId, Buffer>,
}

struct Buffer {
    size: u64,
    /// From the first byte that may have been written to the last. All other bytes are zero, so only
    /// this range is ever saved.
    written: Range<u64>,
    location: Location,
}

enum Location {
    /// A buffer that has never been written is always here, since any daemon can make it.
    Daemon,
    /// It is small, and the daemon is given these first bytes when a command needs it.
    Unmade(HostSpan),
    /// It is being read into this copy, because the daemon is about to stop.
    Saving(HostSpan),
    Saved {
        copy: HostSpan,
        /// Why it could not be written back, until a command has failed for that reason.
        restore_fault: Option<Fault>,
    },
    /// This copy is being written back.
    Restoring(HostSpan),
    /// Why its bytes are gone.
    Lost(String),
}

/// Whether a command can be sent, as far as its buffers go.
pub(super) enum Readiness {
    Ready,
    MustMake(MemoryId, HostSpan),
    MustRestore(MemoryId),
    /// One of its buffers is on its way to or from the daemon.
    MustWait,
    MustFail(Fault),
}

impl BufferTable {
    pub(super) fn add(&mut self, id: MemoryId, size: u64, contents: Option<HostSpan>) {
        let written = 0..contents.as_ref().map_or(0, HostSpan::size);
        let location = contents.map_or(Location::Daemon, Location::Unmade);
        self.buffers.insert(id, Buffer { size, written, location });
    }

    /// Records that a buffer's first bytes have been sent.
    pub(super) fn mark_made(&mut self, id: MemoryId) {
        if let Some(buffer) = self.buffers.get_mut(&id) {
            buffer.location = Location::Daemon;
        }
    }

    /// Takes those bytes back after the daemon has refused them, so that a later command can try again.
    pub(super) fn mark_unmade(&mut self, id: MemoryId, contents: HostSpan) {
        if let Some(buffer) = self.buffers.get_mut(&id) {
            buffer.location = Location::Unmade(contents);
        }
    }

    pub(super) fn remove(&mut self, id: MemoryId) {
        self.buffers.remove(&id);
    }

    pub(super) fn size_of(&self, id: MemoryId) -> Option<u64> {
        Some(self.buffers.get(&id)?.size)
    }

    pub(super) fn readiness(&mut self, uses: &[MemoryUse]) -> Readiness {
        let mut readiness = Readiness::Ready;
        for &MemoryUse { memory, .. } in uses {
            match self.buffers.get_mut(&memory).map(|buffer| &mut buffer.location) {
                None | Some(Location::Daemon) => {}
                Some(Location::Unmade(bytes)) => {
                    readiness = Readiness::MustMake(memory, bytes.clone());
                }
                Some(Location::Saving(_) | Location::Restoring(_)) => {
                    if matches!(readiness, Readiness::Ready) {
                        readiness = Readiness::MustWait;
                    }
                }
                Some(Location::Saved { restore_fault, .. }) => match restore_fault.take() {
                    Some(fault) => return Readiness::MustFail(fault),
                    None => readiness = Readiness::MustRestore(memory),
                },
                Some(Location::Lost(why)) => {
                    return Readiness::MustFail(Fault::new(FaultKind::MemoryLost(memory), why));
                }
            }
        }
        readiness
    }

    /// Records what a command that is being sent may write.
    pub(super) fn note_writes(&mut self, uses: &[MemoryUse]) {
        for MemoryUse { memory, written } in uses.iter().filter(|it| !it.written.is_empty()) {
            let Some(buffer) = self.buffers.get_mut(memory) else { continue };
            buffer.written = if buffer.written.is_empty() {
                written.clone()
            } else {
                buffer.written.start.min(written.start)..buffer.written.end.max(written.end)
            };
        }
    }

    /// Returns a read for each buffer whose bytes only the daemon has.
    pub(super) fn begin_saving(&mut self) -> Vec<(MemoryId, Transfer)> {
        let mut reads = Vec::new();
        for (&id, buffer) in &mut self.buffers {
            if buffer.written.is_empty() || !matches!(buffer.location, Location::Daemon) {
                continue;
            }
            let size = buffer.written.end - buffer.written.start;
            match HostSpan::zeroed(size) {
                Ok(copy) => {
                    let from = (id, Placement::at(buffer.written.start));
                    let to = (copy.clone(), Placement::at(0));
                    reads.push((id, Transfer::Read { from, to, extent: [size, 1, 1] }));
                    buffer.location = Location::Saving(copy);
                }
                Err(error) => buffer.location = Location::unsaved(error),
            }
        }
        reads
    }

    pub(super) fn finish_saving(&mut self, id: MemoryId, result: Result<(), Fault>) {
        if let Some(buffer) = self.buffers.get_mut(&id)
            && let Location::Saving(copy) = &buffer.location
        {
            buffer.location = match result {
                Ok(()) => Location::Saved { copy: copy.clone(), restore_fault: None },
                Err(fault) => Location::unsaved(fault),
            };
        }
    }

    /// Returns the write that gives a saved buffer back to the daemon.
    pub(super) fn begin_restoring(&mut self, id: MemoryId) -> Option<Transfer> {
        let buffer = self.buffers.get_mut(&id)?;
        let Location::Saved { copy, .. } = &buffer.location else { return None };
        let write = Transfer::Write {
            from: (copy.clone(), Placement::at(0)),
            to: (id, Placement::at(buffer.written.start)),
            extent: [copy.size(), 1, 1],
        };
        buffer.location = Location::Restoring(copy.clone());
        Some(write)
    }

    /// After a failure the copy is kept, so a later command can try again.
    pub(super) fn finish_restoring(&mut self, id: MemoryId, result: Result<(), Fault>) {
        let Some(buffer) = self.buffers.get_mut(&id) else { return };
        let Location::Restoring(copy) = &buffer.location else { return };
        buffer.location = match result {
            Ok(()) => Location::Daemon,
            Err(mut fault) => {
                // The daemon has lost only its half-written copy. The buffer itself lives on.
                if let FaultKind::MemoryLost(_) = fault.kind {
                    fault.kind = FaultKind::BoardLost;
                }
                let fault = fault.during("a buffer cannot be given back to the restarted daemon");
                Location::Saved { copy: copy.clone(), restore_fault: Some(fault) }
            }
        };
    }

    pub(super) fn mark_lost(&mut self, id: MemoryId, why: &str) {
        if let Some(buffer) = self.buffers.get_mut(&id) {
            buffer.location = Location::Lost(why.to_owned());
        }
    }

    /// Marks as lost every buffer whose bytes only the daemon had, and returns how many those are.
    pub(super) fn end_session(&mut self, why: &str) -> usize {
        let mut lost = 0;
        for buffer in self.buffers.values_mut() {
            match &mut buffer.location {
                Location::Daemon if buffer.written.is_empty() => {}
                Location::Daemon | Location::Saving(_) => {
                    buffer.location = Location::Lost(why.to_owned());
                    lost += 1;
                }
                Location::Saved { copy, .. } | Location::Restoring(copy) => {
                    buffer.location = Location::Saved { copy: copy.clone(), restore_fault: None };
                }
                Location::Unmade(_) | Location::Lost(_) => {}
            }
        }
        lost
    }
}

impl Location {
    fn unsaved(cause: impl std::fmt::Display) -> Self {
        Self::Lost(format!("a buffer could not be saved when the daemon restarted: {cause}"))
    }
}
