//! Validates the description of a kernel that is not in the registry. It comes from a database or a
//! manifest, so nothing in it is trusted.

use std::collections::HashSet;

use serde::Deserialize;

use crate::description::{Access, Argument, Description, Extent, Kind, alias};
use crate::element::Element;
use crate::registry;

const MAX_ARGUMENTS: usize = 24;
const MAX_NAME_LENGTH: usize = 63;
const MAX_KEYWORDS: usize = 32;
/// The most bytes in a summary, a keyword or an argument's description.
const MAX_LINE_LENGTH: usize = 1000;

impl Description {
    /// Reads and checks the description that a database's image gives for the kernel `name`.
    pub fn from_entry(name: &str, entry: &serde_json::Value) -> Result<Self, String> {
        let description = Self::deserialize(entry)
            .map_err(|error| error.to_string().escape_debug().to_string())?;
        if description.name != name {
            return Err(format!("it describes {:?}", description.name));
        }
        description.check()?;
        Ok(description)
    }

    /// Checks that launches can be planned from this description, and that the kernel cannot be
    /// mistaken for one in the registry.
    pub fn check(&self) -> Result<(), String> {
        check_name(&self.name, &['_', '.'])?;
        if let Some(known) = registry::by_name(&alias(&self.name)).or(registry::by_id(self.id)) {
            return Err(format!("its name or its id is that of {}", known.description.name));
        }
        check_line("a summary", &self.summary)?;
        if self.keywords.len() > MAX_KEYWORDS {
            return Err(format!("a kernel has at most {MAX_KEYWORDS} keywords"));
        }
        for keyword in &self.keywords {
            check_line("a keyword", keyword)?;
        }
        let has_output = self.arguments.iter().any(|it| it.access() == Some(Access::Write));
        if self.arguments.len() > MAX_ARGUMENTS || !has_output {
            return Err(format!(
                "a kernel writes at least one buffer, and has at most {MAX_ARGUMENTS} arguments"
            ));
        }
        let mut names = HashSet::new();
        for argument in &self.arguments {
            let name = &argument.name;
            check_name(name, &['_'])?;
            check_line(&format!("the description of `{name}`"), &argument.description)?;
            if !names.insert(name) {
                return Err(format!("the argument `{name}` is there twice"));
            }
            if let Some(problem) = self.problem_with(argument) {
                return Err(format!("the argument `{name}` {problem}"));
            }
        }
        Ok(())
    }

    fn problem_with(&self, argument: &Argument) -> Option<&'static str> {
        match &argument.kind {
            Kind::Scalar { range }
                if range.is_empty() || *range.end() > argument.element.all_bits() =>
            {
                Some("has a range that is empty or too wide for its type")
            }
            Kind::Buffer { extent: Extent::Fixed(0), .. } => Some("has no elements"),
            Kind::Buffer { extent: Extent::CountedBy(index), .. }
                if !self.arguments.get(*index).is_some_and(can_be_a_count) =>
            {
                Some("must be counted by a whole-number scalar that is at least 1")
            }
            _ => None,
        }
    }
}

fn can_be_a_count(argument: &Argument) -> bool {
    match &argument.kind {
        Kind::Scalar { range } => *range.start() > 0 && argument.element != Element::F32,
        Kind::Buffer { .. } => false,
    }
}

/// Checks a piece of documentation. It is shown in terminals, so it may not hold control characters.
fn check_line(what: &str, text: &str) -> Result<(), String> {
    if text.len() > MAX_LINE_LENGTH || text.contains(char::is_control) {
        return Err(format!("{what} is one line of at most {MAX_LINE_LENGTH} bytes"));
    }
    Ok(())
}

/// Checks a name, which becomes an identifier in host code and in RTL.
fn check_name(name: &str, punctuation: &[char]) -> Result<(), String> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || punctuation.contains(&c);
    if name.len() <= MAX_NAME_LENGTH
        && name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(is_allowed)
    {
        return Ok(());
    }
    let shown: String = name.chars().take(MAX_NAME_LENGTH).collect();
    Err(format!(
        "{shown:?} is not a valid name: use a letter, and then up to {} letters, digits and {}",
        MAX_NAME_LENGTH - 1,
        String::from_iter(punctuation)
    ))
}
