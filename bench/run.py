"""Measure sideflame beside the tools that it replaces, and print one table.

Exits with 1 if a target is missed. docs/benchmarks.md explains the method.
"""

from __future__ import annotations

import argparse
import ast
import os
import platform
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import growth
import peers
import recordings
from dotnet_apps import BUILD, UnavailableError
from measure import output_of
from peers import Bench, Race, Target
from recordings import SIDEFLAME, converted, scattered
from results import Row, row_table, verdicts_in

Measurement = Callable[[Bench], Row | list[Row]]

SERVER, WEB = "Sleeping server", "Busy ASP.NET"
ASPROF, JDK = "async-profiler's JFR", "The JDK's JFR"
JFR_EVENTS = ["cpu", "alloc", "lock", "wall"]
STACKS = 100_000

server = partial(recordings.server, 60)
web = recordings.web
asprof = partial(recordings.async_profiler, 110)
flight = partial(recordings.flight, 120)
javac = partial(recordings.compiler_stacks, 30)


def race(
    make: Callable[[Path], Race], times: float = 2, resident_mib: int | None = 64
) -> Measurement:
    """`make` gets the scratch folder. It runs only if its row does, and makes the inputs."""
    return lambda bench: make(bench.scratch).run(bench, Target(times, resident_mib))


def jfr_page(trace: Callable[[], Path], name: str, event: str, times: float) -> Measurement:
    return race(lambda scratch: peers.jfr_page(trace(), name, event, scratch), times)


def pprof(stacks: int) -> Path:
    return converted(scattered(stacks), ".pb.gz")


