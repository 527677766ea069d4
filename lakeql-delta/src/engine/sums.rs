//! `sum()` that fails on overflow, where DataFusion's wraps around.

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType};
use deltalake::datafusion::common::tree_node::Transformed;
use deltalake::datafusion::common::{Column, DFSchema, Result};
use deltalake::datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Projection, cast};

use super::rewrite::rewrite_expressions;

/// The digits that DataFusion adds to a decimal for its sum, as far as they fit.
const SUM_DIGITS: u8 = 10;

/// Adds in a wider type, and casts each sum back, which fails if it does not fit.
/// The plan must have been analyzed, or an addend with a fraction can pass for an integer.
pub(super) fn check_sums(plan: LogicalPlan) -> Result<LogicalPlan> {
    plan.transform_up_with_subqueries(check_node).map(|done| done.data)
}

fn check_node(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    if !matches!(node, LogicalPlan::Aggregate(_) | LogicalPlan::Window(_)) {
        return Ok(Transformed::no(node));
    }
    let narrow = node.schema().clone();
    let widened = rewrite_expressions(node, |expr, place| Ok(widen(expr, place.input)))?;
    if !widened.transformed {
        return Ok(widened);
    }
    let wide = widened.data.recompute_schema()?;
    let fields = narrow.iter().zip(wide.schema().fields());
    let columns = fields.map(|((table, field), wide)| {
        let column = Expr::Column(Column::from((table, field)));
        match field.data_type() == wide.data_type() {
            true => column,
            false => cast(column, field.data_type().clone()).alias_qualified(table.cloned(), field.name()),
        }
    });
    Ok(Transformed::yes(LogicalPlan::Projection(Projection::try_new(columns.collect(), wide.into())?)))
}

fn widen(mut expr: Expr, input: &DFSchema) -> Transformed<Expr> {
    let addend = match &mut expr {
        Expr::AggregateFunction(call) if call.func.name() == "sum" => call.params.args.first_mut(),
        Expr::WindowFunction(call) if call.fun.name() == "sum" => call.params.args.first_mut(),
        _ => None,
    };
    let Some(addend) = addend else { return Transformed::no(expr) };
    let wide = match addend.get_type(input) {
        Ok(DataType::Int64 | DataType::UInt64) => DataType::Decimal128(20, 0),
        Ok(DataType::Decimal128(digits, scale)) if digits + SUM_DIGITS > DECIMAL128_MAX_PRECISION => {
            DataType::Decimal256(digits + SUM_DIGITS, scale)
        }
        _ => return Transformed::no(expr),
    };
    *addend = cast(std::mem::take(addend), wide);
    Transformed::yes(expr)
}
