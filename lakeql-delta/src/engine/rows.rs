//! Comparisons with several values at once, written so that NULL counts as unknown. DataFusion compares rows such
//! as `(a, b) < (1, 2)` as structs, in which NULL is a value like any other.

use std::ops::ControlFlow;

use deltalake::datafusion::sql::sqlparser::ast::{
    self, BinaryOperator, Expr, Ident, Query, SelectItem, SetExpr, Statement, TableFactor, UnaryOperator, Value,
};
use lakeql_core::{Error, Result};

use super::Session;
use crate::sql::any;

pub(super) fn expand_rows(statement: &mut Statement) -> Result<()> {
    let visited = ast::visit_expressions_mut(statement, |expr| match expanded(expr) {
        Ok(new) => {
            if let Some(new) = new {
                *expr = new;
            }
            ControlFlow::Continue(())
        }
        Err(error) => ControlFlow::Break(error),
    });
    visited.break_value().map_or(Ok(()), Err)
}

fn expanded(expr: &Expr) -> Result<Option<Expr>> {
    use BinaryOperator::{And, Eq, Gt, GtEq, Lt, LtEq, NotEq};
    let (test, negated) = match expr {
        Expr::BinaryOp { left, op: op @ (Eq | NotEq | Lt | LtEq | Gt | GtEq), right }
            if fields(left).or(fields(right)).is_some() =>
        {
            (compare(left, op, right)?, false)
        }
        Expr::Between { expr, negated, low, high } if fields(expr).is_some() => {
            (binary(compare(expr, &GtEq, low)?, And, compare(expr, &LtEq, high)?), *negated)
        }
        Expr::InList { expr, list, negated }
            if list.first().is_some_and(|first| fields(expr).or(fields(first)).is_some()) =>
        {
            (any(list.iter().map(|row| compare(expr, &Eq, row)).collect::<Result<_>>()?), *negated)
        }
        Expr::InSubquery { expr, subquery, negated } if let Some(row) = fields(expr) => {
            (is_among(row, subquery)?, *negated)
        }
        Expr::AnyOp { left, .. } | Expr::AllOp { left, .. } if fields(left).is_some() => {
            return Err(Error::unsupported("ANY and ALL do not take a row of values; use IN, NOT IN or EXISTS"));
        }
        // DataFusion overlooks an array's NULLs in ANY, but not in ALL.
        Expr::AnyOp { left, compare_op, right, .. }
            if !matches!(**right, Expr::Subquery(_))
                && let Some(opposite) = opposite(compare_op) =>
        {
            (Expr::AllOp { left: left.clone(), compare_op: opposite, right: right.clone() }, true)
        }
        Expr::Case { operand: Some(operand), .. } if fields(operand).is_some() => {
            return Err(Error::unsupported("CASE does not take a row of values; write CASE WHEN (a, b) = (…)"));
        }
        _ => return Ok(None),
    };
    Ok(Some(if negated { Expr::UnaryOp { op: UnaryOperator::Not, expr: test.into() } } else { test }))
}

fn opposite(inequality: &BinaryOperator) -> Option<BinaryOperator> {
    use BinaryOperator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
    let pairs = [(NotEq, Eq), (Lt, GtEq), (LtEq, Gt), (Gt, LtEq), (GtEq, Lt)];
    pairs.into_iter().find(|(own, _)| own == inequality).map(|(_, opposite)| opposite)
}

fn fields(row: &Expr) -> Option<&[Expr]> {
    match row {
        Expr::Tuple(fields) => Some(fields),
        Expr::Nested(inner) => fields(inner),
        _ => None,
    }
}

/// Beside a row, `struct(a, b)` is one too.
fn fields_beside_row(value: &Expr) -> Option<&[Expr]> {
    match value {
        Expr::Struct { values, fields }
            if fields.is_empty() && !values.iter().any(|it| matches!(it, Expr::Named { .. })) =>
        {
            Some(values)
        }
        Expr::Nested(inner) => fields_beside_row(inner),
        other => fields(other),
    }
}

