//! A graph of integer operations on wires of 1 to 64 bits, which simplifies and shares them as they are added.

use crate::ir::Location;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::ops::Index;

/// The bits of an unsigned operand that fit one hardware multiplier, on every part.
pub const MULTIPLIER_BITS: u32 = 17;

/// An operation and the value that it gives. Its operands have lower numbers, unless it is a phi.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Node(u32);

impl Node {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// How often a value can change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scope {
    /// It is computed once before the launch, and no token carries it.
    Launch,
    /// It is the same for all tokens of a work-group, in a given iteration.
    Group,
    Token,
}

/// Between which work-items a value can differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Variance {
    pub scope: Scope,
    /// Each lane has its own value. Otherwise there is one for the token.
    pub per_lane: bool,
}

impl Variance {
    pub const LAUNCH: Variance = Variance { scope: Scope::Launch, per_lane: false };
    pub const GROUP: Variance = Variance { scope: Scope::Group, per_lane: false };
    pub const TOKEN: Variance = Variance { scope: Scope::Token, per_lane: false };
    pub const LANE: Variance = Variance { scope: Scope::Token, per_lane: true };

    pub fn join(self, other: Variance) -> Variance {
        Variance { scope: self.scope.max(other.scope), per_lane: self.per_lane || other.per_lane }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    Const(u64),
    /// `first + lane * stride`.
    LaneConst {
        first: u64,
        stride: u64,
    },
    /// The bits from `bit` on of a signal that the surrounding module has.
    Input {
        signal: &'static str,
        bit: u32,
    },
    Add,
    Sub,
    /// Neither operand has more than [`MULTIPLIER_BITS`].
    Mul,
    And,
    Or,
    Xor,
    /// As with the other shifts, the count has any width, and is less than the result's.
    Shl,
    LShr,
    AShr,
    Equal,
    /// An unsigned comparison.
    Below,
    Select,
    /// Truncates, or extends with zeros.
    Resize,
    SignExtend,
    /// Whether the operand is set in any lane.
    Any,
    /// The second operand in the first lane in which the first is set.
    First,
    /// A pipelined module, such as a floating-point adder.
    Operator {
        index: usize,
        latency: u32,
        luts: u32,
    },
    /// The first operand when a token enters this loop, and the second when it repeats.
    Phi {
        loop_index: usize,
    },
    /// A memory access and its result. The operands are whatever its port needs.
    Access(usize),
    /// Its operands are the work-group's number and a vote, and it gives whether any token of the work-group voted.
    Barrier,
    /// Keeps the accesses before it apart from those after it.
    Fence,
}

impl Operation {
    /// Whether it must happen even if nothing uses its value.
    pub fn is_effect(self) -> bool {
        matches!(self, Operation::Access(_) | Operation::Barrier | Operation::Fence)
    }
}

#[derive(Clone, Debug)]
pub struct NodeData {
    pub operation: Operation,
    pub operands: Vec<Node>,
    pub width: u32,
    pub variance: Variance,
    /// The bits that can be 1.
    pub possible: u64,
    pub location: Location,
    /// Counts the starts and ends of loops before it.
    pub segment: usize,
}

impl NodeData {
    /// The number of low bits outside which the value is zero.
    pub fn significant_bits(&self) -> u32 {
        bit_length(self.possible)
    }
}

pub fn bit_length(value: u64) -> u32 {
    64 - value.leading_zeros()
}

/// The value whose `bits` lowest bits are set.
pub fn low_bits(bits: u32) -> u64 {
    if bits >= 64 { u64::MAX } else { (1 << bits) - 1 }
}

#[derive(Clone, Debug, Default)]
pub struct Graph {
    nodes: Vec<NodeData>,
    known: FxHashMap<(Operation, Vec<Node>, u32, Variance), Node>,
    /// The two factors of each node that is known to be a product.
    factors: FxHashMap<Node, (Node, Node)>,
    /// What new nodes get.
    pub location: Location,
    pub segment: usize,
}

impl Index<Node> for Graph {
    type Output = NodeData;

    fn index(&self, node: Node) -> &NodeData {
        &self.nodes[node.index()]
    }
}

impl Graph {
    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn nodes(&self) -> impl DoubleEndedIterator<Item = Node> + use<> {
        (0..self.nodes.len() as u32).map(Node)
    }

