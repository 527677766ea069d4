"""Runs lakeql and its peers side by side on the same inputs and servers, and prints a Markdown table."""

import argparse
import importlib.metadata
import json
import os
import platform
import shlex
import statistics
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from fnmatch import fnmatch
from itertools import chain
from pathlib import Path

import growth
import trino_sql
from cases import CASES, Case, Peer
from inputs import Inputs
from trial import Programs, Trial

ROOT = Path(__file__).resolve().parent.parent
WARM_UP_SCALE = 0.02
WARM_UP_WRITES = 60
HEADINGS = [
    "Work",
    "Contender",
    "Seconds",
    "CPU s",
    "Peak MB",
    "Stored MB",
    "Files",
    "Statements",
    "lakeql's speed",
    "Goal",
]


def arguments():
    parser = argparse.ArgumentParser(prog="benchmarks/run", description=__doc__)
    parser.add_argument(
        "cases", nargs="*", metavar="CASE", help="names or patterns, such as 'csv-*'; '*' is every case"
    )
    parser.add_argument("--list", action="store_true", help="list the cases")
    parser.add_argument(
        "--scale", type=float, default=1, help="the size of the inputs; 1 is 6 million rows of lineitem"
    )
    parser.add_argument("--repeat", type=int, help="runs of each contender, of which the median counts")
    parser.add_argument("--cold", action="store_true", help="do not warm Trino up first")
    parser.add_argument("--growth", action="store_true", help="in place of the cases, load awkward shapes at two sizes")
    parser.add_argument("--no-peers", action="store_true", help="run lakeql alone")
    parser.add_argument(
        "--bin", type=Path, metavar="FOLDER", help="use the lakeql and lakeql-bench there, and build nothing"
    )
    parser.add_argument(
        "--data", type=Path, default=ROOT / "target/benchmarks", metavar="FOLDER", help="where inputs are kept"
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also save the figures here")
    options = parser.parse_args()
    for pattern in options.cases:
        if not any(fnmatch(case.name, pattern) for case in CASES):
            parser.error(f"no case is named {pattern}; see --list")
    if options.scale <= 0 or (options.repeat is not None and options.repeat < 1):
        parser.error("--scale and --repeat must be above zero")
    return options


def build() -> Path:
    subprocess.run(["cargo", "build", "--release", "-p", "lakeql-cli", "-p", "lakeql-bench"], cwd=ROOT, check=True)
    return ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "release"


@contextmanager
def servers(needed: bool):
    """Those of `scripts/servers`: the ones that the environment names, or new ones for this run."""
    if not needed or "LAKEQL_TEST_TRINO" in os.environ:
        yield
        return
    state, script = tempfile.mkdtemp(), ROOT / "scripts/servers"
    try:
        subprocess.run([script, "benchmark", state], check=True)
        words = shlex.split(Path(state, "env").read_text())
        os.environ.update(word.split("=", 1) for word in words if word != "export")
        yield
    finally:
        subprocess.run([script, "stop", state], check=True)


def warm_up_servers(options, programs: Programs, chosen: list[Case]):
    """A cluster in use has compiled its own code. A new one would do that on the cores being timed."""
    direct = [case for case in chosen if case.strategy == "iceberg"]
    for case in [CASES[0], *direct[:1]] * WARM_UP_WRITES:
        Trial(case, "cli", Inputs(options.data.resolve(), WARM_UP_SCALE), programs).run(check=False)


def label(contender: str | Peer) -> str:
    if isinstance(contender, Peer):
        return contender.name.replace("_", " ")
    return "lakeql CLI" if contender == "cli" else "lakeql library"


def run_case(case: Case, options, programs: Programs) -> list[tuple[str | Peer, dict]]:
    """Contenders take turns, so that a change in the machine's speed falls on all of them."""
    contenders = [*case.ours, *([] if options.no_peers else case.peers)]
    scale, repeat = options.scale * case.scale_factor, options.repeat or case.repeat
    warm_up = [WARM_UP_SCALE] if repeat == 1 and scale > WARM_UP_SCALE and case.target != "embedded" else []
    scales, runs, errors = warm_up + [scale] * repeat, {contender: [] for contender in contenders}, {}
    for turn, turn_scale in enumerate(scales, 1):
        for contender in (contender for contender in contenders if contender not in errors):
            trial = Trial(case, contender, Inputs(options.data.resolve(), turn_scale), programs)
            try:
                runs[contender].append(trial.run(check=turn == len(scales)))
            except Exception as error:
                print(f"{case.name}, {label(contender)}: {error}", file=sys.stderr)
                errors[contender] = {"error": str(error)}

    def summary(runs: list[dict]) -> dict:
        medians = {name: statistics.median(run[name] for run in runs) for name in ("seconds", "cpu")}
        return runs[-1] | medians | {"memory": max(run["memory"] for run in runs)}

    return [(contender, errors.get(contender) or summary(runs[contender][len(warm_up) :])) for contender in contenders]


def cells(case: Case, contender: str | Peer, result: dict, ours: dict) -> list[str]:
    if "error" in result:
        return [label(contender), "failed"] + [""] * 7
    speed = goal = ""
    if isinstance(contender, Peer) and "error" not in ours:
        ratio = (result["seconds"] / result["rows"]) / (ours["seconds"] / ours["rows"])
        speed = f"{ratio:.2f}×"
        if contender.goal:
            goal = f"{contender.goal:.3g}×: " + ("met" if ratio >= contender.goal else "missed")
        if contender.floor and ratio < contender.floor:
            goal += f", below the floor of {contender.floor:.3g}×"
    elif case.goal_mb and not isinstance(contender, Peer):
        goal = f"{case.goal_mb} MB: " + ("met" if result["memory"] <= case.goal_mb * 1e6 else "missed")
    stored = f"{result['stored'] / 1e6:.1f}" if "stored" in result else ""
    figures = [f"{result['seconds']:.3g}", f"{result['cpu']:.3g}", f"{result['memory'] / 1e6:.0f}", stored]
    return [label(contender), *figures, str(result.get("files", "")), str(result.get("statements", "")), speed, goal]


def print_row(row: list[str]):
    print(f"| {' | '.join(row)} |", flush=True)


def main() -> int:
    options = arguments()
    if options.list:
        for case in CASES:
            print(f"{case.name:20}{case.title}{'' if case.by_default else ' (only when named)'}")
        return 0
    named = [case for case in CASES if any(fnmatch(case.name, pattern) for pattern in options.cases)]
    chosen = named or [case for case in CASES if case.by_default]
    folder = (options.bin or build()).resolve()
    programs, saved = Programs(folder / "lakeql", folder / "lakeql-bench"), []
    for program in (programs.cli, programs.library):
        if not program.is_file():
            sys.exit(f"{program} is missing; build lakeql-cli and lakeql-bench")
    if options.growth:
        for row in chain([growth.HEADINGS, ["---"] * len(growth.HEADINGS)], growth.rows(programs.cli)):
            print_row(row)
        return 0
    # pyarrow's S3 client has keys and a region, and need not look for a cloud machine's.
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    needs_trino = any(case.target not in ("embedded", "start") for case in chosen)
    with servers(needs_trino):
        packages = ("polars", "pyarrow", "deltalake", "pyiceberg", "dlt", "trino")
        versions = [f"{name} {importlib.metadata.version(name)}" for name in packages]
        versions += [f"Trino server {trino_sql.query('SELECT version()')[0][0]}"] if needs_trino else []
        machine = f"{os.cpu_count()} cores, {platform.system()} {platform.machine()}"
        print(f"Scale {options.scale:g}; {machine}; {', '.join(versions)}\n")
        if needs_trino and options.scale > WARM_UP_SCALE and not options.cold:
            warm_up_servers(options, programs, chosen)
        print_row(HEADINGS)
        print_row(["---"] * len(HEADINGS))
        for case in chosen:
            results = run_case(case, options, programs)
            for at, (contender, result) in enumerate(results):
                figures = cells(case, contender, result, results[0][1])
                print_row([f"`{case.name}`: {case.title}" if at == 0 else "", *figures])
                saved.append({"case": case.name, "contender": label(contender), **result})
    if options.json:
        options.json.write_text(json.dumps(saved, indent=1))
    return int(any("error" in result for result in saved))


if __name__ == "__main__":
    sys.exit(main())
