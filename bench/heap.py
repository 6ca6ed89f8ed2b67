"""The heap of a .NET process of 8 million objects, with sideflame and with dotnet-gcdump.

Each tool writes a .gcdump file of a process of its own. sideflame is also timed at a tenth of the
size, or with --large at ten times it, in 8 GB of memory. Exits with 1 if a target is missed.
"""

from __future__ import annotations

import json
import re
import resource
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import dotnet_apps
import measure
from dotnet_apps import BUILD, Runtime, UnavailableError
from recordings import SIDEFLAME
from results import Verdict, conclude

OBJECTS = 8_000_000
MIB = 1 << 20


@dataclass(frozen=True)
class Result:
    seconds: float
    cpu_seconds: float
    pause_seconds: float
    added_bytes: int
    resident_bytes: int

    def row(self, tool: str, objects: int) -> str:
        return (
            f"| {tool} | {objects:,} | {self.seconds:.2f} s | {self.cpu_seconds:.2f} s "
            f"| {self.pause_seconds:.2f} s | {self.added_bytes / MIB:.1f} MiB "
            f"| {self.resident_bytes / objects:.0f} |"
        )


def anonymous_bytes(pid: int) -> int:
    found = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    assert found
    return int(found[1]) * 1024


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def longest_pause(app: subprocess.Popen[str]) -> float:
    """The longest that the app's clock thread has stood still since it was last asked."""
    assert app.stdin
    assert app.stdout
    app.stdin.write("\n")
    return float(app.stdout.readline()) / 1000


def snapshot(objects: int, command: Callable[[int, Path], Sequence[object]]) -> Result:
    runtime = Runtime.of_sdk()
    with (
        tempfile.TemporaryDirectory(prefix="bench-", dir=BUILD) as folder,
        tempfile.TemporaryDirectory(prefix="app-") as sockets,
        dotnet_apps.start(runtime, "Heap", objects, env={"TMPDIR": sockets}) as app,
    ):
        output, ended = Path(folder, "a.gcdump"), threading.Event()
        longest_pause(app)
        sizes = [anonymous_bytes(app.pid)]

        def watch() -> None:
            while not ended.wait(0.02):
                sizes.append(anonymous_bytes(app.pid))

        threading.Thread(target=watch, daemon=True).start()
        cpu = children_cpu_seconds()
        cost = measure.once(command(app.pid, output), Path(sockets), runtime.tool_env, None)
        cpu = children_cpu_seconds() - cpu
        ended.set()
        pause = longest_pause(app)
        report = subprocess.check_output([SIDEFLAME, "heap", output, "--json"])
    found = json.loads(report)["objects"]
    if found < objects:
        print(f"The next snapshot has only {found:,} objects", file=sys.stderr)
    return Result(cost.seconds, cpu, pause, max(sizes) - sizes[0], cost.resident_bytes)


def ours(objects: int) -> Result:
    result = snapshot(
        objects, lambda pid, path: [SIDEFLAME, "heap", pid, "--max-pause", "5m", "-o", path]
    )
    print(result.row("sideflame", objects), flush=True)
    return result


def main() -> int:
    print("| Tool | Objects | In all | Its CPU | Pause | Added to the process | Bytes an object |")
    print("|---|---:|---:|---:|---:|---:|---:|")
    mine = ours(OBJECTS)
    if "--large" in sys.argv:
        growth = ours(OBJECTS * 10).seconds / mine.seconds
    else:
        growth = mine.seconds / ours(OBJECTS // 10).seconds
    each = mine.resident_bytes / OBJECTS
    checks = [
        ("under 1 MiB added", f"{mine.added_bytes / MIB:.1f} MiB", mine.added_bytes < MIB),
        ("at most 48 bytes an object", f"{each:.0f}", each <= 48),
        ("ten times the objects in 12 times the time", f"{growth:.1f}", growth <= 12),
    ]
    try:
        tool = dotnet_apps.fetch("dotnet-gcdump")
    except UnavailableError as error:
        print(f"Measured alone: {error}", file=sys.stderr)
    else:
        theirs = snapshot(
            OBJECTS, lambda pid, path: [tool, "collect", "-p", pid, "-o", path, "--timeout", 600]
        )
        print(theirs.row("dotnet-gcdump", OBJECTS))
        speed, pause = theirs.seconds / mine.seconds, mine.pause_seconds / theirs.pause_seconds
        checks += [
            ("4 times as fast", f"{speed:.1f}", speed >= 4),
            ("a quarter of the pause", f"{pause:.2f}", pause <= 0.25),
        ]
    print()
    return conclude([Verdict(*check) for check in checks])


if __name__ == "__main__":
    sys.exit(main())
