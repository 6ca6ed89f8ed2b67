"""A secret in the environment, a property and an argument reaches no output unless asked for."""

import base64
import contextlib
import gzip
import io
import json
import os
import re
import shutil
import subprocess
import zipfile
import zlib

import pytest

import jvm
from harness import run, start
from live import info, shares, tell, wait_until
from lttng import WORK, need_tracepoints, read_events, variables, with_ust0
from published import aot, running

ARGUMENT, PROPERTY, VARIABLE = "hunter2argument", "hunter2property", "hunter2variable"
ENV = {"DB_PASSWORD": VARIABLE}
DRAWINGS = ["x.html", "x.svg", "x.pb.gz", "x.speedscope.json", "x.chromium.json", "x.collapsed"]
KEEP = "--with-arguments"


def unpacked(data):
    """The bytes, and all that is compressed inside them."""
    yield data
    if data.startswith(b"\x1f\x8b"):
        yield gzip.decompress(data)
    if data.startswith(b"PK"):
        archive = zipfile.ZipFile(io.BytesIO(data))
        yield from map(archive.read, archive.namelist())
    for packed in re.findall(rb'"([A-Za-z0-9+/]{16,}={0,2})"', data):
        for window in zlib.MAX_WBITS, -zlib.MAX_WBITS:
            with contextlib.suppress(ValueError, zlib.error):
                yield zlib.decompress(base64.b64decode(packed), window)


def secrets_in(*things):
    """Of files, folders and texts."""
    parts = []
    for thing in things:
        if isinstance(thing, str):
            parts.append(thing.encode())
        else:
            files = [p for p in thing.rglob("*") if p.is_file()] if thing.is_dir() else [thing]
            assert files
            parts += [part for path in files for part in unpacked(path.read_bytes())]
    return {
        secret
        for secret in (ARGUMENT, PROPERTY, VARIABLE)
        for encoding in ("utf-8", "utf-16-le")
        if any(secret.encode(encoding) in part for part in parts)
    }


def outputs(folder, *names):
    folder.mkdir()
    return [word for name in names for word in ("-o", folder / name)]


def everything_from(trace, folder, *options):
    """The folder of all files that can be made of a trace, and all that can be printed of it."""
    copy = f"copy{trace.suffix}"
    calls = [
        ["convert", trace, *outputs(folder, *DRAWINGS, "x.ctf", copy)],
        ["diff", trace, trace, "-o", folder / "diff.html"],
        *(
            [verb, trace, *form]
            for verb in ("events", "info", "report")
            for form in ([], ["--json"])
        ),
    ]
    printed = [run(*call, *options) for call in calls]
    return folder, *(done.stdout + done.stderr for done in printed)


def profile(app, engine, folder, *options, trace="x.nettrace"):
    words = outputs(folder, *DRAWINGS, trace)
    done = run("profile", app.pid, "--engine", engine, "-d", "1s", *words, *options)
    return folder, done.stdout + done.stderr


@pytest.mark.parametrize("engine", ["eventpipe", "perf", "agent"])
def test_a_dotnet_recording(runtime, engine, tmp_path, trace_event, request):
    if engine == "perf":
        request.getfixturevalue("perf_events")
    with start(runtime, "Lab", "split", f"--password={ARGUMENT}", env=ENV) as app:
        made = profile(app, engine, tmp_path / "plain", "-e", "cpu,alloc")
    assert not secrets_in(*made)
    trace = tmp_path / "plain/x.nettrace"
    assert re.fullmatch(r"\S+/dotnet \S+/Lab\.dll", info(trace)["command"])
    (theirs,) = trace_event([trace.read_bytes()])
    assert theirs["samples"] and not theirs["lost"]


def test_a_launched_command_and_followed_events(newest_runtime, tmp_path):
    command = "--", newest_runtime.dotnet, newest_runtime.app("Lab"), "brief", 0, ARGUMENT
    trace = tmp_path / "x.nettrace"
    run("collect", "-o", trace, *command)
    asked = "--providers", "Microsoft-DotNETCore-EventPipe,Microsoft-Windows-DotNETRuntime:1"
    followed = run("events", *asked, *command).stdout
    assert "ProcessInfo" in followed and not secrets_in(trace, followed)
    assert secrets_in(run("events", KEEP, *asked, *command).stdout) == {ARGUMENT}


def test_the_list_of_processes_in_an_error(newest_runtime, tmp_path):
    # A name of their own keeps any other process out of the choice.
    dll = tmp_path / f"Twin{os.getpid()}.dll"
    for end in ".dll", ".runtimeconfig.json":
        shutil.copy(newest_runtime.app("Lab").with_suffix(end), dll.with_suffix(end))
    with start(newest_runtime, dll, "idle", ARGUMENT), start(newest_runtime, dll, "idle", ARGUMENT):
        errors = run("profile", "-n", dll.stem, cwd=tmp_path, check=False).stderr
    assert "2 processes match" in errors and not secrets_in(errors)


def test_a_native_command(perf_events, tmp_path):
    command = "--", "sh", "-c", "i=0; while [ $i -lt 200000 ]; do i=$((i+1)); done", ARGUMENT
    run("profile", *outputs(tmp_path / "plain", "x.html", "x.nettrace"), *command)
    run("profile", KEEP, *outputs(tmp_path / "kept", "x.nettrace"), *command)
    assert not secrets_in(tmp_path / "plain") and secrets_in(tmp_path / "kept")