def more_stacks(name: str, suffix: str, calls: Sequence[str]) -> Measurement:
    def measure(bench: Bench) -> Row:
        small, large = (scattered(stacks) for stacks in (STACKS // 10, STACKS))
        if suffix:
            small, large = converted(small, suffix), converted(large, suffix)
        return growth.row(bench, f"Ten times the stacks: {name}", small, large, calls, True)

    return measure


def longer(name: str, short: Callable[[], Path], long: Callable[[], Path]) -> Measurement:
    work = f"Ten times the length: {name}"
    return lambda bench: growth.row(bench, work, short(), long(), growth.EVERYTHING, False)


FILES: dict[str, Measurement] = {
    "speedscope-server": race(lambda at: peers.speedscope(server(), SERVER, at), 200, 16),
    "speedscope-web": race(lambda at: peers.speedscope(web(), WEB, at), 80),
    **{f"asprof-{event}": jfr_page(asprof, ASPROF, event, 6) for event in JFR_EVENTS},
    "asprof-gzip": jfr_page(lambda: recordings.gzipped(asprof()), f"{ASPROF} in gzip", "cpu", 2),
    "asprof-info": race(lambda _: peers.jfr_info(asprof(), ASPROF)),
    "asprof-events": race(lambda _: peers.jfr_events(asprof(), ASPROF)),
    **{f"jdk-{event}": jfr_page(flight, JDK, event, 5) for event in ("cpu", "alloc")},
    "collapsed-html": race(lambda at: peers.collapsed_page(javac(), at), 12),
    "collapsed-svg": race(lambda _: peers.collapsed_svg(javac())),
    "events-server": race(lambda _: peers.events(server(), SERVER), 15),
    "events-web": race(lambda _: peers.events(web(), WEB), 15),
    "events-ctf": race(lambda _: peers.events(web(), "CTF", from_ctf=True)),
    "pprof-top": race(
        lambda _: peers.pprof_top(pprof(STACKS), f"{STACKS:,} stacks", False), 2, None
    ),
    "pprof-lines": race(lambda _: peers.pprof_top(converted(asprof(), ".pb.gz"), "Java", True)),
    "pprof-diff": race(
        lambda _: peers.pprof_diff(pprof(STACKS // 20), pprof(STACKS // 10), "10,000 stacks")
    ),
    "perf-top": race(peers.perf_top),
    "perf-collapsed": race(lambda _: peers.perf_collapsed(scattered(STACKS)), 2, None),
}

GROWTH: dict[str, Measurement] = {
    "stacks-perf": more_stacks("`perf script`", "", growth.EVERYTHING),
    "stacks-collapsed": more_stacks("collapsed", ".collapsed", growth.READING),
    "stacks-pprof": more_stacks("pprof", ".pb.gz", growth.READING),
    "stacks-speedscope": more_stacks("speedscope", ".speedscope.json", growth.READING),
    "length-jfr": longer("JFR", flight, lambda: recordings.joined(flight(), 10)),
    "length-nettrace": longer("nettrace", server, lambda: recordings.server(600)),
}


def script(path: Path, arguments: Sequence[str]) -> Measurement:
    """A benchmark that prints its own details, and exits with 1 if it misses a target."""

    def measure(_: Bench) -> list[Row]:
        command = [sys.executable, str(path), *arguments]
        done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
        print(done.stdout, file=sys.stderr)
        verdicts = verdicts_in(done.stdout)
        rows = [Row("", measured=v.measured, target=v.target, met=v.met) for v in verdicts]
        if rows and bool(done.returncode) == any(row.met is False for row in rows):
            return rows
        about = (ast.get_docstring(ast.parse(path.read_text())) or "").partition("\n")[0]
        return [
            *rows,
            Row(about.rstrip("."), measured="see its own table", met=not done.returncode),
        ]

    return measure


def scripts(arguments: Sequence[str]) -> dict[str, Measurement]:
    """Every other program in this folder."""
    own = Path(__file__).resolve()
    return {
        path.stem: script(path, arguments)
        for path in sorted(own.parent.glob("*.py"))
        if path != own and '__name__ == "__main__"' in path.read_text()
    }


def rows_of_file(path: Path, times: float) -> dict[str, Measurement]:
    if path.suffix == ".nettrace":
        return {path.stem: race(lambda at: peers.speedscope(path, "nettrace", at), times)}
    if path.suffix == ".jfr":
        events = ("cpu", "alloc")
        return {f"{path.stem}-{e}": jfr_page(lambda: path, "JFR", e, times) for e in events}
    return {path.stem: race(lambda at: peers.collapsed_page(path, at), times)}


def choose_rows() -> tuple[dict[str, Measurement], int]:
    """The rows that the command line names, and the number of runs."""
    words = sys.argv[1:]
    if words and words[0] in scripts([]) and not set(words[1:]) <= scripts([]).keys():
        return {words[0]: scripts(words[1:])[words[0]]}, 1
    groups = {"files": FILES, "growth": GROWTH, "scripts": scripts([])}
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog=" ".join(f"{group}: {', '.join(rows)}." for group, rows in groups.items())
        + " A script that is named first gets the other arguments.",
    )
    parser.add_argument(
        "rows",
        nargs="*",
        metavar="ROW",
        help="a row, the part before its dash, a group, or a nettrace, JFR or collapsed file",
    )
    parser.add_argument("--runs", type=int, default=7, help="timed runs of each tool (default 7)")
    parser.add_argument("--times", type=float, default=2, help="the target for your own files")
    arguments = parser.parse_args()
    if arguments.runs < 1:
        parser.error("--runs must be at least 1")
    chosen: dict[str, Measurement] = {}
    for word in arguments.rows or groups:
        found = {
            name: row
            for group, rows in groups.items()
            for name, row in rows.items()
            if word in (group, name, name.partition("-")[0])
        }
        if not found and not Path(word).is_file():
            parser.error(f"{word} is neither a row nor a file; --help lists the rows")
        chosen |= found or rows_of_file(Path(word).resolve(), arguments.times)
    return chosen, arguments.runs


def describe_setup() -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        f"{output_of(SIDEFLAME, '--version').splitlines()[0]} on {len(os.sched_getaffinity(0))} "
        f"cores of {models[0] if models else platform.machine()} under "
        f"{platform.freedesktop_os_release()['PRETTY_NAME']}, "
        f"with a load average of {os.getloadavg()[1]:.1f}."
    )


def main() -> int:
    chosen, runs = choose_rows()
    rows = []
    for name, measure in chosen.items():
        print(f"Measuring {name}", file=sys.stderr, flush=True)
        with tempfile.TemporaryDirectory(prefix="bench-", dir=BUILD) as folder:
            Path(folder, "tmp").mkdir()
            try:
                row = measure(Bench(Path(folder).resolve(), runs))
            except UnavailableError as error:
                row = Row("", measured=str(error))
            except RuntimeError as error:  # The other rows may have taken an hour.
                print(error, file=sys.stderr)
                row = Row("", measured="a command failed", met=False)
        rows += [(name, each) for each in (row if isinstance(row, list) else [row])]
    print(f"{describe_setup()}\n\n{row_table(rows)}")
    return int(any(row.met is False for _, row in rows))


if __name__ == "__main__":
    sys.exit(main())
