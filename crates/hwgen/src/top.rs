//! Generates the modules that connect an image's datapaths to the template: `almaif_region`, which is
//! the image's top level, and a wrapper `almaif_kernel_N` around each datapath.

use almacl_kernels::Shape;

use crate::design::{ADDRESS_BITS, CONTEXT, Datapath, Design, Route};
use crate::sources::Source;

pub const MODULE: &str = "almaif_region";
const NOTICE: &str = "// Written by `almacl build`.";

/// A signal between `almaif_accelerator` and a datapath's wrapper.
#[derive(Clone, Copy)]
struct Signal {
    name: &'static str,
    bits: usize,
    is_from_datapath: bool,
}

impl Signal {
    fn to_datapath(name: &'static str, bits: usize) -> Self {
        Self { name, bits, is_from_datapath: false }
    }

    fn from_datapath(name: &'static str, bits: usize) -> Self {
        Self { name, bits, is_from_datapath: true }
    }

    /// The name of the accelerator's port for this signal.
    fn port(self) -> String {
        format!("{}_{}", self.name, if self.is_from_datapath { "i" } else { "o" })
    }
}

/// An output port of a datapath, and the part of a signal that it drives.
struct Output<'a> {
    name: &'a str,
    bits: usize,
    signal: &'a str,
    lowest_bit: usize,
}

impl<'a> Output<'a> {
    /// A port that drives the signal of the same name.
    fn whole(name: &'a str, bits: usize) -> Self {
        Self { name, bits, signal: name, lowest_bit: 0 }
    }
}

/// Generates the wrappers and the top level.
pub fn modules(design: &Design, image_id: &str) -> Vec<Source> {
    let mut modules = Vec::new();
    for (index, datapath) in design.datapaths.iter().enumerate() {
        let text = wrapper(design, index, datapath);
        modules.push(Source::new(format!("almaif_kernel_{index}.sv"), text));
    }
    modules.push(Source::new(format!("{MODULE}.sv"), region(design, image_id)));
    modules
}

/// The signals of which the accelerator has one for each kernel, packed into a vector.
fn kernel_signals(design: &Design) -> [Signal; 9] {
    [
        Signal::to_datapath("running", 1),
        Signal::to_datapath("in_valid", 1),
        Signal::from_datapath("in_ready", 1),
        Signal::to_datapath("in_data", design.most(|datapath| datapath.readers) * design.width),
        Signal::to_datapath("inside", 64),
        Signal::from_datapath("out_valid", 1),
        Signal::to_datapath("out_ready", 1),
        Signal::from_datapath("out_data", design.most(|datapath| datapath.writers) * design.width),
        Signal::to_datapath("own", 64),
    ]
}

/// The signals that all kernels share. Where the datapaths drive one, the running kernel's is selected.
fn shared_signals(design: &Design) -> [Signal; 9] {
    [
        Signal::to_datapath("parameters", 32 * design.most(|datapath| datapath.parameter_words)),
        Signal::from_datapath("results", 32 * design.most(|datapath| datapath.result_words)),
        Signal::from_datapath("access_valid", 1),
        Signal::to_datapath("access_ready", 1),
        Signal::from_datapath("access_address", ADDRESS_BITS),
        Signal::from_datapath("access_strobe", 4),
        Signal::from_datapath("access_data", 32),
        Signal::to_datapath("reply_valid", 1),
        Signal::to_datapath("reply_data", 32),
    ]
}

