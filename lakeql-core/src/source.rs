//! The trait that an adapter implements.

use arrow::array::RecordBatch;
use async_trait::async_trait;

use crate::{
    AsOf, Capabilities, Column, Effect, Error, Ident, LoadId, Maintenance, Payload, PayloadBody, Records, Result,
    SchemaId, Statement, TableEntry, TableId, TableInfo, TableName, Ticket, Version,
};

/// An engine that holds tables.
///
/// The required methods are the read half, which is all that a read-only adapter implements.
/// To be written to, an adapter adds [`capabilities`](Self::capabilities) and
/// [`execute`](Self::execute); the other methods have defaults.
#[cfg_attr(any(test, feature = "mock"), mockall::automock)]
#[async_trait]
pub trait DataSource: Send + Sync {
    /// Where this source is, for people to read. It holds no secret.
    fn location(&self) -> String;

    /// Fills in the default catalog and schema, or refuses a name that this source cannot have.
    fn resolve(&self, name: &TableName) -> Result<TableId>;

    /// Runs one query and streams its result. SQL that would change anything is refused with
    /// [`Error::not_a_query`]. Dropping the records cancels the query.
    async fn query(&self, sql: &str) -> Result<Records>;

    /// The catalogs; none on a source that has no such level.
    async fn catalogs(&self) -> Result<Vec<Ident>>;

    /// The schemas of a catalog, or of the default one, without the engine's own.
    async fn schemas(&self, catalog: Option<Ident>) -> Result<Vec<SchemaId>>;

    /// The tables and views of a schema whose names start with `prefix`; none if the schema is missing.
    async fn tables(&self, schema: &SchemaId, prefix: &str) -> Result<Vec<TableEntry>>;

    /// A table or view as it is now, or `None` if it or its schema is missing.
    async fn describe(&self, table: &TableId) -> Result<Option<TableInfo>>;

    /// All rows of a table, now or at a point in its history.
    async fn read(&self, table: &TableId, as_of: Option<AsOf>) -> Result<Records>;

    /// The columns of a table that the user may read, where [`describe`](Self::describe) is denied.
    /// It is only ever shown, as a write that knew no more could lose the table's partitioning or files.
    async fn outline(&self, _table: &TableId) -> Result<Option<TableInfo>> {
        Ok(None)
    }

    /// A table's commits, oldest first.
    async fn history(&self, table: &TableId) -> Result<Vec<Version>> {
        Err(Error::unsupported(format!("{table} keeps no history that lakeql can read")))
    }

    /// Runs one SQL statement of any kind.
    async fn run_sql(&self, sql: &str) -> Result<SqlOutput> {
        self.query(sql).await.map(SqlOutput::Rows)
    }

    /// What the catalog of this schema can do.
    async fn capabilities(&self, _schema: &SchemaId) -> Result<Capabilities> {
        Err(read_only(&self.location()))
    }

    /// Carries out one statement. Dropping the future cancels it where the engine can.
    async fn execute(&self, _statement: &Statement) -> Result<Effect> {
        Err(read_only(&self.location()))
    }

    /// The SQL that [`execute`](Self::execute) would send, for plans. A payload is left out.
    async fn explain(&self, _statement: &Statement) -> Result<Option<String>> {
        Ok(None)
    }

    /// Cuts conformed batches of these columns into payloads of at most `max_rows` rows.
    fn packer(&self, _columns: &[Column], max_rows: Option<usize>) -> Result<Box<dyn Packer>> {
        Ok(Box::new(BatchPacker { max_rows: max_rows.unwrap_or(DEFAULT_PAYLOAD_ROWS), pending: Vec::new(), rows: 0 }))
    }

    /// The columns of a query's result, without running it. `None` means that this source cannot
    /// read from [`Origin::Query`](crate::Origin::Query), and the rows pass through the client.
    async fn query_columns(&self, _sql: &str) -> Result<Option<Vec<Column>>> {
        Ok(None)
    }

    /// Hands a [`Statement::Commit`], [`Statement::PublishView`] or [`Statement::Rename`] to the engine
    /// without starting it, so that its id can be saved first. With `None`, the pipeline uses
    /// [`execute`](Self::execute), and has no way to stop a request that is late.
    async fn submit(&self, _statement: &Statement) -> Result<Option<Ticket>> {
        Ok(None)
    }

    /// Runs a submitted statement to its end.
    async fn start(&self, _statement: &Statement, _ticket: &Ticket) -> Result<Effect> {
        Err(read_only(&self.location()))
    }

    /// Sees to it that the statement with this [`Ticket::id`] has ended or never starts, and says
    /// whether it landed. `None` means that it has ended, and the engine cannot tell.
    /// While it may still take effect, this fails.
    ///
    /// After a view or a rename the pipeline looks at the catalog too, so one that is stopped just as
    /// it starts may count as not landed.
    async fn settle(&self, _table: &TableId, _ticket_id: &str) -> Result<Option<bool>> {
        Ok(None)
    }

    /// Fails if the catalog refuses to rename tables, so that a swap is refused before rows are sent.
    /// An adapter that has to try may use the two names, which are free.
    async fn check_rename(&self, _scratch: &TableId, _renamed: &TableId) -> Result<()> {
        Ok(())
    }

    /// The fingerprint recorded for a load id, on catalogs that
    /// [record load ids](Capabilities::records_load_ids). `None` if the id or the table is missing.
    async fn recorded_load(&self, _table: &TableId, _id: &LoadId) -> Result<Option<i64>> {
        Ok(None)
    }

    /// Compacts a table and expires its old versions, and says in a line each what it did.
    async fn maintain(&self, _table: &TableId, _options: Maintenance) -> Result<Vec<String>> {
        Ok(Vec::new())
    }
}

fn read_only(location: &str) -> Error {
    Error::unsupported(format!("{location} is read-only"))
}

/// What a SQL statement returned.
#[derive(Debug)]
pub enum SqlOutput {
    /// A query's rows.
    Rows(Records),
    /// A change is done; how many rows it touched, where that applies.
    Done(Option<u64>),
}

/// Cuts a stream of conformed batches into payloads that each fit one statement.
pub trait Packer: Send {
    /// Takes more rows, and returns the payloads that are now full.
    fn push(&mut self, batch: &RecordBatch) -> Result<Vec<Payload>>;

    /// Returns the rows that are left, if any.
    fn flush(&mut self) -> Option<Payload>;
}

const DEFAULT_PAYLOAD_ROWS: usize = 100_000;
const DEFAULT_PAYLOAD_BYTES: usize = 32 << 20;

struct BatchPacker {
    max_rows: usize,
    pending: Vec<RecordBatch>,
    rows: usize,
}

impl Packer for BatchPacker {
    fn push(&mut self, batch: &RecordBatch) -> Result<Vec<Payload>> {
        let mut full = Vec::new();
        let mut offset = 0;
        while offset < batch.num_rows() {
            let length = (self.max_rows - self.rows).min(batch.num_rows() - offset);
            self.pending.push(batch.slice(offset, length));
            self.rows += length;
            offset += length;
            let bytes: usize = self.pending.iter().map(RecordBatch::get_array_memory_size).sum();
            if self.rows == self.max_rows || bytes >= DEFAULT_PAYLOAD_BYTES || self.pending.len() >= 1024 {
                full.extend(self.flush());
            }
        }
        Ok(full)
    }

    fn flush(&mut self) -> Option<Payload> {
        let rows = std::mem::take(&mut self.rows) as u64;
        (rows > 0).then(|| Payload { rows, body: PayloadBody::Batches(std::mem::take(&mut self.pending)) })
    }
}
