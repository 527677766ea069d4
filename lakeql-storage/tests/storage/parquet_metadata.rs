//! What a table format learns of a file: its schema, its field ids and its statistics.

use std::sync::Arc;

use arrow::array::*;
use arrow::compute::{cast, sort};
use arrow::datatypes::{DataType, Field, Fields, Float64Type, Schema, TimeUnit};
use fastrand::Rng;
use lakeql_core::{Column, ColumnType, ErrorKind, Serializer};
use lakeql_storage::ParquetSerializer;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder as Reader;
use parquet::schema::parser::parse_message_type;

use crate::parquet_files::{assert_holds, batch, random_columns, serialize};

/// The field, with ids from `next` on at every depth.
fn numbered(field: &Field, next: &mut i32) -> Field {
    let mut metadata = field.metadata().clone();
    metadata.insert("PARQUET:field_id".into(), next.to_string());
    *next += 1;
    let mut all = |fields: &Fields| DataType::Struct(fields.iter().map(|field| numbered(field, next)).collect());
    let ty = match field.data_type() {
        DataType::Struct(fields) => all(fields),
        DataType::Map(entry, _) => {
            let DataType::Struct(pair) = entry.data_type() else { unreachable!() };
            DataType::Map(Field::clone(entry).with_data_type(all(pair)).into(), false)
        }
        DataType::List(item) => DataType::List(numbered(item, next).into()),
        other => other.clone(),
    };
    field.clone().with_data_type(ty).with_metadata(metadata)
}

#[tokio::test]
async fn the_schema_has_icebergs_types_and_the_ids_that_batches_lack() {
    use ColumnType::*;
    let nested = Map(Text.into(), List(Struct(vec![Column::new("u", Uuid)]).into()).into());
    let decimals = [1, 9, 10, 18, 19, 21, 22, 38].map(|digits| Decimal(digits, 1));
    let types = [nested, Time(6), Timestamp(6), ZonedTimestamp(6), Date].into_iter().chain(decimals);
    let plain: Vec<_> = types.enumerate().map(|(at, ty)| ty.to_field(&format!("c{at}"))).collect();
    let rows = batch(plain.iter().map(|field| new_null_array(field.data_type(), 3)).collect());
    let mut next = 1;
    let schema = Schema::new(plain.iter().map(|field| numbered(field, &mut next)).collect::<Fields>());

    let (file, statistics) = serialize(&ParquetSerializer::default(), schema.into(), vec![rows]).await.unwrap();
    let expected = "message schema {
        optional group c0 (MAP) = 1 { repeated group key_value {
            required binary key (STRING) = 2;
            optional group value (LIST) = 3 { repeated group list {
                optional group element = 4 { optional fixed_len_byte_array(16) u (UUID) = 5; }
            } }
        } }
        optional int64 c1 (TIME(MICROS,false)) = 6;
        optional int64 c2 (TIMESTAMP(MICROS,false)) = 7;
        optional int64 c3 (TIMESTAMP(MICROS,true)) = 8;
        optional int32 c4 (DATE) = 9;
        optional int32 c5 (DECIMAL(1,1)) = 10;
        optional int32 c6 (DECIMAL(9,1)) = 11;
        optional int64 c7 (DECIMAL(10,1)) = 12;
        optional int64 c8 (DECIMAL(18,1)) = 13;
        optional fixed_len_byte_array(9) c9 (DECIMAL(19,1)) = 14;
        optional fixed_len_byte_array(9) c10 (DECIMAL(21,1)) = 15;
        optional fixed_len_byte_array(10) c11 (DECIMAL(22,1)) = 16;
        optional fixed_len_byte_array(16) c12 (DECIMAL(38,1)) = 17;
    }";
    assert_eq!(Reader::try_new(file).unwrap().parquet_schema().root_schema(), &parse_message_type(expected).unwrap());
    let ids: Vec<_> = statistics.columns.iter().map(|column| column.field_id.unwrap()).collect();
    assert_eq!(ids, Vec::from_iter([2].into_iter().chain(5..=17)));
    assert_eq!(statistics.columns[1].path, ["c0", "key_value", "value", "element", "u"]);
    assert_eq!((statistics.columns[1].repeated, statistics.columns[2].repeated), (true, false));
}

