//! Reads the daemon's tokens and certificates again, while it runs.

use std::sync::Arc;
use std::sync::mpsc::Receiver;

use almacl::config::Config;
use anyhow::Result;

use crate::credentials::{CredentialFiles, CurrentCredentials};
use crate::daemon::Daemon;
use crate::session::Ending;

pub(crate) struct Reloader {
    daemon: Arc<Daemon>,
    files: CredentialFiles,
    credentials: Arc<CurrentCredentials>,
}

/// The daemon's settings. Its own socket must not count as a board.
pub(crate) fn load_config() -> Result<Config> {
    Ok(Config { has_system_daemon: false, ..Config::load()? })
}

impl Reloader {
    pub(crate) fn new(
        daemon: Arc<Daemon>,
        files: CredentialFiles,
        credentials: Arc<CurrentCredentials>,
    ) -> Self {
        Self { daemon, files, credentials }
    }

    /// Reloads for each request.
    pub(crate) fn run(self, requests: &Receiver<()>) {
        for () in requests {
            let error = self.reload_credentials().err().map(|error| format!("{error:#}"));
            match &error {
                Some(error) => log::warn!("the old settings stay in force: {error}"),
                None => log::info!("the settings have been read again"),
            }
            self.daemon.set_reload_error(error);
        }
    }

    /// Replaces the certificate and the tokens, and ends the sessions whose tokens have been revoked.
    fn reload_credentials(&self) -> Result<()> {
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
