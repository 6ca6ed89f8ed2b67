"""Measure how much each profiler slows a busy process, and what sideflame itself uses.

Exits with 1 if a target is missed. docs/benchmarks.md explains the method.
"""

from __future__ import annotations

import argparse
import contextlib
import math
import os
import random
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path

import java_apps
from dotnet_apps import Runtime, UnavailableError, fetch, start
from measure import GNU_TIME
from recordings import SIDEFLAME
from results import MIB, Verdict, table, verdict_table
from web_load import web_load

MAX_SLOWDOWN_PERCENT = 1
MAX_OWN_CPU_PERCENT = 2
MAX_OWN_MIB = 64
WARM_UP_S = 5
WEB_WARM_UP_S = 30  # until it has stopped compiling itself again
SETTLE_S = 1.5  # for what a profiler reads at its start
STEP_S = 0.25  # each answer takes the processor's speed anew
OWN_COST_S = 30
PATIENCE_S = 60
JVM_DEFAULTS = ["-XX:+UsePerfData", "-XX:+PerfDisableSharedMem"]  # but for the file in /tmp

App = subprocess.Popen[str]


@dataclass(frozen=True)
class Contender:
    """A profiler that records from when its output appears until it gets SIGINT."""

    name: str
    command: Callable[[int, Path], Sequence[object]]  # from the pid and a folder for its output
    is_ours: bool = False
    env: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Workload:
    """An app that answers each line with the work done so far, and its clock in nanoseconds."""

    name: str
    start: Callable[[], AbstractContextManager[App]]
    contenders: Sequence[Contender]


@dataclass(frozen=True)
class Slowdown:
    contender: Contender
    percent: float
    margin: float  # of the 95% confidence interval

    def __str__(self) -> str:
        return f"{self.percent:.2f}% ± {self.margin:.2f}"


class EndedEarlyError(Exception):
    """A profiler was gone before its window had been measured."""


def ours(engine: str) -> Contender:
    def command(pid: int, folder: Path) -> list[object]:
        return [SIDEFLAME, "profile", pid, "--engine", engine, "-d", 0, "-o", folder / "a.nettrace"]

    return Contender(f"sideflame profile --engine {engine}", command, is_ours=True)


def perf_record() -> Iterator[Contender]:
    def command(pid: int, folder: Path) -> list[object]:
        return ["perf", "record", "-F", 99, "-g", "-B", "-N", "-p", pid, "-o", folder / "perf.data"]

    if shutil.which("perf"):
        yield Contender("perf record -F 99 -g", command)
    else:
        print("Leaving out perf, which is not installed", file=sys.stderr)


def dotnet_trace() -> Iterator[Contender]:
    try:
        tool = fetch("dotnet-trace")
    except UnavailableError as error:
        print(f"Leaving out dotnet-trace: {error}", file=sys.stderr)
        return

    def command(pid: int, folder: Path) -> list[object]:
        variables = Path(f"/proc/{pid}/environ").read_text().split("\0")
        private = next(v.removeprefix("TMPDIR=") for v in variables if v.startswith("TMPDIR="))
        port = f"{next(Path(private).glob('dotnet-diagnostic-*'))},connect"
        return [tool, "collect", "--dport", port, "-o", folder / "a.nettrace"]

    yield Contender("dotnet-trace collect", command, env=Runtime.of_sdk().tool_env)


def async_profiler() -> Iterator[Contender]:
    tool = os.environ.get("ASPROF") or shutil.which("asprof")

    def command(pid: int, folder: Path) -> list[object]:
        return [tool, "-e", "itimer", "-d", 3600, "-o", "jfr", "-f", folder / "a.jfr", pid]

    if tool:
        yield Contender("asprof -e itimer", command)
    else:
        print("Leaving out async-profiler: set ASPROF to its asprof", file=sys.stderr)


def jvm_workloads() -> Iterator[Workload]:
    try:
        jdk = java_apps.Jdk.of_machine()
    except UnavailableError as error:
        print(f"Leaving out the JVM: {error}", file=sys.stderr)
        return
    yield Workload(
        "JVM",
        lambda: java_apps.start(jdk, "Throughput", options=JVM_DEFAULTS),
        [ours("perf"), ours("agent"), *perf_record(), *async_profiler()],
    )


def workloads() -> list[Workload]:
    return [
        Workload(
            ".NET",
            lambda: start(Runtime.of_sdk(), "Throughput"),
            [ours("perf"), ours("agent"), *perf_record(), *dotnet_trace()],
        ),
        *jvm_workloads(),
    ]


