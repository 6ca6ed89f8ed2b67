"""Reports on real processes whose answer is known: stuck threads, and allocation that hides."""

import json
import re
import struct
import subprocess

import pytest

import harness
import jvm

LOCK_CHECKS = {"deadlock", "stuck_threads", "hot_lock"}
SETTINGS = {"enabled": "true", "stackTrace": "true", "period": "everyChunk", "throttle": "1000/s"}
LOCK_EVENTS = ["JavaMonitorEnter", "ThreadPark", "ThreadDump"]
GC_EVENTS = ["GarbageCollection", "GCHeapSummary"]


def report(trace, *args):
    return json.loads(harness.run("report", trace, *args, "--json").stdout)


def lock_problems(summary):
    return {p["kind"]: p["text"] for p in summary["problems"] if p["kind"] in LOCK_CHECKS}


def record(app, folder, events, duration="1.5s"):
    trace, settings = folder / "app.jfr", folder / "events.jfc"
    body = "".join(f'<setting name="{k}">{v}</setting>' for k, v in SETTINGS.items())
    more = dict.fromkeys(LOCK_EVENTS, '<setting name="threshold">100 us</setting>')
    names = [*events, "ActiveSetting"]
    text = "".join(f'<event name="jdk.{n}">{body}{more.get(n, "")}</event>' for n in names)
    settings.write_text(f'<configuration version="2.0">{text}</configuration>')
    harness.run("collect", "-p", app.pid, "--settings", settings, "-d", duration, "-o", trace)
    return trace


def test_a_jvm_that_deadlocked_before_the_recording(jdk, tmp_path):
    with jvm.start(jdk, "Stuck", "deadlock") as app:
        trace = record(app, tmp_path, LOCK_EVENTS)
    problems = lock_problems(report(trace))
    assert list(problems) == ["deadlock"]
    assert '"seller" in Stuck.sell' in problems["deadlock"]
    locks = report(trace, "locks")
    assert {(t["name"], t["state"]) for t in locks["stuck_threads"]} == {
        ("seller", "deadlocked"),
        ("stocker", "deadlocked"),
    }
    assert 2 * 1.4e9 < locks["waited_ns"] < 2.1 * locks["duration_ns"]
    lines = harness.run("convert", trace, "-e", "lock", "--format", "collapsed", "-o", "-").stdout
    assert sum(int(line.split()[-1]) for line in lines.splitlines()) == locks["waited_ns"]
    assert "Stuck.restock;Stuck.Stock " in lines
    part = report(trace, "--from", "0.7s", "--to", "1.3s")
    assert list(lock_problems(part)) == ["deadlock"]


def test_a_jvm_lock_that_is_never_released(jdk, tmp_path):
    with jvm.start(jdk, "Stuck", "held") as app:
        problems = lock_problems(report(record(app, tmp_path, LOCK_EVENTS)))
    assert list(problems) == ["stuck_threads"] and "Stuck.restock" in problems["stuck_threads"]


def test_a_busy_lock_is_not_stuck_and_its_waits_count_once(jdk, tmp_path):
    with jvm.start(jdk, "Trouble", "lock") as app:
        summary = report(record(app, tmp_path, LOCK_EVENTS))
    assert set(summary["checked"]) >= LOCK_CHECKS
    assert "deadlock" not in lock_problems(summary)
    assert 1.5 < summary["locks"]["mean_threads_waiting"] < 3.1  # One of the four holds it.


@pytest.mark.parametrize("command", [["collect"], ["profile", "-e", "wall,lock"]], ids=" ".join)
def test_a_dotnet_process_that_deadlocked_before_the_recording(runtime, command, tmp_path):
    trace = tmp_path / "app.nettrace"
    with harness.start(runtime, "Stuck", "deadlock") as app:
        harness.run(*command, "-p", app.pid, "-d", "1.5s", "-o", trace)
    summary = report(trace)
    assert list(lock_problems(summary)) == ["stuck_threads"]
    stuck = report(trace, "locks")["stuck_threads"]
    assert {thread["method"] for thread in stuck} == {"Stuck.Sell()", "Stuck.Restock()"}
    assert summary["locks"]["mean_threads_waiting"] == pytest.approx(2, abs=0.2)


def test_idle_threads_are_not_stuck(runtime, tmp_path):
    trace = tmp_path / "app.nettrace"
    with harness.start(runtime, "Stuck", "idle") as app:
        harness.run("collect", "-p", app.pid, "-d", "1s", "-o", trace)
    summary = report(trace)
    assert lock_problems(summary) == {}
    # Before .NET 10, its thread in a native call looks like one that waits for a monitor.
    assert runtime.major < 10 or "stuck_threads" in summary["checked"]


