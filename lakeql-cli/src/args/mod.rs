//! The commands and their flags.

mod input;
mod load;

use std::path::PathBuf;
use std::time::Duration;

use chrono::DateTime;
use clap::{ArgAction, Args, Parser, Subcommand, ValueEnum, ValueHint};
use lakeql::{AsOf, Connect, text};

pub use self::input::InputArgs;
pub use self::load::LoadArgs;

/// Get records into lakehouse tables: exactly, atomically and fast
#[derive(Parser)]
#[command(
    name = "lakeql",
    version,
    max_term_width = 110,
    after_help = "\
Examples:
  lakeql write orders.csv --table sales.orders --mode append
  lakeql sql 'SELECT count(*) FROM sales.orders'
  lakeql list --source trino://etl@trino.example.com/iceberg"
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,

    /// A name from lakeql.toml, a folder, trino://user@host[:port]/catalog (trino+http:// without TLS)
    /// or fabric://host/warehouse
    #[arg(long, short, global = true, help_heading = "Source")]
    #[arg(env = "LAKEQL_SOURCE", hide_env_values = true, default_value = "./lake")]
    pub source: String,

    /// The file of named sources [default: ./lakeql.toml]
    #[arg(long, global = true, help_heading = "Source", value_name = "FILE", env = "LAKEQL_CONFIG")]
    pub config: Option<PathBuf>,

    /// Log each step on standard error; twice for more
    #[arg(long, short, global = true, action = ArgAction::Count, display_order = 100)]
    pub verbose: u8,
}

impl Cli {
    pub fn from_arguments() -> Result<Self, clap::Error> {
        // SQL that starts with a comment is no flag.
        Self::try_parse_from(std::env::args_os().map(|argument| match argument.to_str() {
            Some(sql) if sql.starts_with("--") && sql.contains('\n') && !sql.starts_with("--query=") => {
                format!(" {sql}").into()
            }
            _ => argument,
        }))
    }

