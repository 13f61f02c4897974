//! The shares of the boards, which the kubelet knows as devices with names like `board0-share3`.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use almacl_protocol::grant::{Grant, GrantedBoard};
use anyhow::{Context, Result};

/// How the operator has divided each board.
#[derive(Clone, Copy)]
pub struct ShareTerms {
    pub shares_per_board: u32,
    /// The weight of one share.
    pub weight: u32,
    /// The quota of one share. Without it, the shares divide the board's memory.
    pub quota: Option<u64>,
}

/// What the plugin knows of one of the daemon's boards.
#[derive(Clone, PartialEq, Eq)]
pub struct BoardFacts {
    pub shell: String,
    pub memory_size: u64,
    pub is_healthy: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Share {
    pub board: usize,
    pub number: u32,
}

impl fmt::Display for Share {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "board{}-share{}", self.board, self.number)
    }
}

impl FromStr for Share {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Self> {
        let parse = || {
            let (board, number) = name.strip_prefix("board")?.split_once("-share")?;
            Some(Self { board: board.parse().ok()?, number: number.parse().ok()? })
        };
        parse().with_context(|| format!("{name:?} is not one of almacl's devices"))
    }
}

pub fn parse_all(names: &[String]) -> Result<BTreeSet<Share>> {
    names.iter().map(|name| name.parse()).collect()
}

impl ShareTerms {
    /// The shares of one board add up, in weight and in quota.
    pub(super) fn grant(&self, shares: &BTreeSet<Share>, boards: &[BoardFacts]) -> Result<Grant> {
        let mut granted = Vec::new();
        for (board, count) in count_by_board(shares) {
            let facts = boards.get(board).with_context(|| format!("there is no board {board}"))?;
            let quota = self.quota.unwrap_or(facts.memory_size / u64::from(self.shares_per_board));
            granted.push(GrantedBoard {
                board,
                weight: self.weight.saturating_mul(count as u32),
                quota: quota.saturating_mul(count as u64),
            });
        }
        Ok(Grant { shares: shares.iter().map(Share::to_string).collect(), boards: granted })
    }
}

/// Chooses `count` shares that include the `required` ones. One container's shares are kept on one board
/// if they can be, and the emptiest board is taken, so that different containers get different boards.
pub fn choose(available: &BTreeSet<Share>, required: &BTreeSet<Share>, count: usize) -> Vec<Share> {
    let (free, taken) = (count_by_board(available), count_by_board(required));
    let mut others = Vec::from_iter(available.difference(required).copied());
    others.sort_by_key(|share| Reverse((taken.get(&share.board), free[&share.board])));
    required.iter().copied().chain(others).take(count).collect()
}

fn count_by_board(shares: &BTreeSet<Share>) -> BTreeMap<usize, usize> {
    let mut counts = BTreeMap::new();
    for share in shares {
        *counts.entry(share.board).or_default() += 1;
    }
    counts
}
