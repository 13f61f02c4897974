//! A vendor's library, opened at run time.

#![expect(unsafe_code)]

use std::error::Error;
use std::ffi::OsStr;

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LOCAL, RTLD_NOW};

/// An open library. It is never closed, because vendors' libraries leave threads and exit handlers behind.
#[derive(Clone, Copy)]
pub struct Vendor(&'static Library);

impl Vendor {
    /// Opens the first of the candidates that can be opened. The error is that of the first candidate.
    pub fn open(candidates: &[impl AsRef<OsStr>]) -> Result<Self, String> {
        let mut attempts = candidates.iter().map(|name| Self::open_as(name.as_ref(), RTLD_LOCAL));
        let first = attempts.next().unwrap_or(Err("no library is named".to_owned()));
        first.or_else(|cause| attempts.find(Result::is_ok).unwrap_or(Err(cause)))
    }

    /// Lets the libraries that are opened later use this one's symbols.
    pub fn share(name: &OsStr) {
        let _ = Self::open_as(name, RTLD_GLOBAL);
    }

    fn open_as(name: &OsStr, scope: i32) -> Result<Self, String> {
        // SAFETY: the user, or the vendor's installer, has named it as a library for this purpose.
        let library = unsafe { Library::open(Some(name), RTLD_NOW | scope) };
        let explain = |error: libloading::Error| error.source().unwrap_or(&error).to_string();
        Ok(Self(Box::leak(Box::new(library.map_err(explain)?))))
    }

    /// # Safety
    /// `F` must be the type of the function.
    pub unsafe fn function<F: Copy>(self, name: &str) -> Result<F, String> {
        // SAFETY: the caller promises that the type is right, and the library is never closed.
        let symbol = unsafe { self.0.get::<F>(name) };
        symbol.map(|symbol| *symbol).map_err(|_| format!("its library lacks {name}"))
    }
}

/// Declares a struct of a library's functions, with `resolve` to fill it. Each prototype must be the
/// vendor's own.
macro_rules! functions {
    ($table:ident { $(fn $name:ident($($argument:ty),*) -> $result:ty;)* }) => {
        #[allow(non_snake_case)]
        #[derive(Clone, Copy)]
        struct $table {
            $($name: unsafe extern "C" fn($($argument),*) -> $result,)*
        }

        impl $table {
            fn resolve(library: $crate::boards::card::library::Vendor) -> Result<Self, String> {
                // SAFETY: the prototypes are the vendor's, as this macro requires.
                Ok(unsafe { Self { $($name: library.function(stringify!($name))?,)* } })
            }
        }
    };
}
pub(in crate::boards) use functions;

/// Room for a struct that a vendor fills in, and may enlarge in a later release.
#[repr(C, align(8))]
pub struct Reply(pub [u8; 4096]);

impl Reply {
    pub fn zeroed() -> Self {
        Self([0; 4096])
    }

    pub fn number(&self, at: usize, size: usize) -> u64 {
        almaif::wire::bits(&self.0[at..at + size])
    }

    pub fn text(&self, at: usize, size: usize) -> Option<String> {
        bitstream_db::formats::text(&self.0[at..at + size])
    }
}
