//! The other end of `card.h`. Every pointer is valid for the size beside it.

#![expect(unsafe_code, clippy::missing_safety_doc)]

use std::ffi::{CStr, c_char, c_void};
use std::slice;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use almacl::boards::{self, Board, BoardError, Spec};

type Card = Arc<dyn Board>;

/// Register reads that gave anything but zero, which is what a poll gets.
#[unsafe(no_mangle)]
pub static CARD_ANSWERS: AtomicU64 = AtomicU64::new(0);

fn report(outcome: Result<(), BoardError>) -> bool {
    outcome.inspect_err(|error| eprintln!("the twin saw that {error}")).is_ok()
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn card_open(spec: *const c_char) -> Box<Card> {
    let _ = almacl::logger(almacl::USUAL_LOG).try_init();
    // SAFETY: it is a string.
    let spec: Spec = unsafe { CStr::from_ptr(spec) }.to_str().unwrap().parse().unwrap();
    let mut options = spec.options();
    let card = boards::open(&spec.kind, &mut options).unwrap();
    options.finish().unwrap();
    Box::new(card)
}

#[unsafe(no_mangle)]
pub extern "C" fn card_close(_: Box<Card>) {}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn card_load(
    card: &Card,
    region: usize,
    logic: *const u8,
    size: usize,
) -> bool {
    // SAFETY: as at the top.
    report(card.load(region, unsafe { slice::from_raw_parts(logic, size) }).map(drop))
}

#[unsafe(no_mangle)]
pub extern "C" fn card_register(
    card: &Card,
    region: usize,
    offset: u64,
    word: &mut u32,
    is_write: bool,
) -> bool {
    report(match is_write {
        true => card.write_window(region, offset, &[*word]),
        false => card.read_window(region, offset, slice::from_mut(word)).inspect(|()| {
            CARD_ANSWERS.fetch_add((*word != 0).into(), Relaxed);
        }),
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn card_memory(
    card: &Card,
    address: u64,
    bytes: *mut u8,
    size: usize,
    is_write: bool,
) -> bool {
    // SAFETY: as at the top.
    report(unsafe {
        match is_write {
            true => card.write_memory(address, slice::from_raw_parts(bytes, size).into()),
            false => card.read_memory(address, slice::from_raw_parts_mut(bytes, size).into()),
        }
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn card_mapping(card: &Card) -> *mut c_void {
    card.mappable().unwrap().mapping().address(0).cast()
}

#[unsafe(no_mangle)]
pub extern "C" fn card_on_interrupt(card: &Card, handler: extern "C" fn()) {
    card.on_interrupt(Box::new(move || handler()));
}