@contextlib.contextmanager
def recording(contender: Contender, pid: int) -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as said:
        profiler = subprocess.Popen(
            list(map(str, contender.command(pid, Path(folder)))),
            stdin=subprocess.DEVNULL,
            stdout=said,
            stderr=said,
            env={**os.environ, **contender.env},
            # A background job inherits SIGINT as ignored, and some tools leave it so.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        try:
            while profiler.poll() is None and not any(Path(folder).iterdir()):
                time.sleep(0.05)
            time.sleep(SETTLE_S)
            yield
            if profiler.poll() is not None:
                said.seek(0)
                raise EndedEarlyError(f"{contender.name} ended early:\n{said.read()}")
            profiler.send_signal(signal.SIGINT)
            profiler.wait(PATIENCE_S)
        finally:
            profiler.kill()
            profiler.wait()


def throughput(app: App, seconds: float) -> float:
    def ask() -> list[int]:
        assert app.stdin and app.stdout
        app.stdin.write("\n")
        app.stdin.flush()
        return [int(word) for word in app.stdout.readline().split()]

    work, clock = ask()
    steps = math.ceil(seconds / STEP_S)
    for _ in range(steps):
        time.sleep(seconds / steps)
        later_work, later_clock = ask()
    return (later_work - work) / (later_clock - clock)


def throughput_under(contender: Contender, app: App, seconds: float) -> float:
    """perf record now and then ends at once, and says nothing. So a peer gets further tries."""
    for _ in range(0 if contender.is_ours else 3):
        with contextlib.suppress(EndedEarlyError), recording(contender, app.pid):
            measured = throughput(app, seconds)
            break
    else:
        with recording(contender, app.pid):
            measured = throughput(app, seconds)
    return measured


def margin_of(values: Sequence[float]) -> float:
    """Half the 95% confidence interval of the mean, by an expansion of Student's t."""
    z, freedom = statistics.NormalDist().inv_cdf(0.975), len(values) - 1
    t = z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)
    return t * statistics.stdev(values) / math.sqrt(len(values))


def slowdowns(workload: Workload, rounds: int, seconds: float) -> list[Slowdown]:
    """Each window under a profiler is compared with the two plain windows around it."""
    losses: dict[str, list[float]] = {contender.name: [] for contender in workload.contenders}
    dice = random.Random(0)
    with workload.start() as app:
        time.sleep(WARM_UP_S)
        before = throughput(app, seconds)
        for number in range(rounds):
            print(f"Measuring {workload.name}: round {number + 1} of {rounds}", file=sys.stderr)
            for contender in dice.sample(workload.contenders, len(workload.contenders)):
                profiled = throughput_under(contender, app, seconds)
                after = throughput(app, seconds)
                losses[contender.name].append(100 * (1 - 2 * profiled / (before + after)))
                before = after
    return [
        Slowdown(c, statistics.mean(losses[c.name]), margin_of(losses[c.name]))
        for c in workload.contenders
    ]


def slowdown_verdicts(name: str, results: Sequence[Slowdown]) -> Iterator[Verdict]:
    best = min(
        (r for r in results if not r.contender.is_ours), key=lambda r: r.percent, default=None
    )
    for result in (r for r in results if r.contender.is_ours):
        label = f"{name}, {result.contender.name.split()[-1]}"
        met = result.percent <= MAX_SLOWDOWN_PERCENT
        yield Verdict(f"{label}: at most {MAX_SLOWDOWN_PERCENT}% slower", str(result), met)
        if best:
            is_tied = result.percent - best.percent <= math.hypot(result.margin, best.margin)
            yield Verdict(f"{label}: the lowest, or tied", f"the best peer has {best}", is_tied)


def own_cost_verdicts() -> Iterator[Verdict]:
    """A whole default profile of ASP.NET under load, with attaching and the flame graph."""
    print("Measuring sideflame's own cost", file=sys.stderr)
    with (
        start(Runtime.with_aspnet(), "Web") as app,
        web_load(app),
        tempfile.TemporaryDirectory() as folder,
    ):
        time.sleep(WEB_WARM_UP_S)
        command = [GNU_TIME, "--format=%U %S %e %M", f"--output={folder}/cost", str(SIDEFLAME)]
        command += ["profile", str(app.pid), "--engine", "perf", "-d", str(OWN_COST_S)]
        subprocess.run(command, cwd=folder, capture_output=True, check=True)
        user, system, elapsed, kib = map(float, Path(folder, "cost").read_text().split())
    percent, mib = 100 * (user + system) / elapsed, kib * 1024 / MIB
    target = f"sideflame uses under {MAX_OWN_CPU_PERCENT}% of a core"
    yield Verdict(target, f"{percent:.2f}%", percent < MAX_OWN_CPU_PERCENT)
    yield Verdict(f"sideflame uses under {MAX_OWN_MIB} MiB", f"{mib:.1f} MiB", mib < MAX_OWN_MIB)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=10, help="windows for each profiler (10)")
    parser.add_argument("--seconds", type=float, default=10, help="the length of a window (10)")
    parser.add_argument("--only", metavar="WORKLOAD", help="measure only this workload")
    arguments = parser.parse_args()
    if arguments.rounds < 4 or arguments.seconds <= 0:
        parser.error("it takes at least 4 rounds, and windows of some length")

    rows: list[list[str]] = []
    verdicts: list[Verdict] = []
    for workload in workloads():
        if arguments.only not in (None, workload.name):
            continue
        results = slowdowns(workload, arguments.rounds, arguments.seconds)
        rows += [[workload.name, f"`{r.contender.name}`", str(r)] for r in results]
        verdicts += slowdown_verdicts(workload.name, results)
    if not arguments.only:
        verdicts += own_cost_verdicts()
    print(f"{table(['Workload', 'Profiler', 'Slowdown'], rows, 2)}\n\n{verdict_table(verdicts)}")
    return 1 if any(verdict.met is False for verdict in verdicts) else 0


if __name__ == "__main__":
    sys.exit(main())
