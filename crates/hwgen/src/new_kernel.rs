//! A manifest's `[kernel.new]` table, which describes a kernel that is not in the registry.
//! `docs/kernel-descriptions.md` explains the keys.

use std::collections::BTreeMap;
use std::path::Path;

use almacl_kernels::{
    Access, Argument, Derived, Description, Element, Example, Expression, Extent, Kernel, Kind,
    Program, Rules, Shape, Split, Term,
};
use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::Number;

use crate::{program, program_check};

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewKernel {
    id: u64,
    summary: String,
    #[serde(default)]
    keywords: Vec<String>,
    shape: Shape,
    arguments: Vec<ArgumentEntry>,
    split: Option<SplitEntry>,
    #[serde(default)]
    requires: Vec<Formula>,
    #[serde(default)]
    derived: Vec<DerivedEntry>,
    work: Option<Formula>,
    #[serde(default)]
    examples: Vec<ExampleEntry>,
    reference: Option<Reference>,
    /// The reference once it has been compiled, if it is in OpenCL C.
    #[serde(skip)]
    program: Option<Program>,
}

#[derive(Clone, Deserialize)]
#[serde(untagged, expecting = "expected a file of OpenCL C, or a command as a list of words")]
enum Reference {
    OpenCl(String),
    Command(Vec<String>),
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct ArgumentEntry {
    name: String,
    #[serde(default)]
    description: String,
    #[serde(rename = "type")]
    element: Element,
    read: Option<Length>,
    write: Option<Length>,
    read_write: Option<Length>,
    min: Option<u64>,
    max: Option<u64>,
}

/// An expression as its author wrote it. It is parsed later, since serde would replace the parser's message
/// with one about the variants of an enum.
#[derive(Clone, Deserialize)]
#[serde(untagged, expecting = "expected a whole number, or an expression in quotes")]
enum Formula {
    Number(u64),
    Text(String),
}

#[derive(Clone, Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "expected \"each\", a number, an expression, or { each = ..., pitch = ... }"
)]
enum Length {
    Whole(Formula),
    PerIndex { each: Formula, pitch: Option<Formula> },
}

