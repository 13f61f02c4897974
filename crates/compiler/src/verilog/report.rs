//! What a user is told about a kernel's hardware.

use super::dataflow::access::Role;
use super::plan::area::{ACCELERATOR_LUTS, Area};
use super::plan::circuit::Circuit;
use super::plan::speed::{self, Resource, Speed};
use crate::ir::{Kernel, Space};
use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Report {
    pub kernel: String,
    pub lanes: u32,
    /// How many iterations of an innermost loop run side by side.
    pub unroll: u32,
    /// The estimated cycles for a work-item, or with `per_iteration_of` for one iteration of that loop.
    pub cycles_per_item: f64,
    /// The place of the loop in which most cycles are spent. It is empty if its line is not known.
    pub per_iteration_of: Option<String>,
    /// What keeps it from being faster, and the line that uses the most of that.
    pub limit: &'static str,
    pub limiting_line: Option<String>,
    /// The estimates for a region with only this kernel.
    pub luts: u64,
    pub ram_bytes: u64,
    /// The line that takes the most LUTs.
    pub largest_line: Option<String>,
    pub accesses: Vec<AccessReport>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct AccessReport {
    pub line: Option<String>,
    /// Such as `load`.
    pub kind: String,
    /// `global`, `local`, `private` or `constant`, and the name of the buffer or the array.
    pub space: &'static str,
    pub name: String,
    pub bytes: u32,
    /// Such as `consecutive`, or `accumulator` for a place that a loop keeps in a register.
    pub pattern: String,
    /// The estimated requests to its memory for a work-item. Accesses that share a port share them.
    pub requests_per_item: f64,
}

impl Report {
    pub(super) fn new(kernel: &Kernel, circuit: &Circuit, area: Area, speed: Speed) -> Report {
        let lanes = circuit.clock.lanes;
        let mut requests = vec![0.0; circuit.flow.sites.len()];
        for (index, port) in circuit.ports.iter().enumerate() {
            let for_token = speed::requests(circuit, port, circuit.memory_of(index).line_bytes);
            for member in &port.members {
                requests[member.site] = for_token / f64::from(lanes) / port.members.len() as f64;
            }
        }
        let mut accesses = Vec::new();
        for (site, requests_per_item) in circuit.flow.sites.iter().zip(requests) {
            let is_accumulator = site.role.is_for_accumulator();
            let access = AccessReport {
                line: kernel.describe_location(site.location),
                kind: site.kind.to_string(),
                space: match kernel[site.object].kind.space() {
                    Space::Global => "global",
                    Space::Constant => "constant",
                    Space::Local => "local",
                    Space::Private => "private",
                },
                name: kernel[site.object].name.clone(),
                bytes: site.bytes,
                pattern: if is_accumulator {
                    "accumulator".to_owned()
                } else {
                    site.pattern.to_string()
                },
                requests_per_item: if is_accumulator { 0.0 } else { requests_per_item },
            };
            if site.role == Role::Plain || (is_accumulator && !accesses.contains(&access)) {
                accesses.push(access);
            }
        }
        Report {
            kernel: kernel.name.clone(),
            lanes,
            unroll: circuit.unroll(),
            cycles_per_item: speed.cycles,
            per_iteration_of: speed
                .in_loop
                .map(|location| kernel.describe_location(location).unwrap_or_default()),
            limit: match speed.resource {
                Resource::Lanes => "the number of lanes",
                Resource::Requests => "requests to one cache or array",
                Resource::BusReads => "reads on the memory bus",
                Resource::BusWrites => "writes on the memory bus",
            },
            limiting_line: kernel.describe_location(speed.location),
            luts: area.luts + ACCELERATOR_LUTS,
            ram_bytes: area.ram_bytes,
            largest_line: kernel.describe_location(area.largest),
            accesses,
        }
    }
}
