//! Reads the text form.

use crate::ir::{
    Access, AtomicOp, BinaryOp, Block, CastOp, CompareOp, Edge, Function, Instruction, Kernel,
    Location, Object, ObjectKind, Op, Parameter, ParameterKind, PrintArgument, PrintFormat,
    Qualifiers, Query, Terminator, Type, UnaryOp, Value,
};
use crate::limits::{MAX_BLOCKS, MAX_INSTRUCTIONS};

/// A line that is not valid.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line} is not valid IR: {text}")]
pub struct ParseError {
    pub line: usize,
    pub text: String,
}

/// Reads a kernel. Only the syntax is checked here; the rest is for the verifier.
pub fn parse(text: &str) -> Result<Kernel, ParseError> {
    let mut kernel = Kernel::default();
    let mut block = Block::ENTRY;
    for (index, text) in text.lines().enumerate() {
        let mut line = Line(text);
        if parse_line(&mut line, &mut kernel, &mut block).is_none() || line.next().is_some() {
            return Err(ParseError { line: index + 1, text: text.trim().to_owned() });
        }
    }
    Ok(kernel)
}

fn parse_line(line: &mut Line, kernel: &mut Kernel, block: &mut Block) -> Option<()> {
    let function = &mut kernel.function;
    let mut whole = *line;
    let Some(word) = line.next() else { return Some(()) };
    match word {
        "kernel" => kernel.name = line.string()?,
        "required_size" => kernel.attributes.required_work_group_size = Some(line.size()?),
        "size_hint" => kernel.attributes.work_group_size_hint = Some(line.size()?),
        "vector_hint" => kernel.attributes.vector_type_hint = Some(line.string()?),
        "ignores_bad_writes" => kernel.ignores_bad_writes = true,
        "parameter" => kernel.parameters.push(line.parameter()?),
        "object" => {
            let object = line.object()?;
            if object != kernel.add_object(&line.string()?, line.object_kind()?) {
                return None;
            }
        }
        "format" => {
            let mut call = PrintFormat { format: line.bytes()?, arguments: Vec::new() };
            while line.peek().is_some() {
                call.arguments.push(PrintArgument { ty: line.ty()?, components: line.number()? });
            }
            kernel.formats.push(call);
        }
        "file" => kernel.files.push(line.string()?),
        "return" | "jump" | "branch" | "barrier" => {
            function[*block].terminator = match word {
                "return" => Terminator::Return,
                "jump" => Terminator::Jump(line.edge()?),
                "branch" => Terminator::Branch {
                    condition: line.value()?,
                    edges: [line.edge()?, line.edge()?],
                },
                _ => Terminator::Barrier { global: line.accept("global"), next: line.edge()? },
            };
            function[*block].location = line.location()?;
        }
        _ if word.starts_with('b') => {
            *block = whole.block()?;
            function
                .blocks
                .resize_with(function.blocks.len().max(block.index() + 1), Default::default);
            for (value, ty) in line.list(|line| Some((line.value()?, line.ty()?)))? {
                define(
                    function,
                    value,
                    Instruction { op: Op::Parameter, ty, location: Location::default() },
                );
                function[*block].parameters.push(value);
            }
        }
        _ => {
            let value = whole.value()?;
            let ty = line.ty()?;
            line.accept("=").then_some(())?;
            define(function, value, Instruction { op: line.op()?, ty, location: line.location()? });
            function[*block].instructions.push(value);
        }
    }
    Some(())
}

fn define(function: &mut Function, value: Value, instruction: Instruction) {
    let unused = Instruction { op: Op::Const(0), ty: Type::I1, location: Location::default() };
    function.values.resize(function.values.len().max(value.index() + 1), unused);
    function[value] = instruction;
}

/// The rest of a line.
#[derive(Clone, Copy)]
struct Line<'a>(&'a str);

