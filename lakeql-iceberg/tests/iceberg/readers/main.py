"""Other people's readers and writers. Each line of input is a function's name and arguments, as JSON.

Each line of output is null, or why the function failed.
"""

import json
import sys
import traceback
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.exceptions import CommitFailedException
from pyiceberg.transforms import BucketTransform, DayTransform, HourTransform, TruncateTransform
from pyiceberg.types import DecimalType, DoubleType, LongType, StringType

from readers import CATALOG, agree, prune, query
from values import SCHEMA, every_type


def write_every_type(path, keys):
    pq.write_table(pa.Table.from_pylist(every_type(keys), SCHEMA), path)


def check_every_type(table, keys):
    agree(table, SCHEMA, every_type(keys))


def check_pruning(table, keys):
    prune(table, [field.name for field in SCHEMA if not pa.types.is_nested(field.type)][1:], every_type(keys))


def check_ids(table, ids):
    agree(table, pa.schema({"id": pa.int64()}), [{"id": id} for id in ids])


def append_by_pyiceberg(table, ids):
    """A commit for each id, which is tried until it wins."""
    for id in ids:
        while True:
            try:
                CATALOG.load_table(table).append(pa.table({"id": [id]}))
                break
            except CommitFailedException:
                pass


def append_by_trino(table, ids):
    for id in ids:
        while True:
            try:
                query(f"INSERT INTO {table} VALUES {id}")
                break
            except Exception as error:
                # Iceberg has given up after losing every race, and has committed nothing.
                if "CommitFailedException" not in str(getattr(error, "failure_info", "")):
                    raise


def orders(schema: pa.Schema, ids) -> list[dict]:
    """Rows of the table that PyIceberg evolves, with the columns that it has at the end."""

    def row(id):
        new = id >= 100
        return {
            "id": id,
            "client": ["émile", "éa", "", None][id % 4],
            "placed": datetime(1970, 1, 1, tzinfo=UTC) + timedelta(hours=7 * (id % 5 - 2), microseconds=-1),
            "units": (id % 3 - 1) * (2**40 + 3 if new else 3),
            "total": Decimal(id % 7 - 3) * Decimal("12345678.91" if new else "1.01"),
            "note": f"new {id}" if new else None,
            "address": {"zip": id, "town": f"town {id}", "floor": 0.5 if new else None},
        }

    return [{name: row(id)[name] for name in schema.names} for id in ids]


def make_and_evolve(name, ids):
    """Afterwards no column has the field id of its place, `note` is not the first of its name, and specs differ."""
    address = pa.struct({"street": pa.string(), "city": pa.string(), "zip": pa.int32()})
    first = [("note", pa.string()), pa.field("id", pa.int64(), nullable=False), ("customer", pa.string())]
    first += [("placed", pa.timestamp("us", "UTC")), ("units", pa.int32()), ("total", pa.decimal128(9, 2))]
    first = pa.schema([*first, ("address", address)])
    table = CATALOG.create_table(name, first, properties={"write.parquet.compression-codec": "gzip"})
    with table.update_spec() as spec:
        spec.add_field("placed", DayTransform())
    rows = orders(EVOLVED, ids)
    for row in rows:
        row |= {"note": "old", "customer": row["client"], "address": row["address"] | {"city": row["address"]["town"]}}
    table.append(pa.Table.from_pylist(rows, first))

    with table.update_schema() as schema:
        schema.delete_column("note").delete_column("address.street").rename_column("customer", "client")
        schema.rename_column("address.city", "town").move_first("address.zip")
        schema.update_column("units", LongType()).update_column("total", DecimalType(12, 2))
    with table.update_schema() as schema:
        schema.add_column("note", StringType()).add_column(("address", "floor"), DoubleType())
    with table.update_spec() as spec:
        spec.remove_field("placed_day").add_field("placed", HourTransform()).add_field("id", BucketTransform(2))
        spec.add_field("client", TruncateTransform(1)).add_field("total", TruncateTransform(10**9))


EVOLVED = pa.schema(
    {"id": pa.int64(), "client": pa.string(), "placed": pa.timestamp("us", "UTC"), "units": pa.int64()}
    | {"total": pa.decimal128(12, 2), "note": pa.string()}
    | {"address": pa.struct({"zip": pa.int32(), "town": pa.string(), "floor": pa.float64()})}
)


def write_evolved(path, ids):
    pq.write_table(pa.Table.from_pylist(orders(EVOLVED, ids), EVOLVED), path)


def check_evolved(table, ids):
    agree(table, EVOLVED, orders(EVOLVED, ids))
    prune(table, ["id", "client", "placed", "units", "total", "note"], orders(EVOLVED, ids))


if __name__ == "__main__":
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        try:
            globals()[name](*arguments)
            failure = None
        except Exception:
            failure = traceback.format_exc()
        print(json.dumps(failure), flush=True)
