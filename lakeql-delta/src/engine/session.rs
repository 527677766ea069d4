//! The DataFusion state of one statement.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use deltalake::datafusion::catalog::{MemorySchemaProvider, TableProvider};
use deltalake::datafusion::common::TableReference;
use deltalake::datafusion::common::config::ConfigNonZeroUsize;
use deltalake::datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use deltalake::datafusion::datasource::provider_as_source;
use deltalake::datafusion::error::DataFusionError;
use deltalake::datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use deltalake::datafusion::execution::{SessionState, SessionStateBuilder, TaskContext};
use deltalake::datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use deltalake::datafusion::physical_plan::{ExecutionPlan, execute_stream};
use deltalake::datafusion::prelude::{SQLOptions, SessionConfig};
use deltalake::datafusion::sql::parser::Statement;
use deltalake::datafusion::sql::sqlparser::ast::{self, Expr, Value};
use deltalake::datafusion::sql::sqlparser::dialect::GenericDialect;
use deltalake::datafusion::sql::sqlparser::parser::Parser;
use deltalake::delta_datafusion::{DeltaScanConfig, DeltaScanNext};
use futures::{TryStreamExt, stream};
use lakeql_core::{Error, Records, Result, TableId};
use lakeql_storage::Storage;

use super::Spool;
use super::arithmetic::{type_literals, written_decimals};
use super::exact::make_exact;
use super::memory::SpillingPool;
use super::opaque::hide_floats;
use super::rows::expand_rows;
use crate::catalog::DEFAULT_SCHEMA;
use crate::failure;
use crate::log::{LiveFile, Table};

/// The column in which a scan can say which file each row is from.
pub(crate) const FILE_COLUMN: &str = "lakeql_file";

const CATALOG: &str = "lake";

/// The name of the staged rows.
pub(crate) const SOURCE: &str = "lakeql_source";

/// Each thread of a sort has its own memory, and this many spilled runs open.
const SPILLING_THREADS: usize = 2;
const RUNS_AT_ONCE: usize = 16;

/// All queries of a session see the same tables, and the same `now()`.
pub(crate) struct Session {
    storage: Storage,
    state: SessionState,
    runtime: Arc<RuntimeEnv>,
    staged: Option<Spool>,
    /// Names in the statement that are no tables. Some may be table functions.
    pub missing: Vec<TableId>,
}

impl Session {
    pub fn new(storage: &Storage) -> Self {
        let mut config = SessionConfig::new().with_default_catalog_and_schema(CATALOG, DEFAULT_SCHEMA);
        let options = config.options_mut();
        options.sql_parser.enable_ident_normalization = false;
        options.sql_parser.parse_float_as_decimal = true;
        options.sql_parser.map_string_types_to_utf8view = false;
        options.execution.time_zone = Some("UTC".into());
        options.execution.parquet.schema_force_view_types = false;
        // It fails on a struct's field in a view that renames a column.
        options.optimizer.enable_leaf_expression_pushdown = false;
        // It skips files for one of `min` and `max` that the other needs.
        options.optimizer.enable_aggregate_dynamic_filter_pushdown = false;
        let mut state = SessionStateBuilder::new().with_config(config).with_default_features().build();
        state.mark_start_execution();
        Self {
            storage: storage.clone(),
            runtime: state.runtime_env().clone(),
            state,
            staged: None,
            missing: Vec::new(),
        }
    }

    pub fn failed(&self, error: DataFusionError) -> Error {
        failure::of_engine(&self.storage, error)
    }

    /// A table's rows, or those of some of its files, with [`FILE_COLUMN`] if `name_files`.
    pub fn scan(&self, table: &Table, files: Option<&[LiveFile]>, name_files: bool) -> Result<Arc<dyn TableProvider>> {
        self.runtime.register_object_store(&table.log.root, table.log.store.clone());
        let mut config = DeltaScanConfig::new_from_session(&self.state).with_wrap_partition_values(false);
        config.file_column_name = name_files.then(|| FILE_COLUMN.into());
        let scan = DeltaScanNext::new(table.snapshot.clone(), config)
            .map_err(|error| Error::unsupported(format!("cannot read {}: {}", table.log.id, self.failed(error))))?;
        let scan = match files {
            Some(files) => scan.with_file_paths(files.iter().map(|file| file.path.clone())),
            None => scan,
        };
        hide_floats(Arc::new(scan)).map_err(|error| self.failed(error))
    }

