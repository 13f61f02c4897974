//! Serves a database's folder over HTTP. It holds no signing key, and only checks what it is sent.

mod download;
mod listen;
mod metrics;
mod refusal;
mod routes;
mod sendfile;
mod site;
mod small_files;
mod tokens;
mod upload;

pub use listen::{Tls, serve};
pub use site::{Pages, Renderer, Site};
pub use tokens::Tokens;
