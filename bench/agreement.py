"""Check that our speedscope file and dotnet-trace's describe the same samples."""

from __future__ import annotations

import json
import re
import statistics
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# Frames that are not methods: dotnet-trace puts some below every stack, and one on top of it.
PEER_ROOT = re.compile(r"Process(32|64)? |Thread \(|Activity |(Threads|\((Non-)?Activities\))$")
PEER_LEAVES = ("CPU_TIME", "UNMANAGED_CODE_TIME")
UNNAMED = re.compile(r"(.*!)?\?$|0x[0-9a-f]+$")
# Where dynamic methods take each other's addresses, dotnet-trace may name an earlier one.
DYNAMIC_METHOD = re.compile(r"dynamicClass\.lambda_method.*")

MIN_SHARED_STACKS = 0.98
MAX_TIME_DIFFERENCE = 0.01

Stack = tuple[str, ...]


@dataclass(frozen=True)
class Timelines:
    stacks: frozenset[tuple[int, Stack]]  # with the id of each thread that was seen in them
    milliseconds: dict[int, float]  # by thread id


@dataclass(frozen=True)
class Agreement:
    shared_stacks: float  # of the (thread, stack) pairs in either file, the share in both
    time_difference: float  # in the median thread's total time, as a share of the peer's

    @property
    def holds(self) -> bool:
        return (
            self.shared_stacks >= MIN_SHARED_STACKS
            and abs(self.time_difference) <= MAX_TIME_DIFFERENCE
        )


def _spans(events: list[dict[str, Any]]) -> Iterator[tuple[tuple[int, ...], float]]:
    """Each stack of an evented profile, with how long it lasted."""
    stack: list[int] = []
    since = 0.0
    for event in events:
        if stack and event["at"] > since:
            yield tuple(stack), event["at"] - since
        since = event["at"]
        if event["type"] == "O":
            stack.append(event["frame"])
        else:
            stack.pop()


def _read(path: Path, is_peer: bool) -> Timelines:
    document = json.loads(path.read_bytes())
    names = [frame["name"] for frame in document["shared"]["frames"]]
    # dotnet-trace gives some modules' names in lower case.
    methods = {
        number: DYNAMIC_METHOD.sub("lambda_method", name).lower()
        for number, name in enumerate(names)
        if not (PEER_ROOT.match(name) or name in PEER_LEAVES or UNNAMED.match(name))
    }
    stacks: set[tuple[int, Stack]] = set()
    milliseconds: dict[int, float] = defaultdict(float)
    for profile in document["profiles"]:
        thread = int(re.findall(r"\d+", profile["name"])[0])
        seen = set()
        for frames, length in _spans(profile["events"]):
            milliseconds[thread] += length
            # The peer's rounding closes frames a moment apart, showing stacks that no sample had.
            if not is_peer or names[frames[-1]] in PEER_LEAVES:
                seen.add(frames)
        stacks |= {(thread, tuple(methods[i] for i in frames if i in methods)) for frames in seen}
    return Timelines(frozenset(stacks), milliseconds)


def compare(peer_file: Path, timed_file: Path, raw_file: Path) -> Agreement:
    """Take time from the output that was timed, and stacks from one that has the peer's names."""
    peer = _read(peer_file, is_peer=True)
    ours = _read(timed_file, is_peer=False).milliseconds
    # We name some calls into native code that the peer does not. A wrong name still shows,
    # as a stack that lacks the right one.
    named = {method for _, stack in peer.stacks for method in stack}
    stacks = {
        (thread, tuple(method for method in stack if method in named))
        for thread, stack in _read(raw_file, is_peer=False).stacks
    }
    return Agreement(
        shared_stacks=len(peer.stacks & stacks) / len(peer.stacks | stacks),
        # Not the sum: the peer also charges a thread for the gaps in which it gave no samples.
        time_difference=statistics.median(
            ours[thread] / theirs - 1 for thread, theirs in peer.milliseconds.items()
        ),
    )
