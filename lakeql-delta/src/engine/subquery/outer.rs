//! Asking about a subquery for each row of the query around it.

use std::sync::Arc;

use deltalake::datafusion::common::tree_node::{Transformed, TreeNode};
use deltalake::datafusion::common::{Column, NullEquality, Result, ScalarValue};
use deltalake::datafusion::functions_aggregate::expr_fn::{bool_or, count};
use deltalake::datafusion::logical_expr::expr_rewriter::strip_outer_reference;
use deltalake::datafusion::logical_expr::utils::{can_hash, conjunction};
use deltalake::datafusion::logical_expr::{
    Aggregate, Distinct, Expr, ExprSchemable, FetchType, Join, JoinConstraint, JoinType, LogicalPlan,
    LogicalPlanBuilder, Operator, SkipType, binary_expr, cast, ident, lit, scalar_subquery, when,
};

use super::correlation::{Names, Rows, columns_of, is_correlated, project, refusal};
use crate::engine::rewrite::Usage;

/// The rows around a subquery, to which its joins are added.
pub(super) struct Outer<'a> {
    pub plan: &'a mut LogicalPlan,
    pub names: &'a mut Names,
}

/// The one row of an aggregate with no GROUP BY, in terms of the outer row.
pub(super) struct Row {
    pub values: Vec<Expr>,
    /// False or NULL where HAVING rejects it.
    pub is_kept: Expr,
}

