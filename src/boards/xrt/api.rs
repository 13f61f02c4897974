//! XRT's C calls, made safe.

#![expect(unsafe_code)]

use std::env;
use std::ffi::{CString, c_char, c_int, c_uint, c_void};
use std::io;
use std::path::{Path, PathBuf};
use std::ptr::NonNull;

use bitstream_db::formats::xclbin::Xclbin;

use crate::boards::BoardError;
use crate::boards::card::library::{Reply, Vendor, functions};

type Handle = *mut c_void;

functions!(Calls {
    fn xclProbe() -> c_uint;
    fn xrtDeviceOpen(c_uint) -> Handle;
    fn xrtDeviceClose(Handle) -> c_int;
    fn xrtDeviceToXclDevice(Handle) -> Handle;
    fn xclGetDeviceInfo2(Handle, *mut Reply) -> c_int;
    fn xrtDeviceLoadXclbin(Handle, *const u64) -> c_int;
    fn xrtDeviceGetXclbinUUID(Handle, *mut [u8; 16]) -> c_int;
    fn xclOpenContext(Handle, *const [u8; 16], c_uint, bool) -> c_int;
    fn xclCloseContext(Handle, *const [u8; 16], c_uint) -> c_int;
    fn xclRegRead(Handle, u32, u32, *mut u32) -> c_int;
    fn xclRegWrite(Handle, u32, u32, u32) -> c_int;
    fn xrtBOAlloc(Handle, usize, u64, u32) -> Handle;
    fn xrtBOFree(Handle) -> c_int;
    fn xrtBOAddress(Handle) -> u64;
    fn xrtBOWrite(Handle, *const u8, usize, usize) -> c_int;
    fn xrtBORead(Handle, *mut u8, usize, usize) -> c_int;
    fn xrtBOSync(Handle, c_int, usize, usize) -> c_int;
});

// Apart, since XRT's noop shim has all but this.
functions!(Lookup {
    fn xclIPName2Index(Handle, *const c_char) -> c_int;
});

const TO_CARD: c_int = 0;
const FROM_CARD: c_int = 1;

#[derive(Clone, Copy)]
pub(super) struct Xrt {
    library: Vendor,
    calls: Calls,
}

pub(super) struct Device {
    xrt: Xrt,
    device: NonNull<c_void>,
    /// The handle for the `xcl` calls, which is valid as long as `device` is.
    shim: Handle,
}

pub(super) struct Description {
    pub vbnv: String,
    pub memory_size: u64,
    pub pci_address: String,
    pub temperature: u64,
}

/// It must be dropped before its device.
pub(super) struct Buffer {
    calls: Calls,
    handle: NonNull<c_void>,
}

// SAFETY: XRT's handles belong to no thread.
unsafe impl Send for Device {}
// SAFETY: as above.
unsafe impl Send for Buffer {}

impl Xrt {
    /// It opens the shim. With only its `coreutil` open, XRT aborts the process.
    pub(super) fn open(named: Option<PathBuf>, is_emulated: bool) -> Result<Self, String> {
        let name = if is_emulated { "libxrt_hwemu.so.2" } else { "libxrt_core.so.2" };
        let home = env::var_os("XILINX_XRT").unwrap_or("/opt/xilinx/xrt".into());
        let usual = || vec![name.into(), Path::new(&home).join("lib").join(name)];
        let library = Vendor::open(&named.map_or_else(usual, |named| vec![named]))?;
        Ok(Self { library, calls: Calls::resolve(library)? })
    }

    /// Opening a card that is not there would print a banner.
    pub(super) fn cards(&self) -> u32 {
        // SAFETY: it takes nothing.
        unsafe { (self.calls.xclProbe)() }
    }

