"""Whatever happens to us or to the target, it is unharmed and the data so far can be read."""

import contextlib
import os
import pty
import resource
import select
import signal
import socket
import struct
import subprocess
import tempfile
import threading
from pathlib import Path

import pytest

from harness import run, start
from live import (
    PATIENCE,
    children_of,
    info,
    ipc_message,
    is_running,
    open_sockets,
    shares,
    spawn,
    tell,
    wait_for_samples,
    wait_until,
)

QUIET = ["--providers", "Nobody-Home"]


def assert_sessions_end(app, before):
    wait_until(lambda: open_sockets(app.pid) == before, "the sessions have ended")
    assert app.poll() is None


@pytest.mark.parametrize("options", [[], QUIET], ids=["busy", "quiet"])
def test_sessions_end_when_we_are_killed(runtime, options, tmp_path):
    trace = tmp_path / "killed.nettrace"
    with start(runtime, "Lab", "events") as app:
        before = open_sockets(app.pid)
        command = ["collect", "-p", app.pid, "-o", trace, *options]
        with spawn(*command, start_new_session=True) as recorder:
            wait_until(lambda: trace.exists() and info(trace)["methods"], "names have come")
            assert open_sockets(app.pid) > before
            (guard,) = children_of(recorder.pid)
            os.killpg(recorder.pid, signal.SIGKILL)
        assert_sessions_end(app, before)
        wait_until(lambda: not is_running(guard), "the guard has gone")
        tell(app, "tea 1", "done")


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT, None], ids=str)
def test_a_session_that_begins_after_we_have_gone_is_stopped(runtime, ending, tmp_path):
    """.NET Core 3.1 crashes if nobody holds the stream. Without a signal, we time out."""
    trace = tmp_path / "late.nettrace"
    with (
        tempfile.TemporaryDirectory() as private,
        start(runtime, "Lab", "idle", env={"TMPDIR": private}) as app,
        contextlib.ExitStack() as stack,
    ):
        before = open_sockets(app.pid)
        (path,) = Path(private).glob("dotnet-diagnostic-*")
        silent = []

        def hold_up():
            """A runtime serves its clients in turn, and waits for one that says nothing."""
            silent.append(stack.enter_context(socket.socket(socket.AF_UNIX)))
            silent[-1].connect(str(path))

        def let_only_the_greeting_through():
            hold_up()
            guards = children_of(recorder.pid)
            if not guards:
                silent.pop(0).close()
            return guards

        hold_up()
        with spawn("collect", "-p", app.pid, "-o", trace, "--timeout", 3, *QUIET) as recorder:
            (guard,) = wait_until(let_only_the_greeting_through, "it has been greeted")
            with contextlib.suppress(subprocess.TimeoutExpired):
                recorder.wait(0.3)
            if ending:
                recorder.send_signal(ending)
            assert recorder.wait(PATIENCE) != 0
        stack.close()
        wait_until(lambda: not is_running(guard), "the guard has gone")
        assert_sessions_end(app, before)
        run("collect", "-p", app.pid, "-o", trace, "-d", 0.1, *QUIET)
        assert_sessions_end(app, before)


def test_the_next_recording_ends_quiet_sessions_that_lost_their_guard_too(runtime, tmp_path):
    """A runtime tells every session when one stops, and so finds those that nobody reads."""
    trace = tmp_path / "killed.nettrace"
    with start(runtime, "Lab", "idle") as app:
        before = open_sockets(app.pid)
        with spawn("collect", "-p", app.pid, "-o", trace, *QUIET) as recorder:
            wait_until(lambda: trace.exists() and info(trace)["methods"], "names have come")
            os.kill(children_of(recorder.pid)[0], signal.SIGKILL)
        run("collect", "-p", app.pid, "-o", trace, "-d", 0.1, *QUIET)
        assert_sessions_end(app, before)


def test_a_recording_that_is_killed_has_its_names(runtime, tmp_path):
    trace = tmp_path / "killed.nettrace"
    with start(runtime, "Lab", "split") as app, spawn("collect", "-p", app.pid, "-o", trace):
        wait_for_samples(trace, 21 * 500)
    assert info(trace)["truncated"] and info(trace)["command"].endswith("Lab.dll")
    assert shares(trace)["Lab.Split.Seventy()"] > 40


