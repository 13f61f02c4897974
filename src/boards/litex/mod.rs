//! Small boards with a LiteX shell. Registers and memory are reached over Ethernet, and loads go over JTAG.

mod diagnosis;
mod link;
mod loader;
mod send_window;
pub mod shells;
mod wire;

use std::net::SocketAddrV4;
use std::ops::Range;
use std::time::Duration;

use almacl_host::{VolatileSlice, VolatileSliceMut};
use bitstream_db::formats::ecp5::Ecp5;
use link::{Link, LinkError};
use loader::Loader;
use parking_lot::FairMutex;
use shells::Shell;
use wire::Operation;

use super::board::SetupProblem;
use super::card::bad_image;
use super::card::windows::check_access;
use super::{
    Board, BoardError, BoardInfo, CardLock, Options, RegisterBus, SpecError, Timeouts, Window,
};

/// The build of the shells. Raise it when the driver can no longer work with older images.
pub const SHELL_BUILD: &str = "1";
const WINDOW_SIZE: u64 = 1 << 20;
/// A transfer releases the link after this many bytes, which take 4 ms, so that launches go on meanwhile.
const PIECE_SIZE: usize = 512 << 10;
/// A load takes the link down, and a gigabit link needs several seconds to negotiate.
const LINK_TIMEOUT: Duration = Duration::from_secs(15);
const REPLY_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct LitexBoard {
    info: BoardInfo,
    shell: &'static Shell,
    address: SocketAddrV4,
    loader: Loader,
    link_timeout: Duration,
    reply_timeout: Duration,
    lock: CardLock,
    /// `None` until the first load, and from a failure until the next load.
    link: FairMutex<Option<Link>>,
}

impl LitexBoard {
    pub fn open(options: &mut Options) -> Result<Self, SpecError> {
        let names = Vec::from_iter(shells::all().iter().map(|shell| (shell.name, shell)));
        let shell = options.choice("shell", &names)?;
        let expected = format!("one board's IPv4 address, such as {}", shells::ADDRESS);
        let address = options.take("address", &expected, parse_address)?;
        let cable = options.text("cable")?;
        let memory = options.size("memory", 4096..=shell.map_or(1 << 30, |shell| shell.memory))?;
        let link_timeout = options.milliseconds("link-timeout-ms")?.unwrap_or(LINK_TIMEOUT);
        let reply_timeout = options.milliseconds("reply-timeout-ms")?.unwrap_or(REPLY_TIMEOUT);

        let shell = SpecError::need("shell", shell)?;
        let address = SpecError::need("address", address)?;
        if cable.is_none() && shell.programmer.usb_id.is_none() {
            return Err(SpecError::Missing("cable"));
        }
        let info = BoardInfo {
            name: format!("{} at {}", shell.name, address.ip()),
            shell: shell.name.to_owned(),
            shell_build: SHELL_BUILD.to_owned(),
            regions: 1,
            memory: 0..memory.unwrap_or(shell.memory),
            // Nothing refreshes the SDRAM during a load.
            load_keeps_memory: false,
            address_bits: 64,
            clock_mhz: shell.clock_mhz,
        };
        Ok(Self {
            info,
            shell,
            address,
            loader: Loader { board: &shell.programmer.board, cable },
            link_timeout,
            reply_timeout,
            lock: CardLock::new(&address.to_string()),
            link: FairMutex::new(None),
        })
    }

    fn with_link(
        &self,
        access: impl FnOnce(&mut Link) -> Result<(), LinkError>,
    ) -> Result<(), BoardError> {
        let mut link = self.link.lock();
        access(link.as_mut().ok_or(BoardError::Lost)?).map_err(|error| {
            *link = None;
            let cause = match error {
                LinkError::OtherSession => "something else has reprogrammed it".to_owned(),
                error => explain(error, diagnosis::of_network(*self.address.ip())),
            };
            log::warn!("the link to {} has ended: {cause}", self.info.name);
            BoardError::Lost
        })
    }

    /// Cuts a transfer into pieces, each with its address and its place in the transfer.
    fn pieces(
        &self,
        address: u64,
        length: usize,
    ) -> Result<impl Iterator<Item = (u32, Range<u64>)>, BoardError> {
        let length = length as u64;
        if address.saturating_add(length) > self.info.memory.end {
            return Err(BoardError::Refused(format!(
                "{length} bytes at {address:#x} of its memory"
            )));
        }
        Ok((0..length).step_by(PIECE_SIZE).map(move |start| {
            ((address + start) as u32, start..length.min(start + PIECE_SIZE as u64))
        }))
    }

    fn programmer_problem(&self) -> Option<SetupProblem> {
        let own_adapter =
            self.shell.programmer.usb_id.as_ref().filter(|_| self.loader.cable.is_none());
        diagnosis::of_loader().or_else(|| diagnosis::of_adapter(own_adapter?))
    }
}

