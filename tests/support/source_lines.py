"""The Lines workload, and the lines that a profile gives its frames."""

import re
import shutil
from collections import Counter
from itertools import pairwise

from answers import collapsed
from harness import ROOT

SOURCE = ROOT / "tests/workloads/Lines/Lines.cs"
LINE = {
    match[1]: number
    for number, text in enumerate(SOURCE.read_text().splitlines(), 1)
    if (match := re.search(r"\S +// (.*)$", text))
}


def copy_of_app(runtime, folder, debug="portable"):
    """A copy that a test may change. Returns its dll."""
    dll = runtime.app("Lines", f"-debug:{debug}")
    return shutil.copytree(dll.parent, folder) / dll.name


def lines_of(trace, method, *options, above=None):
    """{line: percent} of the frames that start with `method`; None stands for no line.

    With `above`, only where the next frame starts with that.
    """
    found = Counter()
    for stack, count in collapsed(trace, "--lines", *options).items():
        frames = [*stack.split(";"), ""]
        for frame, callee in pairwise(frames):
            if frame.startswith(method) and callee.startswith(above or ""):
                match = re.search(r":(\d+)$", frame)
                found[match and int(match[1])] += count
    assert found, f"no stack has {method}"
    return {line: 100 * count / found.total() for line, count in found.items()}
