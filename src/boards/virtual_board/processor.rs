//! A virtual accelerator's command processor: it watches the ring and runs what it finds there.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use almacl_host::guest;
use almacl_host::pool;
use almacl_host::sync::thread;
use almacl_kernels::Shape;
use almaif::wire::{self, Dispatch, Record, header, queue};

use super::bus::{Bus, LoneFlag, Stop, load, store};
use super::compiled;
use super::datapath::Datapath;
use super::image::{self, Contents};
use super::settings::Dialect;

const SIGNAL_POLL: Duration = Duration::from_micros(100);
const FUSED_CANNY: &str = "pocl.canny.u8";

pub(super) struct Processor {
    pub bus: Bus,
    contents: Contents,
    busy: LoneFlag,
}

/// What the processor keeps from one packet to the next, until a reset.
struct RunState<'a> {
    /// The next packet's number.
    index: u32,
    last_finish: u64,
    datapaths: Vec<Datapath<'a>>,
}

impl Processor {
    pub(super) fn new(bus: Bus, contents: Contents) -> Self {
        Self { bus, contents, busy: LoneFlag::default() }
    }

    pub(super) fn is_busy(&self) -> bool {
        self.busy.0.load(Acquire)
    }

    /// Runs until reset.
    pub(super) fn run(&self) {
        pool::use_default_floating_point();
        let datapaths = self.contents.built_in.iter().map(|kernel| Datapath::new(kernel)).collect();
        let mut state = RunState { index: 0, last_finish: 0, datapaths };
        while self.serve(&mut state).is_some() {
            state.index = state.index.wrapping_add(1);
        }
        self.busy.0.store(false, Release);
    }

    /// Waits for the next packet and runs it. `None` means reset.
    fn serve(&self, state: &mut RunState) -> Option<()> {
        let index = state.index;
        let settings = &self.bus.card.settings;
        let queue_word =
            |offset| Some(&self.bus.window.words(settings.queue().start + offset, 1)?[0]);
        let offset = settings.queue().start + queue::packet_offset(index, settings.slots);
        let cells = self.bus.window.words(offset, queue::PACKET_WORDS)?;
        let is_valid = || !header::is_invalid(load(&cells[0]));
        let follows_at_once = index > 0 && is_valid() && !self.bus.is_paused();
        self.bus.wait_until(is_valid).ok()?;
        self.busy.0.store(true, Release);
        let packet = std::array::from_fn(|word| load(&cells[word]));
        let record = match wire::join(&packet[queue::RECORD_WORD..]) {
            0 => None,
            address => self.bus.words(address, Record::WORDS).ok(),
        };

        if follows_at_once {
            self.prefetch_after(index);
        }
        // Reading the clock takes a good part of a tiny packet's time.
        let start = if follows_at_once { state.last_finish } else { self.cycles() };
        let outcome = guest::contain(|| self.execute(&packet, record, &mut state.datapaths));
        let completion = match outcome.unwrap_or_else(|bug| Err(Stop::violation(bug))) {
            Ok(()) => Record::SUCCESS,
            Err(Stop::Failed) => Record::FAILURE,
            Err(Stop::Reset) => return None,
            Err(Stop::Hung) => return self.bus.wait_until(|| false).ok(),
        };
        self.busy.0.store(false, Release);

        let release_slot = || {
            store(&cells[0], header::INVALID);
            store(queue_word(queue::READ_INDEX)?, index.wrapping_add(1));
            Some(())
        };
        let report = |start, finish| {
            if let Some(record) = record {
                for (word, time) in [(Record::START_WORD, start), (Record::FINISH_WORD, finish)] {
                    let [low, high] = wire::split(time);
                    store(&record[word], low);
                    store(&record[word + 1], high);
                }
                store(&record[0], completion);
            }
        };
        // AlmaIF allows these writes in either order, so the two dialects exercise both.
        if settings.dialect == Dialect::Afocl {
            store(queue_word(queue::LENGTH)?, index);
            report(0, 0);
            thread::yield_now();
            release_slot()
        } else {
            release_slot()?;
            state.last_finish = self.cycles();
            report(start, state.last_finish);
            self.bus.card.interrupt.get().inspect(|interrupt| interrupt());
            Some(())
        }
    }

