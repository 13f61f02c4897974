//! The vendors' tool flows. Each is a folder of almaif-rtl/flows, whose `build.sh` leaves its products
//! beside the sources.

use std::env;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use almacl::boards::rtl::{CLOCK_MHZ, WINDOW_BITS};
use anyhow::{Context, Result, ensure};
use bitstream_db::formats::xclbin::{self, Xclbin};
use bitstream_db::{ANY_SHELL_BUILD, About, Bitstream, Digest, Image, MAX_IMAGE_SIZE, files};

use super::project::{Project, emit_sources};
use super::sources::{self, Source};
use super::verilator::{digest, write_all};
use crate::db::ImageFile;

/// Beside the images' folders.
const SHELL_FOLDER: &str = "almaif_shell";
const LOG: &str = "build.log";
/// Holds the hash of the sources that the products were built from.
const STAMP: &str = "built-from.txt";

pub struct Flow {
    pub shell: &'static str,
    folder: &'static str,
    /// What its top level takes from almaif-rtl/shell.
    shell_modules: &'static [&'static str],
    pub width: usize,
    clock_mhz: u32,
    /// Each program, and what it comes with.
    tools: &'static [(&'static str, &'static str)],
    /// One for each region.
    products: &'static [&'static str],
}

const VIVADO: (&str, &str) = ("vivado", "AMD Vivado");
const VITIS: Flow = Flow {
    shell: "xilinx_u280_gen3x16_xdma_1",
    folder: "vitis",
    shell_modules: &[],
    width: 512,
    clock_mhz: 250,
    tools: &[VIVADO, ("v++", "AMD Vitis")],
    products: &["image.xclbin"],
};

pub const FLOWS: [Flow; 6] = [
    VITIS,
    Flow { shell: "xilinx_u280_gen3x16_xdma_1_hw_emu", ..VITIS },
    Flow {
        shell: "xdma-u200",
        folder: "xdma",
        tools: &[VIVADO],
        products: &["image-0.bit", "image-1.bit"],
        ..VITIS
    },
    Flow {
        shell: almacl::boards::aws::F2_SHELL,
        folder: "aws",
        shell_modules: &["almaif_decoupler.sv"],
        tools: &[VIVADO, ("aws", "the AWS command line interface")],
        products: &["image.agfi"],
        ..VITIS
    },
    Flow {
        shell: "pynq-z1",
        folder: "pynq",
        width: 64,
        clock_mhz: 100,
        tools: &[VIVADO, ("dtc", "the package device-tree-compiler")],
        products: &["image.bit"],
        ..VITIS
    },
    Flow {
        shell: "a10gx",
        folder: "quartus",
        clock_mhz: 240,
        tools: &[("aoc", "the Intel FPGA SDK for OpenCL"), ("quartus_sh", "Quartus Prime Pro")],
        products: &["image.aocx"],
        ..VITIS
    },
];

/// A flow, and the folder in which it works.
pub struct VendorBuild {
    flow: &'static Flow,
    folder: PathBuf,
    instances: u8,
}

impl Flow {
    /// A Vitis platform's name stands for its shell.
    pub fn named(shell: &str) -> Option<&'static Self> {
        FLOWS.iter().find(|flow| flow.shell == xclbin::shell_name(shell, false))
    }

    pub fn takes_instances(&self) -> bool {
        self.folder == VITIS.folder
    }

    pub fn check_tools(&self) -> Result<()> {
        let folders = Vec::from_iter(env::split_paths(&env::var_os("PATH").unwrap_or_default()));
        let missing = self
            .tools
            .iter()
            .filter(|(program, _)| !folders.iter().any(|it| it.join(program).is_file()));
        let missing =
            Vec::from_iter(missing.map(|(program, source)| format!("{program}, of {source}")));
        ensure!(
            missing.is_empty(),
            "the shell {} needs these in PATH: {}. `--emit DIR` writes the projects without them",
            self.shell,
            missing.join("; ")
        );
        Ok(())
    }

    fn has_own_shell(&self) -> bool {
        self.products.len() > 1
    }
}

impl VendorBuild {
    pub fn new(flow: &'static Flow, folder: PathBuf, instances: u8) -> Self {
        Self { flow, folder, instances }
    }

    /// Writes an image's project. Returns its folder, and the hash of all that is in it.
    pub fn emit(&self, project: &Project) -> Result<(PathBuf, Digest)> {
        let (flow, folder) = (self.flow, self.folder.join(&project.design.manifest.name));
        let settings = format!(
            "SHELL_NAME={}\nCLOCK_MHZ={}\nINSTANCES={}\n",
            flow.shell, flow.clock_mhz, self.instances
        );
        let (mut modules, mut others) = flow_files(flow.folder);
        modules.extend(flow.shell_modules.iter().filter_map(|name| sources::file("shell", name)));
        others.push(("settings.sh".to_owned(), settings));
        project.emit(&folder, &modules)?;
        write_all(&folder, others.iter().cloned())?;
        fs::set_permissions(folder.join("build.sh"), Permissions::from_mode(0o755))?;

        // A shell that has been built may be on cards by now, so it is never touched again.
        let shell = self.folder.join(SHELL_FOLDER);
        if flow.has_own_shell() && !shell.join("shell.dcp").exists() {
            let (modules, others) = flow_files(&format!("{}-shell", flow.folder));
            emit_sources(&shell, &[sources::shell(), modules].concat())?;
            write_all(&shell, others)?;
        }
        Ok((folder, digest(&(project.image_id(), modules, others))))
    }

