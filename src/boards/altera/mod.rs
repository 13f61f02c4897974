//! Altera's boards, through the MMD layer of their board support packages.

mod clock;
mod mmd;

use std::ops::Range;
use std::time::Duration;

use almacl_host::{VolatileSlice, VolatileSliceMut};
use bitstream_db::ANY_SHELL_BUILD;
use bitstream_db::formats::aocx::Aocx;
use mmd::{Handle, Mmd};
use parking_lot::Mutex;

use super::card::Found;
use super::card::windows::Windows;
use super::card::{bad_image, check_shell};
use super::{
    Board, BoardError, BoardInfo, CardLock, Options, RegisterBus, Sensors, SpecError, Timeouts,
    Window,
};

/// Registers of the kernel interface. The selected page of the address space appears at the offset `PAGE`.
const PAGE_REGISTER: u64 = 0x20;
const RESET_REGISTER: u64 = 0x30;
const PAGE: u64 = 0x1000;
/// DMA needs both ends aligned to this. The board copies anything else through its BAR, with a warning.
const DMA_ALIGNMENT: usize = 64;
const BOUNCE: usize = 4 << 20;

pub struct AlteraBoard {
    info: BoardInfo,
    mmd: Mmd,
    board: String,
    windows: Windows,
    is_paged: bool,
    lock: CardLock,
    /// `None` until the first load, because opening a board locks other processes out of it.
    link: Mutex<Option<Link>>,
}

struct Link {
    handle: Handle,
    page: Option<u64>,
}

pub(super) fn discover() -> Vec<Found> {
    let boards = Mmd::installed().into_iter().flatten().flat_map(|mmd| mmd.boards);
    boards
        .map(|card| Found { line: format!("altera,name={card},shell=BOARD,memory=SIZE"), card })
        .collect()
}

impl AlteraBoard {
    pub fn open(options: &mut Options) -> Result<Self, SpecError> {
        let (wanted, library) = (options.text("name")?, options.path("library")?);
        let (shell, size) = (options.text("shell")?, options.size("memory", 4096..=1 << 40)?);
        let base = options.address("memory-base")?.unwrap_or(0);
        let (windows, is_paged) =
            (Windows::take_from(options)?, options.flag("paged")?.unwrap_or(true));
        let (shell, size) = (SpecError::need("shell", shell)?, SpecError::need("memory", size)?);

        let mut causes = Vec::new();
        let named = |path: std::path::PathBuf| {
            Mmd::open(path.as_os_str()).transpose().into_iter().collect()
        };
        let found = library.map_or_else(Mmd::installed, named).into_iter().find_map(|mmd| {
            let mmd = mmd.map_err(|cause| causes.push(format!("; {cause}"))).ok()?;
            let board = mmd
                .boards
                .iter()
                .find(|&name| wanted.as_ref().is_none_or(|it| it == name))?
                .clone();
            Some((mmd, board))
        });
        let (mmd, board) = found.ok_or_else(|| {
            SpecError::Unavailable(format!("no board support package has it{}", causes.concat()))
        })?;
        let info = BoardInfo {
            name: format!("{shell} as {board}"),
            shell,
            // The MMD layer compares the static region's hashes itself.
            shell_build: ANY_SHELL_BUILD.to_owned(),
            regions: 1,
            memory: base..base + size,
            // Whether a board keeps its memory shows only during a load, when it is too late to save the
            // buffers.
            load_keeps_memory: false,
            address_bits: 64,
            clock_mhz: 240,
        };
        let lock = CardLock::new(&board);
        Ok(Self { info, mmd, board, windows, is_paged, lock, link: Mutex::default() })
    }

    fn with<T>(
        &self,
        body: impl FnOnce(&mut Link) -> Result<T, BoardError>,
    ) -> Result<T, BoardError> {
        body(self.link.lock().as_mut().ok_or(BoardError::Lost)?)
    }

    /// Selects the page that holds an address, and returns the address's offset in the kernel interface.
    fn turn_to(&self, link: &mut Link, address: u64) -> Result<u64, BoardError> {
        if !self.is_paged {
            return Ok(address);
        }
        let page = address - address % PAGE;
        if link.page.take() != Some(page) {
            link.handle.write_word(link.handle.kernel, PAGE_REGISTER, page as u32)?;
        }
        link.page = Some(page);
        Ok(PAGE + address % PAGE)
    }
}

impl RegisterBus for AlteraBoard {
    fn read_window(&self, region: usize, offset: u64, words: &mut [u32]) -> Result<(), BoardError> {
        let addresses = (self.windows.locate(region, offset, words.len())?..).step_by(4);
        self.with(|link| {
            for (word, address) in words.iter_mut().zip(addresses) {
                let offset = self.turn_to(link, address)?;
                *word = link.handle.read_word(link.handle.kernel, offset)?;
            }
            Ok(())
        })
    }

