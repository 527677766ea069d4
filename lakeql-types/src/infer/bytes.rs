//! Bytes as text files hold them: in hex or in Base64.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::evidence::seen::*;
use crate::text::Problem;

/// How a text file writes bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Notation {
    Hex,
    Base64,
}

fn unmarked(text: &[u8]) -> Option<&[u8]> {
    [b"0x", b"\\x"].iter().find_map(|mark| text.strip_prefix(*mark))
}

/// Which notations a text may be in.
pub(super) fn classify(text: &[u8]) -> u64 {
    let is_hex = |digits: &[u8]| digits.len().is_multiple_of(2) && digits.iter().all(u8::is_ascii_hexdigit);
    match (unmarked(text).is_some_and(is_hex) || is_hex(text) && !text.len().is_multiple_of(4), is_hex(text)) {
        _ if text.is_empty() => 0,
        (true, _) => HEX,
        (false, true) => HEX_OR_BASE64,
        (false, false) if BASE64_STANDARD.decode(text).is_ok() => BASE64,
        (false, false) => 0,
    }
}

pub(super) fn decode(text: &[u8], notation: Notation, out: &mut Vec<u8>) -> Result<(), Problem> {
    out.clear();
    match notation {
        Notation::Base64 => BASE64_STANDARD.decode_vec(text, out).map_err(|_| Problem::NotBytes),
        Notation::Hex => {
            hex::decode(unmarked(text).unwrap_or(text)).map(|bytes| *out = bytes).map_err(|_| Problem::NotBytes)
        }
    }
}
