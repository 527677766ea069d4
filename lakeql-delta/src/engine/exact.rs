//! The steps that make DataFusion's plan give the answer of SQL, or fail.

use std::sync::Arc;

use arrow::datatypes::DataType;
use deltalake::datafusion::common::Result;
use deltalake::datafusion::execution::SessionState;
use deltalake::datafusion::logical_expr::LogicalPlan;
use deltalake::datafusion::optimizer::AnalyzerRule;
use deltalake::datafusion::optimizer::analyzer::function_rewrite::ApplyFunctionRewrites;

use super::arithmetic::{PreferFloats, refuse_rounding};
use super::comparisons::{prepare_comparisons, widen_comparisons};
use super::multisets::count_copies;
use super::opaque::hide_from_simplifier;
use super::overflow::check_operators;
use super::row_lists::look_up_rows;
use super::subquery::join_subqueries;
use super::sums::check_sums;

/// `decimals` are the types that the statement itself casts to.
pub(super) fn make_exact(plan: LogicalPlan, decimals: &[DataType], state: &SessionState) -> Result<LogicalPlan> {
    let plan = analyze(prepare_comparisons(plan)?, state)?;
    refuse_rounding(&plan, decimals)?;
    let steps = [
        count_copies,
        join_subqueries,
        widen_comparisons,
        look_up_rows,
        hide_from_simplifier,
        check_operators,
        check_sums,
    ];
    steps.into_iter().try_fold(plan, |plan, step| step(plan))
}

/// Gives each expression its type. The analyzer's own checks run when the plan does, on the subqueries that are left.
fn analyze(plan: LogicalPlan, state: &SessionState) -> Result<LogicalPlan> {
    let options = state.config_options();
    let plan = ApplyFunctionRewrites::new(vec![Arc::new(PreferFloats)]).analyze(plan, options)?;
    state.analyzer().rules.iter().try_fold(plan, |plan, rule| rule.analyze(plan, options))
}
