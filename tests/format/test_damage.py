"""Cut, damaged and oversized traces: whole events are kept, the rest is told, nothing crashes."""

import os
import random
import re
import struct

import pytest

from answers import FORMATS, ask, collapsed, info, refusal
from nettrace_builder import MAIN, RUNTIME, Rows, Trace, shop, shop_stacks, utf16

# For a longer hunt: DAMAGE_SEEDS=20000 SIDEFLAME=a/sanitized/build pytest -k random_damage
SEEDS = int(os.environ.get("DAMAGE_SEEDS", "300"))


@pytest.mark.parametrize("compressed", [True, False], ids=["compressed", "plain"])
def test_a_cut_at_any_byte_keeps_every_whole_event(compressed):
    trace = Trace(compressed=compressed).run(2, [0x1000, 0x2000])
    trace.sequence_point()
    data = trace.run(2, [0x3000]).finish(rundown=False)

    for size in range(1, trace.header_size):
        assert "cut short" in refusal("info", data[:size])
    for size in range(trace.header_size, len(data)):
        answer = info(data[:size])
        assert answer["events"] == sum(end <= size for end in trace.event_ends), size
        assert answer["damage"] == f"offset {size}: the trace is cut short"
        assert answer["truncated"]


def test_a_cut_trace_converts_with_a_warning_and_the_names_it_has():
    trace = Trace()
    trace.method(0, RUNTIME, 143, trace.address(MAIN) - 0x10, MAIN)
    data = trace.run(50, [MAIN]).finish()[: trace.event_ends[30] + 2]

    done = ask("convert", data, "--format", "collapsed")
    assert done.stdout == b"Shop.Program.Main() 30\n"
    assert f"warning: standard input: offset {len(data)}: the trace is cut short" in done.stderr


@pytest.mark.parametrize("fill", [1000, 100_000], ids=["within the block", "past the block"])
def test_a_tail_of_zeroes_is_not_read_as_events(fill):
    trace = Trace().run(1000, [0x1000])
    data = trace.finish(rundown=False)[: trace.event_ends[100]] + bytes(fill)
    answer = info(data)
    assert answer["truncated"]
    assert answer["events"] in (100, 101)  # the last one's own zeroes may go with the tail


def test_a_damaged_time_does_not_outweigh_the_profile():
    trace = Trace(compressed=False).run(20, [0x1000])
    data = bytearray(trace.finish(rundown=False))
    data[trace.event_ends[9] + 42] ^= 0x10  # a high byte of the next row's time
    answer = info(bytes(data))
    assert (answer["events"], answer["duration_ns"]) == (10, 10e6)
    assert answer["damage"].startswith(f"offset {trace.event_ends[9]}: ")


def test_a_block_that_states_no_times_is_believed():
    trace = Trace().run(5, [MAIN])
    trace.rundown()
    trace.rows.times = [0]
    assert collapsed(trace.finish(rundown=False), "--strict") == {"Shop.Program.Main()": 5}


def test_data_after_the_end_is_not_dropped_in_silence():
    data = shop().finish()
    assert info(data + data)["damage"].startswith(f"offset {len(data) - 1}: more data follows")
    assert collapsed(data + data) == shop_stacks()


def rows_of(metadata_id, payload):
    rows = Rows(compressed=True)
    rows.add(metadata_id, 0, 0, 0, 0, 1, payload)
    return rows.header(0) + rows.data


BAD_BLOCKS = {
    "larger than the limit": ("EventBlock", b"", 2**32 - 1),
    "does not end where": ("StackBlock", bytes(16), 8),
    "unknown type": ("Thing", b""),
    "name is too long": ("Long" * 100 + "Block", b""),
    "newer version": ("EventBlock", b"", None, 3),
    "out of place": ("Trace", b""),
    "header is too short": ("EventBlock", bytes(20)),
    "never declared": ("EventBlock", rows_of(99, b"")),
    "integer is too long": ("EventBlock", rows_of(1, b"")[:20] + b"\xff" * 20),
    "description ends early": ("MetadataBlock", rows_of(0, b"\x09\0\0\0no end")),
    "count exceeds": ("StackBlock", struct.pack("<II", 1, 2**32 - 1)),
    "exceeds the remaining": ("SPBlock", struct.pack("<QI", 1, 2**31)),
    "whole number of addresses": ("StackBlock", struct.pack("<III", 1, 1, 7) + bytes(7)),
    "8,192 frames": ("StackBlock", struct.pack("<III", 1, 1, 8 * 8193) + bytes(8 * 8193)),
}


