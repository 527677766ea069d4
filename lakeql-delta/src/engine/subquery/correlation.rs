//! Taking the conditions that refer to the outer query out of a subquery.

use deltalake::datafusion::common::tree_node::{Transformed, TreeNode};
use deltalake::datafusion::common::{Column, Result, not_impl_err};
use deltalake::datafusion::logical_expr::utils::{conjunction, split_conjunction};
use deltalake::datafusion::logical_expr::{
    Aggregate, BinaryExpr, Distinct, Expr, Filter, Join, JoinType, LogicalPlan, Operator, Projection, ident,
};

/// Makes names for columns and tables that no other in the plan has.
#[derive(Default)]
pub(super) struct Names(usize);

impl Names {
    const PREFIX: &str = "lakeql_subquery_";

    pub fn next(&mut self) -> String {
        self.0 += 1;
        format!("{}{}", Self::PREFIX, self.0)
    }

    pub fn has_made(column: &Column) -> bool {
        column.name.starts_with(Self::PREFIX)
    }
}

/// A subquery's rows for all outer rows at once.
pub(super) struct Rows {
    /// It has the subquery's columns and the `keys`, and refers to nothing outside.
    pub plan: LogicalPlan,
    pub keys: Vec<Expr>,
    /// The conditions on the keys under which a row belongs to an outer row.
    pub links: Vec<Expr>,
}

impl Rows {
    /// If the rows are to be `grouped`, all that belong to one outer row must have the same keys.
    pub fn of(node: &LogicalPlan, grouped: bool, names: &mut Names) -> Result<Self> {
        match node {
            _ if !is_correlated(node) => Ok(Self { plan: node.clone(), keys: Vec::new(), links: Vec::new() }),
            LogicalPlan::Filter(filter) => {
                Self::of(&filter.input, grouped, names)?.filter(&filter.predicate, grouped, names)
            }
            _ if node.contains_outer_reference() => refusal("refers to the outer query outside WHERE and HAVING"),
            LogicalPlan::Projection(list) => Self::of(&list.input, grouped, names)?.project(list.expr.clone()),
            LogicalPlan::SubqueryAlias(alias) => {
                let columns = columns_of(&alias.input).into_iter().zip(alias.schema.columns());
                let renamed = columns.map(|(column, new)| column.alias_qualified(new.relation, new.name));
                Self::of(&alias.input, grouped, names)?.project(renamed.collect())
            }
            LogicalPlan::Subquery(inner) => Self::of(&inner.subquery, grouped, names),
            LogicalPlan::Sort(sort) if sort.fetch.is_none() => Self::of(&sort.input, grouped, names),
            LogicalPlan::Distinct(Distinct::All(input)) => {
                let rows = Self::of(input, grouped, names)?;
                Ok(Self { plan: LogicalPlan::Distinct(Distinct::All(rows.plan.into())), ..rows })
            }
            LogicalPlan::Aggregate(totals)
                if totals.group_expr.first().is_some_and(|first| !matches!(first, Expr::GroupingSet(_))) =>
            {
                let rows = Self::of(&totals.input, grouped || !totals.aggr_expr.is_empty(), names)?;
                let groups = [&totals.group_expr[..], &rows.keys].concat();
                let totals = Aggregate::try_new(rows.plan.into(), groups, totals.aggr_expr.clone())?;
                Ok(Self { plan: LogicalPlan::Aggregate(totals), ..rows })
            }
            LogicalPlan::Join(join) => Self::of_join(join, grouped, names),
            _ => refusal("refers to the outer query below a LIMIT, window function, UNION or inner aggregate"),
        }
    }

    fn of_join(join: &Join, grouped: bool, names: &mut Names) -> Result<Self> {
        use JoinType::{Inner, Left, LeftAnti, LeftMark, LeftSemi, Right};
        let (left, right) = (Self::of(&join.left, grouped, names)?, Self::of(&join.right, grouped, names)?);
        let can_wait = match join.join_type {
            Inner => true,
            Left | LeftSemi | LeftAnti | LeftMark => right.links.is_empty(),
            Right => left.links.is_empty(),
            _ => false,
        };
        if !can_wait {
            return refusal("refers to the outer query inside an outer join or set operation");
        }
        let join = Join { left: left.plan.into(), right: right.plan.into(), ..join.clone() };
        let (keys, links) = ([left.keys, right.keys].concat(), [left.links, right.links].concat());
        Ok(Self { plan: LogicalPlan::Join(join).recompute_schema()?, keys, links })
    }