    pub fn connect(&self, source: &str) -> Connect {
        self.config.iter().fold(lakeql::connect(source), Connect::config)
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Load files into a table
    #[command(after_help = "\
Examples:
  lakeql write orders.csv --table sales.orders --mode append
  lakeql write 'exports/*.jsonl.gz' --table sales.orders \\
      --mode upsert --key order_id --load-id 2027-01-02
  lakeql write events/ --table events --mode full_load \\
      --partition-by day:year/day:month --dry-run
  lakeql write orders.parquet --table sales.orders --mode append \\
      --source trino://etl@trino.example.com/iceberg \\
      --iceberg-catalog https://catalog.example.com")]
    Write {
        #[command(flatten)]
        load: LoadArgs,
        #[command(flatten)]
        input: Box<InputArgs>,
    },

    /// Load the result of a query on one source into a table of another, or of the same
    #[command(after_help = "\
Examples:
  lakeql copy --from warehouse --query 'SELECT * FROM dbo.orders' \\
      --table sales.orders --mode full_load
  lakeql copy --from ./lake --query 'SELECT * FROM staging.orders' \\
      --table sales.orders --mode upsert --key order_id --cursor updated_at")]
    Copy {
        /// The source to query, spelled as for --source
        #[arg(long, value_name = "SOURCE")]
        from: String,
        /// The query, or - to read it from standard input
        #[arg(long, value_name = "SQL")]
        query: String,
        /// Read only the rows at or above the table's greatest value of this column, and those with NULL
        #[arg(long, value_name = "COLUMN")]
        cursor: Option<String>,
        #[command(flatten)]
        load: LoadArgs,
    },

    /// Run one SQL statement
    #[command(after_help = "\
Examples:
  lakeql sql 'SELECT region, count(*) FROM sales.orders GROUP BY region'
  lakeql sql 'SELECT * FROM sales.orders' --output orders.parquet
  lakeql sql - --format jsonl < report.sql")]
    Sql {
        /// The statement, or - to read it from standard input
        sql: String,
        #[command(flatten)]
        output: OutputArgs,
    },

    /// Print all rows of a table, now or as they were
    #[command(after_help = "\
Examples:
  lakeql read sales.orders --format csv
  lakeql read sales.orders --as-of 3
  lakeql read sales.orders --as-of 2027-01-02T09:00:00Z")]
    Read {
        /// table, schema.table or catalog.schema.table
        table: String,
        /// A version from `lakeql history`, or a time (UTC unless it has an offset)
        #[arg(long, value_name = "VERSION|TIME", value_parser = as_of, allow_negative_numbers = true)]
        as_of: Option<AsOf>,
        #[command(flatten)]
        output: OutputArgs,
    },

    /// List tables and views
    #[command(after_help = "\
Examples:
  lakeql list
  lakeql list sales
  lakeql list hive --schemas --source warehouse")]
    List {
        /// A schema, a catalog or catalog.schema [default: the source's catalog]
        name: Option<String>,
        /// List schemas instead
        #[arg(long)]
        schemas: bool,
        /// List catalogs instead
        #[arg(long, conflicts_with_all = ["name", "schemas"])]
        catalogs: bool,
        #[command(flatten)]
        output: OutputArgs,
    },

    /// Show a table's columns, types and partitioning
    #[command(after_help = "Example:\n  lakeql describe sales.orders")]
    Describe {
        /// table, schema.table or catalog.schema.table
        table: String,
        #[command(flatten)]
        output: OutputArgs,
    },

    /// Show a table's versions, oldest first, with their load ids and rows
    #[command(after_help = "Example:\n  lakeql history sales.orders")]
    History {
        /// table, schema.table or catalog.schema.table
        table: String,
        #[command(flatten)]
        output: OutputArgs,
    },

    /// Make an earlier version of a table current, keeping its history
    #[command(after_help = "\
Examples:
  lakeql restore sales.orders --as-of 3
  lakeql restore sales.orders --as-of 2027-01-02T09:00:00Z")]
    Restore {
        /// table, schema.table or catalog.schema.table
        table: String,
        /// A version from `lakeql history`, or a time (UTC unless it has an offset)
        #[arg(long, value_name = "VERSION|TIME", value_parser = as_of, allow_negative_numbers = true)]
        as_of: AsOf,
        /// Print the result or the error as one JSON object
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        upkeep: UpkeepArgs,
    },

    /// Compact small files, expire old versions, and remove what dead writers left
    #[command(after_help = "\
Examples:
  lakeql maintain sales.orders --retain 30d --dry-run
  lakeql maintain sales --json")]
    Maintain {
        /// A table, or a schema for all its tables
        name: String,
        /// NAME is a schema, even if a table has that name too
        #[arg(long)]
        schema: bool,
        /// Print the result or the error as one JSON object
        #[arg(long)]
        json: bool,
        /// How long superseded data stays, such as 12h or 30d [default: 7d; for Hive files, the grace period]
        #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
        retain: Option<Duration>,
        /// Only say what would be done
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        upkeep: UpkeepArgs,
    },

    /// Drop a table, with the files and load ids that lakeql keeps for it
    #[command(after_help = "Example:\n  lakeql drop sales.orders")]
    Drop {
        /// table, schema.table or catalog.schema.table
        table: String,
        #[command(flatten)]
        upkeep: UpkeepArgs,
    },

    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(lakeql completions bash)")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

impl Command {
    pub fn prints_json(&self) -> bool {
        matches!(self, Self::Write { load, .. } | Self::Copy { load, .. } if load.json)
            || matches!(self, Self::Restore { json: true, .. } | Self::Maintain { json: true, .. })
    }
}

/// Where a table's files and staging are, for the commands that write or remove them.
#[derive(Args)]
pub struct UpkeepArgs {
    /// On Trino, the Iceberg REST catalog behind the table's catalog; files are committed straight to it
    #[arg(long, value_name = "URL", help_heading = "Source")]
    iceberg_catalog: Option<String>,
    /// On Trino, the base URL of uploaded files, such as s3://lake/tables
    #[arg(long, value_name = "URL", help_heading = "Source")]
    storage: Option<String>,
    /// On Trino, the catalog of staging tables; files reach Iceberg and Delta through a Hive one
    #[arg(long, value_name = "NAME", help_heading = "Source")]
    staging_catalog: Option<String>,
}

impl UpkeepArgs {
    pub fn apply(&self, connect: Connect) -> Connect {
        let connect = self.iceberg_catalog.iter().fold(connect, Connect::iceberg_catalog);
        let connect = self.storage.iter().fold(connect, Connect::storage);
        self.staging_catalog.iter().fold(connect, Connect::staging_catalog)
    }
}

#[derive(Args, Default)]
pub struct OutputArgs {
    /// How to print the rows [default: by the ending of --output, else table]
    #[arg(long, short)]
    pub format: Option<Format>,
    /// Write to this file, which is replaced only once every row has come
    #[arg(long, short, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub output: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Table,
    Csv,
    Jsonl,
    Parquet,
}

fn as_of(text: &str) -> Result<AsOf, &'static str> {
    if let Ok(version) = text.parse() {
        return Ok(AsOf::Version(version));
    }
    let moment = text::timestamp(text.as_bytes()).ok();
    let time = moment.and_then(|moment| DateTime::from_timestamp(moment.seconds, moment.nanos));
    time.map(AsOf::Time).ok_or("give a version number, or a time such as 2027-01-02T09:00:00Z")
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_flags_do_not_clash() {
        <super::Cli as clap::CommandFactory>::command().debug_assert();
    }
}
