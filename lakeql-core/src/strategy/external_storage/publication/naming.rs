//! Changing what a table's name stands for: another generation, or the same with more columns.

use super::{Publication, Publish, Trace, is_view};
use crate::adapter::{Alteration, Effect, ExternalTable, Statement, View};
use crate::model::scratch::Role;
use crate::recovery::{Intent, Naming, Proof, Setback, is_refusal};
use crate::strategy::insert_into::swap;
use crate::{Guarantee, Outcome, Result, TableInfo, TableKind};

impl Publication {
    pub(super) async fn alter(&mut self, table: &TableInfo, alteration: &Alteration) -> Result<(), Setback> {
        self.store.live_folder(&self.job.target, table).await?;
        self.job.alter(table, alteration).await?;
        if let Some(files) = table.external.as_ref().filter(|_| is_view(table)) {
            let definition = alteration.applied_to(&table.definition);
            // If this came late, it would point the view back at files that a full load has superseded.
            let view = View { id: table.id.clone(), table: files.table.clone(), definition, replace: true };
            self.flip(view, Intent { load: None, ..self.guard.intent(Proof::None, Naming::default()) }).await?;
        }
        self.guard.late_failure.take().map_or(Ok(()), |error| Err(Setback::Final(error)))
    }

    async fn flip(&mut self, view: View, mut intent: Intent) -> Result<Effect> {
        let (target, views) = (&self.job.target, self.job.target.writer.views()?);
        let flip = target.submit(Statement::PublishView(view.clone())).await?;
        intent.naming.ticket = flip.ticket_id();
        let unticketed = async { views.publish_view(&view).await.map(|()| Effect::default()) };
        self.guard.run(intent, flip.start(target, unticketed)).await
    }

    /// Puts this run's generation under the public name.
    pub(super) async fn publish(&mut self, publish: Publish, current: Option<&TableInfo>) -> Result<Effect> {
        let job = self.job.clone();
        let (target, naming) = (&job.target, || Naming { publishes: true, ..swap::naming(&job, current) });
        self.check_files().await?;
        match publish {
            Publish::Table => {
                match (swap::swap(&job, &mut self.guard, TableKind::Table, current, naming()).await, self.generation()?)
                {
                    (Err(error), Some(table)) if current.is_none() && is_refusal(&error) && self.guard.is_settled() => {
                        self.create_in_place(ExternalTable { id: target.id.clone(), ..table }, naming()).await
                    }
                    (swapped, _) => swapped,
                }
            }
            Publish::View if current.is_none_or(is_view) => {
                let intent = self.guard.intent(Trace::Generation.into(), naming());
                self.flip(self.view(&target.id, current.is_some()), intent).await
            }
            Publish::View => {
                let next = target.scratch(Role::NEXT, 0);
                target.writer.tables.drop_table(TableKind::View, &next).await?;
                target.writer.views()?.publish_view(&self.view(&next, false)).await?;
                swap::swap(&job, &mut self.guard, TableKind::View, current, naming()).await
            }
        }
    }

    /// A catalog that refuses renames can still get a new table, though its partitions then arrive after it.
    async fn create_in_place(&mut self, table: ExternalTable, naming: Naming) -> Result<Effect> {
        let (tables, has_partitions) = (&self.store.tables, self.has_partitions(&table));
        if has_partitions {
            self.guard.guarantee = Guarantee::Incremental;
        }
        let create = async {
            tables.create(&table).await?;
            if has_partitions {
                tables.register_partitions(&table.id).await.map_err(|error| error.with_outcome(Outcome::Unknown))?;
            }
            Ok(Effect::default())
        };
        self.guard.run(self.guard.intent(Trace::Generation.into(), naming), create).await
    }
}
