//! Values that rise by a constant from each lane to the next, such as work-item ids and most addresses.
//!
//! Such a value is kept as that of lane 0 and a stride, so that the hardware computes it once for a token and not once
//! for each lane. The form is exact: a 32-bit index that overflows within a token, and is then extended, records the
//! lanes that come after the overflow.

use super::graph::{Graph, Node, Variance, bit_length, low_bits};
use super::integer::flip_sign;
use crate::ir::{BinaryOp, CastOp, CompareOp, Op};

/// The lanes of a token may be at most this far apart for the operations that look only at low bits.
const MAX_SPAN: u64 = 1 << 16;

/// Lane `j` has `base + j * stride`, less `wrap.distance` if it is one of `wrap.lanes`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Affine {
    /// With a stride of 0 this is any node, even one that differs between lanes.
    pub base: Node,
    pub stride: u64,
    pub wrap: Option<Wrap>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wrap {
    pub lanes: Node,
    pub distance: u64,
}

impl From<Node> for Affine {
    fn from(base: Node) -> Affine {
        Affine { base, stride: 0, wrap: None }
    }
}

impl Affine {
    /// Whether it is just its base.
    pub fn is_plain(&self) -> bool {
        self.stride == 0 && self.wrap.is_none()
    }

    pub fn wrap_distance(&self) -> u64 {
        self.wrap.map_or(0, |wrap| wrap.distance)
    }
}

/// Builds operations on [`Affine`] values, for tokens of `lanes` lanes.
pub struct AffineBuilder<'a> {
    pub graph: &'a mut Graph,
    pub lanes: u32,
}

