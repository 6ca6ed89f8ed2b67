"""collect --engine lttng, with real session daemons, against Mono and CoreCLR."""

import json
import os
import signal
from collections import Counter

import pytest

from harness import SIDEFLAME, run
from live import is_running, tell, wait_until
from lttng import (
    LINE,
    WORK,
    assert_tidy,
    assert_work,
    has_tracepoints,
    need_tracepoints,
    read_events,
    require,
    start_mono,
    stop,
    variables,
    with_module,
    with_ust0,
)


def coreclr(runtime):
    return runtime.dotnet, runtime.app("Tally")


@pytest.mark.sanitized
def test_stock_tools_show_the_events_of_mono(room, mono_app):
    require("babeltrace")
    room.daemon()
    room.run("lttng", "create", "stock", "--output", room.folder / "stock")
    room.run("lttng", "enable-event", "--userspace", "DotNETRuntime:*")
    room.run("lttng", "start")
    room.run("mono", mono_app / "Tally.exe", *WORK, "allocate", 200, env=with_module(mono_app))
    room.run("lttng", "destroy")

    events = read_events(room.folder / "stock")
    names = Counter(name for name, _ in events)
    assert_work(events)
    assert Counter(name for name, _ in read_events(room.folder / "stock", "babeltrace")) == names
    assert len(events) > 2000
    assert names["GCStart_V2"] == names["GCEnd_V1"] > 7
    assert names["GCSuspendEEBegin_V1"] == names["GCRestartEEEnd_V1"] > 7
    assert names["ThreadTerminated"] >= 8

    def values(event, field, **wanted):
        return [f[field] for name, f in events if name == event and wanted.items() <= f.items()]

    allocated = values("GCAllocationTick_V3", "AllocationAmount64", TypeName="Tally.Parcel")
    assert sum(map(int, allocated)) == pytest.approx(200e6, rel=0.01)
    waits = sorted(map(float, values("ContentionStop_V1", "DurationNs")))
    assert min(waits[-3:]) >= 19e6
    assert str(mono_app / "Tally.exe") in values("ModuleLoad_V2", "ModuleILPath")
    method = {"MethodNamespace": "Tally.Program", "MethodName": "Repeat"}
    assert values("MethodLoadVerbose_V1", "MethodSignature", **method) == [
        "System.Void  (int,System.Action)"
    ]
    (il_size,) = values("MethodJittingStarted_V1", "MethodILSize", **method)
    assert 10 < int(il_size) < 64


def test_launch_mono(room, mono_app):
    script = room.folder / "start"
    script.write_text(f'#!/bin/sh\nmono {mono_app}/Tally.exe "$@"\nexit $?\n')
    script.chmod(0o755)
    errors = room.sideflame("collect", "--", script, *WORK, "exit", 3, status=3).stderr

    (trace,) = room.folder.glob("start_*.ctf")
    assert f"Wrote {trace.name}" in errors
    events = read_events(trace)
    assert_work(events)
    assert "mscorlib" in next(f for name, f in events if name == "ModuleLoad_V2")["ModuleILPath"]
    assert "GCAllocationTick_V3" not in dict(events)
    assert_tidy(room)

    names, summary = (
        Counter(name for name, _ in events),
        json.loads(run("report", trace, "--json").stdout),
    )
    assert summary["gc"]["collections"] == names["GCStart_V2"] and summary["gc"]["paused_ns"] > 0
    assert summary["exceptions"]["exceptions"] == names["ExceptionThrown_V1"]
    assert summary["jit"]["compilations"] == names["MethodLoadVerbose_V1"]
    assert summary["locks"]["waits"] >= 3


def test_attach_to_mono_and_not_its_neighbour(room, mono_app):
    app, neighbour = start_mono(room, mono_app), start_mono(room, mono_app)
    assert room.finding(app.pid)["works"]
    recorder = room.recorder("-p", app.pid, "-o", "trace")
    tell(neighbour, LINE, "done")
    tell(app, LINE, "done")
    stop(recorder)
    assert_work(read_events(room.folder / "trace"), app.pid)
    assert_tidy(room, app.pid, neighbour.pid)

    # A second daemon, and allocations, which start at the next collection.
    recorder = room.recorder("-p", app.pid, "-o", "again", "--profile", "gc-verbose")
    tell(app, "collect 1 allocate 20", "done")
    stop(recorder)
    ticks = [f for name, f in read_events(room.folder / "again") if name == "GCAllocationTick_V3"]
    assert sum(int(f["AllocationAmount"]) for f in ticks) == pytest.approx(20e6, rel=0.02)


