//! How the pages word the facts about a kernel or an image.

use almacl_kernels::Description;
use bitstream_db::{BitstreamEntry, Limits, RegionFiles, Served};
use bytesize::ByteSize;
use indicatif::HumanCount;
use maud::{Markup, html};

/// A list of titled facts. Those without a value are left out.
pub fn list(facts: &[(&str, Option<String>)]) -> Markup {
    html! {
        dl {
            @for (title, value) in facts {
                @if let Some(value) = value { div { dt { (title) } dd { (value) } } }
            }
        }
    }
}

/// Turns a line of a kernel's documentation into a sentence. The first word gets a capital only if it
/// is an ordinary word, and not a name or the start of a formula.
pub fn sentence(line: &str) -> String {
    let mut text = line.trim().to_owned();
    let first_word = text.split(' ').next().unwrap_or_default();
    if first_word.len() > 1 && first_word.bytes().all(|byte| byte.is_ascii_lowercase()) {
        text[..1].make_ascii_uppercase();
    }
    if !text.is_empty() && !text.ends_with(['.', '!', '?']) {
        text.push('.');
    }
    text
}

pub fn summary(description: Option<&Description>) -> String {
    match description {
        Some(description) => sentence(&description.summary),
        None => "No image that a board gets describes this kernel.".to_owned(),
    }
}

pub fn speed(served: &Served) -> Option<String> {
    let items_per_second = served.items_per_second? as f64;
    let (unit, name) = match items_per_second {
        1e9.. => (1e9, " billion"),
        1e6.. => (1e6, " million"),
        _ => (1.0, ""),
    };
    Some(format!("{}{name} items/s", (items_per_second / unit * 100.0).round() / 100.0))
}

pub fn area(image: &BitstreamEntry) -> Option<String> {
    let area = image.about.area.iter();
    joined(area.map(|(resource, count)| format!("{} {resource}", HumanCount(*count))).collect())
}

pub fn regions(image: &BitstreamEntry) -> Option<String> {
    match &image.bitstream {
        RegionFiles::Relocatable(_) => Some("any".to_owned()),
        RegionFiles::Regions(files) => joined(files.keys().map(usize::to_string).collect()),
    }
}

/// What a board downloads in order to load the image into one region.
pub fn download(image: &BitstreamEntry) -> String {
    let bitstream = image.bitstream.files().iter().map(|file| file.size).max().unwrap_or(0);
    ByteSize(bitstream.saturating_add(image.firmware.map_or(0, |file| file.size))).to_string()
}

/// `description` gives the types in which to show the limits of scalars.
pub fn limits(limits: &Limits, description: Option<&Description>) -> Option<String> {
    let mut rules = Vec::new();
    for (rule, number) in [
        ("width at most", limits.max_width),
        ("width a multiple of", limits.width_multiple),
        ("height at least", limits.min_height),
        ("bytes of each buffer aligned to", limits.buffer_alignment),
        ("bytes of each buffer at most", limits.max_buffer_bytes),
    ] {
        if let Some(number) = number {
            rules.push(format!("{rule} {number}"));
        }
    }
    let arguments = description.map_or(&[][..], |description| &description.arguments);
    for (name, &most) in &limits.max_arguments {
        rules.push(match arguments.iter().find(|argument| argument.name == *name) {
            Some(argument) => {
                let bits = 0..=most.min(argument.element.all_bits());
                match argument.element.format_range(&bits).strip_prefix("0 to ") {
                    Some(most) => format!("{name} at most {most}"),
                    None => format!("{name} from {}", argument.element.format_range(&bits)),
                }
            }
            None => format!("{name} at most {most}"),
        });
    }
    rules.extend(limits.requires.iter().cloned());
    joined(rules)
}

fn joined(items: Vec<String>) -> Option<String> {
    if items.is_empty() { None } else { Some(items.join(", ")) }
}
