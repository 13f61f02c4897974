//! What the operator says of users: their weights, quotas and tokens.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use bitstream_db::{Digest, files};
use bytesize::ByteSize;

const MAX_FILE_SIZE: u64 = 16 << 20;
const SHORTEST_TOKEN: usize = 16;

pub fn parse_weight(text: &str) -> Result<(String, u32)> {
    let (user, weight) = text.split_once('=').context("it is not of the form USER=WEIGHT")?;
    let weight = weight.trim().parse().ok().filter(|weight| (1..=1000).contains(weight));
    Ok((user.trim().to_owned(), weight.context("a weight is a whole number from 1 to 1000")?))
}

pub fn parse_quota(text: &str) -> Result<(Option<String>, u64)> {
    let (user, size) = text
        .split_once('=')
        .map_or((None, text), |(user, size)| (Some(user.trim().to_owned()), size));
    let ByteSize(size) = size.trim().parse().ok().context("it is not a size, such as 4GiB")?;
    Ok((user, size))
}

/// Kept as hashes, so that how long a comparison takes says nothing of a token.
pub struct Tokens(HashMap<Digest, String>);

impl Tokens {
    /// From a `#` that begins a word, the rest of a line is a comment.
    pub fn read(path: &Path) -> Result<Self> {
        let (text, mut tokens) = (files::read_text(path, MAX_FILE_SIZE)?, HashMap::new());
        for (line, number) in text.lines().zip(1..) {
            let place = format!("{}, line {number}", path.display());
            match Vec::from_iter(line.split_whitespace().take_while(|word| !word.starts_with('#')))
                [..]
            {
                [] => {}
                [user, token] => {
                    let is_sound = token.len() >= SHORTEST_TOKEN
                        && token.bytes().all(|byte| byte.is_ascii_graphic());
                    ensure!(
                        is_sound,
                        "{place}: a token is at least {SHORTEST_TOKEN} printable ASCII characters"
                    );
                    let earlier = tokens.insert(Digest::of(token.as_bytes()), user.to_owned());
                    ensure!(
                        earlier.is_none_or(|earlier| earlier == user),
                        "{place}: another user has the same token"
                    );
                }
                _ => bail!("{place}: expected a user and then a token"),
            }
        }
        ensure!(!tokens.is_empty(), "{} has no token", path.display());
        Ok(Self(tokens))
    }

    pub fn user_of(&self, token: &str) -> Option<String> {
        self.0.get(&Digest::of(token.as_bytes())).cloned()
    }
}