    fn write_window(&self, region: usize, offset: u64, words: &[u32]) -> Result<(), BoardError> {
        let addresses = (self.windows.locate(region, offset, words.len())?..).step_by(4);
        self.with(|link| {
            words.iter().zip(addresses).try_for_each(|(&word, address)| {
                let offset = self.turn_to(link, address)?;
                link.handle.write_word(link.handle.kernel, offset, word)
            })
        })
    }
}

impl Board for AlteraBoard {
    fn info(&self) -> &BoardInfo {
        &self.info
    }

    fn read_memory(&self, address: u64, bytes: VolatileSliceMut) -> Result<(), BoardError> {
        // SAFETY: a transfer has its bytes to itself, and they are only copied.
        #[expect(unsafe_code)]
        let bytes = unsafe { bytes.as_mut_slice() };
        let mut room = Vec::new();
        self.with(|Link { handle, .. }| {
            for (range, needs_bounce) in pieces(address, bytes) {
                let (address, piece) = (address + range.start as u64, &mut bytes[range]);
                if needs_bounce {
                    let bounce = aligned(&mut room, piece.len());
                    handle.read(handle.memory, address, bounce)?;
                    piece.copy_from_slice(bounce);
                } else {
                    handle.read(handle.memory, address, piece)?;
                }
            }
            Ok(())
        })
    }

    fn write_memory(&self, address: u64, bytes: VolatileSlice) -> Result<(), BoardError> {
        // SAFETY: a transfer has its bytes to itself, and they are only copied.
        #[expect(unsafe_code)]
        let bytes = unsafe { bytes.as_slice() };
        let mut room = Vec::new();
        self.with(|Link { handle, .. }| {
            pieces(address, bytes).into_iter().try_for_each(|(range, needs_bounce)| {
                let (address, mut piece) = (address + range.start as u64, &bytes[range]);
                if needs_bounce {
                    let bounce = aligned(&mut room, piece.len());
                    bounce.copy_from_slice(piece);
                    piece = bounce;
                }
                handle.write(handle.memory, address, piece)
            })
        })
    }

    fn load(&self, _: usize, file: &[u8]) -> Result<Vec<Window>, BoardError> {
        let aocx = Aocx::parse(file).map_err(bad_image)?;
        check_shell(&self.info.shell, aocx.board.as_deref())?;
        let settings = aocx.pll_config.as_deref().map(clock::Settings::parse).transpose()?;
        // After a failure the handle is closed, and the next attempt opens the board afresh.
        let old = self.link.lock().take();
        let mut handle =
            old.map_or_else(|| self.mmd.connect(&self.board), |link| Ok(link.handle))?;
        handle.program(aocx.fpga_bin)?;
        clock::set_up(&handle, settings.as_ref())?;
        if self.is_paged {
            handle.reset(handle.kernel, RESET_REGISTER)?;
        }
        *self.link.lock() = Some(Link { handle, page: None });
        Ok(self.windows.loaded(false))
    }

    fn lock(&self) -> Option<&CardLock> {
        Some(&self.lock)
    }

    fn sensors(&self) -> Sensors {
        let celsius = match self.lock.is_held() {
            true => self.link.lock().as_ref().and_then(|link| link.handle.temperature()),
            false => {
                self.lock.if_free(|| self.mmd.connect(&self.board).ok()?.temperature()).flatten()
            }
        };
        Sensors { celsius, watts: None }
    }

    /// The limit for a load is longer than usual, because programming a whole FPGA over JTAG takes minutes.
    fn timeouts(&self) -> Timeouts {
        Timeouts { load: Duration::from_mins(5), ..Timeouts::USUAL }
    }
}

/// A head and a tail that are too short for DMA, and the aligned pieces between them. Each comes with
/// whether its bytes on the host are out of line.
fn pieces(address: u64, bytes: &[u8]) -> Vec<(Range<usize>, bool)> {
    let head = (address.wrapping_neg() as usize % DMA_ALIGNMENT).min(bytes.len());
    let tail = bytes.len() - (bytes.len() - head) % DMA_ALIGNMENT;
    let needs_bounce = !bytes[head..].as_ptr().addr().is_multiple_of(DMA_ALIGNMENT);
    let step = if needs_bounce { BOUNCE } else { (tail - head).max(1) };
    let body =
        (head..tail).step_by(step).map(|start| (start..tail.min(start + step), needs_bounce));
    let ends = [0..head, tail..bytes.len()].map(|range| (range, false));
    body.chain(ends).filter(|(range, _)| !range.is_empty()).collect()
}

fn aligned(room: &mut Vec<u8>, length: usize) -> &mut [u8] {
    room.resize(length + DMA_ALIGNMENT, 0);
    let skip = room.as_ptr().addr().wrapping_neg() % DMA_ALIGNMENT;
    &mut room[skip..skip + length]
}
