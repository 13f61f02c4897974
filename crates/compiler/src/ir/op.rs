//! The operations. What the arithmetic ones compute is defined in `semantics`.

use super::ids::{Object, Value};
use serde::{Deserialize, Serialize};

/// Declares an enum with the name that each variant has in the text form.
macro_rules! named_enum {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $text:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum $name {
            $($(#[$variant_doc])* $variant,)*
        }

        impl $name {
            pub const ALL: &[$name] = &[$($name::$variant,)*];

            /// The name in the text form.
            pub fn name(self) -> &'static str {
                match self {
                    $($name::$variant => $text,)*
                }
            }

            pub fn from_name(name: &str) -> Option<$name> {
                Self::ALL.iter().copied().find(|candidate| candidate.name() == name)
            }
        }
    };
}

named_enum!(
    /// An operation whose result has the type of its one operand.
    UnaryOp {
        /// Counts leading zeros. Zero gives the width.
        Clz = "clz",
        Popcount = "popcount",
        /// Flips the sign bit and keeps the others, also of a NaN.
        FNeg = "fneg",
        /// Clears the sign bit and keeps the others, also of a NaN.
        FAbs = "fabs",
        Sqrt = "sqrt",
        Floor = "floor",
        Ceil = "ceil",
        /// Rounds to an integer toward zero.
        FTrunc = "ftrunc",
        /// Rounds to the nearest integer, and ties to the even one.
        Rint = "rint",
    }
);

named_enum!(
    /// An operation whose two operands and result all have one type. Integer arithmetic wraps.
    BinaryOp {
        Add = "add",
        Sub = "sub",
        Mul = "mul",
        /// The high half of the unsigned product.
        UMulHigh = "umulhigh",
        /// Division by zero gives all ones.
        UDiv = "udiv",
        /// Division by zero gives all ones, and `MIN / -1` gives `MIN`.
        SDiv = "sdiv",
        /// Division by zero leaves the dividend.
        URem = "urem",
        /// Has the sign of the dividend. Division by zero leaves the dividend, and `MIN % -1` is 0.
        SRem = "srem",
        And = "and",
        Or = "or",
        Xor = "xor",
        /// As with the other shifts, the count is taken modulo the width.
        Shl = "shl",
        LShr = "lshr",
        AShr = "ashr",
        FAdd = "fadd",
        FSub = "fsub",
        FMul = "fmul",
        FDiv = "fdiv",
    }
);

named_enum!(
    /// A comparison of two operands of one type, which gives an `I1`. Those of floats are false for a NaN.
    CompareOp {
        Eq = "eq",
        Ne = "ne",
        ULt = "ult",
        ULe = "ule",
        SLt = "slt",
        SLe = "sle",
        FEq = "feq",
        FLt = "flt",
        FLe = "fle",
    }
);

named_enum!(
    /// A change of type. In those between integers and floats, the integer is an `I32` or an `I64`.
    CastOp {
        ZExt = "zext",
        SExt = "sext",
        Trunc = "trunc",
        /// Keeps the bits, between an integer and a float of the same width.
        Bitcast = "bitcast",
        /// `F32` to `F64`, or back.
        FConvert = "fconvert",
        SToF = "stof",
        UToF = "utof",
        /// Rounds toward zero and saturates. A NaN gives 0.
        FToS = "ftos",
        /// Rounds toward zero and saturates. A NaN gives 0.
        FToU = "ftou",
    }
);

named_enum!(
    /// How an atomic operation combines the `I32` or `I64` in memory with its operand.
    AtomicOp {
        Add = "add",
        And = "and",
        Or = "or",
        Xor = "xor",
        SMin = "smin",
        SMax = "smax",
        UMin = "umin",
        UMax = "umax",
        Exchange = "exchange",
    }
);

named_enum!(
    /// One of OpenCL's work-item functions. A dimension that the launch lacks has size 1 and offset 0.
    Query {
        /// Includes the global offset.
        GlobalId = "global_id",
        LocalId = "local_id",
        GroupId = "group_id",
        GlobalSize = "global_size",
        LocalSize = "local_size",
        GroupCount = "group_count",
        GlobalOffset = "global_offset",
        /// The same in each dimension.
        WorkDim = "work_dim",
    }
);

impl UnaryOp {
    pub fn is_float(self) -> bool {
        !matches!(self, UnaryOp::Clz | UnaryOp::Popcount)
    }
}

impl BinaryOp {
    pub fn is_float(self) -> bool {
        matches!(self, BinaryOp::FAdd | BinaryOp::FSub | BinaryOp::FMul | BinaryOp::FDiv)
    }

    pub fn is_commutative(self) -> bool {
        use BinaryOp::*;
        matches!(self, Add | Mul | UMulHigh | And | Or | Xor | FAdd | FMul)
    }
}

impl CompareOp {
    /// Whether this tests integers for equality or inequality.
    pub fn is_equality(self) -> bool {
        matches!(self, CompareOp::Eq | CompareOp::Ne)
    }

    pub fn is_float(self) -> bool {
        matches!(self, CompareOp::FEq | CompareOp::FLt | CompareOp::FLe)
    }
}

