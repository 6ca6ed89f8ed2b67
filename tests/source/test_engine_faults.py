"""Each fault on each engine: it ends, the target is unharmed, and the data so far can be read."""

import contextlib
import os
import resource
import shlex
import signal
import subprocess
from types import SimpleNamespace

import pytest

import jvm
from guests import ask, assert_unharmed, is_sampled, status_of
from harness import IS_SANITIZED, SIDEFLAME, run, start
from live import PATIENCE, open_sockets, shares, spawn, stat_of, wait_until

QUICK = ["perf-jvm"]
THOROUGH = ["perf-dotnet", "agent-dotnet", "agent-jvm", "eventpipe-dotnet", "jfr-jvm"]
MIB = 2**20


class Scene(SimpleNamespace):
    def words(self, *outputs):
        options = [word for path in outputs for word in ("-o", path)]
        return ["profile", self.app.pid, "--engine", self.engine, "-d", 0, *options]

    def shows_the_work(self, trace):
        done = run("report", trace, "topN", "-n", 99, "--inclusive", check=False)
        return self.method in done.stdout

    @contextlib.contextmanager
    def recording(self, *more, **options):
        """A recorder whose trace already shows the work."""
        with spawn(*self.words(self.trace, self.picture), *more, **options) as recorder:
            wait_until(lambda: self.shows_the_work(self.trace), "the trace shows the work")
            yield recorder

    def assert_all_is_written(self):
        assert shares(self.trace)[self.method] > 10
        assert self.method in self.picture.read_text()

    def is_recorded(self):
        if self.engine == "jfr":
            command = [self.jdk.tool("jcmd"), str(self.app.pid), "JFR.check"]
            return "sideflame" in subprocess.check_output(command, text=True)
        # The runtimes listen on one socket each, and so does the agent.
        return is_sampled(self.app.pid) or open_sockets(self.app.pid) > self.sockets + (
            self.engine == "agent"
        ) * (2 if self.jdk else 1)

    def assert_left_in_peace(self):
        wait_until(lambda: not self.is_recorded(), "nothing records it")
        assert_unharmed(self.app)


@pytest.fixture(params=QUICK + [pytest.param(p, marks=pytest.mark.thorough) for p in THOROUGH])
def scene(request, tmp_path):
    engine, kind = request.param.split("-")
    if engine == "perf":
        request.getfixturevalue("perf_events")
    jdk = request.getfixturevalue("default_jdk") if kind == "jvm" else None
    if jdk:
        started = jvm.start(jdk, "Guest", "split", options=["-XX:-Inline"])
    else:
        started = start(request.getfixturevalue("newest_runtime"), "Guest", "work")
    with started as app:
        yield Scene(
            app=app,
            engine=engine,
            jdk=jdk,
            method="Guest.seventy(long, int)" if jdk else "Guest.Work()",
            trace=tmp_path / ("a.jfr" if engine == "jfr" else "a.nettrace"),
            picture=tmp_path / "a.folded",
            sockets=open_sockets(app.pid),
        )


@pytest.mark.parametrize("how", ["exits", "is killed"])
def test_the_target_ends(scene, how):
    with scene.recording() as recorder:
        scene.app.stdin.close() if how == "exits" else scene.app.kill()
        assert "process has ended" in recorder.finish()
    assert scene.app.wait(PATIENCE) == (0 if how == "exits" else -signal.SIGKILL)
    scene.assert_all_is_written()


def test_the_target_freezes(scene):
    with scene.recording() as recorder:
        scene.app.send_signal(signal.SIGSTOP)
        recorder.send_signal(signal.SIGINT)
        errors = recorder.communicate(timeout=PATIENCE)[1]
        assert recorder.returncode == 0 or "timed out" in errors, errors
    scene.assert_all_is_written()
    wait_until(lambda: stat_of(scene.app.pid)[0] == "T", "it shows as stopped")
    scene.app.send_signal(signal.SIGCONT)
    wait_until(lambda: not scene.is_recorded(), "nothing records it")
    # .NET has a handler for SIGCONT, which can itself cut a sleep short: so faults do not count.
    rounds, _ = ask(scene.app)
    wait_until(lambda: ask(scene.app)[0] > rounds, "it works on")


