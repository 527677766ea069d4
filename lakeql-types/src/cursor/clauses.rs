//! Putting a condition around a user's query, whose text is cut only between its clauses.

use super::{Filter, Floor};
use crate::{Error, Result};

/// Among a query's tokens, it stands for any string, number or quoted name.
pub const LITERAL: &str = "'";

/// A word or a mark, and the offset of its first byte.
type Token<'a> = (usize, &'a str);

impl Filter {
    /// The query with this filter, in standard SQL.
    ///
    /// `tokens` are the words, marks and [literals](LITERAL) of `sql` outside comments, each with its offset.
    /// `column` is the cursor in quotes, and `literal` spells its floor.
    pub fn around(
        &self,
        sql: &str,
        tokens: &[Token<'_>],
        column: &str,
        literal: impl FnOnce(&Floor) -> String,
    ) -> Result<String> {
        let Clauses { with, body, order, hints } = Clauses::of(sql, tokens)?;
        let condition = match &self.floor {
            Some(floor) => format!("{column} >= {} OR {column} IS NULL", literal(floor)),
            None => "1 = 0".into(),
        };
        // Any part may end in a comment.
        let filtered = format!("{with}SELECT * FROM ({body}\n) AS lakeql_rows WHERE {condition}");
        let parts = [filtered.as_str(), if self.keeps_order { order } else { "" }, hints];
        Ok(Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join("\n"))
    }
}

/// A query's text, in parts. Only the body may stand in a subquery in every dialect.
#[derive(Debug)]
struct Clauses<'a> {
    with: &'a str,
    body: &'a str,
    order: &'a str,
    /// T-SQL's `OPTION (…)`.
    hints: &'a str,
}

impl<'a> Clauses<'a> {
    fn of(sql: &'a str, mut tokens: &[Token<'_>]) -> Result<Self> {
        let (mut start, mut end) = (0, sql.len());
        let outer = loop {
            let outer = outermost(tokens);
            match tokens {
                [rest @ .., (at, ";")] => (end, tokens) = (*at, rest),
                [(at, ";"), rest @ ..] => (start, tokens) = (at + 1, rest),
                [(open, "("), rest @ .., (close, ")")] if outer.len() == 2 => {
                    (start, end, tokens) = (open + 1, *close, rest);
                }
                _ => break outer,
            }
        };
        let is = |at: usize, words: &[&str]| {
            outer.get(at).is_some_and(|(_, token)| words.iter().any(|word| word.eq_ignore_ascii_case(token)))
        };
        let find = |test: &dyn Fn(usize) -> bool| (1..outer.len()).find(|at| test(*at)).map(|at| outer[at]);
        let limits = |at| {
            (is(at, &["limit", "offset"]) && is(at + 1, &[LITERAL]))
                || (is(at, &["fetch"]) && is(at + 1, &["first", "next"]))
                || (is(at, &["top"]) && is(at - 1, &["select", "distinct", "all"]) && is(at + 1, &[LITERAL, "("]))
        };
        if let Some((_, word)) = find(&limits) {
            let word = word.to_uppercase();
            return Err(Error::config(format!("with a cursor, the rows that {word} leaves out would never be copied"))
                .advise("Take it out of the query"));
        }
        // A bracket in a WITH clause is followed by a comma or by AS, until the last.
        let body = find(&|at| is(0, &["with"]) && is(at - 1, &[")"]) && !is(at, &[",", "as"])).map_or(start, |it| it.0);
        let hints = find(&|at| is(at, &["option"]) && is(at + 1, &["("])).map_or(end, |it| it.0).max(body);
        let order = find(&|at| is(at, &["order"]) && is(at + 1, &["by"])).map_or(hints, |it| it.0).clamp(body, hints);
        Ok(Self {
            with: &sql[start..body],
            body: &sql[body..order],
            order: &sql[order..hints],
            hints: &sql[hints..end],
        })
    }
}

/// The tokens that are inside no bracket.
fn outermost<'a>(tokens: &[Token<'a>]) -> Vec<Token<'a>> {
    let mut depth = 0_usize;
    let is_outside = |(_, token): &Token<'_>| {
        depth = depth.saturating_sub(usize::from(*token == ")"));
        let is_outside = depth == 0;
        depth += usize::from(*token == "(");
        is_outside
    };
    tokens.iter().copied().filter(is_outside).collect()
}
