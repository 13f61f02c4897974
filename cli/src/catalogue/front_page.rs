//! The front page: which kernel there is for which shell.

use std::collections::BTreeSet;

use almacl_kernels::alias;
use bitstream_db::RootIndex;
use maud::{Markup, html};

use super::{Catalogue, Entry, frame};
use crate::text::count;

pub(super) fn render(
    catalogue: &Catalogue,
    root: &RootIndex,
    shells: &[String],
    entries: &[Entry],
) -> Markup {
    let head = html! {
        h1 { (catalogue.title) }
        p { (count(entries.len(), "kernel")) " for " (count(shells.len(), "shell")) ", ready to call by name from any OpenCL program." }
    };
    let body = html! {
        (frame::setup(catalogue, root))
        section {
            div .heading {
                h2 { "Kernels" }
                input #search type="search" placeholder="Search kernels, shells, licences" aria-label="Search" hidden;
            }
            div .scroller tabindex="0" {
                table #matrix {
                    thead { tr { th scope="col" { "Kernel" } @for shell in shells { th scope="col" { (shell) } } } }
                    tbody {
                        @for entry in entries {
                            tr data-words=(words(entry)) {
                                th scope="row" { a href=(entry.page()) { (entry.name) } small { (entry.summary()) } }
                                @for shell in shells { td { (cell(entry, shell)) } }
                            }
                        }
                    }
                }
            }
            p #nothing .aside role="status" hidden[!entries.is_empty()] { "No kernel matches." }
        }
    };
    frame::page(&catalogue.title, root, head, body)
}

/// The version that a board would get.
fn cell(entry: &Entry, shell: &str) -> Markup {
    let Some(releases) = entry.releases.get(shell) else {
        return html! { span .absent aria-label="none" { "–" } };
    };
    let best = releases
        .iter()
        .filter(|(image, _)| image.yanked.is_none())
        .max_by_key(|(image, served)| (!served.inexact, image.precedence()));
    html! {
        @match best {
            Some((image, served)) => a .badge .inexact[served.inexact] href={ (entry.page()) "#shell-" (shell) } {
                (image.version) @if served.inexact { " inexact" }
            },
            None => span .badge .yanked { "yanked" },
        }
    }
}

/// What a search finds the kernel by.
fn words(entry: &Entry) -> String {
    let mut words = BTreeSet::from([entry.name.to_owned(), alias(entry.name), entry.summary()]);
    for (shell, releases) in &entry.releases {
        for (image, _) in releases.iter().filter(|(image, _)| image.yanked.is_none()) {
            words.extend(
                [(*shell).to_owned(), image.name.clone()]
                    .into_iter()
                    .chain(image.about.licence.clone())
                    .chain(image.about.part.clone()),
            );
        }
    }
    Vec::from_iter(words).join(" ").to_lowercase()
}
