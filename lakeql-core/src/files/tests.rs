use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use arrow::array::*;
use arrow::datatypes::Int64Type;
use async_trait::async_trait;
use bytes::Bytes;

use super::*;
use crate::ErrorKind;
use crate::adapter::{FileFormat, Serialized, partition_text};
use crate::mock::{MockSerializer, MockStorageOps};

const SMALL: Limits = Limits { file_bytes: u64::MAX, round_bytes: 64 << 10, waiting_bytes: 64 << 10, partitions: 400 };

#[derive(Default)]
struct Bucket {
    objects: Mutex<BTreeMap<StorageKey, Vec<u8>>>,
    open: AtomicUsize,
    most_open: AtomicUsize,
}

struct BucketUpload(Arc<Bucket>, StorageKey, Vec<u8>);

#[async_trait]
impl Upload for BucketUpload {
    async fn write(&mut self, bytes: Bytes) -> Result<()> {
        self.2.extend(bytes);
        if self.1.as_str().contains("p=full/") { Err(Error::storage("the disk is full")) } else { Ok(()) }
    }

    async fn finish(self: Box<Self>) -> Result<()> {
        self.0.objects.lock().unwrap().insert(self.1.clone(), self.2.clone());
        self.abort().await
    }

    async fn abort(self: Box<Self>) -> Result<()> {
        self.0.open.fetch_sub(1, SeqCst);
        Ok(())
    }
}

/// A writer whose files are their one column's integers, end to end.
fn store(bucket: &Arc<Bucket>) -> FileWriter {
    let (mut storage, mut serializer) = (MockStorageOps::new(), MockSerializer::new());
    let (uploads, deletes) = (bucket.clone(), bucket.clone());
    storage.expect_upload().returning(move |key| {
        uploads.most_open.fetch_max(uploads.open.fetch_add(1, SeqCst) + 1, SeqCst);
        Ok(Box::new(BucketUpload(uploads.clone(), key.clone(), Vec::new())))
    });
    storage.expect_delete().returning(move |keys| {
        deletes.objects.lock().unwrap().retain(|key, _| !keys.contains(key));
        Ok(())
    });
    serializer.expect_format().return_const(FileFormat { name: "INTS", extension: "ints" });
    serializer.expect_serialize().returning(|schema, batches| {
        assert_eq!(schema.fields().len(), 1);
        let ints = |batch: RecordBatch| batch.column(0).as_primitive::<Int64Type>().values().inner().to_vec().into();
        batches.map_ok(ints).map_ok(|bytes: Bytes| Serialized::from(bytes)).boxed()
    });
    FileWriter::new(Arc::new(storage), Arc::new(serializer), StorageKey::parse("t").unwrap(), "load".into())
}

/// Writes row numbers, partitioned by `keys`, and gives each file with its row numbers.
async fn load(limits: Limits, keys: &[(&str, ArrayRef)], end: Option<Error>) -> Result<Vec<(DataFile, Vec<i64>)>> {
    let rows = keys.first().map_or(20_000, |(_, array)| array.len());
    let numbers: ArrayRef = Arc::new(Int64Array::from_iter_values(0..rows as i64));
    let batch = RecordBatch::try_from_iter(keys.iter().cloned().chain([("n", numbers)])).unwrap();
    let batches: Vec<_> = (0..rows).step_by(1100).map(|at| Ok(batch.slice(at, 1100.min(rows - at)))).collect();
    let batches = stream::iter(batches.into_iter().chain(end.map(Err))).boxed();
    let (bucket, progress) = (Arc::default(), Progress::default());
    let writer =
        FileWriter { limits, ..store(&bucket) }.partition_columns((0..keys.len()).collect()).progress(progress.clone());
    let files = writer.write(batch.schema(), batches).await;

    let objects = bucket.objects.lock().unwrap();
    assert_eq!(bucket.open.load(SeqCst), 0);
    assert!(bucket.most_open.load(SeqCst) <= 12);
    assert_eq!(objects.len(), files.as_ref().map_or(0, Vec::len));
    let read = |file: DataFile| {
        let bytes = &objects[&file.key];
        assert_eq!((file.size, file.rows), (bytes.len() as u64, bytes.len() as u64 / 8));
        (file, bytes.as_chunks().0.iter().copied().map(i64::from_ne_bytes).collect::<Vec<_>>())
    };
    let files: Vec<_> = files?.into_iter().map(read).collect();
    let mut all: Vec<_> = files.iter().flat_map(|(_, numbers)| numbers.clone()).collect();
    all.sort_unstable();
    assert!(all.into_iter().eq(0..rows as i64));
    assert_eq!(progress.bytes(), rows as u64 * 8);
    Ok(files)
}

