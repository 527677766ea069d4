//! Values arrive exactly, or the write fails.

use std::sync::Arc;

use lakeql_core::ColumnType;
use lakeql_core::arrow::array::{RecordBatch, new_null_array};
use lakeql_core::arrow::datatypes::{DataType, Field, IntervalUnit, Schema, TimeUnit, UnionFields, UnionMode};

use super::*;
use crate::random::{AWKWARD_TEXTS, Generator, may_be_stored_as, step};
use crate::value::nanos_at;

pub async fn random_schemas_round_trip(scene: &Scene) {
    let types = scene.types();
    let mut generator = Generator {
        rng: scene.rng(),
        capabilities: &scene.capabilities,
        types,
        plain_field_names: scene.kit.plain_field_names,
    };
    for round in 0..scene.by_effort(30, 1) {
        // The first schema has every type, so that a sample of one misses none.
        let mut fields = if round == 0 { generator.leaves() } else { Vec::new() };
        if round == 0 && types.nested {
            fields.extend((0..Generator::NESTED_KINDS).map(|kind| generator.nested(kind, 2)));
        }
        fields.extend((0..generator.rng.usize(1..6)).map(|_| generator.field(3)));
        let fields: Vec<_> =
            fields.into_iter().enumerate().map(|(at, field)| field.with_name(generator.name(at, false))).collect();
        let mut random_rows = |first: i64| {
            let count = generator.rng.i64(12..30);
            fields.iter().fold(Data::ids(first..first + count), |data, field| {
                data.field(field.clone(), (0..count).map(|_| generator.value(field)))
            })
        };
        let (first, second) = (random_rows(0), random_rows(100));

        let table = &format!("round_{round}");
        println!("{table}: {fields:?}");
        let writer = if round % 5 == 4 { scene.staging() } else { scene.clone() };
        writer.append(table, &first).await;
        let (load, expected) = match round % 3 {
            0 => (LoadStrategy::Append, first.plus(&second)),
            1 if scene.can_merge() => (LoadStrategy::upsert(["id"]), first.plus(&second)),
            _ => (LoadStrategy::FullLoad, second.clone()),
        };
        if round % 3 != 0 {
            scene.expect(table, &first).await;
        }
        done(writer.write(table, &second, load)).await;
        scene.expect(table, &expected).await;

        let columns = scene.describe(table).await.expect("the table exists").definition.columns;
        assert_eq!(columns.len(), first.fields.len());
        for (field, column) in first.fields.iter().zip(&columns) {
            assert!(column.name.matches(field.name()), "{} stands where {:?} should", column.name, field.name());
            assert!(may_be_stored_as(field, &column.ty, &types), "{field} is stored as {}", column.ty);
        }
    }
}

pub async fn edge_values_arrive_exactly(scene: &Scene) {
    let types = scene.types();
    let wall_clock = DataType::Timestamp(TimeUnit::Microsecond, None);
    let zoned = DataType::Timestamp(TimeUnit::Microsecond, Some("+02:00".into()));
    let kept = |ty: &DataType, text: &str| nanos_at(text) - nanos_at(text).rem_euclid(step(ty, &types));
    let moments = [
        "2024-03-01T10:00:00.123456Z",
        "2024-06-01T00:30:00+02:00",
        "1969-12-31T23:59:59.999999Z",
        "1582-10-10T12:00:00Z",
        "0001-01-01T00:00:00Z",
        "9999-12-31T00:00:00Z",
        "9999-12-31T23:59:59.999999Z",
    ];
    let floats = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0, 0.0];
    let nines = 10i128.pow(38) - 1;
    let mut data = Data::ids(0..=AWKWARD_TEXTS.len() as i64)
        .texts("text", AWKWARD_TEXTS.iter().copied())
        .column("wall_clock", wall_clock.clone(), moments.map(|text| Value::Timestamp(kept(&wall_clock, text))))
        .column("instant", zoned.clone(), moments.map(|text| Value::Instant(kept(&zoned, text))))
        .column("day", DataType::Date32, [-719_162, -141_432, -1, 2_932_896].map(Value::Date))
        .column("amount", DataType::Decimal128(38, 10), [0, 300, nines, -nines].map(|n| Value::number(n, 10)))
        .column("wide", DataType::Float64, floats.into_iter().chain([f64::MAX, 5e-324, 0.1 + 0.2]))
        .column("narrow", DataType::Float32, floats.into_iter().chain([f32::MAX, 1e-45, 0.1].map(f64::from)))
        .integers("signed", [i64::MIN, i64::MAX, (1 << 53) + 1])
        .column("unsigned32", DataType::UInt32, [i64::from(u32::MAX)])
        .column("unsigned64", DataType::UInt64, [Value::number(u64::MAX.into(), 0)]);
    if types.nested {
        let texts = Value::List(AWKWARD_TEXTS.iter().copied().map(Value::from).chain([Value::Null]).collect());
        let record = DataType::Struct(vec![Field::new("a", DataType::Utf8, true)].into());
        data = data.column("texts", DataType::new_list(DataType::Utf8, true), [texts, Value::List(Vec::new())]);
        data = data.column("record", record, [Value::structure([("a", Value::Null)]), Value::Null]);
    }
    scene.append("edges", &data).await;
    scene.expect("edges", &data).await;
}

