//! The builder that [`Lake::write`](crate::Lake::write) returns.

use std::sync::Arc;

use futures::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use crate::cursor::Cursor;
use crate::driver::WriteStrategy;
use crate::lake::RemoteQuery;
use crate::{
    DataSource, Error, Ident, Input, LoadId, LoadStrategy, Missing, Plan, Progress, PropertyValue, Receipt, Result,
    SchemaMode, WriteOptions, WriteRequest,
};

/// A write that has not started. Await it, or ask for its [`plan`](Self::plan).
///
/// Dropping the future stops the write and cleans up in the background.
#[must_use = "a write does nothing until it is awaited"]
pub struct Write {
    request: Result<(Arc<dyn WriteStrategy>, WriteRequest)>,
    /// A copy's query, and the source that it goes to.
    pub(crate) copy: Option<(RemoteQuery, Arc<dyn DataSource>)>,
    cursor: Option<Ident>,
}

impl Write {
    pub(crate) fn new(strategy: Result<Arc<dyn WriteStrategy>>, table: &str, input: Input, load: LoadStrategy) -> Self {
        let request = strategy.and_then(|strategy| {
            Ok((strategy, WriteRequest { table: table.parse()?, input, load, options: WriteOptions::default() }))
        });
        Self { request, copy: None, cursor: None }
    }

    /// In a [copy](crate::Lake::copy): reads only the rows whose value in this column is at or above the target's
    /// greatest, or NULL. An append leaves out those that the target has. It is for append and the keyed loads.
    pub fn cursor(self, column: impl Into<Ident>) -> Self {
        Self { cursor: Some(column.into()), ..self }
    }

    /// Names the load. However often it runs under this id, its rows land in the table once.
    pub fn load_id(self, id: impl Into<String>) -> Self {
        self.try_set(|options| LoadId::new(id).map(|id| options.load_id = Some(id)))
    }

    /// Partitions a new table by a [`PartitionSpec`](crate::PartitionSpec). An existing table
    /// keeps its partitioning, and a spec that differs from it is an error.
    pub fn partition_by(self, spec: &str) -> Self {
        self.try_set(|options| spec.parse().map(|spec| options.partition_by = Some(spec)))
    }

    /// Says what happens when the input has columns that the table lacks.
    pub fn schema(self, mode: SchemaMode) -> Self {
        self.set(|options| options.schema = mode)
    }

    /// With schema `evolve`, lets a widening that the catalog cannot declare rewrite the table, in one commit.
    pub fn allow_rewrite(self, allow: bool) -> Self {
        self.set(|options| options.allow_rewrite = allow)
    }

    /// In an upsert or an update, says what it means that a row lacks a column which other rows have.
    /// Unset, such input is an error.
    pub fn missing(self, missing: Missing) -> Self {
        self.set(|options| options.missing = Some(missing))
    }

    /// The zone of wall-clock times that go into a zoned column, and of a wall-clock column that instants go into:
    /// `UTC`, an offset, or a region such as `Europe/Berlin`.
    pub fn time_zone(self, zone: &str) -> Self {
        self.try_set(|options| zone.parse().map(|zone| options.time_zone = Some(zone)))
    }

    /// Lets the last row of a repeated key win, where that would be an error.
    pub fn keep_last(self, keep: bool) -> Self {
        self.set(|options| options.keep_last = keep)
    }

    /// Updates a row only if the input's value in this column is higher.
    pub fn version_column(self, column: impl Into<Ident>) -> Self {
        self.set(|options| options.version_column = Some(column.into()))
    }

    /// In an upsert or `scd2`: a row that has this value in this column deletes its key. The column is not stored.
    pub fn delete_when(self, column: impl Into<Ident>, value: impl Into<String>) -> Self {
        self.set(|options| options.delete_when = Some((column.into(), value.into())))
    }

    /// In an upsert or `scd2`: deletes the keys that the input lacks. Input with no rows needs
    /// [`allow_empty`](Self::allow_empty).
    pub fn delete_missing(self, delete: bool) -> Self {
        self.set(|options| options.delete_missing = delete)
    }

    /// Numbers new rows in this column, in input order, from above the table's largest value.
    pub fn auto_increment(self, column: impl Into<Ident>) -> Self {
        self.set(|options| options.auto_increment = Some(column.into()))
    }

    /// Lets a full load or [`delete_missing`](Self::delete_missing) with no rows empty the table, where that would be an error.
    pub fn allow_empty(self, allow: bool) -> Self {
        self.set(|options| options.allow_empty = allow)
    }

    /// Says whether a missing schema or table is created. It is by default.
    pub fn create(self, create: bool) -> Self {
        self.set(|options| options.no_create = !create)
    }

    /// Drops the digits after the second that the target cannot keep, where that would be an error.
    pub fn truncate_timestamps(self, truncate: bool) -> Self {
        self.set(|options| options.truncate_timestamps = truncate)
    }

    /// Sets a property of the table, if this write creates it.
    pub fn table_property(self, name: impl Into<String>, value: impl Into<PropertyValue>) -> Self {
        self.set(|options| {
            options.table_properties.insert(name.into(), value.into());
        })
    }

    /// Advances these counters as the write goes.
    pub fn progress(self, progress: Progress) -> Self {
        self.set(|options| options.progress = progress)
    }

    /// Stops the write when `token` is cancelled. Unlike dropping it, this lets the caller wait
    /// for the clean-up and learn the outcome.
    pub fn cancel_on(self, token: CancellationToken) -> Self {
        self.set(|options| options.cancel = token)
    }

    /// The steps, SQL, column types and guarantee of this write, with nothing changed.
    pub async fn plan(self) -> Result<Plan> {
        match self.into_parts()? {
            (strategy, request, Some(cursor)) => cursor.plan(&*strategy, request).await,
            (strategy, request, None) => strategy.plan(request).await,
        }
    }

    fn into_parts(self) -> Result<(Arc<dyn WriteStrategy>, WriteRequest, Option<Cursor>)> {
        let ((strategy, request), copy) = (self.request?, self.copy);
        let no_copy = || Error::config("a cursor is for a copy, whose query it filters");
        let cursor = self.cursor.map(|column| copy.map(|(query, to)| Cursor { query, to, column }).ok_or_else(no_copy));
        Ok((strategy, request, cursor.transpose()?))
    }

    fn set(self, change: impl FnOnce(&mut WriteOptions)) -> Self {
        self.try_set(|options| {
            change(options);
            Ok(())
        })
    }

    fn try_set(self, change: impl FnOnce(&mut WriteOptions) -> Result<()>) -> Self {
        let changed =
            |(strategy, mut request): (_, WriteRequest)| change(&mut request.options).map(|()| (strategy, request));
        Self { request: self.request.and_then(changed), ..self }
    }
}

impl IntoFuture for Write {
    type Output = Result<Receipt>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            match self.into_parts()? {
                (strategy, request, Some(cursor)) => cursor.write(&*strategy, request).await,
                (strategy, request, None) => strategy.write(request).await,
            }
        })
    }
}
