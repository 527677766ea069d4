//! Names that ignore case, on an engine whose names do not.
//!
//! Every name in a statement is given one spelling before it is planned: the tables' own, where they have it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use deltalake::datafusion::catalog::TableProvider;
use deltalake::datafusion::catalog::view::ViewTable;
use deltalake::datafusion::common::TableReference;
use deltalake::datafusion::datasource::provider_as_source;
use deltalake::datafusion::logical_expr::{LogicalPlanBuilder, ident};
use deltalake::datafusion::sql::sqlparser::ast::Statement;
use deltalake::datafusion::sql::sqlparser::keywords::Keyword;
use deltalake::datafusion::sql::sqlparser::tokenizer::Token;
use lakeql_core::{Column, ColumnType, Ident, Result, TableId, TableName};

use super::Script;
use crate::engine::Session;
use crate::log::Table;
use crate::{DeltaLake, catalog};

/// A session with the tables that a statement names, and the statement in their spelling. `target` is the
/// version to use of the table that it changes.
pub(super) async fn bind(lake: &DeltaLake, script: &Script, target: Option<&Table>) -> Result<(Session, Statement)> {
    let mut session = Session::new(&lake.storage);
    let mut tables: Vec<Table> = target.into_iter().cloned().collect();
    // A syntax error is reported in the user's own spelling.
    let draft = Spelling::new(&[]).apply(script).parse().map_err(|error| script.parse().err().unwrap_or(error))?;
    for name in session.tables_in(&draft)? {
        let id = table_id(&name)?;
        if !tables.iter().any(|table| table.log.id == id) {
            match lake.log(&id)?.latest().await? {
                Some(table) => tables.push(table),
                None => session.missing.push(id),
            }
        }
    }
    let spelling = Spelling::new(&tables);
    let statement = spelling.apply(script).parse()?;
    for name in session.tables_in(&statement)? {
        let id = table_id(&name)?;
        if let Some(table) = tables.iter().find(|table| table.log.id == id) {
            session.register(name, spelling.view(&session, table)?)?;
        }
    }
    Ok((session, statement))
}

fn table_id(name: &TableReference) -> Result<TableId> {
    let (catalog, schema) = (name.catalog().map(Ident::new), name.schema().map(Ident::new));
    catalog::resolve(&TableName { catalog, schema, table: name.table().into() })
}

/// Each set holds a name in the first spelling that it was given.
#[derive(Default)]
struct Spelling {
    columns: HashSet<Ident>,
    /// The fields of the structs in each column or field, and in all of them.
    fields_of: HashMap<Ident, HashSet<Ident>>,
    fields: HashSet<Ident>,
}

impl Spelling {
    fn new(tables: &[Table]) -> Self {
        let mut spelling = Self::default();
        for column in tables.iter().flat_map(Table::columns) {
            spelling.columns.insert(column.name.clone());
            spelling.add_fields(&column.name, &column.ty);
        }
        spelling
    }

    fn add_fields(&mut self, holder: &Ident, ty: &ColumnType) {
        match ty {
            ColumnType::List(inner) | ColumnType::Map(_, inner) => self.add_fields(holder, inner),
            ColumnType::Struct(fields) => {
                for field in fields {
                    self.fields_of.entry(holder.clone()).or_default().insert(field.name.clone());
                    self.fields.insert(field.name.clone());
                    self.add_fields(&field.name, &field.ty);
                }
            }
            _ => {}
        }
    }

    /// A name that no table has keeps its spelling if it is quoted or an alias, and is lower case otherwise.
    fn apply(&self, script: &Script) -> Script {
        let token = |at: usize| script.tokens.get(at).map(|token| &token.token);
        let word = |at: usize| match token(at) {
            Some(Token::Word(word)) => Some(word),
            _ => None,
        };
        let mut own = HashSet::new();
        for (at, word_here) in (0..script.tokens.len()).filter_map(|at| Some((at, word(at)?))) {
            let after_as = word(at.wrapping_sub(1)).is_some_and(|before| before.keyword == Keyword::AS);
            let is_alias = after_as && !matches!(token(at + 1), Some(Token::LParen | Token::RParen));
            if is_alias || word_here.quote_style.is_some() {
                own.insert(Ident::new(&word_here.value));
            }
        }
        let mut spelled = script.clone();
        for (at, here) in spelled.tokens.iter_mut().enumerate() {
            let Token::Word(here) = &mut here.token else { continue };
            let name = Ident::new(&here.value);
            let fields = match (token(at.wrapping_sub(2)), token(at.wrapping_sub(1))) {
                (Some(Token::Word(holder)), Some(Token::Period)) => self.fields_of.get(&Ident::new(&holder.value)),
                (_, Some(Token::Period)) => Some(&self.fields),
                _ => None,
            };
            let known =
                fields.into_iter().chain([&self.columns, &self.fields, &own]).find_map(|names| names.get(&name));
            here.value = known.cloned().unwrap_or_else(|| name.to_lowercase()).as_str().into();
        }
        spelled
    }

    /// The table, with any column renamed that an earlier table spells otherwise.
    fn view(&self, session: &Session, table: &Table) -> Result<Arc<dyn TableProvider>> {
        let scan = session.scan(table, None, false)?;
        let spelled = |column: &Column| self.columns.get(&column.name).unwrap_or(&column.name).as_str().to_owned();
        if table.columns().iter().all(|column| spelled(column) == column.name.as_str()) {
            return Ok(scan);
        }
        let columns = table.columns().iter().map(|column| ident(column.name.as_str()).alias(spelled(column)));
        let plan = LogicalPlanBuilder::scan("t", provider_as_source(scan), None)
            .and_then(|plan| plan.project(columns)?.build())
            .map_err(|error| session.failed(error))?;
        Ok(Arc::new(ViewTable::new(plan, None)))
    }
}