    fn project(self, columns: Vec<Expr>) -> Result<Self> {
        Ok(Self { plan: project(self.plan, [columns, self.keys.clone()].concat())?, ..self })
    }

    fn filter(self, predicate: &Expr, grouped: bool, names: &mut Names) -> Result<Self> {
        let Self { mut plan, mut keys, mut links } = self;
        let (outer, own): (Vec<_>, Vec<_>) = conjuncts(predicate).into_iter().partition(Expr::contains_outer);
        if let Some(own) = conjunction(own) {
            plan = LogicalPlan::Filter(Filter::try_new(own, plan.into())?);
        }
        let mut named: Vec<(Expr, String)> = Vec::new();
        for link in outer {
            if grouped && link.any_column_refs() && !is_equation(&link) {
                return refusal("aggregates rows that it relates to the outer query by something other than `=`");
            }
            let keyed = link.transform_down(|part| {
                let is_key = if grouped { is_inner(&part) } else { matches!(part, Expr::Column(_)) };
                if !is_key {
                    return Ok(Transformed::no(part));
                }
                if let Some((_, name)) = named.iter().find(|(known, _)| *known == part) {
                    return Ok(Transformed::yes(ident(name)));
                }
                let name = names.next();
                named.push((part, name.clone()));
                Ok(Transformed::yes(ident(name)))
            });
            links.push(keyed?.data);
        }
        keys.extend(named.iter().map(|(_, name)| ident(name)));
        let mut columns = columns_of(&plan);
        columns.extend(named.into_iter().map(|(part, name)| part.alias(name)));
        Ok(Self { plan: project(plan, columns)?, keys, links })
    }
}

/// The conditions that must all hold, with as many links as possible in the form `inner = outer`.
fn conjuncts(predicate: &Expr) -> Vec<Expr> {
    let split = |part: &Expr| match part {
        _ if !part.contains_outer() => vec![part.clone()],
        Expr::InList(test) if let ([only], false) = (&test.list[..], test.negated) => {
            conjuncts(&test.expr.as_ref().clone().eq(only.clone()))
        }
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) if is_inner(right) => {
            vec![right.as_ref().clone().eq(left.as_ref().clone())]
        }
        // `(a AND b) OR (a AND c)` is `a AND (b OR c)`.
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => {
            let mut right = conjuncts(right);
            let (mut common, left): (Vec<_>, Vec<_>) =
                conjuncts(left).into_iter().partition(|it| right.contains(it) && !it.is_volatile());
            right.retain(|it| !common.contains(it));
            common.extend(conjunction(left).zip(conjunction(right)).map(|(left, right)| left.or(right)));
            common
        }
        _ => vec![part.clone()],
    };
    split_conjunction(predicate).into_iter().flat_map(split).collect()
}

fn is_equation(link: &Expr) -> bool {
    let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq | Operator::IsNotDistinctFrom, right }) = link else {
        return false;
    };
    (is_inner(left) && !right.any_column_refs()) || (is_inner(right) && !left.any_column_refs())
}

fn is_inner(value: &Expr) -> bool {
    value.any_column_refs() && !value.contains_outer()
}

pub(super) fn is_correlated(subquery: &LogicalPlan) -> bool {
    !subquery.all_out_ref_exprs().is_empty()
}

pub(super) fn columns_of(plan: &LogicalPlan) -> Vec<Expr> {
    plan.schema().columns().into_iter().map(Expr::Column).collect()
}

pub(super) fn project(plan: LogicalPlan, columns: Vec<Expr>) -> Result<LogicalPlan> {
    Projection::try_new(columns, plan.into()).map(LogicalPlan::Projection)
}

pub(super) fn refusal<T>(why: &str) -> Result<T> {
    not_impl_err!("a subquery that {why}; write it as a join")
}
