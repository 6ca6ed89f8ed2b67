"""The faults of test_engine_faults.py on the lttng engine, whose daemon writes the trace."""

import os
import resource
import signal
from pathlib import Path

import pytest

from harness import IS_SANITIZED, SIDEFLAME, run
from live import tell, wait_until
from lttng import LINE, assert_tidy, assert_work, read_events, start_mono, stop

MIB = 2**20


@pytest.fixture
def app(room, mono_app):
    return start_mono(room, mono_app)


def record_work(room, app, output="trace", *args, **options):
    recorder = room.recorder("-p", app.pid, "-o", output, *args, **options)
    tell(app, LINE, "done")
    return recorder


def assert_whole_and_unharmed(room, app):
    assert_work(read_events(room.folder / "trace"), app.pid)
    assert_tidy(room, app.pid)
    tell(app, LINE, "done")


@pytest.mark.parametrize("how", ["exits", "is killed"])
def test_the_target_ends(room, app, how):
    recorder = record_work(room, app)
    app.stdin.close() if how == "exits" else app.kill()
    assert "The process has ended" in recorder.finish()
    assert_work(read_events(room.folder / "trace"), app.pid)
    assert_tidy(room)


def test_the_target_runs_another_program(room, app):
    recorder = record_work(room, app)
    tell(app, "exec 0", "done")
    assert "another program" in recorder.finish()
    assert_work(read_events(room.folder / "trace"), app.pid)
    assert_tidy(room, app.pid)


@pytest.mark.thorough
def test_the_target_freezes(room, app):
    recorder = record_work(room, app)
    app.send_signal(signal.SIGSTOP)
    stop(recorder)
    app.send_signal(signal.SIGCONT)
    assert_whole_and_unharmed(room, app)


@pytest.mark.parametrize("sign", [signal.SIGTERM, signal.SIGHUP])
def test_we_are_told_to_stop(room, app, sign):
    recorder = record_work(room, app)
    recorder.send_signal(sign)
    recorder.finish()
    assert_whole_and_unharmed(room, app)


def test_sigkill_ends_the_session_and_the_daemon(room, mono_app):
    app = start_mono(room, mono_app)
    recorder = room.recorder("-p", app.pid, "-o", "trace", start_new_session=True)
    tell(app, LINE, "done")
    os.killpg(recorder.pid, signal.SIGKILL)
    assert_tidy(room, app.pid)
    assert_work(read_events(room.folder / "trace"))
    tell(app, LINE, "done")


def test_sigkill_while_the_session_is_being_made(room, mono_app):
    daemon, app = room.daemon(), start_mono(room, mono_app)
    daemon.send_signal(signal.SIGSTOP)
    recorder = room.spawn(SIDEFLAME, "collect", "-p", app.pid, "-o", "trace")
    wait_until(lambda: "lttng" in room.processes().values(), "lttng create waits")
    recorder.kill()
    recorder.wait()
    daemon.send_signal(signal.SIGCONT)
    wait_until(lambda: "sf-guard" not in room.processes().values(), "the guard has ended")
    assert room.sessions() == []


def test_the_daemon_is_killed(room, app):
    daemon = room.daemon()
    recorder = record_work(room, app)

    def thrown():
        return run("events", room.folder / "trace", check=False).stdout.count("CountedException")

    wait_until(lambda: thrown() >= 11, "the events are on disk while the session goes on")
    daemon.kill()
    assert "session daemon" in recorder.finish()
    assert sum(name == "GCStart_V2" for name, _ in read_events(room.folder / "trace")) >= 7
    tell(app, LINE, "done")


def test_the_disk_fills(room, app):
    (room.folder / "disk").mkdir()
    room.run("mount", "-t", "tmpfs", "-o", "size=4m", "disk", "disk")
    recorder = record_work(room, app, "disk/trace", "--buffersize", 1)
    disk = Path(f"/proc/{room.holder}/root{room.folder}/disk")
    wait_until(lambda: any(p.stat().st_size for p in disk.glob("**/metadata")), "metadata")
    wait_until(lambda: tell(app, "throw 1000", "done") or recorder.poll() is not None, "it ends")
    assert "disk/trace: No space left on device" in recorder.finish(status=1)
    room.run("cp", "-r", "disk/trace", ".")
    assert len(read_events(room.folder / "trace")) > 1000
    assert_tidy(room, app.pid)
    tell(app, LINE, "done")


def test_the_pipe_closes(room, app):
    reading, writing = os.pipe()
    recorder = record_work(room, app, "-", "--format", "perfcollect", stdout=writing)
    os.close(reading), os.close(writing)
    assert "Broken pipe" in stop(recorder, status=1)
    assert_tidy(room, app.pid)
    tell(app, LINE, "done")


def test_two_collectors_at_once(room, app):
    first = room.recorder("-p", app.pid, "-o", "first")
    second = record_work(room, app)
    stop(second), stop(first)
    assert_work(read_events(room.folder / "first"), app.pid)
    assert_whole_and_unharmed(room, app)


@pytest.mark.skipif(IS_SANITIZED, reason="ASan needs far more")
def test_we_are_held_to_64_mib(room, app):
    def hold():
        resource.setrlimit(resource.RLIMIT_DATA, (64 * MIB, 64 * MIB))

    room.daemon()  # which needs more: the stacks of its threads count against the limit
    stop(record_work(room, app, preexec_fn=hold))
    assert_work(read_events(room.folder / "trace"), app.pid)
