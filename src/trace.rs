//! The Chrome trace that `ALMACL_TRACE` asks for.

use std::fs::{File, OpenOptions};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process;
use std::sync::OnceLock;
use std::time::Instant;

use parking_lot::Mutex;
use serde_json::{Value, json};

const OPENING: &str = "{\"traceEvents\": [";
const CLOSING: &str = "\n]}\n";

static TRACE: OnceLock<Trace> = OnceLock::new();

struct Trace {
    epoch: Instant,
    file: File,
    /// Where the closing brackets are. Each event overwrites them and writes them again, so the
    /// file is whole however the process ends.
    end: Mutex<u64>,
}

/// The kind of work that an event records. Each has a track of its own on each board.
#[derive(Clone, Copy)]
pub enum Activity {
    Fetch,
    Transfer,
    Load { region: usize },
    Kernel { region: usize },
}

/// Starts tracing to `path`, or to `path.PID` if a running process traces there already.
pub fn start(path: &Path) -> io::Result<()> {
    let open = |path: &Path| OpenOptions::new().write(true).create(true).truncate(false).open(path);
    let mut file = open(path)?;
    if matches!(file.try_lock(), Err(std::fs::TryLockError::WouldBlock)) {
        file = open(&path.with_added_extension(process::id().to_string()))?;
    }
    file.set_len(0)?;
    file.write_all_at(format!("{OPENING}{CLOSING}").as_bytes(), 0)?;
    TRACE.get_or_init(|| Trace {
        epoch: Instant::now(),
        file,
        end: Mutex::new(OPENING.len() as u64),
    });
    Ok(())
}

/// Records one complete event. `arguments` is called only when tracing is on.
pub fn record(
    board: usize,
    activity: Activity,
    name: &str,
    span: Range<Instant>,
    arguments: impl FnOnce() -> Value,
) {
    let Some(trace) = TRACE.get() else { return };
    let (category, track) = match activity {
        Activity::Fetch => ("fetch", 0),
        Activity::Transfer => ("transfer", 1),
        Activity::Load { region } => ("load", 2 + region),
        Activity::Kernel { region } => ("kernel", 2 + region),
    };
    let microseconds = |from: Instant, to: Instant| (to - from).as_nanos() as f64 / 1e3;
    let mut arguments = arguments();
    arguments["board"] = board.into();
    let event = json!({
        "name": name,
        "cat": category,
        "ph": "X",
        "ts": microseconds(trace.epoch, span.start),
        "dur": microseconds(span.start, span.end),
        "pid": process::id(),
        "tid": 100 * board + track,
        "args": arguments,
    });
    let mut end = trace.end.lock();
    let separator = if *end == OPENING.len() as u64 { "" } else { "," };
    let text = format!("{separator}\n{event}{CLOSING}");
    match trace.file.write_all_at(text.as_bytes(), *end) {
        Ok(()) => *end += (text.len() - CLOSING.len()) as u64,
        Err(error) => {
            log::debug!("a trace event was dropped: {error}");
            // On a full disk, cut off the torn event and close the file again.
            let _ = trace.file.write_all_at(CLOSING.as_bytes(), *end);
            let _ = trace.file.set_len(*end + CLOSING.len() as u64);
        }
    }
}
