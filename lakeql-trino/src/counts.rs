//! How many rows a keyed load inserted, updated and deleted. Trino tells only their sum.

use lakeql_core::Result;
use lakeql_core::adapter::{Change, Commit, Effect};

use crate::Trino;
use crate::catalog::Connector;
use crate::sql::{self, beside};

impl Trino {
    /// Completes the effect of the query `id`, from its snapshots where the table is Iceberg's.
    pub(crate) async fn count_changes(&self, commit: &Commit, id: &str, effect: Effect) -> Result<Effect> {
        let (Change::Merge { .. }, Some(touched)) = (&commit.change, effect.rows) else { return Ok(effect) };
        let known = [effect.inserted, effect.updated, effect.deleted];
        if touched == 0 || known.contains(&Some(touched)) {
            let [inserted, updated, deleted] = known.map(|count| count.or(Some(0)));
            return Ok(Effect { inserted, updated, deleted, ..effect });
        }
        if self.catalog(&commit.table.id.schema).await?.connector != Connector::Iceberg {
            return Ok(effect);
        }
        let sum = |key| format!("sum(CAST(coalesce(element_at(summary, '{key}'), '0') AS bigint))");
        let query = format!(
            "SELECT {}, {} + {} - {} FROM {} WHERE element_at(summary, 'trino_query_id') = {}",
            sum("added-records"),
            sum("deleted-records"),
            sum("added-position-deletes"),
            sum("removed-position-deletes"),
            beside(&commit.table.id, "snapshots"),
            sql::literal(id),
        );
        let sums = self.session()?.table::<2>(&query).await?.pop().map(|sums| sums.map(|sum| sum.parse().ok()));
        Ok(sums.and_then(|[added, removed]| split(touched, added?, removed?)).unwrap_or(effect))
    }
}

/// An update both adds a row and removes one. `None` if the figures do not add up.
fn split(touched: u64, added: u64, removed: u64) -> Option<Effect> {
    let (inserted, deleted) = (touched.checked_sub(removed)?, touched.checked_sub(added)?);
    let [rows, inserted, updated, deleted] = [touched, inserted, added.checked_sub(inserted)?, deleted].map(Some);
    Some(Effect { rows, inserted, updated, deleted })
}
