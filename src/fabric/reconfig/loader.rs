//! The steps that bring a bitstream to life. The slow ones, which may never return, get a thread each.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use almacl_device::{Fault, FaultKind};
use almacl_host::guest;
use almaif::{Accelerator, BoardError, Window};
use bitstream_db::About;
use serde_json::json;

use crate::boards::Board;
use crate::fabric::bitstream::{Bitstream, Files};
use crate::fabric::context::BoardContext;
use crate::fabric::manager_queue::{ManagerQueue, ManagerRequest};
use crate::trace::{self, Activity};

/// The pause before each further attempt at a load.
const RETRY_PAUSES: [Duration; 2] = [Duration::from_millis(5), Duration::from_millis(100)];

#[derive(Clone)]
pub struct LoadRequest {
    pub region: usize,
    pub bitstream: Arc<Bitstream>,
    pub files: Arc<Files>,
    /// Whose launch the load is for, on a shared board.
    pub user: Option<String>,
}

/// Takes the board from other processes. It ends in `ManagerRequest::Claimed`.
pub fn spawn_claim(context: Arc<BoardContext>, manager: Arc<ManagerQueue>) -> Result<(), Fault> {
    let claim = move || {
        let outcome = guest::contain(|| context.claim(context.policy.lock_timeout));
        manager.send(ManagerRequest::Claimed(outcome.map_err(Fault::bug).flatten()));
    };
    guest::spawn("claim", claim).map(drop).map_err(Fault::no_thread)
}

/// Loads a region. It ends in `ManagerRequest::Loaded`.
pub fn spawn_load(
    context: Arc<BoardContext>,
    manager: Arc<ManagerQueue>,
    LoadRequest { region, bitstream, files, user }: LoadRequest,
) -> Result<(), Fault> {
    let load = move || {
        let start = Instant::now();
        let outcome = guest::contain(|| load(&*context.board, region, &files.configuration));
        let outcome = outcome.map_err(Fault::bug).flatten();
        let (board, name, version) = (context.number, bitstream.name(), &bitstream.entry.version);
        let user = user.map(|user| format!(" for {user}")).unwrap_or_default();
        let took = start.elapsed();
        log::info!(
            "board {board}: the load of {name} {version} into region {region}{user} took {took:?}"
        );
        let bytes = files.configuration.len();
        let details = || json!({ "region": region, "version": version, "bytes": bytes, "ok": outcome.is_ok() });
        trace::record(board, Activity::Load { region }, name, start..start + took, details);
        manager.send(ManagerRequest::Loaded { region, outcome });
    };
    guest::spawn("load", load).map(drop).map_err(Fault::no_thread)
}

/// Loads a region, with up to three attempts.
pub fn load(board: &dyn Board, region: usize, file: &[u8]) -> Result<Vec<Window>, Fault> {
    for pause in RETRY_PAUSES {
        match board.load(region, file) {
            Err(error @ BoardError::Failed(_)) => {
                log::info!("a load into region {region} failed: {error}; trying again");
            }
            outcome => return Ok(outcome?),
        }
        thread::sleep(pause);
    }
    Ok(board.load(region, file)?)
}

/// Starts a bitstream's accelerators in a loaded region. Each comes with the index of its window, and
/// there is at least one.
pub fn start_accelerators(
    context: &BoardContext,
    region: usize,
    windows: &[Window],
    bitstream: &Bitstream,
    firmware: &[u8],
) -> Result<Vec<(usize, Accelerator)>, Fault> {
    let properties = &bitstream.entry.about.properties;
    let wanted = properties.get(About::IP);
    let mut started = Vec::new();
    for (index, window) in windows.iter().enumerate() {
        if let (Some(wanted), Some(name)) = (wanted, &window.name)
            && !wanted.split(',').any(|one| one == name)
        {
            continue;
        }
        let accelerator = Accelerator::start(context.board.clone(), region, window, firmware)?;
        if let Some(id) = properties.get(About::IMAGE_ID) {
            accelerator.check_image(id)?;
        }
        if context.is_shared() {
            // The guard opens for one launch at a time.
        } else if context.board.allocator().is_some() {
            accelerator.allow_all_memory()?;
        } else if accelerator.is_guarded() {
            // On an SoC, all that the accelerator can address includes the host's own memory.
            accelerator.allow_only(&[(context.board.info().memory.clone(), true)])?;
        }
        started.push((index, accelerator));
    }
    if started.is_empty() {
        let found = Vec::from_iter(windows.iter().filter_map(|window| window.name.as_deref()));
        let expected = match wanted {
            Some(name) => format!("the IP {}", name.escape_debug()),
            None => "an IP".to_owned(),
        };
        let message = format!("expected {expected} in it but found {found:?}");
        return Err(Fault::new(FaultKind::Refused, message));
    }
    Ok(started)
}
