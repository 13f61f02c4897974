//! Counts where each kernel's launches ran, for the summary that `almacl run` asks for at exit.
//!
//! The driver writes the summary itself. That lets the command replace itself by the program, so that signals and the
//! exit status are the program's own.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use almacl_device::{Device, RanOn};
use parking_lot::Mutex;

/// The variable that asks for a summary.
pub const VARIABLE: &str = "ALMACL_SUMMARY";
/// What follows the kernel's name in the sentence by which a board reports a fallback.
pub(crate) const RUNS_ON_CPU: &str = " runs on the CPU";

/// The most kernels that one line names.
const MAX_NAMES: usize = 20;
/// How long the exit waits for another thread that is adding a tally.
const LOCK_TIMEOUT: Duration = Duration::from_millis(100);

static HAS_MISSED_DEVICE: AtomicBool = AtomicBool::new(false);
static TALLIES: OnceLock<Mutex<BTreeMap<Subject, Arc<Tally>>>> = OnceLock::new();

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Subject {
    device: String,
    is_board: bool,
    kernel: String,
}

/// The launches of the kernels of one name, on the devices of one name.
#[derive(Default)]
pub(crate) struct Tally {
    on_device: AtomicU64,
    /// Those that ran on the CPU in place of a board, wholly or in part.
    on_cpu: AtomicU64,
    failed: AtomicU64,
    why_on_cpu: OnceLock<String>,
}

/// One line of the summary. The lines come in this order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Outcome<'a> {
    Board(&'a str),
    Cpu { why: Option<&'a String> },
    Companion(&'a str),
    Failed,
}

pub(crate) fn start() {
    TALLIES.get_or_init(Mutex::default);
}

/// Notes that the program has asked for a type of device that the platform lacks.
pub(crate) fn note_missing_device() {
    HAS_MISSED_DEVICE.store(true, Relaxed);
}

/// The tally for a kernel's launches on a device, if there is to be a summary.
pub(crate) fn tally(kernel: &str, device: &dyn Device) -> Option<Arc<Tally>> {
    let tallies = TALLIES.get()?;
    let subject = Subject {
        device: device.info().name.clone(),
        is_board: device.capabilities().reports_ran_on,
        kernel: kernel.to_owned(),
    };
    Some(tallies.lock().entry(subject).or_default().clone())
}

impl Tally {
    /// Counts a launch that ran in this place, or with `None` one that failed.
    pub fn count(&self, place: Option<RanOn>) {
        let counter = match place {
            Some(RanOn::Board) => &self.on_device,
            Some(RanOn::Cpu | RanOn::Both) => &self.on_cpu,
            None => &self.failed,
        };
        counter.fetch_add(1, Relaxed);
    }

    /// Takes a board's sentence about one of the launches, and keeps the first reason for a fallback.
    pub fn note(&self, sentence: &str) {
        if let Some((_, rest)) = sentence.split_once(RUNS_ON_CPU)
            && let Some(why) = rest.strip_prefix(": ")
        {
            self.why_on_cpu.get_or_init(|| why.to_owned());
        }
    }
}

/// The summary so far. It is empty if none was asked for, or if there is nothing to tell.
pub(crate) fn text() -> String {
    let Some(tallies) = TALLIES.get().and_then(|it| it.try_lock_for(LOCK_TIMEOUT)) else {
        return String::new();
    };
    if tallies.is_empty() && HAS_MISSED_DEVICE.load(Relaxed) {
        return "almacl: no kernel ran, and the program asked for a type of device that is not there\n\
                almacl:   what to do: `almacl run --device-type gpu` has the boards report that type\n"
            .to_owned();
    }
    let mut lines = BTreeMap::<Outcome, Vec<String>>::new();
    for (Subject { device, is_board, kernel }, tally) in tallies.iter() {
        let own = if *is_board { Outcome::Board(device) } else { Outcome::Companion(device) };
        for (outcome, count) in [
            (own, &tally.on_device),
            (Outcome::Cpu { why: tally.why_on_cpu.get() }, &tally.on_cpu),
            (Outcome::Failed, &tally.failed),
        ] {
            let kernel = kernel.escape_debug();
            match count.load(Relaxed) {
                0 => {}
                1 => lines.entry(outcome).or_default().push(kernel.to_string()),
                count => {
                    lines.entry(outcome).or_default().push(format!("{kernel} ({count} times)"))
                }
            }
        }
    }
    let mut text = String::new();
    for (outcome, kernels) in lines {
        let _ = outcome.describe(&kernels, &mut text);
    }
    text
}

impl Outcome<'_> {
    fn describe(&self, kernels: &[String], text: &mut String) -> std::fmt::Result {
        let mut names = kernels[..kernels.len().min(MAX_NAMES)].join(", ");
        if kernels.len() > MAX_NAMES {
            write!(names, " and {} more", kernels.len() - MAX_NAMES)?;
        }
        match self {
            Self::Board(device) => writeln!(text, "almacl: ran on the board ({device}): {names}"),
            Self::Cpu { why } => {
                writeln!(text, "almacl: ran on the CPU: {names}")?;
                if let Some(why) = why {
                    writeln!(text, "almacl:   why: {why}")?;
                }
                writeln!(text, "almacl:   what to do: {}", advice(why.map_or("", String::as_str)))
            }
            Self::Companion(device) => writeln!(
                text,
                "almacl: ran on the companion ({device}): {names}\n\
                 almacl:   why: the program chose that device\n\
                 almacl:   what to do: `almacl run --no-companion` leaves it only the boards"
            ),
            Self::Failed => writeln!(text, "almacl: failed: {names}"),
        }
    }
}

/// A reason may have come through the daemon, so it is known only by its words.
fn advice(why: &str) -> &'static str {
    if why.starts_with("it has no image") {
        "add a database that has the image, or publish one with `almacl run --record DIR` and \
         `almacl build --recorded DIR`"
    } else if why.starts_with("its image is being built") {
        "run the program again when the build has ended, or set the board option synthesis=wait"
    } else if why.starts_with("its image cannot be built") {
        "`almacl compile FILE` shows what a kernel needs of a board, and `almacl doctor` checks the tools"
    } else {
        "`almacl doctor` checks the board and the databases, and `almacl kernels --json` lists each image's limits"
    }
}
