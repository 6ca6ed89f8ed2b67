"""-e nativemem and --leak on real runtimes, with known amounts of native memory."""

import shutil
import subprocess
from collections import Counter

import pytest

import jvm
from containers import NO_PERF_EVENTS
from guests import assert_unharmed, is_sampled, only_x86, record
from harness import ROOT, run, start
from live import event_counts, shares, spawn, stacks, tell, wait_until

pytestmark = only_x86

NATIVEMEM = "-e", "nativemem"
LEAKED, BLOCK = 3 * 30_000_000, 64 << 20
HEAP = "malloc", "calloc", "realloc", "aligned_alloc", "memalign", "valloc", "posix_memalign"


def compile_library(source, library, *options):
    options = "-D_GNU_SOURCE", "-shared", "-fPIC", "-fno-builtin", "-w", *options
    subprocess.run(["cc", *options, "-o", library, ROOT / "tests/workloads" / source], check=True)
    return str(library)


@pytest.fixture(params=["lazy", "now"])
def allocators(request, tmp_path):
    library = tmp_path / "allocators.so"
    return compile_library("NativeLeak/allocators.c", library, f"-Wl,-z,relro,-z,{request.param}")


def record_while(app, trace, commands, *options):
    with spawn("profile", app.pid, "-d", 0, "-o", trace, *options) as recorder:
        wait_until(trace.exists, "the recording has begun")
        for command in commands:
            tell(app, command, "done")
        recorder.terminate()
        recorder.finish()
        return trace


def bytes_under(trace, method, *options):
    """By the function that allocated them."""
    found = Counter()
    for stack, size in stacks(trace, *options).items():
        if method in stack:
            found[stack[-1]] += size
    return found


def assert_finds_the_leak(app, leak, borrow, folder):
    trace, shown = folder / "a.nettrace", folder / "a.collapsed"
    record_while(app, trace, ["mix"] * 3, *NATIVEMEM, "--leak", "-o", shown)
    assert not is_sampled(app.pid)
    leaked = shares(trace, "--leak")
    assert leaked[leak] > 90 and leaked.get(borrow, 0) < 5
    assert shown.read_text() == run("convert", trace, "--leak", "-o-", "--format=collapsed").stdout
    # These have about 250 and 1,200 samples of unequal weight: over five standard deviations.
    assert bytes_under(trace, leak, "--leak")["malloc"] == pytest.approx(LEAKED, rel=0.6)
    assert bytes_under(trace, borrow, *NATIVEMEM)["malloc"] == pytest.approx(9 * LEAKED, rel=0.25)
    assert event_counts(trace)["Sideflame", "NativeFree"] > 0


def test_a_leak_in_dotnet(runtime, tmp_path):
    with start(runtime, "NativeLeak") as app:
        assert_finds_the_leak(app, "NativeLeak.Leak()", "NativeLeak.Borrow()", tmp_path)


@pytest.mark.thorough
def test_a_leak_in_a_jvm(jdk, tmp_path):
    options = ["-XX:+UseSerialGC", "-Xmx64m", "-XX:TieredStopAtLevel=1"]
    with jvm.start(jdk, "NativeLeak", options=options) as app:
        assert_finds_the_leak(app, "NativeLeak.leak()", "NativeLeak.borrow()", tmp_path)


def test_every_allocator_of_a_library_that_is_loaded_late(newest_runtime, allocators, tmp_path):
    with start(newest_runtime, "NativeLeak", allocators) as app:
        commands = "await_hooks", "frees", "leaks"
        trace = record_while(app, tmp_path / "a.nettrace", commands, *NATIVEMEM)
    heap = dict.fromkeys(HEAP, BLOCK)
    assert bytes_under(trace, "leaks", "--leak") == {**heap, "mmap": BLOCK, "mremap": 2 * BLOCK}
    assert bytes_under(trace, "frees", *NATIVEMEM) == heap | {
        "malloc": 2 * BLOCK,
        "mmap": 2 * BLOCK,
    }
    assert not bytes_under(trace, "frees", "--leak")