    pub fn as_constant(&self, node: Node) -> Option<u64> {
        match self[node].operation {
            Operation::Const(value) => Some(value),
            _ => None,
        }
    }

    /// Whether `node` is an `Or` of values that have no bit in common, and so needs no logic.
    pub fn is_concatenation(&self, node: Node) -> bool {
        let data = &self[node];
        data.operation == Operation::Or
            && self[data.operands[0]].possible & self[data.operands[1]].possible == 0
    }

    /// Adds a node that is never shared with an equal one.
    pub fn push(
        &mut self,
        operation: Operation,
        operands: &[Node],
        width: u32,
        variance: Variance,
    ) -> Node {
        self.nodes.push(NodeData {
            operation,
            operands: operands.to_vec(),
            width,
            variance,
            possible: low_bits(width),
            location: self.location,
            segment: self.segment,
        });
        Node(self.nodes.len() as u32 - 1)
    }

    /// Gives a phi, which was added with its first operand, its second.
    pub fn close_phi(&mut self, phi: Node, next: Node) {
        self.nodes[phi.index()].operands.push(next);
    }

    fn share(
        &mut self,
        operation: Operation,
        operands: &[Node],
        width: u32,
        variance: Variance,
        possible: u64,
    ) -> Node {
        let possible = possible & low_bits(width);
        if possible == 0 && operation != Operation::Const(0) {
            return self.constant(width, 0);
        }
        let key = (operation, operands.to_vec(), width, variance);
        if let Some(&node) = self.known.get(&key) {
            return node;
        }
        let node = self.push(operation, operands, width, variance);
        self.nodes[node.index()].possible = possible;
        self.known.insert(key, node);
        node
    }

    /// Adds an operation that varies as its operands do.
    pub fn pure(
        &mut self,
        operation: Operation,
        operands: &[Node],
        width: u32,
        possible: u64,
    ) -> Node {
        let mut variance = Variance::LAUNCH;
        for &operand in operands {
            variance = variance.join(self[operand].variance);
        }
        self.share(operation, operands, width, variance, possible)
    }

    pub fn constant(&mut self, width: u32, value: u64) -> Node {
        let value = value & low_bits(width);
        self.share(Operation::Const(value), &[], width, Variance::LAUNCH, value)
    }

    pub fn truth(&mut self, value: bool) -> Node {
        self.constant(1, u64::from(value))
    }

    /// `first + lane * stride` in each of `lanes` lanes.
    pub fn lane_constant(&mut self, width: u32, first: u64, stride: u64, lanes: u32) -> Node {
        let (first, stride) = (first & low_bits(width), stride & low_bits(width));
        let mut possible = 0;
        for lane in 0..u64::from(lanes) {
            possible |= first.wrapping_add(lane.wrapping_mul(stride));
        }
        if lanes == 1 || stride == 0 {
            return self.constant(width, first);
        }
        let variance = Variance { scope: Scope::Launch, per_lane: true };
        self.share(Operation::LaneConst { first, stride }, &[], width, variance, possible)
    }

    pub fn input(
        &mut self,
        signal: &'static str,
        bit: u32,
        width: u32,
        variance: Variance,
    ) -> Node {
        self.share(Operation::Input { signal, bit }, &[], width, variance, u64::MAX)
    }

    /// The same value, marked as varying at least this much.
    pub fn vary(&mut self, node: Node, variance: Variance) -> Node {
        let data = &self[node];
        let joined = data.variance.join(variance);
        if joined == data.variance {
            return node;
        }
        self.share(Operation::Resize, &[node], data.width, joined, data.possible)
    }

    /// Puts a constant second, and otherwise the older node first.
    fn commute(&self, a: Node, b: Node) -> (Node, Node) {
        let key = |node: Node| (self.as_constant(node).is_some(), node);
        if key(a) <= key(b) { (a, b) } else { (b, a) }
    }

    /// The first operand and the constant second operand of `node`, if it is this operation.
    pub fn with_constant(&self, node: Node, operation: Operation) -> Option<(Node, u64)> {
        let data = &self[node];
        if data.operation != operation {
            return None;
        }
        Some((data.operands[0], self.as_constant(data.operands[1])?))
    }

