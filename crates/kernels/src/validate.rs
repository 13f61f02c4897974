//! Validates the description of a kernel that is not in the registry. It comes from a database or a
//! manifest, so nothing in it is trusted.

use std::collections::HashSet;

use crate::description::{Argument, Description, Extent, Kind, Shape, alias};
use crate::expression::Expression;
use crate::registry;
use crate::rules::{Derived, Rules, SIZE_NAMES};

const MAX_ARGUMENTS: usize = 24;
/// The most conditions, the most derived values, and the most examples.
const MAX_RULES: usize = 24;
const MAX_NAME_LENGTH: usize = 63;
const MAX_KEYWORDS: usize = 32;
/// The most bytes in a summary, a keyword or an argument's description.
const MAX_LINE_LENGTH: usize = 1000;

impl Description {
    /// Checks that launches can be planned from this description, and that the kernel cannot be
    /// mistaken for one in the registry. An id has a meaning only within an image, so any will do.
    pub fn check(&self) -> Result<(), String> {
        if let Some(known) = registry::by_name(&alias(&self.name)) {
            return Err(format!("its name is that of {}", known.description.name));
        }
        self.check_contents()
    }

    pub(crate) fn check_contents(&self) -> Result<(), String> {
        check_name(&self.name, &['_', '.'])?;
        check_line("a summary", &self.summary)?;
        if self.keywords.len() > MAX_KEYWORDS {
            return Err(format!("a kernel has at most {MAX_KEYWORDS} keywords"));
        }
        for keyword in &self.keywords {
            check_line("a keyword", keyword)?;
        }
        let has_output = self.arguments.iter().any(Argument::is_written);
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
        self.check_rules()
    }

    fn check_rules(&self) -> Result<(), String> {
        let Rules { split, requires, derived, examples, .. } = &self.rules;
        if [requires.len(), derived.len(), examples.len()].iter().any(|&count| count > MAX_RULES) {
            return Err(format!(
                "a kernel has at most {MAX_RULES} each of conditions, derived values and examples"
            ));
        }
        let mut known = self.given_names();
        for Derived { name, value } in derived {
            check_name(name, &['_'])?;
            check_names(value, &known)?;
            if known.contains(&name.as_str()) || self.has_argument(name) {
                return Err(format!("the derived value `{name}` has a name that is taken"));
            }
            known.push(name);
        }
        for expression in self.expressions() {
            check_names(expression, &known)?;
        }
        if let Some(split) = split {
            if split.step == 0 {
                return Err("the step of a split is at least 1".to_owned());
            }
            if self.shape == Shape::ElementWise && split.along != Expression::literal("items") {
                return Err("an element-wise kernel is split along \"items\"".to_owned());
            }
        }
        if self.has_expressions() && examples.is_empty() {
            return Err("a kernel with expressions needs at least one example".to_owned());
        }
        for (number, example) in (1..).zip(examples) {
            self.geometry_of(example).map_err(|why| format!("example {number}: {why}"))?;
        }
        Ok(())
    }

    /// Checks that a condition for one of the kernel's images can be evaluated, and that no release that
    /// would ignore it takes the kernel.
    pub fn check_image_condition(&self, condition: &Expression) -> Result<(), String> {
        if !self.has_expressions() {
            return Err(
                "only a kernel whose description has expressions takes conditions".to_owned()
            );
        }
        let mut known = self.given_names();
        known.extend(self.rules.derived.iter().map(|derived| derived.name.as_str()));
        check_names(condition, &known)
    }

    /// The names in an expression whose values come with a launch.
    fn given_names(&self) -> Vec<&str> {
        let integers = self.scalar_arguments().filter(|it| !it.element.is_float());
        let is_hidden = |name: &str| self.scalar_arguments().any(|it| it.name == name);
        let sides = SIZE_NAMES.into_iter().filter(|name| !is_hidden(name));
        let mut names: Vec<&str> = sides.collect();
        names.extend(integers.map(|argument| argument.name.as_str()));
        names
    }

    fn has_argument(&self, name: &str) -> bool {
        self.arguments.iter().any(|argument| argument.name == name)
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
            Kind::Buffer { extent: Extent::PerIndex { .. }, .. }
                if self.shape == Shape::ElementWise =>
            {
                Some("has a rate of its own, so the kernel is not element-wise; make it a sequence")
            }
            _ => None,
        }
    }
}

fn can_be_a_count(argument: &Argument) -> bool {
    match &argument.kind {
        Kind::Scalar { range } => *range.start() > 0 && !argument.element.is_float(),
        Kind::Buffer { .. } => false,
    }
}

fn check_names(expression: &Expression, known: &[&str]) -> Result<(), String> {
    match expression.names().into_iter().find(|name| !known.contains(name)) {
        Some(name) => Err(format!(
            "`{name}` in `{expression}` is neither an integer scalar, an earlier derived value, nor one of {}",
            SIZE_NAMES.join(", ")
        )),
        None => Ok(()),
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
