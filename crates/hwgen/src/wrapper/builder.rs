//! Collects the wires and the statements of a wrapper, and what its parts need from each other.

use std::collections::HashSet;

use almacl_kernels::{SIZE_NAMES, Term};
use anyhow::{Result, bail, ensure};

use crate::design::{ADDRESS_BITS, Datapath, Route, RoutedArgument};

pub struct Builder<'a> {
    pub datapath: &'a Datapath,
    /// The width of the bus, in bits.
    pub width: usize,
    /// How many DMA engines of each kind have been taken.
    pub readers: usize,
    pub writers: usize,
    /// Conditions in SystemVerilog, for `almaif_kernel_control`. Any fault refuses the launch. A phase
    /// ends when all of its conditions hold.
    pub faults: Vec<String>,
    /// Faults that are known only once everything is loaded.
    pub late_faults: Vec<String>,
    pub loaded: Vec<String>,
    pub computed: Vec<String>,
    pub written: Vec<String>,
    /// Whether there are small outputs.
    pub has_results: bool,
    /// The names of the wires for the datapath's ports.
    ports: Vec<String>,
    declarations: Vec<String>,
    statements: Vec<String>,
}

impl<'a> Builder<'a> {
    pub fn new(datapath: &'a Datapath, width: usize) -> Self {
        Self {
            datapath,
            width,
            readers: 0,
            writers: 0,
            faults: Vec::new(),
            late_faults: Vec::new(),
            loaded: Vec::new(),
            computed: Vec::new(),
            written: Vec::new(),
            has_results: false,
            ports: vec!["clk_i".to_owned()],
            declarations: Vec::new(),
            statements: Vec::new(),
        }
    }

    pub fn add(&mut self, statements: impl Into<String>) {
        self.statements.push(statements.into());
    }

    /// Declares the wires in a comma-separated list.
    pub fn wire(&mut self, names: &str, bits: usize) {
        self.declarations.push(format!("logic [{}:0] {names};", bits - 1));
    }

    /// Declares the wire for the datapath's port `NAME_i`.
    pub fn input(&mut self, name: &str, bits: usize) {
        self.port(format!("{name}_i"), bits);
    }

    /// Declares the wire for the datapath's port `NAME_o`.
    pub fn output(&mut self, name: &str, bits: usize) {
        self.port(format!("{name}_o"), bits);
    }

    fn port(&mut self, name: String, bits: usize) {
        self.wire(&name, bits);
        self.ports.push(name);
    }

    pub fn driven_input(&mut self, name: &str, bits: usize, source: &str) {
        self.input(name, bits);
        self.add(format!("assign {name}_i = {source};"));
    }

    /// As [`Self::driven_input`], unless an argument has already taken the name.
    pub fn optional_input(&mut self, name: &str, bits: usize, source: &str) {
        if !self.ports.contains(&format!("{name}_i")) {
            self.driven_input(name, bits, source);
        }
    }

    /// Takes the next DMA reader, and returns the connections to it.
    pub fn take_reader(&mut self) -> String {
        self.readers += 1;
        format!("`ALMAIF_READER_AT({}, {})", self.readers - 1, self.width)
    }

    /// Takes the next DMA writer, and returns the connections to it.
    pub fn take_writer(&mut self) -> String {
        self.writers += 1;
        format!("`ALMAIF_WRITER_AT({}, {})", self.writers - 1, self.width)
    }

    /// The 32 bits of a number or a name. The template has no arithmetic for other expressions.
    pub fn value(&self, term: &Term) -> Result<String> {
        match term {
            Term::Number(number) if u32::try_from(*number).is_ok() => Ok(format!("32'd{number}")),
            Term::Name(name) => self.named_value(name),
            _ => bail!(
                "the hardware cannot compute this expression; give it a name in `derived`, and use that"
            ),
        }
    }

    /// The 32 bits of a scalar, a derived value or a side of the launch.
    pub fn named_value(&self, name: &str) -> Result<String> {
        let mut arguments = self.datapath.arguments().into_iter();
        if let Some(routed) =
            arguments.find(|it| it.route == Route::Scalar && it.argument.name == name)
        {
            return Ok(format!("32'({})", scalar(routed)));
        }
        let derived = &self.datapath.kernel.description.rules.derived;
        if let Some(index) = derived.iter().position(|derived| derived.name == name) {
            let word = self.datapath.argument_words() - derived.len() + index;
            return Ok(format!("launch_arguments[{}+:32]", 32 * word));
        }
        ensure!(SIZE_NAMES.contains(&name), "`{name}` has no value");
        Ok(format!("launch_{name}"))
    }

    pub fn check_names(&self) -> Result<()> {
        let mut seen = HashSet::new();
        for port in &self.ports {
            ensure!(
                seen.insert(port),
                "an argument needs another name, since `{port}` also names one of the template's signals"
            );
        }
        Ok(())
    }

    pub fn body(&self) -> String {
        [self.declarations.join("\n"), self.statements.join("\n")].join("\n")
    }
}

/// The bits of a scalar argument.
pub fn scalar(routed: RoutedArgument) -> String {
    format!("launch_arguments[{}+:{}]", 8 * routed.offset, 8 * routed.argument.element.size())
}

/// The bits of a buffer's pointer that the bus carries.
pub fn address(routed: RoutedArgument) -> String {
    format!("launch_arguments[{}+:{ADDRESS_BITS}]", 8 * routed.offset)
}

/// The remainder of a buffer's pointer, in six bits, after a division by `alignment`, a power of two.
pub fn misalignment(routed: RoutedArgument, alignment: usize) -> String {
    format!("(launch_arguments[{}+:6] & 6'd{})", 8 * routed.offset, alignment - 1)
}

/// Joins values into a vector, with the first in the lowest bits.
pub fn vector(values: &[String]) -> String {
    let reversed: Vec<_> = values.iter().rev().map(String::as_str).collect();
    format!("{{{}}}", reversed.join(", "))
}
