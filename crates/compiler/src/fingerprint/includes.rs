//! Follows a source's `#include` lines as clang would, and hashes all the files together with the options.

use super::normalize::{contains, directive, normalize, split_last_constants};
use crate::clang::Request;
use crate::container::{self, Digest};
use crate::limits::MAX_SOURCE_BYTES;
use std::fs;
use std::path::{Component, Path, PathBuf};

/// Any change to what is hashed needs a new version.
const VERSION: u32 = 1;

const MAX_FILES: usize = 1000;

/// What these give depends on more than the contents of the files.
const UNSTABLE: [&str; 9] = [
    "__DATE__",
    "__TIME__",
    "__TIMESTAMP__",
    "__FILE__",
    "__FILE_NAME__",
    "__BASE_FILE__",
    "__builtin_FILE",
    "__has_include",
    "__has_embed",
];

/// With any of these, the place of each word counts, so the texts are hashed as they are.
const POSITIONAL: [&str; 3] = ["__LINE__", "__builtin_LINE", "__builtin_COLUMN"];

/// What identifies a compilation, and what was read to find that.
#[derive(Clone, Debug)]
pub struct Fingerprint {
    pub digest: Digest,
    /// The files that the source includes, each under the name in the first `#include` of it.
    pub included: Vec<(String, Vec<u8>)>,
    /// The names in `#include` lines that no include folder has. Clang may find them in the system's folders.
    pub absent: Vec<String>,
}

#[derive(PartialEq)]
enum Place {
    /// The source, whose path is empty, or a header of `clCompileProgram`.
    Given(PathBuf),
    Disk(PathBuf),
}

struct File {
    place: Place,
    name: String,
    text: Vec<u8>,
    normalized: Vec<u8>,
    /// For each of its `#include` lines, the index of that file if there is one.
    includes: Vec<Option<usize>>,
}

struct Scan<'a> {
    request: &'a Request<'a>,
    /// The source comes first.
    files: Vec<File>,
    absent: Vec<String>,
}

impl Fingerprint {
    /// The error says why there is none. `is_whole_program` means that no other source is linked with this one.
    pub(crate) fn of(request: &Request, is_whole_program: bool) -> Result<Self, String> {
        let source = request.source.text;
        let (text, constants) = split_last_constants(source);
        let mut scan = Scan { request, files: Vec::new(), absent: Vec::new() };
        scan.add(Place::Given(PathBuf::new()), "", text.to_vec())?;
        let mut next = 0;
        while next < scan.files.len() {
            scan.follow_includes(next)?;
            next += 1;
        }
        if let Some(word) = UNSTABLE.iter().find(|word| scan.mentions(word)) {
            return Err(format!("it uses {word}"));
        }

        // Code that comes before a constant can use it only through `extern`, and a macro may paste its name together.
        let are_constants_unused = is_whole_program
            && !constants.iter().any(|name| scan.mentions(name))
            && !(scan.mentions("extern") && (scan.mentions("##") || scan.mentions("%:%:")));
        let tail = if are_constants_unused { &[] } else { source[text.len()..].trim_ascii_end() };
        let is_positional = POSITIONAL.iter().any(|word| scan.mentions(word));
        let mut texts = Vec::new();
        for file in &scan.files {
            texts.push((if is_positional { &file.text } else { &file.normalized }, &file.includes));
        }
        let settings = (&request.options.flags, request.options.code, request.profile);
        let hashed = postcard::to_allocvec(&(VERSION, is_whole_program, settings, texts, tail));
        Ok(Self {
            digest: container::digest(&hashed.map_err(|error| error.to_string())?),
            included: scan.files.into_iter().skip(1).map(|file| (file.name, file.text)).collect(),
            absent: scan.absent,
        })
    }
}

