//! What `--dry-run` prints.

use lakeql::{ColumnPlan, LoadStrategy, Plan, TablePlan};
use serde_json::{Value, json};

use super::DRY_RUN;
use crate::output::Grid;

pub fn text(plan: &Plan, mode: &LoadStrategy, location: &str) -> String {
    let mut lines = vec![format!("{mode} in {location}, by {} ({})", plan.strategy, plan.guarantee)];
    for table in &plan.tables {
        lines.push(format!("\n{} ({})", table.table, if table.exists { "exists" } else { "new table" }));
        if !table.partitioning.is_empty() {
            lines.push(format!("partitioned by {}", partitioning(table).join("/")));
        }
        let header = ["column", "type", "input", "change"].map(|name| (name.to_owned(), false));
        let rows: Vec<_> = table.columns.iter().map(column_row).collect();
        lines.push(format!("\n{}", Grid::new(header.into()).lines(&rows)));
        for (number, step) in (1..).zip(&table.steps) {
            lines.push(format!("{number}. {}: {}", step.phase, step.description));
            lines.extend(step.sql.iter().flat_map(|sql| sql.lines()).map(|line| format!("     {line}")));
        }
    }
    lines.push(format!("\n{DRY_RUN}"));
    lines.join("\n")
}

/// It has the fields of a receipt that scripts rely on, so that `--dry-run` can be added to any of them.
pub fn json(plan: &Plan, mode: &LoadStrategy, location: &str) -> Value {
    json!({
        "dry_run": true,
        "source": location,
        "tables": plan.tables.iter().map(|table| table.table.to_string()).collect::<Vec<_>>(),
        "mode": mode.name(),
        "rows": 0,
        "guarantee": plan.guarantee.as_str(),
        "already_loaded": false,
        "strategy": plan.strategy,
        "plan": plan.tables.iter().map(table_json).collect::<Vec<_>>(),
    })
}

fn table_json(table: &TablePlan) -> Value {
    let columns = table.columns.iter().map(column_json);
    let steps =
        table.steps.iter().map(|step| json!({ "phase": step.phase, "description": step.description, "sql": step.sql }));
    json!({
        "table": table.table.to_string(),
        "exists": table.exists,
        "columns": columns.collect::<Vec<_>>(),
        "partitioning": partitioning(table),
        "steps": steps.collect::<Vec<_>>(),
    })
}

pub fn column_json(plan: &ColumnPlan) -> Value {
    json!({
        "name": plan.column.name.as_str(),
        "type": plan.column.ty.to_string(),
        "input_type": plan.input.as_ref().map(|input| input.ty.to_string()),
        "change": plan.change.as_str(),
    })
}

fn column_row(plan: &ColumnPlan) -> Vec<String> {
    let input = plan.input.as_ref().map_or("none".into(), |input| input.ty.to_string());
    vec![plan.column.name.to_string(), plan.column.ty.to_string(), input, plan.change.as_str().into()]
}

fn partitioning(table: &TablePlan) -> Vec<String> {
    table.partitioning.iter().map(ToString::to_string).collect()
}
