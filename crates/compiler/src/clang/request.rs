//! What a compilation starts from, and what it gives.

use crate::options::Options;
use serde::{Deserialize, Serialize};

/// OpenCL C source.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Source<'a> {
    /// The file name that messages and `__FILE__` give.
    pub name: &'a str,
    pub text: &'a [u8],
}

impl<'a> Source<'a> {
    /// Source that did not come from a file. Messages call it `program.cl`.
    pub fn new(text: &'a (impl AsRef<[u8]> + ?Sized)) -> Source<'a> {
        Source { name: "program.cl", text: text.as_ref() }
    }
}

/// A header for `clCompileProgram`, under the name by which it is included.
pub type Header<'a> = Source<'a>;

/// The device's profile, which decides whether `__EMBEDDED_PROFILE__` is defined.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub enum Profile {
    #[default]
    Full,
    Embedded,
}

#[derive(Serialize)]
pub struct Request<'a> {
    pub source: Source<'a>,
    pub headers: &'a [Header<'a>],
    pub options: &'a Options,
    pub profile: Profile,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Compiled {
    pub spirv: Vec<u8>,
    /// Clang's warnings.
    pub log: String,
}
