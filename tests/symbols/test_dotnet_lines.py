"""Lines of .NET methods: from addresses to IL offsets, and from those to the source."""

import json
import os
import random
import re
import shutil
import subprocess

import pytest

import elf
import published
from answers import ask, collapsed, convert
from harness import ROOT, run, start
from sampling import sample
from source_lines import LINE, SOURCE, copy_of_app, lines_of
from test_symbols import Frames

TWO_LOOPS = "Lines.TwoLoops("


@pytest.fixture(params=["perf", "agent", "eventpipe"])
def engine(request):
    if request.param == "perf":
        request.getfixturevalue("perf_events")
    return request.param


def record(app, trace, engine, count=300, *options):
    return sample(app.pid, trace, count, "--engine", engine, *options)


def assert_loops_have_lines(trace, *options):
    found = lines_of(trace, TWO_LOOPS, *options)
    assert found.get(LINE["seventy"], 0) + found.get(LINE["thirty"], 0) > 95, found


@pytest.mark.parametrize(
    "engine",
    ["perf", "eventpipe", pytest.param("agent", marks=pytest.mark.thorough)],
    indirect=True,
)
def test_two_loops_read_seventy_and_thirty(runtime, engine, tmp_path):
    trace = tmp_path / "loops.nettrace"
    dll = copy_of_app(runtime, tmp_path / "app")
    with start(runtime, dll, "loops") as app:
        # Four points are four standard deviations of 2,100 samples.
        record(app, trace, engine, 2500, "-i", "1ms")
    shutil.rmtree(dll.parent)
    found = lines_of(trace, TWO_LOOPS)
    assert found[LINE["seventy"]] == pytest.approx(70, abs=4)
    assert found[LINE["thirty"]] == pytest.approx(30, abs=4)
    assert lines_of(trace, "Lines.Main(", above=TWO_LOOPS).keys() == {LINE["calls loops"]}


def test_allocations_locks_and_exceptions_have_lines(runtime, engine, tmp_path):
    trace = tmp_path / "events.nettrace"
    with start(runtime, runtime.app("Lines", "-debug:portable"), "events") as app:
        options = "--engine", engine, "-e", "cpu,alloc,lock,exception"
        run("profile", app.pid, "-d", "2s", "-o", trace, *options)
    assert lines_of(trace, "Lines.Allocate(", "-e", "alloc").keys() == {LINE["allocates"]}
    assert lines_of(trace, "Lines.Contend(", "-e", "lock").keys() == {LINE["locks"]}
    assert lines_of(trace, "Lines.Generic", "-e", "exception").keys() == {LINE["throws"]}


def assert_calls_have_lines(trace, engine):
    # EventPipe's stacks leave a handler's frame out, and have the method where it threw.
    catch = "throws" if engine == "eventpipe" else "in catch"
    calls = lines_of(trace, "Lines.Generic", above="Lines.Spin(")
    assert calls.keys() == {LINE["in try"], LINE[catch]}
    assert lines_of(trace, "Lines.Awaits(", above="Lines.Spin(").keys() == {LINE["after await"]}
    assert lines_of(trace, "Lines.Spin(")[LINE["spin"]] > 90


@pytest.mark.parametrize("engine", ["perf", "eventpipe"], indirect=True)
def test_a_launched_command_with_an_embedded_pdb(runtime, engine, tmp_path):
    trace, dll = tmp_path / "calls.nettrace", runtime.app("Lines", "-debug:embedded")
    command = runtime.dotnet, dll, "calls", 1500
    run("profile", "--engine", engine, "-i", "1ms", "-o", trace, "--", *command)
    assert_calls_have_lines(trace, engine)


def test_a_replaced_method_gets_no_false_caller_once_the_command_has_ended(
    runtime, perf_events, tmp_path
):
    """Its samples are all walked too late to read its code."""
    trace, dll = tmp_path / "calls.nettrace", runtime.app("Lines", "-debug:embedded")
    command = runtime.dotnet, dll, "calls", 200
    run("profile", "--engine", "perf", "-i", "500us", "-o", trace, "--", *command)
    stacks = [stack for stack in collapsed(trace) if "Lines.Spin(" in stack]
    assert stacks and not [stack for stack in stacks if stack.count("Lines.Spin(") > 1]


@pytest.mark.parametrize("version", ["10.0", pytest.param("8.0", marks=pytest.mark.thorough)])
def test_precompiled_code(version, engine, tmp_path, monkeypatch):
    trace = tmp_path / "precompiled.nettrace"
    program = published.publish("Lines", version, PublishReadyToRun=True)
    monkeypatch.setenv("DOTNET_TieredCompilation", "0")  # which keeps precompiled code for good
    with published.running(program, "calls") as app:
        record(app, trace, engine, 300, "-i", "1ms")
    assert_calls_have_lines(trace, engine)


def test_a_pdb_of_another_build_is_refused(newest_runtime, engine, tmp_path):
    trace, dll = tmp_path / "app.nettrace", copy_of_app(newest_runtime, tmp_path / "app")
    right = dll.with_suffix(".pdb").rename(tmp_path / "Lines.pdb")
    other = newest_runtime.app("Lines", "-debug:portable", "-optimize-").with_suffix(".pdb")
    shutil.copy(other, dll.parent)
    with start(newest_runtime, dll, "loops") as app:
        record(app, trace, engine, 100, "-i", "1ms")
    assert lines_of(trace, TWO_LOOPS).keys() == {None}
    said = ask("convert", trace, "--format", "collapsed", "-o", "-").stderr
    assert f"Lines.dll has no lines: {dll.parent}/Lines.pdb is of another build" in said
    assert lines_of(trace, TWO_LOOPS, "--symbols", other).keys() == {None}
    assert_loops_have_lines(trace, "--symbols", right)
    assert_loops_have_lines(trace, "--symbols", tmp_path)


