"""Every unwinder on a random program: no stack may hold a call that the program does not make."""

import itertools
import re
import subprocess
from collections import Counter

import pytest

from call_graph import CSHARP, JAVA, C, CallGraph
from harness import start
from live import info, stacks
from lttng import with_module
from published import publish
from sampling import is_whole, native, sample, share_of

SAMPLES = {"perf": 6000, "agent": 600}  # The agent's timers fire only at the kernel's ticks.
OWN_FRAME = re.compile(r"Graph\.(\w+)\(.*\)|(F\dx\d|Fail|main)")
GAPS = "[frames skipped]", "[stack cut]", "[broken stack]"
HANDLER_CALLER = re.compile(
    r"CallCatch|CallEHFunclet|EH\.DispatchEx|^libcoreclr\.so\+|^\[\.NET runtime\]"
)
THOROUGH_SEEDS = [pytest.param(seed, marks=pytest.mark.thorough) for seed in (2, 3)]


@pytest.fixture(scope="module", params=[1, *THOROUGH_SEEDS], ids="seed{}".format)
def graph(request):
    return CallGraph(request.param)


def write(graph, language, folder, name):
    (folder / name).write_text(graph.source(language))
    return folder / name


def own_frames(stack):
    """The program's functions, and None where the stack says that it may lack some."""
    found, is_handler = [], False
    for frame in stack:
        if own := OWN_FRAME.fullmatch(frame):
            name = (own[1] or own[2]).replace("Main", "main")
            # The runtime calls a catch block from above the frames that threw.
            if is_handler and name in found:
                del found[found.index(name) :]
            elif is_handler and None in found and found[-1] == "Fail":  # Its method is in the gap.
                del found[found.index(None) + 1 :]
            found.append(name)
        elif frame in GAPS:
            found.append(None)
        is_handler = HANDLER_CALLER.search(frame)
    return found


def assert_calls_are_real(request, graph, app, engine, tmp_path):
    if engine == "perf":
        request.getfixturevalue("perf_events")
    trace = tmp_path / "graph.nettrace"
    sample(app.pid, trace, SAMPLES[engine], "--engine", engine, "-i", "4999hz")
    assert info(trace)["engine"] == engine
    found = {s: n for s, n in stacks(trace).items() if set(own_frames(s)) - {None, "main"}}
    seen, invented = set(), Counter()
    for stack, count in found.items():
        calls = {c for c in itertools.pairwise(own_frames(stack)) if None not in c}
        seen |= calls
        for call in calls - graph.edges:
            invented[call, ";".join(stack)] += count
    assert not invented, "\n".join(f"{n} of {c}: {s}" for (c, s), n in invented.most_common(9))
    # Saying nothing would invent nothing.
    assert len(seen) > len(graph.edges) / 2
    assert share_of(found, lambda stack: is_whole(stack) and "main" in own_frames(stack)) > 98


@pytest.mark.parametrize("engine", SAMPLES)
@pytest.mark.parametrize("code", ["optimized", "replaced"])
def test_coreclr(request, runtime, graph, engine, code, tmp_path):
    dll = tmp_path / "Graph.dll"
    runtime.compile([write(graph, CSHARP, tmp_path, "Graph.cs")], [runtime.framework()], dll)
    # Where calls are not counted, a method stays unoptimized, and each long loop is replaced.
    setting = {"optimized": "TieredCompilation", "replaced": "TC_CallCounting"}[code]
    with start(runtime, dll, env={f"COMPlus_{setting}": "0"}) as app:
        assert_calls_are_real(request, graph, app, engine, tmp_path)


def test_nativeaot(request, runtime, graph, tmp_path):
    if runtime.major < 8:
        pytest.skip("NativeAOT is supported from .NET 8 on")
    source = write(graph, CSHARP, tmp_path, "Graph.cs")
    with native(publish(source, runtime.version, PublishAot=True, AllowUnsafeBlocks=True)) as app:
        assert_calls_are_real(request, graph, app, "perf", tmp_path)


# So short that many samples fall in an epilogue: one with a frame pointer, one with saved
# registers, and one that ends in a tail call.
BRIEF = """using System.Runtime.CompilerServices;
static unsafe class Graph {
    const MethodImplOptions Kept = MethodImplOptions.NoInlining;
    [MethodImpl(Kept)] static long D(long x) => x * x * 3 ^ 7654321;
    [MethodImpl(Kept)] static long Tail(long x) => D(D(x) + x);
    [MethodImpl(Kept)] static long C(long x) => Tail(x) + D(x) + x;
    [MethodImpl(Kept)] static long B(long x) {
        long* a = stackalloc long[(int)(x & 1) + 1];
        return C(*a = x) + *a;
    }
    [MethodImpl(Kept)] static long A(long x) => B(x) + x;
    static void Main() { System.Console.WriteLine("ready"); for (long x = 1;;) x = A(x); }
}"""


def test_nativeaot_in_epilogues(newest_runtime, perf_events, tmp_path):
    (source := tmp_path / "Graph.cs").write_text(BRIEF)
    program = publish(source, newest_runtime.version, PublishAot=True, AllowUnsafeBlocks=True)
    with native(program) as app:
        sample(app.pid, tmp_path / "a.nettrace", 2000, "--engine", "perf", "-i", "4999hz")
    found = {" ".join(map(str, own_frames(stack))) for stack in stacks(tmp_path / "a.nettrace")}
    real = {"main", "main A", "main A B", "main A B C", "main A B C D", "main A B C Tail"}
    assert real <= found | {"main"} <= real | {"", "main A B C Tail D"}


def test_mono(request, mono_app, graph, tmp_path):
    source = write(graph, CSHARP, tmp_path, "Graph.cs")
    subprocess.run(["mcs", "-optimize", "-unsafe", source], check=True)
    settings = [f"{name}={value}" for name, value in with_module(mono_app).items()]
    with native("env", *settings, "mono", source.with_suffix(".exe")) as app:
        assert_calls_are_real(request, graph, app, "perf", tmp_path)


@pytest.mark.parametrize("engine", SAMPLES)
def test_hotspot(request, jdk, graph, engine, tmp_path):
    subprocess.run([jdk.tool("javac"), write(graph, JAVA, tmp_path, "Graph.java")], check=True)
    with native(jdk.tool("java"), "-XX:-UsePerfData", "-cp", tmp_path, "Graph") as app:
        assert_calls_are_real(request, graph, app, engine, tmp_path)


@pytest.mark.parametrize("flag", ["-fomit-frame-pointer", "-fno-omit-frame-pointer"])
def test_native_code(request, graph, flag, tmp_path):
    source, program = write(graph, C, tmp_path, "graph.c"), tmp_path / "graph"
    flags = ["-O2", "-fwrapv", "-fno-optimize-sibling-calls", flag]
    subprocess.run(["gcc", *flags, source, "-o", program], check=True)
    with native(program) as app:
        assert_calls_are_real(request, graph, app, "perf", tmp_path)
