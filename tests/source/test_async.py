"""profile --async and -e await, on apps whose callers and waits are known."""

import json
import re
import signal
from collections import Counter
from pathlib import Path

import pytest

import jvm
import services
import store
from guests import FAST, only_x86
from harness import run, start
from live import info, shares, spawn, stacks, wait_for_cpu, wait_for_samples, wait_until

pytestmark = only_x86


# What lies between Program.Forever and each BurnX.
CALLERS = {
    "Task": "ViaTask Helper",
    "ValueTask": "ViaValueTask Value Helper",
    "WhenAll": "ViaWhenAll Helper",
    "Timeout": "ViaTimeout Helper",
    "Run": "ViaRun",
    "Iterator": "ViaIterator Numbers Helper",
    "Generic": "ViaGeneric Generic",
    "Pool": "ViaPool Pooled",
    "Recursion": "ViaRecursion" + 5 * " Descend",
}


@pytest.fixture
def trace(tmp_path):
    return tmp_path / "a.nettrace"


@pytest.fixture
def readable(runtime):
    if runtime.major < 8:
        pytest.skip("the memory of .NET is read from version 8 on")
    return runtime


@pytest.fixture(params=["21", pytest.param("25", marks=pytest.mark.thorough)])
def loom(request):
    return jvm.jdk_or_skip(request.param)


def awaits_app(runtime, mode, *flags, env=None):
    return start(runtime, runtime.app("Awaits", "-debug:portable", *flags), mode, env=env)


def record(pid, trace, samples, *options):
    with spawn("profile", pid, "-d", 0, "-o", trace, *options) as recorder:
        wait_for_samples(trace, samples)
        recorder.send_signal(signal.SIGINT)
        recorder.finish()


def from_sidecar(node, app, is_enough, *options):
    trace = node.output / "a.nettrace"
    with node.sidecar(app, "profile", "-d", 0, "-o", trace.name, *options).running() as process:
        is_enough(trace)
        process.send_signal(signal.SIGINT)
        said = process.communicate()[1]
    return trace, said


def weight_under(found, method):
    return sum(n for stack, n in found.items() if any(f.startswith(method + "(") for f in stack))


def percent_of_first(found, first, second):
    return 100 / (1 + weight_under(found, second) / weight_under(found, first))


@pytest.mark.sanitized
@pytest.mark.parametrize("flags", [(), pytest.param(("-optimize-",), marks=pytest.mark.thorough)])
def test_each_way_of_awaiting_gets_its_own_callers_and_no_others(readable, flags, trace):
    with awaits_app(readable, "shapes", *flags) as app:
        record(app.pid, trace, 700, "--async", *FAST)
    whole, total = Counter(), 0
    for stack, count in stacks(trace).items():
        own = " ".join(re.findall(r"^(?:Shapes|Program)\.(\w+)", "\n".join(stack), re.M))
        if found := re.search(r"(.*?) ?Burn(\w+)", own):
            callers, way = found.groups()
            # A method may be resumed before its caller has begun to await it.
            assert f"Forever {CALLERS[way]}".endswith(callers), stack
            # By this frame the report knows a blocked thread of the pool.
            assert any("ThreadPoolWorkQueue.Dispatch" in frame for frame in stack), stack
            whole[way] += count * (callers == f"Forever {CALLERS[way]}")
            total += count
    assert all(whole[way] for way in CALLERS), whole
    assert whole.total() > 0.9 * total


def test_a_process_that_begins_to_use_tasks_while_it_is_sampled(newest_runtime, trace, tmp_path):
    with awaits_app(newest_runtime, "late", env={"BEGIN": str(tmp_path / "begin")}) as app:
        wait_for_cpu(app.pid, 2)  # A younger one is always taken to use them.
        with spawn("profile", app.pid, "-d", 0, "-o", trace, "--async", *FAST) as recorder:
            wait_for_samples(trace, 50)
            (tmp_path / "begin").touch()
            wait_until(lambda: weight_under(stacks(trace), "Program.Forever") > 100, "awaiters")
            recorder.send_signal(signal.SIGINT)
            recorder.finish()
    assert any(
        "Program.Forever(Func<Task>)" in stack and "Shapes.BurnTask()" in stack
        for stack in stacks(trace)
    )


def test_no_async_leaves_stacks_on_their_threads(newest_runtime, trace):
    with awaits_app(newest_runtime, "shapes") as app:
        record(app.pid, trace, 100, "--engine", "agent", "--no-async", *FAST)
    burning = [";".join(stack) for stack in stacks(trace) if "Shapes.Spin()" in stack]
    assert burning and all("WorkerThreadStart" in stack for stack in burning)


