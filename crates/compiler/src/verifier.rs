//! Checks that a kernel is safe to give to the passes or to a back end, wherever it came from.

use crate::analysis::{Dominators, Loops};
use crate::ir::{
    BinaryOp, Block, CastOp, Function, Instruction, Kernel, Location, ObjectKind, Op,
    ParameterKind, Space, Terminator, Type, Value,
};
use crate::limits;

/// What is wrong with a kernel.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct VerifyError {
    pub message: String,
    /// The source line at fault, if there is one.
    pub location: Location,
}

type Result<T = ()> = std::result::Result<T, VerifyError>;

macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err(VerifyError { message: format!($($message)+), location: Location::default() });
        }
    };
}

/// Checks that a kernel is well formed, within the limits, and in the finished form that [`crate::ir`] describes.
pub fn verify(kernel: &Kernel) -> Result {
    check_limits(kernel)?;
    verify_unfinished(kernel)?;
    check_finished_form(&kernel.function)
}

/// Checks the indices, the types and that definitions dominate their uses. The passes need no more than this.
pub fn verify_unfinished(kernel: &Kernel) -> Result {
    let function = &kernel.function;
    check_signature(kernel)?;
    check_indices(kernel)?;
    let dominators = Dominators::new(function);
    let defining_blocks = function.defining_blocks();
    let mut defined = vec![false; function.values.len()];
    for &block in dominators.order() {
        let is_available = |defined: &[bool], value: Value| {
            defined[value.index()] && dominators.dominates(defining_blocks[value.index()], block)
        };
        for value in function[block].values() {
            let instruction = &function[value];
            for operand in instruction.op.operands() {
                require!(
                    is_available(&defined, operand),
                    "{value} uses {operand}, which is not defined on every path"
                );
            }
            if let Some(problem) = type_problem(kernel, instruction) {
                return Err(VerifyError {
                    message: format!("{value} {problem}"),
                    location: instruction.location,
                });
            }
            defined[value.index()] = instruction.op.has_result();
        }
        let terminator = &function[block].terminator;
        for operand in terminator.operands() {
            require!(
                is_available(&defined, operand),
                "{block} uses {operand}, which is not defined on every path"
            );
        }
        let is_truth_value = |condition: Value| function[condition].ty == Type::I1;
        require!(
            terminator.condition().is_none_or(is_truth_value),
            "{block} branches on a value that is not an i1"
        );
        for edge in terminator.edges() {
            let ty = |value: &Value| function[*value].ty;
            let matches =
                edge.arguments.iter().map(ty).eq(function[edge.target].parameters.iter().map(ty));
            require!(
                matches,
                "{block} passes arguments that do not match the parameters of {}",
                edge.target
            );
        }
    }
    Ok(())
}

fn check_limits(kernel: &Kernel) -> Result {
    let argument_size =
        |kind| if let ParameterKind::Value { size } = kind { u64::from(size) } else { 1 };
    let arguments = kernel.parameters.iter().map(|parameter| argument_size(parameter.kind)).sum();
    let amounts = [
        ("instructions", kernel.function.values.len() as u64, limits::MAX_INSTRUCTIONS as u64),
        ("basic blocks", kernel.function.blocks.len() as u64, limits::MAX_BLOCKS as u64),
        ("arrays and buffers", kernel.objects.len() as u64, limits::MAX_OBJECTS as u64),
        ("bytes of arguments", arguments, limits::MAX_ARGUMENT_BYTES),
        ("bytes of local memory", kernel.static_memory(Space::Local), limits::MAX_LOCAL_MEMORY),
        (
            "bytes of private arrays",
            kernel.static_memory(Space::Private),
            limits::MAX_PRIVATE_MEMORY,
        ),
        (
            "bytes of constant data",
            kernel.static_memory(Space::Constant),
            limits::MAX_CONSTANT_MEMORY,
        ),
    ];
    for (what, amount, limit) in amounts {
        require!(amount <= limit, "it has {amount} {what}, and the limit is {limit}");
    }
    Ok(())
}

