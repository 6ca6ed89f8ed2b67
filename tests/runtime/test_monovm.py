""".NET's own Mono, which is installed as libcoreclr.so.

No build of it for Linux can be had. The stand-in is CoreCLR with one export renamed to Mono's, so
it has the EventPipe library that the two share. It would take the agent, and would send any event.
"""

import json
import shutil
import signal
import zipfile
from pathlib import Path

import pytest

from harness import Runtime, run, start
from live import event_counts, info, spawn, stacks, tell, wait_for_providers
from sampling import PERF, sample

# Mono has no such mapping, by which CoreCLR is known too.
ENV = {"DOTNET_EnableWriteXorExecute": "0"}


@pytest.fixture(scope="module")
def monovm(newest_runtime, tmp_path_factory):
    stand_in = Runtime(newest_runtime.version, tmp_path_factory.mktemp("monovm"))
    for part in newest_runtime.root / "host", newest_runtime.framework():
        shutil.copytree(part, stand_in.root / part.relative_to(newest_runtime.root))
    shutil.copy(newest_runtime.dotnet, stand_in.root)
    library = stand_in.framework() / "libcoreclr.so"
    library.write_bytes(library.read_bytes().replace(b"GetCLRRuntimeHost", b"monovm_initialize", 1))
    yield lambda name, *args: start(stand_in, newest_runtime.app(name), *args, env=ENV)
    shutil.rmtree(stand_in.root)


def test_it_is_not_taken_for_coreclr(monovm, tmp_path):
    with monovm("Lab", "idle") as app:
        listed = json.loads(run("ps", "--json").stdout)
        assert "MonoVM" in next(str(p) for p in listed if p["pid"] == app.pid)
        profile = "profile", app.pid, "-d", "1s", "-o", tmp_path / "a.nettrace"
        for command in (
            (*profile, "--engine", "agent"),
            (*profile, "--async"),
            (*profile, "-e", "await"),
            (*profile, "-e", "nativemem"),
            ("heap", app.pid),
        ):
            done = run(*command, check=False)
            assert done.returncode != 0
            assert "MonoVM" in done.stderr, command
        assert "memfd:sideflame" not in Path(f"/proc/{app.pid}/maps").read_text()


def test_it_is_not_asked_for_gcs_and_they_are_not_recorded(monovm, tmp_path):
    trace = tmp_path / "a.nettrace"
    with monovm("Aot", "alloc") as app:
        said = run("collect", "-p", app.pid, "-d", "1s", "-o", trace).stderr
    assert "MonoVM has no events for GCs" in said
    assert info(trace)["runtime"].endswith(" MonoVM")
    assert not [name for _, name in event_counts(trace) if name.startswith(("GCStart", "GCEnd"))]
    assert "Program.Main" in str(stacks(trace, "-e", "wall"))


def test_perf_names_its_methods(monovm, perf_events, tmp_path):
    with monovm("Lab", "split") as app:
        sample(app.pid, tmp_path / "a.nettrace", 30, *PERF)
    assert "Seventy" in str(stacks(tmp_path / "a.nettrace"))
    assert info(tmp_path / "a.nettrace")["runtime"].endswith(" MonoVM")


def test_its_events_become_ctf(monovm, tmp_path):
    trace, folder = tmp_path / "a.nettrace", tmp_path / "a.ctf"
    options = "--clrevents", "exception", "-o", trace, "--format", "ctf"
    with monovm("Lab", "events") as app, spawn("collect", "-p", app.pid, *options) as recorder:
        wait_for_providers(app, trace)
        tell(app, "throw 7", "done")
        recorder.send_signal(signal.SIGINT)
        recorder.finish()
    assert run("events", folder, "-e", "ExceptionThrown_V1").stdout.count("planted") == 7


def test_perfcollects_zip_needs_no_lttng(monovm, perf_events, tmp_path):
    path = tmp_path / "a.trace.zip"
    with monovm("Lab", "split") as app:
        run("collect", "-p", app.pid, "-d", "2s", "-o", path)
    names = zipfile.ZipFile(path).namelist()
    assert {"a.trace/perf.data.txt", "a.trace/lttngTrace/metadata"} <= set(names)
    assert "Seventy" in str(stacks(path))
    assert "Seventy" in run("events", path, "-e", "Method*").stdout
    assert list(tmp_path.iterdir()) == [path]
