"""The input files, made on first use and kept. Every value follows from the scale."""

import shutil
import subprocess
import sys
from datetime import date
from pathlib import Path

import polars as pl

KEY = ["l_orderkey", "l_linenumber"]


def noise(seed: int, below: int) -> pl.Expr:
    """A number for each row that looks random, from 0 to `below` - 1."""
    return (pl.int_range(pl.len()).hash(seed) % below).cast(pl.Int64)


class Inputs:
    """`path("lineitem.csv")` is the CSV form of the rows that the method `lineitem` makes."""

    def __init__(self, root: Path, scale: float):
        self.root, self.scale = root, scale
        self.folder = root / f"scale-{scale:g}"

    def path(self, name: str) -> Path:
        target = self.folder / name
        if target.exists():
            return target
        unfinished = self.folder / "unfinished" / name
        unfinished.parent.mkdir(parents=True, exist_ok=True)
        stem, ending = name.split(".")
        if stem == "lineitem":
            unfinished.unlink(missing_ok=True)
            tool = shutil.which("tpchgen-cli", path=Path(sys.executable).parent) or "tpchgen-cli"
            flags = ["--scale-factor", str(self.scale), "--tables", stem, "--output-dir", unfinished.parent]
            subprocess.run([tool, ending, *flags], check=True, capture_output=True)
        elif ending == "jsonl":
            self.rows(name).sink_ndjson(unfinished)
        else:
            getattr(self, stem)().collect().write_parquet(unfinished, compression="snappy")
        return unfinished.rename(target)

    def parquet(self, name: str) -> Path:
        """The same rows as Parquet."""
        return self.path(name.split(".")[0] + ".parquet")

    def rows(self, name: str) -> pl.LazyFrame:
        return pl.scan_parquet(self.parquet(name))

    def count(self, at_scale_1: int) -> int:
        return max(10, int(at_scale_1 * self.scale))

    def head(self, rows: int) -> pl.LazyFrame:
        return self.rows("lineitem").head(rows)

    def ten_rows(self) -> pl.LazyFrame:
        return self.head(10)

    def thousand_rows(self) -> pl.LazyFrame:
        return self.head(min(1000, self.count(10_000)))

    def half_million_rows(self) -> pl.LazyFrame:
        return self.head(self.count(500_000))

    def million_rows(self) -> pl.LazyFrame:
        return self.head(self.count(1_000_000))

    def shuffled_days(self) -> pl.LazyFrame:
        return self.head(self.count(5_000_000)).with_columns(
            day=pl.lit(date(2026, 1, 1)) + pl.duration(days=noise(1, 365))
        )

    def wide(self) -> pl.LazyFrame:
        kinds = [
            lambda seed: noise(seed, 1_000_000),
            lambda seed: noise(seed, 100_000) / 4,
            lambda seed: pl.format("code-{}", noise(seed, 50)),
            lambda seed: noise(seed, 10),
            lambda seed: pl.when(noise(seed, 10) < 3).then(noise(seed + 500, 1000)),
        ]
        return self.head(self.count(200_000)).select(**{f"c{at}": kinds[at % 5](at) for at in range(500)})

    def long_text(self) -> pl.LazyFrame:
        """About 4 kB a row."""
        comments = self.rows("lineitem").select("l_comment")
        shuffles = pl.concat(comments.select(pl.all().shuffle(seed)) for seed in range(3))
        rows = shuffles.group_by(id=pl.int_range(pl.len()) // 150, maintain_order=True)
        return rows.agg(body=pl.col("l_comment").str.join(" "))

    def nested(self) -> pl.LazyFrame:
        """Orders, each with a struct and a list of structs."""
        orders = self.head(self.count(4_000_000)).group_by("l_orderkey", maintain_order=True)
        return orders.agg(
            shipping=pl.struct("l_shipmode", "l_shipdate").first(),
            lines=pl.struct("l_partkey", "l_quantity", "l_extendedprice", "l_comment"),
        )

    def events(self) -> pl.LazyFrame:
        """The fields of `Event` in src/main.rs."""
        return self.head(self.count(2_000_000)).select(
            id=pl.int_range(pl.len()),
            account="l_partkey",
            amount=noise(1, 100_000) / 4,
            channel="l_shipmode",
            note="l_comment",
            paid=noise(2, 2) == 1,
        )

    def changes(self) -> pl.LazyFrame:
        """Half are updates, spread over the whole of lineitem, and half are new keys."""
        half = self.count(50_000)
        updates = self.rows("lineitem").gather_every(119).head(half).with_columns(pl.col("l_partkey") + 1)
        return pl.concat([updates, updates.with_columns(pl.col("l_linenumber") + 100)])

    def most_changes(self) -> pl.LazyFrame:
        return self.head(self.count(5_000_000)).with_columns(pl.col("l_partkey") + 1)

    def mostly_changed(self) -> pl.LazyFrame:
        return pl.concat([self.rows("most_changes"), self.rows("lineitem").slice(self.count(5_000_000))])

    def feed(self) -> pl.LazyFrame:
        """The rows of `changes` as events, of which the last tenth are deletions: half of them of the first rows."""
        changes, some = self.rows("changes"), self.count(5_000)
        others = self.rows("lineitem").gather_every(119, offset=60).head(some)
        deletions = pl.concat([changes.head(some), others]).with_columns(op=pl.lit("d"))
        return pl.concat([changes.head(self.count(90_000)).with_columns(op=pl.lit("u")), deletions])

    def fed(self) -> pl.LazyFrame:
        """lineitem after `feed`."""
        last = self.rows("feed").unique(KEY, keep="last")
        return pl.concat([self.rows("lineitem").join(last, on=KEY, how="anti"), last.filter(op="u").drop("op")])

    def pieces(self, name: str, count: int) -> Path:
        """A folder with the rows of a Parquet file in so many."""
        folder = self.folder / f"{name}.{count}"
        if not folder.exists():
            rows, unfinished = self.rows(name).collect(), self.folder / "unfinished" / folder.name
            unfinished.mkdir(parents=True, exist_ok=True)
            for at, piece in enumerate(rows.iter_slices(-(-len(rows) // count))):
                piece.write_parquet(unfinished / f"part-{at:05}.parquet", compression="snappy")
            unfinished.rename(folder)
        return folder

    def changed(self) -> pl.LazyFrame:
        """lineitem after an upsert of `changes`."""
        changes = self.rows("changes")
        return pl.concat([self.rows("lineitem").join(changes, on=KEY, how="anti"), changes])
