//! The faults of other releases of Trino, against a scripted server.

use lakeql_core::adapter::{Change, Commit, Origin, Replace, Rows, Statement, Tickets, WhenMatched, Writes};
use lakeql_core::{Column, ColumnType, DataSource, ErrorKind, TableDefinition, TableInfo};

use crate::scripted::{Scripted, done, failure, id};
use crate::servers::assert_says;

fn commit(change: Change) -> Commit {
    let columns = vec![Column::new("id", ColumnType::Int64)];
    let table = TableInfo::new(id("t"), TableDefinition::new(columns.clone()));
    let origin = Origin::Query { sql: "SELECT 1 id".into(), columns: columns.clone() };
    Commit::new(table, Rows::new(origin, columns), change)
}

fn upsert() -> Commit {
    commit(Change::Merge { keys: vec!["id".into()], matched: WhenMatched::Update { version: None }, insert: true })
}

#[tokio::test]
async fn iceberg_partitions_are_taken_to_clash_only_before_471() {
    for (version, clash) in [("434-dirty", true), ("470", true), ("471", false), ("476-e.1", false), ("1.2-x", false)] {
        let server = Scripted::catalog("iceberg", version, |_| done()).await;
        let capabilities = server.trino(|_| ()).writer(&id("t").schema).await.unwrap().capabilities;
        assert_eq!(capabilities.partitions_clash, clash, "{version}");
    }
}

#[tokio::test]
async fn a_delta_table_keeps_its_columns_where_replacing_them_can_break_it() {
    for (version, is_safe) in [("444", true), ("445", false), ("479", false), ("480", true), ("unknown", false)] {
        let server = Scripted::catalog("delta_lake", version, |_| done()).await;
        let trino = server.trino(|_| ());
        let replace = trino.writer(&id("t").schema).await.unwrap().capabilities.replace;
        assert_eq!(replace == Replace::RowsAndSchema, is_safe, "{version}");
        let definition = Some(TableDefinition::new(vec![Column::new("id", ColumnType::Int64)]));
        assert_eq!(trino.commit(&commit(Change::Replace { definition })).await.is_ok(), is_safe);
        assert_eq!(server.statements("CREATE OR REPLACE").len(), usize::from(is_safe));
    }
}

#[tokio::test]
async fn no_merge_is_sent_to_477() {
    let server = Scripted::catalog("iceberg", "477", |_| done()).await;
    let trino = server.trino(|_| ());
    assert_says(&trino.submit(&Statement::Commit(upsert().into())).await.unwrap_err(), ErrorKind::Unsupported, "477");
    trino.commit(&commit(Change::Append)).await.unwrap();
    assert_eq!((server.statements("MERGE").len(), server.statements("INSERT").len()), (0, 1));
}

#[tokio::test]
async fn several_matches_are_doubted_on_the_releases_that_miscount_them() {
    for (version, is_doubted) in [("476", false), ("478", true), ("483", true), ("484", false)] {
        let server = Scripted::catalog("iceberg", version, |request| match request.starts_with("POST") {
            true => crate::scripted::next("/1"),
            false => failure("MERGE_TARGET_ROW_MULTIPLE_MATCHES", "USER_ERROR", "more than one", ""),
        })
        .await;
        let error = server.trino(|_| ()).commit(&upsert()).await.unwrap_err();
        assert_says(&error, ErrorKind::Constraint, "more than one");
        assert_eq!(error.message().contains("478 to 483"), is_doubted, "{version}");
    }
}
