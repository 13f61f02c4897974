//! Turns the records that a kernel's `printf` calls left in its print buffer into text.

use crate::ir::{
    ADDRESS_SHIFT, Kernel, ObjectKind, PRINT_BUFFER_SIZE, PrintFormat, Type, semantics,
};

/// Larger widths and precisions count as this.
const MAX_FIELD: usize = 4096;

/// Text past this many bytes from one print buffer is dropped.
const MAX_TEXT: usize = 64 << 20;

/// The bytes at the start of a print buffer that count the bytes of records after them.
pub const COUNT_SIZE: usize = 8;

/// How many bytes of a print buffer are in use, given its start. Calls that found no room are counted too.
pub fn used_size(count: [u8; COUNT_SIZE]) -> u64 {
    u64::from_le_bytes(count).saturating_add(COUNT_SIZE as u64).min(PRINT_BUFFER_SIZE)
}

/// The part of a print buffer that is in use. It is empty for a kernel that has no buffer.
pub fn used_part(buffer: &[u8]) -> &[u8] {
    let used = buffer.first_chunk().map_or(0, |count| used_size(*count));
    &buffer[..buffer.len().min(used as usize)]
}

/// Formats the records in a print buffer. The buffer may come from a board, so it is not trusted: formatting stops at
/// the first record that is damaged or incomplete.
pub fn format(kernel: &Kernel, buffer: &[u8]) -> Vec<u8> {
    let mut words = buffer.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
    let used = words.next().unwrap_or(0) / 8;
    let mut words = words.take(usize::try_from(used).unwrap_or(usize::MAX));
    let mut text = Vec::new();
    while let Some(number) = words.next()
        && let Some(call) =
            usize::try_from(number.wrapping_sub(1)).ok().and_then(|index| kernel.formats.get(index))
        && text.len() < MAX_TEXT
    {
        let count = call.arguments.iter().map(|argument| usize::from(argument.components)).sum();
        let values: Vec<u64> = words.by_ref().take(count).collect();
        if values.len() < count {
            break;
        }
        format_call(kernel, call, &values, &mut text);
    }
    text
}

fn format_call(kernel: &Kernel, call: &PrintFormat, mut values: &[u64], text: &mut Vec<u8>) {
    let mut arguments = call.arguments.iter().map(|argument| {
        (argument.ty, values.split_off(..usize::from(argument.components)).unwrap_or_default())
    });
    let mut rest = &call.format[..];
    while let Some(&byte) = rest.split_off_first()
        && text.len() < MAX_TEXT
    {
        if byte != b'%' {
            text.push(byte);
            continue;
        }
        let mut after = rest;
        let mut next_number =
            || arguments.next().and_then(|(ty, bits)| Some(ty.signed(*bits.first()?)));
        let conversion = Conversion::parse(&mut after, &mut next_number);
        if conversion.letter == b'%' {
            text.push(b'%');
            rest = after;
        } else if b"diouxXfFeEgGaAcsp".contains(&conversion.letter)
            && let Some((ty, components)) = arguments.next()
        {
            for (index, &bits) in components.iter().enumerate() {
                if index > 0 {
                    text.push(b',');
                }
                conversion.write(kernel, ty, bits & ty.mask(), text);
            }
            rest = after;
        } else {
            // A conversion that is not valid, or has no argument, is printed as it stands.
            text.push(b'%');
        }
    }
}

/// One `%` conversion of a format.
#[derive(Default)]
struct Conversion {
    left: bool,
    plus: bool,
    space: bool,
    alternate: bool,
    zero: bool,
    width: usize,
    precision: Option<usize>,
    /// The type that `hh` or `h` narrows an integer to.
    narrow: Option<Type>,
    letter: u8,
}

