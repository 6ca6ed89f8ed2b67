"""Measure what a whole profile costs sideflame itself: CPU, memory, and time beyond -d.

Exits with 1 if a target is missed. docs/benchmarks.md explains the method.
"""

from __future__ import annotations

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import measure
from dotnet_apps import Runtime, start
from recordings import SIDEFLAME
from results import MIB, Verdict, conclude
from web_load import web_load

MAX_CPU_PERCENT = 0.5
MAX_MIB = 64
MAX_EXTRA_MS = 100
WEB_WARM_UP_S = 30  # until it has stopped compiling itself again
LONG_S, SHORT_S, SHORT_RUNS = 30, 1, 9


def profile(pid: int, seconds: int) -> measure.Cost:
    """From attaching to the flame graph."""
    with tempfile.TemporaryDirectory() as folder:
        options = ["--engine", "perf", "-d", seconds, "-o", Path(folder, "a.html")]
        return measure.once([SIDEFLAME, "profile", pid, *options], Path(folder), {}, None)


def busy_app_verdicts() -> Iterator[Verdict]:
    with start(Runtime.with_aspnet(), "Web") as app, web_load(app):
        time.sleep(WEB_WARM_UP_S)
        long, short = profile(app.pid, LONG_S), profile(app.pid, SHORT_S)
    whole = 100 * long.cpu_seconds / long.seconds
    later = 100 * (long.cpu_seconds - short.cpu_seconds) / (LONG_S - SHORT_S)
    mib = long.resident_bytes / MIB
    yield Verdict(
        f"{LONG_S} s of busy ASP.NET take at most {MAX_CPU_PERCENT}% of a core",
        f"{whole:.2f}%; after the first second, {later:.2f}%",
        whole <= MAX_CPU_PERCENT,
    )
    yield Verdict(f"and under {MAX_MIB} MiB", f"{mib:.1f} MiB", mib < MAX_MIB)


def small_app_verdict() -> Verdict:
    with start(Runtime.of_sdk(), "Pieces") as app:
        print(3600 * 10**9, file=app.stdin, flush=True)
        seconds = statistics.median(profile(app.pid, SHORT_S).seconds for _ in range(SHORT_RUNS))
    extra_ms = 1000 * (seconds - SHORT_S)
    target = f"a small .NET app takes at most {MAX_EXTRA_MS} ms beyond -d"
    return Verdict(target, f"{extra_ms:.0f} ms", extra_ms <= MAX_EXTRA_MS)


def main() -> int:
    argparse.ArgumentParser(description=__doc__).parse_args()
    return conclude([*busy_app_verdicts(), small_app_verdict()])


if __name__ == "__main__":
    sys.exit(main())
