//! A copy that takes its place from its target.

use std::sync::Arc;

use futures::TryStreamExt;
use lakeql_types::cast::Leeway;
use lakeql_types::cursor::Ties;
use twox_hash::XxHash3_64;

use crate::adapter::{DataSource, Filter, Floor};
use crate::conform::fingerprint::row_hashes;
use crate::conform::remarks;
use crate::driver::WriteStrategy;
use crate::lake::RemoteQuery;
use crate::model::task::until_cancelled;
use crate::{
    Column, Condition, Error, Ident, Input, LoadId, LoadStrategy, Plan, Receipt, Records, Result, Step, TableName,
    WriteOptions, WriteRequest,
};

/// How often the target may change between the two queries that find its place.
const LOOKS: usize = 10;

/// A [`WriteRequest`] but for its input, which each attempt makes anew.
struct Order {
    table: TableName,
    load: LoadStrategy,
    options: WriteOptions,
}

/// A query, the source that it is copied to, and the column that says how far that has come.
pub(crate) struct Cursor {
    pub query: RemoteQuery,
    pub to: Arc<dyn DataSource>,
    pub column: Ident,
}

/// The rows that the target lacks now.
struct Rest {
    query: RemoteQuery,
    /// Where rows must not be sent twice: the target's floor and how many rows it holds there.
    place: Option<u64>,
}

impl Cursor {
    pub async fn plan(self, strategy: &dyn WriteStrategy, request: WriteRequest) -> Result<Plan> {
        let request = Order::of(request);
        let Rest { query, place } = self.look(&request).await?;
        let description = format!("read the rows whose {} is NULL, or not below the table's greatest", self.column);
        let step = Step { phase: "stage", description, sql: Some(query.sql.clone()) };
        let mut plan = strategy.plan(request.with(query.into_input(&self.to), place.map(|place| (place, 0)))?).await?;
        plan.tables.iter_mut().for_each(|table| table.steps.insert(0, step.clone()));
        Ok(plan)
    }

    /// Runs from one place share a load id, so that one of them lands and the others look again.
    pub async fn write(self, strategy: &dyn WriteStrategy, request: WriteRequest) -> Result<Receipt> {
        let request = Order::of(request);
        let is_taken = |result: &Result<Receipt>| match result {
            Ok(receipt) => receipt.already_loaded,
            Err(error) => error.condition() == Some(Condition::LoadIdTaken),
        };
        let mut visit = None;
        loop {
            let Rest { query, place } = self.look(&request).await?;
            // A table whose last rows were deleted is back at a place whose id is taken.
            visit = place.map(|place| (place, visit.filter(|(last, _)| *last == place).map_or(0, |(_, n)| n + 1)));
            if visit.is_some_and(|(_, number)| number > 0) {
                let nothing = Records::from_batches(Column::to_arrow_schema(&[]), Vec::new());
                if is_taken(&strategy.write(request.with(nothing.into(), visit)?).await) {
                    continue;
                }
            }
            request.options.progress.reset();
            let result = strategy.write(request.with(query.into_input(&self.to), visit)?).await;
            if !is_taken(&result) {
                return result;
            }
        }
    }

    async fn look(&self, request: &Order) -> Result<Rest> {
        let subtracts = request.check()?;
        for _ in 0..LOOKS {
            if let Some(rest) = until_cancelled(&request.options.cancel, self.rest(request, subtracts)).await? {
                return Ok(rest);
            }
        }
        Err(Error::conflict(format!("the greatest {} of {} kept changing", self.column, request.table.table)))
    }

