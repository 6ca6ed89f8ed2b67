"""Every verb that reads files, on a usual trace and on one of ten times its length.

Exits with 1 if a target is missed. docs/benchmarks.md explains the method.
"""

from __future__ import annotations

import shutil
import sys
import tempfile
from pathlib import Path

import jfr
import measure
import recordings
from dotnet_apps import BUILD
from events import discarding
from java_apps import Jdk
from recordings import SIDEFLAME
from results import MIB
from run import SERVER_MEGABYTES

MAX_RESIDENT_MIB = 64
CALLS = [
    "info IN",
    "convert IN --format html -o -",
    "convert IN --format svg -o -",
    "convert IN --format pprof -o -",
    "convert IN --format chromium -o -",
    "convert IN IN --format collapsed -o -",
    "report IN summary",
    "report IN threads",
    "diff IN IN",
    "events IN",
]


def cost_of(call: str, trace: Path, scratch: Path) -> measure.Cost:
    words = [trace if word == "IN" else word for word in call.split()]
    return measure.once(discarding(SIDEFLAME, *words), scratch, {}, poll_s=None)


def compare(usual: Path, long: Path, scratch: Path) -> bool:
    sizes = [f"{trace.stat().st_size / 1e6:,.0f} MB" for trace in (usual, long)]
    print(f"| {usual.suffix[1:]} | {' | '.join(sizes)} | Time | Within {MAX_RESIDENT_MIB} MiB |")
    print("|---|---:|---:|---:|---|")
    for trace in usual, long:
        cost_of("info IN", trace, scratch)  # It fills the page cache.
    all_met = True
    for call in CALLS:
        costs = [cost_of(call, trace, scratch) for trace in (usual, long)]
        is_met = all(cost.resident_bytes <= MAX_RESIDENT_MIB * MIB for cost in costs)
        cells = [f"`{call.removesuffix(' -o -')}`"]
        cells += [f"{cost.seconds:.2f} s, {cost.resident_bytes / MIB:.0f} MiB" for cost in costs]
        cells += [f"{costs[1].seconds / costs[0].seconds:.1f}x", "yes" if is_met else "NO"]
        print(f"| {' | '.join(cells)} |", flush=True)
        all_met &= is_met
    print()
    return all_met


def main() -> int:
    servers = recordings.server(SERVER_MEGABYTES), recordings.server(10 * SERVER_MEGABYTES)
    flight = jfr.recording(Jdk.of_machine())
    with tempfile.TemporaryDirectory(prefix="bench-", dir=BUILD) as folder:
        # Chunks stand alone, so that copies of a recording, end to end, are a recording.
        with Path(folder, "long.jfr").open("wb") as long:
            for _ in range(10):
                with flight.open("rb") as part:
                    shutil.copyfileobj(part, long)
        met = [compare(*pair, Path(folder)) for pair in (servers, (flight, Path(long.name)))]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
