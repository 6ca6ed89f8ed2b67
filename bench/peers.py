"""Work on files, timed beside the tool that people would otherwise use.

Each function also checks that both tools give the same answer.
"""

from __future__ import annotations

import json
import math
import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import agreement
import measure
import recordings
from dotnet_apps import Runtime, UnavailableError, fetch
from java_apps import Jdk
from measure import output_of
from recordings import SIDEFLAME, peer_path
from results import MIB, Row, cost_text

Command = Sequence[object]


@dataclass(frozen=True)
class Bench:
    """How one row is run."""

    scratch: Path  # holds only the empty folder tmp, which is watched for temporary files
    runs: int


@dataclass(frozen=True)
class Target:
    times: float
    resident_mib: int | None  # None: less than the peer


@dataclass(frozen=True)
class Race:
    """Two commands that do the same work. Any file that they write is named out.*."""

    work: str
    ours: Command  # sideflame's arguments
    peer_name: str
    peer: Command
    agrees: Callable[[], bool]
    env: Mapping[str, str] | None = None

    def run(self, bench: Bench, target: Target) -> Row:
        commands = [[SIDEFLAME, *self.ours], self.peer]
        ours, theirs = measure.in_turns(commands, bench.scratch, bench.runs, self.env or {})
        times = theirs.seconds / ours.seconds
        measured = f"{_ratio(times)} ({_ratio(theirs.cpu_seconds / ours.cpu_seconds)} by CPU)"
        agrees = self.agrees()
        most_bytes = target.resident_mib * MIB if target.resident_mib else theirs.resident_bytes
        return Row(
            self.work,
            cost_text(ours),
            f"{self.peer_name}: {cost_text(theirs)}",
            measured if agrees else f"{measured}, **another answer**",
            f"{target.times:g}x, "
            + (f"{target.resident_mib} MiB" if target.resident_mib else "less memory"),
            agrees and times >= target.times and ours.resident_bytes <= most_bytes,
        )


def _ratio(times: float) -> str:
    return f"{times:,.{0 if times >= 20 else 1}f}x"


def size_of(path: Path) -> str:
    files = [file for file in (path, *path.rglob("*")) if file.is_file()]
    megabytes = sum(file.stat().st_size for file in files) / 1e6
    return f"{megabytes:,.{0 if megabytes >= 10 else 1}f} MB"


def _program(name: str) -> str:
    if path := shutil.which(name):
        return path
    raise UnavailableError(f"{name} is not installed")


def _converter() -> Command:
    return [Jdk.of_machine().tool("java"), "-jar", peer_path("JFR_CONVERTER")]


def _piped(command: Command, pipeline: str) -> str:
    return output_of("bash", "-o", "pipefail", "-c", f'"$@" | {pipeline}', "bash", *command)


def _counts(collapsed: str) -> list[int]:
    return [int(line.rpartition(" ")[2]) for line in collapsed.splitlines()]


def _our_counts(trace: Path, *options: str) -> list[int]:
    command = [SIDEFLAME, "convert", trace, *options, "--format", "collapsed", "-o", "-"]
    return _counts(output_of(*command))


def _converters_counts(trace: Path, scratch: Path, *options: str) -> list[int]:
    output_of(*_converter(), *options, trace, scratch / "peer.collapsed")
    return _counts((scratch / "peer.collapsed").read_text())


def speedscope(trace: Path, name: str, scratch: Path) -> Race:
    # dotnet-trace gives each thread's wall-clock time, and never adds a long timeline up.
    convert: Command = ["convert", trace, "--format", "speedscope", "--timeline", "-e", "wall"]
    # Its temporary file goes beside its input, so the input is a link in the watched folder.
    link = scratch / "tmp/input.nettrace"
    link.symlink_to(trace)
    peer = [
        fetch("dotnet-trace"),
        "convert",
        link,
        "--format",
        "speedscope",
        "-o",
        scratch / "peer",
    ]

    def agrees() -> bool:
        output_of(SIDEFLAME, *convert, "-o", scratch / "ours.json")
        output_of(SIDEFLAME, *convert, "--raw", "-o", scratch / "raw.json")
        files = ("peer.speedscope.json", "ours.json", "raw.json")
        return agreement.compare(*(scratch / file for file in files)).holds

    work = f"{name}, {size_of(trace)}, to speedscope"
    ours = [*convert, "-o", scratch / "out.json"]
    return Race(work, ours, "dotnet-trace", peer, agrees, Runtime.of_sdk().tool_env)


