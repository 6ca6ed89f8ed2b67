"""What the tests of the JVM's heap share."""

import json
import subprocess
from pathlib import Path

import pytest

from harness import run
from java_apps import VISUALVM_HEAP, visualvm_command

# Tests must not be refused on a slow machine.
PATIENT = "--max-pause", "60s"


def heap(*args):
    return json.loads(run("heap", *args, "--json").stdout)


def live_heap(app):
    return heap("-p", app.pid, *PATIENT)


def by_type(report, figure="count"):
    return {row["name"]: row[figure] for row in report["types"]}


def jcmd(jdk, app, *command):
    words = [jdk.tool("jcmd"), "-J-XX:TieredStopAtLevel=1", str(app.pid), *command]
    return subprocess.run(words, check=True, capture_output=True, text=True).stdout


def leftovers(tmp="/tmp"):
    return set(Path(tmp).glob("sideflame-heap-*"))


def visualvm_counts(dump):
    """For each class: what the library's own search reaches, and what VisualVmHeap's does."""
    if not VISUALVM_HEAP.exists():
        pytest.skip("visualvm is not installed")
    lines = subprocess.check_output(visualvm_command("count", dump), text=True).splitlines()
    return {name: (int(own), int(searched)) for name, own, searched in map(str.split, lines)}
