"""Measure how much each profiler slows a busy process, from end to end.

Exits with 1 if a target is missed. docs/benchmarks.md explains the method.
"""

from __future__ import annotations

import argparse
import math
import random
import statistics
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import profilers
from profilers import App, Contender, Workload, ask, margin_of, measure_under, ours
from results import Verdict, table, verdict_table

MAX_DOTNET_PERCENT = 0.25
MAX_MARGIN = 0.25
WARM_UP_S = 5
STEP_S = 0.25  # each answer takes the processor's speed anew


@dataclass(frozen=True)
class Slowdown:
    contender: Contender
    percent: float
    margin: float  # of the 95% confidence interval

    def __str__(self) -> str:
        return f"{self.percent:.2f}% ± {self.margin:.2f}"


def contenders_for(workload: Workload) -> list[Contender]:
    peer = (
        profilers.async_profiler("itimer") if workload.name == "JVM" else profilers.dotnet_trace()
    )
    return [ours("perf"), ours("agent"), *profilers.perf_record(), *peer]


def throughput(app: App, seconds: float) -> float:
    work, clock = ask(app)
    steps = math.ceil(seconds / STEP_S)
    for _ in range(steps):
        time.sleep(seconds / steps)
        later_work, later_clock = ask(app)
    return (later_work - work) / (later_clock - clock)


def slowdowns(
    workload: Workload, contenders: Sequence[Contender], rounds: int, seconds: float
) -> list[Slowdown]:
    """Each window under a profiler is compared with the two plain windows around it."""
    losses: dict[str, list[float]] = {contender.name: [] for contender in contenders}
    dice = random.Random(0)
    with workload.start() as app:
        time.sleep(WARM_UP_S)
        before = throughput(app, seconds)
        for number in range(rounds):
            print(f"Measuring {workload.name}: round {number + 1} of {rounds}", file=sys.stderr)
            for contender in dice.sample(contenders, len(contenders)):
                profiled = measure_under(contender, app, lambda _: throughput(app, seconds))
                after = throughput(app, seconds)
                losses[contender.name].append(100 * (1 - 2 * profiled / (before + after)))
                before = after
    return [
        Slowdown(c, statistics.mean(losses[c.name]), margin_of(losses[c.name])) for c in contenders
    ]


def slowdown_verdicts(name: str, results: Sequence[Slowdown]) -> Iterator[Verdict]:
    """A mean that is under its limit does not count if noise may have put it there."""
    peer = next((r for r in results if r.contender.name == "asprof -e itimer"), None)
    limit: float | None = MAX_DOTNET_PERCENT
    target = f"{limit}%"
    if name == "JVM":
        limit, target = peer.percent if peer else None, f"async-profiler's {peer or ''}".strip()
    for result in (r for r in results if r.contender.is_ours):
        met = None if limit is None else result.percent <= limit
        if met and result.margin > MAX_MARGIN:
            met = None
        label = f"{name}, {result.contender.name.split()[-1]}"
        yield Verdict(f"{label}: at most {target}", str(result), met)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=10, help="windows for each profiler (10)")
    parser.add_argument("--seconds", type=float, default=10, help="the length of a window (10)")
    parser.add_argument("--only", choices=[".NET", "JVM"], help="measure only this workload")
    arguments = parser.parse_args()
    if arguments.rounds < 4 or arguments.seconds <= 0:
        parser.error("it takes at least 4 rounds, and windows of some length")

    rows: list[list[str]] = []
    verdicts: list[Verdict] = []
    for workload in profilers.workloads("Throughput", arguments.only):
        results = slowdowns(workload, contenders_for(workload), arguments.rounds, arguments.seconds)
        rows += [[workload.name, f"`{r.contender.name}`", str(r)] for r in results]
        verdicts += slowdown_verdicts(workload.name, results)
    print(f"{table(['Workload', 'Profiler', 'Slowdown'], rows, 2)}\n\n{verdict_table(verdicts)}")
    return 1 if any(verdict.met is False for verdict in verdicts) else 0


if __name__ == "__main__":
    sys.exit(main())
