//! A shell's page: the images that a board with that shell gets, with their speed and area.

use std::collections::BTreeMap;

use almacl_kernels::Description;
use bitstream_db::{ANY_SHELL_BUILD, BitstreamEntry, Served};
use maud::{Markup, html};

use super::frame::Frame;
use super::inventory::{Shell, ShellBuild, kernel_page_name};
use super::{compiled, facts};

const NOT_STATED: &str = "not stated";

/// An image that a board gets, and the kernels that the board may run on it.
struct OfferedBitstream<'a> {
    image: &'a BitstreamEntry,
    kernels: Vec<(&'a Description, &'a Served)>,
}

pub fn render(frame: &Frame, shell: &Shell) -> Markup {
    let body = html! {
        @for build in &shell.builds {
            @let images = offered_images(build);
            section {
                h2 {
                    @if build.name != ANY_SHELL_BUILD { "Shell build " (build.name) }
                    @else if shell.builds.len() > 1 { "Other shell builds" }
                    @else { "Any shell build" }
                }
                @if images.is_empty() && build.compiled().next().is_none() { p .notice { "A board with this build gets no image." } }
                @for offered in &images { (card(offered)) }
                (compiled::cards(build.compiled()))
            }
        }
        (frame.setup())
    };
    let lead = html! { "The images that a board with this shell gets. Their publishers state their speed and area." };
    frame.page(Some(&shell.name), lead, body)
}

fn offered_images(build: &ShellBuild) -> Vec<OfferedBitstream<'_>> {
    let mut by_name = BTreeMap::new();
    for choice in build.choices() {
        for release in choice.candidates {
            let image = release.image;
            let offered = by_name
                .entry(&image.name)
                .or_insert(OfferedBitstream { image, kernels: Vec::new() });
            offered.kernels.push((choice.description, release.served));
        }
    }
    by_name.into_values().collect()
}

fn card(offered: &OfferedBitstream) -> Markup {
    let image = offered.image;
    let facts = facts::list(&[
        ("Area", Some(facts::area(image).unwrap_or(NOT_STATED.to_owned()))),
        ("Licence", image.about.licence.clone()),
        ("Part", image.about.part.clone()),
        ("Download", Some(facts::download(image))),
    ]);
    html! {
        article .release {
            h4 { span .badge { (image.version) } " " (image.name) }
            (facts)
            @for &(description, served) in &offered.kernels {
                div .kernel {
                    p {
                        a .name href=(kernel_page_name(&description.name)) { (description.name) }
                        @if served.inexact { " " span .badge .inexact { "inexact" } }
                    }
                    (facts::list(&[
                        ("Speed", Some(facts::speed(served).unwrap_or(NOT_STATED.to_owned()))),
                        ("Limits", facts::limits(&served.limits, Some(description))),
                    ]))
                }
            }
        }
    }
}
