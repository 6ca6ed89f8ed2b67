"""collect as a drop-in for dotnet-trace, on real runtimes."""

import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import run, start
from live import (
    event_counts,
    info,
    is_running,
    shares,
    socket_of,
    spawn,
    stacks,
    tell,
    top,
    wait_for_providers,
    wait_for_samples,
    wait_until,
)

RUNTIME = "Microsoft-Windows-DotNETRuntime"
ORDER = ("Lab-Events", "Order")


def providers_in(trace):
    return {provider for provider, _ in event_counts(trace)}


def speedscope_shares(path):
    """Each frame's inclusive share of an evented speedscope file, whoever wrote it."""
    document = json.loads(path.read_text())
    names = [frame["name"] for frame in document["shared"]["frames"]]
    totals, whole = dict.fromkeys(names, 0.0), 0.0
    for profile in document["profiles"]:
        open_frames, last = [], 0.0
        for event in profile["events"]:
            elapsed, last = float(event["at"]) - last, float(event["at"])
            whole += elapsed if open_frames else 0
            for name in set(open_frames):
                totals[name] += elapsed
            if event["type"] == "O":
                open_frames.append(names[event["frame"]])
            else:
                open_frames.pop()
    return {name: 100 * total / whole for name, total in totals.items()}


def converted_by(dotnet_trace, trace):
    command = [
        dotnet_trace,
        "convert",
        trace,
        "--format",
        "speedscope",
        "-o",
        trace.parent / "peer",
    ]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=True)
    assert "broken" not in done.stdout and not done.stderr, done.stdout + done.stderr
    return speedscope_shares(trace.parent / "peer.speedscope.json")


def test_the_defaults_and_file_names_are_dotnet_traces(runtime, tmp_path):
    with start(runtime, "Lab", "split") as app:
        line = f"collect --process-id {app.pid} --format Speedscope --duration 00:00:00:02"
        done = run(*line.split(), cwd=tmp_path)
    trace, converted = sorted(tmp_path.iterdir())
    assert re.fullmatch(r"dotnet_\d{8}_\d{6}\.nettrace", trace.name)
    assert converted.name == trace.stem + ".speedscope.json"
    assert f"{RUNTIME}, keywords 0x100003801D, level 4" in done.stderr
    assert speedscope_shares(converted)["Lab.Split.Sleeper(object)"] > 85
    assert done.stdout == ""


def by_bare_name(shares):
    """Without modules and parameters. Of overloads, the one with the largest share stays."""
    return {
        name.rpartition("!")[2].partition("(")[0].replace("+", "."): share
        for name, share in sorted(shares.items(), key=lambda item: item[1])
    }


@pytest.mark.parametrize("ending", ["stopped", "target killed", "max size"])
def test_dotnet_trace_reads_our_recordings_as_we_do(runtime, dotnet_trace, ending, tmp_path):
    trace = tmp_path / "ours.nettrace"
    limit = ["--max-size", "1MB"] if ending == "max size" else []
    with (
        start(runtime, "Lab", "split") as app,
        spawn("collect", "-p", app.pid, "-o", trace, *limit) as recorder,
    ):
        if not limit:
            wait_for_samples(trace, 21 * 700)
            os.kill(*((recorder.pid, signal.SIGINT) if ending == "stopped" else (app.pid, 9)))
        recorder.finish()
    # Both weigh a sample by the time until the next. --raw has their spelling, but only counts.
    theirs = by_bare_name(converted_by(dotnet_trace, trace))
    ours = by_bare_name(shares(trace, "-e", "wall"))
    ours = {name: share for name, share in ours.items() if share > 2 and "PollGC" not in name}
    assert "Lab.Split.Seventy" in ours
    for name, share in ours.items():
        assert theirs[name] == pytest.approx(share, abs=2), name


def test_max_size_is_never_exceeded_and_the_names_are_there(runtime, tmp_path):
    trace = tmp_path / "small.nettrace"
    with start(runtime, "Lab", "split") as app:
        done = run("collect", "-p", app.pid, "-o", trace, "--max-size", "900kB")
    assert 700_000 < trace.stat().st_size <= 900_000 and "--max-size" in done.stderr
    assert not info(trace)["truncated"] and not info(trace)["lost_events"]
    assert shares(trace)["Lab.Split.Seventy()"] > 40


def test_a_known_number_of_events_with_provider_arguments(runtime, tmp_path):
    trace = tmp_path / "events.nettrace"
    providers = r"Lab-Events:FFFFFFFFFFFFFFFF:Verbose:echo=\"a;b=c,d\""
    with (
        start(runtime, "Lab", "events") as app,
        spawn("collect", "-p", app.pid, "-o", trace, "--providers", providers) as recorder,
    ):
        assert app.stdout.readline() == "echo a;b=c,d\n"
        wait_for_providers(app, trace)
        tell(app, "tea 1234", "done")
        recorder.send_signal(signal.SIGTERM)
        recorder.finish()
    assert event_counts(trace)[ORDER] == 1234 and info(trace)["samples"] == 0
    refusal = run("convert", trace, check=False)
    assert refusal.returncode == 1 and "without the sampler" in refusal.stderr