def test_a_launched_command_and_its_port_go_when_we_are_killed(newest_runtime, tmp_path):
    trace = tmp_path / "killed.nettrace"
    command = [newest_runtime.dotnet, newest_runtime.app("Lab"), "split"]
    with tempfile.TemporaryDirectory() as private:
        with spawn("collect", "-o", trace, "--", *command, env={**os.environ, "TMPDIR": private}):
            wait_for_samples(trace, 100)
        wait_until(lambda: not is_running(info(trace)["pid"]), "the command has ended")
        wait_until(lambda: not list(Path(private).glob("sideflame-*")), "the port has gone")


def test_a_second_interrupt_leaves_a_usable_file(runtime, tmp_path):
    trace = tmp_path / "impatient.nettrace"
    with start(runtime, "Lab", "split") as app:
        before = open_sockets(app.pid)
        with spawn("collect", "-p", app.pid, "-o", trace, "--timeout", 600) as recorder:
            wait_for_samples(trace, 21 * 500)
            app.send_signal(signal.SIGSTOP)  # so that the rundown cannot finish first

            def interrupt():
                recorder.send_signal(signal.SIGINT)
                return recorder.poll() is not None

            wait_until(interrupt, "it gives up the rundown")
            assert "rundown was interrupted" in recorder.finish()
        app.send_signal(signal.SIGCONT)
        assert_sessions_end(app, before)
    assert not info(trace)["truncated"] and shares(trace)["Lab.Split.Seventy()"] > 40


def test_a_target_that_freezes_stalls_a_named_step(newest_runtime, tmp_path):
    trace = tmp_path / "frozen.nettrace"
    with start(newest_runtime, "Lab", "split") as app:
        before = open_sockets(app.pid)
        with spawn("collect", "-p", app.pid, "-o", trace, "--timeout", 3) as recorder:
            wait_for_samples(trace, 21 * 300)
            app.send_signal(signal.SIGSTOP)
            recorder.send_signal(signal.SIGINT)
            assert "timed out while stopping the session" in recorder.finish()
        assert shares(trace)["Lab.Split.Seventy()"] > 40

        kept = trace.read_bytes()
        done = run("collect", "-p", app.pid, "-o", trace, "--timeout", 1, check=False)
        assert done.returncode == 1 and "timed out while asking for process" in done.stderr
        assert f"kill -CONT {app.pid}" in done.stderr and trace.read_bytes() == kept
        app.send_signal(signal.SIGCONT)
        assert_sessions_end(app, before)


@pytest.mark.parametrize("verb", ["collect", "profile"])
def test_an_unwritable_path_fails_before_recording(newest_runtime, verb, tmp_path):
    path, marker = tmp_path / "missing" / "out.nettrace", tmp_path / "launched"
    with start(newest_runtime, "Lab", "idle") as app:
        done = run(verb, "-p", app.pid, "-o", path, check=False)
    assert done.returncode == 1 and done.stderr.startswith(f"sideflame: cannot write {path}")
    assert run(verb, "-o", path, "--", "touch", marker, check=False).returncode == 1
    assert not marker.exists()


def test_a_full_disk_ends_the_recording_and_keeps_what_fits(newest_runtime, tmp_path):
    trace = tmp_path / "full.nettrace"

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (800_000, 800_000))

    with start(newest_runtime, "Lab", "split") as app:
        before = open_sockets(app.pid)
        done = run("collect", "-p", app.pid, "-o", trace, check=False, preexec_fn=limit_files)
        assert_sessions_end(app, before)
    assert done.returncode == 1 and f"cannot write {trace}" in done.stderr
    assert shares(trace)["Lab.Split.Seventy()"] > 30


def test_a_closed_pipe_ends_the_recording(newest_runtime):
    reading, writing = os.pipe()
    with start(newest_runtime, "Lab", "split") as app:
        before = open_sockets(app.pid)
        with spawn("collect", "-p", app.pid, "-o", "-", stdout=writing) as recorder:
            os.close(writing)
            assert os.read(reading, 8) == b"Nettrace"
            os.close(reading)
            assert "Broken pipe" in recorder.finish(status=1)
        assert_sessions_end(app, before)


def test_a_pipe_that_nobody_reads_does_not_hold_the_session(newest_runtime):
    reading, writing = os.pipe()
    with start(newest_runtime, "Lab", "split") as app:
        before = open_sockets(app.pid)
        done = run("collect", app.pid, "-o", "-", "--timeout", 3, stdout=writing, check=False)
        assert done.returncode == 1 and "stopped reading" in done.stderr
        assert_sessions_end(app, before)
    os.close(reading)
    os.close(writing)


