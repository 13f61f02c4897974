//! `almacl boards` and `almacl kernels`.

use std::collections::HashSet;
use std::io::Write;

use almacl::Client;
use almacl::Fabric;
use almacl::config::Config;
use almacl_device::{BuiltInKernels, Device};
use almacl_kernels::{Access, Description};
use anyhow::Result;
use bitstream_db::BitstreamEntry;
use bytesize::ByteSize;
use serde_json::{Value, json};

use crate::driver::{self, Boards};

/// One board's part of `almacl boards`, in both output formats.
pub struct BoardListing {
    pub text: String,
    pub json: Value,
}

pub fn boards(as_json: bool, out: &mut impl Write) -> Result<()> {
    let config = Config::load()?;
    let opened = config.open_boards()?;
    let (unused, left_out) = (driver::unused_cards(&opened), opened.left_out.clone());
    let companions = Vec::from_iter(
        opened.companions.iter().map(|it| format!("{}, of {}", it.info().name, it.platform_name())),
    );
    let Boards { fabrics, shared, are_configured } = if opened.count() == 0 && !left_out.is_empty()
    {
        // Every configured board is broken. That is not an error here, since the listing says why.
        Boards { fabrics: Vec::new(), shared: Vec::new(), are_configured: true }
    } else {
        Boards::of(opened, &config)?
    };
    let mut boards =
        Vec::from_iter(fabrics.iter().map(describe).chain(shared.iter().map(describe_shared)));
    boards.sort_by_key(|board| board.json["index"].as_u64());
    if as_json {
        let row = |mut board: BoardListing| {
            board.json["configured"] = are_configured.into();
            board.json
        };
        let report = json!({ "boards": Vec::from_iter(boards.into_iter().map(row)), "companions": companions, "left_out": left_out, "found": unused });
        return Ok(writeln!(out, "{report:#}")?);
    }
    for board in boards {
        write!(out, "{}", board.text)?;
    }
    for name in companions {
        writeln!(out, "Companion: {name}")?;
    }
    if !are_configured {
        writeln!(out, "No board is configured, so programs see this one only under `almacl run`.")?;
    }
    for sentence in left_out {
        writeln!(out, "Warning: {sentence}")?;
    }
    for line in unused {
        writeln!(out, "Found, and not in use: {line}")?;
    }
    Ok(())
}

fn describe_shared(client: &Client) -> BoardListing {
    let (index, info, daemon) = (client.number(), client.info(), client.address());
    let (name, regions, memory) = (&info.name, info.compute_units, info.memory_size);
    let text = format!(
        "{index}: {name}\n   daemon   {daemon}\n   regions  {regions}\n   memory   {}\n",
        ByteSize(memory)
    );
    BoardListing {
        text,
        json: json!({ "index": index, "name": name, "daemon": daemon, "regions": regions, "memory": memory }),
    }
}

pub fn describe(fabric: &Fabric) -> BoardListing {
    let index = fabric.number();
    let (board, memory, sensors) = (fabric.board(), fabric.info().memory_size, fabric.sensors());
    let wiped = if board.load_keeps_memory { "" } else { ", wiped by a load" };
    let rows = [
        ("card", fabric.card().map(str::to_owned)),
        ("shell", Some(format!("{}, build {}", board.shell, board.shell_build))),
        ("regions", Some(board.regions.to_string())),
        ("memory", Some(format!("{}{wiped}", ByteSize(memory)))),
        ("die", sensors.celsius.map(|celsius| format!("{celsius:.1} °C"))),
        ("power", sensors.watts.map(|watts| format!("{watts:.1} W"))),
    ];
    let rows =
        rows.into_iter().filter_map(|(label, value)| Some(format!("   {label:<9}{}\n", value?)));
    let json = almacl_daemon::summarize_board(fabric);
    BoardListing { text: format!("{index}: {}\n{}", board.name, String::from_iter(rows)), json }
}

pub fn kernels(as_json: bool, out: &mut impl Write) -> Result<()> {
    let boards = Boards::open(&Config::load()?)?;
    let catalogs =
        boards.fabrics.iter().map(|fabric| fabric.catalog()).collect::<Result<Vec<_>, _>>()?;
    let shared = boards.shared.iter().map(Client::list).collect::<Result<Vec<_>, _>>()?;
    let mut rows = Vec::new();
    let mut seen = HashSet::new();
    for kernel in catalogs
        .iter()
        .flat_map(|catalog| catalog.kernels())
        .chain(shared.iter().flatten())
        .filter(|kernel| seen.insert(&kernel.description.name))
    {
        let (description, mut images) = (&kernel.description, Vec::new());
        for (board, catalog) in boards.fabrics.iter().map(Fabric::number).zip(&catalogs) {
            images.extend(catalog.serving(kernel).map(|(id, served)| {
                let (database, BitstreamEntry { name, version, .. }) = (&catalog.source_of(id).name, &catalog.images()[id]);
                json!({ "board": board, "database": database, "name": name, "version": version, "inexact": served.inexact, "limits": served.limits })
            }));
        }
        if !as_json {
            writeln!(out, "{}\n    {}", signature(description), description.summary)?;
        }
        let mut row = json!(description);
        row["images"] = images.into();
        rows.push(row);
    }
    if as_json {
        writeln!(out, "{:#}", Value::from(rows))?;
    } else if rows.is_empty() {
        writeln!(out, "The databases have no built-in kernel for these boards.")?;
    }
    Ok(())
}

/// A kernel's name and arguments, as C would declare them.
fn signature(description: &Description) -> String {
    let arguments = description.arguments.iter().map(|argument| {
        let qualifier = if argument.access() == Some(Access::Read) { "const " } else { "" };
        format!("{qualifier}{} {}", argument.type_name(), argument.name)
    });
    format!("{}({})", description.name, arguments.collect::<Vec<_>>().join(", "))
}
