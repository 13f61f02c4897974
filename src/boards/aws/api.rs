//! The calls of AWS's FPGA management library, made safe.

#![expect(unsafe_code)]

use std::ffi::{CStr, c_char, c_int};
use std::path::PathBuf;

use parking_lot::Mutex;

use crate::boards::BoardError;
use crate::boards::card::library::{Reply, Vendor, functions};

functions!(Calls {
    fn fpga_mgmt_init() -> c_int;
    fn fpga_mgmt_strerror(c_int) -> *const c_char;
    fn fpga_pci_get_all_slot_specs(*mut Reply, c_int) -> c_int;
    fn fpga_mgmt_describe_local_image(c_int, *mut Reply, u32) -> c_int;
    fn fpga_mgmt_load_local_image_sync_flags(c_int, *mut u8, u32, u32, u32, *mut Reply) -> c_int;
    fn fpga_pci_attach(c_int, c_int, c_int, u32, *mut c_int) -> c_int;
    fn fpga_pci_detach(c_int) -> c_int;
    fn fpga_pci_peek(c_int, u64, *mut u32) -> c_int;
    fn fpga_pci_peek64(c_int, u64, *mut u64) -> c_int;
    fn fpga_pci_poke(c_int, u64, u32) -> c_int;
    fn fpga_pci_poke8(c_int, u64, u8) -> c_int;
    fn fpga_pci_write_burst(c_int, u64, *mut u32, u64) -> c_int;
    fn fpga_pci_get_dma_device_num(c_int, c_int, *mut c_int) -> c_int;
});

const NAME: &str = "libfpga_mgmt.so.1";
const SLOTS: usize = 8;
const SLOT_SIZE: usize = 116;
const MANAGEMENT_FUNCTION: usize = 58;
const FETCH_METRICS: u32 = 1 << 1;
const FORCE_SHELL_RELOAD: u32 = 1 << 3;
const LOADED: u64 = 0;
/// The codes for a bad id, and for an image that fits neither these ids, this shell nor its power.
const FINAL_CODES: [c_int; 4] = [5, 12, 16, 17];

/// Serializes the management calls, since the library keeps global state. It holds the address of
/// `fpga_mgmt_init` in each library that has been initialised.
static MANAGEMENT: Mutex<Vec<usize>> = Mutex::new(Vec::new());

#[derive(Clone, Copy)]
pub(super) struct Sdk(Calls);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Generation {
    F1,
    F2,
}

#[derive(Clone)]
pub(super) struct Slot {
    pub number: c_int,
    pub generation: Generation,
    pub pci_address: String,
}

pub(super) struct Bar {
    sdk: Sdk,
    handle: c_int,
}

impl Sdk {
    pub(super) fn open(named: Option<PathBuf>) -> Result<Self, String> {
        let usual = ["", "/usr/local/lib64", "/usr/local/lib"]
            .map(|folder| PathBuf::from(folder).join(NAME));
        let sdk =
            Self(Calls::resolve(Vendor::open(&named.map_or(usual.into(), |named| vec![named]))?)?);
        let (mut initialised, init) = (MANAGEMENT.lock(), sdk.0.fpga_mgmt_init);
        if !initialised.contains(&(init as usize)) {
            // SAFETY: it takes nothing.
            sdk.check("fpga_mgmt_init", unsafe { init() }).map_err(|error| error.to_string())?;
            initialised.push(init as usize);
        }
        Ok(sdk)
    }

    pub(super) fn slots(&self) -> Result<Vec<Slot>, BoardError> {
        let (_turn, mut specs) = (MANAGEMENT.lock(), Reply::zeroed());
        // SAFETY: there is room for that many entries.
        let code = unsafe { (self.0.fpga_pci_get_all_slot_specs)(&mut specs, SLOTS as c_int) };
        self.check("fpga_pci_get_all_slot_specs", code)?;
        let slot = |number: usize| {
            let field = |at, size| specs.number(number * SLOT_SIZE + at, size);
            let generation = match field(MANAGEMENT_FUNCTION + 2, 2) {
                0x1041 => Generation::F1,
                0x9248 => Generation::F2,
                _ => return None,
            };
            let (domain, bus, device, function) =
                (field(8, 2), field(10, 1), field(11, 1), field(12, 1));
            let pci_address = format!("{domain:04x}:{bus:02x}:{device:02x}.{function}");
            Some(Slot { number: number as c_int, generation, pci_address })
        };
        Ok((0..SLOTS).filter_map(slot).collect())
    }

    /// The id of the image that is loaded, or else the slot's status in words.
    pub(super) fn image(&self, slot: &Slot) -> Result<Result<String, String>, BoardError> {
        let info = self.describe(slot, 0)?;
        Ok(match (info.number(0, 4), info.text(12, 64)) {
            (LOADED, Some(id)) => Ok(id),
            (status, _) => {
                Err(format!("the status {status} ({})", self.explain(info.number(4, 4) as c_int)))
            }
        })
    }

    pub(super) fn watts(&self, slot: &Slot) -> Result<u64, BoardError> {
        let mean = if slot.generation == Generation::F1 { 548 } else { 484 };
        Ok(self.describe(slot, FETCH_METRICS)?.number(mean, 8))
    }