    pub fn add(&mut self, a: Node, b: Node) -> Node {
        let (a, b) = self.commute(a, b);
        let (width, x, y) = (self[a].width, self[a].possible, self[b].possible);
        if let Some(second) = self.as_constant(b) {
            if let Some(first) = self.as_constant(a) {
                return self.constant(width, first.wrapping_add(second));
            }
            if let Some((inner, first)) = self.with_constant(a, Operation::Add) {
                let sum = self.constant(width, first.wrapping_add(second));
                return self.add(inner, sum);
            }
        }
        if x & y == 0 {
            return self.or(a, b);
        }
        let high = x.checked_add(y).map_or(u64::MAX, |most| low_bits(bit_length(most)));
        self.pure(Operation::Add, &[a, b], width, high & !low_bits((x | y).trailing_zeros()))
    }

    pub fn sub(&mut self, a: Node, b: Node) -> Node {
        let width = self[a].width;
        if let Some(value) = self.as_constant(b) {
            let negated = self.constant(width, value.wrapping_neg());
            return self.add(a, negated);
        }
        if a == b {
            return self.constant(width, 0);
        }
        let zeros = (self[a].possible | self[b].possible).trailing_zeros();
        self.pure(Operation::Sub, &[a, b], width, !low_bits(zeros))
    }

    pub fn mul(&mut self, a: Node, b: Node) -> Node {
        let (a, b) = self.commute(a, b);
        let (width, x, y) = (self[a].width, self[a].possible, self[b].possible);
        if let Some(factor) = self.as_constant(b) {
            if let Some(first) = self.as_constant(a) {
                return self.constant(width, first.wrapping_mul(factor));
            }
            if factor.is_power_of_two() {
                return self.shift_left(a, factor.ilog2());
            }
        }
        let high = x.checked_mul(y).map_or(u64::MAX, |most| low_bits(bit_length(most)));
        let low = low_bits(x.trailing_zeros() + y.trailing_zeros());
        let terms = self.partial_products(a, b);
        let sum = self.sum(terms, width);
        let product = self.and_constant(sum, high & !low);
        if product > a.max(b) {
            self.factors.insert(product, (a, b));
        }
        product
    }

    /// The factors of a node that `mul` has built. A constant is the second.
    pub fn factors(&self, node: Node) -> Option<(Node, Node)> {
        self.factors.get(&node).copied()
    }

    /// Terms whose sum is the product. Each takes at most one hardware multiplier, so that registers can be placed
    /// between the multipliers and the adders.
    fn partial_products(&mut self, a: Node, b: Node) -> Vec<Node> {
        let width = self[a].width;
        if let Some(factor) = self.as_constant(b).filter(|factor| factor.count_ones() <= 2) {
            let bits = (0..width).filter(|bit| factor >> bit & 1 == 1);
            return bits.map(|bit| self.shift_left(a, bit)).collect();
        }
        let mut terms = Vec::new();
        let b_digits = self.digits(b);
        for (a_position, x) in self.digits(a) {
            for &(b_position, y) in &b_digits {
                let position = a_position + b_position;
                if position < width {
                    let most = self[x].possible * self[y].possible;
                    let term =
                        self.pure(Operation::Mul, &[x, y], width, low_bits(bit_length(most)));
                    terms.push(self.shift_left(term, position));
                }
            }
        }
        terms
    }

    /// Cuts a value into fields of [`MULTIPLIER_BITS`], and gives each with its position.
    fn digits(&mut self, a: Node) -> Vec<(u32, Node)> {
        let bits = self[a].possible.trailing_zeros()..self[a].significant_bits();
        let mut digits = Vec::new();
        for position in bits.step_by(MULTIPLIER_BITS as usize) {
            let shifted = self.shift_right(a, position);
            digits.push((position, self.and_constant(shifted, low_bits(MULTIPLIER_BITS))));
        }
        digits
    }

    /// Adds terms in a tree. Those that have no bit in common are joined first, which needs no adder.
    fn sum(&mut self, terms: Vec<Node>, width: u32) -> Node {
        let mut joined: VecDeque<Node> = VecDeque::new();
        for term in terms {
            match joined.iter().position(|&it| self[it].possible & self[term].possible == 0) {
                Some(index) => joined[index] = self.or(joined[index], term),
                None => joined.push_back(term),
            }
        }
        while let Some(first) = joined.pop_back() {
            let Some(second) = joined.pop_back() else { return first };
            joined.push_front(self.add(first, second));
        }
        self.constant(width, 0)
    }

