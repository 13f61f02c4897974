//! The datagrams between the driver and almaif_litex_endpoint.sv. They consist of little-endian words.
//!
//! | Word | Request | Reply |
//! |---|---|---|
//! | 0 | "AL", the version and the operation | the same |
//! | 1 | the session | the board's session, which is 0 after a load |
//! | 2 | the request's number | the same |
//! | 3 | an address, or the session to open | the number of the next write that the board will take |
//! | 4 | the count of words in 16 bits, and the strobes of the first and the last word in 4 bits each | the count of words |
//! | 5 on | data | data |
//!
//! The board serves only requests of its session. It carries out a write, or opens a session, only if the
//! request has the number that it expects next. Reads change nothing, so their numbers only identify replies.

use std::iter;

const MAGIC: [u8; 3] = [b'A', b'L', 1];
const WORD: usize = 4;
/// The most words of data in a datagram. With its headers it then fits in 1500 bytes.
const MAX_WORDS: usize = 360;
pub(super) const MAX_REPLY_SIZE: usize = WORD * (5 + MAX_WORDS);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Operation {
    Open = 1,
    ReadRegisters = 2,
    WriteRegisters = 3,
    ReadMemory = 4,
    WriteMemory = 5,
}

impl Operation {
    /// Whether the board carries such requests out only once, and in the order of their numbers.
    pub fn is_sequenced(self) -> bool {
        !matches!(self, Self::ReadRegisters | Self::ReadMemory)
    }
}

/// The bytes that one request reads or writes. They need not be aligned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Span {
    pub address: u32,
    pub length: usize,
}

impl Span {
    /// Cuts the bytes into spans that each fit in a datagram. Only the first and the last have partial words.
    pub fn split(mut self) -> impl Iterator<Item = Self> {
        iter::from_fn(move || {
            let first = Self { length: self.length.min(WORD * MAX_WORDS - self.lead()), ..self };
            self.address += first.length as u32;
            self.length -= first.length;
            (first.length > 0).then_some(first)
        })
    }

    /// This span's bytes among the whole words of a reply, unless there are too few or too many of those.
    pub fn bytes_in(self, words: &[u8]) -> Option<&[u8]> {
        (words.len() == WORD * self.words()).then(|| &words[self.lead()..][..self.length])
    }

    /// How many bytes of its first word come before it.
    fn lead(self) -> usize {
        self.address as usize % WORD
    }

    fn words(self) -> usize {
        (self.lead() + self.length).div_ceil(WORD)
    }
}

pub(super) struct Header {
    pub operation: Operation,
    pub session: u32,
    pub number: u32,
}

impl Header {
    /// A request to read `span`, or to write `data` there.
    pub fn access(&self, span: Span, data: &[u8]) -> Vec<u8> {
        let trail = WORD * span.words() - span.lead() - span.length;
        let (first_strobes, last_strobes) = (0xF << span.lead() & 0xF, 0xF >> trail);
        let extent = span.words() as u32 | first_strobes << 16 | last_strobes << 20;
        let mut request = self.encode(span.address - span.lead() as u32, extent);
        if !data.is_empty() {
            request.extend_from_slice(&[0; WORD][..span.lead()]);
            request.extend_from_slice(data);
            request.extend_from_slice(&[0; WORD][..trail]);
        }
        request
    }

    pub fn open(&self, new_session: u32) -> Vec<u8> {
        self.encode(new_session, 0)
    }

    fn encode(&self, address: u32, extent: u32) -> Vec<u8> {
        let words = [self.session, self.number, address, extent].map(u32::to_le_bytes);
        [&MAGIC[..], &[self.operation as u8], words.as_flattened()].concat()
    }
}

pub(super) struct Reply<'a> {
    pub session: u32,
    pub number: u32,
    pub expected: u32,
    pub data: &'a [u8],
}

impl<'a> Reply<'a> {
    /// It is `None` for anything but a reply to that operation.
    pub fn parse(datagram: &'a [u8], operation: Operation) -> Option<Self> {
        let rest = datagram.strip_prefix(&MAGIC)?.strip_prefix(&[operation as u8])?;
        let header = rest.as_chunks::<WORD>().0.first_chunk()?;
        let [session, number, expected, count] = header.map(u32::from_le_bytes);
        let data = &rest[size_of_val(header)..];
        let is_whole = data.len() as u64 == WORD as u64 * u64::from(count);
        is_whole.then_some(Self { session, number, expected, data })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_ends_of_a_transfer_have_partial_words() {
        let spans = Vec::from_iter(Span { address: 7, length: 2880 }.split());
        let expected = [(7, 1437), (1444, 1440), (2884, 3)];
        assert_eq!(spans, expected.map(|(address, length)| Span { address, length }));
    }

    #[test]
    fn a_write_inside_one_word_has_both_strobes_on_that_word() {
        let header = Header { operation: Operation::WriteMemory, session: 9, number: 0x102 };
        assert_eq!(
            header.access(Span { address: 0x15, length: 2 }, b"xy"),
            b"AL\x01\x05\x09\0\0\0\x02\x01\0\0\x14\0\0\0\x01\0\x7E\0\0xy\0"
        );
    }
}
