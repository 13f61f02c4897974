//! Decides which argument goes to which of a core's ports, and works out each buffer's part for a slice.

use std::collections::HashSet;

use almacl_kernels::{Extent, Kind, Operator, Shape, Term};
use anyhow::{Context, Result, bail, ensure};

use crate::design::{ADDRESS_BITS, Route, RoutedArgument, is_split_by_items};
use crate::manifest::{CoreEntry, PortValue};
use crate::wrapper::builder::{Builder, address, misalignment, scalar, vector};

/// What HLS appends to the names of some arguments.
const SUFFIXES: [&str; 5] = ["", "_r", "_V", "_V_V", "_offset"];

pub struct Parts<'a> {
    entry: &'a CoreEntry,
    arguments: Vec<RoutedArgument<'a>>,
    /// The entries of `ports` that have been used.
    used_keys: HashSet<String>,
    /// The names of the buffers that the core reads, and of those that it writes.
    reads: HashSet<&'a str>,
    writes: HashSet<&'a str>,
    /// The wires that hold the addresses that the core gets.
    addresses: Vec<String>,
    product_count: usize,
}

pub struct Value {
    pub text: String,
    pub bits: usize,
}

/// A buffer's part for one slice, as the fields of a request.
pub struct Part {
    pub offset: String,
    pub count: String,
    pub rows: String,
    pub stride: String,
}

impl<'a> Parts<'a> {
    pub fn new<'b: 'a>(builder: &mut Builder<'b>, entry: &'a CoreEntry) -> Self {
        builder.wire("slice_count", 32);
        builder.add("always_ff @(posedge clk_i) slice_count <= launch_last - launch_first + 1'b1;");
        Self {
            entry,
            arguments: builder.datapath.arguments(),
            used_keys: HashSet::new(),
            reads: HashSet::new(),
            writes: HashSet::new(),
            addresses: Vec::new(),
            product_count: 0,
        }
    }

    pub fn is_listed(&self, port: &str) -> bool {
        self.entry.ports.contains_key(port)
    }

    /// What `ports` gives for a port, or else the names that the port may stand for.
    fn candidates(&mut self, port: &str) -> Vec<PortValue> {
        if let Some(value) = self.entry.ports.get(port) {
            self.used_keys.insert(port.to_owned());
            return vec![value.clone()];
        }
        let names = SUFFIXES.iter().filter_map(|suffix| port.strip_suffix(suffix));
        names.map(|name| PortValue::Name(name.to_owned())).collect()
    }