impl Outer<'_> {
    pub fn exists(&mut self, mut subquery: &LogicalPlan, negated: bool, usage: Usage) -> Result<Expr> {
        while let Some(input) = keeps_first_row(subquery) {
            subquery = input;
        }
        let found = match self.single_row(subquery)? {
            Some(row) => row.is_kept.is_true(),
            None => {
                let rows = Rows::of(subquery, false, self.names)?;
                return self.find(&rows, None, negated, usage);
            }
        };
        Ok(if negated { !found } else { found })
    }

    /// None for a shape that DataFusion is left to check and join.
    pub fn scalar(&mut self, subquery: &LogicalPlan) -> Result<Option<Expr>> {
        let Some(mut row) = self.single_row(subquery)? else { return Ok(None) };
        when(row.is_kept, row.values.swap_remove(0)).end().map(Some)
    }

    /// `value operator ANY (subquery)`, or its negation.
    pub fn any(
        &mut self,
        value: &Expr,
        operator: Operator,
        subquery: &LogicalPlan,
        negated: bool,
        usage: Usage,
    ) -> Result<Expr> {
        let signed = |any: Expr| if negated { !any } else { any };
        let compare = |item: Expr| binary_expr(value.clone(), operator, item);
        if let Some(mut row) = self.single_row(subquery)? {
            return Ok(signed(row.is_kept.is_true().and(compare(row.values.swap_remove(0)))));
        }
        let name = self.names.next();
        let (items, item) = match subquery {
            // A cast to the value's type goes into the comparison, where it is checked for rounding.
            LogicalPlan::Projection(list) if let Expr::Cast(own) = list.expr[0].clone().unalias_nested().data => {
                let items = project(list.input.as_ref().clone(), vec![own.expr.alias(&name)])?;
                (items, cast(ident(name), own.field.data_type().clone()))
            }
            _ => (project(subquery.clone(), vec![columns_of(subquery).swap_remove(0).alias(&name)])?, ident(name)),
        };
        let rows = Rows::of(&items, false, self.names)?;
        let only_truth_counts = usage != Usage::Value && !negated;
        if only_truth_counts || !(may_be_null(value, self.plan)? || may_be_null(&item, &rows.plan)?) {
            return self.find(&rows, Some(compare(item)), negated, usage);
        }
        if usage == Usage::Filter
            && operator == Operator::Eq
            && rows.links.is_empty()
            && is_plain_key(value, self.plan)?
        {
            let (outer, keys) = (Arc::new(self.plan.clone()), vec![(value.clone(), item)]);
            let (kind, nulls) = (JoinType::LeftAnti, NullEquality::NullEqualsNothing);
            let null_aware = Join::try_new(outer, rows.plan.into(), keys, None, kind, JoinConstraint::On, nulls, true)?;
            *self.plan = LogicalPlan::Join(null_aware);
            return Ok(lit(true));
        }
        let holds = self.find(&rows, Some(compare(item.clone())), false, Usage::Value)?;
        let is_unknown = self.meets_null(value, item, rows)?;
        Ok(signed(holds.or(lit(ScalarValue::Boolean(None)).and(is_unknown))))
    }

    /// Whether there is a row for which the value or the item is NULL. It reads the rows once.
    fn meets_null(&mut self, value: &Expr, item: Expr, rows: Rows) -> Result<Expr> {
        if !rows.links.is_empty() {
            return self.find(&rows, Some(item.is_null().or(value.clone().is_null())), false, Usage::Value);
        }
        // NULL for no rows. Else a NULL value needs nothing more, and any other needs a NULL item.
        let has_null = bool_or(item.is_null()).alias(self.names.next());
        let has_null = LogicalPlanBuilder::from(rows.plan).aggregate(Vec::<Expr>::new(), [has_null])?.build()?;
        Ok(scalar_subquery(Arc::new(has_null)).gt_eq(value.clone().is_not_null()).is_true())
    }

    /// Whether one of the rows that belong to the outer row passes the test, or, if `negated`, none.
    fn find(&mut self, rows: &Rows, test: Option<Expr>, negated: bool, usage: Usage) -> Result<Expr> {
        let is_own = |test: &Expr| test.column_refs().iter().all(|column| rows.plan.schema().has_column(column));
        let found = if rows.links.is_empty() && test.iter().all(is_own) {
            let first =
                LogicalPlanBuilder::from(rows.plan.clone()).filter(test.unwrap_or(lit(true)))?.limit(0, Some(1))?;
            let counted = first.aggregate(Vec::<Expr>::new(), [count(lit(1_i64)).alias(self.names.next())])?;
            scalar_subquery(Arc::new(counted.build()?)).gt(lit(0_i64))
        } else if usage == Usage::Filter {
            self.join(rows, test, if negated { JoinType::LeftAnti } else { JoinType::LeftSemi })?;
            return Ok(lit(true));
        } else {
            Expr::Column(Column::new(Some(self.join(rows, test, JoinType::LeftMark)?), "mark"))
        };
        Ok(if negated { !found } else { found })
    }

    /// Returns the alias of the joined rows.
    fn join(&mut self, rows: &Rows, test: Option<Expr>, kind: JoinType) -> Result<String> {
        let (alias, always, mut columns) = (self.names.next(), self.names.next(), columns_of(&rows.plan));
        // As a key, a condition on the outer row alone keeps the rows that fail it from meeting every inner row.
        let keyed = |link: &Expr| match link.any_column_refs() || kind == JoinType::LeftSemi {
            true => link.clone(),
            false => link.clone().eq(ident(&always)),
        };
        let condition = conjunction(rows.links.iter().map(keyed).chain(test)).unwrap_or(lit(true));
        // The subquery's own names could hide the outer query's.
        columns.retain(|column| column.try_as_col().is_some_and(Names::has_made));
        columns.push(lit(true).alias(always));
        let rows = LogicalPlanBuilder::from(project(rows.plan.clone(), columns)?).alias(alias.as_str())?.build()?;
        let outer = LogicalPlanBuilder::from(self.plan.clone());
        *self.plan = outer.join_on(rows, kind, [strip_outer_reference(condition)])?.build()?;
        Ok(alias)
    }

    /// None unless the subquery is a correlated aggregate with no GROUP BY.
    pub fn single_row(&mut self, subquery: &LogicalPlan) -> Result<Option<Row>> {
        let input = match subquery {
            _ if !is_correlated(subquery) => return Ok(None),
            LogicalPlan::Aggregate(totals) if totals.group_expr.is_empty() => return self.totals(totals).map(Some),
            LogicalPlan::Filter(filter) => Some(filter.input.as_ref()),
            other => keeps_first_row(other),
        };
        let Some(input) = input else { return Ok(None) };
        let Some(row) = self.single_row(input)? else { return Ok(None) };
        let bind = |expr: &Expr| {
            let bound = expr.clone().unalias().transform_up(|expr| match expr {
                Expr::Column(column) => {
                    Ok(Transformed::yes(row.values[input.schema().index_of_column(&column)?].clone()))
                }
                other => Ok(Transformed::no(other)),
            });
            bound.map(|bound| strip_outer_reference(bound.data))
        };
        Ok(Some(match subquery {
            LogicalPlan::Filter(filter) => Row { is_kept: bind(&filter.predicate)?.and(row.is_kept), ..row },
            LogicalPlan::Projection(list) => Row { values: list.expr.iter().map(bind).collect::<Result<_>>()?, ..row },
            _ => row,
        }))
    }

    fn totals(&mut self, totals: &Aggregate) -> Result<Row> {
        if totals.aggr_expr.iter().any(Expr::contains_outer) {
            return refusal("aggregates a column of the outer query");
        }
        let mut rows = Rows::of(&totals.input, true, self.names)?;
        let names: Vec<_> = totals.aggr_expr.iter().map(|_| self.names.next()).collect();
        let named = totals.aggr_expr.iter().zip(&names).map(|(total, name)| total.clone().unalias().alias(name));
        rows.plan = LogicalPlan::Aggregate(Aggregate::try_new(rows.plan.into(), rows.keys.clone(), named.collect())?);
        let alias = self.join(&rows, None, JoinType::Left)?;
        let value = |(total, name): (&Expr, String)| {
            let joined = Expr::Column(Column::new(Some(alias.as_str()), name));
            let Expr::AggregateFunction(call) = total.clone().unalias() else { return Ok(joined) };
            let of_no_rows = call.func.default_value(&total.get_type(totals.input.schema())?)?;
            match of_no_rows.is_null() {
                true => Ok(joined),
                false => when(joined.clone().is_null(), lit(of_no_rows)).otherwise(joined),
            }
        };
        Ok(Row { values: totals.aggr_expr.iter().zip(names).map(value).collect::<Result<_>>()?, is_kept: lit(true) })
    }
}

