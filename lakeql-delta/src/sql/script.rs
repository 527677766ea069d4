//! One statement's text, as tokens.

use deltalake::datafusion::sql::sqlparser::ast::Statement;
use deltalake::datafusion::sql::sqlparser::dialect::GenericDialect;
use deltalake::datafusion::sql::sqlparser::keywords::Keyword;
use deltalake::datafusion::sql::sqlparser::parser::Parser;
use deltalake::datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};
use lakeql_core::{Error, Result};

use super::depth;

/// Planning a deeper statement may need more stack than the caller has.
const SHALLOW: usize = 30;
const STACK_WHEN_DEEP: usize = 128 << 20;

#[derive(Clone)]
pub(super) struct Script {
    /// Without white space and comments.
    pub tokens: Vec<TokenWithSpan>,
    depth: usize,
}

impl Script {
    pub fn new(sql: &str) -> Result<Self> {
        let mut tokens = Tokenizer::new(&GenericDialect, sql).tokenize_with_location().map_err(malformed)?;
        tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
        Ok(Self { depth: depth::measure(&tokens)?, tokens })
    }

    /// Does work on this statement, on a stack that is deep enough for it.
    pub async fn with_stack<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = Box::pin(work);
        if self.depth <= SHALLOW && !self.grows_in_planning() {
            return work.await;
        }
        std::future::poll_fn(|context| stacker::grow(STACK_WHEN_DEEP, || work.as_mut().poll(context))).await
    }

    /// Whether it has a subquery, or may have a row before `IN`. Both are planned as deeper trees than they look.
    fn grows_in_planning(&self) -> bool {
        self.tokens.windows(2).any(|pair| match (&pair[0].token, &pair[1].token) {
            (Token::LParen, Token::Word(word)) => matches!(word.keyword, Keyword::SELECT | Keyword::WITH),
            (Token::RParen, Token::Word(word)) => matches!(word.keyword, Keyword::IN | Keyword::NOT),
            _ => false,
        })
    }

    /// The statement's first keyword, unless it begins a query.
    pub fn verb(&self) -> Option<String> {
        use Keyword::{DESC, DESCRIBE, EXPLAIN, FROM, NoKeyword, SELECT, VALUES, WITH};
        match &self.tokens.first()?.token {
            Token::Word(word)
                if ![NoKeyword, SELECT, WITH, VALUES, FROM, EXPLAIN, DESCRIBE, DESC].contains(&word.keyword) =>
            {
                Some(word.value.to_uppercase())
            }
            _ => None,
        }
    }

    pub fn parse(&self) -> Result<Statement> {
        let mut parser = Parser::new(&GenericDialect).with_tokens_with_locations(self.tokens.clone());
        let mut statements = parser.parse_statements().map_err(malformed)?;
        statements.iter_mut().for_each(depth::balance);
        match statements.len() {
            0 => Err(Error::query("the SQL has no statement")),
            // The parser stops without a word at END.
            1 if parser.peek_token().token == Token::EOF => Ok(statements.remove(0)),
            _ => Err(Error::not_a_query("several statements").advise("Run one statement at a time")),
        }
    }
}

fn malformed(error: impl ToString) -> Error {
    Error::query(error.to_string().replace(char::is_control, " "))
}
