//! Writes the modules that join an image's datapaths to the template.

use almacl_kernels::Shape;

use super::design::{ADDRESS_BITS, CONTEXT, Datapath, Design, Route};
use super::sources::Source;

pub const MODULE: &str = "almaif_region";
const NOTICE: &str = "// Written by `almacl build`.";

/// What the accelerator has for each kernel: the signal, its bits, and whether the datapath drives it.
fn kernel_signals(design: &Design) -> [(&'static str, usize, bool); 9] {
    let (readers, writers) =
        (design.most(|datapath| datapath.readers), design.most(|datapath| datapath.writers));
    [
        ("running", 1, false),
        ("in_valid", 1, false),
        ("in_ready", 1, true),
        ("in_data", readers * design.width, false),
        ("inside", 64, false),
        ("out_valid", 1, true),
        ("out_ready", 1, false),
        ("out_data", writers * design.width, true),
        ("own", 64, false),
    ]
}

/// What the kernels share. Of what they drive, the accelerator sees the running one's.
fn shared_signals(design: &Design) -> [(&'static str, usize, bool); 9] {
    [
        ("parameters", 32 * design.most(|datapath| datapath.parameter_words), false),
        ("results", 32 * design.most(|datapath| datapath.result_words), true),
        ("access_valid", 1, true),
        ("access_ready", 1, false),
        ("access_address", ADDRESS_BITS, true),
        ("access_strobe", 4, true),
        ("access_data", 32, true),
        ("reply_valid", 1, false),
        ("reply_data", 32, false),
    ]
}

pub fn modules(design: &Design, image_id: &str) -> Vec<Source> {
    let kernels = design.datapaths.iter().enumerate().map(|(index, datapath)| {
        (format!("almaif_kernel_{index}.sv"), kernel(design, index, datapath))
    });
    kernels.chain([(format!("{MODULE}.sv"), region(design, image_id))]).collect()
}

/// Its wires are named as the accelerator's ports.
fn region(design: &Design, image_id: &str) -> String {
    let (count, width) = (design.datapaths.len(), design.width);
    let wire =
        |name: &str, is_driven: bool| format!("{name}_{}", if is_driven { "i" } else { "o" });
    let mut lines = Vec::new();
    for (name, bits, is_driven) in kernel_signals(design) {
        lines.push(format!("logic [{}:0] {};", count * bits - 1, wire(name, is_driven)));
    }
    for (name, bits, is_driven) in shared_signals(design) {
        lines.push(format!("logic [{}:0] {};", bits - 1, wire(name, is_driven)));
        if is_driven {
            lines.push(format!("logic [{}:0] each_{name};", count * bits - 1));
            let others: String = (1..count)
                .map(|k| format!("running_o[{k}] ? each_{name}[{}+:{bits}] : ", k * bits))
                .collect();
            lines.push(format!("assign {name}_i = {others}each_{name}[0+:{bits}];"));
        }
    }
    for k in 0..count {
        let own = kernel_signals(design).map(|(name, bits, is_driven)| {
            format!(".{name}_bus({}[{}+:{bits}])", wire(name, is_driven), k * bits)
        });
        let shared = shared_signals(design).map(|(name, bits, is_driven)| match is_driven {
            true => format!(".{name}_bus(each_{name}[{}+:{bits}])", k * bits),
            false => format!(".{name}_bus({name}_o)"),
        });
        lines.push(format!(
            "almaif_kernel_{k} kernel_{k} (\n      .clk_i,\n      {}\n  );",
            [own, shared].concat().join(",\n      ")
        ));
    }

    let (readers, writers) =
        (design.most(|datapath| datapath.readers), design.most(|datapath| datapath.writers));
    let lanes: String =
        design.datapaths.iter().rev().map(|datapath| format!("{:02X}", datapath.lanes)).collect();
    let mut sizes = vec![0; count * (readers + writers)];
    for (datapath, sizes) in design.datapaths.iter().zip(sizes.chunks_mut(readers + writers)) {
        for (argument, route, _) in datapath.arguments() {
            match route {
                Route::Reader(reader) => sizes[reader] = argument.element.size(),
                Route::Writer(writer) => sizes[readers + writer] = argument.element.size(),
                _ => {}
            }
        }
    }
    let sizes: String = sizes.iter().rev().map(usize::to_string).collect();
    let (parameters, results) = (
        design.most(|datapath| datapath.parameter_words),
        design.most(|datapath| datapath.result_words),
    );
    let on_chip = design
        .on_chip
        .map(|size| format!(".IsOnChip(1'b1), .LocalSize({size}), "))
        .unwrap_or_default();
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

/// Declares every signal that a datapath may have a port for. Those that it has connect by name.
fn kernel(design: &Design, index: usize, datapath: &Datapath) -> String {
    let (lanes, width, entry) = (datapath.lanes, design.width, &datapath.entry);
    let mut lines = Vec::new();
    let mut input = |name: &str, bits: usize, source: String| {
        lines.push(format!("logic [{}:0] {name}_i;\n  assign {name}_i = {source};", bits - 1))
    };
    input("rst", 1, "!running_bus".to_owned());
    for (name, bits) in [
        ("in_valid", 1),
        ("out_ready", 1),
        ("inside", lanes),
        ("own", lanes),
        ("access_ready", 1),
        ("reply_valid", 1),
        ("reply_data", 32),
    ] {
        input(name, bits, format!("{name}_bus[{}:0]", bits - 1));
    }
    let parameter = |word: usize, bits: usize| format!("parameters_bus[{}+:{bits}]", 32 * word);
    for (word, name) in CONTEXT
        .into_iter()
        .enumerate()
        .filter(|_| datapath.kernel.description.shape != Shape::ElementWise)
    {
        let bits = if name.starts_with("is_") { 1 } else { 32 };
        input(name, bits, parameter(word, bits));
    }
    // Each with its bits, and the bus and the place that it goes to.
    let mut outputs = vec![("in_ready", 1, "in_ready", 0), ("out_valid", 1, "out_valid", 0)];
    for (argument, route, _) in datapath.arguments() {
        let (name, group) = (argument.name.as_str(), 8 * lanes * argument.element.size());
        match route {
            Route::Reader(reader) => {
                input(name, group, format!("in_data_bus[{}+:{group}]", reader * width))
            }
            Route::Writer(writer) => outputs.push((name, group, "out_data", writer * width)),
            Route::Value { word, bytes } | Route::Table { word, bytes } => {
                input(name, 8 * bytes, parameter(word, 8 * bytes))
            }
            Route::State { word, bytes, result } => {
                input(name, 8 * bytes, parameter(word, 8 * bytes));
                outputs.push((name, 8 * bytes, "results", 32 * result));
            }
        }
    }
    if !entry.random_access.is_empty() {
        let access = [
            ("access_valid", 1),
            ("access_address", 64),
            ("access_strobe", 4),
            ("access_data", 32),
        ];
        outputs.extend(access.map(|(name, bits)| (name, bits, name, 0)));
    }
    lines
        .extend(outputs.iter().map(|(name, bits, ..)| format!("logic [{}:0] {name}_o;", bits - 1)));

    let mut ports = Vec::new();
    for (bus, bits, is_driven) in [kernel_signals(design), shared_signals(design)].concat() {
        ports.push(format!(
            "{} logic [{}:0] {bus}_bus",
            if is_driven { "output" } else { "input" },
            bits - 1
        ));
        if is_driven {
            let parts = outputs
                .iter()
                .filter(|output| output.2 == bus)
                .map(|(name, .., place)| format!(" | {bits}'({name}_o) << {place}"));
            lines.push(format!("assign {bus}_bus = {bits}'(0){};", String::from_iter(parts)));
        }
    }
    let given = entry.parameters.iter().map(|(name, value)| format!(", .{name}({value})"));
    let given = String::from_iter(
        entry.max_width.map(|most| format!(", .MaxWidth({most})")).into_iter().chain(given),
    );
    format!(
        "{NOTICE} It is for {}.
// verilator lint_off UNUSEDSIGNAL
module almaif_kernel_{index} (
    input logic clk_i,
    {}
);
  {}
  {} #(.Lanes({lanes}){given}) datapath (.*);
endmodule
",
        datapath.kernel.description.name,
        ports.join(",\n    "),
        lines.join("\n  "),
        entry.module,
    )
}
