//! One session with the daemon: the requests that have been sent, and the room that they hold in the arena.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use almacl_device::{
    CommandId, Fault, FaultKind, FreeSpace, HostSpan, MemoryId, Priority, Transfer,
};
use almacl_host::guest;
use almacl_kernels::Kernel;
use almacl_protocol::greeting::Welcome;
use almacl_protocol::{
    ARENA_SIZE, Action, Buffer, Channel, ChannelError, KernelHandle, MAX_PIECE, OUTPUT_BATCH,
    Request, Serial, WINDOW,
};
use rustc_hash::FxHashMap;

use super::buffers::BufferTable;
use super::clock::SessionClock;
use super::commands::{Entry, Origin};
use super::pieces::Piece;
use super::work::{CompiledLaunch, KernelDefinition, Work};
use super::{encoding, offers};
use crate::trace;

/// The part of the window that is kept for urgent commands and for housekeeping.
const RESERVED_REQUESTS: usize = 32;

pub(super) struct Session {
    channel: Arc<Channel>,
    pub phase: Phase,
    /// In the daemon's order, with a gap for each kernel that this release cannot take.
    kernels: Vec<Option<KnownKernel>>,
    /// The compiled kernels that the daemon has been told of, by program and then by kernel.
    programs: FxHashMap<u64, FxHashMap<u64, Definition>>,
    /// The notices with a kernel's output that have come since the last `OutputTaken`.
    output_notices: usize,
    piece_size: u64,
    clock: SessionClock,
    free_arena: FreeSpace,
    /// Requests that belong to no command, and that go before any that does.
    housekeeping: VecDeque<(Action, Unanswered)>,
    unanswered: FxHashMap<Serial, Unanswered>,
    next_serial: Serial,
}

/// How far the session has got with a restart of the daemon.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    Running,
    /// The daemon is about to stop. The requests that have been sent finish, and no new command is sent.
    Draining,
    /// The buffers are being read.
    Saving,
    /// The daemon has been told that it may stop.
    Saved,
}

struct KnownKernel {
    kernel: Arc<Kernel>,
    is_prefetched: bool,
}

/// How far the daemon has got with a compiled kernel.
enum Definition {
    Pending,
    Accepted,
    Refused(Fault),
}

#[derive(Default)]
struct Unanswered {
    /// `None` for housekeeping.
    command: Option<CommandId>,
    payload: Option<Payload>,
    /// The kernel that it defines.
    defines: Option<KernelHandle>,
    /// The buffer that it makes, with its bytes.
    makes: Option<(MemoryId, HostSpan)>,
}

/// A piece of a read or a write, and the room that it has in the arena.
struct Payload {
    piece: Piece,
    room: Range<u64>,
}

impl Payload {
    /// The bytes that the piece fills. Its room is rounded up from these.
    fn bytes(&self) -> Range<u64> {
        self.room.start..self.room.start + self.piece.size()
    }
}

/// What came of an attempt to send a command's next request.
pub(super) enum Sending {
    /// The window or the arena is full, or the daemon has yet to accept the kernel.
    Blocked,
    SentPart,
    SentAll,
    Refused(Fault),
}

impl Session {
    /// Serial numbers go on from the last session's, because a command may still name one of those as the
    /// request that it follows.
    pub(super) fn new(channel: Channel, welcome: Welcome, first_serial: Serial) -> Self {
        let known = |description| {
            Some(KnownKernel { kernel: offers::kernel_from(description)?, is_prefetched: false })
        };
        Self {
            channel: Arc::new(channel),
            phase: Phase::Running,
            kernels: welcome.kernels.unwrap_or_default().into_iter().map(known).collect(),
            programs: FxHashMap::default(),
            output_notices: 0,
            piece_size: welcome.piece_size.clamp(1, MAX_PIECE),
            clock: SessionClock::new(),
            free_arena: FreeSpace::new(0..ARENA_SIZE),
            housekeeping: VecDeque::new(),
            unanswered: FxHashMap::default(),
            next_serial: first_serial,
        }
    }

    pub(super) fn channel(&self) -> &Arc<Channel> {
        &self.channel
    }

    pub(super) fn next_serial(&self) -> Serial {
        self.next_serial
    }

    pub(super) fn has_unanswered(&self) -> bool {
        !self.unanswered.is_empty()
    }

    /// Whether the daemon has so many pieces of reads and writes that it needs no more for a while.
    pub(super) fn is_streaming(&self) -> bool {
        self.free_arena.free_bytes() < ARENA_SIZE / 4
    }

    pub(super) fn queue_housekeeping(&mut self, action: Action) {
        self.housekeeping.push_back((action, Unanswered::default()));
    }

    pub(super) fn prefetch(&mut self, kernel: &Kernel) {
        if let Some(index) = self.index_of(kernel)
            && let Some(known) = &mut self.kernels[index]
            && !known.is_prefetched
        {
            known.is_prefetched = true;
            self.queue_housekeeping(Action::Prefetch { kernel: index as u32 });
        }
    }

