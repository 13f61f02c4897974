//! What takes a second pair of hands on the board, which no OpenCL program has.

use std::sync::mpsc::{self, Receiver, Sender};

use almacl_device::{CommandId, CompletionSink, Transfer};
use almacl_kernels::Binding;

use super::*;
use crate::boards::virtual_board::tests::eventually;
use crate::fabric::work::Work;

type Outcome = Result<(), FaultKind>;

struct Rig {
    fabric: Fabric,
    memory: MemoryId,
    last: Option<CommandId>,
    outcomes: (Sender<Outcome>, Receiver<Outcome>),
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
        let fabric = Fabric::open(&spec.parse().unwrap(), 0, &Arc::default()).unwrap();
        fabric.start().unwrap();
        let mut rig =
            Self { memory: fabric.new_memory(1), fabric, last: None, outcomes: mpsc::channel() };
        rig.double_a_one();
        rig
    }

    fn double_a_one(&mut self) {
        self.last = None;
        self.submit(Work::Transfer(Arc::new(Transfer::Fill {
            memory: self.memory,
            range: 0..1,
            pattern: vec![1],
        })));
        self.double();
        assert_eq!((self.outcomes(2), self.byte_on_board()), (vec![Ok(()); 2], 2));
    }

    /// Submits a launch that follows the command before it.
    fn double(&mut self) {
        let kernel = self.fabric.find("pocl.add.i8").unwrap();
        let bindings = vec![Binding::Buffer { storage: self.memory, window: 0..1 }; 3];
        let plan = kernel.description.plan(&[1], &[], &bindings).unwrap();
        self.submit(Work::Launch(self.fabric.launch_of(kernel, plan).unwrap().into()));
    }

    fn submit(&mut self, work: Work) {
        let ticket = CommandId::issue();
        let after = self.last.replace(ticket);
        self.fabric.submit(Command {
            id: ticket,
            after,
            work,
            is_timed: false,
            priority: Default::default(),
            share: None,
            sink: Box::new(Sink(self.outcomes.0.clone())),
        });
        self.fabric.advance(Caller::Driver);
    }

    fn outcomes(&self, count: usize) -> Vec<Outcome> {
        (0..count).map(|_| self.outcomes.1.recv_timeout(Duration::from_secs(60)).unwrap()).collect()
    }

    fn byte_on_board(&self) -> u8 {
        let mut byte = [0];
        self.fabric
            .site
            .board
            .read_memory(self.fabric.board().memory.start, (&mut byte[..]).into())
            .unwrap();
        byte[0]
    }

    fn command(&self, command: u32) {
        self.fabric.site.board.write_window(0, 0x200, &[command]).unwrap();
    }

    fn packets_written(&self) -> u32 {
        let mut write_index = [0];
        self.fabric.site.board.read_window(0, 0x8000 + 40, &mut write_index).unwrap();
        write_index[0]
    }

    fn reprogram(&self) {
        let stranger =
            br#"{"format":1,"shell":"virtual","shell_build":"1","region":0,"kernels":[13]}"#;
        self.fabric.site.board.load(0, stranger).unwrap();
    }
}

#[test]
fn dependent_launches_fill_the_ring_without_waiting_for_each_other() {
    for (spec, slots) in
        [("virtual,slots=5", 5), ("virtual,dialect=afocl", 3), ("virtual,slots=1", 1)]
    {
        let mut rig = Rig::warm(spec);
        rig.command(4);
        (0..6).for_each(|_| rig.double());
        eventually(|| rig.packets_written() == 1 + slots);
        assert_eq!(rig.byte_on_board(), 2);
        rig.command(2);
        assert_eq!((rig.outcomes(6), rig.byte_on_board()), (vec![Ok(()); 6], 128));
    }
}

#[test]
fn nothing_is_launched_on_logic_that_something_else_has_loaded() {
    let mut rig = Rig::warm("virtual,protect=none");
    rig.reprogram();
    // Whoever did it may have used memory too, so the old bytes are not handed on.
    rig.double();
    assert_eq!(rig.outcomes(1), [Err(FaultKind::Failed)]);
    assert_eq!(rig.packets_written(), 0xDBDB_DBDB, "the stranger's ring is as the load left it");
    rig.double_a_one();
}

#[test]
fn launches_in_flight_fail_when_something_else_reprograms_their_region() {
    let mut rig = Rig::warm("virtual,protect=none");
    rig.command(4);
    rig.double();
    eventually(|| rig.packets_written() == 2);
    rig.reprogram();
    assert_eq!(rig.outcomes(1), [Err(FaultKind::BoardLost)]);
    rig.double_a_one();
}
