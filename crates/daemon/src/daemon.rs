//! The daemon's boards, accounts and sessions, and what an operator can do with them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use almacl::BuildQueue;
use almacl_kernels::Kernel;
use almacl_protocol::greeting::{Refusal, Welcome};
use almacl_protocol::status::Status;
use almacl_protocol::{Channel, Serial};
use bitstream_db::Digest;
use parking_lot::Mutex;

use crate::account::{Account, UserLimits};
use crate::board::{Board, Description};
use crate::peer::{Grantee, Peer};
use crate::session::{Ending, Session};

const MAX_SESSIONS: usize = 1024;
const MAX_SESSIONS_OF_A_USER: usize = 128;
const REVOKED: &str = "this socket's shares have been given to another";

pub(crate) struct Daemon {
    boards: Vec<Arc<Board>>,
    limits: UserLimits,
    pub builds: Arc<BuildQueue>,
    registry: Mutex<Registry>,
}

#[derive(Default)]
struct Registry {
    /// By the board's index and the user's name.
    accounts: BTreeMap<(usize, String), Arc<Account>>,
    sessions: BTreeMap<u64, Arc<Session>>,
    last_session_id: u64,
    clients_cut_off: u64,
    is_stopping: bool,
    reload_error: Option<String>,
}

/// A session that is in the registry until this is dropped.
pub(crate) struct Admission<'a> {
    daemon: &'a Daemon,
    pub session: Arc<Session>,
    pub welcome: Welcome,
    kernels: Vec<Arc<Kernel>>,
}

impl Daemon {
    pub(crate) fn new(boards: Vec<Arc<Board>>, limits: UserLimits, build_jobs: usize) -> Self {
        Self { boards, limits, builds: BuildQueue::new(build_jobs), registry: Mutex::default() }
    }

    pub(crate) fn boards(&self) -> &[Arc<Board>] {
        &self.boards
    }

    pub(crate) fn sessions(&self) -> Vec<Arc<Session>> {
        self.registry.lock().sessions.values().cloned().collect()
    }

    /// Describes the board that a peer knows by this number.
    pub(crate) fn describe(&self, peer: &Peer, number: usize) -> Result<Description, Refusal> {
        let granted = peer.grantee.as_ref().map(|grantee| &grantee.grant.boards);
        let count = granted.map_or(self.boards.len(), Vec::len);
        if number >= count {
            let why = format!("the daemon's boards are numbered 0 to {}", count - 1);
            return Err(Refusal::permanent(why));
        }
        Ok(self.boards[granted.map_or(number, |boards| boards[number].board)].describe(count))
    }