def test_lines_reach_every_output(newest_runtime, go, tmp_path):
    trace, pprof = tmp_path / "app.nettrace", tmp_path / "app.pb.gz"
    with start(newest_runtime, newest_runtime.app("Lines", "-debug:portable"), "loops") as app:
        record(app, trace, "eventpipe")
        threads = run("stacks", app.pid).stdout
    assert f"Lines.Main(string[])  Lines.cs:{LINE['calls loops']}" in threads
    run("convert", trace, "-o", pprof)
    places = elf.tool(go, "tool", "pprof", "-raw", "-symbolize=none", pprof)
    assert f"Lines.TwoLoops(long, int) {SOURCE}:{LINE['thirty']}" in places
    frames = json.loads(convert(trace, "speedscope"))["shared"]["frames"]
    (loops,) = (frame for frame in frames if frame["name"].startswith(TWO_LOOPS))
    assert (loops["file"], loops["line"]) == (str(SOURCE), LINE["seventy"])
    assert not any(re.search(r":\d", stack) for stack in collapsed(trace))
    table = run("report", trace, "topN", "-n", 1, "--lines").stdout
    assert f"Lines.TwoLoops(long, int):{LINE['seventy']}" in table


@pytest.mark.thorough
def test_a_trace_of_dotnet_trace_gets_lines_from_symbols(newest_runtime, dotnet_trace, tmp_path):
    trace, dll = tmp_path / "app.nettrace", newest_runtime.app("Lines", "-debug:portable")
    command = [dotnet_trace, "collect", "-o", trace, "--", newest_runtime.dotnet, dll]
    env = {**os.environ, **newest_runtime.tool_env}
    subprocess.run([*command, "loops", "1500"], env=env, check=True, capture_output=True)
    assert lines_of(trace, TWO_LOOPS).keys() == {None}
    found = lines_of(trace, "Lines.Main(", "--symbols", dll.parent, above=TWO_LOOPS)
    assert found.keys() == {LINE["calls loops"]}


def test_dynamic_methods_have_their_parameters(runtime, engine, tmp_path):
    if runtime.major < 8:
        pytest.skip("types are read from the memory of .NET 8 and later")
    trace = tmp_path / "dynamic.nettrace"
    with start(runtime, runtime.app("Lines", "-debug:portable"), "dynamic") as app:
        record(app, trace, engine, 100, "-i", "1ms")
    frames = {frame for stack in collapsed(trace) for frame in stack.split(";")}
    (method,) = (frame for frame in frames if frame.startswith("lambda_method"))
    assert method.endswith("(Closure, Uri, Dictionary<string, int[]>, TimeSpan, object)")


def random_source(rng):
    """Methods whose lines jump far and near, both ways, between files and into hiding."""
    yield "class P { static int x; static void Main() {}"
    for method in range(500):
        yield f"static void M{method}() {{"
        for _ in range(rng.randrange(16)):
            line = rng.randrange(1, rng.choice([50, 10_000, 16_000_000]))
            file = rng.choice(["", '"/src/ü/A.cs"', '"C:\\b\\B.cs"', f'"/{method}.cs"'])
            yield rng.choice(["#line hidden", f"#line {line} {file}", ""])
            yield " " * rng.randrange(200) + "x +=\n" * rng.choice([1, 1, 2, 9]) + "1;"
        yield "}"
    yield "}"


def test_lines_are_those_of_system_reflection_metadata(newest_runtime, tmp_path):
    source, pdb, dump = tmp_path / "P.cs", tmp_path / "P.pdb", tmp_path / "Dump.dll"
    source.write_text("\n".join(random_source(random.Random(1))))
    frameworks = [newest_runtime.framework()]
    newest_runtime.compile([source], frameworks, tmp_path / "P.dll", "-debug:portable")
    newest_runtime.compile([ROOT / "tests/readers/PdbDump.cs"], frameworks, dump)
    done = subprocess.run([newest_runtime.dotnet, dump, pdb], capture_output=True, check=True)
    pdb_id, *points = done.stdout.decode().splitlines()
    assert len(points) > 3000
    methods, expected, trace = {}, {}, Frames()
    for row, offset, line, file in (point.split(" ", 3) for point in points):
        methods.setdefault(int(row), []).append((int(offset), int(line), file))
    for row, points in methods.items():
        visible = [point for point in points if point[1]]
        for offset in {max(0, point[0] - back) for point in points for back in (0, 1)}:
            name = f"{row}+{offset}"
            point = max((p for p in visible if p[0] <= offset), default=min(visible, default=None))
            expected[name] = point[1:] if point else (None, None)
            frame = trace.frame(name, offset=row << 32 | offset, path=pdb.name, build_id=pdb_id)
            trace.cpu([frame], 1)
    frames = json.loads(convert(trace.finish(), "speedscope", "--symbols", pdb))["shared"]["frames"]
    assert {f["name"]: (f.get("line"), f.get("file")) for f in frames} == expected