/// The most files that any partition got.
async fn load_by(key: impl Fn(i64) -> i64, rows: i64) -> usize {
    let keys = Arc::new(Int64Array::from_iter_values((0..rows).map(&key)));
    let mut counts = BTreeMap::<_, usize>::new();
    for (file, numbers) in load(SMALL, &[("p", keys)], None).await.unwrap() {
        let value = key(numbers[0]);
        assert!(numbers.iter().all(|&number| key(number) == value));
        assert!(file.key.as_str().starts_with(&format!("t/p={value}/load")), "{}", file.key);
        assert_eq!(spelled(&file), [Some(value.to_string())]);
        *counts.entry(value).or_default() += 1;
    }
    counts.into_values().max().unwrap_or(0)
}

fn spelled(file: &DataFile) -> Vec<Option<String>> {
    file.partition.iter().map(|value| partition_text(value, "%F %T%.f").unwrap()).collect()
}

fn texts(values: &[Option<&str>]) -> ArrayRef {
    Arc::new(StringArray::from(values.to_vec()))
}

#[tokio::test]
async fn a_partition_gets_one_or_two_files_in_any_order_of_rows() {
    assert_eq!(load_by(|row| row * 7919 % 365, 20_000).await, 1);
    assert_eq!(load_by(|row| row % 7, 20_000).await, 1);
    assert_eq!(load_by(|row| row % 2, 20_000).await, 1);
    assert_eq!(load_by(|row| row / 700, 20_000).await, 1);
    assert_eq!(load_by(|row| row / 500 % 20, 40_000).await, 2);
    assert_eq!(load_by(|row| row, 0).await, 0);
}

#[tokio::test]
async fn a_full_file_is_followed_by_another() {
    let files = load(Limits { file_bytes: 30_000, ..SMALL }, &[], None).await.unwrap();
    assert!(files.len() > 2 && files.iter().all(|(file, _)| file.size < 60_000));
}

#[tokio::test]
async fn folders_are_escaped_as_hive_escapes_them() {
    let cases = [
        (Some("a/b"), "a%2Fb"),
        (Some("a b+é}"), "a b+é}"),
        (Some("5%=?#"), "5%25%3D%3F%23"),
        (Some(".."), ".."),
        (Some("a\n\0\u{7f}"), "a%0A%00%7F"),
        (None, "__HIVE_DEFAULT_PARTITION__"),
    ];
    for (file, numbers) in load(SMALL, &[("A:b", texts(&cases.map(|case| case.0)))], None).await.unwrap() {
        let (value, folder) = cases[numbers[0] as usize];
        assert!(file.key.as_str().starts_with(&format!("t/a%3Ab={folder}/load-")), "{}", file.key);
        assert_eq!(spelled(&file), [value.map(String::from)]);
    }
}

#[tokio::test]
async fn typed_values_are_spelled_as_engines_parse_them() {
    let keys: [(&str, ArrayRef); 6] = [
        ("b", Arc::new(BooleanArray::from(vec![true]))),
        ("d", Arc::new(Date32Array::from(vec![-719_162]))),
        ("f", Arc::new(Float64Array::from(vec![f64::NEG_INFINITY]))),
        ("m", Arc::new(Decimal128Array::from(vec![-50]).with_precision_and_scale(9, 3).unwrap())),
        ("t", Arc::new(TimestampMicrosecondArray::from(vec![1]))),
        ("z", Arc::new(TimestampMicrosecondArray::from(vec![0]).with_timezone("UTC"))),
    ];
    let expected = ["true", "0001-01-01", "-Infinity", "-0.050", "1970-01-01 00:00:00.000001", "1970-01-01 00:00:00"];
    assert_eq!(spelled(&load(SMALL, &keys, None).await.unwrap()[0].0), expected.map(|text| Some(text.to_owned())));
}

#[tokio::test]
async fn partitions_that_no_folder_can_hold_are_refused() {
    for value in ["", "__HIVE_DEFAULT_PARTITION__", &"/".repeat(100)] {
        let error = load(SMALL, &[("p", texts(&[Some(value)]))], None).await.unwrap_err();
        assert!(error.message().starts_with("partition column p has the value"), "{error}");
    }
    let error = load(SMALL, &[("p", Arc::new(Int64Array::from_iter_values(0..401)))], None).await.unwrap_err();
    assert!(error.message().contains("more than 400 partitions"), "{error}");
}

