"""The events verb on generated traces: order, filters, stacks, escaping and limits."""

import random
import resource
import struct
import subprocess

import pytest

import harness
from answers import ask, refusal
from event_text import UTC, json_events, text_events
from nettrace_builder import HOSTILE_NAMES, MAIN, RUNTIME, Trace, hostile, shop, utf16

PROVIDER = "Shop-Orders"


def gc_start(trace, ms, count, tid=1):
    trace.event(ms, RUNTIME, 1, struct.pack("<IIIIH", count, 2, 1, 0, 0), tid=tid)


def mixed():
    trace = Trace()
    gc_start(trace, 3000, 1)
    trace.event(1000, PROVIDER, 7, b"\x01\xfe", "Placed", tid=2)
    trace.event(2000, RUNTIME, 2, struct.pack("<IIH", 1, 2, 0) + b"\xab", tid=3)
    return trace.finish(rundown=False)


def test_the_layout_is_babeltraces():
    activities = (
        ', ActivityId = "03020100-0504-0706-0809-0a0b0c0d0e0f"'
        ', RelatedActivityId = "13121110-1514-1716-1819-1a1b1c1d1e1f"'
    )
    assert ask("events", mixed(), env=UTC).stdout.decode().splitlines() == [
        "[12:34:57.000000000] (+?.?????????) unknown Shop-Orders:Placed: "
        f'{{ vpid = 4242, vtid = 2{activities} }}, {{ __data__ = "01fe" }}',
        "[12:34:58.000000000] (+1.000000000) unknown DotNETRuntime:GCEnd_V1: "
        f"{{ vpid = 4242, vtid = 3{activities} }}, "
        '{ Count = 1, Depth = 2, ClrInstanceID = 0, __data__ = "ab" }',
        "[12:34:59.000000000] (+1.000000000) unknown DotNETRuntime:GCStart_V1: "
        "{ vpid = 4242, vtid = 1 }, "
        "{ Count = 1, Depth = 2, Reason = 1, Type = 0, ClrInstanceID = 0 }",
    ]


def test_a_line_of_json():
    assert json_events(mixed())[-1] == {
        "time": "2024-02-29T12:34:59.000000000Z",
        "elapsed_ns": 3 * 10**9,
        "event": "DotNETRuntime:GCStart_V1",
        "provider": RUNTIME,
        "name": "GCStart",
        "id": 1,
        "pid": 4242,
        "tid": 1,
        "fields": {"Count": 1, "Depth": 2, "Reason": 1, "Type": 0, "ClrInstanceID": 0},
    }


@pytest.mark.parametrize(
    "options, tids",
    [
        ("--providers DotNETRuntime", [3, 1]),
        (f"--provider {RUNTIME.lower()}", [3, 1]),
        ("--providers Shop*,Other", [2]),
        ("-e GCStart", [1]),
        ("-e gcstart_v1 -e Placed", [2, 1]),
        ("-e GC/Stop", [3]),
        ("-e DotNETRuntime:GC*", [3, 1]),
        ("--thread 1,2", [2, 1]),
        ("--from 2s", [3, 1]),
        ("--from 1500ms --to 2.5", [3]),
        ("--from 12:34:57.1 --to 12:34:58", [3]),
        ("--from 12:00 --to 12:35", [2, 3, 1]),
        ("--to 12:00", []),
        ("-e GC* --thread 2", []),
    ],
)
def test_filters(options, tids):
    assert [event["tid"] for event in json_events(mixed(), *options.split())] == tids


def test_a_filter_that_nothing_passes_is_told():
    assert "none of its 3 events" in ask("events", mixed(), "-e", "Nothing").stderr


@pytest.mark.parametrize(
    "options", ["--from 25:00", "--to soon", "--thread 1,", "-d 5", "-p 1", "--providers A:1:5"]
)
def test_wrong_calls(options):
    assert "see 'sideflame events --help'" in refusal("events", mixed(), *options.split(), status=2)


@pytest.mark.parametrize("seed", range(4))
def test_events_come_in_order_and_ties_keep_the_files(seed):
    dice, trace, times = random.Random(seed), Trace(compressed=seed % 2), []
    floor = 0
    for number in range(12_000):
        times.append(floor + dice.randrange(50))
        gc_start(trace, times[-1], number, tid=dice.randrange(1, 5))
        if dice.random() < 0.001:
            floor = trace.now
            trace.sequence_point()
    done = json_events(trace.finish(rundown=False))
    assert [e["fields"]["Count"] for e in done] == sorted(range(12_000), key=times.__getitem__)


