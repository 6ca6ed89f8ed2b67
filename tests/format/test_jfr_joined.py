"""JFR files that overlap, are out of order, or do not mean what their settings say."""

import gzip
import json
import random
import subprocess
import time

import pytest

import harness
import jvm
from jfr_builder import MS, Chunk

EXECUTION = "jdk.ExecutionSample"


def summary(*args, **options):
    done = harness.run("report", *args, "summary", "--json", text=False, **options)
    return json.loads(done.stdout)


def figures(*args, **options):
    answer = summary(*args, **options)
    return answer["samples"], answer["total"], answer["duration_ns"], answer["gc"].get("pauses")


def test_two_dumps_of_one_recording(default_jdk, tmp_path):
    first, second, joined = (tmp_path / f"{name}.jfr" for name in ("first", "second", "joined"))
    with jvm.start(default_jdk, "Trouble", "exceptions") as app:
        commands = [["JFR.start", "settings=profile"]]
        commands += [["JFR.dump", f"filename={dump}"] for dump in (first, second)]
        for command in commands:
            jcmd = [default_jdk.tool("jcmd"), str(app.pid), *command, "name=r"]
            subprocess.run(jcmd, check=True, capture_output=True)
            time.sleep(0.7)
    command = [default_jdk.tool("jfr"), "print", "--events", EXECUTION, second]
    count = subprocess.run(command, check=True, capture_output=True).stdout.count(b"sampledThread")
    assert 0 < figures(first)[0] < figures(second)[0] == count
    for window in [], ["--from", "0.3s", "--to", "1.2s"]:
        for pair in (first, second), (second, first):
            joined.write_bytes(b"".join(dump.read_bytes() for dump in pair))
            assert figures(*pair, *window) == figures(joined, *window) == figures(second, *window)


def second_of(start_s, count):
    chunk = Chunk(start_s=start_s).setting(EXECUTION, "period", "10 ms")
    for i in range(count):
        chunk.sample(f"a/App.second{start_s}", ms=10 * i + 10)
    return chunk


@pytest.mark.parametrize("way", ["file", "gzip", "pipe"])
def test_a_time_range_is_the_same_for_any_order_of_chunks(way, tmp_path):
    chunks = [second_of(second, 10 * second + 10).bytes() for second in range(4)]
    dice, path = random.Random(way), tmp_path / "joined"
    for _ in range(5):
        data = b"".join(dice.sample(chunks + chunks[1:3], 6))
        path.write_bytes(gzip.compress(data) if way == "gzip" else data)
        source, options = ("-", {"input": data}) if way == "pipe" else (path, {})
        assert figures(source, **options)[:3] == (100, 1000 * MS, 4000 * MS)
        part = figures(source, "--from", "1s", "--to", "3s", **options)
        assert part[:3] == (50, 500 * MS, 2000 * MS)


def test_a_chunk_that_grew_since_it_was_copied():
    chunk = second_of(0, 400)
    early = chunk.bytes()
    chunk.flush().sample("a/App.later", ms=900)
    assert figures("-", input=early + chunk.bytes())[:2] == (401, 4010 * MS)
    assert figures("-", input=chunk.bytes() + early)[:2] == (401, 4010 * MS)


def test_the_names_of_jdk_9_and_10():
    chunk = second_of(0, 30)
    old = {
        name: name.replace("jdk.types.", "com.oracle.jfr.types.")
        if name not in chunk.event_names
        else name.replace("jdk.", "com.oracle.jdk.")
        for name in chunk.types
    }
    metadata = chunk.metadata
    chunk.metadata = lambda: metadata(old)
    data = chunk.bytes()
    assert b"com.oracle.jfr.types.Method" in data and b"com.oracle.jdk.ExecutionSample" in data
    answer = summary("-", input=data)
    assert (answer["samples"], answer["total"]) == (30, 300 * MS)
    assert answer["methods"][0]["name"] == "a.App.second0()"


@pytest.mark.parametrize(
    ("engine", "interval_ms", "gap_ms", "weight_ms"),
    [
        ("ctimer", 1, 4, 4),
        ("itimer", 1, 10, 10),
        ("ctimer", 1, 1, 1),
        ("ctimer", 10, 12, 10),
        ("perf_events", 1, 4, 1),
    ],
)
def test_a_timer_that_is_slower_than_it_was_asked_to_be(engine, interval_ms, gap_ms, weight_ms):
    chunk = Chunk().setting(EXECUTION, "interval", str(interval_ms * MS))
    chunk.setting("jdk.ActiveRecording", "version", "4.0")
    chunk.setting("jdk.ActiveRecording", "engine", engine)
    dice, ms = random.Random(1), 0
    for _ in range(60):
        ms += gap_ms * dice.choice([1, 1, 1, 2])
        chunk.sample("a/App.hot", "STATE_DEFAULT", startTime=ms * MS + dice.randrange(50_000))
    answer = summary("-", input=chunk.bytes())
    assert answer["total"] == 60 * weight_ms * MS
    assert bool(answer["estimate"]) == (weight_ms != interval_ms)
