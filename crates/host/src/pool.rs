//! The driver's own threads for large kernels and copies on the CPU. They start when first needed.

use std::ffi::{c_int, c_void};
use std::num::NonZero;
use std::sync::LazyLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use rayon_core::{ThreadPool, ThreadPoolBuilder};

use crate::guest;
use crate::volatile::{VolatileSlice, VolatileSliceMut};

/// A large copy is shared out in pieces of this size. A smaller one is done before a helper has woken.
const COPY_PIECE: usize = 1 << 20;

/// One helper thread for each core but the caller's. It is `None` on a machine with one core, or if the
/// threads cannot be started.
static HELPERS: LazyLock<Option<ThreadPool>> = LazyLock::new(|| {
    let count = std::thread::available_parallelism().map_or(1, NonZero::get) - 1;
    let builder =
        ThreadPoolBuilder::new().num_threads(count).start_handler(|_| use_default_floating_point());
    let start = |thread: rayon_core::ThreadBuilder| guest::spawn("pool", || thread.run()).map(drop);
    (count > 0).then(|| builder.spawn_handler(start).build().ok()).flatten()
});

/// Calls `work` for each index below `count`, on this thread and on helpers, and stops at an error.
/// Each thread takes a run of consecutive indices at a time, because memory is faster when read in order.
pub fn try_for_each<E: Send>(
    count: usize,
    work: impl Fn(usize) -> Result<(), E> + Sync,
) -> Result<(), E> {
    let Some(pool) = (count > 1).then(|| HELPERS.as_ref()).flatten() else {
        return (0..count).try_for_each(work);
    };
    let threads = count.min(pool.current_num_threads() + 1);
    let (next, failure) = (AtomicUsize::new(0), Mutex::new(None));
    // The runs get shorter towards the end, so that all threads finish at about the same time.
    let run_from = |first: usize| first + ((count - first) / (2 * threads)).max(1);
    let share = || {
        while let Ok(first) =
            next.fetch_update(Relaxed, Relaxed, |first| (first < count).then(|| run_from(first)))
        {
            if let Err(error) = (first..run_from(first)).try_for_each(&work) {
                next.store(count, Relaxed);
                *failure.lock() = Some(error);
            }
        }
    };
    pool.in_place_scope(|scope| {
        for _ in 1..threads {
            scope.spawn(|_| share());
        }
        share();
    });
    failure.into_inner().map_or(Ok(()), Err)
}

pub fn copy(to: VolatileSliceMut, from: VolatileSlice) {
    // A daemon's transfers come in pieces of up to this size, and a second thread would take the client's
    // core.
    if to.len() <= 2 * COPY_PIECE {
        return to.copy_from(from);
    }
    let Ok(()) = try_for_each::<std::convert::Infallible>(to.len().div_ceil(COPY_PIECE), |index| {
        let start = index * COPY_PIECE;
        let piece = start as u64..to.len().min(start + COPY_PIECE) as u64;
        to.part(piece.clone()).copy_from(from.part(piece));
        Ok(())
    });
}

/// Resets this thread's rounding mode and flush-to-zero flags. A thread inherits those from the application,
/// but a kernel must give the same bits on the CPU as on an FPGA.
#[expect(unsafe_code)]
pub fn use_default_floating_point() {
    #[link(name = "m")]
    unsafe extern "C" {
        fn fesetenv(environment: *const c_void) -> c_int;
    }
    // SAFETY: glibc and musl define FE_DFL_ENV as the pointer -1, and it is the environment that
    // compiled Rust assumes.
    unsafe { fesetenv(std::ptr::without_provenance(usize::MAX)) };
}
