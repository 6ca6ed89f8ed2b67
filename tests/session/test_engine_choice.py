"""Which engine records what, when the user names none."""

import json

import jvm
from dotnet_apps import start
from harness import run
from live import info
from sampling import native

BRIEF = "-d", "300ms"


def engine_of(folder, verb, *args, name="a.nettrace"):
    """The engine that made the recording, which must have been the first that was tried."""
    trace = folder / name
    said = run(verb, *BRIEF, "-o", trace, *args, check=False).stderr
    assert "Using the" not in said and trace.exists(), said
    engine = "jfr" if trace.read_bytes().startswith(b"FLR") else info(trace)["engine"]
    trace.unlink()
    return engine


def refusal(folder, *args):
    done = run(*args, check=False, cwd=folder)
    assert done.returncode
    return done.stderr


def examined(pid):
    found = json.loads(run("doctor", "-p", pid, "--json", check=False).stdout)
    return [engine["name"] for engine in found["processes"][0]["engines"]]


def test_for_dotnet(perf_events, newest_runtime, tmp_path):
    with start(newest_runtime, "Lab", "split") as app:
        assert examined(app.pid) == ["perf", "agent", "eventpipe", "lttng"]
        assert engine_of(tmp_path, "profile", app.pid) == "perf"
        assert engine_of(tmp_path, "profile", app.pid, "-e", "cpu,alloc") == "perf"
        assert engine_of(tmp_path, "profile", app.pid, "-e", "alloc") == "eventpipe"
        assert engine_of(tmp_path, "collect", "-p", app.pid) == "eventpipe"
        assert engine_of(tmp_path, "profile", app.pid, "-e", "ctimer", "--no-agent") == "perf"
        assert engine_of(tmp_path, "profile", app.pid, "-e", "ctimer") == "agent"
        said = refusal(tmp_path, "profile", app.pid, "-o", "a.jfr")
        assert "no engine can profile -e cpu of a CoreCLR process into a .jfr file" in said
        assert "name the file .nettrace" in said
        for engine in "jfr", "lttng", "jcmd", "proc":
            said = refusal(tmp_path, "profile", app.pid, "--engine", engine)
            assert f"the {engine} engine cannot profile -e cpu of a CoreCLR process" in said


def test_for_a_jvm(perf_events, default_jdk, tmp_path):
    with jvm.start(default_jdk, "Guest", "split") as app:
        assert examined(app.pid) == ["perf", "agent", "jfr"]
        assert engine_of(tmp_path, "profile", app.pid) == "perf"
        assert engine_of(tmp_path, "profile", app.pid, name="a.jfr") == "jfr"
        assert engine_of(tmp_path, "collect", "-p", app.pid, name="recording") == "jfr"
        assert "The jcmd engine" in run("stacks", app.pid).stderr
        said = refusal(tmp_path, "profile", app.pid, "-e", "alloc", "-o", "a.nettrace")
        assert "no engine can profile -e alloc of a JVM process into a .nettrace file" in said
        assert "name the file .jfr" in said
        said = refusal(tmp_path, "profile", app.pid, "--engine", "eventpipe")
        assert "the eventpipe engine cannot" in said


def test_for_a_native_process(perf_events, tmp_path):
    with native("sh", "-c", "echo ready; while :; do :; done") as app:
        assert examined(app.pid) == ["perf", "eventpipe"]
        assert engine_of(tmp_path, "profile", app.pid) == "perf"
        assert engine_of(tmp_path, "profile", app.pid, "-e", "itimer") == "perf"
        said = refusal(tmp_path, "profile", app.pid, "-e", "alloc")
        assert "no engine can profile -e alloc of a native process" in said


def test_for_a_command(perf_events, newest_runtime, tmp_path):
    command = "--", newest_runtime.dotnet, newest_runtime.app("Lab"), "split"
    assert engine_of(tmp_path, "profile", *command) == "perf"
    assert engine_of(tmp_path, "profile", "-e", "ctimer", *command) == "perf"
    assert engine_of(tmp_path, "profile", "-e", "alloc", *command) == "eventpipe"
    assert engine_of(tmp_path, "collect", *command) == "eventpipe"
    # Only Flight Recorder writes such a file, so it is tried for any command.
    said = refusal(tmp_path, "profile", "-o", "a.jfr", "--", "true")
    assert "before a JVM could be recorded" in said
