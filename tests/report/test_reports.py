"""`report` on traces whose every figure is known."""

import json
import struct

import pytest

from answers import ask, convert, refusal, top
from harness import run
from jfr_builder import CAUSED, CLASS, MS, STRING, Chunk
from nettrace_builder import Trace, utf16

RUNTIME = "Microsoft-Windows-DotNETRuntime"
TOPICS = ["gc", "alloc", "exceptions", "locks", "jit", "threads"]
HOSTILE = 'Bad"<b>\x1b[2J'
JVM_EVENTS = {
    "jdk.GarbageCollection": [
        *("startTime long ticks", "duration long span", "gcId int", f"name {STRING}"),
        *(f"cause {STRING}", "sumOfPauses long span", "longestPause long span"),
    ],
    "jdk.GCHeapSummary": ["startTime long ticks", "gcId int", f"when {STRING}", "heapUsed long"],
    "jdk.ThreadAllocationStatistics": ["startTime long ticks", "allocated long", "thread long"],
    "jdk.ExceptionStatistics": ["startTime long ticks", "throwables long"],
    "jdk.ThreadPark": [*CAUSED, f"parkedClass {CLASS}"],
}


def report(trace, *args):
    return json.loads(ask("report", trace, *args, "--json").stdout)


def problems(trace, *args):
    return {problem["kind"]: problem for problem in report(trace, "summary", *args)["problems"]}


def collect(trace, number, ms, pause_ms, generation=0, reason=0):
    trace.event(ms, RUNTIME, 9, struct.pack("<IIH", 1, number, 0))
    trace.event(ms, RUNTIME, 1, struct.pack("<IIIIH", number, generation, reason, 0, 0))
    trace.event(ms + pause_ms, RUNTIME, 2, struct.pack("<IIH", number, generation, 0))
    trace.event(ms + pause_ms, RUNTIME, 3, struct.pack("<H", 0))


def wait(trace, ms, length_ms, method, tid):
    trace.event(ms, RUNTIME, 81, b"\0\0\0", tid=tid, stack=trace._stack_id([method]))
    trace.event(ms + length_ms, RUNTIME, 91, struct.pack("<BHd", 0, 0, length_ms * 1e6), tid=tid)


def throw(trace, ms, name, method, tid=1):
    payload = utf16(name) + utf16("why") + struct.pack("<QIHH", 0, 0, 0, 0)
    trace.event(ms, RUNTIME, 80, payload, tid=tid, stack=trace._stack_id([method]))


def service():
    """One second, with pauses of 0.1, 0.2... 10 ms. Every tenth is induced and of generation 2."""
    trace = Trace()
    for i in range(1, 101):
        ms = 10 * (i - 1)
        collect(trace, i, ms, i / 10, *((2, 1) if i % 10 == 0 else ()))
        trace.sample(ms + 1, ["A::Work"])
        wait(trace, ms, 8, "A::Update", tid=2)
        tick = struct.pack("<IIHQQ", 100_000, 0, 0, 100_000, 0) + utf16("System.Byte[]")
        trace.event(ms, RUNTIME, 10, tick, stack=trace._stack_id(["A::Make", "System.Array::Grow"]))
        if i % 4 == 0:
            wait(trace, ms, 1, "A::Log", tid=3)
            throw(trace, ms, HOSTILE, "A::Parse", tid=3)
    return trace.finish()


SERVICE = service()


