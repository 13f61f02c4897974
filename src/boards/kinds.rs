//! The kinds of board, by the names that users give them.

use std::sync::Arc;

use super::board::Board;
use super::spec::{Options, SpecError};
use super::{altera, aws, litex, rtl, soc, virtual_board, xdma, xrt};

/// Opens a board, taking the options that its kind knows. It touches no logic and starts no thread.
pub fn open(kind: &str, options: &mut Options) -> Result<Arc<dyn Board>, SpecError> {
    Ok(match kind {
        "virtual" => Arc::new(virtual_board::VirtualBoard::open(options)?),
        "rtl" => Arc::new(rtl::RtlBoard::open(options)?),
        "xrt" => Arc::new(xrt::XrtBoard::open(options)?),
        "xdma" => Arc::new(xdma::XdmaBoard::open(options)?),
        "aws" => Arc::new(aws::AwsBoard::open(options)?),
        "altera" => Arc::new(altera::AlteraBoard::open(options)?),
        "soc" => Arc::new(soc::SocBoard::open(options)?),
        "litex" => Arc::new(litex::LitexBoard::open(options)?),
        _ => return Err(SpecError::Kind(kind.to_owned())),
    })
}