def test_no_all_clear_for_what_the_trace_cannot_show(default_jdk, tmp_path):
    with jvm.start(default_jdk, "Stuck", "deadlock") as app:
        trace = record(app, tmp_path, ["JavaMonitorEnter", *GC_EVENTS], "0.6s")
    summary = report(trace)
    assert {"hot_lock", "gc_pauses"} <= set(summary["checked"])
    assert {"deadlock", "stuck_threads", "exception_loop"} <= set(summary["not_checked"])
    text = harness.run("report", trace).stdout
    assert "but much could not be checked" in text
    assert re.search(r"^Not checked .*deadlocks.*stuck threads", text, re.M)


def true_rate(app, trace):
    """The bytes a second that the app itself counted while `trace` was recorded."""
    start_ms = struct.unpack_from(">Q", trace.read_bytes(), 32)[0] / 1e6
    end_ms = start_ms + report(trace, "alloc")["duration_ns"] / 1e6
    readings = []
    while not readings or readings[-1][0] < end_ms:
        readings.append(tuple(map(int, app.stdout.readline().split())))
    first, last = next(r for r in readings if r[0] >= start_ms), readings[-1]
    return (last[1] - first[1]) / (last[0] - first[0]) * 1000


@pytest.mark.thorough
@pytest.mark.parametrize("collector", ["Z", "Shenandoah"])
def test_allocation_under_a_concurrent_collector(jdk, collector, tmp_path):
    options = ["-XX:+UnlockExperimentalVMOptions", f"-XX:+Use{collector}GC", "-Xmx256m"]
    if subprocess.run([jdk.tool("java"), *options, "-version"], capture_output=True).returncode:
        pytest.skip(f"this JDK has no {collector}GC")
    with jvm.start(jdk, "Steady", options=options) as app:
        trace = record(app, tmp_path, [*GC_EVENTS, "ThreadAllocationStatistics"], "3s")
        rate = report(trace, "alloc")["bytes_per_second"]
        assert rate == pytest.approx(true_rate(app, trace), rel=0.1)
        gc = report(record(app, tmp_path, GC_EVENTS, "2s"), "gc")
    assert gc["bytes_per_second"] is None


@pytest.mark.thorough
def test_allocation_that_jdk_8_leaves_out_of_its_events(tmp_path):
    options = ["-XX:TieredStopAtLevel=1", "-XX:+UsePerfData", "-XX:+PerfDisableSharedMem"]
    trace = tmp_path / "app.jfr"
    with jvm.start(jvm.jdk_or_skip("8"), "Steady", options=[*options, "-Xmx64m"]) as app:
        harness.run("profile", app.pid, "-e", "alloc", "-d", "4s", "-o", trace)
        rate = report(trace, "alloc")["bytes_per_second"]
        assert rate == pytest.approx(true_rate(app, trace), rel=0.25)
    assert "JDK 8" in harness.run("report", trace, "-e", "alloc").stderr


@pytest.fixture(params=["21", pytest.param("25", marks=pytest.mark.thorough)])
def virtual_jdk(request):
    return jvm.jdk_or_skip(request.param)


@pytest.mark.thorough
@pytest.mark.parametrize("more", [[], ["ThreadAllocationStatistics"]], ids=["alone", "counters"])
def test_allocation_on_virtual_threads(virtual_jdk, more, tmp_path):
    options = ["-Xmx64m", "-Djdk.virtualThreadScheduler.parallelism=4"]
    with jvm.start(virtual_jdk, "Virtual", "alloc", options=options) as app:
        trace = record(app, tmp_path, ["ObjectAllocationSample", *more], "3s")
        rate = report(trace, "alloc")["bytes_per_second"]
        assert rate == pytest.approx(true_rate(app, trace), rel=0.2)


def test_waits_of_virtual_threads_are_called_not_recorded(virtual_jdk, tmp_path):
    with jvm.start(virtual_jdk, "Virtual", "lock") as app:
        trace = record(app, tmp_path, LOCK_EVENTS, "1s")
    summary = report(trace)
    assert summary["locks"]["not_recorded_for"] == "virtual threads"
    assert summary["locks"]["mean_threads_waiting"] is None
    assert set(summary["not_checked"]) >= LOCK_CHECKS
    done = harness.run("report", trace, "-e", "lock", check=False)
    assert "virtual threads' waits for locks are not recorded" in done.stderr


@pytest.mark.parametrize(
    "command",
    [
        ["collect"],
        pytest.param(["profile", "-e", "lock"], marks=pytest.mark.thorough),
        ["profile", "-e", "cpu,lock"],
    ],
    ids=" ".join,
)
def test_a_deadlocked_jvm_with_the_default_settings(default_jdk, command, tmp_path):
    trace = tmp_path / ("app.nettrace" if "cpu,lock" in command else "app.jfr")
    with jvm.start(default_jdk, "Stuck", "deadlock") as app:
        harness.run(*command, "-p", app.pid, "-d", "1.5s", "-o", trace)
    summary = report(trace)
    assert list(lock_problems(summary)) == ["deadlock"]
    assert 1.5 < summary["locks"]["mean_threads_waiting"] < 2.1