impl RegisterBus for LitexBoard {
    fn read_window(&self, _: usize, offset: u64, words: &mut [u32]) -> Result<(), BoardError> {
        check_access(WINDOW_SIZE, offset, words.len())?;
        let mut bytes = vec![[0; 4]; words.len()];
        self.with_link(|link| {
            link.read(Operation::ReadRegisters, offset as u32, bytes.as_flattened_mut())
        })?;
        for (word, bytes) in words.iter_mut().zip(bytes) {
            *word = u32::from_le_bytes(bytes);
        }
        Ok(())
    }

    fn write_window(&self, region: usize, offset: u64, words: &[u32]) -> Result<(), BoardError> {
        self.write_runs(region, offset, &[(0, words)])
    }

    /// All the runs are in flight together, so a launch takes one round trip.
    fn write_runs(&self, _: usize, origin: u64, runs: &[(u64, &[u32])]) -> Result<(), BoardError> {
        let mut encoded = Vec::new();
        for (offset, words) in runs {
            check_access(WINDOW_SIZE, origin + offset, words.len())?;
            let bytes = Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes()));
            encoded.push(((origin + offset) as u32, bytes));
        }
        let runs = Vec::from_iter(encoded.iter().map(|(address, bytes)| (*address, &bytes[..])));
        self.with_link(|link| link.write(Operation::WriteRegisters, &runs))
    }
}

impl Board for LitexBoard {
    fn info(&self) -> &BoardInfo {
        &self.info
    }

    fn read_memory(&self, address: u64, bytes: VolatileSliceMut) -> Result<(), BoardError> {
        for (address, range) in self.pieces(address, bytes.len())? {
            let target = bytes.part(range);
            let mut piece = vec![0; target.len()];
            self.with_link(|link| link.read(Operation::ReadMemory, address, &mut piece))?;
            target.copy_from(&piece[..]);
        }
        Ok(())
    }

    fn write_memory(&self, address: u64, bytes: VolatileSlice) -> Result<(), BoardError> {
        for (address, range) in self.pieces(address, bytes.len())? {
            let piece = bytes.part(range).to_vec();
            self.with_link(|link| link.write(Operation::WriteMemory, &[(address, &piece)]))?;
        }
        Ok(())
    }

    fn load(&self, _: usize, file: &[u8]) -> Result<Vec<Window>, BoardError> {
        let Ecp5 { part } = Ecp5::parse(file).map_err(bad_image)?;
        if !part.starts_with(&self.shell.part) {
            return Err(bad_image(format!(
                "expected the part {} but found {part}",
                self.shell.part
            )));
        }
        *self.link.lock() = None;
        self.loader
            .load(file)
            .map_err(|cause| BoardError::Failed(explain(cause, self.programmer_problem())))?;
        let link =
            Link::open(self.address, self.link_timeout, self.reply_timeout).map_err(|error| {
                let cause = match error {
                    LinkError::OtherSession => {
                        "it still has its old image; is the JTAG adapter on another board?"
                            .to_owned()
                    }
                    error => explain(error, diagnosis::of_network(*self.address.ip())),
                };
                BoardError::Failed(format!(
                    "cannot reach {} after its load: {cause}",
                    self.info.name
                ))
            })?;
        *self.link.lock() = Some(link);
        Ok(vec![Window::new(WINDOW_SIZE)])
    }

    fn lock(&self) -> Option<&CardLock> {
        Some(&self.lock)
    }

    fn setup_problems(&self) -> Vec<SetupProblem> {
        let problems = [diagnosis::of_network(*self.address.ip()), self.programmer_problem()];
        problems.into_iter().flatten().collect()
    }

    /// The limit for a load covers its three attempts.
    fn timeouts(&self) -> Timeouts {
        Timeouts { load: 3 * (loader::TIMEOUT + 2 * self.link_timeout), ..Timeouts::USUAL }
    }
}

/// Parses `ADDRESS` or `ADDRESS:PORT`. An address that stands for many hosts, or for none, is refused.
fn parse_address(text: &str) -> Option<SocketAddrV4> {
    let without_port = || Some(SocketAddrV4::new(text.parse().ok()?, shells::PORT));
    let address = text.parse().ok().or_else(without_port)?;
    let ip = address.ip();
    let is_one_host = !(ip.is_unspecified() || ip.is_broadcast() || ip.is_multicast());
    (is_one_host && address.port() != 0).then_some(address)
}

/// Adds the likely reason, if one is known, to the description of a failure.
fn explain(failure: impl ToString, reason: Option<SetupProblem>) -> String {
    match reason {
        Some(SetupProblem { what, cure }) => format!("{} ({what}; {cure})", failure.to_string()),
        None => failure.to_string(),
    }
}