def test_two_endpoints_that_share_a_helper_by_default_in_a_sidecar(node, backends):
    # Each request spans several samples, so the error is far below that of independent ones.
    paths = ["/light?rounds=5000000", "/heavy?rounds=5000000"]
    with services.aspnet(backends, node) as shop, store.load(shop.url, paths, clients=3):
        trace, _ = from_sidecar(node, shop.container, lambda t: wait_for_samples(t, 1300), *FAST)
    assert info(trace)["engine"] == "agent"
    found = Counter({s: n for s, n in stacks(trace).items() if "Store.Work.Hash(int)" in s})
    assert percent_of_first(found, "Store.Work.Light", "Store.Work.Heavy") == pytest.approx(
        25, abs=4
    )
    named = weight_under(found, "Store.Work.Light") + weight_under(found, "Store.Work.Heavy")
    assert named > 0.9 * found.total()
    assert any("Kestrel" in frame for frame in found.most_common(1)[0][0])


@pytest.mark.parametrize(
    "options",
    [
        [],
        pytest.param(["-Xint"], marks=pytest.mark.thorough),
        pytest.param(["-XX:-UseCompressedOops", "-XX:+UseParallelGC"], marks=pytest.mark.thorough),
    ],
)
def test_virtual_threads_get_their_outer_callers(loom, options, trace):
    options = [*options, "-XX:+UnlockDiagnosticVMOptions", "-XX:+DebugNonSafepoints"]
    options += ["-Djdk.virtualThreadScheduler.parallelism=2"]
    with jvm.start(loom, "Stacks", "virtual", options=options) as app:
        record(app.pid, trace, 600, "--async", *FAST)
    found = Counter({s: n for s, n in stacks(trace).items() if "Virtual.work()" in s})
    whole = [s for s in found if "[frames on the heap]" not in s and "[broken stack]" not in s]
    assert sum(found[stack] for stack in whole) > 0.9 * found.total()
    for stack in whole:
        assert (stack.count("Virtual.yielding()"), stack.count("Virtual.descend(int)")) == (1, 101)


def test_perf_names_the_option_that_has_those_callers(loom, trace, perf_events):
    with jvm.start(loom, "Stacks", "virtual") as app:
        record(app.pid, trace, 300, "--engine", "perf", *FAST)
    assert "--async has them" in " ".join(run("info", trace).stdout.split())


def waited(app):
    app.stdin.write("\n")
    return [int(word) for word in app.stdout.readline().split()]


def assert_eighty_twenty(app, trace, long, short):
    before = waited(app)
    record(app.pid, trace, 400, "-e", "await")
    first, second = (now - then for now, then in zip(waited(app), before, strict=True))
    found = stacks(trace)
    assert percent_of_first(found, long, short) == pytest.approx(100 / (1 + second / first), abs=5)
    # Twenty loops wait nearly all the time: none is missed, and none counts twice.
    at_once = (weight_under(found, long) + weight_under(found, short)) / info(trace)["duration_ns"]
    assert 18 < at_once < 20.5


@pytest.mark.sanitized
@pytest.mark.parametrize(
    "env",
    [
        {},
        pytest.param({"DOTNET_gcServer": "1"}, marks=pytest.mark.thorough),
        pytest.param({"DOTNET_GCName": "libclrgc.so"}, marks=pytest.mark.thorough),
    ],
)
def test_time_awaited_is_split_while_gcs_move_the_boxes(readable, env, trace):
    with awaits_app(readable, "churn", env=env) as app:
        assert_eighty_twenty(app, trace, "Split.Long", "Split.Short")
    source = (Path(__file__).parent.parent / "workloads/Awaits/Program.cs").read_text()
    line = source[: source.index("the await of Long")].count("\n") + 1
    assert any(f"Split.Long(...):{line}" in stack for stack in stacks(trace, "--lines"))


@pytest.mark.sanitized
def test_time_parked_is_split_while_virtual_threads_come_and_go(loom, trace):
    with jvm.start(loom, "Parked", "split", options=["-Xmx64m"]) as app:
        assert_eighty_twenty(app, trace, "Parked.longWait", "Parked.shortWait")


def endless_waits(trace):
    """How many of each, by stack."""
    duration_ns = info(trace)["duration_ns"]
    return {stack: round(n / duration_ns, 2) for stack, n in stacks(trace).items()}


def test_what_is_awaited_is_on_top_in_every_output(readable, trace, tmp_path):
    outputs = [tmp_path / name for name in ("a.html", "a.svg", "a.pb.gz", "a.speedscope.json")]
    with awaits_app(readable, "sources") as app:
        named = [word for path in (trace, *outputs) for word in ("-o", path)]
        said = run("profile", app.pid, "-e", "await", "-d", "500ms", *named).stdout
    assert endless_waits(trace) == {
        ("Program.Forever(...)", "Sources.Nap(...)", "Task.Delay"): 1,
        ("Program.Forever(...)", "Sources.Enter(...)", "SemaphoreSlim"): 2,
        ("Program.Forever(...)", "Sources.Receive(...)", "Socket"): 3,
        ("Program.Forever(...)", "Sources.Expect(...)", "TaskCompletionSource"): 4,
    }
    assert re.search(r"30\.0% +Sources\.Receive\(\.\.\.\) +Program\.cs:\d+ +for Socket", said)
    assert "SemaphoreSlim" in outputs[1].read_text()
    for path in (trace, *outputs[2:]):
        assert shares(path)["Sources.Enter(...)"] == pytest.approx(20, abs=0.1)
    assert stacks(outputs[2], "-e", "await") == stacks(trace)
    methods = json.loads(run("report", trace, "--json").stdout)["application"]["methods"]
    assert (methods[0]["name"], methods[0]["call"]) == (
        "Sources.Expect(...)",
        "TaskCompletionSource",
    )


