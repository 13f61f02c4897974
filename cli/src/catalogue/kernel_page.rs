//! A kernel's page: what it does, how to call it, and its images.

use almacl_kernels::{Access, Argument, Description, Extent, Kind, Shape};
use bitstream_db::{Bitstream, Image, Limits, RootIndex, Served};
use bytesize::ByteSize;
use indicatif::HumanCount;
use maud::{Markup, html};

use super::{Catalogue, Entry, frame, snippet};

pub(super) fn render(catalogue: &Catalogue, root: &RootIndex, entry: &Entry) -> Markup {
    let head = html! {
        nav { a href="index.html" { "← " (catalogue.title) } }
        h1 .name { (entry.name) }
        p { (entry.summary()) }
    };
    let body = html! {
        @if let Some(description) = &entry.description { (arguments(description)) }
        section {
            h2 { "Images" }
            @for (shell, releases) in &entry.releases {
                h3 id={ "shell-" (shell) } { (shell) }
                @for (image, served) in releases { (release(image, served)) }
            }
        }
        @if let Some(description) = &entry.description {
            section #snippets {
                h2 { "Call it" }
                (frame::listing("Python, with pyopencl", html! { (snippet::python(description)) }))
                (frame::listing("C", html! { (snippet::c(description)) }))
            }
        }
        (frame::setup(catalogue, root))
    };
    frame::page(&format!("{} – {}", entry.name, catalogue.title), root, head, body)
}

fn arguments(description: &Description) -> Markup {
    let launch = match description.shape {
        Shape::ElementWise => {
            "The global size is the number of items, which are independent. It may have a 1-D offset."
        }
        Shape::Sequence => "The global size is the number of items, which are taken in order.",
        Shape::Picture => {
            "The global size is the width by the height of a row-major picture with no padding."
        }
    };
    html! {
        section #arguments {
            h2 { "Arguments" }
            p { (launch) }
            div .scroller {
                table {
                    thead { tr { @for title in ["Name", "Type", "Use", "Size or range"] { th scope="col" { (title) } } } }
                    tbody {
                        @for argument in &description.arguments {
                            tr {
                                td { code { (argument.name) } }
                                td { code { (argument.type_name()) } }
                                td { @match argument.access() { Some(Access::Read) => "read", Some(Access::Write) => "written", None => "value" } }
                                td { (extent(argument, description)) }
                            }
                        }
                    }
                }
            }
        }
    }
}

fn extent(argument: &Argument, description: &Description) -> String {
    match &argument.kind {
        Kind::Scalar { range } => format!("{} to {}", range.start(), range.end()),
        Kind::Buffer { extent: Extent::PerItem, .. } => "one per item".to_owned(),
        Kind::Buffer { extent: Extent::Fixed(count), .. } => count.to_string(),
        Kind::Buffer { extent: Extent::CountedBy(index), .. } => {
            format!("as many as {}", description.arguments[*index].name)
        }
    }
}

fn release(image: &Image, served: &Served) -> Markup {
    let (about, listed) =
        (&image.about, |items: Vec<String>| Some(items.join(", ")).filter(|list| !list.is_empty()));
    let regions = match &image.bitstream {
        Bitstream::Relocatable(_) => Some("any".to_owned()),
        Bitstream::Regions(files) => listed(files.keys().map(usize::to_string).collect()),
    };
    let download = image.bitstream.files().iter().map(|file| file.size).max().unwrap_or(0)
        + image.firmware.map_or(0, |file| file.size);
    let facts = [
        ("Speed", served.items_per_second.map(speed)),
        (
            "Area",
            listed(
                about
                    .area
                    .iter()
                    .map(|(resource, count)| format!("{} {resource}", HumanCount(*count)))
                    .collect(),
            ),
        ),
        ("Limits", listed(limits(&served.limits))),
        ("Licence", about.licence.clone()),
        ("Part", about.part.clone()),
        ("Shell build", Some(image.shell_build.clone())),
        ("Regions", regions),
        ("Download", Some(ByteSize(download).to_string())),
    ];
    html! {
        article .release {
            h4 {
                span .badge .yanked[image.yanked.is_some()] { (image.version) } " " (image.name)
                @if served.inexact { " " span .badge .inexact { "inexact" } }
            }
            @if let Some(reason) = &image.yanked { p .reason { "Yanked: " bdi { (reason) } } }
            @if let Some(notes) = &about.notes { p dir="auto" { (notes) } }
            dl { @for (title, fact) in facts { @if let Some(fact) = fact { div { dt { (title) } dd { (fact) } } } } }
        }
    }
}

fn speed(items_per_second: u64) -> String {
    let (unit, name) = [(1e9, " billion"), (1e6, " million")]
        .into_iter()
        .find(|(unit, _)| items_per_second as f64 >= *unit)
        .unwrap_or((1.0, ""));
    format!("{}{name} items/s", (items_per_second as f64 / unit * 100.0).round() / 100.0)
}

fn limits(limits: &Limits) -> Vec<String> {
    let sizes = [
        ("width at most", limits.max_width),
        ("width a multiple of", limits.width_multiple),
        ("height at least", limits.min_height),
    ];
    let sizes = sizes.into_iter().filter_map(|(rule, number)| Some(format!("{rule} {}", number?)));
    sizes
        .chain(limits.max_arguments.iter().map(|(name, most)| format!("{name} at most {most}")))
        .collect()
}
