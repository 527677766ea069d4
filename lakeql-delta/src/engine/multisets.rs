//! `INTERSECT ALL` and `EXCEPT ALL`, which DataFusion plans without counting equal rows.

use deltalake::datafusion::common::tree_node::Transformed;
use deltalake::datafusion::common::{NullEquality, Result};
use deltalake::datafusion::functions_window::expr_fn::row_number;
use deltalake::datafusion::logical_expr::{Expr, ExprFunctionExt, JoinType, LogicalPlan, LogicalPlanBuilder, ident};

const COPIES: [&str; 2] = ["lakeql_left_copy", "lakeql_right_copy"];

/// Numbers the copies of each row on both sides, so that one copy matches one.
pub(super) fn count_copies(plan: LogicalPlan) -> Result<LogicalPlan> {
    plan.transform_up_with_subqueries(count_in_node).map(|done| done.data)
}

fn count_in_node(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let mut join = match node {
        // Before optimization, only a set operation joins NULL to NULL.
        LogicalPlan::Join(join)
            if join.null_equality == NullEquality::NullEqualsNull
                && matches!(join.join_type, JoinType::LeftSemi | JoinType::LeftAnti)
                && !matches!(*join.left, LogicalPlan::Distinct(_)) =>
        {
            join
        }
        other => return Ok(Transformed::no(other)),
    };
    let columns = join.schema.columns().into_iter().map(Expr::Column);
    let (left_keys, right_keys): (Vec<_>, Vec<_>) = join.on.iter().cloned().unzip();
    for ((side, keys), name) in [(&mut join.left, left_keys), (&mut join.right, right_keys)].into_iter().zip(COPIES) {
        let copy = row_number().partition_by(keys).build()?.alias(name);
        *side = LogicalPlanBuilder::from(side.clone()).window([copy])?.build()?.into();
    }
    join.on.push(COPIES.map(ident).into());
    let joined = LogicalPlan::Join(join).recompute_schema()?;
    LogicalPlanBuilder::from(joined).project(columns)?.build().map(Transformed::yes)
}
