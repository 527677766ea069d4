"""What is measured, against whom, and to what goal."""

from dataclasses import dataclass, field

from inputs import KEY


@dataclass(frozen=True)
class Peer:
    """A function in peers.py. `goal` and `floor` say how many times as fast lakeql should be, and must be."""

    name: str
    goal: float | None = None
    floor: float | None = None
    # A smaller input, for a peer too slow for the whole. Speeds are compared by the row.
    sample: str | None = None
    # Makes the peer lakeql's own command, with this mode in place of the case's.
    mode: str | None = None


@dataclass(frozen=True)
class Case:
    name: str
    title: str
    file: str
    # hive, iceberg, embedded; or what is timed if nothing is written: query, start.
    target: str
    peers: list[Peer]
    # cli, or how the library is handed the rows: files, batches, structs.
    ours: list[str] = field(default_factory=lambda: ["cli"])
    mode: str = "append"
    # storage, insert, or iceberg, which writes to the REST catalog.
    strategy: str = "storage"
    load_id: bool = False
    # The most memory that lakeql should take.
    goal_mb: int | None = None
    partition: str | None = None
    key: list[str] = field(default_factory=list)
    # What the table holds first: lineitem, lineitem_not_null, or own_run for one untimed run.
    before: str | None = None
    # The rows that the table should hold afterwards, if not the file's.
    expected: str | None = None
    # More flags for lakeql's command.
    flags: list[str] = field(default_factory=list)
    # Into how many objects of a bucket the file is cut, if that is where it is read from.
    landed: int = 0
    # Runs of each contender. With only one, Trino is first warmed up on a small input.
    repeat: int = 3
    scale_factor: int = 1
    by_default: bool = True


def file_writers(floor: float) -> list[Peer]:
    return [Peer("polars", 2, floor), Peer("pyarrow", 2, floor)]


def iceberg_writers(goal: float, floor: float) -> list[Peer]:
    return [Peer(name, goal, floor) for name in ("polars_iceberg", "pyiceberg", "dlt")]


BOTH = ["cli", "files"]
POLARS = [Peer("polars", 2)]
DELTA_RS = [Peer("delta_rs", 4, 2.4)]
LINEITEM = "lineitem.parquet"
TEN_ROWS = {"file": "ten_rows.parquet", "ours": BOTH, "before": "own_run"}
UPSERT = {"file": "changes.parquet", "mode": "upsert", "key": KEY, "before": "lineitem", "expected": "changed"}
DAYS = {
    "title": "5 million shuffled rows over 365 partitions",
    "file": "shuffled_days.parquet",
    "partition": "day",
    "ours": BOTH,
}
DIRECT = {"target": "iceberg", "strategy": "iceberg"}

