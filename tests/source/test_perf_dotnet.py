"""The perf engine on real .NET runtimes, attached late."""

import itertools
import json
import re
import signal
from collections import Counter

import pytest

from containers import APP_UID
from dotnet_apps import UnavailableError
from harness import Runtime, run, start
from live import (
    info,
    open_sockets,
    shares,
    spawn,
    stacks,
    tell,
    top,
    wait_for_samples,
    wait_until,
    wait_until_idle,
)
from sampling import PERF, holds, is_whole, sample, share_of, with_frame
from web_load import web_load

pytestmark = pytest.mark.usefixtures("perf_events")

FAST = "-i", "1999hz"
MAIN = "Shapes.Program.Main(string[])"
SPLIT = {"Shapes.Loops.Seventy()": 70, "Shapes.Loops.Twenty()": 20, "Shapes.Loops.Ten()": 10}


def in_container(node, runtime, mode, count, *options):
    app, trace = node.app(runtime, mode, name="Shapes").start(), node.output / "a.nettrace"
    sample(app.pid, trace, count, *FAST, *options)
    assert info(trace)["engine"] == "perf"
    return trace


@pytest.mark.sanitized
def test_loops_without_calls_are_split_70_20_10(node, runtime):
    trace = in_container(node, runtime, "loops", 4000)
    # On-stack replacement has left two frames of Forever() on the stack.
    found = with_frame(trace, "Shapes.Loops.Spin(int)")
    for name, percent in SPLIT.items():
        path = MAIN, "Shapes.Loops.Run()", "Shapes.Loops.Forever()", name
        assert share_of(found, lambda s, path=path: holds(s, *path)) == pytest.approx(
            percent, abs=3
        )
    assert share_of(found, is_whole) > 99.5
    assert info(trace)["pid"] == 1 and info(trace)["runtime"].startswith(f".NET {runtime.version}")
    assert any(stack[0] == "Thread 1 (dotnet)" for stack in stacks(trace, "-t"))


def test_a_stack_goes_from_managed_code_into_the_kernel(node, runtime, kernel_events):
    trace = in_container(node, runtime, "kernel", 1000)
    found = with_frame(trace, "Shapes.Kernel.Run()")
    path = r"coreclr_execute_assembly;.*Kernel\.Fill\(nint\);(.*;)?_*getrandom;.*sys_getrandom"
    assert share_of(found, lambda s: is_whole(s) and re.search(path, ";".join(s))) > 97

    page = run("convert", trace, "--format", "svg", "-o", "-").stdout
    colours = dict(re.findall(r'fill="(#\w+)"/><text[^>]*>(application|native|kernel)<', page))
    assert len(colours) == 3


def test_deep_stacks_are_whole_or_marked(node, runtime):
    trace = in_container(node, runtime, "recursion", 900, "-i", "499hz")
    found = with_frame(trace, "Shapes.Recursion.Bottom()")
    for method, depth in ("Thin(int)", 500), ("Chained(int, ref Kilobyte)", 90):
        name = f"Shapes.Recursion.{method}"
        path = MAIN, "Shapes.Recursion.Run()", *[name] * depth, "Shapes.Recursion.Bottom()"
        deep = {stack: count for stack, count in found.items() if name in stack}
        assert share_of(deep, lambda s, path=path: holds(s, *path)) > 97
        # Past the copy's end it takes frame pointers, which the host of .NET Core 3.1 lacks.
        assert share_of(deep, is_whole) > 97 or (runtime.major, depth) == (3, 90)
    fat = with_frame(trace, "Shapes.Recursion.Fat(int, ref Kilobyte)")
    assert all(s[0] == "[stack cut]" for s in fat if "Shapes.Recursion.Bottom()" in s)
    thirds = 2 if runtime.major == 3 else 1
    assert top(trace)["cut"] == pytest.approx(top(trace)["total"] * thirds / 3, rel=0.3)


def test_methods_with_no_frame_pointer_keep_their_callers(runtime, tmp_path):
    trace = tmp_path / "small.nettrace"
    with start(runtime, "Shapes", "small") as app:
        sample(app.pid, trace, 2000, *PERF, *FAST)
    names = ["Run()", "Outer(double)", "Inner(double)", "Leaf(double)"]
    path = (MAIN, *(f"Shapes.Small.{name}" for name in names))
    for depth in range(2, len(path) + 1):
        found = {s: n for s, n in stacks(trace).items() if path[depth - 1] in s}
        assert share_of(found, lambda s, depth=depth: holds(s, *path[:depth])) > 99