def test_a_nettrace_file_that_has_arguments(newest_runtime, tmp_path, trace_event):
    with start(newest_runtime, "Lab", "split", ARGUMENT) as app:
        profile(app, "eventpipe", tmp_path / "kept", KEEP)
        assert not secrets_in(run("doctor", app.pid, "--json", check=False).stdout)
    trace = tmp_path / "kept/x.nettrace"
    for name in "x.nettrace", "x.html", "x.svg", "x.pb.gz":
        assert secrets_in(tmp_path / "kept" / name) == {ARGUMENT}, name
    assert not secrets_in(*everything_from(trace, tmp_path / "plain"))
    before, after = trace_event([p.read_bytes() for p in (trace, tmp_path / "plain/copy.nettrace")])
    assert before == after
    run("convert", tmp_path / "kept/x.pb.gz", *outputs(tmp_path / "from-pprof", *DRAWINGS))
    assert not secrets_in(tmp_path / "from-pprof")

    # A file may be cut anywhere, also inside an event that has them.
    data, cut = trace.read_bytes(), tmp_path / "cut.nettrace"
    for match in re.finditer(ARGUMENT.encode("utf-16-le"), data):
        cut.write_bytes(data[: match.end()])
        done = run("convert", cut, "--format", "nettrace", "-o", "-", text=False)
        assert match[0] not in done.stdout


@contextlib.contextmanager
def java(jdk):
    options = ["-Xint", f"-Ddb.password=two {PROPERTY}", f"-XX:OnError=echo {PROPERTY}"]
    with jvm.start(jdk, "Errand", ARGUMENT, options=options, env=ENV) as app:
        yield app


@pytest.mark.parametrize("engine", ["perf", "agent", "jfr"])
def test_a_jvms_recording(jdk, engine, tmp_path, request):
    if engine == "perf":
        request.getfixturevalue("perf_events")
    trace = "x.jfr" if engine == "jfr" else "x.nettrace"
    with java(jdk) as app:
        app.stdin.write("First 60000\n")
        made = profile(app, engine, tmp_path / "plain", trace=trace)
    assert not secrets_in(*made)
    assert info(tmp_path / "plain" / trace)["command"].endswith("Errand")


def test_a_jfr_file_of_the_jvms_own(jdk, tmp_path):
    trace = tmp_path / "theirs.jfr"
    with java(jdk) as app:
        jcmd = jdk.tool("jcmd"), str(app.pid)
        subprocess.run([*jcmd, "JFR.start", "name=x", "settings=profile"], check=True)
        tell(app, "First 500", "done")
        subprocess.run([*jcmd, "JFR.stop", "name=x", f"filename={trace}"], check=True)
    everything = {ARGUMENT, PROPERTY, VARIABLE}
    assert secrets_in(trace) == secrets_in(run("events", trace, KEEP).stdout) == everything
    assert not secrets_in(*everything_from(trace, tmp_path / "plain"))
    copy = tmp_path / "plain/copy.jfr"
    assert shares(copy) == shares(trace)
    printed = [jdk.tool("jfr"), "print", "--json", "--events", "JVMInformation", copy]
    events = json.loads(subprocess.check_output(printed))["recording"]["events"]
    assert {event["values"]["javaArguments"] for event in events} == {"Errand"}


def test_perf_script_with_its_header(tmp_path):
    text = tmp_path / "perf.txt"
    text.write_text(
        f"# ========\n# cmdline : /usr/bin/perf record -g shop {ARGUMENT}\n# ========\n#\n"
        + "shop 7 1.000000: 1000000 cpu-clock:\n\t401000 main+0x1 (/bin/shop)\n\n"
    )
    run("convert", text, *outputs(tmp_path / "plain", *DRAWINGS))
    assert not secrets_in(tmp_path / "plain", run("info", text).stdout, run("events", text).stdout)


def test_mono_under_lttng(room, mono_app):
    command = "--", "mono", mono_app / "Tally.exe", *WORK, "exit", 0, ARGUMENT
    room.sideflame("collect", "-o", "x.trace.zip", *command, env=ENV)
    assert not secrets_in(room.folder / "x.trace.zip")


def test_coreclr_under_lttng(room, runtime, ust0):
    need_tracepoints(runtime)
    command = "env", *variables({**with_ust0(ust0), **ENV}), runtime.dotnet, runtime.app("Lab")
    recorder = room.recorder(
        "--engine", "lttng", "-o", "trace", "--", *command, "dynamic", ARGUMENT
    )
    wait_until(
        lambda: "Method" in run("events", room.folder / "trace", check=False).stdout, "events"
    )
    recorder.terminate()
    recorder.finish()
    assert runtime.major < 5 or "RuntimeInformationStart" in dict(
        read_events(room.folder / "trace")
    )
    assert not secrets_in(room.folder / "trace")


@pytest.mark.thorough
def test_native_aot(newest_runtime, tmp_path):
    with running(aot(newest_runtime.version), "split", ARGUMENT * 20) as app:
        made = profile(app, "eventpipe", tmp_path / "plain")
    assert not secrets_in(*made)
    assert info(tmp_path / "plain/x.nettrace")["command"].endswith("/Aot")
