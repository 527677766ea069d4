//! The flags that `write` and `copy` share.

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueEnum};
use lakeql::text::TimeZone;
use lakeql::{
    Connect, Ident, LoadId, LoadStrategy, Missing, PartitionSpec, Publish, SchemaMode, StrategyKind, TableName, Write,
};

use super::UpkeepArgs;
use crate::failure::Failure;

#[derive(Args)]
pub struct LoadArgs {
    /// The target: table, schema.table or catalog.schema.table
    #[arg(long, short, value_name = "NAME", value_parser = |name: &str| name.parse::<TableName>().map(|_| name.to_owned()))]
    pub table: String,
    /// What to do with the rows
    #[arg(long, short, value_parser = modes())]
    mode: String,
    /// The key columns of upsert, update, insert_ignore, insert_strict, delete and scd2
    #[arg(long, short, value_name = "A,B", value_delimiter = ',')]
    key: Vec<String>,
    /// Let the last row of a repeated key win, where that would be an error
    #[arg(long)]
    keep_last: bool,
    /// Update a row only if the input's value in this column is higher
    #[arg(long, value_name = "COLUMN")]
    version_column: Option<String>,
    /// In upsert and scd2, a row with this value in this column deletes its key; the column is not stored
    #[arg(long, value_name = "COLUMN=VALUE", value_parser = marker)]
    delete_when: Option<(String, String)>,
    /// In upsert and scd2, delete the keys that the input lacks
    #[arg(long)]
    delete_missing: bool,
    /// Partition a new table, such as region/day:year/day:month or @load_time
    #[arg(long, value_name = "SPEC", value_parser = |spec: &str| spec.parse::<PartitionSpec>().map(|_| spec.to_owned()))]
    partition_by: Option<String>,
    /// Number new rows in this column, from above the table's largest value
    #[arg(long, value_name = "COLUMN")]
    auto_increment: Option<String>,
    /// What happens when the input's columns are not the table's
    #[arg(long, default_value = "strict")]
    schema: Schema,
    /// With --schema evolve, let a widening that the format cannot declare rewrite the table, in one commit
    #[arg(long)]
    allow_rewrite: bool,
    /// In upsert, update and scd2, what it means that a row lacks a column which other rows have
    #[arg(long)]
    missing: Option<Lacking>,
    /// The zone of wall-clock times that go into or come out of instants, such as Europe/Berlin
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true, value_parser = |zone: &str| zone.parse::<TimeZone>().map(|_| zone.to_owned()))]
    time_zone: Option<String>,
    /// Let a full load or --delete-missing with no rows empty the table
    #[arg(long)]
    allow_empty: bool,
    /// Fail if the table is missing
    #[arg(long)]
    no_create: bool,
    /// Drop digits after the second that the table cannot keep, where that would be an error
    #[arg(long)]
    truncate_timestamps: bool,
    /// Name this load: however often it runs, its rows land once
    #[arg(long, value_name = "ID", value_parser = |id: &str| LoadId::new(id))]
    load_id: Option<LoadId>,
    /// Show the columns, steps, SQL and guarantee, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Print the result or the error as one JSON object
    #[arg(long)]
    pub json: bool,
    /// Afterwards, print the table's first 20 rows
    #[arg(long, conflicts_with_all = ["json", "dry_run"])]
    pub show: bool,

    /// How rows travel [default: storage; on Trino, by the URL that is set, else insert]
    #[arg(long, help_heading = "Source")]
    strategy: Option<Strategy>,
    #[command(flatten)]
    upkeep: UpkeepArgs,
    /// On Hive, what the table's name is [default: what it is now, else view]
    #[arg(long, help_heading = "Source")]
    publish: Option<PublishAs>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Schema {
    /// An unknown column is an error
    Strict,
    /// Unknown columns and fields are added, and narrow ones widened
    Evolve,
    /// A full load gives the table the input's columns
    Replace,
}

#[derive(Clone, Copy, ValueEnum)]
enum Lacking {
    /// The table's row keeps its value
    Keep,
    /// It becomes NULL
    Null,
}

