//! One scratch schema, with the means to write to it and to see what it holds.

use std::sync::{Arc, Mutex};

use fastrand::Rng;
use lakeql_core::adapter::scratch;
use lakeql_core::adapter::{Capabilities, FileSupport, Partitioning, TypeSupport, Writer};
use lakeql_core::{
    Condition, Error, ErrorKind, Input, Lake, LoadStrategy, Outcome, Publish, Receipt, SchemaId, TableInfo, Write,
};
use twox_hash::XxHash3_64;

use crate::data::{Data, Row};
use crate::kit::{Effort, Kit};
use crate::rig::Rig;
use crate::value::all_arrived;
use crate::watch::{Fault, Straggler, Watch};

/// What not every catalog has.
pub(crate) enum Need {
    Load(LoadStrategy),
    Partitions,
    AutoIncrement,
    Syncs,
}

#[derive(Clone)]
pub(crate) struct Scene {
    pub kit: Arc<Kit>,
    /// The adapter's write half, unwatched.
    pub catalog: Writer,
    pub capabilities: Capabilities,
    pub schema: SchemaId,
    pub lake: Lake,
    /// Sees the calls of `lake`.
    pub watch: Arc<Watch>,
    /// The watches of all writers in this schema.
    pub watches: Arc<Mutex<Vec<Arc<Watch>>>>,
    pub straggler: Arc<Straggler>,
    seed: u64,
}

impl Scene {
    pub async fn open(kit: Arc<Kit>, check: &str) -> Self {
        let name = format!("{}.t", kit.schema).parse().and_then(|name| kit.source.resolve(&name));
        let schema = name.expect("the scratch schema has a name that the source takes").schema;
        assert!(!schema.name.as_str().starts_with(scratch::PREFIX), "names that start so are lakeql's own");
        let mut catalog = kit.source.writer(&schema).await.expect("the source can be written to");
        (kit.expecting)(&mut catalog);
        let capabilities = catalog.capabilities.clone();
        // Each target draws other cases, and the same ones in every run.
        let target = format!("{check} {} {} {:?}", capabilities.label, kit.external_tables, kit.publish);
        let seed = XxHash3_64::oneshot_with_seed(kit.seed, target.as_bytes());
        let watch = Arc::default();
        let lake = kit.lake(&watch, |_| ());
        Self {
            kit,
            catalog,
            capabilities,
            schema,
            lake,
            watch,
            watches: Arc::default(),
            straggler: Arc::default(),
            seed,
        }
        .fresh()
    }

    /// The same target, in a schema that does not exist yet.
    pub fn fresh(&self) -> Self {
        let name = format!("{}_{:06x}", self.schema.name.as_str(), fastrand::u32(..1 << 24));
        let schema = SchemaId { catalog: self.schema.catalog.clone(), name: name.into() };
        Self { schema, watches: Arc::default(), straggler: Arc::default(), ..self.clone() }.writer(|_| (), None)
    }

    /// Another writer in the same schema.
    pub fn writer(&self, tune: impl FnOnce(&mut Rig), fault: Option<Fault>) -> Self {
        let watch = Arc::new(Watch::new(fault, self.straggler.clone()));
        self.watches.lock().unwrap().push(watch.clone());
        Self { lake: self.kit.lake(&watch, tune), watch, ..self.clone() }
    }

    /// A writer that stages even a handful of rows.
    pub fn staging(&self) -> Self {
        self.writer(|rig| rig.small_batches = true, None)
    }

    pub fn rng(&self) -> Rng {
        Rng::with_seed(self.seed)
    }

    /// One of two amounts, by the kit's effort.
    pub fn by_effort<T>(&self, full: T, sampled: T) -> T {
        if self.kit.effort == Effort::Full { full } else { sampled }
    }

    /// All `cases`, or with less than full effort, `count` of them.
    pub fn sample<T>(&self, mut cases: Vec<T>, count: usize) -> Vec<T> {
        if self.kit.effort != Effort::Full {
            self.rng().shuffle(&mut cases);
            cases.truncate(count);
        }
        cases
    }

    /// Whether writes make external tables.
    pub fn is_external(&self) -> bool {
        self.kit.external_tables && self.capabilities.files == FileSupport::ExternalTables
    }

    /// The types that a new table holds.
    pub fn types(&self) -> TypeSupport {
        let behind_a_view =
            self.is_external() && self.catalog.views.is_some() && self.kit.publish != Some(Publish::Table);
        if behind_a_view { TypeSupport::ALL } else { self.capabilities.types }
    }

    pub fn can_merge(&self) -> bool {
        self.catalog.merges.is_some()
    }

    pub fn can_partition(&self) -> bool {
        self.capabilities.partitioning != Partitioning::None
    }

    pub fn supports(&self, load: &LoadStrategy) -> bool {
        match load {
            LoadStrategy::OverwritePartitions => self.can_merge() && self.can_partition(),
            LoadStrategy::Scd2(_) => self.can_merge() && self.capabilities.syncs,
            _ => self.can_merge() || load.keys().is_none(),
        }
    }

