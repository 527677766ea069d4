"""Loads inputs of awkward shapes into the embedded lake at two sizes, to show how time and memory grow."""

import json
import random
import tempfile
from pathlib import Path

import polars as pl

from trial import measure

HEADINGS = ["Input", "MB", "Seconds", "CPU s", "Peak MB", "Times the input, CPU time and memory of the smaller"]


def sparse_json(folder: Path, size: float):
    keys, pick = int(10_000 * size), random.Random(1).randrange
    rows = [(f"k{pick(keys)}", at % 1000) for at in range(int(200_000 * size))]
    (folder / "rows.jsonl").write_text("".join(f'{{"{key}":{value}}}\n' for key, value in rows))
    expected = sum(value for key, value in rows if key == "k7")
    return f"{len(rows):,} JSON rows of one key, of {keys:,}", [], pl.col("k7").sum(), expected


def long_list(folder: Path, size: float):
    count = int(size * (30 << 20))
    (folder / "rows.jsonl").write_text('{"a":[' + "1,2," * (count // 2 - 1) + "1,2]}\n")
    return f"One JSON row, a list of {count:,} digits", [], pl.col("a").list.sum().sum(), count // 2 * 3


def long_text(folder: Path, size: float):
    length = int(size * (60 << 20))
    (folder / "rows.jsonl").write_text(json.dumps({"a": random.Random(1).randbytes(length // 2).hex()}) + "\n")
    return "One JSON row, a text", [], pl.col("a").str.len_bytes().sum(), length // 2 * 2


def wide_upsert(folder: Path, size: float):
    columns = int(10_000 * size)
    for name, first in ("before", 0), ("rows", 50):
        ids = range(first, first + 100)
        pl.DataFrame({f"c{at}": [id + at * first for id in ids] for at in range(columns)}).write_csv(
            folder / f"{name}.csv"
        )
    expected = sum(range(150)) + 100 * 50
    return f"An upsert of 100 rows of {columns:,} columns", ["--mode=upsert", "--key=c0"], pl.col("c1").sum(), expected


def load(cli: Path, shape, size: float) -> tuple[str, list[float]]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        title, flags, total, expected = shape(folder, size)
        write = [cli, "write", f"--source={folder}/lake", "--table=s.t"]
        for before in folder.glob("before.*"):
            measure([*write, before, "--mode=append"])
        (rows,) = folder.glob("rows.*")
        result = measure([*write, rows, *(flags or ["--mode=append"])])
        found = pl.scan_delta(str(folder / "lake/s/t")).select(total).collect().item()
        if found != expected:
            raise RuntimeError(f"{title}: the total is {found}, not {expected}")
        return title, [rows.stat().st_size / 1e6, result["seconds"], result["cpu"], result["memory"] / 1e6]


def rows(cli: Path):
    """The cells of the table, row by row."""
    for shape in sparse_json, long_list, long_text, wide_upsert:
        (small_title, small), (title, large) = load(cli, shape, 0.1), load(cli, shape, 1)
        yield [small_title, *(f"{figure:.3g}" for figure in small), ""]
        growth = ", ".join(f"{large[at] / small[at]:.1f}" for at in (0, 2, 3))
        yield [title, *(f"{figure:.3g}" for figure in large), growth]