impl Conversion {
    /// Parses what follows a `%`. `next_number` gives the argument for a `*`.
    fn parse(rest: &mut &[u8], next_number: &mut impl FnMut() -> Option<i64>) -> Conversion {
        let mut conversion = Conversion::default();
        loop {
            match rest.first() {
                Some(b'-') => conversion.left = true,
                Some(b'+') => conversion.plus = true,
                Some(b' ') => conversion.space = true,
                Some(b'#') => conversion.alternate = true,
                Some(b'0') => conversion.zero = true,
                _ => break,
            }
            *rest = &rest[1..];
        }
        let mut field = |rest: &mut &[u8]| {
            if skip(rest, b"*") { next_number().unwrap_or(0) } else { number(rest) }
        };
        let clamp = |number: i64| number.unsigned_abs().min(MAX_FIELD as u64) as usize;
        let width = field(rest);
        conversion.left |= width < 0;
        conversion.width = clamp(width);
        if skip(rest, b".") {
            conversion.precision = Some(field(rest)).filter(|&precision| precision >= 0).map(clamp);
        }
        // The argument's own type gives the length of a vector.
        if skip(rest, b"v") {
            number(rest);
        }
        let lengths: [(&[u8], _); 6] = [
            (b"hh", Some(Type::I8)),
            (b"hl", None),
            (b"h", Some(Type::I16)),
            (b"ll", None),
            (b"l", None),
            (b"z", None),
        ];
        conversion.narrow =
            lengths.into_iter().find(|(prefix, _)| skip(rest, prefix)).and_then(|(_, ty)| ty);
        conversion.letter = rest.split_off_first().copied().unwrap_or(0);
        conversion
    }

    fn write(&self, kernel: &Kernel, ty: Type, bits: u64, text: &mut Vec<u8>) {
        match self.letter {
            b'c' => self.pad("", &[bits as u8], false, text),
            b's' => {
                let string = constant_string(kernel, bits).unwrap_or(b"(null)");
                self.pad(
                    "",
                    &string[..string.len().min(self.precision.unwrap_or(usize::MAX))],
                    false,
                    text,
                );
            }
            b'p' => self.pad("0x", format!("{bits:x}").as_bytes(), false, text),
            b'd' | b'i' | b'o' | b'u' | b'x' | b'X' => {
                self.write_integer(self.narrow.unwrap_or(ty), bits, text)
            }
            _ => self.write_float(semantics::to_float(ty, bits), text),
        }
    }