#[derive(Clone, Copy, ValueEnum)]
enum Strategy {
    /// As Parquet files
    Storage,
    /// In INSERT statements
    Insert,
    /// As Parquet files, committed straight to an Iceberg catalog
    Iceberg,
}

#[derive(Clone, Copy, ValueEnum)]
enum PublishAs {
    /// A view, which a full load switches atomically
    View,
    /// A plain table, which other engines can read
    Table,
}

impl LoadArgs {
    pub fn load_strategy(&self) -> Result<LoadStrategy, Failure> {
        let keys: Vec<_> = self.key.iter().map(|key| Ident::new(key.trim())).collect();
        LoadStrategy::from_name(&self.mode, &keys).map_err(|_| {
            let wants = if keys.is_empty() { "needs --key COLUMN" } else { "takes no --key; upsert does" };
            Failure::Usage(format!("--mode {} {wants}", self.mode))
        })
    }

    pub fn apply_to_source(&self, connect: Connect) -> Connect {
        let strategy = self.strategy.map(|strategy| match strategy {
            Strategy::Storage => StrategyKind::Storage,
            Strategy::Insert => StrategyKind::Insert,
            Strategy::Iceberg => StrategyKind::Iceberg,
        });
        let publish = self.publish.map(|publish| match publish {
            PublishAs::View => Publish::View,
            PublishAs::Table => Publish::Table,
        });
        let connect = strategy.into_iter().fold(self.upkeep.apply(connect), Connect::strategy);
        publish.into_iter().fold(connect, Connect::publish)
    }

    pub fn apply_to_write(&self, write: Write) -> Write {
        let write = self.version_column.iter().fold(write, Write::version_column);
        let write = self.auto_increment.iter().fold(write, Write::auto_increment);
        let write = self.partition_by.as_deref().into_iter().fold(write, Write::partition_by);
        let write = self.load_id.iter().map(LoadId::as_str).fold(write, Write::load_id);
        let write = self.time_zone.as_deref().into_iter().fold(write, Write::time_zone);
        let write = self.delete_when.iter().fold(write, |write, (column, value)| write.delete_when(column, value));
        let missing =
            self.missing.map(|missing| if let Lacking::Keep = missing { Missing::Keep } else { Missing::Null });
        let write = missing.into_iter().fold(write, Write::missing);
        let schema = match self.schema {
            Schema::Strict => SchemaMode::Strict,
            Schema::Evolve => SchemaMode::Evolve,
            Schema::Replace => SchemaMode::Replace,
        };
        write
            .schema(schema)
            .allow_rewrite(self.allow_rewrite)
            .keep_last(self.keep_last)
            .delete_missing(self.delete_missing)
            .allow_empty(self.allow_empty)
            .create(!self.no_create)
            .truncate_timestamps(self.truncate_timestamps)
    }
}

fn marker(text: &str) -> Result<(String, String), &'static str> {
    let parts = text.split_once('=').map(|(column, value)| (column.trim().to_owned(), value.trim().to_owned()));
    parts.filter(|(column, value)| !column.is_empty() && !value.is_empty()).ok_or("write COLUMN=VALUE, such as op=d")
}

fn modes() -> impl TypedValueParser<Value = String> {
    PossibleValuesParser::new(LoadStrategy::all(&[]).into_iter().map(|mode| {
        PossibleValue::new(mode.name()).help(match mode {
            LoadStrategy::Append => "Add the rows, with no check for duplicates",
            LoadStrategy::FullLoad => "Replace all rows",
            LoadStrategy::FullLoadAppend => "Add the rows to <table>_all, and replace <table>_latest",
            LoadStrategy::OverwritePartitions => "Replace the partitions that the rows fall in",
            LoadStrategy::Upsert(_) => "By key: update matches and insert the rest",
            LoadStrategy::Update(_) => "By key: update matches only",
            LoadStrategy::InsertIgnore(_) => "By key: insert new keys and skip known ones",
            LoadStrategy::InsertStrict(_) => "By key: fail, changing nothing, if any key exists",
            LoadStrategy::Delete(_) => "Remove the rows whose keys are in the input",
            LoadStrategy::Scd2(_) => "By key: keep each version of a row, between _valid_from and _valid_to",
            _ => "",
        })
    }))
}
