//! What a client could write in its ring, and what a daemon could write in the other.

#![no_main]

use std::sync::{Arc, LazyLock};

use almacl::Fabric;
use almacl_daemon::fuzzing::FuzzHarness;
use almacl_protocol::Reply;

static HARNESS: LazyLock<FuzzHarness> = LazyLock::new(|| {
    let fabric = Fabric::open(&"virtual".parse().unwrap(), 0, &Arc::default());
    FuzzHarness::new(fabric.unwrap()).unwrap()
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = almacl_protocol::decode::<Reply>(bytes);
    for access in HARNESS.accesses_of(bytes) {
        assert!(access.is_in_bounds(), "{access:?}");
    }
});
