//! Comparisons in a type that holds both sides. DataFusion rounds text to the other side's type, and compares
//! times in nanoseconds, which end in the year 2262 and which its optimizer then cuts off.

use arrow::datatypes::{DataType, TimeUnit};
use deltalake::datafusion::common::tree_node::Transformed;
use deltalake::datafusion::common::{DFSchema, Result, ScalarValue, plan_err};
use deltalake::datafusion::functions::core::expr_fn::coalesce;
use deltalake::datafusion::logical_expr::simplify::SimplifyContext;
use deltalake::datafusion::logical_expr::utils::merge_schema;
use deltalake::datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Operator, cast, lit, try_cast};
use deltalake::datafusion::optimizer::simplify_expressions::ExprSimplifier;

use super::rewrite::{Place, rewrite_plan};

const WIDE_SCALE: i8 = 38;
const WIDE_DECIMAL: DataType = DataType::Decimal256(76, WIDE_SCALE);

/// Before analysis: doubles each cast of text that the statement itself asks for, which tells it from those
/// that analysis adds, and gives `now()` the microseconds that tables keep.
pub(super) fn prepare_comparisons(plan: LogicalPlan) -> Result<LogicalPlan> {
    rewrite_plan(plan, |expr, place| {
        let ty = match &expr {
            Expr::Cast(own) if text_in(&expr, place.input).is_some() => own.field.data_type().clone(),
            Expr::ScalarFunction(call) if call.name() == "now" => {
                DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
            }
            _ => return Ok(Transformed::no(expr)),
        };
        Ok(Transformed::yes(cast(expr, ty)))
    })
}

/// After analysis, which has given the operands of each comparison one type.
pub(super) fn widen_comparisons(plan: LogicalPlan) -> Result<LogicalPlan> {
    let widen_keys = |node| {
        let LogicalPlan::Join(mut join) = node else { return Ok(Transformed::no(node)) };
        let input = merge_schema(&[&join.left, &join.right]);
        join.on.iter_mut().try_for_each(|(left, right)| widen_operands(vec![left, right], &input).map(drop))?;
        Ok(Transformed::yes(LogicalPlan::Join(join)))
    };
    rewrite_plan(plan.transform_up_with_subqueries(widen_keys)?.data, widen)
}

fn widen(mut expr: Expr, Place { input, .. }: Place) -> Result<Transformed<Expr>> {
    use Operator::{Eq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom, Lt, LtEq, NotEq};
    let operands: Vec<&mut Expr> = match &mut expr {
        Expr::BinaryExpr(it)
            if matches!(it.op, Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom) =>
        {
            vec![&mut it.left, &mut it.right]
        }
        Expr::Between(it) => vec![&mut it.expr, &mut it.low, &mut it.high],
        Expr::InList(it) => [it.expr.as_mut()].into_iter().chain(&mut it.list).collect(),
        Expr::Case(it) if it.expr.is_some() => {
            it.expr.iter_mut().chain(it.when_then_expr.iter_mut().map(|(when, _)| when)).map(AsMut::as_mut).collect()
        }
        Expr::ScalarFunction(call) => {
            let rounded =
                call.args.iter().filter(|it| may_round(it, input)).find_map(|it| literal(text_in(it, input)?));
            if let Some(text) = rounded {
                return plan_err!("{}() would round '{text}' to match its other arguments; cast it", call.name());
            }
            Vec::new()
        }
        _ => Vec::new(),
    };
    let changed = widen_operands(operands, input)?;
    Ok(Transformed::new_transformed(expr, changed))
}

/// Returns whether they were changed.
fn widen_operands(operands: Vec<&mut Expr>, input: &DFSchema) -> Result<bool> {
    let rounds = operands.iter().any(|operand| may_round(operand, input));
    match operands.first().and_then(|operand| operand.get_type(input).ok()) {
        Some(DataType::Decimal128(..)) if rounds => {
            for operand in operands {
                let value = text_in(operand, input).unwrap_or(operand);
                refuse_digits(value, WIDE_SCALE as usize)?;
                *operand = cast(value.clone(), WIDE_DECIMAL);
            }
        }
        Some(common @ DataType::Date32) if rounds => widen_times(operands, &common, input)?,
        Some(common @ DataType::Timestamp(TimeUnit::Nanosecond, _)) => widen_times(operands, &common, input)?,
        _ => return Ok(false),
    }
    Ok(true)
}