@pytest.mark.parametrize(
    ("options", "exceptions"),
    [
        (["--clrevents", "gc+Exception", "--clreventlevel", "informational"], 25),
        (["--clrevents", "exception", "--clreventlevel", "critical"], 0),
        (["--profile", "gc-verbose"], 25),
        (["--profile", "gc-collect,database"], 0),
        (["--profile", "cpu-sampling"], 25),
        (["--profile", "gc-verbose", "--providers", f"{RUNTIME}:1"], 0),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_the_runtimes_events_are_chosen(newest_runtime, options, exceptions, tmp_path):
    trace = tmp_path / "chosen.nettrace"
    with (
        start(newest_runtime, "Lab", "events") as app,
        spawn("collect", "-p", app.pid, "-o", trace, *options) as recorder,
    ):
        wait_for_providers(app, trace)
        tell(app, "throw 25", "done")
        recorder.send_signal(signal.SIGINT)
        recorder.finish()
    assert info(trace)["exceptions"] == exceptions
    assert (info(trace)["samples"] > 0) == ("cpu-sampling" in options)


@pytest.mark.parametrize("spelling", [["--rundown", "false"], ["--rundown:false"]], ids=" ".join)
def test_without_a_rundown_there_are_no_names(runtime, spelling, tmp_path):
    trace = tmp_path / "bare.nettrace"
    with start(runtime, "Lab", "split") as app:
        run("collect", "-p", app.pid, "-o", trace, "--duration", 1, *spelling)
    assert f"{RUNTIME}Rundown" not in providers_in(trace)
    assert "without a rundown" in run("report", trace, "-e", "wall").stderr


def test_lost_events_are_counted(runtime, tmp_path):
    trace, written = tmp_path / "lossy.nettrace", 300_000
    options = ["--providers", "Lab-Events", "--buffersize", 1, "--rundown", "false", "--strict"]
    with (
        start(runtime, "Lab", "events") as app,
        spawn("collect", "-p", app.pid, "-o", trace, *options) as recorder,
    ):
        wait_for_providers(app, trace)
        with recorder.frozen():
            tell(app, f"tea {written}", "done")
        recorder.send_signal(signal.SIGINT)
        assert "were lost" in recorder.finish(status=1)
    assert info(trace)["lost_events"] > 0
    assert event_counts(trace)[ORDER] + info(trace)["lost_events"] == pytest.approx(written, abs=5)


def stopping(provider, event=None, fields=None):
    names = ["provider-name", "event-name", "payload-filter"]
    pairs = zip(names, [provider, event, fields], strict=True)
    return [word for name, value in pairs if value for word in (f"--stopping-event-{name}", value)]


def test_only_the_matching_event_stops_the_recording(runtime, tmp_path):
    trace = tmp_path / "stopped.nettrace"
    rule = stopping("Lab-Events", "Order", "name:coffee,number:7,rush:True")
    with (
        start(runtime, "Lab", "events") as app,
        spawn(
            "collect", "-p", app.pid, "-o", trace, "--providers", "Lab-Events", *rule
        ) as recorder,
    ):
        wait_for_providers(app, trace)
        for sent, line in enumerate(["tea 7", "coffee 7", "tea 7"], 1):
            tell(app, line, "done")
            wait_until(lambda n=7 * sent: event_counts(trace)[ORDER] == n, "they have arrived")
        assert recorder.poll() is None
        tell(app, "coffee 8", "done")
        assert "stopping event" in recorder.finish()
    assert event_counts(trace)[ORDER] == 29 and not info(trace)["truncated"]


def test_a_runtime_event_stops_the_recording(runtime, tmp_path):
    trace = tmp_path / "stopped.nettrace"
    rule = stopping(RUNTIME, "Exception/Start", "ExceptionType:System.FormatException")
    with (
        start(runtime, "Lab", "events") as app,
        spawn("collect", "-p", app.pid, "-o", trace, *rule) as recorder,
    ):
        wait_for_providers(app, trace)
        tell(app, "throw 1", "done")
        assert "stopping event" in recorder.finish()
    assert info(trace)["exceptions"] == 1


def test_a_filter_on_a_missing_field_is_pointed_out(newest_runtime, tmp_path):
    trace = tmp_path / "stopped.nettrace"
    options = ["--providers", "Lab-Events", *stopping("Lab-Events", "Order", "colour:red")]
    with (
        start(newest_runtime, "Lab", "events") as app,
        spawn("collect", "-p", app.pid, "-o", trace, *options) as recorder,
    ):
        wait_for_providers(app, trace)
        tell(app, "tea 1", "done")
        wait_until(lambda: event_counts(trace)[ORDER], "it has arrived")
        recorder.send_signal(signal.SIGINT)
        assert recorder.finish().count("has no field 'colour'") == 1


def test_a_command_is_traced_from_its_first_instruction(runtime, tmp_path):
    trace, private = tmp_path / "launch.nettrace", tempfile.TemporaryDirectory()
    command = [runtime.dotnet, runtime.app("Lab"), "brief", 7]
    with private:
        env = {**os.environ, "TMPDIR": private.name}
        done = run("collect", "-o", trace, "--", *command, check=False, env=env)
        assert not list(Path(private.name).iterdir())
    assert (done.returncode, done.stdout) == (7, "")
    assert shares(trace)["Lab.Program.Startup()"] > 0
    if runtime.major < 5:
        assert "cannot be held at start-up" in done.stderr
    else:
        # This happens before any managed code runs.
        assert event_counts(trace)[RUNTIME, "AppDomainLoad"] == 1


def test_a_wrapper_script_and_its_second_process(newest_runtime, tmp_path):
    trace, app = (
        tmp_path / "wrapped.nettrace",
        f"{newest_runtime.dotnet} {newest_runtime.app('Lab')}",
    )
    script = f"{app} brief 0 & {app} brief 0; wait"
    done = run("collect", "-o", trace, "--show-child-io", "--", "sh", "-c", script)
    assert done.stdout == "ready\nready\n"
    assert shares(trace)["Lab.Program.Startup()"] > 0


def test_a_script_runs_on_after_its_dotnet_step(newest_runtime, tmp_path):
    app = f"{newest_runtime.dotnet} {newest_runtime.app('Lab')} brief 0"
    script = f"{app}; sleep 2; {app}; exit 5"
    options = ["-o", tmp_path / "t.nettrace", "--show-child-io"]
    done = run("collect", *options, "--", "sh", "-c", script, check=False)
    assert (done.returncode, done.stdout) == (5, "ready\nready\n")


def test_a_command_that_changes_its_user(newest_runtime):
    if os.geteuid() or not all(p.stat().st_mode & 1 for p in newest_runtime.dotnet.parents):
        pytest.skip("this takes root, and a runtime that other users can read")
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        app = shutil.copytree(newest_runtime.app("Lab").parent, Path(folder, "app"))
        app.chmod(0o755)
        become = ["setpriv", "--reuid", 1654, "--regid", 1654, "--clear-groups"]
        command = [*become, newest_runtime.dotnet, app / "Lab.dll", "brief", 0]
        done = run("profile", "-o", "-", "--format", "collapsed", "--", *command)
    assert "Lab.Program.Startup()" in done.stdout


def test_a_command_that_would_inherit_disabled_diagnostics(tmp_path):
    env = {**os.environ, "DOTNET_EnableDiagnostics": "0"}
    done = run("collect", "--", "touch", "ran", check=False, cwd=tmp_path, env=env)
    assert "DOTNET_EnableDiagnostics=0" in done.stderr and not list(tmp_path.iterdir())


def test_the_newer_spelling_of_a_setting_wins(newest_runtime, tmp_path):
    env = {**os.environ, "COMPlus_EnableDiagnostics": "0", "DOTNET_EnableDiagnostics": "1"}
    command = [newest_runtime.dotnet, newest_runtime.app("Lab"), "brief", 0]
    run("collect", "-o", tmp_path / "t.nettrace", "--", *command, env=env)
    assert info(tmp_path / "t.nettrace")["events"]


def test_a_command_ends_with_the_recording(newest_runtime, tmp_path):
    trace = tmp_path / "ended.nettrace"
    run(
        "collect",
        "-o",
        trace,
        "-d",
        2,
        "--",
        newest_runtime.dotnet,
        newest_runtime.app("Lab"),
        "split",
    )
    assert not is_running(info(trace)["pid"]) and info(trace)["cut_short"] is None


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        (["no-such-program"], "cannot run no-such-program: No such file"),
        (["sh", "-c", "exit 4"], "ended with status 4 before a .NET runtime"),
        (["sleep", "60"], "timed out while waiting for sleep"),
    ],
)
def test_a_command_that_is_not_dotnet(command, complaint, tmp_path):
    done = run("collect", "--timeout", 2, "--", *command, check=False, cwd=tmp_path)
    assert done.returncode == 1 and complaint in done.stderr
    assert not list(tmp_path.iterdir())