fn check_signature(kernel: &Kernel) -> Result {
    let kind_of =
        |parameter: u32| kernel.parameters.get(parameter as usize).map(|parameter| parameter.kind);
    let mut objects_of_parameter = vec![0; kernel.parameters.len()];
    for object in kernel.object_ids() {
        let kind = &kernel[object].kind;
        let matches = match *kind {
            ObjectKind::Buffer { parameter } => {
                matches!(kind_of(parameter), Some(ParameterKind::Global | ParameterKind::Constant))
            }
            ObjectKind::LocalArgument { parameter } => {
                kind_of(parameter) == Some(ParameterKind::Local)
            }
            _ => true,
        };
        require!(matches, "{object} does not match its parameter");
        require!(kind.size() != Some(0), "{object} is empty");
        if let Some(parameter) = kind.parameter() {
            objects_of_parameter[parameter as usize] += 1;
        }
    }
    for (index, parameter) in kernel.parameters.iter().enumerate() {
        let expected = usize::from(!matches!(parameter.kind, ParameterKind::Value { .. }));
        require!(
            objects_of_parameter[index] == expected,
            "parameter {index} needs exactly one object"
        );
        require!(parameter.kind != ParameterKind::Value { size: 0 }, "parameter {index} is empty");
    }
    let print_buffers =
        kernel.objects.iter().filter(|object| object.kind == ObjectKind::Print).count();
    require!(print_buffers <= 1, "there are {print_buffers} printf buffers");
    Ok(())
}

fn check_indices(kernel: &Kernel) -> Result {
    let function = &kernel.function;
    require!(!function.blocks.is_empty(), "there is no entry block");
    require!(function[Block::ENTRY].parameters.is_empty(), "the entry block has parameters");
    let exists = |value: Value| value.index() < function.values.len();
    let is_known =
        |location: Location| location.line == 0 || (location.file as usize) < kernel.files.len();
    let mut placed = vec![false; function.values.len()];
    for block in function.block_ids() {
        let data = &function[block];
        for (index, value) in data.values().enumerate() {
            require!(exists(value), "{block} holds {value}, which does not exist");
            require!(
                !std::mem::replace(&mut placed[value.index()], true),
                "{value} is defined twice"
            );
            let op = &function[value].op;
            let is_parameter = index < data.parameters.len();
            require!(
                is_parameter == (*op == Op::Parameter),
                "{value} mixes up a parameter and an instruction"
            );
            require!(op.operands().all(exists), "{value} uses a value that does not exist");
            let is_object = op.object().is_none_or(|object| object.index() < kernel.objects.len());
            require!(is_object, "{value} names an object that does not exist");
            require!(
                is_known(function[value].location),
                "{value} names a file that does not exist"
            );
        }
        require!(is_known(data.location), "{block} names a file that does not exist");
        require!(
            data.terminator.operands().all(exists),
            "{block} uses a value that does not exist"
        );
        for target in data.terminator.successors() {
            require!(
                target.index() < function.blocks.len(),
                "{block} leads to {target}, which does not exist"
            );
            require!(target != Block::ENTRY, "{block} leads to the entry block");
        }
    }
    Ok(())
}