    /// The host's core has just written the next packets, and fetching them from its cache takes as long as
    /// a tiny kernel. So the next packet's record is fetched ahead, and the slots after that packet.
    fn prefetch_after(&self, index: u32) -> Option<()> {
        let Bus { card, window, .. } = &self.bus;
        let slot = |ahead| {
            let index = index.wrapping_add(ahead);
            card.settings.queue().start + queue::packet_offset(index, card.settings.slots)
        };
        let next = window.words(slot(1), queue::PACKET_WORDS)?;
        if !header::is_invalid(load(&next[0])) {
            window.prefetch(slot(3));
            let record = [0, 1].map(|half| load(&next[queue::RECORD_WORD + half]));
            let (memory, offset) = self.bus.locate(wire::join(&record), Record::SIZE)?;
            memory.prefetch(offset);
        }
        Some(())
    }

    fn execute(
        &self,
        packet: &[u32; queue::PACKET_WORDS],
        record: Option<&[AtomicU32]>,
        datapaths: &mut [Datapath],
    ) -> Result<(), Stop> {
        let is_afocl = self.bus.card.settings.dialect == Dialect::Afocl;
        if packet[0] & header::BARRIER_AND != 0 {
            return if is_afocl {
                Ok(())
            } else {
                self.await_signals(&packet[queue::SIGNAL_WORDS])
            };
        }
        if packet[0] & header::DISPATCH == 0 {
            return Err(Stop::violation(format!("a packet with header {:#x}", packet[0])));
        }
        let mut dispatch = Dispatch::decode(packet);
        if let Some(table) = &self.contents.compiled
            && let Some(function) = table.get(dispatch.kernel)
        {
            return compiled::launch(&self.bus, &function, &dispatch);
        }
        let id = dispatch.kernel;
        let datapath = datapaths.iter_mut().find(|it| it.kernel.description.id == id);
        if !is_afocl {
            return datapath.ok_or(Stop::Failed)?.launch(&self.bus, &dispatch);
        }
        let datapath = datapath.filter(|_| self.firmware_knows(id)).ok_or(Stop::Hung)?;
        let kernel = datapath.kernel;
        if let Some(record) = record.map(read_record) {
            store(&self.bus.words(record.printf_buffer.into(), 1)?[0], 0);
            store(&self.bus.words(record.printf_position.into(), 1)?[0], 0);
        }
        dispatch.slice = None;
        if kernel.description.shape == Shape::ElementWise {
            dispatch.grid[1..].fill(1);
        }
        datapath.launch(&self.bus, &dispatch)?;
        if kernel.description.name == FUSED_CANNY {
            self.write_counters(dispatch.record)?;
        }
        Ok(())
    }

    /// Writes 16 words through each of the pointers at bytes 32, 36 and 40 of a record, as AFOCL's
    /// firmware does with its performance counters.
    fn write_counters(&self, record: u64) -> Result<(), Stop> {
        for pointer in self.bus.words(record + 32, 3)? {
            for counter in self.bus.words(load(pointer).into(), 16)? {
                store(counter, self.cycles() as u32);
            }
        }
        Ok(())
    }

    fn await_signals(&self, addresses: &[u32]) -> Result<(), Stop> {
        for address in addresses.chunks(2).map(wire::join).filter(|&address| address != 0) {
            while load(&self.bus.words(address, 1)?[0]) == 0 {
                self.bus.checkpoint()?;
                // Another accelerator's write to board memory wakes nobody, so the signal is polled.
                thread::sleep(SIGNAL_POLL);
            }
        }
        Ok(())
    }

    fn firmware_knows(&self, id: u64) -> bool {
        let memory = self.bus.card.settings.configuration();
        let words = self.bus.window.words(memory.start, (memory.end - memory.start) as usize / 4);
        image::firmware_knows(id, |index| words?.get(index).map(load))
    }

    fn cycles(&self) -> u64 {
        self.bus.card.powered_on.elapsed().as_nanos() as u64
    }
}

fn read_record(cells: &[AtomicU32]) -> Record {
    Record::decode(&std::array::from_fn(|word| load(&cells[word])))
}