    /// By the URL of each file that has a deletion vector, whether each of its first rows is still there.
    pub async fn deletion_vectors(&self, table: &Table) -> Result<HashMap<String, Vec<bool>>> {
        self.runtime.register_object_store(&table.log.root, table.log.store.clone());
        let read = async {
            let scan = DeltaScanNext::new(table.snapshot.clone(), DeltaScanConfig::new_from_session(&self.state))?;
            scan.deletion_vectors(&self.state).await
        };
        Ok(read.await.map_err(|error| self.failed(error))?.into_iter().map(|it| (it.filepath, it.keep_mask)).collect())
    }

    pub async fn read(&self, table: &Table, files: Option<&[LiveFile]>) -> Result<Records> {
        let source = provider_as_source(self.scan(table, files, false)?);
        let plan = LogicalPlanBuilder::scan("t", source, None).and_then(LogicalPlanBuilder::build);
        self.run(&plan.map_err(|error| self.failed(error))?).await
    }

    /// Gives rows a name in SQL, in place of any that had it.
    pub fn register(&self, name: impl Into<TableReference>, rows: Arc<dyn TableProvider>) -> Result<()> {
        let name = name.into().resolve(CATALOG, DEFAULT_SCHEMA);
        let catalog = self.state.catalog_list().catalog(CATALOG).expect("a session has its default catalog");
        let register = || {
            let schema = catalog.schema(&name.schema).unwrap_or_else(|| Arc::new(MemorySchemaProvider::new()));
            catalog.register_schema(&name.schema, schema.clone())?;
            schema.deregister_table(&name.table)?;
            schema.register_table(name.table.to_string(), rows).map(drop)
        };
        register().map_err(|error| self.failed(error))
    }

    /// Makes rows the [`SOURCE`], and bounds the memory of later queries. These must have it on the left of each
    /// join: what they need of it becomes the hash table if that is small, and if not, both sides are sorted.
    pub fn stage(&mut self, rows: Spool) -> Result<()> {
        let options = self.state.config_mut().options_mut();
        options.optimizer.join_reordering = false;
        options.optimizer.hash_join_single_partition_threshold = usize::MAX;
        options.optimizer.hash_join_single_partition_threshold_rows = usize::MAX;
        options.execution.batch_size =
            ConfigNonZeroUsize::try_new(rows.batch_rows()).map_err(|it| failure::of_engine(&self.storage, it))?;
        if !rows.fits_hash_table(None) {
            options.execution.target_partitions = SPILLING_THREADS;
            let runtime = RuntimeEnvBuilder::from_runtime_env(&self.runtime)
                .with_memory_pool(Arc::new(SpillingPool::default()))
                .with_max_temp_directory_size(u64::MAX)
                .with_max_spill_merge_fan_in(RUNS_AT_ONCE);
            self.runtime = runtime.build_arc().map_err(|error| self.failed(error))?;
        }
        self.register(SOURCE, rows.provider().map_err(|error| self.failed(error))?)?;
        self.staged = Some(rows);
        Ok(())
    }

    pub fn staged(&self) -> Option<&Spool> {
        self.staged.as_ref()
    }

