//! The virtual shell's images: a descriptor in place of a bitstream, and a list of ids as firmware.

use std::sync::Arc;

use almacl_kernels::{self as kernels, Kernel};
use bitstream_db::{About, BitstreamEntry, RegionFiles, Served};
use semver::Version;
use serde::{Deserialize, Serialize};

use crate::boards::BoardError;
use crate::cpu::{FunctionTable, program};

pub const SHELL: &str = "virtual";
pub const SHELL_BUILD: &str = "1";
const FORMAT: u32 = 1;
const FIRMWARE_MAGIC: u32 = u32::from_le_bytes(*b"AFW1");

#[derive(Serialize, Deserialize)]
pub struct Descriptor {
    format: u32,
    pub shell: String,
    pub shell_build: String,
    /// The region that the image is for, or `None` if it fits every region.
    pub region: Option<usize>,
    /// The ids of kernels of the registry.
    pub kernels: Vec<u64>,
    /// The IR of each kernel that is not in the registry.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    code: Vec<String>,
    /// Only in an image that the board has made itself: the number of a compiled program.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    program: Option<u64>,
}

/// The kernels in a loaded region.
pub(super) struct Contents {
    /// Those that have a function in Rust.
    pub built_in: Vec<Arc<Kernel>>,
    /// Those of a compiled program, or else the built-in ones that are written in OpenCL C.
    pub compiled: Option<Arc<FunctionTable>>,
}

/// Returns what an image file puts in `region`. A program that has been released has no kernels left.
pub(super) fn contents_of(
    file: &[u8],
    region: usize,
    find_program: impl FnOnce(u64) -> Option<Arc<FunctionTable>>,
) -> Result<Contents, BoardError> {
    let refuse = |why: String| BoardError::Refused(format!("the image: {why}"));
    let descriptor: Descriptor = serde_json::from_slice(file)
        .map_err(|error| refuse(format!("it is not a virtual board's descriptor ({error})")))?;
    let fits = [
        ("format", FORMAT.to_string(), descriptor.format.to_string()),
        ("shell", SHELL.to_owned(), descriptor.shell),
        ("shell build", SHELL_BUILD.to_owned(), descriptor.shell_build),
        ("region", region.to_string(), descriptor.region.unwrap_or(region).to_string()),
    ];
    if let Some((what, expected, found)) =
        fits.iter().find(|(_, expected, found)| expected != found)
    {
        return Err(refuse(format!(
            "expected {what} {expected} but found {}",
            found.escape_debug()
        )));
    }
    if let Some(number) = descriptor.program {
        return Ok(Contents { built_in: Vec::new(), compiled: find_program(number) });
    }
    let mut built_in = Vec::new();
    let mut texts = Vec::from_iter(descriptor.code.iter().map(String::as_str));
    for id in descriptor.kernels {
        let kernel = kernels::by_id(id).ok_or_else(|| refuse(format!("no kernel has id {id}")))?;
        match kernel.program() {
            Some(program) => texts.push(&program.code),
            None => built_in.push(kernel.clone()),
        }
    }
    let mut compiled = None::<Arc<FunctionTable>>;
    for text in texts {
        compiled.get_or_insert_default().insert(program::load(text).map_err(refuse)?);
    }
    Ok(Contents { built_in, compiled })
}

/// Whether the firmware in a configuration memory knows a kernel. `word` reads that memory.
pub(super) fn firmware_knows(id: u64, word: impl Fn(usize) -> Option<u32>) -> bool {
    let count = word(1).unwrap_or(0) as usize;
    word(0) == Some(FIRMWARE_MAGIC)
        && (2..).map_while(&word).take(count).any(|known| u64::from(known) == id)
}

/// An image of `kernels` with a file for each of `regions`. It is named after its one kernel, or
/// else after `family`. A kernel that is not in the registry must have a program.
pub fn build(
    family: &str,
    kernels: &[Arc<Kernel>],
    version: &Version,
    regions: usize,
) -> BitstreamEntry<Vec<u8>> {
    let (mut ids, mut code, mut entries) = (Vec::new(), Vec::new(), Vec::new());
    for kernel in kernels {
        let mut served = Served::new(&kernel.description.name);
        served.compiled_as = kernel.program().map(|_| Served::ANY_CODE.to_owned());
        match kernel.program().filter(|_| kernels::by_name(&served.name).is_none()) {
            Some(program) => {
                code.push(program.code.to_string());
                served.description = Some(kernel.to_entry(true));
                // Another image may describe the same kernel with other code, and the driver takes one.
                served.compiled_as = program::load(&program.code).ok().map(|it| it.key().name());
            }
            None => ids.push(kernel.description.id),
        }
        entries.push(served);
    }
    let file = |region| (region, descriptor_file(Some(region), ids.clone(), code.clone(), None));
    let firmware =
        [FIRMWARE_MAGIC, ids.len() as u32].into_iter().chain(ids.iter().map(|&id| id as u32));

    BitstreamEntry {
        name: match kernels {
            [only] => only.description.name.clone(),
            _ => family.to_owned(),
        },
        version: version.clone(),
        shell_build: SHELL_BUILD.to_owned(),
        bitstream: RegionFiles::Regions((0..regions).map(file).collect()),
        firmware: Some(firmware.flat_map(u32::to_le_bytes).collect()),
        kernels: entries,
        about: About::default(),
        programs: Vec::new(),
        yanked: None,
    }
}

/// The image of the compiled program with this number. Its one entry stands for all of its kernels.
pub(super) fn of_program(number: u64, items_per_second: Option<u64>) -> BitstreamEntry<Vec<u8>> {
    let name = format!("compiled-{number}");
    BitstreamEntry {
        kernels: vec![Served { items_per_second, ..Served::new(&name) }],
        name,
        version: Version::new(1, 0, 0),
        shell_build: SHELL_BUILD.to_owned(),
        bitstream: RegionFiles::Relocatable(descriptor_file(
            None,
            Vec::new(),
            Vec::new(),
            Some(number),
        )),
        firmware: None,
        about: About::default(),
        programs: Vec::new(),
        yanked: None,
    }
}

fn descriptor_file(
    region: Option<usize>,
    kernels: Vec<u64>,
    code: Vec<String>,
    program: Option<u64>,
) -> Vec<u8> {
    let (shell, shell_build) = (SHELL.to_owned(), SHELL_BUILD.to_owned());
    let descriptor =
        Descriptor { format: FORMAT, shell, shell_build, region, kernels, code, program };
    serde_json::json!(descriptor).to_string().into_bytes()
}

/// An image for each family and each bundle in the registry.
pub fn starters(version: &Version, regions: usize) -> Vec<BitstreamEntry<Vec<u8>>> {
    let families = kernels::families().iter().chain(kernels::bundles());
    families.map(|family| build(family.name, &family.kernels, version, regions)).collect()
}
