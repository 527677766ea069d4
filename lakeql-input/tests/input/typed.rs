use std::sync::Arc;

use arrow::array::{ArrayRef, DictionaryArray, Int32Array, ListArray};
use arrow::datatypes::{DataType, Int32Type};
use arrow::ipc::writer::{FileWriter, StreamWriter};
use lakeql_core::ColumnType;
use parquet::arrow::ArrowWriter;
use parquet::data_type::{FixedLenByteArrayType, Int96, Int96Type};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;

use crate::*;

pub fn sample(rows: i32) -> RecordBatch {
    let names = DictionaryArray::<Int32Type>::from_iter((0..rows).map(|row| ["a", "b"].get(row as usize % 3).copied()));
    let lists = ListArray::from_iter_primitive::<Int32Type, _, _>((0..rows).map(|row| Some([Some(row), None])));
    let columns: [ArrayRef; 3] = [Arc::new(Int32Array::from_iter_values(0..rows)), Arc::new(names), Arc::new(lists)];
    RecordBatch::try_from_iter(["id", "name", "list"].into_iter().zip(columns)).unwrap()
}

pub fn parquet(batch: &RecordBatch) -> Vec<u8> {
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(40_000)).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap()
}

pub fn encodings(batch: &RecordBatch) -> [Vec<u8>; 3] {
    let mut file = FileWriter::try_new(Vec::new(), batch.schema_ref()).unwrap();
    let mut stream = StreamWriter::try_new(Vec::new(), batch.schema_ref()).unwrap();
    file.write(batch).and(stream.write(batch)).unwrap();
    [parquet(batch), file.into_inner().unwrap(), stream.into_inner().unwrap()]
}

#[test]
fn parquet_and_arrow_are_told_by_their_bytes_and_read_in_order() {
    let (folder, batch) = (Folder::new(), sample(50_000));
    let expected = rows(&batch);
    for bytes in encodings(&batch) {
        for bytes in [zstd::encode_all(&bytes[..], 1).unwrap(), bytes] {
            assert!(rows(&read(folder.file("data.csv", bytes), &[]).unwrap()) == expected);
        }
    }
}

#[test]
fn a_parquet_dictionary_stays_for_a_write_and_is_plain_for_a_caller() {
    let (folder, batch) = (Folder::new(), sample(1000));
    let file = || folder.file("a.parquet", parquet(&batch));
    let (kept, plain) = (read(file(), &[]).unwrap(), run(async { file().read().await?.into_batch().await }).unwrap());
    assert_eq!((kept["name"].data_type(), plain["name"].data_type()), (batch["name"].data_type(), &DataType::Utf8));
    assert_eq!(rows(&kept), rows(&plain));
}

#[test]
fn a_named_type_converts_a_typed_column_exactly() {
    let as_type = |ty| load_with("a.parquet", parquet(&sample(200)), "", |files| files.column_type("ID", ty));
    assert!(as_type(ColumnType::Int64).starts_with("id bigint; name varchar"));
    assert_has(&as_type(ColumnType::Int8), &["a.parquet", "column id, row 129"]);
}

#[test]
fn int96_timestamps_neither_wrap_nor_lose_digits() {
    let load_days = |values: &[(u32, u32)]| {
        let schema = parquet::schema::parser::parse_message_type("message m { required int96 at; }").unwrap();
        let mut writer = SerializedFileWriter::new(Vec::new(), Arc::new(schema), Default::default()).unwrap();
        let mut group = writer.next_row_group().unwrap();
        let mut column = group.next_column().unwrap().unwrap();
        let values = Vec::from_iter(values.iter().map(|&(day, nanos)| Int96::from(vec![nanos, 0, day])));
        column.typed::<Int96Type>().write_batch(&values, None, None).unwrap();
        column.close().unwrap();
        group.close().unwrap();
        load("a.parquet", writer.into_inner().unwrap())
    };
    let (epoch, far) = (2_440_588, 5_373_484);
    assert_eq!(load_days(&[(far, 1000)]), "at timestamp(6)\n9999-12-31T00:00:00.000001");
    assert_eq!(load_days(&[(epoch, 1)]), "at timestamp(9)\n1970-01-01T00:00:00.000000001");
    assert_has(&load_days(&[(far, 0), (epoch, 1)]), &["a.parquet", "no one type holds"]);
}

#[test]
fn timestamps_and_uuids_keep_their_types_in_the_lists_of_older_writers() {
    let schema = "message m { repeated int96 bare; \
        required group old (LIST) { repeated group array { required fixed_len_byte_array(16) id (UUID); } } }";
    let schema = Arc::new(parquet::schema::parser::parse_message_type(schema).unwrap());
    let mut writer = SerializedFileWriter::new(Vec::new(), schema, Default::default()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<Int96Type>().write_batch(&[Int96::from(vec![0, 0, 5_373_484])], Some(&[1]), Some(&[0])).unwrap();
    column.close().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<FixedLenByteArrayType>().write_batch(&[vec![0xAB; 16].into()], Some(&[1]), Some(&[0])).unwrap();
    column.close().unwrap();
    group.close().unwrap();
    let expected = format!(
        "bare array(timestamp(6)); old array(row(id uuid))\n[9999-12-31T00:00:00]|[{{id: {}}}]",
        "ab".repeat(16)
    );
    assert_eq!(load("a.parquet", writer.into_inner().unwrap()), expected);
}

#[test]
fn a_damaged_file_gives_rows_or_an_error_that_names_it() {
    let folder = Folder::new();
    for (name, bytes) in ["a.parquet", "a.arrow", "a.arrows"].into_iter().zip(encodings(&sample(20))) {
        let outcome = |bytes: &[u8]| run(async { folder.file(name, bytes).read().await?.into_batch().await });
        assert_has(outcome(&bytes[..bytes.len() - 20]).unwrap_err().message(), &[name]);
        for at in (0..bytes.len()).step_by(3) {
            let mut damaged = bytes.clone();
            damaged[at] ^= 0x7F;
            if let Err(error) = outcome(&damaged) {
                assert_has(error.message(), &[name]);
            }
        }
    }
}

#[test]
fn an_arrow_stream_that_is_cut_between_batches_is_refused() {
    let batch = sample(3);
    let mut stream = StreamWriter::try_new(Vec::new(), batch.schema_ref()).unwrap();
    for _ in 0..3 {
        let cut = stream.get_ref();
        for bytes in [cut.clone(), zstd::encode_all(&cut[..], 1).unwrap()] {
            assert_has(&load("a.arrows", bytes), &["a.arrows", "no end marker"]);
        }
        stream.write(&batch).unwrap();
    }
    assert_eq!(load("a.arrows", stream.into_inner().unwrap()).lines().count(), 1 + 9);
}

#[test]
fn a_page_that_fails_its_checksum_is_refused() {
    // One uncompressed value, saved by pyarrow with `write_page_checksum`.
    let mut bytes = include_bytes!("checksummed.parquet").to_vec();
    assert_eq!(load("a.parquet", &bytes), "word varchar\nwhole");
    let at = bytes.windows(5).position(|word| word == b"whole").unwrap();
    bytes[at + 2] = b'a';
    assert_has(&load("a.parquet", &bytes), &["a.parquet", "checksum"]);
}
