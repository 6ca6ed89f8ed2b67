"""Heaps of real .NET processes with known leaks: read from outside, and from EventPipe."""

import contextlib
import json
import os
import random
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

import containers
import harness
import published
from conftest import trace_event_program
from harness import run
from live import children_of, tell, wait_until

COUNT = 20000
SESSION, UPLOAD = "Shop.Session", "Shop.Upload"
SESSION_BYTES, BASKET_BYTES = 24, 224

# What the path to the sessions must hold, in order.
PATHS = {
    "list": r"^static Shop\.Store\.Sessions .*List<Session>.*_items .*Shop\.Session\[\]",
    "event": r"^static Shop\.Bus\.Changed .*EventHandler",
    "cache": r"^static Shop\.Cache\.Entries .*Dictionary<int, Session>.*_entries .*value",
    "threadlocal": r"ThreadLocal<List<Session>>",
    "timer": r"^static .*System\.Threading\.TimerQueue.*TimerQueueTimer",
    "finalizer": r"finalizer",
    "threadstatic": r"^thread static Shop\.Store\.PerThread .*List<Session>",
    "struct": r"^static Shop\.Store\.Shelf .*Shop\.Shelf.*Sessions",
    "generic": r"^static Shop\.Pool<Session>\.Idle .*ConcurrentQueue<Session>",
    "stack": r"^stack of thread \d+.*List<Session>",
    "handle": r"strong.*List<Session>",
    "dependent": r"Shop\.Session\[\]",
    "plugin": r"^static Shop\.Store\.Plugin .*LoaderAllocator",
    "grid": r"^static Shop\.Store\.Grid .*Shop\.Session\[,\]",
}
PLANTED = list(PATHS)[:6]

# A stripped program has the names of types and methods, and none of fields.
STRIPPED_PATHS = {
    "list": r"^static field of a class used by Shop\..*List<Session>",
    "event": r"^static field of a class used by Shop\.Bus\..*EventHandler",
    "cache": r"^static field of a class used by Shop\..*Dictionary<int, Session>",
    "threadlocal": PATHS["threadlocal"],
    "timer": PATHS["timer"],
    "finalizer": PATHS["finalizer"],
    "threadstatic": r"^thread static .*List<Session>",
    "stack": r"^possibly stale slot on the stack of .*List<Session>",
}


def heap(app, *options):
    return json.loads(run("heap", "-p", app.pid, "--json", *options).stdout)


def counts(found):
    return {row["name"]: row["count"] for row in found["types"]}


def assert_leak(found, way, pattern):
    leaked = UPLOAD if way == "finalizer" else SESSION
    first = found["suspects"][0]
    path = " ".join(first["path"])
    assert counts(found)[leaked] == COUNT
    assert first["retained_bytes"] >= COUNT * BASKET_BYTES, first
    assert re.search(pattern, path), path


@pytest.fixture
def readable(runtime):
    if runtime.major < 8:
        pytest.skip("only .NET 8 and later are read from outside")
    return runtime


@pytest.fixture(
    scope="module",
    params=["10.0", *(pytest.param(v, marks=pytest.mark.thorough) for v in ("8.0", "9.0", "11.0"))],
)
def aot(request):
    return published.publish("Hoard", request.param, PublishAot=True)


@pytest.fixture(scope="module")
def stripped(aot, tmp_path_factory):
    return Path(shutil.copy(aot, tmp_path_factory.mktemp("stripped")))


@pytest.mark.parametrize("way", PATHS)
def test_a_leak_is_the_first_suspect(readable, way):
    with harness.start(readable, "Hoard", COUNT, way) as app:
        assert_leak(heap(app), way, PATHS[way])


@pytest.mark.parametrize("way", STRIPPED_PATHS)
def test_a_leak_in_stripped_native_aot(stripped, way):
    with published.running(stripped, str(COUNT), way) as app:
        assert_leak(heap(app), way, STRIPPED_PATHS[way])


@pytest.mark.parametrize("way", ["list", "event", "cache", "grid"])
def test_the_debug_file_of_native_aot_names_fields(aot, way):
    pattern = PATHS[way]
    if "-8.0-" in str(aot):  # Its DWARF leaves out static classes.
        pattern = re.sub(r"static (Shop\\\.\w+)\S+", r"static (field of )?\1\\S*", pattern)
    with published.running(aot, str(COUNT), way) as app:
        assert_leak(heap(app), way, pattern)


@pytest.fixture(scope="module")
def clrmd(newest_runtime, tmp_path_factory):
    return trace_event_program(
        newest_runtime, "ClrMdHeap", tmp_path_factory.mktemp("clrmd"), "clrmd"
    )


GCS = {
    "workstation": {},
    "server": {"DOTNET_gcServer": "1", "DOTNET_GCDynamicAdaptationMode": "0"},
    "segments": {"DOTNET_GCName": "libclrgc.so"},
}


