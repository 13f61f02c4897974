//! The command lines of clang and the translator.

use super::cache::{Cache, Dependencies};
use super::process::{self, Finished};
use super::request::{Compiled, Profile, Request};
use super::toolchain::Toolchain;
use crate::error::{BuildError, ErrorKind};
use crate::limits::{MAX_BINARY_BYTES, MAX_BUILD_TIME, MAX_SOURCE_BYTES};
use crate::options::{EXTENSIONS, FEATURES};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::process::Command;
use std::time::{Instant, SystemTime};
use std::{fs, io};

/// The source's name in the working folder. It lies beside the named headers, so that those are found first.
const MAIN_FILE: &str = ".almacl-program.cl";

/// Compiles a source, or takes the result from the cache in `cache_folder`.
pub fn compile(
    request: &Request,
    toolchain: &Toolchain,
    cache_folder: Option<&Path>,
    deadline: Instant,
) -> Result<Compiled, BuildError> {
    let size = request
        .headers
        .iter()
        .fold(request.source.text.len(), |size, header| size.saturating_add(header.text.len()));
    if size > MAX_SOURCE_BYTES {
        return Err(BuildError::failed(format!(
            "the source has {size} bytes, and the limit is {MAX_SOURCE_BYTES}"
        )));
    }
    let flags = clang_flags(request, toolchain);
    let cache = cache_folder.and_then(|folder| Cache::new(folder, request, toolchain, &flags));
    if let Some(compiled) = cache.as_ref().and_then(Cache::load) {
        return Ok(compiled);
    }
    let start = SystemTime::now();
    let workspace = Workspace::new(request).map_err(|error| {
        let folder = std::env::temp_dir();
        BuildError::new(
            error_kind(&error),
            format!("cannot write the source to {}: {error}", folder.display()),
        )
    })?;
    let compiled = workspace.compile(toolchain, &flags, deadline)?;
    if let Some(cache) = cache
        && let Some(dependencies) = Dependencies::record(
            &workspace.included_files(),
            &request.options.include_folders,
            start,
        )
    {
        cache.store(dependencies, &compiled);
    }
    Ok(compiled)
}

fn error_kind(error: &io::Error) -> ErrorKind {
    if error.kind() == io::ErrorKind::InvalidInput {
        ErrorKind::Failed
    } else {
        ErrorKind::Resources
    }
}

/// The arguments for clang's front end, apart from those that name the working folder.
fn clang_flags(request: &Request, toolchain: &Toolchain) -> Vec<String> {
    let mut flags: Vec<String> = [
        "-triple=spir64-unknown-unknown",
        "-emit-llvm-bc",
        "-disable-free",
        "-finclude-default-header",
        "-fdeclare-opencl-builtins",
        "-cl-kernel-arg-info",
        "-debug-info-kind=line-tables-only",
        "-fdebug-compilation-dir=.",
        "-ferror-limit",
        "50",
        // `-O1` makes clang emit the bodies of `inline` functions. LLVM's passes stay off, because they make types and
        // instructions that SPIR-V lacks.
        "-O1",
        "-disable-llvm-passes",
        "-disable-lifetime-markers",
        "-ffp-contract=on",
        "-D__OPENCL_VERSION__=300",
        "-U__IMAGE_SUPPORT__",
        // With these, clang's header would announce features that the device lacks.
        "-U__SPIR__",
        "-U__SPIR",
        "-U__SPIRV__",
    ]
    .map(str::to_owned)
    .into();
    let enabled = EXTENSIONS.iter().chain(FEATURES).map(|name| format!(",+{name}"));
    flags.push(format!("-cl-ext=-all{}", enabled.collect::<String>()));
    if toolchain.version == 15 {
        flags.push("-no-opaque-pointers".to_owned());
    } else {
        // These became errors in version 16, and programs that were written for other drivers have them.
        flags.extend(
            ["-Wno-error=implicit-int", "-Wno-error=incompatible-pointer-types"].map(str::to_owned),
        );
    }
    flags.push("-Wno-error=int-conversion".to_owned());
    if request.profile == Profile::Embedded {
        flags.push("-D__EMBEDDED_PROFILE__=1".to_owned());
    }
    flags.extend(request.options.flags.iter().cloned());
    for folder in request.options.include_folders.iter().map(String::as_str).chain(["."]) {
        flags.extend(["-I".to_owned(), folder.to_owned()]);
    }
    flags
}

/// A temporary folder that only this user can enter. `include` in it holds the source and the named headers.
struct Workspace {
    folder: tempfile::TempDir,
}