impl<'a> Line<'a> {
    fn next(&mut self) -> Option<&'a str> {
        let is_separator = |c: char| c.is_whitespace() || ",:[]".contains(c);
        let rest = self.0.trim_start_matches(is_separator);
        let length = match rest.chars().next()? {
            ';' => return None,
            '(' | ')' | '@' => 1,
            '"' => rest[1..].find('"').map_or(rest.len(), |end| end + 2),
            _ => rest.find(|c| is_separator(c) || "();".contains(c)).unwrap_or(rest.len()),
        };
        self.0 = &rest[length..];
        Some(&rest[..length])
    }

    fn peek(&self) -> Option<&'a str> {
        Line(self.0).next()
    }

    fn accept(&mut self, word: &str) -> bool {
        self.peek() == Some(word) && self.next().is_some()
    }

    fn number<T: TryFrom<u64>>(&mut self) -> Option<T> {
        let word = self.next()?;
        let number = word
            .strip_prefix("0x")
            .map_or_else(|| word.parse(), |digits| u64::from_str_radix(digits, 16));
        number.ok()?.try_into().ok()
    }

    fn size(&mut self) -> Option<[u32; 3]> {
        Some([self.number()?, self.number()?, self.number()?])
    }

    fn bytes(&mut self) -> Option<Vec<u8>> {
        let mut parts = self.next()?.strip_prefix('"')?.strip_suffix('"')?.split('\\');
        let mut bytes = parts.next()?.as_bytes().to_vec();
        for part in parts {
            let (digits, plain) = part.split_at_checked(2)?;
            bytes.push(u8::from_str_radix(digits, 16).ok()?);
            bytes.extend(plain.bytes());
        }
        Some(bytes)
    }

    fn string(&mut self) -> Option<String> {
        String::from_utf8(self.bytes()?).ok()
    }

    fn index(&mut self, prefix: char, limit: usize) -> Option<usize> {
        self.next()?.strip_prefix(prefix)?.parse().ok().filter(|&index| index < limit)
    }

    fn value(&mut self) -> Option<Value> {
        self.index('v', MAX_INSTRUCTIONS).map(Value::new)
    }

    fn block(&mut self) -> Option<Block> {
        self.index('b', MAX_BLOCKS).map(Block::new)
    }

    fn object(&mut self) -> Option<Object> {
        self.index('m', u32::MAX as usize).map(Object::new)
    }

    fn ty(&mut self) -> Option<Type> {
        let word = self.next()?;
        Type::ALL.into_iter().find(|ty| ty.name() == word)
    }

    fn list<T>(&mut self, item: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = Vec::new();
        if self.accept("(") {
            while !self.accept(")") {
                items.push(item(self)?);
            }
        }
        Some(items)
    }

    fn edge(&mut self) -> Option<Edge> {
        Some(Edge { target: self.block()?, arguments: self.list(Self::value)? })
    }

    fn location(&mut self) -> Option<Location> {
        Some(if self.accept("@") {
            Location { file: self.number()?, line: self.number()? }
        } else {
            Location::default()
        })
    }

    fn parameter(&mut self) -> Option<Parameter> {
        let kind = match self.next()? {
            "value" => ParameterKind::Value { size: self.number()? },
            "global" => ParameterKind::Global,
            "constant" => ParameterKind::Constant,
            "local" => ParameterKind::Local,
            _ => return None,
        };
        let (name, type_name) = (self.string()?, self.string()?);
        let qualifiers = Qualifiers {
            is_const: self.accept("const"),
            is_restrict: self.accept("restrict"),
            is_volatile: self.accept("volatile"),
        };
        Some(Parameter { name, type_name, qualifiers, kind })
    }

    fn object_kind(&mut self) -> Option<ObjectKind> {
        Some(match self.next()? {
            "buffer" => ObjectKind::Buffer { parameter: self.number()? },
            "local_argument" => ObjectKind::LocalArgument { parameter: self.number()? },
            "local" => ObjectKind::Local { size: self.number()? },
            "private" => ObjectKind::Private { size: self.number()? },
            "constant" => ObjectKind::Constant { bytes: self.bytes()? },
            "print" => ObjectKind::Print,
            _ => return None,
        })
    }

    fn access(&mut self) -> Option<Access> {
        let mut access = Access::new(self.object()?, self.value()?);
        access.volatile = self.accept("volatile");
        if self.accept("if") {
            access.condition = Some(self.value()?);
        }
        Some(access)
    }

    fn op(&mut self) -> Option<Op> {
        Some(match self.next()? {
            "const" => Op::Const(self.number()?),
            "argument" => Op::Argument { index: self.number()?, offset: self.number()? },
            "address" => Op::Address(self.object()?),
            "fma" => Op::Fma(self.value()?, self.value()?, self.value()?),
            "select" => Op::Select(self.value()?, self.value()?, self.value()?),
            "load" => Op::Load(self.access()?),
            "store" => Op::Store(self.access()?, self.value()?),
            "atomic" => {
                Op::Atomic(AtomicOp::from_name(self.next()?)?, self.access()?, self.value()?)
            }
            "compare_exchange" => Op::CompareExchange {
                access: self.access()?,
                expected: self.value()?,
                new: self.value()?,
            },
            "fence" => Op::Fence,
            name if let Some(query) = Query::from_name(name) => Op::Query(query, self.number()?),
            name if let Some(op) = UnaryOp::from_name(name) => Op::Unary(op, self.value()?),
            name if let Some(op) = BinaryOp::from_name(name) => {
                Op::Binary(op, self.value()?, self.value()?)
            }
            name if let Some(op) = CompareOp::from_name(name) => {
                Op::Compare(op, self.value()?, self.value()?)
            }
            name => Op::Cast(CastOp::from_name(name)?, self.value()?),
        })
    }
}
