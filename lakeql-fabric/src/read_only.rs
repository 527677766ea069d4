//! Refuses T-SQL that is anything but one query.
//!
//! T-SQL needs no semicolon between statements. But every statement that can follow another without
//! one holds a reserved word, which a query can only use in quotes or brackets. So the check reads
//! the words outside comments, strings and quoted names, and needs no grammar.

use lakeql_core::adapter::LITERAL;
use lakeql_core::{Error, Result};

/// Reserved words that no query holds, but for the uses in `belongs_to_a_query`.
#[rustfmt::skip]
const REFUSED: &[&str] = &[
    "ADD", "ALTER", "BACKUP", "BEGIN", "BREAK", "CHECKPOINT", "CLOSE", "COMMIT", "CONTINUE", "CREATE", "DBCC",
    "DEALLOCATE", "DECLARE", "DELETE", "DENY", "DROP", "EXEC", "EXECUTE", "FETCH", "GOTO", "GRANT", "IF", "INSERT",
    "INTO", "KILL", "LINENO", "MERGE", "OPEN", "OPENDATASOURCE", "OPENQUERY", "OPENROWSET", "PRINT", "RAISERROR",
    "READTEXT", "RECONFIGURE", "RESTORE", "RETURN", "REVERT", "REVOKE", "ROLLBACK", "SAVE", "SET", "SETUSER",
    "SHUTDOWN", "TRIGGER", "TRUNCATE", "UPDATE", "UPDATETEXT", "USE", "WAITFOR", "WHILE", "WRITETEXT",
];

/// Statements and expressions that change something, and start with words that are not reserved.
const REFUSED_PHRASES: &[&[&str]] =
    &[&["NEXT", "VALUE", "FOR"], &["RENAME", "OBJECT"], &["RENAME", "DATABASE"], &["SEND", "ON", "CONVERSATION"]];

/// The words that the checks of a statement's bounds look for.
const STRUCTURE: &[&str] = &["SELECT", "UNION", "EXCEPT", "INTERSECT", "CASE", "END"];
const SET_OPERATORS: &[&str] = &["UNION", "ALL", "EXCEPT", "INTERSECT"];

pub(crate) fn check(sql: &str) -> Result<()> {
    let tokens = Vec::from_iter(tokens(sql)?.into_iter().map(|(_, token)| token));
    let start = tokens.iter().position(|token| *token != ";").ok_or_else(|| Error::query("the SQL is empty"))?;
    let end = tokens.iter().rposition(|token| *token != ";").unwrap_or(start);
    let tokens = &tokens[start..=end];
    if !is_any(tokens[0], &["SELECT", "WITH", "("]) {
        let first: String = tokens[0].chars().take(40).flat_map(char::to_uppercase).collect();
        return Err(Error::not_a_query(crate::error::printable(&first)));
    }
    let (mut depth, mut open_cases) = (0usize, 0usize);
    let mut selected = tokens[0] == "(";
    for (at, &token) in tokens.iter().enumerate() {
        let (before, rest) = (if at == 0 { "" } else { tokens[at - 1] }, &tokens[at..]);
        if let Some(word) = REFUSED.iter().find(|word| is(token, word))
            && !belongs_to_a_query(word, before, &rest[1..], depth)
        {
            let error = Error::not_a_query(if *word == "INTO" { "SELECT … INTO" } else { word });
            return Err(error.advise(format!("If {token} is a name, write [{token}]")));
        }
        if let Some(phrase) = REFUSED_PHRASES.iter().find(|phrase| starts_with(rest, phrase)) {
            return Err(Error::not_a_query(phrase.join(" ")));
        }
        let second_statement = match token {
            ";" => true,
            _ if is(token, "END") => open_cases == 0,
            _ if is(token, "SELECT") && depth == 0 => {
                std::mem::replace(&mut selected, true) && !is_any(before, SET_OPERATORS)
            }
            _ => false,
        };
        if second_statement {
            return Err(Error::not_a_query("a second statement"));
        }
        depth = (depth + usize::from(token == "(")).saturating_sub(usize::from(token == ")"));
        open_cases = open_cases + usize::from(is(token, "CASE")) - usize::from(is(token, "END"));
    }
    Ok(())
}

fn belongs_to_a_query(word: &str, before: &str, after: &[&str], depth: usize) -> bool {
    match word {
        "FETCH" => is_any(before, &["ROW", "ROWS"]),
        "MERGE" => starts_with(after, &["JOIN"]) || starts_with(after, &["UNION"]),
        "USE" => depth > 0 && (starts_with(after, &["HINT"]) || starts_with(after, &["PLAN"])),
        // Without BULK it passes SQL in a string to another server.
        "OPENROWSET" => starts_with(after, &["(", "BULK"]),
        _ => false,
    }
}

