//! The daemon: who may have a session, and the operator's orders.

mod accounts;
mod checks;
mod fuzzing;
mod listener;
mod session;

use std::collections::BTreeMap;
use std::sync::Arc;

use accounts::Account;
pub use accounts::UserLimits;
use almacl_device::{BuiltInKernels, Device, Fault};
use almacl_kernels::Kernel;
pub use fuzzing::FuzzHarness;
use parking_lot::Mutex;
use serde_json::json;
use session::{Session, SessionEnd};

use super::channel::Channel;
use super::greeting::Welcome;
use super::protocol::MAX_PIECE;
use super::protocol::Serial;
use super::status::{BoardStatus, Status};
use crate::fabric::Fabric;

const MAX_SESSIONS: usize = 1024;
const MAX_SESSIONS_OF_A_USER: usize = 128;

pub struct Daemon {
    fabrics: Vec<Arc<Fabric>>,
    terms: UserLimits,
    registry: Mutex<Registry>,
}

#[derive(Default)]
struct Registry {
    /// By board and user.
    accounts: BTreeMap<(usize, String), Arc<Account>>,
    sessions: BTreeMap<u64, Arc<Session>>,
    last_id: u64,
    cut_off: u64,
}

/// Who is at the other end of a connection.
struct Peer {
    user: String,
    peer: String,
    is_operator: bool,
}

/// A session that is on the registry until this is dropped.
struct Admission<'a> {
    daemon: &'a Daemon,
    session: Arc<Session>,
    kernels: Vec<Arc<Kernel>>,
}

impl Daemon {
    pub fn start(fabrics: Vec<Fabric>, terms: UserLimits) -> Result<Arc<Self>, Fault> {
        for fabric in &fabrics {
            fabric.isolate_users();
            fabric.start()?;
        }
        Ok(Arc::new(Self {
            fabrics: fabrics.into_iter().map(Arc::new).collect(),
            terms,
            registry: Mutex::default(),
        }))
    }

    pub fn fabrics(&self) -> &[Arc<Fabric>] {
        &self.fabrics
    }

    pub fn status(&self) -> Status {
        let registry = self.registry.lock();
        let (accounts, sessions, clients_cut_off) =
            (registry.accounts.clone(), registry.sessions.clone(), registry.cut_off);
        drop(registry);
        let boards = self.fabrics.iter().enumerate().map(|(index, fabric)| {
            let (sensors, users) =
                (fabric.sensors(), accounts.iter().filter(|((board, _), _)| *board == index));
            let users = users.map(|(_, account)| account.status()).collect();
            BoardStatus {
                name: fabric.info().name.clone(),
                celsius: sensors.celsius,
                watts: sensors.watts,
                state: fabric.survey(),
                users,
            }
        });
        Status {
            boards: boards.collect(),
            clients: sessions.values().map(|session| session.status()).collect(),
            clients_cut_off,
        }
    }

    /// Tells every client that the daemon is stopping. Returns whether the boards have fallen idle.
    pub fn wind_down(&self) -> bool {
        let sessions = self.registry.lock().sessions.clone();
        sessions.values().for_each(|session| session.dismiss("it is stopping".to_owned()));
        self.fabrics.iter().all(|fabric| fabric.survey().is_some_and(|survey| survey.queued == 0))
    }

    fn describe(&self, board: usize) -> Result<Welcome, String> {
        let boards = self.fabrics.len();
        let fabric = self
            .fabrics
            .get(board)
            .ok_or_else(|| format!("the daemon's boards are numbered 0 to {}", boards - 1))?;
        let kernels = fabric
            .list()
            .map(|kernels| kernels.iter().map(|kernel| json!(kernel.description)).collect());
        let piece_size = fabric.best_piece().unwrap_or(MAX_PIECE);
        Ok(Welcome { boards, info: fabric.info().clone(), piece_size, kernels })
    }

    fn admit(
        &self,
        visitor: &Peer,
        board: usize,
        channel: Channel,
    ) -> Result<(Admission<'_>, Welcome), String> {
        let (welcome, fabric) = (self.describe(board)?, &self.fabrics[board]);
        let kernels = welcome.kernels.iter().flat_map(|_| fabric.list()).flatten().collect();
        let mut registry = self.registry.lock();
        let own = registry
            .sessions
            .values()
            .filter(|session| session.account.share.user == visitor.user)
            .count();
        if own >= MAX_SESSIONS_OF_A_USER || registry.sessions.len() >= MAX_SESSIONS {
            return Err(format!(
                "the daemon takes {MAX_SESSIONS_OF_A_USER} clients of a user, and {MAX_SESSIONS} in all"
            ));
        }
        let new = || Arc::new(Account::new(fabric.clone(), &visitor.user, &self.terms));
        let account =
            registry.accounts.entry((board, visitor.user.clone())).or_insert_with(new).clone();
        registry.last_id += 1;
        let session =
            Arc::new(Session::new(registry.last_id, visitor.peer.clone(), board, account, channel));
        registry.sessions.insert(session.id, session.clone());
        Ok((Admission { daemon: self, session, kernels }, welcome))
    }

    fn abort(&self, visitor: &Peer, client: u64, launch: Option<Serial>) -> Result<(), String> {
        let session = self
            .registry
            .lock()
            .sessions
            .get(&client)
            .cloned()
            .ok_or_else(|| format!("there is no client {client}"))?;
        let (owner, user) = (&session.account.share.user, &visitor.user);
        if !visitor.is_operator && owner != user {
            return Err(format!(
                "client {client} is {owner}'s; only they, root and the daemon's own user may abort it"
            ));
        }
        match launch {
            None => session.dismiss(format!("{user} has aborted this client")),
            Some(_) if session.abort(launch, &format!("{user} has aborted the launch")) => {
                log::info!("{user} has aborted a launch of client {client} ({owner})")
            }
            Some(launch) => return Err(format!("client {client} has no pending launch {launch}")),
        }
        Ok(())
    }
}

impl Admission<'_> {
    fn serve(mut self) {
        let (session, user) = (&self.session, &self.session.account.share.user);
        log::info!(
            "client {} ({user}) is {}, on board {}",
            session.id,
            session.peer,
            session.board
        );
        let parting = session.run(std::mem::take(&mut self.kernels));
        let counts = Vec::from_iter(
            session.launched().iter().map(|(name, count)| format!("{count} of {name}")),
        );
        let record = if counts.is_empty() { "nothing".to_owned() } else { counts.join(", ") };
        match parting {
            SessionEnd::Left => {
                log::info!("client {} ({user}) has left, having launched {record}", session.id)
            }
            SessionEnd::Dismissed(why) => log::info!(
                "client {} ({user}) was told that {why}, having launched {record}",
                session.id
            ),
            SessionEnd::CutOff(why) => {
                self.daemon.registry.lock().cut_off += 1;
                log::warn!(
                    "client {} ({user}) is cut off, as {why}, having launched {record}",
                    session.id
                );
            }
        }
    }
}

impl Drop for Admission<'_> {
    fn drop(&mut self) {
        self.daemon.registry.lock().sessions.remove(&self.session.id);
    }
}
