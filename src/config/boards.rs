//! From the list of boards that the user names to those that are there.

use std::sync::Arc;

use crate::boards::{Spec, SpecError, discovery};
use crate::fabric::Fabric;
use crate::library::Library;

/// The runtime keeps a bit for each device of a context.
const MAX_BOARDS: usize = 32;

#[derive(Default)]
pub struct OpenBoards {
    pub fabrics: Vec<Fabric>,
    /// A sentence for each board that is absent or broken.
    pub left_out: Vec<String>,
}

impl OpenBoards {
    pub(super) fn open(specs: &[Spec], library: &Arc<Library>) -> Result<Self, String> {
        let mut boards = Self::default();
        for spec in specs {
            let mut named = vec![spec.clone()];
            if spec.kind == Spec::auto().kind {
                let found =
                    discovery::identified().into_iter().filter(|found| !boards.has(&found.card));
                named = found
                    .filter_map(|found| {
                        Some(found.line.parse::<Spec>().ok()?.with_options_of(spec))
                    })
                    .collect();
            }
            named.iter().try_for_each(|spec| boards.add(spec, library))?;
        }
        Ok(boards)
    }

    pub fn has(&self, card: &str) -> bool {
        self.fabrics.iter().any(|fabric| fabric.card() == Some(card))
    }

    fn add(&mut self, spec: &Spec, library: &Arc<Library>) -> Result<(), String> {
        let why = match Fabric::open(spec, self.fabrics.len(), library) {
            Ok(fabric) if fabric.card().is_some_and(|card| self.has(card)) => {
                "it is named twice".to_owned()
            }
            Ok(_) if self.fabrics.len() == MAX_BOARDS => {
                return Err(format!("there can be at most {MAX_BOARDS} boards"));
            }
            Ok(fabric) => {
                self.fabrics.push(fabric);
                return Ok(());
            }
            Err(SpecError::Unavailable(why)) => why,
            Err(error) => return Err(error.to_string()),
        };
        self.left_out.push(format!("the board {spec} is left out: {why}"));
        Ok(())
    }
}