    /// Asks for an image to be loaded, which needs all BARs to be detached. The library can report
    /// success with nothing loaded, so the caller must check the slot afterwards.
    pub(super) fn load(
        &self,
        slot: &Slot,
        agfi: &[u8],
        is_port_dead: bool,
    ) -> Result<(), BoardError> {
        let (_turn, mut id) = (MANAGEMENT.lock(), [agfi, &[0]].concat());
        // F2's library refuses this flag, and its documentation prescribes a plain load instead.
        let flags =
            if is_port_dead && slot.generation == Generation::F1 { FORCE_SHELL_RELOAD } else { 0 };
        // SAFETY: the id ends in NUL and the info may be null. The library raises the two zeros.
        let code = unsafe {
            let load = self.0.fpga_mgmt_load_local_image_sync_flags;
            load(slot.number, id.as_mut_ptr(), flags, 0, 0, std::ptr::null_mut())
        };
        if FINAL_CODES.contains(&code) {
            return Err(BoardError::Refused(format!(
                "the image {}: {}",
                agfi.escape_ascii(),
                self.explain(code)
            )));
        }
        self.check("the load", code)
    }

    pub(super) fn attach(
        &self,
        slot: &Slot,
        bar: c_int,
        combines_writes: bool,
    ) -> Result<Bar, BoardError> {
        let (_turn, mut handle) = (MANAGEMENT.lock(), -1);
        // SAFETY: there is room for the handle, and the library checks the rest.
        let code = unsafe {
            (self.0.fpga_pci_attach)(slot.number, 0, bar, combines_writes.into(), &mut handle)
        };
        self.check("fpga_pci_attach", code).map(|()| Bar { sdk: *self, handle })
    }

    /// Finds the N in the names of the slot's nodes, `/dev/xdmaN_*`.
    pub(super) fn xdma_number(&self, slot: &Slot) -> Result<u32, BoardError> {
        let (_turn, mut number) = (MANAGEMENT.lock(), 0);
        // SAFETY: there is room for the number, and the library checks the rest.
        let code = unsafe { (self.0.fpga_pci_get_dma_device_num)(1, slot.number, &mut number) };
        self.check("the search for the XDMA driver", code).map(|()| number as u32)
    }

    fn describe(&self, slot: &Slot, flags: u32) -> Result<Reply, BoardError> {
        let (_turn, mut info) = (MANAGEMENT.lock(), Reply::zeroed());
        // SAFETY: the library writes a struct of 708 bytes, and a `Reply` is larger.
        let code =
            unsafe { (self.0.fpga_mgmt_describe_local_image)(slot.number, &mut info, flags) };
        self.check("fpga_mgmt_describe_local_image", code).map(|()| info)
    }

    fn check(&self, what: &str, code: c_int) -> Result<(), BoardError> {
        match code {
            0 => Ok(()),
            _ => Err(BoardError::Failed(format!("{what} failed: {}", self.explain(code)))),
        }
    }

    fn explain(&self, code: c_int) -> String {
        // SAFETY: any code gives a static string, or null.
        let text =
            unsafe { (self.0.fpga_mgmt_strerror)(code).as_ref().map(|text| CStr::from_ptr(text)) };
        text.map_or(code.to_string(), |text| text.to_string_lossy().into_owned())
    }
}

/// The library checks each offset against the BAR's size.
impl Bar {
    pub(super) fn read(&self, offset: u64) -> Result<u32, BoardError> {
        let mut word = u32::MAX;
        // SAFETY: the handle is attached, and there is room for the word.
        let code = unsafe { (self.sdk.0.fpga_pci_peek)(self.handle, offset, &mut word) };
        self.sdk.check("fpga_pci_peek", code).map(|()| word)
    }

    pub(super) fn read_wide(&self, offset: u64) -> Result<u64, BoardError> {
        let mut word = u64::MAX;
        // SAFETY: as above.
        let code = unsafe { (self.sdk.0.fpga_pci_peek64)(self.handle, offset, &mut word) };
        self.sdk.check("fpga_pci_peek64", code).map(|()| word)
    }

    pub(super) fn write(&self, offset: u64, word: u32) -> Result<(), BoardError> {
        // SAFETY: the handle is attached.
        self.sdk.check("fpga_pci_poke", unsafe {
            (self.sdk.0.fpga_pci_poke)(self.handle, offset, word)
        })
    }

    pub(super) fn write_byte(&self, offset: u64, byte: u8) -> Result<(), BoardError> {
        // SAFETY: as above.
        self.sdk.check("fpga_pci_poke8", unsafe {
            (self.sdk.0.fpga_pci_poke8)(self.handle, offset, byte)
        })
    }

    pub(super) fn write_burst(&self, offset: u64, words: &mut [u32]) -> Result<(), BoardError> {
        // SAFETY: the handle is attached, and the pointer and the count are a slice's.
        self.sdk.check("fpga_pci_write_burst", unsafe {
            (self.sdk.0.fpga_pci_write_burst)(
                self.handle,
                offset,
                words.as_mut_ptr(),
                words.len() as u64,
            )
        })
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        let _turn = MANAGEMENT.lock();
        // SAFETY: the handle is attached, and is not used again.
        unsafe { (self.sdk.0.fpga_pci_detach)(self.handle) };
    }
}
