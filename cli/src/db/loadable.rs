//! Checks an image's files against what its shell's boards can load.
//!
//! A version can never be changed once it is published, so a file that cannot load is refused before
//! it takes one.

use almacl::boards::litex;
use almacl_hwgen::image_file::BitstreamFile;
use anyhow::{Result, bail, ensure};
use bitstream_db::ANY_SHELL_BUILD;
use bitstream_db::formats::bit::Extent;
use bitstream_db::formats::xclbin::EMULATED;
use bitstream_db::publish::header::{Kind, same_part};

/// Where a file is to be loaded.
pub struct Destination<'a> {
    pub shell: &'a str,
    pub shell_build: &'a str,
    /// `None` for a file that fits every region.
    pub region: Option<usize>,
    /// How many files the image has for its regions.
    pub file_count: usize,
}

/// What is known of a shell from its name.
struct KnownShell {
    kind: Kind,
    /// The start of the name of its FPGA part.
    part: Option<&'static str>,
    /// The kind of board, for a shell that takes AMD's bitstreams.
    board: Option<AmdBoard>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum AmdBoard {
    Soc,
    Xdma,
}

impl KnownShell {
    /// `None` for a name that a user has chosen, or that only a file's header gives.
    fn named(shell: &str) -> Option<Self> {
        let taking = |kind| Some(Self { kind, part: None, board: None });
        let amd = |board, part| {
            Some(Self { kind: Kind::AmdBitstream, part: Some(part), board: Some(board) })
        };
        match shell {
            "virtual" => taking(Kind::VirtualDescriptor),
            "rtl" => taking(Kind::RtlImage),
            "aws-f1" | "aws-f2" => taking(Kind::Agfi),
            "a10gx" => taking(Kind::Aocx),
            "pynq-z1" => amd(AmdBoard::Soc, "xc7z020"),
            "xdma-u200" => amd(AmdBoard::Xdma, "xcu200"),
            _ if is_vitis_shell(shell) => taking(Kind::Xclbin),
            _ => litex::shells::named(shell).map(|shell| Self {
                kind: Kind::Ecp5Bitstream,
                part: Some(&shell.part),
                board: None,
            }),
        }
    }
}

/// Whether a name is like `xilinx_u280_gen3x16_xdma_1`.
fn is_vitis_shell(shell: &str) -> bool {
    let revision = shell.trim_end_matches(EMULATED).rsplit('_').next().unwrap_or_default();
    shell.starts_with("xilinx_") && revision.parse::<u32>().is_ok()
}

pub fn check(file: &BitstreamFile, destination: &Destination) -> Result<()> {
    let Destination { shell, region, .. } = *destination;
    let name = &file.name;
    let kind = file.header.kind;
    let known = KnownShell::named(shell);
    match (&known, kind) {
        (Some(known), _) => ensure!(
            kind == known.kind,
            "{name} is {kind}, but the shell {shell} loads only {}",
            known.kind
        ),
        (None, Kind::Agfi) => bail!("{name} is {kind}, which is for the shell aws-f1 or aws-f2"),
        (None, Kind::VirtualDescriptor) => {
            bail!("{name} is {kind}, which is for the shell virtual")
        }
        (None, Kind::Ecp5Bitstream) => {
            bail!("{name} is {kind}, which is for a LiteX board's shell")
        }
        (None, Kind::RtlImage) => bail!("{name} is {kind}, which is for the shell rtl"),
        (None, Kind::Xclbin | Kind::Aocx | Kind::AmdBitstream) => {}
    }
    if let Some(region) = region
        && file.fills_the_card()
    {
        ensure!(region == 0, "{name} is {kind}, which fills the card; there is no region {region}");
    }
    if let Some(expected) = known.as_ref().and_then(|known| known.part)
        && let Some(found) = &file.header.part
    {
        ensure!(
            same_part(expected, found),
            "{name} is for the part {found}, but the shell {shell} is on an {expected}"
        );
    }
    match kind {
        Kind::AmdBitstream => check_amd(file, destination, known.and_then(|known| known.board)),
        Kind::RtlImage => file.check_rtl_build(destination.shell_build),
        _ => Ok(()),
    }
}

fn check_amd(
    file: &BitstreamFile,
    destination: &Destination,
    board: Option<AmdBoard>,
) -> Result<()> {
    let BitstreamFile { name, header, .. } = file;
    let shell = destination.shell;
    ensure!(
        !(header.has_overlay && board == Some(AmdBoard::Xdma)),
        "{name} comes with an overlay, which is only for an SoC, and {shell} is a PCIe card"
    );
    ensure!(
        !(header.has_clearing && board == Some(AmdBoard::Soc)),
        "{name} comes with a clearing bitstream, which is only for a PCIe card, and {shell} is an SoC"
    );
    match header.extent {
        Some(Extent::Partial) => ensure!(
            destination.shell_build != ANY_SHELL_BUILD,
            "{name} is a partial bitstream, which fits only the static design that it was built \
             against; give that design's build with --shell-build"
        ),
        Some(Extent::Full) => {
            let is_for_one_region = destination.file_count > 1
                || destination.region.is_some_and(|region| region > 0)
                || header.has_clearing
                || board == Some(AmdBoard::Xdma);
            ensure!(
                !is_for_one_region,
                "{name} is a full bitstream, which would replace the whole shell; a region takes a \
                 partial one, whose header has PARTIAL=TRUE"
            );
        }
        None => {}
    }
    Ok(())
}
