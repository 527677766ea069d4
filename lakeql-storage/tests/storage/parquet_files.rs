//! Files are read back with the `parquet` crate's reader, which shares no encoding code with the writer.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::OffsetBuffer;
use arrow::compute::{cast, concat_batches, nullif, sort};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use bytes::Bytes;
use fastrand::Rng;
use futures::{StreamExt, TryStreamExt, stream};
use lakeql_core::adapter::FileStatistics;
use lakeql_core::{Error, Result, Serializer};
use lakeql_storage::ParquetSerializer;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder as Reader;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::basic::{Compression, Encoding, PageType};
use parquet::file::reader::{FileReader, SerializedFileReader};

pub async fn serialize(
    serializer: &ParquetSerializer,
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
) -> Result<(Bytes, FileStatistics)> {
    let mut parts: Vec<_> = serializer.serialize(schema, stream::iter(batches).map(Ok).boxed()).try_collect().await?;
    let file = parts.iter().map(|part| &part.bytes[..]).collect::<Vec<_>>().concat();
    Ok((file.into(), parts.pop().unwrap().statistics.unwrap()))
}

pub fn assert_holds(file: &Bytes, batch: &RecordBatch) {
    let read = Reader::try_new(file.clone()).unwrap().with_batch_size(1 << 16).build().unwrap();
    let read = concat_batches(&batch.schema(), &read.map(|batch| batch.unwrap()).collect::<Vec<_>>()).unwrap();
    for ((field, written), read) in batch.schema().fields().iter().zip(batch.columns()).zip(read.columns()) {
        assert!(written.to_data() == read.to_data(), "{field} differs");
    }
}

/// Both the footer and each page's own header.
fn assert_portable(file: &Bytes) {
    let allowed = [Encoding::PLAIN, Encoding::RLE_DICTIONARY];
    let file = SerializedFileReader::new(file.clone()).unwrap();
    for group in (0..file.num_row_groups()).map(|at| file.get_row_group(at).unwrap()) {
        for (at, chunk) in group.metadata().columns().iter().enumerate() {
            assert!(chunk.encodings().all(|used| used == Encoding::RLE || allowed.contains(&used)));
            for page in group.get_column_page_reader(at).unwrap().map(|page| page.unwrap()) {
                assert!(allowed.contains(&page.encoding()) && page.page_type() != PageType::DATA_PAGE_V2);
            }
        }
    }
}

/// Checks the file with and without compact encodings, and gives both, the default one first.
async fn write(batch: &RecordBatch, batch_rows: usize) -> [Reader<Bytes>; 2] {
    let rows = batch.num_rows();
    write_parts(batch, (0..rows).step_by(batch_rows).map(|at| batch.slice(at, batch_rows.min(rows - at))).collect())
        .await
}

async fn write_parts(batch: &RecordBatch, parts: Vec<RecordBatch>) -> [Reader<Bytes>; 2] {
    let (portable, _) = serialize(&ParquetSerializer::default(), batch.schema(), parts.clone()).await.unwrap();
    let compact = ParquetSerializer::default().compact_encodings(true);
    let (compact, _) = serialize(&compact, batch.schema(), parts).await.unwrap();
    assert_portable(&portable);
    [portable, compact].map(|file| {
        assert_holds(&file, batch);
        Reader::try_new(file).unwrap()
    })
}

pub fn batch(columns: Vec<ArrayRef>) -> RecordBatch {
    RecordBatch::try_from_iter(columns.into_iter().enumerate().map(|(at, array)| (format!("c{at}"), array))).unwrap()
}

/// The first row group's least and greatest value of a column, and its count of NULLs.
fn statistics(file: &Reader<Bytes>, column: usize) -> (ArrayRef, ArrayRef, u64) {
    let converter = StatisticsConverter::try_new(&format!("c{column}"), file.schema(), file.parquet_schema()).unwrap();
    let group = || file.metadata().row_groups().iter().take(1);
    let nulls = converter.row_group_null_counts(group()).unwrap().value(0);
    (converter.row_group_mins(group()).unwrap(), converter.row_group_maxes(group()).unwrap(), nulls)
}

/// Integers of up to `most_bits` bits, in one of the shapes that decide an encoding.
fn integers(rng: &mut Rng, rows: usize, most_bits: u32) -> Vec<i64> {
    let (shape, shift, run) = (rng.u8(..4), 64 - rng.u32(1..=most_bits), rng.usize(1..200));
    let pool: Vec<_> = (0..1 << rng.u8(..10)).map(|_| rng.i64(..) >> shift).collect();
    let value = |row: usize| match shape {
        0 => rng.i64(..) >> shift,
        1 => pool[rng.usize(..pool.len())],
        2 => pool[row / run % pool.len()],
        _ => (row * run) as i64 % (i64::MAX >> (64 - most_bits)),
    };
    (0..rows).map(value).collect()
}

