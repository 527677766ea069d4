//! TLS, credentials and sessions, on the real server.

use lakeql_core::{DataSource, ErrorKind};
use lakeql_trino::{Trino, TrinoAuth, TrinoConfig};

use crate::servers::{assert_says, config, rows, variable};

fn over_tls(auth: TrinoAuth) -> TrinoConfig {
    let mut config = TrinoConfig::from_url(&variable("LAKEQL_TEST_TRINO_TLS")).unwrap();
    (config.auth, config.ca_certificate) = (auth, Some(variable("LAKEQL_TEST_CA").into()));
    config
}

async fn refusal(config: TrinoConfig) -> lakeql_core::Error {
    Trino::new(config).unwrap().query("SELECT 1").await.unwrap_err()
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn a_password_or_a_token_signs_in_and_a_wrong_one_does_not() {
    for (auth, name) in
        [(TrinoAuth::Password as fn(_) -> _, "LAKEQL_TEST_PASSWORD"), (TrinoAuth::Jwt, "LAKEQL_TEST_JWT")]
    {
        let config = over_tls(auth(variable(name).into()));
        assert_eq!(rows(&Trino::new(config).unwrap(), "SELECT current_user").await, ["etl"]);
        assert_says(&refusal(over_tls(auth("wrong".into()))).await, ErrorKind::Auth, "401");
    }
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn a_certificate_or_scheme_that_does_not_fit_is_named() {
    let mut untrusted = over_tls(TrinoAuth::None);
    untrusted.ca_certificate = None;
    assert_says(&refusal(untrusted.clone()).await, ErrorKind::Config, "ca_certificate");
    for path in ["missing.pem", "Cargo.toml"] {
        untrusted.ca_certificate = Some(path.into());
        assert_says(&refusal(untrusted.clone()).await, ErrorKind::Config, "ca_certificate");
    }
    let plain = variable("LAKEQL_TEST_TRINO").replace("trino+http", "trino");
    assert_says(&refusal(TrinoConfig::from_url(&plain).unwrap()).await, ErrorKind::Config, "trino+http");
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn statements_run_as_another_user_where_the_server_allows_it() {
    let mut trusted = config("tpch");
    trusted.run_as = Some("analyst".into());
    assert_eq!(rows(&Trino::new(trusted).unwrap(), "SELECT current_user").await, ["analyst"]);

    let password = TrinoAuth::Password(variable("LAKEQL_TEST_PASSWORD").into());
    let mut signed_in = over_tls(password);
    signed_in.run_as = Some("analyst".into());
    assert_says(&refusal(signed_in).await, ErrorKind::Auth, "etl cannot impersonate user analyst");
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn session_properties_reach_the_server_and_no_statement_changes_them() {
    let mut config = config("tpch/tiny");
    let trino = Trino::new(config.clone()).unwrap();
    trino.run_sql("EXECUTE IMMEDIATE 'USE tpch.sf1'").await.unwrap();
    assert_eq!(rows(&trino, "SELECT current_schema").await, ["tiny"]);

    config.session_properties.insert("no_such_property".into(), "a=b, c".into());
    assert_says(&refusal(config).await, ErrorKind::Config, "no_such_property");
}
