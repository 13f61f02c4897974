//! Safe wrappers for XRT's C interface.

#![expect(unsafe_code)]

use std::env;
use std::ffi::{CString, c_char, c_int, c_uint, c_void};
use std::io;
use std::path::{Path, PathBuf};
use std::ptr::NonNull;
use std::sync::{Arc, Weak};

use bitstream_db::formats::xclbin::{UUID_AT, Xclbin};
use parking_lot::Mutex;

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

// Resolved separately, because XRT's noop shim, which the tests use, lacks this function.
functions!(Lookup {
    fn xclIPName2Index(Handle, *const c_char) -> c_int;
});

const TO_CARD: c_int = 0;
const FROM_CARD: c_int = 1;

/// The emulated cards that are open, by index. Under emulation all of XRT's handles to a card are
/// one object, and closing any of them stops the simulator, so the process shares one handle.
static EMULATED_DEVICES: Mutex<Vec<(u32, Weak<Device>)>> = Mutex::new(Vec::new());

#[derive(Clone, Copy)]
pub(super) struct Xrt {
    library: Vendor,
    calls: Calls,
    is_emulated: bool,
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

/// A buffer object, which keeps its device open.
pub(super) struct Buffer {
    device: Arc<Device>,
    handle: NonNull<c_void>,
}

// SAFETY: XRT's handles belong to no thread.
unsafe impl Send for Device {}
// SAFETY: XRT locks its own state in every call on a device.
unsafe impl Sync for Device {}
// SAFETY: XRT's handles belong to no thread.
unsafe impl Send for Buffer {}
// SAFETY: calls on a buffer only copy the bytes of the range given, between XRT's copy and the card.
unsafe impl Sync for Buffer {}

impl Xrt {
    /// Opens XRT's shim. Opening only `libxrt_coreutil` would make XRT abort the process.
    pub(super) fn open(named: Option<PathBuf>, is_emulated: bool) -> Result<Self, String> {
        let name = if is_emulated { "libxrt_hwemu.so.2" } else { "libxrt_core.so.2" };
        let home = env::var_os("XILINX_XRT").unwrap_or("/opt/xilinx/xrt".into());
        let usual = || vec![name.into(), Path::new(&home).join("lib").join(name)];
        let library = Vendor::open(&named.map_or_else(usual, |named| vec![named]))?;
        Ok(Self { library, calls: Calls::resolve(library)?, is_emulated })
    }

    /// The number of cards. Ask this first, because XRT prints a banner when an absent card is opened.
    pub(super) fn cards(&self) -> u32 {
        // SAFETY: it takes nothing.
        unsafe { (self.calls.xclProbe)() }
    }

    pub(super) fn device(&self, index: u32) -> Result<Arc<Device>, BoardError> {
        if !self.is_emulated {
            return self.open_device(index).map(Arc::new);
        }
        let mut open = EMULATED_DEVICES.lock();
        open.retain(|(_, device)| device.strong_count() > 0);
        let known = open.iter().find(|(other, _)| *other == index);
        if let Some(device) = known.and_then(|(_, device)| device.upgrade()) {
            return Ok(device);
        }
        let device = Arc::new(self.open_device(index)?);
        open.push((index, Arc::downgrade(&device)));
        Ok(device)
    }

    fn open_device(&self, index: u32) -> Result<Device, BoardError> {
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

    /// Loads `file` under the UUID in `parsed`, and returns the UUID that the card then reports.
    ///
    /// `parsed` also shows that every length in the file lies within it, which XRT does not check.
    pub(super) fn load(&self, file: &[u8], parsed: &Xclbin) -> Result<[u8; 16], BoardError> {
        let (calls, mut uuid) = (self.xrt.calls, [0; 16]);
        let to_word = |bytes: &[u8]| almaif::wire::bits(bytes).to_le();
        let mut aligned: Vec<u64> = file.chunks(8).map(to_word).collect();
        aligned[UUID_AT / 8] = to_word(&parsed.uuid[..8]);
        aligned[UUID_AT / 8 + 1] = to_word(&parsed.uuid[8..]);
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

    /// Allocates a buffer, if the bank has room, and returns it with its address.
    pub(super) fn allocate(self: &Arc<Self>, bank: usize, size: u64) -> Option<(Buffer, u64)> {
        let (calls, size) = (self.xrt.calls, size.try_into().ok()?);
        // SAFETY: the handle is live, and XRT checks the bank.
        let handle = NonNull::new(unsafe {
            (calls.xrtBOAlloc)(self.device.as_ptr(), size, 0, bank as u32)
        })?;
        // SAFETY: the buffer is live.
        let address = unsafe { (calls.xrtBOAddress)(handle.as_ptr()) };
        Some((Buffer { device: self.clone(), handle }, address)).filter(|_| address != u64::MAX)
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        // SAFETY: the handle is live, and is not used again.
        unsafe { (self.xrt.calls.xrtDeviceClose)(self.device.as_ptr()) };
    }
}

/// XRT's reads and writes touch only its copy of a buffer on the host, so each goes with a sync.
impl Buffer {
    pub(super) fn write(&self, offset: usize, bytes: &[u8]) -> Result<(), BoardError> {
        // SAFETY: the buffer is live, XRT checks the range, and the pointer is a slice's.
        status("xrtBOWrite", unsafe {
            (self.device.xrt.calls.xrtBOWrite)(
                self.handle.as_ptr(),
                bytes.as_ptr(),
                bytes.len(),
                offset,
            )
        })?;
        self.sync(TO_CARD, offset, bytes.len())
    }

    pub(super) fn read(&self, offset: usize, bytes: &mut [u8]) -> Result<(), BoardError> {
        self.sync(FROM_CARD, offset, bytes.len())?;
        // SAFETY: as above.
        status("xrtBORead", unsafe {
            (self.device.xrt.calls.xrtBORead)(
                self.handle.as_ptr(),
                bytes.as_mut_ptr(),
                bytes.len(),
                offset,
            )
        })
    }

    fn sync(&self, direction: c_int, offset: usize, size: usize) -> Result<(), BoardError> {
        // SAFETY: the buffer is live, and the driver checks the range.
        status("xrtBOSync", unsafe {
            (self.device.xrt.calls.xrtBOSync)(self.handle.as_ptr(), direction, size, offset)
        })
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: the buffer is live, and is not used again.
        unsafe { (self.device.xrt.calls.xrtBOFree)(self.handle.as_ptr()) };
    }
}

pub(super) fn at_exit(hook: extern "C" fn()) {
    // SAFETY: the driver is linked never to be unloaded.
    unsafe { libc::atexit(hook) };
}

/// The error for a failed `xrt*` call. XRT prints the cause itself, and does not set `errno` reliably.
fn failure(call: &str) -> BoardError {
    BoardError::Failed(format!("XRT's {call} failed"))
}

fn status(call: &str, code: c_int) -> Result<(), BoardError> {
    if code == 0 { Ok(()) } else { Err(failure(call)) }
}

/// Checks the result of an `xcl*` call. It is an error number, whose sign differs between releases.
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