pub fn random_columns(rng: &mut Rng, rows: usize) -> Vec<ArrayRef> {
    let mut columns: Vec<ArrayRef> = Vec::new();
    let zoned = DataType::Timestamp(TimeUnit::Nanosecond, Some("UTC".into()));
    let types = [(DataType::Int8, 8), (DataType::Int16, 16), (DataType::Int32, 32), (DataType::Date32, 32)];
    let wide = [DataType::Int64, DataType::Time64(TimeUnit::Microsecond), zoned].map(|wide| (wide, 64));
    let others = [(DataType::Boolean, 2), (DataType::Float32, 64), (DataType::Float64, 64)];
    for (data_type, bits) in types.into_iter().chain(wide).chain(others) {
        columns.push(cast(&Int64Array::from(integers(rng, rows, bits)), &data_type).unwrap());
    }
    for (precision, bits, factor) in [(1, 4, 1), (9, 30, 1), (18, 60, 1), (20, 64, 3), (38, 64, 1 << 62)] {
        let values = integers(rng, rows, bits).into_iter().map(|value| i128::from(value) * factor);
        columns
            .push(Arc::new(Decimal128Array::from_iter_values(values).with_precision_and_scale(precision, 1).unwrap()));
    }
    let prefix = "é\0".repeat(rng.usize(..12));
    let texts = integers(rng, rows, 64).into_iter().map(|value| format!("{prefix}{value}"));
    columns.push(Arc::new(StringArray::from_iter_values(texts)));
    let bytes = integers(rng, rows, 64).into_iter().map(|value| value.to_be_bytes()[..value as usize % 9].to_vec());
    columns.push(Arc::new(BinaryArray::from_iter_values(bytes)));
    let uuids = integers(rng, rows, 64).into_iter().map(|value| Some((i128::from(value) << 60).to_be_bytes()));
    columns.push(Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(uuids, 16).unwrap()));
    let with_nulls = |column: ArrayRef| {
        let share = *rng.choice(&[0.0, 0.0, 0.01, 0.5, 1.0]).unwrap();
        nullif(&column, &(0..rows).map(|_| Some(rng.f64() < share)).collect()).unwrap()
    };
    columns.into_iter().map(with_nulls).collect()
}

#[tokio::test]
async fn random_columns_come_back_with_true_statistics() {
    for seed in 0..120 {
        let mut rng = Rng::with_seed(seed);
        let rows = *rng.choice(&[1, 2, 7, 33, 128, 129, 130, 1000, 6000]).unwrap();
        let batch = batch(random_columns(&mut rng, rows));
        let [file, _] = write(&batch, rng.usize(1..=rows).max(rows / 50)).await;
        for (at, column) in batch.columns().iter().enumerate() {
            let (sorted, (min, max, nulls)) = (sort(column, None).unwrap(), statistics(&file, at));
            assert_eq!(nulls, column.null_count() as u64);
            if column.data_type().is_floating() && column.null_count() < rows {
                let number = |array: &dyn Array| cast(array, &DataType::Float64).unwrap().to_data().buffer::<f64>(0)[0];
                assert_eq!(number(&min), number(&sorted.slice(column.null_count(), 1)), "seed {seed}");
                assert_eq!(number(&max), number(&sorted.slice(rows - 1, 1)), "seed {seed}");
            } else {
                assert_eq!(&min, &sorted.slice(column.null_count().min(rows - 1), 1), "seed {seed}");
                assert_eq!(&max, &sorted.slice(rows - 1, 1), "seed {seed}");
            }
        }
    }
}

#[tokio::test]
async fn compact_batches_among_plain_ones_make_the_same_file() {
    let coded = DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Utf8));
    for seed in 0..40 {
        let mut rng = Rng::with_seed(seed);
        let whole = batch(random_columns(&mut rng, 900));
        let compact = |column: &ArrayRef| match *column.data_type() {
            DataType::Utf8 => cast(column, &coded).unwrap(),
            DataType::Decimal128(digits @ ..=18, scale) => cast(column, &DataType::Decimal64(digits, scale)).unwrap(),
            _ => column.clone(),
        };
        // Slices share a dictionary, of which each uses only some.
        let layouts = [whole.clone(), batch(whole.columns().iter().map(compact).collect())];
        let parts = (0..9).map(|part| layouts[usize::from(rng.u8(..4) > 0)].slice(part * 100, 100)).collect();
        let ([mixed, _], [plain, _]) = (write_parts(&whole, parts).await, write(&whole, 100).await);
        for at in 0..whole.num_columns() {
            assert_eq!(statistics(&mixed, at), statistics(&plain, at), "seed {seed}");
        }
    }
}