    /// Tells the daemon of a compiled kernel, unless this session has done so.
    pub(super) fn define(&mut self, definition: &KernelDefinition) {
        let KernelDefinition { handle, binary, pins, .. } = definition;
        let kernels = self.programs.entry(handle.program).or_default();
        if kernels.contains_key(&handle.kernel) {
            return;
        }
        kernels.insert(handle.kernel, Definition::Pending);
        let action =
            Action::DefineKernel { kernel: *handle, binary: binary.clone(), pins: pins.clone() };
        let (parts, last) = almacl_protocol::split(action);
        for part in parts {
            self.queue_housekeeping(part);
        }
        let record = Unanswered { defines: Some(*handle), ..Unanswered::default() };
        self.housekeeping.push_back((last, record));
    }

    pub(super) fn free_program(&mut self, program: u64) {
        if self.programs.remove(&program).is_some() {
            self.queue_housekeeping(Action::FreeProgram { program });
        }
    }

    /// Counts a notice with a kernel's output, and in time asks the daemon for more.
    pub(super) fn note_output(&mut self) -> Result<(), ChannelError> {
        self.output_notices = (self.output_notices + 1) % OUTPUT_BATCH;
        if self.output_notices == 0 {
            self.channel.send(&self.plain_request(Action::OutputTaken), 0..0)?;
            self.channel.notify();
        }
        Ok(())
    }

    pub(super) fn send_housekeeping(&mut self) -> Result<(), ChannelError> {
        while self.unanswered.len() < WINDOW
            && let Some((action, record)) = self.housekeeping.pop_front()
        {
            self.send(&self.plain_request(action), record, 0..0)?;
        }
        Ok(())
    }

    /// Gives the daemon a small buffer for a command of this priority. Returns false if that must wait.
    pub(super) fn make(
        &mut self,
        memory: MemoryId,
        contents: HostSpan,
        priority: Priority,
    ) -> Result<bool, ChannelError> {
        let size = contents.size();
        if self.unanswered.len() + reserve_beside(priority) >= WINDOW {
            return Ok(false);
        }
        let Some(room) = self.free_arena.take(size) else { return Ok(false) };
        let payload = Payload { piece: Piece::after(0, [size, 1, 1], size), room };
        let bytes = payload.bytes();
        self.channel.arena().view_mut(bytes.clone()).copy_from(contents.view(0..size));
        let action = Action::Make { buffer: Buffer { handle: memory.0, size }, at: bytes.start };
        let record = Unanswered {
            payload: Some(payload),
            makes: Some((memory, contents)),
            ..Unanswered::default()
        };
        self.send(&self.plain_request(action), record, bytes)?;
        Ok(true)
    }

    /// Sends a command's next request, and records that in the command's progress.
    pub(super) fn send_command(
        &mut self,
        id: CommandId,
        entry: &mut Entry,
        buffers: &BufferTable,
    ) -> Result<Sending, ChannelError> {
        let reserve = reserve_beside(entry.priority);
        if self.unanswered.len() + reserve >= WINDOW {
            return Ok(Sending::Blocked);
        }
        let mut payload = None;
        let mut outgoing = 0..0;
        let mut is_last = true;
        let action = match &entry.work {
            Work::Launch(launch) => match self.index_of(&launch.kernel) {
                Some(index) => encoding::launch(launch, index as u32, buffers),
                None => {
                    let name = &launch.kernel.description.name;
                    Err(Fault::new(
                        FaultKind::NoBitstream,
                        format!("the daemon no longer offers {name}"),
                    ))
                }
            },
            Work::Compiled(launch) => match self.lead_up_to(launch, buffers, reserve)? {
                Some(action) => action,
                None => return Ok(Sending::Blocked),
            },
            Work::Transfer(transfer) => {
                let extent = transfer.extent();
                let uses_arena = entry.work.arena_bytes().is_some();
                let cut = if uses_arena { Piece::tapered_after } else { Piece::after };
                let piece = cut(entry.progress.sent_bytes, extent, self.piece_size);
                let mut at = 0;
                if uses_arena {
                    let Some(room) = self.free_arena.take(piece.size()) else {
                        return Ok(Sending::Blocked);
                    };
                    at = room.start;
                    payload = Some(Payload { piece, room });
                }
                if let Transfer::Write { from: (host, block), .. } = &**transfer {
                    outgoing = at..at + piece.size();
                    let packed = self.channel.arena().view_mut(outgoing.clone());
                    guest::touch_application(|| piece.pack(host, *block, packed));
                }
                entry.progress.sent_bytes += piece.size();
                is_last = entry.progress.sent_bytes == extent.iter().product::<u64>();
                encoding::transfer(transfer, piece, at, buffers)
            }
        };
        let action = match action {
            Ok(action) => action,
            Err(fault) => {
                if let Some(payload) = payload {
                    self.free_arena.give_back(payload.room);
                }
                return Ok(Sending::Refused(fault));
            }
        };

        let is_traced = trace::is_on() && matches!(entry.origin, Origin::Runtime(_));
        let request = Request {
            serial: self.next_serial,
            after: entry.progress.last_request.replace(self.next_serial),
            is_strict: entry.is_strict,
            priority: entry.priority,
            is_timed: entry.is_timed || is_traced,
            action,
        };
        entry.progress.unanswered += 1;
        if request.is_timed {
            entry.progress.earliest_start.get_or_insert_with(Instant::now);
        }
        let record = Unanswered { command: Some(id), payload, ..Unanswered::default() };
        self.send(&request, record, outgoing)?;
        Ok(if is_last { Sending::SentAll } else { Sending::SentPart })
    }

