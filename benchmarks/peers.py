"""What a careful user of other tools would write. Each runs as `peers.py NAME JOB`, and imports only what it uses.

A peer that prints `seconds` is timed by that, and not as a whole process.
"""

import json
import os
import sys
import time
import uuid
from contextlib import contextmanager
from types import SimpleNamespace

# Trino refuses a statement of over a million characters.
PAYLOAD_CHARACTERS = 950_000


@contextmanager
def timed(enabled: bool = True, **more):
    started = time.perf_counter()
    yield
    if enabled:
        print(json.dumps({"seconds": time.perf_counter() - started, **more}))


def s3_options() -> dict[str, str]:
    names = ["AWS_ENDPOINT", "AWS_ALLOW_HTTP", "AWS_REGION", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"]
    return {name.lower(): os.environ[name] for name in names}


def s3():
    from pyarrow.fs import S3FileSystem

    options = s3_options()
    return S3FileSystem(
        endpoint_override=options["aws_endpoint"],
        region=options["aws_region"],
        access_key=options["aws_access_key_id"],
        secret_key=options["aws_secret_access_key"],
    )


def arrow_dataset(job):
    """A text file is read with its true types, so that a peer neither infers nor rounds."""
    import pyarrow as pa
    import pyarrow.dataset as ds

    # pyarrow cannot partition string views.
    plain = {pa.string_view(): pa.string()}
    schema = pa.schema((field.name, plain.get(field.type, field.type)) for field in ds.dataset(job.parquet).schema)
    return ds.dataset(job.file, schema=schema, format=job.file.rpartition(".")[2].replace("jsonl", "json"))


@contextmanager
def hive_table(job, input_bytes: int):
    """Around the writing of files: declares them afterwards, and times both if the rows were in memory."""
    import trino_sql

    with timed(job.in_memory, input_bytes=input_bytes):
        yield
        if not job.exists:
            trino_sql.register(job.table, job.columns, job.location, job.partition, job.user)


def polars_rows(job):
    import polars as pl

    scan = {"csv": pl.scan_csv, "jsonl": pl.scan_ndjson}.get(job.file.rpartition(".")[2])
    return scan(job.file, schema=pl.read_parquet_schema(job.parquet)) if scan else pl.scan_parquet(job.file)


def polars(job):
    import polars as pl

    rows = polars_rows(job)
    held = rows.collect() if job.in_memory else None
    with hive_table(job, held.estimated_size() if job.in_memory else 0):
        target = f"{job.location}/{uuid.uuid4()}.parquet"
        if job.partition:
            target = pl.PartitionBy(f"{job.location}/", key=job.partition, include_key=False)
        (held.lazy() if job.in_memory else rows).sink_parquet(target, storage_options=s3_options())


def pyarrow(job):
    import pyarrow.dataset as ds

    rows = arrow_dataset(job).to_table() if job.in_memory else arrow_dataset(job)
    with hive_table(job, rows.nbytes if job.in_memory else 0):
        partitioning = {"partitioning": [job.partition], "partitioning_flavor": "hive"} if job.partition else {}
        folder = job.location.removeprefix("s3://")
        ds.write_dataset(rows, folder, filesystem=s3(), format="parquet", create_dir=False, **partitioning)


def delta_rs(job):
    from deltalake import write_deltalake

    rows = arrow_dataset(job).scanner().to_reader()
    write_deltalake(job.folder, rows, mode="append", partition_by=job.partition)


def delta_rs_from_dicts(job):
    import pyarrow as pa
    from deltalake import write_deltalake

    rows = arrow_dataset(job).to_table().to_pylist()
    with timed():
        write_deltalake(job.folder, pa.Table.from_pylist(rows))


def match(job) -> str:
    return " AND ".join(f"t.{key} = s.{key}" for key in job.key)


def delta_rs_merge(job):
    from deltalake import DeltaTable

    rows = arrow_dataset(job).to_table()
    with timed():
        merge = DeltaTable(job.folder).merge(rows, match(job), source_alias="s", target_alias="t")
        merge.when_matched_update_all().when_not_matched_insert_all().execute()


def rest_catalog() -> dict[str, str]:
    options = s3_options()
    return {
        "type": "rest",
        "uri": os.environ["LAKEQL_TEST_ICEBERG"],
        "s3.endpoint": options["aws_endpoint"],
        "s3.region": options["aws_region"],
        "s3.access-key-id": options["aws_access_key_id"],
        "s3.secret-access-key": options["aws_secret_access_key"],
    }


def partitioned_table(catalog, job, schema):
    table = catalog.create_table(job.table, schema)
    table.update_spec().add_identity(job.partition).commit()
    return table


def polars_iceberg(job):
    from pyiceberg.catalog import load_catalog

    catalog = load_catalog("bench", **rest_catalog())
    rows = polars_rows(job)
    if job.partition:
        partitioned_table(catalog, job, rows.collect_schema().to_arrow())
    rows.sink_iceberg(job.table, mode="append", catalog=catalog, create_if_not_exists=True)


def pyiceberg(job):
    import pyarrow.parquet
    from pyiceberg.catalog import load_catalog

    # A dataset would import pandas, which is much of the time for a few rows.
    if job.file.endswith(".parquet"):
        rows = pyarrow.parquet.ParquetFile(job.file).read()
    else:
        rows = arrow_dataset(job).to_table()
    catalog = load_catalog("bench", **rest_catalog())
    if job.partition:
        table = partitioned_table(catalog, job, rows.schema)
    else:
        table = catalog.load_table(job.table) if job.exists else catalog.create_table(job.table, rows.schema)
    table.append(rows)


def import_dlt():
    os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"
    import dlt

    return dlt


def dlt_keys() -> dict[str, str]:
    options = s3_options()
    keys = {name: options[name] for name in ("aws_access_key_id", "aws_secret_access_key")}
    return keys | {"endpoint_url": options["aws_endpoint"], "region_name": options["aws_region"]}


def dlt_to_iceberg(job, rows):
    os.environ["ICEBERG_CATALOG__ICEBERG_CATALOG_TYPE"] = "rest"
    os.environ["ICEBERG_CATALOG__ICEBERG_CATALOG_CONFIG"] = json.dumps(rest_catalog() | {"warehouse": "bench"})
    dlt, (schema, table) = import_dlt(), job.table.split(".")
    destination = dlt.destinations.filesystem(job.location, credentials=dlt_keys())
    pipeline = dlt.pipeline(schema, pipelines_dir=job.folder, destination=destination, dataset_name=schema)
    pipeline.run(rows, table_name=table, table_format="iceberg")


def dlt(job):
    """By Arrow batches, which is dlt's fast path."""
    dlt_to_iceberg(job, arrow_dataset(job).to_batches())


def dlt_landing(job):
    """dlt's own way to take new files, by their times. They are read as Arrow batches, several at once."""
    dlt = import_dlt()
    import pyarrow.parquet
    from dlt.sources.filesystem import filesystem

    @dlt.transformer(parallelized=True)
    def read(items):
        for item in items:
            yield pyarrow.parquet.ParquetFile(pyarrow.BufferReader(item.read_bytes())).read()

    newer = dlt.sources.incremental("modification_date")
    dlt_to_iceberg(job, filesystem(job.file, dlt_keys(), "*.parquet", incremental=newer) | read)


def dlt_feed(job):
    """One Delta merge. It takes one event for each key, and dlt cannot delete from Iceberg."""
    import polars as pl

    dlt, (schema, table) = import_dlt(), job.table.split(".")
    events = pl.read_parquet(job.file).unique(job.key, keep="last").with_columns(op=pl.col("op") == "d")
    lake = os.path.dirname(os.path.dirname(job.folder))
    # By this file, dlt knows a folder that exists for one of its datasets.
    open(f"{lake}/{schema}/init", "w").close()
    destination = dlt.destinations.filesystem(lake)
    pipeline = dlt.pipeline(schema, pipelines_dir=f"{lake}/state", destination=destination, dataset_name=schema)
    pipeline.run(
        events.to_arrow(compat_level=pl.CompatLevel.oldest()),
        table_name=table,
        table_format="delta",
        write_disposition={"disposition": "merge", "strategy": "upsert"},
        primary_key=job.key,
        columns={"op": {"hard_delete": True}},
    )


def iceberg_rows(job) -> list[tuple]:
    import trino_sql

    if not job.exists:
        trino_sql.query(f"CREATE TABLE iceberg.{job.table} ({trino_sql.declare(job.columns)})", job.user)
    return list(zip(*(column.to_pylist() for column in arrow_dataset(job).to_table().columns)))


def values_loop(job):
    import trino_sql

    def literal(value, sql_type):
        if sql_type == "varchar":
            return "'" + value.replace("'", "''") + "'"
        return f"DATE '{value}'" if sql_type == "date" else str(value)

    rows = iceberg_rows(job)
    with timed():
        for start in range(0, len(rows), 1000):
            values = (", ".join(map(literal, row, job.columns.values())) for row in rows[start : start + 1000])
            trino_sql.query(f"INSERT INTO iceberg.{job.table} VALUES ({'), ('.join(values)})", job.user)


def json_loop(job):
    import trino_sql

    carried = {name: kind if kind in ("bigint", "integer") else "varchar" for name, kind in job.columns.items()}
    restored = ", ".join(f"CAST({name} AS {kind})" for name, kind in job.columns.items())

    def send(texts):
        payload = f"json_parse('[{','.join(texts)}]')"
        rows = f"UNNEST(CAST({payload} AS array(row({trino_sql.declare(carried)}))))"
        trino_sql.query(f"INSERT INTO iceberg.{job.table} SELECT {restored} FROM {rows}", job.user)

    rows, encode = iceberg_rows(job), json.JSONEncoder(default=str, separators=(",", ":")).encode
    with timed():
        texts, size = [], 0
        for row in rows:
            texts.append(encode(row).replace("'", "''"))
            size += len(texts[-1]) + 1
            if size > PAYLOAD_CHARACTERS:
                send(texts)
                texts, size = [], 0
        if texts:
            send(texts)


def trino_copy(job):
    import trino_sql

    with timed():
        trino_sql.query(f"CREATE OR REPLACE TABLE iceberg.{job.table} AS SELECT * FROM hive.{job.staged}", job.user)


def trino_merge(job):
    import trino_sql

    changes = ", ".join(f"{name} = s.{name}" for name in job.columns if name not in job.key)
    values = ", ".join(f"s.{name}" for name in job.columns)
    with timed():
        trino_sql.query(
            f"MERGE INTO iceberg.{job.table} t USING hive.{job.staged} s ON {match(job)} "
            f"WHEN MATCHED THEN UPDATE SET {changes} WHEN NOT MATCHED THEN INSERT VALUES ({values})",
            job.user,
        )


def trino_client(job):
    import trino_sql

    rows = trino_sql.query(f"SELECT * FROM hive.{job.staged}", job.user)
    print(json.dumps({"rows": len(rows), "first_column_sum": sum(row[0] for row in rows)}))


if __name__ == "__main__":
    globals()[sys.argv[1]](SimpleNamespace(**json.loads(sys.argv[2])))
