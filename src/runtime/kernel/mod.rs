//! Kernel objects: a board's built-in kernel, or one that companions have compiled.

mod built_in;
mod compiled;

use std::sync::Arc;

pub use built_in::{BuiltIn, Setting};
pub use compiled::Compiled;
use opencl_sys as cl;

use super::handle::{self, Handle};
use super::{Program, Queue, Result, Task, ensure};
use crate::companion::Range;

pub struct Kernel {
    handle: Handle,
    pub body: Body,
    pub program: Arc<Program>,
    /// The name that it was created by.
    pub name: String,
}

#[cfg_attr(feature = "shuttle", expect(clippy::large_enum_variant, reason = "its locks are large"))]
pub enum Body {
    BuiltIn(BuiltIn),
    Compiled(Compiled),
}

impl Kernel {
    pub fn new(program: Arc<Program>, name: &str) -> Result<Arc<Self>> {
        let body = match program.built_in(name)? {
            Some(kernel) => Body::BuiltIn(BuiltIn::new(name, kernel)),
            None => Body::Compiled(Compiled::new(&program, name)?),
        };
        Ok(Arc::new(Self { handle: Handle::default(), body, program, name: name.to_owned() }))
    }

    pub fn duplicate(&self) -> Result<Arc<Self>> {
        let copy = Self::new(self.program.clone(), &self.name)?;
        match (&copy.body, &self.body) {
            (Body::BuiltIn(copy), Body::BuiltIn(original)) => copy.copy_settings(original),
            (Body::Compiled(copy), Body::Compiled(original)) => copy.copy_settings(original)?,
            _ => unreachable!("both come from one program"),
        }
        Ok(copy)
    }

    pub fn built_in(&self) -> Option<&BuiltIn> {
        match &self.body {
            Body::BuiltIn(kernel) => Some(kernel),
            Body::Compiled(_) => None,
        }
    }

    /// A launch with the arguments as they are now. A built-in kernel has no use for a local size.
    pub fn launch(&self, queue: &Queue, range: Range) -> Result<Task> {
        queue.context.check_same(&self.program.context, "the kernel")?;
        let index = self.program.index_of(queue.device()).ok();
        ensure!(
            index.is_some(),
            cl::CL_INVALID_PROGRAM_EXECUTABLE,
            "the kernel's program was not created for the queue's device"
        );
        match &self.body {
            Body::BuiltIn(kernel) => kernel.launch(queue, range.global, range.offset),
            Body::Compiled(kernel) => kernel.launch(queue, (&self.name, index.unwrap_or(0)), range),
        }
    }
}

handle::object!(Kernel, "kernel", cl::CL_INVALID_KERNEL, |it| Some(it.program.context.clone()));
