//! Hiding from the optimizer what it would draw wrong conclusions from.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef};
use deltalake::datafusion::catalog::TableProvider;
use deltalake::datafusion::catalog::view::ViewTable;
use deltalake::datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use deltalake::datafusion::common::{DFSchema, Result};
use deltalake::datafusion::datasource::provider_as_source;
use deltalake::datafusion::logical_expr::{
    BinaryExpr, Cast, ColumnarValue, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Operator, ReturnFieldArgs,
    ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, ident, when,
};

use super::rewrite::{Place, Usage, rewrite_plan};

const NAME: &str = "opaque";

/// The same rows, of which no file, row group or page is skipped by the bounds of a float. Writers leave NaN,
/// which is the greatest value in SQL, out of those bounds.
pub(super) fn hide_floats(table: Arc<dyn TableProvider>) -> Result<Arc<dyn TableProvider>> {
    let schema = table.schema();
    if !schema.fields().iter().any(has_float) {
        return Ok(table);
    }
    let columns = schema.fields().iter().map(|field| match ident(field.name()) {
        column if has_float(field) => opaque(column).alias(field.name()),
        column => column,
    });
    let plan = LogicalPlanBuilder::scan("t", provider_as_source(table), None)?.project(columns)?.build()?;
    Ok(Arc::new(ViewTable::new(plan, None)))
}

/// Nothing inside a list or a map has bounds.
fn has_float(field: &FieldRef) -> bool {
    match field.data_type() {
        DataType::Struct(fields) => fields.iter().any(has_float),
        ty => ty.is_floating(),
    }
}

/// Hides the expressions of an analyzed plan that DataFusion would simplify wrongly.
pub(super) fn hide_from_simplifier(plan: LogicalPlan) -> Result<LogicalPlan> {
    rewrite_plan(plan, hide)
}

fn hide(expr: Expr, place: Place) -> Result<Transformed<Expr>> {
    let misleads = match &expr {
        // `CAST(x AS t) = c` is turned into `x = c`.
        Expr::Cast(cast) => changes_value(cast, place.input),
        Expr::TryCast(_) => true,
        // It is taken to be as nullable as its column, though it is NULL where it has no row.
        Expr::ScalarSubquery(_) if !expr.nullable(place.input)? => {
            return Ok(Transformed::yes(call_opaque(expr, true)));
        }
        // Two lists for one value are combined as sets of constants, with no thought of NULL.
        Expr::InList(test) => !test.list.iter().all(is_known),
        Expr::BinaryExpr(both) if let Some(makes_list) = combined_lists(both, place.usage) => {
            // The rest stays in sight, as it may hold the key of a join.
            return expr.transform_down(|part| {
                Ok(match &part {
                    Expr::ScalarFunction(call) if call.name() == NAME => {
                        Transformed::new(part, false, TreeNodeRecursion::Jump)
                    }
                    _ if makes_list(&part) => Transformed::new(opaque(part), true, TreeNodeRecursion::Jump),
                    _ => Transformed::no(part),
                })
            });
        }
        // `x ^ x` becomes 0, and `x ~ '.*'` a test for NULL.
        _ if let Some(value) = loses_null(&expr) => {
            return when(value.clone().is_not_null(), expr).end().map(Transformed::yes);
        }
        _ => false,
    };
    Ok(if misleads { Transformed::yes(opaque(expr)) } else { Transformed::no(expr) })
}

fn changes_value(cast: &Cast, input: &DFSchema) -> bool {
    let scale = |ty: &DataType| match ty {
        DataType::Decimal32(_, scale) | DataType::Decimal64(_, scale) | DataType::Decimal128(_, scale) => Some(*scale),
        _ => ty.is_integer().then_some(0),
    };
    let (Ok(from), to) = (cast.expr.get_type(input), cast.field.data_type()) else { return false };
    match (&from, to) {
        (DataType::Timestamp(_, None), DataType::Timestamp(_, Some(zone))) => !["UTC", "+00:00"].contains(&&**zone),
        _ => match (scale(&from), scale(to)) {
            (Some(from), Some(to)) => from > to,
            (Some(_), None) => to.is_temporal(),
            (None, Some(_)) => from.is_temporal(),
            (None, None) => false,
        },
    }
}

/// The operand whose NULL the simplified expression would not pass on.
fn loses_null(expr: &Expr) -> Option<&Expr> {
    let matches_all = |pattern: &Expr| pattern.as_literal().and_then(|it| it.try_as_str()) == Some(Some(".*"));
    match expr {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::BitwiseXor, right }) if left == right => Some(left),
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::RegexMatch | Operator::RegexIMatch, right })
            if matches_all(right) =>
        {
            Some(left)
        }
        Expr::ScalarFunction(call) if call.name() == "regexp_like" && call.args.get(1).is_some_and(matches_all) => {
            call.args.first()
        }
        _ => None,
    }
}

pub(super) fn is_known(item: &Expr) -> bool {
    match item {
        Expr::Literal(value, _) => !value.is_null(),
        Expr::Cast(cast) => is_known(&cast.expr),
        _ => false,
    }
}

/// `x IN (1, 2) AND x IN (3, 4)` would become false, and its negation true, also where `x` is NULL.
/// If that may happen here, returns the test for the parts that may become such lists.
fn combined_lists(BinaryExpr { left, op, right }: &BinaryExpr, usage: Usage) -> Option<fn(&Expr) -> bool> {
    let makes_list: fn(&Expr) -> bool = match op {
        Operator::And if usage == Usage::Value => {
            |it| matches!(it, Expr::InList(_) | Expr::Not(_) | Expr::BinaryExpr(BinaryExpr { op: Operator::Or, .. }))
        }
        // What both sides share is factored out, which leaves an AND of two lists.
        Operator::Or if usage == Usage::Value => |it| {
            matches!(it, Expr::Not(_) | Expr::BinaryExpr(BinaryExpr { op: Operator::And, .. }))
                || matches!(it, Expr::InList(test) if test.negated)
        },
        Operator::Or => |it| matches!(it, Expr::Not(_)) || matches!(it, Expr::InList(test) if test.negated),
        _ => return None,
    };
    let may_combine = [right, left].iter().all(|side| side.exists(|it| Ok(makes_list(it))).unwrap_or(true))
        && !left.column_refs().is_disjoint(&right.column_refs());
    may_combine.then_some(makes_list)
}

fn opaque(value: Expr) -> Expr {
    call_opaque(value, false)
}

fn call_opaque(value: Expr, adds_null: bool) -> Expr {
    ScalarUDF::from(Opaque { signature: Signature::any(1, Volatility::Immutable), adds_null }).call(vec![value])
}

/// Returns its argument.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Opaque {
    signature: Signature,
    /// Whether the result may be NULL even if the argument claims not to be.
    adds_null: bool,
}

impl ScalarUDFImpl for Opaque {
    fn name(&self) -> &str {
        NAME
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(arguments[0].clone())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        let field = call.arg_fields[0].as_ref();
        Ok(field.clone().with_nullable(self.adds_null || field.is_nullable()).into())
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        Ok(call.args.swap_remove(0))
    }
}
