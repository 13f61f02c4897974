//! The distributor's side: making and changing a database, wherever it is hosted.

mod collector;
mod delegating;
mod error;
pub(crate) mod folder_store;
mod foreign_files;
pub mod header;
mod open;
mod publisher;
mod root_writer;
mod rules;
mod signing_key;
mod snapshot;
pub(crate) mod store;
mod web_store;

pub use delegating::Grant;
pub use error::PublishError;
pub use publisher::Publisher;
pub use signing_key::SigningKey;
pub use snapshot::Snapshot;
