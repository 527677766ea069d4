//! JSON text onto a tape. Numbers keep their digits, which is why this is not `serde_json`.

use std::ops::Range;

use super::tape::{Declared, Tape, Token};
use crate::MAX_NESTING;
use crate::text::{self, Span};

/// Where and why text is not a JSON object.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Malformed {
    /// The offset in the text.
    pub at: usize,
    /// What is wrong there.
    pub why: String,
}

impl Tape {
    /// Adds the object that starts this range of the text, and returns the offset after it.
    /// Beyond the standard it takes `NaN`, `Infinity` and control characters in strings.
    pub fn parse_row(&mut self, range: Range<usize>) -> Result<usize, Malformed> {
        let first = self.tokens.len();
        let mut parser = Parser { tape: self, at: range.start, end: range.end };
        let parsed = match parser.peek() {
            b'{' => parser.value(0),
            _ => Err(parser.expected("a JSON object, which is one row")),
        };
        let end = parser.at;
        match parsed {
            Ok(()) => self.rows.push(first as u32),
            Err(_) => self.tokens.truncate(first),
        }
        parsed.map(|()| end).map_err(|malformed| *malformed)
    }

    /// Takes back the last row.
    pub fn pop_row(&mut self) {
        self.rows.pop();
    }
}

struct Parser<'a> {
    tape: &'a mut Tape,
    at: usize,
    end: usize,
}

type Parsed<T = ()> = Result<T, Box<Malformed>>;