def test_a_large_unsettled_trace_is_ordered_in_little_memory(tmp_path):
    trace, times = Trace(), random.Random(1).sample(range(10**6), 3000)
    for number, ms in enumerate(times):
        payload = struct.pack("<i", number) + utf16("") * 2 + utf16("x" * 15_000)
        trace.event(ms, RUNTIME, 270, payload)
    path = tmp_path / "large.nettrace"
    path.write_bytes(trace.finish(rundown=False))
    assert path.stat().st_size > 90e6

    def limit():
        if not harness.IS_SANITIZED:
            resource.setrlimit(resource.RLIMIT_DATA, (64 << 20, 64 << 20))

    lines = harness.run("events", path, preexec_fn=limit).stdout.splitlines()
    numbers = [int(line.split("EventID = ")[1].split(",")[0]) for line in lines]
    assert numbers == sorted(range(3000), key=times.__getitem__)
    assert all(line.endswith("x" * 15_000 + '" }') for line in lines)


def test_stacks_get_the_names_at_the_end_of_the_trace():
    data = shop(rounds=1).finish()
    stacks = [e["stack"] for e in json_events(data, "--stacks", "--thread", "1")]
    assert stacks[7] == ["Shop.Tax.Rate()", "Shop.Cart.Add()", "Shop.Program.Main()"]
    assert len(stacks) == 10
    text = ask("events", data, "--stacks", "--thread", "1", "--to", "1ms", "--raw").stdout
    assert text.splitlines()[1:] == [b"\tShop!Shop.Cart.Add()", b"\tShop!Shop.Program.Main()"]
    assert not any("stack" in event for event in json_events(data))


def test_a_reused_address_is_named_by_the_events_time():
    trace = Trace()
    for ms, name in (10, "Old"), (20, "New"), (30, "Last"):
        trace.method(ms, RUNTIME, 143, 0x5000, f"Plugin::{name}")
        trace.sample(ms + 1, [MAIN, 0x5010])
        trace.method(ms + 2, RUNTIME, 144, 0x5000, f"Plugin::{name}")
    events = json_events(trace.finish(), "--stacks", "-e", "ThreadSample")
    assert [e["stack"][0] for e in events] == ["Plugin.Old()", "Plugin.New()", "Plugin.Last()"]


def test_hostile_text_stays_on_its_line_and_json_keeps_it():
    text = ask("events", hostile(), "--stacks").stdout.decode()
    assert not set(text) & set("\x1b\x07\x9b\x7f\r\u202e\u2028")
    assert all(line[0] in "[\t" for line in text.splitlines())
    names = [e["fields"]["MethodName"] for e in json_events(hostile(), "-e", "MethodDCEndVerbose")]
    assert names == [name.replace("\ud800", "\ufffd") for name in HOSTILE_NAMES]


@pytest.mark.parametrize("seed", range(3))
def test_any_payload_of_any_runtime_event_prints(seed):
    dice, trace = random.Random(seed), Trace(pointer_size=4 + seed % 2 * 4)
    for number in range(3000):
        payload = bytes(dice.choices(b"\0\0\0\1\2\xff\xd8A", k=dice.randrange(120)))
        trace.event(number, RUNTIME + dice.choice(["", "Rundown"]), dice.randrange(310), payload)
    data = trace.finish(rundown=False)
    assert len(json_events(data)) == len(ask("events", data).stdout.splitlines()) == 3000


def test_a_cut_trace_gives_the_events_before_the_cut():
    trace = shop()
    data = trace.finish()[: trace.event_ends[99]]
    assert len(text_events(data)) == 100
    assert ask("events", data, "--strict", check=False).returncode == 1


def test_a_closed_pipe_ends_it_quietly(tmp_path):
    path = tmp_path / "long.nettrace"
    path.write_bytes(Trace().alternate([MAIN], [MAIN, 1], 5).finish())
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([harness.SIDEFLAME, "events", path], **pipes) as printer:
        assert printer.stdout.readline().startswith(b"[")
        printer.stdout.close()
        assert (printer.stderr.read(), printer.wait()) == (b"", 0)


def test_a_full_disk_is_a_failure():
    with open("/dev/full", "wb") as full:
        assert "No space left" in refusal("events", mixed(), stdout=full)


def test_numbers_of_every_length():
    dice, trace = random.Random(5), Trace()
    numbers = [10**power + step for power in range(20) for step in (-1, 0, 1)] + [2**64 - 1]
    numbers += [dice.getrandbits(dice.randint(1, 64)) for _ in range(5000)]
    for number in numbers:
        trace.event(1, RUNTIME, 200, struct.pack("<Q", number))
    lines = ask("events", trace.finish(rundown=False)).stdout.decode().splitlines()
    assert [line.split()[-2] for line in lines] == [str(number) for number in numbers]


def test_strings_with_anything_anywhere():
    dice, trace = random.Random(6), Trace()
    letters = [*"abcdefghijklmnopqrstuvwxyz" * 2, *'"\\\n\x1f\x7f\x80Ā\u0122\u8041😀~ ']
    texts = ["".join(dice.choices(letters, k=dice.randrange(40))) for _ in range(2000)]
    for text in texts:
        trace.event(1, RUNTIME, 299, bytes(2) + utf16(text))
    data = trace.finish(rundown=False)
    assert [event["fields"]["Message"] for event in json_events(data)] == texts
    assert [event.fields["Message"] for event in text_events(data)] == texts
