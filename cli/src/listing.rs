//! `almacl boards` and `almacl kernels`.

use std::collections::HashSet;
use std::io::Write;

use almacl::config::Config;
use almacl::device::Device;
use almacl::kernels::{Access, Description};
use anyhow::Result;
use bitstream_db::Image;
use bytesize::ByteSize;
use serde_json::{Value, json};

use crate::driver::Boards;

pub fn boards(as_json: bool, out: &mut impl Write) -> Result<()> {
    let Boards { fabrics, are_configured } = Boards::open(&Config::load()?)?;
    let mut rows = Vec::new();
    for (index, fabric) in fabrics.iter().enumerate() {
        let (board, memory) = (fabric.board(), fabric.info().memory_size);
        rows.push(json!({
            "index": index,
            "name": board.name,
            "shell": board.shell,
            "shell_build": board.shell_build,
            "regions": board.regions,
            "memory": memory,
            "load_keeps_memory": board.load_keeps_memory,
            "configured": are_configured,
        }));
        if !as_json {
            let wiped = if board.load_keeps_memory { "" } else { ", wiped by a load" };
            writeln!(out, "{index}: {}", board.name)?;
            writeln!(out, "   shell    {}, build {}", board.shell, board.shell_build)?;
            writeln!(out, "   regions  {}", board.regions)?;
            writeln!(out, "   memory   {}{wiped}", ByteSize(memory))?;
        }
    }
    if as_json {
        writeln!(out, "{:#}", Value::from(rows))?;
    } else if !are_configured {
        writeln!(out, "No board is configured, so programs see this one only under `almacl run`.")?;
    }
    Ok(())
}

pub fn kernels(as_json: bool, out: &mut impl Write) -> Result<()> {
    let boards = Boards::open(&Config::load()?)?;
    let catalogs =
        boards.fabrics.iter().map(|fabric| fabric.catalog()).collect::<Result<Vec<_>, _>>()?;
    let mut rows = Vec::new();
    let mut seen = HashSet::new();
    for kernel in catalogs
        .iter()
        .flat_map(|catalog| catalog.kernels())
        .filter(|kernel| seen.insert(&kernel.description.name))
    {
        let (description, mut images) = (&kernel.description, Vec::new());
        for (board, catalog) in catalogs.iter().enumerate() {
            images.extend(catalog.serving(kernel).map(|(id, served)| {
                let (database, Image { name, version, .. }) = (&catalog.source_of(id).name, &catalog.images()[id]);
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
        writeln!(out, "No image in the database fits these boards.")?;
    }
    Ok(())
}

fn signature(description: &Description) -> String {
    let arguments = description.arguments.iter().map(|argument| {
        let qualifier = if argument.access() == Some(Access::Read) { "const " } else { "" };
        format!("{qualifier}{} {}", argument.type_name(), argument.name)
    });
    format!("{}({})", description.name, arguments.collect::<Vec<_>>().join(", "))
}
