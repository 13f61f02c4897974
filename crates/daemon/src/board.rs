//! One of the daemon's boards. This is the only file that knows that a board is a `Fabric`.

use std::collections::BTreeSet;
use std::sync::Arc;

use almacl::library::{Library, Selection};
use almacl::{Fabric, Tenant, TenantProgram};
use almacl_device::{BoardState, BuiltInKernels, CommandId, Device, Fault, Launch, MemoryId};
use almacl_kernels::{Kernel, Plan};
use almacl_protocol::MAX_PIECE;
use almacl_protocol::greeting::{BitstreamInfo, Welcome};
use almacl_protocol::status::{BoardStatus, UserStatus};
use bitstream_db::{BitstreamEntry, Digest};
use serde_json::{Value, json};

pub(crate) struct Board {
    fabric: Fabric,
}

/// What a board offers at one moment, in the form for a client and in the form for its session.
pub(crate) struct Description {
    pub welcome: Welcome,
    pub kernels: Vec<Arc<Kernel>>,
}

impl Board {
    pub(crate) fn start(fabric: Fabric) -> Result<Self, Fault> {
        fabric.isolate_users();
        fabric.start()?;
        Ok(Self { fabric })
    }

    pub(crate) fn device(&self) -> &dyn Device {
        &self.fabric
    }

    /// `boards` is the number of the daemon's boards. The first call may wait for the databases.
    pub(crate) fn describe(&self, boards: usize) -> Description {
        let mut kernels = Vec::new();
        let mut images = Vec::new();
        let descriptions = self.fabric.catalog().map(|catalog| {
            kernels = catalog.kernels().to_vec();
            for image in catalog.images() {
                let (name, version) = (image.name.clone(), image.version.to_string());
                images.push(BitstreamInfo { name, version, sha256: image.digest() });
            }
            kernels.iter().map(|kernel| kernel.description.to_entry()).collect()
        });
        let welcome = Welcome {
            boards,
            info: self.fabric.info().clone(),
            shell: self.fabric.board().shell.clone(),
            shell_build: self.fabric.board().shell_build.clone(),
            piece_size: self.fabric.best_piece().unwrap_or(MAX_PIECE),
            kernels: descriptions,
            images,
        };
        Description { welcome, kernels }
    }

    pub(crate) fn prefetch(&self, kernel: &Arc<Kernel>) {
        self.fabric.prefetch(kernel);
    }

    /// Prepares a launch. With `pins`, it may run only on the images that have those digests.
    pub(crate) fn admit(
        &self,
        kernel: Arc<Kernel>,
        plan: Plan<MemoryId>,
        pins: Option<&Arc<[Digest]>>,
    ) -> Result<Arc<dyn Launch>, Fault> {
        match pins {
            Some(pins) => self.fabric.admit_pinned(kernel, plan, pins.clone()),
            None => self.fabric.admit(kernel, plan),
        }
    }

    pub(crate) fn add_program(&self, tenant: Arc<Tenant>) -> TenantProgram {
        self.fabric.add_program(tenant)
    }

    /// The images that the board would get from `library`. It may wait for the databases.
    pub(crate) fn select(&self, library: &Library) -> Result<Selection, Fault> {
        self.fabric.select(library)
    }

    /// Runs launches on these images from now on, and logs how they differ from those before.
    pub(crate) fn adopt(&self, selection: Selection) {
        let after = releases(selection.images());
        let Some(previous) = self.fabric.replace_selection(selection) else { return };
        let before = releases(previous.images());
        let number = self.fabric.number();
        for release in before.difference(&after) {
            log::info!("board {number} no longer has {release}");
        }
        for release in after.difference(&before) {
            log::info!("board {number} now has {release}");
        }
    }

    /// Fails a command as soon as it can be stopped. It takes effect at the device's next `advance`.
    pub(crate) fn cancel(&self, command: CommandId, why: Fault) {
        self.fabric.cancel(command, why);
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.state().is_some_and(|state| state.queued == 0)
    }

    pub(crate) fn status(&self, users: Vec<UserStatus>) -> BoardStatus {
        let sensors = self.fabric.sensors();
        BoardStatus {
            name: self.fabric.info().name.clone(),
            shell: self.fabric.board().shell.clone(),
            memory_size: self.fabric.info().memory_size,
            celsius: sensors.celsius,
            watts: sensors.watts,
            state: self.state(),
            users,
        }
    }

    /// The board's entry on the page `/inventory`.
    pub(crate) fn inventory(&self) -> Value {
        let mut entry = summarize_board(&self.fabric);
        let Description { welcome, kernels } = self.describe(0);
        if let Err(fault) = welcome.kernels {
            entry["error"] = fault.message.into();
        } else {
            let image =
                |image: &BitstreamInfo| json!({ "name": image.name, "version": image.version });
            entry["kernels"] = kernels.iter().map(|it| it.description.name.as_str()).collect();
            entry["images"] = welcome.images.iter().map(image).collect();
        }
        entry
    }

    fn state(&self) -> Option<BoardState> {
        self.fabric.state()
    }
}

/// The name and the version of each image.
fn releases(images: &[BitstreamEntry]) -> BTreeSet<String> {
    images.iter().map(|image| format!("{} {}", image.name, image.version)).collect()
}

/// What a board is, as `almacl boards --json` and the page `/inventory` give it.
pub fn summarize_board(fabric: &Fabric) -> Value {
    let board = fabric.board();
    let sensors = fabric.sensors();
    json!({
        "index": fabric.number(),
        "name": board.name,
        "card": fabric.card(),
        "shell": board.shell,
        "shell_build": board.shell_build,
        "regions": board.regions,
        "memory": fabric.info().memory_size,
        "load_keeps_memory": board.load_keeps_memory,
        "celsius": sensors.celsius,
        "watts": sensors.watts,
    })
}
