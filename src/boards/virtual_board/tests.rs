//! Checks that the virtual board refuses what real hardware would, by writing its registers directly.

use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::{Duration, Instant};

use super::VirtualBoard;
use crate::boards::{Board, BoardError, RegisterBus, Spec};

const COPY: &[u8] = br#"{"format":1,"shell":"virtual","shell_build":"1","region":0,"kernels":[0]}"#;
const QUEUE: u64 = 0x8000;
const DATA: u64 = 0xC000;

pub(crate) fn open(spec: &str) -> VirtualBoard {
    VirtualBoard::open(&mut spec.parse::<Spec>().unwrap().options()).unwrap()
}

/// Waits for something that another thread does. The deadline only ends a hang.
#[track_caller]
pub fn eventually(mut has_happened: impl FnMut() -> bool) {
    let start = Instant::now();
    while !has_happened() {
        assert!(start.elapsed() < Duration::from_secs(60));
        thread::sleep(Duration::from_millis(1));
    }
}

fn word(board: &VirtualBoard, offset: u64) -> u32 {
    let mut word = [0];
    board.read_window(0, offset, &mut word).unwrap();
    word[0]
}

/// A running accelerator whose pointers count from `DATA`, with one packet whose record is at 0x1000.
fn with_packet(packet: [u32; 14], arguments: &[u32]) -> VirtualBoard {
    let board = open("virtual,addressing=relative,pointer-size=4,slots=2,data-memory=8KiB");
    board.load(0, COPY).unwrap();
    for (offset, words) in [
        (DATA + 0x1000, &[0; 8][..]),
        (DATA + 0x1020, arguments),
        (QUEUE + 64, &packet),
        (QUEUE + 64 + 56, &[0x1000, 0, 1]),
        (0x200, &[2]),
    ] {
        board.write_window(0, offset, words).unwrap();
    }
    board
}

fn completion(board: &VirtualBoard) -> u32 {
    eventually(|| word(board, DATA + 0x1000) != 0);
    word(board, DATA + 0x1000)
}

fn dispatch(kernel: u32, items: u32) -> [u32; 14] {
    [0x0001_0104, 0x0001_0001, 1, items, 1, 1, 0, 0, kernel, 0, 0x1020, 0, 0, 0]
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(outcome: Result<T, BoardError>, words: &str) {
    assert!(
        matches!(&outcome, Err(BoardError::Refused(why)) if why.contains(words)),
        "{outcome:?}"
    );
}

#[test]
fn a_packet_written_by_hand_runs() {
    let board = with_packet(dispatch(0, 3), &[0x1028, 0x102C, 0x1122_3344, 0xAAAA_AAAA]);
    assert_eq!(completion(&board), 1);
    assert_eq!(
        [DATA + 0x102C, QUEUE + 64, QUEUE + 48].map(|offset| word(&board, offset)),
        [0xAA22_3344, 1, 1]
    );
}

#[test]
fn a_kernel_outside_the_image_or_a_reach_outside_memory_fails() {
    assert_eq!(completion(&with_packet(dispatch(9, 1), &[0x1100, 0x1200])), 2);
    assert_eq!(completion(&with_packet(dispatch(0, 4), &[0x1100, 0x1FFC])), 1);
    assert_eq!(completion(&with_packet(dispatch(0, 5), &[0x1100, 0x1FFC])), 2);
}

#[test]
fn a_barrier_holds_until_its_signal_and_no_load_may_cut_it_short() {
    let board = with_packet([0x0008, 0, 0x1020, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0], &[0]);
    eventually(|| board.sockets[0].lock().region.as_ref().unwrap().is_busy());
    assert_refused(board.load(0, COPY), "under a running kernel");
    assert_refused(board.write_window(0, 0x4000, &[0]), "outside reset");
    assert_eq!(word(&board, DATA + 0x1000), 0);
    board.write_window(0, DATA + 0x1020, &[1]).unwrap();
    assert_eq!(completion(&board), 1);
}

#[test]
fn an_access_out_of_range_or_another_regions_file_is_refused() {
    let board = open("virtual,regions=2,pointer-size=4,memory=4KiB");
    let window = board.load(0, COPY).unwrap().remove(0);
    assert_refused(board.load(1, COPY), "expected region 1 but found 0");
    assert_refused(board.write_memory(4095, [0; 2][..].into()), "outside its memory");
    assert_refused(board.read_window(0, window.size - 4, &mut [0; 2]), "not in the window");
    assert_refused(board.read_window(0, QUEUE + 2, &mut [0]), "not in the window");
    assert_refused(board.write_window(0, 0x308, &[4]), "register 0x308");
    assert_refused(board.stamp(2), "region 2");
}

#[test]
fn a_load_fences_its_region_and_may_wipe_memory() {
    let board = &*Box::leak(Box::new(open("virtual,wipe=true,pointer-size=4,load-hangs=2")));
    let mut bytes = [1, 2];
    board.write_memory(0, bytes[..].into()).unwrap();
    board.load(0, COPY).unwrap();
    board.read_memory(0, (&mut bytes[..]).into()).unwrap();
    assert_eq!(bytes, [0xDB; 2]);

    thread::spawn(|| board.load(0, COPY));
    eventually(|| board.loads_under_way.load(SeqCst) == 1);
    assert_refused(board.read_window(0, 0, &mut [0]), "during its load");
    assert_refused(board.read_memory(0, (&mut bytes[..]).into()), "during a load");
}
