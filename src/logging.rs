//! The log's filter and look, which the driver and the command share.

use std::io::Write;

use env_logger::{Builder, Env};

pub const USUAL_LOG: &str = "warn";

/// Builds the logger. `filter` applies unless `ALMACL_LOG` gives another.
pub fn logger(filter: &str) -> Builder {
    let mut builder = Builder::from_env(Env::new().filter_or("ALMACL_LOG", filter));
    builder.format(|line, record| {
        writeln!(line, "almacl: {}: {}", record.level().as_str().to_lowercase(), record.args())
    });
    builder
}
