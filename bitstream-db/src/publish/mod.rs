//! The distributor's side: making and changing a database, wherever it is hosted.

mod error;
pub mod header;
mod publisher;
mod signing_key;
mod snapshot;
pub(crate) mod store;
pub(crate) mod web_store;

pub use error::PublishError;
pub use publisher::Publisher;
pub use signing_key::SigningKey;
pub use snapshot::Snapshot;