def test_launch_coreclr(room, runtime, ust0):
    need_tracepoints(runtime)
    # Through env, so that sideflame itself is not given the older library.
    command = ["env", *variables(with_ust0(ust0)), *coreclr(runtime)]
    recorder = room.spawn(
        SIDEFLAME, "collect", "--engine", "lttng", "-o", "trace", "--show-child-io", "--", *command
    )
    assert recorder.stdout.readline() == "ready\n"
    if runtime.major < 5:  # It cannot be held.
        wait_until(lambda: list(room.folder.glob("trace/**/channel0_0")), "the session has begun")
        room.sessions()
    tell(recorder, LINE, "done")
    recorder.finish()
    events = read_events(room.folder / "trace")
    assert_work(events)
    assert runtime.major < 5 or "RuntimeInformationStart" in dict(events)
    assert_tidy(room)


def test_attach_to_coreclr(room, runtime, ust0):
    need_tracepoints(runtime)
    app = room.app(*coreclr(runtime), env={**with_ust0(ust0), "COMPlus_EnableEventLog": "1"})
    recorder = room.recorder("-p", app.pid, "--engine", "lttng", "-o", "trace")
    tell(app, LINE, "done")
    app.kill()
    assert "The process has ended" in recorder.finish()
    assert_work(read_events(room.folder / "trace"), app.pid)


def test_choosing_events(room, newest_runtime, ust0):
    env = {**with_ust0(ust0), "DOTNET_EnableEventLog": "1"}
    app = room.app(*coreclr(newest_runtime), env=env)
    room.daemon()
    choices = {
        "keywords": ["--engine", "lttng", "--clrevents", "exception"],
        "names": ["--tracepoints", "GCStart_V2,DotNETRuntime:GCEnd*"],
        "source": ["--engine", "lttng", "--providers", "Tally-Events"],
    }
    recorders = [room.recorder("-p", app.pid, "-o", name, *args) for name, args in choices.items()]
    tell(app, f"{LINE} note 4", "done")
    for recorder in recorders:
        stop(recorder)

    assert {name[:9] for name, _ in read_events(room.folder / "keywords")} == {"Exception"}
    counts = Counter(name for name, _ in read_events(room.folder / "names"))
    assert counts == {"GCStart_V2": 7, "GCEnd_V1": 7}
    notes = [(f["EventSourceName"], f["EventName"]) for _, f in read_events(room.folder / "source")]
    assert [note for note in notes if note[1] != "EventSourceMessage"] == [
        ("Tally-Events", "Note")
    ] * 4


def test_the_daemon_and_session_of_another_are_left_alone(room, mono_app):
    daemon = room.daemon()
    room.run("lttng", "create", "theirs", "--output", room.folder / "theirs")
    room.run("lttng", "enable-event", "--userspace", "DotNETRuntime:ExceptionThrown_V1")
    room.run("lttng", "start")
    before = room.run("lttng", "list", "theirs").stdout
    app = start_mono(room, mono_app)

    for name, number in ("stopped", signal.SIGINT), ("killed", signal.SIGKILL):
        recorder = room.recorder("-p", app.pid, "-o", name)
        tell(app, LINE, "done")
        assert len(room.sessions()) == 2
        recorder.send_signal(number)
        recorder.wait()
        wait_until(lambda: "sf-guard" not in room.processes().values(), "the guard has ended")
        assert room.sessions() == ["theirs"]
        assert_work(read_events(room.folder / name))
    assert daemon.poll() is None
    assert room.run("lttng", "list", "theirs").stdout == before
    room.run("lttng", "destroy")  # Theirs is still the current session.
    assert sum("Tally" in f["ExceptionType"] for _, f in read_events(room.folder / "theirs")) == 22


def test_a_daemon_that_another_has_come_to_use_stays(room, mono_app):
    app = start_mono(room, mono_app)
    recorder = room.recorder("-p", app.pid, "-o", "trace")
    room.run("lttng", "--no-sessiond", "create", "theirs", "--no-output")
    tell(app, "throw 1", "done")
    assert "The session daemon stays" in stop(recorder)
    assert room.sessions() == ["theirs"]


def test_no_events_is_an_error(room, mono_app):
    app = start_mono(room, mono_app)
    args = "-p", app.pid, "-d", "100ms", "--clrevents", "exception", "-o", "trace"
    assert "fired none of those chosen" in room.sideflame("collect", *args, status=1).stderr
    assert not (room.folder / "trace").exists()


def test_lost_events_and_the_size_limit(room, mono_app):
    room.daemon()
    app = start_mono(room, mono_app)
    recorder = room.recorder("-p", app.pid, "-o", "lossy", "--buffersize", 1, "--strict")
    (consumer,) = (pid for pid, name in room.processes().items() if name == "lttng-consumerd")
    os.kill(consumer, signal.SIGSTOP)
    tell(app, "throw 30000", "done")
    os.kill(consumer, signal.SIGCONT)
    errors = stop(recorder, status=1)
    assert "events were lost, and --strict" in errors
    lost = int(errors.partition("warning: ")[2].split()[0].replace(",", ""))
    assert 30000 <= lost + len(read_events(room.folder / "lossy")) < 30200

    recorder = room.recorder("-p", app.pid, "-o", "limited", "--max-size", "2MB")
    app.stdin.write("throw 100000000\n")
    assert "reached --max-size" in recorder.finish()
    assert len(read_events(room.folder / "limited")) > 5000


