//! The front page: the shells, and which kernels a board with each of them gets.

use std::collections::BTreeSet;

use almacl_kernels::alias;
use maud::{Markup, html};

use super::compiled::CompiledKernels;
use super::facts;
use super::frame::Frame;
use super::inventory::{Inventory, KernelListing};
use crate::text::count;

pub fn render(frame: &Frame, inventory: &Inventory, compiled: &CompiledKernels) -> Markup {
    let Inventory { shells, kernels } = inventory;
    let ready = kernels.values().filter(|kernel| kernel.is_ready()).count();
    let lead = html! {
        (count(ready, "kernel")) " for " (count(shells.len(), "shell"))
        @if ready > 0 && !frame.root.has_expired() {
            span .until-expiry { ", ready to call by name from any OpenCL program" }
        }
        @if compiled.count() > 0 { ", and " (count(compiled.count(), "kernel")) " in OpenCL C" }
        "."
    };
    let body = html! {
        (frame.setup())
        section {
            div .heading {
                h2 { "Kernels" }
                input #search type="search" placeholder="Search by purpose, name or shell" aria-label="Search" hidden;
            }
            div .scroller tabindex="0" hidden[kernels.is_empty() && compiled.count() > 0] {
                table #matrix .matrix {
                    thead { tr { th scope="col" { "Kernel" } @for shell in *shells { th scope="col" { (shell.name) } } } }
                    tbody {
                        @for kernel in kernels.values() {
                            tr data-words=(search_words(kernel)) {
                                th scope="row" { a href=(kernel.page()) { (kernel.name) } small { (facts::summary(kernel.description())) } }
                                @for shell in *shells { td { (cell(kernel, &shell.name)) } }
                            }
                        }
                    }
                }
            }
            p #nothing .aside role="status" hidden[!kernels.is_empty() || compiled.count() > 0] { "No kernel matches." }
        }
        @if compiled.count() > 0 { (compiled.table(shells)) }
        section #shells {
            h2 { "Shells" }
            p .aside { "Each shell's page gives the speed and area of its images. " code { "almacl boards" } " shows which shell you have." }
            ul { @for shell in *shells { li { a href=(shell.page()) { (shell.name) } } } }
        }
    };
    frame.page(None, lead, body)
}

/// The version that a board with this shell gets, or else why it gets none. If the shell has several
/// builds, each has its own line.
fn cell(kernel: &KernelListing, shell: &str) -> Markup {
    let Some(on_shell) = kernel.shells.get(shell) else {
        return html! { span .absent aria-label="none" { "–" } };
    };
    let link = format!("{}#shell-{shell}", kernel.page());
    html! {
        @if on_shell.choices.is_empty() { a .badge .yanked href=(link) { (on_shell.absence()) } }
        @for choice in &on_shell.choices {
            @let inexact = choice.best.served.inexact;
            a .badge .inexact[inexact] href=(link) { (choice.best.image.version) @if inexact { " inexact" } }
            @if on_shell.shell.builds.len() > 1 { span .build { "build " (choice.build) } }
        }
    }
}

/// The text in which a search looks for the kernel.
fn search_words(kernel: &KernelListing) -> String {
    let alias = alias(kernel.name);
    let mut words = BTreeSet::from([kernel.name, &alias]);
    if let Some(description) = kernel.description() {
        words.insert(&description.summary);
        words.extend(description.keywords.iter().map(String::as_str));
    }
    for (shell, on_shell) in &kernel.shells {
        for release in on_shell.choices.iter().flat_map(|choice| &choice.candidates) {
            let image = release.image;
            words.extend([*shell, &image.name]);
            words.extend(image.about.licence.as_deref());
            words.extend(image.about.part.as_deref());
        }
    }
    Vec::from_iter(words).join(" ").to_lowercase()
}
