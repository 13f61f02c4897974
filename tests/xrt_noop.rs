//! The xrt board on XRT's own noop shim, which has no registers and gives every buffer one address.
//!
//! It links the driver, whose symbols would take the loader's place in tests/system.

#[path = "system/support/xclbin.rs"]
#[expect(dead_code)]
mod xclbin;

use std::process::Command;

use almacl::boards::{self, Spec};
use xclbin::Xclbin;

#[test]
fn an_image_loads_and_a_buffer_keeps_its_bytes() {
    let library =
        Command::new("cc").arg("-print-file-name=libxrt_noop.so.2").output().unwrap().stdout;
    let mut spec: Spec = "xrt".parse().unwrap();
    spec.set("library", str::from_utf8(&library).unwrap().trim());
    let board = boards::open("xrt", &mut spec.options()).unwrap();
    let allocator = board.allocator().unwrap();
    for logic in [&b"first"[..], b"other"] {
        let windows =
            board.load(0, &Xclbin { platform: "unnamed", ..Xclbin::of(logic) }.file()).unwrap();
        let address = allocator.reserve(windows[0].banks[0], 10_000).unwrap().unwrap();
        let mut found = [0; 5];
        board.write_memory(address + 9_001, logic[..].into()).unwrap();
        board.read_memory(address + 9_001, (&mut found[..]).into()).unwrap();
        assert_eq!((address, &found[..]), (0xDEAD_BEEF, logic));
    }
    assert!(allocator.reserve(2, 1).unwrap_err().to_string().contains("two buffers"));
    assert!(
        board
            .read_window(0, 0, &mut [0])
            .unwrap_err()
            .to_string()
            .contains("lacks xclIPName2Index")
    );
    // XRT crashes at exit unless the exit hook frees its buffer.
    std::mem::forget(board);
}