pub async fn surplus_digits_are_refused_unless_truncated(scene: &Scene) {
    let nanos = nanos_at("2024-12-31T23:59:59.999999999Z");
    for (table, zone, value) in
        [("wall_clock", None, Value::Timestamp as fn(i128) -> Value), ("zoned", Some("UTC".into()), Value::Instant)]
    {
        let ty = DataType::Timestamp(TimeUnit::Nanosecond, zone);
        let rows = |last| Data::ids([1, 2]).column("seen_at", ty.clone(), [value(0), value(last)]);
        let surplus = nanos % step(&ty, &scene.types());
        let write = || scene.write(table, &rows(nanos), LoadStrategy::Append);
        if surplus != 0 {
            refused(write(), &["seen_at", "row 2", "truncate"]).await.is(ErrorKind::Input);
            assert_eq!(scene.describe(table).await, None);
        }
        done(write().truncate_timestamps(surplus != 0)).await;
        scene.expect(table, &rows(nanos - surplus)).await;
    }
}

pub async fn types_that_no_table_holds_are_refused(scene: &Scene) {
    let member = Arc::new(Field::new("number", DataType::Int32, true));
    let mut types = vec![
        DataType::Decimal256(39, 0),
        DataType::Interval(IntervalUnit::MonthDayNano),
        DataType::Union(UnionFields::from_iter([(0, member)]), UnionMode::Sparse),
    ];
    if !scene.types().nested {
        types.push(DataType::new_list(DataType::Int64, true));
    }
    for ty in types {
        let schema = Arc::new(Schema::new(vec![Field::new("oddity", ty.clone(), true)]));
        let batch = RecordBatch::try_new(schema, vec![new_null_array(&ty, 1)]).unwrap();
        let write = |scene: &Scene| scene.write_input("odd", batch, LoadStrategy::Append);
        scene.refuses_early(write, &["oddity"]).await.is(ErrorKind::Unsupported);
    }
}

pub async fn a_value_that_does_not_fit_is_named_and_nothing_lands(scene: &Scene) {
    let price = |scale, digits: [i128; 3]| {
        let prices = digits.map(|digits| Value::number(digits, scale));
        Data::ids([7, 8, 9]).column("price", DataType::Decimal128(3 + scale as u8, scale), prices)
    };
    let old = price(2, [1, 2, 3]).column("quantity", DataType::Int32, [1, 2, 3]);
    scene.append("orders", &old).await;
    let rounds = (price(3, [1000, 2000, 1005]), "price", LoadStrategy::FullLoad);
    let wraps = (Data::ids([7, 8, 9]).integers("quantity", [1, 2, 1 << 31]), "quantity", LoadStrategy::Append);
    for (data, column, load) in [rounds, wraps] {
        refused(scene.staging().write("orders", &data, load), &[column, "row 3"]).await.is(ErrorKind::Input);
    }
    scene.expect("orders", &old).await;
}

pub async fn later_loads_take_the_types_of_the_table(scene: &Scene) {
    let row = |id, region, price: DataType, digits, scale| {
        let data =
            Data::ids([id]).texts("region", [region]).column("price", price.clone(), [Value::number(digits, scale)]);
        if !scene.types().nested {
            return data;
        }
        let pair = vec![Field::new("key", DataType::Utf8, false), Field::new("value", price, true)];
        let map = DataType::Map(Arc::new(Field::new_struct("entries", pair, false)), false);
        data.column("fees", map, [Value::Map(vec![("tax".into(), Value::number(digits, scale))])])
    };
    let first = row(1, "north", DataType::Decimal128(9, 3), 12345, 2);
    let second = row(2, "south", DataType::Decimal128(2, 1), 15, 1);
    let write = scene.write("orders", &first, LoadStrategy::Append);
    done(if scene.can_partition() { write.partition_by("region") } else { write }).await;
    scene.append("orders", &second).await;

    scene.expect("orders", &first.plus(&second)).await;
    let definition = scene.describe("orders").await.expect("the table exists").definition;
    for field in &first.fields {
        let stored = &definition.column(&field.name().into()).expect("the column exists").ty;
        assert!(may_be_stored_as(field, stored, &scene.types()), "{field} has become {stored}");
    }
}

pub async fn a_column_of_nulls_takes_the_type_of_the_table_or_text(scene: &Scene) {
    let first = Data::ids([1]).integers("known", [5]).column("unknown", DataType::Null, [Value::Null]);
    let second = Data::ids([2]).column("known", DataType::Null, [Value::Null]).texts("unknown", ["late"]);
    scene.append("sparse", &first).await;
    scene.append("sparse", &second).await;

    scene.expect("sparse", &first.plus(&second)).await;
    let columns = scene.describe("sparse").await.expect("the table exists").definition.columns;
    let types: Vec<_> = columns.into_iter().map(|column| column.ty).collect();
    assert_eq!(types, [ColumnType::Int64, ColumnType::Int64, ColumnType::Text]);
}

pub async fn a_value_after_many_nulls_survives(scene: &Scene) {
    let count = scene.by_effort(500_000, 20_000);
    let values = (1..=count).map(|row| if row == count { "late".into() } else { Value::Null });
    let data = Data::default().texts("remark", values);
    assert_eq!(scene.append("sparse", &data).await.rows, count);
    scene.expect("sparse", &data).await;
}
