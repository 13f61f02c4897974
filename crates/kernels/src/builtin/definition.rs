//! What a built-in kernel's file uses to define it.

use std::sync::Arc;

use serde_json::Number;

use crate::description::{Argument, Description, Shape};
use crate::expression::Expression;
use crate::kernel::{Family, Implementation, Kernel};
use crate::rules::{Derived, Example, Rules, Split};
use crate::slice::CpuFunction;

/// A built-in kernel whose CPU implementation is written in Rust.
pub(super) type Definition = DefinitionOf<CpuFunction>;

/// A built-in kernel. The fields are those of [`Description`], and the CPU implementation.
pub(crate) struct DefinitionOf<Code> {
    pub id: u64,
    pub name: &'static str,
    pub summary: &'static str,
    pub keywords: &'static [&'static str],
    pub shape: Shape,
    pub arguments: Vec<Argument>,
    pub rules: Rules,
    pub cpu: Code,
}

pub(crate) fn family<Code: Into<Implementation>>(
    name: &'static str,
    definitions: impl IntoIterator<Item = DefinitionOf<Code>>,
) -> Family {
    let kernels = definitions.into_iter().map(|definition| Arc::new(definition.into_kernel()));
    Family { name, kernels: kernels.collect() }
}

impl<Code: Into<Implementation>> DefinitionOf<Code> {
    fn into_kernel(mut self) -> Kernel {
        for example in &mut self.rules.examples {
            let scalars = self.arguments.iter().filter(|argument| argument.access().is_none());
            let names = scalars.map(|argument| argument.name.clone());
            example.scalars =
                names.zip(std::mem::take(&mut example.scalars).into_values()).collect();
        }
        let description = Description {
            name: self.name.to_owned(),
            id: self.id,
            summary: self.summary.to_owned(),
            keywords: self.keywords.iter().map(|&keyword| keyword.to_owned()).collect(),
            shape: self.shape,
            arguments: self.arguments,
            rules: self.rules,
        };
        Kernel { description, cpu: Some(self.cpu.into()) }
    }
}

/// These methods take expressions that are written in almacl's own source, and panic if one is wrong.
impl Rules {
    pub fn split(self, along: &str, step: u32) -> Self {
        Self { split: Some(Split { along: Expression::literal(along), step }), ..self }
    }

    pub fn require(mut self, condition: &str) -> Self {
        self.requires.push(Expression::literal(condition));
        self
    }

    pub fn derive(mut self, name: &str, value: &str) -> Self {
        self.derived.push(Derived { name: name.to_owned(), value: Expression::literal(value) });
        self
    }

    pub fn work(self, work: &str) -> Self {
        Self { work: Some(Expression::literal(work)), ..self }
    }

    /// Adds an example, with the value of each scalar argument in order. They are listed by their places
    /// until [`family`] gives them their names.
    pub fn example(mut self, size: [u32; 3], scalars: &[f64]) -> Self {
        let mut example = Example { size, scalars: Default::default() };
        for (place, &value) in scalars.iter().enumerate() {
            let fraction = Number::from_f64(value).filter(|_| value.fract() != 0.0);
            example
                .scalars
                .insert(format!("{place:02}"), fraction.unwrap_or((value as i64).into()));
        }
        self.examples.push(example);
        self
    }
}

/// Makes a [`CpuFunction`] that runs `$run` with the widest vector instructions that the processor has.
///
/// Only inlined code is compiled for those instructions, so `$run` and every function in its loops must
/// be `#[inline(always)]`. arm64 needs no variants, since it always has NEON.
macro_rules! vectorised {
    ($run:expr) => {{
        #[multiversion::multiversion(targets(
            "x86_64+avx512f+avx512bw+avx512dq+avx512vl",
            "x86_64+avx2"
        ))]
        fn widest(slice: &crate::Slice, outputs: &mut [&mut [u8]]) {
            $run(slice, outputs)
        }
        widest
    }};
}

pub(super) use vectorised;
