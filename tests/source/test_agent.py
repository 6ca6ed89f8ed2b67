"""The agent engine on real runtimes: what it measures, how it gets in, and when it cannot."""

import re
import signal
import socket
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

import jvm
from containers import APP_UID, DOCKER_CAPABILITIES, NO_PERF_EVENTS
from guests import AGENT, FAST, ask, assert_unharmed, copies_in, only_x86, record, refusal
from harness import run, start
from live import children_of, info, shares, spawn, stacks, top, wait_for_samples, wait_until
from split import SPLIT, assert_split

pytestmark = only_x86

PRECISE_FLAGS = ["-XX:+UnlockDiagnosticVMOptions", "-XX:+DebugNonSafepoints"]
SERIAL = ["-XX:+UseSerialGC", "-Xmx64m"]
JAVA_SPLIT = [f"Guest.{name}(long, int)" for name in ("seventy", "twenty", "ten")]
DOTNET_SPLIT = [f"Lab.Split.{name}()" for name in ("Seventy", "Twenty", "Ten")]

# Then 3 points are 4.1 standard deviations of the largest share.
ENOUGH_SAMPLES = 4000


def assert_methods_split(trace, methods, points):
    found = shares(trace)
    total = sum(found[method] for method in methods)
    assert total > 80, found
    percents = dict(zip(SPLIT, (100 * found[method] / total for method in methods), strict=True))
    assert_split(percents.get, points)


@pytest.fixture
def rigour(request):
    """How many samples to take, and within how many points their split must then be."""
    is_whole = request.config.getoption("runtimes") == "all"
    return (ENOUGH_SAMPLES, 3) if is_whole else (500, 8)


def split_from_sidecar(node, app, methods, rigour):
    trace = node.output / "a.nettrace"
    sidecar = node.sidecar(app, "profile", *FAST, "-d", 0, "-o", trace.name)
    with sidecar.running() as process:
        wait_for_samples(trace, rigour[0])
        process.send_signal(signal.SIGINT)
        said = process.communicate()[1]
    assert "Using the agent engine" in said and "Loaded the agent" in said
    assert info(trace)["engine"] == "agent" and info(trace)["pid"] == 1
    assert_methods_split(trace, methods, rigour[1])
    return trace


@pytest.mark.sanitized
def test_dotnet_from_a_sidecar_with_no_privilege(node, runtime, rigour):
    app = node.app(runtime, "split")
    app.linux["seccomp"] = NO_PERF_EVENTS
    trace = split_from_sidecar(node, app.start(), DOTNET_SPLIT, rigour)
    hot = [stack for stack in stacks(trace, "-t") if stack[-1] == DOTNET_SPLIT[0]]
    assert hot and all(s[0] == "Thread 1 (dotnet)" and "Lab.Split.Run()" in s for s in hot)


def test_a_jvm_from_a_sidecar_with_no_privilege(node, jdk, rigour):
    app = node.java_app(jdk, "Guest", "split", options=[*SERIAL, *PRECISE_FLAGS])
    app.linux["seccomp"] = NO_PERF_EVENTS
    trace = split_from_sidecar(node, app.start(), JAVA_SPLIT, rigour)
    assert any("the worker of this app" in stack[0] for stack in stacks(trace, "-t"))
    assert_unharmed(app.popen)


def test_async_profilers_line_leaves_the_svg_on_the_host(node, default_jdk, tmp_path):
    app = node.java_app(default_jdk, "Guest", "split", options=[*SERIAL, *PRECISE_FLAGS])
    app.linux["seccomp"] = NO_PERF_EVENTS
    svg = tmp_path / "title.svg"
    done = run("profile", "-d", 1, "-f", svg, "--title", "title", "-e", "itimer", app.start().pid)
    assert re.search(r"Engine +agent", done.stderr)
    texts = [element.text or "" for element in ElementTree.parse(svg).iter()]
    assert "title" in texts and any("Guest.seventy" in text for text in texts)


@pytest.mark.parametrize("way", ["root", "user namespace", "SETUID SETGID"])
def test_root_loads_it_into_any_container(node, newest_runtime, way):
    options = {"uid": 0, "capabilities": DOCKER_CAPABILITIES} if way == "root" else {}
    app = node.app(newest_runtime, "split", **options)
    app = (app.in_user_namespace() if way == "user namespace" else app).start()
    args = ["profile", *AGENT, *FAST, "-t", "-d", 1, "-o", "-", "--format", "collapsed"]
    if way.isupper():
        done = node.sidecar(app, *args, uid=0, capabilities=way.split()).run()
    else:
        done = run(*args, app.pid)
    assert re.search(r"^Thread 1 \(dotnet\);.*Seventy", done.stdout, re.MULTILINE)


def test_what_offers_the_agent_has_nothing_of_the_host(node, newest_runtime, tmp_path):
    """The container's user may trace that process, and look through its /proc folder."""
    app = node.app(newest_runtime, "idle").start()
    (path,) = app.path("/tmp").glob("dotnet-diagnostic-*")
    with socket.socket(socket.AF_UNIX) as stuck:
        stuck.connect(str(path))  # The runtime waits for this client, and so the holder stays.
        with spawn("profile", app.pid, *AGENT, "-o", tmp_path / "a.html") as recorder:

            def holder():
                pids = [pid for child in children_of(recorder.pid) for pid in children_of(child)]
                found = [Path(f"/proc/{pid}") for pid in pids]
                return next((p for p in found if (p / "fd").stat().st_uid == APP_UID), None)

            ours, theirs = wait_until(holder, "the holder is there"), Path(f"/proc/{app.pid}")
            for name in "cgroup", "ipc", "mnt", "net", "pid", "user", "uts":
                assert (ours / "ns" / name).readlink() == (theirs / "ns" / name).readlink()
            assert (ours / "root").samefile(theirs / "root") and (ours / "cwd").samefile(
                ours / "root"
            )
            status = (ours / "status").read_text()
            assert "CapPrm:\t0000000000000000" in status and "Seccomp:\t2" in status
            assert str((ours / "exe").readlink()).startswith("/memfd:")
            assert not (ours / "environ").read_bytes()
            files = sorted(str(fd.readlink())[:7] for fd in (ours / "fd").iterdir())
            assert files == ["/memfd:", "socket:"]
        wait_until(lambda: not (ours / "exe").exists(), "it has ended with the collector")


