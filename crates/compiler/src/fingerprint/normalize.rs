//! Removes from a text of OpenCL C what cannot change its meaning.

use std::str::from_utf8;

/// These trigraphs stand for `\`, `#` and `^`, so they change where a line, a directive or a literal ends.
const TRIGRAPHS: [&str; 3] = ["??/", "??=", "??'"];

/// Clang may read the rest of such a line as plain text, in which `/*` starts no comment.
const TEXT_DIRECTIVES: [&[u8]; 3] = [b"error", b"warning", b"pragma"];

const SCALAR_TYPES: [&str; 8] =
    ["char", "uchar", "short", "ushort", "int", "uint", "long", "ulong"];

pub fn contains(text: &[u8], word: &str) -> bool {
    find(text, word).is_some()
}

fn find(text: &[u8], word: &str) -> Option<usize> {
    text.windows(word.len()).position(|window| window == word.as_bytes())
}

/// The text without comments, spliced lines and blank lines, and with one space for each run of white space.
pub fn normalize(text: &[u8]) -> Result<Vec<u8>, String> {
    if let Some(trigraph) = TRIGRAPHS.iter().find(|trigraph| contains(text, trigraph)) {
        return Err(format!("it has the trigraph {trigraph}"));
    }
    let spliced = splice(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text))?;
    let mut lines = Vec::new();
    let mut line = Vec::new();
    let mut rest = &spliced[..];
    while let Some(&byte) = rest.first() {
        let mut length = 1;
        if byte == b'\n' {
            end_line(&mut line, &mut lines);
        } else if rest.starts_with(b"//") {
            length = find(rest, "\n").unwrap_or(rest.len());
        } else if let Some(comment) = rest.strip_prefix(b"/*") {
            length = 4 + find(comment, "*/").ok_or("it has a comment that does not end")?;
            let is_text = directive(&line).is_some_and(|(name, _)| TEXT_DIRECTIVES.contains(&name));
            if is_text && rest[..length].contains(&b'\n') {
                return Err("a comment of several lines starts in one of its directives".to_owned());
            }
            push_space(&mut line);
        } else if byte == b'"' || byte == b'\'' {
            length = literal_length(rest);
            line.extend(&rest[..length]);
        } else if byte.is_ascii_whitespace() {
            push_space(&mut line);
        } else {
            line.push(byte);
        }
        rest = &rest[length..];
    }
    end_line(&mut line, &mut lines);
    Ok(lines)
}

/// Splits a normalized line that is a preprocessor directive into its name and the rest.
pub fn directive(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let rest = line.strip_prefix(b"#").or(line.strip_prefix(b"%:"))?.trim_ascii_start();
    let length = rest.iter().take_while(|&&byte| is_in_name(byte)).count();
    Some((&rest[..length], rest[length..].trim_ascii_start()))
}

/// Takes the last lines off a source, as far as each only defines a constant number. Returns the rest of the source and
/// the constants' names. Libraries such as pyopencl add one with a random name, to defeat a driver's cache.
pub fn split_last_constants(text: &[u8]) -> (&[u8], Vec<&str>) {
    let mut rest = text.trim_ascii_end();
    let mut names = Vec::new();
    while let Some(newline) = rest.iter().rposition(|&byte| byte == b'\n')
        && let Some(name) = constant_in(&rest[newline..])
        && !rest[..newline].trim_ascii_end().ends_with(b"\\")
    {
        names.push(name);
        rest = rest[..newline].trim_ascii_end();
    }
    (rest, names)
}

/// The name in a line such as `__constant int name = 0;`.
fn constant_in(line: &[u8]) -> Option<&str> {
    let (declaration, value) = from_utf8(line).ok()?.strip_suffix(';')?.split_once('=')?;
    let words: Vec<_> = declaration.split_ascii_whitespace().collect();
    let ["__constant" | "constant", scalar, name] = words[..] else { return None };
    let is_plain = SCALAR_TYPES.contains(&scalar)
        && name.bytes().all(is_in_name)
        && value.trim_ascii().parse::<u64>().is_ok();
    is_plain.then_some(name)
}

fn is_in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

/// Joins each line that ends in a backslash to the next one. Clang allows white space after the backslash.
fn splice(text: &[u8]) -> Result<Vec<u8>, String> {
    let mut spliced = Vec::new();
    for line in text.split(|&byte| byte == b'\n') {
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        if line.iter().any(|byte| b"\r\x0b\0".contains(byte)) {
            return Err("it has a control character within a line".to_owned());
        }
        match line.trim_ascii_end().strip_suffix(b"\\") {
            Some(start) => spliced.extend(start),
            None => spliced.extend(line.iter().chain(b"\n")),
        }
    }
    Ok(spliced)
}

/// The length of the string or character literal that starts `text`. One that is not closed ends with its line.
fn literal_length(text: &[u8]) -> usize {
    let mut is_escaped = false;
    for (index, &byte) in text.iter().enumerate().skip(1) {
        if byte == b'\n' {
            return index;
        } else if byte == text[0] && !is_escaped {
            return index + 1;
        }
        is_escaped = byte == b'\\' && !is_escaped;
    }
    text.len()
}

fn push_space(line: &mut Vec<u8>) {
    if line.last().is_some_and(|&last| last != b' ') {
        line.push(b' ');
    }
}

fn end_line(line: &mut Vec<u8>, lines: &mut Vec<u8>) {
    if !line.is_empty() {
        lines.extend(line.trim_ascii_end().iter().chain(b"\n"));
        line.clear();
    }
}
