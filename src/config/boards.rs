//! Opens the boards that the user has named, and says why any is left out.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use almacl_device::Device;

use super::error::ConfigError;
use super::layers::{Setting, layered};
use super::stored::Boards;
use crate::boards::{Spec, SpecError, discovery};
use crate::client::Client;
use crate::companion::Companion;
use crate::fabric::Fabric;
use crate::library::Library;

/// The limit comes from the runtime, which keeps one bit for each device of a context.
const MAX_BOARDS: usize = 32;

#[derive(Default)]
pub struct OpenBoards {
    pub fabrics: Vec<Fabric>,
    /// The boards that daemons serve.
    pub shared: Vec<Client>,
    /// The devices of other OpenCL drivers. Unlike boards, they are not numbered.
    pub companions: Vec<Companion>,
    /// A sentence for each board that is absent or broken.
    pub left_out: Vec<String>,
}

/// The boards that `ALMACL_BOARDS` names, or else the config file. Each entry of a list in the file is
/// one board, so it may contain spaces.
pub(super) fn named(
    file: &Path,
    stored: Option<Boards>,
) -> Result<Option<Setting<Vec<Spec>>>, ConfigError> {
    let (line, mut list) = match stored {
        Some(Boards::List(list)) => (None, list),
        Some(Boards::Line(line)) => (Some(line), Vec::new()),
        None => (None, Vec::new()),
    };
    list.retain(|entry| !entry.trim().is_empty());
    let mut named = match layered("ALMACL_BOARDS", file, "boards", line)? {
        Some(line) => line.parse(Spec::parse_list)?,
        None if list.is_empty() => return Ok(None),
        None => Setting::from_file(file, "boards", list)
            .parse(|list| list.iter().map(|entry| entry.parse()).collect())?,
    };
    let mut specs = std::mem::take(&mut named.value);
    for spec in &mut specs {
        spec.resolve_paths(|path| named.resolve(path));
    }
    named.value = specs;
    Ok(Some(named))
}

impl OpenBoards {
    pub(super) fn open(
        specs: &[Spec],
        library: &Arc<Library>,
        vendors: &Path,
    ) -> Result<Self, String> {
        let mut boards = Self::default();
        for spec in specs {
            if spec.kind != Spec::auto().kind {
                boards.add(spec, library, vendors)?;
                continue;
            }
            for found in discovery::identified() {
                if !boards.has(&found.card)
                    && let Ok(card) = found.line.parse::<Spec>()
                {
                    boards.add(&card.with_options_of(spec), library, vendors)?;
                }
            }
        }
        Ok(boards)
    }

    /// Whether this card is among the boards.
    pub fn has(&self, card: &str) -> bool {
        self.fabrics.iter().any(|fabric| fabric.card() == Some(card))
    }

    pub fn count(&self) -> usize {
        self.fabrics.len() + self.shared.len()
    }

    /// Returns the companions, and the boards in the order in which they were named.
    pub fn into_devices(self) -> (Vec<Companion>, Vec<Arc<dyn Device>>) {
        let fabrics =
            self.fabrics.into_iter().map(|it| (it.number(), Arc::new(it) as Arc<dyn Device>));
        let shared = self.shared.into_iter().map(|it| (it.number(), Arc::new(it) as _));
        (self.companions, BTreeMap::from_iter(fabrics.chain(shared)).into_values().collect())
    }

    fn add(&mut self, spec: &Spec, library: &Arc<Library>, vendors: &Path) -> Result<(), String> {
        let opened = match spec.kind.as_str() {
            Client::KIND => {
                Client::open(spec, self.count(), library).map(|clients| self.shared.extend(clients))
            }
            Companion::KIND => {
                Companion::open(spec, vendors).map(|devices| self.companions.extend(devices))
            }
            _ => Fabric::open(spec, self.count(), library).and_then(|fabric| {
                if fabric.card().is_some_and(|card| self.has(card)) {
                    return Err(SpecError::Unavailable("it is named twice".to_owned()));
                }
                self.fabrics.push(fabric);
                Ok(())
            }),
        };
        match opened {
            Ok(()) if self.count() + self.companions.len() > MAX_BOARDS => {
                return Err(format!("there can be at most {MAX_BOARDS} boards"));
            }
            Ok(()) => {}
            Err(SpecError::Unavailable(why)) => {
                self.left_out.push(format!("the board {spec} is left out: {why}"))
            }
            Err(error) => return Err(error.to_string()),
        }
        Ok(())
    }
}
