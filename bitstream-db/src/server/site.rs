//! What a server serves, and to whom.

use std::collections::HashMap;
use std::path::PathBuf;

use super::tokens::Tokens;
use crate::publish::{PublishError, Snapshot};

/// Static pages by file name, for people who open the database in a browser.
pub type Pages = HashMap<String, String>;
/// Makes the pages. It is called again whenever the root has changed.
pub type Renderer = Box<dyn Fn(&Snapshot) -> Result<Pages, PublishError> + Send + Sync>;

pub struct Site {
    pub folder: PathBuf,
    /// If there are any of these, reading takes one of them or a publisher's token.
    pub readers: Tokens,
    /// If there are none of these, nothing can be written.
    pub publishers: Tokens,
    pub pages: Option<Renderer>,
}

impl Site {
    /// A site that anyone can read and nobody can write, with no pages.
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, readers: Tokens::default(), publishers: Tokens::default(), pages: None }
    }
}
