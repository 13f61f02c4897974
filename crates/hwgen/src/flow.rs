//! The table of vendors' tool flows, one for each shell. A flow's files are a folder of
//! almaif-rtl/flows, whose `build.sh` writes its products beside the sources.

use std::env;
use std::sync::LazyLock;

use almacl::boards::litex::shells;
use almacl::boards::regions::{self, RegionSpec};
use anyhow::{Result, ensure};
use bitstream_db::formats::xclbin;

use crate::litex;
use crate::manifest::Area;
use crate::sources::{self, Source};

/// How the images of one shell are built.
pub struct Flow {
    pub region: RegionSpec,
    /// The flow's folder in almaif-rtl/flows.
    pub(crate) folder: &'static str,
    /// The programs that must be installed.
    tools: &'static [Tool],
    /// The files that `build.sh` makes, one for each region.
    pub(crate) products: &'static [&'static str],
}

struct Tool {
    program: &'static str,
    /// The product or package that provides the program.
    provider: &'static str,
}

/// The files of a flow's folder, together with those that all flows share.
pub(crate) struct FlowFiles {
    pub modules: Vec<Source>,
    /// Scripts, headers and constraints.
    pub others: Vec<Source>,
}

/// The dies of an Alveo U280. The Vitis flow's `region` is what one of them offers.
const U280_DIES: u8 = 3;
const VIVADO: Tool = Tool { program: "vivado", provider: "AMD Vivado" };
const VITIS: Flow = Flow {
    region: regions::U280,
    folder: "vitis",
    tools: &[VIVADO, Tool { program: "v++", provider: "AMD Vitis" }],
    products: &["image.xclbin"],
};

const VENDOR_FLOWS: [Flow; 6] = [
    VITIS,
    Flow { region: regions::U280_EMULATED, ..VITIS },
    Flow {
        region: regions::XDMA_U200,
        folder: "xdma",
        tools: &[VIVADO],
        products: &["image-0.bit", "image-1.bit"],
    },
    Flow {
        region: regions::AWS_F2,
        folder: "aws",
        tools: &[VIVADO, Tool { program: "aws", provider: "the AWS command line interface" }],
        products: &["image.agfi"],
    },
    Flow {
        region: regions::PYNQ_Z1,
        folder: "pynq",
        tools: &[VIVADO, Tool { program: "dtc", provider: "the package device-tree-compiler" }],
        products: &["image.bit"],
    },
    Flow {
        region: regions::A10GX,
        folder: "quartus",
        tools: &[
            Tool { program: "aoc", provider: "the Intel FPGA SDK for OpenCL" },
            Tool { program: "quartus_sh", provider: "Quartus Prime Pro" },
        ],
        products: &["image.aocx"],
    },
];

impl Flow {
    /// The vendors' flows, and one for each LiteX board.
    pub fn all() -> &'static [Self] {
        static FLOWS: LazyLock<Vec<Flow>> = LazyLock::new(|| {
            let open_flows = shells::all().iter().map(|shell| Flow {
                region: RegionSpec::of_litex(shell),
                folder: litex::FOLDER,
                tools: &[],
                products: &["image.bit"],
            });
            VENDOR_FLOWS.into_iter().chain(open_flows).collect()
        });
        &FLOWS
    }

    /// Finds the flow for a shell. A Vitis platform's name is accepted for its shell's.
    pub fn named(shell: &str) -> Option<&'static Self> {
        Self::all().iter().find(|flow| flow.region.shell == xclbin::shell_name(shell, false))
    }

    /// Whether one image can hold several copies of the accelerator.
    pub fn takes_instances(&self) -> bool {
        self.folder == VITIS.folder
    }

    /// The board, if this is the open flow of a LiteX board.
    pub fn litex_shell(&self) -> Option<&'static shells::Shell> {
        shells::named(self.region.shell)
    }

    /// What each of an image's accelerators may take, if it has this many.
    pub(crate) fn area_for(&self, instances: u8) -> Area {
        let sharing = u64::from(instances.div_ceil(U280_DIES).max(1));
        let RegionSpec { luts, dsps, block_rams, .. } = self.region;
        Area { luts: luts / sharing, dsps: dsps / sharing, block_rams: block_rams / sharing }
    }

    /// Fails, naming what is missing, unless all the flow's programs are installed.
    pub fn check_tools(&self) -> Result<()> {
        if self.litex_shell().is_some() {
            return litex::installed_tools().map(drop);
        }
        let folders: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
        let mut missing = Vec::new();
        for Tool { program, provider } in self.tools {
            if !folders.iter().any(|folder| folder.join(program).is_file()) {
                missing.push(format!("{program}, of {provider}"));
            }
        }
        ensure!(
            missing.is_empty(),
            "the shell {} needs these in PATH: {}. `--emit DIR` writes the projects without them",
            self.region.shell,
            missing.join("; ")
        );
        Ok(())
    }

    /// Whether the flow also builds almacl's static shell, rather than using a vendor's.
    pub(crate) fn has_own_shell(&self) -> bool {
        self.products.len() > 1
    }
}

/// The modules that put a guard around the region, for a flow without a static shell of its own.
pub(crate) fn guard_modules() -> Vec<Source> {
    let names = [
        "almaif_burst_check.sv",
        "almaif_control_bridge.sv",
        "almaif_decoupler.sv",
        "almaif_guard.sv",
        "almaif_register_slice.sv",
    ];
    let shell = names.into_iter().filter_map(|name| sources::file("shell", name));
    shell.chain(sources::folder("flows/guard")).collect()
}

impl FlowFiles {
    pub fn of(folder: &str) -> Self {
        let all = [sources::folder("flows/common"), sources::folder(&format!("flows/{folder}"))];
        let is_module =
            |source: &Source| source.name.ends_with(".sv") || source.name.ends_with(".v");
        let (modules, others) = all.into_iter().flatten().partition(is_module);
        Self { modules, others }
    }
}
