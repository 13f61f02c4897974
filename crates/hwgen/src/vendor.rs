//! Runs a vendor's tool flow, to turn an image that has passed in simulation into one for a card.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use almacl::boards::rtl::CLOCK_MHZ;
use anyhow::{Context, Result, ensure};
use bitstream_db::formats::xclbin::Xclbin;
use bitstream_db::{
    ANY_SHELL_BUILD, About, BitstreamEntry, Digest, MAX_IMAGE_SIZE, RegionFiles, files,
};

use crate::flow::{self, Flow, FlowFiles};
use crate::image_file::BitstreamFile;
use crate::litex;
use crate::manifest::Area;
use crate::progress::{OnProgress, Progress};
use crate::project::Project;
use crate::sources::{self, SHELL_FOLDER, Source};
use crate::verilator::digest;

const LOG: &str = "build.log";
/// How many of the log's last lines an error shows.
const LOG_TAIL_LINES: usize = 10;
/// The file that holds the hash of the sources from which a folder's products were built.
const STAMP: &str = "built-from.txt";
/// The file in which a flow gives the clock in MHz, if its tools choose that.
const CHOSEN_CLOCK: &str = "clock-mhz.txt";

/// A flow, and the folder in which its tools work. Each image gets a subfolder there.
pub struct VendorBuild {
    flow: &'static Flow,
    folder: PathBuf,
    /// The number of accelerators in each image, for a flow that takes it.
    instances: u8,
}

impl VendorBuild {
    pub fn new(flow: &'static Flow, folder: PathBuf, instances: u8) -> Self {
        Self { flow, folder, instances }
    }

    /// What each accelerator may take.
    pub(crate) fn flow(&self) -> &Flow {
        self.flow
    }

    pub(crate) fn region(&self) -> Area {
        self.flow.area_for(self.instances)
    }

    /// If the flow has built a static shell, the instructions for putting it on a card.
    pub fn shell_instructions(&self) -> Option<String> {
        Some(format!(
            "Program the card with {}, and name it as the board\n  \
             xdma,shell={},build={},memory=16GiB,regions=2,interrupts=true",
            self.folder.join(SHELL_FOLDER).join("shell.bit").display(),
            self.flow.region.shell,
            self.shell_build()?
        ))
    }

    /// Writes an image's project into its subfolder, and returns a hash of all its sources.
    pub(crate) fn emit(&self, project: &Project) -> Result<Digest> {
        let flow = self.flow;
        let folder = self.folder.join(project.name());
        let FlowFiles { mut modules, mut others } = FlowFiles::of(flow.folder);
        let window_size = project.window_size();
        for source in modules.iter_mut().chain(&mut others) {
            source.text = source
                .text
                .replace("@WINDOW_SIZE@", &format!("{window_size:#x}"))
                .replace("@WINDOW_BITS@", &window_size.ilog2().to_string())
                .replace("@CLOCK_MHZ@", &flow.region.clock_mhz.to_string());
        }
        if !flow.has_own_shell() {
            modules.splice(..0, flow::guard_modules());
        }
        let settings = format!(
            "SHELL_NAME={}\nCLOCK_MHZ={}\nINSTANCES={}\n",
            flow.region.shell, flow.region.clock_mhz, self.instances
        );
        others.push(match flow.litex_shell() {
            Some(shell) => litex::board_settings(shell),
            None => Source::new("settings.sh", settings),
        });
        project.emit(&folder, &modules)?;
        sources::write(&folder, &others)?;
        fs::set_permissions(folder.join("build.sh"), Permissions::from_mode(0o755))?;

        // A shell that has been built may be on cards by now, so its sources are never replaced.
        let shell_folder = self.folder.join(SHELL_FOLDER);
        if flow.has_own_shell() && !shell_folder.join("shell.dcp").exists() {
            let shell = FlowFiles::of(&format!("{}-shell", flow.folder));
            sources::write_with_list(&shell_folder, &[sources::shell(), shell.modules].concat())?;
            sources::write(&shell_folder, &shell.others)?;
        }
        Ok(digest(&(project.image_id(), modules, others)))
    }

