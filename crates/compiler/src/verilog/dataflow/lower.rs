//! Turns a kernel's control flow into predicates, so that only its loops are left.
//!
//! Every token passes through every operation, and a predicate says which of its lanes take part.

use super::access::{self, AccessKind, Request, Role, Site};
use super::affine::{Affine, AffineBuilder};
use super::arrays::Array;
use super::graph::{Graph, Node, Operation, Variance};
use super::loop_variables::{Assumptions, LoopEntry, LoopVariables, phi};
use super::operators::Operators;
use super::regions::{self, Region};
use super::timing::Clock;
use super::unrolling::Unrolling;
use super::{inputs, integer};
use crate::abi::Layout;
use crate::ir::{Block, Edge, Kernel, Location, Object, Op, Space, Terminator, Value};
use crate::verilog::refusal::Refusal;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

const MAX_LOOP_DEPTH: usize = 64;

#[derive(Clone, Debug)]
pub struct Loop {
    /// The segments of its body, with those of inner loops.
    pub segments: RangeInclusive<usize>,
    /// Whether a token needs another iteration.
    pub repeats: Node,
    /// How many iterations a token makes in one pass through the loop's hardware.
    pub copies: u32,
    pub location: Location,
}

/// A kernel as a graph, for tokens of a given number of lanes.
#[derive(Clone, Debug)]
pub struct Dataflow {
    pub graph: Graph,
    pub operators: Operators,
    /// In program order.
    pub sites: Vec<Site>,
    /// In the order in which they start.
    pub loops: Vec<Loop>,
    pub arrays: BTreeMap<Object, Array>,
    /// Set if the kernel has barriers, or arrays with a part for each work-group.
    pub groups: Option<Groups>,
    pub ignores_bad_writes: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Groups {
    /// The number of a token's work-group, and a bit for each number that can be used.
    pub number: Node,
    pub usable: Node,
}

impl Dataflow {
    /// `kernel` is verified and finished. Each loop that can be unrolled gets `unroll` copies of its body.
    pub fn new(kernel: &Kernel, clock: Clock, unroll: u32) -> Result<Dataflow, Refusal> {
        let mut assumptions = Assumptions::default();
        let mut operators = Operators::new(clock);
        loop {
            assumptions.start_attempt();
            let mut lowering =
                Lowering::new(kernel, clock.lanes, unroll, &mut operators, &mut assumptions);
            let everyone = lowering.graph.truth(true);
            let last = Block::new(kernel.function.blocks.len() - 1);
            lowering.region(Block::ENTRY..=last, everyone)?;
            let groups = lowering.groups();
            let Lowering { graph, sites, loops, arrays, .. } = lowering;
            if assumptions.have_held() {
                let ignores_bad_writes = kernel.ignores_bad_writes;
                return Ok(Dataflow {
                    graph,
                    operators,
                    sites,
                    loops,
                    arrays,
                    groups,
                    ignores_bad_writes,
                });
            }
        }
    }

    /// The nodes that the control logic uses.
    pub fn outputs(&self) -> Vec<Node> {
        let mut outputs: Vec<Node> = self.loops.iter().map(|data| data.repeats).collect();
        outputs.extend(self.arrays.values().filter_map(|array| array.group_lines));
        outputs.extend(self.groups.iter().flat_map(|groups| [groups.number, groups.usable]));
        outputs
    }
}

/// An edge, with the work-items that take it among those that reach the part which it leaves.
struct Departure {
    target: Block,
    predicate: Node,
    arguments: Vec<Affine>,
}

/// The edges at the end of a pass through a loop.
struct Body {
    back: Departure,
    exits: Vec<Departure>,
}

/// A place in memory that an unrolled loop keeps in a register.
#[derive(Clone, Copy)]
struct Accumulator {
    value: Node,
    /// The work-items whose `value` is newer than memory.
    is_held: Node,
}

/// The unrolled loop whose body is being lowered. A loop with accumulators counts as one, even with a single copy.
struct UnrolledBody {
    is_first_copy: bool,
    /// Whether buffers overlap, so that only the first copy runs.
    overlaps: Node,
    /// The index of the site that each access has in the first copy.
    first_sites: FxHashMap<Value, usize>,
    accumulators: BTreeMap<Object, Accumulator>,
}

struct Lowering<'a> {
    kernel: &'a Kernel,
    layout: Layout,
    latches: Vec<Option<Block>>,
    lanes: u32,
    unroll: u32,
    operators: &'a mut Operators,
    assumptions: &'a mut Assumptions,
    graph: Graph,
    values: Vec<Option<Affine>>,
    sites: Vec<Site>,
    loops: Vec<Loop>,
    arrays: BTreeMap<Object, Array>,
    barriers: usize,
    loop_depth: usize,
    unrolled: Option<UnrolledBody>,
}