/// A scalar subquery is NULL where it has no row, which the schemas above it do not say.
fn may_be_null(value: &Expr, input: &LogicalPlan) -> Result<bool> {
    let has_subquery = |expr: &Expr| expr.exists(|it| Ok(matches!(it, Expr::ScalarSubquery(_)))).unwrap_or(true);
    Ok(value.nullable(input.schema())?
        || has_subquery(value)
        || input.exists(|node| Ok(node.expressions().iter().any(has_subquery)))?)
}

/// Whether DataFusion's null-aware anti join can hash this value, and sees its NULLs.
fn is_plain_key(value: &Expr, input: &LogicalPlan) -> Result<bool> {
    let ty = value.get_type(input.schema())?;
    Ok(value.any_column_refs() && can_hash(&ty) && (ty.is_primitive() || ty.is_string()))
}

/// The input of a node that has a row exactly if its input has, and never more rows.
fn keeps_first_row(node: &LogicalPlan) -> Option<&LogicalPlan> {
    let keeps = match node {
        LogicalPlan::Subquery(_) => true,
        LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) | LogicalPlan::Distinct(Distinct::All(_)) => true,
        LogicalPlan::Sort(sort) => sort.fetch.is_none(),
        LogicalPlan::Limit(limit) => {
            matches!(limit.get_skip_type(), Ok(SkipType::Literal(0)))
                && matches!(limit.get_fetch_type(), Ok(FetchType::Literal(None | Some(1..))))
        }
        _ => false,
    };
    node.inputs().pop().filter(|_| keeps)
}
