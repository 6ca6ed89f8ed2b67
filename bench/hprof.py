"""Retained sizes from a heap dump of 1 GB, with sideflame and with VisualVM's heap library.

Exits with 1 if sideflame is not five times as fast.
"""

from __future__ import annotations

import subprocess
import sys
import tempfile
from pathlib import Path

import java_apps
import measure
from dotnet_apps import BUILD
from recordings import SIDEFLAME
from results import Verdict, conclude

TARGET = 5
# A cache of 2.6 million objects, and 9.6 million small ones. None forms a long chain.
LEAKS = "cache:520000", "small:2400000"


def main() -> int:
    jdk = java_apps.Jdk.of_machine()
    with tempfile.TemporaryDirectory(prefix="bench-", dir=BUILD) as folder:
        dump = Path(folder, "a.hprof")
        with java_apps.start(jdk, "JavaLeaks", *LEAKS, options=["-Xmx3g", "-Xms3g"]) as app:
            command = [str(jdk.tool("jcmd")), str(app.pid), "GC.heap_dump", str(dump)]
            subprocess.run(command, check=True, capture_output=True)
        print(f"A dump of {dump.stat().st_size / 1e6:,.0f} MB")
        ours = measure.once([SIDEFLAME, "heap", dump], Path(folder), {}, None)
        print(f"sideflame: {ours.seconds:.1f} s, {ours.resident_bytes / 1e6:,.0f} MB", flush=True)
        if not java_apps.VISUALVM_HEAP.exists():
            print("Measured alone: visualvm is not installed", file=sys.stderr)
            return 0
        theirs = measure.once(java_apps.visualvm_command("retained", dump), Path(folder), {}, None)
    print(f"VisualVM: {theirs.seconds:.1f} s, {theirs.resident_bytes / 1e6:,.0f} MB")
    times = theirs.seconds / ours.seconds
    return conclude(
        [Verdict(f"{TARGET} times as fast as VisualVM", f"{times:.1f}", times >= TARGET)]
    )


if __name__ == "__main__":
    sys.exit(main())