    /// Builds the card's image. The tools do not run again if their products are up to date.
    pub(crate) fn build(
        &self,
        project: &Project,
        simulated: BitstreamEntry<Vec<u8>>,
        on_progress: OnProgress,
    ) -> Result<BitstreamEntry<Vec<u8>>> {
        let folder = self.folder.join(project.name());
        let sources_digest = self.emit(project)?;
        // The first run may build the shell, so the stamp is computed again after it.
        let stamp = || format!("{sources_digest} {}\n", self.shell_build().unwrap_or_default());
        let has_products = self.flow.products.iter().all(|name| folder.join(name).is_file());
        if !has_products || fs::read_to_string(folder.join(STAMP)).ok() != Some(stamp()) {
            on_progress(project.name(), Progress::RunningVendorTools { log: &folder.join(LOG) });
            self.run_tools(&folder)?;
            files::replace(&folder.join(STAMP), stamp().as_bytes())?;
        }

        let mut products = Vec::new();
        for name in self.flow.products {
            let mut file = BitstreamFile::read(&folder.join(name))?;
            if folder.join("overlay.dts").exists() {
                file.add_overlay(&folder.join("image.dtbo"))?;
            }
            self.check_product(&file).with_context(|| file.name.clone())?;
            products.push(file);
        }
        let mut image = self.card_image(simulated, products, self.clock_mhz(&folder)?);
        if self.flow.litex_shell().is_some() {
            litex::describe(&mut image, &folder)?;
        }
        Ok(image)
    }

    /// The clock at which an image runs: its shell's, unless the tools have chosen a faster one.
    fn clock_mhz(&self, folder: &Path) -> Result<u32> {
        let path = folder.join(CHOSEN_CLOCK);
        if !path.exists() {
            return Ok(self.flow.region.clock_mhz);
        }
        let text = fs::read_to_string(&path)?;
        text.trim().parse().with_context(|| format!("{} holds no number", path.display()))
    }

    /// Replaces the simulated image's file by the products, and scales its speeds to the card's clock.
    fn card_image(
        &self,
        mut image: BitstreamEntry<Vec<u8>>,
        products: Vec<BitstreamFile>,
        clock_mhz: u32,
    ) -> BitstreamEntry<Vec<u8>> {
        let header = &products[0].header;
        let shell_build = self.shell_build().or(header.shell_build.clone());
        image.shell_build = shell_build.unwrap_or(ANY_SHELL_BUILD.to_owned());
        image.about.part = header.part.clone();
        image.about.notes = Some(format!("Its speed is simulated, at {clock_mhz} MHz."));
        image.about.properties.insert("format".to_owned(), header.format.to_owned());
        image.about.properties.insert(About::CLOCK_MHZ.to_owned(), clock_mhz.to_string());
        for kernel in &mut image.kernels {
            if let Some(speed) = &mut kernel.items_per_second {
                *speed = *speed * u64::from(clock_mhz) / u64::from(CLOCK_MHZ);
            }
        }
        image.bitstream = RegionFiles::Regions(
            products.into_iter().map(|file| file.content).enumerate().collect(),
        );
        image
    }

    /// The build id of the static shell, if the flow has one and has built it: a hash of its checkpoint.
    fn shell_build(&self) -> Option<String> {
        if !self.flow.has_own_shell() {
            return None;
        }
        let path = self.folder.join(SHELL_FOLDER).join("shell.dcp");
        let checkpoint = files::read_whole(&path, MAX_IMAGE_SIZE).ok()?;
        Some(format!("{:.16}", Digest::of(&checkpoint)))
    }

    fn run_tools(&self, folder: &Path) -> Result<()> {
        let status = self
            .run_script(folder)
            .with_context(|| format!("cannot run build.sh in {}", folder.display()))?;
        let log = String::from_utf8_lossy(&fs::read(folder.join(LOG))?).into_owned();
        let lines: Vec<_> = log.lines().collect();
        ensure!(
            status.success(),
            "the vendor's tools failed, and {} ends with:\n{}",
            folder.join(LOG).display(),
            lines[lines.len().saturating_sub(LOG_TAIL_LINES)..].join("\n")
        );
        Ok(())
    }

    fn run_script(&self, folder: &Path) -> Result<ExitStatus> {
        // A tool can succeed without writing its product, and an old one must not pass for the new.
        for name in self.flow.products.iter().chain(&[STAMP]) {
            let stale = folder.join(name);
            if stale.exists() {
                fs::remove_file(stale)?;
            }
        }
        let log = File::create(folder.join(LOG))?;
        let mut command = Command::new("bash");
        if self.flow.litex_shell().is_some() {
            command.env(litex::TOOLS_VARIABLE, litex::installed_tools()?);
        }
        Ok(command
            .arg("build.sh")
            .current_dir(folder)
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .status()?)
    }

    fn check_product(&self, file: &BitstreamFile) -> Result<()> {
        ensure!(file.header.format != "raw", "it is not an image");
        if let Some(found) = &file.header.shell {
            let expected = self.flow.region.shell;
            ensure!(found == expected, "expected the shell {expected} but found {found}");
        }
        if self.flow.takes_instances() {
            let instances = Xclbin::parse(&file.content)?.instances;
            let connected = instances.iter().filter(|instance| !instance.banks.is_empty()).count();
            ensure!(
                connected == usize::from(self.instances),
                "Vitis has connected {connected} of {} instances to memory",
                self.instances
            );
        }
        Ok(())
    }
}
