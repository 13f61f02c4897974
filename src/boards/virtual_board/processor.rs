//! A virtual accelerator's command processor: it watches the ring and runs what it finds there.

use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

use almacl_host::guest;
use almacl_host::pool;
use almacl_host::sync::thread;
use almacl_kernels::Shape;
use almaif::wire::{self, Dispatch, Record, header, queue};

use super::bus::{Bus, Stop, load, store};
use super::image::{self, Contents};
use super::settings::Dialect;
use super::{compiled, datapath};

const SIGNAL_POLL: Duration = Duration::from_micros(100);
const FUSED_CANNY: &str = "pocl.canny.u8";

pub(super) struct Processor {
    pub bus: Bus,
    contents: Contents,
    busy: AtomicBool,
}

impl Processor {
    pub(super) fn new(bus: Bus, contents: Contents) -> Self {
        Self { bus, contents, busy: AtomicBool::new(false) }
    }

    pub(super) fn is_busy(&self) -> bool {
        self.busy.load(Acquire)
    }

    /// Runs until reset.
    pub(super) fn run(&self) {
        pool::use_default_floating_point();
        let mut index = 0_u32;
        while self.serve(index).is_some() {
            index = index.wrapping_add(1);
        }
        self.busy.store(false, Release);
    }

    /// Waits for packet `index` and runs it. `None` means reset.
    fn serve(&self, index: u32) -> Option<()> {
        let settings = &self.bus.card.settings;
        let queue_word =
            |offset| Some(&self.bus.window.words(settings.queue().start + offset, 1)?[0]);
        let offset = settings.queue().start + queue::packet_offset(index, settings.slots);
        let cells = self.bus.window.words(offset, queue::PACKET_WORDS)?;
        self.bus.wait_until(|| !header::is_invalid(load(&cells[0]))).ok()?;
        self.busy.store(true, Release);
        let packet = std::array::from_fn(|word| load(&cells[word]));
        let record = match wire::join(&packet[queue::RECORD_WORD..]) {
            0 => None,
            address => self.bus.words(address, Record::WORDS).ok(),
        };

        let start = self.cycles();
        let outcome = guest::contain(|| self.execute(&packet, record));
        let completion = match outcome.unwrap_or_else(|bug| Err(Stop::violation(bug))) {
            Ok(()) => Record::SUCCESS,
            Err(Stop::Failed) => Record::FAILURE,
            Err(Stop::Reset) => return None,
            Err(Stop::Hung) => return self.bus.wait_until(|| false).ok(),
        };
        self.busy.store(false, Release);

        let release_slot = || {
            store(&cells[0], header::INVALID);
            store(queue_word(queue::READ_INDEX)?, index.wrapping_add(1));
            Some(())
        };
        let report = |start, finish| {
            if let Some(record) = record {
                let words = Record { start, finish, ..read_record(record) }.encode();
                record.iter().zip(words).for_each(|(cell, word)| store(cell, word));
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
            report(start, self.cycles());
            self.bus.card.interrupt.get().inspect(|interrupt| interrupt());
            Some(())
        }
    }

    fn execute(
        &self,
        packet: &[u32; queue::PACKET_WORDS],
        record: Option<&[AtomicU32]>,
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
        let kernel =
            self.contents.built_in.iter().find(|kernel| kernel.description.id == dispatch.kernel);
        if !is_afocl {
            return datapath::launch(&self.bus, kernel.ok_or(Stop::Failed)?, &dispatch);
        }
        let kernel = kernel.filter(|_| self.firmware_knows(dispatch.kernel)).ok_or(Stop::Hung)?;
        if let Some(record) = record.map(read_record) {
            store(&self.bus.words(record.printf_buffer.into(), 1)?[0], 0);
            store(&self.bus.words(record.printf_position.into(), 1)?[0], 0);
        }
        dispatch.slice = None;
        if kernel.description.shape == Shape::ElementWise {
            dispatch.grid[1..].fill(1);
        }
        datapath::launch(&self.bus, kernel, &dispatch)?;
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
