use lakeql_fabric::FabricConfig;

use crate::{open, texts};

/// Expressions, and their values as Arrow displays them. They read no table.
const VALUES: &[(&str, &str)] = &[
    ("CAST(1 AS bit)", "true"),
    ("CAST(-32768 AS smallint)", "-32768"),
    ("CAST(9223372036854775807 AS bigint)", "9223372036854775807"),
    ("CAST(1.5 AS real)", "1.5"),
    ("CAST(0.1 AS float)", "0.1"),
    ("CAST('-9999999999999999999999999999.9999999999' AS decimal(38,10))", "-9999999999999999999999999999.9999999999"),
    ("CAST('0001-01-01' AS date)", "0001-01-01"),
    ("CAST('23:59:59.999999' AS time(6))", "23:59:59.999999"),
    ("CAST('9999-12-31T23:59:59.999999' AS datetime2(6))", "9999-12-31T23:59:59.999999"),
    ("CAST('2024-06-01T00:30:00+02:00' AS datetimeoffset(6))", "2024-05-31T22:30:00Z"),
    ("CAST(N'é日本😀' AS varchar(20))", "é日本😀"),
    ("CAST(0x00FF AS varbinary(2))", "00ff"),
    ("CAST('00112233-4455-6677-8899-aabbccddeeff' AS uniqueidentifier)", "00112233445566778899aabbccddeeff"),
];

#[tokio::test]
#[ignore = "needs a Fabric warehouse"]
async fn a_live_warehouse_gives_exact_values_and_its_catalog() {
    let url =
        std::env::var("LAKEQL_TEST_FABRIC").expect("set LAKEQL_TEST_FABRIC=fabric://host/warehouse, and credentials");
    let lake = open(FabricConfig::from_url(&url).unwrap());
    for (expression, text) in VALUES {
        let batch = lake.query(&format!("SELECT {expression}")).await.unwrap().into_batch().await.unwrap();
        assert_eq!(texts(batch.column(0)), [Some((*text).into())], "{expression}");
    }

    let dbo = lake.resolve("dbo.any").unwrap().schema;
    assert!(lake.source().catalogs().await.unwrap().contains(dbo.catalog.as_ref().unwrap()));
    assert!(lake.source().schemas(None).await.unwrap().contains(&dbo));
    let tables = lake.tables(&dbo).await.unwrap();
    let table = dbo.table(tables.first().expect("the live test needs a table or view in dbo").name.clone());
    let described = lake.source().describe(&table).await.unwrap().unwrap();
    let read = lake.source().read(&table, None).await.unwrap();
    assert_eq!(*read.schema(), lakeql_core::Column::to_arrow_schema(&described.definition.columns));
    assert_eq!(lake.describe("dbo.lakeql_has_no_such_table").await.unwrap(), None);
}
