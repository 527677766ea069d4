//! Numbers as people write them, rewritten as the exact parsers read them.

use crate::text::Number;

const GROUP_MARKS: [&str; 7] = [",", ".", " ", "\u{a0}", "\u{202f}", "'", "’"];

/// What a number's spelling says beyond its value.
#[derive(Debug, Clone, Copy)]
pub(super) struct Respelled {
    /// Thousands are set off.
    pub grouped: bool,
    /// It could as well be a code: `(1)`, `12-`, `123 456 789` or `192.168.100.200`.
    pub code_like: bool,
}

/// Writes `text` to `out` with a point for `mark`, a leading minus and no thousands marks.
pub(super) fn respell(text: &[u8], mark: u8, out: &mut Vec<u8>) -> Option<Respelled> {
    let (sign, mut rest, odd_sign): (&[u8], _, _) = match text {
        [b'(', inner @ .., b')'] | [inner @ .., b'-'] => (b"-", inner, true),
        [b'-', rest @ ..] | [0xE2, 0x88, 0x92, rest @ ..] => (b"-", rest, false),
        [b'+', rest @ ..] => (b"+", rest, false),
        _ => (b"", text, false),
    };
    out.clear();
    out.extend_from_slice(sign);
    let run = |text: &[u8]| text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let lead = run(rest);
    let may_group = (1..=3).contains(&lead) && rest[0] != b'0';
    out.extend_from_slice(rest.split_off(..lead)?);
    let group = GROUP_MARKS.map(str::as_bytes).into_iter().find(|group| *group != [mark] && rest.starts_with(group));
    if let Some(group) = group {
        while let Some(after) = rest.strip_prefix(group) {
            if !may_group || run(after) != 3 {
                return None;
            }
            out.extend_from_slice(&after[..3]);
            rest = &after[3..];
        }
    }
    let whole = rest.is_empty();
    match rest {
        [first, after @ ..] if *first == mark => {
            out.push(b'.');
            out.extend_from_slice(after);
        }
        [] | [b'e' | b'E', ..] if lead > 0 => out.extend_from_slice(rest),
        _ => return None,
    }
    Number::parse(out)?;
    let code_like = whole && (odd_sign || matches!(group, Some(b" " | b".")));
    Some(Respelled { grouped: group.is_some(), code_like })
}

/// Whether this is `NaN` or an infinity.
pub(super) fn is_special(text: &[u8]) -> bool {
    let word = text.strip_prefix(b"-").or(text.strip_prefix(b"+")).unwrap_or(text);
    [&b"nan"[..], b"inf", b"infinity"].iter().any(|special| special.eq_ignore_ascii_case(word))
}

/// Whether this is like `$1,234.50`, `12 €` or `5%`.
pub(super) fn is_amount(text: &[u8]) -> bool {
    let is_sign = |letter| "$€£¥₹%".contains(letter);
    str::from_utf8(text).is_ok_and(|text| {
        let mut others = text.chars().filter(|&letter| !letter.is_ascii_digit() && !"-., \u{a0}".contains(letter));
        others.next().is_some_and(is_sign)
            && others.next().is_none()
            && text.contains(|letter: char| letter.is_ascii_digit())
    })
}
