//! Sources and `lakeql.toml`, through `connect`. Nothing listens on port 1, so no test here reaches a server.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use lakeql::adapter::{Section, register};
use lakeql::arrow::array::record_batch;
use lakeql::delta::DeltaLake;
use lakeql::{
    Connect, Error, ErrorKind, InsertInto, Lake, LoadStrategy, Publish, Receipt, Result, StorageOptions, StrategyKind,
    connect,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tempfile::TempDir;

const TRINO: &str = "url = 'trino+http://etl@127.0.0.1:1/hive'\naccess = 'read_write'\n";

/// A folder whose `lakeql.toml` has one source, `main`.
struct Project(TempDir);

impl Project {
    fn new(settings: &str) -> Self {
        let project = Self(TempDir::new().unwrap());
        std::fs::write(project.path("lakeql.toml"), format!("[sources.main]\n{settings}")).unwrap();
        project
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn connect(&self, source: &str) -> Connect {
        connect(source).config(self.path("lakeql.toml"))
    }
}

async fn append(lake: &Lake) -> Result<Receipt> {
    use lakeql::arrow::datatypes as arrow_schema;
    lake.write("s.t", record_batch!(("id", Int64, [1, 2, 3])).unwrap(), LoadStrategy::Append).await
}

async fn refusal(settings: &str) -> Error {
    Project::new(settings).connect("main").await.expect_err(settings)
}

#[tokio::test]
async fn a_named_folder_lies_beside_the_file_and_takes_its_properties() {
    let project = Project::new(
        "url = '${CARGO_PKG_NAME}-lake'\naccess = 'read_write'\nwrite.table_properties.delta.checkpointInterval = 7",
    );
    let lake = project.connect("main").await.unwrap();
    assert_eq!(append(&lake).await.unwrap().files, 1);
    assert!(project.path("lakeql-lake/s/t/_delta_log").is_dir());
    assert_eq!(lake.describe("s.t").await.unwrap().unwrap().engine_properties["delta.checkpointInterval"], "7");
}

#[tokio::test]
async fn an_override_changes_the_strategy_and_not_the_access() {
    let project = Project::new("url = 'lake'\naccess = 'read_write'\nwrite = { strategy = 'insert', batch_size = 2 }");
    assert_eq!(append(&project.connect("main").await.unwrap()).await.unwrap().files, 0);
    let lake = project.connect("main").strategy(StrategyKind::Storage).await.unwrap();
    assert_eq!(append(&lake).await.unwrap().files, 1);

    let project = Project::new("url = 'lake'");
    let error = append(&project.connect("main").strategy(StrategyKind::Insert).await.unwrap()).await.unwrap_err();
    assert!(error.message().contains("access = \"read_write\""), "{error}");
    assert!(!project.path("lake").exists());
}

#[tokio::test]
async fn every_documented_setting_is_known() {
    let shared = "staging_catalog = 'hive'\nstaging_schema = 'tmp'\nlease = '10s'\ntable_properties = { a = ['b'] }";
    let connection = "password = 'p'\nallow_plain_credentials = true\nrun_as = 'bi'\nrequest_timeout = '5s'\n\
                      query_timeout = '1h'\nsession_properties = { hive.a = 1 }\ninstance_credentials = false\n\
                      max_query_length = 500000";
    for shape in [
        "strategy = 'storage'\nstorage = './files'\npublish = 'table'\ngrace_period = '0s'",
        "strategy = 'insert'\nbatch_size = 10\nconcurrency = '2'",
    ] {
        let project = Project::new(&format!("{TRINO}{connection}\n[sources.main.write]\n{shared}\n{shape}"));
        project.connect("main").await.unwrap();
    }
}

#[tokio::test]
async fn a_mistake_is_named_by_its_field_and_its_value_is_not_shown() {
    for (setting, named) in [
        ("pasword = 'hunter2'", "sources.main.pasword is not a setting"),
        ("password = ['hunter2']", "sources.main.password must be text"),
        ("password = 'hunter2${NO_SUCH_VARIABLE}'", "sources.main.password needs the variable NO_SUCH_VARIABLE"),
        ("password = 'hunter2'\njwt = 'hunter2'", "sources.main.jwt"),
        ("password = hunter2", "line 4"),
        ("password = \"hunter2", "line 4"),
        ("query_timeout = 'hunter2'", "sources.main.query_timeout must be a duration"),
        ("write = 'hunter2'", "sources.main.write must be a table"),
        ("write.strategy = 'hunter2'", "sources.main.write.strategy must be \"storage\" or \"insert\""),
        ("write.batch_size = 0", "sources.main.write.batch_size must be"),
        ("write.lease = '0s'", "sources.main.write.lease must be"),
        ("write.storage = 'hunter2/tables'", "sources.main.write.storage"),
        ("write = { storage = './f', batch_size = 5 }", "sources.main.write.batch_size is not a setting"),
        ("write = { strategy = 'insert', storage = './f' }", "sources.main.write.storage is not a setting"),
        ("[source.other]", "lakeql.toml: source is not a setting"),
    ] {
        let error = refusal(&format!("{TRINO}{setting}")).await;
        assert_eq!(error.kind(), ErrorKind::Config, "{error}");
        assert!(error.message().contains(named) && !error.message().contains("hunter2"), "{error}");
    }
    assert!(refusal("access = 'read_write'").await.message().contains("sources.main.url is missing"));
    assert!(refusal("url = 'lake'\naccess = 'rw'").await.message().contains("sources.main.access must be"));
    assert!(refusal("url = 'lake'\npassword = 'x'").await.message().contains("sources.main.password is not"));
}

#[tokio::test]
async fn a_mistyped_name_is_not_taken_for_a_folder() {
    let error = Project::new(TRINO).connect("mian").await.unwrap_err();
    assert!(error.message().contains("no source \"mian\", only main"), "{error}");
}

#[tokio::test]
async fn settings_that_cannot_apply_are_refused_before_any_work() {
    let trino = || connect("trino+http://etl@127.0.0.1:1/hive");
    for (source, cause) in [
        (trino().strategy(StrategyKind::Storage), "no base path"),
        (trino().publish(Publish::Table), "for the storage strategy"),
        (connect("memory://").storage("s3://lake"), "embedded lake"),
        (connect("memory://").config("no/such/lakeql.toml"), "cannot read"),
    ] {
        let error = source.await.unwrap_err();
        assert!(error.kind() == ErrorKind::Config && error.message().contains(cause), "{error}");
    }
}

#[cfg(feature = "fabric")]
#[tokio::test]
async fn fabric_takes_one_way_to_sign_in_and_no_write() {
    let url = "url = 'fabric://127.0.0.1:1/w'\ntoken = 't'\n";
    let settings = "schema = 's'\nencryption = 'strict'\nconnect_timeout = '1s'\nquery_timeout = '1s'\nretries = 0";
    let lake = Project::new(&format!("{url}{settings}")).connect("main").await.unwrap();
    assert_eq!(append(&lake).await.unwrap_err().kind(), ErrorKind::Unsupported);
    for setting in ["access = 'read_write'", "write.strategy = 'insert'"] {
        assert_eq!(refusal(&format!("{url}{setting}")).await.kind(), ErrorKind::Unsupported);
    }
    assert!(refusal(&format!("{url}client_id = 'c'")).await.message().contains("sources.main.client_id"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_url_with_a_password_never_shows_it(
        scheme in "trino|trino\\+http|fabric|s3|abfss|file|postgres",
        (user, rest) in ("[a-z%é]{0,3}", "[a/:?#%@ .\\[\\]]{0,8}"),
    ) {
        let url = format!("{scheme}://{user}:hunter2@127.0.0.1:1{rest}");
        let shown = format!("{:?}", futures::executor::block_on(connect(&url).into_future()));
        prop_assert!(!shown.contains("hunter2"), "{}", shown);
    }
}

#[tokio::test]
async fn a_registered_scheme_is_opened_with_its_own_keys_and_the_files_access() {
    let open = |url: &str, settings: &mut Section| {
        assert!(url.eq_ignore_ascii_case("pond://a"), "{url}");
        let lake = Arc::new(DeltaLake::open("memory://", &StorageOptions::default())?);
        let rows = NonZeroUsize::new(settings.number("depth")?.unwrap_or(1)).unwrap();
        Ok(Lake::new(lake.clone(), Arc::new(InsertInto::new(lake).batch_size(rows))))
    };
    let error = connect("pond://etl:hunter2@a").await.unwrap_err();
    assert!(error.message().contains("scheme is unknown") && !error.message().contains("hunter2"), "{error}");
    register("Pond", open).unwrap();
    for taken in ["pond", "trino", "S3", "pond://"] {
        assert_eq!(register(taken, open).unwrap_err().kind(), ErrorKind::Config, "{taken}");
    }

    assert_eq!(append(&connect("POND://a").await.unwrap()).await.unwrap().rows, 3);
    let named = async |settings| Project::new(&format!("url = 'pond://a'\n{settings}")).connect("main").await;
    assert_eq!(append(&named("depth = 2\naccess = 'read_write'").await.unwrap()).await.unwrap().rows, 3);
    assert_eq!(append(&named("depth = 2").await.unwrap()).await.unwrap_err().kind(), ErrorKind::Unsupported);
    assert!(named("width = 2").await.unwrap_err().message().contains("width is not a setting"));
    assert_eq!(connect("pond://a").storage("s3://b").await.unwrap_err().kind(), ErrorKind::Config);
}

#[cfg(feature = "iceberg")]
#[tokio::test]
async fn an_iceberg_catalog_takes_one_way_to_sign_in_and_keeps_its_secrets_to_itself() {
    let catalog =
        |settings: &str| format!("{TRINO}[sources.main.iceberg_catalog]\nurl = 'https://127.0.0.1:1'\n{settings}");
    for settings in [
        "warehouse = 'w'\ntoken = 't'\nrequest_timeout = '5s'\nvended_credentials = false",
        "client_id = 'a'\nclient_secret = 'b'\nscope = 's'\ntoken_url = 'https://127.0.0.1:1/token'",
        "[sources.main.write]\nencodings = 'compact'\ncodec = 'zstd:3'\nrow_group_mb = 8\nfile_mb = 64",
    ] {
        Project::new(&catalog(settings)).connect("main").await.unwrap();
    }
    for (settings, cause) in [
        ("token = 't'\nclient_id = 'a'", "client_id is not a setting"),
        ("client_id = 'a'", "client_secret is missing"),
        ("[sources.main.write]\nstorage = './files'", "storage is not a setting"),
        ("[sources.main.write]\ncodec = 'zip'", "codec must be"),
        ("[sources.main.write]\nfile_mb = 0", "file_mb must be"),
    ] {
        let error = refusal(&catalog(settings)).await;
        assert!(error.message().contains(cause), "{error}");
    }
    assert!(refusal(&format!("{TRINO}write.strategy = 'iceberg'")).await.message().contains("has no catalog"));

    // A token may not cross plain HTTP, so the other catalog opens only because it is not given the file's.
    let project = Project::new(&catalog("token = 't'").replace("https", "http"));
    assert_eq!(
        project.connect("main").iceberg_catalog("http://127.0.0.1:1").await.unwrap_err().kind(),
        ErrorKind::Config
    );
    project.connect("main").iceberg_catalog("http://127.0.0.1:2").await.unwrap();
    let both = project.connect("main").iceberg_catalog("http://127.0.0.1:2").storage("./files").await;
    assert!(both.unwrap_err().message().contains("takes no `storage`"));
}
