"""Run the fuzzers of build/fuzz. Words choose among them, and options go to libFuzzer.

As many run at once as there are processors, or as FUZZERS_AT_ONCE says.
"""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dotnet_apps
import java_apps
from dotnet_apps import BUILD, ROOT

FOLDER = BUILD / "fuzz"
REPORT_LINES = 80
# These differ only in their seeds.
FORMATS = ["nettrace", "jfr", "text", "pprof", "archive"]
TARGETS = sorted(path.stem.removeprefix("fuzz_") for path in ROOT.glob("tests/fuzz/fuzz_*.c"))
FUZZERS = [*FORMATS, *(target for target in TARGETS if target != "input")]


def fuzz(name: str, options: list[str]) -> bool:
    corpus = FOLDER / f"corpus-{name}"
    corpus.mkdir(exist_ok=True)
    if not any(corpus.iterdir()):
        folders = [
            str(ROOT / folder) for folder in ("scripts", "tests", "tests/support", "tests/format")
        ]
        command: list[str | Path] = [sys.executable, ROOT / "tests/fuzz/seeds.py", name, corpus]
        subprocess.run(command, check=True, env={**os.environ, "PYTHONPATH": ":".join(folders)})
    program = FOLDER / "tests/fuzz" / f"fuzz_{'input' if name in FORMATS else name}"
    defaults = ["-max_total_time=60", "-timeout=10", f"-artifact_prefix={FOLDER}/{name}-"]
    env = dict(os.environ)
    with contextlib.ExitStack() as apps:
        if name == "hotspot":
            jvm = java_apps.start(java_apps.Jdk.of_machine(), "Stacks", "library")
            env["FUZZ_JVM"] = str(apps.enter_context(jvm).pid)
        envs = [env]
        if name == "clr_heap" and "FUZZ_DOTNET" not in env:
            runtime = dotnet_apps.Runtime.of_sdk()
            leaks = "list", "cache", "threadstatic", "generic", "dependent", "finalizer"
            started = [
                dotnet_apps.start(runtime, "Hoard", 10, *leaks),
                dotnet_apps.start(runtime, "Knot", "cycle", "writer", "awaits"),
                dotnet_apps.start(runtime, "Frames", "handlers"),
            ]
            envs = [{**env, "FUZZ_DOTNET": str(apps.enter_context(app).pid)} for app in started]
        command = [program, corpus, *defaults, *options]
        log = apps.enter_context((FOLDER / f"{name}.log").open("w+", errors="replace"))
        runs = [subprocess.Popen(command, env=each, stdout=log, stderr=log) for each in envs]
        statuses = [run.wait() for run in runs]
        log.seek(0)
        lines = log.read().splitlines()
    ends = lines[-REPORT_LINES:] if any(statuses) else [s for s in lines if s.startswith("Done ")]
    print("\n".join(f"{name}: {line}" for line in ends), flush=True)
    return not any(statuses)


def main() -> None:
    options = [word for word in sys.argv[1:] if word.startswith("-")]
    names = [word for word in sys.argv[1:] if word not in options] or FUZZERS
    if not set(names) <= set(FUZZERS):
        sys.exit(f"the fuzzers are {', '.join(FUZZERS)}")
    with ThreadPoolExecutor(int(os.environ.get("FUZZERS_AT_ONCE") or os.cpu_count() or 1)) as pool:
        runs = {name: pool.submit(fuzz, name, options) for name in names}
    failed = [name for name, run in runs.items() if not run.result()]
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
