"""The rows of the tests: awkward values of every type, chosen by a row's id and version."""

from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import pyarrow as pa

NAN, INF = float("nan"), float("inf")
# ClickHouse holds no day outside these years.
INSTANTS = [datetime(1900, 1, 1), datetime(1969, 12, 31, 23, 59, 59, 999999), datetime(2299, 12, 31, 1, 2, 3, 4)]
POINT = pa.struct({"x": pa.int32(), "label": pa.string()})


def integers(bits: int):
    return [-(2 ** (bits - 1)), -1, 0, 2 ** (bits - 1) - 1]


def decimals(digits: int, scale: int):
    return pa.decimal128(digits, scale), [Decimal(f"{n}e-{scale}") for n in (1 - 10**digits, -1, 0, 128, 10**digits - 1)]


COLUMNS = {
    "flag": (pa.bool_(), [True, False]),
    "tiny": (pa.int8(), integers(8)),
    "small": (pa.int16(), integers(16)),
    "medium": (pa.int32(), integers(32)),
    "big": (pa.int64(), integers(64)),
    "single": (pa.float32(), [-0.0, 0.0, 1.5, -(2.0**127), NAN, 2.0**-149]),
    "twice": (pa.float64(), [NAN, -0.0, 0.1, INF, 5e-324, -1.7976931348623157e308]),
    "price": decimals(9, 2),
    "amount": decimals(18, 4),
    "huge": decimals(38, 10),
    "words": (pa.string(), ["", " ", "it's \"é\"\n", "\U0010ffff" * 40, "z" * 100 + "a", "日本語"]),
    "raw": (pa.binary(), [b"", b"\0", b"\xff" * 100, b"\x80abc"]),
    "born": (pa.date32(), [instant.date() for instant in INSTANTS] + [date(1970, 1, 1)]),
    "clock": (pa.time64("us"), [time(0), time(12, 0, 0, 1), time(23, 59, 59, 999999)]),
    "wall": (pa.timestamp("us"), INSTANTS),
    "instant": (pa.timestamp("us", "UTC"), [instant.replace(tzinfo=UTC) for instant in INSTANTS]),
    "token": (pa.uuid(), [UUID(int=0), UUID(int=2**128 - 1), UUID("80112233-4455-6677-0899-aabbccddeeff")]),
    "numbers": (pa.list_(pa.int64()), [[], [None], [1, None, -1]]),
    "grid": (pa.list_(pa.list_(pa.decimal128(9, 2))), [[[]], [None, [Decimal("1.25"), None]]]),
    "points": (pa.list_(POINT), [[], [{"x": 1, "label": "a"}, None, {"x": None, "label": None}]]),
    "scores": (pa.map_(pa.string(), pa.float64()), [{}, {"": None, "b": NAN}, {"é": 1.5}]),
    "places": (pa.map_(pa.int32(), POINT), [{1: {"x": 2, "label": "b"}, 2: None}]),
    "shape": (
        pa.struct({"corner": POINT, "days": pa.list_(pa.date32()), "seen": pa.timestamp("us")}),
        [
            {"corner": None, "days": None, "seen": None},
            {"corner": {"x": 3, "label": "c"}, "days": [date(2024, 2, 29)], "seen": INSTANTS[1]},
        ],
    ),
}
SCHEMA = pa.schema({"id": pa.int64(), "part": pa.int32()} | {name: kind for name, (kind, _) in COLUMNS.items()})


def every_type(keys: list[tuple[int, int]]) -> list[dict]:
    """A row for each id and version. Ten ids in a row share a `part`, and have all the values and NULL."""

    def row(id, version):
        picked = {name: [*values, None][(id + version) % (len(values) + 1)] for name, (_, values) in COLUMNS.items()}
        return {"id": id, "part": id // 10} | picked

    return [row(*key) for key in keys]
