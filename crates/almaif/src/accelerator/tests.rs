//! The driver against a window of plain words, with the test playing the accelerator.

use parking_lot::Mutex;

use super::*;

/// AFOCL's Alveo design: a 64 KiB window at 0x4000_0000, 4-byte pointers and three slots.
const BASE: u64 = 0x4000_0000;
const SIZE: u64 = 0x10000;
const REGISTERS: [(u64, u32); 11] = [
    (0x308, 3),
    (0x30C, 1),
    (0x310, 1024),
    (0x314, 0x4000),
    (0x318, 0x4000_4000),
    (0x320, 256),
    (0x328, 0x4000_8000),
    (0x330, 0x4000),
    (0x338, 0x4000_C000),
    (0x340, 1),
    (0x348, 4),
];
const QUEUE: u64 = 0x8000;

struct Words {
    window: Mutex<Vec<u32>>,
    /// Each word written, with its offset.
    writes: Mutex<Vec<(u64, u32)>>,
}

impl Words {
    fn new(changes: &[(u64, u32)]) -> Arc<Self> {
        let words =
            Self { window: Mutex::new(vec![0; SIZE as usize / 4]), writes: Mutex::default() };
        REGISTERS.iter().chain(changes).for_each(|&(offset, word)| words.set(offset, word));
        Arc::new(words)
    }

    fn get(&self, offset: u64) -> u32 {
        self.window.lock()[offset as usize / 4]
    }

    fn set(&self, offset: u64, word: u32) {
        self.window.lock()[offset as usize / 4] = word;
    }

    /// The window offset that a pointer in the window names.
    fn follow(&self, offset: u64) -> u64 {
        u64::from(self.get(offset)) - BASE
    }

    fn complete(&self, slot: u64, word: u32) {
        self.set(self.follow(QUEUE + 64 * (slot + 1) + 56), word);
    }

    fn release(&self, slot: u64) {
        self.set(QUEUE + 64 * (slot + 1), 1);
    }
}

impl RegisterBus for Words {
    fn read_window(&self, _: usize, offset: u64, words: &mut [u32]) -> Result<(), BoardError> {
        words
            .iter_mut()
            .zip((offset..).step_by(4))
            .for_each(|(word, offset)| *word = self.get(offset));
        Ok(())
    }

    fn write_window(&self, _: usize, offset: u64, words: &[u32]) -> Result<(), BoardError> {
        for (offset, &word) in (offset..).step_by(4).zip(words) {
            self.set(offset, word);
            self.writes.lock().push((offset, word));
        }
        Ok(())
    }
}

fn start(words: &Arc<Words>) -> Result<Accelerator, AlmaifError> {
    Accelerator::start(
        words.clone(),
        0,
        &Window { base: Some(BASE), ..Window::new(SIZE) },
        &[1, 2, 3, 4, 5],
    )
}

fn dispatch(accelerator: &mut Accelerator, pointer: u64) -> Result<(), AlmaifError> {
    assert!(accelerator.has_room()?);
    let arguments = [Argument::Pointer(pointer), Argument::Scalar { value: 120, size: 4 }];
    let (space, arguments) = (Grid::new(64, 2, 1).into(), &accelerator.encode(arguments)?);
    accelerator.dispatch(&[Launch { kernel: 29, space, slice: None, arguments, block: None }])
}

#[test]
fn start_up_resets_then_writes_firmware_and_ring_then_runs() {
    let words = Words::new(&[(QUEUE + 40, 7), (QUEUE + 48, 7)]);
    start(&words).unwrap();
    let writes = words.writes.lock();
    assert_eq!(writes[..3], [(0x200, 1), (0x4000, 0x0403_0201), (0x4004, 5)]);
    assert_eq!(
        writes[writes.len() - 4..],
        [(QUEUE + 64, 1), (QUEUE + 128, 1), (QUEUE + 192, 1), (0x200, 2)]
    );
    assert_eq!([24, 40, 48].map(|offset| words.get(QUEUE + offset)), [3, 0, 0]);
}

#[test]
fn a_packet_gets_its_header_last_and_packed_arguments() {
    for (pointer_size, arguments) in [(4, &[0x800, 120][..]), (8, &[0x800, 0, 120])] {
        let words = Words::new(&[(0x348, pointer_size)]);
        dispatch(&mut start(&words).unwrap(), 0x800).unwrap();
        assert!(words.writes.lock().ends_with(&[(QUEUE + 64, 0x0002_0104), (QUEUE + 40, 1)]));
        assert_eq!([12, 16, 20, 32].map(|offset| words.get(QUEUE + 64 + offset)), [64, 2, 1, 29]);
        let (at, record) = (words.follow(QUEUE + 64 + 40), words.follow(QUEUE + 64 + 56));
        assert!(
            arguments
                .iter()
                .zip((at..).step_by(4))
                .all(|(&word, offset)| words.get(offset) == word)
        );
        // All four are in data memory, past the firmware's constants.
        let places = [at, record, words.follow(record + 4), words.follow(record + 28)];
        assert!(places.iter().all(|place| (0xD000..0x10000).contains(place)), "{places:x?}");
    }
}

