//! Splits a module's words into instructions.

use super::error::{Error, Result};
use spirv::Op;

/// The number that names a type, a value, a block or a function in a module.
pub type Id = u32;

const HEADER_WORDS: usize = 5;

#[derive(Clone, Copy, Debug)]
pub struct Instruction<'m> {
    pub op: Op,
    /// The words after the opcode.
    pub words: &'m [u32],
}

impl<'m> Instruction<'m> {
    fn too_short(&self) -> Error {
        Error::invalid(format_args!("Op{:?} has too few operands", self.op))
    }

    pub fn word(&self, index: usize) -> Result<u32> {
        self.words.get(index).copied().ok_or_else(|| self.too_short())
    }

    /// The words from `index` on.
    pub fn rest(&self, index: usize) -> Result<&'m [u32]> {
        self.words.get(index..).ok_or_else(|| self.too_short())
    }

    /// The string that starts at word `index`, and the words after it.
    pub fn string(&self, index: usize) -> Result<(String, &'m [u32])> {
        let words = self.rest(index)?;
        let bytes: Vec<u8> = words
            .iter()
            .flat_map(|word| word.to_le_bytes())
            .take_while(|&byte| byte != 0)
            .collect();
        let rest = words.get(bytes.len() / 4 + 1..).ok_or_else(|| self.too_short())?;
        Ok((String::from_utf8_lossy(&bytes).into_owned(), rest))
    }
}

/// The number that one or two words hold, low word first.
pub fn literal(words: &[u32]) -> u64 {
    words.iter().take(2).rev().fold(0, |number, &word| number << 32 | u64::from(word))
}

/// Checks a module's header, and splits the rest.
pub fn split(words: &[u32]) -> Result<Vec<Instruction<'_>>> {
    let Some((&[spirv::MAGIC_NUMBER, version, ..], mut rest)) =
        words.split_first_chunk::<HEADER_WORDS>()
    else {
        return Err(Error::invalid("it does not start with a SPIR-V header"));
    };
    if !(0x1_0000..=0x1_0600).contains(&version) {
        return Err(Error::unsupported(format_args!(
            "SPIR-V {}.{}",
            version >> 16,
            version >> 8 & 0xff
        )));
    }
    let mut instructions = Vec::new();
    while let Some(&first) = rest.first() {
        let Some([_, words @ ..]) = rest.split_off(..(first >> 16) as usize) else {
            return Err(Error::invalid("an instruction has an impossible length"));
        };
        let opcode = first & 0xffff;
        let op = Op::from_u32(opcode)
            .ok_or_else(|| Error::invalid(format_args!("opcode {opcode} is not known")))?;
        instructions.push(Instruction { op, words });
    }
    Ok(instructions)
}
