//! The form in which a database or a daemon passes a kernel's description on.
//!
//! Version 1 is the description itself. A reader of that version ignores the keys that it does not know,
//! and so would check a launch by the wrong rules. Version 2 therefore puts the description under a key of
//! its own, where such a reader finds none, and refuses this one kernel. A description is written in the
//! lowest version that can hold it.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::description::{Access, Description, Shape};
use crate::element::Element;
use crate::kernel::Kernel;
use crate::program::Program;

const VERSION: u64 = 2;
/// The version of a program's code, which is the compiler's IR as text.
const PROGRAM_VERSION: u64 = 1;
const MAX_PROGRAM_SIZE: usize = 1 << 20;

impl Kernel {
    /// The entry of a kernel that is not in the registry, with its program if it has one. `is_compiled` says
    /// that the image takes a compiled kernel's packets, which no reader of version 1 can make.
    pub fn to_entry(&self, is_compiled: bool) -> Value {
        let description = &self.description;
        let mut entry = if is_compiled { description.version_2() } else { description.to_entry() };
        if let Some(program) = self.program() {
            entry["program"] = json!({ "version": PROGRAM_VERSION, "code": program.code });
        }
        entry
    }

    /// Reads the kernel `name` from an image's entry. A program in a later format is left out. The caller
    /// checks any other against the description.
    pub fn from_entry(name: &str, entry: &Value) -> Result<Self, String> {
        let description = Description::from_entry(name, entry)?;
        let program = &entry["program"];
        let code = program["code"].as_str().filter(|_| program["version"] == PROGRAM_VERSION);
        if code.is_some_and(|code| code.len() > MAX_PROGRAM_SIZE) {
            return Err(format!("its compiled reference has more than {MAX_PROGRAM_SIZE} bytes"));
        }
        Ok(Self { description, cpu: code.map(|code| Program::new(code.to_owned()).into()) })
    }
}

impl Description {
    pub fn to_entry(&self) -> Value {
        if self.fits_version_1() { json!(self) } else { self.version_2() }
    }

    fn version_2(&self) -> Value {
        json!({ "version": VERSION, "name": self.name, "kernel": self })
    }

    /// Reads an entry of any version. The description has yet to be checked.
    pub fn parse_entry(entry: &Value) -> Result<Self, String> {
        let description = match entry.get("version") {
            None => entry,
            Some(version) if *version == VERSION => &entry["kernel"],
            Some(_) => return Err("it needs a later release of almacl".to_owned()),
        };
        Self::deserialize(description).map_err(|error| error.to_string().escape_debug().to_string())
    }

    /// Reads and checks the description that a database's image gives for the kernel `name`.
    pub fn from_entry(name: &str, entry: &Value) -> Result<Self, String> {
        let description = Self::parse_entry(entry)?;
        if description.name != name {
            return Err(format!("it describes {:?}", description.name));
        }
        description.check()?;
        Ok(description)
    }

    fn fits_version_1(&self) -> bool {
        self.shape != Shape::Volume
            && !self.has_expressions()
            && self.arguments.iter().all(|argument| {
                argument.access() != Some(Access::ReadWrite)
                    && ![Element::I64, Element::F16, Element::F64].contains(&argument.element)
            })
    }
}
