//! Staged rows. Only this process needs them, so they are no part of the lake.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::array::{Int64Array, RecordBatch};
use futures::{StreamExt, TryStreamExt, stream};
use lakeql_core::adapter::{ExternalTable, Origin, PayloadBody, Rows, StorageKey};
use lakeql_core::{Column, Condition, Error, Ident, Records, Result, SchemaId, StorageOps, TableId};
use parquet::arrow::{ParquetRecordBatchStreamBuilder, ProjectionMask};

use crate::engine::{Spool, conform};
use crate::log::FileReader;
use crate::{DeltaLake, sql};

const ROWS_IN_A_BATCH: usize = 8192;

#[derive(Default)]
pub(crate) struct Staging(Mutex<HashMap<TableId, Staged>>);

#[derive(Clone)]
enum Staged {
    Rows(Arc<tokio::sync::Mutex<Spool>>),
    Folder(StorageKey),
}

impl Staging {
    pub fn create(&self, table: &TableId, columns: &[Column]) -> Result<()> {
        self.insert(table, Staged::Rows(Arc::new(Spool::new(Column::to_arrow_schema(columns)).into())))
    }

    pub fn declare(&self, table: &ExternalTable) -> Result<()> {
        if table.direct || table.format.name != "PARQUET" || !table.definition.partitioning.is_empty() {
            return Err(Error::unsupported("the embedded lake stages only in one folder of Parquet files"));
        }
        self.insert(&table.id, Staged::Folder(table.folder.clone()))
    }

    pub fn names_in(&self, schema: &SchemaId) -> Vec<Ident> {
        self.tables().keys().filter(|table| table.schema == *schema).map(|table| table.name.clone()).collect()
    }

    /// Whether there was such a staging table.
    pub fn remove(&self, table: &TableId) -> bool {
        self.tables().remove(table).is_some()
    }

    fn insert(&self, table: &TableId, staged: Staged) -> Result<()> {
        match self.tables().entry(table.clone()) {
            Entry::Occupied(_) => {
                Err(Error::conflict(format!("table {table} already exists")).with_condition(Condition::AlreadyExists))
            }
            Entry::Vacant(entry) => {
                entry.insert(staged);
                Ok(())
            }
        }
    }

    fn get(&self, table: &TableId) -> Result<Staged> {
        self.tables().get(table).cloned().ok_or_else(|| Error::missing_table(table))
    }

    fn tables(&self) -> MutexGuard<'_, HashMap<TableId, Staged>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) async fn stage(lake: &DeltaLake, table: &TableId, rows: &Rows) -> Result<u64> {
    let Staged::Rows(spool) = lake.staging.get(table)? else {
        return Err(Error::unsupported(format!("{table} is a folder of files, and takes no rows")));
    };
    let records = read(lake, rows, &rows.staged_columns()).await?;
    spool.lock().await.append(records).await
}

pub(super) async fn count(lake: &DeltaLake, rows: &Rows) -> Result<u64> {
    Ok(match &rows.origin {
        Origin::Table(table) | Origin::External(table) => match lake.staging.get(table)? {
            Staged::Rows(spool) => spool.lock().await.rows(),
            Staged::Folder(folder) => count_files(files_in(lake, &folder).await?).await?,
        },
        Origin::Files(files) => {
            let readers = files.iter().map(|file| FileReader::new(&lake.storage, &file.key, file.size));
            count_files(readers.collect::<Result<_>>()?).await?
        }
        Origin::Payload(payload) => payload.rows,
        Origin::Query { sql, .. } => {
            let add = |count, batch: RecordBatch| async move { Ok(count + batch.num_rows() as u64) };
            sql::query(lake, sql).await?.try_fold(0, add).await?
        }
    })
}

async fn count_files(files: Vec<FileReader>) -> Result<u64> {
    let mut count = 0;
    for mut file in files {
        count += file.footer().await?.metadata().file_metadata().num_rows() as u64;
    }
    Ok(count)
}

