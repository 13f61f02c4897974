//! The kernels that a daemon's board offers to this program, which a lock file may narrow.
//!
//! A client cannot make the daemon load an image that the daemon has not chosen. So a lock file holds for a
//! kernel only if the daemon has the pinned images of it. Any other kernel is withheld.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use almacl_compiler::abi::KernelKey;
use almacl_compiler::ir;
use almacl_device::{Fault, FaultKind};
use almacl_kernels::{Description, Kernel};
use almacl_protocol::greeting::{BitstreamInfo, Welcome};
use bitstream_db::{Digest, Served};
use serde_json::Value;

use crate::library::{Lock, Pin, Target, kernel_of};

pub(super) struct Offers {
    /// The daemon's address, for messages.
    daemon: String,
    kernels: Result<Vec<Arc<Kernel>>, Fault>,
    /// The daemon's kernels that the lock file rules out, each with the reason.
    withheld: Vec<(Arc<Kernel>, String)>,
    /// For each pinned image that the daemon does not have, a sentence that says so.
    pub broken_pins: BTreeSet<String>,
    /// The pinned images that the daemon has, if there is a lock file.
    pub pins: Option<Vec<Digest>>,
    /// For each kernel that the lock file lists: its pinned images, or why the daemon lacks one.
    pins_by_kernel: HashMap<String, Result<Vec<Digest>, String>>,
}

/// The daemon's board, for a choice among images.
pub(super) fn target_of(welcome: &Welcome) -> Target {
    Target {
        shell: welcome.shell.clone(),
        shell_build: welcome.shell_build.clone(),
        regions: welcome.info.compute_units as usize,
        allow_inexact: false,
    }
}

impl Offers {
    pub(super) fn new(welcome: &Welcome, daemon: String, lock: Option<&Lock>) -> Self {
        let kernels = welcome.kernels.clone();
        let mut offers = Self {
            daemon,
            kernels: kernels.map(|all| all.into_iter().filter_map(kernel_from).collect()),
            withheld: Vec::new(),
            broken_pins: BTreeSet::new(),
            pins: None,
            pins_by_kernel: HashMap::new(),
        };
        if let Some(lock) = lock {
            offers.apply(lock, welcome);
        }
        offers
    }

    pub(super) fn list(&self) -> Result<&[Arc<Kernel>], Fault> {
        self.kernels.as_deref().map_err(Fault::clone)
    }

    pub(super) fn find(&self, name: &str) -> Result<Arc<Kernel>, Fault> {
        let answers = |kernel: &Kernel| kernel.description.answers_to(name);
        if let Some(kernel) = self.list()?.iter().find(|kernel| answers(kernel)) {
            return Ok(kernel.clone());
        }
        let why = match self.withheld.iter().find(|(kernel, _)| answers(kernel)) {
            Some((_, why)) => format!("{name} is not on offer: {why}"),
            None => format!(
                "the daemon at {} offers no kernel named {name:?}; `almacl kernels` lists them",
                self.daemon
            ),
        };
        Err(Fault::new(FaultKind::NoBitstream, why))
    }

    /// Refuses a kernel that is not on offer. Another device may have a different one of the same name.
    pub(super) fn check(&self, kernel: &Kernel) -> Result<(), Fault> {
        if self.list()?.iter().any(|own| own.is_same_as(kernel)) {
            return Ok(());
        }
        let name = &kernel.description.name;
        self.find(name)?;
        let why = format!("the daemon at {} has a different kernel named {name}", self.daemon);
        Err(Fault::new(FaultKind::NoBitstream, why))
    }

    /// The published images that a compiled kernel may use, if there is a lock file.
    pub(super) fn pins_of(&self, code: &ir::Kernel) -> Result<Option<Vec<Digest>>, Fault> {
        if self.pins.is_none() {
            return Ok(None);
        }
        let pins = self.pins_by_kernel.get(&KernelKey::of(code).name()).cloned();
        let pins = pins.unwrap_or(Ok(Vec::new()));
        pins.map(Some).map_err(|why| Fault::new(FaultKind::NoBitstream, why))
    }

    fn apply(&mut self, lock: &Lock, welcome: &Welcome) {
        let target = target_of(welcome);
        let mut held = Vec::new();
        let mut broken = Vec::new();
        for pin in lock.pins.iter().filter(|pin| pin.is_for(&target)) {
            if welcome.images.iter().any(|image| image.sha256 == pin.sha256) {
                held.push(pin);
            } else {
                broken.push((pin, self.explain_broken_pin(lock, pin, &welcome.images)));
            }
        }
        if let Ok(kernels) = &mut self.kernels {
            for kernel in std::mem::take(kernels) {
                let name = &kernel.description.name;
                if let Some((_, why)) = broken.iter().find(|(pin, _)| pin.kernels.contains(name)) {
                    self.withheld.push((kernel, why.clone()));
                } else if held.iter().any(|pin| pin.kernels.contains(name)) {
                    kernels.push(kernel);
                } else {
                    let why = format!("{} pins no image of it for this board", lock.path.display());
                    self.withheld.push((kernel, why));
                }
            }
        }
        for pin in &held {
            for name in &pin.kernels {
                if let Ok(pins) = self.pins_by_kernel.entry(name.clone()).or_insert(Ok(Vec::new()))
                {
                    pins.push(pin.sha256);
                }
            }
        }
        for (pin, why) in &broken {
            self.pins_by_kernel.extend(pin.kernels.iter().map(|it| (it.clone(), Err(why.clone()))));
        }
        self.broken_pins = broken.into_iter().map(|(_, why)| why).collect();
        self.pins = Some(held.iter().map(|pin| pin.sha256).collect());
    }

    fn explain_broken_pin(&self, lock: &Lock, pin: &Pin, images: &[BitstreamInfo]) -> String {
        let found = match images.iter().find(|image| image.name == pin.name) {
            None => "has no image of that name".to_owned(),
            Some(image) if image.version == pin.version.to_string() => {
                "has other files under that version".to_owned()
            }
            Some(image) => format!("has version {}", image.version.escape_debug()),
        };
        format!(
            "{} pins {} {}, but the daemon at {} {found}",
            lock.path.display(),
            pin.name.escape_debug(),
            pin.version,
            self.daemon
        )
    }
}

/// The registry's kernel if the daemon's is the same, and otherwise the one that the daemon describes. It
/// is `None` if this release cannot take that description.
pub(super) fn kernel_from(description: Value) -> Option<Arc<Kernel>> {
    let mut served = Served::new(description["name"].as_str()?);
    if let Some(known) = almacl_kernels::by_name(&served.name)
        && let Ok(description) = Description::parse_entry(&description)
        && known.is_same_as(&Kernel { description, cpu: None })
    {
        return Some(known.clone());
    }
    served.description = Some(description);
    kernel_of(&served).ok().flatten()
}
