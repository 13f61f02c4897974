//! A kernel's page: what it does, its images, and how to call it.

use almacl_kernels::{Access, Argument, Description, Extent, Kind, Shape};
use maud::{Markup, html};

use super::example::Example;
use super::frame::{self, Frame};
use super::inventory::{KernelListing, OnShell, Release};
use super::{facts, snippet};

pub fn render(frame: &Frame, kernel: &KernelListing) -> Markup {
    let description = kernel.description();
    let is_offered = kernel.choices().next().is_some();
    let body = html! {
        @if !is_offered {
            p .notice { "No board gets this kernel from this database." }
        } @else if !kernel.is_ready() {
            p .notice {
                "Every image of this kernel is inexact: its results may differ from the kernel's definition. A board uses one only with the option "
                code { "allow-inexact=true" } "."
            }
        }
        @if let Some(description) = description { (arguments(description)) }
        section {
            h2 { "Images" }
            @for on_shell in kernel.shells.values() { (images(on_shell, description)) }
        }
        @if let Some(description) = description.filter(|_| is_offered) { (snippets(kernel, description)) }
        (frame.setup())
    };
    frame.page(Some(kernel.name), html! { (facts::summary(description)) }, body)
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
        Shape::Volume => {
            "The global size is the width by the height by the depth. A side that is left out is 1."
        }
    };
    html! {
        section #arguments {
            h2 { "Arguments" }
            p { (launch) }
            @for derived in &description.rules.derived {
                p { code { (derived.name) } " stands for " code { (derived.value) } "." }
            }
            @for condition in &description.rules.requires {
                p { "A launch must have " code { (condition) } "." }
            }
            ol .rows {
                @for argument in &description.arguments {
                    li {
                        code { (argument.type_name()) " " b { (argument.name) } }
                        div {
                            @if !argument.description.is_empty() { p dir="auto" { (facts::sentence(&argument.description)) } }
                            small { (usage(argument, description)) }
                        }
                    }
                }
            }
        }
    }
}

/// Whether an argument is read or written, and its size or its range.
fn usage(argument: &Argument, description: &Description) -> String {
    let (access, extent) = match &argument.kind {
        Kind::Scalar { range } => {
            return format!("Value: {}", argument.element.format_range(range));
        }
        Kind::Buffer { access: Access::Read, extent } => ("Input", extent),
        Kind::Buffer { access: Access::Write, extent } => ("Output", extent),
        Kind::Buffer { access: Access::ReadWrite, extent } => ("Input and output", extent),
    };
    match extent {
        Extent::PerItem => format!("{access}: one element for each item"),
        Extent::Fixed(1) => format!("{access}: one element"),
        Extent::Fixed(count) => format!("{access}: {count} elements"),
        Extent::Sized(count) => format!("{access}: {count} elements"),
        Extent::PerIndex { length, pitch } => {
            let split = description.rules.split.as_ref();
            let count = split.map_or("items".to_owned(), |split| split.along.to_string());
            let pitch = pitch.iter().map(|pitch| format!(", which start {pitch} elements apart"));
            format!("{access}: {count} runs of {length} elements{}", String::from_iter(pitch))
        }
        Extent::CountedBy(index) => {
            format!("{access}: as many elements as {}", description.arguments[*index].name)
        }
    }
}

/// The kernel's images for one shell. `description` is the one that the page shows.
fn images(on_shell: &OnShell, description: Option<&Description>) -> Markup {
    let shell = on_shell.shell;
    let is_different = |shown: &Description| {
        on_shell.choices.iter().any(|choice| !choice.description.has_same_interface(shown))
    };
    html! {
        h3 id={ "shell-" (shell.name) } { a href=(shell.page()) { (shell.name) } }
        @if let Some(why) = on_shell.why_absent() { p .reason { bdi { (facts::sentence(&why)) } } }
        @if description.is_some_and(is_different) {
            p .reason {
                "On this shell, the name can stand for a kernel with other arguments than those above. "
                code { "almacl kernels" } " shows those of your board."
            }
        }
        @for &release in &on_shell.releases { (image(release, on_shell.is_in_use(release.image), description)) }
    }
}

fn image(release: Release, is_in_use: bool, description: Option<&Description>) -> Markup {
    let Release { image, served } = release;
    let facts = facts::list(&[
        ("Speed", facts::speed(served)),
        ("Area", facts::area(image)),
        ("Limits", facts::limits(&served.limits, description)),
        ("Licence", image.about.licence.clone()),
        ("Part", image.about.part.clone()),
        ("Shell build", Some(image.shell_build.clone())),
        ("Regions", facts::regions(image)),
        ("Download", Some(facts::download(image))),
    ]);
    let status = if !is_in_use {
        "not in use"
    } else if served.inexact {
        "only with allow-inexact=true"
    } else {
        "in use"
    };
    html! {
        article .release .unused[!is_in_use] {
            h4 {
                span .badge .yanked[image.yanked.is_some()] { (image.version) } " " (image.name)
                @if served.inexact { " " span .badge .inexact { "inexact" } }
                " " span .status { (status) }
            }
            @if let Some(reason) = &image.yanked { p .reason { "Yanked: " bdi { (reason) } } }
            @if let Some(notes) = &image.about.notes { p dir="auto" { (notes) } }
            (facts)
        }
    }
}

/// Two programs that call the kernel, within the limits of the images that boards get.
fn snippets(kernel: &KernelListing, description: &Description) -> Markup {
    let choices = kernel.choices().filter(|it| it.description.has_same_interface(description));
    let limits: Vec<_> = choices.map(|choice| &choice.best.served.limits).collect();
    let example = Example::within(description, &limits);
    html! {
        section #snippets {
            h2 { "Call it" }
            p { "Each of these is a whole program that prints its results. Start it with " code { "almacl run" } "." }
            @if !example.fits_all {
                p .notice { "No single launch is within the limits of every image above, so you may have to change the example's size or values." }
            }
            (frame::listing("Python, with pyopencl", html! { (snippet::python(&example)) }))
            (frame::listing("C, linked with -lOpenCL", html! { (snippet::c(&example)) }))
        }
    }
}
