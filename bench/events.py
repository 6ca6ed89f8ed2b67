"""Print a trace's events with sideflame, and the same events as CTF with babeltrace2.

Exits with 1 if a target is missed. docs/benchmarks.md explains the method.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import measure
import recordings
from dotnet_apps import BUILD
from recordings import SIDEFLAME
from results import MIB
from run import SERVER_MEGABYTES, describe_setup, output_of

PEER = "babeltrace2"
MIN_SPEEDUP = 5
MAX_RESIDENT_MIB = 64


@dataclass(frozen=True)
class Row:
    name: str
    events: int
    ours: measure.Cost
    json_lines: measure.Cost
    theirs: measure.Cost
    counts_agree: bool

    @property
    def speedup(self) -> float:
        return self.theirs.seconds / self.ours.seconds

    @property
    def is_met(self) -> bool:
        is_small = self.ours.resident_bytes <= MAX_RESIDENT_MIB * MIB
        return self.counts_agree and is_small and self.speedup >= MIN_SPEEDUP

    def __str__(self) -> str:
        costs = (self.ours, self.json_lines, self.theirs)
        cells = [self.name, f"{self.events:,}"]
        cells += [f"{cost.seconds:.2f} s, {cost.resident_bytes / MIB:.0f} MiB" for cost in costs]
        cells += [f"{self.speedup:.1f}", "yes" if self.counts_agree else "NO"]
        return f"| {' | '.join(cells)} | {'met' if self.is_met else 'MISSED'} |"


def discarding(*command: object) -> list[object]:
    return ["sh", "-c", 'exec "$@" >/dev/null', "sh", *command]


def count_lines(*command: object) -> int:
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE) as process:
        assert process.stdout
        return sum(1 for _ in process.stdout)


def benchmark(name: str, trace: Path, runs: int) -> Row:
    print(f"Measuring the events of {name}", file=sys.stderr)
    events = json.loads(output_of(SIDEFLAME, "info", trace, "--json"))["events"]
    with tempfile.TemporaryDirectory(prefix="bench-", dir=BUILD) as folder:
        scratch, ctf = Path(folder).resolve(), Path(folder, "trace.ctf")
        output_of(SIDEFLAME, "convert", trace, "-o", ctf)
        command = [SIDEFLAME, "events", trace]
        counts_agree = count_lines(*command) == count_lines(PEER, ctf) == events
        ours = measure.repeatedly(discarding(*command), scratch, runs, output=None)
        lines = measure.repeatedly(discarding(*command, "--json"), scratch, runs, output=None)
        theirs = measure.once(discarding(PEER, ctf), scratch, {}, poll_s=None)
    return Row(name, events, ours, lines, theirs, counts_agree)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", nargs="*", type=Path, help=".nettrace files, in place of ours")
    parser.add_argument("--runs", type=int, default=5, help="timed runs of sideflame (default 5)")
    arguments = parser.parse_args()
    traces = {path.stem: path for path in arguments.traces} or {
        "server": recordings.server(SERVER_MEGABYTES),
        "ASP.NET": recordings.web(),
    }
    rows = [benchmark(name, trace, max(arguments.runs, 1)) for name, trace in traces.items()]

    peer = " ".join(output_of(PEER, "--version").split()[:2])
    print(f"{peer} and {describe_setup(None)}\n")
    target = f"{MIN_SPEEDUP} times, {MAX_RESIDENT_MIB} MiB"
    print(f"| Trace | Events | `events` | `--json` | {PEER} | Speed-up | Same count | {target} |")
    print("|---|---:|---:|---:|---:|---:|---|---|")
    print(*rows, sep="\n")
    return 0 if all(row.is_met for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