    fn argument(&self, name: &str) -> Option<RoutedArgument<'a>> {
        self.arguments.iter().copied().find(|it| it.argument.name == name)
    }

    /// The value for an input or a register of at most `bits` bits.
    pub fn value(&mut self, builder: &mut Builder, port: &str, bits: usize) -> Result<Value> {
        for candidate in self.candidates(port) {
            let name = match candidate {
                PortValue::Number(number) => {
                    let bits = if i32::try_from(number).is_ok() || u32::try_from(number).is_ok() {
                        32
                    } else {
                        64
                    };
                    return Ok(Value { text: format!("64'sh{:X}", number.cast_unsigned()), bits });
                }
                PortValue::Name(name) => name,
            };
            if let Some(routed) = self.argument(&name) {
                if routed.route != Route::Scalar {
                    ensure!(
                        bits >= ADDRESS_BITS,
                        "`{port}` is too narrow for the address of `{name}`; give the core 64-bit addresses"
                    );
                    return Ok(Value { text: self.address(builder, routed)?, bits: 64 });
                }
                let element = routed.argument.element;
                let is_signed = !element.is_unsigned() && !element.is_float();
                let text =
                    if is_signed { format!("$signed({})", scalar(routed)) } else { scalar(routed) };
                return Ok(Value { text, bits: 8 * element.size() });
            }
            let of_slice = match name.as_str() {
                "first" => Some("launch_first".to_owned()),
                "count" => Some("slice_count".to_owned()),
                _ => None,
            };
            if let Some(text) = builder.named_value(&name).ok().or(of_slice) {
                return Ok(Value { text, bits: 32 });
            }
        }
        bail!(
            "nothing is connected to `{port}`; in `ports`, give it a number, an argument, a derived value, \
             or one of width, height, depth, items, first and count"
        )
    }

    /// The buffer that a stream's name stands for, if any does.
    pub fn named_buffer(
        &mut self,
        stream: &str,
        is_input: bool,
    ) -> Result<Option<RoutedArgument<'a>>> {
        for candidate in self.candidates(stream) {
            if let PortValue::Name(name) = candidate
                && let Some(routed) = self.argument(&name).filter(|it| fits(it, is_input))
            {
                self.claim(routed, is_input);
                return Ok(Some(routed));
            }
        }
        let direction = if is_input { "reads" } else { "writes" };
        ensure!(
            !self.is_listed(stream),
            "`ports` must give `{stream}` a buffer that the kernel {direction}"
        );
        Ok(None)
    }

    /// The only buffer that is left for a stream in this direction, if there is just one.
    pub fn remaining_buffer(&mut self, is_input: bool) -> Option<RoutedArgument<'a>> {
        let [routed] = self.unconnected(is_input)[..] else { return None };
        self.claim(routed, is_input);
        Some(routed)
    }

    fn claim(&mut self, routed: RoutedArgument<'a>, is_input: bool) {
        let names = if is_input { &mut self.reads } else { &mut self.writes };
        names.insert(&routed.argument.name);
    }

    fn unconnected(&self, is_input: bool) -> Vec<RoutedArgument<'a>> {
        let names = if is_input { &self.reads } else { &self.writes };
        let is_left =
            |it: &RoutedArgument| fits(it, is_input) && !names.contains(it.argument.name.as_str());
        self.arguments.iter().copied().filter(is_left).collect()
    }

    /// The wire with the address of a buffer's part.
    fn address(&mut self, builder: &mut Builder, routed: RoutedArgument<'a>) -> Result<String> {
        self.claim(routed, true);
        self.claim(routed, false);
        let offset = match rows(builder, routed)? {
            Some((_, pitch)) => self.product(builder, "launch_first", pitch),
            None => "32'd0".to_owned(),
        };
        let name = format!("part_address_{}", self.addresses.len());
        builder.wire(&name, ADDRESS_BITS);
        builder.add(format!(
            "always_ff @(posedge clk_i) {name} <= {} + ({ADDRESS_BITS}'({offset}) << {});",
            address(routed),
            routed.argument.element.size().ilog2()
        ));
        self.addresses.push(name.clone());
        Ok(name)
    }

    /// The request for a stream's part of a buffer. Rows of a fixed length that follow each other are joined.
    pub fn part(&mut self, builder: &mut Builder, routed: RoutedArgument) -> Result<Part> {
        builder
            .faults
            .push(format!("{} != '0", misalignment(routed, routed.argument.element.size())));
        let (zero, one) = ("32'd0".to_owned(), "32'd1".to_owned());
        let Some((length, pitch)) = rows(builder, routed)? else {
            let count = self.product(builder, &one, whole_size(builder, routed)?);
            return Ok(Part { offset: zero.clone(), count, rows: one, stride: zero });
        };
        let is_joined = match &routed.argument.kind {
            Kind::Buffer { extent: Extent::PerIndex { length, pitch }, .. } => {
                pitch.is_none() && length.names().is_empty()
            }
            _ => true,
        };
        let offset = self.product(builder, "launch_first", pitch.clone());
        if is_joined {
            let count = self.product(builder, "slice_count", length);
            return Ok(Part { offset, count, rows: one, stride: zero });
        }
        let (count, stride) =
            (self.product(builder, &one, length), self.product(builder, &one, pitch));
        Ok(Part { offset, count, rows: "slice_count".to_owned(), stride })
    }

    /// Multiplies 32-bit values. The core's reset lasts until the product is there.
    fn product(&mut self, builder: &mut Builder, first: &str, mut factors: Vec<String>) -> String {
        factors.insert(0, first.to_owned());
        factors.retain(|factor| factor != "32'd1");
        if factors.len() < 2 {
            return factors.pop().unwrap_or("32'd1".to_owned());
        }
        let name = format!("product_{}", self.product_count);
        self.product_count += 1;
        builder.wire(&name, 32);
        builder.wire(&format!("{name}_overflows, {name}_done"), 1);
        builder.loaded.push(format!("{name}_done"));
        builder.late_faults.push(format!("{name}_overflows"));
        builder.add(format!(
            "almaif_product #(.Factors({})) {name}_unit (
    .clk_i, .run_i(start), .factors_i({}), .product_o({name}), .overflows_o({name}_overflows), .done_o({name}_done)
);",
            factors.len(),
            vector(&factors),
        ));
        name
    }

    /// Checks that nothing is left over. `alignment` is that of the core's AXI4 ports, if it has any.
    pub fn finish(self, builder: &mut Builder, alignment: Option<usize>) -> Result<()> {
        if let Some(key) = self.entry.ports.keys().find(|key| !self.used_keys.contains(*key)) {
            bail!(
                "`ports` names {key:?}, which is not one of the core's inputs, streams or registers"
            );
        }
        if let Some(routed) = [true, false].into_iter().flat_map(|it| self.unconnected(it)).next() {
            bail!(
                "none of the core's ports has the buffer `{}`; name one in `ports`",
                routed.argument.name
            );
        }
        for name in &self.addresses {
            let alignment =
                alignment.context("the core gets a buffer's address, but has no AXI4 port")?;
            builder.late_faults.push(format!("({name}[5:0] & 6'd{}) != '0", alignment - 1));
        }
        Ok(())
    }
}

