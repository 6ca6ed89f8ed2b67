"""Writing CTF from generated traces, and reading it as a folder and as perfcollect's zip."""

import io
import os
import random
import signal
import struct
import subprocess
import zipfile

import pytest

import harness
import live
from answers import ask, collapsed, info, refusal
from conftest import working_program
from event_text import babeltrace, json_events, text_events
from nettrace_builder import MAIN, RUNDOWN, RUNTIME, Trace, hostile, shop, utf16

PERF_TEXT = (
    b"app 7/8 [000] 1.500000: 1000000 cpu-clock:\n\t4010 leaf (/app)\n\t4020 main (/app)\n\n"
)

# As LTTng declares the runtime's events, beside a kernel's event with the rarer types.
LTTNG_METADATA = """/* CTF 1.8 */
typealias integer { size = 8; align = 8; signed = false; } := u8;
typealias integer { size = 32; align = 8; signed = false; } := u32;
typealias integer { size = 64; align = 8; signed = false; } := u64;
trace { major = 1; minor = 8; byte_order = le;
  packet.header := struct { u32 magic; u8 uuid_bytes[16]; u32 stream_id;
    u64 stream_instance_id; }; };
env { hostname = "pod-1"; tracer_name = "lttng-ust"; };
clock { name = "c"; freq = 1000000000; offset_s = 1700000000; };
typealias integer { size = 64; align = 8; signed = false; map = clock.c.value; } := t64;
stream { id = 0;
  packet.context := struct { t64 timestamp_begin; t64 timestamp_end; u64 content_size;
    u64 packet_size; u64 events_discarded; u32 cpu_id; };
  event.header := struct { u32 id; t64 timestamp; };
  event.context := struct { u32 _vpid; u32 _vtid;
    integer { size = 8; align = 8; signed = 1; encoding = UTF8; } _procname[8]; }; };
event { name = "DotNETRuntime:MethodLoadVerbose_V1"; id = 0; stream_id = 0; fields := struct {
  u32 _length; u32 ____data___length;
  integer { size = 8; align = 8; signed = 1; } ___data__[ ____data___length ]; }; };
event { name = "DotNETRuntime:EventSource"; id = 1; stream_id = 0; fields := struct {
  u32 _EventID; string _EventName; }; };
event { name = "sched_thing"; id = 2; stream_id = 0; fields := struct {
  enum : u8 { number, text } _tag; variant <_tag> { u32 number; string text; } _either;
  integer { size = 16; align = 8; signed = 1; } _pair[2];
  integer { size = 64; align = 8; signed = 0; base = 16; } _ip;
  floating_point { exp_dig = 8; mant_dig = 24; align = 8; } _share; }; };
"""


def packet(cpu, events, discarded=0):
    head = "<IQII8s"
    body = b"".join(struct.pack(head, i, ns, 7, 8, b"dotnet") + data for i, ns, data in events)
    bits = 8 * (76 + len(body))
    context = (events[0][1], events[-1][1], bits, bits, discarded, cpu)
    return struct.pack("<I16xIQ5QI", 0xC1FC1FC1, 0, cpu, *context) + body


def lttng_files():
    method = struct.pack("<QQQIII", 1, 2, 0x5000, 64, 3, 8) + utf16("Shop.Cart") + utf16("Ädd")
    method += utf16("void  ()") + bytes(2)
    thing = b"\1two\0" + struct.pack("<hhQf", -1, 2, 0xFFAB, 0.25)
    named = [(1, 100 + i, struct.pack("<I", i) + (b"Name\0", b"\0")[i % 3 > 0]) for i in range(90)]
    first = packet(0, [(0, 10, struct.pack("<II", len(method), len(method)) + method)])
    return {
        "metadata": LTTNG_METADATA.encode(),
        "channel0_0": first + packet(0, [(2, 30, thing)], discarded=4),
        "channel0_1": packet(1, [(1, 20, b"\1\0\0\0A\0")]) + packet(1, named),
    }


def zipped(files):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return out.getvalue()


def perfcollect_files():
    traces = {f"lttngTrace/auto/ust/uid/0/64-bit/{name}": d for name, d in lttng_files().items()}
    files = {"perfcollect.log": b"a;b 1\n", "perf.data.txt": PERF_TEXT * 3, **traces}
    return {f"app.trace/{name}": data for name, data in files.items()}


def unpacked(files, folder):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