impl Parser<'_> {
    #[inline(always)]
    fn rest(&self) -> &[u8] {
        &self.tape.bytes[self.at..self.end]
    }

    /// The next byte that is not white space, or zero at the end.
    #[inline(always)]
    fn peek(&mut self) -> u8 {
        while self.at < self.end {
            match self.tape.bytes[self.at] {
                b' ' | b'\t' | b'\r' | b'\n' => self.at += 1,
                byte => return byte,
            }
        }
        0
    }

    #[inline(always)]
    fn take(&mut self, byte: u8) -> bool {
        let found = self.peek() == byte;
        self.at += usize::from(found);
        found
    }

    #[inline(always)]
    fn value(&mut self, depth: usize) -> Parsed {
        let token = match self.peek() {
            b'"' => Token::Text(self.string()?, Declared::No),
            opening @ (b'{' | b'[') => return self.container(opening == b'{', depth),
            b'0'..=b'9' | b'-' if self.rest().get(1) != Some(&b'I') => Token::Number(self.number()?, Declared::No),
            _ => self.word()?,
        };
        self.tape.push(token);
        Ok(())
    }

    fn container(&mut self, object: bool, depth: usize) -> Parsed {
        if depth > MAX_NESTING {
            return Err(self.fail(format!("values nest deeper than the limit of {MAX_NESTING}")));
        }
        self.at += 1;
        let opened = self.tape.open(if object { Token::Object } else { Token::List });
        let closing = if object { b'}' } else { b']' };
        let mut more = !self.take(closing);
        while more {
            if object {
                if self.peek() != b'"' {
                    return Err(self.expected("a key in double quotes"));
                }
                let key = self.string()?;
                self.tape.push(Token::Text(key, Declared::No));
                if !self.take(b':') {
                    return Err(self.expected("a colon"));
                }
            }
            self.value(depth + 1)?;
            more = self.take(b',');
            if !more && !self.take(closing) {
                return Err(self.expected(if object { "a comma or }" } else { "a comma or ]" }));
            }
        }
        self.tape.close(opened);
        Ok(())
    }

    fn word(&mut self) -> Parsed<Token> {
        let start = self.at;
        let (length, token) = match self.rest() {
            [b'n', b'u', b'l', b'l', ..] => (4, Some(Token::Null(Declared::No))),
            [b't', b'r', b'u', b'e', ..] => (4, Some(Token::Boolean(true))),
            [b'f', b'a', b'l', b's', b'e', ..] => (5, Some(Token::Boolean(false))),
            rest => match ["NaN", "Infinity", "-Infinity"].iter().find(|word| rest.starts_with(word.as_bytes())) {
                Some(word) => (word.len(), None),
                None => return Err(self.expected("a value")),
            },
        };
        self.at += length;
        Ok(token.unwrap_or(Token::Number(Span::new(start, self.at), Declared::No)))
    }

    #[inline(always)]
    fn number(&mut self) -> Parsed<Span> {
        let rest = self.rest();
        let digits = |from: usize| from + rest[from..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        let sign = usize::from(rest[0] == b'-');
        let mut length = digits(sign);
        let mut valid = length == sign + 1 || (length > sign && rest[sign] != b'0');
        if rest.get(length) == Some(&b'.') {
            let from = length + 1;
            length = digits(from);
            valid &= length > from;
        }
        if let Some(b'e' | b'E') = rest.get(length) {
            let from = length + 1 + usize::from(matches!(rest.get(length + 1), Some(b'+' | b'-')));
            length = digits(from);
            valid &= length > from;
        }
        if !valid {
            return Err(self.expected("a JSON number"));
        }
        self.at += length;
        Ok(Span::new(self.at - length, self.at))
    }

    #[inline(always)]
    fn string(&mut self) -> Parsed<Span> {
        self.at += 1;
        let start = self.at;
        if self.skip_plain_text()? == b'"' {
            return Ok(Span::new(start, self.at - 1));
        }
        self.escaped_string(start)
    }

    /// Moves past the next quote or backslash, and returns it.
    #[inline(always)]
    fn skip_plain_text(&mut self) -> Parsed<u8> {
        const ONES: u64 = u64::from_ne_bytes([1; 8]);
        let zero_bytes = |word: u64| word.wrapping_sub(ONES) & !word & (ONES << 7);
        let (words, tail) = self.rest().as_chunks::<8>();
        let in_words = words.iter().enumerate().find_map(|(at, word)| {
            let word = u64::from_le_bytes(*word);
            let found = zero_bytes(word ^ (ONES * u64::from(b'"'))) | zero_bytes(word ^ (ONES * u64::from(b'\\')));
            (found != 0).then(|| at * 8 + found.trailing_zeros() as usize / 8)
        });
        let in_tail = || tail.iter().position(|byte| matches!(byte, b'"' | b'\\')).map(|at| words.len() * 8 + at);
        let Some(found) = in_words.or_else(in_tail) else { return Err(self.fail("a string is not closed".into())) };
        self.at += found + 1;
        Ok(self.tape.bytes[self.at - 1])
    }

    /// Copies a string to the end of the tape's bytes, from just after its first backslash.
    fn escaped_string(&mut self, mut from: usize) -> Parsed<Span> {
        let copy = self.tape.bytes.len();
        loop {
            self.tape.bytes.extend_from_within(from..self.at - 1);
            let letter = self.escape().ok_or_else(|| self.expected("an escape of a whole character"))?;
            self.tape.bytes.extend_from_slice(letter.encode_utf8(&mut [0; 4]).as_bytes());
            from = self.at;
            if self.skip_plain_text()? == b'"' {
                self.tape.bytes.extend_from_within(from..self.at - 1);
                return Ok(Span::new(copy, self.tape.bytes.len()));
            }
        }
    }

    fn escape(&mut self) -> Option<char> {
        let rest = self.rest();
        let unit = |at: usize| {
            rest.get(at..at + 4)?
                .iter()
                .try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16))
        };
        let (letter, length) = match *rest.first()? {
            same @ (b'"' | b'\\' | b'/') => (char::from(same), 1),
            b'b' => ('\u{8}', 1),
            b'f' => ('\u{c}', 1),
            b'n' => ('\n', 1),
            b'r' => ('\r', 1),
            b't' => ('\t', 1),
            b'u' => match char::from_u32(unit(1)?.into()) {
                Some(letter) => (letter, 5),
                None if rest.get(5..7)? == b"\\u" => (char::decode_utf16([unit(1)?, unit(7)?]).next()?.ok()?, 11),
                None => return None,
            },
            _ => return None,
        };
        self.at += length;
        Some(letter)
    }

    #[cold]
    fn expected(&self, what: &str) -> Box<Malformed> {
        let line = self.rest().split(|byte| matches!(byte, b'\r' | b'\n')).next().unwrap_or_default();
        let after_comma = self.tape.bytes[..self.at].trim_ascii_end().ends_with(b",");
        self.fail(match line {
            [] => format!("expected {what}, but the text ends"),
            [b'}' | b']', ..] if after_comma => "JSON allows no comma after the last item".into(),
            [b'/', b'/' | b'*', ..] => "JSON allows no comments".into(),
            _ => format!("expected {what}, not {}", text::quote(line)),
        })
    }

    #[cold]
    fn fail(&self, why: String) -> Box<Malformed> {
        Box::new(Malformed { at: self.at, why })
    }
}
