//! Subqueries as joins, with the NULLs of SQL. DataFusion's own joins take an unknown `IN` for false, lose the
//! row of an aggregate over no rows, and mix up columns of one name.
//!
//! Each subquery is joined to the input of its node, and what the join adds takes its place.

mod correlation;
mod lateral;
mod outer;

use deltalake::datafusion::common::Result;
use deltalake::datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use deltalake::datafusion::logical_expr::expr::SetQuantifier;
use deltalake::datafusion::logical_expr::{
    BinaryExpr, Expr, JoinType, LogicalPlan, LogicalPlanBuilder, Operator, Subquery, lit,
};

use self::correlation::{Names, is_correlated, refusal};
use self::lateral::{is_lateral, join_lateral};
use self::outer::Outer;
use super::rewrite::{Place, Usage, rewrite_expressions, rewrite_plan};

/// The plan must have been analyzed, so that what a subquery is compared with has its type.
pub(super) fn join_subqueries(plan: LogicalPlan) -> Result<LogicalPlan> {
    let (plan, mut names) = (rewrite_plan(plan, drop_unknown)?, Names::default());
    plan.transform_up_with_subqueries(|node| join_to_node(node, &mut names)).map(|done| done.data)
}

fn join_to_node(node: LogicalPlan, names: &mut Names) -> Result<Transformed<LogicalPlan>> {
    let node = match node {
        LogicalPlan::Join(join) if is_lateral(&join.right) => {
            return join_lateral(join, names)?
                .transform_up(|node| join_to_node(node, names))
                .map(|done| Transformed::yes(done.data));
        }
        other => other,
    };
    let mut has_subquery = false;
    node.apply_subqueries(|_| {
        has_subquery = true;
        Ok(TreeNodeRecursion::Stop)
    })?;
    if !has_subquery {
        return Ok(Transformed::no(node));
    }
    let node = match node {
        // Above the join, a subquery can refer to both of its sides.
        LogicalPlan::Join(mut join) if join.join_type == JoinType::Inner => {
            let condition = join.filter.take().unwrap_or(lit(true));
            LogicalPlanBuilder::from(LogicalPlan::Join(join)).filter(condition)?.build()?
        }
        other => other,
    };
    let columns = node.schema().columns();
    let mut inputs: Vec<_> = node.inputs().into_iter().cloned().collect();
    let node = rewrite_expressions(node, |expr, place| replace(expr, place, &mut inputs, names))?.data;
    let mut inputs = inputs.into_iter();
    let node = node.map_children(|old| Ok(Transformed::yes(inputs.next().unwrap_or(old))))?.data.recompute_schema()?;
    if node.schema().columns() == columns {
        return Ok(Transformed::yes(node));
    }
    LogicalPlanBuilder::from(node).project(columns.into_iter().map(Expr::Column))?.build().map(Transformed::yes)
}

fn replace(expr: Expr, place: Place, inputs: &mut [LogicalPlan], names: &mut Names) -> Result<Transformed<Expr>> {
    let (subquery, value, operator, negated) = match &expr {
        Expr::Exists(it) => {
            let mut outer = outer_of(&it.subquery, None, inputs, names)?;
            return outer.exists(&it.subquery.subquery, it.negated, place.usage).map(Transformed::yes);
        }
        Expr::ScalarSubquery(it) if is_correlated(&it.subquery) => {
            let value = outer_of(it, None, inputs, names)?.scalar(&it.subquery)?;
            return Ok(value.map_or(Transformed::no(expr), Transformed::yes));
        }
        Expr::InSubquery(it) => (&it.subquery, &it.expr, Operator::Eq, it.negated),
        Expr::InList(it) if let [Expr::ScalarSubquery(only)] = &it.list[..] => {
            (only, &it.expr, Operator::Eq, it.negated)
        }
        Expr::SetComparison(it) => match (it.quantifier, it.op.negate()) {
            (SetQuantifier::Any, Some(_)) => (&it.subquery, &it.expr, it.op, false),
            (SetQuantifier::All, Some(opposite)) => (&it.subquery, &it.expr, opposite, true),
            (_, None) => return refusal(&format!("is compared by {}", it.op)),
        },
        _ => return Ok(Transformed::no(expr)),
    };
    let mut outer = outer_of(subquery, Some(value), inputs, names)?;
    outer.any(value, operator, &subquery.subquery, negated, place.usage).map(Transformed::yes)
}

/// Where only truth counts, `a OR (NULL AND b)` is `a`, which saves the joins of `b`.
fn drop_unknown(expr: Expr, place: Place) -> Result<Transformed<Expr>> {
    let is_never_true =
        |it: &Expr| matches!(it, Expr::BinaryExpr(BinaryExpr { left, op: Operator::And, .. }) if is_null(left));
    Ok(match expr {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right })
            if place.usage != Usage::Value && is_never_true(&right) =>
        {
            Transformed::yes(*left)
        }
        other => Transformed::no(other),
    })
}

fn is_null(value: &Expr) -> bool {
    match value {
        Expr::Cast(cast) => is_null(&cast.expr),
        _ => value.as_literal().is_some_and(|value| value.is_null()),
    }
}

/// The input that has each column that the subquery, and the value that it is compared with, refer to.
fn outer_of<'a>(
    subquery: &Subquery,
    value: Option<&Expr>,
    inputs: &'a mut [LogicalPlan],
    names: &'a mut Names,
) -> Result<Outer<'a>> {
    let references = subquery.subquery.all_out_ref_exprs();
    let mut columns = value.map(Expr::column_refs).unwrap_or_default();
    columns.extend(references.iter().filter_map(|reference| match reference {
        Expr::OuterReferenceColumn(_, column) => Some(column),
        _ => None,
    }));
    let has_all = |input: &&mut LogicalPlan| columns.iter().all(|column| input.schema().has_column(column));
    match inputs.iter_mut().find(has_all).filter(|_| !value.is_some_and(Expr::contains_outer)) {
        Some(plan) => Ok(Outer { plan, names }),
        None => refusal("stands in VALUES, refers to both sides of an outer join or a MERGE, or skips a level"),
    }
}
