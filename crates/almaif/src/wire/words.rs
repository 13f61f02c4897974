//! Conversions between numbers, bytes and 32-bit words.

/// A 64-bit value as its low word and its high word.
pub fn split(value: u64) -> [u32; 2] {
    [value as u32, (value >> 32) as u32]
}

/// The value of one or two words, the low one first.
pub fn join(words: &[u32]) -> u64 {
    words.iter().rev().fold(0, |value, &word| value << 32 | u64::from(word))
}

/// The number in up to eight little-endian bytes.
pub fn bits(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte))
}

/// A raw file as words, the last one padded with zeros.
pub fn words_of(bytes: &[u8]) -> Vec<u32> {
    bytes.chunks(4).map(|word| bits(word) as u32).collect()
}