def test_connecting_to_a_diagnostic_port(runtime, tmp_path):
    trace = tmp_path / "port.nettrace"
    with start(runtime, "Lab", "split") as app:
        run("collect", "--diagnostic-port", f"{socket_of(app.pid)},connect", "-d", 2, "-o", trace)
        assert info(trace)["pid"] == app.pid
    assert "real CPU time" in top(trace)["estimate"]


@pytest.mark.parametrize("mode", ["suspend", "nosuspend"])
def test_listening_at_a_diagnostic_port(runtime, mode, tmp_path):
    if runtime.major < 5:
        pytest.skip("diagnostic ports came with .NET 5")
    trace = tmp_path / "port.nettrace"
    with tempfile.TemporaryDirectory() as short:
        port = Path(short, "port")
        with spawn("collect", "--diagnostic-port", port, "-o", trace) as recorder:
            wait_until(port.exists, "it listens")
            with start(runtime, "Lab", "split", env={"DOTNET_DiagnosticPorts": f"{port},{mode}"}):
                wait_for_samples(trace, 21 * 300)
                recorder.send_signal(signal.SIGINT)
                assert f"DOTNET_DiagnosticPorts={port}" in recorder.finish()
        assert not port.exists()
    assert info(trace)["cut_short"] is None and shares(trace)["Lab.Split.Seventy()"] > 20


