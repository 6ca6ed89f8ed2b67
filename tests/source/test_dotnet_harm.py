"""A .NET process is spared what it cannot afford, and stops paying when sideflame stalls."""

import fcntl
import json
import os
import re
import shlex
import signal
import subprocess
from pathlib import Path

import pytest

from containers import STATIC, bind
from guests import assert_unharmed
from harness import run, start
from live import (
    EVENTPIPE,
    PATIENCE,
    info,
    open_sockets,
    shares,
    spawn,
    tell,
    wait_for_samples,
    wait_until,
)

MIB = 2**20


def verdict(pid, engine):
    found = json.loads(run("doctor", pid, "--engine", engine, "--json", check=False).stdout)
    return found["processes"][0]["engines"][0]


@pytest.mark.parametrize(
    ("squeeze", "cause", "figures"),
    [
        (lambda app: app.leave_memory(4 * MIB), "low-memory", r"needs [\d.]+ MB .* MB left"),
        (lambda app: app.leave_descriptors(2), "low-descriptors", r"needs \d+ more .* leaves 2"),
        (
            lambda app: app.control("update", "--pids-limit=1"),
            "low-threads",
            r"threads .* leaves 0",
        ),
    ],
    ids=["memory", "descriptors", "threads"],
)
def test_a_session_that_the_process_cannot_afford_is_refused(
    node, newest_runtime, tmp_path, squeeze, cause, figures
):
    app = node.app(newest_runtime, "idle").start()
    squeeze(app)
    done = run("collect", "-p", app.pid, "-d", 1, "-o", tmp_path / "a.nettrace", check=False)
    assert done.returncode == 1 and re.search(figures, done.stderr), done.stderr
    assert verdict(app.pid, "eventpipe")["cause"] == cause
    app.popen.stdin.close()
    assert app.popen.wait(PATIENCE) == 0


def test_perf_goes_on_without_the_session_that_names_methods(node, newest_runtime, perf_events):
    app = node.app(newest_runtime, "split").start()
    app.leave_memory(4 * MIB)
    done = run("profile", app.pid, "-d", 1, "-o", node.output / "a.nettrace")
    assert "no names but a perf map's, since EventPipe needs" in done.stderr
    assert info(node.output / "a.nettrace")["samples"] and app.popen.poll() is None


def test_a_session_ends_when_the_process_nears_its_memory_limit(node, newest_runtime, tmp_path):
    app = node.app(newest_runtime, "split").start()
    app.leave_memory(100 * MIB)
    trace, sockets = tmp_path / "a.nettrace", open_sockets(app.pid)
    with spawn("profile", *EVENTPIPE, app.pid, "-d", 0, "-o", trace) as recorder:
        wait_for_samples(trace, 500)
        app.leave_memory(3 * MIB)
        assert "memory limit, so the session was ended" in recorder.finish()
    wait_until(lambda: open_sockets(app.pid) <= sockets, "the sessions have ended")
    assert any("Seventy" in name for name in shares(trace)) and app.popen.poll() is None


def test_our_own_memory_counts_inside_the_container(node, newest_runtime):
    app = node.app(newest_runtime, "idle", tmp=None)
    app.mounts.append(bind(STATIC, "/sideflame"))
    app.start().leave_memory(16 * MIB)
    assert verdict(app.pid, "eventpipe")["works"]
    command = [*node.runc, "exec", app.id, "/sideflame", "collect", "-p", "1", "-o", "/tmp/a"]
    done = subprocess.run(command, capture_output=True, text=True, check=False, timeout=PATIENCE)
    assert done.returncode == 1 and "runs in the same cgroup" in done.stderr, done.stderr
    assert app.popen.poll() is None


