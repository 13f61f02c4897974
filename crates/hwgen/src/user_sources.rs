//! Reads the files that a manifest lists, and turns them into SystemVerilog files in one folder.
//!
//! The defines, the headers and the contents of memories go into those files, so that the simulation and
//! every vendor's flow get the same design without options of their own.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::manifest::{Define, Manifest};
use crate::sources::{self, Source};

const VERILOG: [&str; 2] = ["sv", "v"];
const HEADERS: [&str; 2] = ["svh", "vh"];
const VHDL: [&str; 2] = ["vhd", "vhdl"];

#[derive(Default)]
pub struct UserSources {
    pub verilog: Vec<Source>,
    /// These stay as they are, for GHDL.
    pub vhdl: Vec<PathBuf>,
}

/// Follows the `include directives of a manifest's files.
struct Reader<'a> {
    /// The manifest's folder, and then its include folders.
    folders: Vec<PathBuf>,
    /// The name of the copy of each header that has been found.
    header_names: HashMap<PathBuf, String>,
    sources: &'a mut Vec<Source>,
}

impl UserSources {
    pub fn read(manifest: &Manifest) -> Result<Self> {
        let mut read = Self::default();
        let Some(folder) = &manifest.folder else {
            for name in &manifest.sources {
                read.verilog.push(sources::file("datapaths", name).context("it is missing")?);
            }
            return Ok(read);
        };
        let mut folders = vec![folder.clone()];
        for name in &manifest.include_folders {
            folders.push(folder.join(name));
            ensure!(folder.join(name).is_dir(), "the include folder {name:?} does not exist");
        }
        let defines = define_lines(manifest)?;
        let mut reader =
            Reader { folders, header_names: HashMap::new(), sources: &mut read.verilog };
        let (headers, others): (Vec<_>, Vec<_>) = listed_files(folder, &manifest.sources)?
            .into_iter()
            .partition(|it| is_one_of(it, HEADERS));
        for path in headers {
            reader.add_header(&path)?;
        }
        for path in others {
            let name = plain_name(&path)?;
            if is_one_of(&path, VHDL) {
                read.vhdl.push(path);
                continue;
            }
            let mut text = reader.read(&path)?;
            if !defines.is_empty() {
                text = format!("{defines}`line 1 \"{name}\" 0\n{text}");
            }
            // Some flows take only files that end in .sv.
            let name = if name.ends_with(".sv") { name } else { format!("{name}.sv") };
            reader.sources.push(Source::new(name, text));
        }
        Ok(read)
    }
}

impl Reader<'_> {
    /// Reads a file. Its includes are pointed at copies of their headers, and its memories get their contents.
    fn read(&mut self, path: &Path) -> Result<String> {
        let mut text = String::new();
        for (index, line) in read_text(path)?.split_inclusive('\n').enumerate() {
            let code = line.split("//").next().unwrap_or_default();
            if let Some(name) = quoted_after(code, "`include")
                && let Some(header) = self.find(name, path)
            {
                let copy = self.add_header(&header)?;
                text += &line.replacen(&format!("\"{name}\""), &format!("\"{copy}\""), 1);
            } else if let Some(filled) = self.fill_memory(code, path)? {
                text += &format!("{filled}\n`line {} \"{}\" 0\n", index + 2, header_name(path));
            } else {
                text += line;
            }
        }
        Ok(text)
    }

    /// Looks for a file beside the one that names it, and then in the folders. One that is not there may be a
    /// header of the cells, or be named in code that is not compiled, so it is left to the tools.
    fn find(&self, name: &str, user: &Path) -> Option<PathBuf> {
        let mut folders =
            user.parent().into_iter().chain(self.folders.iter().map(PathBuf::as_path));
        let listed = || self.header_names.keys().filter(|path| path.ends_with(name)).min().cloned();
        folders.find_map(|folder| Some(folder.join(name)).filter(|it| it.is_file())).or_else(listed)
    }

    /// Copies a header if it is new, and returns the name of its copy.
    fn add_header(&mut self, path: &Path) -> Result<String> {
        let path =
            path.canonicalize().with_context(|| format!("cannot read {}", path.display()))?;
        if let Some(name) = self.header_names.get(&path) {
            return Ok(name.clone());
        }
        let own_name = header_name(&path);
        let stem = own_name.strip_suffix(".svh").unwrap_or(&own_name);
        let mut name = format!("{stem}.svh");
        if self.header_names.values().any(|taken| *taken == name) {
            name = format!("{stem}.{}.svh", self.header_names.len());
        }
        self.header_names.insert(path.clone(), name.clone());
        let text = self.read(&path)?;
        self.sources.push(Source::new(&name, text));
        Ok(name)
    }

    /// Replaces `$readmemh("FILE", MEMORY);` in a line with the assignments that it stands for, since an image
    /// runs where the file is not. Any other line gives `None`.
    fn fill_memory(&self, code: &str, user: &Path) -> Result<Option<String>> {
        for (task, base, radix) in [("$readmemh", 'h', 16), ("$readmemb", 'b', 2)] {
            let Some((before, call)) = code.split_once(task) else { continue };
            let Some((arguments, after)) = call.split_once(");") else { continue };
            let [_, name, memory] = arguments.split('"').collect::<Vec<_>>()[..] else { continue };
            let memory = memory.trim().trim_start_matches(',').trim();
            let Some(path) = self.find(name, user).filter(|_| !memory.contains(',')) else {
                continue;
            };

            let mut text = format!("{before}begin\n");
            let mut address = 0;
            let contents = read_text(&path)?;
            for word in contents
                .lines()
                .filter_map(|it| it.split("//").next())
                .flat_map(str::split_whitespace)
            {
                if let Some(Ok(given)) =
                    word.strip_prefix('@').map(|it| u64::from_str_radix(it, 16))
                {
                    address = given;
                    continue;
                }
                let is_number = word.chars().all(|c| c.is_digit(radix) || "xXzZ_".contains(c));
                ensure!(
                    is_number,
                    "{} has {word:?}, which is not a number for {task}",
                    path.display()
                );
                let bits = word.len() * radix.ilog2() as usize;
                text += &format!("{memory}[{address}] = {bits}'{base}{word};\n");
                address += 1;
            }
            return Ok(Some(format!("{text}end{}", after.trim_end())));
        }
        Ok(None)
    }
}

