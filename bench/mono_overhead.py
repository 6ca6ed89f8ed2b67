"""What the Mono module costs a process while nothing listens, in CPU time."""

from __future__ import annotations

import argparse
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from dotnet_apps import BUILD, ROOT

SIDEFLAME = Path(os.environ.get("SIDEFLAME", BUILD / "sideflame"))
WORKLOADS = {
    "start and exit": ["exit", "0"],
    "compute": ["split", "200"],
    "allocate 64-byte objects, and nothing else": ["allocate", "4000"],
    "throw and catch": ["throw", "100000"],
    "sort, hash and throw": ["shapes", "200"],
    "compile dynamic methods": ["dynamic", "5000"],
}


def cpu_seconds(command: Sequence[str], env: Mapping[str, str]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, env={**os.environ, **env}, stdout=subprocess.DEVNULL, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=7, help="the least of so many (default 7)")
    runs = range(max(parser.parse_args().runs, 1))
    if not shutil.which("mono") or not shutil.which("mcs"):
        print("Not measuring the Mono module: mono or mcs is not installed.", file=sys.stderr)
        return 0

    print("| Workload | Plain Mono | With the module | Added |\n|---|---:|---:|---:|")
    with tempfile.TemporaryDirectory() as folder:
        source, app = ROOT / "tests/workloads/Tally/Tally.cs", f"{folder}/Tally.exe"
        subprocess.run(["mcs", "-optimize", f"-out:{app}", source], check=True)
        subprocess.run([SIDEFLAME, "mono-module", "-o", folder], check=True, capture_output=True)
        module = {"LD_LIBRARY_PATH": folder, "MONO_ENV_OPTIONS": "--profile=sideflame"}
        for name, words in WORKLOADS.items():
            command = ["mono", app, *words]
            pairs = [(cpu_seconds(command, {}), cpu_seconds(command, module)) for _ in runs]
            plain, loaded = min(pair[0] for pair in pairs), min(pair[1] for pair in pairs)
            added = f"{(loaded - plain) * 1000:.0f} ms, {loaded / plain - 1:.1%}"
            print(f"| {name} | {plain * 1000:.0f} ms | {loaded * 1000:.0f} ms | {added} |")
    return 0


if __name__ == "__main__":
    sys.exit(main())
