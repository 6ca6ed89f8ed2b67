"""What `watch` costs, with all its processes, over lightly loaded services that come and go."""

from __future__ import annotations

import argparse
import contextlib
import ctypes
import itertools
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import dotnet_apps
import java_apps
from receiver import receive
from results import Verdict, conclude
from web_load import web_load

SIDEFLAME = Path(os.environ.get("SIDEFLAME", dotnet_apps.BUILD / "sideflame"))
MAX_CPU_PERCENT = 2
MAX_MIB = 128
MAX_GROWTH = 1.1
LOOK_S = 5
VISIT_PAUSE_S = 4  # With four clients, and nine requests a visit.
INVOICE_PAUSE_MS = 200  # With four clerks.
SET_CHILD_SUBREAPER = 36


@contextlib.contextmanager
def service(number: int) -> Iterator[int]:
    """An ASP.NET Core service or a Java one, in turn, with its load. Yields its pid."""
    if number % 2:
        jdk, options = java_apps.Jdk.of_machine(), ["-Xmx64m"]
        with java_apps.start(jdk, "Desk", INVOICE_PAUSE_MS, options=options) as app:
            yield app.pid
    else:
        runtime = dotnet_apps.Runtime.with_aspnet()
        with dotnet_apps.start(runtime, "Web") as app, web_load(app, VISIT_PAUSE_S):
            yield app.pid


def family(pid: int) -> Iterator[int]:
    yield pid
    with contextlib.suppress(OSError):
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            yield from family(int(child))


def memory_kib(pid: int) -> int:
    """Its share of the pages that it maps, its page tables, and all of each sample buffer."""
    total, is_buffer = 0, False
    with contextlib.suppress(OSError):
        for line in Path(f"/proc/{pid}/smaps").read_text().splitlines():
            words = line.split()
            if not words[0].endswith(":"):
                is_buffer = "[perf_event]" in line or "sideflame-ring" in line
            elif words[0] == ("Size:" if is_buffer else "Pss:"):
                total += int(words[1])
        total += sum(
            map(int, re.findall(r"VmPTE:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()))
        )
    return total


def cpu_seconds(pid: int) -> float:
    """With that of the children that it has reaped."""
    with contextlib.suppress(OSError):
        ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[13:15]
        own_ns = int(Path(f"/proc/{pid}/schedstat").read_text().split()[0])
        return own_ns / 1e9 + sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
    return 0


@dataclass(frozen=True)
class Look:
    seconds: float
    mib: float
    cpu: float


class Fleet(contextlib.ExitStack):
    def __init__(self) -> None:
        super().__init__()
        self.living: deque[contextlib.ExitStack] = deque()
        self.births: dict[int, float] = {}

    def add(self) -> None:
        life = self.enter_context(contextlib.ExitStack())
        self.births[life.enter_context(service(len(self.births)))] = time.monotonic()
        self.living.append(life)

    def replace_oldest(self) -> None:
        self.living.popleft().close()
        self.add()


def observe(pid: int, fleet: Fleet, options: argparse.Namespace) -> list[Look]:
    start, looks = time.monotonic(), []
    for step in itertools.count(1):
        time.sleep(max(0, start + step * LOOK_S - time.monotonic()))
        pids = list(family(pid))
        mib, cpu = sum(map(memory_kib, pids)) / 1024, sum(map(cpu_seconds, pids))
        looks.append(Look(time.monotonic() - start, mib, cpu))
        if looks[-1].seconds >= options.minutes * 60:
            break
        if len(fleet.births) - options.processes < step * LOOK_S // options.turnover:
            fleet.replace_oldest()
    return looks


def print_course(looks: list[Look]) -> None:
    print("| Until | CPU, of a core | Memory, mean | Memory, highest |\n|---:|---:|---:|---:|")
    before, size = Look(0, 0, 0), max(len(looks) // 5, 1)
    for part in (looks[i : i + size] for i in range(0, len(looks), size)):
        share = (part[-1].cpu - before.cpu) / (part[-1].seconds - before.seconds)
        mibs, before = [look.mib for look in part], part[-1]
        memory = f"{statistics.mean(mibs):.1f} MiB | {max(mibs):.1f} MiB"
        print(f"| {before.seconds / 60:.1f} min | {share:.2%} | {memory} |")


def judge(looks: list[Look], cpu_percent: float, missed: set[int]) -> int:
    mibs, third = [look.mib for look in looks], max(len(looks) // 3, 1)
    growth = statistics.mean(mibs[-third:]) / statistics.mean(mibs[-2 * third :][:third])
    checks = [
        (
            f"under {MAX_CPU_PERCENT}% of a core",
            f"{cpu_percent:.2f}%",
            cpu_percent < MAX_CPU_PERCENT,
        ),
        (f"under {MAX_MIB} MiB", f"{max(mibs):.1f} MiB", max(mibs) < MAX_MIB),
        ("flat: the last third against the middle one", f"{growth - 1:+.1%}", growth < MAX_GROWTH),
        ("profiles of each process were pushed", f"{len(missed)} missed", not missed),
    ]
    print()
    return conclude([Verdict(*check) for check in checks])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=15, help="(default 15)")
    parser.add_argument("--processes", type=int, default=20, help="at a time (default 20)")
    parser.add_argument("--turnover", type=int, default=15, help="seconds between replacements")
    parser.add_argument("--engine", default="auto")
    options = parser.parse_args()

    with Fleet() as fleet, receive() as receiver, tempfile.TemporaryDirectory() as folder:
        for _ in range(options.processes):
            fleet.add()
        command = [str(SIDEFLAME), "watch", f"ancestor={os.getpid()}", "--engine", options.engine]
        command += ["--dir", f"{folder}/profiles", "--listen", "0"]
        command += ["--push", receiver.url, "--spool", f"{folder}/spool"]
        log, start = Path(folder, "log"), time.monotonic()
        with log.open("w") as errors:
            # It then reaps its orphans too, so that their time counts.
            watch = subprocess.Popen(
                command,
                stderr=errors,
                env={**os.environ, "no_proxy": "127.0.0.1"},
                preexec_fn=lambda: ctypes.CDLL(None).prctl(SET_CHILD_SUBREAPER, 1, 0, 0, 0),
            )
        try:
            looks = observe(watch.pid, fleet, options)
            (url,) = re.findall(r"Listening on (\S+)", log.read_text())
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            metrics = opener.open(f"{url}/metrics").read().decode()
        finally:
            watch.terminate()
            usage = os.wait4(watch.pid, 0)[2]
            print(*re.findall("^sideflame: .*\n", log.read_text(), re.M), sep="", file=sys.stderr)
        end = time.monotonic()
        due = {pid for pid, birth in fleet.births.items() if birth < end - 3 * LOOK_S}
        missed = due - {int(pushed.labels["pid"]) for pushed in receiver.accepted}

    counts = dict(re.findall(r"^sideflame_(\S+) (\d+)$", metrics, re.M))
    engines = ", ".join(re.findall(r'engine="(\w+)"} [1-9]', metrics))
    print(
        f"{len(fleet.births)} processes, {options.processes} at a time; {engines} engine; "
        f"{counts['samples_total']} samples, {counts['lost_samples_total']} lost; "
        f"{len(receiver.accepted)} profiles stored and pushed.\n"
    )
    print_course(looks)
    return judge(looks, 100 * (usage.ru_utime + usage.ru_stime) / (end - start), missed)


if __name__ == "__main__":
    sys.exit(main())