/// Writes row numbers under the keys that `keys` makes of them, and gives each file with its row numbers.
async fn load_computed(keys: fn(&Int64Array) -> Vec<ArrayRef>) -> Result<Vec<(DataFile, Int64Array)>> {
    let numbers: ArrayRef = Arc::new(Int64Array::from_iter_values(0..6000));
    let (batch, bucket) = (RecordBatch::try_from_iter([("n", numbers)]).unwrap(), Arc::default());
    let batches: Vec<_> = (0..6).map(|at| Ok(batch.slice(at * 1000, 1000))).collect();
    let writer = FileWriter { limits: SMALL, ..store(&bucket) };
    let writer = writer.partition_by(move |batch| Ok(keys(batch.column(0).as_primitive())));
    let files = writer.write(batch.schema(), stream::iter(batches).boxed()).await?;
    let objects = bucket.objects.lock().unwrap();
    let numbers = |file: &DataFile| objects[&file.key].as_chunks().0.iter().copied().map(i64::from_ne_bytes).collect();
    Ok(files.into_iter().map(|file| (file.clone(), numbers(&file))).collect())
}

#[tokio::test]
async fn computed_keys_of_any_value_come_back_typed_and_name_no_folder() {
    fn keys(numbers: &Int64Array) -> Vec<ArrayRef> {
        let (each, long) = (|| numbers.values().iter().map(|&number| number as usize), "é".repeat(1000));
        let texts = each().map(|n| [Some(""), None, Some(&*long), Some("__HIVE_DEFAULT_PARTITION__")][n % 4]);
        // The layout changes from batch to batch.
        let texts: ArrayRef = match numbers.value(0) {
            1000 => Arc::new(DictionaryArray::<arrow::datatypes::Int32Type>::from_iter(texts)),
            _ => Arc::new(StringArray::from_iter(texts)),
        };
        let floats = Float64Array::from_iter_values(each().map(|n| [0.0, -0.0, f64::NAN][n % 3]));
        vec![texts, Arc::new(floats), Arc::new(BinaryArray::from_iter_values(each().map(|n| vec![0xFF; n % 5])))]
    }
    let files = load_computed(keys).await.unwrap();
    assert_eq!(files.len(), 60);
    for (file, numbers) in files {
        assert_eq!(file.key.parent().as_str(), "t");
        assert_eq!(file.partition, keys(&numbers.slice(0, 1)));
        assert!(numbers.len() == 100 && numbers.values().iter().all(|n| n % 60 == numbers.value(0) % 60));
    }
}

#[tokio::test]
async fn no_keys_make_one_partition_and_unusable_keys_are_refused() {
    let files = load_computed(|_| Vec::new()).await.unwrap();
    assert_eq!((files.len(), files[0].0.rows, files[0].0.partition.len()), (1, 6000, 0));
    let error = load_computed(|numbers| vec![Arc::new(numbers.slice(0, 1))]).await.unwrap_err();
    assert!(error.message().ends_with("rows were given 1 partition keys"), "{error}");
    let error = load_computed(|numbers| vec![Arc::new(UInt8Array::new_null(numbers.len()))]).await.unwrap_err();
    assert!(error.message().ends_with("of type UInt8"), "{error}");
}

#[tokio::test]
async fn a_failure_or_cancellation_leaves_no_file_and_no_upload() {
    let sorted = Arc::new(Int64Array::from_iter_values((0..20_000).map(|row| row / 700)));
    let error = load(SMALL, &[("p", sorted)], Some(Error::cancelled("stop"))).await.unwrap_err();
    assert_eq!((error.kind(), error.message()), (ErrorKind::Cancelled, "stop"));

    let keys = (0..20_000).map(|row| if row / 700 == 20 { "full".into() } else { (row / 700).to_string() });
    let error = load(SMALL, &[("p", Arc::new(StringArray::from_iter_values(keys)))], None).await.unwrap_err();
    assert_eq!(error.message(), "the disk is full");
}

#[tokio::test]
async fn an_unfinished_object_is_the_callers_to_finish() {
    let (bucket, key) = (Arc::default(), StorageKey::parse("t/one").unwrap());
    let writer = store(&bucket);
    let batch = RecordBatch::try_from_iter([("n", Arc::new(Int64Array::from(vec![1, 2])) as ArrayRef)]).unwrap();
    let write =
        |rows| writer.write_unfinished(key.clone(), batch.schema(), stream::iter([Ok(batch.slice(0, rows))]).boxed());
    assert!(write(0).await.unwrap().is_none());
    let (file, upload) = write(2).await.unwrap().unwrap();
    assert_eq!((file.rows, file.size), (2, 16));
    assert!(bucket.objects.lock().unwrap().is_empty());
    upload.finish().await.unwrap();
    assert_eq!(bucket.objects.lock().unwrap()[&key].len(), 16);
}
