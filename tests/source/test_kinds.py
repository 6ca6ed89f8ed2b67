"""Allocations, locks and exceptions, alone and beside time, of processes that measure themselves.

These are the cells of the table in docs/engines.md.
"""

import contextlib
import gzip
import itertools
import json
import random
import signal
import subprocess
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pytest

import jvm
from harness import run, start
from live import (
    children_of,
    event_counts,
    info,
    is_running,
    open_sockets,
    parse_collapsed,
    spawn,
    stacks,
    wait_until,
)
from nettrace6_builder import Trace6, values
from sampling import native

ALL = "cpu,alloc,lock,exception"
RUNTIME = "Microsoft-Windows-DotNETRuntime"
MS = 1_000_000
ALLOCATED = {
    "MakeParcels": "Kinds.Parcel",
    "MakeCrates": "Kinds.Crate<long>",
    "MakeBuffers": "byte[]",
    "MakeTables": "long[]",
}
THROWN = {
    ("Kinds.Program.Refuse()", "Kinds.Refused"): 300,
    ("Kinds.Program.Stumble()", "System.NullReferenceException"): 40,
}


@dataclass
class Recording:
    trace: Path
    events: str
    measured: dict
    output: str
    errors: str


@contextlib.contextmanager
def recording(app, trace, events, *options):
    """Record for as long as the block runs, with what is shown live beside the trace."""
    result = Recording(trace, events, {}, "", "")
    outputs = [trace, trace.with_suffix(".collapsed"), trace.with_suffix(".pb.gz")]
    options = [*options, *(word for path in outputs for word in ("-o", path))]
    with spawn("profile", app.pid, "-e", events, "-d", 0, *options) as recorder:
        wait_until(lambda: trace.exists() or recorder.poll() is not None, "recording begins")
        yield result
        recorder.send_signal(signal.SIGINT)
        result.errors, result.output = recorder.finish(), recorder.output


def do(app, jobs):
    app.stdin.write(jobs + "\n")
    app.stdin.flush()
    done, *pairs = app.stdout.readline().split()
    assert done == "done"
    return {name: int(value) for name, value in (pair.split("=") for pair in pairs)}


def tops(trace, event):
    """The weight of each pair of a method and the class on top of it."""
    found = Counter()
    for stack, weight in stacks(trace, "-e", event).items():
        found[stack[-2:]] += weight
    return found


def report(trace, name):
    return json.loads(run("report", trace, name, "--json").stdout)


def need(request, engine):
    if engine == "perf":
        request.getfixturevalue("perf_events")


def assert_live_is_what_the_file_gives(made):
    first = made.events.partition(",")[0]
    live = parse_collapsed(made.trace.with_suffix(".collapsed").read_text())
    assert live == stacks(made.trace, "-e", first)
    again = run(
        "convert", made.trace, "-e", made.events, "--format", "pprof", "-o", "-", text=False
    )
    live = made.trace.with_suffix(".pb.gz").read_bytes()
    assert gzip.decompress(again.stdout) == gzip.decompress(live)


def assert_allocations(made):
    found = tops(made.trace, "alloc")
    # .NET Core 3.1 leaves large objects out of a thread's own count.
    measured = made.measured | {"MakeTables": 30 * 250_000 * 8}
    for method, name in ALLOCATED.items():
        weight = found[f"Kinds.Program.{method}()", name]
        assert weight == pytest.approx(measured[method], rel=0.15), method


def assert_locks(runtime, made):
    found = tops(made.trace, "lock")
    locks = {"TakeMonitor": "Monitor"}
    if runtime.major >= 9:
        locks |= {"TakeLock": "Lock", "TakeSemaphore": "SemaphoreSlim"}
        locks |= {"TakeWriter": "ReaderWriterLockSlim"}
    for method, name in locks.items():
        weight = found[f"Kinds.Program.{method}()", f"System.Threading.{name}"]
        assert 3 * 55 * MS <= weight <= made.measured[method], method
    assert not any("Kinds.Program.Idle()" in stack for stack in stacks(made.trace, "-e", "lock"))


@pytest.fixture(scope="module", params=["perf", "agent", "eventpipe"])
def dotnet(request, runtime, tmp_path_factory):
    need(request, request.param)
    trace = tmp_path_factory.mktemp("kinds") / "all.nettrace"
    with start(runtime, "Kinds") as app:
        do(app, "throw")  # What came before must not count.
        sockets = open_sockets(app.pid) + (request.param == "agent")  # The agent keeps its own.
        with recording(app, trace, ALL, "--engine", request.param) as made:
            made.measured = do(app, "stick spin allocate contend throw collect")
        wait_until(lambda: open_sockets(app.pid) <= sockets, "the sessions are gone")
    assert info(trace)["engine"] == request.param
    return made


