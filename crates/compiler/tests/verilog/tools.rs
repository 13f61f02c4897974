//! Writes a region's sources to a folder, and runs Verilator and Yosys on them.

use almacl_compiler::ir::Kernel;
use almacl_compiler::verilog::{self, Design, Target};
use std::collections::BTreeMap;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

/// The id that a packet gives for the kernel with this index.
pub fn kernel_id(index: usize) -> u64 {
    0xC0DE_0000_0000 + index as u64
}

/// A folder with all the sources of a region. It is named by their hash, and keeps what was built from them.
pub struct Project {
    folder: PathBuf,
    /// In the order for a tool to read them.
    modules: Vec<String>,
    bus_bits: u32,
}

fn crate_folder() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?} failed:\n{errors}");
    String::from_utf8_lossy(&output.stdout).into_owned() + &errors
}

impl Project {
    /// All the targets have the same bus and clock.
    pub fn new(kernels: &[(&Kernel, Target)]) -> Project {
        let plan = |&(kernel, target): &(_, Target)| Design::new(kernel, target).unwrap();
        let designs: Vec<Design> = kernels.iter().map(plan).collect();
        let numbered: Vec<_> = (0..).map(kernel_id).zip(&designs).collect();
        let mut files = BTreeMap::new();
        for file in verilog::region(&numbered, 0).unwrap() {
            files.insert(file.name, file.text);
        }
        files.insert("bench.cpp".to_owned(), include_str!("bench.cpp").to_owned());
        for folder in ["cells", "template", "compiled", "simulator"] {
            for entry in fs::read_dir(crate_folder().join("../../almaif-rtl").join(folder)).unwrap()
            {
                let entry = entry.unwrap();
                let name = entry.file_name().into_string().unwrap();
                files.insert(name, fs::read_to_string(entry.path()).unwrap());
            }
        }

        let mut hasher = DefaultHasher::new();
        files.hash(&mut hasher);
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!(
            "verilog/{}-{:016x}",
            kernels[0].0.name,
            hasher.finish()
        ));
        fs::create_dir_all(&folder).unwrap();
        for (name, text) in &files {
            if !fs::read_to_string(folder.join(name)).is_ok_and(|old| old == *text) {
                fs::write(folder.join(name), text).unwrap();
            }
        }
        let mut modules: Vec<String> =
            files.into_keys().filter(|name| name.ends_with(".sv")).collect();
        modules.sort_by_key(|name| !name.ends_with("_pkg.sv"));
        Project { folder, modules, bus_bits: kernels[0].1.bus_bits }
    }

    fn verilator(&self) -> Command {
        let mut command = Command::new("verilator");
        command.current_dir(&self.folder).args(["--top-module", "almaif_region", "-Wall"]);
        command.args(&self.modules);
        command
    }

    /// Lints the region, and builds it into `bench.cpp`. `optimise` is the C++ compiler's level.
    pub fn bench(&self, optimise: u32) -> PathBuf {
        let program = self.folder.join(format!("bench{optimise}"));
        let lock = fs::File::create(self.folder.join("lock")).unwrap();
        lock.lock().unwrap();
        if program.exists() {
            return program;
        }
        let options = "--cc --prefix Vmodel --Mdir model -O3 --x-initial unique --no-timing \
                       --output-split 0 --output-split-cfuncs 500";
        run(self.verilator().args(options.split_whitespace()));
        let mut unit = String::from("#include \"bench.cpp\"\n");
        for entry in fs::read_dir(self.folder.join("model")).unwrap() {
            let name = entry.unwrap().file_name().into_string().unwrap();
            if name.ends_with(".cpp") {
                unit += &format!("#include \"{name}\"\n");
            }
        }
        fs::write(self.folder.join("all.cpp"), unit).unwrap();
        run(compiler(&self.folder)
            .args([format!("-O{optimise}"), format!("-DDATA_WIDTH={}", self.bus_bits)])
            .args(["-Imodel", "all.cpp", "-pthread", "-s", "-o", "partial"])
            .arg(runtime()));
        fs::rename(self.folder.join("partial"), &program).unwrap();
        fs::remove_dir_all(self.folder.join("model")).unwrap();
        program
    }

    /// Runs a Yosys script on the region, and gives the numbers of its cells by type.
    pub fn cells(&self, script: &str) -> BTreeMap<String, u64> {
        let files = self.modules.join(" ");
        let script = format!("read_verilog -defer -sv {files}; {script}; tee -q -o cells.txt stat");
        run(Command::new("yosys").current_dir(&self.folder).args(["-qq", "-p", &script]));
        let text = fs::read_to_string(self.folder.join("cells.txt")).unwrap();
        let total = text.rsplit("Number of cells").next().unwrap();
        let mut cells = BTreeMap::new();
        for line in total.lines().skip(1) {
            if let [name, count] = line.split_whitespace().collect::<Vec<_>>()[..] {
                cells.insert(name.to_owned(), count.parse().unwrap());
            }
        }
        cells
    }
}

fn compiler(folder: &Path) -> Command {
    let root = run(Command::new("verilator").args(["--getenv", "VERILATOR_ROOT"]));
    let mut command = Command::new("c++");
    command.current_dir(folder).args(["-std=c++20", "-w"]);
    command.args(["include", "include/vltstd"].map(|path| format!("-I{}/{path}", root.trim())));
    command
}

/// Verilator's runtime library, which is the same for every bench.
fn runtime() -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("verilog");
    let version = run(Command::new("verilator").arg("--version"));
    let object = folder.join(format!("runtime-{}.o", version.split(' ').nth(1).unwrap()));
    let lock = fs::File::create(folder.join("runtime.lock")).unwrap();
    lock.lock().unwrap();
    if !object.exists() {
        let unit = "#include <verilated.cpp>\n#include <verilated_threads.cpp>\n";
        fs::write(folder.join("runtime.cpp"), unit).unwrap();
        run(compiler(&folder).args(["-O0", "-c", "runtime.cpp", "-o", "runtime.o"]));
        fs::rename(folder.join("runtime.o"), &object).unwrap();
    }
    object
}
