//! Pieces of SystemVerilog text.

use crate::ir::{Kernel, Location};

/// Lines of code at one level of indentation.
#[derive(Default)]
pub struct Lines(Vec<String>);

impl Lines {
    pub fn push(&mut self, line: impl Into<String>) {
        self.0.push(line.into());
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn append(&mut self, other: Lines) {
        self.0.extend(other.0);
    }

    /// Adds `body` between two lines, indented. An empty body adds nothing.
    pub fn block(&mut self, opening: impl Into<String>, body: Lines, closing: &str) {
        if body.is_empty() {
            return;
        }
        self.push(opening);
        for line in body.0 {
            self.push(if line.is_empty() { line } else { format!("  {line}") });
        }
        self.push(closing);
    }

    pub fn declare(&mut self, bits: u32, name: &str) {
        self.push(format!("logic {}{name};", range(bits)));
    }

    pub fn assign(&mut self, name: &str, value: &str) {
        self.push(format!("assign {name} = {value};"));
    }

    /// Declares a wire and drives it.
    pub fn wire(&mut self, bits: u32, name: &str, value: &str) {
        self.declare(bits, name);
        self.assign(name, value);
    }

    /// Instantiates a module. Parameters and connections are complete, such as `.clk_i`.
    pub fn instance(&mut self, module: &str, parameters: &[String], name: &str, ports: &[String]) {
        let mut parts = vec![module.to_owned()];
        if !parameters.is_empty() {
            parts.push("#(".to_owned());
            parts.extend(separated(parameters, ")"));
        }
        parts.push(format!("{name} ("));
        parts.extend(separated(ports, ");"));
        let mut line = String::new();
        for part in parts {
            if line.len() + part.len() >= MAX_LINE && !line.trim().is_empty() {
                self.push(std::mem::replace(&mut line, "    ".to_owned()));
            } else if !line.is_empty() && !line.ends_with('(') {
                line.push(' ');
            }
            line += &part;
        }
        self.push(line);
    }

    pub fn finish(self) -> String {
        self.0.join("\n") + "\n"
    }
}

const MAX_LINE: usize = 104;

fn separated<'a>(items: &'a [String], end: &'a str) -> impl Iterator<Item = String> + 'a {
    let ending = move |index: usize| if index + 1 == items.len() { end } else { "," };
    items.iter().enumerate().map(move |(index, item)| format!("{item}{}", ending(index)))
}

/// Lists the parameters or the connections of an instance, from `name = value` pairs.
macro_rules! by_name {
    ($($name:ident = $value:expr),* $(,)?) => {
        Vec::from([$(format!(".{}({})", stringify!($name), $value)),*])
    };
}
pub(super) use by_name;

/// The warnings that any program can cause in its generated module.
pub fn lint_waivers() -> Lines {
    let mut lines = Lines::default();
    lines.push(
        "// Some bits of a value may be unused, and a comparison may be constant in some lanes.",
    );
    for warning in ["UNUSEDSIGNAL", "CMPCONST", "UNSIGNED"] {
        lines.push(format!("// verilator lint_off {warning}"));
    }
    lines
}

/// The packed range of a declaration. Even one bit has it, so that every signal can be indexed.
pub fn range(bits: u32) -> String {
    format!("[{}:0] ", bits - 1)
}

pub fn literal(bits: u32, value: u64) -> String {
    if value < 10 { format!("{bits}'d{value}") } else { format!("{bits}'h{value:x}") }
}

pub fn concatenation(parts: &[String]) -> String {
    match parts {
        [only] => only.clone(),
        _ => format!("{{{}}}", parts.join(", ")),
    }
}

pub fn flag(value: bool) -> String {
    format!("1'b{}", u8::from(value))
}

/// Truncates an expression of `from` bits, or extends it with zeros.
pub fn resized(expression: &str, from: u32, to: u32) -> String {
    if from == to { expression.to_owned() } else { format!("{to}'({expression})") }
}

/// A name from the user's program, reduced to characters that mean nothing in a comment or to a preprocessor.
pub fn harmless(name: &str) -> String {
    let keep = |c: char| if c.is_ascii_alphanumeric() || "_.-".contains(c) { c } else { '?' };
    name.chars().take(64).map(keep).collect()
}

/// Such as `line 12 of blur.cl`. A comment never starts with the user's text, which could be a tool's directive.
pub fn source_line(kernel: &Kernel, location: Location) -> Option<String> {
    let path = kernel.files.get(location.file as usize).filter(|_| location.line != 0)?;
    let name = path.rsplit('/').next().unwrap_or_default();
    Some(format!("line {} of {}", location.line, harmless(name)))
}
