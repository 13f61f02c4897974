//! The readers of the vendors' files, on whole files and on damaged ones.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use bitstream_db::formats::aocx::Aocx;
use bitstream_db::formats::bit::Bit;
use bitstream_db::formats::overlay::Overlay;
use bitstream_db::formats::xclbin::{self, Instance};
use fastrand::Rng;

use crate::support::lab::Lab;
use crate::support::vendor_files::{BANK_SIZE, SHELL, Xclbin, aocx, bin, bit, bit_of, overlay};

thread_local! {
    static ALLOCATED: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED.set(ALLOCATED.get().saturating_add(layout.size()));
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// No damage makes `parse` panic or allocate more than a few times the file, and no cut file passes.
fn survives_damage(file: &[u8], parse: impl Fn(&[u8]) -> bool) {
    assert!(parse(file));
    (0..file.len()).for_each(|length| assert!(!parse(&file[..length]), "cut at {length}"));
    let (mut rng, mut refused) = (Rng::with_seed(11), 0);
    for _ in 0..20_000 {
        let mut damaged = file.to_vec();
        for _ in 0..rng.usize(1..4) {
            let (small, large) = (rng.u64(..2 * file.len() as u64), 1 << rng.u32(..64));
            let value: u64 = rng.choice([0, u64::MAX, small, large, large - 1]).unwrap();
            let (bytes, size) = (
                if rng.bool() { value.to_le_bytes() } else { value.to_be_bytes() },
                1 << rng.u32(..4),
            );
            let at = rng.usize(..=file.len() - size);
            damaged[at..at + size].copy_from_slice(&bytes[..size]);
        }
        ALLOCATED.set(0);
        refused += usize::from(!parse(&damaged));
        assert!(
            ALLOCATED.get() < 4 * file.len() + 4096,
            "{} bytes for {damaged:?}",
            ALLOCATED.get()
        );
    }
    assert!((200..19_800).contains(&refused), "{refused}");
}

#[test]
fn an_xclbin_gives_its_instances_and_survives_damage() {
    let (bitstream, instances) = (bit("xcu280"), [("a:a_1", &[1, 2][..]), ("b:b_1", &[9])]);
    let file =
        Xclbin { instances: &instances, window_size: 0x20000, ..Xclbin::of(&bitstream) }.file();
    let image = xclbin::Xclbin::parse(&file).unwrap();
    let instance = |name: &str, banks: &[usize]| Instance {
        name: name.to_owned(),
        window_size: 0x20000,
        banks: banks.into(),
    };
    // The banks 1 and 2 form a group, which follows the card's 16 banks.
    assert_eq!(image.instances, [instance("a:a_1", &[16]), instance("b:b_1", &[9])]);
    assert_eq!(
        Vec::from_iter(image.banks),
        [(1, 1), (2, 1), (9, 1), (16, 2)].map(|(bank, count)| (bank, count * BANK_SIZE))
    );
    assert_eq!((image.shell.as_deref(), image.part.as_deref()), (Some(SHELL), Some("xcu280")));
    survives_damage(&file, |file| xclbin::Xclbin::parse(file).is_ok());
}

#[test]
fn a_bitstream_gives_the_same_words_in_any_form_and_survives_damage() {
    let payload = bin(1, b"\x01\x02\x03\x04");
    let (file, swapped) = (
        bit_of("7z020", &payload),
        Vec::from_iter(payload.chunks(4).flat_map(|word| word.iter().rev().copied())),
    );
    for form in [&file, &payload, &swapped] {
        let words = Vec::from_iter(Bit::parse(form).unwrap().words.values());
        assert_eq!(words, [u32::MAX, u32::MAX, 0xAA99_5566, 1, 4, 0x0102_0304]);
    }
    survives_damage(&file, |file| Bit::parse(file).is_ok());
}

#[test]
fn an_aocx_gives_its_sections_and_survives_damage() {
    let file = aocx(&Lab::new(), "a10gx", b" logic");
    let image = Aocx::parse(&file).unwrap();
    assert_eq!((image.board.as_deref(), image.fpga_bin), (Some("a10gx"), &b"fpga.bin logic"[..]));
    survives_damage(&file, |file| Aocx::parse(file).is_ok());
}

#[test]
fn an_overlay_gives_its_firmwares_name_and_survives_damage() {
    let file = overlay(&Lab::new(), "almacl/top.bin");
    let whole = [&file[..], b"rest"].concat();
    let (found, rest) = Overlay::split(&whole).unwrap();
    assert_eq!(
        (found.map(|it| (it.tree, it.file_name)), rest),
        (Some((&file[..], "top.bin")), &b"rest"[..])
    );
    survives_damage(&file, |file| matches!(Overlay::split(file), Ok((Some(_), _))));
}
