use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::cast as arrow_cast;
use arrow::datatypes::{DataType, Field, Int8Type, Int16Type, Int64Type, TimeUnit, i256};
use arrow::util::display::{ArrayFormatter, FormatOptions};

use super::*;
use crate::ColumnType::*;
use crate::ErrorKind;

fn run(array: impl Array + 'static, to: &ColumnType, truncate: bool) -> Result<ArrayRef> {
    let array = make_array(array.into_data());
    let field = Field::new("c", array.data_type().clone(), true);
    let cast = Caster::new(&field, &Column::new("c", to.clone()), truncate)?.cast(&array, 1)?;
    cast.to_data().validate_full().unwrap();
    assert_eq!(cast.data_type(), &to.to_arrow());
    Ok(cast)
}

fn shown(array: &dyn Array) -> String {
    let formatter = ArrayFormatter::try_new(array, &FormatOptions::new().with_null("NULL")).unwrap();
    (0..array.len()).map(|row| formatter.value(row).to_string()).collect::<Vec<_>>().join(" | ")
}

#[track_caller]
fn gives(array: impl Array + 'static, to: ColumnType, expected: &str) {
    assert_eq!(shown(&run(array, &to, false).unwrap()), expected);
}

#[track_caller]
fn fails(array: impl Array + 'static, to: ColumnType, expected: &str) {
    let error = run(array, &to, false).unwrap_err();
    assert!(error.message().contains(expected), "{error}");
}

fn texts(values: &[&str]) -> StringArray {
    StringArray::from(values.to_vec())
}

fn ints(values: &[i64]) -> ArrayRef {
    Arc::new(Int64Array::from(values.to_vec()))
}

fn decimals(values: &[i128], precision: u8, scale: i8) -> Decimal128Array {
    Decimal128Array::from(values.to_vec()).with_precision_and_scale(precision, scale).unwrap()
}

fn valid(rows: &[bool]) -> Option<NullBuffer> {
    Some(rows.to_vec().into())
}

fn list(lengths: &[usize], items: ArrayRef, nulls: Option<NullBuffer>) -> ListArray {
    let field = Arc::new(Field::new("item", items.data_type().clone(), true));
    ListArray::new(field, OffsetBuffer::from_lengths(lengths.to_vec()), items, nulls)
}

fn record(fields: &[(&str, ArrayRef)], nulls: Option<NullBuffer>) -> StructArray {
    let names: Vec<_> = fields.iter().map(|(name, array)| Field::new(*name, array.data_type().clone(), true)).collect();
    StructArray::new(names.into(), fields.iter().map(|(_, array)| array.clone()).collect(), nulls)
}

fn map(lengths: &[usize], keys: ArrayRef, values: ArrayRef) -> MapArray {
    let pair =
        vec![Field::new("k", keys.data_type().clone(), false), Field::new("v", values.data_type().clone(), true)];
    let entries = StructArray::new(pair.into(), vec![keys, values], None);
    let field = Arc::new(Field::new("entries", entries.data_type().clone(), false));
    MapArray::new(field, OffsetBuffer::from_lengths(lengths.to_vec()), entries, None, false)
}

