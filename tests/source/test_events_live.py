"""The events of real runtimes: followed live, and as CTF beside what TraceEvent reads."""

import json
import os
import re
import select
import signal
from collections import Counter

import pytest

import harness
import live
import published
from conftest import trace_event_program, working_program
from event_text import babeltrace, json_events, parse, text_events

SOURCES = "Telemetry-Manifest,Telemetry-Described"
EVERYTHING = f"{SOURCES}:0xFFFFFFFFFFFFFFFF:5,Microsoft-Windows-DotNETRuntime:0x7F4DDFFDBD:5"
GUID = "00112233-4455-6677-8899-aabbccddeeff"
# TraceEvent takes these apart, and gives only a piece under the field's name. It also
# has the last values of MethodDetails under the wrong names.
REINTERPRETED = {"MethodFlags", "CompactMechanisms", "ExpandMechanisms"}
REINTERPRETED |= {"TypeParameterCount", "LoaderModuleID", "TypeParameters"}
WHEN = "2024-02-29T12:34:56.7890000Z"


@pytest.fixture(scope="module")
def recording(runtime, tmp_path_factory):
    """A nettrace file, and the CTF that was written while it was recorded."""
    folder = tmp_path_factory.mktemp("telemetry")
    command = [runtime.dotnet, runtime.app("Telemetry"), "once"]
    options = [
        "--providers",
        EVERYTHING,
        "--format",
        "ctf",
        "-o",
        folder / "app",
        "--with-arguments",
    ]
    harness.run("collect", *options, "--", *command)
    return folder / "app.nettrace", folder / "app"


def test_both_kinds_of_event_source_are_decoded(runtime, recording):
    fields = {e["name"]: e["fields"] for e in json_events(recording[0], "--providers", SOURCES)}
    assert fields["Scalars"] == {
        **{"flag": True, "small": 200, "negative": -300, "least": -(2**63), "most": 2**64 - 1},
        **{"half": 0.5, "third": 1 / 3, "text": "héllo 😀"},
    }
    assert fields["Stamp"] == {"when": WHEN, "id": GUID}
    assert fields["Blob"] == {"__data__": "030000000102ff"}
    assert fields["Nested"] == {
        "Shape": {"Name": "square", "Origin": {"X": 1, "Y": 0.5}},
        "Id": GUID,
    }
    assert fields["Flat"] == {
        **{"When": WHEN, "Flag": True, "After": 7},
        **{"Price": 2.5, "Letter": "é", "Last": "end"},
    }
    if runtime.major >= 5:
        assert fields["Arrays"] == {"numbers": [1, -2], "halves": [0.5, 1.5], "after": 7}


def test_every_byte_of_the_runtimes_events_is_decoded(recording):
    events = json_events(recording[0], "--providers", "DotNETRuntime,DotNETRuntimeRundown")
    assert {e["event"] for e in events if "__data__" in e["fields"] or not e["name"]} == set()
    names = {event["name"] for event in events}
    assert names >= {"BulkType", "GCPerHeapHistory", "MethodDCEndILToNativeMap"}


def test_the_events_have_the_names_of_the_runtimes_lttng_provider(runtime, recording):
    provider = runtime.framework() / "libcoreclrtraceptprovider.so"
    if not provider.exists():
        pytest.skip("this runtime has no LTTng provider")
    known = {name.decode() for name in re.findall(rb"DotNETRuntime\w*:\w+", provider.read_bytes())}
    names = {e["event"] for e in json_events(recording[0], "--providers", "DotNETRuntime*")}
    assert len(names) > 40
    assert names - known == set()


def same(theirs, ours):
    if isinstance(theirs, dict):
        return all(same(value, ours[name]) for name, value in theirs.items())
    if isinstance(theirs, list):
        return len(theirs) == len(ours) and all(map(same, theirs, ours))
    if isinstance(theirs, float) or isinstance(ours, float):
        return theirs == pytest.approx(ours, rel=1e-5)  # babeltrace prints six digits
    if isinstance(theirs, int) and isinstance(ours, int) and theirs < 0:
        return ours in (theirs, theirs + 2**16, theirs + 2**32, theirs + 2**64)
    return theirs == ours