#[derive(Clone, Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "expected an expression, or { along = ..., step = ... }"
)]
enum SplitEntry {
    Along(Formula),
    InSteps { along: Formula, step: Option<u32> },
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct DerivedEntry {
    name: String,
    value: Formula,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct ExampleEntry {
    size: Vec<u32>,
    #[serde(default)]
    scalars: BTreeMap<String, Number>,
}

impl NewKernel {
    pub fn has_reference(&self) -> bool {
        self.reference.is_some()
    }

    /// The command that runs the reference model, unless that is in OpenCL C.
    pub fn model(&self) -> Option<&[String]> {
        match &self.reference {
            Some(Reference::Command(command)) => Some(command),
            _ => None,
        }
    }

    /// Compiles the reference of the kernel `name` if it is in OpenCL C, and checks it against the
    /// description. `manifest` is the file that has this table.
    pub fn compile_reference(&mut self, name: &str, manifest: &Path) -> Result<()> {
        let Some(Reference::OpenCl(file)) = self.reference.clone() else { return Ok(()) };
        self.describe(name).with_context(|| format!("the kernel {name}"))?;
        let mut compile = || {
            ensure!(file.ends_with(".cl"), "give a .cl file, or a command as a list of words");
            let folder = manifest.parent().unwrap_or(Path::new("."));
            self.program = Some(program::compile(&folder.join(&file), name)?);
            // The driver refuses an entry that is too large, so it is read here as it will be there.
            let kernel = Kernel::from_entry(name, &self.kernel(name)?.to_entry(false));
            program_check::check(&kernel.map_err(anyhow::Error::msg)?)
        };
        compile().with_context(|| format!("the reference {file} of {name}"))
    }

    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        Ok(Kernel { description: self.describe(name)?, cpu: self.program.clone().map(Into::into) })
    }

    /// Makes and checks the description of the kernel `name`.
    fn describe(&self, name: &str) -> Result<Description> {
        let mut arguments = Vec::new();
        for entry in &self.arguments {
            let kind =
                self.kind(entry).with_context(|| format!("the argument `{}`", entry.name))?;
            let ArgumentEntry { name, description, element, .. } = entry.clone();
            arguments.push(Argument { name, description, element, kind });
        }
        let description = Description {
            name: name.to_owned(),
            id: self.id,
            summary: self.summary.clone(),
            keywords: self.keywords.clone(),
            shape: self.shape,
            arguments,
            rules: self.rules()?,
        };
        description.check().map_err(anyhow::Error::msg)?;
        ensure!(
            self.model().is_none_or(|command| !command.is_empty()),
            "`reference` is a program and its arguments"
        );
        Ok(description)
    }

    fn rules(&self) -> Result<Rules> {
        let mut rules = Rules::default();
        if let Some(entry) = &self.split {
            let (along, step) = match entry {
                SplitEntry::Along(along) => (along, None),
                SplitEntry::InSteps { along, step } => (along, *step),
            };
            rules.split =
                Some(Split { along: along.parse().context("`split`")?, step: step.unwrap_or(1) });
        }
        for condition in &self.requires {
            rules.requires.push(condition.parse().context("`requires`")?);
        }
        for DerivedEntry { name, value } in &self.derived {
            rules
                .derived
                .push(Derived { name: name.clone(), value: value.parse().context("`derived`")? });
        }
        rules.work = self.work.as_ref().map(Formula::parse).transpose().context("`work`")?;
        for ExampleEntry { size, scalars } in &self.examples {
            ensure!((1..=3).contains(&size.len()), "an example's `size` has one to three numbers");
            let size = [0, 1, 2].map(|axis| size.get(axis).copied().unwrap_or(1));
            rules.examples.push(Example { size, scalars: scalars.clone() });
        }
        Ok(rules)
    }

    fn kind(&self, entry: &ArgumentEntry) -> Result<Kind> {
        let ArgumentEntry { element, min, max, .. } = entry;
        let (access, length) = match (&entry.read, &entry.write, &entry.read_write) {
            (None, None, None) => {
                let range = min.unwrap_or(0)..=max.unwrap_or(element.all_bits());
                return Ok(Kind::Scalar { range });
            }
            (Some(length), None, None) => (Access::Read, length),
            (None, Some(length), None) => (Access::Write, length),
            (None, None, Some(length)) => (Access::ReadWrite, length),
            _ => bail!("a buffer has only one of `read`, `write` and `read-write`"),
        };
        ensure!(min.is_none() && max.is_none(), "only a scalar has `min` and `max`");
        Ok(Kind::Buffer { access, extent: self.extent(length)? })
    }

    fn extent(&self, length: &Length) -> Result<Extent> {
        let count = match length {
            Length::Whole(count) => count.parse()?,
            Length::PerIndex { each, pitch } => {
                let pitch = pitch.as_ref().map(Formula::parse).transpose()?;
                return Ok(Extent::PerIndex { length: each.parse()?, pitch });
            }
        };
        // The simplest extent that fits is the one that the most releases can read.
        Ok(match count.term() {
            Term::Number(count) => Extent::Fixed(*count),
            Term::Name(name) if name == "each" => Extent::PerItem,
            Term::Name(name) => match self.arguments.iter().position(|it| it.name == *name) {
                Some(index) => Extent::CountedBy(index),
                None => Extent::Sized(count),
            },
            Term::Apply(..) => Extent::Sized(count),
        })
    }
}

impl Formula {
    fn parse(&self) -> Result<Expression> {
        match self {
            Self::Number(number) => Ok((*number).into()),
            Self::Text(text) => text.parse().map_err(anyhow::Error::msg),
        }
    }
}
