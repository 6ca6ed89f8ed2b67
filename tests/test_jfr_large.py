"""JFR chunks that are large enough for two threads to read them, and to add them up."""

import json
import os

import pytest

from answers import ask, collapsed, convert, info
from jfr_builder import IN_NEW_TLAB, busy, record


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
