"""The profilers and the apps of the benchmarks of live processes."""

from __future__ import annotations

import contextlib
import math
import os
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
from typing import TypeVar

import java_apps
from dotnet_apps import Runtime, UnavailableError, fetch, start
from recordings import SIDEFLAME

DEFAULT_HZ = 99
SETTLE_S = 1.5  # for what a profiler reads at its start
PATIENCE_S = 60
JVM_DEFAULTS = ["-XX:+UsePerfData", "-XX:+PerfDisableSharedMem"]  # but for the file in /tmp

App = subprocess.Popen[str]
Result = TypeVar("Result")


@dataclass(frozen=True)
class Contender:
    """A profiler that records from when its output appears until it gets SIGINT."""

    name: str
    command: Callable[[int, Path], Sequence[object]]  # from the pid and a folder for its output
    hz: int = DEFAULT_HZ
    is_ours: bool = False
    env: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Workload:
    name: str
    start: Callable[[], AbstractContextManager[App]]


class EndedEarlyError(Exception):
    """A profiler was gone before its window had been measured."""


def ours(engine: str, hz: int = DEFAULT_HZ) -> Contender:
    def command(pid: int, folder: Path) -> list[object]:
        options = ["--engine", engine, "-i", f"{hz}hz", "-d", 0]
        return [SIDEFLAME, "profile", pid, *options, "-o", folder / "a.nettrace"]

    return Contender(f"sideflame profile --engine {engine}", command, hz, is_ours=True)


def perf_record(hz: int = DEFAULT_HZ) -> Iterator[Contender]:
    def command(pid: int, folder: Path) -> list[object]:
        return ["perf", "record", "-F", hz, "-g", "-B", "-N", "-p", pid, "-o", folder / "perf.data"]

    if shutil.which("perf"):
        yield Contender("perf record -g", command, hz)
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


def async_profiler(event: str, hz: int = DEFAULT_HZ) -> Iterator[Contender]:
    tool = os.environ.get("ASPROF") or shutil.which("asprof")

    def command(pid: int, folder: Path) -> list[object]:
        options = ["-e", event, "-i", 10**9 // hz, "-d", 3600, "-o", "jfr"]
        return [tool, *options, "-f", folder / "a.jfr", pid]

    if tool:
        yield Contender(f"asprof -e {event}", command, hz)
    else:
        print("Leaving out async-profiler: set ASPROF to its asprof", file=sys.stderr)


def workloads(app: str, only: str | None) -> Iterator[Workload]:
    """`app`, of bench/apps, on each runtime."""
    if only in (None, ".NET"):
        yield Workload(".NET", lambda: start(Runtime.of_sdk(), app))
    if only not in (None, "JVM"):
        return
    try:
        jdk = java_apps.Jdk.of_machine()
    except UnavailableError as error:
        print(f"Leaving out the JVM: {error}", file=sys.stderr)
        return
    yield Workload("JVM", lambda: java_apps.start(jdk, app, options=JVM_DEFAULTS))


def ask(app: App, line: object = "") -> list[int]:
    assert app.stdin and app.stdout
    app.stdin.write(f"{line}\n")
    app.stdin.flush()
    return [int(word) for word in app.stdout.readline().split()]


@contextlib.contextmanager
def recording(contender: Contender, pid: int) -> Iterator[int]:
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
            yield profiler.pid
            if profiler.poll() is not None:
                said.seek(0)
                raise EndedEarlyError(f"{contender.name} ended early:\n{said.read()}")
            profiler.send_signal(signal.SIGINT)
            profiler.wait(PATIENCE_S)
        finally:
            profiler.kill()
            profiler.wait()


def measure_under(contender: Contender, app: App, measure: Callable[[int], Result]) -> Result:
    """Call `measure` with the profiler's pid while it records.

    perf record now and then ends at once, and says nothing. So a peer gets further tries.
    """
    for _ in range(0 if contender.is_ours else 3):
        with contextlib.suppress(EndedEarlyError):
            with recording(contender, app.pid) as pid:
                result = measure(pid)
            return result
    with recording(contender, app.pid) as pid:
        return measure(pid)


def margin_of(values: Sequence[float]) -> float:
    """Half the 95% confidence interval of the mean, by an expansion of Student's t."""
    z, freedom = statistics.NormalDist().inv_cdf(0.975), len(values) - 1
    t = z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)
    return t * statistics.stdev(values) / math.sqrt(len(values))
