//! A query with a cursor's filter.

use deltalake::datafusion::sql::sqlparser::tokenizer::{Location, Token, TokenWithSpan};
use lakeql_core::adapter::{Filter, Floor, LITERAL};
use lakeql_core::{Error, Result};

use super::Script;
use crate::engine::quoted;

pub(crate) fn filtered(sql: &str, filter: &Filter) -> Result<String> {
    let script = Script::new(sql)?;
    if let Some(verb) = script.verb() {
        return Err(Error::not_a_query(verb));
    }
    // The tokenizer counts lines and characters.
    let mut next = Location::new(1, 1);
    let mut letters = sql.char_indices().map(|(offset, letter)| {
        let here = next;
        next = if letter == '\n' { Location::new(here.line + 1, 1) } else { Location::new(here.line, here.column + 1) };
        (offset, here)
    });
    let offsets = script.tokens.iter().map_while(|token| Some(letters.find(|(_, at)| *at == token.span.start)?.0));
    let tokens = Vec::from_iter(offsets.zip(script.tokens.iter().map(outline)));
    // Text beside a date or a time is compared as one, with no digit lost.
    filter.around(sql, &tokens, &quoted(&filter.column), |floor| match floor {
        Floor::Number(digits) => digits.clone(),
        Floor::Text(text) => format!("'{}'", text.replace('\'', "''")),
        Floor::Date(_) | Floor::Wall(_) => format!("'{floor}'"),
        Floor::Instant(_) => format!("'{floor}Z'"),
    })
}

fn outline(token: &TokenWithSpan) -> &str {
    match &token.token {
        Token::Word(word) if word.quote_style.is_none() => &word.value,
        Token::Word(_) | Token::Number(..) | Token::SingleQuotedString(_) => LITERAL,
        Token::LParen => "(",
        Token::RParen => ")",
        Token::Comma => ",",
        Token::SemiColon => ";",
        _ => "?",
    }
}
