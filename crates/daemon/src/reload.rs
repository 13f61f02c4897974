//! Keeps a running daemon up to date: it reads its databases on a timer, and all its settings on SIGHUP.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::thread;
use std::time::Duration;

use almacl::boards::Spec;
use almacl::config::Config;
use almacl::library::{Freshness, Library, Lock};
use anyhow::{Result, ensure};

use crate::credentials::{CredentialFiles, CurrentCredentials};
use crate::daemon::Daemon;
use crate::session::Ending;

/// The daemon's config file and lock file, as they were when they were read.
pub(crate) struct StoredSettings {
    pub config: Config,
    lock: Option<Lock>,
}

impl StoredSettings {
    pub(crate) fn read() -> Result<Self> {
        // The daemon's own socket must not count as a board.
        let config = Config { has_system_daemon: false, ..Config::load()? };
        Ok(Self { lock: config.read_lock()?, config })
    }

    fn boards(&self) -> Option<&Vec<Spec>> {
        self.config.boards.as_ref().map(|boards| &boards.value)
    }

    fn library(&self, freshness: Freshness) -> Library {
        let Config { databases, cache, .. } = self.config.clone();
        Library::new(databases, cache, self.lock.clone(), freshness)
    }
}

/// Keeps the tokens and the certificate up to date.
pub(crate) struct CredentialReloader {
    pub daemon: Arc<Daemon>,
    pub files: CredentialFiles,
    pub credentials: Arc<CurrentCredentials>,
}

/// Keeps the boards' images up to date.
pub(crate) struct CatalogReloader {
    daemon: Arc<Daemon>,
    settings: StoredSettings,
    /// Why the last reload was refused. It stays until the next one, however the databases fare meanwhile.
    settings_error: Option<String>,
    database_error: Option<String>,
}

/// Starts to read the databases after each `interval`, and returns where to ask for a reload of everything.
///
/// The credentials have a thread of their own, so that a slow database cannot delay a token's revocation.
pub(crate) fn start(
    credentials: CredentialReloader,
    images: CatalogReloader,
    interval: Duration,
) -> SyncSender<()> {
    let (request, requests) = mpsc::sync_channel(1);
    let (pass_on, passed_on) = mpsc::channel();
    thread::spawn(move || images.run(&passed_on, interval));
    thread::spawn(move || {
        for () in requests {
            let _ = pass_on.send(credentials.reload());
        }
    });
    request
}

impl CredentialReloader {
    /// Replaces the certificate and the tokens, and ends the sessions whose tokens have been revoked.
    fn reload(&self) -> Result<()> {
        self.credentials.replace(self.files.read()?);
        let credentials = self.credentials.get();
        for session in self.daemon.sessions() {
            let peer = &session.peer;
            if peer.token.is_some_and(|token| credentials.users.get(&token) != Some(&peer.user)) {
                session.end(Ending::Dismissed("this client's token has been revoked".to_owned()));
            }
        }
        Ok(())
    }
}

impl CatalogReloader {
    pub(crate) fn new(daemon: Arc<Daemon>, settings: StoredSettings) -> Self {
        Self { daemon, settings, settings_error: None, database_error: None }
    }

    /// Each request says how the reload of the credentials went, so that one line reports on both.
    fn run(mut self, requests: &Receiver<Result<()>>, interval: Duration) {
        loop {
            match requests.recv_timeout(interval) {
                // One reload serves all the requests that came during the last.
                Ok(first) => self.reload(requests.try_iter().last().unwrap_or(first)),
                Err(RecvTimeoutError::Timeout) => self.refresh_databases(),
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    fn reload(&mut self, credentials: Result<()>) {
        let settings = self.adopt_settings();
        let is_adopted = settings.is_ok();
        let errors = [credentials.err(), settings.err()].into_iter().flatten();
        let errors: Vec<_> = errors.map(|error| format!("{error:#}")).collect();
        self.settings_error = (!errors.is_empty()).then(|| errors.join("; "));
        if is_adopted {
            self.report_databases(None);
        } else {
            // A mistake in the config file must not hold back the yank for which the signal was sent.
            self.refresh_databases();
        }
        match &self.settings_error {
            Some(error) => log::warn!("the old settings stay in force: {error}"),
            None => log::info!("the settings have been read again"),
        }
    }

    /// Adopts the config file and the lock file if every board can read its databases, and else nothing.
    fn adopt_settings(&mut self) -> Result<()> {
        let settings = StoredSettings::read()?;
        ensure!(
            settings.boards() == self.settings.boards(),
            "the list of boards has changed, and that takes a restart"
        );
        let library = settings.library(Freshness::Current);
        let mut selections = Vec::new();
        for board in self.daemon.boards() {
            selections.push(board.select(&library)?);
        }
        for (board, selection) in self.daemon.boards().iter().zip(selections) {
            board.adopt(selection);
        }
        self.settings = settings;
        Ok(())
    }

    /// Reads the databases again. A board whose only database cannot be read keeps the images that it has.
    fn refresh_databases(&mut self) {
        let current = self.settings.library(Freshness::Current);
        let cached = self.settings.library(Freshness::Quick);
        let has_several = self.settings.config.databases.len() > 1;
        let mut error = None;
        for board in self.daemon.boards() {
            match board.select(&current) {
                Ok(selection) => board.adopt(selection),
                Err(fault) => {
                    error.get_or_insert(fault.message);
                    // One database that is down must not hide a yank in another.
                    if has_several && let Ok(selection) = board.select(&cached) {
                        board.adopt(selection);
                    }
                }
            }
        }
        self.report_databases(error);
    }

    /// Brings the status up to date, and logs a change in whether the databases can be read.
    fn report_databases(&mut self, error: Option<String>) {
        self.daemon.set_reload_error(self.settings_error.clone().or(error.clone()));
        if error != self.database_error {
            match &error {
                Some(error) => log::warn!("cannot follow the databases: {error}"),
                None => log::info!("the databases can be read again"),
            }
        }
        self.database_error = error;
    }
}