    /// The command to which an unanswered request belongs, or `None` if it is housekeeping.
    pub(super) fn command_of(&self, serial: Serial) -> Result<Option<CommandId>, ChannelError> {
        match self.unanswered.get(&serial) {
            Some(request) => Ok(request.command),
            None => Err(ChannelError::broken("it has answered a request that was not made")),
        }
    }

    /// Takes the daemon's answer to a request, and records it in the progress of the request's command.
    /// Returns the buffer that the request has failed to make, if it has, with its bytes.
    pub(super) fn finish_request(
        &mut self,
        serial: Serial,
        entry: Option<&mut Entry>,
        result: Result<Option<[u64; 2]>, Fault>,
    ) -> Option<(MemoryId, HostSpan)> {
        let Unanswered { payload, defines, makes, .. } =
            self.unanswered.remove(&serial).unwrap_or_default();
        let unmade = makes.filter(|_| result.is_err());
        if let Some(KernelHandle { program, kernel }) = defines
            && let Some(kernels) = self.programs.get_mut(&program)
        {
            kernels.insert(
                kernel,
                result.clone().map_or_else(Definition::Refused, |_| Definition::Accepted),
            );
        }
        if let Some(Entry { work, progress, .. }) = entry {
            progress.unanswered -= 1;
            match result {
                Ok(times) => {
                    progress.may_have_written = true;
                    if let Some(payload) = &payload
                        && let Some(Transfer::Read { to: (host, block), .. }) = work.as_transfer()
                    {
                        let packed = self.channel.arena().view(payload.bytes());
                        guest::touch_application(|| payload.piece.unpack(packed, host, *block));
                    }
                    if let (Some(times), Some(earliest)) = (times, progress.earliest_start) {
                        let ran = self.clock.convert(times, earliest);
                        progress.ran.get_or_insert(ran.clone()).end = ran.end;
                    }
                }
                Err(fault) => {
                    progress.fault.get_or_insert(fault);
                }
            }
        }
        if let Some(payload) = payload {
            self.free_arena.give_back(payload.room);
        }
        unmade
    }

    /// Sends all that must precede a compiled kernel's launch, and returns the launch's own action. It is
    /// `None` if the launch has to wait. `reserve` is the part of the window that the launch may not use.
    fn lead_up_to(
        &mut self,
        launch: &CompiledLaunch,
        buffers: &BufferTable,
        reserve: usize,
    ) -> Result<Option<Result<Action, Fault>>, ChannelError> {
        self.define(&launch.kernel);
        self.send_housekeeping()?;
        let KernelHandle { program, kernel } = launch.kernel.handle;
        let kernels = self.programs.entry(program).or_default();
        match kernels.get(&kernel) {
            Some(Definition::Accepted) => {}
            Some(Definition::Refused(fault)) => {
                let fault = fault.clone();
                // The next launch tries again, since the quota may have room by then.
                kernels.remove(&kernel);
                return Ok(Some(Err(fault)));
            }
            Some(Definition::Pending) | None => return Ok(None),
        }
        let (parts, last) = match encoding::compiled_launch(launch, buffers) {
            Ok(action) => almacl_protocol::split(action),
            Err(fault) => return Ok(Some(Err(fault))),
        };
        // If the window has room, no housekeeping is left, so these parts cannot come between another's.
        if self.unanswered.len() + parts.len() + reserve >= WINDOW {
            return Ok(None);
        }
        for part in parts {
            self.send(&self.plain_request(part), Unanswered::default(), 0..0)?;
        }
        Ok(Some(Ok(last)))
    }

    /// The next request, for an action that belongs to no command.
    fn plain_request(&self, action: Action) -> Request {
        let (serial, priority) = (self.next_serial, Priority::default());
        Request { serial, after: None, is_strict: false, priority, is_timed: false, action }
    }

    fn send(
        &mut self,
        request: &Request,
        record: Unanswered,
        payload: Range<u64>,
    ) -> Result<(), ChannelError> {
        self.unanswered.insert(request.serial, record);
        self.next_serial += 1;
        self.channel.send(request, payload)?;
        self.channel.notify();
        Ok(())
    }

    fn index_of(&self, kernel: &Kernel) -> Option<usize> {
        let is_it = |known: &KnownKernel| known.kernel.is_same_as(kernel);
        self.kernels.iter().position(|known| known.as_ref().is_some_and(is_it))
    }
}

/// The part of the window that a command of this priority may not use.
fn reserve_beside(priority: Priority) -> usize {
    if priority == Priority::High { 1 } else { RESERVED_REQUESTS }
}