    pub(super) fn device(&self, index: u32) -> Result<Device, BoardError> {
        // SAFETY: any index gives a handle or null.
        let device = NonNull::new(unsafe { (self.calls.xrtDeviceOpen)(index) });
        let device = device.ok_or_else(|| failure("xrtDeviceOpen"))?;
        // SAFETY: the handle is live.
        let shim = unsafe { (self.calls.xrtDeviceToXclDevice)(device.as_ptr()) };
        let device = Device { xrt: *self, device, shim };
        if shim.is_null() { Err(failure("xrtDeviceToXclDevice")) } else { Ok(device) }
    }
}

impl Device {
    pub(super) fn describe(&self) -> Result<Description, BoardError> {
        let mut info = Reply::zeroed();
        // SAFETY: the handle is live. XRT writes a struct of 736 bytes, and a `Reply` is larger.
        shim_status("xclGetDeviceInfo2", unsafe {
            (self.xrt.calls.xclGetDeviceInfo2)(self.shim, &mut info)
        })?;
        let slot = info.number(448, 4);
        let (domain, bus, device, function) =
            (slot >> 16, slot >> 8 & 0xFF, slot >> 3 & 0x1F, slot & 7);
        Ok(Description {
            vbnv: info.text(4, 256).unwrap_or("unnamed".to_owned()),
            memory_size: info.number(280, 8),
            pci_address: format!("{domain:04x}:{bus:02x}:{device:02x}.{function}"),
            temperature: info.number(328, 2),
        })
    }

    /// `_parsed` shows that every length in the file lies within it, which XRT does not check.
    pub(super) fn load(&self, file: &[u8], _parsed: &Xclbin) -> Result<[u8; 16], BoardError> {
        let (calls, mut uuid) = (self.xrt.calls, [0; 16]);
        let aligned: Vec<_> = file.chunks(8).map(|word| almaif::wire::bits(word).to_le()).collect();
        nix::errno::Errno::clear();
        // SAFETY: the handle is live, and XRT copies what it keeps of the image.
        if unsafe { (calls.xrtDeviceLoadXclbin)(self.device.as_ptr(), aligned.as_ptr()) } != 0 {
            return Err(load_failure(io::Error::last_os_error()));
        }
        // SAFETY: the handle is live, and there is room for the id.
        status("xrtDeviceGetXclbinUUID", unsafe {
            (calls.xrtDeviceGetXclbinUUID)(self.device.as_ptr(), &mut uuid)
        })?;
        Ok(uuid)
    }

    /// Takes an IP for this process alone, which also keeps others from loading. Returns its index.
    pub(super) fn open_context(&self, uuid: &[u8; 16], ip: &str) -> Result<u32, BoardError> {
        let lookup = Lookup::resolve(self.xrt.library).map_err(BoardError::Failed)?;
        let name = CString::new(ip).unwrap_or_default();
        // SAFETY: the handle is live, and the name ends in NUL.
        let index = unsafe { (lookup.xclIPName2Index)(self.shim, name.as_ptr()) };
        let index = u32::try_from(index)
            .map_err(|_| BoardError::Failed(format!("XRT does not know the image's IP {ip}")))?;
        // SAFETY: the handle is live, and XRT checks the id and the index.
        shim_status("xclOpenContext", unsafe {
            (self.xrt.calls.xclOpenContext)(self.shim, uuid, index, false)
        })?;
        Ok(index)
    }

    pub(super) fn close_context(&self, uuid: &[u8; 16], index: u32) {
        // SAFETY: as above.
        unsafe { (self.xrt.calls.xclCloseContext)(self.shim, uuid, index) };
    }

    pub(super) fn read(&self, index: u32, offset: u32) -> Result<u32, BoardError> {
        let mut word = u32::MAX;
        // SAFETY: the handle is live, and XRT checks the index and the offset.
        let code = unsafe { (self.xrt.calls.xclRegRead)(self.shim, index, offset, &mut word) };
        shim_status("xclRegRead", code).map(|()| word)
    }