fn is(token: &str, word: &str) -> bool {
    token.eq_ignore_ascii_case(word)
}

fn is_any(token: &str, words: &[&str]) -> bool {
    words.iter().any(|word| is(token, word))
}

fn starts_with(tokens: &[&str], words: &[&str]) -> bool {
    tokens.len() >= words.len() && tokens.iter().zip(words).all(|(token, word)| is(token, word))
}

/// The words and punctuation of `sql`, each with its offset.
pub(crate) fn tokens(sql: &str) -> Result<Vec<(usize, &str)>> {
    let in_word = |letter: char| letter.is_alphanumeric() || matches!(letter, '_' | '@' | '#' | '$');
    let mut tokens = Vec::new();
    let mut rest = sql;
    while let Some(first) = rest.chars().next() {
        let (length, token) = match first {
            '-' if rest.starts_with("--") => (line_comment(rest)?, None),
            '/' if rest.starts_with("/*") => (block_comment(rest)?, None),
            '\'' | '"' => (quoted(rest, first)?, Some(LITERAL)),
            '[' => (quoted(rest, ']')?, Some(LITERAL)),
            _ if in_word(first) => {
                let word = &rest[..rest.find(|letter| !in_word(letter)).unwrap_or(rest.len())];
                // In `1.e2`, the letter after the point is still part of the number.
                let after_point = sql[..sql.len() - rest.len()].strip_suffix('.');
                let exponent =
                    matches!(first, 'e' | 'E') && after_point.is_some_and(|text| ends_in_number(text, in_word));
                let number = first.is_numeric() || first == '$' || exponent;
                (word.len(), Some(if number { keyword_after_number(word) } else { word }))
            }
            _ if first.is_ascii_graphic() => (1, Some(&rest[..1])),
            // The server takes control characters and many others for white space.
            _ => (first.len_utf8(), None),
        };
        // A keyword that follows a number ends their run.
        let offset = |token: &str| sql.len() - rest.len() + if token == LITERAL { 0 } else { length - token.len() };
        tokens.extend(token.map(|token| (offset(token), token)));
        rest = &rest[length..];
    }
    Ok(tokens)
}

fn ends_in_number(text: &str, in_word: impl Fn(char) -> bool) -> bool {
    let word = &text[text.trim_end_matches(in_word).len()..];
    word.starts_with(|first: char| first.is_numeric() || first == '$')
}

/// A number needs no space after it: `SELECT 1DELETE t` is two statements. Whichever letters the
/// server counts to the number, a keyword that follows ends the run.
fn keyword_after_number(run: &str) -> &str {
    let hexadecimal =
        run.get(..2).is_some_and(|start| is(start, "0x")) && run[2..].bytes().all(|b| b.is_ascii_hexdigit());
    let first_words = REFUSED_PHRASES.iter().map(|phrase| &phrase[0]);
    let keywords = REFUSED.iter().chain(STRUCTURE).chain(first_words);
    let endings = keywords.filter_map(|word| run.get(run.len().checked_sub(word.len())?..).filter(|end| is(end, word)));
    endings.filter(|_| !hexadecimal).max_by_key(|ending| ending.len()).unwrap_or(LITERAL)
}

fn line_comment(text: &str) -> Result<usize> {
    let line = text.split('\n').next().unwrap_or(text);
    // T-SQL parsers disagree on whether a carriage return alone ends a comment.
    if line.trim_end().contains('\r') {
        return Err(Error::query("a -- comment holds a carriage return with no line feed; end lines with LF or CRLF"));
    }
    Ok(line.len())
}

fn block_comment(text: &str) -> Result<usize> {
    let (mut depth, mut at) = (0usize, 0);
    while let Some(pair) = text.as_bytes().get(at..at + 2) {
        match pair {
            b"/*" => (depth, at) = (depth + 1, at + 2),
            b"*/" if depth == 1 => return Ok(at + 2),
            b"*/" => (depth, at) = (depth - 1, at + 2),
            _ => at += 1,
        }
    }
    Err(Error::query("the SQL has a /* comment that is never closed; in T-SQL, comments nest"))
}

/// The length of a string or quoted name, in which `close` twice stands for itself.
fn quoted(text: &str, close: char) -> Result<usize> {
    let mut at = 1;
    while let Some(found) = text[at..].find(close) {
        at += found + 1;
        if !text[at..].starts_with(close) {
            return Ok(at);
        }
        at += 1;
    }
    Err(Error::query(format!("the SQL has a {} that is never closed", &text[..1])))
}

#[cfg(test)]
mod tests;
