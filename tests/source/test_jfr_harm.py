"""Flight Recorder and attaching must not harm a JVM, nor give away its secrets."""

import contextlib
import errno
import os
import re
import resource
import signal
import subprocess
import time
from pathlib import Path

import pytest

from containers import leave_descriptors, tmpfs
from harness import run
from live import info, shares, spawn, wait_until
from test_jfr_engine import JFR, SMALL, ask, dumps_of, ending_in, finding, flight, recording
from test_jfr_engine import recordings as running_recordings

MIB = 2**20
SECRET = "hunter2-long-enough-for-the-pool"


def contained(node, jdk, *args, options=(), size="64m", memory=None):
    """As under Tomcat, java.io.tmpdir is not /tmp."""
    mounts = [tmpfs("/tmp"), tmpfs("/temp", f"size={size}")]
    options = [*SMALL, "-Djava.io.tmpdir=/temp", *options]
    app = node.java_app(jdk, "Flight", *args, options=options, tmp=mounts)
    if memory:
        app.linux["resources"] = {"memory": {"limit": memory, "swap": memory}}
    return app.start()


def fill(folder):
    """Take every free block, as quickly as that can be done."""
    with (folder / "filler").open("ab", buffering=0) as filler:
        room = os.statvfs(folder)
        with contextlib.suppress(OSError):
            os.posix_fallocate(filler.fileno(), 0, room.f_bavail * room.f_frsize)
        with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
            while True:
                filler.write(bytes(4096))


