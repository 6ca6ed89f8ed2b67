"""Measure one command: its time, its peak resident memory and its temporary files."""

from __future__ import annotations

import contextlib
import os
import resource
import shlex
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

# A child's peak memory starts at its parent's size, so the parent must be smaller than Python is.
GNU_TIME = "/usr/bin/time"

# A command that takes longer is run only once.
SLOW_SECONDS = 2


@dataclass(frozen=True)
class Cost:
    """What a command took. Time is the median of `all_seconds`; sizes are peaks."""

    all_seconds: tuple[float, ...]
    resident_bytes: int
    temporary_bytes: int
    cpu_seconds: float  # user and system

    @property
    def seconds(self) -> float:
        return statistics.median(self.all_seconds)


def _open_bytes(parent_pid: int, folder: Path) -> int:
    """The size of the files under `folder`, named or not, that a process's children have open."""
    sizes = {}
    with contextlib.suppress(OSError):  # The process may end at any moment.
        for pid in Path(f"/proc/{parent_pid}/task/{parent_pid}/children").read_text().split():
            for fd in Path(f"/proc/{pid}/fd").iterdir():
                with contextlib.suppress(OSError):
                    if fd.readlink().is_relative_to(folder):
                        status = fd.stat()
                        sizes[status.st_ino] = status.st_size
    return sum(sizes.values())


def _cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def once(
    command: Sequence[object], scratch: Path, env: Mapping[str, str], poll_s: float | None
) -> Cost:
    """Run `command` with `scratch` as its TMPDIR, looking at its files there every `poll_s`."""
    words = [str(word) for word in command]
    temporary_sizes = [0]
    ended = threading.Event()

    def watch(pid: int) -> None:
        while not ended.wait(poll_s):
            temporary_sizes.append(_open_bytes(pid, scratch))

    with tempfile.NamedTemporaryFile("r") as peak_kib:
        began, cpu_before = time.perf_counter(), _cpu_of_children()
        process = subprocess.Popen(
            [GNU_TIME, "--format=%M", f"--output={peak_kib.name}", *words],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            env={**os.environ, **env, "TMPDIR": str(scratch)},
        )
        if poll_s:
            threading.Thread(target=watch, args=(process.pid,), daemon=True).start()
        said = process.communicate()[1].decode(errors="replace")
        seconds = time.perf_counter() - began
        ended.set()
        if process.returncode != 0:
            raise RuntimeError(f"{shlex.join(words)} exited with {process.returncode}:\n{said}")
        cpu_seconds = _cpu_of_children() - cpu_before
        return Cost((seconds,), int(peak_kib.read()) * 1024, max(temporary_sizes), cpu_seconds)


def in_turns(
    commands: Sequence[Sequence[object]], scratch: Path, runs: int, env: Mapping[str, str]
) -> list[Cost]:
    """The cost of each command. Turns make a machine whose speed drifts slow all alike.

    The first run fills the page cache and is watched for files in `scratch`/tmp. It is not timed,
    unless it is so slow that it is the only one. Files named `scratch`/out.* go before each run.
    """

    def run(command: Sequence[object], poll_s: float | None) -> Cost:
        for output in scratch.glob("out.*"):
            output.unlink()
        return once(command, scratch / "tmp", env, poll_s)

    firsts = [run(command, poll_s=0.005) for command in commands]
    timed = [[first] if first.seconds > SLOW_SECONDS else [] for first in firsts]
    for _ in range(runs):
        for command, first, own in zip(commands, firsts, timed, strict=True):
            if first.seconds <= SLOW_SECONDS:
                own.append(run(command, poll_s=None))
    return [
        Cost(
            tuple(cost.seconds for cost in own),
            max(cost.resident_bytes for cost in own),
            first.temporary_bytes,
            statistics.median(cost.cpu_seconds for cost in own),
        )
        for first, own in zip(firsts, timed, strict=True)
    ]


def output_of(*command: object, env: Mapping[str, str] | None = None) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(
        words, capture_output=True, text=True, env={**os.environ, **(env or {})}, check=False
    )
    if done.returncode != 0:
        raise RuntimeError(f"{shlex.join(words)} exited with {done.returncode}:\n{done.stderr}")
    return done.stdout.strip()
