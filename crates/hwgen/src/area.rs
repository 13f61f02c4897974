//! Estimates a design's area from its manifest, and lowers its lanes until it fits a region.

use anyhow::{Result, bail};

use crate::design::Design;
use crate::manifest::{Area, Manifest};

/// The width of the bus, in bits, for which a manifest states its area.
const MEASURED_WIDTH: usize = 512;
/// About what the template takes around a datapath that does nothing. It does not shrink with the lanes.
const TEMPLATE_LUTS: u64 = 3400;
/// What the queues of the template's first reader and writer take at 512 bits. They shrink with the bus's width.
const QUEUE_BLOCK_RAMS: u64 = 14;

/// A design that should fit its region.
pub struct Fitted {
    pub design: Design,
    /// Whether it has fewer lanes than the bus could carry.
    pub is_narrowed: bool,
}

/// Lays a manifest out with as many lanes as fit in `region`. One that states no area keeps its lanes.
pub fn fit(mut manifest: Manifest, width: usize, region: Option<Area>) -> Result<Fitted> {
    let (Some(region), Some(measured)) = (region, manifest.area) else {
        return Ok(Fitted { design: Design::new(manifest, width)?, is_narrowed: false });
    };
    let measured_design = Design::new(manifest.clone(), MEASURED_WIDTH)?;
    let mut is_narrowed = false;
    loop {
        let design = Design::new(manifest.clone(), width)?;
        let Some(excess) = excess(estimate(&design, &measured_design, measured), region) else {
            return Ok(Fitted { design, is_narrowed });
        };
        if design.most(|datapath| datapath.lanes) == 1 {
            bail!("even with one lane, {excess}");
        }
        for (entry, datapath) in manifest.kernels.iter_mut().zip(&design.datapaths) {
            entry.lanes = datapath.lanes.div_ceil(2);
        }
        is_narrowed = true;
    }
}

/// Scales the area that was measured for the same manifest with other lanes.
///
/// The datapath that has kept the largest share of its lanes sets the scale. Block RAM is not scaled by
/// it, because line buffers hold the same bytes whatever the lanes.
fn estimate(design: &Design, measured_design: &Design, measured: Area) -> Area {
    let scaled = |amount: u64| {
        let pairs = design.datapaths.iter().zip(&measured_design.datapaths);
        pairs.map(|(now, then)| amount.div_ceil((then.lanes / now.lanes) as u64)).fold(0, u64::max)
    };
    let fixed_luts = measured.luts.min(TEMPLATE_LUTS);
    let queues = measured.block_rams.min(QUEUE_BLOCK_RAMS);
    let narrowed_queues = (queues * design.width as u64).div_ceil(MEASURED_WIDTH as u64);
    Area {
        luts: fixed_luts + scaled(measured.luts - fixed_luts),
        dsps: scaled(measured.dsps),
        block_rams: measured.block_rams - queues + narrowed_queues,
    }
}

/// Names the first resource of which `needed` has more than `region`.
fn excess(needed: Area, region: Area) -> Option<String> {
    for (name, needed, offered) in [
        ("LUTs", needed.luts, region.luts),
        ("DSPs", needed.dsps, region.dsps),
        ("block RAMs", needed.block_rams, region.block_rams),
    ] {
        if needed > offered {
            return Some(format!("it needs about {needed} {name}, and the region has {offered}"));
        }
    }
    None
}