/// In microseconds if each operand is whole in them, so that files can still be skipped, and else as numbers.
fn widen_times(operands: Vec<&mut Expr>, common: &DataType, input: &DFSchema) -> Result<()> {
    let zone = if let DataType::Timestamp(_, zone) = common { zone.clone() } else { None };
    let mut times = Vec::new();
    for operand in &operands {
        let mut time = text_in(operand, input).unwrap_or(operand);
        while let Expr::Cast(own) = time
            && own.field.data_type() == common
            && *common != DataType::Date32
            && own.expr.get_type(input).is_ok_and(|from| from.is_temporal() || from.is_string())
        {
            time = &own.expr;
        }
        refuse_digits(time, 9)?;
        let is_whole = match (literal(time), time.get_type(input)?) {
            (Some(text), _) => fraction_digits(text) <= 6,
            (None, DataType::Timestamp(TimeUnit::Nanosecond, _)) => is_whole_constant(time),
            (None, ty) => !ty.is_string() || *common == DataType::Date32,
        };
        times.push((time.clone(), is_whole));
    }
    let all_whole = times.iter().all(|(_, is_whole)| *is_whole);
    for (operand, (time, is_whole)) in operands.into_iter().zip(times) {
        let (unit, nanoseconds) = if is_whole { (TimeUnit::Microsecond, 1000) } else { (TimeUnit::Nanosecond, 1) };
        let ty = DataType::Timestamp(unit, zone.clone());
        *operand = if *common == DataType::Date32 && time.get_type(input)?.is_string() {
            // A date has forms that a timestamp has not, such as `2024-1-1`.
            coalesce(vec![try_cast(time.clone(), ty.clone()), cast(cast(time, DataType::Date32), ty)])
        } else {
            time.cast_to(&ty, input)?
        };
        if !all_whole {
            let count = cast(cast(std::mem::take(operand), DataType::Int64), DataType::Decimal128(19, 0));
            *operand = count * lit(ScalarValue::Decimal128(Some(nanoseconds), 4, 0));
        }
    }
    Ok(())
}

fn is_whole_constant(time: &Expr) -> bool {
    let value = || ExprSimplifier::new(SimplifyContext::builder().build()).simplify(time.clone());
    !time.any_column_refs()
        && matches!(value(), Ok(Expr::Literal(ScalarValue::TimestampNanosecond(it, _), _)) if it.unwrap_or(0) % 1000 == 0)
}

/// Whether this is text that is cast to a type which may not hold all of it.
fn may_round(operand: &Expr, input: &DFSchema) -> bool {
    let (Some(text), Expr::Cast(cast)) = (text_in(operand, input), operand) else { return false };
    literal(text).is_none_or(|text| match cast.field.data_type() {
        DataType::Decimal128(_, scale) => fraction_digits(text) as isize > isize::from(*scale),
        _ => text.contains([':', 'T', 't', ' ']),
    })
}

/// The text in a cast to a decimal or a date.
fn text_in<'a>(operand: &'a Expr, input: &DFSchema) -> Option<&'a Expr> {
    let Expr::Cast(cast) = operand else { return None };
    let rounds = matches!(cast.field.data_type(), DataType::Decimal128(..) | DataType::Date32);
    (rounds && cast.expr.get_type(input).is_ok_and(|from| from.is_string())).then_some(&cast.expr)
}

fn literal(value: &Expr) -> Option<&str> {
    value.as_literal()?.try_as_str()?
}

fn refuse_digits(value: &Expr, most: usize) -> Result<()> {
    match literal(value) {
        Some(text) if fraction_digits(text) > most => {
            plan_err!("'{text}' can have at most {most} digits after the point")
        }
        _ => Ok(()),
    }
}

/// How many digits follow the point, up to the last that is not zero.
pub(super) fn fraction_digits(text: &str) -> usize {
    let fraction = text.split_once('.').map_or("", |(_, fraction)| fraction);
    let digits = fraction.bytes().take_while(u8::is_ascii_digit).count();
    fraction[..digits].trim_end_matches('0').len()
}