fn type_problem(kernel: &Kernel, instruction: &Instruction) -> Option<&'static str> {
    let ty = instruction.ty;
    let of = |value: Value| kernel.function[value].ty;
    let is_arithmetic = |is_float: bool, ty: Type| is_float == ty.is_float() && ty != Type::I1;
    let is_word = |ty| matches!(ty, Type::I32 | Type::I64);
    if let Some(access) = instruction.op.access() {
        let kind = &kernel[access.object].kind;
        if of(access.offset) != Type::I64
            || access.condition.is_some_and(|condition| of(condition) != Type::I1)
        {
            return Some("has an offset or a condition of the wrong type");
        } else if ty == Type::I1 {
            return Some("keeps an i1 in memory");
        } else if instruction.op.writes_memory() && kind.space() == Space::Constant {
            return Some("writes constant data");
        } else if instruction.op.is_atomic() && (kind.space() == Space::Private || !is_word(ty)) {
            return Some("is atomic, and not on an i32 or an i64 in global or local memory");
        }
    }
    let is_right = match instruction.op {
        Op::Parameter | Op::Load(_) => true,
        Op::Fence => ty == Type::I1,
        Op::Const(bits) => bits & !ty.mask() == 0,
        Op::Argument { index, offset } => {
            match kernel.parameters.get(index as usize).map(|parameter| parameter.kind) {
                Some(ParameterKind::Value { size }) => {
                    ty != Type::I1
                        && offset.is_multiple_of(ty.bytes())
                        && offset < size
                        && ty.bytes() <= size - offset
                }
                _ => false,
            }
        }
        Op::Address(_) => ty == Type::I64,
        Op::Query(_, dimension) => ty == Type::I64 && dimension < 3,
        Op::Unary(op, a) => of(a) == ty && is_arithmetic(op.is_float(), ty),
        Op::Binary(op, a, b) => {
            let is_logic =
                matches!(op, BinaryOp::And | BinaryOp::Or | BinaryOp::Xor) && ty == Type::I1;
            of(a) == ty && of(b) == ty && (is_logic || is_arithmetic(op.is_float(), ty))
        }
        Op::Compare(op, a, b) => {
            let is_logic = op.is_equality() && of(a) == Type::I1;
            ty == Type::I1 && of(a) == of(b) && (is_logic || is_arithmetic(op.is_float(), of(a)))
        }
        Op::Cast(op, a) => match op {
            CastOp::ZExt | CastOp::SExt => {
                of(a).is_integer() && ty.is_integer() && of(a).bits() < ty.bits()
            }
            CastOp::Trunc => of(a).is_integer() && ty.is_integer() && of(a).bits() > ty.bits(),
            CastOp::Bitcast => of(a) != ty && of(a).bits() == ty.bits(),
            CastOp::FConvert => of(a) != ty && of(a).is_float() && ty.is_float(),
            CastOp::SToF | CastOp::UToF => is_word(of(a)) && ty.is_float(),
            CastOp::FToS | CastOp::FToU => of(a).is_float() && is_word(ty),
        },
        Op::Fma(a, b, c) => ty.is_float() && [a, b, c].map(of) == [ty; 3],
        Op::Select(condition, a, b) => of(condition) == Type::I1 && of(a) == ty && of(b) == ty,
        Op::Store(_, value) | Op::Atomic(_, _, value) => of(value) == ty,
        Op::CompareExchange { expected, new, .. } => of(expected) == ty && of(new) == ty,
    };
    (!is_right).then_some("has operands or a result of the wrong type")
}

fn check_finished_form(function: &Function) -> Result {
    let values = function.blocks.iter().flat_map(|block| block.values());
    require!(
        values.eq(function.value_ids()),
        "the values are not numbered in the order of the blocks"
    );
    let dominators = Dominators::new(function);
    for block in function.block_ids() {
        require!(dominators.is_reachable(block), "{block} is unreachable");
        for target in function[block].terminator.successors() {
            let is_in_order = target > block || dominators.dominates(target, block);
            require!(
                is_in_order,
                "{block} leads back to {target}, which is not the header of a loop around it"
            );
        }
    }

    let loops = Loops::new(function, &dominators);
    for (index, info) in loops.all().iter().enumerate() {
        let header = info.header;
        let limit = limits::MAX_LOOP_DEPTH;
        require!(info.depth <= limit, "its loops are nested more than {limit} deep");
        let latch = Block::new(header.index() + loops.blocks(index).len() - 1);
        require!(
            loops.blocks(index).iter().all(|&block| block <= latch),
            "the loop at {header} has gaps"
        );
        let is_simple = match *dominators.predecessors(header) {
            [preheader, last] => {
                last == latch && matches!(function[preheader].terminator, Terminator::Jump(_))
            }
            _ => false,
        };
        require!(is_simple, "the loop at {header} needs one preheader and one latch");
    }

    let defining_blocks = function.defining_blocks();
    for block in function.block_ids() {
        let data = &function[block];
        for target in
            data.terminator.successors().filter(|&target| loops.leaves_loop(block, target))
        {
            require!(
                dominators.predecessors(target).len() == 1,
                "the loop exit {target} has another predecessor"
            );
        }
        if let [first, second] = data.terminator.edges() {
            require!(
                first.target != second.target,
                "both edges of {block} lead to {}",
                first.target
            );
        }
        let operands = data.instructions.iter().flat_map(|&value| function[value].op.operands());
        for operand in operands.chain(data.terminator.operands()) {
            let is_closed = !loops.leaves_loop(defining_blocks[operand.index()], block);
            require!(is_closed, "{block} uses {operand} outside the loop that defines it");
        }
        for &value in &data.instructions {
            require!(
                block == Block::ENTRY || !function[value].op.is_leaf(),
                "{value} belongs in the entry block"
            );
        }
    }
    Ok(())
}
