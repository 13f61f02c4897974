//! Tests in which something else reprograms or disturbs the board, which no OpenCL program can do.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use almacl_device::{
    BuiltInKernels, Caller, Command, CommandId, CompletionSink, Device, FaultKind, HostSpan,
    MemoryId, Placement, Transfer,
};
use almacl_host::{VolatileSlice, VolatileSliceMut};
use almacl_kernels::Binding;
use almaif::{BoardError, RegisterBus, Window};
use bitstream_db::BitstreamEntry;

use super::device::Fabric;
use super::policy::Policy;
use crate::boards::virtual_board::tests::eventually;
use crate::boards::{self, Board, BoardInfo, Spec};

type Outcome = Result<(), FaultKind>;

const PAUSE: u32 = 4;
const RUN: u32 = 2;

/// A virtual board on which a test can arrange faults that the board's options do not have.
struct DisturbedBoard {
    board: Arc<dyn Board>,
    /// While set, every other register read and every other stamp fails.
    is_flaky: AtomicBool,
    reads: AtomicUsize,
    stamps: AtomicUsize,
    /// Makes the next dispatch panic.
    must_panic: AtomicBool,
    /// While set, a read of board memory does not return.
    holds_reads: AtomicBool,
    is_reading: AtomicBool,
}

impl DisturbedBoard {
    fn flake(&self, count: &AtomicUsize) -> Result<(), BoardError> {
        if self.is_flaky.load(SeqCst) && count.fetch_add(1, SeqCst).is_multiple_of(2) {
            return Err(BoardError::Failed("a register access timed out".to_owned()));
        }
        Ok(())
    }
}

impl RegisterBus for DisturbedBoard {
    fn read_window(&self, region: usize, offset: u64, words: &mut [u32]) -> Result<(), BoardError> {
        self.flake(&self.reads)?;
        self.board.read_window(region, offset, words)
    }

    fn write_window(&self, region: usize, offset: u64, words: &[u32]) -> Result<(), BoardError> {
        self.board.write_window(region, offset, words)
    }

    fn write_runs(&self, region: usize, at: u64, runs: &[(u64, &[u32])]) -> Result<(), BoardError> {
        assert!(!self.must_panic.swap(false, SeqCst), "a panic that the test asked for");
        self.board.write_runs(region, at, runs)
    }
}

impl Board for DisturbedBoard {
    fn info(&self) -> &BoardInfo {
        self.board.info()
    }

    fn read_memory(&self, address: u64, bytes: VolatileSliceMut) -> Result<(), BoardError> {
        self.is_reading.store(true, SeqCst);
        eventually(|| !self.holds_reads.load(SeqCst));
        self.board.read_memory(address, bytes)
    }

    fn write_memory(&self, address: u64, bytes: VolatileSlice) -> Result<(), BoardError> {
        self.board.write_memory(address, bytes)
    }

    fn load(&self, region: usize, image: &[u8]) -> Result<Vec<Window>, BoardError> {
        self.board.load(region, image)
    }

    fn stamp(&self, region: usize) -> Result<u128, BoardError> {
        self.flake(&self.stamps)?;
        self.board.stamp(region)
    }

    fn on_interrupt(&self, handler: boards::InterruptHandler) {
        self.board.on_interrupt(handler);
    }

    fn built_in_images(&self) -> Vec<BitstreamEntry<Vec<u8>>> {
        self.board.built_in_images()
    }
}

/// A fabric, and one byte of memory on it.
struct Rig {
    fabric: Fabric,
    board: Arc<DisturbedBoard>,
    memory: MemoryId,
    /// The command that the next one follows.
    last: Option<CommandId>,
    sender: Sender<Outcome>,
    outcomes: Receiver<Outcome>,
}

struct Sink(Sender<Outcome>);

impl CompletionSink for Sink {
    fn ended(self: Box<Self>, outcome: almacl_device::Outcome) {
        self.0.send(outcome.map(drop).map_err(|fault| fault.kind)).unwrap();
    }
}

impl Rig {
    /// A board that has doubled a 1 once, so that the adder is in region 0.
    fn warm(spec: &str) -> Self {
        let spec: Spec = spec.parse().unwrap();
        let mut options = spec.options();
        let board = Arc::new(DisturbedBoard {
            board: boards::open(&spec.kind, &mut options).unwrap(),
            is_flaky: AtomicBool::new(false),
            reads: AtomicUsize::new(0),
            stamps: AtomicUsize::new(0),
            must_panic: AtomicBool::new(false),
            holds_reads: AtomicBool::new(false),
            is_reading: AtomicBool::new(false),
        });
        let policy = Policy::take_from(&mut options).unwrap();
        let fabric = Fabric::new(spec, board.clone(), 0, policy, Arc::default());
        fabric.start().unwrap();
        let (sender, outcomes) = mpsc::channel();
        let memory = fabric.new_memory(1);
        let mut rig = Self { fabric, board, memory, last: None, sender, outcomes };
        rig.double_a_one();
        rig
    }

    fn double_a_one(&mut self) {
        self.last = None;
        self.transfer(Transfer::Fill { memory: self.memory, range: 0..1, pattern: vec![1] });
        self.double();
        assert_eq!((self.outcomes(2), self.byte_on_board()), (vec![Ok(()); 2], 2));
    }

    /// Frees the memory, as the runtime does with one that is lost, and takes a new one.
    fn replace_memory(&mut self) {
        self.fabric.free(self.memory);
        self.memory = self.fabric.new_memory(1);
    }

