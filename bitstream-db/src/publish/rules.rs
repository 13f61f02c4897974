//! The rules for adding an image to a shell's index.

use std::convert::Infallible;

use super::error::{PublishError, Result};
use super::header::same_part;
use crate::blob::Blob;
use crate::image::{BitstreamEntry, fits_shell_build};

/// Whether two images have the same entry and the same files. A yank makes no difference.
pub(super) fn is_same_image<F: Clone>(
    published: &BitstreamEntry,
    new: &BitstreamEntry<F>,
    have_same_content: impl Fn(&Blob, &F) -> Result<bool>,
) -> Result<bool> {
    if without_files(published) != without_files(new) {
        return Ok(false);
    }
    for (published_file, new_file) in published.files().zip(new.files()) {
        if !have_same_content(published_file, new_file)? {
            return Ok(false);
        }
    }
    Ok(true)
}

fn without_files<F: Clone>(image: &BitstreamEntry<F>) -> BitstreamEntry<()> {
    let unyanked = BitstreamEntry { yanked: None, ..image.clone() };
    let Ok(entry) = unyanked.map_files(|_| Ok::<_, Infallible>(()));
    entry
}

/// All of a shell's images must be for one FPGA part.
pub(super) fn check_part(listed: &[BitstreamEntry], image: &BitstreamEntry) -> Result<()> {
    let mut current = listed.iter().filter(|other| other.yanked.is_none());
    if let Some(found) = &image.about.part
        && let Some(expected) = current.find_map(|other| other.about.part.as_ref())
        && !same_part(expected, found)
    {
        return Err(PublishError::Part { expected: expected.clone(), found: found.clone() });
    }
    Ok(())
}

/// An image must have every kernel of the version that it replaces on users' boards, apart from those
/// for which `may_drop` is true.
pub(super) fn check_kernels_kept(
    published: &[BitstreamEntry],
    image: &BitstreamEntry,
    may_drop: impl Fn(&str) -> bool,
) -> Result<()> {
    let versions: Vec<&BitstreamEntry> = published
        .iter()
        .filter(|other| other.name == image.name && other.yanked.is_none())
        .collect();
    let mut builds: Vec<&str> = versions.iter().map(|other| &*other.shell_build).collect();
    builds.push(&image.shell_build);
    builds.sort_unstable();
    builds.dedup();
    // An image for any build replaces a version for each build.
    for build in builds.into_iter().filter(|build| fits_shell_build(&image.shell_build, build)) {
        let fitting = versions.iter().filter(|other| fits_shell_build(&other.shell_build, build));
        let Some(in_use) = fitting.max_by_key(|other| other.precedence()) else { continue };
        if in_use.precedence() >= image.precedence() {
            continue;
        }
        let is_kept = |name: &str| image.kernels.iter().any(|kernel| kernel.name == name);
        let names = in_use.kernels.iter().map(|kernel| kernel.name.as_str());
        let dropped: Vec<_> = names.filter(|name| !is_kept(name) && !may_drop(name)).collect();
        if !dropped.is_empty() {
            return Err(PublishError::DropsKernels {
                image: format!("{} {}", image.name, image.version),
                replaced: in_use.version.to_string(),
                kernels: dropped.join(","),
            });
        }
    }
    Ok(())
}
