//! The Chrome trace that `ALMACL_TRACE` asks for.

use std::fs::{File, OpenOptions, TryLockError};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{self, Path, PathBuf};
use std::sync::OnceLock;
use std::time::Instant;
use std::{io, process};

use almacl_host::without_write_signals;
use parking_lot::Mutex;
use serde_json::{Value, json};

const OPENING: &str = "{\"traceEvents\": [";
const CLOSING: &str = "\n]}\n";

static TRACE: OnceLock<Trace> = OnceLock::new();

struct Trace {
    epoch: Instant,
    path: PathBuf,
    writer: Mutex<Writer>,
}

struct Writer {
    /// The process that has opened the file.
    process: u32,
    file: File,
    /// The offset of the closing brackets. Each event overwrites them and writes them again, so the
    /// file is valid JSON however the process ends.
    end: u64,
    /// Set when an event cannot be written. No later one is, so the trace has no gaps.
    has_stopped: bool,
}

/// The kind of work that an event records. Each has a track of its own on each board.
#[derive(Clone, Copy)]
pub enum Activity {
    Fetch,
    Transfer,
    Incident,
    /// A kernel on the CPU.
    Fallback,
    Load {
        region: usize,
    },
    Kernel {
        region: usize,
        instance: usize,
    },
}

pub fn start(path: &Path) -> io::Result<()> {
    let path = path::absolute(path)?;
    let writer = Mutex::new(without_write_signals(|| Writer::open(&path))?);
    TRACE.get_or_init(|| Trace { epoch: Instant::now(), path, writer });
    Ok(())
}

pub fn is_on() -> bool {
    TRACE.get().is_some()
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
        Activity::Incident => ("incident", 998),
        Activity::Fallback => ("kernel", 999),
        Activity::Load { region } => ("load", 2 + region),
        Activity::Kernel { region, instance } => ("kernel", 2 + region + 8 * instance),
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
        "tid": 1000 * board + track,
        "args": arguments,
    });
    let mut writer = trace.writer.lock();
    if !writer.has_stopped
        && let Err(error) = without_write_signals(|| writer.append(&event, &trace.path))
    {
        writer.has_stopped = true;
        log::warn!(
            "ALMACL_TRACE: cannot write {}, so the trace ends here: {error}",
            trace.path.display()
        );
    }
}

impl Writer {
    /// Writes to `path`, or to `path.PID` if a running process has that file.
    fn open(path: &Path) -> io::Result<Self> {
        let open =
            |path: &Path| OpenOptions::new().write(true).create(true).truncate(false).open(path);
        let mut file = open(path)?;
        if matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
            file = open(&path.with_added_extension(process::id().to_string()))?;
        }
        file.set_len(0)?;
        file.write_all_at(format!("{OPENING}{CLOSING}").as_bytes(), 0)?;
        Ok(Self { process: process::id(), file, end: OPENING.len() as u64, has_stopped: false })
    }

    fn append(&mut self, event: &Value, path: &Path) -> io::Result<()> {
        // A forked child has inherited its parent's file.
        if self.process != process::id() {
            *self = Self::open(path)?;
        }
        let separator = if self.end == OPENING.len() as u64 { "" } else { "," };
        let text = format!("{separator}\n{event}{CLOSING}");
        if let Err(error) = self.file.write_all_at(text.as_bytes(), self.end) {
            // The disk may be full. Cutting off the torn event and closing the list needs no new room.
            let _ = self.file.set_len(self.end + CLOSING.len() as u64);
            let _ = self.file.write_all_at(CLOSING.as_bytes(), self.end);
            return Err(error);
        }
        self.end += (text.len() - CLOSING.len()) as u64;
        Ok(())
    }
}