    fn double(&mut self) {
        let kernel = self.fabric.find("pocl.add.i8").unwrap();
        let bindings = vec![Binding::Buffer { storage: self.memory, window: 0..1 }; 3];
        let plan = kernel.description.plan(&[1], &[], &bindings).unwrap();
        self.fabric.admit(kernel, plan).unwrap().submit(self.command(()));
        self.fabric.advance(Caller::Driver);
    }

    fn transfer(&mut self, transfer: Transfer) {
        let command = self.command(Arc::new(transfer));
        self.fabric.transfer(command);
        self.fabric.advance(Caller::Driver);
    }

    fn command<W>(&mut self, work: W) -> Command<W> {
        let id = CommandId::issue();
        Command {
            id,
            after: self.last.replace(id),
            work,
            is_strict: false,
            is_timed: false,
            priority: Default::default(),
            share: None,
            sink: Box::new(Sink(self.sender.clone())),
        }
    }

    fn outcomes(&self, count: usize) -> Vec<Outcome> {
        (0..count).map(|_| self.outcomes.recv_timeout(Duration::from_secs(60)).unwrap()).collect()
    }

    fn byte_on_board(&self) -> u8 {
        let mut byte = [0];
        let address = self.fabric.board().memory.start;
        self.board.board.read_memory(address, byte.as_mut_slice().into()).unwrap();
        byte[0]
    }

    fn tell_accelerator(&self, command: u32) {
        self.board.write_window(0, 0x200, &[command]).unwrap();
    }

    fn packets_written(&self) -> u32 {
        let mut write_index = [0];
        self.board.read_window(0, 0x8000 + 40, &mut write_index).unwrap();
        write_index[0]
    }

    fn reprogram(&self) {
        let other_logic =
            br#"{"format":1,"shell":"virtual","shell_build":"1","region":0,"kernels":[13]}"#;
        self.board.load(0, other_logic).unwrap();
    }
}

#[test]
fn dependent_launches_fill_the_ring_without_waiting_for_each_other() {
    for (spec, slots) in
        [("virtual,slots=5", 5), ("virtual,dialect=afocl", 1), ("virtual,slots=1", 1)]
    {
        let mut rig = Rig::warm(spec);
        rig.tell_accelerator(PAUSE);
        for _ in 0..6 {
            rig.double();
        }
        eventually(|| rig.packets_written() == 1 + slots);
        assert_eq!(rig.byte_on_board(), 2);
        rig.tell_accelerator(RUN);
        assert_eq!((rig.outcomes(6), rig.byte_on_board()), (vec![Ok(()); 6], 128));
    }
}

#[test]
fn nothing_is_launched_on_logic_that_something_else_has_loaded() {
    let mut rig = Rig::warm("virtual,protect=none");
    rig.reprogram();
    // Whoever did it may have used memory too, so the old bytes are not handed on.
    rig.double();
    assert_eq!(rig.outcomes(1), [Err(FaultKind::MemoryLost(rig.memory))]);
    assert_eq!(rig.packets_written(), 0xDBDB_DBDB, "the other logic's ring is as the load left it");
    rig.replace_memory();
    rig.double_a_one();
}

#[test]
fn launches_in_flight_fail_when_something_else_reprograms_their_region() {
    for protect in ["none", "retry"] {
        let mut rig = Rig::warm(&format!("virtual,protect={protect},fallback=never"));
        rig.tell_accelerator(PAUSE);
        rig.double();
        rig.double();
        eventually(|| rig.packets_written() == 3);
        rig.reprogram();
        let lost = FaultKind::MemoryLost(rig.memory);
        let first = if protect == "none" { FaultKind::BoardLost } else { lost };
        assert_eq!(rig.outcomes(2), [Err(first), Err(FaultKind::Cancelled)]);
        // A lost memory stays lost, even for a command that would overwrite all of it.
        rig.last = None;
        rig.transfer(Transfer::Fill { memory: rig.memory, range: 0..1, pattern: vec![1] });
        assert_eq!(rig.outcomes(1), [Err(lost)]);
        rig.replace_memory();
        rig.double_a_one();
    }
}

#[test]
fn a_register_access_that_fails_once_costs_nothing() {
    let mut rig = Rig::warm("virtual,protect=none");
    rig.board.is_flaky.store(true, SeqCst);
    for _ in 0..3 {
        rig.double();
    }
    assert_eq!((rig.outcomes(3), rig.byte_on_board()), (vec![Ok(()); 3], 16));
    assert!(rig.board.reads.load(SeqCst) > 0 && rig.board.stamps.load(SeqCst) > 0);
    assert!(rig.fabric.state().unwrap().incidents.values().all(|&count| count == 0));
}

#[test]
fn after_a_panic_commands_end_once_their_transfers_have_and_the_board_goes_on() {
    let mut rig = Rig::warm("virtual");
    rig.board.holds_reads.store(true, SeqCst);
    let target = HostSpan::zeroed(1).unwrap();
    let start = Placement::at(0);
    let (from, to) = ((rig.memory, start), (target.clone(), start));
    rig.transfer(Transfer::Read { from, to, extent: [1, 1, 1] });
    eventually(|| rig.board.is_reading.load(SeqCst));

    rig.board.must_panic.store(true, SeqCst);
    rig.last = None;
    rig.double();
    eventually(|| !rig.board.must_panic.load(SeqCst));
    // This launch arrives during the recovery, and is not one of its victims.
    rig.last = None;
    rig.double();
    assert!(rig.outcomes.recv_timeout(Duration::from_millis(100)).is_err());

    rig.board.holds_reads.store(false, SeqCst);
    assert_eq!(rig.outcomes(3), [Err(FaultKind::Failed), Err(FaultKind::Failed), Ok(())]);
    assert_eq!((target.view(0..1).to_vec(), rig.byte_on_board()), (vec![2], 4));
}
