//! Runs a compiled kernel's CPU code, on several threads where that pays.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use almacl_compiler::abi::{self, KernelKey};
use almacl_compiler::cpu::CpuKernel;
use almacl_compiler::ir;
use almacl_compiler::launch::{Launch, LaunchError, Outcome, Status};
use almacl_compiler::verifier::VerifyError;
use almacl_host::pool;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

/// A shorter run is done before another thread has woken.
const PARALLEL_TIME: Duration = Duration::from_micros(60);
/// The most pieces that a run is cut into. More balance the threads better, and each has a cost.
const MAX_PIECES: u64 = 256;

pub struct CompiledFunction {
    code: CpuKernel,
    key: OnceLock<KernelKey>,
    prints: bool,
    /// What the last run took, in picoseconds of one thread for a work-item.
    item_time: AtomicU64,
}

/// The functions of one program by their ids in dispatch packets. It grows as kernels are launched.
#[derive(Default)]
pub struct FunctionTable(Mutex<FxHashMap<u64, Arc<CompiledFunction>>>);

impl CompiledFunction {
    pub fn new(kernel: Arc<ir::Kernel>) -> Result<Self, VerifyError> {
        Ok(Self {
            prints: abi::print_object(&kernel).is_some(),
            code: CpuKernel::new(kernel)?,
            key: OnceLock::new(),
            item_time: AtomicU64::new(u64::MAX),
        })
    }

    pub fn kernel(&self) -> &ir::Kernel {
        self.code.kernel()
    }

    pub fn key(&self) -> KernelKey {
        *self.key.get_or_init(|| KernelKey::of(self.kernel()))
    }

    pub fn prints(&self) -> bool {
        self.prints
    }

    pub fn run(&self, launch: &Launch) -> Result<Outcome, LaunchError> {
        let groups = launch.groups.end - launch.groups.start;
        // All work-groups of a kernel that prints share one print buffer.
        if groups < 2 || self.prints {
            return self.code.run(launch);
        }
        // The code is generated first, so that its time is not taken for the kernel's.
        self.code.prepare(launch.range.local_size);
        let items = groups * launch.range.group_size();
        let expected =
            Duration::from_nanos(self.item_time.load(Relaxed).saturating_mul(items) / 1000);
        let worthwhile = (2 * expected.as_nanos() / PARALLEL_TIME.as_nanos()) as u64;
        let (outcome, busy_time) =
            self.run_in_pieces(launch, worthwhile.clamp(1, groups.min(MAX_PIECES)));
        self.item_time.store((busy_time.as_nanos() * 1000 / u128::from(items)) as u64, Relaxed);
        outcome
    }

    /// Also returns the time that all threads together have spent.
    fn run_in_pieces(
        &self,
        launch: &Launch,
        count: u64,
    ) -> (Result<Outcome, LaunchError>, Duration) {
        let first = launch.groups.start;
        let groups = launch.groups.end - first;
        let totals = Mutex::new((Outcome::default(), Duration::ZERO));
        let ended_early = pool::try_for_each(count as usize, |index| {
            let start_of = |piece: usize| first + groups * piece as u64 / count;
            let piece = Launch { groups: start_of(index)..start_of(index + 1), ..*launch };
            let start = Instant::now();
            let outcome = self.code.run(&piece);
            let (all, busy_time) = &mut *totals.lock();
            *busy_time += start.elapsed();
            match outcome {
                Ok(Outcome { status: Status::Done, bad_read, .. }) => {
                    all.bad_read = all.bad_read.or(bad_read);
                    Ok(())
                }
                other => Err(other),
            }
        });
        let (all, busy_time) = totals.into_inner();
        (ended_early.err().unwrap_or(Ok(all)), busy_time)
    }
}

impl FunctionTable {
    pub fn insert(&self, function: Arc<CompiledFunction>) {
        let id = function.key().id();
        self.0.lock().entry(id).or_insert(function);
    }

    pub fn get(&self, id: u64) -> Option<Arc<CompiledFunction>> {
        self.0.lock().get(&id).cloned()
    }
}