@pytest.mark.parametrize("problem", BAD_BLOCKS)
def test_a_bad_block_ends_the_trace_and_is_located(problem):
    trace = Trace().run(5, [0x1000])
    trace.flush()
    start = len(trace.data)
    trace.block(*BAD_BLOCKS[problem])
    end = len(trace.data)
    answer = info(trace.run(5, [0x1000]).finish())

    assert answer["events"] == 5
    assert problem in answer["damage"]
    assert start <= int(re.match(r"offset (\d+)", answer["damage"])[1]) < end


@pytest.mark.parametrize("field, problem", [(25, "frequency is zero"), (17, "pointer size")])
def test_a_bad_header_is_refused(field, problem):
    trace = shop()
    data = bytearray(trace.finish())
    data[trace.header_size - field : trace.header_size - field + 4] = bytes(4)
    assert problem in refusal("info", bytes(data))


def test_too_many_event_types_end_the_trace():
    trace = Trace()
    block = rows_of(0, struct.pack("<I", 1) + bytes(28))
    trace.block("MetadataBlock", block + (b"\0\0" + block[-32:]) * 200_000)
    assert "limit of 200,000" in info(trace.finish(rundown=False))["damage"]


def test_too_many_threads_are_refused():
    trace = Trace().run(1, [])
    for first in range(0, 1_100_000, 100_000):
        tids = range(2**14 + first, 2**14 + first + 100_000)
        trace.run(1, [])
        trace.rows.data += b"".join(
            bytes((4, t & 127 | 128, t >> 7 & 127 | 128, t >> 14, 0, 2, 0, 0, 0)) for t in tids
        )
        trace.flush()
    assert "limit of a million threads" in refusal("info", trace.finish())


def test_fields_nested_without_end_cost_only_their_decoding():
    trace = shop()
    head = struct.pack("<I", 90) + utf16("Deep") + bytes(22)
    trace.block("MetadataBlock", rows_of(0, head + struct.pack("<II", 1, 1) * 500_000))
    assert collapsed(trace.finish(), "--strict") == shop_stacks()


def test_enormous_names_are_cut():
    arguments = ",".join(["A"] * 1_000_000)
    signature = f"void  ({','.join(['!9999'] * 5000)})"
    data = Trace().run(1, [f"T`1[{arguments}]::{'M' * 1_000_000}::{signature}"]).finish()
    (readable,), (raw,) = collapsed(data), collapsed(data, "--raw")
    assert readable.startswith("T<A>.MMM") and len(readable) <= 4096
    assert len(raw) < 100_000


def test_the_deepest_stack_allowed_is_written_in_every_format():
    data = Trace().run(1, ["A::B"] * 8192).finish()
    for name in FORMATS:
        assert ask("convert", data, "--format", name, "--strict", "-t").stdout
    assert collapsed(data) == {";".join(["A.B()"] * 8192): 1}


def varied_trace(**options):
    trace = shop(rounds=1, **options)
    trace.promise_cpu_times()
    trace.runtime_info("10.0.1")
    trace.thread_name(1, "main")
    trace.method(trace.now, RUNTIME, 143, 0x5000, "A`1[System.__Canon]+<>c::<M>b__0_1")
    trace.run(3, [0x5008, "A+<M>d__1::MoveNext", "A::M::void  (class L`1<!!0>[],!0&)"])
    trace.thread_cpu(1, window=5, cpu=3, queued=1, idle_before=2)
    trace.method(trace.now, RUNTIME, 144, 0x5000, "A`1[System.__Canon]+<>c::<M>b__0_1")
    trace.sequence_point()
    return trace.run(2, [0x5008], [MAIN]).finish()


def damage(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 8])):
        at, other = rng.randrange(len(data)), rng.randrange(len(data))
        size = rng.choice([1, 1, 2, 4, 8, 40])
        patches = [rng.randbytes(size), bytes(size), b"\xff" * size, data[other : other + size]]
        patches.append(bytes([data[at] ^ 1 << rng.randrange(8)]))
        patch = rng.choice(patches)
        data[at : at + (len(patch) if rng.random() < 0.9 else 0)] = patch
    return bytes(data)


def test_random_damage_never_crashes():
    traces = [varied_trace(), varied_trace(version=5, pointer_size=4, compressed=False, hertz=999)]
    statuses = set()
    for seed in range(SEEDS):
        rng = random.Random(seed)
        data = damage(rng.choice(traces), rng)
        args = [
            "--format",
            rng.choice(FORMATS),
            *rng.choice([[], ["--raw"], ["-t"], ["-e", "wall"]]),
        ]
        done = ask("convert", data, *args, check=False, timeout=20)
        assert done.returncode in (0, 1), f"seed {seed}"
        assert bool(done.stdout) == (done.returncode == 0), f"seed {seed}"
        statuses.add(done.returncode)
    assert statuses == {0, 1}
