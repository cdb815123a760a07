"""Runs the benchmarks and prints one table.

    python -m benchmarks                     everything but `endurance`, which takes an hour
    python -m benchmarks uniform fleet=100   some, with `fleet` at another size

If BENCH_JSON names a file, the figures are written there too. The exit status is 1 if a benchmark could not run.
"""

import asyncio
import json
import os
import sys
import time
import traceback
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from benchmarks import (
    aks,
    burst,
    commands,
    endurance,
    fairness,
    fleet,
    following,
    kubernetes,
    one_cluster,
    outscale,
    peer,
    pool,
    rollout,
    simulator_reads,
)
from benchmarks.rows import Row, format_value

Benchmark = Callable[..., Awaitable[list[Row]]]

# The stages run one at a time. The benchmarks of one stage run side by side, because they mostly wait.
STAGES: list[dict[str, Benchmark]] = [
    {"uniform": one_cluster.uniform},
    {"commands": commands.commands},
    {"simulator_reads": simulator_reads.simulator_reads},
    {"outscale": outscale.outscale},
    {"terraform": peer.terraform, "recorded": one_cluster.recorded},
    {"aks": aks.aks},
    {"following": following.following},
    {"failover": burst.failover},
    {"burst": burst.burst},
    {"fairness": fairness.fairness},
    {"rollout": rollout.rollout},
    {"pool": pool.pool},
    {"kubernetes": kubernetes.kubernetes},
    {"fleet": fleet.fleet},
    {"large_fleet": fleet.large_fleet},
    {"endurance": endurance.endurance},
]
_ONLY_IF_NAMED = ("endurance",)
_SIZED = dict.fromkeys(("failover", "burst", "rollout", "fleet", "large_fleet"), (10, "clusters"))
"""The benchmarks that take a size, each with its smallest size and what that counts."""
_SIZED["endurance"] = (3, "minutes")


def _parse_arguments(arguments: list[str]) -> dict[str, list[int]]:
    """Return the chosen benchmarks by name, each with its size if one was given."""
    names = [name for stage in STAGES for name in stage]
    usual = [name for name in names if name not in _ONLY_IF_NAMED]
    chosen = {}
    for name, _, size in (argument.partition("=") for argument in arguments or usual):
        if name not in names:
            sys.exit(f"error: there is no benchmark {name}. Choose from {', '.join(names)}")
        if size and name not in _SIZED:
            sys.exit(f"error: only {', '.join(_SIZED)} take a size")
        if size and not (size.isdecimal() and int(size) >= _SIZED[name][0]):
            sys.exit(f"error: the size of {name} is {_SIZED[name][0]} {_SIZED[name][1]} or more")
        chosen[name] = [int(size)] if size else []
    return chosen


async def _measure(name: str, benchmark: Benchmark, size: list[int]) -> list[Row] | None:
    started = time.monotonic()
    try:
        return await benchmark(*size)
    except Exception:
        traceback.print_exc()  # The other benchmarks' figures are still worth having.
        return None
    finally:
        print(f"{name} took {time.monotonic() - started:.0f} s", file=sys.stderr)


def _add_terraform_ratios(rows: list[Row]) -> None:
    by_measure = {row.measure: row for row in rows}
    for row in rows:
        if "Terraform" in row.measure and (ours := by_measure.get(row.measure.replace("Terraform", "trueup"))):
            ours.details["times as fast as Terraform"] = row.value / ours.value


def _table(rows: list[Row]) -> Table:
    table = Table("Measure", "Result", "Last release", "Floor", "At most", "Met", "Details", box=box.MARKDOWN)
    for row in rows:
        details = ", ".join(f"{name} {format_value(value)}" for name, value in row.details.items())
        met = {True: "yes", False: "NO", None: ""}[row.met]
        value, released, floor, at_most = map(format_value, (row.value, row.released, row.floor, row.at_most))
        table.add_row(*map(Text, (row.measure, f"{value} {row.unit}", released, floor, at_most, met, details)))
    return table


async def main(chosen: dict[str, list[int]]) -> bool:
    """Run the chosen benchmarks, print the table, and return whether all of them ran."""
    results: list[list[Row] | None] = []
    for stage in STAGES:
        results += await asyncio.gather(
            *(_measure(name, stage[name], chosen[name]) for name in stage if name in chosen)
        )
    rows = [row for result in results for row in result or []]
    _add_terraform_ratios(rows)
    Console(width=None if sys.stdout.isatty() else 220).print(_table(rows))
    if file := os.environ.get("BENCH_JSON"):
        document = {"rows": [asdict(row) | {"met": row.met} for row in rows]}
        Path(file).write_text(json.dumps(document, indent=2) + "\n")
    return None not in results


if __name__ == "__main__":
    sys.exit(not asyncio.run(main(_parse_arguments(sys.argv[1:]))))
