"""Measure how much recording requests slows a web app that serves 1,000 of them a second.

Exits with 1 if a target is missed. docs/benchmarks.md explains the method.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path

import dotnet_apps
import java_apps
import store
from dotnet_apps import Runtime
from profilers import Contender, margin_of, recording
from recordings import SIDEFLAME
from results import Verdict, conclude

MAX_SLOWDOWN_PERCENT = 5
RATE = 1000
CLIENTS = 4
WARM_UP_S = 20  # on one processor, .NET is slow to optimize what a recording makes it run
FIRST_ROUNDS = 500000  # of the app's hash, in each request

App = subprocess.Popen[str]


def command(pid: int, folder: Path) -> list[object]:
    return [SIDEFLAME, "collect", "-p", pid, "--profile", "requests", "-o", folder / "a.nettrace"]


def cpu_ns(pid: int) -> int:
    """Of the whole process, by the clock that clock_getcpuclockid() gives."""
    return time.clock_gettime_ns(~pid << 3 | 2)


def seconds_each(app: App, url: str, path: str, count: int) -> float:
    """The app has one processor and always has a request, so its CPU time sets its throughput."""
    before = cpu_ns(app.pid)
    store.send(url, [path] * count, CLIENTS)
    return (cpu_ns(app.pid) - before) / 1e9 / count


@contextlib.contextmanager
def on_own_processor(start: Callable[[], AbstractContextManager[App]]) -> Iterator[App]:
    processors = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, processors[:1])
    try:
        with start() as app:
            os.sched_setaffinity(0, processors[1:] or processors)
            yield app
    finally:
        os.sched_setaffinity(0, processors)


def warm_up(app: App, url: str, route: str, ours: Contender) -> str:
    """Returns the path of which the app serves RATE requests a second."""
    with recording(ours, app.pid), store.load(url, [f"{route}?rounds=0"], CLIENTS):
        time.sleep(WARM_UP_S)
    work = FIRST_ROUNDS
    for _ in range(3):
        work = int(work / RATE / seconds_each(app, url, f"{route}?rounds={work}", RATE // 2))
    return f"{route}?rounds={work}"


def judge(app: App, url: str, path: str, ours: Contender, *, rounds: int, limit: float) -> Verdict:
    print(f"Measuring {ours.name}", file=sys.stderr)
    before, losses = seconds_each(app, url, path, RATE), []
    for _ in range(rounds):
        with recording(ours, app.pid):
            recorded = seconds_each(app, url, path, RATE)
        after = seconds_each(app, url, path, RATE)
        losses.append(100 * (1 - (before + after) / 2 / recorded))
        before = after
    mean = statistics.mean(losses)
    return Verdict(
        f"{ours.name}: under {limit}% at {RATE:,} requests a second",
        f"{mean:.1f}% ± {margin_of(losses):.1f} at {1 / before:,.0f}",
        mean < limit,
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=8, help="recordings of each app (default 8)")
    parser.add_argument("--only", choices=["dotnet", "jvm"], help="measure one of the apps")
    arguments = parser.parse_args()
    verdicts = []
    with store.postgres() as port, store.downstream() as downstream:
        apps: dict[str, tuple[str, Callable[[], AbstractContextManager[App]]]] = {
            "dotnet": (
                "ASP.NET Core",
                lambda: dotnet_apps.start(
                    runtime := Runtime.with_aspnet(), store.store_dll(runtime), downstream, port
                ),
            ),
            "jvm": (
                "Tomcat",
                lambda: java_apps.start(java_apps.Jdk.of_machine(), "Store", downstream, port),
            ),
        }
        for name, start in [apps[arguments.only]] if arguments.only else apps.values():
            with on_own_processor(start) as app:
                assert app.stdout
                url = app.stdout.readline().strip()
                ours = Contender(name, command, is_ours=True)
                path, rounds = warm_up(app, url, "/light", ours), max(arguments.rounds, 2)
                verdicts.append(
                    judge(app, url, path, ours, rounds=rounds, limit=MAX_SLOWDOWN_PERCENT)
                )
    return conclude(verdicts)


if __name__ == "__main__":
    sys.exit(main())
