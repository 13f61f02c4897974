//! Alveo cards, and Vitis's hardware emulation, through XRT.

mod api;
mod session;

use std::env;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Once, Weak};
use std::time::Duration;

use almacl_host::guest;
use almacl_host::{VolatileSlice, VolatileSliceMut};
use api::{Description, Device, Xrt};
use bitstream_db::ANY_SHELL_BUILD;
use bitstream_db::formats::xclbin::{Instance, Xclbin, shell_name};
use parking_lot::{Mutex, RwLock};
use session::Session;

use super::card::{Found, bad_image, check_shell, machine};
use super::{
    Allocator, Board, BoardError, BoardInfo, CardLock, Options, RegisterBus, Sensors, SpecError,
    Window,
};

/// An offset in the region holds an instance's number above this many bits of offset in its window.
const INSTANCE_BITS: u32 = 32;
/// The memory size that is assumed for a card with only HBM, which reports none.
const UNSTATED_MEMORY: u64 = 8 << 30;
/// How long the exit hook waits for a transfer to end.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);

/// Only a load and the exit hook lock this for writing.
type SharedSession = RwLock<Option<Session>>;

static SESSIONS: Mutex<Vec<Weak<SharedSession>>> = Mutex::new(Vec::new());
static HAS_EXITED: AtomicBool = AtomicBool::new(false);

pub struct XrtBoard {
    info: BoardInfo,
    xrt: Xrt,
    pci_address: String,
    /// `None` under emulation.
    lock: Option<CardLock>,
    session: Arc<SharedSession>,
    /// The UUID under which this process last loaded an image.
    loaded_uuid: Mutex<Option<[u8; 16]>>,
}

pub(super) fn discover() -> Vec<Found> {
    let Ok(xrt) = Xrt::open(None, is_emulated()) else { return Vec::new() };
    // A card that does not answer is listed too, so that the attempt to open it reports why.
    let found = |index| Found {
        card: xrt
            .device(index)
            .and_then(|it| it.describe())
            .map(|it| it.pci_address)
            .unwrap_or_default(),
        line: format!("xrt,index={index}"),
    };
    (0..xrt.cards()).map(found).collect()
}

/// Opens a card by its PCI address, because indices change when a card is added or removed.
fn find(xrt: &Xrt, pci_address: &str) -> Option<(Arc<Device>, Description)> {
    (0..xrt.cards()).find_map(|index| {
        let device = xrt.device(index).ok()?;
        let card = device.describe().ok()?;
        machine::is_same_slot(pci_address, &card.pci_address).then_some((device, card))
    })
}

fn is_emulated() -> bool {
    env::var_os("XCL_EMULATION_MODE").is_some_and(|mode| mode == "hw_emu")
}

impl XrtBoard {
    pub fn open(options: &mut Options) -> Result<Self, SpecError> {
        let (index, wanted) = (options.number("index", 0..=255)?, options.text("pci")?);
        let library = options.path("library")?;
        let memory = options.size("memory", 4096..=1 << 40)?;
        let is_emulated = is_emulated();
        let xrt = Xrt::open(library, is_emulated).map_err(SpecError::Unavailable)?;

        let cards = xrt.cards();
        let card = match (wanted, index.unwrap_or(0) as u32) {
            (Some(wanted), _) => find(&xrt, &wanted).map(|(_, card)| card),
            (None, index) if index < cards => Some(xrt.device(index)?.describe()?),
            _ => None,
        };
        let card = card.ok_or_else(|| {
            SpecError::Unavailable(format!("it is not among the {cards} cards that XRT finds"))
        })?;
        let stated = Some(card.memory_size).filter(|&size| size > 0);
        let info = BoardInfo {
            name: format!("{}{}", card.vbnv, if is_emulated { " (emulated)" } else { "" }),
            shell: shell_name(&card.vbnv, is_emulated),
            // XRT compares the interface's id itself.
            shell_build: ANY_SHELL_BUILD.to_owned(),
            regions: 1,
            memory: 0..memory.or(stated).unwrap_or(UNSTATED_MEMORY),
            load_keeps_memory: false,
            address_bits: 64,
            clock_mhz: 300,
        };
        let session = Arc::default();
        SESSIONS.lock().push(Arc::downgrade(&session));
        // Each process has an emulator of its own.
        let lock = (!is_emulated).then(|| CardLock::new(&card.pci_address));
        Ok(Self {
            info,
            xrt,
            pci_address: card.pci_address,
            lock,
            session,
            loaded_uuid: Mutex::new(None),
        })
    }

    fn connect(&self) -> Result<(Arc<Device>, Description), BoardError> {
        find(&self.xrt, &self.pci_address).ok_or(BoardError::Lost)
    }

    fn with<T>(
        &self,
        body: impl FnOnce(&Session) -> Result<T, BoardError>,
    ) -> Result<T, BoardError> {
        body(self.session.read().as_ref().ok_or(BoardError::Lost)?)
    }
}

