"""JFR chunks that are large enough to be read by two threads, or kept on file."""

import json
import os
import random
import subprocess
from pathlib import Path

import pytest

import harness
from answers import ask, collapsed, convert, info, top
from jfr_builder import IN_NEW_TLAB, MS, Chunk, busy, integer, mixed, record


def saved(folder, data):
    path = folder / "a.jfr"
    path.write_bytes(data)
    return path


@pytest.mark.parametrize(
    ("megabytes", "longest_burst", "lock_share"),
    [
        pytest.param(0.3, 3, 0.02, id="smallest"),
        pytest.param(3, 1, 0.02, id="more tallies than the second thread keeps"),
        pytest.param(6, 300, 0.7, id="more other events than it keeps"),
        pytest.param(17, 3000, 0.02, id="two stretches"),
        pytest.param(40, 5000, 0.02, id="on file"),
    ],
)
def test_every_event_counts_once(tmp_path, megabytes, longest_burst, lock_share):
    chunk, weights = busy(megabytes, longest_burst, lock_share)
    path = saved(tmp_path, chunk.bytes())
    assert info(path)["events"] == weights["events"].total()
    assert collapsed(path, "-e", "alloc") == weights["alloc"]
    (timeline,) = json.loads(convert(path, "speedscope", "-e", "alloc"))["profiles"]
    assert sum(timeline["weights"]) == weights["alloc"].total()
    # This takes both kinds in one reading.
    (thread,) = json.loads(ask("report", path, "threads", "--json").stdout)["threads"]
    assert thread["allocated_bytes"] == weights["alloc"].total()
    assert thread["lock_ns"] == weights["lock"].total()


def test_the_result_is_the_same_on_one_processor(tmp_path):
    path = saved(tmp_path, busy(5, 30)[0].bytes())
    command = ["convert", path, "--format", "speedscope", "-e", "alloc", "-o", "-"]
    one = {min(os.sched_getaffinity(0))}
    confined = ask(*command, preexec_fn=lambda: os.sched_setaffinity(0, one))
    assert confined.stdout == ask(*command).stdout


@pytest.mark.parametrize("share", [0.1, 0.9])
def test_an_event_that_does_not_fit_its_type_is_told_wherever_it_is(tmp_path, share):
    chunk, weights = busy(2, 100)
    place = int(len(chunk.records) * share)
    chunk.records.insert(place, record(chunk.ids[IN_NEW_TLAB], b"\1\1", is_padded=False))
    path = saved(tmp_path, chunk.bytes())
    offset = 68 + sum(map(len, chunk.records[:place])) + 2
    assert info(path)["damage"] == f"offset 0x{offset:x}: an event does not fit its type"
    assert collapsed(path, "-e", "alloc") == weights["alloc"]


@pytest.mark.parametrize("share", [0.1, 0.9])
def test_a_damaged_record_ends_the_events_wherever_it_is(share):
    chunk, _ = busy(2, 100)
    place = int(len(chunk.records) * share)
    chunk.records.insert(place, b"\0")
    damaged = chunk.bytes()
    del chunk.records[place:]
    offset = 68 + sum(map(len, chunk.records))
    assert info(damaged)["damage"] == f"offset 0x{offset:x}: a record: its size is impossible"
    assert info(damaged)["event_types"] == info(chunk.bytes())["event_types"]
    assert collapsed(damaged, "-e", "alloc") == collapsed(chunk.bytes(), "-e", "alloc")


def test_rare_events_and_settings_are_found_in_the_far_half():
    chunk, _ = busy(2, 100)
    late = chunk.records[-100:]
    del chunk.records[-100:]
    chunk.is_padded = False
    chunk.sample("a/App.late").setting("jdk.ExecutionSample", "period", "3 ms").flush()
    chunk.records += late
    assert top(chunk.bytes(), "-e", "cpu")["total"] == 3 * MS
    assert collapsed(chunk.bytes(), "-e", "cpu") == {"a.App.late()": 1}


