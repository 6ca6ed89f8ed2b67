"""Reading JFR files that are written by hand, so that every weight is known."""

import gzip
import json
import random
import struct
import subprocess
from collections import Counter

import pytest

from answers import FORMATS, ask, collapsed, convert, info, refusal, top
from jfr_builder import (
    CAUSED,
    CLASS,
    IN_NEW_TLAB,
    MS,
    OUTSIDE_TLAB,
    STRING,
    Chunk,
    integer,
    mixed,
    record,
)

EXECUTION = "jdk.ExecutionSample"
THROTTLED = "jdk.ObjectAllocationSample"


def events(trace, *args):
    return list(map(json.loads, ask("events", trace, "--json", *args).stdout.splitlines()))


EXPECTED = {
    "cpu": {"a.App.main();a.App.hot()": 20, "a.App.main();a.App.cold()": 10},
    "alloc": {"a.App.fill();byte[]": 3000, "a.App.big();long[]": 900},
    "lock": {"a.App.save();a.Db": 40 * MS, "a.App.load();a.Db": MS},
    "exception": {"a.App.pay();a.No": 1},
}


@pytest.mark.parametrize("seed", range(3))
def test_each_chunk_is_read_by_its_own_metadata_and_clock(seed):
    shuffle = random.Random(seed)
    rates = [10**9, 2_400_000_000, 10**7]
    chunks = [mixed(start_s=i, ticks_per_s=r, shuffle=shuffle) for i, r in enumerate(rates)]
    trace = gzip.compress(b"".join(chunk.bytes() for chunk in chunks))
    for event, stacks in EXPECTED.items():
        found = collapsed(trace, "-e", event)
        assert found == pytest.approx({stack: 3 * n for stack, n in stacks.items()}, rel=1e-6)
    about = info(trace)
    assert (about["events"], about["samples"], about["duration_ns"]) == (111, 90, 3 * 10**9)
    assert (about["allocated_bytes"], about["lock_waits"], about["exceptions"]) == (11700, 6, 3)
    assert (about["truncated"], about["interval_ns"]) == (False, pytest.approx(10 * MS, abs=2))
    assert top(trace)["total"] == 900 * MS


