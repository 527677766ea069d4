//! Numbers in SQL, where DataFusion by itself would change a value without a word.

use std::ops::ControlFlow;

use arrow::datatypes::{DECIMAL_DEFAULT_SCALE, DECIMAL128_MAX_PRECISION, DataType};
use deltalake::datafusion::common::config::ConfigOptions;
use deltalake::datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use deltalake::datafusion::common::{DFSchema, Result, plan_err};
use deltalake::datafusion::logical_expr::expr_rewriter::FunctionRewrite;
use deltalake::datafusion::logical_expr::utils::merge_schema;
use deltalake::datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, cast};
use deltalake::datafusion::sql::sqlparser::ast;

use super::comparisons::fraction_digits;

/// Makes `1e300` a double, which as a decimal would be out of range, and gives a timestamp microseconds
/// unless it has more digits, since nanoseconds end in the year 2262.
pub(super) fn type_literals(statement: &mut ast::Statement) {
    let _ = ast::visit_expressions_mut(statement, |expr| {
        match expr {
            ast::Expr::Value(value) => {
                if let ast::Value::Number(digits, _) = &value.value
                    && digits.contains(['e', 'E'])
                {
                    *expr = ast::Expr::TypedString(ast::TypedString {
                        data_type: ast::DataType::DoublePrecision,
                        value: ast::Value::SingleQuotedString(digits.clone()).into(),
                        uses_odbc_syntax: false,
                    });
                }
            }
            ast::Expr::TypedString(ast::TypedString {
                data_type: ast::DataType::Timestamp(digits, _), value, ..
            }) if fraction_digits(&value.to_string()) <= 6 => {
                digits.get_or_insert(6);
            }
            _ => {}
        }
        ControlFlow::<()>::Continue(())
    });
}

/// The decimal types that a statement itself casts to.
pub(super) fn written_decimals(statement: &ast::Statement) -> Vec<DataType> {
    use ast::DataType::{Dec, Decimal, Numeric};
    let mut types = Vec::new();
    let _ = ast::visit_expressions(statement, |expr| {
        if let ast::Expr::Cast { data_type: Dec(size) | Decimal(size) | Numeric(size), .. } = expr {
            types.push(match *size {
                ast::ExactNumberInfo::None => DataType::Decimal128(DECIMAL128_MAX_PRECISION, DECIMAL_DEFAULT_SCALE),
                ast::ExactNumberInfo::Precision(digits) => DataType::Decimal128(digits as u8, 0),
                ast::ExactNumberInfo::PrecisionAndScale(digits, scale) => {
                    DataType::Decimal128(digits as u8, scale as i8)
                }
            });
        }
        ControlFlow::<()>::Continue(())
    });
    types
}

/// Refuses an analyzed plan that rounds a float to a decimal unasked, as a UNION of the two would.
pub(super) fn refuse_rounding(plan: &LogicalPlan, written: &[DataType]) -> Result<()> {
    let check = |node: &LogicalPlan| {
        node.apply_expressions(|expr| {
            expr.apply(|expr| match expr {
                Expr::Cast(cast)
                    if matches!(cast.field.data_type(), to @ DataType::Decimal128(..) if !written.contains(to))
                        && cast.expr.get_type(&merge_schema(&node.inputs())).is_ok_and(|from| from.is_floating()) =>
                {
                    plan_err!(
                        "a float stands beside a decimal, and would be rounded to match it; \
                         cast one to the other's type, or write a number such as 0.5 as 0.5e0"
                    )
                }
                _ => Ok(TreeNodeRecursion::Continue),
            })
        })
    };
    plan.apply_with_subqueries(check).map(drop)
}

/// A decimal beside a float becomes a float, as the other way round cuts off digits.
#[derive(Debug)]
pub(super) struct PreferFloats;

impl FunctionRewrite for PreferFloats {
    fn name(&self) -> &str {
        "prefer_floats"
    }

    fn rewrite(&self, mut expr: Expr, schema: &DFSchema, _: &ConfigOptions) -> Result<Transformed<Expr>> {
        let operands: Vec<&mut Expr> = match &mut expr {
            Expr::BinaryExpr(it) if !it.op.is_logic_operator() => vec![&mut it.left, &mut it.right],
            Expr::Between(it) => vec![&mut it.expr, &mut it.low, &mut it.high],
            Expr::InList(it) => it.list.iter_mut().chain([it.expr.as_mut()]).collect(),
            Expr::Case(it) => {
                it.when_then_expr.iter_mut().map(|(_, then)| then).chain(&mut it.else_expr).map(AsMut::as_mut).collect()
            }
            Expr::ScalarFunction(it) if ["coalesce", "greatest", "least", "nullif", "nvl"].contains(&it.name()) => {
                it.args.iter_mut().collect()
            }
            _ => Vec::new(),
        };
        let changed = prefer_floats(operands, schema);
        Ok(Transformed::new_transformed(expr, changed))
    }
}

fn prefer_floats(operands: Vec<&mut Expr>, schema: &DFSchema) -> bool {
    let types: Vec<_> = operands.iter().map(|it| it.get_type(schema).unwrap_or(DataType::Null)).collect();
    let Some(float) = types.iter().filter(|ty| ty.is_floating()).max() else { return false };
    for (operand, _) in operands.into_iter().zip(&types).filter(|(_, ty)| ty.is_decimal()) {
        *operand = cast(cast(std::mem::take(operand), DataType::Utf8), float.clone());
    }
    types.iter().any(DataType::is_decimal)
}
