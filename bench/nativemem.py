"""How much -e nativemem slows a thread that calls malloc and free about once a microsecond.

Exits with 1 if a target is missed. The thread times itself: see apps/Malloc/Malloc.cs.
"""

from __future__ import annotations

import argparse
import math
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import profilers
from profilers import Contender
from recordings import SIDEFLAME
from results import Verdict, conclude
from slowdown import Slowdown, slowdowns

MAX_SLOWDOWN_PERCENT = 3
PEER = "JVM, async-profiler"


def measure(rounds: int, seconds: float) -> Iterator[tuple[str, Slowdown]]:
    """Each profiler gets a process of its own, since async-profiler leaves its hooks behind."""
    asprof = os.environ.get("ASPROF") or shutil.which("asprof")

    def own_command(pid: int, folder: Path) -> list[object]:
        return [SIDEFLAME, "profile", pid, "-e", "nativemem", "-d", 0, "-o", folder / "a.nettrace"]

    def peer_command(pid: int, folder: Path) -> list[object]:
        return [asprof, "--nativemem", "2m", "-d", 3600, "-o", "jfr", "-f", folder / "a.jfr", pid]

    ours = Contender("sideflame", own_command, is_ours=True)
    for workload in profilers.workloads("Malloc", None):
        yield workload.name, slowdowns(workload, [ours], rounds, seconds)[0]
        if asprof and workload.name == "JVM":
            yield PEER, slowdowns(workload, [Contender("asprof", peer_command)], rounds, seconds)[0]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=6, help="windows for each profiler (6)")
    parser.add_argument("--seconds", type=float, default=1.5, help="the length of a window (1.5)")
    arguments = parser.parse_args()
    if arguments.rounds < 4 or arguments.seconds <= 0:
        parser.error("it takes at least 4 rounds, and windows of some length")

    found = dict(measure(arguments.rounds, arguments.seconds))
    peer = found.pop(PEER, None)
    verdicts = [
        Verdict(
            f"{name}: under {MAX_SLOWDOWN_PERCENT}% slower",
            str(result),
            result.percent < MAX_SLOWDOWN_PERCENT,
        )
        for name, result in found.items()
    ]
    target = "JVM: no slower than with `asprof --nativemem 2m`"
    if peer:
        excess = found["JVM"].percent - peer.percent
        is_met = excess <= math.hypot(found["JVM"].margin, peer.margin)
        verdicts.append(Verdict(target, f"that has {peer}", is_met))
    else:
        verdicts.append(Verdict(target, "it needs a JDK, and ASPROF", None))
    return conclude(verdicts)


if __name__ == "__main__":
    sys.exit(main())
