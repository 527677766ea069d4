//! Changing the expressions of a plan.

use deltalake::datafusion::common::tree_node::{Transformed, TreeNode};
use deltalake::datafusion::common::{DFSchema, Result};
use deltalake::datafusion::logical_expr::expr_rewriter::NamePreserver;
use deltalake::datafusion::logical_expr::utils::merge_schema;
use deltalake::datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator};

/// What becomes of an expression's result.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Usage {
    /// The row is dropped unless it is true.
    Filter,
    /// NULL counts as false.
    Truth,
    Value,
}

/// Where an expression stands.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    /// The columns that it can read.
    pub input: &'a DFSchema,
    pub usage: Usage,
}

/// [`rewrite_expressions`] for each node, also in subqueries.
pub(super) fn rewrite_plan(
    plan: LogicalPlan,
    change: fn(Expr, Place) -> Result<Transformed<Expr>>,
) -> Result<LogicalPlan> {
    plan.transform_up_with_subqueries(|node| rewrite_expressions(node, change)).map(|done| done.data)
}

/// Changes a node's expressions from the inside out, keeping their names.
pub(super) fn rewrite_expressions(
    node: LogicalPlan,
    mut change: impl FnMut(Expr, Place) -> Result<Transformed<Expr>>,
) -> Result<Transformed<LogicalPlan>> {
    let (input, names) = (merge_schema(&node.inputs()), NamePreserver::new(&node));
    let usage = match &node {
        LogicalPlan::Filter(_) => Usage::Filter,
        LogicalPlan::Join(join) if join.on.is_empty() => Usage::Truth,
        _ => Usage::Value,
    };
    let mut rewrite = |expr: Expr| {
        let name = names.save(&expr);
        Ok(descend(expr, Place { input: &input, usage }, &mut change)?.update_data(|expr| name.restore(expr)))
    };
    // Each member of a grouping set is a column of its own.
    node.map_expressions(|expr| {
        if matches!(expr, Expr::GroupingSet(_)) { expr.map_children(&mut rewrite) } else { rewrite(expr) }
    })
}

fn descend(
    expr: Expr,
    place: Place,
    change: &mut impl FnMut(Expr, Place) -> Result<Transformed<Expr>>,
) -> Result<Transformed<Expr>> {
    let usage = match &expr {
        Expr::BinaryExpr(BinaryExpr { op: Operator::And, .. }) => place.usage,
        Expr::BinaryExpr(BinaryExpr { op: Operator::Or, .. }) if place.usage != Usage::Value => Usage::Truth,
        Expr::IsTrue(_) | Expr::IsNotTrue(_) => Usage::Truth,
        _ => Usage::Value,
    };
    expr.map_children(|child| descend(child, Place { usage, ..place }, change))?
        .transform_data(|expr| change(expr, place))
}