impl Scan<'_> {
    fn mentions(&self, word: &str) -> bool {
        self.files.iter().any(|file| contains(&file.normalized, word))
            || self.request.options.flags.iter().any(|flag| flag.contains(word))
    }

    fn add(&mut self, place: Place, name: &str, text: Vec<u8>) -> Result<usize, String> {
        let size = self.files.iter().map(|file| file.text.len()).sum::<usize>() + text.len();
        if self.files.len() == MAX_FILES || size > MAX_SOURCE_BYTES {
            return Err(too_large());
        }
        let normalized = normalize(&text)?;
        self.files.push(File {
            place,
            name: name.to_owned(),
            text,
            normalized,
            includes: Vec::new(),
        });
        Ok(self.files.len() - 1)
    }

    fn follow_includes(&mut self, index: usize) -> Result<(), String> {
        let normalized = self.files[index].normalized.clone();
        for (name, rest) in normalized.split(|&byte| byte == b'\n').filter_map(directive) {
            match name {
                b"include" => {
                    let (name, is_quoted) = header_name(rest).ok_or(
                        "it has an #include whose file is not plainly named, such as one of a macro",
                    )?;
                    let found = self.include(name, is_quoted.then_some(index))?;
                    self.files[index].includes.push(found);
                }
                b"include_next" | b"import" | b"embed" => {
                    return Err(format!("it uses #{}", name.escape_ascii()));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Finds a file, and reads it if it is new. The folder of `includer` is tried first.
    fn include(&mut self, name: &str, includer: Option<usize>) -> Result<Option<usize>, String> {
        let Request { headers, options, .. } = *self.request;
        let is_inside = Path::new(name)
            .components()
            .all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        if !is_inside && !headers.is_empty() {
            return Err(format!("it has named headers, and includes {name:?}"));
        }
        let mut places = Vec::new();
        match includer.map(|index| &self.files[index].place) {
            Some(Place::Given(path)) => places.push(Place::Given(path.with_file_name(name))),
            Some(Place::Disk(path)) => places.push(Place::Disk(path.with_file_name(name))),
            None => {}
        }
        places.push(Place::Given(name.into()));
        for folder in options.include_folders.iter().map(String::as_str).chain(["."]) {
            places.push(Place::Disk(Path::new(folder).join(name)));
        }

        for place in places {
            let Some(place) = self.locate(place) else { continue };
            if let Some(known) = self.files.iter().position(|file| file.place == place) {
                return Ok(Some(known));
            }
            let text = self.read(&place)?;
            return self.add(place, name, text).map(Some);
        }
        if is_inside && !self.absent.iter().any(|known| known == name) {
            self.absent.push(name.to_owned());
        }
        Ok(None)
    }

    /// The one spelling of a place, if there is a file. A link to a file is not followed, because clang looks for that
    /// file's own includes beside the link.
    fn locate(&self, place: Place) -> Option<Place> {
        match place {
            Place::Given(path) => self.header(&path).map(|_| Place::Given(without_dots(&path))),
            Place::Disk(path) if path.is_file() => {
                Some(Place::Disk(path.parent()?.canonicalize().ok()?.join(path.file_name()?)))
            }
            Place::Disk(_) => None,
        }
    }

    fn header(&self, path: &Path) -> Option<&[u8]> {
        let mut headers = self.request.headers.iter();
        Some(headers.find(|it| without_dots(Path::new(it.name)) == without_dots(path))?.text)
    }

    fn read(&self, place: &Place) -> Result<Vec<u8>, String> {
        match place {
            Place::Given(path) => Ok(self.header(path).unwrap_or_default().to_vec()),
            Place::Disk(path) => {
                if fs::metadata(path).is_ok_and(|file| file.len() > MAX_SOURCE_BYTES as u64) {
                    return Err(too_large());
                }
                fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))
            }
        }
    }
}

/// The name in the rest of an `#include` line, and whether it is in quotes.
fn header_name(rest: &[u8]) -> Option<(&str, bool)> {
    let rest = std::str::from_utf8(rest).ok()?;
    if let Some(quoted) = rest.strip_prefix('"') {
        let (name, _) = quoted.split_once('"')?;
        return (!name.is_empty() && !name.contains('\\')).then_some((name, true));
    }
    // White space between the brackets has been normalized, so it may not be the name's own.
    let (name, _) = rest.strip_prefix('<')?.split_once('>')?;
    (!name.is_empty() && !name.contains([' ', '\\'])).then_some((name, false))
}

fn without_dots(path: &Path) -> PathBuf {
    path.components().filter(|&part| part != Component::CurDir).collect()
}

fn too_large() -> String {
    format!("it has more than {MAX_FILES} files or {MAX_SOURCE_BYTES} bytes")
}
