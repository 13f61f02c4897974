//! Chooses a kernel's number of lanes and how far its loops are unrolled, and puts kernels together in a region.

use super::dataflow::timing::Clock;
use super::emit;
use super::plan::area::{self, ACCELERATOR_BLOCK_RAMS, ACCELERATOR_LUTS, Area};
use super::plan::circuit::Circuit;
use super::plan::speed::{self, Speed};
use super::refusal::{Refusal, describe_place};
use super::report::Report;
use crate::abi::{Layout, MAX_BLOCK_SIZE};
use crate::ir::Kernel;
use std::collections::BTreeMap;

pub const MAX_LANES: u32 = 16;
const MAX_UNROLL: u32 = 8;
/// The most kernels in one region.
pub const MAX_KERNELS: usize = 64;
/// The most block RAM for the arrays of one kernel.
const MAX_ARRAY_BYTES: u64 = 4 << 20;
/// These bound the time that planning takes. A kernel near them is far larger than any FPGA.
const MAX_INSTRUCTIONS: usize = 100_000;
const MAX_BLOCKS: usize = 5_000;
/// It is limited by `PortBits` in `almaif_memory_pkg`.
const MAX_ACCESSES: usize = 1024;

/// What the hardware is made for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    /// The width of the memory bus: 64, 128, 256 or 512.
    pub bus_bits: u32,
    /// The clock to reach on an ECP5 at speed grade 8, from 10 to 200. For another part, divide its clock by its
    /// speed relative to that one.
    pub clock_mhz: u32,
    /// What the kernel may take, with the accelerator around it. A block RAM has 36 Kb.
    pub luts: u64,
    pub dsps: u64,
    pub block_rams: u64,
    /// A power of two up to [`MAX_LANES`]. Without it the generator chooses.
    pub lanes: Option<u32>,
    /// The copies of each innermost loop's body: 1, 2, 4 or 8. Without it the generator chooses.
    pub unroll: Option<u32>,
    /// The most lanes, or copies of a loop's body, that the generator may choose.
    pub most_lanes: u32,
}

impl Default for Target {
    /// A region of the `rtl` board.
    fn default() -> Target {
        Target {
            bus_bits: 512,
            clock_mhz: 100,
            luts: 200_000,
            dsps: u64::MAX,
            block_rams: u64::MAX,
            lanes: None,
            unroll: None,
            most_lanes: MAX_LANES,
        }
    }
}

impl Target {
    /// Fails, naming the first resource that is short, unless one region can hold all these kernels.
    pub fn check_room(&self, designs: &[&Design]) -> Result<(), Refusal> {
        let total =
            |amount: fn(&Area) -> u64| designs.iter().map(|it| amount(&it.area)).sum::<u64>();
        for (what, needed, budget) in [
            ("LUTs", ACCELERATOR_LUTS + total(|area| area.luts), self.luts),
            ("DSPs", total(|area| area.dsps), self.dsps),
            ("block RAMs", ACCELERATOR_BLOCK_RAMS + total(|area| area.block_rams), self.block_rams),
        ] {
            if needed > budget {
                return Err(Refusal::Resource { what, needed, budget });
            }
        }
        Ok(())
    }

    fn check(&self) -> Result<(), Refusal> {
        let refuse = |name, expected| Err(Refusal::Option { name, expected });
        if ![64, 128, 256, 512].contains(&self.bus_bits) {
            return refuse("width", "64, 128, 256 or 512");
        }
        if !(10..=200).contains(&self.clock_mhz) {
            return refuse("clock", "from 10 to 200 MHz");
        }
        if self.lanes.is_some_and(|lanes| !lanes.is_power_of_two() || lanes > MAX_LANES) {
            return refuse("lanes", "1, 2, 4, 8 or 16");
        }
        if self.unroll.is_some_and(|unroll| !unroll.is_power_of_two() || unroll > MAX_UNROLL) {
            return refuse("unroll", "1, 2, 4 or 8");
        }
        Ok(())
    }
}

/// The planned hardware of one kernel.
pub struct Design<'a> {
    kernel: &'a Kernel,
    circuit: Circuit,
    area: Area,
    speed: Speed,
}

impl<'a> Design<'a> {
    /// Plans the hardware of a kernel that is verified and finished.
    ///
    /// Among the numbers of lanes that fit, it takes the one with the best ratio of speed to the square root of area.
    /// So lanes are doubled while that gains at least half as much in speed as it costs in area, in proportion.
    ///
    /// One lane with unrolled loops competes too, but must be twice as fast, since it gains less from short loops.
    pub fn new(kernel: &'a Kernel, target: Target) -> Result<Design<'a>, Refusal> {
        target.check()?;
        check_size(kernel)?;
        let first_unroll = target.unroll.unwrap_or(1);
        let mut best = Design::plan(kernel, target, target.lanes.unwrap_or(1), first_unroll)?;
        if target.lanes.is_none() {
            for lanes in doublings(MAX_LANES.min(target.most_lanes)) {
                let Ok(design) = Design::plan(kernel, target, lanes, first_unroll) else { break };
                if design.merit() > best.merit() {
                    best = design;
                }
            }
        }
        let may_unroll = target.unroll.is_none() && target.lanes.is_none_or(|lanes| lanes == 1);
        if may_unroll && best.speed.in_loop.is_some() {
            let most_cycles = best.speed.total_cycles / 2.0;
            for unroll in doublings(MAX_UNROLL.min(target.most_lanes)) {
                let Ok(design) = Design::plan(kernel, target, 1, unroll) else { break };
                if design.speed.total_cycles <= most_cycles && design.merit() > best.merit() {
                    best = design;
                }
            }
        }
        Ok(best)
    }

    /// Fails if the result does not fit the target.
    fn plan(
        kernel: &'a Kernel,
        target: Target,
        lanes: u32,
        unroll: u32,
    ) -> Result<Design<'a>, Refusal> {
        let clock = Clock { megahertz: target.clock_mhz, lanes };
        let circuit = Circuit::new(kernel, clock, unroll, target.bus_bits / 8)?;
        check_count("memory accesses", circuit.flow.sites.len(), MAX_ACCESSES)?;
        check_arrays(kernel, &circuit)?;
        let (area, speed) = (area::estimate(&circuit), speed::estimate(&circuit));
        let design = Design { kernel, circuit, area, speed };
        if design.luts() > target.luts {
            let place = describe_place(kernel, area.largest);
            return Err(Refusal::Area { luts: design.luts(), budget: target.luts, place });
        }
        target.check_room(&[&design])?;
        Ok(design)
    }