    pub(super) fn write(&self, index: u32, offset: u32, word: u32) -> Result<(), BoardError> {
        // SAFETY: as above.
        shim_status("xclRegWrite", unsafe {
            (self.xrt.calls.xclRegWrite)(self.shim, index, offset, word)
        })
    }

    /// The buffer and its address, if there is room.
    pub(super) fn allocate(&self, bank: usize, size: u64) -> Option<(Buffer, u64)> {
        let (calls, size) = (self.xrt.calls, size.try_into().ok()?);
        // SAFETY: the handle is live, and XRT checks the bank.
        let handle = NonNull::new(unsafe {
            (calls.xrtBOAlloc)(self.device.as_ptr(), size, 0, bank as u32)
        })?;
        // SAFETY: the buffer is live.
        let address = unsafe { (calls.xrtBOAddress)(handle.as_ptr()) };
        Some((Buffer { calls, handle }, address)).filter(|_| address != u64::MAX)
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        // SAFETY: the handle is live, and is not used again.
        unsafe { (self.xrt.calls.xrtDeviceClose)(self.device.as_ptr()) };
    }
}

/// XRT's reads and writes touch only its copy on the host.
impl Buffer {
    pub(super) fn write(&self, offset: usize, bytes: &[u8]) -> Result<(), BoardError> {
        // SAFETY: the buffer is live, XRT checks the range, and the pointer is a slice's.
        status("xrtBOWrite", unsafe {
            (self.calls.xrtBOWrite)(self.handle.as_ptr(), bytes.as_ptr(), bytes.len(), offset)
        })?;
        self.sync(TO_CARD, offset, bytes.len())
    }

    pub(super) fn read(&self, offset: usize, bytes: &mut [u8]) -> Result<(), BoardError> {
        self.sync(FROM_CARD, offset, bytes.len())?;
        // SAFETY: as above.
        status("xrtBORead", unsafe {
            (self.calls.xrtBORead)(self.handle.as_ptr(), bytes.as_mut_ptr(), bytes.len(), offset)
        })
    }

    fn sync(&self, direction: c_int, offset: usize, size: usize) -> Result<(), BoardError> {
        // SAFETY: the buffer is live, and the driver checks the range.
        status("xrtBOSync", unsafe {
            (self.calls.xrtBOSync)(self.handle.as_ptr(), direction, size, offset)
        })
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: the buffer is live, and is not used again.
        unsafe { (self.calls.xrtBOFree)(self.handle.as_ptr()) };
    }
}

pub(super) fn at_exit(hook: extern "C" fn()) {
    // SAFETY: the driver is linked never to be unloaded.
    unsafe { libc::atexit(hook) };
}

/// XRT prints the cause itself, and leaves `errno` to chance.
fn failure(call: &str) -> BoardError {
    BoardError::Failed(format!("XRT's {call} failed"))
}

fn status(call: &str, code: c_int) -> Result<(), BoardError> {
    if code == 0 { Ok(()) } else { Err(failure(call)) }
}

/// The sign of these codes differs between releases.
fn shim_status(call: &str, code: c_int) -> Result<(), BoardError> {
    let cause = || io::Error::from_raw_os_error(code.saturating_abs());
    status(call, code).map_err(|error| BoardError::Failed(format!("{error}: {}", cause())))
}

fn load_failure(cause: io::Error) -> BoardError {
    let refused = |why: &str| BoardError::Refused(format!("the image: {why}"));
    match cause.raw_os_error().map(i32::saturating_abs) {
        Some(libc::EBUSY | libc::EPERM) => refused("another program is using the card through XRT"),
        Some(libc::EOPNOTSUPP) => refused("it is for another build of the shell"),
        Some(libc::EKEYREJECTED) => refused("XRT does not trust its signature"),
        Some(libc::EDEADLK) => refused("a compute unit hangs; run `xbutil reset`"),
        Some(0) | None => failure("xrtDeviceLoadXclbin"),
        Some(_) => BoardError::Failed(format!("{}: {cause}", failure("xrtDeviceLoadXclbin"))),
    }
}