impl<'a> Lowering<'a> {
    fn new(
        kernel: &'a Kernel,
        lanes: u32,
        unroll: u32,
        operators: &'a mut Operators,
        assumptions: &'a mut Assumptions,
    ) -> Lowering<'a> {
        Lowering {
            kernel,
            layout: Layout::of(kernel),
            latches: regions::latches(&kernel.function),
            lanes,
            unroll,
            operators,
            assumptions,
            graph: Graph::default(),
            values: vec![None; kernel.function.values.len()],
            sites: Vec::new(),
            loops: Vec::new(),
            arrays: BTreeMap::new(),
            barriers: 0,
            loop_depth: 0,
            unrolled: None,
        }
    }

    fn affine(&mut self) -> AffineBuilder<'_> {
        AffineBuilder { graph: &mut self.graph, lanes: self.lanes }
    }

    fn value(&self, value: Value) -> Result<Affine, Refusal> {
        self.values[value.index()].ok_or(Refusal::Unfinished)
    }

    fn node(&mut self, value: Value) -> Result<Node, Refusal> {
        let value = self.value(value)?;
        Ok(self.affine().expand(value))
    }

    fn groups(&mut self) -> Option<Groups> {
        let mut usable = self.graph.constant(inputs::GROUPS, u64::MAX);
        for array in self.arrays.values() {
            let fits = array.usable_groups(&mut self.graph);
            usable = self.graph.and(usable, fits);
        }
        let has_parts = self.arrays.values().any(|array| array.group_lines.is_some());
        (has_parts || self.barriers > 0)
            .then(|| Groups { number: inputs::group_number(&mut self.graph), usable })
    }

    /// Lowers a region that the work-items of `active` enter. It gives the edges that leave the region, and its back
    /// edge.
    ///
    /// Each part gets a predicate relative to its dominator. A choice that is the same for all work-items so stays
    /// uniform, even where only some of them reach it.
    fn region(
        &mut self,
        blocks: RangeInclusive<Block>,
        active: Node,
    ) -> Result<Vec<Departure>, Refusal> {
        let region = Region::new(&self.kernel.function, &self.latches, blocks);
        let mut arrivals: Vec<Vec<(usize, Departure)>> = Vec::new();
        arrivals.resize_with(region.parts.len(), Vec::new);
        let (mut relative, mut absolute) = (Vec::new(), Vec::new());
        let mut leaving = Vec::new();
        for (index, part) in region.parts.iter().enumerate() {
            let mut reached = self.graph.truth(part.always_follows);
            let mut arguments: Option<Vec<Affine>> = None;
            for (source, edge) in std::mem::take(&mut arrivals[index]) {
                let taken = self.path(&region, &relative, part.dominator, source, edge.predicate);
                reached = self.graph.or(reached, taken);
                let mut chosen = edge.arguments;
                for (argument, other) in chosen.iter_mut().zip(arguments.unwrap_or_default()) {
                    *argument = self.affine().select(taken, *argument, other);
                }
                arguments = Some(chosen);
            }
            let before = if index == 0 { active } else { absolute[part.dominator] };
            let predicate = self.graph.and(before, reached);
            relative.push(reached);
            absolute.push(predicate);

            let arguments = arguments.unwrap_or_default();
            let departures = if let Some(latch) = part.latch {
                self.whole_loop(part.first..=latch, predicate, &arguments)?
            } else {
                let parameters = &self.kernel.function[part.first].parameters;
                for (parameter, argument) in parameters.iter().zip(arguments) {
                    self.values[parameter.index()] = Some(argument);
                }
                self.block(part.first, predicate)?
            };
            for mut departure in departures {
                if let Some(target) = region.entered_part(departure.target) {
                    arrivals[target].push((index, departure));
                } else {
                    departure.predicate =
                        self.path(&region, &relative, 0, index, departure.predicate);
                    leaving.push(departure);
                }
            }
        }
        Ok(leaving)
    }

    /// The work-items that go from part `from` to part `to`, which it dominates, and there satisfy `predicate`.
    fn path(
        &mut self,
        region: &Region,
        relative: &[Node],
        from: usize,
        mut to: usize,
        predicate: Node,
    ) -> Node {
        let mut conditions = vec![predicate];
        while to > from {
            conditions.push(relative[to]);
            to = region.parts[to].dominator;
        }
        // Paths with a common start then share its nodes.
        let mut all = self.graph.truth(true);
        for condition in conditions.into_iter().rev() {
            all = self.graph.and(all, condition);
        }
        all
    }

    fn block(&mut self, block: Block, predicate: Node) -> Result<Vec<Departure>, Refusal> {
        let data = &self.kernel.function[block];
        for &value in &data.instructions {
            self.graph.location = self.kernel.function[value].location;
            self.values[value.index()] = Some(self.instruction(value, predicate)?);
        }
        self.graph.location = data.location;
        let always = self.graph.truth(true);
        match &data.terminator {
            Terminator::Return => Ok(Vec::new()),
            Terminator::Jump(next) => Ok(vec![self.departure(next, always)?]),
            Terminator::Barrier { next, .. } => {
                self.barriers += 1;
                access::barrier(&mut self.graph, always);
                Ok(vec![self.departure(next, always)?])
            }
            Terminator::Branch { condition, edges } => {
                let holds = self.node(*condition)?;
                let fails = self.graph.not(holds);
                Ok(vec![self.departure(&edges[0], holds)?, self.departure(&edges[1], fails)?])
            }
        }
    }

    fn departure(&self, edge: &Edge, predicate: Node) -> Result<Departure, Refusal> {
        let arguments = edge.arguments.iter().map(|&argument| self.value(argument));
        Ok(Departure {
            target: edge.target,
            predicate,
            arguments: arguments.collect::<Result<_, _>>()?,
        })
    }

    fn instruction(&mut self, value: Value, predicate: Node) -> Result<Affine, Refusal> {
        let function = &self.kernel.function;
        let (op, ty) = (&function[value].op, function[value].ty);
        if let Some(access) = op.access() {
            return Ok(self.access(value, access.object, predicate)?.into());
        }
        let graph = &mut self.graph;
        let node = match *op {
            Op::Argument { index, offset } => {
                let start = self.layout.parameters[index as usize] + offset as usize;
                inputs::argument(graph, start, ty.bits())
            }
            Op::Address(object) => inputs::pointer(graph, self.kernel, &self.layout, object),
            Op::Query(query, side) => {
                return Ok(inputs::query(graph, query, side.into(), self.lanes));
            }
            Op::Fence => graph.push(Operation::Fence, &[], 1, Variance::TOKEN),
            _ => {
                let operands: Vec<Affine> =
                    op.operands().map(|operand| self.value(operand)).collect::<Result<_, _>>()?;
                if let Some(result) = self.affine().lower(op, &operands, ty.bits()) {
                    return Ok(result);
                }
                let nodes: Vec<Node> =
                    operands.into_iter().map(|operand| self.affine().expand(operand)).collect();
                let from = op.operands().next().map_or(ty, |operand| function[operand].ty);
                integer::lower(&mut self.graph, op, &nodes, ty.bits())
                    .or_else(|| self.operators.lower(&mut self.graph, op, &nodes, from, ty))
                    .ok_or(Refusal::Unfinished)?
            }
        };
        Ok(node.into())
    }

    /// Lowers the instruction `value`, which accesses `object`.
    fn access(&mut self, value: Value, object: Object, predicate: Node) -> Result<Node, Refusal> {
        let data = match self.kernel.function[value].op {
            Op::Store(_, data) | Op::Atomic(_, _, data) | Op::CompareExchange { new: data, .. } => {
                Some(self.node(data)?)
            }
            _ => None,
        };
        let Some(body) = &mut self.unrolled else {
            return self.site(value, data, predicate, Role::Plain);
        };
        let Some(accumulator) = body.accumulators.get_mut(&object) else {
            let first = *body.first_sites.entry(value).or_insert(self.sites.len());
            let role = if body.is_first_copy { Role::Plain } else { Role::Copy(first) };
            return self.site(value, data, predicate, role);
        };

        // A work-item that reaches a later copy has stored to the accumulator in the first.
        let (graph, before) = (&mut self.graph, *accumulator);
        let Some(data) = data else {
            if !body.is_first_copy {
                return Ok(before.value);
            }
            let is_missing = graph.not(before.is_held);
            let loads = graph.and(predicate, is_missing);
            let loaded = self.site(value, None, loads, Role::Accumulator)?;
            return Ok(self.graph.select(before.is_held, before.value, loaded));
        };
        accumulator.value = graph.select(predicate, data, before.value);
        if body.is_first_copy {
            let is_exclusive = graph.not(body.overlaps);
            let holds = graph.and(predicate, is_exclusive);
            accumulator.is_held = graph.or(before.is_held, holds);
            let stores = graph.and(predicate, body.overlaps);
            if graph.as_constant(stores) != Some(0) {
                self.site(value, Some(data), stores, Role::Accumulator)?;
            }
        }
        Ok(data)
    }

    /// Adds a site at which the work-items of `predicate` make the access `value`, and gives its result.
    fn site(
        &mut self,
        value: Value,
        data: Option<Node>,
        predicate: Node,
        role: Role,
    ) -> Result<Node, Refusal> {
        let instruction = &self.kernel.function[value];
        let access = instruction.op.access().ok_or(Refusal::Unfinished)?;
        let bytes = instruction.ty.bytes();
        let (kind, expected) = match instruction.op {
            Op::Store(..) => (AccessKind::Store, None),
            Op::Atomic(op, ..) => (AccessKind::Atomic(op), None),
            Op::CompareExchange { expected, .. } => {
                (AccessKind::CompareExchange, Some(self.node(expected)?))
            }
            _ => (AccessKind::Load, None),
        };
        let condition = match access.condition {
            Some(condition) => self.node(condition)?,
            None => self.graph.truth(true),
        };
        let object = access.object;
        let object_kind = &self.kernel[object].kind;
        let array = (object_kind.space() != Space::Global).then(|| {
            *self.arrays.entry(object).or_insert_with(|| {
                Array::new(&mut self.graph, self.kernel, &self.layout, object, self.lanes)
            })
        });
        let request = Request {
            object,
            object_kind,
            array,
            kind,
            bytes,
            is_volatile: access.volatile,
            role,
            offset: self.value(access.offset)?,
            predicate,
            condition,
            data,
            expected,
        };
        let mut builder = AffineBuilder { graph: &mut self.graph, lanes: self.lanes };
        let site = access::lower(&mut builder, &self.layout, request, self.sites.len());
        let mut result = site.node;
        self.sites.push(site);
        // A uniform load is made if any lane needs it, and the others must still get zero.
        if !self.graph[result].variance.per_lane && self.graph[condition].variance.per_lane {
            let zero = self.graph.constant(8 * bytes, 0);
            result = self.graph.select(condition, result, zero);
        }
        Ok(result)
    }

    /// Lowers a loop that the work-items of `entering` enter, and gives the edges that leave it.
    fn whole_loop(
        &mut self,
        blocks: RangeInclusive<Block>,
        entering: Node,
        initial: &[Affine],
    ) -> Result<Vec<Departure>, Refusal> {
        let header = *blocks.start();
        let location = self.kernel.function[header].location;
        if self.loop_depth == MAX_LOOP_DEPTH {
            return Err(Refusal::nesting(self.kernel, location, MAX_LOOP_DEPTH));
        }
        let (loop_index, barriers) = (self.loops.len(), self.barriers);
        let entry =
            LoopEntry { index: loop_index, header, predicate: entering, arguments: initial };
        let mut builder = AffineBuilder { graph: &mut self.graph, lanes: self.lanes };
        let mut variables =
            LoopVariables::open(&mut builder, &self.kernel.function, self.assumptions, entry);
        for (parameter, value) in variables.values() {
            self.values[parameter.index()] = Some(value);
        }
        let first_segment = self.graph.segment;
        let unrolling = Unrolling::of(self.kernel, &blocks)
            .filter(|unrolling| self.unroll > 1 || !unrolling.accumulators.is_empty());
        let copies = if unrolling.is_some() { self.unroll } else { 1 };
        self.loops.push(Loop { segments: 0..=0, repeats: entering, copies, location });

        self.loop_depth += 1;
        let active = variables.active();
        let Body { back, mut exits } = match unrolling {
            Some(unrolling) => self.unrolled_body(blocks, active, loop_index, &unrolling)?,
            None => self.body(blocks, active)?,
        };
        self.loop_depth -= 1;

        self.graph.location = location;
        let mut builder = AffineBuilder { graph: &mut self.graph, lanes: self.lanes };
        let has_barriers = self.barriers > barriers;
        let repeats = variables.close(
            &mut builder,
            self.assumptions,
            back.predicate,
            &back.arguments,
            has_barriers,
        );
        if let [only] = &mut exits[..] {
            only.predicate = builder.graph.truth(true);
        }
        for edge in &mut exits {
            edge.predicate =
                variables.last_value(&mut builder, repeats, edge.predicate.into()).base;
            for argument in &mut edge.arguments {
                *argument = variables.last_value(&mut builder, repeats, *argument);
            }
        }
        self.loops[loop_index] =
            Loop { segments: first_segment..=self.graph.segment, repeats, copies, location };
        self.graph.segment += 1;
        Ok(exits)
    }

    fn body(&mut self, blocks: RangeInclusive<Block>, active: Node) -> Result<Body, Refusal> {
        let header = *blocks.start();
        let mut exits = self.region(blocks, active)?;
        let back =
            exits.iter().position(|edge| edge.target == header).ok_or(Refusal::Unfinished)?;
        Ok(Body { back: exits.remove(back), exits })
    }

    /// Lowers several iterations of a loop as if they were one.
    fn unrolled_body(
        &mut self,
        blocks: RangeInclusive<Block>,
        active: Node,
        loop_index: usize,
        unrolling: &Unrolling,
    ) -> Result<Body, Refusal> {
        let function = &self.kernel.function;
        let never = self.graph.truth(false);
        let mut overlaps = never;
        for &object in &unrolling.exclusive {
            let flag = inputs::overlaps(&mut self.graph, &self.kernel[object].kind, &self.layout);
            overlaps = self.graph.or(overlaps, flag);
        }
        let mut phis = BTreeMap::new();
        for &store in &unrolling.accumulators {
            let object = function[store].op.access().ok_or(Refusal::Unfinished)?.object;
            let zero = self.graph.constant(function[store].ty.bits(), 0);
            let value = phi(&mut self.graph, loop_index, zero, Variance::LANE);
            let is_held = phi(&mut self.graph, loop_index, never, Variance::LANE);
            phis.insert(object, Accumulator { value, is_held });
        }
        self.unrolled = Some(UnrolledBody {
            is_first_copy: true,
            overlaps,
            first_sites: FxHashMap::default(),
            accumulators: phis.clone(),
        });

        let body = self.copies(blocks, active, overlaps)?;

        let last = self.unrolled.take().ok_or(Refusal::Unfinished)?.accumulators;
        let leaves = self.graph.not(body.back.predicate);
        let leaving = self.graph.and(active, leaves);
        // All three are in the order of their objects.
        let accumulators = phis.values().zip(last.values()).zip(&unrolling.accumulators);
        for ((phi, last), &store) in accumulators {
            self.graph.close_phi(phi.value, last.value);
            self.graph.close_phi(phi.is_held, last.is_held);
            self.graph.location = function[store].location;
            let writes_back = self.graph.and(leaving, last.is_held);
            self.site(store, Some(last.value), writes_back, Role::WriteBack)?;
        }
        Ok(body)
    }

    /// Lowers each copy of an unrolled loop's body, and joins their exits.
    fn copies(
        &mut self,
        blocks: RangeInclusive<Block>,
        active: Node,
        overlaps: Node,
    ) -> Result<Body, Refusal> {
        let parameters = &self.kernel.function[*blocks.start()].parameters;
        let Body { back: mut first, mut exits } = self.body(blocks.clone(), active)?;
        if let Some(body) = &mut self.unrolled {
            body.is_first_copy = false;
        }
        if self.unroll == 1 {
            return Ok(Body { back: first, exits });
        }
        let is_exclusive = self.graph.not(overlaps);
        let mut goes_on = self.graph.and(first.predicate, is_exclusive);
        let mut arguments = first.arguments.clone();
        for _ in 1..self.unroll {
            for (parameter, &argument) in parameters.iter().zip(&arguments) {
                self.values[parameter.index()] = Some(argument);
            }
            let reaching = self.graph.and(active, goes_on);
            let copy = self.body(blocks.clone(), reaching)?;
            for (joined, exit) in exits.iter_mut().zip(copy.exits) {
                let taken = self.graph.and(goes_on, exit.predicate);
                self.join(joined, taken, &exit.arguments);
            }
            goes_on = self.graph.and(goes_on, copy.back.predicate);
            arguments = copy.back.arguments;
        }
        first.predicate = self.graph.and(first.predicate, overlaps);
        first.predicate = self.graph.or(first.predicate, goes_on);
        for (old, new) in first.arguments.iter_mut().zip(arguments) {
            *old = self.affine().select(overlaps, *old, new);
        }
        Ok(Body { back: first, exits })
    }

    /// Lets the work-items of `predicate` take an edge too, with their own arguments.
    fn join(&mut self, edge: &mut Departure, predicate: Node, arguments: &[Affine]) {
        edge.predicate = self.graph.or(edge.predicate, predicate);
        for (old, &new) in edge.arguments.iter_mut().zip(arguments) {
            *old = self.affine().select(predicate, new, *old);
        }
    }
}