    /// The target for a design of about half the size, unless this one is the smallest.
    pub fn halved(&self, target: Target) -> Option<Target> {
        let (lanes, unroll) = match (self.lanes(), self.circuit.unroll()) {
            (1, 1) => return None,
            (lanes, 1) => (lanes / 2, 1),
            (lanes, unroll) => (lanes, unroll / 2),
        };
        Some(Target { lanes: Some(lanes), unroll: Some(unroll), ..target })
    }

    pub fn kernel(&self) -> &'a Kernel {
        self.kernel
    }

    pub fn lanes(&self) -> u32 {
        self.circuit.clock.lanes
    }

    /// The estimated LUTs of a region with only this kernel.
    pub fn luts(&self) -> u64 {
        self.area.luts + ACCELERATOR_LUTS
    }

    pub fn report(&self) -> Report {
        Report::new(self.kernel, &self.circuit, self.area, self.speed)
    }

    fn merit(&self) -> f64 {
        1.0 / (self.speed.total_cycles * (self.luts() as f64).sqrt())
    }
}

/// 2, 4, 8 and so on, up to `most`.
fn doublings(most: u32) -> impl Iterator<Item = u32> {
    (1..).map(|power| 1 << power).take_while(move |&count| count <= most)
}

fn check_size(kernel: &Kernel) -> Result<(), Refusal> {
    let function = &kernel.function;
    let accesses = function.values.iter().filter(|it| it.op.access().is_some()).count();
    for (what, count, limit) in [
        ("instructions", function.values.len(), MAX_INSTRUCTIONS),
        ("basic blocks", function.blocks.len(), MAX_BLOCKS),
        ("memory accesses", accesses, MAX_ACCESSES),
        ("bytes in its argument block", Layout::of(kernel).size, MAX_BLOCK_SIZE),
    ] {
        check_count(what, count, limit)?;
    }
    Ok(())
}

fn check_count(what: &'static str, count: usize, limit: usize) -> Result<(), Refusal> {
    if count > limit {
        return Err(Refusal::TooMany { what, count: count as u64, limit: limit as u64 });
    }
    Ok(())
}

fn check_arrays(kernel: &Kernel, circuit: &Circuit) -> Result<(), Refusal> {
    let arrays = &circuit.flow.arrays;
    let bytes = arrays.values().map(|array| array.capacity).sum();
    match arrays.iter().max_by_key(|(_, array)| array.capacity) {
        Some((&object, _)) if bytes > MAX_ARRAY_BYTES => {
            let site = circuit.flow.sites.iter().find(|site| site.object == object);
            let place = describe_place(kernel, site.map(|site| site.location).unwrap_or_default());
            let largest = format!("`{}`, used at {place}", kernel[object].name.escape_debug());
            Err(Refusal::Arrays { bytes, limit: MAX_ARRAY_BYTES, largest })
        }
        _ => Ok(()),
    }
}

/// A file of SystemVerilog.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceFile {
    pub name: String,
    pub text: String,
}

/// The generated files of a region, whose top module is `almaif_region`. They need the folders `cells`, `template`
/// and `compiled` of `almaif-rtl`. A tool must read the files whose names end in `_pkg.sv` first.
///
/// Each kernel comes with the id by which packets name it. All must be planned for the same bus and clock. `identity`
/// is what the accelerator's image registers show.
pub fn region(kernels: &[(u64, &Design)], identity: u128) -> Result<Vec<SourceFile>, Refusal> {
    let Some((_, first)) = kernels.first().filter(|_| kernels.len() <= MAX_KERNELS) else {
        return Err(Refusal::Option { name: "kernels", expected: "from 1 to 64 in number" });
    };
    let (bus_bytes, megahertz) = (first.circuit.bus_bytes, first.circuit.clock.megahertz);
    let mut modules = BTreeMap::new();
    let (mut ids, mut words) = (Vec::new(), 0);
    for (index, &(id, Design { kernel, circuit, .. })) in kernels.iter().enumerate() {
        if circuit.bus_bytes != bus_bytes
            || circuit.clock.megahertz != megahertz
            || ids.contains(&id)
        {
            let expected = "planned for one target, and have different ids";
            return Err(Refusal::Option { name: "kernels", expected });
        }
        ids.push(id);
        words = words.max(Layout::of(kernel).size / 4);
        let name = emit::region::kernel_module(index);
        modules.insert(name.clone(), emit::kernel::module(&name, kernel, circuit));
        for operator in &circuit.flow.operators.list {
            if !modules.contains_key(&emit::pipeline::operator_module(operator)) {
                modules.extend(emit::operator::files(operator));
            }
        }
    }
    let top = emit::region::module(&ids, words, 8 * bus_bytes, identity);
    modules.insert(emit::region::MODULE.to_owned(), top);
    let file = |(module, text)| SourceFile { name: format!("{module}.sv"), text };
    Ok(modules.into_iter().map(file).collect())
}