    /// Whether the catalog lacks this. If so, its early refusal is asserted.
    pub async fn lacks(&self, need: &Need) -> bool {
        let (load, is_there) = match need {
            Need::Load(load) => (load.clone(), self.supports(load)),
            Need::Partitions => (LoadStrategy::Append, self.can_partition()),
            Need::AutoIncrement => (LoadStrategy::Append, self.can_merge()),
            Need::Syncs => (LoadStrategy::upsert(["id"]), self.supports(&LoadStrategy::scd2(["id"]))),
        };
        let write = |scene: &Self| scene.write("refused", &Data::named(&[(1, "a")]), load);
        let attempt = |scene: &Self| match need {
            Need::Partitions | Need::Load(LoadStrategy::OverwritePartitions) => write(scene).partition_by("name"),
            Need::AutoIncrement => write(scene).auto_increment("number"),
            Need::Syncs => write(scene).delete_missing(true),
            Need::Load(_) => write(scene),
        };
        if !is_there {
            self.refuses_early(attempt, &[]).await.is(ErrorKind::Unsupported);
        }
        !is_there
    }

    /// Asserts that a write fails, with these words, before it changes anything at all.
    pub async fn refuses_early(&self, write: impl FnOnce(&Self) -> Write, words: &[&str]) -> Refusal {
        let writer = self.writer(|_| (), None);
        let refusal = refused(write(&writer), words).await;
        writer.assert_only_looked();
        refusal
    }

    pub fn assert_only_looked(&self) {
        let changes: Vec<_> = self.watch.log().calls.iter().filter(|call| call.changes).cloned().collect();
        assert!(changes.is_empty(), "nothing should have been changed, but there were these calls: {changes:?}");
    }

    pub fn name(&self, table: &str) -> String {
        self.schema.table(table).to_string()
    }

    pub fn write(&self, table: &str, data: &Data, load: LoadStrategy) -> Write {
        self.write_input(table, data.records(), load)
    }

    pub fn write_input(&self, table: &str, input: impl Into<Input>, load: LoadStrategy) -> Write {
        self.lake.write(&self.name(table), input, load)
    }

    pub async fn append(&self, table: &str, data: &Data) -> Receipt {
        done(self.write(table, data, LoadStrategy::Append)).await
    }

    pub async fn describe(&self, table: &str) -> Option<TableInfo> {
        self.kit.source.describe(&self.schema.table(table)).await.expect("a table can be described")
    }

    /// A table's sorted rows in the columns of `like`, or `None` if it is missing.
    pub async fn rows(&self, table: &str, like: &Data) -> Option<Vec<Row>> {
        let read = async { like.rows_of(self.kit.source.read(&self.schema.table(table), None).await?).await };
        match read.await {
            Ok(rows) => Some(rows),
            Err(error) if error.condition() == Some(Condition::NotFound) => None,
            Err(error) => panic!("{} cannot be read, and is not reported as not found: {error}", self.name(table)),
        }
    }

    /// Asserts that a table holds these rows, in any order. Their first column sorts them.
    pub async fn expect(&self, table: &str, data: &Data) {
        let name = self.name(table);
        let found = self.rows(table, data).await.unwrap_or_else(|| panic!("{name} is missing"));
        let (wanted, types) = (data.sorted_rows(), self.types());
        if found.len() != wanted.len() {
            let start = |rows: &[Row]| format!("{} rows {:?}", rows.len(), &rows[..rows.len().min(20)]);
            panic!("{name} should hold {}, but holds {}", start(&wanted), start(&found));
        }
        let mut wrong = Vec::new();
        for (wanted, found) in wanted.iter().zip(&found).filter(|(wanted, found)| !all_arrived(wanted, found, &types)) {
            for ((field, sent), got) in data.fields.iter().zip(wanted).zip(found) {
                if !sent.arrived_as(got, &types) && wrong.len() < 20 {
                    let (column, ty) = (field.name(), field.data_type());
                    wrong.push(format!("row {:?}, column {column:?} ({ty}): {got:?}, not {sent:?}", wanted[0]));
                }
            }
        }
        assert!(wrong.is_empty(), "{name} holds other values:\n{}", wrong.join("\n"));
    }
}

/// Asserts that a write succeeds.
pub(crate) async fn done(write: Write) -> Receipt {
    write.await.unwrap_or_else(|error| panic!("the write failed: {error:?}"))
}

/// Asserts that a write fails, leaving the table unchanged, with a message that has these words.
pub(crate) async fn refused(write: Write, words: &[&str]) -> Refusal {
    let error = write.await.expect_err("the write should be refused");
    assert_eq!(error.outcome(), Outcome::Unchanged, "{error}");
    for word in words {
        assert!(error.message().contains(word), "the message should name {word:?}: {error}");
    }
    Refusal(error)
}

pub(crate) struct Refusal(pub Error);

impl Refusal {
    pub fn is(&self, kind: ErrorKind) {
        assert_eq!(self.0.kind(), kind, "{}", self.0);
    }
}