@pytest.mark.parametrize("options", [EVENTPIPE, ("-e", "cpu,exception")], ids=["main", "companion"])
def test_a_suspended_recorder_does_not_keep_the_process_from_exiting(runtime, tmp_path, options):
    trace = tmp_path / "a.nettrace"
    with start(runtime, "Guest", "nulls") as app:
        sockets = open_sockets(app.pid)
        with spawn("profile", app.pid, *options, "-d", 0, "-o", trace) as recorder:
            wait_for_samples(trace, 20)
            recorder.send_signal(signal.SIGSTOP)
            # The agent, if it was used, listens on a socket of its own.
            left = sockets + (info(trace)["engine"] == "agent")
            wait_until(lambda: open_sockets(app.pid) <= left, "the sessions have ended")
            app.stdin.close()
            assert app.wait(PATIENCE) == 0
            recorder.send_signal(signal.SIGCONT)
            assert "sideflame was suspended" in recorder.finish()
    assert shares(trace)["Guest.Dereference()"] > 10


def test_names_resume_after_a_suspension(newest_runtime, tmp_path, perf_events):
    trace = tmp_path / "a.nettrace"
    with start(newest_runtime, "Lab", "late") as app:
        sockets = open_sockets(app.pid)
        with spawn("profile", app.pid, "-d", 0, "-o", trace) as recorder:
            wait_for_samples(trace, 5)
            recorder.send_signal(signal.SIGSTOP)
            wait_until(lambda: open_sockets(app.pid) <= sockets, "the sessions have ended")
            tell(app, "go", "after")
            recorder.send_signal(signal.SIGCONT)
            wait_until(lambda: shares(trace)["Lab.Late.After()"], "the new method is named")


def test_a_stalled_pipe_ends_the_session(newest_runtime):
    reading, writing = os.pipe()
    fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, 4096)
    with start(newest_runtime, "Guest", "nulls") as app:
        sockets = open_sockets(app.pid)
        words = "collect", "-p", app.pid, "--clrevents", "exception", "--timeout", "1h", "-o", "-"
        with spawn(*words, stdout=writing) as recorder, open(reading, "rb") as pipe:
            os.close(writing)
            assert pipe.read(8) == b"Nettrace"
            wait_until(lambda: open_sockets(app.pid) <= sockets, "the sessions have ended")
            assert_unharmed(app)
            pipe.read()
            assert "could not write its output" in recorder.finish()


@pytest.mark.parametrize("ending", ["finishes", "is killed"])
def test_a_runtime_that_a_descendant_starts_later_runs(newest_runtime, tmp_path, ending):
    lab = shlex.join([str(newest_runtime.dotnet), str(newest_runtime.app("Lab")), "brief", "0"])
    os.mkfifo(tmp_path / "go")
    later = f'echo "$DOTNET_DiagnosticPorts" >port; read x <go; {lab} >later; echo $? >status'
    rest = "" if ending == "finishes" else "; sleep 600"
    script = f"setsid -f sh -c {shlex.quote(later)} >/dev/null 2>&1; {lab}{rest}"
    trace = tmp_path / "a.nettrace"
    with spawn("collect", "-o", trace, "--", "sh", "-c", script, cwd=tmp_path) as recorder:
        if ending == "finishes":
            recorder.finish()
        else:
            wait_until(trace.exists, "the recording has begun")
    (tmp_path / "go").write_text("\n")
    status = tmp_path / "status"
    assert wait_until(lambda: status.exists() and status.read_text(), "it has run") == "0\n"
    port = Path((tmp_path / "port").read_text().partition(",")[0])
    if ending == "finishes":
        wait_until(lambda: not port.parent.exists(), "the port is removed")


@pytest.mark.parametrize(
    ("end", "said"),
    [
        (lambda app: app.stdin.close(), "it exited with status 0"),
        (lambda app: app.send_signal(signal.SIGUSR2), "it was ended by signal 12"),
    ],
    ids=["exit", "signal"],
)
def test_how_the_process_ended_is_told(newest_runtime, tmp_path, end, said):
    if "status 0" in said and tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < (6, 15):
        pytest.skip("only Linux 6.15 and later tell a status of 0")
    trace = tmp_path / "a.nettrace"
    with (
        start(newest_runtime, "Guest", "work") as app,
        spawn("profile", app.pid, "-d", 0, "-o", trace) as recorder,
    ):
        wait_for_samples(trace, 5)
        end(app)
        if "status 0" in said:
            app.wait(PATIENCE)
        assert f"The process has ended: {said}" in recorder.finish()
    assert "Process CPU" not in run("report", trace, "topN").stdout