/// Generates the top level. Its wires have the names of the accelerator's ports, which connect by `.*`.
fn region(design: &Design, image_id: &str) -> String {
    let count = design.datapaths.len();
    let mut lines = Vec::new();
    for signal in kernel_signals(design) {
        lines.push(declare(&signal.port(), count * signal.bits));
    }
    for signal in shared_signals(design) {
        let Signal { name, bits, .. } = signal;
        lines.push(declare(&signal.port(), bits));
        if signal.is_from_datapath {
            lines.push(declare(&format!("each_{name}"), count * bits));
            let others: String = (1..count)
                .map(|k| format!("running_o[{k}] ? each_{name}[{}+:{bits}] : ", k * bits))
                .collect();
            lines.push(format!("assign {name}_i = {others}each_{name}[0+:{bits}];"));
        }
    }
    for index in 0..count {
        lines.push(wrapper_instance(design, index));
    }

    let width = design.width;
    let readers = design.most(|datapath| datapath.readers);
    let writers = design.most(|datapath| datapath.writers);
    let parameters = design.most(|datapath| datapath.parameter_words);
    let results = design.most(|datapath| datapath.result_words);
    // These two are hexadecimal literals, with kernel 0 in the last digits.
    let lanes: String =
        design.datapaths.iter().rev().map(|datapath| format!("{:02X}", datapath.lanes)).collect();
    let sizes: String =
        element_sizes(design, readers, writers).iter().rev().map(usize::to_string).collect();
    let on_chip = match design.on_chip {
        Some(size) => format!(".IsOnChip(1'b1), .LocalSize({size}), "),
        None => String::new(),
    };
    format!(
        "{NOTICE}
`include \"almaif_axi.svh\"

module {MODULE} (
    `ALMAIF_REGION_PORTS({width})
);
  {}
  almaif_accelerator #(
      .DataWidth({width}), .Kernels({count}), .Readers({readers}), .Writers({writers}),
      .Lanes({}'h{lanes}), .Sizes({}'h{sizes}), .Parameters({parameters}), .Results({results}),
      {on_chip}.Identity(128'h{image_id})
  ) accelerator (.*);
endmodule
",
        lines.join("\n  "),
        4 * lanes.len(),
        4 * sizes.len(),
    )
}

/// For each kernel, the element size of each reader and then of each writer, or 0 for one not used.
fn element_sizes(design: &Design, readers: usize, writers: usize) -> Vec<usize> {
    let mut all = Vec::new();
    for datapath in &design.datapaths {
        let mut sizes = vec![0; readers + writers];
        for (argument, route, _) in datapath.arguments() {
            match route {
                Route::Reader(reader) => sizes[reader] = argument.element.size(),
                Route::Writer(writer) => sizes[readers + writer] = argument.element.size(),
                _ => {}
            }
        }
        all.extend(sizes);
    }
    all
}

fn wrapper_instance(design: &Design, index: usize) -> String {
    let mut connections = Vec::new();
    for signal in kernel_signals(design) {
        let Signal { name, bits, .. } = signal;
        connections.push(format!(".{name}_bus({}[{}+:{bits}])", signal.port(), index * bits));
    }
    for Signal { name, bits, is_from_datapath } in shared_signals(design) {
        connections.push(if is_from_datapath {
            format!(".{name}_bus(each_{name}[{}+:{bits}])", index * bits)
        } else {
            format!(".{name}_bus({name}_o)")
        });
    }
    format!(
        "almaif_kernel_{index} kernel_{index} (\n      .clk_i,\n      {}\n  );",
        connections.join(",\n      ")
    )
}

