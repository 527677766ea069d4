//! A table's scratch tables, notes, folders and markers.

use std::collections::BTreeSet;

use chrono::{DateTime, Utc};

use super::claim::seems_silent;
use super::{Found, Recovery};
use crate::adapter::{Listing, StorageKey};
use crate::driver::Target;
use crate::model::scratch::{Role, Run, Scratch};
use crate::{Chore, Result};

pub(crate) type IsDead<'a> = dyn Fn(&Run) -> bool + Sync + 'a;

/// Tables stand before their folders, and markers last, so that an interrupted clean-up is taken up again.
#[derive(Debug)]
pub(crate) struct Leftovers(Vec<Leftover>);

#[derive(Debug)]
pub(crate) enum Leftover {
    Table(Found),
    Folder(Scratch, StorageKey),
    /// An object, and when it was written.
    Marker(Scratch, StorageKey, DateTime<Utc>),
}

impl Leftover {
    pub fn scratch(&self) -> &Scratch {
        match self {
            Self::Table(Found { scratch, .. }) | Self::Folder(scratch, _) | Self::Marker(scratch, ..) => scratch,
        }
    }
}

impl Recovery {
    pub(crate) async fn leftovers(&self) -> Result<Leftovers> {
        let (target, staging_schema) = (&self.target, self.target.staging_schema());
        let elsewhere = async {
            if staging_schema == target.id.schema {
                Ok(Vec::new())
            } else {
                target.survey_schema(&staging_schema).await
            }
        };
        let listing = async {
            match &self.keeper {
                Some(keeper) => keeper.storage().list_level(&keeper.folder(&target.id)?).await,
                None => Ok(Listing::default()),
            }
        };
        let (own, elsewhere, Listing { folders, objects }) = futures::try_join!(target.survey(), elsewhere, listing)?;
        let parse = |key: &StorageKey| target.names.parse(key.name());
        let folders = folders.into_iter().filter_map(|key| Some(Leftover::Folder(parse(&key)?, key)));
        let markers = objects.into_iter().filter_map(|it| Some(Leftover::Marker(parse(&it.key)?, it.key, it.modified)));
        Ok(Leftovers(own.into_iter().chain(elsewhere).map(Leftover::Table).chain(folders).chain(markers).collect()))
    }

    /// Removes them in turn or, in a dry run, only tells.
    pub(crate) async fn remove(&self, leftovers: Vec<Leftover>, dry_run: bool) -> Result<()> {
        for leftover in leftovers {
            let chore = match (&leftover, &self.keeper) {
                (Leftover::Table(found), _) => Chore::Drop(found.id.clone()),
                (Leftover::Folder(_, key) | Leftover::Marker(_, key, _), Some(keeper)) => {
                    Chore::Delete(keeper.storage().url(key))
                }
                (_, None) => continue,
            };
            match (leftover, self.keeper.as_ref().map(|keeper| keeper.storage())) {
                _ if dry_run => {}
                (Leftover::Table(found), _) => found.remove(&self.target).await?,
                (Leftover::Folder(_, folder), Some(storage)) => storage.delete_below(&folder, |_| true).await?,
                (Leftover::Marker(_, key, _), Some(storage)) => storage.delete(&[key]).await?,
                (_, None) => {}
            }
            self.target.did(chore);
        }
        Ok(())
    }
}

impl Leftovers {
    pub fn iter(&self) -> impl Iterator<Item = &Leftover> {
        self.0.iter()
    }

    pub fn take(&mut self, test: impl Fn(&Scratch) -> bool) -> Vec<Leftover> {
        self.0.extract_if(.., |leftover| test(leftover.scratch())).collect()
    }

    pub fn runs_with(&self, role: Role) -> BTreeSet<Run> {
        self.iter().map(Leftover::scratch).filter(|it| it.role == role).map(|it| it.run.clone()).collect()
    }

    /// The runs whose commits are open, and whose staging must stay.
    pub fn unsettled_runs(&self) -> BTreeSet<Run> {
        &self.runs_with(Role::INTENT) | &self.runs_with(Role::OLD)
    }

    /// Whether some writer, live or dead, is at its commit.
    pub(super) fn has_open_commit(&self) -> bool {
        self.iter().any(|leftover| matches!(leftover.scratch().role, Role::CLAIM | Role::INTENT | Role::OLD))
    }

    /// Whether a writer that seems to be gone left its claim or its commit open.
    pub(super) fn has_dead_commit(&self, target: &Target, is_dead: &IsDead<'_>) -> bool {
        let claimed = self.runs_with(Role::CLAIM);
        let is_gone = |run: &Run| is_dead(run) || seems_silent(target, self.iter().map(Leftover::scratch), run);
        claimed.iter().any(is_gone) || !self.unsettled_runs().is_subset(&claimed)
    }

    pub(super) fn take_staging(&mut self, is_dead: &IsDead<'_>) -> Vec<Leftover> {
        let unsettled = self.unsettled_runs();
        self.take(|Scratch { role, run, .. }| {
            let is_staging = matches!(*role, Role::STAGE | Role::NEXT | Role::VOID | Role::CLAIM | Role::BEAT);
            is_staging && is_dead(run) && !unsettled.contains(run)
        })
    }
}