def assert_same_as_clrmd(app, clrmd, has_dropped_arguments=False):
    """Returns our counts."""
    ours = heap(app, "--max-pause", "30s", "--type", "*")
    (theirs,) = clrmd(str(app.pid))
    mine = {row["name"]: [row["count"], row["bytes"]] for row in ours["types"]}
    alike = theirs.keys() & mine.keys()
    assert len(alike) > 40
    assert {name: mine[name] for name in alike} == {name: theirs[name] for name in alike}
    assert not [row["path"] for row in ours["holders"] if "stale" in row["path"][0]]
    # The GC has two kinds of roots that ClrMD lacks: Main's arguments, which the runtime's native
    # code holds, and the arrays in which .NET 9 and later keep each thread's statics.
    arrays = [row for row in ours["holders"] if row["path"] == ["thread static field", "object[]"]]
    extra = has_dropped_arguments + sum(row["count"] for row in arrays)
    assert ours["objects"] - extra == sum(count for count, _ in theirs.values())
    return counts(ours)


@pytest.mark.parametrize("gc", GCS)
def test_counts_equal_those_of_clrmd(readable, clrmd, gc):
    ways = [*PATHS, "pinned", "chain", "weak"]
    env = {**GCS[gc], "DOTNET_TieredCompilation": "0"}
    with harness.start(readable, "Hoard", 1000, *ways, env=env) as app:
        tell(app, "", "alive")
        wait_until(lambda: not running_threads(app.pid), "all threads sleep")
        found = assert_same_as_clrmd(app, clrmd, has_dropped_arguments=True)
    # Each way has its own sessions. Those of the weak reference are garbage.
    assert found[SESSION] == 1000 * (len(PATHS) - 1)


HELD = "Local Interior InStruct BesideStackalloc InFinally AboveConstructor InLongLoop InLibrary"
PARKED = {f"Held.{name}": 1 for name in [*HELD.split(), "Waited"]} | {"Held.Recursive": 100}
CODE = {
    "tiered": {},
    "optimized": {"DOTNET_TieredCompilation": "0"},
    "all jitted": {"DOTNET_TieredCompilation": "0", "DOTNET_ReadyToRun": "0"},
}


def running_threads(pid):
    count = 0
    for path in Path(f"/proc/{pid}/task").glob("*/status"):
        with contextlib.suppress(OSError):
            count += "(sleeping)" not in path.read_text()
    return count


def held(found):
    return {name: count for name, count in found.items() if re.match(r"Held\.|Dead$", name)}


@pytest.mark.parametrize("code", CODE)
def test_stack_roots_equal_those_of_clrmd(readable, clrmd, code):
    with harness.start(readable, "Frames", env=CODE[code]) as app:
        tell(app, "", "alive")
        wait_until(lambda: not running_threads(app.pid), "all threads sleep")
        assert held(assert_same_as_clrmd(app, clrmd)) == PARKED


@pytest.mark.parametrize("code", CODE)
def test_a_stale_slot_keeps_nothing_while_handlers_and_running_code_do(readable, code):
    others = {f"Held.{name}": 1 for name in ("InCatch", "AboveFilter", "Running")}
    with harness.start(readable, "Frames", "handlers", "running", env=CODE[code]) as app:
        tell(app, "", "alive")
        wait_until(lambda: running_threads(app.pid) <= 1, "the other threads sleep")
        for _ in range(5):
            found = heap(app, "--max-pause", "30s", "--type", "*")
            assert held(counts(found)) == PARKED | others
            doubted = {row["name"] for row in found["holders"] if "stale" in row["path"][0]}
            assert not doubted & (PARKED.keys() | {"Held.InCatch", "Held.AboveFilter"})


@pytest.mark.parametrize("gc", GCS)
def test_a_process_that_allocates_and_collects_all_the_time(readable, gc):
    with harness.start(readable, "Hoard", COUNT, "list", "churn", "churn", env=GCS[gc]) as app:
        for _ in range(5):
            assert counts(heap(app, "--max-pause", "30s"))[SESSION] == COUNT