@pytest.fixture(scope="module")
def trace_event_values(newest_runtime, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trace-event")
    return trace_event_program(newest_runtime, "TraceEventValues", folder)


@pytest.mark.parametrize("program", ["babeltrace", "babeltrace2"])
def test_babeltrace_reads_what_trace_event_does(program, recording, trace_event_values):
    trace, folder = recording
    read = babeltrace(working_program([program], "--help"), folder)
    types = {e["event"]: (e["provider"], e["id"]) for e in json_events(trace)}
    ours, theirs = {}, {}
    for event in read:
        ours.setdefault((*types[event.name], event.context.get("vtid", 0)), []).append(event)
    for event in trace_event_values(trace):
        # TraceEvent gives each kind of GCDynamicEvent an id of its own.
        event_id = (
            39 if event["id"] > 65500 and event["provider"].endswith("Runtime") else event["id"]
        )
        theirs.setdefault((event["provider"], event_id, event["tid"]), []).append(event)
    assert {key: len(v) for key, v in ours.items()} == {key: len(v) for key, v in theirs.items()}

    start_ms, compared, different = min(v[0]["ms"] for v in theirs.values()), 0, {}
    for key, events in theirs.items():
        for their, our in zip(events, ours[key], strict=True):
            elapsed_ms = (our.ns - read[0].ns) % (86400 * 10**9) / 1e6
            assert elapsed_ms == pytest.approx(their["ms"] - start_ms, abs=1e-3)
            for name in (their["fields"].keys() & our.fields.keys()) - REINTERPRETED:
                compared += 1
                if not same(their["fields"][name], our.fields[name]):
                    different[our.name, name] = their["fields"][name], our.fields[name]
    assert compared > 3 * len(read)
    assert not different, "\n".join(map(str, different.items()))


def test_converting_gives_the_ctf_that_collecting_did(recording, tmp_path):
    trace, folder = recording
    harness.run("convert", trace, "-o", tmp_path / "again.ctf")
    assert text_events(tmp_path / "again.ctf") == text_events(folder)
    for key in "events", "collections", "exceptions", "host":
        assert live.info(folder)[key] == live.info(trace)[key]


def test_nativeaot_gives_ctf_with_named_stacks(newest_runtime, tmp_path):
    properties = {"PublishAot": True, "EventSourceSupport": True}
    program = published.publish("Aot", newest_runtime.version, **properties)
    folder, trace = tmp_path / "aot.ctf", tmp_path / "aot.nettrace"
    providers = "Microsoft-DotNETCore-SampleProfiler,Microsoft-Windows-DotNETRuntime:0x8000:4"
    with (
        published.running(program, "shapes") as app,
        live.spawn(
            "collect", app.pid, "--providers", providers, "--stacks", "-o", folder
        ) as recorder,
    ):
        live.wait_for_samples(trace, 50)
        live.wait_until(lambda: live.info_so_far(trace).get("exceptions"), "it has thrown")
        recorder.send_signal(signal.SIGINT)
        recorder.finish()
    events = babeltrace(working_program(["babeltrace2"], "--help"), folder)
    assert len(events) == live.info(trace)["events"]
    thrown = {e.fields["ExceptionType"] for e in events if "ExceptionThrown_V1" in e.name}
    assert thrown == {"System.InvalidOperationException"}
    assert any("Shop.Till.Shapes.Run()" in event.fields.get("stack", []) for event in events)


def read_line(follower):
    """Unbuffered, so that waiting for the next line is a matter of the pipe alone."""
    line = b""
    while not line.endswith(b"\n"):
        assert select.select([follower.stdout], [], [], live.PATIENCE)[0], "no event came"
        line += follower.stdout.buffer.raw.read(1) or pytest.fail(follower.finish())
    return line.decode()


def poke_until_heard(app, follower):
    def is_heard():
        live.tell(app, "go", "done")
        return select.select([follower.stdout], [], [], 0.5)[0]

    live.wait_until(is_heard, "the session has begun")


def test_following_shows_the_last_event_of_a_silent_process(runtime):
    with harness.start(runtime, "Telemetry") as app:
        options = ["--providers", "Telemetry-Manifest", "--clrevents", "exception", "--stacks"]
        with live.spawn("events", "-p", app.pid, "--json", *options) as follower:
            poke_until_heard(app, follower)
            live.tell(app, "go", "done")
            events = []
            while not (events and events[-1]["name"] == "Done" and is_whole_round(events)):
                events.append(json.loads(read_line(follower)))
            follower.send_signal(signal.SIGINT)
            assert "warning" not in follower.finish()
    thrown = [e for e in events if e["name"] == "ExceptionThrown"][-5:]
    assert [e["fields"]["ExceptionMessage"] for e in thrown] == [f'bäd "{i}"\n' for i in range(5)]
    assert all("Program.Fail(int)" in e["stack"] for e in thrown)
    assert not any(e["name"].startswith("Method") or e["provider"] == "Sideflame" for e in events)
    assert [e["elapsed_ns"] for e in events] == sorted(e["elapsed_ns"] for e in events)


def is_whole_round(events):
    return sum(event["name"] == "ExceptionThrown" for event in events) >= 5


def test_a_command_is_followed_with_collections_exceptions_and_threads(runtime):
    done = harness.run("events", "--", runtime.dotnet, runtime.app("Telemetry"), "once")
    events = parse(done.stdout)
    counts = Counter(event.name.removeprefix("DotNETRuntime:") for event in events)
    induced = [e for e in events if "GCStart" in e.name and e.fields["Reason"] == 1]
    assert (len(induced), counts["ExceptionThrown_V1"]) == (3, 5)
    assert counts["ThreadCreated"] >= 2
    assert {event.host for event in events} == {os.uname().nodename}


def test_a_closed_pipe_ends_the_session_of_a_silent_process(runtime):
    with harness.start(runtime, "Telemetry") as app:
        sockets = live.open_sockets(app.pid)
        with live.spawn("events", app.pid, "-e", "ExceptionThrown") as follower:
            poke_until_heard(app, follower)
            follower.stdout.close()
            assert follower.wait(live.PATIENCE) == 0
            assert "sideflame:" not in follower.stderr.read()
        live.wait_until(lambda: live.open_sockets(app.pid) <= sockets, "the session has ended")
