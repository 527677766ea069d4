//! Which way the rows take to a table, and what readers are promised on it. No I/O.

use super::{Publish, Store};
use crate::adapter::{FileSupport, StorageKey, TypeSupport};
use crate::driver::{Target, Task, Terms};
use crate::model::scratch::Role;
use crate::strategy::insert_into::InsertFrom;
use crate::{Error, Guarantee, LoadStrategy, Result, SchemaMode, TableInfo, TableKind, WriteOptions};

/// Where the files go, which decides how they are committed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Route {
    /// They become a temporary external table, and the engine commits from it.
    External,
    /// They go into the table's folder, and the engine commits them as they are.
    TableFiles,
    /// They join a folder whose files are the table's rows.
    Folder(Way),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Way {
    /// They become a new generation, which takes the table's name.
    Generation(Publish),
    /// One file goes into this folder of the table, and finishing its upload is the commit.
    AppendObject(StorageKey),
    /// They are staged, then copied into the table's partition folders.
    AppendFiles,
}

impl Route {
    /// Chooses the route, or refuses a write that the table cannot take.
    pub fn choose(
        store: &Store,
        target: &Target,
        existing: Option<&TableInfo>,
        load: &LoadStrategy,
        options: &WriteOptions,
    ) -> Result<Self> {
        match target.writer.capabilities.files {
            _ if load.keys().is_some() || options.auto_increment.is_some() => return Ok(Self::External),
            FileSupport::None => return Ok(Self::External),
            FileSupport::Commits => return Ok(Self::TableFiles),
            FileSupport::ExternalTables => {}
        }
        if store.publish == Some(Publish::View) {
            target.writer.views()?;
        }
        let generation = |as_view| {
            Self::Folder(Way::Generation(store.publish.unwrap_or(if as_view { Publish::View } else { Publish::Table })))
        };
        let Some(table) = existing else { return Ok(generation(target.writer.views.is_some())) };
        let full = *load == LoadStrategy::FullLoad;
        let Some(files) = &table.external else {
            // A managed table stays managed unless a full load is told to convert it.
            return Ok(if full && store.publish == Some(Publish::View) { generation(true) } else { Self::External });
        };
        let format = store.serializer.format().name;
        let misfit = match &files.special_layout {
            _ if !files.format.eq_ignore_ascii_case(format) => {
                Some(format!("holds {} files, not {format}", files.format))
            }
            Some(layout) => Some(format!("uses {layout}, which uploaded files do not have")),
            None => None,
        };
        if let Some(misfit) = misfit.filter(|_| options.schema != SchemaMode::Replace) {
            return Err(Error::unsupported(format!("{} {misfit}", target.id)).advise(
                "Append with the `insert` strategy, or let a full load redefine the table with schema `replace`",
            ));
        }
        if full {
            return Ok(generation(is_view(table)));
        }
        let folder = append_folder(store, target, table)?;
        Ok(Self::Folder(if table.definition.partitioning.is_empty() {
            Way::AppendObject(folder)
        } else {
            Way::AppendFiles
        }))
    }

    pub fn terms(&self, store: &Store, task: &Task, found: Terms) -> Terms {
        let (existing, full) = (found.existing.as_ref(), task.load == LoadStrategy::FullLoad);
        let (was_view, private) =
            (existing.is_some_and(is_view), store.private_serializer.as_ref().unwrap_or(&store.serializer));
        let way = match self {
            Self::External => return Terms { serializer: Some(private.clone()), ..InsertFrom::terms(task, found) },
            Self::TableFiles => {
                return Terms {
                    whole_rows: true,
                    runs_queries: true,
                    serializer: Some(store.serializer.clone()),
                    ..found
                };
            }
            Self::Folder(way) => way,
        };
        let partitioned =
            existing.map_or(task.options.partition_by.is_some(), |table| !table.definition.partitioning.is_empty());
        let is_viewed = if let Way::Generation(publish) = way { *publish == Publish::View } else { was_view };
        let guarantee = match way {
            Way::Generation(_) if full && !(is_viewed && existing.is_none_or(is_view)) => Guarantee::BriefGap,
            // Another writer may create the table first, and then these files are appended.
            Way::Generation(_) if !full && partitioned => Guarantee::Incremental,
            Way::AppendFiles => Guarantee::Incremental,
            _ => Guarantee::Atomic,
        };
        Terms {
            guarantee,
            types: is_viewed.then_some(TypeSupport::ALL),
            retypes: was_view && !is_viewed,
            whole_rows: true,
            serializer: Some(if is_viewed { private } else { &store.serializer }.clone()),
            ..found
        }
    }
}

pub(super) fn is_view(table: &TableInfo) -> bool {
    table.kind == TableKind::View
}

/// The folder that files may be added to: a generation of this table, in this storage.
pub(super) fn append_folder(store: &Store, target: &Target, table: &TableInfo) -> Result<StorageKey> {
    let location = table.external.as_ref().map_or("the engine's own folder", |files| &files.location);
    let folder = target.maker(table).map(|run| store.key(target, Role::DATA, &run)).transpose()?;
    match folder {
        Some(folder) if store.storage.url(&folder) == location.trim_end_matches('/') => Ok(folder),
        _ => Err(Error::unsupported(format!(
            "{} keeps its files in {location}, not in a folder that lakeql made under {}. Use the storage URL that \
             it was loaded with, the `insert` strategy, or a full load, which moves it",
            target.id,
            store.storage.url(&store.tables.folder(&target.id)?),
        ))),
    }
}
