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
    let (mut text, mut bytes) = (Vec::with_capacity(field.len()), field.iter().copied());
    while let Some(byte) = bytes.next() {
        text.push(match (byte == b'\\' || Some(byte) == quote).then(|| bytes.next()).flatten() {
            Some(b't') => b'\t',
            Some(b'n') => b'\n',
            Some(b'r') => b'\r',
            Some(b'b') => 0x08,
            Some(b'f') => 0x0c,
            Some(b'v') => 0x0b,
            Some(b'Z') => 0x1a,
            Some(b'0') => 0,
            escaped => escaped.unwrap_or(byte),
        });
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