impl AffineBuilder<'_> {
    /// Whether the base is the same in all lanes, so that the form says how they differ.
    pub fn is_affine(&self, value: Affine) -> bool {
        !self.graph[value.base].variance.per_lane
    }

    pub fn is_uniform(&self, value: Affine) -> bool {
        value.is_plain() && self.is_affine(value)
    }

    fn width(&self, value: Affine) -> u32 {
        self.graph[value.base].width
    }

    /// Reduces the stride and the distance to the base's width.
    fn make(&self, base: Node, stride: u64, wrap: Option<Wrap>) -> Affine {
        let mask = low_bits(self.graph[base].width);
        let wrap = wrap
            .map(|wrap| Wrap { lanes: wrap.lanes, distance: wrap.distance & mask })
            .filter(|wrap| wrap.distance != 0 && self.graph.as_constant(wrap.lanes) != Some(0));
        Affine { base, stride: stride & mask, wrap }
    }

    /// The value as a node, with an adder in each lane.
    pub fn expand(&mut self, value: Affine) -> Node {
        if value.is_plain() {
            return value.base;
        }
        let addend = self.addend(value);
        let sum = self.graph.add(value.base, addend);
        // With one lane the sum is the base, but it still differs between work-items.
        self.graph.vary(sum, Variance::LANE)
    }

    /// What each lane adds to the base.
    fn addend(&mut self, value: Affine) -> Node {
        let width = self.width(value);
        let steps = self.graph.lane_constant(width, 0, value.stride, self.lanes);
        let Some(wrap) = value.wrap else { return steps };
        let back = self.graph.constant(width, wrap.distance.wrapping_neg());
        let zero = self.graph.constant(width, 0);
        let jump = self.graph.select(wrap.lanes, back, zero);
        self.graph.add(steps, jump)
    }

    /// The value in the first lane of `mask`.
    pub fn first(&mut self, mask: Node, value: Affine) -> Node {
        if value.is_plain() {
            return self.graph.first(mask, value.base);
        }
        let addend = self.addend(value);
        let addend = self.graph.first(mask, addend);
        self.graph.add(value.base, addend)
    }

    /// Builds `op` if the result can be had without a full operator in each lane.
    pub fn lower(&mut self, op: &Op, operands: &[Affine], width: u32) -> Option<Affine> {
        if operands.iter().all(Affine::is_plain) || !operands.iter().all(|&it| self.is_affine(it)) {
            return None;
        }
        match (*op, operands) {
            (Op::Binary(op, ..), &[a, b]) => self.binary(op, a, b),
            (Op::Compare(op, ..), &[a, b]) => self.compare(op, a, b).map(Affine::from),
            (Op::Cast(CastOp::Trunc, _), &[a]) => Some(self.truncate(a, width)),
            (Op::Cast(CastOp::ZExt, _), &[a]) => self.extend(a, width, false),
            (Op::Cast(CastOp::SExt, _), &[a]) => self.extend(a, width, true),
            (Op::Select(..), &[condition, a, b]) if condition.is_plain() => {
                Some(self.select(condition.base, a, b))
            }
            _ => None,
        }
    }

    fn binary(&mut self, op: BinaryOp, mut a: Affine, mut b: Affine) -> Option<Affine> {
        if op.is_commutative() && a.is_plain() {
            std::mem::swap(&mut a, &mut b);
        }
        let width = self.width(a);
        let constant = self.graph.as_constant(b.base).filter(|_| b.is_plain());
        let count = constant.map(|count| count as u32 & (width - 1));
        let zeros = (self.graph[a.base].possible | a.stride | a.wrap_distance()).trailing_zeros();
        match op {
            BinaryOp::Add => Some(self.add(a, b)),
            BinaryOp::Sub => {
                let base = self.graph.sub(a.base, b.base);
                let negated = self.make(base, b.stride.wrapping_neg(), negate(b.wrap));
                self.combine(base, a, negated)
            }
            BinaryOp::Mul => Some(self.scale(a, constant?)),
            BinaryOp::Shl => Some(self.scale(a, 1 << count?)),
            BinaryOp::Or if b.is_plain() && self.graph[b.base].significant_bits() <= zeros => {
                Some(self.add(a, b))
            }
            BinaryOp::And if constant == Some(low_bits(32)) && width == 64 => {
                let low = self.truncate(a, 32);
                self.extend(low, width, false)
            }
            // An optimiser writes an extension as a shift to the left and back.
            BinaryOp::LShr | BinaryOp::AShr if a.wrap.is_none() && count? <= zeros => {
                let base = self.graph.field(a.base, count?, width - count?);
                let narrow = self.make(base, a.stride >> count?, None);
                self.extend(narrow, width, op == BinaryOp::AShr)
            }
            _ => None,
        }
    }

    pub fn add(&mut self, a: Affine, b: Affine) -> Affine {
        if self.is_affine(a) && self.is_affine(b) {
            let base = self.graph.add(a.base, b.base);
            if let Some(sum) = self.combine(base, a, b) {
                return sum;
            }
        }
        let (a, b) = (self.expand(a), self.expand(b));
        self.graph.add(a, b).into()
    }

    /// Adds the strides and the wraps of `a` and `b`, and puts them on `base`.
    fn combine(&mut self, base: Node, a: Affine, b: Affine) -> Option<Affine> {
        let wrap = match (a.wrap, b.wrap) {
            (Some(first), Some(second)) if first.lanes != second.lanes => return None,
            (Some(first), Some(second)) => {
                Some(Wrap { distance: first.distance.wrapping_add(second.distance), ..first })
            }
            (first, second) => first.or(second),
        };
        Some(self.make(base, a.stride.wrapping_add(b.stride), wrap))
    }

    pub fn scale(&mut self, a: Affine, factor: u64) -> Affine {
        let base = self.graph.mul_constant(a.base, factor);
        let wrap = a.wrap.map(|wrap| Wrap { distance: wrap.distance.wrapping_mul(factor), ..wrap });
        self.make(base, a.stride.wrapping_mul(factor), wrap)
    }

    pub fn truncate(&mut self, a: Affine, width: u32) -> Affine {
        let base = self.graph.resize(a.base, width);
        self.make(base, a.stride, a.wrap)
    }

    pub fn select(&mut self, condition: Node, a: Affine, b: Affine) -> Affine {
        if a == b {
            return a;
        }
        let is_uniform = !self.graph[condition].variance.per_lane;
        if is_uniform && a.stride == b.stride && a.wrap_distance() == b.wrap_distance() {
            let base = self.graph.select(condition, a.base, b.base);
            let mut wrap = a.wrap;
            if let (Some(wrap), Some(other)) = (&mut wrap, b.wrap) {
                wrap.lanes = self.graph.select(condition, wrap.lanes, other.lanes);
            }
            return self.make(base, a.stride, wrap);
        }
        let (a, b) = (self.expand(a), self.expand(b));
        self.graph.select(condition, a, b).into()
    }

    /// Whether the lanes of a token are close enough together to pass any given value at most once.
    fn is_narrow(&self, a: Affine) -> bool {
        let limit = MAX_SPAN.min(low_bits(self.width(a)) / 4);
        a.stride != 0 && a.stride.checked_mul(self.lanes.into()).is_some_and(|span| span <= limit)
    }

    fn span(&self, stride: u64) -> u64 {
        stride * u64::from(self.lanes - 1)
    }

    fn extend(&mut self, a: Affine, width: u32, is_signed: bool) -> Option<Affine> {
        let from = self.width(a);
        if from == width {
            return Some(a);
        }
        if a.wrap.is_some() || !self.is_narrow(a) {
            return None;
        }
        let (base, ordered) = if is_signed {
            (self.graph.sign_extend(a.base, width), flip_sign(self.graph, a.base))
        } else {
            (self.graph.resize(a.base, width), a.base)
        };
        let lanes = self.overflows(ordered, a.stride);
        Some(self.make(base, a.stride, Some(Wrap { lanes, distance: 1 << from })))
    }

    /// The lanes in which `start + lane * stride` overflows. It costs one LUT in each.
    fn overflows(&mut self, start: Node, stride: u64) -> Node {
        let span = self.span(stride);
        if span == 0 {
            return self.graph.truth(false);
        }
        let (zeros, bits) = (stride.trailing_zeros(), bit_length(span));
        let high = self.graph.field(start, bits, self.graph[start].width - bits);
        let is_near_top = self.graph.equals_constant(high, u64::MAX);
        let low = self.graph.field(start, zeros, bits - zeros);
        let step = (stride >> zeros).wrapping_neg();
        let room = self.graph.lane_constant(bits - zeros, u64::MAX, step, self.lanes);
        let carries = self.graph.below(room, low);
        self.graph.and(is_near_top, carries)
    }

    /// Applies `test` to the lanes before the wrap and to those after it, each as a base without a wrap.
    fn on_both_sides(&mut self, a: Affine, test: impl Fn(&mut Self, Node) -> Node) -> Node {
        let before = test(self, a.base);
        let Some(wrap) = a.wrap else { return before };
        let base = self.graph.add_constant(a.base, wrap.distance.wrapping_neg());
        let after = test(self, base);
        self.graph.select(wrap.lanes, after, before)
    }

    /// The lanes in which `a` is below the uniform `limit`, or with `or_equal` not above it.
    pub fn below(&mut self, a: Affine, limit: Node, or_equal: bool) -> Node {
        if !self.is_affine(a) || !self.is_narrow(a) {
            let value = self.expand(a);
            return ordered(self.graph, value, limit, or_equal);
        }
        // From lane to lane, the answer changes where the value passes the limit and where it overflows.
        let holds = self.on_both_sides(a, |this, base| {
            let at_first = ordered(this.graph, base, limit, or_equal);
            let end = this.graph.add_constant(limit, u64::from(or_equal));
            let beyond = this.graph.sub(base, end);
            let passes_limit = this.overflows(beyond, a.stride);
            let passes_zero = this.overflows(base, a.stride);
            let changes = this.graph.xor(passes_limit, passes_zero);
            this.graph.xor(at_first, changes)
        });
        self.graph.vary(holds, Variance::LANE)
    }

    fn equal(&mut self, a: Affine, other: Node) -> Node {
        let bits = bit_length(self.span(a.stride)).max(1);
        let holds = self.on_both_sides(a, |this, base| {
            let distance = this.graph.sub(other, base);
            let high = this.graph.shift_right(distance, bits);
            let is_near = this.graph.equals_constant(high, 0);
            let low = this.graph.resize(distance, bits);
            let steps = this.graph.lane_constant(bits, 0, a.stride, this.lanes);
            let is_here = this.graph.equal(low, steps);
            this.graph.and(is_near, is_here)
        });
        self.graph.vary(holds, Variance::LANE)
    }

    fn compare(&mut self, op: CompareOp, a: Affine, b: Affine) -> Option<Node> {
        let is_swapped = a.is_plain();
        let (mut value, other) = if is_swapped { (b, a) } else { (a, b) };
        if !other.is_plain() || !self.is_narrow(value) {
            return None;
        }
        let mut limit = other.base;
        if matches!(op, CompareOp::SLt | CompareOp::SLe) {
            value.base = flip_sign(self.graph, value.base);
            limit = flip_sign(self.graph, limit);
        }
        let (holds, is_inverted) = match op {
            CompareOp::Eq | CompareOp::Ne => (self.equal(value, limit), op == CompareOp::Ne),
            CompareOp::ULt | CompareOp::SLt => (self.below(value, limit, is_swapped), is_swapped),
            CompareOp::ULe | CompareOp::SLe => (self.below(value, limit, !is_swapped), is_swapped),
            CompareOp::FEq | CompareOp::FLt | CompareOp::FLe => return None,
        };
        Some(if is_inverted { self.graph.not(holds) } else { holds })
    }
}

fn negate(wrap: Option<Wrap>) -> Option<Wrap> {
    wrap.map(|wrap| Wrap { distance: wrap.distance.wrapping_neg(), ..wrap })
}

fn ordered(graph: &mut Graph, a: Node, b: Node, or_equal: bool) -> Node {
    if or_equal {
        let is_above = graph.below(b, a);
        graph.not(is_above)
    } else {
        graph.below(a, b)
    }
}