#[test]
fn unsigned_integers_keep_their_largest_values() {
    gives(UInt8Array::from(vec![u8::MAX]), Int16, "255");
    gives(UInt32Array::from(vec![Some(u32::MAX), None]), Int64, "4294967295 | NULL");
    gives(UInt64Array::from(vec![u64::MAX]), Decimal(20, 0), "18446744073709551615");
    fails(UInt32Array::from(vec![1, u32::MAX]), Int32, r#"column c, row 2: "4294967295" is outside the range"#);
    fails(UInt64Array::from(vec![u64::MAX]), Int64, "outside the range of bigint");
}

#[test]
fn numbers_change_type_only_where_they_come_back() {
    gives(ints(&[-128, 127]), Int8, "-128 | 127");
    fails(ints(&[128]), Int8, "outside");
    gives(ints(&[1 << 60]), Float64, "1.152921504606847e18");
    fails(ints(&[(1 << 53) + 1]), Float64, "more digits");
    fails(ints(&[i64::MAX]), Float64, "more digits");
    fails(ints(&[(1 << 24) + 1]), Float32, "more digits");
    gives(Float64Array::from(vec![3.0, -1e18]), Int64, "3 | -1000000000000000000");
    for bad in [1.5, f64::NAN, f64::INFINITY, 2f64.powi(63), 1e-300] {
        fails(Float64Array::from(vec![1.0, bad]), Int64, "row 2");
    }
    gives(Float64Array::from(vec![0.5, -0.0, f64::NAN, f64::INFINITY]), Float32, "0.5 | -0.0 | NaN | inf");
    fails(Float64Array::from(vec![0.1]), Float32, "more digits");
    gives(Float64Array::from(vec![19.99, 3e-8]), Decimal(12, 8), "19.99000000 | 0.00000003");
    gives(Float32Array::from(vec![19.99]), Decimal(4, 2), "19.99");
    fails(Float64Array::from(vec![0.1 + 0.2]), Decimal(9, 2), "more digits");
    gives(arrow_cast(&Float32Array::from(vec![1.5]), &DataType::Float16).unwrap(), Float32, "1.5");
    gives(decimals(&[1999, -1, 0], 9, 2), Float64, "19.99 | -0.01 | 0.0");
    gives(decimals(&[-1], 9, 2), Float32, "-0.01");
    fails(decimals(&[1_000_000_000_000_000_001], 20, 18), Float64, "more digits");
}

#[test]
fn decimals_are_rescaled_and_checked() {
    gives(decimals(&[15, 0], 2, 1), Decimal(5, 2), "1.50 | 0.00");
    gives(decimals(&[1500], 9, 3), Decimal(2, 1), "1.5");
    gives(decimals(&[12], 2, -3), Decimal(5, 0), "12000");
    gives(decimals(&[700], 3, 2), Int32, "7");
    fails(decimals(&[1005], 9, 3), Decimal(5, 2), r#""1.005" has more digits than decimal(5,2) holds"#);
    // Arrow does not hold an array to the precision that it declares.
    fails(decimals(&[999, -1000], 3, 0), Decimal(3, 0), "row 2");
    fails(decimals(&[10_i128.pow(37)], 38, 0), Decimal(38, 10), "outside");
    let most = 10_i128.pow(38) - 1;
    gives(decimals(&[most, -most], 38, 0), Decimal(38, 0), &format!("{most} | -{most}"));
    gives(Decimal32Array::from(vec![125]).with_precision_and_scale(5, 2).unwrap(), Decimal(9, 3), "1.250");
    gives(Decimal256Array::from(vec![i256::from(125)]).with_precision_and_scale(5, 2).unwrap(), Decimal(5, 2), "1.25");
}

#[test]
fn time_units_convert_and_lost_digits_are_refused() {
    gives(TimestampSecondArray::from(vec![-1]), Timestamp(6), "1969-12-31T23:59:59");
    gives(TimestampNanosecondArray::from(vec![1_000]), Timestamp(6), "1970-01-01T00:00:00.000001");
    fails(TimestampNanosecondArray::from(vec![0, 1]), Timestamp(6), "row 2");
    fails(TimestampMicrosecondArray::from(vec![1]), Timestamp(3), "truncate_timestamps");
    fails(TimestampMillisecondArray::from(vec![1]), Timestamp(0), "truncate_timestamps");
    gives(Time32SecondArray::from(vec![86_399]), Time(6), "23:59:59");
    fails(Time32SecondArray::from(vec![86_400]), Time(6), "outside");
    gives(Date64Array::from(vec![-86_400_000]), Date, "1969-12-31");
    fails(Date64Array::from(vec![1]), Date, "time of day");
    gives(Date32Array::from(vec![1]), Timestamp(3), "1970-01-02T00:00:00");
}

#[test]
fn truncation_drops_digits_toward_the_past() {
    let cast = run(TimestampNanosecondArray::from(vec![-1, 1_999_999]), &Timestamp(3), true).unwrap();
    assert_eq!(shown(&cast), "1969-12-31T23:59:59.999 | 1970-01-01T00:00:00.001");
    let cast = run(texts(&["9999-12-31 23:59:59.999999999"]), &Timestamp(6), true).unwrap();
    assert_eq!(shown(&cast), "9999-12-31T23:59:59.999999");
    assert!(run(TimestampSecondArray::from(vec![1]), &Date, true).is_err());
}

#[test]
fn only_the_years_1_to_9999_pass() {
    gives(Date32Array::from(vec![-719_162, 2_932_896]), Date, "0001-01-01 | 9999-12-31");
    for day in [-719_163, 2_932_897, i32::MAX] {
        fails(Date32Array::from(vec![day]), Date, "the years 1 to 9999");
    }
    fails(TimestampMicrosecondArray::from(vec![i64::MIN]), Timestamp(6), "-9223372036854775808");
    fails(TimestampSecondArray::from(vec![i64::MAX]), Timestamp(6), "outside");
    fails(texts(&["+10000-01-01"]), Date, "the years 1 to 9999");
    fails(texts(&["2300-01-01"]), Timestamp(9), "the years 1678 to 2261");
}

#[test]
fn instants_keep_their_moment_and_no_zone_is_invented() {
    let tokyo = || TimestampSecondArray::from(vec![0]).with_timezone("Asia/Tokyo");
    gives(tokyo(), ZonedTimestamp(6), "1970-01-01T00:00:00Z");
    gives(tokyo(), Timestamp(3), "1970-01-01T00:00:00");
    gives(texts(&["2024-06-01T00:30+02:00"]), ZonedTimestamp(3), "2024-05-31T22:30:00Z");
    fails(TimestampSecondArray::from(vec![0]), ZonedTimestamp(6), "which zone");
    fails(texts(&["2024-06-01T00:30"]), ZonedTimestamp(6), "no offset or zone");
    fails(tokyo(), Date, "in the table");
}

#[test]
fn text_is_parsed_and_held_to_its_length() {
    gives(texts(&["1.5"]), Decimal(5, 2), "1.50");
    fails(texts(&["1", "lots"]), Int32, r#"column c, row 2: "lots" is not a valid integer"#);
    fails(texts(&["10:00:00.1234"]), Time(3), "more digits");
    gives(texts(&["é😀", ""]), Varchar(2), "é😀 | ");
    fails(texts(&["ab", "ab "]), Char(2), "row 2");
    assert_eq!(run(ints(&[1]), &Text, false).unwrap_err().kind(), ErrorKind::Schema);
    fails(texts(&["{}"]), Other("json".into()), "cannot write");
}

#[test]
fn times_and_uuids_have_one_text() {
    gives(Time32MillisecondArray::from(vec![0, 1_500]), Text, "00:00:00 | 00:00:01.500");
    gives(Time64NanosecondArray::from(vec![0, 1_500_000_000, 1]), Text, "00:00:00 | 00:00:01.500 | 00:00:00.000000001");
    let uuids = run(texts(&["550E8400E29B41D4A716446655440000"]), &Uuid, false).unwrap();
    let as_text = Caster::new(&Uuid.to_field("c"), &Column::new("c", Text), false).unwrap().cast(&uuids, 1);
    assert_eq!(shown(&as_text.unwrap()), "550e8400-e29b-41d4-a716-446655440000");
    gives(uuids, Binary, "550e8400e29b41d4a716446655440000");
    gives(BinaryArray::from(vec![Some(&[1; 16][..]), None]), Uuid, "01010101010101010101010101010101 | NULL");
    fails(BinaryArray::from(vec![&[1; 15][..]]), Uuid, "not a valid uuid");
}

#[test]
fn every_layout_gives_the_same_values() {
    let plain = StringArray::from(vec![Some("skipped"), Some("a text beyond twelve bytes"), None, Some("b")]);
    let dictionary = |values| DataType::Dictionary(Box::new(DataType::UInt8), Box::new(values));
    for layout in [DataType::LargeUtf8, DataType::Utf8View, dictionary(DataType::LargeUtf8)] {
        gives(arrow_cast(&plain, &layout).unwrap().slice(1, 3), Text, "a text beyond twelve bytes | NULL | b");
    }
    for layout in [DataType::LargeBinary, DataType::BinaryView] {
        gives(arrow_cast(&plain, &layout).unwrap().slice(2, 2), Binary, "NULL | 62");
    }
    let runs = RunArray::<Int16Type>::try_new(&vec![2, 3, 6].into(), &Int64Array::from(vec![Some(1), None, Some(3)]));
    gives(runs.unwrap().slice(1, 4), Int32, "1 | NULL | 3 | 3");
    gives(NullArray::new(2), List(Box::new(Date)), "NULL | NULL");

    let lists = list(&[2, 2, 2], ints(&[1, 2, 3, 4, 5, 6]), valid(&[true, false, true]));
    let item = Arc::new(Field::new("item", DataType::Int64, true));
    let layouts = [DataType::LargeList, DataType::ListView, DataType::LargeListView].map(|layout| layout(item.clone()));
    for layout in layouts.into_iter().chain([DataType::FixedSizeList(item, 2)]) {
        let lists = arrow_cast(&lists, &layout).unwrap();
        gives(lists.clone(), List(Box::new(Int8)), "[1, 2] | NULL | [5, 6]");
        gives(lists.slice(1, 2), List(Box::new(Int8)), "NULL | [5, 6]");
    }
}

#[test]
fn struct_fields_match_by_name_at_every_depth() {
    let wanted = || List(Box::new(Struct(["a", "b", "c"].map(|name| Column::new(name, Int8)).to_vec())));
    let rows = |fields: &[_]| list(&[0, 1], Arc::new(record(fields, None)), None);
    gives(rows(&[("B", ints(&[2])), ("a", ints(&[1]))]), wanted(), "[] | [{a: 1, b: 2, c: NULL}]");
    fails(rows(&[("B", ints(&[200]))]), wanted(), "column c[].b, row 2");
    fails(rows(&[("d", ints(&[1]))]), wanted(), "the field c[].d");
    fails(rows(&[("a", ints(&[1])), ("A", ints(&[1]))]), wanted(), "one column");
}

#[test]
fn values_that_no_row_holds_are_never_refused() {
    let hidden = Int64Array::new(vec![1000, 1].into(), valid(&[false, true]));
    gives(hidden, Int8, "NULL | 1");
    gives(DictionaryArray::<Int8Type>::new(vec![1].into(), ints(&[1000, 1])), Int8, "1");
    gives(
        list(&[1, 1, 1, 1], ints(&[1000, 1, 1000, 2]), valid(&[true, true, false, true])).slice(1, 3),
        List(Box::new(Int8)),
        "[1] | NULL | [2]",
    );
    let inner = record(&[("x", Arc::new(list(&[1, 1], ints(&[1000, 1]), None)))], None);
    let wanted = Struct(vec![Column::new("s", Struct(vec![Column::new("x", List(Box::new(Int8)))]))]);
    gives(record(&[("s", Arc::new(inner))], valid(&[false, true])), wanted, "NULL | {s: {x: [1]}}");
    let twice = map(&[2, 1], ints(&[1, 1, 1]), ints(&[1, 2, 3]));
    gives(twice.slice(1, 1), Map(Box::new(Int8), Box::new(Int8)), "{1: 3}");
}

#[test]
fn map_keys_are_distinct_after_their_cast() {
    let to = |key| Map(Box::new(key), Box::new(Decimal(9, 3)));
    let keyed = |keys: &[&str]| map(&[1, 2], Arc::new(texts(keys)), ints(&[1, 2, 3]));
    gives(keyed(&["1", "1", "01"]), to(Text), "{1: 1.000} | {1: 2.000, 01: 3.000}");
    fails(keyed(&["1", "1", "1.0"]), to(Int32), r#"row 2: a map has the key "1" twice"#);
    fails(keyed(&["1", "0", "-0"]), to(Float64), "twice");
    fails(keyed(&["1", "2", "x"]), to(Int32), "column c[key], row 2");
}

#[test]
fn values_that_already_fit_are_not_copied() {
    let fitting: [(ArrayRef, ColumnType); 5] = [
        (ints(&[1]), Int64),
        (Arc::new(decimals(&[1], 5, 2)), Decimal(9, 2)),
        (Arc::new(texts(&["a"])), Varchar(3)),
        (Arc::new(Date32Array::from(vec![1])), Date),
        (Arc::new(TimestampMicrosecondArray::from(vec![1000]).with_timezone("+02:00")), ZonedTimestamp(3)),
    ];
    for (array, to) in fitting {
        let cast = run(array.clone(), &to, false).unwrap();
        assert_eq!(cast.to_data().buffers()[0].as_ptr(), array.to_data().buffers()[0].as_ptr(), "{to}");
    }
}

#[test]
fn relabelling_renames_at_every_depth() {
    let at = || Arc::new(arrow_cast(&ints(&[7]), &DataType::Timestamp(TimeUnit::Microsecond, None)).unwrap());
    let values = Arc::new(list(&[1], Arc::new(record(&[("old", at())], None)), None));
    let batch = RecordBatch::try_from_iter([("m", Arc::new(map(&[1], ints(&[1]), values)) as ArrayRef)]).unwrap();
    let inner = Struct(vec![Column::new("new", Timestamp(6))]);
    let schema = Column::to_arrow_schema(&[Column::new("n", Map(Box::new(Int64), Box::new(List(Box::new(inner)))))]);
    let relabelled =
        RecordBatch::try_new(schema.clone(), relabel_all(batch.columns(), schema.fields()).unwrap()).unwrap();
    assert_eq!(shown(relabelled.column(0)), "{1: [{new: 1970-01-01T00:00:00.000007}]}");
    assert_eq!(relabelled.column(0).as_map().keys().as_primitive::<Int64Type>().values(), &[1]);
}
