//! Kernels that the registry lacks, as a database describes them.

use std::collections::HashSet;

use serde::Deserialize;

use super::description::{Access, Argument, Description, Element, Extent, Kind};

const MAX_ARGUMENTS: usize = 24;
const MAX_NAME_LENGTH: usize = 63;
const MAX_SUMMARY_LENGTH: usize = 1000;

impl Description {
    /// Reads what an image's entry says of the kernel `name`.
    pub fn from_entry(name: &str, entry: &serde_json::Value) -> Result<Self, String> {
        let description = Self::deserialize(entry)
            .map_err(|error| error.to_string().escape_debug().to_string())?;
        if description.name != name {
            return Err(format!("it describes {:?}", description.name));
        }
        description.check().map(|()| description)
    }

    /// Whether launches can be planned by it, and it can be told apart from the registry's kernels.
    pub fn check(&self) -> Result<(), String> {
        check_name(&self.name, &['_', '.'])?;
        if let Some(known) = super::by_name(&super::alias(&self.name)).or(super::by_id(self.id)) {
            return Err(format!("its name or its id is that of {}", known.description.name));
        }
        if self.summary.len() > MAX_SUMMARY_LENGTH || self.summary.contains(char::is_control) {
            return Err(format!("a summary is one line of at most {MAX_SUMMARY_LENGTH} bytes"));
        }
        if self.arguments.len() > MAX_ARGUMENTS
            || self.arguments.iter().all(|argument| argument.access() != Some(Access::Write))
        {
            return Err(format!(
                "a kernel writes at least one buffer, and has at most {MAX_ARGUMENTS} arguments"
            ));
        }
        let mut names = HashSet::new();
        for argument in &self.arguments {
            check_name(&argument.name, &['_'])?;
            let problem = if names.insert(&argument.name) {
                self.problem_with(argument)
            } else {
                Some("is there twice")
            };
            problem.map_or(Ok(()), |problem| {
                Err(format!("the argument `{}` {problem}", argument.name))
            })?;
        }
        Ok(())
    }

    fn problem_with(&self, argument: &Argument) -> Option<&'static str> {
        match &argument.kind {
            Kind::Scalar { range } => (range.is_empty()
                || *range.end() > argument.element.all_bits())
            .then_some("has a range that is empty or too wide for its type"),
            Kind::Buffer { extent: Extent::Fixed(0), .. } => Some("has no elements"),
            Kind::Buffer { extent: Extent::CountedBy(index), .. } => {
                match self.arguments.get(*index) {
                    Some(Argument { kind: Kind::Scalar { range }, element, .. })
                        if *range.start() > 0 && *element != Element::F32 =>
                    {
                        None
                    }
                    _ => Some("must be counted by a whole-number scalar that is at least 1"),
                }
            }
            Kind::Buffer { .. } => None,
        }
    }
}

/// Names become identifiers in host code and in RTL.
fn check_name(name: &str, punctuation: &[char]) -> Result<(), String> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || punctuation.contains(&c);
    if name.len() <= MAX_NAME_LENGTH
        && name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(is_allowed)
    {
        return Ok(());
    }
    let (shown, punctuation) =
        (name.chars().take(MAX_NAME_LENGTH).collect::<String>(), String::from_iter(punctuation));
    Err(format!(
        "{shown:?} is not a valid name: use a letter, and then up to {} letters, digits and {punctuation}",
        MAX_NAME_LENGTH - 1
    ))
}
