//! Gathers the RTL of a design's datapaths and cores, and says how each is instantiated.

use anyhow::{Context, Result};

use crate::core_ports::CorePorts;
use crate::design::Design;
use crate::sources::{self, Source};
use crate::user_sources::UserSources;
use crate::vhdl::Library;

pub struct Assembly {
    /// The cells, the template and the manifest's own sources, in the order for a tool to read them.
    pub sources: Vec<Source>,
    /// One for each datapath.
    pub instances: Vec<Instance>,
}

/// The module that a wrapper holds.
pub struct Instance {
    pub module: String,
    pub parameters: Vec<(String, i64)>,
    /// `None` for a datapath, whose ports are known.
    pub core: Option<CorePorts>,
}

impl Assembly {
    pub fn new(design: &Design) -> Result<Self> {
        let UserSources { mut verilog, vhdl } = UserSources::read(&design.manifest)?;
        let library = Library::read(&vhdl)?;
        if !vhdl.is_empty() {
            for entity in library.used_by(&verilog) {
                verilog.push(library.translate(&entity, &[], &entity)?);
            }
        }
        let mut instances = Vec::new();
        for (index, datapath) in design.datapaths.iter().enumerate() {
            let mut module = datapath.entry.module.clone();
            let mut parameters = datapath.parameters(design.width);
            if library.has(&module) {
                let translated = format!("{module}_kernel_{index}");
                verilog.push(library.translate(&module, &parameters, &translated)?);
                (module, parameters) = (translated, Vec::new());
            }
            instances.push(Instance { module, parameters, core: None });
        }

        let all = [sources::folder("cells"), sources::folder("template"), verilog].concat();
        let sources = sources::packages_first(all);
        for (instance, datapath) in instances.iter_mut().zip(&design.datapaths) {
            if datapath.entry.core.is_some() {
                let ports = CorePorts::find(&sources, &instance.module, &instance.parameters);
                instance.core =
                    Some(ports.with_context(|| format!("the kernel {}", datapath.entry.name))?);
            }
        }
        Ok(Self { sources, instances })
    }
}

impl Instance {
    /// The start of an instantiation: the module's name, with its parameters.
    pub fn heading(&self) -> String {
        let parameters = self.parameters.iter().map(|(name, value)| format!(".{name}({value})"));
        match parameters.collect::<Vec<_>>().join(", ") {
            list if list.is_empty() => self.module.clone(),
            list => format!("{} #({list})", self.module),
        }
    }
}