def test_doctor_on_mono(room, mono_app):
    def cause(**env):
        app = room.app("mono", mono_app / "Tally.exe", env=env)
        found = room.finding(app.pid)
        errors = room.sideflame("collect", "-p", app.pid, status=1).stderr
        assert found["detail"] in errors and found["fix"] in errors
        return found

    found = cause()
    assert found["cause"] == "no-mono-module"
    assert found["docker"] == "-e MONO_ENV_OPTIONS=--profile=sideflame"
    assert cause(MONO_ENV_OPTIONS="--profile=sideflame")["cause"] == "mono-module-not-found"
    (room.folder / "liblttng-ust.so.1").write_text("broken")
    env = with_module(f"{room.folder}:{mono_app}")
    assert cause(**env)["cause"] == "no-lttng-ust"
    assert not list(room.folder.glob("*.ctf"))

    app = start_mono(room, mono_app)
    prefix = ["env", "PATH=/nonexistent", SIDEFLAME]
    assert "install lttng-tools" in room.run(*prefix, "collect", "-p", app.pid, status=1).stderr
    room.daemon()
    wait_until(lambda: room.finding(app.pid)["works"], "it has registered")
    os.kill(app.pid, signal.SIGSTOP)
    wait_until(lambda: room.finding(app.pid)["cause"] == "stopped", "it has stopped")
    assert is_running(app.pid)


def test_a_daemon_that_cannot_serve_us(room, mono_app):
    app = start_mono(room, mono_app)
    hide = f'mount -t tmpfs none {room.folder} && exec "$@"'
    hidden = room.daemon("unshare", "--mount", "sh", "-c", hide, "-")
    errors = room.sideflame("collect", "-p", app.pid, "-o", "trace", status=1).stderr
    assert f"cannot see {room.folder}/trace" in errors
    hidden.terminate()
    hidden.wait()

    room.daemon("unshare", "--pid", "--kill-child")
    assert room.finding(app.pid)["cause"] == "daemon-namespace"


def test_doctor_on_coreclr(room, runtime, ust0):
    def cause(**env):
        app = room.app(*coreclr(runtime), env=env)
        found = room.finding(app.pid)
        if found["cause"]:
            errors = room.sideflame("collect", "--engine", "lttng", "-p", app.pid, status=1).stderr
            assert found["detail"] in errors
        app.kill()
        return found["cause"]

    library = with_ust0(ust0)
    if not has_tracepoints(runtime):
        assert cause(**library, DOTNET_EnableEventLog="1") == "no-tracepoints"
        return
    assert cause(**library) == "event-log-disabled"
    assert cause(**library, COMPlus_EnableEventLog="1") is None
    newer = None if runtime.major >= 6 else "event-log-disabled"
    assert cause(**library, DOTNET_EnableEventLog="1") == newer
    assert cause(**library, COMPlus_EnableEventLog="1", COMPlus_LTTng="0") == "lttng-disabled"
    app = room.app(*coreclr(runtime), env={"COMPlus_EnableEventLog": "1"})
    with open(f"/proc/{app.pid}/maps") as maps:
        has_library = "liblttng-ust.so" in maps.read()  # A distribution's own build may.
    assert room.finding(app.pid)["cause"] == (None if has_library else "lttng-ust-mismatch")


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--format", "speedscope"], "writes ctf or perfcollect"),
        (["-o", "trace.nettrace"], "writes ctf or perfcollect"),
        (["-o", "-"], "is a folder"),
        (["--format", "perfcollect", "--engine", "eventpipe"], "needs the lttng engine"),
        (["--tracepoints", "--all"], "is no tracepoint"),
        (["--profile", "dotnet-sampled-thread-time"], "has no sampler"),
        (["--providers", 'A" || "B'], "cannot filter"),
    ],
)
def test_wrong_calls(args, message, tmp_path):
    done = run("collect", *args, "--", "mono", "none.exe", check=False, cwd=tmp_path)
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr
    assert not list(tmp_path.iterdir())


def test_a_folder_with_files_is_not_written_to(tmp_path):
    (tmp_path / "ust").mkdir()
    done = run("collect", "-o", tmp_path, "--", "mono", "none.exe", check=False)
    assert (done.returncode, "not an empty folder" in done.stderr) == (1, True)
    assert (tmp_path / "ust").exists()


def test_mono_as_an_argument_is_not_a_command(tmp_path):
    done = run("collect", "--", "true", "--channels", "mono", check=False, cwd=tmp_path)
    assert "before a .NET runtime" in done.stderr
