//! How the root key adds, changes and revokes publishers.

use std::time::{Duration, SystemTime};

use super::error::{PublishError, Result};
use super::root_writer::{RootWriter, unix_seconds};
use crate::delegation::{Delegation, Scope};
use crate::index::RootIndex;
use crate::key::PublicKey;

/// What a publisher is to be allowed.
pub struct Grant {
    pub name: String,
    pub key: PublicKey,
    pub scope: Scope,
    pub valid_for: Duration,
}

/// Adds a publisher to `root`, or replaces the scope and the expiry of the one with this name. If that one has another
/// key, the old key is revoked and the new one takes over its images.
pub(super) fn delegate(writer: &RootWriter, root: &mut RootIndex, grant: &Grant) -> Result<()> {
    let position = root.delegations.iter().position(|it| it.name == grant.name);
    let old = position.map(|position| root.delegations.remove(position));
    check_unused(root, grant.key)?;
    let mut new = Delegation {
        name: grant.name.clone(),
        id: random_id()?,
        key: grant.key,
        expires: unix_seconds(SystemTime::now()).saturating_add(grant.valid_for.as_secs()),
        scope: grant.scope.clone(),
        publication: None,
    };
    match old {
        Some(old) if old.key == grant.key => {
            new.id = old.id;
            new.publication = old.publication;
        }
        // The new id starts a new count, so the old key cannot have used up the sequence numbers.
        Some(old) => {
            root.revoked.push(old.key);
            if let Some(contents) = old.contents() {
                writer.sign_publication(&mut new, contents.shells.clone(), &writer.key)?;
            }
        }
        None => {}
    }
    root.delegations.insert(position.unwrap_or(root.delegations.len()), new);
    Ok(())
}

/// Removes a publisher and its images from `root`.
pub(super) fn revoke(root: &mut RootIndex, name: &str) -> Result<()> {
    let position = root.delegations.iter().position(|it| it.name == name);
    let position = position.ok_or_else(|| PublishError::UnknownPublisher(name.to_owned()))?;
    root.revoked.push(root.delegations.remove(position).key);
    Ok(())
}

/// A key has one role in a database, and never gets another.
pub(super) fn check_unused(root: &RootIndex, key: PublicKey) -> Result<()> {
    let is_used = root.signer == Some(key)
        || root.rotations.iter().any(|rotation| rotation.claimed_signer() == Some(key))
        || root.revoked.contains(&key)
        || root.delegation_to(&key).is_some();
    if is_used { Err(PublishError::KeyReused) } else { Ok(()) }
}

fn random_id() -> Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(PublishError::Random)?;
    Ok(hex::encode(bytes))
}