@pytest.mark.parametrize("seed", range(6))
def test_dense_allocations_add_up_however_their_numbers_are_stored(seed):
    dice = random.Random(seed)
    start = [field for field in CAUSED if seed % 2 or not field.startswith("duration")]
    outside = [*start, f"objectClass {CLASS}", "allocationSize long"]
    layouts = {OUTSIDE_TLAB: outside, IN_NEW_TLAB: [*outside, "tlabSize long"]}
    chunk = Chunk(events=layouts)
    chunk.first_key = [1, 120, 2**14 - 5, 2**21 - 5, 2**40, 1][seed]
    stacks = [chunk.stack(f"a/App.m{i}") for i in range(40_000 if seed == 5 else 12)]
    expected = Counter()
    for i in range(60_000 if seed == 5 else 20_000):
        chunk.is_padded = dice.random() < 0.1
        thread, method, kind = dice.randint(1, 2), i % len(stacks), dice.choice("AB")
        size, buffer = (1 + dice.getrandbits(dice.choice([3, 10, 20, 36])) for _ in range(2))
        event = IN_NEW_TLAB if dice.random() < 0.8 else OUTSIDE_TLAB
        fields = {"objectClass": kind, "allocationSize": size, "tlabSize": buffer}
        chunk.add(event, stacks[method], ms=i // 50, thread="t", tid=thread, **fields)
        expected[f"Thread {thread} (t);a.App.m{method}();{kind}"] += (
            buffer if event == IN_NEW_TLAB else size
        )
    trace = chunk.bytes()
    assert collapsed(trace, "-e", "alloc", "-t") == expected
    about = info(trace)
    assert (about["events"], about["allocated_bytes"]) == (i + 1, expected.total())
    threads = json.loads(convert(trace, "speedscope", "-e", "alloc"))["profiles"]
    assert sum(sum(thread["weights"]) for thread in threads) == expected.total()


def dense_allocations(seed, extra_fields):
    """Fields in any order, times that get longer as stored, and bursts in every second."""
    dice = random.Random(seed)
    fields = [*CAUSED, f"objectClass {CLASS}", "allocationSize long"]
    dice.shuffle(fields)
    ticks_per_s = [10**9, 10**6, 10**15, 10**16][seed % 4]
    chunk = Chunk(ticks_per_s=ticks_per_s, events={OUTSIDE_TLAB: [*fields, *extra_fields]})
    chunk.is_padded = False
    stacks = [chunk.stack(f"a/App.m{i}") for i in range(3)]
    # A page lists stacks as they were first named. Samples fix that order, as they never wait.
    for i in range(3):
        chunk.sample(f"a/App.m{i}")
    for _ in range(20_000):
        ms = dice.randrange(10) * 1000 + dice.choice([0, 9, 10, 999, dice.randrange(1000)])
        size = 1 + dice.getrandbits(dice.choice([6, 14, 27, 29]))
        fields = {"objectClass": "A", "allocationSize": size}
        chunk.add(OUTSIDE_TLAB, dice.choice(stacks), ms=ms, thread="t", tid=1, **fields)
    return chunk.bytes()


@pytest.mark.parametrize("seed", range(8))
def test_events_of_only_integers_lie_at_the_same_times_as_others(seed):
    """They are added up without being decoded."""
    plain, other = (dense_allocations(seed, extra) for extra in ([], ["isLarge boolean"]))
    assert convert(plain, "html", "-e", "alloc,cpu") == convert(other, "html", "-e", "alloc,cpu")


def test_knowing_a_files_size_costs_its_heatmap_nothing(tmp_path):
    """The size tells how long a dense trace goes on, and so how coarse its times may be."""
    layout = {OUTSIDE_TLAB: [*CAUSED, f"objectClass {CLASS}", "allocationSize long"]}
    path = tmp_path / "a.jfr"
    with path.open("wb") as file:
        for second in range(4):
            chunk = Chunk(start_s=second, events=layout)
            fields = {"objectClass": "A", "allocationSize": 24 + second}
            for ms in range(0, 1000, 7):
                event = chunk.encode(OUTSIDE_TLAB, f"a/App.m{ms // 300}", ms=ms, **fields)
                chunk.records.append(event * 1000)
            file.write(chunk.bytes())
    with path.open("rb") as file:
        page = ask("convert", "-", "--format", "html", "-o", "-", stdin=file).stdout
    assert page == convert(path.read_bytes(), "html")


def test_raw_counts_samples_and_keeps_the_jvms_names():
    trace = mixed().bytes()
    assert collapsed(trace, "--raw", "-e", "alloc") == {"a.App.fill": 1, "a.App.big": 1}
    assert collapsed(trace, "--raw", "-e", "lock") == {"a.App.save": 1, "a.App.load": 1}
    (stack,) = collapsed(trace, "--raw", "-e", "exception")
    assert stack.endswith(";java.lang.Throwable.<init>")


@pytest.mark.parametrize(
    ("event", "unit", "method", "total"),
    [
        ("alloc", "bytes", "a.App.fill()", 3900),
        ("lock", "nanoseconds", "a.App.save()", 41 * MS),
        ("exception", "count", "a.App.pay()", 1),
    ],
)
def test_every_output_has_the_same_total(event, unit, method, total):
    trace = mixed().bytes()
    report = top(trace, "-e", event)
    assert (report["unit"], report["total"], report["methods"][0]["name"]) == (unit, total, method)
    assert sum(row["exclusive"] for row in report["methods"]) == total

    (thread,) = json.loads(convert(trace, "speedscope", "-e", event))["profiles"]
    if event == "lock":
        assert [e["at"] for e in thread["events"]] == [50, 50, 90, 90, 99, 99, 100, 100]
    else:
        assert (thread["type"], sum(thread["weights"])) == ("sampled", total)
    marks = json.loads(convert(trace, "chromium", "-e", event))["traceEvents"]
    drawn = sum({"B": -1, "E": 1}.get(mark["ph"], 0) * mark["ts"] for mark in marks)
    assert drawn == 2 * total // (1000 if event == "lock" else 1)
    for name in "html", "svg":
        assert method.encode() in convert(trace, name, "-e", event)


def test_pprof_reads_bytes(go, tmp_path):
    ask("convert", mixed().bytes(), "-e", "alloc", "-o", tmp_path / "a.pb.gz")
    command = [go, "tool", "pprof", "-top", "-unit=B", tmp_path / "a.pb.gz"]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "Type: alloc" in text and "of 3900B total" in text


def test_without_cpu_samples_the_first_kind_present_is_shown():
    trace = Chunk().add("jdk.JavaMonitorEnter", "a/B.c", duration=5).bytes()
    done = ask("report", trace, "topN", "--json")
    assert json.loads(done.stdout)["event"] == "lock" and "(-e lock)" in done.stderr
    assert "allocations were not recorded" in refusal("report", trace, "-e", "alloc")
    assert "does not sample waiting threads" in refusal("report", trace, "-e", "wall")


def test_the_same_thing_is_not_counted_twice():
    chunk = mixed().add(THROTTLED, "a/App.fill", objectClass="[B", weight=3000)
    chunk.add("jdk.CPUTimeSample", "a/App.exact", samplingPeriod=7 * MS)
    assert collapsed(chunk.bytes(), "-e", "alloc") == EXPECTED["alloc"]
    assert top(chunk.bytes())["total"] == 7 * MS


def test_a_threads_first_allocation_sample_does_not_weigh_its_whole_past():
    chunk = Chunk()
    for ms, weight in (2, 500), (1, 10**12), (3, 700):
        chunk.add(THROTTLED, f"a/B.at{ms}", ms=ms, weight=weight)
    chunk.add(THROTTLED, "a/B.other", tid=2, weight=10)
    expected = {"a.B.at1()": 700, "a.B.at2()": 500, "a.B.at3()": 700, "a.B.other()": 10}
    assert collapsed(chunk.bytes(), "-e", "alloc") == expected


def test_async_profilers_wall_clock_and_native_frames():
    chunk = Chunk().setting("jdk.ActiveRecording", "version", "4.0")
    chunk.setting(EXECUTION, "interval", "2000000").setting(EXECUTION, "wall", "50000000")
    stack = "a/B.read;libc.so.6.read@Native;.vfs_read_[k]@Kernel"
    chunk.sample(stack, "STATE_DEFAULT").sample("a/B.busy").sample("a/B.nap", "STATE_SLEEPING")
    chunk.add("profiler.WallClockSample", "a/B.nap", samples=8)
    chunk.pools["long"] = {}  # It writes empty pools, which the JDK refuses.
    trace = chunk.bytes()
    assert collapsed(trace) == {"a.B.read();read;vfs_read": 1}
    assert {row["module"] for row in top(trace, "--inclusive")["methods"]} == {"", "libc.so.6"}
    assert collapsed(trace, "-e", "wall") == {"a.B.busy()": 1, "a.B.nap()": 9}
    assert (top(trace)["total"], top(trace, "-e", "wall")["total"]) == (2 * MS, 500 * MS)


def test_cut_stacks_missing_stacks_and_loss_are_told():
    chunk = Chunk().add("jdk.DataLoss", amount=4000)
    chunk.sample(chunk.stack("a/B.c;a/B.d", truncated=True)).sample(999).sample(None)
    done = ask("convert", chunk.bytes(), "--format", "collapsed", "-o", "-")
    assert sorted(done.stdout.decode().splitlines()) == [
        "[no stack] 1",
        "[stack cut at 2 frames];a.B.c();a.B.d() 1",
        "[stack not in the file] 1",
    ]
    for words in "lack their root", "no name", "were lost", "does not give the period":
        assert words in done.stderr
    assert ask("info", chunk.bytes(), "--strict", check=False).returncode == 1


def test_virtual_threads_share_a_track_but_keep_their_names_in_events():
    chunk = Chunk().sample("a/B.c", thread="v1", tid=0).sample("a/B.c", thread="v2", tid=0)
    assert collapsed(chunk.bytes(), "-t") == {"Thread 0 (virtual threads);a.B.c()": 2}
    assert [e["fields"]["sampledThread"] for e in events(chunk.bytes())] == ["v1", "v2"]


def test_a_file_that_is_cut_gives_all_that_was_flushed():
    first = mixed().bytes()
    second = mixed(start_s=1).flush().sample("a/App.late").bytes()
    flushed = second.rindex(mixed().metadata(), 0, -1) + len(mixed().metadata())
    about = info(first + second[: flushed + 3])
    assert (about["samples"], about["truncated"]) == (60, True)
    assert f"offset 0x{len(first) + flushed + 3:x}: the file is cut short" in about["damage"]
    assert collapsed(second[:flushed]) == EXPECTED["cpu"]
    # With no flush, the types of the chunk before still tell what the events are.
    assert collapsed(first + second[:200])["[stack not in the file]"] >= 5
    assert "before the metadata" in ask("report", first[:200], check=False).stderr
    for size in 4, 67, 68:
        assert info(first + second[:size])["samples"] == 30
        assert info(second[:size])["truncated"]


def test_a_chunk_that_was_being_written():
    whole = mixed().bytes()
    unsized = whole[:8] + bytes(24) + whole[32:]
    growing = whole[:64] + b"\3" + whole[65:]
    for trace in unsized, growing, growing + bytes(range(200)):
        assert "still being written" in info(trace)["damage"]
        assert collapsed(trace) == EXPECTED["cpu"]


def test_events_before_a_damaged_record_keep_their_names():
    chunk = mixed()
    chunk.records.insert(7, b"\0")
    assert "a record: its size is impossible" in info(chunk.bytes())["damage"]
    assert collapsed(chunk.bytes()) == {stack: n // 5 for stack, n in EXPECTED["cpu"].items()}


def test_other_versions_and_formats_are_refused(tmp_path):
    whole = mixed().bytes()
    assert "Oracle's JDK 7 or 8" in refusal("info", whole[:4] + b"\0\0\0\x09" + whole[8:])
    assert "newer" in refusal("info", whole[:4] + b"\0\3\0\0" + whole[8:])
    assert "only a nettrace file" in refusal("convert", whole, "-o", tmp_path / "a.nettrace")
    assert not list(tmp_path.iterdir())
    assert convert(gzip.compress(whole), "jfr") == whole


def test_constants_are_filled_into_events_and_cycles_end():
    types = {"Node": [f"label {STRING}", "next Node pool"], "Point": ["x int", "y int"]}
    fields = [*CAUSED, "node Node pool", "path Point array", "kind java.lang.Class pool"]
    chunk = Chunk(types=types, events={"shop.Walk": fields}, ticks_per_s=10**6)
    node = {"label": b"\xed\xa0\xbd\xed\xb8\x80", "next": 1}
    path = [{"x": 1, "y": -2}, {"x": 3, "y": 4}]
    chunk.add("shop.Walk", "a/B.c;a/B.d", ms=5, duration=2 * MS, tid=9, node=node, path=path)
    (event,) = events(chunk.bytes(), "--stacks")
    assert event["fields"] == {
        **{"duration": 2 * MS, "eventThread": "main", "kind": None},
        **{"node": {"label": "\U0001f600"}, "path": path},
    }
    assert (event["tid"], event["elapsed_ns"], event["stack"]) == (
        9,
        7 * MS,
        ["a.B.d()", "a.B.c()"],
    )


def test_types_that_hold_themselves_are_damage():
    chunk = Chunk(types={"Loop": ["a Loop", "b Loop"]}, events={"x.Y": ["loop Loop"]})
    chunk.records.append(record(chunk.ids["x.Y"], bytes(50)))
    assert "does not fit its type" in ask("events", chunk.bytes()).stderr
    chunk.pools["Loop"] = {bytes(50): 1}
    assert "nested too deeply" in info(chunk.bytes())["damage"]
    chunk.pools = {"jdk.types.StackTrace": {b"\0" + integer(2**62): 1}}
    assert "count exceeds" in info(chunk.bytes())["damage"]


def test_hostile_names_stay_text():
    chunk = Chunk().sample("</script>\x1b[2J/B\n.c\0", thread="\x1b]0;x\x07")
    for name in set(FORMATS) - {"pprof"}:
        assert b"\x1b" not in convert(chunk.bytes(), name, "-t")
    assert b"\x1b" not in ask("events", chunk.bytes(), "--stacks").stdout


def test_no_damage_crashes_it():
    rng = random.Random(7)
    whole = mixed().add(THROTTLED, "a/B.c", weight=5).flush().bytes() + mixed(start_s=1).bytes()
    commands = [["events", "--stacks"], ["info"], ["convert", "--format", "speedscope", "-o", "-"]]
    commands += [["report", "-e", event] for event in ("alloc", "lock", "exception")]
    statuses = Counter()
    for turn in range(300):
        data = bytearray(whole[: rng.randrange(len(whole))] if turn % 7 == 0 else whole)
        for _ in range(rng.choice([1, 1, 3, 20])):
            at = rng.randrange(4, 68) if turn % 5 == 0 else rng.randrange(len(whole))
            junk = rng.choice([rng.randbytes(1), b"\0", b"\xff" * 9, struct.pack(">q", -(2**63))])
            data[at : at + len(junk)] = junk
        verb, *args = commands[turn % len(commands)]
        statuses[ask(verb, bytes(data), *args, check=False).returncode] += 1
    assert set(statuses) == {0, 1}