/// The files that `sources` lists. A folder stands for the Verilog and VHDL files in it.
fn listed_files(folder: &Path, sources: &[String]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in sources.iter().map(|name| folder.join(name)) {
        if !path.is_dir() {
            files.push(path);
            continue;
        }
        let mut inside = Vec::new();
        for entry in
            fs::read_dir(&path).with_context(|| format!("cannot read {}", path.display()))?
        {
            inside.push(entry?.path());
        }
        let is_hidden = |file: &Path| {
            file.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"."))
        };
        inside
            .retain(|file| (is_one_of(file, VERILOG) || is_one_of(file, VHDL)) && !is_hidden(file));
        ensure!(!inside.is_empty(), "the folder {} has no Verilog or VHDL files", path.display());
        inside.sort();
        files.extend(inside);
    }
    Ok(files)
}

fn define_lines(manifest: &Manifest) -> Result<String> {
    let mut lines = String::new();
    for (name, define) in &manifest.defines {
        ensure!(sources::is_identifier(name), "{name:?} cannot name a define");
        let value = match define {
            Define::Flag(false) => continue,
            Define::Flag(true) => String::new(),
            Define::Number(number) => number.to_string(),
            Define::Text(text) if text.contains(char::is_control) || text.ends_with('\\') => {
                bail!("the define {name} must be one line")
            }
            Define::Text(text) => text.clone(),
        };
        lines += &format!("`define {name} {value}\n");
    }
    Ok(lines)
}

/// Reads a file of any encoding that agrees with ASCII, since old sources have such comments. The tools do
/// not accept a byte order mark.
pub fn read_text(path: &Path) -> Result<String> {
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(!bytes.contains(&0), "{} is not plain text; save it as UTF-8", path.display());
    Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{FEFF}').to_owned())
}

fn is_one_of(path: &Path, extensions: [&str; 2]) -> bool {
    path.extension().is_some_and(|found| extensions.iter().any(|it| found.eq_ignore_ascii_case(it)))
}

fn is_plain(character: char) -> bool {
    character.is_ascii_alphanumeric() || "._-".contains(character)
}

/// The name of a listed file, which ends up in the tools' command lines and scripts.
fn plain_name(path: &Path) -> Result<String> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    ensure!(
        name.starts_with(char::is_alphanumeric)
            && name.chars().all(is_plain)
            && (is_one_of(path, VERILOG) || is_one_of(path, VHDL)),
        "{name:?} must end in .sv, .v, .svh, .vh, .vhd or .vhdl, and have only letters, digits and ._-"
    );
    Ok(name.into_owned())
}

/// A header's name, with an underscore for each character that a script might not take.
fn header_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().replace(|c| !is_plain(c), "_")
}

/// The text in the quotes that follow `keyword` in a line.
fn quoted_after<'a>(line: &'a str, keyword: &str) -> Option<&'a str> {
    let (_, rest) = line.split_once(keyword)?;
    Some(rest.trim_start().strip_prefix('"')?.split_once('"')?.0)
}