#[test]
fn only_the_completion_word_means_done_and_a_slot_is_not_reused_while_firmware_may_write_it() {
    let words = Words::new(&[]);
    let mut accelerator = start(&words).unwrap();
    (0..3).for_each(|_| dispatch(&mut accelerator, 0).unwrap());
    words.release(0);
    words.set(QUEUE + 48, 1);
    assert_eq!((accelerator.poll(true).unwrap(), accelerator.has_room().unwrap()), (None, false));
    words.complete(0, 1);
    words.complete(1, 2);
    let outcomes =
        [(); 3].map(|()| accelerator.poll(true).unwrap().map(|completion| completion.succeeded));
    assert_eq!(outcomes, [Some(true), Some(false), None]);
    dispatch(&mut accelerator, 0).unwrap();
    assert!(!accelerator.has_room().unwrap());

    let words = Words::new(&[(0x320, 128)]);
    let mut accelerator = start(&words).unwrap();
    dispatch(&mut accelerator, 0).unwrap();
    words.complete(0, 1);
    assert!(accelerator.poll(true).unwrap().is_some() && !accelerator.has_room().unwrap());
    words.release(0);
    assert!(accelerator.has_room().unwrap());
}

#[test]
fn the_ring_is_cleared_before_its_index_would_wrap() {
    let words = Words::new(&[]);
    let mut accelerator = start(&words).unwrap();
    (accelerator.submitted, accelerator.completed, accelerator.released) =
        (u32::MAX - 1, u32::MAX - 1, u32::MAX - 1);
    dispatch(&mut accelerator, 0).unwrap();
    assert!(!accelerator.has_room().unwrap());
    // 2^32 - 2 leaves 2 when divided by 3.
    words.complete(2, 1);
    assert!(accelerator.poll(true).unwrap().is_some());
    words.writes.lock().clear();
    dispatch(&mut accelerator, 0).unwrap();
    let writes = words.writes.lock();
    assert!(
        writes.starts_with(&[(0x200, 1)])
            && writes.ends_with(&[(QUEUE + 64, 0x0002_0104), (QUEUE + 40, 1)])
    );
}

#[test]
fn a_bad_reply_is_named() {
    for (change, expected) in [
        ((0x308, 2), "AlmaIF version 2"),
        ((0x308, u32::MAX), "does not answer"),
        ((0x30C, 4), "core count of 4"),
        ((0x348, 2), "pointer size of 2"),
        ((0x314, 4), "firmware has 5 bytes"),
        ((0x320, 64), "queue length of 0"),
        ((0x328, 0x4000_C000), "data memory of 16384 bytes at 0x4000c000"),
        ((0x328, 0x8000), "queue memory of 256 bytes at 0x8000"),
        ((0x330, 4096), "data memory size of 4096"),
        ((0x334, 1), "data memory of"),
    ] {
        let error = start(&Words::new(&[change])).err().unwrap().to_string();
        assert!(error.contains(expected), "{error}");
    }
    for (word, expected) in [(7, "completion word 0x7"), (u32::MAX, "does not answer")] {
        let words = Words::new(&[]);
        let mut accelerator = start(&words).unwrap();
        assert!(matches!(dispatch(&mut accelerator, 1 << 32), Err(AlmaifError::Pointer(_))));
        dispatch(&mut accelerator, 0).unwrap();
        words.complete(0, word);
        assert!(accelerator.poll(true).unwrap_err().to_string().contains(expected));
    }
}

/// `Words` panics on any access outside the window.
#[test]
fn no_registers_lead_the_driver_out_of_the_window() {
    let (mut rng, mut started) = (fastrand::Rng::with_seed(3), 0);
    for _ in 0..5000 {
        let mut change = || {
            let values = [
                0,
                1,
                u32::MAX,
                rng.u32(..),
                rng.u32(..0x5000),
                0x4000_0000 + 4 * rng.u32(..0x4100),
            ];
            (0x300 + 4 * rng.u64(..19), rng.choice(values).unwrap())
        };
        let Ok(mut accelerator) = start(&Words::new(&[change(), change()])) else { continue };
        while accelerator.has_room().unwrap() {
            dispatch(&mut accelerator, 0).unwrap();
        }
        started += 1;
    }
    assert!((100..4900).contains(&started));
}
