//! One board as a device: its images, regions, memory and recovery. `docs/architecture.md` has the
//! rules by which it schedules.

mod catalog;
mod faults;
mod flight;
mod floor;
mod free_space;
mod jobs;
mod manager;
mod memory;
mod message;
mod operands;
mod region;
mod ring;
mod shelf;
mod site;
mod swap;
#[cfg(test)]
mod tests;
mod transfer;

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

pub use catalog::Catalog;
use message::{Mailbox, Message};
use site::Site;

use crate::boards::{self, Board, BoardInfo, Spec, SpecError};
use crate::device::{ALIGNMENT, Command, Device, DeviceInfo, Fault, Launch, MemoryId};
use crate::kernels::Kernel;
use crate::library::Library;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Fabric {
    site: Arc<Site>,
    library: Arc<Library>,
    info: DeviceInfo,
    mailbox: OnceLock<Result<Mailbox, Fault>>,
    next_memory: AtomicU64,
}

impl Fabric {
    /// Opens the boards that a spec names, numbering them from `first_number`. It starts no thread
    /// and does not touch the database.
    pub fn open(
        spec: &Spec,
        first_number: usize,
        library: &Arc<Library>,
    ) -> Result<Vec<Self>, SpecError> {
        let mut options = spec.options();
        let boards = boards::open(&spec.kind, &mut options)?;
        let load_timeout = options.milliseconds("load-timeout-ms")?.unwrap_or(DEFAULT_TIMEOUT);
        let run_timeout = options.milliseconds("run-timeout-ms")?;
        let slice_items =
            options.number("slice-items", 1..=u32::MAX.into())?.map(|items| items as u32);
        options.finish()?;
        let manage = |(board, number): (Arc<dyn Board>, usize)| Self {
            info: describe(board.info()),
            site: Arc::new(Site {
                run_timeout: run_timeout.unwrap_or_else(|| board.run_timeout()),
                board,
                number,
                load_timeout,
                slice_items,
                catalog: OnceLock::new(),
            }),
            library: library.clone(),
            mailbox: OnceLock::new(),
            next_memory: AtomicU64::new(0),
        };
        Ok(boards.into_iter().zip(first_number..).map(manage).collect())
    }

    pub fn board(&self) -> &BoardInfo {
        self.site.board.info()
    }

    pub fn catalog(&self) -> Result<&Catalog, Fault> {
        if let Some(catalog) = self.site.catalog.get() {
            return Ok(catalog);
        }
        let catalog = Catalog::open(&*self.site.board, &self.library)?;
        Ok(self.site.catalog.get_or_init(|| Arc::new(catalog)))
    }

    /// The manager never ends, so a started device always takes the message.
    fn send(&self, message: Message) {
        if let Some(Ok(mailbox)) = self.mailbox.get() {
            let _ = mailbox.send(message);
        }
    }
}

impl Device for Fabric {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn kernels(&self) -> Result<Vec<Arc<Kernel>>, Fault> {
        Ok(self.catalog()?.kernels().to_vec())
    }

    fn kernel(&self, name: &str) -> Result<Arc<Kernel>, Fault> {
        self.catalog()?.kernel(name)
    }

    fn admit(&self, launch: &Launch) -> Result<(), Fault> {
        self.catalog()?.suitable(launch).map(drop)
    }

    fn start(&self) -> Result<(), Fault> {
        self.mailbox
            .get_or_init(|| manager::start(self.site.clone()))
            .as_ref()
            .map(drop)
            .map_err(Fault::clone)
    }

    fn allocate(&self, size: u64) -> MemoryId {
        let id = MemoryId(self.next_memory.fetch_add(1, Relaxed));
        self.send(Message::Allocate(id, size));
        id
    }

    fn free(&self, memory: MemoryId) {
        self.send(Message::Free(memory));
    }

    fn submit(&self, command: Command) {
        self.send(Message::Submit(command));
    }
}

fn describe(board: &BoardInfo) -> DeviceInfo {
    let banks = || board.banks.iter().map(|bank| bank.end - bank.start);
    let memory_size = banks().sum();
    DeviceInfo {
        name: board.name.clone(),
        compute_units: board.regions as u32,
        clock_mhz: board.clock_mhz,
        address_bits: board.address_bits,
        memory_size,
        // A quarter, so that the large buffers of any launch fit on the board together.
        max_allocation: (memory_size / 4)
            .next_multiple_of(ALIGNMENT)
            .min(banks().max().unwrap_or(0)),
    }
}
