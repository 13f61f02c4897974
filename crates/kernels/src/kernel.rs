//! A kernel: its description, and its implementation for the CPU.

use std::sync::Arc;

use crate::description::Description;
use crate::program::Program;
use crate::slice::CpuFunction;

#[derive(Debug)]
pub struct Kernel {
    pub description: Description,
    /// `None` for a kernel that a database describes with no program, which runs only on a board.
    pub cpu: Option<Implementation>,
}

#[derive(Debug)]
pub enum Implementation {
    Function(CpuFunction),
    /// The compiler can also make hardware of it.
    Program(Box<Program>),
}

impl From<CpuFunction> for Implementation {
    fn from(function: CpuFunction) -> Self {
        Self::Function(function)
    }
}

impl From<Program> for Implementation {
    fn from(program: Program) -> Self {
        Self::Program(Box::new(program))
    }
}

impl Kernel {
    pub fn function(&self) -> Option<CpuFunction> {
        match self.cpu {
            Some(Implementation::Function(function)) => Some(function),
            _ => None,
        }
    }

    pub fn program(&self) -> Option<&Program> {
        match &self.cpu {
            Some(Implementation::Program(program)) => Some(program),
            _ => None,
        }
    }

    /// Whether the two are the same kernel, even if their documentation differs.
    pub fn is_same_as(&self, other: &Self) -> bool {
        std::ptr::eq(self, other) || self.description.has_same_interface(&other.description)
    }
}

/// The kernels of one source file, or of one bundle. By default, `almacl build` makes an image of each.
pub struct Family {
    pub name: &'static str,
    pub kernels: Vec<Arc<Kernel>>,
}