    pub fn and(&mut self, a: Node, b: Node) -> Node {
        let (a, b) = self.commute(a, b);
        let (width, possible) = (self[a].width, self[a].possible & self[b].possible);
        if self.as_constant(a).is_some() {
            return self.constant(width, possible);
        }
        if a == b || (self.as_constant(b).is_some() && possible == self[a].possible) {
            return a;
        }
        self.pure(Operation::And, &[a, b], width, possible)
    }

    pub fn or(&mut self, a: Node, b: Node) -> Node {
        let (a, b) = self.commute(a, b);
        let (width, possible) = (self[a].width, self[a].possible | self[b].possible);
        if self.as_constant(a).is_some() || self.as_constant(b) == Some(possible) {
            return self.constant(width, possible);
        }
        if a == b || self[b].possible == 0 {
            return a;
        }
        self.pure(Operation::Or, &[a, b], width, possible)
    }

    pub fn xor(&mut self, a: Node, b: Node) -> Node {
        let (a, b) = self.commute(a, b);
        let (width, x, y) = (self[a].width, self[a].possible, self[b].possible);
        if self.as_constant(a).is_some() || a == b {
            return self.constant(width, x ^ y);
        }
        if x & y == 0 {
            return self.or(a, b);
        }
        if self.as_constant(b).is_some()
            && let Some((inner, first)) = self.with_constant(a, Operation::Xor)
        {
            let both = self.constant(width, first ^ y);
            return self.xor(inner, both);
        }
        self.pure(Operation::Xor, &[a, b], width, x | y)
    }

    pub fn not(&mut self, a: Node) -> Node {
        let ones = self.constant(self[a].width, u64::MAX);
        self.xor(a, ones)
    }

    pub fn and_constant(&mut self, a: Node, mask: u64) -> Node {
        let mask = self.constant(self[a].width, mask);
        self.and(a, mask)
    }

    pub fn add_constant(&mut self, a: Node, value: u64) -> Node {
        let value = self.constant(self[a].width, value);
        self.add(a, value)
    }

    pub fn mul_constant(&mut self, a: Node, value: u64) -> Node {
        let value = self.constant(self[a].width, value);
        self.mul(a, value)
    }

    pub fn shift_left(&mut self, a: Node, count: u32) -> Node {
        self.shift_by_constant(Operation::Shl, a, count, self[a].possible << count)
    }

    pub fn shift_right(&mut self, a: Node, count: u32) -> Node {
        self.shift_by_constant(Operation::LShr, a, count, self[a].possible >> count)
    }

    fn shift_by_constant(&mut self, shift: Operation, a: Node, count: u32, possible: u64) -> Node {
        let width = self[a].width;
        if count == 0 {
            return a;
        }
        if self.as_constant(a).is_some() {
            return self.constant(width, possible);
        }
        let count = self.constant(6, count.into());
        self.pure(shift, &[a, count], width, possible)
    }

    /// `shift` is `Shl`, `LShr` or `AShr`.
    pub fn shift(&mut self, mut shift: Operation, a: Node, count: Node) -> Node {
        let width = self[a].width;
        if shift == Operation::AShr && self[a].significant_bits() < width {
            shift = Operation::LShr;
        }
        if let Some(count) = self.as_constant(count) {
            let count = count as u32;
            return match shift {
                Operation::Shl => self.shift_left(a, count),
                Operation::LShr => self.shift_right(a, count),
                _ => {
                    let kept = self.field(a, count, width - count);
                    self.sign_extend(kept, width)
                }
            };
        }
        let mut possible = if shift == Operation::AShr { u64::MAX } else { 0 };
        for distance in 0..=self[count].possible.min(63) {
            let source = self[a].possible;
            possible |=
                if shift == Operation::Shl { source << distance } else { source >> distance };
        }
        self.pure(shift, &[a, count], width, possible)
    }

    /// `width` bits of `a` from `bit` on.
    pub fn field(&mut self, a: Node, bit: u32, width: u32) -> Node {
        let shifted = self.shift_right(a, bit);
        self.resize(shifted, width)
    }

