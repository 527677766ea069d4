//! Partitioned tables.

use std::ops::Range;

use lakeql_core::Condition;
use lakeql_core::adapter::{FileSupport, Partitioning};
use lakeql_core::arrow::datatypes::{DataType, TimeUnit};

use super::*;
use crate::value::nanos_at;

pub async fn awkward_partition_values_come_back(scene: &Scene) {
    let rows = |values: &[&str]| Data::ids(0..=values.len() as i64).texts("place", values.iter().copied());
    let write = |table, data: &Data| scene.write(table, data, LoadStrategy::Append).partition_by("place");
    let engine_names_folders = !scene.is_external() && scene.capabilities.partitioning != Partitioning::Transforms;
    let accent = if engine_names_folders && scene.kit.ascii_partitions { "e" } else { "é" };
    let data = rows(&["a/b", "a b", "a+b", "5%", "a%2Fb", "x=y", "why?", "#1", "it's", accent, "..", "UP", "up"]);
    done(write("places", &data)).await;
    scene.expect("places", &data).await;

    let into_the_table = scene.is_external() || scene.capabilities.files == FileSupport::Commits;
    let manager = scene.watch.log().manager.clone();
    if let Some(manager) = manager.filter(|_| into_the_table) {
        let folder = manager.folder(&scene.schema.table("places")).expect("a table has a folder");
        let objects = scene.inventory().await.objects;
        assert!(!objects.is_empty() && objects.iter().all(|key| key.below(&folder).is_some()), "{objects:?}");
    }

    // Where a value is stored as text or as a folder's name, these can pass for NULL.
    for (table, value) in
        scene.sample(vec![("empty", ""), ("marker", "\\N"), ("default", "__HIVE_DEFAULT_PARTITION__")], 1)
    {
        let data = rows(&[value]);
        match scene.capabilities.partitioning {
            Partitioning::Folders => refused(write(table, &data), &["place"]).await.is(ErrorKind::Input),
            partitioning => match write(table, &data).await {
                Ok(_) => scene.expect(table, &data).await,
                Err(error) => {
                    assert!(partitioning == Partitioning::Columns && error.kind() == ErrorKind::Input, "{error}")
                }
            },
        }
    }
}

pub async fn dictionaries_and_narrow_decimals_are_split_exactly(scene: &Scene) {
    let coded = DataType::Dictionary(Box::new(DataType::Int16), Box::new(DataType::Utf8));
    let text =
        |word: &str, number: i64| if number == 0 { Value::Null } else { format!("{word}{number}").as_str().into() };
    let rows = |ids: Range<i64>, place: &dyn Fn(i64) -> Value| {
        Data::ids(ids.clone())
            .column("place", coded.clone(), ids.clone().map(place))
            .column("kind", coded.clone(), ids.clone().map(|id| text("k", id % 7 + id / 1600)))
            .column("price", DataType::Decimal64(9, 2), ids.map(|id| Value::number((id * 37 - 9000).into(), 2)))
    };
    // Rows are split one way when a batch has many for each partition, and another way when it has few.
    let (many, few) = (rows(0..3200, &|id| text("p", id % 3)), rows(3200..3600, &|id| text("p", id % 4)));
    done(scene.write("coded", &many, LoadStrategy::Append).partition_by("place")).await;
    scene.append("coded", &few).await;
    if scene.capabilities.partitioning == Partitioning::Folders {
        let lost = rows(0..100, &|id| if id == 70 { "\\N".into() } else { "p1".into() });
        refused(scene.write("coded", &lost, LoadStrategy::Append), &["place", "row 71"]).await.is(ErrorKind::Input);
    }
    scene.expect("coded", &many.plus(&few)).await;
}

pub async fn hundreds_of_partitions_load_or_change_nothing(scene: &Scene) {
    let count = scene.by_effort(365, 105);
    let days =
        |first: i64| Data::ids(first..first + count).column("day", DataType::Date32, (0..count).map(Value::Date));
    let (first, second) = (days(0), days(count));
    done(scene.write("days", &first, LoadStrategy::Append).partition_by("day:year/day:month/day:day")).await;

    let expected = match scene.write("days", &second, LoadStrategy::Append).await {
        Ok(_) => first.plus(&second),
        Err(error) => {
            let limited = (error.condition(), error.outcome());
            assert_eq!(limited, (Some(Condition::TooManyPartitions), Outcome::Unchanged), "{error}");
            first
        }
    };
    scene.expect("days", &expected).await;
}

pub async fn an_overwrite_replaces_only_the_months_in_the_input(scene: &Scene) {
    let events = |rows: &[(i64, Option<&str>)]| {
        let instants = rows.iter().map(|row| row.1.map_or(Value::Null, |text| Value::Instant(nanos_at(text))));
        let ty = DataType::Timestamp(TimeUnit::Millisecond, Some("+02:00".into()));
        Data::ids(rows.iter().map(|row| row.0)).column("at", ty, instants)
    };
    // Months are those of UTC, where the second row is still in May.
    let kept = events(&[(1, Some("2023-06-15T12:00:00Z")), (2, Some("2024-06-01T00:30:00+02:00"))]);
    let replaced = events(&[(3, Some("2024-06-01T00:00:00Z")), (4, Some("2024-06-30T23:59:59.999Z")), (5, None)]);
    let new = events(&[(6, Some("2024-06-15T12:00:00Z")), (7, Some("2024-08-01T00:00:00Z")), (8, None)]);
    done(scene.write("events", &kept.plus(&replaced), LoadStrategy::Append).partition_by("at:month")).await;
    done(scene.write("events", &new, LoadStrategy::OverwritePartitions)).await;
    scene.expect("events", &kept.plus(&new)).await;

    scene.append("whole", &kept).await;
    scene.refuses_early(|scene| scene.write("whole", &new, LoadStrategy::OverwritePartitions), &["partition"]).await;
}
