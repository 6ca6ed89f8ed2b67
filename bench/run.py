"""Convert traces to speedscope with sideflame and with dotnet-trace, and print both costs.

Exits with 1 if a target is missed. docs/benchmarks.md explains the method.
"""

from __future__ import annotations

import argparse
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import agreement
import measure
import recordings
from dotnet_apps import BUILD, Runtime, UnavailableError, fetch
from recordings import SIDEFLAME
from results import (
    Conversion,
    Result,
    agreement_verdicts,
    conversion_verdicts,
    growth_verdicts,
    markdown,
)

SERVER_MEGABYTES = 60


def output_of(*command: object) -> str:
    words = [str(word) for word in command]
    env = {**os.environ, **Runtime.of_sdk().tool_env}
    done = subprocess.run(words, capture_output=True, text=True, env=env, check=False)
    if done.returncode != 0:
        raise RuntimeError(f"{words[0]} exited with {done.returncode}:\n{done.stderr}")
    return done.stdout.strip()


def convert_command(trace: Path, output: Path, *options: str) -> list[object]:
    # Without --timeline a very large output is aggregated, which the peer's never is.
    always = ["--format", "speedscope", "--timeline"]
    return [SIDEFLAME, "convert", trace, *always, *options, "-o", output]


def run_peer(peer: Path, trace: Path, scratch: Path, output: Path) -> Conversion:
    # Its temporary file goes beside its input, so the input is a link in the watched folder.
    link = scratch / "input.nettrace"
    link.symlink_to(trace)
    stem = str(output).removesuffix(".speedscope.json")
    command = [peer, "convert", link, "--format", "speedscope", "-o", stem]
    cost = measure.once(command, scratch, Runtime.of_sdk().tool_env, poll_s=0.05)
    return Conversion(cost, output.stat().st_size)


def run_ours(event: str, trace: Path, scratch: Path, output: Path, runs: int) -> Conversion:
    cost = measure.repeatedly(convert_command(trace, output, "-e", event), scratch, runs, output)
    return Conversion(cost, output.stat().st_size)


def benchmark(name: str, trace: Path, peer: Path | None, runs: int) -> Result:
    print(f"Measuring {name}", file=sys.stderr)
    info = json.loads(output_of(SIDEFLAME, "info", trace, "--json"))  # Also fills the page cache.
    with tempfile.TemporaryDirectory(prefix="bench-", dir=BUILD) as folder:
        scratch = Path(folder, "scratch").resolve()
        scratch.mkdir()
        wall_file, cpu_file, raw_file, peer_file = (
            Path(folder, f"{kind}.speedscope.json") for kind in ("wall", "cpu", "raw", "peer")
        )
        wall = run_ours("wall", trace, scratch, wall_file, runs)
        cpu = run_ours("cpu", trace, scratch, cpu_file, runs)
        scan = measure.repeatedly([SIDEFLAME, "info", trace], scratch, runs, output=None)
        theirs = agreed = None
        if peer:
            theirs = run_peer(peer, trace, scratch, peer_file)
            output_of(*convert_command(trace, raw_file, "-e", "wall", "--raw"))
            agreed = agreement.compare(peer_file, wall_file, raw_file)
    size = trace.stat().st_size
    return Result(name, size, info["events"], info["threads"], wall, cpu, scan, theirs, agreed)


def describe_setup(peer: Path | None) -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = models[0] if models else platform.machine()
    system = platform.freedesktop_os_release()["PRETTY_NAME"]
    tools = output_of(SIDEFLAME, "--version").splitlines()[0]
    if peer:
        tools += f" and dotnet-trace {output_of(peer, '--version').partition('+')[0]}"
    return (
        f"{tools}, with .NET {Runtime.of_sdk().framework().name},\n"
        f"on {len(os.sched_getaffinity(0))} cores of {processor} under {system}."
    )


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", nargs="*", type=Path, help="more .nettrace files to measure")
    parser.add_argument("--runs", type=int, default=9, help="timed runs of sideflame (default 9)")
    parser.add_argument("--quick", action="store_true", help="leave out the ten times longer trace")
    arguments = parser.parse_args()
    if arguments.runs < 1:
        parser.error("--runs must be at least 1")
    for trace in arguments.traces:
        if not trace.is_file():
            parser.error(f"{trace} is not a file")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    peer: Path | None = None
    try:
        peer = fetch("dotnet-trace")
    except UnavailableError as error:
        print(f"Measuring sideflame alone: {error}", file=sys.stderr)

    # Record everything first, so that the two lengths are timed one right after the other.
    server_trace = recordings.server(SERVER_MEGABYTES)
    web_trace = recordings.web()
    long_trace = None if arguments.quick else recordings.server(10 * SERVER_MEGABYTES)

    runs = arguments.runs
    long = benchmark("server x10", long_trace, None, runs) if long_trace else None
    server = benchmark("server", server_trace, peer, runs)
    web = benchmark("ASP.NET", web_trace, peer, runs)
    extras = [benchmark(path.stem, path.resolve(), peer, runs) for path in arguments.traces]

    results = [result for result in (server, long, web, *extras) if result]
    verdicts = [verdict for result in (server, *extras) for verdict in conversion_verdicts(result)]
    verdicts += [*growth_verdicts(server, long), *agreement_verdicts(results)]
    print(f"{describe_setup(peer)}\n\n{markdown(results, verdicts)}")
    return 1 if any(verdict.met is False for verdict in verdicts) else 0


if __name__ == "__main__":
    sys.exit(main())