fn fits(routed: &RoutedArgument, is_input: bool) -> bool {
    routed
        .argument
        .access()
        .is_some_and(|access| if is_input { access.reads() } else { access.writes() })
}

/// The factors of the length and of the pitch of a buffer's rows, or `None` if every slice has all of it.
fn rows(builder: &Builder, routed: RoutedArgument) -> Result<Option<(Vec<String>, Vec<String>)>> {
    let description = &builder.datapath.kernel.description;
    let context = || format!("the argument `{}`", routed.argument.name);
    let Kind::Buffer { extent, .. } = &routed.argument.kind else { return Ok(None) };
    Ok(match extent {
        Extent::PerItem => {
            let along = description.rules.split.as_ref().map(|split| split.along.term());
            let is_along = |side: &str| along == Some(&Term::Name(side.to_owned()));
            let sides: &[&str] = if is_split_by_items(description) {
                &[]
            } else if along == Some(&Term::Number(1)) {
                &["items"]
            } else if is_along("height") && description.shape == Shape::Picture {
                &["width"]
            } else if is_along("depth") {
                &["width", "height"]
            } else {
                bail!("{}: give its length for each index, as {{ each = ... }}", context());
            };
            let length: Vec<_> = sides.iter().map(|side| format!("launch_{side}")).collect();
            Some((length.clone(), length))
        }
        Extent::PerIndex { length, pitch } => {
            let pitch = factors(builder, pitch.as_ref().unwrap_or(length).term());
            Some((
                factors(builder, length.term()).with_context(context)?,
                pitch.with_context(context)?,
            ))
        }
        _ => None,
    })
}

/// The factors of the size of a buffer that has no rows.
fn whole_size(builder: &Builder, routed: RoutedArgument) -> Result<Vec<String>> {
    let term = match &routed.argument.kind {
        Kind::Buffer { extent: Extent::Fixed(count), .. } => Term::Number(*count),
        Kind::Buffer { extent: Extent::CountedBy(index), .. } => {
            Term::Name(builder.datapath.kernel.description.arguments[*index].name.clone())
        }
        Kind::Buffer { extent: Extent::Sized(count), .. } => count.term().clone(),
        _ => Term::Number(1),
    };
    factors(builder, &term).with_context(|| format!("the argument `{}`", routed.argument.name))
}

fn factors(builder: &Builder, term: &Term) -> Result<Vec<String>> {
    let Term::Apply(Operator::Multiply, operands) = term else {
        return Ok(vec![builder.value(term)?]);
    };
    let mut all = Vec::new();
    for operand in operands {
        all.extend(factors(builder, operand)?);
    }
    Ok(all)
}
