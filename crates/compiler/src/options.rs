//! OpenCL's options for compiling and linking, and the language that the compiler offers.

use crate::error::{BuildError, ErrorKind};
use serde::{Deserialize, Serialize};

/// The extensions of OpenCL C that kernels can use. A device must report them.
pub const EXTENSIONS: &[&str] = &[
    "cl_khr_byte_addressable_store",
    "cl_khr_fp64",
    "cl_khr_global_int32_base_atomics",
    "cl_khr_global_int32_extended_atomics",
    "cl_khr_int64_base_atomics",
    "cl_khr_int64_extended_atomics",
    "cl_khr_local_int32_base_atomics",
    "cl_khr_local_int32_extended_atomics",
];

/// The optional features of OpenCL C 3.0 that kernels can use, for `CL_DEVICE_OPENCL_C_FEATURES`.
pub const FEATURES: &[&str] = &["__opencl_c_fp64", "__opencl_c_int64"];

/// The versions of OpenCL C, as major and minor numbers, for `CL_DEVICE_OPENCL_C_ALL_VERSIONS`.
pub const LANGUAGE_VERSIONS: &[(u32, u32)] = &[(1, 0), (1, 1), (1, 2), (3, 0)];

/// The versions of SPIR-V, for `CL_DEVICE_ILS_WITH_VERSION`.
pub const SPIRV_VERSIONS: &[(u32, u32)] = &[(1, 0), (1, 1), (1, 2), (1, 3), (1, 4)];

/// Options that change the meaning of a source, or clang's messages.
const FOR_CLANG: &[&str] = &["-cl-single-precision-constant", "-w", "-Werror"];

/// Options that allow less exact results. A link takes them too, and ignores them.
const RELAXATIONS: &[&str] = &[
    "-cl-denorms-are-zero",
    "-cl-no-signed-zeros",
    "-cl-no-signed-zeroes",
    "-cl-unsafe-math-optimizations",
    "-cl-finite-math-only",
    "-cl-fast-relaxed-math",
    "-cl-no-subgroup-ifp",
];

/// Options that ask for what the compiler always does, or that cannot change a result.
const WITHOUT_EFFECT: &[&str] = &[
    "-cl-fp32-correctly-rounded-divide-sqrt",
    "-cl-kernel-arg-info",
    "-cl-mad-enable",
    "-cl-opt-disable",
    "-cl-strict-aliasing",
    "-cl-uniform-work-group-size",
    "-g",
];

/// The variable with options that follow those of every compilation and build.
const VARIABLE: &str = "ALMACL_BUILD_OPTIONS";

/// The options that act when SPIR-V becomes IR. A compiled object keeps them until it is linked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct CodeOptions {
    /// `-cl-denorms-are-zero`. Only constants are flushed, since flushing variables would cost time and area.
    pub flushes_constants: bool,
    /// `-almacl-ignore-bad-writes`.
    pub ignores_bad_writes: bool,
}

/// The options of a compilation or a build.
#[derive(Clone, Debug, Serialize)]
pub struct Options {
    /// Arguments for clang.
    pub(crate) flags: Vec<String>,
    pub(crate) include_folders: Vec<String>,
    pub(crate) code: CodeOptions,
}

impl Options {
    /// Parses the options of `clBuildProgram` or `clCompileProgram`, and then those in `ALMACL_BUILD_OPTIONS`.
    pub fn parse(text: &str) -> Result<Options, BuildError> {
        let options = Options::parse_text(text)?;
        let Some(added) = std::env::var_os(VARIABLE) else { return Ok(options) };
        Options::parse_text(&format!("{text} {}", added.to_string_lossy())).map_err(|error| {
            BuildError { log: format!("{}note: it is in {VARIABLE}\n", error.log), ..error }
        })
    }