    async fn physical(&self, plan: &LogicalPlan) -> Result<Arc<dyn ExecutionPlan>, DataFusionError> {
        let Some(staged) = self.staged.as_ref().filter(|staged| !staged.fits_hash_table(None)) else {
            return self.state.create_physical_plan(plan).await;
        };
        let mut state = self.state.clone();
        let plan = state.optimize(plan)?;
        plan.apply(|node| {
            if let LogicalPlan::TableScan(scan) = node
                && scan.table_name.table() == SOURCE
            {
                state.config_mut().options_mut().optimizer.prefer_hash_join =
                    staged.fits_hash_table(scan.projection.as_deref());
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        state.query_planner().create_physical_plan(&plan, &state).await
    }

    pub fn tables_in(&self, statement: &ast::Statement) -> Result<Vec<TableReference>> {
        let statement = Statement::Statement(Box::new(statement.clone()));
        self.state.resolve_table_references(&statement).map_err(|error| self.failed(error))
    }

    /// Whether a query may read a table of this name.
    pub fn reads(&self, query: &ast::Query, table: &TableId) -> Result<bool> {
        let read = self.tables_in(&ast::Statement::Query(Box::new(query.clone())))?;
        Ok(read.iter().any(|name| table.name.matches(name.table())))
    }

    /// Plans a statement that changes nothing.
    pub async fn plan(&self, mut statement: ast::Statement) -> Result<LogicalPlan> {
        type_literals(&mut statement);
        expand_rows(&mut statement)?;
        let decimals = written_decimals(&statement);
        let plan = self.state.statement_to_plan(Statement::Statement(Box::new(statement))).await.map_err(|error| {
            let error = self.failed(error);
            let names =
                |id: &&TableId| error.message().to_lowercase().contains(&format!(".{}' not found", id.name.as_str()));
            self.missing.iter().find(names).map_or(error.clone(), Error::missing_table)
        })?;
        let read_only = SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false);
        read_only.verify_plan(&plan).map_err(|_| Error::not_a_query("a statement that changes something"))?;
        make_exact(plan, &decimals, &self.state).map_err(|error| self.failed(error))
    }

    /// Plans a query of lakeql's own, with `parts[n]` in the place of each `$n`. The user's expressions go in
    /// as syntax trees, since printing and parsing them again could change them.
    pub async fn plan_with(&self, template: &str, parts: &[Expr]) -> Result<LogicalPlan> {
        let mut statement = Self::parse(template)?;
        let _ = ast::visit_expressions_mut(&mut statement, |expr| {
            if let Expr::Value(value) = expr
                && let Value::Placeholder(name) = &value.value
                && let Some(part) = name[1..].parse().ok().and_then(|at: usize| parts.get(at))
            {
                *expr = Expr::Nested(Box::new(part.clone()));
            }
            ControlFlow::<()>::Continue(())
        });
        self.plan(statement).await
    }

    pub fn parse(template: &str) -> Result<ast::Statement> {
        let parsed = Parser::new(&GenericDialect).try_with_sql(template).and_then(|mut it| it.parse_statement());
        parsed.map_err(|error| Error::query(error.to_string()).with_source(error))
    }

    /// The plan's rows. It starts when they are first polled, and stops when they are dropped.
    pub async fn run(&self, plan: &LogicalPlan) -> Result<Records> {
        let plan = self.physical(plan).await.map_err(|error| self.failed(error))?;
        let context = Arc::new(TaskContext::from(&self.state).with_runtime(self.runtime.clone()));
        let (schema, storage) = (plan.schema(), self.storage.clone());
        let batches = stream::once(async move { execute_stream(plan, context) }).try_flatten();
        Ok(Records::from_stream(schema, batches.map_err(move |error| failure::of_engine(&storage, error))))
    }

    pub async fn select(&self, template: &str, parts: &[Expr]) -> Result<Records> {
        self.run(&self.plan_with(template, parts).await?).await
    }

    /// The whole result of a query that returns little.
    pub async fn fetch(&self, template: &str, parts: &[Expr]) -> Result<RecordBatch> {
        self.select(template, parts).await?.into_batch().await
    }

    /// `SELECT count(*) FROM` these rows.
    pub async fn count(&self, rows: &str, parts: &[Expr]) -> Result<u64> {
        let counted = self.fetch(&format!("SELECT count(*) FROM {rows}"), parts).await?;
        Ok(counted.column(0).as_primitive::<Int64Type>().value(0) as u64)
    }
}
