"""Measure one command: its time, its peak resident memory and its temporary files."""

from __future__ import annotations

import contextlib
import os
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


@dataclass(frozen=True)
class Cost:
    """What a command took. Time is the median of `all_seconds`; sizes are peaks."""

    all_seconds: tuple[float, ...]
    resident_bytes: int
    temporary_bytes: int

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
        began = time.perf_counter()
        process = subprocess.Popen(
            [GNU_TIME, "--format=%M", f"--output={peak_kib.name}", *words],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**os.environ, **env, "TMPDIR": str(scratch)},
        )
        if poll_s:
            threading.Thread(target=watch, args=(process.pid,), daemon=True).start()
        said = process.communicate()[0].decode(errors="replace")
        seconds = time.perf_counter() - began
        ended.set()
        if process.returncode != 0:
            raise RuntimeError(f"{shlex.join(words)} exited with {process.returncode}:\n{said}")
        return Cost((seconds,), int(peak_kib.read()) * 1024, max(temporary_sizes))


def repeatedly(command: Sequence[object], scratch: Path, runs: int, output: Path | None) -> Cost:
    """For a command too quick to watch without slowing it: one run is watched, the rest timed."""
    watched = once(command, scratch, {}, poll_s=0.0005)
    timed = []
    for _ in range(runs):
        if output:
            output.unlink()  # Each run writes a new file, as the peer's only run does.
        timed.append(once(command, scratch, {}, poll_s=None))
    return Cost(
        tuple(cost.seconds for cost in timed),
        max(cost.resident_bytes for cost in timed),
        watched.temporary_bytes,
    )


def in_turns(commands: Mapping[Path, Sequence[object]], scratch: Path, runs: int) -> list[Cost]:
    """The cost of writing each new file. Turns make a machine whose speed drifts slow all alike."""
    costs: dict[Path, list[Cost]] = {output: [] for output in commands}
    for _ in range(runs):
        for output, command in commands.items():
            output.unlink(missing_ok=True)
            costs[output].append(once([*command, output], scratch, {}, poll_s=None))
    return [
        Cost(tuple(cost.seconds for cost in own), max(cost.resident_bytes for cost in own), 0)
        for own in costs.values()
    ]