def test_the_rate_that_was_achieved_is_told(newest_runtime, tmp_path):
    trace = tmp_path / "a.nettrace"
    with start(newest_runtime, "Lab", "split") as app:
        said = record(app.pid, trace, "-i", "200us", samples=200)
    facts = info(trace)
    assert "5000 Hz was asked for" in said and facts["interval_ns"] >= 900_000
    assert top(trace)["total"] == pytest.approx(facts["samples"] * facts["interval_ns"], rel=0.01)
    assert top(trace)["total"] == pytest.approx(facts["process_cpu_ns"], rel=0.25)


def test_wall_clock_time_adds_up_for_every_thread(newest_runtime, tmp_path):
    trace = tmp_path / "a.nettrace"
    with start(newest_runtime, "Lab", "split") as app:
        run("profile", app.pid, *AGENT, "-e", "wall", "-d", 2, "-o", trace)
    by_thread = {}
    for stack, count in stacks(trace, "-e", "wall", "-t").items():
        by_thread.setdefault(stack[0], {})[stack] = count
    totals = {name: sum(found.values()) for name, found in by_thread.items()}
    sleepers = [name for name in totals if re.search(r"sleeper-1\d", name)]
    (main,) = (name for name in totals if name.startswith(f"Thread {app.pid} "))
    expected = 2e9 / info(trace)["interval_ns"]
    assert len(sleepers) == 10
    for name in *sleepers, main:
        assert totals[name] == pytest.approx(expected, rel=0.3), name
    for name in sleepers:
        assert "Lab.Split.Sleeper(object)" in max(by_thread[name], key=by_thread[name].get)


@pytest.mark.thorough
def test_precise_gives_inlined_methods_their_time(jdk, tmp_path):
    before, after = tmp_path / "before.nettrace", tmp_path / "after.nettrace"
    with jvm.start(jdk, "Guest", "split", options=[*SERIAL, "-XX:-BackgroundCompilation"]) as app:
        record(app.pid, before, samples=100)
        assert "DebugNonSafepoints" not in record(app.pid, after, "--precise", samples=500)
        assert_unharmed(app)
    assert_methods_split(after, JAVA_SPLIT, 8)


@pytest.mark.thorough
def test_precise_does_not_leave_an_endless_loop_to_the_interpreter(jdk, tmp_path):
    trace = tmp_path / "a.nettrace"
    with jvm.start(jdk, "Guest", "loop", options=[*SERIAL, "-XX:-BackgroundCompilation"]) as app:
        assert ask(app)[0]
        costs = []
        for options in [], ["--precise"], []:
            rounds = ask(app)[0]
            record(app.pid, trace, *options, samples=100)
            costs.append(info(trace)["process_cpu_ns"] / (ask(app)[0] - rounds))
            trace.unlink()
    # The interpreter takes ten times the CPU time for a round.
    assert costs[2] < 3 * costs[0]


def test_no_agent_loads_nothing(node, newest_runtime):
    app = node.app(newest_runtime, "split").start()
    said = node.sidecar(app, "profile", "--no-agent", "-d", 1, "-o", "a.nettrace").run().stderr
    assert "Using the eventpipe engine" in said
    assert "agent: works" in node.sidecar(app, "doctor").run().stdout
    assert not copies_in(app.pid)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--no-agent", *AGENT], "rules out"),
        (["--precise", "--no-agent"], "needs the agent"),
        (["--precise", "--engine", "perf"], "needs the agent"),
        (["--precise"], "is for a JVM"),
        ([*AGENT, "-i", "10us"], "the interval must be"),
        ([*AGENT, "-e", "alloc"], "the agent engine cannot"),
    ],
)
def test_wrong_calls(options, complaint, tmp_path):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as cat:
        done = run("profile", cat.pid, *options, check=False, cwd=tmp_path)
    assert done.returncode == 2 and complaint in done.stderr


def test_auto_moves_on_from_a_jvm_that_takes_no_agents(default_jdk, tmp_path):
    if default_jdk.major < 11:
        pytest.skip("this JDK has no such flag")
    options = [*SERIAL, "-XX:-EnableDynamicAgentLoading"]
    with jvm.start(default_jdk, "Guest", "split", options=options) as app:
        assert "EnableDynamicAgentLoading" in refusal(app.pid, "agents-disabled", tmp_path)
        done = run("profile", app.pid, "-e", "itimer", "-d", 2, "-o", tmp_path / "a.html")
    assert "since agent is not possible" in done.stderr


@pytest.mark.parametrize(
    ("variable", "cause"),
    [
        ("DOTNET_EnableDiagnostics_Profiler", "agents-disabled"),
        ("DOTNET_EnableDiagnostics", "diagnostics-disabled"),
    ],
)
def test_dotnet_that_cannot_load_it(newest_runtime, variable, cause, tmp_path):
    with start(newest_runtime, "Lab", "idle", env={variable: "0"}) as app:
        assert variable in refusal(app.pid, cause, tmp_path)
        assert not copies_in(app.pid)
