"""Reads an Iceberg table by Trino, PyIceberg and ClickHouse, and compares what they give with the expected rows."""

import os
from datetime import UTC, datetime, time
from urllib.parse import urlsplit
from uuid import UUID

import chdb
import pyarrow as pa
import pyarrow.parquet
import trino
from pyiceberg.catalog import load_catalog
from pyiceberg.expressions import EqualTo, IsNaN, IsNull

ENDPOINT, KEY, SECRET = (os.environ[f"AWS_{name}"] for name in ("ENDPOINT", "ACCESS_KEY_ID", "SECRET_ACCESS_KEY"))
S3 = {"s3.endpoint": ENDPOINT, "s3.region": "us-east-1", "s3.access-key-id": KEY, "s3.secret-access-key": SECRET}
CATALOG = load_catalog("tests", type="rest", uri=os.environ["LAKEQL_TEST_ICEBERG"], **S3)


def query(sql: str) -> list:
    server = urlsplit(os.environ["LAKEQL_TEST_TRINO"])
    settings = {"user": server.username, "catalog": "iceberg_rest", "timezone": "UTC"}
    with trino.dbapi.connect(server.hostname, server.port, **settings) as connection:
        return connection.cursor().execute(sql).fetchall()


def by_trino(table, names):
    return [dict(zip(names, row)) for row in query(f"SELECT {', '.join(names)} FROM {'.'.join(table.name())}")]


def by_pyiceberg(table, names):
    return table.scan(selected_fields=names).to_arrow().to_pylist()


def by_clickhouse(table, names):
    folder = table.location().replace("s3:/", ENDPOINT)
    metadata = table.metadata_location.removeprefix(table.location() + "/")
    source = f"icebergS3('{folder}', '{KEY}', '{SECRET}', SETTINGS iceberg_metadata_file_path = '{metadata}')"
    sql = f"SELECT {', '.join(names)} FROM {source} SETTINGS output_format_arrow_string_as_string = 0"
    return chdb.query(sql, "ArrowTable").to_pylist()


def holds_structs(kind: pa.DataType) -> bool:
    item = kind.item_type if pa.types.is_map(kind) else kind.value_type if pa.types.is_list(kind) else pa.null()
    return pa.types.is_struct(item)


# Each reader, and the types for which it gives an empty value in place of NULL, whoever wrote the table.
READERS = {by_trino: lambda kind: False, by_pyiceberg: holds_structs, by_clickhouse: pa.types.is_nested}


def plain(value, kind: pa.DataType, hollow):
    """One form for a value from any reader."""
    if value is None and not hollow(kind):
        return None
    if pa.types.is_struct(kind):
        parts = value.values() if isinstance(value, dict) else value or [None] * len(kind)
        return [plain(part, field.type, hollow) for part, field in zip(parts, kind, strict=True)]
    if pa.types.is_map(kind):
        pairs = dict(value or {}).items()
        return sorted((plain(key, kind.key_type, hollow), plain(item, kind.item_type, hollow)) for key, item in pairs)
    if pa.types.is_nested(kind):
        return [plain(item, kind.value_type, hollow) for item in value or []]
    if pa.types.is_floating(kind):
        # Trino sends a float's shortest digits. As text, NaN equals itself and the two zeros differ.
        return repr(pa.scalar(value, kind).as_py())
    if isinstance(value, datetime):
        return (value.astimezone(UTC) if value.tzinfo else value).replace(tzinfo=None)
    if isinstance(value, time):
        return pa.scalar(value, kind).value
    return value.bytes if isinstance(value, UUID) else value.encode() if isinstance(value, str) else value


def agree(name: str, schema: pa.Schema, expected: list[dict]):
    table = CATALOG.load_table(name)
    expected = sorted(expected, key=lambda row: row["id"])
    for reader, hollow in READERS.items():
        rows = sorted(reader(table, tuple(schema.names)), key=lambda row: row["id"])
        ids = [[row["id"] for row in side] for side in (rows, expected)]
        assert ids[0] == ids[1], f"{reader.__name__} has the ids {ids[0]}, not {ids[1]}"
        for row, wanted in zip(rows, expected):
            for field in schema:
                got, want = (plain(side[field.name], field.type, hollow) for side in (row, wanted))
                assert got == want, f"{reader.__name__}, id {row['id']}: {field.name} is {got!r}, not {want!r}"


def prune(name: str, columns: list[str], expected: list[dict]):
    """Wrong statistics or partition values would make PyIceberg pass over a file that holds a value."""
    table = CATALOG.load_table(name)
    holds = {}
    for task in table.scan().plan_files():
        with table.io.new_input(task.file.file_path).open() as file:
            holds[task.file.file_path] = set(pa.parquet.ParquetFile(file).read(["id"])["id"].to_pylist())
    for column in columns:
        for value in {repr(row[column]): row[column] for row in expected}.values():
            test = IsNull(column) if value is None else IsNaN(column) if value != value else EqualTo(column, value)
            found = set().union(*(holds[task.file.file_path] for task in table.scan(test).plan_files()))
            missed = {row["id"] for row in expected if repr(row[column]) == repr(value)} - found
            assert not missed, f"a filter on {column} = {value!r} misses the ids {missed}"