    async fn rest(&self, Order { table, load, options }: &Order, subtracts: bool) -> Result<Option<Rest>> {
        let (RemoteQuery { source, sql, .. }, to, table) = (&self.query, &self.to, self.to.resolve(table)?);
        let mut filter = Filter::new(self.column.clone(), None);
        filter.keeps_order =
            options.keep_last || options.auto_increment.is_some() || matches!(load, LoadStrategy::InsertIgnore(_));
        let no_rows = source.filter(sql, &filter)?;
        let (empty, existing) = futures::try_join!(source.query(&no_rows), to.describe(&table))?;
        let given = Column::from_arrow_schema(empty.into_batch().await?.schema_ref())?;
        let lacks = |what: &str| Error::schema(format!("{what} has no column {}, which is the cursor", self.column));
        let ours = given.iter().find(|column| column.name == self.column).ok_or_else(|| lacks("the query's result"))?;
        let place = |floor: Option<&Floor>, held: u64| {
            let place = format!("{} {}", self.column.to_lowercase(), floor.map_or(String::new(), Floor::to_string));
            subtracts.then(|| XxHash3_64::oneshot_with_seed(held, place.as_bytes()))
        };
        let mut query = RemoteQuery { source: source.clone(), sql: sql.clone(), ties: None };
        let Some(meant) = existing.map(|table| remarks::meant(&table.definition)) else {
            return Floor::check(ours, None).map(|()| Some(Rest { query, place: place(None, 0) }));
        };
        let theirs =
            meant.column(&self.column).ok_or_else(|| lacks(&table.to_string()).advise("Add it by a full load"))?;
        Floor::check(ours, Some(&theirs.ty))?;
        let greatest = to.greatest(&table, &theirs.name).await?.into_batch().await?.column(0).clone();
        let floor = Floor::of(&greatest, theirs)?;
        if let Some(floor) = &floor {
            filter.floor = Some(floor.at_source(&theirs.ty, &ours.ty, options.time_zone)?);
            filter.column = ours.name.clone();
            query.sql = source.filter(sql, &filter)?;
        }
        if !subtracts {
            return Ok(Some(Rest { query, place: None }));
        }
        let leeway = Leeway { truncate: options.truncate_timestamps, zone: options.time_zone, ..Leeway::default() };
        let mut ties = Ties::new(&given, &meant.columns, (&self.column, &greatest), leeway, |it, n| row_hashes(it, n))?;
        let mut held = match &floor {
            Some(_) => to.read_filtered(&table, &Filter::new(theirs.name.clone(), floor.clone())).await?,
            None => to.read(&table, None).await?,
        };
        while let Some(batch) = held.try_next().await? {
            ties.hold(&batch)?;
        }
        let Some(count) = ties.count() else { return Ok(None) };
        query.ties = (count > 0).then_some(ties);
        Ok(Some(Rest { query, place: place(floor.as_ref(), count) }))
    }
}

impl Order {
    fn of(WriteRequest { table, load, options, .. }: WriteRequest) -> Self {
        Self { table, load, options }
    }

    /// Refuses what would lose rows. Says whether a row that is read again must be left out.
    fn check(&self) -> Result<bool> {
        let why = match &self.load {
            _ if self.options.delete_missing => "`delete_missing` would delete the rest".into(),
            _ if self.options.load_id.is_some() => "a load id would name others on each run; a rerun needs none".into(),
            LoadStrategy::Append | LoadStrategy::InsertStrict(_) => return Ok(true),
            LoadStrategy::Delete(_) => "delete stores none to go on from; use upsert with `delete_when`".into(),
            load if load.keys().is_some() => return Ok(false),
            load => format!("{load} would drop older ones; use append or upsert"),
        };
        Err(Error::config(format!("a cursor reads only the latest rows, and {why}")))
    }

    /// The request with this input, under the id of a visit to a place.
    fn with(&self, input: Input, visit: Option<(u64, u64)>) -> Result<WriteRequest> {
        let load_id = visit.map(|(place, number)| LoadId::new(format!("cursor-{place:016x}-{number}"))).transpose()?;
        let options = WriteOptions { load_id, ..self.options.clone() };
        Ok(WriteRequest { table: self.table.clone(), input, load: self.load.clone(), options })
    }
}
