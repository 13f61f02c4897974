//! The kernels that were built from OpenCL C or SPIR-V. Programs reach those through their source, and not by a name.

use std::collections::{BTreeMap, BTreeSet};

use bitstream_db::Blob;
use maud::{Markup, html};

use super::facts;
use super::frame::{self, Frame};
use super::inventory::{Release, Shell};

/// A longer source gets no page.
const MAX_SOURCE_SIZE: u64 = 1 << 20;

/// The images that boards get of one kernel, by the shell's name.
type OnShells<'a> = BTreeMap<&'a str, Vec<Release<'a>>>;

/// The compiled kernels that some board gets, by their signature and then by the hash of their code.
pub struct CompiledKernels<'a>(BTreeMap<(&'a str, &'a str), OnShells<'a>>);

impl<'a> CompiledKernels<'a> {
    pub fn new(shells: &'a [Shell]) -> Self {
        let mut kernels = BTreeMap::<_, OnShells>::new();
        for shell in shells {
            for release in shell.builds.iter().flat_map(|build| build.compiled()) {
                let key = (signature(release), release.served.name.as_str());
                kernels.entry(key).or_default().entry(&shell.name).or_default().push(release);
            }
        }
        Self(kernels)
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// The published sources that get a page, by the page's name.
    pub fn sources(&self) -> BTreeMap<String, Blob> {
        let releases = self.0.values().flat_map(|on_shells| on_shells.values().flatten());
        releases.flat_map(|&release| sources(release)).collect()
    }

    /// The front page's table.
    pub fn table(&self, shells: &[Shell]) -> Markup {
        html! {
            section #compiled {
                h2 { "Kernels in OpenCL C" }
                p .aside { "A program that builds one of these runs it on the board as it is. Each shell's page has their images." }
                div .scroller tabindex="0" {
                    table .matrix {
                        thead { tr { th scope="col" { "Kernel" } @for shell in shells { th scope="col" { (shell.name) } } } }
                        tbody {
                            @for ((signature, _), on_shells) in &self.0 {
                                @let (name, parameters) = signature.split_at(signature.find('(').unwrap_or(signature.len()));
                                @let words = format!("{signature} {}", Vec::from_iter(on_shells.keys().copied()).join(" "));
                                tr data-words=(words.to_lowercase()) {
                                    th scope="row" { bdi { (name) } small dir="auto" { (parameters) } }
                                    @for shell in shells { td { (cell(shell, on_shells)) } }
                                }
                            }
                        }
                    }
                }
            }
        }
    }
}

fn cell(shell: &Shell, on_shells: &OnShells) -> Markup {
    let Some(releases) = on_shells.get(shell.name.as_str()) else {
        return html! { span .absent aria-label="none" { "–" } };
    };
    let versions: BTreeSet<_> = releases.iter().map(|release| &release.image.version).collect();
    html! { @for version in versions { a .badge href=(shell.page()) { (version) } } }
}

/// The cards for a shell's page: one for each image among `releases`.
pub fn cards<'a>(releases: impl Iterator<Item = Release<'a>>) -> Markup {
    let mut by_image = BTreeMap::<_, Vec<_>>::new();
    for release in releases {
        by_image.entry(&release.image.name).or_default().push(release);
    }
    html! {
        @for releases in by_image.values() {
            @let image = releases[0].image;
            @let needs = if image.programs.is_empty() { "SPIR-V, or the publisher's version of clang" } else { "no compiler" };
            article .release {
                h4 { span .badge { (image.version) } " " (image.name) }
                (facts::list(&[
                    ("Programs need", Some(needs.to_owned())),
                    ("Part", image.about.part.clone()),
                    ("Download", Some(facts::download(image))),
                ]))
                @for &release in releases {
                    div .kernel {
                        p { code dir="auto" { (signature(release)) } }
                        (facts::list(&[("Speed", facts::speed(release.served))]))
                    }
                }
                @for (index, (page, _)) in sources(releases[0]).enumerate() {
                    a href=(page) { "Source " (index + 1) } " "
                }
            }
        }
    }
}

pub fn source_page(frame: &Frame, text: &[u8]) -> Markup {
    let lead = html! { "A source from which images in this database were built, with the files that it includes." };
    frame.page(
        Some("Source"),
        lead,
        frame::listing("OpenCL C", html! { (String::from_utf8_lossy(text)) }),
    )
}

fn signature(release: Release<'_>) -> &str {
    release.served.signature.as_ref().unwrap_or(&release.served.name)
}

fn sources(release: Release<'_>) -> impl Iterator<Item = (String, Blob)> {
    let files = release.image.programs.iter().filter_map(|program| program.source);
    files
        .filter(|file| file.unpacked_size <= MAX_SOURCE_SIZE)
        .map(|file| (format!("source-{}.html", file.sha256), file))
}
