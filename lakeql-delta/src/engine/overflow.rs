//! Integer arithmetic that fails on overflow, where DataFusion's wraps around.

use arrow::compute::kernels::numeric;
use arrow::datatypes::{DataType, Field, FieldRef};
use deltalake::datafusion::common::tree_node::Transformed;
use deltalake::datafusion::common::{Result, ScalarValue};
use deltalake::datafusion::logical_expr::{
    BinaryExpr, ColumnarValue, Expr, ExprSchemable, LogicalPlan, Operator, ReturnFieldArgs, ScalarFunctionArgs,
    ScalarUDF, ScalarUDFImpl, Signature, Volatility, lit,
};
use deltalake::datafusion::physical_expr_common::datum::apply;

use super::rewrite::{Place, rewrite_plan};

/// The plan must have been analyzed: until then, a `CASE` or `UNION` has the type of its first branch.
pub(super) fn check_operators(plan: LogicalPlan) -> Result<LogicalPlan> {
    rewrite_plan(plan, check)
}

fn check(expr: Expr, Place { input, .. }: Place) -> Result<Transformed<Expr>> {
    let integer = |operand: &Expr| operand.get_type(input).ok().filter(DataType::is_integer);
    let (operator, ty, operands) = match expr {
        Expr::Negative(value) if let Some(ty) = integer(&value) => {
            let zero = lit(ScalarValue::new_zero(&ty)?);
            (Operator::Minus, ty, vec![zero, *value])
        }
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: op @ (Operator::Plus | Operator::Minus | Operator::Multiply),
            right,
        }) if let Some(ty) = integer(&left).filter(|ty| integer(&right).as_ref() == Some(ty)) => {
            (op, ty, vec![*left, *right])
        }
        other => return Ok(Transformed::no(other)),
    };
    let signature = Signature::exact(vec![ty; 2], Volatility::Immutable);
    Ok(Transformed::yes(ScalarUDF::from(Checked { operator, signature }).call(operands)))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Checked {
    operator: Operator,
    signature: Signature,
}

impl ScalarUDFImpl for Checked {
    fn name(&self) -> &str {
        match self.operator {
            Operator::Plus => "add",
            Operator::Minus => "subtract",
            _ => "multiply",
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, operands: &[DataType]) -> Result<DataType> {
        Ok(operands[0].clone())
    }

    /// As the operator's own, so that the plan's schemas stay true.
    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        let nullable = call.arg_fields.iter().any(|operand| operand.is_nullable());
        Ok(Field::new(self.name(), call.arg_fields[0].data_type().clone(), nullable).into())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let kernel = match self.operator {
            Operator::Plus => numeric::add,
            Operator::Minus => numeric::sub,
            _ => numeric::mul,
        };
        apply(&call.args[0], &call.args[1], kernel)
    }
}
