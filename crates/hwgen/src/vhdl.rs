//! Translates VHDL entities to Verilog with GHDL's synthesis. Every tool then gets that Verilog, so a card
//! gets the design that was checked.

use std::collections::HashSet;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::sources::{self, Source};
use crate::tool;
use crate::user_sources::read_text;

const OPTIONS: &str = "--synth --std=08 -frelaxed -fsynopsys --no-formal --out=verilog";

/// The entities that some VHDL files declare.
pub struct Library<'a> {
    files: &'a [PathBuf],
    /// In lower case, as VHDL's names have none.
    entities: Vec<String>,
}

impl<'a> Library<'a> {
    pub fn read(files: &'a [PathBuf]) -> Result<Self> {
        let mut entities = Vec::new();
        for file in files {
            let text = read_text(file)?.to_lowercase();
            let code = text.lines().filter_map(|line| line.split("--").next());
            for words in Vec::from_iter(code.flat_map(words)).windows(3) {
                if let ["entity", name, "is"] = words {
                    entities.push((*name).to_owned());
                }
            }
        }
        Ok(Self { files, entities })
    }

    pub fn has(&self, entity: &str) -> bool {
        self.entities.contains(&entity.to_lowercase())
    }

    /// The entities whose names start a line of these Verilog files, as that of an instance does. They are
    /// spelled as they are there.
    pub fn used_by(&self, verilog: &[Source]) -> Vec<String> {
        let lines = verilog.iter().flat_map(|source| source.text.lines());
        let code = lines.filter_map(|line| line.split("//").next());
        let mut seen = HashSet::new();
        let first_words = code.filter_map(|line| words(line).next());
        let used = first_words.filter(|word| self.has(word) && seen.insert(*word));
        used.map(str::to_owned).collect()
    }

    /// Translates an entity with these generics to a module named `module`, which has no parameters.
    pub fn translate(
        &self,
        entity: &str,
        generics: &[(String, i64)],
        module: &str,
    ) -> Result<Source> {
        let work = tempfile::tempdir().context("cannot make a temporary folder")?;
        // GHDL puts the files' paths into its output, and those must not change the image's id.
        let mut copies = Vec::new();
        for file in self.files {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            copies.push(Source::new(name, read_text(file)?.replace(|c: char| !c.is_ascii(), "?")));
        }
        sources::write(work.path(), &copies)?;
        let mut command = Command::new("ghdl");
        command.current_dir(work.path()).args(OPTIONS.split(' '));
        command.args(generics.iter().map(|(name, value)| format!("-g{name}={value}")));
        command.args(copies.iter().map(|copy| &copy.name)).args(["-e", entity]);
        let output =
            tool::run(&mut command, "VHDL sources need ghdl; on Debian, install the package ghdl")
                .with_context(|| format!("cannot translate the entity {entity}"))?;
        Ok(Source::new(format!("{module}.vhdl.sv"), repair(&output.standard, entity, module)))
    }
}

fn words(line: &str) -> impl Iterator<Item = &str> {
    line.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// Gives the modules in GHDL's output names of their own, since two translations may have the same entity with
/// other generics. It also mends the arithmetic shifts, which GHDL 2 writes as logical ones.
fn repair(verilog: &str, entity: &str, module: &str) -> String {
    let declared = verilog.lines().filter_map(|line| line.strip_prefix("module "));
    let names: HashSet<_> = declared.filter_map(|rest| words(rest).next()).collect();
    let mut repaired = "// Written by GHDL.\n// verilator lint_off WIDTH\n".to_owned();
    for line in verilog.lines() {
        // A module's name starts its declaration and each of its instances.
        let (start, rest) = line.split_at(if line.starts_with("module ") { 7 } else { 0 });
        let mut words_of_rest = rest.split_whitespace();
        let name = words_of_rest.next().filter(|word| names.contains(word));
        let is_use = !start.is_empty() || words_of_rest.next().is_some_and(sources::is_identifier);
        repaired += &match name.filter(|_| is_use) {
            Some(name) if name.eq_ignore_ascii_case(entity) => {
                start.to_owned() + &rest.replacen(name, module, 1)
            }
            Some(name) => start.to_owned() + &rest.replacen(name, &format!("{module}_{name}"), 1),
            None if line.contains("= $signed(") => line.replacen(") >> ", ") >>> ", 1),
            None => line.to_owned(),
        };
        repaired.push('\n');
    }
    repaired
}