impl RegisterBus for XrtBoard {
    fn read_window(&self, _: usize, offset: u64, words: &mut [u32]) -> Result<(), BoardError> {
        let instance = (offset >> INSTANCE_BITS) as usize;
        self.with(|session| session.read_registers(instance, offset as u32, words))
    }

    fn write_window(&self, _: usize, offset: u64, words: &[u32]) -> Result<(), BoardError> {
        let instance = (offset >> INSTANCE_BITS) as usize;
        self.with(|session| session.write_registers(instance, offset as u32, words))
    }
}

impl Board for XrtBoard {
    fn info(&self) -> &BoardInfo {
        &self.info
    }

    fn read_memory(&self, address: u64, bytes: VolatileSliceMut) -> Result<(), BoardError> {
        // SAFETY: a transfer has its bytes to itself, and they are only copied.
        #[expect(unsafe_code)]
        let bytes = unsafe { bytes.as_mut_slice() };
        self.with(|session| {
            let (buffer, offset) = session.buffer(address, bytes.len())?;
            buffer.read(offset, bytes)
        })
    }

    fn write_memory(&self, address: u64, bytes: VolatileSlice) -> Result<(), BoardError> {
        // SAFETY: a transfer has its bytes to itself, and they are only copied.
        #[expect(unsafe_code)]
        let bytes = unsafe { bytes.as_slice() };
        self.with(|session| {
            let (buffer, offset) = session.buffer(address, bytes.len())?;
            buffer.write(offset, bytes)
        })
    }

    fn load(&self, _: usize, file: &[u8]) -> Result<Vec<Window>, BoardError> {
        let mut image = Xclbin::parse(file).map_err(bad_image)?;
        if image.is_software_emulation {
            return Err(bad_image("it is for software emulation, which has no registers"));
        }
        check_shell(&self.info.shell, image.shell.as_deref())?;
        let window = |(instance, number): (&Instance, u64)| Window {
            name: Some(instance.name.clone()),
            offset: number << INSTANCE_BITS,
            banks: instance.banks.clone(),
            ..Window::new(instance.window_size)
        };
        let windows = image.instances.iter().zip(0..).map(window).collect();

        let mut session = self.session.write();
        // XRT refuses a load while a context or a buffer is live.
        *session = None;
        if HAS_EXITED.load(SeqCst) {
            return Err(BoardError::Lost);
        }
        // The same image is loaded twice only after a fault, and XRT would skip it for its UUID.
        // A signature covers the UUID, so a signed image cannot be given another.
        let mut loaded_uuid = self.loaded_uuid.lock();
        if *loaded_uuid == Some(image.uuid) && !image.is_signed {
            image.uuid[15] ^= 1;
        }
        let uuid = image.uuid;
        *session = Some(Session::load(self.connect()?.0, file, image)?);
        *loaded_uuid = Some(uuid);
        Ok(windows)
    }

    fn lock(&self) -> Option<&CardLock> {
        self.lock.as_ref()
    }

    fn allocator(&self) -> Option<&dyn Allocator> {
        Some(self)
    }

    fn sensors(&self) -> Sensors {
        let card = machine::path("/sys/bus/pci/devices").join(&self.pci_address);
        let controller = machine::list(&card, "xmc.").pop();
        let read = |name| machine::read_measure(&controller.as_ref()?.join(name));
        let on_chip = || Some(self.connect().ok()?.1.temperature as f64);
        Sensors {
            // An absent sensor reads as 0 or as all ones.
            celsius: read("xmc_fpga_temp")
                .or_else(on_chip)
                .filter(|degrees| (1.0..200.0).contains(degrees)),
            watts: read("xmc_power").map(|microwatts| microwatts / 1e6),
        }
    }

    fn is_simulated(&self) -> bool {
        self.lock.is_none()
    }
}

impl Allocator for XrtBoard {
    fn reserve(&self, bank: usize, size: u64) -> Result<Option<u64>, BoardError> {
        static HOOK: Once = Once::new();
        let address = self.with(|session| session.reserve(bank, size))?;
        // Exit handlers run in reverse order. XRT registers its last one at the first allocation, and
        // ours must run before it.
        HOOK.call_once(|| api::at_exit(close_sessions));
        Ok(address)
    }

    fn release(&self, address: u64) {
        if let Some(session) = self.session.read().as_ref() {
            session.release(address);
        }
    }
}

/// Frees all buffers at exit, because XRT's own exit handlers crash on one that is still live.
extern "C" fn close_sessions() {
    if guest::is_orphan() {
        return;
    }
    guest::note_exit();
    HAS_EXITED.store(true, SeqCst);
    for shared in SESSIONS.lock().iter().filter_map(Weak::upgrade) {
        drop(shared.try_write_for(EXIT_TIMEOUT).and_then(|mut session| session.take()));
    }
}