    fn parse_text(text: &str) -> Result<Options, BuildError> {
        let mut options = Options {
            flags: Vec::new(),
            include_folders: Vec::new(),
            code: CodeOptions::default(),
        };
        let mut standard = "-cl-std=CL1.2".to_owned();
        let mut words = split(text)?.into_iter();
        while let Some(word) = words.next() {
            if let Some((flag @ ("-D" | "-U" | "-I"), joined)) = word.split_at_checked(2) {
                let value = if joined.is_empty() { words.next() } else { Some(joined.to_owned()) };
                let value = value
                    .filter(|value| !value.is_empty())
                    .ok_or_else(|| invalid(format!("{flag} needs a value")))?;
                if flag != "-I" {
                    options.flags.push(format!("{flag}{value}"));
                } else if value.starts_with('/') {
                    options.include_folders.push(value);
                } else {
                    // Clang gives a meaning to an `@`, a `-` or a `=` at the start.
                    options.include_folders.push(format!("./{value}"));
                }
            } else if let Some(version) = word.strip_prefix("-cl-std=") {
                if !LANGUAGE_VERSIONS.iter().any(|(major, minor)| {
                    version.eq_ignore_ascii_case(&format!("CL{major}.{minor}"))
                }) {
                    return Err(invalid(format!(
                        "{word:?} names no version that this device has: CL1.0, CL1.1, CL1.2 or CL3.0"
                    )));
                }
                standard = format!("-cl-std={}", version.to_ascii_uppercase());
            } else if word == "-cl-fast-relaxed-math" {
                options.flags.push("-D__FAST_RELAXED_MATH__=1".to_owned());
            } else if word == "-cl-denorms-are-zero" {
                options.code.flushes_constants = true;
            } else if word == "-almacl-ignore-bad-writes" {
                options.code.ignores_bad_writes = true;
            } else if FOR_CLANG.contains(&&*word) {
                options.flags.push(word);
            } else if !RELAXATIONS.contains(&&*word) && !WITHOUT_EFFECT.contains(&&*word) {
                return Err(invalid(format!("{word:?} is not an option of OpenCL's compiler")));
            }
        }
        options.flags.push(standard);
        Ok(options)
    }
}

/// The options of `clLinkProgram`.
#[derive(Clone, Copy, Debug)]
pub struct LinkOptions {
    pub create_library: bool,
}

impl LinkOptions {
    pub fn parse(text: &str) -> Result<LinkOptions, BuildError> {
        let words = split(text)?;
        let create_library = words.iter().any(|word| word == "-create-library");
        for word in &words {
            match word.as_str() {
                "-enable-link-options" if !create_library => {
                    return Err(invalid("-enable-link-options needs -create-library".to_owned()));
                }
                "-create-library" | "-enable-link-options" => {}
                word if RELAXATIONS.contains(&word) => {}
                word => {
                    return Err(invalid(format!("{word:?} is not an option of OpenCL's linker")));
                }
            }
        }
        Ok(LinkOptions { create_library })
    }
}

fn invalid(message: String) -> BuildError {
    BuildError::new(ErrorKind::InvalidOptions, message)
}

/// Splits at white space. Double quotes join words, and a backslash takes a quote or a space as it is.
fn split(text: &str) -> Result<Vec<String>, BuildError> {
    let mut words = Vec::new();
    let mut word: Option<String> = None;
    let mut is_quoted = false;
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '\0' => return Err(invalid("the options contain a null character".to_owned())),
            '"' => {
                is_quoted = !is_quoted;
                word.get_or_insert_default();
            }
            '\\' if let Some(escaped) = characters.next_if(|next| matches!(next, '"' | ' ')) => {
                word.get_or_insert_default().push(escaped)
            }
            _ if character.is_ascii_whitespace() && !is_quoted => words.extend(word.take()),
            _ => word.get_or_insert_default().push(character),
        }
    }
    if is_quoted {
        return Err(invalid("the options have a double quote that is not closed".to_owned()));
    }
    words.extend(word);
    Ok(words)
}
