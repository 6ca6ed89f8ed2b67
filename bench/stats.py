"""How soon `stats` shows its first figures, and its memory beside that of dotnet-counters."""

from __future__ import annotations

import contextlib
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import dotnet_apps
import java_apps
from results import MIB, Verdict, conclude

# The program that goes into containers. In the other, shared libraries alone count for 3 MiB.
STATIC = dotnet_apps.BUILD / "static/sideflame"
SIDEFLAME = Path(os.environ.get("SIDEFLAME", STATIC))
MAX_FIRST_MS = 200
MEMORY_TIMES = 10
RUNS = 9
SECONDS = 6


def first_figures(name: str, pid: int) -> Verdict:
    """From starting the program to its first whole line of JSON, which has rates too."""
    times = []
    for _ in range(RUNS):
        began = time.perf_counter()
        command = [str(SIDEFLAME), "stats", str(pid), "--json", "--count=1"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            assert process.stdout
            assert re.search(r'"alloc_bytes_per_second": \d', process.stdout.readline())
            times.append(1000 * (time.perf_counter() - began))
    median = statistics.median(times)
    target = f"{name}: first figures within {MAX_FIRST_MS} ms"
    return Verdict(target, f"{median:.0f} ms", median <= MAX_FIRST_MS)


def peak_bytes(pid: int) -> int:
    """The highest resident size of a process, plus the private memory of its children."""

    def kib(path: str, key: str) -> int:
        return sum(map(int, re.findall(rf"^{key}:\s*(\d+)", Path(path).read_text(), re.M)))

    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    private = sum(kib(f"/proc/{child}/smaps_rollup", r"Private_\w+") for child in children)
    return 1024 * (kib(f"/proc/{pid}/status", "VmHWM") + private)


def memory_of(command: Sequence[object], env: Mapping[str, str]) -> int:
    quiet = subprocess.DEVNULL
    words = [str(word) for word in command]
    with subprocess.Popen(words, env=env, stdin=quiet, stdout=quiet, stderr=quiet) as process:
        try:
            time.sleep(SECONDS)
            return peak_bytes(process.pid)
        finally:
            process.terminate()


def memory(runtime: dotnet_apps.Runtime, pid: int, folder: str) -> Verdict:
    target = f"1/{MEMORY_TIMES} of dotnet-counters' memory"
    env = {**os.environ, **runtime.tool_env, "TMPDIR": folder}
    ours = memory_of([SIDEFLAME, "stats", pid, "-o", f"{folder}/ours.csv"], env)
    try:
        tool = dotnet_apps.fetch("dotnet-counters")
    except dotnet_apps.UnavailableError:
        return Verdict(target, f"{ours / MIB:.1f} MiB", None)
    theirs = memory_of([tool, "collect", "-p", pid, "-o", f"{folder}/theirs.csv"], env)
    measured = f"{ours / MIB:.1f} MiB against {theirs / MIB:.1f}: 1/{theirs / ours:.1f}"
    return Verdict(target, measured, MEMORY_TIMES * ours <= theirs)


def main() -> int:
    if "SIDEFLAME" not in os.environ:
        subprocess.run(["make", "-C", dotnet_apps.ROOT, "static"], stdout=sys.stderr, check=True)
    runtime, jdk = dotnet_apps.Runtime.of_sdk(), java_apps.Jdk.of_machine()
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        app = stack.enter_context(dotnet_apps.start(runtime, "Gauges", env={"TMPDIR": folder}))
        jvm = stack.enter_context(java_apps.start(jdk, "JavaGauges", options=["-XX:+UsePerfData"]))
        verdicts = [first_figures(".NET", app.pid), first_figures("JVM", jvm.pid)]
        verdicts.append(memory(runtime, app.pid, folder))
        jvm.communicate()  # It then ends by itself, and removes its file of counters.
    return conclude(verdicts)


if __name__ == "__main__":
    sys.exit(main())