#[tokio::test]
async fn many_rows_make_several_pages_and_row_groups() {
    let [file, _] = write(&batch(random_columns(&mut Rng::with_seed(1), 200_000)), 200_000).await;
    assert!(file.metadata().num_row_groups() > 1);
}

#[tokio::test]
async fn deltas_of_every_width_and_extremes_come_back() {
    let mut rng = Rng::with_seed(2);
    let mut columns: Vec<ArrayRef> = vec![
        Arc::new(Int64Array::from_iter_values(
            (0..300).map(|row| if row % 3 == 0 { i64::MIN + row } else { i64::MAX - row }),
        )),
        Arc::new(Int32Array::from_iter_values(
            (0..300).map(|row| if row % 3 == 0 { i32::MIN + row } else { i32::MAX - row }),
        )),
    ];
    for bits in 0..64 {
        let rising = (0..300)
            .scan(0_i64, |sum, _| Some(std::mem::replace(sum, sum.wrapping_add(1 << 20 | (rng.i64(0..) >> bits)))));
        columns.push(Arc::new(Int64Array::from_iter_values(rising.collect::<Vec<_>>())));
    }
    let [_, file] = write(&batch(columns), 100).await;
    let chunks = file.metadata().row_group(0).columns();
    assert!(chunks.iter().all(|chunk| chunk.encodings().any(|used| used == Encoding::DELTA_BINARY_PACKED)));
}

/// Lists, maps and structs to `depth`, with empty ones, NULLs, and values hidden under NULLs.
fn random_nested(rng: &mut Rng, rows: usize, depth: u32) -> ArrayRef {
    let field = |name: &str, array: &dyn Array| {
        Field::new(name, array.data_type().clone(), array.null_count() > 0 || rows.is_multiple_of(2))
    };
    let nulls = rng.bool().then(|| (0..rows).map(|_| rng.u8(..4) > 0).collect());
    let offsets = OffsetBuffer::<i32>::from_lengths((0..rows).map(|_| rng.usize(..4)).collect::<Vec<_>>());
    let items = offsets[rows] as usize;
    match rng.u8(..3) {
        _ if depth == 0 => {
            let mut columns = random_columns(rng, rows);
            columns.swap_remove(rng.usize(..columns.len()))
        }
        0 => {
            let columns = vec![random_nested(rng, rows, depth - 1), random_nested(rng, rows, 0)];
            let fields = vec![field("a", &columns[0]), field("b", &columns[1])];
            Arc::new(StructArray::new(fields.into(), columns, nulls))
        }
        1 => {
            let values = random_nested(rng, items, depth - 1);
            Arc::new(ListArray::new(field("element", &values).into(), offsets, values, nulls))
        }
        _ => {
            let (keys, values) = (Int32Array::from_iter_values(0..items as i32), random_nested(rng, items, depth - 1));
            let pair = vec![field("key", &keys).with_nullable(false), field("value", &values)];
            let entries = StructArray::new(pair.into(), vec![Arc::new(keys), values], None);
            let entry = field("key_value", &entries).with_nullable(false);
            Arc::new(MapArray::new(entry.into(), offsets, entries, nulls, false))
        }
    }
}

#[tokio::test]
async fn random_nested_columns_come_back() {
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let rows = if seed == 0 { 100_000 } else { rng.usize(1..200) };
        let columns = (1..=3).map(|depth| random_nested(&mut rng, rows, depth)).collect();
        write(&batch(columns), rows / 3 + 1).await;
    }
}

#[tokio::test]
async fn columns_with_few_values_come_back_whichever_batches_have_them() {
    for seed in 0..40 {
        let mut rng = Rng::with_seed(seed);
        let sparse = |depth| {
            // Of each hundred rows, none, a few or all keep their values.
            let shares = [(); 10].map(|()| [0, 0, 3, 100][rng.usize(..4)]);
            let hidden = BooleanArray::from_iter((0..1000).map(|row| rng.u8(..100) >= shares[row / 100]));
            nullif(&random_nested(&mut rng, 1000, depth), &hidden).unwrap()
        };
        write(&batch([0, 0, 0, 1, 2].map(sparse).into()), 100).await;
    }
}