def test_names_reach_the_file_of_a_quiet_session_as_they_come(newest_runtime, tmp_path):
    trace = tmp_path / "quiet.nettrace"
    with (
        start(newest_runtime, "Lab", "dynamic") as app,
        spawn("collect", "-p", app.pid, "-o", trace, *QUIET),
    ):
        first = wait_until(lambda: trace.exists() and info(trace)["methods"], "names have come")
        wait_until(lambda: info(trace)["methods"] > first + 50, "more have come")


def test_two_recorders_at_once(runtime, tmp_path):
    first, second = tmp_path / "first.nettrace", tmp_path / "second.nettrace"
    with start(runtime, "Lab", "split") as app, spawn("collect", "-p", app.pid, "-o", first) as one:
        wait_for_samples(first, 100)
        run("profile", "-p", app.pid, "-d", 2, "-o", second)
        wait_for_samples(first, info(first)["samples"] + 1000)
        one.send_signal(signal.SIGINT)
        one.finish()
    assert shares(first)["Lab.Split.Seventy()"] > 40 and shares(second)["Lab.Split.Seventy()"] > 40


def test_a_terminal_shows_progress_and_enter_stops(newest_runtime, tmp_path):
    terminal, ours = pty.openpty()
    seen = b""

    def read_until(text):
        nonlocal seen
        while text not in seen:
            assert select.select([terminal], [], [], PATIENCE)[0], seen
            seen += os.read(terminal, 4096)

    def take_terminal():
        os.setsid()
        os.close(os.open(os.ttyname(0), os.O_RDWR))

    with start(newest_runtime, "Lab", "split") as app:
        command = ["collect", "-p", app.pid, "-o", tmp_path / "t.nettrace"]
        with spawn(*command, stdin=ours, stderr=ours, preexec_fn=take_terminal) as recorder:
            read_until(b"Enter or Ctrl-C stops")
            app.send_signal(signal.SIGSTOP)
            os.write(terminal, b"\n")
            read_until(b"Stopping: rundown has named")
            app.send_signal(signal.SIGCONT)
            read_until(b"Wrote")
            recorder.finish()
    os.close(terminal)
    os.close(ours)


OK, ERROR = 0x00FF, 0xFFFF
UNKNOWN_COMMAND = ipc_message(ERROR, struct.pack("<I", 0x80131385))


@contextlib.contextmanager
def faulty_runtime(answer_to_collect):
    """A socket that greets as .NET Core 3.1 does, and then misbehaves as no real runtime will."""
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{folder}/port")
        listener.listen()
        held = []

        def serve():
            with contextlib.suppress(OSError):
                while True:
                    held.append(listener.accept()[0])
                    is_eventpipe = held[-1].recv(65536)[16:17] == b"\2"
                    if is_eventpipe and answer_to_collect is None:
                        held[-1].close()
                    else:
                        held[-1].sendall(answer_to_collect if is_eventpipe else UNKNOWN_COMMAND)

        server = threading.Thread(target=serve)
        server.start()
        try:
            yield f"{folder}/port,connect"
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            server.join()
            for connection in held:
                connection.close()


SESSION = ipc_message(OK, struct.pack("<Q", 1))


@pytest.mark.parametrize(
    ("answer", "complaint"),
    [
        (b"", "timed out while starting the session"),
        (SESSION[:24], "timed out while starting the session"),
        (None, "closed the connection while starting the session"),
        (b"HTTP/1.1 400 Bad Request\r\n\r\n", "not in the .NET diagnostics protocol"),
        (ipc_message(ERROR, struct.pack("<I", 0x80004005)), "refused while starting the session"),
        (SESSION, "timed out while waiting for the trace to begin"),
        (SESSION + b"garbage" * 20, "stream cannot be read"),
    ],
    ids=["silent", "half a reply", "hangs up", "other protocol", "refuses", "no stream", "garbage"],
)
def test_a_runtime_that_misbehaves(answer, complaint, tmp_path):
    with faulty_runtime(answer) as port:
        options = ["--dport", port, "--timeout", 1, "--rundown", "false"]
        done = run("collect", *options, check=False, cwd=tmp_path)
    assert done.returncode == 1 and complaint in done.stderr
    assert not list(tmp_path.iterdir())
