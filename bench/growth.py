"""Every verb and output format, on an input and on one ten times as large."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import measure
from peers import Bench, size_of
from recordings import SIDEFLAME
from results import MIB, Row

RUNS = 3
FORMATS = ["html", "svg", "speedscope", "chromium", "pprof", "collapsed"]
READING = ["info IN", "convert IN --format html"]
EVERYTHING = [
    "info IN",
    *(f"convert IN --format {name}" for name in FORMATS),
    "convert IN --format html --lines --threads",
    "convert IN IN --format collapsed",
    "report IN summary",
    "report IN topN --inclusive",
    "report IN threads",
    "diff IN IN",
    "events IN",
]

# Ten times the length leaves our tables as they are. Ten times the stacks take them out of the
# processor's cache, so the same instructions take longer.
MAX_GROWTH_WITH_LENGTH, MAX_GROWTH_WITH_STACKS = 12, 15
MAX_RESIDENT_MIB = 64


def _command(call: str, trace: Path) -> list[object]:
    words = [trace if word == "IN" else word for word in call.split()]
    return [SIDEFLAME, *words, *(["-o", "-"] if "--format" in words else [])]


def row(
    bench: Bench, name: str, small: Path, large: Path, calls: Sequence[str], adds_stacks: bool
) -> Row:
    """The call whose CPU time grows most, scaled to exactly ten times the bytes or stacks."""
    scale = 1 if adds_stacks else 10 * small.stat().st_size / large.stat().st_size
    growths, resident = {}, 0
    for call in calls:
        commands = [_command(call, trace) for trace in (small, large)]
        before, after = measure.in_turns(commands, bench.scratch, min(bench.runs, RUNS), {})
        growths[call] = scale * after.cpu_seconds / before.cpu_seconds
        resident = max(resident, after.resident_bytes)
    worst = max(growths, key=lambda call: growths[call])
    limit = MAX_GROWTH_WITH_STACKS if adds_stacks else MAX_GROWTH_WITH_LENGTH
    return Row(
        f"{name}, {size_of(small)} to {size_of(large)}, {len(calls)} commands",
        ours=f"at most {resident / MIB:,.0f} MiB",
        measured=f"at most {growths[worst]:.1f}x the CPU (`{worst.replace(' IN', '')}`)",
        target=f"{limit}x" if adds_stacks else f"{limit}x, {MAX_RESIDENT_MIB} MiB",
        met=growths[worst] <= limit and (adds_stacks or resident <= MAX_RESIDENT_MIB * MIB),
    )
