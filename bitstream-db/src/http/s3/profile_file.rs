//! Reads `~/.aws/config` or `~/.aws/credentials` for reqsign's parser.
//!
//! The AWS command line accepts two spellings that reqsign does not: a quoted profile name, and a
//! section whose lines are all indented. Both are rewritten here, and line numbers are kept.

use std::path::Path;

use crate::files::{self, FileError};

pub(super) const MAX_FILE_SIZE: u64 = 1 << 20;

#[derive(Debug, Default)]
pub(super) struct ProfileFile {
    pub text: String,
    /// The sections' titles, such as `default` and `profile lab`.
    pub sections: Vec<String>,
}

impl ProfileFile {
    /// A file that does not exist counts as empty, and so does a device such as `/dev/null`.
    pub(super) fn read(path: &Path) -> Result<Self, FileError> {
        if !path.is_file() {
            return Ok(Self::default());
        }
        Ok(Self::normalize(&files::read_text(path, MAX_FILE_SIZE)?))
    }

    fn normalize(text: &str) -> Self {
        let mut file = Self::default();
        // The indentation of the section's first setting. Deeper lines are nested in the one above.
        let mut section_indent = None;
        for line in text.lines() {
            let content = line.trim_start();
            let indent = line.len() - content.len();
            if let Some((title, rest)) = content.strip_prefix('[').and_then(|it| it.split_once(']'))
            {
                let title = unquote_title(title);
                file.text += &format!("[{title}]{rest}");
                file.sections.push(title);
                section_indent = None;
            } else if !content.is_empty() && !content.starts_with(['#', ';']) {
                let is_nested = indent > *section_indent.get_or_insert(indent);
                file.text += if is_nested { line } else { content };
            }
            file.text.push('\n');
        }
        file
    }
}

/// Turns `profile "my lab"` into `profile my lab`.
fn unquote_title(title: &str) -> String {
    match title.trim().split_once([' ', '\t']) {
        Some((kind @ ("profile" | "services" | "sso-session"), name)) => {
            format!("{kind} {}", name.trim().trim_matches(['"', '\'']))
        }
        _ => title.trim().to_owned(),
    }
}
