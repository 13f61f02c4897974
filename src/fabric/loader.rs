//! The steps that bring an image to life. The slow ones, which may never return, have a thread each.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use almacl_device::{Fault, FaultKind};
use almacl_host::guest;
use almaif::Accelerator;
use bitstream_db::{About, Image};
use serde_json::json;

use super::context::BoardContext;
use super::message::{Files, Mailbox, ManagerRequest};
use crate::boards::{Board, BoardError, Window};
use crate::trace::{self, Activity};

/// The pause before each further attempt at a load.
const RETRY_PAUSES: [Duration; 2] = [Duration::from_millis(5), Duration::from_millis(100)];

/// It ends in `Errand::Claimed`.
pub(super) fn claim(site: Arc<BoardContext>, mailbox: Arc<Mailbox>) -> Result<(), Fault> {
    let claim = move || {
        let outcome =
            guest::contain(|| site.claim(site.policy.lock_timeout)).map_err(Fault::bug).flatten();
        mailbox.send(ManagerRequest::Claimed(outcome));
    };
    guest::spawn("claim", claim).map(drop).map_err(Fault::no_thread)
}

/// It ends in `Errand::Loaded`.
pub(super) fn load(
    site: Arc<BoardContext>,
    region: usize,
    (image, user): (&Image, Option<&str>),
    files: Arc<Files>,
    mailbox: Arc<Mailbox>,
) -> Result<(), Fault> {
    let (name, version) = (image.name.clone(), image.version.clone());
    let user = user.map(|user| format!(" for {user}")).unwrap_or_default();
    let load = move || {
        let start = Instant::now();
        let outcome = guest::contain(|| load_with_retries(&*site.board, region, &files.bitstream))
            .map_err(Fault::bug)
            .flatten();
        log::info!(
            "board {}: the load of {name} {version} into region {region}{user} took {:?}",
            site.number,
            start.elapsed()
        );
        trace::record(
            site.number,
            Activity::Load { region },
            &name,
            start..Instant::now(),
            || json!({ "region": region, "version": version, "bytes": files.bitstream.len(), "ok": outcome.is_ok() }),
        );
        mailbox.send(ManagerRequest::Loaded { region, outcome });
    };
    guest::spawn("load", load).map(drop).map_err(Fault::no_thread)
}

pub(super) fn load_with_retries(
    board: &dyn Board,
    region: usize,
    bitstream: &[u8],
) -> Result<Vec<Window>, Fault> {
    for pause in RETRY_PAUSES {
        match board.load(region, bitstream) {
            Err(error @ BoardError::Failed(_)) => {
                log::info!("a load into region {region} failed: {error}; trying again")
            }
            outcome => return Ok(outcome?),
        }
        thread::sleep(pause);
    }
    Ok(board.load(region, bitstream)?)
}

/// Starts the image's accelerators in a loaded region. Each comes with its window's index.
pub(super) fn start_accelerators(
    site: &BoardContext,
    region: usize,
    windows: &[Window],
    (image, firmware): (&Image, &[u8]),
) -> Result<Vec<(usize, Accelerator)>, Fault> {
    let (properties, mut started) = (&image.about.properties, Vec::new());
    let wanted = properties.get(About::IP);
    for (index, window) in windows.iter().enumerate() {
        if wanted
            .zip(window.name.as_ref())
            .is_none_or(|(all, name)| all.split(',').any(|it| it == name))
        {
            let accelerator = Accelerator::start(site.board.clone(), region, window, firmware)?;
            properties.get(About::IMAGE_ID).map_or(Ok(()), |id| accelerator.check_image(id))?;
            if !site.is_shared() {
                accelerator.allow_all_memory()?;
            }
            started.push((index, accelerator));
        }
    }
    if started.is_empty() {
        let found: Vec<_> = windows.iter().filter_map(|window| window.name.as_deref()).collect();
        let expected =
            wanted.map_or("an IP".to_owned(), |name| format!("the IP {}", name.escape_debug()));
        return Err(Fault::new(
            FaultKind::Refused,
            format!("expected {expected} in it but found {found:?}"),
        ));
    }
    Ok(started)
}
