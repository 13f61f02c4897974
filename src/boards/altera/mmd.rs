//! The MMD layer of a board support package, made safe.

#![expect(unsafe_code)]

use std::ffi::{CString, OsStr, c_char, c_int, c_void};
use std::path::PathBuf;
use std::ptr::null_mut;
use std::{env, fs};

use crate::boards::BoardError;
use crate::boards::card::library::{Reply, Vendor, functions};
use crate::boards::card::{machine, wait_until};

type OnStatus = extern "C" fn(c_int, *mut c_void, *mut c_void, c_int);
type OnInterrupt = extern "C" fn(c_int, *mut c_void);

functions!(Calls {
    fn aocl_mmd_get_offline_info(c_int, usize, *mut Reply, *mut usize) -> c_int;
    fn aocl_mmd_open(*const c_char) -> c_int;
    fn aocl_mmd_close(c_int) -> c_int;
    fn aocl_mmd_get_info(c_int, c_int, usize, *mut [u8; 4], *mut usize) -> c_int;
    fn aocl_mmd_read(c_int, *mut c_void, usize, *mut u8, c_int, usize) -> c_int;
    fn aocl_mmd_write(c_int, *mut c_void, usize, *const u8, c_int, usize) -> c_int;
    fn aocl_mmd_set_status_handler(c_int, OnStatus, *mut c_void) -> c_int;
    fn aocl_mmd_set_interrupt_handler(c_int, OnInterrupt, *mut c_void) -> c_int;
    fn aocl_mmd_yield(c_int) -> c_int;
});
functions!(Program {
    fn aocl_mmd_program(c_int, *mut u8, usize, c_int) -> c_int;
});
functions!(Reprogram {
    fn aocl_mmd_reprogram(c_int, *mut u8, usize) -> c_int;
});

const VERSION: c_int = 0;
const BOARD_COUNT: c_int = 1;
const BOARD_NAMES: c_int = 2;
const USES_YIELD: c_int = 5;
const KERNEL_INTERFACE: c_int = 2;
const PLL_INTERFACE: c_int = 3;
const MEMORY_INTERFACE: c_int = 4;
const TEMPERATURE: c_int = 5;
/// The mode that keeps memory. It also selects partial reconfiguration, without which the reference board
/// needs a JTAG cable.
const KEEP_MEMORY: c_int = 1;

#[derive(Clone)]
pub(super) struct Mmd {
    calls: Calls,
    programming: Programming,
    uses_yield: bool,
    pub boards: Vec<String>,
}

#[derive(Clone, Copy)]
enum Programming {
    Current(Program),
    Before18(Reprogram),
}

/// An open board. Every transfer blocks.
pub(super) struct Handle {
    mmd: Mmd,
    number: c_int,
    pub kernel: c_int,
    pub memory: c_int,
    pub pll: Option<c_int>,
}

impl Mmd {
    /// The libraries that the .fcd files name, and why any could not be used.
    pub(super) fn installed() -> Vec<Result<Self, String>> {
        let vendors = env::var_os("ACL_BOARD_VENDOR_PATH").map(PathBuf::from);
        let folders = [
            machine::path("/opt/Intel/OpenCL_boards"),
            vendors.unwrap_or_else(|| machine::path("/opt/Intel/OpenCL/Boards")),
        ];
        let mut files: Vec<_> =
            folders.iter().flat_map(|folder| machine::list(folder, "")).collect();
        files.retain(|file| file.extension() == Some("fcd".as_ref()));
        let texts: Vec<_> = files.iter().filter_map(|file| fs::read_to_string(file).ok()).collect();
        let lines = texts.iter().flat_map(|text| text.lines()).map(str::trim);
        lines
            .filter(|line| !line.is_empty())
            .filter_map(|line| Self::open(line.as_ref()).transpose())
            .collect()
    }

    /// Opens a library that an .fcd file names. Returns `None` if it is only a dependency of those after it.
    pub(super) fn open(name: &OsStr) -> Result<Option<Self>, String> {
        let library = Vendor::open(&[name])?;
        // SAFETY: the function is never called.
        if unsafe { library.function::<fn()>("aocl_mmd_get_offline_info") }.is_err() {
            Vendor::share(name);
            return Ok(None);
        }
        let calls = Calls::resolve(library)?;
        let ask = |id| {
            let (mut reply, mut size) = (Reply::zeroed(), 0);
            // SAFETY: the size is the reply's. It stays zeros on a failure.
            unsafe {
                (calls.aocl_mmd_get_offline_info)(id, size_of::<Reply>(), &mut reply, &mut size)
            };
            reply
        };
        let version = ask(VERSION).text(0, 64).unwrap_or_default();
        let number = version.split('.').take(2).collect::<Vec<_>>().join(".").parse::<f64>();
        let programming = match number {
            Ok(18.1..) => Programming::Current(Program::resolve(library)?),
            Ok(14.0..) => Programming::Before18(Reprogram::resolve(library)?),
            _ => {
                return Err(format!(
                    "its library has the version {version:?}, and 14.0 is the least"
                ));
            }
        };
        let names = ask(BOARD_NAMES);
        let names =
            names.0.split(|byte| b";\0".contains(byte)).map_while(bitstream_db::formats::text);
        let boards = names.take(ask(BOARD_COUNT).number(0, 4) as usize).collect();
        Ok(Some(Self { calls, programming, uses_yield: ask(USES_YIELD).number(0, 4) == 1, boards }))
    }

