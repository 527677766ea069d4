"""One run of one contender, in a schema, storage folder and local folder of its own."""

import json
import os
import shutil
import subprocess
import sys
import uuid
from dataclasses import dataclass
from pathlib import Path

import polars as pl
from pyarrow.fs import FileSelector, FileType, copy_files

import peers
import trino_sql
from cases import LINEITEM, Case, Peer
from check import Totals, sql_columns
from inputs import Inputs

HERE = Path(__file__).parent


@dataclass
class Programs:
    cli: Path
    library: Path


def measure(command: list) -> dict:
    done = subprocess.run([sys.executable, "-S", HERE / "measure.py", *command], capture_output=True, text=True)
    if done.returncode != 0:
        raise RuntimeError(done.stderr.strip()[-1000:] or f"exit status {done.returncode}")
    result = json.loads(done.stdout)
    output = result.pop("output")
    # A contender that starts from memory, or is one SQL statement, times itself.
    result |= json.loads(output) if output.startswith("{") else {}
    result["memory"] -= result.get("input_bytes", 0)
    return result


class Trial:
    def __init__(self, case: Case, contender: str | Peer, inputs: Inputs, programs: Programs):
        self.case, self.contender, self.inputs, self.programs = case, contender, inputs, programs
        self.file = contender.sample if isinstance(contender, Peer) and contender.sample else case.file
        self.schema = f"bench_{uuid.uuid4().hex[:12]}"
        self.table = f"{self.schema}.t"
        self.storage = f"{os.environ.get('LAKEQL_TEST_STORAGE')}/{self.schema}"
        self.lake = inputs.root / self.schema
        self.output = self.lake / "result.parquet"
        self.direct = case.strategy == "iceberg"
        self.iceberg = "iceberg_rest" if self.direct else "iceberg"
        self.catalogs = {"hive": ["hive"], "query": ["hive"], "iceberg": ["hive", self.iceberg]}.get(case.target, [])
        self.other_tool = isinstance(contender, Peer) and not contender.mode
        self.mode = isinstance(contender, Peer) and contender.mode or case.mode
        self.exists = False

    def run(self, check: bool) -> dict:
        """With `check`, it also checks the rows and measures what was stored."""
        try:
            self.prepare()
            result = measure(self.command(user=self.schema))
            return result | self.inspect(result) if check and self.case.target != "start" else result
        finally:
            shutil.rmtree(self.lake, ignore_errors=True)
            for catalog in self.catalogs:
                trino_sql.query(f"DROP SCHEMA IF EXISTS {catalog}.{self.schema} CASCADE")
            if self.catalogs:
                peers.s3().delete_dir_contents(self.storage.removeprefix("s3://"), missing_dir_ok=True)

    def input(self) -> str:
        return f"{self.storage}/landing" if self.case.landed else str(self.inputs.path(self.file))

    def columns(self, file: str) -> dict[str, str]:
        return sql_columns(self.inputs.rows(file).collect_schema())

    def stage(self, file: str, name: str):
        """Makes an input a Hive table, for the statements that start from rows that Trino can already read."""
        folder = f"{self.storage}/{name}"
        target = f"{folder.removeprefix('s3://')}/rows.parquet"
        copy_files(str(self.inputs.parquet(file)), target, destination_filesystem=peers.s3())
        trino_sql.register(f"{self.schema}.{name}", self.columns(file), folder)

    def prepare(self):
        case = self.case
        self.lake.mkdir(parents=True)
        for catalog in self.catalogs:
            location = f" WITH (location = '{self.storage}/iceberg')" if catalog == "iceberg" else ""
            trino_sql.query(f"CREATE SCHEMA {catalog}.{self.schema}{location}")
        if case.target == "query" or isinstance(self.contender, Peer) and self.contender.name.startswith("trino_"):
            self.stage(self.file, "staged")
        if case.landed:
            pieces = self.inputs.pieces(self.file, case.landed)
            copy_files(str(pieces), self.input().removeprefix("s3://"), destination_filesystem=peers.s3())
        if case.before == "own_run":
            measure(self.command(user="bench"))
        elif case.before and case.target == "embedded":
            lineitem = self.inputs.path(LINEITEM)
            measure(
                [self.programs.cli, "write", lineitem, "--source", self.lake, "--table", self.table, "--mode", "append"]
            )
        elif case.before:
            columns = trino_sql.declare(
                self.columns(LINEITEM), " NOT NULL" if case.before == "lineitem_not_null" else ""
            )
            trino_sql.query(f"CREATE TABLE {self.iceberg}.{self.table} ({columns})")
            if self.direct:
                measure(self.command(user="bench"))
            else:
                self.stage(LINEITEM, "before")
                trino_sql.query(f"INSERT INTO iceberg.{self.table} SELECT * FROM hive.{self.schema}.before")
        self.exists = case.before is not None

    def command(self, user: str) -> list:
        """Trino's statements run as `user`, by which they are counted."""
        case, cli = self.case, self.programs.cli
        job = {
            "file": self.input(),
            "table": self.table,
            "source": f"trino+http://{user}@{trino_sql.address()}/{self.catalogs[-1]}"
            if self.catalogs
            else str(self.lake),
            "storage": f"{self.storage}/files" if self.catalogs and case.strategy == "storage" else None,
            "partition": case.partition,
        }
        if self.other_tool:
            job |= {"parquet": str(self.inputs.parquet(self.file)), "columns": self.columns(self.file), "key": case.key}
            job |= {"location": f"{self.storage}/files", "folder": str(self.lake / self.schema / "t"), "user": user}
            job |= {"staged": f"{self.schema}.staged", "exists": self.exists, "in_memory": case.ours == ["batches"]}
            return [sys.executable, HERE / "peers.py", self.contender.name, json.dumps(job)]
        if case.target == "start":
            return [cli, "--version"]
        if case.target == "query":
            sql = f"SELECT * FROM {self.schema}.staged"
            if self.contender == "cli":
                return [cli, "sql", sql, "--source", job["source"], "--output", self.output]
            return [self.programs.library, json.dumps({"source": job["source"], "work": {"query": sql}})]
        if self.contender in ("files", "batches", "structs"):
            return [
                self.programs.library,
                json.dumps({"source": job["source"], "work": {"write": job | {"form": self.contender}}}),
            ]
        flags = {"source": job["source"], "table": self.table, "mode": self.mode, "strategy": case.strategy}
        flags |= {"storage": job["storage"], "partition-by": case.partition, "key": ",".join(case.key)}
        flags["staging-catalog"] = job["storage"] and case.target == "iceberg" and "hive"
        flags["iceberg-catalog"] = self.direct and os.environ["LAKEQL_TEST_ICEBERG"]
        flags["load-id"] = case.load_id and uuid.uuid4().hex
        command = [cli, "write", job["file"], *(f"--{flag}={value}" for flag, value in flags.items() if value)]
        command += case.flags
        # Left to itself, lakeql would read these as doubles, and store something other than its peers do.
        decimals = [f"--type={name}={kind}" for name, kind in self.columns(self.file).items() if "decimal" in kind]
        return command + decimals if self.file.endswith(".csv") else command

    def inspect(self, result: dict) -> dict:
        target, rows = self.case.target, self.inputs.rows(self.file)
        totals = Totals(self.inputs.rows(self.case.expected or self.file))
        found = {"rows": rows.select(pl.len()).collect().item()}
        if self.catalogs:
            count = f"SELECT count(*) FROM system.runtime.queries WHERE \"user\" = '{self.schema}'"
            found["statements"] = trino_sql.query(count)[0][0]
        if target == "query":
            if self.contender == "cli":
                totals.require(totals.of_frame(pl.scan_parquet(self.output)))
            elif (result["rows"], result["first_column_sum"]) != (totals.rows, totals.expected[2]):
                raise RuntimeError(f"wrong rows: {result}")
            return found

        copies = 2 if self.case.before and self.mode == "append" else 1
        if target == "embedded":
            from deltalake import DeltaTable

            folder = str(self.lake / self.schema / "t")
            totals.require(totals.of_frame(pl.scan_delta(folder)), copies)
            sizes = pl.DataFrame(DeltaTable(folder).get_add_actions())["size_bytes"].to_list()
        elif target == "iceberg":
            totals.require(totals.of_trino(f"{self.iceberg}.{self.table}"), copies)
            files = f'{self.iceberg}.{self.schema}."t$files"'
            sizes = [size for (size,) in trino_sql.query(f"SELECT file_size_in_bytes FROM {files}")]
            if self.direct and self.case.before == "lineitem_not_null":
                definition = trino_sql.query(f"SHOW CREATE TABLE {self.iceberg}.{self.table}")[0][0]
                if definition.count("NOT NULL") != len(self.columns(LINEITEM)):
                    raise RuntimeError(f"a column lost its NOT NULL: {definition}")
        else:
            totals.require(totals.of_trino(f"hive.{self.table}"), copies)
            listed = peers.s3().get_file_info(
                FileSelector(f"{self.storage.removeprefix('s3://')}/files", recursive=True)
            )
            sizes = [entry.size for entry in listed if entry.type == FileType.File and entry.size > 0]
        return found | {"stored": sum(sizes), "files": len(sizes)}