def test_diff_compares_only_what_leaked(newest_runtime, allocators, tmp_path):
    with start(newest_runtime, "NativeLeak", allocators) as app:
        commands = "await_hooks", "frees", "leaks"
        traces = [record_while(app, tmp_path / f"{i}.nettrace", commands, *NATIVEMEM) for i in "ab"]
    everything, leaked = tmp_path / "all.svg", tmp_path / "leaked.svg"
    run("diff", *traces, *NATIVEMEM, "-o", everything)
    run("diff", *traces, "--leak", "-o", leaked)
    assert ">frees" in everything.read_text()
    assert ">leaks" in leaked.read_text() and ">frees" not in leaked.read_text()


def test_hooks_leave_when_sideflame_is_killed(newest_runtime, allocators, tmp_path):
    """Meanwhile one thread allocates flat out, and another loads and unloads a library."""
    env = {"RELOADED": shutil.copy(allocators, tmp_path / "reloaded.so")}
    with start(newest_runtime, "NativeLeak", allocators, env=env) as app:
        tell(app, "spin", "done")
        tell(app, "reloads", "done")
        for i in range(3):
            trace = tmp_path / f"{i}.nettrace"
            with spawn("profile", app.pid, *NATIVEMEM, "-d", 0, "-o", trace) as recorder:
                wait_until(trace.exists, "the recording has begun")
                tell(app, "save_malloc", "done")
                recorder.kill()
            wait_until(lambda: not is_sampled(app.pid), "the agent has stopped")
            tell(app, "call_saved", "done")
            tell(app, "assert_unhooked", "done")
        record(app.pid, tmp_path / "cpu.nettrace")


def test_a_filter_against_hooks_leaves_cpu_time_alone(newest_runtime, tmp_path):
    library = compile_library("NativeLeak/no_wake_op.c", tmp_path / "filter.so")
    with start(newest_runtime, "NativeLeak", env={"LD_PRELOAD": library}) as app:
        tell(app, "spin", "done")
        done = run("profile", app.pid, *NATIVEMEM, "-d", 1, "-o", tmp_path / "a.html", check=False)
        assert done.returncode == 1
        assert "forbids futex" in done.stderr and "-e page-faults" in done.stderr
        record(app.pid, tmp_path / "cpu.nettrace")


def test_what_cannot_load_the_agent_is_pointed_to_page_faults(tmp_path):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as app:
        done = run("profile", app.pid, *NATIVEMEM, "-o", tmp_path / "a.html", check=False)
    assert done.returncode == 1 and "-e page-faults" in done.stderr


def test_leak_is_refused_where_frees_are_unknown(newest_runtime, tmp_path):
    with start(newest_runtime, "NativeLeak") as app:
        trace = record_while(app, tmp_path / "a.nettrace", ["mix"], *NATIVEMEM)
    run("convert", trace, "-o", tmp_path / "a.pb.gz")
    assert shares(tmp_path / "a.pb.gz", *NATIVEMEM)["NativeLeak.Borrow()"] > 50
    for arguments, reason in [
        ([tmp_path / "a.pb.gz"], "does not tell what was freed"),
        ([trace, trace], "takes one recording"),
        ([trace, "-e", "alloc"], "is for -e nativemem"),
    ]:
        done = run("convert", *arguments, "--leak", "-o", tmp_path / "a.html", check=False)
        assert done.returncode and reason in done.stderr


def test_brief_threads_from_a_sidecar_with_no_privilege(node, newest_runtime):
    app = node.app(newest_runtime, "threads", name="Guest")
    app.linux["seccomp"] = NO_PERF_EVENTS
    node.sidecar(app.start(), "profile", *NATIVEMEM, "-d", 2, "-o", "a.nettrace").run()
    assert bytes_under(node.output / "a.nettrace", "Guest.Spawn()", *NATIVEMEM)
    assert_unharmed(app.popen)