def test_gc_has_percentiles_generations_and_reasons():
    gc = report(SERVICE, "gc", "-n", 3)
    assert (gc["collections"], gc["paused_ns"]) == (100, 505 * MS)
    assert gc["pauses"] == {
        **{"count": 100, "total_ns": 505 * MS, "longest_ns": 10 * MS},
        **{"p50_ns": 5 * MS, "p90_ns": 9 * MS, "p99_ns": 9_900_000},
    }
    rows = [(g["generation"], g["collections"], g["paused_ns"]) for g in gc["generations"]]
    assert rows == [("young", 90, 450 * MS), ("old", 10, 55 * MS)]
    rows = [(r["reason"], r["runtime_reason"], r["collections"]) for r in gc["reasons"]]
    assert rows == [("allocation", "AllocSmall", 90), ("induced", "Induced", 10)]
    assert [pause["start_ns"] // MS for pause in gc["longest_pauses"]] == [990, 980, 970]
    assert gc["heap_peak_bytes"] is None and gc["allocated_bytes"] == 10**7
    assert b"median 5.00 ms, p90 9.00 ms, p99 9.90 ms" in ask("report", SERVICE, "gc").stdout


def test_the_jvm_gets_the_same_words():
    chunk = Chunk(events=JVM_EVENTS)
    for i, (name, cause) in enumerate(
        [("G1New", "G1 Evacuation Pause"), ("G1Full", "System.gc()")]
    ):
        times = dict.fromkeys(["duration", "sumOfPauses", "longestPause"], (i + 1) * MS)
        chunk.add("jdk.GarbageCollection", ms=100 * i, gcId=i, name=name, cause=cause, **times)
        chunk.add("jdk.GCHeapSummary", gcId=i, when="Before GC", heapUsed=9000)
        chunk.add("jdk.GCHeapSummary", gcId=i, when="After GC", heapUsed=1000 * (i + 1))
    gc = report(chunk.bytes(), "gc")
    assert gc.keys() == report(SERVICE, "gc").keys()
    assert [g["generation"] for g in gc["generations"]] == ["young", "old"]
    assert [r["reason"] for r in gc["reasons"]] == ["induced", "allocation"]
    sizes = "heap_peak_bytes", "heap_after_first_bytes", "heap_after_last_bytes", "allocated_bytes"
    assert [gc[key] for key in sizes] == [9000, 1000, 2000, 8000]


@pytest.mark.parametrize(("counted", "expected"), [(7900, 7900), (800, None)])
def test_zgcs_pages_overrule_the_threads_counters_only_if_those_lack_much(counted, expected):
    chunk = Chunk(events=JVM_EVENTS)
    for i in range(2):
        chunk.add("jdk.GarbageCollection", ms=1000 * i, gcId=i, name="ZGC Minor", cause="Timer")
        chunk.add("jdk.GCHeapSummary", gcId=i, when="Before GC", heapUsed=9000)
        chunk.add("jdk.GCHeapSummary", gcId=i, when="After GC", heapUsed=1000)
        chunk.add("jdk.ThreadAllocationStatistics", ms=1000 * i, allocated=counted * i, thread=1)
    assert report(chunk.bytes())["alloc"].get("allocated_bytes") == expected


def test_filters_apply_to_records_and_samples_alike():
    def locks(*args):
        found = report(SERVICE, "locks", *args)
        return found["waits"], found["waited_ns"] // MS, [s["method"] for s in found["sites"]]

    assert locks() == (125, 825, ["A.Update()", "A.Log()"])
    assert locks("--thread", 3) == locks("-X", "Update") == (25, 25, ["A.Log()"])
    assert locks("--to", "24ms") == (3, 20, ["A.Update()"])
    assert report(SERVICE, "exceptions", "--from", "500ms")["exceptions"] == 13
    assert report(SERVICE, "exceptions", "-I", "Update")["exceptions"] == 0
    assert "no such thread" in ask("report", SERVICE, "locks", "--thread", 9).stderr
    for name in "summary", "gc":
        assert "leaves nothing" in refusal("report", SERVICE, name, "--from", "1h")

    halves = [report(SERVICE, "gc", end, "502ms") for end in ("--to", "--from")]
    assert [half["collections"] for half in halves] == [51, 49]
    assert sum(half["paused_ns"] for half in halves) == 505 * MS
    assert report(SERVICE, "gc", "--thread", 3)["collections"] == 100


def test_the_application_is_blamed_for_what_a_library_allocates():
    (site,) = report(SERVICE, "alloc")["sites"]
    assert (site["method"], site["type"], site["bytes"]) == ("A.Make()", "byte[]", 10**7)


def test_several_inputs_add_up(tmp_path):
    (path := tmp_path / "a.nettrace").write_bytes(SERVICE)
    one, two = report(path), report(path, path)
    assert two["gc"]["collections"] == 200 and two["locks"]["waited_ns"] == 1650 * MS
    assert two["gc"]["paused_percent"] == pytest.approx(one["gc"]["paused_percent"])
    one, two = (report(*paths, "gc", "--from", "502ms") for paths in ([path], [path, path]))
    assert (two["collections"], two["duration_ns"]) == (98, 2 * one["duration_ns"])


def test_threads_have_their_own_figures():
    rows = {row["tid"]: row for row in report(SERVICE, "threads")["threads"]}
    assert [(r["lock_ns"] // MS, r["exceptions"], r["method"]) for r in rows.values()] == [
        (0, 0, "A.Work()"),
        (800, 0, "A.Update()"),
        (25, 25, "A.Log()"),
    ]


def test_the_summary_is_the_default_and_fits_a_screen():
    text = ask("report", SERVICE).stdout.decode()
    assert "Hot lock: on average 0.8 threads" in text and "in A.Update()" in text
    assert "GC pauses" in text and "A.Work()" in text and "Margin" in text
    assert len(text.splitlines()) <= 24
    assert problems(SERVICE).keys() == {"hot_lock", "gc_pauses"}
    assert problems(SERVICE, "--to", "150ms", "-X", "Update") == {}


def test_calls_for_a_table_of_methods_still_get_one():
    table = top(SERVICE)
    assert table.items() <= report(SERVICE).items()
    for args in ["-n", 3], ["-e", "wall"], ["--inclusive"]:
        assert ask("report", SERVICE, *args).stdout.startswith(b"Top ")
    assert report(SERVICE, "summary", "-e", "lock")["methods"][0]["name"] == "A.Update()"
    assert "topN and summary" in refusal("report", SERVICE, "gc", "-e", "wall", status=2)
    assert "unknown report 'heap'" in refusal("report", SERVICE, "heap", status=2)


def test_a_trace_without_samples_still_has_a_summary():
    trace = Trace()
    collect(trace, 1, 0, 300, generation=2, reason=1)
    summary = report(trace.finish())
    assert summary["methods"] == [] and "asked for" in summary["problems"][0]["text"]


def test_what_was_not_recorded_is_not_reported_as_zero():
    stacks = b"a;b 3\n"
    for topic in TOPICS:
        assert "were not recorded; `sideflame " in refusal("report", stacks, topic)
    assert report(stacks)["gc"] == {"recorded": False}
    assert report(SERVICE)["jit"] == {"recorded": None}
    assert b"does not say whether" in ask("report", SERVICE, "jit").stdout
    chunk = Chunk().sample("a/B.c").setting("jdk.JavaMonitorEnter", "enabled", "true")
    assert report(chunk.bytes())["locks"]["waits"] == 0


def test_a_counter_stands_in_for_exceptions_without_events():
    chunk = Chunk(events=JVM_EVENTS).add("jdk.ExceptionStatistics", throwables=1000)
    trace = chunk.add("jdk.ExceptionStatistics", ms=1000, throwables=901_000).bytes()
    assert report(trace, "exceptions")["exceptions"] == 900_000
    assert "-e exception" in problems(trace)["exception_loop"]["text"]


def test_blocked_workers_and_locks_are_found_in_wall_clock_samples():
    pool, task = "System.Threading.ThreadPoolWorkQueue::Dispatch", "System.Threading.Tasks.Task"
    blocked = [pool, "A::Handle", f"{task}::InternalWait"], False
    main = ["A::Main", f"{task}::InternalWait"], False
    locked = ["A::Update", "System.Threading.Monitor::Enter_Slowpath"], False
    found = problems(Trace().run(200, blocked, blocked, blocked, locked).finish(), "-e", "wall")
    assert {kind: problem["method"] for kind, problem in found.items()} == {
        "thread_pool_starvation": "A.Handle()",
        "hot_lock": "A.Update()",
    }
    assert problems(Trace().run(200, main, main, main).finish()) == {}


@pytest.mark.parametrize("topic", ["summary", *TOPICS])
def test_names_stay_text_and_damage_is_told(topic):
    assert b"\x1b" not in ask("report", SERVICE, topic).stdout
    assert report(SERVICE[:-1], topic)["truncated"]
    assert ask("report", SERVICE[:-1], topic, "--strict", check=False).returncode == 1
    assert topic in run("report", "--help").stdout


def test_chromium_has_tracks_for_what_the_runtime_did():
    def tracks(*args):
        events = json.loads(convert(SERVICE, "chromium", *args))["traceEvents"]
        names = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
        found = {}
        for event in events:
            if event["ph"] in "XI":
                found.setdefault(names[event["tid"]], []).append(event)
        return found

    found = tracks()
    assert {name: len(events) for name, events in found.items()} == {
        **{"Collections": 100, "GC pauses": 100, "Exceptions: Thread 3": 25},
        **{"Lock waits: Thread 2": 100, "Lock waits: Thread 3": 25},
    }
    pauses = [(event["ts"], event["dur"]) for event in found["GC pauses"]]
    assert pauses == [(10_000 * i, 100 * (i + 1)) for i in range(100)]
    assert found["Exceptions: Thread 3"][0]["name"].startswith('Bad"<b>')
    early = tracks("--to", "95ms", "--thread", "1,2")
    assert {len(events) for events in early.values()} == {10} and len(early) == 3
    assert tracks("--timeline", "false") == {}
