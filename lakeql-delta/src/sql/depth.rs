//! Keeping syntax trees shallow, as DataFusion plans and evaluates them by recursion.

use std::ops::ControlFlow;

use deltalake::datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, Statement, Value, VisitMut, VisitorMut};
use deltalake::datafusion::sql::sqlparser::keywords::Keyword;
use deltalake::datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use lakeql_core::{Error, Result};

/// A chain of operators is evaluated on the stacks of the runtime's threads.
const MOST_OPERATORS: usize = 300;

/// A chain of ORs or set operations is flattened before that.
const MOST_LINKS: usize = 2000;

/// What stands before a token and may nest it deeper.
#[derive(Clone, Copy, Default)]
struct Chain {
    /// Operators and keywords since the last comma or link.
    operators: usize,
    links: usize,
}

/// At least the depth of the syntax tree, which must be known before the tree is built.
pub(super) fn measure(tokens: &[TokenWithSpan]) -> Result<usize> {
    // The chain so far, and where each bracket that is still open began.
    let (mut chain, mut open, mut deepest) = (Chain::default(), Vec::<Chain>::new(), 0);
    for token in tokens {
        let keyword = if let Token::Word(word) = &token.token { word.keyword } else { Keyword::NoKeyword };
        let start = open.last().map_or(0, |start| start.operators);
        match (&token.token, keyword) {
            (Token::LParen | Token::LBracket | Token::LBrace, _) | (_, Keyword::CASE) => {
                chain.operators += 1;
                open.push(chain);
            }
            (Token::RParen | Token::RBracket | Token::RBrace, _) | (_, Keyword::END) => {
                chain = open.pop().unwrap_or(chain);
            }
            (Token::Comma, _) | (_, Keyword::WHEN) => chain.operators = start,
            (_, Keyword::OR | Keyword::UNION | Keyword::EXCEPT | Keyword::INTERSECT) => {
                chain = Chain { operators: start, links: chain.links + 1 };
            }
            (Token::Word(_) | Token::Number(..) | Token::SingleQuotedString(_) | Token::Period, Keyword::NoKeyword) => {
            }
            _ => chain.operators += 1,
        }
        if chain.operators > MOST_OPERATORS || chain.links > MOST_LINKS {
            return Err(Error::query(format!(
                "the SQL chains more than {MOST_LINKS} ORs or UNIONs, or {MOST_OPERATORS} other operators and \
                 keywords; use an IN list, VALUES or a table"
            )));
        }
        deepest = deepest.max(chain.operators + chain.links);
    }
    Ok(deepest)
}

/// Turns each chain of ORs into a balanced tree.
pub(super) fn balance(statement: &mut Statement) {
    let _ = statement.visit(&mut Balancer);
}

struct Balancer;

impl VisitorMut for Balancer {
    type Break = ();

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        if matches!(expr, Expr::BinaryOp { op: BinaryOperator::Or, .. }) {
            let (mut rest, mut terms) = (std::mem::replace(expr, Expr::value(Value::Null)), Vec::new());
            while let Expr::BinaryOp { left, op: BinaryOperator::Or, right } = rest {
                terms.push(*right);
                rest = *left;
            }
            terms.push(rest);
            terms.reverse();
            *expr = any(terms);
        }
        ControlFlow::Continue(())
    }
}

/// The terms, of which there is at least one, as a balanced tree of ORs.
pub(crate) fn any(mut terms: Vec<Expr>) -> Expr {
    if terms.len() == 1 {
        return terms.remove(0);
    }
    let middle = terms.len() / 2;
    let mut half = |from: usize| Box::new(Expr::Nested(Box::new(any(terms.split_off(from)))));
    let right = half(middle);
    Expr::BinaryOp { left: half(0), op: BinaryOperator::Or, right }
}
