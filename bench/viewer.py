"""Weigh the HTML page of a profile with 100,000 distinct stacks, and time it in Chromium.

Exits with 1 if a target is missed. docs/benchmarks.md explains the method.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from dotnet_apps import BUILD, ROOT, UnavailableError, fetch
from recordings import SIDEFLAME, cached
from results import Verdict, conclude, table

STACKS, SAMPLES = 100_000, 300_000
MAX_BYTES, MAX_OPEN_MS, MAX_ZOOM_MS = 5 * 10**6, 2000, 100
ACTIONS = {
    "open": "Open, on the summary or the graph",
    "zoom": "Zoom in or out",
    "invert": "Invert",
    "table": "Show the table",
    "range": "Choose a time range",
    "search": "Search",
    "step": "Step to the first match",
    "mine": "Fold to my code",
}


def generated_trace() -> Path:
    generator = ROOT / "tests/support/big_profile.py"

    def generate(path: Path) -> None:
        subprocess.run([sys.executable, generator, path, str(STACKS), str(SAMPLES)], check=True)

    return cached(f"stacks-{STACKS}-{SAMPLES}", ".nettrace", generator.read_bytes(), generate)


def count_stacks(trace: Path) -> int:
    command = [str(SIDEFLAME), "convert", str(trace), "--format", "collapsed", "-o", "-"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        return sum(1 for _ in process.stdout or ())


def time_actions(page: Path, runs: int) -> dict[str, list[float]]:
    """The milliseconds of each action, each time that it was done."""
    names = "chromium", "chromium-browser", "google-chrome"
    chromium = next(filter(None, map(shutil.which, names)), None)
    if not chromium:
        raise UnavailableError("there is no Chromium on PATH")
    env = {**os.environ, "NODE_PATH": str(fetch("node-modules")), "CHROMIUM": str(chromium)}
    command = ["node", str(ROOT / "bench/viewer.cjs"), str(page), str(runs)]
    found = json.loads(subprocess.run(command, env=env, stdout=subprocess.PIPE, check=True).stdout)
    if found["errors"]:
        sys.exit(f"The page failed: {found['errors'][0]}")
    return {action: found["times"][action] for action in ACTIONS}


def time_verdict(target: str, times: list[float] | None, limit_ms: int) -> Verdict:
    if not times:
        return Verdict(target, "", None)
    return Verdict(target, f"{max(times):,.0f} ms at the slowest", max(times) <= limit_ms)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", nargs="?", type=Path, help="a trace, in place of our own")
    parser.add_argument("--runs", type=int, default=5, help="times to open the page (default 5)")
    arguments = parser.parse_args()
    trace: Path = arguments.trace or generated_trace()
    with tempfile.TemporaryDirectory(prefix="bench-", dir=BUILD) as folder:
        page = Path(folder, "page.html")
        subprocess.run([SIDEFLAME, "convert", trace, "-o", page], check=True)
        size = page.stat().st_size
        try:
            times = time_actions(page, arguments.runs)
        except UnavailableError as error:
            print(f"The page is not timed: {error}", file=sys.stderr)
            times = {}

    rows = [
        [ACTIONS[action], str(len(ms)), f"{statistics.median(ms):,.0f} ms", f"{max(ms):,.0f} ms"]
        for action, ms in times.items()
    ]
    verdicts = [
        Verdict(f"weighs under {MAX_BYTES // 10**6} MB", f"{size / 1e6:.2f} MB", size < MAX_BYTES),
        time_verdict(f"opens within {MAX_OPEN_MS // 1000} s", times.get("open"), MAX_OPEN_MS),
        time_verdict(f"zooms within {MAX_ZOOM_MS} ms", times.get("zoom"), MAX_ZOOM_MS),
    ]
    print(f"{count_stacks(trace):,} distinct stacks\n")
    print(table(["Action", "Times", "Median", "Slowest"], rows, 1), end="\n\n")
    return conclude(verdicts)


if __name__ == "__main__":
    sys.exit(main())
