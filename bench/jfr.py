"""Convert a JFR file of over 100 MB with sideflame and with a peer, and print both costs.

The peer is async-profiler's converter if JFR_CONVERTER names its jar, and else `jfr print`.
Exits with 1 if a target is missed. docs/benchmarks.md explains the method.
"""

from __future__ import annotations

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import java_apps
import measure
from dotnet_apps import BUILD, ROOT
from java_apps import Jdk
from recordings import SIDEFLAME, cached, collect

MEGABYTES = 100
MEMORY_TARGET = 64 * 2**20
CONVERTER_TARGET, PRINT_TARGET = 5, 20
CASES = ["cpu", "alloc", "alloc --timeline false"]  # The peer's page has no timeline.
PRINT_SECONDS = 30  # It would go on for many minutes.
# Small allocation buffers give in a minute the events that a day's recording would have.
JVM_OPTIONS = ["-Xmx256m", "-XX:+UseSerialGC", "-XX:TLABSize=4k", "-XX:-ResizeTLAB"]
SETTINGS: dict[str, dict[str, str]] = {
    "ExecutionSample": {"period": "1 ms"},
    "ObjectAllocationInNewTLAB": {"stackTrace": "true"},
    "ObjectAllocationOutsideTLAB": {"stackTrace": "true"},
    "JavaMonitorEnter": {"stackTrace": "true", "threshold": "0 ms"},
    "GarbageCollection": {},
    "ActiveSetting": {},
}


def settings_text() -> str:
    text = '<configuration version="2.0">'
    for event, settings in SETTINGS.items():
        text += f'<event name="jdk.{event}">'
        for name, value in {"enabled": "true", **settings}.items():
            text += f'<setting name="{name}">{value}</setting>'
        text += "</event>"
    return text + "</configuration>"


def recording(jdk: Jdk) -> Path:
    recipe = (ROOT / "bench/apps/Desk/Desk.java").read_text() + settings_text() + str(JVM_OPTIONS)

    def record(path: Path) -> None:
        with (
            tempfile.NamedTemporaryFile("w", suffix=".jfc") as settings,
            java_apps.start(jdk, "Desk", options=JVM_OPTIONS) as app,
        ):
            print(settings_text(), file=settings, flush=True)
            # It stops a chunk short of the limit, and a chunk may have 15 MB.
            collect(app.pid, path, "--settings", settings.name, "--max-size", f"{MEGABYTES + 20}MB")

    return cached(f"desk-jdk{jdk.major}", ".jfr", recipe.encode(), record)


def total_of(collapsed: Path) -> int:
    return sum(int(line.rpartition(" ")[2]) for line in collapsed.read_text().splitlines())


def compare(jdk: Jdk, trace: Path, case: str, scratch: Path, runs: int) -> tuple[str, bool]:
    """A row of the table, and whether it meets the targets."""
    event, *options = case.split()
    converter = os.environ.get("JFR_CONVERTER")
    graph, ours_text, peers_text = (scratch / name for name in ("a.html", "a.txt", "b.collapsed"))
    convert: list[object] = [SIDEFLAME, "convert", trace, "-e", event, *options]
    if converter:
        peer: list[object] = [jdk.tool("java"), "-jar", converter]
        peer += ["--alloc", "--total"] if event == "alloc" else []
        commands = {graph: [*convert, "-o"], scratch / "b.html": [*peer, trace]}
        ours, theirs = measure.in_turns(commands, scratch, runs)
        measure.once([*convert, "-o", ours_text], scratch, {}, poll_s=None)
        measure.once([*peer, trace, peers_text], scratch, {}, poll_s=None)
        # The converter leaves out the few samples that have no stack.
        agrees = math.isclose(total_of(ours_text), total_of(peers_text), rel_tol=1e-4)
    else:
        names = "ObjectAllocation*" if event == "alloc" else "ExecutionSample"
        script = f'timeout {PRINT_SECONDS} "$0" print --stack-depth 512 --events "$1" "$2"'
        script += " >/dev/null || test $? = 124"
        ours = measure.repeatedly([*convert, "-o", graph], scratch, runs, graph)
        theirs = measure.once(
            ["sh", "-c", script, jdk.tool("jfr"), names, trace], scratch, {}, None
        )
        agrees = True
    ratio = theirs.seconds / ours.seconds
    is_fast = ratio >= (CONVERTER_TARGET if converter else PRINT_TARGET)
    is_met = is_fast and agrees and ours.resident_bytes <= MEMORY_TARGET
    cells = [f"{c.seconds:.2f} s, {c.resident_bytes / 2**20:.0f} MiB" for c in (ours, theirs)]
    cells += [f"{ratio:.1f}", ("agree" if agrees else "DIFFER") if converter else "not compared"]
    return f"| `{case}` | {' | '.join(cells)} | {'met' if is_met else 'MISSED'} |", is_met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", nargs="?", type=Path, help="a JFR file, in place of our own")
    parser.add_argument("--runs", type=int, default=21, help="timed runs (default 21)")
    arguments = parser.parse_args()
    jdk = Jdk.of_machine()
    trace: Path = arguments.trace or recording(jdk)
    asked = subprocess.run([SIDEFLAME, "info", trace, "--json"], capture_output=True, check=True)
    size = trace.stat().st_size
    if not arguments.trace and size < MEGABYTES * 10**6:
        sys.exit(f"{trace} is smaller than {MEGABYTES} MB; remove it, and try again")

    peer = "async-profiler's converter" if os.environ.get("JFR_CONVERTER") else "`jfr print`"
    print(f"{size / 1e6:.0f} MB, {json.loads(asked.stdout)['events']:,} events, JDK {jdk.major}\n")
    print(f"| `-e` | sideflame | {peer} | Times faster | Totals | Targets |\n{'|---' * 6}|")
    all_met = True
    with tempfile.TemporaryDirectory(prefix="bench-", dir=BUILD) as folder:
        for case in CASES:
            row, is_met = compare(jdk, trace, case, Path(folder).resolve(), arguments.runs)
            print(row, flush=True)
            all_met &= is_met
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
