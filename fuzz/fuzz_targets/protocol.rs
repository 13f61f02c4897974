//! What a client could write in its ring, and what a daemon could write in the other.

#![no_main]

use std::sync::{Arc, LazyLock};

use almacl::fabric::Fabric;
use almacl::share::FuzzHarness;
use almacl::share::protocol::{self, Reply};

static TRIAL: LazyLock<FuzzHarness> = LazyLock::new(|| {
    let fabric = Fabric::open(&"virtual".parse().unwrap(), 0, &Arc::default());
    FuzzHarness::new(fabric.unwrap()).unwrap()
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = protocol::decode::<Reply>(bytes);
    for (reach, size) in TRIAL.reaches_of(bytes) {
        assert!(reach.start <= reach.end && reach.end <= size);
    }
});
