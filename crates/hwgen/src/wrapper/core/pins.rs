//! Keeps track of which of a core's ports have been connected, and finds the ports that belong together.

use std::collections::HashMap;

use anyhow::{Context, Result};

use crate::assembly::Instance;
use crate::core_ports::Port;
use crate::wrapper::builder::Builder;

pub struct Pins<'a> {
    ports: &'a [Port],
    /// The signal for each input that has one, by the port's name.
    inputs: HashMap<&'a str, String>,
    /// Conditions under which the core has moved some data.
    pub progress: Vec<String>,
}

/// Ports whose names have the same start, such as `s_axis_tdata` and `s_axis_tvalid`.
#[derive(Clone)]
pub struct Bundle {
    prefix: String,
}

impl Bundle {
    pub fn new(prefix: &str) -> Self {
        Self { prefix: prefix.to_owned() }
    }

    pub fn name(&self) -> &str {
        self.prefix.trim_end_matches('_')
    }
}

impl<'a> Pins<'a> {
    pub fn new(ports: &'a [Port]) -> Self {
        Self { ports, inputs: HashMap::new(), progress: vec!["1'b0".to_owned()] }
    }

    /// Finds a port, whatever the case of its letters.
    pub fn find(&self, name: &str) -> Option<&'a Port> {
        self.ports.iter().find(|port| port.name.eq_ignore_ascii_case(name))
    }

    pub fn member(&self, bundle: &Bundle, member: &str) -> Option<&'a Port> {
        self.find(&format!("{}{member}", bundle.prefix))
    }

    /// The bundles that have this member, as an input or as an output.
    pub fn bundles(&self, member: &str, is_input: bool) -> Vec<Bundle> {
        let mut bundles = Vec::new();
        for port in self.ports.iter().filter(|port| port.is_input == is_input) {
            if let Some(prefix) = port.name.to_lowercase().strip_suffix(member) {
                bundles.push(Bundle::new(&port.name[..prefix.len()]));
            }
        }
        bundles
    }

    pub fn free_inputs(&self) -> Vec<&'a Port> {
        let is_free = |port: &&Port| port.is_input && !self.inputs.contains_key(port.name.as_str());
        self.ports.iter().filter(is_free).collect()
    }

    /// The wire that an output drives, if the core has that output.
    pub fn output(&self, bundle: &Bundle, member: &str) -> Option<String> {
        self.member(bundle, member).filter(|port| !port.is_input).map(wire)
    }

    pub fn required(&self, bundle: &Bundle, member: &str) -> Result<String> {
        self.output(bundle, member)
            .with_context(|| format!("it has no output {}{member}", bundle.prefix))
    }

    /// Connects an input to a signal of the same width.
    pub fn tie(&mut self, port: &'a Port, signal: &str) {
        self.inputs.insert(&port.name, signal.to_owned());
    }

    /// Connects an input to a value, which is cut or extended to fit.
    pub fn drive(&mut self, builder: &mut Builder, port: &'a Port, value: &str) {
        builder.wire(&wire(port), port.bits);
        builder.add(format!("assign {} = {}'({value});", wire(port), port.bits));
        self.tie(port, &wire(port));
    }

    /// As [`Self::drive`], if the bundle has that input.
    pub fn drive_member(
        &mut self,
        builder: &mut Builder,
        bundle: &Bundle,
        member: &str,
        value: &str,
    ) {
        if let Some(port) = self.member(bundle, member).filter(|port| port.is_input) {
            self.drive(builder, port, value);
        }
    }

    pub fn instantiate(self, builder: &mut Builder, instance: &Instance) {
        let mut connections = Vec::new();
        for port in self.ports {
            if !port.is_input {
                builder.wire(&wire(port), port.bits);
            }
            let signal = self.inputs.get(port.name.as_str()).cloned().unwrap_or(wire(port));
            connections.push(format!(".{}({signal})", port.name));
        }
        builder.add(format!(
            "{} core (\n    {}\n);",
            instance.heading(),
            connections.join(",\n    ")
        ));
    }
}

/// The name of the wire for a port.
pub fn wire(port: &Port) -> String {
    format!("pin_{}_", port.name)
}
