"""`report` on real runtimes: planted problems are named, and figures match other readers'."""

import json
import math
import re
import subprocess
from collections import Counter
from itertools import pairwise

import pytest

import harness
import jvm
from conftest import trace_event_program

MS = 1e6
# The sampler; and collections, compilations, contention, exceptions and the thread pool.
PROVIDERS = "Microsoft-DotNETCore-SampleProfiler,Microsoft-Windows-DotNETRuntime:0x1C019:5"
JFR_EVENTS = [
    *("GarbageCollection", "GCPhasePause", "GCHeapSummary", "Compilation", "ExecutionSample"),
    *("JavaMonitorEnter", "ThreadPark", "JavaExceptionThrow", "ActiveSetting"),
    *("ObjectAllocationInNewTLAB", "ObjectAllocationOutsideTLAB"),
]
PLANTED = {
    "storm": ("allocation_storm", "makebuffers"),
    "lock": ("hot_lock", "updateledger"),
    "exceptions": ("exception_loop", "parse"),
    "starvation": ("thread_pool_starvation", "handlerequest"),
    "healthy": None,
}


def report(trace, *args):
    return json.loads(harness.run("report", trace, *args, "--json", "-n", 10**6).stdout)


def record_dotnet(runtime, mode, folder):
    trace = folder / "trouble.nettrace"
    with harness.start(runtime, "Trouble", mode) as app:
        harness.run(
            "collect", "-p", app.pid, "--providers", PROVIDERS, "--duration", "1.5s", "-o", trace
        )
    return trace


def record_jvm(jdk, mode, folder):
    trace, settings = folder / "trouble.jfr", folder / "all.jfc"
    values = {"enabled": "true", "stackTrace": "true", "threshold": "0 ms", "period": "10 ms"}
    body = "".join(f'<setting name="{k}">{v}</setting>' for k, v in values.items())
    events = "".join(f'<event name="jdk.{name}">{body}</event>' for name in JFR_EVENTS)
    settings.write_text(f'<configuration version="2.0">{events}</configuration>')
    with jvm.start(jdk, "Trouble", mode, options=["-Xmx64m"]) as app:
        harness.run(
            "collect", "-p", app.pid, "--settings", settings, "--duration", "1.5s", "-o", trace
        )
    return trace


def assert_named(trace, mode):
    """A busy machine may add long pauses and slow compilations, but none of the planted kinds."""
    planted = {expected[0] for expected in PLANTED.values() if expected}
    found = [
        (problem["kind"], re.sub(r"^trouble\.|\(.*", "", (problem["method"] or "").lower()))
        for problem in report(trace, "summary")["problems"]
        if problem["kind"] in planted
    ]
    assert found == ([PLANTED[mode]] if PLANTED[mode] else []), harness.run("report", trace).stdout


@pytest.mark.parametrize("mode", PLANTED)
def test_a_planted_problem_is_named_on_dotnet(newest_runtime, mode, tmp_path):
    assert_named(record_dotnet(newest_runtime, mode, tmp_path), mode)


@pytest.mark.parametrize(
    "mode",
    [m if m == "starvation" else pytest.param(m, marks=pytest.mark.thorough) for m in PLANTED],
)
def test_a_planted_problem_is_named_on_the_jvm(default_jdk, mode, tmp_path):
    assert_named(record_jvm(default_jdk, mode, tmp_path), mode)


def assert_spread(ours, theirs_ns):
    ordered = sorted(theirs_ns)
    assert ours["count"] == len(ordered) > 0
    assert ours["total_ns"] == pytest.approx(sum(ordered), rel=1e-3)
    for percent in 50, 90, 99:
        exact = ordered[math.ceil(len(ordered) * percent / 100) - 1]
        assert ours[f"p{percent}_ns"] == pytest.approx(exact, rel=0.01)
    assert ours["longest_ns"] == pytest.approx(ordered[-1], rel=1e-3)


def column(rows, key, value):
    return {row[key]: row[value] for row in rows if row[value]}


@pytest.fixture(scope="session")
def trace_event_figures(newest_runtime, tmp_path_factory):
    folder = tmp_path_factory.mktemp("figures")
    return trace_event_program(newest_runtime, "TraceEventFigures", folder)


