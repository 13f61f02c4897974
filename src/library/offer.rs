//! A kernel that a board offers, and the images that can run it.

use std::sync::Arc;

use almacl_compiler::abi::KernelKey;
use almacl_kernels::{Description, Kernel};
use bitstream_db::Served;

use crate::cpu::program;

pub struct Offer {
    pub kernel: Arc<Kernel>,
    /// The images that may run it, best first. It is empty if every image of the kernel is inexact
    /// and those are not allowed; then only the CPU can run it.
    pub candidates: Vec<Candidate>,
}

/// One image of a kernel.
#[derive(Clone, Copy, Debug)]
pub struct Candidate {
    /// The image's index in [`Selection::images`](super::Selection::images).
    pub image: usize,
    /// The kernel's index in that image's `kernels`.
    pub entry: usize,
    pub preference: Preference,
}

/// Orders candidates: the least is the best, and equal ones are equally good.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Preference {
    pub(super) is_inexact: bool,
    /// The database's place in the order of priority.
    pub(super) database: usize,
}

impl Offer {
    /// Why no image may run the kernel, if none may.
    pub fn why_no_image(&self) -> Option<String> {
        if !self.candidates.is_empty() {
            return None;
        }
        Some(format!(
            "every image of {} is inexact, and those are used only with the board option \
             allow-inexact=true and without protect=verify",
            self.kernel.description.name
        ))
    }
}

/// Whether an image's entry is for a compiled kernel. Its name is then a hash of the kernel's code, so it means
/// the same in every database.
pub fn is_compiled(served: &Served) -> bool {
    served.name.starts_with(KernelKey::NAME_PREFIX) && served.description.is_none()
}

/// The kernel that an image's entry stands for: the one that it describes, or else the registry's.
/// It is `None` if neither knows the kernel, and an error if the description is not valid.
pub fn kernel_of(served: &Served) -> Result<Option<Arc<Kernel>>, String> {
    let known = almacl_kernels::by_name(&served.name);
    let Some(entry) = &served.description else { return Ok(known.cloned()) };
    match (Kernel::from_entry(&served.name, entry), known) {
        (Ok(kernel), _) => {
            if let Some(program) = kernel.program() {
                program::check(&kernel.description, program)
                    .map_err(|why| format!("its reference is wrong: {why}"))?;
            }
            Ok(Some(Arc::new(kernel)))
        }
        // The kernel has been added to the registry since the image was published.
        (Err(_), Some(known)) if describes(entry, known) => Ok(Some(known.clone())),
        (Err(why), _) => Err(why),
    }
}

fn describes(entry: &serde_json::Value, kernel: &Kernel) -> bool {
    Description::parse_entry(entry).is_ok_and(|it| it.has_same_interface(&kernel.description))
}