/// Generates a datapath's wrapper. It declares a wire for every port that the datapath may have, and
/// those that it does have connect by `.*`.
fn wrapper(design: &Design, index: usize, datapath: &Datapath) -> String {
    let mut lines = input_wires(design, datapath);
    let outputs = outputs(design, datapath);
    for output in &outputs {
        lines.push(declare(&format!("{}_o", output.name), output.bits));
    }

    let mut ports = Vec::new();
    for signal in [kernel_signals(design), shared_signals(design)].concat() {
        let Signal { name, bits, is_from_datapath } = signal;
        let direction = if is_from_datapath { "output" } else { "input" };
        ports.push(format!("{direction} logic [{}:0] {name}_bus", bits - 1));
        if is_from_datapath {
            let mut value = format!("{bits}'(0)");
            for output in outputs.iter().filter(|output| output.signal == name) {
                value += &format!(" | {bits}'({}_o) << {}", output.name, output.lowest_bit);
            }
            lines.push(format!("assign {name}_bus = {value};"));
        }
    }

    let entry = &datapath.entry;
    let mut parameters = format!(".Lanes({})", datapath.lanes);
    if let Some(max_width) = entry.max_width {
        parameters += &format!(", .MaxWidth({max_width})");
    }
    for (name, value) in &entry.parameters {
        parameters += &format!(", .{name}({value})");
    }
    format!(
        "{NOTICE} It is for {}.
// verilator lint_off UNUSEDSIGNAL
module almaif_kernel_{index} (
    input logic clk_i,
    {}
);
  {}
  {} #({parameters}) datapath (.*);
endmodule
",
        datapath.kernel.description.name,
        ports.join(",\n    "),
        lines.join("\n  "),
        entry.module,
    )
}

/// Declares and drives a wire for each input port that the datapath may have.
fn input_wires(design: &Design, datapath: &Datapath) -> Vec<String> {
    let input = |name: &str, bits: usize, source: String| {
        format!("{}\n  assign {name}_i = {source};", declare(&format!("{name}_i"), bits))
    };
    let parameter = |name: &str, bits: usize, word: usize| {
        input(name, bits, format!("parameters_bus[{}+:{bits}]", 32 * word))
    };

    let mut wires = vec![input("rst", 1, "!running_bus".to_owned())];
    for (name, bits) in [
        ("in_valid", 1),
        ("out_ready", 1),
        ("inside", datapath.lanes),
        ("own", datapath.lanes),
        ("access_ready", 1),
        ("reply_valid", 1),
        ("reply_data", 32),
    ] {
        wires.push(input(name, bits, format!("{name}_bus[{}:0]", bits - 1)));
    }
    if datapath.kernel.description.shape != Shape::ElementWise {
        for (word, name) in CONTEXT.into_iter().enumerate() {
            wires.push(parameter(name, if name.starts_with("is_") { 1 } else { 32 }, word));
        }
    }
    for (argument, route, _) in datapath.arguments() {
        match route {
            Route::Reader(reader) => {
                let bits = 8 * datapath.lanes * argument.element.size();
                let source = format!("in_data_bus[{}+:{bits}]", reader * design.width);
                wires.push(input(&argument.name, bits, source));
            }
            Route::Writer(_) => {}
            Route::Value { word, bytes }
            | Route::Table { word, bytes }
            | Route::State { word, bytes, .. } => {
                wires.push(parameter(&argument.name, 8 * bytes, word));
            }
        }
    }
    wires
}

/// The output ports that the datapath must have.
fn outputs<'a>(design: &Design, datapath: &'a Datapath) -> Vec<Output<'a>> {
    let mut outputs = vec![Output::whole("in_ready", 1), Output::whole("out_valid", 1)];
    for (argument, route, _) in datapath.arguments() {
        let name = argument.name.as_str();
        match route {
            Route::Writer(writer) => outputs.push(Output {
                name,
                bits: 8 * datapath.lanes * argument.element.size(),
                signal: "out_data",
                lowest_bit: writer * design.width,
            }),
            Route::State { bytes, result, .. } => outputs.push(Output {
                name,
                bits: 8 * bytes,
                signal: "results",
                lowest_bit: 32 * result,
            }),
            _ => {}
        }
    }
    if !datapath.entry.random_access.is_empty() {
        outputs.extend([
            Output::whole("access_valid", 1),
            Output::whole("access_address", 64),
            Output::whole("access_strobe", 4),
            Output::whole("access_data", 32),
        ]);
    }
    outputs
}

fn declare(name: &str, bits: usize) -> String {
    format!("logic [{}:0] {name};", bits - 1)
}
