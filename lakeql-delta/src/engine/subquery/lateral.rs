//! `LATERAL` joins.

use deltalake::datafusion::common::{Column, Result};
use deltalake::datafusion::logical_expr::expr_rewriter::strip_outer_reference;
use deltalake::datafusion::logical_expr::utils::conjunction;
use deltalake::datafusion::logical_expr::{Expr, Filter, Join, JoinType, LogicalPlan, ident, lit, when};

use super::correlation::{Names, Rows, columns_of, is_correlated, project, refusal};
use super::outer::Outer;

pub(super) fn is_lateral(side: &LogicalPlan) -> bool {
    match side {
        LogicalPlan::SubqueryAlias(alias) => is_lateral(&alias.input),
        LogicalPlan::Subquery(_) => is_correlated(side),
        _ => false,
    }
}

pub(super) fn join_lateral(join: Join, names: &mut Names) -> Result<LogicalPlan> {
    if !matches!(join.join_type, JoinType::Inner | JoinType::Left) {
        return refusal("is LATERAL in neither an inner nor a left join");
    }
    let (mut left, fields) = (join.left.as_ref().clone(), join.right.schema().columns());
    let Some(row) = (Outer { plan: &mut left, names }).single_row(&join.right)? else {
        let (rows, columns) = (Rows::of(&join.right, false, names)?, join.schema.columns());
        let filter = conjunction(rows.links.into_iter().map(strip_outer_reference).chain(join.filter.clone()));
        let joined = LogicalPlan::Join(Join { right: rows.plan.into(), filter, ..join }).recompute_schema()?;
        return project(joined, columns.into_iter().map(Expr::Column).collect());
    };
    let (own, is_kept) = (columns_of(&join.left), names.next());
    let named = |(value, field): (Expr, &Column)| value.alias_qualified(field.relation.clone(), &field.name);
    let values = row.values.into_iter().zip(&fields).map(named).chain([row.is_kept.alias(&is_kept)]);
    let pairs = project(left, own.iter().cloned().chain(values).collect())?;
    let conditions = join.on.into_iter().map(|(left, right)| left.eq(right)).chain(join.filter);
    let matches = ident(is_kept).and(conjunction(conditions).unwrap_or(lit(true)));
    let values = fields.iter().cloned().map(Expr::Column);
    if join.join_type == JoinType::Inner {
        return project(
            LogicalPlan::Filter(Filter::try_new(matches, pairs.into())?),
            own.into_iter().chain(values).collect(),
        );
    }
    let values = values.map(|value| when(matches.clone(), value).end()).collect::<Result<Vec<_>>>()?;
    project(pairs, own.into_iter().chain(values.into_iter().zip(&fields).map(named)).collect())
}