CASES = [
    Case("parquet-hive", "Parquet file to Hive", LINEITEM, "hive", file_writers(1.5)),
    Case("partitioned-hive", "The same, by l_shipmode", LINEITEM, "hive", file_writers(1.2), partition="l_shipmode"),
    Case("csv-hive", "CSV file to Hive", "lineitem.csv", "hive", file_writers(1.7)),
    Case("memory-hive", "Arrow batches in memory to Hive", LINEITEM, "hive", file_writers(1.1), ours=["batches"]),
    Case("parquet-embedded", "Parquet file to the embedded lake", LINEITEM, "embedded", DELTA_RS),
    Case("csv-embedded", "CSV file to the embedded lake", "lineitem.csv", "embedded", DELTA_RS),
    Case("parquet-direct", "Parquet file to Iceberg", LINEITEM, peers=iceberg_writers(2.5, 2), goal_mb=200, **DIRECT),
    Case("csv-direct", "CSV file to Iceberg", "lineitem.csv", peers=iceberg_writers(2, 1.5), goal_mb=200, **DIRECT),
    Case(
        "not-null-direct",
        "Full load of Iceberg that keeps NOT NULL",
        LINEITEM,
        peers=[Peer("lakeql_append", 0.95, 0.85, mode="append")],
        mode="full_load",
        before="lineitem_not_null",
        goal_mb=200,
        **DIRECT,
    ),
    Case(
        "ten-rows-direct",
        "Ten rows appended to Iceberg under a load id",
        "ten_rows.parquet",
        peers=[Peer("pyiceberg", 3, 3)],
        before="own_run",
        load_id=True,
        repeat=7,
        **DIRECT,
    ),
    Case(
        "insert-iceberg",
        "500,000 rows to Iceberg by INSERT",
        "half_million_rows.parquet",
        "iceberg",
        [Peer("json_loop", 3, 2.3), Peer("values_loop", 300, 100, sample="thousand_rows.parquet")],
        strategy="insert",
    ),
    Case(
        "storage-iceberg",
        "Parquet file to Iceberg, copied by Trino",
        LINEITEM,
        "iceberg",
        [Peer("trino_copy", 1 / 1.2, 1 / 1.4)],
    ),
    Case(
        "not-null-iceberg",
        "Full load over NOT NULL columns, which the peer drops",
        LINEITEM,
        "iceberg",
        [Peer("trino_copy")],
        mode="full_load",
        before="lineitem_not_null",
        repeat=1,
    ),
    Case(
        "upsert-iceberg",
        "100,000 rows into 6 million",
        target="iceberg",
        peers=[Peer("trino_merge", 0.8, 0.8)],
        repeat=7,
        **UPSERT,
    ),
    Case(
        "upsert-embedded",
        "100,000 rows into 6 million",
        target="embedded",
        peers=[Peer("delta_rs_merge", 0.8, 0.8)],
        **UPSERT,
    ),
    Case(
        "big-upsert-embedded",
        "5 million rows into 6 million",
        target="embedded",
        peers=[Peer("delta_rs_merge", 2)],
        goal_mb=200,
        **UPSERT | {"file": "most_changes.parquet", "expected": "mostly_changed"},
    ),
    Case(
        "feed-embedded",
        "A change feed of 100,000 events into 6 million rows",
        target="embedded",
        peers=[Peer("dlt_feed", 3, 3)],
        flags=["--delete-when=op=d", "--keep-last"],
        goal_mb=250,
        **UPSERT | {"file": "feed.parquet", "expected": "fed"},
    ),
    Case(
        "landing-direct",
        "A landing prefix of 1,000 Parquet files to Iceberg",
        "million_rows.parquet",
        peers=[Peer("dlt_landing", 3, 3)],
        flags=["--new-files"],
        landed=1000,
        goal_mb=250,
        **DIRECT,
    ),
    Case("start", "lakeql --version", "ten_rows.parquet", "start", [], repeat=9),
    Case("ten-rows-hive", "Ten rows appended", target="hive", peers=[Peer("polars")], **TEN_ROWS),
    Case(
        "ten-rows-iceberg",
        "Ten rows appended",
        target="iceberg",
        peers=[Peer("values_loop")],
        strategy="insert",
        **TEN_ROWS,
    ),
    Case("ten-rows-embedded", "Ten rows appended", target="embedded", peers=[Peer("delta_rs")], **TEN_ROWS),
    Case("wide-hive", "500 columns", "wide.parquet", "hive", [Peer("polars", 2, 1.4)], BOTH),
    Case("wide-direct", "500 columns", "wide.parquet", peers=[Peer("polars_iceberg", 2, 1.4)], **DIRECT),
    Case("long-text-hive", "4 kB of text a row", "long_text.parquet", "hive", POLARS, BOTH),
    Case("nested-hive", "Structs and lists of structs", "nested.parquet", "hive", POLARS, BOTH),
    Case("jsonl-hive", "JSON Lines", "events.jsonl", "hive", POLARS, BOTH),
    Case(
        "structs-embedded", "serde structs", "events.jsonl", "embedded", [Peer("delta_rs_from_dicts", 2)], ["structs"]
    ),
    Case("days-hive", target="hive", peers=[Peer("polars", 2, 1.4)], **DAYS),
    Case(
        "days-direct",
        peers=[Peer("polars_iceberg", 2, 1.4), Peer("pyiceberg", 2, 1.4)],
        **DAYS | DIRECT | {"ours": ["cli"]},
    ),
    Case("days-embedded", target="embedded", peers=[Peer("delta_rs", 2)], **DAYS),
    Case(
        "read-trino",
        "A million rows from Trino",
        "million_rows.parquet",
        "query",
        [Peer("trino_client", 2)],
        BOTH,
        repeat=1,
    ),
    Case(
        "scale-10-hive",
        "Parquet file to Hive, ten times the rows",
        LINEITEM,
        "hive",
        POLARS,
        BOTH,
        repeat=1,
        scale_factor=10,
        by_default=False,
    ),
]