def has_flight_recorder(pid):
    names = [path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/comm")]
    return any(name.startswith("JFR") for name in names)


def doctor(pid):
    return finding(run("doctor", pid, "--json", check=False).stdout)


def assert_refused(pid, cause, text, tmp_path):
    """doctor must know it before anything has attached, and after."""
    assert doctor(pid)["cause"] == cause
    for verb in ["profile", "-e", "alloc", *JFR], ["collect"], ["events"]:
        done = run(*verb, pid, "-d", 1, check=False, cwd=tmp_path)
        assert done.returncode == 1 and re.search(text, done.stderr), done.stderr
    found = doctor(pid)
    assert found["cause"] == cause and re.search(text, found["detail"])
    assert not has_flight_recorder(pid)


def test_a_jvm_near_its_memory_limit_is_refused_with_the_figures(node, jdk, tmp_path):
    app = contained(node, jdk, "spin", 0, memory=512 * MIB)
    app.leave_memory(20 * MIB)
    assert_refused(app.pid, "low-memory", r"needs \S+ MB of memory.* has \S+ MB left", tmp_path)
    done = run("profile", app.pid, "-e", "cpu,alloc", "-d", 1, cwd=tmp_path)
    assert "Flight Recorder needs" in done.stderr and "Flight.seventy()" in done.stdout
    assert ask(app.popen, "idle 1") == 1


def test_the_room_that_is_asked_for_is_enough(node, jdk, tmp_path):
    options = ["-Xmx1g", "-Xms1g"]  # No garbage is collected, so all of it takes new pages.
    app = contained(node, jdk, options=options, memory=512 * MIB)
    ask(app.popen, "idle 500")
    app.leave_memory(20 * MIB)
    limit = (int(re.search(r"(\d+) MiB or more", doctor(app.pid)["fix"])[1]) + 2) * MIB
    app.control("update", f"--memory={limit}", f"--memory-swap={limit}")
    done = run("collect", app.pid, "-d", 1, cwd=tmp_path)
    assert "ended early" not in done.stderr and ask(app.popen, "idle 1") == 1


def test_a_recording_ends_when_memory_gets_short(node, default_jdk, tmp_path):
    app, trace = contained(node, default_jdk, memory=512 * MIB), tmp_path / "a.jfr"
    with spawn("profile", app.pid, "-e", "exception", "-d", 0, "-o", trace) as recorder:
        wait_until(lambda: trace.exists() and trace.stat().st_size, "some has come")
        ask(app.popen, "raise 4")
        app.leave_memory(12 * MIB)
        assert "of memory left" in recorder.finish()
    assert "Flight.decline()" in shares(trace, "-e", "exception")
    assert ask(app.popen, "idle 1") == 1


@pytest.mark.parametrize("area", ["heap", "metaspace"])
def test_a_jvm_whose_own_memory_is_full_is_refused(jdk, tmp_path, area):
    metaspace = 8 if jdk.major >= 17 else 12  # Older ones have no classes in a shared archive.
    limit = "-Xmx32m" if area == "heap" else f"-XX:MaxMetaspaceSize={metaspace}m"
    with flight(jdk, options=[limit, "-XX:+UsePerfData", "-XX:+ExitOnOutOfMemoryError"]) as app:
        ask(app, f"hoard {25 if area == 'heap' else 0}")
        assert_refused(app.pid, f"low-{area}", rf"needs \S+ MB of the JVM's {area}", tmp_path)
        assert ask(app, "idle 1") == 1
        app.stdin.close()
        assert app.wait() == 0


@pytest.mark.parametrize("way", ["tmpdir", "repository"])
def test_the_folder_that_the_jvm_would_write_to_is_checked(node, jdk, tmp_path, way):
    options = ["-Djava.io.tmpdir=/tmp", "-XX:FlightRecorderOptions=repository=/temp/jfr"]
    app = contained(node, jdk, options=options if way == "repository" else [])
    fill(app.path("/temp"))
    assert_refused(app.pid, "low-disk", "/temp.*, which has 0 B free", tmp_path)
    assert ask(app.popen, "idle 1") == 1


@pytest.mark.parametrize("folder", ["/temp", "/tmp"])
def test_a_disk_that_fills_at_once_ends_only_the_recording(node, jdk, tmp_path, folder):
    mounts = [tmpfs("/tmp", "size=32m"), tmpfs("/temp", "size=32m")]
    options = [*SMALL, f"-Djava.io.tmpdir={folder}"]
    app, trace = node.java_app(jdk, "Flight", options=options, tmp=mounts), tmp_path / "a.jfr"
    app.start()
    with spawn("profile", app.pid, "-e", "exception", "-d", 0, "-o", trace) as recorder:
        wait_until(lambda: trace.exists() and trace.stat().st_size, "some has come")
        ask(app.popen, "raise 4000")
        fill(app.path(folder))
        assert "was filling up" in recorder.finish()
    assert ask(app.popen, "idle 1") == 1  # Nor has it logged an error.
    assert ending_in(trace, "exception", "Flight.decline()", "Flight.Declined") == 3000


@pytest.mark.parametrize("writes", [1, 8])
def test_a_disk_that_fills_as_a_chunk_is_begun_is_survived(node, jdk, tmp_path, writes):
    """The JVM has yet to make its file, and a writer that goes on takes what is freed for it."""
    app, trace = contained(node, jdk), tmp_path / "a.jfr"
    with spawn("collect", app.pid, "-o", trace) as recorder:
        wait_until(lambda: list(app.path("/tmp").glob("sideflame-*.jfr")), "it is being started")
        for _ in range(writes):
            fill(app.path("/temp"))
            time.sleep(0.003)
        assert "was filling up" in recorder.finish()
    assert ask(app.popen, "idle 1") == 1 and info(trace)["events"]


def test_chunks_are_fetched_though_the_jvm_cannot_dump_them(default_jdk, tmp_path):
    trace = tmp_path / "a.jfr"
    with (
        flight(default_jdk) as app,
        recording(app, trace, "profile", "-e", "exception") as recorder,
    ):
        wait_until(lambda: trace.stat().st_size, "the long recording begins")
        ask(app, "raise 400")
        for dump in dumps_of(recorder.pid):
            dump.unlink(missing_ok=True)
    assert ending_in(trace, "exception", "Flight.decline()", "Flight.Declined") == 300


def test_too_few_descriptors_leave_flight_recorder_whole(jdk, tmp_path):
    with flight(jdk, options=["-XX:+StartAttachListener"]) as app:
        wait_until(Path(f"/tmp/.java_pid{app.pid}").exists, "it listens")
        limits = resource.prlimit(app.pid, resource.RLIMIT_NOFILE)
        leave_descriptors(app.pid, 2)
        assert_refused(app.pid, "low-descriptors", "file descriptors.* leaves [1-3]", tmp_path)
        assert "Flight.main" in run("stacks", app.pid).stdout
        resource.prlimit(app.pid, resource.RLIMIT_NOFILE, limits)

        trace = tmp_path / "a.jfr"
        with spawn("collect", app.pid, "-o", trace) as recorder:
            wait_until(lambda: trace.exists() and trace.stat().st_size, "some has come")
            leave_descriptors(app.pid, 3)
            assert "more file descriptors" in recorder.finish()
        assert ask(app, "idle 1") == 1


def test_a_jvm_that_cannot_start_a_thread_is_not_asked_to_listen(node, default_jdk, tmp_path):
    app = contained(node, default_jdk)
    app.control("update", f"--pids-limit={len(os.listdir(f'/proc/{app.pid}/task'))}")
    assert_refused(app.pid, "low-threads", "attaching needs 1 more thread", tmp_path)
    assert ask(app.popen, "idle 1") == 1


@pytest.mark.parametrize("events", ["exception", "cpu,exception"])
def test_the_jvm_records_nothing_while_sideflame_is_stopped(default_jdk, tmp_path, events):
    trace = tmp_path / ("a.jfr" if events == "exception" else "a.nettrace")
    with flight(default_jdk, "spin", 0) as app:
        with spawn("profile", app.pid, "-e", events, "-d", 0, "-o", trace) as recorder:
            wait_until(lambda: trace.exists() and running_recordings(default_jdk, app.pid), "start")
            ask(app, "raise 40")
            recorder.send_signal(signal.SIGSTOP)
            wait_until(lambda: not running_recordings(default_jdk, app.pid), "the JVM has stopped")
            ask(app, "raise 4000")
            recorder.send_signal(signal.SIGCONT)
            wait_until(lambda: running_recordings(default_jdk, app.pid), "it goes on")
            ask(app, "raise 400")
            recorder.send_signal(signal.SIGINT)
            errors = recorder.finish()
        assert not running_recordings(default_jdk, app.pid)
    assert "while sideflame was stopped" in errors and "was lost" not in errors
    assert ending_in(trace, "exception", "Flight.decline()", "Flight.Declined") == 330


def test_files_in_the_jvms_folders_are_private(default_jdk, tmp_path):
    trace = tmp_path / "a.jfr"
    with flight(default_jdk) as app, recording(app, trace, "collect") as recorder:
        wait_until(lambda: trace.stat().st_size, "the long recording begins")
        (dump,) = wait_until(lambda: len(found := dumps_of(recorder.pid)) == 1 and found, "one")
        (repository,) = Path(f"/proc/{app.pid}/cwd").glob(f"*_{app.pid}")
        paths = [dump, dump.with_name(dump.stem[:-2] + ".jfc"), repository]
        assert [path.stat().st_mode & 0o777 for path in paths] == [0o600, 0o600, 0o700]


EVERYTHING = "".join(
    f'<event name="jdk.{name}"><setting name="enabled">true</setting>'
    '<setting name="period">everyChunk</setting></event>'
    for name in [
        "InitialEnvironmentVariable",
        "InitialSystemProperty",
        "SystemProcess",
        "ProcessStart",
        "StringFlag",
        "JVMInformation",
        "NativeAgent",
        "JavaAgent",
        "CPULoad",
    ]
)


@pytest.mark.parametrize("source", ["profile", "own file", "other recording"])
def test_a_recording_holds_no_secrets(jdk, tmp_path, source):
    settings, trace = tmp_path / "all.jfc", tmp_path / "a.jfr"
    settings.write_text(f'<configuration version="2.0">{EVERYTHING}</configuration>')
    options = [f"-Dpassword={SECRET}", f"-XX:OnError=true {SECRET}"]
    more = ["--settings", settings] if source == "own file" else []
    with flight(jdk, SECRET, options=options, env={"PASSWORD": SECRET}) as app:
        if source == "other recording":
            start = [jdk.tool("jcmd"), str(app.pid), "JFR.start", f"settings={settings}"]
            subprocess.run(start, capture_output=True, check=True)
        with recording(app, trace, "collect", *more):
            ask(app, "spawn 3")
            ask(app, "order 1")
        if source == "other recording":
            theirs = tmp_path / "theirs.jfr"
            dump = [jdk.tool("jcmd"), str(app.pid), "JFR.dump", "name=1", f"filename={theirs}"]
            subprocess.run(dump, capture_output=True, check=True)
            assert theirs.read_bytes().count(SECRET.encode()) >= 5
    assert b"hunter2" not in trace.read_bytes()
    command = [jdk.tool("jfr"), "print", "--events", "JVMInformation,Order", trace]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert 'javaArguments = "Flight"' in printed and "long enough for the pool" in printed
    about = info(trace)
    assert (about["pid"], about["truncated"]) == (app.pid, False)


def test_with_arguments_keeps_them(default_jdk, tmp_path):
    trace = tmp_path / "a.jfr"
    with flight(default_jdk, "argument-1", env={"PASSWORD": SECRET}) as app:
        run("collect", app.pid, "-d", 1, "--with-arguments", "-o", trace)
    assert SECRET.encode() in trace.read_bytes() and b"Flight argument-1" in trace.read_bytes()