    /// Turns an image that has passed in simulation into the card's, unless that has been done before.
    pub fn build(&self, project: &Project, simulated: Image<Vec<u8>>) -> Result<Image<Vec<u8>>> {
        let (flow, (folder, sources)) = (self.flow, self.emit(project)?);
        let stamp = || format!("{sources} {}\n", self.shell_build().unwrap_or_default());
        let is_whole = flow.products.iter().all(|product| folder.join(product).is_file());
        if !is_whole || fs::read_to_string(folder.join(STAMP)).ok() != Some(stamp()) {
            eprintln!(
                "{}: running the vendor's tools; {} shows how far",
                simulated.name,
                folder.join(LOG).display()
            );
            self.run(&folder)?;
            files::replace(&folder.join(STAMP), stamp().as_bytes())?;
        }

        let overlay =
            Some(folder.join("image.dtbo")).filter(|_| folder.join("overlay.dts").exists());
        let read = |product: &&str| {
            let mut file = ImageFile::read(&folder.join(product))?;
            overlay.iter().try_for_each(|overlay| file.add_overlay(overlay))?;
            self.check(&file).with_context(|| file.name.clone()).map(|()| file)
        };
        let products = flow.products.iter().map(read).collect::<Result<Vec<_>>>()?;
        let (header, mut image) = (&products[0].header, simulated);
        image.shell_build = (self.shell_build().or(header.shell_build.clone()))
            .unwrap_or(ANY_SHELL_BUILD.to_owned());
        image.about.part = header.part.clone();
        image.about.notes = Some(format!("Its speed is simulated, at {} MHz.", flow.clock_mhz));
        image.about.properties.extend([
            ("format".to_owned(), header.format.to_owned()),
            (About::CLOCK_MHZ.to_owned(), flow.clock_mhz.to_string()),
        ]);
        for speed in image.kernels.iter_mut().filter_map(|kernel| kernel.items_per_second.as_mut())
        {
            *speed = *speed * u64::from(flow.clock_mhz) / u64::from(CLOCK_MHZ);
        }
        let bitstream =
            Bitstream::Regions(products.into_iter().map(|file| file.content).enumerate().collect());
        Ok(Image { bitstream, ..image })
    }

    /// What a card's owner must do with a shell that was built here.
    pub fn advice(&self) -> Option<String> {
        Some(format!(
            "Program the card with {}, and name it as the board\n  \
             xdma,shell={},build={},memory=16GiB,regions=2,interrupts=true",
            self.folder.join(SHELL_FOLDER).join("shell.bit").display(),
            self.flow.shell,
            self.shell_build()?
        ))
    }

    fn shell_build(&self) -> Option<String> {
        let checkpoint =
            files::read_whole(&self.folder.join(SHELL_FOLDER).join("shell.dcp"), MAX_IMAGE_SIZE)
                .ok()?;
        self.flow.has_own_shell().then(|| format!("{:.16}", Digest::of(&checkpoint).to_string()))
    }

    fn run(&self, folder: &Path) -> Result<()> {
        let run = || {
            // A tool may succeed and make nothing, and what is there is from other sources.
            for stale in self.flow.products.iter().chain(&[STAMP]).map(|name| folder.join(name)) {
                stale.exists().then(|| fs::remove_file(stale)).transpose()?;
            }
            let log = File::create(folder.join(LOG))?;
            let mut script = Command::new("bash");
            script.arg("build.sh").current_dir(folder).stdin(Stdio::null());
            script.stdout(log.try_clone()?).stderr(log).status()
        };
        let status =
            run().with_context(|| format!("cannot run build.sh in {}", folder.display()))?;
        let log = String::from_utf8_lossy(&fs::read(folder.join(LOG))?).into_owned();
        let lines = Vec::from_iter(log.lines());
        let tail = lines[lines.len().saturating_sub(10)..].join("\n");
        ensure!(
            status.success(),
            "the vendor's tools failed, and {} ends with:\n{tail}",
            folder.join(LOG).display()
        );
        Ok(())
    }

    fn check(&self, file: &ImageFile) -> Result<()> {
        let (ours, found) = (self.flow.shell, file.header.shell.as_deref());
        ensure!(file.header.format != "raw", "it is not an image");
        ensure!(
            found.is_none_or(|found| found == ours),
            "expected the shell {ours} but found {}",
            found.unwrap_or("")
        );
        if self.flow.takes_instances() {
            let instances = Xclbin::parse(&file.content)?.instances;
            let whole = instances
                .iter()
                .filter(|instance| instance.window_size >= 1 << WINDOW_BITS)
                .count();
            ensure!(
                whole == usize::from(self.instances),
                "Vitis has given {whole} of {} instances their whole window",
                self.instances
            );
        }
        Ok(())
    }
}

/// A flow's modules, and its other files.
fn flow_files(folder: &str) -> (Vec<Source>, Vec<Source>) {
    let folder = format!("flows/{folder}");
    let all = sources::folder("flows/common").chain(sources::folder(&folder));
    all.partition(|(name, _)| name.ends_with(".sv") || name.ends_with(".v"))
}
