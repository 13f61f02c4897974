//! Serves a database's folder over HTTP. It holds no signing key, and only checks what it is sent.

mod download;
mod listen;
mod metrics;
mod routes;
mod sendfile;
mod small_files;
mod tokens;
mod upload;

use std::collections::HashMap;
use std::path::PathBuf;

pub use listen::{Tls, serve};
pub use tokens::Tokens;

use crate::publish::{PublishError, Snapshot};

/// Static pages by file name, for people who open the database in a browser.
pub type Pages = HashMap<String, String>;
/// Called again when the root has changed.
pub type Renderer = Box<dyn Fn(&Snapshot) -> Result<Pages, PublishError> + Send + Sync>;

pub struct Site {
    pub folder: PathBuf,
    /// If there are any, reading takes one of them, or a publisher's.
    pub readers: Tokens,
    /// Without any, nothing can be written.
    pub publishers: Tokens,
    pub pages: Option<Renderer>,
}

impl Site {
    /// Open to all for reading, with no pages.
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, readers: Tokens::default(), publishers: Tokens::default(), pages: None }
    }
}
