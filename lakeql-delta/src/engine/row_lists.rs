//! Looking a row up in a long list of constant rows, in place of comparing it with each.
//!
//! The list arrives as `(a = 1 AND b = 2) OR …`, in which each comparison has been given a type that is exact.

use deltalake::datafusion::common::tree_node::Transformed;
use deltalake::datafusion::common::{DFSchema, Result};
use deltalake::datafusion::functions::core::expr_fn::r#struct;
use deltalake::datafusion::logical_expr::utils::{conjunction, split_binary, split_conjunction};
use deltalake::datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Filter, LogicalPlan, Operator};

use super::opaque::is_known;

/// A shorter list stays as it is, since files can be skipped by its comparisons.
const SHORTEST: usize = 32;

/// Only in filters: a row with a NULL is not in the list, where its comparisons may be unknown.
pub(super) fn look_up_rows(plan: LogicalPlan) -> Result<LogicalPlan> {
    let change = |node: LogicalPlan| {
        let LogicalPlan::Filter(filter) = &node else { return Ok(Transformed::no(node)) };
        let parts = split_conjunction(&filter.predicate);
        let lookups: Vec<_> = parts.iter().map(|part| lookup(part, filter.input.schema())).collect();
        if lookups.iter().all(Option::is_none) {
            return Ok(Transformed::no(node));
        }
        let parts = lookups.into_iter().zip(parts).map(|(lookup, part)| lookup.unwrap_or_else(|| part.clone()));
        let predicate = conjunction(parts).expect("one part is a lookup");
        Ok(Transformed::yes(LogicalPlan::Filter(Filter::try_new(predicate, filter.input.clone())?)))
    };
    plan.transform_up_with_subqueries(change).map(|done| done.data)
}

fn lookup(condition: &Expr, input: &DFSchema) -> Option<Expr> {
    let choices = Some(split_binary(condition, Operator::Or)).filter(|choices| choices.len() >= SHORTEST)?;
    let choices: Vec<_> = choices.into_iter().map(equations).collect::<Option<_>>()?;
    let values = &choices[0].0;
    // Equal floats can differ in their bits.
    let is_plain = |value: &&Expr| {
        !value.is_volatile() && value.get_type(input).is_ok_and(|ty| !ty.is_floating() && !ty.is_nested())
    };
    let row = |fields: &[&Expr]| r#struct(fields.iter().copied().cloned().collect());
    (values.len() > 1 && values.iter().all(is_plain) && choices.iter().all(|(own, _)| own == values))
        .then(|| row(values).in_list(choices.iter().map(|(_, constants)| row(constants)).collect(), false))
}

/// The values and the constants of `a = 1 AND b = 2`.
fn equations(choice: &Expr) -> Option<(Vec<&Expr>, Vec<&Expr>)> {
    let sides = split_conjunction(choice).into_iter().map(|part| match part {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) if is_known(right) => Some((&**left, &**right)),
        _ => None,
    });
    sides.collect()
}