/// The place of a load, a store or an atomic operation. Memory is little-endian.
///
/// An access is bad unless it lies wholly in its object and its offset is a multiple of its size. A bad load gives
/// zero and a warning. Any other bad access changes nothing and fails the launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Access {
    pub object: Object,
    /// An `I64` count of bytes from the start of the object.
    pub offset: Value,
    /// An `I1`. Where it is false, the access is not made, is never bad, and gives zero.
    pub condition: Option<Value>,
    /// The access must be made each time that it is reached, and sees what other work-items have stored.
    pub volatile: bool,
}

impl Access {
    /// An access that is unconditional and not volatile.
    pub fn new(object: Object, offset: Value) -> Access {
        Access { object, offset, condition: None, volatile: false }
    }
}

/// What an instruction does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Op {
    /// A block parameter. It is listed among the parameters of its block, and not among the instructions.
    Parameter,
    /// The bits of a constant.
    Const(u64),
    /// The bytes from `offset` on of an argument that is passed by value. `offset` is a multiple of the size.
    Argument {
        index: u32,
        offset: u32,
    },
    /// The `I64` that stands for a pointer to the start of an object. For a buffer argument it depends on the launch
    /// (see `Launch::address`), and otherwise it is `static_address`.
    Address(Object),
    /// An `I64` that describes the work-item or the launch, in dimension 0, 1 or 2.
    Query(Query, u8),
    Unary(UnaryOp, Value),
    Binary(BinaryOp, Value, Value),
    Compare(CompareOp, Value, Value),
    Cast(CastOp, Value),
    /// `a * b + c`, rounded once.
    Fma(Value, Value, Value),
    /// The second operand if the first, an `I1`, is true, and otherwise the third.
    Select(Value, Value, Value),
    Load(Access),
    /// Has no result. The instruction's type is that of the stored value.
    Store(Access, Value),
    /// Gives what was in memory before.
    Atomic(AtomicOp, Access, Value),
    /// Stores `new` if memory holds `expected`, atomically, and gives what was in memory before.
    CompareExchange {
        access: Access,
        expected: Value,
        new: Value,
    },
    /// Other work-items see this item's earlier accesses before its later ones. Has no result; its type is `I1`.
    Fence,
}

impl Op {
    /// Whether other instructions may use this one as an operand.
    pub fn has_result(&self) -> bool {
        !matches!(self, Op::Store(..) | Op::Fence)
    }

    /// Whether the result depends on nothing but the operands, the launch and the work-item.
    pub fn is_pure(&self) -> bool {
        self.access().is_none() && !matches!(self, Op::Parameter | Op::Fence)
    }

    /// Whether this is a pure operation without operands.
    pub fn is_leaf(&self) -> bool {
        matches!(self, Op::Const(_) | Op::Argument { .. } | Op::Address(_) | Op::Query(..))
    }

    pub fn reads_memory(&self) -> bool {
        matches!(self, Op::Load(_)) || self.is_atomic()
    }

    pub fn writes_memory(&self) -> bool {
        matches!(self, Op::Store(..)) || self.is_atomic()
    }

    pub fn is_atomic(&self) -> bool {
        matches!(self, Op::Atomic(..) | Op::CompareExchange { .. })
    }

    /// Whether the instruction must run even if its result is not used.
    pub fn has_side_effects(&self) -> bool {
        self.writes_memory() || matches!(self, Op::Fence | Op::Load(Access { volatile: true, .. }))
    }

    pub fn access(&self) -> Option<&Access> {
        match self {
            Op::Load(access) | Op::Store(access, _) | Op::Atomic(_, access, _) => Some(access),
            Op::CompareExchange { access, .. } => Some(access),
            _ => None,
        }
    }

    /// The object that the operation accesses or takes the address of.
    pub fn object(&self) -> Option<Object> {
        if let Op::Address(object) = self {
            Some(*object)
        } else {
            self.access().map(|access| access.object)
        }
    }

    pub fn access_mut(&mut self) -> Option<&mut Access> {
        match self {
            Op::Load(access) | Op::Store(access, _) | Op::Atomic(_, access, _) => Some(access),
            Op::CompareExchange { access, .. } => Some(access),
            _ => None,
        }
    }

    /// Replaces each operand, including the offset and the condition of an access.
    pub fn map_operands(&mut self, mut replace: impl FnMut(Value) -> Value) {
        let mut update = |operand: &mut Value| *operand = replace(*operand);
        if let Some(access) = self.access_mut() {
            update(&mut access.offset);
            if let Some(condition) = &mut access.condition {
                update(condition);
            }
        }
        match self {
            Op::Parameter | Op::Const(_) | Op::Argument { .. } | Op::Address(_) | Op::Query(..) => {
            }
            Op::Load(_) | Op::Fence => {}
            Op::Unary(_, a) | Op::Cast(_, a) | Op::Store(_, a) | Op::Atomic(_, _, a) => update(a),
            Op::Binary(_, a, b)
            | Op::Compare(_, a, b)
            | Op::CompareExchange { expected: a, new: b, .. } => {
                update(a);
                update(b);
            }
            Op::Fma(a, b, c) | Op::Select(a, b, c) => {
                update(a);
                update(b);
                update(c);
            }
        }
    }

    /// The operands, including the offset and the condition of an access.
    pub fn operands(&self) -> impl Iterator<Item = Value> + use<> {
        let mut operands = [Value(0); 4];
        let mut count = 0;
        let mut copy = *self;
        copy.map_operands(|operand| {
            operands[count] = operand;
            count += 1;
            operand
        });
        operands.into_iter().take(count)
    }
}
