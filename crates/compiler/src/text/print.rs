//! Writes the text form.

use crate::ir::{
    Access, Edge, Instruction, Kernel, Location, ObjectKind, Op, ParameterKind, Terminator, Value,
    semantics,
};

/// The text form of a well-formed kernel, which `parse` turns into the same kernel.
pub fn print(kernel: &Kernel) -> String {
    let mut lines = declarations(kernel);
    let function = &kernel.function;
    for block in function.block_ids() {
        let data = &function[block];
        let typed = |&value: &Value| format!("{value}: {}", function[value].ty.name());
        lines.push(format!("{block}{}:", list(data.parameters.iter().map(typed))));
        for value in &data.instructions {
            let instruction = &function[*value];
            let mut line = format!(
                "  {} = {}{}",
                typed(value),
                operation(instruction),
                suffix(instruction.location)
            );
            if let Op::Const(bits) = instruction.op
                && instruction.ty.is_float()
            {
                line += &format!(" ; {:?}", semantics::to_float(instruction.ty, bits));
            }
            lines.push(line);
        }
        let terminator = match &data.terminator {
            Terminator::Return => "return".to_owned(),
            Terminator::Jump(next) => format!("jump {}", edge(next)),
            Terminator::Branch { condition, edges: [a, b] } => {
                format!("branch {condition}, {}, {}", edge(a), edge(b))
            }
            Terminator::Barrier { global, next } => {
                format!("barrier{} {}", flag(*global, "global"), edge(next))
            }
        };
        lines.push(format!("  {terminator}{}", suffix(data.location)));
    }
    lines.join("\n") + "\n"
}

fn declarations(kernel: &Kernel) -> Vec<String> {
    let mut lines = vec![format!("kernel {}", quote(&kernel.name))];
    let attributes = &kernel.attributes;
    for (name, size) in [
        ("required_size", attributes.required_work_group_size),
        ("size_hint", attributes.work_group_size_hint),
    ] {
        lines.extend(size.map(|[x, y, z]| format!("{name} {x}, {y}, {z}")));
    }
    lines.extend(
        attributes.vector_type_hint.iter().map(|name| format!("vector_hint {}", quote(name))),
    );
    lines.extend(kernel.ignores_bad_writes.then(|| "ignores_bad_writes".to_owned()));
    for parameter in &kernel.parameters {
        let kind = match parameter.kind {
            ParameterKind::Value { size } => format!("value {size}"),
            ParameterKind::Global => "global".to_owned(),
            ParameterKind::Constant => "constant".to_owned(),
            ParameterKind::Local => "local".to_owned(),
        };
        let qualifiers = parameter.qualifiers;
        let flags = [
            flag(qualifiers.is_const, "const"),
            flag(qualifiers.is_restrict, "restrict"),
            flag(qualifiers.is_volatile, "volatile"),
        ];
        lines.push(format!(
            "parameter {kind} {} {}{}",
            quote(&parameter.name),
            quote(&parameter.type_name),
            flags.concat()
        ));
    }
    for object in kernel.object_ids() {
        let kind = match &kernel[object].kind {
            ObjectKind::Buffer { parameter } => format!("buffer {parameter}"),
            ObjectKind::LocalArgument { parameter } => format!("local_argument {parameter}"),
            ObjectKind::Local { size } => format!("local {size}"),
            ObjectKind::Private { size } => format!("private {size}"),
            ObjectKind::Constant { bytes } => format!("constant {}", quote(bytes)),
            ObjectKind::Print => "print".to_owned(),
        };
        lines.push(format!("object {object} {} {kind}", quote(&kernel[object].name)));
    }
    for call in &kernel.formats {
        let arguments = call
            .arguments
            .iter()
            .map(|argument| format!(", {} {}", argument.ty.name(), argument.components));
        lines.push(format!("format {}{}", quote(&call.format), arguments.collect::<String>()));
    }
    lines.extend(kernel.files.iter().map(|file| format!("file {}", quote(file))));
    lines
}

fn operation(instruction: &Instruction) -> String {
    match instruction.op {
        Op::Parameter => "parameter".to_owned(),
        Op::Const(bits) => format!("const {bits:#x}"),
        Op::Argument { index, offset } => format!("argument {index}, {offset}"),
        Op::Address(object) => format!("address {object}"),
        Op::Query(query, dimension) => format!("{} {dimension}", query.name()),
        Op::Unary(op, a) => format!("{} {a}", op.name()),
        Op::Binary(op, a, b) => format!("{} {a}, {b}", op.name()),
        Op::Compare(op, a, b) => format!("{} {a}, {b}", op.name()),
        Op::Cast(op, a) => format!("{} {a}", op.name()),
        Op::Fma(a, b, c) => format!("fma {a}, {b}, {c}"),
        Op::Select(condition, a, b) => format!("select {condition}, {a}, {b}"),
        Op::Load(access) => format!("load {}", place(access)),
        Op::Store(access, value) => format!("store {}, {value}", place(access)),
        Op::Atomic(op, access, value) => format!("atomic {} {}, {value}", op.name(), place(access)),
        Op::CompareExchange { access, expected, new } => {
            format!("compare_exchange {}, {expected}, {new}", place(access))
        }
        Op::Fence => "fence".to_owned(),
    }
}

fn place(access: Access) -> String {
    let condition =
        access.condition.map(|condition| format!(" if {condition}")).unwrap_or_default();
    format!("{}[{}]{}{condition}", access.object, access.offset, flag(access.volatile, "volatile"))
}

fn edge(edge: &Edge) -> String {
    format!("{}{}", edge.target, list(edge.arguments.iter().map(Value::to_string)))
}

fn list(items: impl Iterator<Item = String>) -> String {
    let items: Vec<String> = items.collect();
    if items.is_empty() { String::new() } else { format!("({})", items.join(", ")) }
}

fn flag(is_set: bool, name: &str) -> String {
    if is_set { format!(" {name}") } else { String::new() }
}

fn suffix(location: Location) -> String {
    if location == Location::default() {
        String::new()
    } else {
        format!(" @{}:{}", location.file, location.line)
    }
}

/// Quotes any bytes. Those that are not plain ASCII become a backslash and two hexadecimal digits.
fn quote(bytes: impl AsRef<[u8]>) -> String {
    let escape = |&byte: &u8| match byte {
        b' '..=b'~' if byte != b'"' && byte != b'\\' => char::from(byte).to_string(),
        _ => format!("\\{byte:02x}"),
    };
    format!("\"{}\"", bytes.as_ref().iter().map(escape).collect::<String>())
}