@pytest.fixture(scope="module", params=["babeltrace", "babeltrace2"])
def reader(request):
    program = working_program([request.param], "--help")
    return lambda folder: babeltrace(program, folder)


def written(data, tmp_path, *options):
    ask("convert", data, "-o", tmp_path / "out.ctf", *options)
    return tmp_path / "out.ctf"


def test_babeltrace_prints_what_events_does(reader, tmp_path):
    data = shop(rounds=400).finish()
    assert reader(written(data, tmp_path)) == text_events(data)


def test_stacks_are_written_on_request(reader, tmp_path):
    events = reader(written(shop(rounds=1).finish(), tmp_path, "--stacks"))
    assert events[1].fields["stack"] == ["Shop.Cart.Add()", "Shop.Program.Main()"]


def test_events_with_no_context_are_written(reader, tmp_path):
    events = reader(written(PERF_TEXT * 2, tmp_path))
    assert [event.fields for event in events] == [{"comm": "app", "period": 10**6}] * 2


def test_optional_and_nested_fields_are_written(reader, tmp_path):
    theirs = unpacked(lttng_files(), tmp_path / "theirs")
    thing = reader(written(theirs, tmp_path))[2]
    assert thing.context == {"vpid": 7, "vtid": 8, "cpu_id": 0, "procname": "dotnet"}
    assert thing.fields["either"] == {
        "_number_length": 0,
        "number": [],
        "_text_length": 1,
        "text": ["two"],
    }
    assert (thing.fields["pair"], thing.fields["share"]) == ([-1, 2], 0.25)


def test_hostile_names_make_a_valid_trace(reader, tmp_path):
    trace = Trace()
    trace.event(1, 'a"b\\c};', 1, b"\1", name="*/ struct")
    (event,) = reader(written(trace.finish(rundown=False), tmp_path))
    assert event.name == 'a"b\\c};:*/ struct'
    assert info(written(hostile(), tmp_path))["events"] == info(hostile())["events"]


@pytest.mark.parametrize("seed", range(2))
def test_any_payload_comes_back_the_same(seed, tmp_path):
    dice, trace = random.Random(seed), Trace(pointer_size=4 + seed * 4)
    for number in range(2000):
        payload = bytes(dice.choices(b"\0\0\0\0\1\2\xffA", k=dice.randrange(150)))
        trace.event(number, dice.choice([RUNTIME, RUNDOWN]), dice.randrange(310), payload)
    data = trace.finish(rundown=False)

    def fields(trace):
        every = (event["fields"].items() for event in json_events(trace))
        return [{k: v for k, v in items if not k.endswith("_length")} for items in every]

    assert fields(written(data, tmp_path)) == fields(data)


def test_lost_events_are_kept(tmp_path):
    trace = Trace().run(3, [MAIN])
    trace.lose(40)
    assert info(written(trace.run(3, [MAIN]).finish(), tmp_path))["lost_events"] == 40


def test_only_a_trace_of_ours_is_replaced(tmp_path):
    written(shop(rounds=1).finish(), tmp_path)
    assert (
        info(written(shop(rounds=2).finish(), tmp_path))["events"]
        == info(shop(2).finish())["events"]
    )
    theirs = unpacked(lttng_files(), tmp_path / "theirs")
    assert "holds other files" in refusal("convert", shop().finish(), "--format=ctf", "-o", theirs)
    assert {path.name: path.read_bytes() for path in theirs.iterdir()} == lttng_files()


def test_a_failed_conversion_leaves_no_folder(tmp_path):
    assert (
        "no events"
        in ask("convert", Trace().finish(False), "-o", tmp_path / "a.ctf", check=False).stderr
    )
    refusal("convert", b"junk", "-o", tmp_path / "b.ctf")
    assert not any(tmp_path.iterdir())
    assert "a folder" in refusal("convert", shop().finish(), "--format=ctf", "-o-", status=2)