/// These of the staged columns, of every row at the origin, in the order of the input.
pub(super) async fn read(lake: &DeltaLake, rows: &Rows, wanted: &[Column]) -> Result<Records> {
    let records = match &rows.origin {
        Origin::Table(table) | Origin::External(table) => match lake.staging.get(table)? {
            Staged::Rows(spool) => spool.lock().await.records(),
            Staged::Folder(folder) => read_files(files_in(lake, &folder).await?, wanted),
        },
        Origin::Payload(payload) => match &payload.body {
            PayloadBody::Batches(batches) => {
                Records::from_batches(Column::to_arrow_schema(&rows.staged_columns()), batches.clone())
            }
            PayloadBody::Text(_) => return Err(Error::unsupported("the embedded lake takes payloads as batches")),
        },
        Origin::Query { sql, columns } => {
            let names = columns.iter().map(|column| &column.name);
            let result = by_name(sql::query(lake, sql).await?, names, &rows.columns)?;
            if rows.numbered { numbered(result, rows) } else { result }
        }
        Origin::Files(_) => return Err(Error::unsupported("files in a table's folder are committed, not read")),
    };
    let records = by_name(records, wanted.iter().map(|column| &column.name), wanted)?;
    Ok(match rows.count {
        Some(count) => expect_rows(records, count),
        None => records,
    })
}

fn by_name<'a>(rows: Records, names: impl Iterator<Item = &'a Ident>, columns: &[Column]) -> Result<Records> {
    let fields = rows.schema().fields().iter().enumerate();
    let positions: HashMap<_, _> = fields.map(|(at, field)| (Ident::new(field.name()), at)).collect();
    let source = |name: &Ident| match positions.get(name) {
        Some(at) => Ok(Some(*at)),
        None => Err(Error::schema(format!("the staged rows have no column {name}"))),
    };
    conform(rows, &names.map(source).collect::<Result<Vec<_>>>()?, columns)
}

fn numbered(records: Records, rows: &Rows) -> Records {
    let schema = Column::to_arrow_schema(&rows.staged_columns());
    let mut next = 1;
    Records::from_stream(
        schema.clone(),
        records.map(move |batch| {
            let (_, mut columns, rows) = batch?.into_parts();
            columns.push(Arc::new(Int64Array::from_iter_values(next..next + rows as i64)));
            next += rows as i64;
            Ok(RecordBatch::try_new(schema.clone(), columns)?)
        }),
    )
}

/// Fails at the end unless there were `expected` rows: a staged file that has vanished is simply not listed.
fn expect_rows(records: Records, expected: u64) -> Records {
    let schema = records.schema().clone();
    let checked = stream::try_unfold((records, 0), move |(mut records, seen)| async move {
        match records.try_next().await? {
            Some(batch) => {
                let seen = seen + batch.num_rows() as u64;
                Ok(Some((batch, (records, seen))))
            }
            None if seen == expected => Ok(None),
            None => Err(Error::storage(format!("{expected} rows were staged, but {seen} are there now"))),
        }
    });
    Records::from_stream(schema, checked)
}

async fn files_in(lake: &DeltaLake, folder: &StorageKey) -> Result<Vec<FileReader>> {
    let mut objects = lake.storage.list(folder).await?;
    objects.sort_by(|one, other| one.key.cmp(&other.key));
    let finished = objects.iter().filter(|object| !object.key.name().starts_with('.'));
    finished.map(|object| FileReader::new(&lake.storage, &object.key, object.size)).collect()
}

fn read_files(files: Vec<FileReader>, columns: &[Column]) -> Records {
    let columns: Arc<[Column]> = columns.into();
    let schema = Column::to_arrow_schema(&columns);
    let open = move |mut file: FileReader| {
        let columns = columns.clone();
        async move {
            let footer = file.footer().await?;
            let names = HashSet::<_>::from_iter(columns.iter().map(|column| column.name.as_str()));
            let fields = footer.schema().fields();
            let wanted = Vec::from_iter((0..fields.len()).filter(|at| names.contains(fields[*at].name().as_str())));
            let schema = Arc::new(footer.schema().project(&wanted)?);
            let mask = ProjectionMask::roots(footer.parquet_schema(), wanted);
            let reader = ParquetRecordBatchStreamBuilder::new_with_metadata(file.clone(), footer);
            let batches = reader.with_projection(mask).with_batch_size(ROWS_IN_A_BATCH).build();
            let batches = batches.map_err(|error| file.failed(&error))?.map_err(move |error| file.failed(&error));
            by_name(Records::from_stream(schema, batches), columns.iter().map(|column| &column.name), &columns)
        }
    };
    Records::from_stream(schema, stream::iter(files).then(open).try_flatten())
}
