//! Follows the daemon and the kubelet, either of which may be restarted at any time.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, thread};

use almacl_protocol::greeting::Purpose;
use almacl_protocol::status::{BoardStatus, Status};
use almacl_protocol::unix;
use anyhow::{Context, Result};
use tokio::net::UnixListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::api::{self, Registration};
use super::grpc;
use super::labels::NodeLabeller;
use super::service::{OPTIONS, Service};
use super::shares::{BoardFacts, ShareTerms};
use crate::container::{InstalledDriver, RESOURCE_NAME};

const PLUGIN_SOCKET: &str = "almacl.sock";
const KUBELET_SOCKET: &str = "kubelet.sock";
const POLL_INTERVAL: Duration = Duration::from_secs(1);
const REGISTRATION_TIMEOUT: Duration = Duration::from_secs(15);
/// A quick restart of the daemon leaves its boards healthy. The kubelet would reject for good any pod that
/// was on its way to them.
const MISSED_POLLS: u32 = 5;
/// The labels are checked this often even if no board changes, since the node may have been made anew.
const LABEL_INTERVAL: Duration = Duration::from_mins(5);

pub struct PluginSettings {
    /// It must have the same path on the node as in this process.
    pub operator_socket: PathBuf,
    /// The driver's `.icd` file, of which the same holds.
    pub icd: PathBuf,
    /// The kubelet's folder for device plugins.
    pub kubelet_folder: PathBuf,
    pub terms: ShareTerms,
    pub labeller: Option<NodeLabeller>,
}

/// Logs a lasting problem once, and not each time that it is met.
#[derive(Default)]
struct ProblemLog(Option<String>);

/// Runs until SIGTERM or SIGINT comes.
pub fn run_device_plugin(settings: PluginSettings) -> Result<()> {
    let PluginSettings { operator_socket, icd, kubelet_folder, terms, labeller } = settings;
    let driver = InstalledDriver::read(&icd)?;
    let (report, boards) = watch::channel(Vec::new());
    if let Some(labeller) = labeller {
        let boards = boards.clone();
        thread::spawn(move || label_node(&labeller, &boards));
    }
    let socket = operator_socket.clone();
    thread::spawn(move || watch_daemon(&socket, &report));
    let service = Arc::new(Service { terms, driver, operator_socket, boards });

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(async {
        let mut terminate = signal(SignalKind::terminate())?;
        tokio::select! {
            () = stay_registered(service, &kubelet_folder) => {}
            _ = terminate.recv() => {}
            _ = tokio::signal::ctrl_c() => {}
        }
        Ok(())
    });
    runtime.shutdown_background();
    outcome
}

fn watch_daemon(socket: &Path, boards: &watch::Sender<Vec<BoardFacts>>) -> ! {
    let mut problems = ProblemLog::default();
    let mut missed_polls = 0;
    loop {
        let status = unix::ask::<Status>(socket, Purpose::Status).context("cannot ask the daemon");
        let mut facts = boards.borrow().clone();
        if let Some(status) = problems.note(status) {
            missed_polls = 0;
            facts = status.boards.into_iter().map(facts_of).collect();
        } else if missed_polls < MISSED_POLLS {
            missed_polls += 1;
        } else {
            facts.iter_mut().for_each(|board| board.is_healthy = false);
        }
        if facts != *boards.borrow() {
            let healthy = facts.iter().filter(|board| board.is_healthy).count();
            log::info!("{healthy} of the daemon's {} boards are healthy", facts.len());
            boards.send_replace(facts);
        }
        thread::sleep(POLL_INTERVAL);
    }
}

fn facts_of(BoardStatus { shell, memory_size, state, .. }: BoardStatus) -> BoardFacts {
    // A board that is too busy to report is at work.
    let is_healthy = state.is_none_or(|state| {
        let is_usable = |name: &str| !matches!(name, "stuck" | "set-aside");
        !state.is_lost && state.regions.iter().any(|region| is_usable(&region.state))
    });
    BoardFacts { shell, memory_size, is_healthy }
}

fn label_node(labeller: &NodeLabeller, boards: &watch::Receiver<Vec<BoardFacts>>) -> ! {
    let mut problems = ProblemLog::default();
    let mut last: Option<(BTreeSet<String>, Instant)> = None;
    loop {
        let shells = BTreeSet::from_iter(boards.borrow().iter().map(|board| board.shell.clone()));
        let is_current = last
            .as_ref()
            .is_some_and(|(labelled, when)| *labelled == shells && when.elapsed() < LABEL_INTERVAL);
        // There are no shells until the daemon has answered.
        if !shells.is_empty() && !is_current {
            let outcome = labeller.set_shells(&shells).context("cannot label the node");
            last = problems.note(outcome).map(|()| (shells, Instant::now()));
        }
        thread::sleep(POLL_INTERVAL);
    }
}

/// A kubelet that starts removes the plugins' sockets and makes its own anew. The plugin must then listen
/// and register again.
async fn stay_registered(service: Arc<Service>, folder: &Path) {
    let sockets = || [PLUGIN_SOCKET, KUBELET_SOCKET].map(|name| identity_of(&folder.join(name)));
    let mut problems = ProblemLog::default();
    // An empty list of devices would make the kubelet forget those that its pods have.
    let _ = service.boards.clone().wait_for(|boards| !boards.is_empty()).await;
    loop {
        let mut server = JoinSet::new();
        let listening = listen(&folder.join(PLUGIN_SOCKET));
        let before = sockets();
        let registration = async {
            server.spawn(service.clone().serve(listening?));
            register(&folder.join(KUBELET_SOCKET)).await
        };
        if problems.note(registration.await).is_some() {
            log::info!("registered {RESOURCE_NAME} with the kubelet");
            while sockets() == before && server.try_join_next().is_none() {
                sleep(POLL_INTERVAL).await;
            }
        } else {
            sleep(POLL_INTERVAL).await;
        }
    }
}

fn listen(path: &Path) -> Result<UnixListener> {
    let _ = fs::remove_file(path);
    UnixListener::bind(path).with_context(|| format!("cannot listen on {}", path.display()))
}

async fn register(kubelet: &Path) -> Result<()> {
    let registration = Registration {
        version: api::VERSION.to_owned(),
        endpoint: PLUGIN_SOCKET.to_owned(),
        resource_name: RESOURCE_NAME.to_owned(),
        options: Some(OPTIONS),
    };
    let answer = timeout(REGISTRATION_TIMEOUT, grpc::call(kubelet, api::REGISTER, &registration));
    (answer.await.context("it does not answer").flatten())
        .with_context(|| format!("cannot register with the kubelet at {}", kubelet.display()))
}

/// What tells a file from an earlier one of the same name, whose number it may have got.
fn identity_of(path: &Path) -> Option<(u64, i64, i64)> {
    fs::metadata(path).ok().map(|file| (file.ino(), file.mtime(), file.mtime_nsec()))
}

impl ProblemLog {
    fn note<T>(&mut self, outcome: Result<T>) -> Option<T> {
        let problem = outcome.as_ref().err().map(|error| format!("{error:#}"));
        if let Some(sentence) = problem.as_ref().filter(|_| problem != self.0) {
            log::warn!("{sentence}");
        }
        self.0 = problem;
        outcome.ok()
    }
}