def jfr_page(trace: Path, name: str, event: str, scratch: Path) -> Race:
    options = [f"--{event}", *(["--total"] if event in ("alloc", "lock") else [])]
    if event == "cpu" and "async-profiler" not in output_of(SIDEFLAME, "info", trace):
        options = []  # With --cpu it finds no sample of the JDK's own recorder.
    plain = scratch / "tmp/plain.jfr" if trace.suffix == ".gz" else trace
    peer = [*_converter(), *options, plain, scratch / "out.html"]
    if plain != trace:  # The converter reads no compressed file.
        peer = ["sh", "-c", 'gzip -dc "$0" >"$1" && shift && exec "$@"', trace, plain, *peer]

    def agrees() -> bool:
        # The converter leaves out the few samples that have no stack.
        ours = sum(_our_counts(trace, "-e", event))
        return math.isclose(ours, sum(_converters_counts(plain, scratch, *options)), rel_tol=1e-4)

    ours = ["convert", trace, "-e", event, "-o", scratch / "out.html"]
    return Race(f"{name}, {size_of(trace)}, `-e {event}` to HTML", ours, "jfrconv", peer, agrees)


def collapsed_page(stacks: Path, scratch: Path) -> Race:
    return Race(
        f"Collapsed stacks, {size_of(stacks)}, to HTML",
        ["convert", stacks, "-o", scratch / "out.html"],
        "jfrconv",
        [*_converter(), stacks, scratch / "out.html"],
        lambda: sorted(_our_counts(stacks)) == sorted(_converters_counts(stacks, scratch)),
    )


def collapsed_svg(stacks: Path) -> Race:
    ours: Command = ["convert", stacks, "--format", "svg", "-o", "-"]
    peer = [peer_path("FLAMEGRAPH") / "flamegraph.pl", stacks]

    def total(*command: object) -> str:
        return str(
            re.findall(r"(?:<title>all \(|Measured: )([\d,]+) samples", output_of(*command))[0]
        )

    work = f"Collapsed stacks, {size_of(stacks)}, to SVG"
    return Race(work, ours, "flamegraph.pl", peer, lambda: total(SIDEFLAME, *ours) == total(*peer))


def perf_collapsed(text: Path) -> Race:
    peer = [peer_path("FLAMEGRAPH") / "stackcollapse-perf.pl", text]

    def agrees() -> bool:
        # It counts periods, which are all 1 ms.
        return sum(_our_counts(text)) * 10**6 == sum(_counts(output_of(*peer)))

    work = f"`perf script` text of 5,000 threads, {size_of(text)}, to collapsed stacks"
    ours = ["convert", text, "--format", "collapsed", "-o", "-"]
    return Race(work, ours, "stackcollapse-perf.pl", peer, agrees)


def _our_top(*arguments: object) -> tuple[int, int]:
    """The total, and the heaviest method's own weight."""
    report = json.loads(output_of(SIDEFLAME, *arguments, "--json"))
    return report["total"], report["methods"][0]["exclusive"]


