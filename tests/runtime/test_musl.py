"""Alpine's C library, which has neither call frame information nor frame pointers."""

import json
import signal
import subprocess

import pytest

import musl
import published
from harness import ROOT, run, start
from live import info, spawn, stacks, wait_until
from sampling import PERF, holds, is_whole, native, sample, share_of, with_frame

thorough = pytest.mark.thorough
LIBRARY_CALLS = {
    "sort": {"sprintf", "random"},
    "format": {"snprintf", "strtod"},
    "allocate": {"calloc", "free"},
    "match": {"regcomp", "regexec", "regfree"},
    "interrupt": {"raise"},
}


@pytest.fixture(scope="module")
def libc_calls(tmp_path_factory):
    program = tmp_path_factory.mktemp("musl") / "libc_calls"
    flags = ["-O2", "-fno-builtin", "-fno-optimize-sibling-calls", *musl.link_options()]
    source = ROOT / "tests/workloads/native/libc_calls.c"
    subprocess.run(["musl-gcc", *flags, source, "-o", program], check=True)
    return program


@pytest.fixture(scope="module", params=["10.0", pytest.param("8.0", marks=thorough)])
def alpine(request):
    return musl.runtime(request.param)


def assert_on_musl(app):
    with open(f"/proc/{app.pid}/maps") as file:
        maps = file.read()
    assert musl.LOADER in maps
    assert "/libc.so" not in maps


def assert_whole(found):
    damaged = {s: n for s, n in found.items() if not is_whole(s) or "[frames skipped]" in s}
    assert share_of(found, damaged.__contains__) < 1, "\n".join(map(";".join, damaged))


def assert_every_thread_is_whole(pid, *options):
    shown = run("stacks", pid, "--json", *options).stdout
    assert "[broken stack]" not in shown
    assert "[frames skipped]" not in shown
    return shown


def test_the_library_is_as_bare_as_alpines():
    library = musl.libraries() / musl.LOADER
    shown = subprocess.check_output(["readelf", "-SW", "-wfN", library], text=True)
    assert shown.count(" FDE ") < 10
    assert ".symtab" not in shown


def test_stacks_go_through_the_library(libc_calls, perf_events, tmp_path):
    trace = tmp_path / "a.nettrace"
    with native(libc_calls) as app:
        assert_on_musl(app)
        sample(app.pid, trace, 4000, *PERF, "-i", "4999hz")
        assert '"rest"' in assert_every_thread_is_whole(app.pid, *PERF)
    found = stacks(trace, "--raw")
    assert_whole(found)
    whole = [stack for stack in found if is_whole(stack)]
    assert all("work" in stack for stack in whole)
    assert len({stack[: stack.index("work")] for stack in whole}) == 2
    assert any(stack[0] == "_start" and holds(stack, "main", "work") for stack in whole)
    assert all("qsort" in str(stack) for stack in with_frame(trace, "compare", "--raw"))
    assert all(
        {"raise", "[signal]"} <= set(stack) for stack in with_frame(trace, "handle", "--raw")
    )
    for caller, callees in LIBRARY_CALLS.items():
        callers = with_frame(trace, caller, "--raw")
        assert all(holds(stack, "work", caller) for stack in callers if is_whole(stack))
        assert callees & {frame for stack in callers for frame in stack}
    # A function with no name is one frame, and not one for each of its instructions.
    assert len({frame for stack in found for frame in stack if "ld-musl" in frame}) < 100


@pytest.mark.parametrize("engine", ["perf", "agent", pytest.param("eventpipe", marks=thorough)])
def test_each_engine_reaches_managed_callers(request, alpine, engine, tmp_path):
    if engine == "perf":
        request.getfixturevalue("perf_events")
    trace = tmp_path / "a.nettrace"
    with start(alpine, "Lab", "native") as app:
        assert_on_musl(app)
        sample(app.pid, trace, 300, "--engine", engine, "-e", "wall")
        assert "Native.Blocked" in assert_every_thread_is_whole(app.pid, "--engine", engine)
    assert info(trace)["engine"] == engine
    found = stacks(trace, "-e", "wall", "--raw")
    assert_whole(found)
    sleeping = [stack for stack in found if "Native.Blocked" in "".join(stack)]
    assert sleeping
    assert engine == "eventpipe" or all("usleep" in stack for stack in sleeping)


def assert_every_verb_answers(pid, hot, tmp_path):
    """The process allocates in the method `hot`, and has a thread that reads its input."""
    assert str(pid) in run("doctor", pid).stdout
    assert hot in run("top", pid, "-d", "3s", "-i", "1ms", "--sort", "total").stdout
    assert "Read" in assert_every_thread_is_whole(pid)
    assert json.loads(run("heap", pid, "--json", "--max-pause", "30s").stdout)["objects"] > 10
    assert json.loads(run("stats", pid, "--json", "-c1").stdout)["heap_bytes"] > 0
    assert "problems" in json.loads(run("report", pid, "-d", "3s", "--json").stdout)
    with spawn("events", pid, "--clrevents", "gc", "--event", "GCStart*") as follower:
        assert "GCStart" in follower.stdout.readline()
    run("collect", "-p", pid, "-d", "2s", "-o", tmp_path / "collected.nettrace")
    assert "Program.Main" in str(stacks(tmp_path / "collected.nettrace", "-e", "wall"))
    run("profile", pid, "-e", "cpu,alloc,lock", "-d", "3s", "-o", tmp_path / "all.nettrace")
    assert_whole(stacks(tmp_path / "all.nettrace"))
    assert "System.Version" in str(stacks(tmp_path / "all.nettrace", "-e", "alloc"))
    folder = tmp_path / "watched"
    with spawn("watch", pid, "--dir", folder, "--period", "2s", "-i", "1ms") as watcher:
        wait_until(lambda: any(folder.rglob("*.pb.gz")), "a period is stored")
        watcher.send_signal(signal.SIGINT)
        watcher.finish()
    assert hot in str([stacks(path) for path in folder.rglob("*.pb.gz")])


@thorough
def test_every_verb_on_coreclr(alpine, perf_events, tmp_path):
    with start(alpine, "Aot", "alloc") as app:
        assert_on_musl(app)
        assert_every_verb_answers(app.pid, "Program.Allocate", tmp_path)


@thorough
def test_every_verb_on_nativeaot(newest_runtime, perf_events, tmp_path):
    program = musl.rehosted(published.aot(newest_runtime.version))
    with published.running("env", "LD_LIBRARY_PATH=.", program, "alloc", cwd=program.parent) as app:
        assert_on_musl(app)
        assert_every_verb_answers(app.pid, "Program.Allocate", tmp_path)