def test_code_that_comes_while_recording_is_named(runtime, tmp_path):
    trace = tmp_path / "late.nettrace"
    with (
        start(runtime, "Lab", "late") as app,
        spawn("profile", app.pid, *PERF, *FAST, "-d", 0, "-o", trace) as recorder,
    ):
        wait_for_samples(trace, 200)
        tell(app, "go", "after")
        wait_until(lambda: shares(trace)["Lab.Late.After()"] > 30, "the new code is seen")
        app.kill()
        assert "The process has ended" in recorder.finish()
    # .NET Core 3.1 has no event for the first use of precompiled code.
    if runtime.major >= 5:
        methods = top(trace, "--inclusive")["methods"]
        power = next(m for m in methods if m["name"].startswith("System.Numerics.BigInteger.Pow"))
        assert power["module"] == "System.Runtime.Numerics"


def test_reused_addresses_are_named_by_time(runtime, tmp_path):
    trace = tmp_path / "dynamic.nettrace"
    with start(runtime, "Lab", "dynamic") as app:
        sample(app.pid, trace, 2000, *PERF, *FAST)
    pairs = {pair for stack in stacks(trace) for pair in itertools.pairwise(stack)}
    pairs = {pair for pair in pairs if pair[1].startswith("Lab.Dynamic.Under")}
    assert len(pairs) > 10
    for caller, callee in pairs:
        assert callee == f"Lab.Dynamic.Under{re.match(r'[A-Za-z]*', caller)[0]}()", caller


def test_a_throw_passes_through_native_code(runtime, tmp_path):
    trace = tmp_path / "throw.nettrace"
    with start(runtime, "Shapes", "faults") as app:
        sample(app.pid, trace, 2000, *PERF, *FAST)
    main = {s: n for s, n in stacks(trace, "-t").items() if s[0].startswith(f"Thread {app.pid} ")}
    # The runtime begins to handle the signal on a stack of its own.
    main = {s: n for s, n in main.items() if s[1] != "[stack cut]" or "[signal]" not in s[3:5]}
    assert share_of(main, lambda s: is_whole(s) and holds(s, MAIN, "Shapes.Faults.Run()")) > 98
    assert shares(trace)["Shapes.Faults.Throw()"] > 1 < shares(trace)["Shapes.Faults.Fault(int[])"]


def test_names_read_as_the_source_does(newest_runtime, tmp_path):
    trace = tmp_path / "names.nettrace"
    with start(newest_runtime, "Lab", "names") as app:
        sample(app.pid, trace, 1500, *PERF, *FAST)
    found = with_frame(trace, "Lab.Names.AddAsync(int)")
    assert all(stack.count("Lab.Names.AddAsync(int)") == 1 for stack in found)
    assert any(holds(stack, "Lab.Names.Run()", "Lab.Names.AddAsync(int)") for stack in found)
    assert shares(trace)["Lab.Names.Größe(ref double, int[,], long?)"] > 5
    raw = shares(trace, "--raw")
    assert raw["Lab!Lab.Names+<AddAsync>d__0.MoveNext()"] > 10


def test_wall_clock_time_shows_where_threads_wait(newest_runtime, kernel_events, tmp_path):
    trace = tmp_path / "waits.nettrace"
    with start(newest_runtime, "Shapes", "waits") as app:
        run("profile", app.pid, "-e", "wall", "-d", 3, "-o", trace)
    report = top(trace, "-e", "wall", "--inclusive")
    seconds = Counter({m["name"]: m["inclusive"] / 1e9 for m in report["methods"]})
    assert (report["engine"], report["estimate"]) == ("perf", None)
    assert seconds["Shapes.Waits.Never()"] == pytest.approx(3, abs=0.05)
    assert seconds["Shapes.Waits.Run()"] == pytest.approx(3, abs=0.3)
    assert 2 < seconds["Shapes.Waits.Long()"] / seconds["Shapes.Waits.Short()"] < 4
    assert all(map(is_whole, with_frame(trace, "Shapes.Waits.Never()", "-e", "wall")))


def test_an_idle_process_is_said_to_be_idle(newest_runtime, tmp_path):
    # With tiers, the runtime would go on compiling what our own session made it run.
    with start(newest_runtime, "Lab", "idle", env={"DOTNET_TieredCompilation": "0"}) as app:
        wait_until_idle(app.pid)
        done = run("profile", app.pid, *PERF, "-d", 0.3, cwd=tmp_path, check=False)
    assert done.returncode == 1 and "-e wall shows where it waits" in done.stderr