def perf_top(scratch: Path) -> Race:
    """Kernel addresses change at each boot, so this recording is not kept."""
    perf, data, text = _program("perf"), scratch / "perf.data", scratch / "perf.txt"
    busy = ["sh", "-c", "timeout 3 sh -c 'while :; do ls -lR /usr; done' >/dev/null; true"]
    output_of(perf, "record", "-q", "-e", "cpu-clock", "-F", "10000", "-g", "-o", data, "--", *busy)
    text.write_text(output_of(perf, "script", "-i", data) + "\n")
    ours: Command = ["report", text, "topN"]
    peer = [perf, "report", "-i", data, "--stdio", "--no-children", "-g", "none", "--sort", "sym"]

    def agrees() -> bool:
        said = output_of(*peer, "--fields", "period,sym")
        periods = [int(period) for period in re.findall(r"(?m)^ +(\d+) ", said)]
        return _our_top(*ours) == (sum(periods), max(periods))

    work = f"Top methods of a perf recording, as {size_of(text)} of text"
    return Race(work, ours, "perf report", peer, agrees)


def _pprof(*arguments: object) -> Command:
    """Without `go tool` before it, which takes time of its own."""
    return [
        output_of(_program("go"), "tool", "-n", "pprof"),
        "-top",
        "-unit=ns",
        "-nodefraction=0",
        *arguments,
    ]


def _pprof_flat(said: str) -> list[int]:
    return [int(flat) for flat in re.findall(r"(?m)^ *(-?\d+)ns ", said)]


def pprof_top(profile: Path, name: str, by_lines: bool) -> Race:
    ours = ["report", profile, "topN", *(["--lines"] if by_lines else [])]
    peer = _pprof(*(["-lines"] if by_lines else []), profile)

    def agrees() -> bool:
        said = output_of(*peer)
        total = int(re.findall(r"of (\d+)ns total", said)[0])
        return _our_top(*ours) == (total, _pprof_flat(said)[0])

    work = f"Top {'lines' if by_lines else 'methods'} of pprof, {name}"
    return Race(work, ours, "go tool pprof", peer, agrees)


def pprof_diff(before: Path, after: Path, name: str) -> Race:
    ours: Command = ["diff", before, after]
    peer = _pprof("-diff_base", before, after)

    def agrees() -> bool:
        diff = json.loads(output_of(SIDEFLAME, *ours, "--json"))
        growth = diff["after"]["total"] - diff["before"]["total"]
        return bool(growth == sum(_pprof_flat(output_of(*peer))))

    return Race(f"`diff` of two pprof files, {name}", ours, "go tool pprof", peer, agrees)


def jfr_info(trace: Path, name: str) -> Race:
    peer = [Jdk.of_machine().tool("jfr"), "summary", trace]

    def agrees() -> bool:
        counts = re.findall(
            r"(?m)^ (?!jdk\.(?:Check[pP]oint|Metadata) )\S+ +(\d+) +\d", output_of(*peer)
        )
        ours = json.loads(output_of(SIDEFLAME, "info", trace, "--json"))["events"]
        return bool(ours == sum(map(int, counts)))

    return Race(f"{name}, {size_of(trace)}, `info`", ["info", trace], "jfr summary", peer, agrees)


def jfr_events(trace: Path, name: str) -> Race:
    ours: Command = ["events", trace, "--event", "*JavaMonitorEnter"]
    peer = [Jdk.of_machine().tool("jfr"), "print", "--events", "JavaMonitorEnter", trace]
    count = "grep -c JavaMonitorEnter"
    return Race(
        f"{name}, {size_of(trace)}, one type of event as text",
        ours,
        "jfr print",
        peer,
        lambda: _piped([SIDEFLAME, *ours], count) == _piped(peer, count),
    )


def events(trace: Path, name: str, from_ctf: bool = False) -> Race:
    """babeltrace2 prints the same events in the same layout, from CTF."""
    ctf = recordings.converted(trace, ".ctf")
    source = ctf if from_ctf else trace
    ours: Command = ["events", source]
    peer = [_program("babeltrace2"), ctf]
    times = "cut -d' ' -f1 | cksum"
    return Race(
        f"{name}, {size_of(source)}, events as text",
        ours,
        "babeltrace2",
        peer,
        lambda: _piped([SIDEFLAME, *ours], times) == _piped(peer, times),
    )