def resident_kib(pid):
    return int(re.search(r"Rss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())[1])


def test_the_target_does_not_grow(newest_runtime):
    with harness.start(
        newest_runtime, "Hoard", 200000, "list", env={"DOTNET_TieredCompilation": "0"}
    ) as app:
        tell(app, "", "alive")
        before = resident_kib(app.pid)
        assert heap(app)["pause_ns"] > 0
        assert resident_kib(app.pid) - before < 1024


def test_a_quiet_process_is_read_without_a_pause_that_it_may_not_have(newest_runtime):
    with harness.start(newest_runtime, "Hoard", COUNT, "list") as app:
        assert heap(app, "--max-pause", "1ms")["pause_ns"] == 0
        done = run("heap", "-p", app.pid, "--max-pause", "1ms")
    assert "Shop.Store.Sessions" in done.stdout
    assert "to keep within --max-pause" in " ".join((done.stdout + done.stderr).split())


def is_stopped(pid):
    return "(tracing stop)" in Path(f"/proc/{pid}/status").read_text()


@contextlib.contextmanager
def snapshot_under_way(app, *options):
    """A sideflame that is suspended at a moment when it has the process stopped."""
    command = [harness.SIDEFLAME, "heap", "-p", str(app.pid), *options]
    for _ in range(100):
        with subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as tool:
            try:
                while tool.poll() is None and not is_stopped(app.pid):
                    pass
                tool.send_signal(signal.SIGSTOP)
                if is_stopped(app.pid):
                    yield tool
                    return
            finally:
                tool.kill()
    pytest.fail("the process was never seen to be stopped")


@pytest.fixture(scope="module")
def large(newest_runtime):
    with harness.start(newest_runtime, "Hoard", 2000000, "chain") as app:
        yield app


@pytest.mark.parametrize("victim", ["sideflame", "its child"])
def test_a_kill_during_the_pause_lets_the_process_run(large, victim):
    with snapshot_under_way(large, "--max-pause", "1h") as tool:
        os.kill(tool.pid if victim == "sideflame" else children_of(tool.pid)[-1], signal.SIGKILL)
        tell(large, "", "alive")


def test_a_kill_at_any_moment_lets_the_process_run(large):
    moments = random.Random(19)
    for _ in range(12):
        with subprocess.Popen(
            [harness.SIDEFLAME, "heap", "-p", str(large.pid)], stdout=subprocess.DEVNULL
        ) as tool:
            time.sleep(moments.uniform(0, 0.25))
            tool.kill()
        tell(large, "", "alive")


def test_the_pause_ends_even_if_we_are_suspended(large):
    with snapshot_under_way(large, "--max-pause", "1s"):
        tell(large, "", "alive")


def test_a_signal_during_the_pause_is_not_lost(newest_runtime):
    with harness.start(newest_runtime, "Hoard", 2000000, "chain") as app:
        with snapshot_under_way(app, "--max-pause", "1h"):
            app.terminate()
        wait_until(lambda: app.poll() is not None, "the process to end")


def sidecar(node, app, rights, *options, status=0):
    container = node.sidecar(app, "heap", *options)
    if rights != "ptrace":
        container.forbid_ptrace()
    if rights == "none":
        container.forbid_reading_memory()
    return container.run(status)


def hoard_in_container(node, runtime, count, way):
    app = node.app(runtime, count, name="Hoard")
    app.process["args"].append(way)
    return app.start()


def aot_in_container(node, program, way):
    mounts = [containers.bind(p, p) for p in ("/usr", "/lib", "/lib64") if Path(p).exists()]
    mounts.append(containers.tmpfs("/tmp"))
    app = containers.Container(node, ["/Hoard", COUNT, way], uid=containers.APP_UID, mounts=mounts)
    shutil.copy(program, app.root)
    return app.start()


@pytest.mark.parametrize(
    ("way", "rights"), list(zip(PLANTED, ["ptrace", "reading", "none"] * 2, strict=True))
)
def test_a_leak_from_a_sidecar(node, readable, way, rights):
    app = hoard_in_container(node, readable, COUNT, way)
    found = json.loads(sidecar(node, app, rights, "--json").stdout)
    assert_leak(found, way, PATHS[way])
    assert (found["pause_ns"] > 0) == (rights == "ptrace")
    assert ("memfd:sideflame" in Path(f"/proc/{app.pid}/maps").read_text()) == (rights == "none")


@pytest.mark.parametrize("way", PLANTED)
def test_a_leak_in_native_aot_from_a_sidecar(node, stripped, way):
    app = aot_in_container(node, stripped, way)
    assert_leak(json.loads(sidecar(node, app, "ptrace", "--json").stdout), way, STRIPPED_PATHS[way])


def test_eventpipe_serves_where_nothing_else_may(node, runtime):
    app = hoard_in_container(node, runtime, COUNT, "list")
    for _ in range(2):  # The runtime remembers which types it has named.
        found = json.loads(sidecar(node, app, "none", "--json", "--no-agent").stdout)
        assert_leak(found, "list", r"^static Sessions .*List<Session>")
        assert found["pause_ns"] > 0


@pytest.mark.thorough
def test_eventpipe_of_native_aot_gets_names_from_the_file(node):
    program = published.publish("Hoard", "10.0", PublishAot=True, EventSourceSupport=True)
    found = json.loads(
        sidecar(node, aot_in_container(node, program, "list"), "none", "--json").stdout
    )
    assert_leak(found, "list", r"Generic\.List Shop\.Session\[\]")


def test_eventpipe_is_refused_if_the_process_cannot_afford_it(node, newest_runtime):
    app = hoard_in_container(node, newest_runtime, 200000, "list")
    done = sidecar(node, app, "none", "--no-agent", "--max-pause", "10ms", status=1)
    assert "--max-pause" in done.stderr
    app.leave_memory(40 << 20)
    done = sidecar(node, app, "none", "--no-agent", status=1)
    assert "may buffer" in done.stderr and "SYS_PTRACE" in done.stderr
    tell(app.popen, "", "alive")