def test_a_trace_through_a_pipe(newest_runtime, tmp_path):
    with start(newest_runtime, "Lab", "split") as app:
        done = run("collect", "-p", app.pid, "-d", 1, "-o", "-", text=False, cwd=tmp_path)
    assert not list(tmp_path.iterdir())
    assert b"Seventy" in run("report", "-", input=done.stdout, text=False).stdout


@pytest.mark.parametrize(
    ("options", "names"),
    [
        (["-o", "a.nettrace", "--format", "chromium"], {"a.nettrace", "a.chromium.json"}),
        (["-o", "a.json", "--format", "speedscope"], {"a.json", "a.speedscope.json"}),
        (
            ["-o", "a.speedscope.json", "--format", "speedscope"],
            {"a.nettrace", "a.speedscope.json"},
        ),
        (["-o", "a.svg"], {"a.nettrace", "a.svg"}),
        (["-o", "a"], {"a"}),
    ],
)
def test_the_trace_is_kept_beside_a_conversion(newest_runtime, options, names, tmp_path):
    with start(newest_runtime, "Lab", "split") as app:
        run("collect", "-p", app.pid, "-d", 0.5, *options, cwd=tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == names
    (trace,) = [path for path in tmp_path.iterdir() if path.read_bytes()[:8] == b"Nettrace"]
    assert stacks(trace, "-e", "wall")


def test_a_trace_that_the_user_did_not_name_is_not_replaced(newest_runtime, tmp_path):
    (tmp_path / "a.nettrace").write_text("precious")
    with start(newest_runtime, "Lab", "split") as app:
        done = run("collect", "-p", app.pid, "-d", 0.5, "-o", tmp_path / "a.svg")
    assert (tmp_path / "a.nettrace").read_text() == "precious" and "not kept" in done.stderr
    assert "Seventy" in (tmp_path / "a.svg").read_text()


def test_every_listed_profile_is_accepted():
    names = re.findall(r"^(\S+) ", run("list-profiles").stdout, re.MULTILINE)
    assert {"dotnet-common", "dotnet-sampled-thread-time", "cpu-sampling", "gc-collect"} < set(
        names
    )
    done = run("collect", "--profile", ",".join(names), "-p", 2**31 - 1, check=False)
    assert done.returncode == 1 and "no process" in done.stderr


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--profile", "thread-time"], "unknown profile 'thread-time'"),
        (["--providers", "A:zz"], "hexadecimal"),
        (["--providers", "A:1:loud"], "unknown event level 'loud'"),
        (["--providers", "A:1:4:x=1,a:1:4:y=2"], "arguments twice"),
        (["--clrevents", "gc+nothing"], "'nothing' is not a keyword"),
        (["--duration", "soon"], "--duration takes a duration"),
        (["--duration", "00:01"], "--duration takes a duration"),
        (["--buffersize", "0"], "above 0"),
        (["--max-size", "100"], "at least 100kB"),
        (["--engine", "magic"], "no engine 'magic'"),
        (["--show-child-io"], "needs -- COMMAND"),
        (["-p", "1", "--", "true"], "one target"),
        (["-p", "1", "-n", "app"], "not both"),
        (["--diagnostic-port", "x,sideways"], "PATH,connect"),
        (["--stopping-event-event-name", "X"], "needs --stopping-event-provider-name"),
        (stopping(RUNTIME, "GC/Begin"), "has no event 'GC/Begin'"),
        (stopping("A", "B", "nocolon"), "field:value"),
    ],
)
def test_a_wrong_call_says_what_is_wrong(options, complaint, tmp_path):
    done = run("collect", *options, check=False, cwd=tmp_path)
    assert done.returncode == 2 and complaint in done.stderr
    assert not list(tmp_path.iterdir())