@pytest.mark.sanitized
def test_dotnet_allocations_are_weighed_by_bytes(dotnet):
    assert_allocations(dotnet)


def test_dotnet_locks_are_weighed_by_time_and_idle_threads_are_left_out(runtime, dotnet):
    assert_locks(runtime, dotnet)


def test_a_dotnet_thread_that_never_gets_its_lock_is_shown(dotnet):
    weight = tops(dotnet.trace, "lock")["Kinds.Program.TakeForever()", "System.Threading.Monitor"]
    assert 300 * MS + dotnet.measured["TakeMonitor"] < weight < info(dotnet.trace)["duration_ns"]


def test_each_dotnet_exception_is_counted_once(dotnet):
    assert tops(dotnet.trace, "exception") == THROWN


def test_dotnet_cpu_time_is_there_too_and_each_kind_is_shown(dotnet):
    assert any("Kinds.Program.Spin(int)" in stack for stack in stacks(dotnet.trace))
    for name in "MakeParcels", "TakeForever", "Refuse":
        assert f"Kinds.Program.{name}()" in dotnet.output
    assert info(dotnet.trace)["lost_events"] == 0
    assert_live_is_what_the_file_gives(dotnet)


def test_reports_find_dotnets_collections_and_waits(dotnet):
    assert "induced" in {row["reason"] for row in report(dotnet.trace, "gc")["reasons"]}
    assert report(dotnet.trace, "locks")["waits"] >= 3


def test_trace_event_finds_the_same_events_with_their_stacks(dotnet, trace_event):
    (theirs,) = trace_event([dotnet.trace.read_bytes()])
    assert (theirs["events"], theirs["lost"]) == (info(dotnet.trace)["events"], 0)
    assert theirs["samples"]
    for (method, name), count in THROWN.items():
        found = [e["frames"] for e in theirs["exceptions"] if e["type"] == name]
        assert len(found) == count
        assert all(any(method[:-2] in frame for _, frame in frames) for frames in found)


@pytest.mark.parametrize("event", ["alloc", "lock", "exception"])
def test_one_dotnet_kind_alone_needs_no_sampler(runtime, tmp_path, event):
    trace = tmp_path / "a.nettrace"
    job = {"alloc": "allocate", "lock": "contend", "exception": "throw"}[event]
    with start(runtime, "Kinds") as app, recording(app, trace, event) as made:
        made.measured = do(app, job)
    assert "warning" not in made.errors
    assert not any("SampleProfiler" in provider for provider, _ in event_counts(trace))
    if event == "alloc":
        assert_allocations(made)
    elif event == "lock":
        assert_locks(runtime, made)
    else:
        assert tops(trace, event) == THROWN
    assert_live_is_what_the_file_gives(made)


@pytest.mark.thorough
@pytest.mark.parametrize("engine", ["perf", "agent", "eventpipe"])
def test_wall_clock_time_goes_with_the_others_too(request, newest_runtime, tmp_path, engine):
    if engine == "perf":
        request.getfixturevalue("kernel_events")
    trace = tmp_path / "a.nettrace"
    with (
        start(newest_runtime, "Kinds") as app,
        recording(app, trace, "exception,wall", "--engine", engine),
    ):
        do(app, "throw pause")
    assert tops(trace, "exception") == THROWN
    assert any(
        "System.Threading.Thread.Sleep(int)" in stack for stack in stacks(trace, "-e", "wall")
    )


@pytest.mark.thorough
def test_top_counts_a_wait_that_goes_on_only_once(newest_runtime):
    with (
        start(newest_runtime, "Kinds") as app,
        spawn("top", app.pid, "-e", "lock", "--json", "--delay", "100ms", "-w", "1h") as viewer,
    ):
        viewer.stdout.readline()
        before_ns = time.monotonic_ns()
        do(app, "stick")
        updates = map(json.loads, itertools.islice(viewer.stdout, 600))
        update = next(update for update in updates if update["samples"] >= 5)
        assert 0 < update["total"] < time.monotonic_ns() - before_ns
    assert update["methods"][0]["name"] == "Kinds.Program.TakeForever()"


