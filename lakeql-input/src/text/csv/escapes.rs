//! Fields in which a backslash escapes the next character.

use memchr::memchr;

use super::rows::Dialect;

/// The offset of the first byte from `at` on that passes `ends` and is not escaped.
pub(super) fn find(bytes: &[u8], mut at: usize, ends: impl Fn(u8) -> bool) -> Option<usize> {
    loop {
        match *bytes.get(at)? {
            b'\\' => at += 2,
            byte if ends(byte) => return Some(at),
            _ => at += 1,
        }
    }
}

/// The text that an escaped field stands for. Within quotes, a doubled quote is one too.
pub(super) fn unescaped(field: &[u8], quote: Option<u8>) -> Vec<u8> {
    let (mut text, mut rest) = (Vec::with_capacity(field.len()), field);
    let number = |digits: &[u8], radix| u8::from_str_radix(str::from_utf8(digits).ok()?, radix).ok();
    while !rest.is_empty() {
        let (byte, length) = match rest {
            [b'\\', b'x', high, _, ..]
                if high.is_ascii_hexdigit()
                    && let Some(byte) = number(&rest[2..4], 16) =>
            {
                (byte, 4)
            }
            // MySQL writes a NUL as `\0`, whatever follows it.
            [b'\\', b'1'..=b'3', _, _, ..] if let Some(byte) = number(&rest[1..4], 8) => (byte, 4),
            [b'\\', letter, ..] => (
                b"tnrbfvZ0"
                    .iter()
                    .position(|known| known == letter)
                    .map_or(*letter, |at| b"\t\n\r\x08\x0c\x0b\x1a\0"[at]),
                2,
            ),
            [first, _, ..] if Some(*first) == quote => (*first, 2),
            _ => (rest[0], 1),
        };
        text.push(byte);
        rest = &rest[length..];
    }
    text
}

/// Whether rows that are read without escapes have a dump's NULL, and whether they have one of its escapes.
pub(super) fn signs_of_dump(bytes: &[u8], dialect: Dialect) -> [bool; 2] {
    let (mut signs, mut at) = ([false; 2], 0);
    let parts = |byte: Option<&u8>| byte.is_none_or(|byte| *byte == dialect.delimiter || matches!(byte, b'\r' | b'\n'));
    while let Some(found) = bytes.get(at..).and_then(|rest| memchr(b'\\', rest)).map(|found| at + found) {
        match bytes.get(found + 1) {
            Some(b'N') => signs[0] |= parts(bytes[..found].last()) && parts(bytes.get(found + 2)),
            Some(b't' | b'n' | b'r' | b'\\' | b'\t' | b'\n') => signs[1] = true,
            _ => {}
        }
        at = found + 2;
    }
    signs
}