@pytest.mark.parametrize(
    "options", [[], pytest.param(["-Xcomp", "-XX:TieredStopAtLevel=1"], marks=pytest.mark.thorough)]
)
def test_every_parked_thread_counts_once(loom, options, trace):
    with jvm.start(loom, "Parked", "sources", options=options) as app:
        record(app.pid, trace, 30, "-e", "await")
    found = Counter()
    for stack, count in endless_waits(trace).items():
        found[[frame for frame in stack if frame.startswith("Parked.")][-1], stack[-1]] += count
    expected = {"Parked.enter()": 2, "Parked.accept()": 3, "Parked.expect()": 4}
    if loom.major >= 24:
        expected |= {"Parked.lock()": 5, "Parked.listen()": 6}
        assert found["Parked.lock()", "monitor"]
    assert {method: count for (method, _), count in found.items()} == pytest.approx(
        expected, abs=0.3
    )
    assert found["Parked.enter()", "java.util.concurrent.Semaphore.acquire()"]


# Whether a class that was just loaded gets in the way depends on addresses, so it takes many JVMs.
@pytest.mark.thorough
def test_parked_threads_are_found_while_classes_are_loaded(loom, trace):
    for _ in range(10):
        with jvm.start(loom, "Parked", "loading") as app:
            for _ in range(8):
                done = run("profile", app.pid, "-e", "await", "-d", "30ms", "-o", trace)
                assert "Parked.expect()" in done.stdout and "trackAllThreads" not in done.stderr


def test_a_process_with_no_awaits_is_no_empty_success(newest_runtime, trace):
    with start(newest_runtime, "Lab", "split") as app:
        done = run(
            "profile",
            app.pid,
            "-e",
            "await",
            "-d",
            "100ms",
            "-o",
            trace.with_suffix(".html"),
            check=False,
        )
    assert done.returncode == 1 and "no async method or virtual thread was waiting" in done.stderr


@pytest.mark.thorough
def test_calls_of_a_web_app_from_a_sidecar(node, backends):
    with (
        services.aspnet(backends, node) as shop,
        store.load(shop.url, ["/quote?ms=300"], clients=4),
        store.load(shop.url, ["/stock?ms=300"], clients=1),
    ):
        store.send(shop.url, ["/quote?ms=300"])
        trace, _ = from_sidecar(
            node, shop.container, lambda t: wait_for_samples(t, 600), "-e", "await"
        )
    found = stacks(trace)
    assert percent_of_first(found, "Store.Pricing.Quote", "Store.Stock.Check") == pytest.approx(
        80, abs=5
    )
    assert (
        max((n, s[-1]) for s, n in found.items() if "Store.Pricing.Quote(...)" in s)[1] == "Socket"
    )


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--async", "--no-agent"], "--async needs the agent"),
        (["--async", "--engine", "perf"], "--async needs the agent"),
        (["--async", "--no-async"], "rule each other out"),
        (["--async", "-e", "alloc"], "--async is for -e cpu and -e wall"),
        (["-e", "await,cpu"], "-e await cannot be recorded together"),
    ],
)
def test_wrong_calls(options, complaint, trace):
    done = run("profile", *options, "-o", trace, "--", "true", check=False)
    assert done.returncode == 2 and complaint in done.stderr


def test_a_runtime_that_is_too_old_says_so(runtime, trace):
    with awaits_app(runtime, "sources") as app:
        for options in ["--async", "-e", "wall"], ["-e", "await"]:
            done = run("profile", app.pid, *options, "-d", "200ms", "-o", trace, check=False)
            assert done.returncode == (runtime.major < 8)
            assert ("only the memory of .NET 8 to" in done.stderr) == (runtime.major < 8)


@pytest.mark.parametrize(
    ("version", "option", "reason"),
    [("17", "-Xmx64m", "JDK 17 has no virtual threads"), ("21", "-XX:+UseZGC", "ZGC")],
)
def test_a_jvm_that_cannot_tell_says_why(version, option, reason, trace):
    with jvm.start(jvm.jdk_or_skip(version), "Guest", "split", options=[option]) as app:
        done = run("profile", app.pid, "-e", "await", "-d", "1s", "-o", trace, check=False)
    assert done.returncode == 1 and reason in done.stderr and "agent" not in done.stderr