    /// Begins a session, which the caller goes on to serve.
    pub(crate) fn admit(
        &self,
        peer: Peer,
        number: usize,
        pins: Option<Vec<Digest>>,
        channel: Channel,
    ) -> Result<Admission<'_>, Refusal> {
        let Description { welcome, kernels } = self.describe(&peer, number)?;
        let granted = peer.grantee.as_ref().map(|grantee| grantee.grant.boards[number]);
        let board = granted.map_or(number, |granted| granted.board);
        let mut registry = self.registry.lock();
        if peer.grantee.as_ref().is_some_and(|grantee| grantee.is_revoked.load(Relaxed)) {
            return Err(Refusal::permanent(REVOKED));
        }
        if registry.is_stopping {
            return Err(Refusal::temporary("it is stopping"));
        }
        let own = registry.sessions.values().filter(|other| other.peer.user == peer.user).count();
        if own >= MAX_SESSIONS_OF_A_USER || registry.sessions.len() >= MAX_SESSIONS {
            return Err(Refusal::temporary(format!(
                "it takes {MAX_SESSIONS_OF_A_USER} clients of a user, and {MAX_SESSIONS} in all"
            )));
        }
        let new_account = || {
            Arc::new(Account::new(
                self.boards[board].clone(),
                &peer.user,
                &self.limits,
                granted,
                self.builds.clone(),
            ))
        };
        let account =
            registry.accounts.entry((board, peer.user.clone())).or_insert_with(new_account).clone();
        registry.last_session_id += 1;
        let id = registry.last_session_id;
        let session =
            Arc::new(Session::new(id, peer, board, account, pins.map(Arc::from), channel));
        registry.sessions.insert(id, session.clone());
        Ok(Admission { daemon: self, session, welcome, kernels })
    }

    /// Ends a grant's sessions, and forgets its accounts, since the next grant may have the same name.
    pub(crate) fn revoke(&self, grantee: &Grantee) {
        let mut registry = self.registry.lock();
        grantee.is_revoked.store(true, Relaxed);
        registry.accounts.retain(|(_, user), _| *user != grantee.user);
        drop(registry);
        for session in self.sessions().iter().filter(|session| session.peer.user == grantee.user) {
            session.end(Ending::Dismissed(REVOKED.to_owned()));
        }
    }

    /// Refuses new sessions from now on, and asks every client to save its buffers.
    pub(crate) fn announce_restart(&self) {
        self.registry.lock().is_stopping = true;
        for session in self.sessions() {
            session.announce_restart();
        }
    }

    pub(crate) fn set_reload_error(&self, error: Option<String>) {
        self.registry.lock().reload_error = error;
    }

    /// The status as an operator sees it.
    pub(crate) fn status(&self) -> Status {
        // A board may take a while to report, so the registry is not held meanwhile.
        let registry = self.registry.lock();
        let accounts = registry.accounts.clone();
        let clients_cut_off = registry.clients_cut_off;
        let reload_error = registry.reload_error.clone();
        drop(registry);

        let mut boards = Vec::new();
        for (index, board) in self.boards.iter().enumerate() {
            let own = accounts.iter().filter(|((board, _), _)| *board == index);
            boards.push(board.status(own.map(|(_, account)| account.status()).collect()));
        }
        let clients = self.sessions().iter().map(|session| session.status()).collect();
        Status { boards, clients, builds: self.builds.status(), clients_cut_off, reload_error }
    }

    pub(crate) fn status_for(&self, peer: &Peer) -> Status {
        let mut status = self.status();
        if !peer.is_operator {
            status.restrict_to(&peer.user);
        }
        status
    }

    /// Fails one launch of a client, or ends the client's session.
    pub(crate) fn abort(
        &self,
        peer: &Peer,
        client: u64,
        launch: Option<Serial>,
    ) -> Result<(), Refusal> {
        let user = &peer.user;
        let session = self.registry.lock().sessions.get(&client).cloned();
        let session = match session {
            Some(session) if peer.is_operator || session.peer.user == *user => session,
            _ if peer.is_operator => {
                return Err(Refusal::permanent(format!("there is no client {client}")));
            }
            // The same words whether or not another user has such a client.
            _ => {
                return Err(Refusal::permanent(format!(
                    "{user} has no client {client}, and only an operator may abort another user's"
                )));
            }
        };
        let Some(launch) = launch else {
            session.end(Ending::Dismissed(format!("{user} has aborted this client")));
            return Ok(());
        };
        if !session.abort_launches(Some(launch), &format!("{user} has aborted the launch")) {
            return Err(Refusal::permanent(format!(
                "client {client} has no pending launch {launch}"
            )));
        }
        log::info!("{user} has aborted a launch of client {client} ({})", session.peer.user);
        Ok(())
    }
}

impl Admission<'_> {
    /// Serves the session until it ends, and logs its beginning and its end.
    pub(crate) fn serve(mut self) {
        let session = &self.session;
        let client = format!("client {} ({})", session.id, session.peer.user);
        log::info!("{client} is {}, on board {}", session.peer.origin, session.board_index);
        let ending = session.run(std::mem::take(&mut self.kernels));

        let counts: Vec<_> =
            session.launched().iter().map(|(name, count)| format!("{count} of {name}")).collect();
        let launched = if counts.is_empty() { "nothing".to_owned() } else { counts.join(", ") };
        match ending {
            Ending::ClientLeft => log::info!("{client} has left, having launched {launched}"),
            Ending::DaemonStopped if session.has_saved_buffers() => {
                log::info!("{client} has saved its buffers, having launched {launched}");
            }
            Ending::DaemonStopped => {
                log::warn!("{client} has not saved its buffers, having launched {launched}");
            }
            Ending::Dismissed(why) => {
                log::info!("{client} was told that {why}, having launched {launched}");
            }
            Ending::CutOff(why) => {
                self.daemon.registry.lock().clients_cut_off += 1;
                log::warn!("{client} is cut off, as {why}, having launched {launched}");
            }
        }
    }
}

impl Drop for Admission<'_> {
    fn drop(&mut self) {
        self.daemon.registry.lock().sessions.remove(&self.session.id);
    }
}