@pytest.mark.thorough
@pytest.mark.parametrize("scene", [p for p in THOROUGH if "dotnet" in p], indirect=True)
def test_the_target_runs_another_program(scene):
    with scene.recording() as recorder:
        scene.app.stdin.write("exec\n")
        assert scene.app.stdout.readline() == "unharmed\n"
        if scene.engine == "perf":  # which follows it there
            recorder.send_signal(signal.SIGINT)
        errors = recorder.finish()
    assert scene.engine == "perf" or "another program" in errors
    assert scene.method in scene.picture.read_text()
    assert scene.app.poll() is None


@pytest.mark.parametrize("sign", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_we_are_told_to_stop(scene, sign):
    with scene.recording() as recorder:
        recorder.send_signal(sign)
        recorder.finish()
    scene.assert_all_is_written()
    scene.assert_left_in_peace()


def test_we_are_killed(scene):
    with scene.recording() as recorder:
        recorder.kill()
    assert scene.shows_the_work(scene.trace)
    assert sorted(scene.trace.parent.iterdir()) == [scene.trace]
    scene.assert_left_in_peace()


def test_the_disk_fills(scene, tmp_path):
    """A small file system, in a mount namespace of its own, is filled while we write to it."""
    private = "unshare", "--mount", "--propagation=private"
    if subprocess.run([*private, "true"], capture_output=True, check=False).returncode:
        pytest.skip("no mount namespace can be made")
    (tmp_path / "disk").mkdir()
    name = f"disk/{scene.trace.name}"
    script = f"""
        mount -t tmpfs -o size=32m tmpfs disk
        export TMPDIR=$PWD
        {shlex.join(map(str, [SIDEFLAME, *scene.words(name)]))} & recorder=$!
        until {SIDEFLAME} report {name} topN -n 99 --inclusive 2>&1 | grep -qF '{scene.method}'
        do sleep 0.1; done
        cat /dev/zero >disk/rest 2>/dev/null
        wait $recorder; echo $?; cp {name} .
    """
    pipes = {"capture_output": True, "text": True, "timeout": 2 * PATIENCE}
    done = subprocess.run([*private, "sh", "-c", script], cwd=tmp_path, check=True, **pipes)
    assert done.stdout.splitlines()[-1] == "1"
    assert f"cannot write {name}: No space left on device" in done.stderr
    assert scene.shows_the_work(scene.trace)
    scene.assert_left_in_peace()


def test_the_pipe_closes(scene):
    reading, writing = os.pipe()
    with spawn(*scene.words("-"), "--format", scene.trace.suffix[1:], stdout=writing) as recorder:
        os.close(writing)
        assert os.read(reading, 3) in (b"Net", b"FLR")
        os.close(reading)
        assert "Broken pipe" in recorder.finish(status=1)
    scene.assert_left_in_peace()


def test_two_collectors_at_once(scene, tmp_path):
    second = tmp_path / f"b{scene.trace.suffix}"
    with scene.recording() as first, spawn(*scene.words(second)) as other:
        if scene.engine == "agent":
            assert "another" in other.finish(status=1)
        else:
            wait_until(lambda: scene.shows_the_work(second), "the second shows the work")
            other.terminate()
            other.finish()
        assert first.poll() is None
        first.terminate()
        first.finish()
    scene.assert_all_is_written()
    scene.assert_left_in_peace()


@pytest.mark.skipif(IS_SANITIZED, reason="ASan needs far more")
def test_we_are_held_to_64_mib(scene):
    def hold():
        resource.setrlimit(resource.RLIMIT_DATA, (64 * MIB, 64 * MIB))

    with scene.recording(preexec_fn=hold) as recorder:
        assert int(status_of(recorder.pid, "VmHWM")) * 1024 < 64 * MIB
        recorder.terminate()
        recorder.finish()
    scene.assert_all_is_written()