@pytest.mark.thorough
@pytest.mark.parametrize("engine", ["perf", "eventpipe"])
def test_a_launched_dotnet_program(request, newest_runtime, tmp_path, engine):
    need(request, engine)
    trace = tmp_path / "a.nettrace"
    command = [newest_runtime.dotnet, newest_runtime.app("Kinds"), "spin", "pause", "throw"]
    run("profile", "--engine", engine, "-e", "cpu,exception", "-o", trace, "--", *command)
    assert tops(trace, "exception") == THROWN


@pytest.mark.parametrize("engine", ["perf", "eventpipe"])
def test_cpu_alone_records_nothing_costly(request, runtime, tmp_path, engine):
    need(request, engine)
    trace = tmp_path / "a.nettrace"
    with start(runtime, "Kinds") as app, recording(app, trace, "cpu", "--engine", engine):
        do(app, "spin collect collect collect throw")
    names = Counter()
    for (provider, name), count in event_counts(trace).items():
        names[name.partition("_V")[0]] += count * (provider == RUNTIME)
    assert names["GCStart"] >= 3 if engine == "eventpipe" else not names["GCStart"]
    assert not names["ExceptionThrown"] and not names["GCAllocationTick"]
    refusal = run("report", trace, "topN", "-e", "exception", check=False)
    assert refusal.returncode == 1 and "-e exception" in refusal.stderr


def test_a_kind_of_which_there_is_none_is_said_to_be_missing(newest_runtime, tmp_path):
    trace = tmp_path / "a.nettrace"
    with start(newest_runtime, "Kinds") as app:
        with recording(app, trace, "cpu,exception") as made:
            do(app, "spin")
        assert "none was thrown" in made.errors and "Spin" in made.output
        done = run("profile", app.pid, "-e", "lock", "-d", 0.2, "-o", "-", check=False)
    assert done.returncode == 1 and "no wait for a lock began" in done.stderr


@pytest.mark.thorough
def test_cpu_time_is_kept_when_the_runtime_does_not_listen(perf_events, newest_runtime, tmp_path):
    with start(newest_runtime, "Lab", "split", env={"DOTNET_EnableDiagnostics": "0"}) as app:
        done = run("profile", app.pid, "-e", "cpu,alloc", "-d", 0.5, "-o", tmp_path / "a.nettrace")
    assert "what EventPipe records" in done.stderr
    assert info(tmp_path / "a.nettrace")["samples"]


def test_a_process_with_no_runtime_has_only_time(shapes):
    with native(shapes, "split") as app:
        done = run("profile", app.pid, "-e", "cpu,alloc", "-o", "-", check=False)
    assert done.returncode == 1 and "no engine can profile -e cpu,alloc" in done.stderr


def ask(app, line):
    app.stdin.write(line + "\n")
    return int(app.stdout.readline())


@pytest.fixture(scope="module")
def flight(jdk):
    options = ["-Xmx128m", "-XX:+UseG1GC", "-XX:CompileCommand=quiet"]
    options += ["-XX:CompileCommand=dontinline,Flight::*"]
    with jvm.start(jdk, "Flight", options=options) as app:
        yield app


@pytest.fixture(scope="module", params=["perf", "agent", "jfr"])
def java(request, flight, tmp_path_factory):
    need(request, request.param)
    trace = tmp_path_factory.mktemp("kinds") / ("a.jfr" if request.param == "jfr" else "a.nettrace")
    ask(flight, "flood 100"), ask(flight, "raise 40")  # What came before must not count.
    with recording(flight, trace, ALL, "--engine", request.param) as made:
        for job in "work 400", "allocate 100", "monitor 200", "lock 100", "idle 50", "raise 400":
            made.measured[job.split()[0]] = ask(flight, job)
    assert info(trace)["engine"] == request.param
    return made


def test_a_jvms_kinds_are_recorded_at_once(java):
    allocated = tops(java.trace, "alloc")
    in_bytes = allocated["Flight.allocateBytes()", "byte[]"]
    in_longs = allocated["Flight.allocateLongs()", "long[]"]
    assert in_bytes + in_longs == pytest.approx(java.measured["allocate"], rel=0.15)

    waited = tops(java.trace, "lock")
    assert 200 * MS <= waited["Flight.enterMonitor()", "Flight.Ledger"] <= java.measured["monitor"]
    sync = "java.util.concurrent.locks.ReentrantLock.NonfairSync"
    assert 99 * MS <= waited["Flight.enterLock()", sync] <= java.measured["lock"]

    thrown = tops(java.trace, "exception")
    assert thrown["Flight.decline()", "Flight.Declined"] == 300
    assert thrown["Flight.fail()", "java.lang.AssertionError"] == 100
    assert any("Flight.seventy()" in stack for stack in stacks(java.trace, "-e", "cpu"))
    assert_live_is_what_the_file_gives(java)