@pytest.mark.parametrize("form", ["folder", "zip"])
def test_a_perfcollect_recording(form, tmp_path):
    files = perfcollect_files()
    trace = zipped(files) if form == "zip" else unpacked(files, tmp_path)
    expected = {"format": "ctf", "events": 93, "samples": 3, "lost_events": 4, "truncated": False}
    assert expected.items() <= info(trace).items()
    assert collapsed(trace) == {"main;leaf": 3}

    method, source, thing, *rest = json_events(trace)
    assert (method["host"], method["pid"], method["tid"]) == ("pod-1", 7, 8)
    assert method["time"] == "2023-11-14T22:13:20.000000010Z"
    assert method["fields"] == {
        **{"MethodID": 1, "ModuleID": 2, "MethodStartAddress": 0x5000, "MethodSize": 64},
        **{"MethodToken": 3, "MethodFlags": 8, "MethodNamespace": "Shop.Cart"},
        **{"MethodName": "Ädd", "MethodSignature": "void  ()", "ClrInstanceID": 0},
    }
    assert source["context"] == {"cpu_id": 1, "procname": "dotnet"}
    assert thing["fields"] == {
        **{"tag": 1, "either": {"number": None, "text": "two"}},
        **{"pair": [-1, 2], "ip": 0xFFAB, "share": 0.25},
    }
    assert [event["fields"]["EventName"] for event in rest] == ["Name", "", ""] * 30


def test_lttngs_layout_is_kept(tmp_path):
    text = ask(
        "events", unpacked(lttng_files(), tmp_path), "--to", "10ns", env={"TZ": "UTC"}
    ).stdout
    assert text.decode().splitlines()[1] == (
        "[22:13:20.000000020] (+0.000000010) pod-1 DotNETRuntime:EventSource: { cpu_id = 1 }, "
        '{ vpid = 7, vtid = 8, procname = "dotnet" }, { EventID = 1, EventName = "A" }'
    )


def test_ctf_without_samples_says_what_to_do(tmp_path):
    done = ask("report", zipped({**lttng_files()}), "topN", check=False)
    assert done.returncode == 1
    assert "'sideflame events' prints them" in done.stderr


def test_a_cut_stream_gives_its_whole_packets(tmp_path):
    files = lttng_files()
    files["channel0_1"] = files["channel0_1"][:-5]
    for trace in unpacked(files, tmp_path), zipped(files), zipped(lttng_files())[:-350]:
        assert (info(trace)["events"], info(trace)["truncated"]) == (3, True)


def test_damaged_files_never_crash_us_or_leave_files(tmp_path):
    dice, statuses = random.Random(7), set()
    for _ in range(40):
        files = {name: bytearray(data) for name, data in lttng_files().items()}
        victim = dice.choice([*files.values()])
        for _ in range(3):
            victim[dice.randrange(min(len(victim), dice.choice([200, 9999])))] = dice.randrange(256)
        done = ask(
            "events", zipped(files), check=False, env={**os.environ, "TMPDIR": str(tmp_path)}
        )
        statuses.add(done.returncode)
        assert done.stdout if done.returncode == 0 else done.stderr.startswith("sideflame: ")
    assert statuses == {0, 1}
    assert not any(tmp_path.iterdir())


def test_a_zips_paths_are_never_used(tmp_path):
    files = {f"../../escaped/{name}": data for name, data in lttng_files().items()}
    (tmp_path / "a/b").mkdir(parents=True)
    done = ask("info", zipped(files), env={**os.environ, "TMPDIR": str(tmp_path / "a/b")})
    assert b"93" in done.stdout
    assert [path.name for path in tmp_path.rglob("*")] == ["a", "b"]


def test_what_was_unpacked_is_removed_after_a_kill(tmp_path):
    data = zipped({**lttng_files(), "filler": random.Random(1).randbytes(3 << 20)})
    env = {**os.environ, "TMPDIR": str(tmp_path)}
    with subprocess.Popen(
        [harness.SIDEFLAME, "info", "-"], stdin=subprocess.PIPE, env=env
    ) as reader:
        reader.stdin.write(data[:-1000])
        reader.stdin.flush()
        live.wait_until(lambda: any(tmp_path.rglob("metadata")), "the trace is unpacked")
        reader.send_signal(signal.SIGKILL)
    live.wait_until(lambda: not any(tmp_path.iterdir()), "the folder is gone")


def test_a_part_of_a_trace_points_to_its_folder(tmp_path):
    for path in unpacked(lttng_files(), tmp_path).iterdir():
        assert "give its folder" in refusal("events", path)


def test_the_static_build_says_what_it_lacks():
    program = harness.BUILD / "static/sideflame"
    if not program.exists():
        pytest.skip("there is no static build")

    def run(*args):
        data = zipped(perfcollect_files())
        return subprocess.run([program, *args], input=data, capture_output=True, check=False)

    refused = run("events", "-")
    assert refused.returncode == 1
    assert b"takes libbabeltrace2, which this static build of sideflame lacks" in refused.stderr
    assert run("convert", "-", "--format", "collapsed").stdout == b"main;leaf 3\n"