impl Workspace {
    fn new(request: &Request) -> io::Result<Workspace> {
        use std::os::unix::fs::PermissionsExt;
        let folder = tempfile::Builder::new()
            .prefix("almacl-")
            .permissions(fs::Permissions::from_mode(0o700))
            .tempdir()?;
        let workspace = Workspace { folder };
        let include = workspace.path("include");
        fs::create_dir(&include)?;
        // Of several headers with one name, the first counts.
        for header in request.headers.iter().rev() {
            let is_inside = Path::new(header.name)
                .components()
                .all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
            if !is_inside || header.name.is_empty() {
                let problem = format!(
                    "the header's name {:?} must be a relative path without `..`",
                    header.name
                );
                return Err(io::Error::new(io::ErrorKind::InvalidInput, problem));
            }
            let path = include.join(header.name);
            fs::create_dir_all(path.parent().unwrap_or(&include))?;
            fs::write(path, header.text)?;
        }
        let name: String =
            request.source.name.bytes().map(|byte| format!("\\{byte:03o}")).collect();
        let text =
            request.source.text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(request.source.text);
        fs::write(
            include.join(MAIN_FILE),
            [format!("#line 1 \"{name}\"\n").as_bytes(), text].concat(),
        )?;
        Ok(workspace)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn compile(
        &self,
        toolchain: &Toolchain,
        flags: &[String],
        deadline: Instant,
    ) -> Result<Compiled, BuildError> {
        let (include, bitcode, spirv) =
            (self.path("include"), self.path("program.bc"), self.path("program.spv"));
        let mut clang = Command::new(&toolchain.clang);
        clang.arg("-cc1").arg("-I").arg(&include).args(flags);
        clang.args(
            ["debug", "macro"].map(|kind| format!("-f{kind}-prefix-map={}=.", include.display())),
        );
        clang.arg("-header-include-file").arg(self.path("headers")).arg("-o").arg(&bitcode);
        clang.args(["-x", "cl"]).arg(include.join(MAIN_FILE));
        let log = self.run(clang, &bitcode, deadline)?;

        let mut translator = Command::new(&toolchain.translator);
        // Without the first extension, an array can have only 65,532 initial values. Without the second, the translator
        // aborts on the vector of one element that LLVM makes of `as_uchar4` of a constant.
        let long_arrays =
            if toolchain.version < 20 { "long_constant_composite" } else { "long_composites" };
        translator.arg(format!("--spirv-ext=+SPV_INTEL_{long_arrays},+SPV_INTEL_vector_compute"));
        translator
            .arg("--preserve-ocl-kernel-arg-type-metadata-through-string")
            .arg(&bitcode)
            .arg("-o")
            .arg(&spirv);
        self.run(translator, &spirv, deadline)
            .map_err(|error| BuildError { log: format!("{log}{}", error.log), ..error })?;
        let unreadable = |error| {
            BuildError::new(
                ErrorKind::Resources,
                format!("cannot read the translator's output: {error}"),
            )
        };
        if fs::metadata(&spirv).map_err(unreadable)?.len() > MAX_BINARY_BYTES as u64 {
            return Err(BuildError::failed(format!(
                "the program has more than {MAX_BINARY_BYTES} bytes of SPIR-V"
            )));
        }
        Ok(Compiled { spirv: fs::read(&spirv).map_err(unreadable)?, log })
    }

    /// Runs a tool that should write `output`, and gives its messages.
    fn run(
        &self,
        command: Command,
        output: &Path,
        deadline: Instant,
    ) -> Result<String, BuildError> {
        let program = command.get_program().display().to_string();
        let Finished { messages, status } =
            process::run(command, deadline).map_err(|error| match error.kind() {
                io::ErrorKind::TimedOut => BuildError::failed(format!(
                    "the build took more than {} seconds",
                    MAX_BUILD_TIME.as_secs()
                )),
                _ => {
                    BuildError::new(ErrorKind::Resources, format!("cannot run {program}: {error}"))
                }
            })?;
        let mut log = messages.replace(&format!("{}/", self.path("include").display()), "");
        if status.is_none_or(|status| status.success())
            && fs::metadata(output).is_ok_and(|file| file.len() > 0)
        {
            return Ok(log);
        }
        // The report of a crash has hundreds of lines that say nothing about the source.
        log.truncate(log.find("PLEASE submit a bug report").unwrap_or(log.len()));
        if !log.contains("error: ") {
            log += &format!(
                "error: {program} failed{}\n",
                status.map(|status| format!(" ({status})")).unwrap_or_default()
            );
        }
        Err(BuildError { kind: ErrorKind::Failed, log })
    }

    /// The files outside this folder that clang included.
    fn included_files(&self) -> Vec<PathBuf> {
        let list = fs::read(self.path("headers")).unwrap_or_default();
        let lines = list.split(|&byte| byte == b'\n').filter(|line| !line.is_empty());
        let paths = lines.map(|line| PathBuf::from(OsStr::from_bytes(line)));
        paths
            .filter(|path| {
                !path.starts_with(self.folder.path())
                    || path.components().any(|part| part == Component::ParentDir)
            })
            .collect()
    }
}
