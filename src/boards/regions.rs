//! What the regions of each shell offer an accelerator, for those shells that almacl can build images for.

use almacl_compiler::verilog::Target;

use super::litex::shells;
use super::rtl::image::Geometry;
use super::{aws, rtl};

/// The regions of a card's shell. The resources are estimates, which leave room for the shell and for routing.
pub struct RegionSpec {
    pub shell: &'static str,
    /// The width of the memory bus, in bits.
    pub width: usize,
    pub clock_mhz: u32,
    /// An estimate of the part's speed, where an ECP5 at speed grade 8 has 100.
    pub speed_percent: u32,
    pub luts: u64,
    pub dsps: u64,
    pub block_rams: u64,
}

/// One of the card's three dies.
pub const U280: RegionSpec = RegionSpec {
    shell: "xilinx_u280_gen3x16_xdma_1",
    width: 512,
    clock_mhz: 250,
    speed_percent: 250,
    luts: 200_000,
    dsps: 2000,
    block_rams: 400,
};
pub const U280_EMULATED: RegionSpec =
    RegionSpec { shell: "xilinx_u280_gen3x16_xdma_1_hw_emu", ..U280 };
pub const XDMA_U200: RegionSpec = RegionSpec { shell: "xdma-u200", dsps: 1500, ..U280 };
pub const AWS_F2: RegionSpec = RegionSpec { shell: aws::F2_SHELL, ..U280 };
pub const PYNQ_Z1: RegionSpec = RegionSpec {
    shell: "pynq-z1",
    width: 64,
    clock_mhz: 100,
    speed_percent: 100,
    luts: 35_000,
    dsps: 220,
    block_rams: 140,
};
pub const A10GX: RegionSpec = RegionSpec {
    shell: "a10gx",
    clock_mhz: 200,
    speed_percent: 200,
    dsps: 1200,
    block_rams: 900,
    ..U280
};

const CARDS: [RegionSpec; 6] = [U280, U280_EMULATED, XDMA_U200, AWS_F2, PYNQ_Z1, A10GX];

impl RegionSpec {
    pub fn of_litex(shell: &shells::Shell) -> Self {
        let shells::Resources { luts, dsps, block_rams } = shell.region;
        let (width, clock_mhz) = (shells::BUS_WIDTH, shell.clock_mhz);
        // These boards have the slowest grade of the ECP5.
        let speed_percent = 75;
        Self { shell: shell.name, width, clock_mhz, speed_percent, luts, dsps, block_rams }
    }
}

/// What compiled kernels are planned for: a card's regions, or the rtl board's if there is no card.
pub fn target(geometry: Geometry, card: Option<&RegionSpec>) -> Target {
    let rtl = Target { bus_bits: geometry.width as u32, ..Target::default() };
    card.map_or(rtl, |card| Target {
        clock_mhz: card.clock_mhz * 100 / card.speed_percent,
        luts: card.luts,
        dsps: card.dsps,
        block_rams: card.block_rams,
        ..rtl
    })
}

/// The target of a board's compiled kernels, if almacl can build hardware for its shell.
pub(crate) fn target_of(shell: &str, shell_build: &str) -> Option<Target> {
    if shell == rtl::image::SHELL {
        return Some(target(Geometry::of_build(shell_build)?, None));
    }
    let litex = shells::named(shell).map(RegionSpec::of_litex);
    let card = CARDS.iter().chain(&litex).find(|card| card.shell == shell)?;
    Some(target(Geometry { width: card.width, ..Geometry::DEFAULT }, Some(card)))
}
