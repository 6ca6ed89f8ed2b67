"""stacks on a small .NET app, and on one with a 1 GB heap beside dotnet-dump and dumpasync.

Both tools must count the same pending calls. Exits with 1 if a target is missed.
"""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

import dotnet_apps
from dotnet_apps import BUILD, Runtime, UnavailableError
from recordings import SIDEFLAME
from results import Verdict, conclude

MEGABYTES = 1024
PENDING = 137


def timed(*command: object, env: Mapping[str, str] | None = None) -> tuple[float, str]:
    start = time.monotonic()
    done = subprocess.run(
        list(map(str, command)), env=env, check=True, capture_output=True, text=True
    )
    return time.monotonic() - start, done.stdout


def stacks(pid: int, runs: int) -> tuple[float, float]:
    """The median time and the longest pause, in seconds."""
    times, pauses = [], []
    for _ in range(runs):
        seconds, output = timed(SIDEFLAME, "stacks", pid, "--json")
        found = json.loads(output)
        counts = [g["count"] for g in found["awaiting"] if "TakeSlot" in g["frames"][0]["name"]]
        if counts != [PENDING]:
            raise RuntimeError(f"sideflame counts {counts} calls, not {PENDING}")
        times.append(seconds)
        pauses.append(found["pause_ns"] / 1e9)
    return statistics.median(times), max(pauses)


def dumpasync(pid: int, env: Mapping[str, str]) -> float:
    tool = dotnet_apps.fetch("dotnet-dump")
    with tempfile.TemporaryDirectory(prefix="bench-", dir=BUILD) as folder:
        core = Path(folder, "core").resolve()
        collecting, _ = timed(tool, "collect", "-p", pid, "-o", core, env=env)
        reading, text = timed(tool, "analyze", core, "-c", "dumpasync", "-c", "exit", env=env)
    if text.count("Knot+<TakeSlot>d__") != PENDING:
        raise RuntimeError("dumpasync counts other calls")
    return collecting + reading


def main() -> int:
    runtime = Runtime.of_sdk()
    dll = runtime.app("Knot", "-debug:portable")
    with dotnet_apps.start(runtime, dll, "cycle", "awaits") as app:
        small, _ = stacks(app.pid, 9)
    checks = [("a small app in 100 ms", f"{small * 1000:.0f} ms", small <= 0.1)]
    with tempfile.TemporaryDirectory(prefix="app-") as sockets:
        own = {"TMPDIR": sockets}
        # Its awaits keep changing, so that it has to be stopped.
        with dotnet_apps.start(runtime, dll, "awaits", MEGABYTES, "churn", env=own) as app:
            large, pause = stacks(app.pid, 5)
            checks.append(("1 GB: a pause under 500 ms", f"{pause * 1000:.0f} ms", pause < 0.5))
            try:
                theirs = dumpasync(app.pid, {**os.environ, **runtime.tool_env, **own})
            except UnavailableError as error:
                print(f"Measured alone, in {large:.2f} s: {error}", file=sys.stderr)
            else:
                measured = f"{large:.2f} s against {theirs:.1f} s"
                checks.append(("1 GB: 10 times as fast", measured, theirs >= 10 * large))
    return conclude([Verdict(*check) for check in checks])


if __name__ == "__main__":
    sys.exit(main())