    pub(super) fn connect(&self, board: &str) -> Result<Handle, BoardError> {
        let name = CString::new(board).unwrap_or_default();
        // SAFETY: the name ends in NUL.
        let number = check("aocl_mmd_open", unsafe { (self.calls.aocl_mmd_open)(name.as_ptr()) })?;
        let mut handle = Handle { mmd: self.clone(), number, kernel: -1, memory: -1, pll: None };
        handle.prepare().map(|()| handle)
    }
}

impl Handle {
    fn prepare(&mut self) -> Result<(), BoardError> {
        extern "C" fn on_status(_: c_int, _: *mut c_void, _: *mut c_void, _: c_int) {}
        extern "C" fn on_interrupt(_: c_int, _: *mut c_void) {}
        // SAFETY: the handle is open, and the handlers do nothing.
        check("the setting of its handlers", unsafe {
            (self.mmd.calls.aocl_mmd_set_status_handler)(self.number, on_status, null_mut()).min(
                (self.mmd.calls.aocl_mmd_set_interrupt_handler)(
                    self.number,
                    on_interrupt,
                    null_mut(),
                ),
            )
        })?;
        let interface = |id| self.info(id).map(c_int::from_ne_bytes);
        (self.kernel, self.memory, self.pll) = (
            interface(KERNEL_INTERFACE)?,
            interface(MEMORY_INTERFACE)?,
            interface(PLL_INTERFACE).ok().filter(|&interface| interface >= 0),
        );
        Ok(())
    }

    /// Programs the FPGA, which may wipe its memory. After a failure the handle must be dropped.
    pub(super) fn program(&mut self, fpga_bin: &[u8]) -> Result<(), BoardError> {
        let mut data = fpga_bin.to_vec();
        let (start, size) = (data.as_mut_ptr(), data.len());
        // SAFETY: the handle is open, and stays so when a board will not keep its memory. The pointer
        // and the size are a vector's.
        let number = unsafe {
            match self.mmd.programming {
                Programming::Before18(old) => (old.aocl_mmd_reprogram)(self.number, start, size),
                Programming::Current(new) => {
                    match (new.aocl_mmd_program)(self.number, start, size, KEEP_MEMORY) {
                        ..0 => (new.aocl_mmd_program)(self.number, start, size, 0),
                        number => number,
                    }
                }
            }
        };
        self.number = check("programming", number)?;
        self.prepare()
    }

    pub(super) fn read(
        &self,
        interface: c_int,
        offset: u64,
        bytes: &mut [u8],
    ) -> Result<(), BoardError> {
        let (read, offset) = (self.mmd.calls.aocl_mmd_read, narrow(offset)?);
        // SAFETY: the handle is open, the pointer and the length are a slice's, and the call blocks.
        let code = unsafe {
            read(self.number, null_mut(), bytes.len(), bytes.as_mut_ptr(), interface, offset)
        };
        check("aocl_mmd_read", code).map(drop)
    }

    pub(super) fn write(
        &self,
        interface: c_int,
        offset: u64,
        bytes: &[u8],
    ) -> Result<(), BoardError> {
        let (write, offset) = (self.mmd.calls.aocl_mmd_write, narrow(offset)?);
        // SAFETY: as above.
        let code = unsafe {
            write(self.number, null_mut(), bytes.len(), bytes.as_ptr(), interface, offset)
        };
        check("aocl_mmd_write", code).map(drop)
    }

    /// Reads a register. All polling comes through here, so this also yields to a board that needs that to
    /// make progress.
    pub(super) fn read_word(&self, interface: c_int, offset: u64) -> Result<u32, BoardError> {
        if self.mmd.uses_yield {
            // SAFETY: the handle is open.
            unsafe { (self.mmd.calls.aocl_mmd_yield)(self.number) };
        }
        let mut word = Word([0xFF; 4]);
        self.read(interface, offset, &mut word.0).map(|()| u32::from_le_bytes(word.0))
    }

    pub(super) fn write_word(
        &self,
        interface: c_int,
        offset: u64,
        word: u32,
    ) -> Result<(), BoardError> {
        self.write(interface, offset, &Word(word.to_le_bytes()).0)
    }

    /// Resets through a register that any write triggers, and that reads as 0 until the reset is over.
    pub(super) fn reset(&self, interface: c_int, register: u64) -> Result<(), BoardError> {
        self.write_word(interface, register, 0)?;
        wait_until("a reset is over", || {
            Ok(![0, u32::MAX].contains(&self.read_word(interface, register)?))
        })
    }

    pub(super) fn temperature(&self) -> Option<f64> {
        Some(f32::from_ne_bytes(self.info(TEMPERATURE).ok()?).into())
    }

    fn info(&self, id: c_int) -> Result<[u8; 4], BoardError> {
        let mut word = Word([0xFF; 4]);
        // SAFETY: the handle is open, and the size is the value's.
        let code = unsafe {
            (self.mmd.calls.aocl_mmd_get_info)(self.number, id, 4, &mut word.0, null_mut())
        };
        check("aocl_mmd_get_info", code).map(|_| word.0)
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: the library checks the handle, which is not used again.
        unsafe { (self.mmd.calls.aocl_mmd_close)(self.number) };
    }
}

#[repr(align(4))]
struct Word([u8; 4]);

fn narrow(offset: u64) -> Result<usize, BoardError> {
    let too_far =
        |_| BoardError::Refused(format!("the address {offset:#x}, which this host cannot name"));
    offset.try_into().map_err(too_far)
}

fn check(what: &str, code: c_int) -> Result<c_int, BoardError> {
    match code {
        0.. => Ok(code),
        _ => {
            Err(BoardError::Failed(format!("{what} failed in the MMD layer with the code {code}")))
        }
    }
}
