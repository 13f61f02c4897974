//! Requests to a web server or an S3 bucket. Each is retried, and each has a deadline.

mod client;
pub(crate) mod download;
pub(crate) mod endpoint;
pub(crate) mod error;
pub(crate) mod request;
mod retry;
mod s3;
pub(crate) mod tls;
