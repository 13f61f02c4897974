//! Where `--key` says that a secret signing key is.

use std::ffi::OsString;
use std::path::PathBuf;
use std::{env, io};

use anyhow::{Context, Result, ensure};
use bitstream_db::PublicKey;
use bitstream_db::publish::SigningKey;

#[derive(Clone)]
pub enum KeySource {
    /// A file or a pipe.
    Path(PathBuf),
    StandardInput,
    Variable(String),
}

impl From<OsString> for KeySource {
    fn from(argument: OsString) -> Self {
        if argument == "-" {
            Self::StandardInput
        } else if let Some(name) = argument.to_str().and_then(|text| text.strip_prefix("env:")) {
            Self::Variable(name.to_owned())
        } else {
            Self::Path(argument.into())
        }
    }
}

impl KeySource {
    /// Refuses a secret that was given in place of its source, before a message or a file's name can repeat it.
    pub fn check(&self) -> Result<()> {
        let text = match self {
            Self::Path(path) => path.to_string_lossy(),
            Self::Variable(name) => name.into(),
            Self::StandardInput => return Ok(()),
        };
        ensure!(
            !SigningKey::is_in(&text),
            "this is the secret key itself, which other users can see in a command line; give its file, or env: and the name of a variable"
        );
        ensure!(
            text.parse::<PublicKey>().is_err(),
            "this is a public key; give the file that has the secret key"
        );
        Ok(())
    }

    pub fn read(&self) -> Result<SigningKey> {
        self.check()?;
        match self {
            Self::Path(path) => Ok(SigningKey::read(path)?),
            Self::StandardInput => {
                SigningKey::read_from(io::stdin()).context("cannot use the key on standard input")
            }
            Self::Variable(name) => {
                let value = env::var_os(name).filter(|value| !value.is_empty());
                let value =
                    value.with_context(|| format!("the variable {name} is empty or not set"))?;
                SigningKey::read_from(value.as_encoded_bytes())
                    .with_context(|| format!("cannot use the key in the variable {name}"))
            }
        }
    }
}
