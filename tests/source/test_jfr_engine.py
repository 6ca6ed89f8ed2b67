"""The jfr engine and its attach client, on real JVMs."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import jvm
from containers import APP_UID, tmpfs
from harness import SIDEFLAME, assert_no_sanitizer_report, run
from live import (
    children_of,
    event_counts,
    info,
    is_running,
    parse_collapsed,
    shares,
    spawn,
    stacks,
    top,
    wait_for_cpu,
    wait_until,
)

JFR = ("--engine", "jfr")
# With a collector that polls in loops, every JDK rightly places code that is not inlined.
SMALL = ["-Xmx128m", "-XX:+UseG1GC", "-XX:CompileCommand=quiet"]
SMALL += ["-XX:CompileCommand=dontinline,Flight::*"]


def flight(jdk, *args, options=(), **more):
    return jvm.start(jdk, "Flight", *args, options=[*SMALL, *options], **more)


def ask(app, line):
    app.stdin.write(line + "\n")
    return int(app.stdout.readline())


@pytest.fixture(scope="module")
def app(jdk):
    with flight(jdk) as process:
        yield process


def recordings(jdk, pid):
    command = [jdk.tool("jcmd"), "-J-XX:TieredStopAtLevel=1", "-J-XX:-UsePerfData", str(pid)]
    text = subprocess.run([*command, "JFR.check"], capture_output=True, text=True, check=True)
    return re.findall(r"name=\"?([\w.-]+)", text.stdout)


def dumps_of(pid):
    """The files in /tmp to which the recordings of this sideflame will be written."""
    found = []
    for fd in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            found.append(fd.readlink())
    return [path for path in found if path.match("/tmp/sideflame-*.jfr")]


@contextlib.contextmanager
def recording(app, trace, verb="profile", *args):
    """Record for as long as the block runs."""
    with spawn(verb, "-p", app.pid, *JFR, "-d", 0, "-o", trace, *args) as recorder:
        wait_until(lambda: trace.exists() or recorder.poll() is not None, "recording begins")
        yield recorder
        recorder.send_signal(signal.SIGINT)
        recorder.errors = recorder.finish()


def ending_in(trace, event, *frames):
    found = stacks(trace, "-e", event)
    return sum(weight for stack, weight in found.items() if stack[-len(frames) :] == frames)


@pytest.mark.sanitized
def test_cpu_time_is_split_as_the_work_is_and_the_jdk_reads_the_same(jdk, tmp_path):
    trace = tmp_path / "a.jfr"
    with flight(jdk, "spin", 100) as app:
        with recording(app, trace, "profile", "-i", "1ms") as recorder:
            wait_until(lambda: trace.stat().st_size, "the first recording of the relay has come")
            wait_until(lambda: ask(app, "idle 500") and info(trace)["samples"] > 300, "samples")
            wait_for_cpu(app.pid, 3)  # On a busy machine those were too few, and repeat each other.
        assert "DebugNonSafepoints" in recorder.errors
        assert recordings(jdk, app.pid) == []
        assert ask(app, "idle 1") == 1  # It has printed nothing, such as a thread dump.
    about, found = info(trace), shares(trace)
    assert (about["engine"], about["pid"], about["truncated"]) == ("jfr", app.pid, False)
    assert re.search(rf"VM (1\.)?{jdk.major}\.", about["runtime"])
    spinning = found["Flight.spin(int)"]
    for name, share in ("seventy", 70), ("twenty", 20), ("ten", 10):
        assert 100 * found[f"Flight.{name}()"] / spinning == pytest.approx(share, abs=8)
    assert top(trace)["cut"] == 0  # 100 frames are more than a JVM keeps unless it is told to.

    dump = subprocess.run(jdk.command("JfrDump", trace), capture_output=True, text=True, check=True)
    theirs = [line.split(" ", 1) for line in dump.stdout.splitlines()]
    ours = {".".join(name): count for name, count in event_counts(trace).items()}
    assert ours == Counter(name for name, _ in theirs)
    assert stacks(trace, "--raw") == Counter(
        tuple(stack.replace("/", ".").split(";"))
        for name, stack in theirs
        if name == "jdk.ExecutionSample"
    )


def test_allocations_are_weighed_by_bytes(app, tmp_path):
    trace = tmp_path / "a.jfr"
    ask(app, "flood 100")  # What came before must not count.
    with recording(app, trace, "profile", "-e", "alloc") as recorder:
        allocated = ask(app, "allocate 120")
    assert "Flight.allocateBytes()" in recorder.output.splitlines()[1]
    in_bytes = ending_in(trace, "alloc", "Flight.allocateBytes()", "byte[]")
    in_longs = ending_in(trace, "alloc", "Flight.allocateLongs()", "long[]")
    assert in_bytes + in_longs == pytest.approx(allocated, rel=0.15)
    assert in_bytes / (in_bytes + in_longs) == pytest.approx(0.75, abs=0.15)


def test_allocations_that_outrun_the_sampler_still_add_up(app, tmp_path):
    """A few samples then weigh a tenth of all each, so that shares are a matter of chance."""
    trace = tmp_path / "a.jfr"
    with recording(app, trace, "profile", "-e", "alloc"):
        allocated = ask(app, "flood 600")
    assert sum(stacks(trace, "-e", "alloc").values()) == pytest.approx(allocated, rel=0.3)


def test_locks_are_weighed_by_time_and_idle_threads_are_left_out(app, tmp_path):
    trace = tmp_path / "a.jfr"
    with recording(app, trace, "profile", "-e", "lock"):
        on_monitor, on_lock = ask(app, "monitor 300"), ask(app, "lock 100")
        ask(app, "idle 100")
    assert 300e6 <= ending_in(trace, "lock", "Flight.enterMonitor()", "Flight.Ledger") <= on_monitor
    sync = "java.util.concurrent.locks.ReentrantLock.NonfairSync"
    assert 99e6 <= ending_in(trace, "lock", "Flight.enterLock()", sync) <= on_lock
    assert not any("poll" in name for name in shares(trace, "-e", "lock"))


def test_each_exception_is_counted_once_across_the_relay(app, tmp_path):
    trace = tmp_path / "a.jfr"
    with recording(app, trace, "profile", "-e", "exception"):
        raised = 0
        while not trace.stat().st_size:
            raised += ask(app, "raise 40")
            ask(app, "idle 5")
        raised += ask(app, "raise 400")
    assert ending_in(trace, "exception", "Flight.decline()", "Flight.Declined") == raised * 3 // 4
    assert ending_in(trace, "exception", "Flight.fail()", "java.lang.AssertionError") == raised // 4
    assert not any(
        "Attach Listener" in stack[0] for stack in stacks(trace, "-e", "exception", "-t")
    )


def test_collect_keeps_the_applications_own_events(jdk, app, tmp_path):
    trace = tmp_path / "a.jfr"
    with recording(app, trace, "collect"):
        ask(app, "order 1"), ask(app, "order 2")
    lines = run("events", trace, "--json", "--stacks").stdout.splitlines()
    assert len(lines) == info(trace)["events"] > 1000
    times = [json.loads(line)["elapsed_ns"] for line in lines]
    assert times == sorted(times)
    assert any(json.loads(line)["fields"].get("rss_bytes") for line in lines)
    orders = [e for e in map(json.loads, lines) if "customer" in e["fields"]]
    assert [order["fields"].pop("number") for order in orders] == [1, 2]
    for order in orders:
        assert order["stack"][0] == "Flight.order(long)"
        assert order["fields"] == {
            **{"duration": 0, "eventThread": "main", "total": 1 - 2**63, "change": -300},
            **{"grade": -5, "mark": "é", "weight": 1.5, "price": -0.25, "paid": True},
            **{"customer": "Zoë \U0001f600 of a name long enough for the pool", "missing": None},
            **{"kind": "java.lang.String[]", "patience": 1_500_000_000},
        }


def test_events_are_shown_while_the_jvm_runs(app, tmp_path):
    log = tmp_path / "log"
    with log.open("w") as out, spawn("events", app.pid, "--json", stdout=out) as follower:
        wait_until(lambda: ask(app, "raise 2") and "declined" in log.read_text(), "an event shows")
        follower.send_signal(signal.SIGINT)
        follower.finish()
    events = [json.loads(line) for line in log.read_text().splitlines()]
    assert "Attach Listener" not in {event["fields"].get("eventThread") for event in events}
    assert "Flight.Declined" in {event["fields"].get("thrownClass") for event in events}


def test_collect_takes_a_settings_file_and_a_size_limit(app, tmp_path):
    settings = tmp_path / "few.jfc"
    settings.write_text(
        '<configuration version="2.0"><event name="jdk.CPULoad"><setting name="enabled">true'
        '</setting><setting name="period">100 ms</setting></event></configuration>'
    )
    run("collect", app.pid, "--settings", settings, "--max-size", "150kB", cwd=tmp_path)
    (trace,) = tmp_path.glob("Flight_*.jfr")
    assert trace.stat().st_size <= 150_000 and not info(trace)["truncated"]
    assert set(event_counts(trace)) == {("jdk", "CPULoad"), ("sideflame", "Metrics")}

    settings.write_text("<configuration>")
    done = run("collect", app.pid, "--settings", settings, cwd=tmp_path, check=False)
    assert done.returncode == 1 and "the JVM refused JFR.start: " in done.stderr
    for wrong in ["-o", "a.nettrace"], ["--clrevents", "gc"], ["--settings", "none.jfc"]:
        assert run("collect", app.pid, *wrong, cwd=tmp_path, check=False).returncode == 2


@pytest.mark.parametrize("with_guard", [False, True])
def test_the_recording_ends_when_sideflame_is_killed(default_jdk, tmp_path, with_guard):
    trace = tmp_path / "a.jfr"
    with flight(default_jdk) as app:
        with spawn("profile", app.pid, *JFR, "-d", 3, "-o", trace) as recorder:
            wait_until(trace.exists, "recording begins")
            recorder.send_signal(signal.SIGSTOP)
            (guard,) = children_of(recorder.pid)
            (dump,) = dumps_of(recorder.pid)
            if with_guard:
                os.kill(guard, signal.SIGKILL)
        wait_until(lambda: not is_running(guard), "the guard has ended")
        wait_until(lambda: not recordings(default_jdk, app.pid), "the recording has ended")
    left = list(Path("/tmp").glob(dump.stem[:-2] + "*"))
    for path in left:
        path.unlink()
    assert len(left) == (2 if with_guard else 0)


@pytest.mark.parametrize("how", ["exit", "kill"])
def test_a_jvm_that_ends_leaves_what_it_recorded(jdk, tmp_path, how):
    if how == "kill" and jdk.major < 14:
        pytest.skip("before JDK 14, a chunk cannot be read until it is finished")
    trace = tmp_path / "a.jfr"
    with flight(jdk) as app, spawn("profile", app.pid, "-e", "exception", "-o", trace) as recorder:
        wait_until(lambda: trace.exists() and trace.stat().st_size, "the long recording begins")
        ask(app, "raise 400")
        if how == "kill":
            wait_until(lambda: exceptions_in_repository(app) >= 400, "the JVM has flushed")
            app.kill()
        else:
            app.stdin.write("exit 0\n")
        assert "The process has ended" in recorder.finish()
    assert ending_in(trace, "exception", "Flight.decline()", "Flight.Declined") == 300
    assert info(trace)["truncated"] == (how == "kill")


def exceptions_in_repository(app):
    chunk = max(Path(f"/proc/{app.pid}/cwd").glob("*/*.jfr"))
    words = ["convert", chunk, "-e", "exception", "-o", "-", "--format", "collapsed"]
    found = parse_collapsed(run(*words, check=False).stdout)
    return sum(count for stack, count in found.items() if "Flight.raise(long)" in stack)


def test_a_launched_jvm(default_jdk, tmp_path):
    command = default_jdk.command("Flight", "allocate", 10**6, options=SMALL)
    done = run("profile", "-e", "alloc", "-d", 1, "--", *command, cwd=tmp_path)
    assert "Flight.allocateBytes()" in done.stdout and len(list(tmp_path.glob("*.html"))) == 1
    done = run("collect", "--", default_jdk.tool("java"), "-version", cwd=tmp_path, check=False)
    assert done.returncode == 1 and "ended before" in done.stderr


def finding(output):
    (process,) = json.loads(output)["processes"]
    assert "eventpipe" not in [engine["name"] for engine in process["engines"]]
    return next(engine for engine in process["engines"] if engine["name"] == "jfr")


def assert_refused(pid, cause, tmp_path):
    found = finding(run("doctor", pid, "--json", check=False).stdout)
    assert found["cause"] == cause
    for verb in ["profile", "-e", "alloc"], ["collect"]:
        done = run(*verb, pid, "--timeout", 1, check=False, cwd=tmp_path)
        assert done.returncode == 1 and found["detail"] in done.stderr


def cause_without_memory(pid):
    """What doctor says where it may not read the JVM's memory, as under Yama."""
    script = 'mount --bind /dev/null "/proc/$1/mem" && exec "$0" doctor "$1" --json'
    command = ["unshare", "--mount", "sh", "-c", script, SIDEFLAME, str(pid)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert_no_sanitizer_report(done.stderr)
    if not done.stdout:
        pytest.skip(f"a mount namespace is refused here: {done.stderr.strip()}")
    return finding(done.stdout)["cause"]


@pytest.mark.parametrize("way", ["command", "variable", "file", "counters", "memory"])
def test_a_jvm_with_attach_disabled_is_not_signalled(jdk, tmp_path, way):
    flag, flags = "-XX:+DisableAttachMechanism", tmp_path / "flags"
    flags.write_text(flag.removeprefix("-XX:") + "\n")
    options = {"command": [flag], "variable": []}.get(way, [f"-XX:Flags={flags}"])
    options += ["-XX:+UsePerfData"] if way == "counters" else []
    env = {"JAVA_TOOL_OPTIONS": flag} if way == "variable" else {}
    with flight(jdk, options=options, env=env) as app:
        if way in ("counters", "memory"):
            flags.unlink()
        assert_refused(app.pid, "attach-disabled", tmp_path)
        assert ask(app, "idle 100") == 100  # A thread dump would come first.
        expected = "attach-unknown" if way == "memory" else "attach-disabled"
        assert cause_without_memory(app.pid) == expected
        app.stdin.close()
        assert app.wait() == 0


def test_a_jvms_options_can_prove_that_attach_is_enabled(jdk):
    with flight(jdk) as app:
        assert cause_without_memory(app.pid) is None
        assert not Path(f"/tmp/.java_pid{app.pid}").exists()  # doctor sends no signal.


def test_a_jvm_that_leaves_sigquit_alone_is_not_signalled(jdk, tmp_path):
    with flight(jdk, options=["-Xrs"]) as app:
        socket = Path(f"/tmp/.java_pid{app.pid}")
        wait_until(socket.exists, "it listens from the start")
        assert finding(run("doctor", app.pid, "--json").stdout)["works"]
        socket.unlink()
        assert_refused(app.pid, "no-sigquit-handler", tmp_path)
        assert ask(app, "idle 1") == 1


IMPOSTOR = """
import ctypes, signal, sys
signal.signal(signal.SIGQUIT, lambda *_: print("signalled", flush=True))
if sys.argv[1]:
    ctypes.CDLL(sys.argv[1])
ctypes.CDLL(None).prctl(15, b"java")
print("ready", flush=True)
sys.stdin.read()
"""


@pytest.mark.parametrize("has_library", [False, True])
def test_a_process_that_is_no_jvm_is_never_signalled(default_jdk, tmp_path, has_library):
    library = next(default_jdk.home.rglob("server/libjvm.so")) if has_library else ""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", IMPOSTOR, library], **pipes) as impostor:
        assert impostor.stdout.readline() == "ready\n"
        for verb in ["profile"], ["profile", "-e", "lock"], ["collect"], ["events"]:
            done = run(*verb, "-p", impostor.pid, *JFR, check=False, cwd=tmp_path)
            assert done.returncode == (1 if has_library else 2)
            assert ("SIGQUIT" if has_library else "the jfr engine cannot") in done.stderr
        assert impostor.communicate()[0] == "" and impostor.returncode == 0


def test_a_stopped_jvm_is_told_and_a_stall_keeps_what_came(default_jdk, tmp_path):
    trace = tmp_path / "a.jfr"
    with flight(default_jdk, "spin", 0) as app:
        app.send_signal(signal.SIGSTOP)
        assert_refused(app.pid, "stopped", tmp_path)
        app.send_signal(signal.SIGCONT)
        with spawn("profile", app.pid, *JFR, "--timeout", 3, "-o", trace) as recorder:
            wait_until(lambda: trace.exists() and trace.stat().st_size, "some has come")
            app.send_signal(signal.SIGSTOP)
            recorder.send_signal(signal.SIGINT)
            assert "did not answer JFR.stop within 3" in recorder.finish()
        app.send_signal(signal.SIGCONT)
        wait_until(lambda: not recordings(default_jdk, app.pid), "the recording has ended")
    assert "Flight.seventy()" in shares(trace)


def contained(node, jdk, *args, tmp=None):
    return node.java_app(jdk, "Flight", *args, options=SMALL, tmp=tmp)


def assert_is_clean(app):
    assert not [p for p in app.path("/tmp").iterdir() if re.match("sideflame|.attach", p.name)]
    assert ask(app.popen, "idle 1") == 1


def test_a_container_from_a_sidecar_with_no_privilege(node, jdk):
    app = contained(node, jdk, "spin", 0).start()
    assert finding(node.sidecar(app, "doctor", "--json").run().stdout)["works"]
    done = node.sidecar(app, "profile", *JFR, "-d", 1, "-o", "a.jfr").run()
    assert "Flight.seventy()" in done.stdout and info(node.output / "a.jfr")["pid"] == 1
    assert_is_clean(app)
    errors = node.sidecar(app, "collect", uid=APP_UID + 1).run(status=1).stderr
    assert f"--user {APP_UID}:{APP_UID}" in errors


@pytest.mark.parametrize("way", ["host", "user namespace", "SETUID SETGID"])
def test_a_container_as_root(node, default_jdk, way):
    app = contained(node, default_jdk, "spin", 0)
    app = (app.in_user_namespace() if way == "user namespace" else app).start()
    args = ["profile", *JFR, "-d", 1, "-o", "-", "--format", "collapsed"]
    if way.isupper():
        done = node.sidecar(app, *args, uid=0, capabilities=way.split()).run()
    else:
        done = run(*args, "--container", app.id)
    assert "Flight.seventy()" in done.stdout
    assert_is_clean(app)


def test_a_container_without_a_writable_tmp_is_not_signalled(node, default_jdk, tmp_path):
    app = contained(node, default_jdk, tmp=[]).start()
    assert_refused(app.pid, "no-writable-tmp", tmp_path)
    assert ask(app.popen, "idle 200") == 200


def test_a_tmp_that_is_short_of_room_is_not_filled(node, default_jdk, tmp_path):
    app = contained(node, default_jdk, tmp=[tmpfs("/tmp", "size=32m")]).start()
    trace = tmp_path / "a.jfr"
    with spawn("profile", app.pid, "-e", "exception", "-d", 0, "-o", trace) as recorder:
        wait_until(trace.exists, "recording begins")
        ask(app.popen, "raise 4")
        app.path("/tmp/ballast").write_bytes(bytes(20 * 2**20))
        assert "was filling up" in recorder.finish()
    assert "Flight.decline()" in shares(trace, "-e", "exception")
    assert "needs 16 MiB" in run("collect", app.pid, cwd=tmp_path, check=False).stderr
    assert_is_clean(app)
