//! A kernel of any kind, and the bitstreams that one board has for it, which can change at any time.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use almacl_device::{Fault, FaultKind};
use bitstream_db::Limits;
use parking_lot::Mutex;

use crate::fabric::bitstream::Bitstream;

pub struct BoardKernel {
    pub name: String,
    pub has_cpu_implementation: bool,
    candidates: Mutex<Candidates>,
    /// Counts the changes to `candidates`, so that a launch sees without a lock that its
    /// [`Resolution`] is current.
    generation: AtomicUsize,
}

struct Candidates {
    /// Best first. Without any, the reason for that.
    all: Result<Vec<Candidate>, Fault>,
    /// Those of the lowest rank, which most launches get. Sharing the set saves each an allocation.
    best: BitstreamSet,
    /// Whether there is none only because it is being built.
    is_being_built: bool,
}

/// A bitstream that has the kernel.
#[derive(Clone)]
pub struct Candidate {
    pub bitstream: Arc<Bitstream>,
    /// A launch gets the candidates of the lowest rank among those that admit it.
    pub rank: usize,
    pub limits: Limits,
    pub items_per_second: Option<u64>,
    /// For a built-in kernel, as in its entry: the code that the bitstream was generated from, if any.
    pub compiled_as: Option<String>,
}

/// The bitstreams that can run a launch, all equally preferred. An empty set leaves only the CPU.
#[derive(Clone, Default)]
pub struct BitstreamSet(Arc<[Candidate]>);

/// Which bitstreams can run a launch at one moment.
#[derive(Clone)]
pub struct Resolution {
    pub bitstreams: BitstreamSet,
    /// Why the set is empty, if it is.
    pub why_none: Option<Box<Fault>>,
    pub is_being_built: bool,
    generation: usize,
}

impl BoardKernel {
    /// A kernel that has no bitstream yet.
    pub fn new(name: String, has_cpu_implementation: bool) -> Arc<Self> {
        let all = Err(Fault::new(FaultKind::NoBitstream, "it has no image"));
        Arc::new(Self {
            name,
            has_cpu_implementation,
            candidates: Mutex::new(Candidates {
                all,
                best: BitstreamSet::default(),
                is_being_built: false,
            }),
            generation: AtomicUsize::new(0),
        })
    }

    /// Replaces the bitstreams, which come best first, or gives the reason why there is none. Launches
    /// that are submitted afterwards use the new ones, however long ago they were prepared. Those that
    /// are pending do so after `Message::CatalogChanged`.
    pub fn set_candidates(&self, all: Result<Vec<Candidate>, Fault>) {
        let best = BitstreamSet::best_of(all.iter().flatten());
        self.replace(Candidates { all, best, is_being_built: false });
    }

    /// Says that a bitstream is being built, until the next `set_candidates`.
    pub fn expect_bitstream(&self) {
        let all = Err(Fault::new(FaultKind::Refused, "its image is being built"));
        self.replace(Candidates { all, best: BitstreamSet::default(), is_being_built: true });
    }

    pub fn expects_bitstream(&self) -> bool {
        self.candidates.lock().is_being_built
    }

    /// The best of the bitstreams that pass `check`.
    pub fn resolve(&self, check: impl Fn(&Candidate) -> Result<(), Fault>) -> Resolution {
        let candidates = self.candidates.lock();
        let Candidates { all, best, is_being_built } = &*candidates;
        let bitstreams = if best.0.iter().all(|candidate| check(candidate).is_ok()) {
            best.clone()
        } else {
            BitstreamSet::best_of(all.iter().flatten().filter(|it| check(it).is_ok()))
        };
        let why_none = match all {
            _ if !bitstreams.is_empty() => None,
            Ok(all) => {
                // A limit of a bitstream that the launch may use says more than a ban on another.
                let faults = all.iter().filter_map(|candidate| check(candidate).err());
                let fault = faults.max_by_key(|fault| fault.kind != FaultKind::NoBitstream);
                fault.map(|it| it.during(format!("no image of {} takes this launch", self.name)))
            }
            Err(why) => Some(why.clone()),
        };
        let generation = self.generation.load(Relaxed);
        Resolution {
            bitstreams,
            why_none: why_none.map(Box::new),
            is_being_built: *is_being_built,
            generation,
        }
    }

    /// Whether the bitstreams are still those from which `resolution` was made.
    pub fn is_current(&self, resolution: &Resolution) -> bool {
        self.generation.load(Acquire) == resolution.generation
    }

    fn replace(&self, new: Candidates) {
        let mut candidates = self.candidates.lock();
        *candidates = new;
        self.generation.fetch_add(1, Release);
    }
}

impl BitstreamSet {
    /// The candidates of the lowest rank, from a list that is sorted by rank.
    fn best_of<'a>(candidates: impl Iterator<Item = &'a Candidate>) -> Self {
        let mut candidates = candidates.peekable();
        let rank = candidates.peek().map(|first| first.rank);
        Self(candidates.take_while(|candidate| Some(candidate.rank) == rank).cloned().collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Bitstream>> {
        self.0.iter().map(|candidate| &candidate.bitstream)
    }

    pub fn contains(&self, bitstream: &Bitstream) -> bool {
        self.iter().any(|member| **member == *bitstream)
    }

    /// The kernel's speed in one of the bitstreams, in work-items a second, if that is stated.
    pub fn speed_in(&self, bitstream: &Bitstream) -> Option<u64> {
        self.0.iter().find(|candidate| *candidate.bitstream == *bitstream)?.items_per_second
    }
}

impl PartialEq for BitstreamSet {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.iter().eq(other.iter())
    }
}
