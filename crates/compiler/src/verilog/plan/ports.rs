//! Gives each access a port. Accesses of one step whose addresses differ by small constants share one, such as the
//! components of a vector or the taps in one row of a stencil, so that a token asks for each line once.

use super::steps::Steps;
use super::strides::likely_strides;
use crate::verilog::dataflow::Dataflow;
use crate::verilog::dataflow::access::{AccessKind, MAX_PORT_ELEMENTS, Pattern, Site};
use crate::verilog::dataflow::graph::{Operation, low_bits};

/// The most bytes between the accesses of one work-item that share a port.
const MAX_REACH: i64 = 128;

/// An access and its place in a port: lane `j` has the port's element `first + j * spacing`.
#[derive(Clone, Copy, Debug)]
pub struct Member {
    /// An index into `Dataflow::sites`.
    pub site: usize,
    pub first: u32,
}

#[derive(Clone, Debug)]
pub struct Port {
    pub step: usize,
    /// In the order of their addresses.
    pub members: Vec<Member>,
    /// The lanes of each member, which is 1 for a uniform access.
    pub lanes: u32,
    pub spacing: u32,
    /// Its addresses are not known to be consecutive, but most will probably be.
    pub seems_consecutive: bool,
}

impl Port {
    /// The access with the lowest address. All members have its object, kind, size and pattern.
    pub fn leader<'a>(&self, flow: &'a Dataflow) -> &'a Site {
        &flow.sites[self.members[0].site]
    }

    /// Whether its elements are known to be at consecutive addresses.
    pub fn is_contiguous(&self, flow: &Dataflow) -> bool {
        self.lanes == 1 || self.leader(flow).pattern != Pattern::Scattered
    }

    /// The number of elements from the first that it accesses to the last.
    pub fn extent(&self) -> u32 {
        self.members[self.members.len() - 1].first + (self.lanes - 1) * self.spacing + 1
    }

    /// The `Lanes` parameter of its `almaif_access_port`.
    pub fn elements(&self) -> u32 {
        self.extent().next_power_of_two()
    }

    /// The members and their lanes that access an element.
    pub fn users(&self, element: u32) -> impl Iterator<Item = (Member, u32)> + '_ {
        self.members.iter().filter_map(move |&member| {
            let distance = element.checked_sub(member.first)?;
            let lane = distance / self.spacing;
            (distance.is_multiple_of(self.spacing) && lane < self.lanes).then_some((member, lane))
        })
    }

    /// Whether some element has more than one user.
    pub fn has_overlap(&self) -> bool {
        (0..self.extent()).any(|element| self.users(element).count() > 1)
    }

    /// This port with one more access, if that fits.
    fn joined(&self, flow: &Dataflow, index: usize) -> Option<Port> {
        let (leader, site) = (self.leader(flow), &flow.sites[index]);
        let is_alike = leader.object == site.object
            && leader.kind == site.kind
            && leader.bytes == site.bytes
            && leader.pattern == site.pattern;
        if !is_alike || !self.is_contiguous(flow) || site.kind.is_atomic() {
            return None;
        }
        let (distance, bytes) = (leader.form.distance_to(&site.form)?, i64::from(site.bytes));
        if distance % bytes != 0 || distance.abs() >= MAX_REACH {
            return None;
        }
        let mut port = self.clone();
        for member in &mut port.members {
            member.first += (-distance / bytes).max(0) as u32;
        }
        port.members.push(Member { site: index, first: (distance / bytes).max(0) as u32 });
        port.members.sort_by_key(|member| member.first);
        let can_share = site.kind == AccessKind::Load || !port.has_overlap();
        (port.extent() <= MAX_PORT_ELEMENTS && can_share).then_some(port)
    }
}

pub fn assign(flow: &Dataflow, steps: &Steps, lanes: u32) -> Vec<Port> {
    let strides = likely_strides(flow);
    let mut ports: Vec<Port> = Vec::new();
    for (step, data) in steps.steps.iter().enumerate() {
        let first_of_step = ports.len();
        'effects: for &node in &data.effects {
            let Operation::Access(site) = flow.graph[node].operation else { continue };
            for port in &mut ports[first_of_step..] {
                if let Some(joined) = port.joined(flow, site) {
                    *port = joined;
                    continue 'effects;
                }
            }
            let (lanes, spacing) = match flow.sites[site].pattern {
                Pattern::Uniform => (1, 1),
                Pattern::Strided(spacing) => (lanes, spacing),
                Pattern::Scattered => (lanes, 1),
            };
            let Site { origin, kind, .. } = flow.sites[site];
            let origin_stride =
                strides[origin.index()].map(|stride| stride & low_bits(flow.graph[origin].width));
            let seems_consecutive = lanes > 1 && origin_stride == Some(0) && !kind.is_atomic();
            ports.push(Port {
                step,
                members: vec![Member { site, first: 0 }],
                lanes,
                spacing,
                seems_consecutive,
            });
        }
    }
    ports
}