    pub fn resize(&mut self, a: Node, width: u32) -> Node {
        let data = &self[a];
        let possible = data.possible;
        if data.width == width {
            return a;
        }
        if self.as_constant(a).is_some() {
            return self.constant(width, possible);
        }
        if let [inner] = data.operands[..]
            && self[inner].variance == data.variance
        {
            let keeps_bits = self[inner].significant_bits() <= data.width || width <= data.width;
            let drops_extension = width <= self[inner].width;
            if (data.operation == Operation::Resize && keeps_bits)
                || (data.operation == Operation::SignExtend && drops_extension)
            {
                return self.resize(inner, width);
            }
        }
        self.pure(Operation::Resize, &[a], width, possible)
    }

    pub fn sign_extend(&mut self, a: Node, width: u32) -> Node {
        let (from, possible) = (self[a].width, self[a].possible);
        if width <= from || self[a].significant_bits() < from {
            return self.resize(a, width);
        }
        if self.as_constant(a).is_some() {
            return self.constant(width, possible | !low_bits(from));
        }
        self.pure(Operation::SignExtend, &[a], width, possible | !low_bits(from))
    }

    pub fn equal(&mut self, a: Node, b: Node) -> Node {
        let (a, b) = self.commute(a, b);
        if a == b {
            return self.truth(true);
        }
        if let Some(value) = self.as_constant(b) {
            if self.as_constant(a).is_some() || value & !self[a].possible != 0 {
                return self.truth(false);
            }
            if self[a].possible.is_power_of_two() {
                let bit = self.field(a, self[a].possible.ilog2(), 1);
                return if value == 0 { self.not(bit) } else { bit };
            }
        }
        self.pure(Operation::Equal, &[a, b], 1, 1)
    }

    pub fn equals_constant(&mut self, a: Node, value: u64) -> Node {
        let value = self.constant(self[a].width, value);
        self.equal(a, value)
    }

    pub fn below(&mut self, a: Node, b: Node) -> Node {
        let (most, limit) = (self[a].possible, self[b].possible);
        if a == b || self.as_constant(a).is_some_and(|value| value >= limit) || limit == 0 {
            return self.truth(false);
        }
        if self.as_constant(b).is_some_and(|value| most < value) {
            return self.truth(true);
        }
        if self.as_constant(b).is_some_and(u64::is_power_of_two) {
            let high = self.shift_right(a, limit.ilog2());
            return self.equals_constant(high, 0);
        }
        // A test for zero takes a sixth of the LUTs of a carry chain.
        let narrow = bit_length(limit);
        if bit_length(most) > narrow + 8 {
            let high = self.shift_right(a, narrow);
            let is_small = self.equals_constant(high, 0);
            let (a, b) = (self.resize(a, narrow), self.resize(b, narrow));
            let is_below = self.below(a, b);
            return self.and(is_small, is_below);
        }
        self.pure(Operation::Below, &[a, b], 1, 1)
    }

    pub fn select(&mut self, condition: Node, a: Node, b: Node) -> Node {
        if let Some(value) = self.as_constant(condition) {
            return if value != 0 { a } else { b };
        }
        if a == b {
            return a;
        }
        if let Some((inverse, _)) = self.with_constant(condition, Operation::Xor) {
            return self.select(inverse, b, a);
        }
        let width = self[a].width;
        if width == 1 && self.as_constant(a) == Some(1) {
            return self.or(condition, b);
        }
        if width == 1 && self.as_constant(b) == Some(0) {
            return self.and(condition, a);
        }
        self.pure(Operation::Select, &[condition, a, b], width, self[a].possible | self[b].possible)
    }

    pub fn any(&mut self, mask: Node) -> Node {
        if !self[mask].variance.per_lane {
            return mask;
        }
        self.share(Operation::Any, &[mask], 1, Variance::TOKEN, 1)
    }

    /// `value` in the first lane in which `mask` is set. Without such a lane it is that of any lane.
    pub fn first(&mut self, mask: Node, value: Node) -> Node {
        let data = &self[value];
        if !data.variance.per_lane {
            return value;
        }
        self.share(Operation::First, &[mask, value], data.width, Variance::TOKEN, data.possible)
    }
}
