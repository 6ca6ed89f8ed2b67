"""`heap` on a live JVM: the planted leaks, and that it does no harm."""

import contextlib
import json
import os
import signal
import time
from pathlib import Path

import pytest

import jvm
from containers import tmpfs
from harness import run
from java_heap import PATIENT, by_type, leftovers, live_heap
from live import children_of, spawn, wait_until

COUNT = 20_000
# The type that leaks, the root that holds it, and what else is on the path.
LEAKS = {
    "list": ("Session", "static JavaLeaks.all", "ArrayList"),
    "handler": ("Session", "static JavaLeaks.Bus.listeners", "$$Lambda"),
    "cache": ("Session", "static JavaLeaks.cache", "table"),
    "local": ("Session", "thread static JavaLeaks.recent", "ArrayList"),
    "timer": ("Refresh", "thread", "TimerThread"),
    "finalizer": ("Connection", "finalizer queue", ""),
    "stack": ("Session", "stack of JavaLeaks.onStack(", "ArrayList"),
}


def assert_first_suspect(report, kind):
    name, root, step = LEAKS[kind]
    suspect = report["suspects"][0]
    assert suspect["name"] == f"JavaLeaks.{name}"
    assert suspect["retained_bytes"] > COUNT * 1000
    assert suspect["path"][0].startswith(root) and step in " ".join(suspect["path"])
    assert by_type(report)[suspect["name"]] == COUNT


@pytest.mark.parametrize("kind", LEAKS)
def test_a_planted_leak_is_the_first_suspect(jdk, kind):
    with jvm.start(jdk, "JavaLeaks", f"{kind}:{COUNT}") as app:
        report = live_heap(app)
    assert_first_suspect(report, kind)
    assert report["pause_ns"] > 0


@pytest.mark.parametrize(
    "kind", ["cache", *(pytest.param(k, marks=pytest.mark.thorough) for k in LEAKS if k != "cache")]
)
def test_from_a_sidecar_and_the_host_with_no_room_for_a_file(jdk, node, kind):
    small = [tmpfs("/tmp", "size=1m")]
    app = node.java_app(jdk, "JavaLeaks", f"{kind}:{COUNT}", tmp=small if jdk.major > 8 else None)
    app.start()
    assert_first_suspect(json.loads(node.sidecar(app, "heap", "--json").run().stdout), kind)
    assert_first_suspect(live_heap(app), kind)
    assert not leftovers(app.path("/tmp"))


def test_an_empty_generation_counts_as_managed_heap(jdk):
    options = ["-XX:+UseParallelGC", "-Xms200m", "-Xmx400m", "-Xmn150m", "-XX:+AlwaysPreTouch"]
    with jvm.start(jdk, "JavaLeaks", "finalizer:0", options=options) as app:
        assert live_heap(app)["managed_bytes"] > 190 << 20


def test_a_jvm_that_needs_a_file_is_not_asked_to_fill_its_disk(node):
    small = [tmpfs("/tmp", "size=10m")]
    app = node.java_app(jvm.jdk_or_skip("8"), "JavaLeaks", f"list:{COUNT}", tmp=small).start()
    done = run("heap", "-p", app.pid, check=False)
    assert done.returncode and "in the process's /tmp, which has" in done.stderr


def test_a_long_pause_is_refused_beforehand(jdk):
    with jvm.start(jdk, "JavaLeaks", "chain:3000000") as app:
        done = run("heap", "-p", app.pid, "--max-pause", "300ms", check=False)
        assert done.returncode and "would pause the JVM" in done.stderr
        assert "give --max-pause" in done.stderr
        written = Path(f"/proc/{app.pid}/io").read_text().split("wchar:")[1].split()[0]
        assert int(written) < 1_000_000


def test_a_sidecar_may_be_killed_whole_before_the_jvm_has_opened_its_pipes(jdk, node):
    if jdk.major == 8:
        pytest.skip("JDK 8 writes to no pipe")
    app = node.java_app(jdk, "JavaLeaks", "list:100000").start()
    tmp = app.path("/tmp")
    with node.sidecar(app, "heap", *PATIENT).running() as runc:
        while not (pipes := [path for folder in leftovers(tmp) for path in folder.glob("dump*")]):
            assert runc.poll() is None
            time.sleep(0.001)
        threads = Path(f"/proc/{runc.pid}/task").iterdir()
        (sideflame,) = map(int, "".join((t / "children").read_text() for t in threads).split())
        signal_all([sideflame, *children_of(sideflame)], signal.SIGKILL)
    # A link into the /proc folder of a dead process fails to open, where a FIFO would block.
    assert not any(not path.is_symlink() and path.is_fifo() for path in pipes)
    assert by_type(live_heap(app))["JavaLeaks.Session"] == 100_000


def signal_all(pids, number):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


def await_moment(app, tmp, moment):
    """Until the folder is there; or until the JVM has written a few megabytes more."""
    io = Path(f"/proc/{app.pid}/io")

    def written():
        return int(io.read_text().split("wchar:")[1].split()[0])

    goal, deadline = written() + 5_000_000, time.monotonic() + 60
    while written() < goal and not (moment == "before" and leftovers(tmp)):
        assert time.monotonic() < deadline
        time.sleep(0.001)


@pytest.mark.parametrize(
    ("number", "with_guard", "moments"),
    [
        (signal.SIGKILL, False, ["before", "during"]),
        (signal.SIGINT, False, ["during"]),
        (signal.SIGSTOP, False, ["before", "during"]),
        (signal.SIGKILL, True, ["during"]),
        pytest.param(signal.SIGSTOP, True, ["during"], marks=pytest.mark.thorough),
    ],
    ids=["killed", "interrupted", "stopped", "both killed", "both stopped"],
)
def test_the_jvm_runs_on_whatever_happens_to_sideflame(jdk, node, number, with_guard, moments):
    app = node.java_app(jdk, "JavaLeaks", "list:100000").start()
    tmp = app.path("/tmp")
    for moment in moments:
        with spawn("heap", "-p", app.pid, *PATIENT) as sideflame:
            await_moment(app, tmp, moment)
            pids = [sideflame.pid, *(children_of(sideflame.pid) if with_guard else [])]
            signal_all(pids, number)
            if not with_guard:
                wait_until(lambda: not leftovers(tmp), "the folder is gone")
            # It takes a safepoint and the attach listener, which the dump must have let go of.
            run("stacks", "-p", app.pid, "--timeout", "30s")
            app.popen.stdin.write("finalizer:0\n")
            while (line := app.popen.stdout.readline()) != "planted\n":
                assert "Can not open segmented heap file" in line
            signal_all(pids, signal.SIGCONT)
        if jdk.major > 8 or not with_guard:
            files = [path for folder in leftovers(tmp) for path in folder.iterdir()]
            assert not [path for path in files if path.is_file() and path.stat().st_size]
    assert by_type(live_heap(app))["JavaLeaks.Session"] == 100_000
