//! The code of one kernel for each kind of gang, generated when it is first needed.

use super::plan::{self, WIDTHS};
use super::variant::Variant;
use crate::ir::Kernel;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};

type Slot = OnceLock<Result<Variant, String>>;

pub struct Variants {
    kernel: Arc<Kernel>,
    scalar: Slot,
    /// By dimension, and by index in `WIDTHS`.
    wide: [[Slot; WIDTHS.len()]; 3],
}

impl Variants {
    /// The kernel must have passed the verifier.
    pub fn new(kernel: Arc<Kernel>) -> Variants {
        Variants { kernel, scalar: Slot::new(), wide: Default::default() }
    }

    /// The code for a work-group size, or the reason why there is none.
    pub fn get(&self, local_size: [u64; 3]) -> Result<&Variant, &str> {
        let widest = plan::widest_gang(local_size);
        let slot = match WIDTHS.iter().position(|&lanes| lanes == widest.lanes) {
            Some(index) => &self.wide[widest.dimension][index],
            None => &self.scalar,
        };
        let variant = slot.get_or_init(|| {
            // Cranelift reports some of its limits by panicking.
            let compile = AssertUnwindSafe(|| Variant::compile(&self.kernel, widest));
            catch_unwind(compile).unwrap_or_else(|_| Err("the code generator failed".to_owned()))
        });
        variant.as_ref().map_err(String::as_str)
    }
}