#[tokio::test]
async fn nulls_do_not_fill_a_row_group() {
    let nothing = new_null_array(&DataType::Int64, 1000);
    let one: ArrayRef = Arc::new(Int64Array::from_iter((0..1000).map(|row| (row == 7).then_some(1))));
    let part = |at| batch((0..500).map(|column| if column % 20 == at { &one } else { &nothing }.clone()).collect());
    let parts = Vec::from_iter((0..20).map(part));
    let (file, statistics) = serialize(&ParquetSerializer::default(), part(0).schema(), parts).await.unwrap();
    assert_eq!(Reader::try_new(file).unwrap().metadata().num_row_groups(), 1);
    assert!(statistics.columns.iter().all(|column| column.nulls == Some(19_999)));
}

#[tokio::test]
async fn plain_text_of_every_length_comes_back() {
    let texts = StringArray::from_iter_values((0..200).chain((0..70).rev()).map(|length| "x".repeat(length)));
    write(&batch(vec![Arc::new(texts)]), 90).await;
}

#[tokio::test]
async fn every_codec_comes_back() {
    let mut columns = random_columns(&mut Rng::with_seed(3), 20_000);
    columns.push(Arc::new(Int64Array::from_iter_values(0..20_000)));
    let batch = batch(columns);
    for (name, declared) in [
        ("zstd:3", "ZSTD"),
        ("Snappy", "SNAPPY"),
        ("gzip:1", "GZIP"),
        ("brotli", "BROTLI"),
        ("lz4_raw", "LZ4_RAW"),
        ("uncompressed", "UNCOMPRESSED"),
    ] {
        let serializer = ParquetSerializer::default().codec(name.parse().unwrap());
        let (file, _) = serialize(&serializer, batch.schema(), vec![batch.clone()]).await.unwrap();
        assert_holds(&file, &batch);
        let found = Reader::try_new(file).unwrap().metadata().row_group(0).column(0).compression();
        assert_eq!(format!("{found:?}").split('(').next(), Some(declared));
    }
    for name in ["", "lz4", "zstd:", "zstd:0", "zstd:23", "gzip:-1", "snappy:1"] {
        assert!(name.parse::<lakeql_storage::Codec>().is_err(), "{name}");
    }
}

#[tokio::test]
async fn a_dictionary_is_used_only_where_values_repeat() {
    let numbers = |modulus: i64| Int64Array::from_iter_values((0..10_000).map(|row| row * row * 7919 % modulus));
    let texts = |modulus| cast(&numbers(modulus), &DataType::Utf8).unwrap();
    let [file, _] =
        write(&batch(vec![Arc::new(numbers(97)), Arc::new(numbers(i64::MAX)), texts(97), texts(i64::MAX)]), 999).await;
    let chunks = file.metadata().row_group(0).columns();
    let dictionaries: Vec<_> = chunks.iter().map(|chunk| chunk.dictionary_page_offset().is_some()).collect();
    assert_eq!(dictionaries, [true, false, true, false]);
    assert!(chunks.iter().all(|chunk| matches!(chunk.compression(), Compression::ZSTD(_))));
}

#[tokio::test]
async fn statistics_never_hide_a_value() {
    let long = ["a".repeat(100), format!("{}{}", "z".repeat(63), "é".repeat(50))];
    let [file, _] = write(
        &batch(vec![
            Arc::new(Float64Array::from(vec![1.0, f64::NAN])),
            Arc::new(Float32Array::from(vec![0.0, -0.0])),
            Arc::new(StringArray::from(long.to_vec())),
            Arc::new(BinaryArray::from(vec![&[0][..], &[0xFF; 2000]])),
        ]),
        2,
    )
    .await;
    assert!(statistics(&file, 0).1.is_null(0) && statistics(&file, 3).1.is_null(0));
    let (min, max, _) = statistics(&file, 1);
    assert_eq!([min, max].map(|bound| bound.to_data().buffer::<u32>(0)[0]), [(-0.0_f32).to_bits(), 0]);
    let (min, max, _) = statistics(&file, 2);
    let (min, max) = (min.as_string::<i32>().value(0), max.as_string::<i32>().value(0));
    assert!(min < long[0].as_str() && long[1].as_str() < max && max.len() <= 64);
    let cut = file.metadata().row_group(0).column(2).statistics().unwrap();
    assert!(!cut.min_is_exact() && !cut.max_is_exact());
}

#[tokio::test]
async fn no_rows_make_a_valid_file_and_an_input_error_is_passed_on() {
    let schema = Arc::new(Schema::new(vec![Field::new("c0", DataType::Int32, true)]));
    assert_eq!(write(&RecordBatch::new_empty(schema.clone()), 1).await[0].metadata().num_row_groups(), 0);
    let failing = ParquetSerializer::default().serialize(schema, stream::iter([Err(Error::input("bad row"))]).boxed());
    assert_eq!(failing.try_collect::<Vec<_>>().await.unwrap_err().message(), "bad row");
}