def test_a_killed_recording_opens_and_leaves_no_session(newest_runtime, tmp_path):
    trace = tmp_path / "killed.nettrace"
    with start(newest_runtime, "Shapes", "loops") as app:
        sockets = open_sockets(app.pid)
        with spawn("profile", app.pid, *PERF, *FAST, "-d", 0, "-o", trace) as recorder:
            wait_for_samples(trace, 500)
            assert open_sockets(app.pid) > sockets
            recorder.send_signal(signal.SIGKILL)
        wait_until(lambda: open_sockets(app.pid) == sockets, "the session has ended")
    assert info(trace)["truncated"] and shares(trace)["Shapes.Loops.Seventy()"] > 50


def test_without_diagnostics_a_perf_map_gives_the_names(node, newest_runtime):
    for map_setting, name in ("0", "[anon]"), ("1", "Shapes.Loops.Spin(int)"):
        env = ["DOTNET_EnableDiagnostics_IPC=0", f"DOTNET_PerfMapEnabled={map_setting}"]
        app = node.app(newest_runtime, "loops", name="Shapes", env=env).start()
        trace = node.output / f"{map_setting}.nettrace"
        said = sample(app.pid, trace, 300, *FAST)
        assert "no names" in said and "DOTNET_EnableDiagnostics_IPC=1" in said
        assert share_of(stacks(trace), lambda s, name=name: s[-1].startswith(name)) > 80
        assert share_of(stacks(trace), is_whole) > 95
        assert "no names" in run("doctor", app.pid, *PERF).stdout
        app.control("pause")


def test_asp_net_under_load(tmp_path):
    try:
        runtime = Runtime.with_aspnet()
    except UnavailableError as error:
        pytest.skip(str(error))
    trace = tmp_path / "web.nettrace"
    with start(runtime, "Web") as app, web_load(app):
        sample(app.pid, trace, 3000, *PERF, "-i", "999hz")
    found = stacks(trace, "-t")

    def is_accounted_for(stack):
        is_runtimes = re.search(r"\(\.NET (Tiered|Finalizer|BGC|Server GC|EventPipe)", stack[0])
        return is_runtimes or any(re.match(r"(System|Microsoft|Web)\..*\)$", f) for f in stack)

    assert share_of(found, is_accounted_for) >= 99
    assert share_of(found, is_whole) >= 98
    assert share_of(found, lambda stack: any("TicketsController" in f for f in stack)) > 1


def test_a_sidecar_with_perfmon(node, newest_runtime):
    app = node.app(newest_runtime, "kernel", name="Shapes").start()
    options = {"uid": 0, "capabilities": ["PERFMON", "SETUID", "SETGID"]}
    node.sidecar(app, "profile", "-d", 1, *FAST, "-o", "a.nettrace", **options).run()
    trace = node.output / "a.nettrace"
    assert info(trace)["engine"] == "perf" and not info(trace)["caveats"]
    assert shares(trace)["Shapes.Kernel.Fill(nint)"] > 50


def test_a_sidecar_with_no_capability_samples_user_space(node, newest_runtime, unprivileged):
    app = node.app(newest_runtime, "loops", name="Shapes").start()
    sidecar = node.sidecar(app, "profile", "-d", 1, *FAST, "-o", "a.nettrace", uid=APP_UID)
    del sidecar.linux["seccomp"]
    assert "user frames only" in sidecar.run().stderr
    assert shares(node.output / "a.nettrace")["Shapes.Loops.Seventy()"] > 50


def test_auto_moves_on_when_perf_is_refused(node, newest_runtime):
    app = node.app(newest_runtime, "split").start()
    said = node.sidecar(app, "profile", "-d", 1, "-o", "a.nettrace").run().stderr
    (line,) = (line for line in said.splitlines() if "seccomp" in line)
    engine = info(node.output / "a.nettrace")["engine"]
    assert engine != "perf" and f"the {engine} engine" in line and "PERFMON" in line

    said = node.sidecar(app, "profile", *PERF).run(status=1).stderr
    report = json.loads(node.sidecar(app, "doctor", *PERF, "--json").run(status=1).stdout)
    (found,) = report["processes"][0]["engines"]
    assert found["cause"] == "seccomp" and "--cap-add PERFMON" in found["docker"]
    assert all(found[part] in said for part in ("detail", "fix", "docker", "kubernetes"))
