//! Integer expressions over a launch's size and its scalars, such as `(width - 1) / stride + 1`.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// The most bytes in an expression, which also bounds how deeply it can nest.
const MAX_LENGTH: usize = 256;

/// The operators that stand between two operands, from those that bind least to those that bind most.
/// Within a level, a symbol comes before any that it starts with.
const LEVELS: [&[(&str, Operator)]; 5] = [
    &[("||", Operator::Or)],
    &[("&&", Operator::And)],
    &[
        ("==", Operator::Equal),
        ("!=", Operator::NotEqual),
        ("<=", Operator::LessOrEqual),
        (">=", Operator::GreaterOrEqual),
        ("<", Operator::Less),
        (">", Operator::Greater),
    ],
    &[("+", Operator::Add), ("-", Operator::Subtract)],
    &[("*", Operator::Multiply), ("/", Operator::Divide), ("%", Operator::Remainder)],
];
/// The index of the comparisons in [`LEVELS`].
const COMPARISONS: usize = 2;

/// Each function's name, operator and number of operands.
const FUNCTIONS: [(&str, Operator, usize); 5] = [
    ("min", Operator::Min, 2),
    ("max", Operator::Max, 2),
    ("ceil_div", Operator::CeilDiv, 2),
    ("log2", Operator::Log2, 1),
    ("is_power_of_two", Operator::IsPowerOfTwo, 1),
];

/// An expression, and the text from which it was parsed. It is stored as that text.
#[derive(Clone, Debug, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Expression {
    text: String,
    term: Term,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Term {
    Number(u64),
    Name(String),
    Apply(Operator, Vec<Term>),
}

/// Division and `Log2` round down. A condition is 1 if it holds and 0 if it does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    And,
    Or,
    Min,
    Max,
    CeilDiv,
    Log2,
    IsPowerOfTwo,
}

impl Expression {
    /// Parses an expression that is written in almacl's own source.
    pub(crate) fn literal(text: &str) -> Self {
        text.parse().expect("the registry's expressions are valid")
    }

    pub fn term(&self) -> &Term {
        &self.term
    }

    /// The names in the expression, each once, in the order in which they first occur.
    pub fn names(&self) -> Vec<&str> {
        let mut names = Vec::new();
        self.term.collect_names(&mut names);
        names
    }

    /// The text of the expression with a number in place of a name.
    pub fn with_value(&self, name: &str, value: u64) -> String {
        let mut text = String::new();
        for piece in self.text.split_inclusive(|c| !is_in_word(c)) {
            match piece.strip_prefix(name) {
                Some(after) if !after.starts_with(is_in_word) => text += &format!("{value}{after}"),
                _ => text += piece,
            }
        }
        text
    }

    /// The exact value. It is `None` if a name is unknown, a step overflows, or an operator is given
    /// a number for which it is not defined, such as a divisor of 0.
    pub fn evaluate(&self, value_of: &dyn Fn(&str) -> Option<i128>) -> Option<i128> {
        self.term.evaluate(value_of)
    }
}

/// Spacing and redundant brackets do not make a different expression.
impl PartialEq for Expression {
    fn eq(&self, other: &Self) -> bool {
        self.term == other.term
    }
}

impl fmt::Display for Expression {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

impl FromStr for Expression {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // Messages and generated sources show the text, so it is kept on one line.
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        if text.len() > MAX_LENGTH {
            return Err(format!("an expression has at most {MAX_LENGTH} bytes"));
        }
        let mut parser = Parser { rest: &text };
        let outcome = match parser.operation(0) {
            Ok(_) if !parser.rest.trim_start().is_empty() => Err(parser.expected("an operator")),
            outcome => outcome,
        };
        match outcome {
            Ok(term) => Ok(Self { text, term }),
            Err(why) => Err(format!("{text:?} is not a valid expression: {why}")),
        }
    }
}

impl TryFrom<String> for Expression {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Expression> for String {
    fn from(expression: Expression) -> Self {
        expression.text
    }
}

impl From<u64> for Expression {
    fn from(number: u64) -> Self {
        Self { text: number.to_string(), term: Term::Number(number) }
    }
}

impl Term {
    fn collect_names<'a>(&'a self, names: &mut Vec<&'a str>) {
        match self {
            Self::Name(name) if !names.contains(&name.as_str()) => names.push(name),
            Self::Apply(_, operands) => {
                for operand in operands {
                    operand.collect_names(names);
                }
            }
            Self::Name(_) | Self::Number(_) => {}
        }
    }

    fn evaluate(&self, value_of: &dyn Fn(&str) -> Option<i128>) -> Option<i128> {
        let (operator, operands) = match self {
            Self::Number(number) => return Some((*number).into()),
            Self::Name(name) => return value_of(name),
            Self::Apply(operator, operands) => (operator, operands),
        };
        let left = operands.first()?.evaluate(value_of)?;
        // The right operand is evaluated only if it is needed, so `n == 0 || width % n == 0` is safe.
        let right = || operands.get(1)?.evaluate(value_of);
        let divisor = || right().filter(|&divisor| divisor > 0);
        Some(match operator {
            Operator::Add => left.checked_add(right()?)?,
            Operator::Subtract => left.checked_sub(right()?)?,
            Operator::Multiply => left.checked_mul(right()?)?,
            Operator::Divide => left.div_euclid(divisor()?),
            Operator::Remainder => left.rem_euclid(divisor()?),
            Operator::CeilDiv => left.checked_neg()?.div_euclid(divisor()?).checked_neg()?,
            Operator::Equal => (left == right()?).into(),
            Operator::NotEqual => (left != right()?).into(),
            Operator::Less => (left < right()?).into(),
            Operator::LessOrEqual => (left <= right()?).into(),
            Operator::Greater => (left > right()?).into(),
            Operator::GreaterOrEqual => (left >= right()?).into(),
            Operator::And => (left != 0 && right()? != 0).into(),
            Operator::Or => (left != 0 || right()? != 0).into(),
            Operator::Min => left.min(right()?),
            Operator::Max => left.max(right()?),
            Operator::Log2 => left.checked_ilog2()?.into(),
            Operator::IsPowerOfTwo => (left > 0 && left.count_ones() == 1).into(),
        })
    }
}

struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    /// Parses operands that are joined by the operators of `LEVELS[level..]`.
    fn operation(&mut self, level: usize) -> Result<Term, String> {
        let Some(operators) = LEVELS.get(level) else { return self.operand() };
        let mut term = self.operation(level + 1)?;
        let mut is_first = true;
        while let Some(&(_, operator)) = operators.iter().find(|(symbol, _)| self.take(symbol)) {
            // In C, `1 < a < 5` compares a truth value with 5, which its author never means.
            if level == COMPARISONS && !is_first {
                return Err("join comparisons with && or ||".to_owned());
            }
            is_first = false;
            term = Term::Apply(operator, vec![term, self.operation(level + 1)?]);
        }
        Ok(term)
    }

    fn operand(&mut self) -> Result<Term, String> {
        if self.take("(") {
            let term = self.operation(0)?;
            return if self.take(")") { Ok(term) } else { Err(self.expected("`)`")) };
        }
        let word = self.word();
        if word.is_empty() {
            return Err(self.expected("a number or a name"));
        }
        if word.starts_with(|c: char| c.is_ascii_digit()) {
            let number = word.parse().map_err(|_| format!("{word} is not a decimal number"))?;
            return Ok(Term::Number(number));
        }
        if self.take("(") { self.call(word) } else { Ok(Term::Name(word.to_owned())) }
    }

    /// Parses what follows a function's opening bracket.
    fn call(&mut self, name: &str) -> Result<Term, String> {
        let Some(&(_, operator, count)) = FUNCTIONS.iter().find(|(known, ..)| *known == name)
        else {
            let known = FUNCTIONS.map(|(known, ..)| known).join(", ");
            return Err(format!("`{name}` is not one of the functions {known}"));
        };
        let mut operands = vec![self.operation(0)?];
        while self.take(",") {
            operands.push(self.operation(0)?);
        }
        if !self.take(")") {
            return Err(self.expected("`)`"));
        }
        if operands.len() != count {
            return Err(format!("`{name}` is given {} operands and takes {count}", operands.len()));
        }
        Ok(Term::Apply(operator, operands))
    }

    fn take(&mut self, symbol: &str) -> bool {
        let Some(after) = self.rest.trim_start().strip_prefix(symbol) else { return false };
        self.rest = after;
        true
    }

    fn word(&mut self) -> &'a str {
        let rest = self.rest.trim_start();
        let end = rest.find(|c| !is_in_word(c));
        let word;
        (word, self.rest) = rest.split_at(end.unwrap_or(rest.len()));
        word
    }

    fn expected(&self, what: &str) -> String {
        match self.rest.trim_start() {
            "" => format!("expected {what} at its end"),
            rest => format!("expected {what} before {rest:?}"),
        }
    }
}

fn is_in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

#[cfg(test)]
mod tests {
    use super::Expression;

    #[test]
    fn expressions_have_the_values_of_exact_arithmetic() {
        let value_of = |name: &str| match name {
            "a" => Some(7),
            "zero" => Some(0),
            "huge" => Some(u64::MAX.into()),
            _ => None,
        };
        for (text, expected) in [
            ("1 + 2 * a", Some(15)),
            ("(1+2)*a", Some(21)),
            ("20 - a - 3", Some(10)),
            ("100 / a / 2", Some(7)),
            ("(2 - a) / 2 + 1", Some(-2)),
            ("(2 - a) % 3", Some(1)),
            ("ceil_div(a, 2) + ceil_div(14, a)", Some(6)),
            ("min(a, 3) + max(a, 3) + log2(a)", Some(12)),
            ("is_power_of_two(a + 1) + is_power_of_two(a) + is_power_of_two(0)", Some(1)),
            ("a >= 7 && a <= 7 && a != 8 && a > 6 && a < 8", Some(1)),
            ("a == 1 && a == 2 || a == 7", Some(1)),
            ("zero == 0 || a % zero == 0", Some(1)),
            ("a / zero", None),
            ("log2(zero)", None),
            ("huge * huge", None),
            ("unknown", None),
        ] {
            assert_eq!(Expression::literal(text).evaluate(&value_of), expected, "{text}");
        }
    }

    #[test]
    fn only_a_whole_name_is_replaced_by_its_value() {
        let expression = Expression::literal("lanes*planes <= lanes_2 + lanes");
        assert_eq!(expression.with_value("lanes", 8), "8*planes <= lanes_2 + 8");
    }

    #[test]
    fn a_mistake_is_named() {
        for (text, expected) in [
            ("", "a number or a name at its end"),
            ("2 width", "an operator before \"width\""),
            ("a = b", "an operator before \"= b\""),
            ("a × b", "an operator before \"× b\""),
            ("(a + 1", "`)` at its end"),
            ("1 < a < 5", "join comparisons"),
            ("0x10", "not a decimal number"),
            ("sqrt(a)", "not one of the functions"),
            ("min(a)", "takes 2"),
            (&"(".repeat(256), "a number or a name at its end"),
            (&"(".repeat(257), "at most 256 bytes"),
        ] {
            let error = text.parse::<Expression>().unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }
}
