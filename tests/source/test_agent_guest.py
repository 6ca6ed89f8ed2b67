"""The agent is a guest: whatever its host or its collector does, the host comes to no harm."""

import os
import random
import signal
import socket
import stat
import subprocess
import time
from pathlib import Path

import pytest

import jvm
from guests import (
    AGENT,
    FAST,
    IMAGE,
    ask,
    assert_unharmed,
    copies_in,
    is_sampled,
    native_host,
    only_x86,
    profiling,
    record,
    refusal,
    status_of,
)
from harness import ROOT, start
from live import info, info_so_far, shares, spawn, stacks, wait_for_samples, wait_until

pytestmark = only_x86


@pytest.fixture
def trace(tmp_path):
    return tmp_path / "a.nettrace"


@pytest.fixture
def host(tmp_path):
    with native_host("cc", tmp_path) as app:
        yield app


def go_on(trace, samples=20):
    wait_for_samples(trace, info_so_far(trace)["samples"] + samples)


def test_it_needs_no_library_and_no_symbol_version():
    listing = subprocess.check_output(["readelf", "-W", "-d", "--dyn-syms", IMAGE], text=True)
    wanted = {line.split()[-1] for line in listing.splitlines() if "GLOBAL DEFAULT  UND" in line}
    assert "NODELETE" in listing and not any(w in listing for w in ("NEEDED", "VERNEED", "@"))
    wanted -= {"open", "read", "close"}
    assert wanted and all(name.startswith(("pthread_", "sig")) for name in wanted)


@pytest.mark.parametrize("compiler", ["cc", "musl-gcc"])
def test_a_native_sleep_is_never_cut_short(compiler, tmp_path):
    with native_host(compiler, tmp_path) as app:
        for event in "ctimer", "itimer", "wall":
            record(app.pid, tmp_path / f"{event}.nettrace", "-e", event, samples=100)
        assert_unharmed(app)
    assert shares(tmp_path / "itimer.nettrace")["burn"] > 80
    assert shares(tmp_path / "wall.nettrace", "-e", "wall")["clock_nanosleep"] > 2


def test_new_threads_are_found_and_no_sleeper_is_woken(runtime, trace):
    """Starting a thread blocks signals, and a process-wide timer would then pick a sleeper."""
    with start(runtime, "Guest", "threads") as app:
        record(app.pid, trace, "-e", "itimer", samples=100)
        assert_unharmed(app)
    found = shares(trace)
    assert found["Guest.Job()"] > 0.2 * (100 - found["[not sampled]"])


def test_a_thread_that_replaces_another_in_a_steady_process(host, trace):
    ask(host, "next job")
    with profiling(host.pid, trace):
        time.sleep(3)  # until the threads are only counted
        ask(host, "next job")
        wait_until(lambda: any("even job" in s[0] for s in stacks(trace, "-t")), "it is sampled")


def test_null_references_while_sampled(runtime, trace):
    """With large signal frames, a sample used to overflow the stack on which .NET handles them."""
    with start(runtime, "Guest", "nulls") as app:
        record(app.pid, trace, "-i", "1ms", samples=400)
        assert_unharmed(app)


def test_an_exec_ends_the_recording_and_not_the_process(runtime, trace):
    with start(runtime, "Guest", "work") as app, profiling(app.pid, trace) as recorder:
        app.stdin.write("exec\n")
        assert app.stdout.readline() == "unharmed\n"
        assert "runs another program" in recorder.finish()
        assert not is_sampled(app.pid)
    assert shares(trace)["Guest.Work()"] > 20


def test_fork_and_exit(host, trace):
    with profiling(host.pid, trace) as recorder:
        assert ask(host, "fork")[1] == 0 and host.socket.exists()
        go_on(trace)
        ask(host, "exit")
        assert "The process has ended" in recorder.finish()
    assert host.wait() == 7 and not host.socket.exists() and not info(trace)["truncated"]


def test_a_library_that_replaces_another_in_place(host, trace, tmp_path):
    """No stack leaves the known mappings, so only the page faults tell of it."""
    names = "plugin_one", "plugin_two"
    for name in names:
        options = ["-shared", "-fPIC", "-O1", f"-DNAME={name}", "-o", tmp_path / f"{name}.so"]
        subprocess.run(["cc", *options, ROOT / "tests/workloads/Host/plugin.c"], check=True)
    with profiling(host.pid, trace) as recorder:
        for name in names:
            assert ask(host, f"plugin ./{name}.so")[1] == 0
        recorder.terminate()
        recorder.finish()
    one, two = (shares(trace)[name] for name in names)
    assert one > 3 and two > one / 3


