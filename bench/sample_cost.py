"""Measure what one sample costs the target and the profiler, in microseconds.

Exits with 1 if a target is missed. docs/benchmarks.md explains the method.
"""

from __future__ import annotations

import argparse
import contextlib
import math
import statistics
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import profilers
from profilers import DEFAULT_HZ, App, Contender, Workload, ask, margin_of, measure_under, ours
from results import Verdict, table, verdict_table
from slowdown import Slowdown, slowdown_verdicts

HIGH_HZ = 4000
WINDOW_NS = 500_000_000
WINDOWS, PLAIN_WINDOWS = 8, 4
CLOCK_MONOTONIC_COARSE = 6
TICK_HZ = round(1 / time.clock_getres(CLOCK_MONOTONIC_COARSE))  # no CPU timer is faster


@dataclass(frozen=True)
class Window:
    cpu_ns: int  # of the thread that works
    target_ns: int  # its interruptions, and the CPU time of the other threads
    profiler_ns: int
    pieces: int


@dataclass(frozen=True)
class Figure:
    """Microseconds a sample, with half the 95% confidence interval."""

    mean: float
    margin: float

    def __str__(self) -> str:
        return f"{self.mean:.1f} ± {self.margin:.1f}"


@dataclass(frozen=True)
class SampleCost:
    contender: Contender
    target: Figure
    profiler: Figure
    even: Figure

    @property
    def slowdown(self) -> Slowdown:
        """Of the CPU time that was sampled."""
        scale = self.contender.hz / 10**4
        margin = math.hypot(self.target.margin, self.profiler.margin)
        mean = self.target.mean + self.profiler.mean
        return Slowdown(self.contender, mean * scale, margin * scale)


def thread_clocks(pid: int) -> dict[str, int]:
    clocks = {}
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(OSError):  # It has ended.
            clocks[thread.name] = int((thread / "schedstat").read_text().split()[0])
    return clocks


def cpu_since(pid: int, before: dict[str, int]) -> list[int]:
    return sorted(ns - before.get(thread, 0) for thread, ns in thread_clocks(pid).items())


def window(app: App, profiler: int | None = None) -> Window:
    app_before, profiler_before = thread_clocks(app.pid), thread_clocks(profiler or app.pid)
    pieces, interrupted_ns = ask(app, WINDOW_NS)
    *others_ns, cpu_ns = cpu_since(app.pid, app_before)
    profiler_ns = sum(cpu_since(profiler, profiler_before)) if profiler else 0
    return Window(cpu_ns, interrupted_ns + sum(others_ns), profiler_ns, pieces)


def cost_of(contender: Contender, under: Sequence[Window], plain: Sequence[Window]) -> SampleCost:
    samples = statistics.mean(w.cpu_ns for w in under) * contender.hz / 10**9
    piece_ns = WINDOW_NS / statistics.mean(w.pieces for w in plain)

    def added(with_it: Sequence[float], without: Sequence[float]) -> Figure:
        mean = statistics.mean(with_it) - statistics.mean(without)
        margin = math.hypot(margin_of(with_it), margin_of(without))
        return Figure(mean / samples / 1000, margin / samples / 1000)

    return SampleCost(
        contender,
        added([w.target_ns for w in under], [w.target_ns for w in plain]),
        added([w.profiler_ns for w in under], [w.profiler_ns for w in plain]),
        added([-w.pieces * piece_ns for w in under], [-w.pieces * piece_ns for w in plain]),
    )


def contenders_for(workload: Workload, rates: str) -> Iterator[Contender]:
    choices = {"high": (HIGH_HZ, TICK_HZ), "default": (DEFAULT_HZ, DEFAULT_HZ)}
    for event_hz, timer_hz in (hz for name, hz in choices.items() if rates in (name, "both")):
        yield ours("perf", event_hz)
        yield from profilers.perf_record(event_hz)
        yield ours("agent", timer_hz)
        if workload.name == "JVM":
            yield from profilers.async_profiler("itimer", timer_hz)
            yield from profilers.async_profiler("cpu", event_hz)


def costs(workload: Workload, rates: str) -> Iterator[SampleCost]:
    """The windows under a profiler are compared with the plain ones before and after."""
    with workload.start() as app:
        before = [window(app) for _ in range(2 * PLAIN_WINDOWS)][PLAIN_WINDOWS:]
        for contender in contenders_for(workload, rates):
            print(f"Measuring {workload.name}: {contender.name}", file=sys.stderr)
            # The first samples make a profiler read symbols, and are left out.
            under = measure_under(
                contender, app, lambda pid: [window(app, pid) for _ in range(1 + WINDOWS)][1:]
            )
            after = [window(app) for _ in range(PLAIN_WINDOWS)]
            yield cost_of(contender, under, before + after)
            before = after


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=[".NET", "JVM"], help="measure only this workload")
    parser.add_argument("--rates", choices=["high", "default", "both"], default="both")
    arguments = parser.parse_args()

    rows: list[list[str]] = []
    verdicts: list[Verdict] = []
    for workload in profilers.workloads("Pieces", arguments.only):
        results = list(costs(workload, arguments.rates))
        for r in results:
            figures = r.contender.hz, r.target, r.profiler, r.slowdown, r.even
            rows.append([workload.name, f"`{r.contender.name}`", *map(str, figures)])
        usual = [r.slowdown for r in results if r.contender.hz == DEFAULT_HZ]
        verdicts += slowdown_verdicts(workload.name, usual)
    head = ["Workload", "Profiler", "Hz", "Target, µs", "Profiler, µs", "Both", "Slower work, µs"]
    print(f"{table(head, rows, 2)}\n\n{verdict_table(verdicts)}")
    return int(any(verdict.met is False for verdict in verdicts))


if __name__ == "__main__":
    sys.exit(main())