fn compare(left: &Expr, op: &BinaryOperator, right: &Expr) -> Result<Expr> {
    match (fields_beside_row(left), fields_beside_row(right)) {
        _ if fields(left).or(fields(right)).is_none() => Ok(binary(left.clone(), op.clone(), right.clone())),
        (Some(left), Some(right)) if left.len() == right.len() && !left.is_empty() => compare_fields(left, op, right),
        _ => Err(Error::query(format!("{left} and {right} are not rows of one length; compare them field by field"))),
    }
}

fn compare_fields(left: &[Expr], op: &BinaryOperator, right: &[Expr]) -> Result<Expr> {
    use BinaryOperator::{And, Eq, Gt, Lt, LtEq, NotEq, Or};
    if left.len() == 1 {
        return compare(&left[0], op, &right[0]);
    }
    // By halves, which keeps the tree shallow.
    let ((left, left_rest), (right, right_rest)) = (left.split_at(left.len() / 2), right.split_at(left.len() / 2));
    let (first, rest) = (|op| compare_fields(left, &op, right), compare_fields(left_rest, op, right_rest)?);
    Ok(match op {
        Eq => binary(first(Eq)?, And, rest),
        NotEq => binary(first(NotEq)?, Or, rest),
        _ => binary(first(if matches!(op, Lt | LtEq) { Lt } else { Gt })?, Or, binary(first(Eq)?, And, rest)),
    })
}

/// True if a row of the query is equal, and else NULL if one may be.
fn is_among(row: &[Expr], query: &Query) -> Result<Expr> {
    use BinaryOperator::{And, Eq, Or};
    let is_packed = packed_length(&query.body) == Some(row.len());
    let names: Vec<_> = (0..if is_packed { 1 } else { row.len() }).map(|at| format!("lakeql_field_{at}")).collect();
    let field = |at: usize| match is_packed {
        true => Expr::CompoundIdentifier(["lakeql_row", &names[0], &format!("c{at}")].map(Ident::new).into()),
        false => Expr::Identifier(Ident::new(&names[at])),
    };
    let other: Vec<_> = (0..row.len()).map(field).collect();
    let equal = compare(&Expr::Tuple(row.to_vec()), &Eq, &Expr::Tuple(other.clone()))?;
    let Statement::Query(template) =
        Session::parse(&format!("SELECT 1 FROM (SELECT 1) lakeql_row ({})", names.join(", ")))?
    else {
        return Err(Error::query("a row's fields cannot be named"));
    };
    let exists = |condition: Expr| {
        let mut subquery = template.clone();
        if let SetExpr::Select(select) = subquery.body.as_mut()
            && let TableFactor::Derived { subquery: rows, .. } = &mut select.from[0].relation
        {
            **rows = query.clone();
            select.selection = Some(condition);
        }
        Expr::Exists { subquery, negated: false }
    };
    // No key joins these pairs, so each search starts from the rows of one side that have a NULL.
    let unknown = |side: &[Expr]| {
        let has_null = any(side.iter().map(|field| Expr::IsNull(field.clone().into())).collect());
        exists(binary(has_null, And, Expr::IsNull(equal.clone().into())))
    };
    let unknown = binary(unknown(&other), Or, unknown(row));
    Ok(binary(exists(equal), Or, binary(Expr::value(Value::Null), And, unknown)))
}

/// The number of fields, if the query's only column is written as a row.
fn packed_length(query: &SetExpr) -> Option<usize> {
    match query {
        SetExpr::Select(select) => match &select.projection[..] {
            [SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. }] => {
                fields_beside_row(expr).map(<[_]>::len)
            }
            _ => None,
        },
        SetExpr::Query(inner) => packed_length(&inner.body),
        SetExpr::SetOperation { left, .. } => packed_length(left),
        _ => None,
    }
}

fn binary(left: Expr, op: BinaryOperator, right: Expr) -> Expr {
    Expr::BinaryOp { left: left.into(), op, right: right.into() }
}
