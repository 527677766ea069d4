//! Trino's SQL as tokens.

use std::ops::Range;

use lakeql_core::adapter::LITERAL;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Token<'a> {
    /// A keyword, a bare name or digits.
    Word(&'a str),
    /// A name in double quotes.
    Quoted(String),
    /// A string.
    Text(String),
    Symbol(char),
}

/// A cursor over the tokens of a text, without its comments.
pub(super) struct Tokens<'a> {
    text: &'a str,
    tokens: Vec<(Token<'a>, Range<usize>)>,
    at: usize,
}

impl<'a> Tokens<'a> {
    /// `None` if a quote or comment is not closed.
    pub fn new(text: &'a str) -> Option<Self> {
        let mut tokens = Vec::new();
        let mut rest = text.trim_start();
        while let Some(first) = rest.chars().next() {
            let start = text.len() - rest.len();
            let token;
            (token, rest) = if rest.starts_with("--") {
                (None, rest.trim_start_matches(|letter| !matches!(letter, '\n' | '\r')))
            } else if let Some(comment) = rest.strip_prefix("/*") {
                (None, comment.split_once("*/")?.1)
            } else if let Some(string) = rest.strip_prefix("U&").filter(|string| string.starts_with('\'')) {
                let (string, rest) = unquote(string, '\'')?;
                (Some(Token::Text(unescape(&string).unwrap_or(string))), rest)
            } else if matches!(first, '\'' | '"') {
                let (inside, rest) = unquote(rest, first)?;
                (Some(if first == '"' { Token::Quoted(inside) } else { Token::Text(inside) }), rest)
            } else if is_word_letter(first) {
                let (word, rest) = rest.split_at(rest.find(|letter| !is_word_letter(letter)).unwrap_or(rest.len()));
                (Some(Token::Word(word)), rest)
            } else {
                (Some(Token::Symbol(first)), &rest[first.len_utf8()..])
            };
            tokens.extend(token.map(|token| (token, start..text.len() - rest.len())));
            rest = rest.trim_start();
        }
        Some(Self { text, tokens, at: 0 })
    }

    /// Each word, mark and literal, with its offset.
    pub fn outline(&self) -> Vec<(usize, &'a str)> {
        let spelled = |(token, range): &(Token<'a>, Range<usize>)| match token {
            Token::Word(word) if !word.starts_with(|first: char| first.is_ascii_digit()) => (range.start, *word),
            Token::Symbol(_) => (range.start, &self.text[range.clone()]),
            _ => (range.start, LITERAL),
        };
        self.tokens.iter().map(spelled).collect()
    }

    pub fn peek(&self, ahead: usize) -> Option<&Token<'a>> {
        self.tokens.get(self.at + ahead).map(|(token, _)| token)
    }

    pub fn take(&mut self) -> Option<Token<'a>> {
        let token = self.peek(0)?.clone();
        self.at += 1;
        Some(token)
    }

    pub fn is_done(&self) -> bool {
        self.peek(0).is_none()
    }

    /// Whether the token this far ahead is one of these keywords.
    pub fn sees(&self, ahead: usize, keywords: &[&str]) -> bool {
        matches!(self.peek(ahead), Some(Token::Word(word)) if keywords.iter().any(|key| key.eq_ignore_ascii_case(word)))
    }

    /// Takes these keywords, separated by spaces, if they all come next.
    pub fn keywords(&mut self, phrase: &str) -> bool {
        let found = phrase.split(' ').enumerate().all(|(ahead, keyword)| self.sees(ahead, &[keyword]));
        self.at += if found { phrase.split(' ').count() } else { 0 };
        found
    }

    /// Takes this symbol if it comes next.
    pub fn symbol(&mut self, symbol: char) -> bool {
        let found = self.peek(0) == Some(&Token::Symbol(symbol));
        self.at += usize::from(found);
        found
    }

    pub fn expect(&mut self, symbol: char) -> Option<()> {
        self.symbol(symbol).then_some(())
    }

    pub fn name(&mut self) -> Option<String> {
        match self.take()? {
            Token::Word(word) => Some(word.into()),
            Token::Quoted(name) => Some(name),
            _ => None,
        }
    }

    pub fn string(&mut self) -> Option<String> {
        if let Token::Text(text) = self.take()? { Some(text) } else { None }
    }

    /// Takes one token, or a whole bracket. `None` at the end, at a closing bracket, or if one is missing.
    pub fn skip(&mut self) -> Option<()> {
        let mut depth = 0_usize;
        loop {
            match self.peek(0)? {
                Token::Symbol('(' | '[') => depth += 1,
                Token::Symbol(')' | ']') => depth = depth.checked_sub(1)?,
                _ => {}
            }
            self.at += 1;
            if depth == 0 {
                return Some(());
            }
        }
    }

    /// Skips to the end of a list item, or to one of these keywords outside brackets.
    pub fn skip_item(&mut self, keywords: &[&str]) {
        while self.peek(0) != Some(&Token::Symbol(',')) && !self.sees(0, keywords) && self.skip().is_some() {}
    }

    /// Reads items separated by commas.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.symbol(',') {
            items.push(item(self)?);
        }
        Some(items)
    }

    /// The place of the next token, for [`Self::since`].
    pub fn position(&self) -> usize {
        self.at
    }

    /// The text of the tokens taken since `position`.
    pub fn since(&self, position: usize) -> &'a str {
        match &self.tokens[position..self.at] {
            [] => "",
            taken => &self.text[taken[0].1.start..taken[taken.len() - 1].1.end],
        }
    }
}

fn is_word_letter(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

/// The text inside the quotes that `text` starts with, and what follows them.
fn unquote(text: &str, quote: char) -> Option<(String, &str)> {
    let (mut inside, mut rest) = (String::new(), &text[1..]);
    loop {
        let (part, after) = rest.split_once(quote)?;
        inside.push_str(part);
        let Some(after) = after.strip_prefix(quote) else { return Some((inside, after)) };
        inside.push(quote);
        rest = after;
    }
}

/// Reads the escapes of a `U&'…'` string: `\\`, `\00e9` and `\+01f600`.
fn unescape(mut rest: &str) -> Option<String> {
    let mut text = String::new();
    while let Some((before, escape)) = rest.split_once('\\') {
        text.push_str(before);
        let (digits, after) = match escape.as_bytes().first()? {
            b'\\' => ("5c", &escape[1..]),
            b'+' => escape[1..].split_at_checked(6)?,
            _ => escape.split_at_checked(4)?,
        };
        text.push(char::from_u32(u32::from_str_radix(digits, 16).ok()?)?);
        rest = after;
    }
    Some(text + rest)
}
