//! Finds the definitions of functions and variables across modules.

use super::error::{Error, Result};
use super::instruction::Id;
use super::module::Module;
use rustc_hash::{FxHashMap, FxHashSet};
use spirv::LinkageType;

/// An id in one of the modules.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Symbol {
    pub module: usize,
    pub id: Id,
}

pub struct Linker<'m> {
    pub modules: Vec<Module<'m>>,
    exports: FxHashMap<String, (Symbol, LinkageType)>,
}

impl<'m> Linker<'m> {
    /// Fails if a name is defined twice.
    pub fn new(modules: Vec<Module<'m>>) -> Result<Linker<'m>> {
        let defined_twice =
            |name: &str| Error::new(format!("`{}` is defined more than once", name.escape_debug()));
        let mut exports = FxHashMap::default();
        let mut kernels = FxHashSet::default();
        for (index, module) in modules.iter().enumerate() {
            if let Some(entry) =
                module.entry_points.iter().find(|entry| !kernels.insert(&entry.name))
            {
                return Err(defined_twice(&entry.name));
            }
            for &id in module.functions.keys().chain(module.globals.keys()) {
                let Some((name, kind @ (LinkageType::Export | LinkageType::LinkOnceODR))) =
                    module.linkage(id)
                else {
                    continue;
                };
                match exports.get(&name) {
                    Some((_, LinkageType::Export)) if kind == LinkageType::Export => {
                        return Err(defined_twice(&name));
                    }
                    Some((_, LinkageType::Export)) => {}
                    _ => {
                        exports.insert(name, (Symbol { module: index, id }, kind));
                    }
                }
            }
        }
        Ok(Linker { modules, exports })
    }

    /// The definition of something that a module only declares.
    pub fn resolve(&self, declaration: Symbol) -> Result<Symbol> {
        let module = &self.modules[declaration.module];
        let name = module
            .linkage(declaration.id)
            .map_or_else(|| module.name(declaration.id).to_owned(), |(name, _)| name);
        match self.exports.get(&name) {
            Some(&(definition, _)) => Ok(definition),
            None => Err(Error::new(format!("`{}` is used but not defined", name.escape_debug()))),
        }
    }
}