def test_another_profilers_handler_stays(host, trace, tmp_path):
    ask(host, "take SIGPROF")
    with profiling(host.pid, trace) as recorder:
        assert ask(host, "check SIGPROF")[1] == 0
        ask(host, "take SIGURG")
        assert "took the agent's signal" in recorder.finish()
    assert "will not displace" in refusal(host.pid, "signal-taken", tmp_path)
    assert int(status_of(host.pid, "SigCgt"), 16) >> (signal.SIGURG - 1) & 1


@pytest.mark.parametrize("deed", ["reset SIGURG", "reuse descriptors"])
def test_a_host_that_pulls_the_rug(host, trace, deed):
    with profiling(host.pid, trace) as recorder:
        ask(host, deed)
        recorder.finish()
    trace.unlink()
    record(host.pid, trace)
    if deed == "reuse descriptors":
        ask(host, "check descriptors")
    assert_unharmed(host)


def test_one_collector_at_a_time_and_only_its_own_user(host, trace, tmp_path):
    assert stat.S_IMODE(host.socket.stat().st_mode) == 0o600
    with profiling(host.pid, trace):
        assert "another sideflame" in refusal(host.pid, "agent-busy", tmp_path)
        go_on(trace)
    if os.geteuid():
        return
    host.socket.chmod(0o666)
    path = os.open(host.socket, os.O_PATH)
    with socket.socket(socket.AF_UNIX) as stranger:
        os.seteuid(65534)
        try:
            stranger.connect(f"/proc/self/fd/{path}")
        finally:
            os.seteuid(0)
            os.close(path)
        assert stranger.recv(100) == b""


def test_a_deleted_socket_comes_back(host, trace):
    host.socket.unlink()
    assert "Loaded" not in record(host.pid, trace)


def footprint(pid):
    """Runtimes start and end threads of their own; ours have our name."""
    tasks = Path(f"/proc/{pid}/task")
    names = [(task / "comm").read_text() for task in tasks.iterdir()]
    return {
        "ours": names.count("sideflame\n"),
        "threads": len(names),
        "descriptors": len(os.listdir(f"/proc/{pid}/fd")),
        "KiB": int(status_of(pid, "RssAnon")) + int(status_of(pid, "RssShmem")),
    }


def settled_footprint(pid, limit=None):
    def look():
        try:
            found = footprint(pid)
        except OSError:
            return None
        print(found)
        is_back = not limit or all(found[key] <= limit[key] for key in ("threads", "descriptors"))
        return is_back and not is_sampled(pid) and found

    return wait_until(look, "nothing is left in the process")


def attach_again_and_again(app, request, trace):
    cycles = 200 if request.config.getoption("runtimes") == "all" else 6
    dice = random.Random(8)
    for _ in range(2):
        record(app.pid, trace)
        trace.unlink()
    before = settled_footprint(app.pid)
    for _ in range(cycles):
        event = dice.choice(["cpu", "itimer", "wall"])
        with spawn("profile", app.pid, *AGENT, *FAST, "-e", event, "-o", trace) as recorder:
            if dice.random() < 0.7:
                wait_until(lambda: trace.exists() or recorder.poll(), "it records")
            time.sleep(dice.uniform(0, 0.2))
            assert recorder.poll() is None, recorder.finish()
            recorder.send_signal(dice.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGINT]))
            recorder.wait()
        wait_until(lambda: not is_sampled(app.pid), "the agent has stopped")
        trace.unlink(missing_ok=True)
    assert "Loaded" not in record(app.pid, trace)
    after = settled_footprint(app.pid, before)
    assert_unharmed(app)
    assert after["ours"] == len(copies_in(app.pid)) == 1
    assert after["KiB"] < before["KiB"] + 8192


def test_dotnet_outlives_many_collectors(runtime, request, trace):
    # Now and then the GC moves its youngest generation to a fresh region, and keeps the old one.
    # At 256 KiB (in hex) that does not pass for a leak.
    with start(runtime, "Guest", "work", env={"DOTNET_GCgen0size": "40000"}) as app:
        attach_again_and_again(app, request, trace)


def test_a_jvm_outlives_many_collectors(jdk, request, trace):
    options = ["-XX:+UseSerialGC", "-Xmx64m"]
    with jvm.start(jdk, "Guest", "split", options=options) as app:
        attach_again_and_again(app, request, trace)