def test_reports_find_a_jvms_collections_and_waits(java):
    collections = report(java.trace, "gc")
    assert "allocation" in {row["reason"] for row in collections["reasons"]}
    assert collections["paused_ns"] > 0
    locks = report(java.trace, "locks")
    assert locks["waits"] >= 2 and locks["threshold_ns"] == 100_000


def test_trace_event_opens_a_jvms_recording(java, trace_event):
    if java.trace.suffix == ".jfr":
        assert event_counts(java.trace)["jdk", "GarbageCollection"]
        return
    (theirs,) = trace_event([java.trace.read_bytes()])
    assert (theirs["events"], theirs["lost"]) == (info(java.trace)["events"], 0)
    assert theirs["samples"]


def test_a_wait_for_a_monitor_keeps_its_stack_from_an_earlier_chunk(flight, tmp_path):
    trace = tmp_path / "a.jfr"
    with recording(flight, trace, "lock"):
        ask(flight, "monitor 2000")  # The first chunk lasts a second.
    assert tops(trace, "lock")["Flight.enterMonitor()", "Flight.Ledger"] >= 2000 * MS


@pytest.mark.thorough
def test_flight_recorder_stops_when_we_are_killed(perf_events, jdk, flight, tmp_path):
    def recordings():
        command = [jdk.tool("jcmd"), str(flight.pid), "JFR.check"]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    trace = tmp_path / "a.nettrace"
    with spawn("profile", flight.pid, "-e", "cpu,alloc", "-d", 0, "-o", trace) as recorder:
        wait_until(lambda: trace.exists() and "sideflame" in recordings(), "both record")
        helpers = children_of(recorder.pid)
    assert helpers
    wait_until(lambda: not any(map(is_running, helpers)), "our helpers have ended")
    assert "sideflame" not in recordings()


def test_cpu_time_is_kept_when_a_jvm_refuses_tools(perf_events, default_jdk, tmp_path):
    trace = tmp_path / "a.nettrace"
    options = ["-XX:+DisableAttachMechanism"]
    with jvm.start(default_jdk, "Flight", "spin", 1, options=options) as app:
        done = run("profile", app.pid, "-e", "cpu,lock", "-d", 0.5, "-o", trace)
        assert ask(app, "idle 1") == 1  # It has printed nothing, such as a thread dump.
    assert "what Flight Recorder records" in done.stderr and "Attach" in done.stderr
    assert "Flight." in done.stdout


def with_records(*records):
    trace = Trace6()
    trace.cpu([0x10], count=100)
    for record in records:
        trace.event(trace.now, "Sideflame", 9, values(*record), "Record")
    return trace.finish()


def test_records_are_read_as_documented(tmp_path):
    trace = tmp_path / "a.nettrace"
    collection = 5 * MS, 7 * MS, 0, 0, 0, 9000, 4000, 3, 3, 0, "System.gc()", "Full"
    pause = 5 * MS, 7 * MS, 4, 0, 0, 0, 0, 3, 3, 0, "System.gc()", "Full", "a later field"
    of_a_later_kind = 5 * MS, 7 * MS, 77, *pause[3:]
    trace.write_bytes(with_records(collection, pause, of_a_later_kind, pause[:5]))
    found = report(trace, "gc")
    assert (found["collections"], found["paused_ns"]) == (1, 7 * MS)
    assert (found["heap_peak_bytes"], found["heap_after_last_bytes"]) == (9000, 4000)
    assert [row["reason"] for row in found["reasons"]] == ["induced"]


def test_wild_records_end_in_an_answer_or_a_message(tmp_path):
    rng, trace = random.Random(9), tmp_path / "a.nettrace"
    wild = [0, 1, 8, 255, 50 * MS, 2**50, 2**64 - 1]
    trace.write_bytes(
        with_records(
            *(
                (*rng.choices(wild, k=2), rng.randrange(9), *rng.choices(wild, k=7), "\x1b[2J", "")
                for _ in range(500)
            )
        )
    )
    calls = [("report", trace, name) for name in ("summary", "gc", "alloc", "locks", "threads")]
    calls += [("convert", trace, "--format", name, "-o", "-") for name in ("html", "chromium")]
    for call in calls:
        done = run(*call, check=False)
        assert done.stdout if done.returncode == 0 else done.returncode == 1 and done.stderr
        assert "\x1b" not in done.stdout + done.stderr
