#!/usr/bin/python3
"""Check the rules of docs/architecture.md on a source tree. Usage: layers.py [FOLDER]

- An include never points to a higher layer.
- No subfolder is part of a cycle of includes, and neither is a module of model/.
- No file outside runtime/ has a runtime's id: its name as a string, or a RUNTIME_ constant for it.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

# Lowest first.
LAYERS = [
    "base",
    "model",
    "symbols",
    "target",
    "protocol",
    "runtime",
    "format",
    "source",
    "session",
    "report",
    "watch",
    "cli",
]
RUNTIME_TABLE = "runtime/runtime.c"

INCLUDE = re.compile(r'\s*#\s*include "([^"]+)"')
RUNTIME_ROW = re.compile(r'^\t\t\.name = "([^"]+)"', re.MULTILINE)
ARCHITECTURE = re.compile("/(x86_64|arm64)/")

# For each folder or module, the others beside it that it includes, and the first line that does.
Graph = dict[str, dict[str, str]]


def siblings(source: Path, header: Path) -> tuple[str, str] | None:
    """Where the two paths part: for each, a folder as "a/b/" or a module as "a/b"."""

    def steps(path: Path) -> list[str]:
        # Each processor's version of a module belongs to the folder above it.
        path = Path(ARCHITECTURE.sub("/", str(path)))
        return [f"{folder}/" for folder in path.parents[-2::-1]] + [str(path.with_suffix(""))]

    pairs = zip(steps(source), steps(header), strict=False)
    return next(((a, b) for a, b in pairs if a != b), None)


def find_cycle(graph: Graph, start: str) -> list[str]:
    """A shortest way from start back to itself; empty if there is none."""
    ways, seen = [[start]], set()
    for way in ways:
        for node in graph.get(way[-1], {}):
            if node == start:
                return [*way, start]
            if node not in seen:
                seen.add(node)
                ways.append([*way, node])
    return []


def describe_cycles(graph: Graph) -> Iterator[str]:
    reported: set[frozenset[str]] = set()
    for node in sorted(graph):
        cycle = find_cycle(graph, node) if node.endswith("/") or node.startswith("model/") else []
        if cycle and frozenset(cycle) not in reported:
            reported.add(frozenset(cycle))
            lines = "".join(f"\n  {graph[a][b]}" for a, b in pairwise(cycle))
            yield f"cycle: {' -> '.join(cycle)}{lines}"


def find_faults(root: Path) -> Iterator[str]:
    names = RUNTIME_ROW.findall((root / RUNTIME_TABLE).read_text())
    runtime_id = re.compile("|".join(rf'"{name}"|\bRUNTIME_{name.upper()}\b' for name in names))
    graph: Graph = defaultdict(dict)
    for path in sorted(root.rglob("*.[ch]")):
        source = path.relative_to(root)
        layer = source.parts[0]
        if layer not in LAYERS:
            yield f"{path}: {layer} is not one of the layers in {Path(__file__).name}"
            continue
        for number, line in enumerate(path.read_text().splitlines(), 1):
            place = f"{path}:{number}"
            if layer != "runtime" and runtime_id.search(line):
                yield f"{place}: names a runtime; ask for an ability in runtime/runtime.h"
            include = INCLUDE.match(line)
            # Generated headers and the agent's are in no layer.
            if not include or (other := include[1].split("/")[0]) not in LAYERS:
                continue
            if LAYERS.index(other) > LAYERS.index(layer):
                yield f"{place}: includes {include[1]}, but {other}/ is above {layer}/"
            elif other == layer and (pair := siblings(source, Path(include[1]))):
                graph[pair[0]].setdefault(pair[1], f"{place}: includes {include[1]}")
    yield from describe_cycles(graph)


def main() -> None:
    faults = list(find_faults(Path(sys.argv[1] if len(sys.argv) > 1 else "src")))
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