def test_figures_match_trace_event(runtime, trace_event_figures, tmp_path):
    trace = record_dotnet(runtime, "varied", tmp_path)
    (theirs,) = trace_event_figures(trace)

    gc, collections = report(trace, "gc"), theirs["collections"]
    generations = Counter(("young", "middle", "old")[c["generation"]] for c in collections)
    assert column(gc["generations"], "generation", "collections") == generations
    reasons = Counter(c["reason"] for c in collections)
    assert column(gc["reasons"], "runtime_reason", "collections") == reasons
    assert gc["concurrent"] == sum(c["background"] for c in collections)
    # The ends of a recording may cut a pause, which is then known only by its collection.
    ours = [pause["paused_ns"] for pause in gc["longest_pauses"]]
    assert len(ours) - len(theirs["pauses"]) in (0, 1, 2)
    assert {round(ms * MS) for ms in theirs["pauses"]} <= set(ours)
    # TraceEvent leaves out part of a pause that a background collection shares with a young one.
    alone = [
        b for a, b in pairwise(collections[:-1]) if not a["background"] and not b["background"]
    ]
    assert {round(c["pause_ms"] * MS) for c in alone} <= set(ours)
    assert gc["paused_ns"] >= 0.999 * MS * sum(c["pause_ms"] for c in collections[:-1])
    assert gc["heap_after_last_bytes"] == [c["after"] for c in collections if c["after"]][-1]

    assert report(trace, "alloc")["allocated_bytes"] == theirs["allocated"] > 0
    assert column(report(trace, "exceptions")["types"], "type", "count") == theirs["exceptions"]
    assert_spread(report(trace, "locks")["durations"], [ms * MS for ms in theirs["waits"]])
    jit = report(trace, "jit")
    assert_spread(jit["durations"], [c["ms"] * MS for c in theirs["compilations"] if c["ms"]])
    assert jit["code_bytes"] == sum(c["bytes"] for c in theirs["compilations"])


def jfr_events(jdk, trace, name):
    command = [jdk.tool("jfr"), "print", "--json", "--stack-depth", "0", "--events", name, trace]
    document = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    events = {}
    for event in document["recording"]["events"]:
        events.setdefault(event["type"].removeprefix("jdk."), []).append(event["values"])
    return events


def nanoseconds(text):
    minutes, seconds = re.fullmatch(r"PT(?:(\d+)M)?(?:([\d.]+)S)?", text).groups(0)
    return (60 * int(minutes) + float(seconds)) * 1e9


def test_figures_match_jfr(jdk, default_jdk, tmp_path):
    trace = record_jvm(jdk, "varied", tmp_path)
    names = "GarbageCollection,GCPhasePause,GCHeapSummary,Compilation,JavaMonitorEnter"
    theirs = jfr_events(default_jdk, trace, f"{names},JavaExceptionThrow")

    def durations(events):
        return [nanoseconds(event["duration"]) for event in events]

    gc = report(trace, "gc")
    causes = Counter(event["cause"] for event in theirs["GarbageCollection"])
    assert column(gc["reasons"], "runtime_reason", "collections") == causes
    # At either end of a recording, a collection may lack the events of its pauses.
    paused = {event["gcId"] for event in theirs["GCPhasePause"]}
    bare = [e["sumOfPauses"] for e in theirs["GarbageCollection"] if e["gcId"] not in paused]
    pauses = durations(theirs["GCPhasePause"]) + [ns for ns in map(nanoseconds, bare) if ns]
    assert_spread(gc["pauses"], pauses)
    assert gc["heap_peak_bytes"] == max(event["heapUsed"] for event in theirs["GCHeapSummary"])

    jit = report(trace, "jit")
    assert_spread(jit["durations"], durations(theirs["Compilation"]))
    assert jit["code_bytes"] == sum(event["codeSize"] for event in theirs["Compilation"])

    waits = [e for e in theirs["JavaMonitorEnter"] if e["eventThread"]["javaName"] == "clerk"]
    assert_spread(report(trace, "locks", "--thread", "clerk")["durations"], durations(waits))
    thrown = Counter(
        event["thrownClass"]["name"].replace("/", ".")
        for event in theirs["JavaExceptionThrow"]
        if event["eventThread"]["javaName"] == "maker"
    )
    types = report(trace, "exceptions", "--thread", "maker")["types"]
    assert column(types, "type", "count") == thrown and thrown