def test_text_that_looks_like_events_is_not_counted():
    chunk, _ = busy(2, 100)
    before = info(chunk.bytes())["events"]
    message = record(chunk.ids[IN_NEW_TLAB], b"\1" * 6, is_padded=False) * 50_000
    thrown = chunk.encode("jdk.JavaExceptionThrow", "a/App.m1", message=message, thrownClass="A")
    chunk.records.insert(len(chunk.records) // 2, thrown)
    about = info(chunk.bytes())
    assert (about["events"], about["damage"]) == (before + 1, None)


@pytest.mark.parametrize("share", [0.2, 0.52, 0.8, 1])
def test_a_file_reads_as_a_pipe_does_wherever_it_is_cut(tmp_path, share):
    first, second = busy(3, 300)[0].bytes(), busy(4, 300)[0].bytes()
    data = first + second[: int(len(second) * share)]
    expected = info(data)
    assert expected["truncated"] == (share < 1)
    assert expected["events"] > info(first)["events"]
    assert info(saved(tmp_path, data)) == expected
    with saved(tmp_path, b"skipped" + data).open("rb", buffering=0) as file:
        file.seek(len("skipped"))
        assert json.loads(ask("info", "-", "--json", stdin=file).stdout) == expected


def test_a_copy_has_the_chunks_that_are_read_in_place(tmp_path):
    data = busy(2, 100)[0].bytes() + busy(1, 100)[0].bytes()
    ask("convert", saved(tmp_path, data), "--with-arguments", "-o", tmp_path / "copy.jfr")
    assert (tmp_path / "copy.jfr").read_bytes() == data


@pytest.mark.parametrize("change", ["cut", "zeroed", "scrambled"])
def test_a_file_that_changes_while_it_is_read_does_no_harm(tmp_path, change):
    data = busy(17, 3000)[0].bytes()
    junk = bytes(len(data)) if change == "zeroed" else random.Random(1).randbytes(len(data))
    path = saved(tmp_path, data)
    command = [harness.SIDEFLAME, "convert", path, "-o", tmp_path / "a.html"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while (
            process.poll() is None
            and str(path) not in Path(f"/proc/{process.pid}/maps").read_text()
        ):
            pass
        with path.open("r+b") as file:
            if change == "cut":
                file.truncate(0)
            else:
                file.write(junk)
        said = process.communicate(timeout=60)[1]
    assert process.returncode in (0, 1), said
    assert (tmp_path / "a.html").exists() == (process.returncode == 0)


def test_no_damage_crashes_either_thread():
    dice = random.Random(3)
    whole = busy(1.2, 20)[0].bytes()
    intact = info(whole)["events"]
    commands = [["info", "--json"], ["convert", "--format", "html", "-o", "-"]]
    counts = set()
    for turn in range(60):
        data = bytearray(whole)
        middle = len(whole) // 2
        for _ in range(dice.choice([1, 3, 30])):
            at = dice.randrange(*dice.choice([(68, len(whole) - 5000), (middle, middle + 500)]))
            junk = dice.choice([dice.randbytes(1), b"\0", b"\2", b"\xff" * 9])
            data[at : at + len(junk)] = junk
        verb, *args = commands[turn % 2]
        done = ask(verb, bytes(data), *args, check=False)
        assert done.returncode in (0, 1)
        if verb == "info":
            counts.add(json.loads(done.stdout)["events"])
    assert min(counts) < intact


def assert_not_held_in_memory(path):
    if harness.IS_SANITIZED:
        return  # ASan's own memory is as large as the file.
    # A child of Python would start with Python's peak; one of a shell's does not.
    script = '"$0" report "$1" >/dev/null & p=$!; while grep VmHWM /proc/$p/status; do :; done'
    command = ["sh", "-c", script, harness.SIDEFLAME, path]
    seen = subprocess.run(command, capture_output=True, text=True, check=False).stdout.split()
    assert int(seen[-2]) * 1024 < path.stat().st_size * 0.8


def test_a_chunk_of_many_events_is_not_held_in_memory(tmp_path):
    chunk = mixed()
    others = collapsed(chunk.bytes())
    chunk.records.append(chunk.encode("jdk.ExecutionSample", "a/App.many") * 6_000_000)
    path = saved(tmp_path, chunk.bytes())
    assert collapsed(path) == {**others, "a.App.many()": 6_000_000}
    assert_not_held_in_memory(path)


def test_a_chunk_of_many_stacks_is_not_held_in_memory(tmp_path):
    chunk = Chunk()
    method = {"type": "a/App", "name": "deep", "descriptor": "()V"}
    keys = []
    for line in range(10_000):
        leaf, caller = (
            chunk.value("jdk.types.StackFrame", {"method": method, "lineNumber": number})
            for number in (line, 1)
        )
        stack = b"\0" + integer(2000) + leaf + caller * 1999
        keys.append(chunk.constant("jdk.types.StackTrace", stack))
    random.Random(1).shuffle(keys)
    for key in keys:
        chunk.sample(key)
    path = saved(tmp_path, chunk.bytes())
    assert collapsed(path) == {";".join(["a.App.deep()"] * 2000): 10_000}
    assert_not_held_in_memory(path)