#[tokio::test]
async fn a_files_statistics_are_those_of_all_its_row_groups() {
    for seed in 0..12 {
        let rows = batch(random_columns(&mut Rng::with_seed(seed), 3000));
        let small = ParquetSerializer::default().row_group_bytes(0);
        let (file, statistics) = serialize(&small, rows.schema(), vec![rows.clone()]).await.unwrap();
        assert_holds(&file, &rows);
        let footer = Reader::try_new(file).unwrap().metadata().clone();
        let starts = footer.row_groups().iter().map(|group| group.file_offset().unwrap() as u64);
        assert_eq!(statistics.split_offsets, Vec::from_iter(starts));
        assert!(statistics.split_offsets.len() > 2 && statistics.split_offsets[0] == 4);
        let size: i64 = footer.row_groups().iter().map(|group| group.compressed_size()).sum();
        assert_eq!(statistics.columns.iter().map(|column| column.size).sum::<u64>(), size as u64);
        for (column, found) in rows.columns().iter().zip(statistics.columns) {
            let (sorted, nulls) = (sort(column, None).unwrap(), column.null_count());
            assert_eq!((found.values, found.nulls), (3000, Some(nulls as u64)));
            assert_eq!(found.nans, column.data_type().is_floating().then_some(0));
            // Adding zero takes the sign off a zero.
            let unsigned = |bound: ArrayRef| match bound.data_type().is_floating() {
                true => {
                    let number = cast(&bound, &DataType::Float64).unwrap().as_primitive::<Float64Type>().value(0);
                    Arc::new(Float64Array::from(vec![number + 0.0]))
                }
                false => bound,
            };
            let expected = (nulls < 3000).then(|| [sorted.slice(nulls, 1), sorted.slice(2999, 1)].map(unsigned));
            assert_eq!(found.bounds.map(|(lower, upper)| [lower, upper].map(unsigned)), expected, "seed {seed}");
        }
    }
}

#[tokio::test]
async fn one_row_group_without_bounds_leaves_the_file_without() {
    let floats = |last: f64| (0..20_000).map(move |row| if row < 19_998 { 0.0 } else { last });
    let inner = batch(vec![Arc::new(Float32Array::from_iter_values(floats(f64::NAN).map(|it| it as f32)))]);
    let rows = batch(vec![
        Arc::new(Float64Array::from_iter_values(floats(f64::NAN))),
        Arc::new(StructArray::from(inner)),
        Arc::new(Float64Array::from_iter_values(floats(0.0))),
        Arc::new(Int32Array::from_iter((0..20_000).map(|row| (row == 19_999).then_some(7)))),
    ]);
    let small = ParquetSerializer::default().row_group_bytes(0);
    let columns = serialize(&small, rows.schema(), vec![rows]).await.unwrap().1.columns;
    assert!(columns[..2].iter().all(|column| column.nans == Some(2) && column.bounds.is_none()));
    let pair = |values: &dyn Array| Some((values.slice(0, 1), values.slice(1, 1)));
    assert_eq!(columns[2].bounds, pair(&Float64Array::from(vec![-0.0, 0.0])));
    assert_eq!(columns[3].bounds, pair(&Int32Array::from(vec![7, 7])));
}

#[tokio::test]
async fn a_null_in_a_required_field_is_refused_unless_a_null_struct_hides_it() {
    let numbers: ArrayRef = Arc::new(Int32Array::from(vec![Some(1), None]));
    let required = Field::new("n", DataType::Int32, false);
    let within = Field::new_struct("s", vec![required.clone()], true);
    let record = |valid: bool| {
        let fields = vec![Field::new("other", DataType::Int32, true)].into();
        Arc::new(StructArray::new(fields, vec![numbers.clone()], Some(vec![true, valid].into()))) as ArrayRef
    };
    let write = async |field: &Field, column| {
        serialize(&ParquetSerializer::default(), Schema::new(vec![field.clone()]).into(), vec![batch(vec![column])])
            .await
    };
    for (field, column) in [(&required, numbers.clone()), (&within, record(true))] {
        assert_eq!(write(field, column).await.unwrap_err().kind(), ErrorKind::Constraint);
    }
    assert_eq!(write(&within, record(false)).await.unwrap().1.columns[0].nulls, Some(1));
    assert!(write(&within, numbers.clone()).await.unwrap_err().message().contains("the file's columns"));
}

#[tokio::test]
async fn it_takes_exactly_the_types_that_it_writes() {
    use DataType::*;
    let coded = |keys: DataType| Dictionary(keys.into(), Utf8.into());
    let taken = [Int8, Decimal64(18, 2), Decimal128(38, 38), FixedSizeBinary(16), coded(Int32)];
    let refused = [Null, UInt8, Utf8View, Decimal128(5, -1), FixedSizeBinary(3), coded(Int8), Struct(Fields::empty())];
    let seconds = DataType::new_list(Timestamp(TimeUnit::Second, None), true);
    let serializer = ParquetSerializer::default();
    for ty in taken.iter().chain(&refused).chain([&seconds]) {
        let rows = batch(vec![new_null_array(ty, 2)]);
        let written = serialize(&serializer, rows.schema(), vec![rows]).await;
        assert_eq!((serializer.takes(ty), written.is_ok()), (taken.contains(ty), taken.contains(ty)), "{ty}");
    }
}