    fn sign(&self, negative: bool) -> &'static str {
        if negative {
            "-"
        } else if self.plus {
            "+"
        } else if self.space {
            " "
        } else {
            ""
        }
    }

    fn write_integer(&self, ty: Type, bits: u64, text: &mut Vec<u8>) {
        let bits = bits & ty.mask();
        let marked = |prefix| if self.alternate && bits != 0 { prefix } else { "" };
        let (prefix, mut digits) = match self.letter {
            b'o' => ("", format!("{bits:o}")),
            b'u' => ("", bits.to_string()),
            b'x' => (marked("0x"), format!("{bits:x}")),
            b'X' => (marked("0X"), format!("{bits:X}")),
            _ => (self.sign(ty.signed(bits) < 0), ty.signed(bits).unsigned_abs().to_string()),
        };
        digits = format!("{:0>1$}", digits.trim_start_matches('0'), self.precision.unwrap_or(1));
        if self.letter == b'o' && self.alternate && !digits.starts_with('0') {
            digits.insert(0, '0');
        }
        self.pad(prefix, digits.as_bytes(), self.zero && self.precision.is_none(), text);
    }

    fn write_float(&self, number: f64, text: &mut Vec<u8>) {
        let mut prefix = self.sign(number.is_sign_negative()).to_owned();
        let magnitude = number.abs();
        let precision = self.precision.unwrap_or(6);
        let mut body = match self.letter.to_ascii_lowercase() {
            _ if number.is_nan() => "nan".to_owned(),
            _ if number.is_infinite() => "inf".to_owned(),
            b'f' => self.with_point(format!("{magnitude:.precision$}")),
            b'e' => {
                let (digits, exponent) = scientific(magnitude, precision);
                format!("{}e{exponent:+03}", self.with_point(digits))
            }
            b'g' => self.shortest(magnitude, precision.max(1)),
            _ => {
                prefix.push_str("0x");
                self.hexadecimal(magnitude)
            }
        };
        if self.letter.is_ascii_uppercase() {
            prefix.make_ascii_uppercase();
            body.make_ascii_uppercase();
        }
        self.pad(&prefix, body.as_bytes(), self.zero && number.is_finite(), text);
    }

    /// Adds the decimal point that `#` asks for.
    fn with_point(&self, mut digits: String) -> String {
        if self.alternate && !digits.contains('.') {
            digits.push('.');
        }
        digits
    }

    /// The `%g` form.
    fn shortest(&self, magnitude: f64, significant: usize) -> String {
        let (mut digits, exponent) = scientific(magnitude, significant - 1);
        let mut suffix = format!("e{exponent:+03}");
        if (-4..significant as i64).contains(&exponent) {
            digits = format!("{magnitude:.*}", (significant as i64 - 1 - exponent) as usize);
            suffix.clear();
        }
        if !self.alternate && digits.contains('.') {
            digits = digits.trim_end_matches('0').trim_end_matches('.').to_owned();
        }
        self.with_point(digits) + &suffix
    }

    /// The `%a` form, without its `0x`.
    fn hexadecimal(&self, magnitude: f64) -> String {
        let biased = (magnitude.to_bits() >> 52) as i64;
        let exponent = if magnitude == 0.0 { 0 } else { biased.max(1) - 1023 };
        let mut significand = magnitude.to_bits() & ((1 << 52) - 1) | u64::from(biased != 0) << 52;
        if let Some(precision @ ..13) = self.precision {
            let dropped = 4 * (13 - precision);
            significand += (1 << (dropped - 1)) - 1 + (significand >> dropped & 1);
            significand = significand >> dropped << dropped;
        }
        let fraction = format!("{:013x}", significand & ((1 << 52) - 1));
        let fraction =
            format!("{:0<1$}", fraction.trim_end_matches('0'), self.precision.unwrap_or(0));
        let point = if fraction.is_empty() && !self.alternate { "" } else { "." };
        format!("{}{point}{fraction}p{exponent:+}", significand >> 52)
    }

    fn pad(&self, prefix: &str, body: &[u8], with_zeros: bool, text: &mut Vec<u8>) {
        let padding = vec![
            if with_zeros && !self.left { b'0' } else { b' ' };
            self.width.saturating_sub(prefix.len() + body.len())
        ];
        let parts = if self.left {
            [prefix.as_bytes(), body, &padding]
        } else if with_zeros {
            [prefix.as_bytes(), &padding, body]
        } else {
            [&padding, prefix.as_bytes(), body]
        };
        text.extend(parts.concat());
    }
}

/// The digits of a number in scientific notation, and its exponent.
fn scientific(magnitude: f64, precision: usize) -> (String, i64) {
    let text = format!("{magnitude:.precision$e}");
    let (digits, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    (digits.to_owned(), exponent.parse().unwrap_or(0))
}

fn skip(rest: &mut &[u8], prefix: &[u8]) -> bool {
    let found = rest.starts_with(prefix);
    if found {
        *rest = &rest[prefix.len()..];
    }
    found
}

fn number(rest: &mut &[u8]) -> i64 {
    let count = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let digits = rest.split_off(..count).unwrap_or_default();
    digits.iter().fold(0, |number: i64, digit| {
        number.saturating_mul(10).saturating_add(i64::from(digit - b'0'))
    })
}

/// The string that a pointer to constant data points to.
fn constant_string(kernel: &Kernel, pointer: u64) -> Option<&[u8]> {
    let object = kernel.objects.get(((pointer >> ADDRESS_SHIFT) as usize).checked_sub(1)?)?;
    let ObjectKind::Constant { bytes } = &object.kind else { return None };
    let offset = usize::try_from(pointer % (1 << ADDRESS_SHIFT)).ok()?;
    bytes.get(offset..)?.split(|&byte| byte == 0).next()
}
