"""The perf engine on real JVMs: workloads whose stacks are known, and javac."""

import itertools
import os
import re
import stat
import subprocess
from collections import Counter
from pathlib import Path

import pytest

import jvm
import live
from containers import APP_UID, Container, bind, tmpfs
from dotnet_apps import UnavailableError
from guests import only_x86
from harness import ROOT, SIDEFLAME, run
from split import assert_split

SOURCES = ROOT / "tests/workloads/Stacks"
DETAIL = ["-XX:+UnlockDiagnosticVMOptions", "-XX:+DebugNonSafepoints"]
ADVICE = "start the JVM with " + " ".join(DETAIL)
CUT = ("[broken stack]", "[stack cut]")
PERF = "--engine", "perf"

pytestmark = pytest.mark.usefixtures("perf_events")


def compile_commands(command, *methods):
    return ["-XX:CompileCommand=quiet", *(f"-XX:CompileCommand={command},{m}" for m in methods)]


INLINED = ["-Xbatch", *compile_commands("inline", "Split::seventy", "Split::twenty", "Split::ten")]


def record(pid, trace, samples, engine="perf"):
    """Go on until there are enough samples, however busy the machine is. Returns the messages."""
    command = "profile", "-p", pid, "--engine", engine, "-i", "997hz", "-d", "2m", "-o", trace
    with live.spawn(*command) as recorder:
        live.wait_for_samples(trace, samples)
        recorder.terminate()
        return recorder.finish()


@pytest.fixture
def trace(tmp_path):
    return tmp_path / "java.nettrace"


@pytest.fixture
def profile(jdk, trace):
    def profile_mode(*mode, options=(), samples=500):
        with jvm.start(jdk, "Stacks", *mode, options=options) as app:
            return record(app.pid, trace, samples)

    return profile_mode


def stacks_of(trace, thread, *options):
    """Raw stacks of the threads whose names match."""
    found = Counter()
    for (label, *stack), count in live.stacks(trace, "--raw", "-t", *options).items():
        if re.search(rf"\({thread}\)$", label):
            found[tuple(stack)] += count
    return found


def share(stacks, pattern):
    """In percent, of the stacks whose frames, joined by semicolons, have a match."""
    matching = sum(n for stack, n in stacks.items() if re.search(pattern, ";".join(stack)))
    return 100 * matching / stacks.total()


def whole(stacks):
    return 100 * sum(n for stack, n in stacks.items() if stack[0] not in CUT) / stacks.total()


def assert_whole_paths_split(trace):
    stacks = stacks_of(trace, "main")
    path = r"^Stacks\.main;Split\.run;Split\.round;Split\.{}(;|$)"
    assert_split(lambda name: share(stacks, path.format(name)), 3)


def source_line(mark):
    lines = (SOURCES / "Stacks.java").read_text().splitlines()
    return next(n for n, line in enumerate(lines, 1) if line.endswith(f"// line: {mark}"))


def assert_lines(trace, go):
    """As pprof reads them."""
    pprof = trace.with_suffix(".pprof")
    run("convert", trace, "--format", "pprof", "-o", pprof)
    command = [go, "tool", "pprof", "-traces", "-lines", pprof]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    pairs = re.findall(r"Split\.seventy\S* .*?Stacks\.java:(\d+).*\n.*Stacks\.java:(\d+)", text)
    assert (str(source_line("seventy")), str(source_line("round"))) in pairs
    assert {int(line) - source_line("seventy") for line, _ in pairs} <= {0, 1}


@pytest.mark.sanitized
def test_an_inlined_split_is_found(profile, trace):
    assert ADVICE not in profile("split", options=DETAIL + INLINED, samples=4000)
    assert_whole_paths_split(trace)
    assert "Split.seventy(long, int)" in live.shares(trace)


@pytest.mark.parametrize("options", [DETAIL + INLINED, ["-Xint"]], ids=["inlined", "interpreted"])
def test_frames_have_their_lines(profile, trace, go, options):
    profile("split", "brief", options=options, samples=200)
    assert_lines(trace, go)


@pytest.mark.parametrize("tier", ["-XX:TieredStopAtLevel=1", "-XX:-TieredCompilation"])
def test_the_split_is_found_in_the_code_of_each_compiler(profile, trace, tier):
    profile("split", "brief", options=["-Xbatch", "-XX:-Inline", tier], samples=4000)
    assert_whole_paths_split(trace)


def test_a_sidecar_finds_the_split_in_a_container(jdk, node):
    # conda-forge's JDKs have their libraries beside them, and Debian's its settings in /etc.
    folders = [jdk.home.parent if jdk.home.name == "jvm" else jdk.home, jdk.app("Stacks")]
    mounts = [bind(node.reachable(folder), folder) for folder in folders]
    mounts += [bind(path, path) for path in ("/usr", "/lib", "/lib64", "/etc")]
    command = jdk.command("Stacks", "split", options=DETAIL + INLINED)
    app = Container(node, command, uid=APP_UID, mounts=[tmpfs("/tmp"), *mounts]).start()
    args = "profile", *PERF, "-i", "1999hz", "-d", "4s", "-o", "java.nettrace"
    node.sidecar(app, *args, capabilities=["PERFMON"]).run()
    assert_whole_paths_split(node.output / "java.nettrace")


SHAPES = "Neighbour", "Constant", "Matrix", "Interface", "Straight", "Lambda", "Folded", "Endless"
COLLECTORS = [
    "Serial",
    *(pytest.param(gc, marks=pytest.mark.thorough) for gc in ("Parallel", "G1")),
]


@pytest.mark.parametrize("engine", ["perf", pytest.param("agent", marks=only_x86)])
@pytest.mark.parametrize("collector", COLLECTORS)
def test_a_hot_inlined_method_is_named_with_default_flags(jdk, trace, collector, engine):
    # Compiling in the foreground changes no code, but makes it ready when the app is.
    with jvm.start(jdk, "Stacks", "inlined", options=[f"-XX:+Use{collector}GC", "-Xbatch"]) as app:
        record(app.pid, trace, 1500, engine=engine)
    for shape in SHAPES:
        stacks = stacks_of(trace, shape)
        assert share(stacks, r"\.hot\b[^;]*$") >= 90, stacks
    for shape in "Constant", "Interface":
        assert share(stacks_of(trace, shape), r";Inlined[\w$]+\.hot$") >= 90


def test_methods_that_cannot_be_told_apart_share_a_frame(profile, trace):
    options = ["-XX:+UseSerialGC", "-Xbatch"]
    assert ADVICE in profile("inlined", options=options, samples=700)
    assert ADVICE in run("report", trace).stderr + run("info", trace).stdout
    both = r"Straight\.round;\[Inlined\$Straight\.round or Inlined\$Straight\.hot\b[^;]*\]$"
    assert share(stacks_of(trace, "Straight"), both) >= 90


def test_no_loop_is_blamed_for_its_neighbour_with_default_flags(profile, trace):
    profile("split", options=["-XX:+UseSerialGC", *INLINED], samples=2500)
    stacks = stacks_of(trace, "main")
    for method, expected in ("seventy", 70), ("twenty", 20), ("ten", 10):
        alone, listed = (share(stacks, rf"{start}Split\.{method}\b") for start in (";", ""))
        assert alone - 4 < expected < listed + 4, stacks


def test_no_warning_where_nothing_can_be_misplaced(profile, trace):
    options = ["-Xbatch", *compile_commands("dontinline", "Plain::spin")]
    assert ADVICE not in profile("plain", options=options)
    assert share(stacks_of(trace, "main"), r"^Stacks\.main;Plain\.run;Plain\.spin") > 95


CALLEES = {
    "Stacks.main": {"Calls.run"},
    "Calls.run": {"Calls.round", "Stacks.running"},
    "Calls.round": {"Calls.byInterface", "Calls.byClass"},
    "Calls.byInterface": {f"Calls${shape}.area" for shape in "ABCD"},
    "Calls.byClass": {f"Calls${shape}.side" for shape in "ABCD"},
    "Calls$A.area": {"Calls.leafA"},
    "Calls$B.area": {"Calls.many"},
    "Calls$C.area": {"Calls.leafC"},
    "Calls$D.area": {"Calls.thrower"},
}
TIERS = {
    "interpreter": ["-Xint"],
    "c1": ["-XX:TieredStopAtLevel=3"],
    "c2": ["-XX:-TieredCompilation"],
    "mixed": compile_commands("exclude", "Calls::byInterface", "Calls::many", "Calls::leaf*"),
    "frame-pointers": ["-XX:+PreserveFramePointer"],
}


@pytest.mark.thorough
@pytest.mark.parametrize("tier", TIERS)
def test_half_built_frames_have_their_true_callers(profile, trace, tier):
    profile("calls", options=["-XX:-Inline", *TIERS[tier]], samples=1000)
    stacks = stacks_of(trace, "main")
    seen = set()
    for stack in stacks:
        own = [frame for frame in stack if frame.startswith(("Calls", "Stacks"))]
        assert stack[0] in (*CUT, "Stacks.main")
        for caller, callee in itertools.pairwise(own):
            assert callee in CALLEES.get(caller, ()), stack
            seen.add(callee)
    assert whole(stacks) >= 99
    assert len(seen) >= 10


def test_time_outside_java_is_under_its_java_callers(profile, trace):
    profile("library", options=[*DETAIL, "-XX:+UseSerialGC", "-Xmx32m"], samples=1500)
    stacks = stacks_of(trace, "main")
    assert whole(stacks) >= 99
    for path in (
        r"Library\.compress;.*Deflater\.deflateBytes\w*;Java_java_util_zip_Deflater_\w+;",
        r"(Library\.copy;)?jbyte_disjoint_arraycopy",
        r"Library\.callBack;.*Class\.forName0;.*JVM_FindClass.*;Library\$Loader\.loadClass;Plain",
    ):
        assert share(stacks, r"^Stacks\.main;Library\.run;" + path) > 1, path
    collector = {s: n for s, n in live.stacks(trace).items() if "VMThread::run()" in s}
    assert any("MarkSweep" in frame or "FullGC" in frame for s in collector for frame in s)
    assert whole(Counter(collector)) >= 95


@pytest.mark.parametrize("options", [["-Xint"], ["-Xbatch"]], ids=["interpreted", "compiled"])
def test_java_callers_are_found_past_native_code_that_cannot_be_walked(
    profile, trace, tmp_path, options
):
    library = tmp_path / "libspin.so"
    flags = "-O2", "-shared", "-fPIC", "-fomit-frame-pointer", "-fno-asynchronous-unwind-tables"
    subprocess.run(["cc", *flags, "-o", library, SOURCES / "spin.c"], check=True)
    profile("jni", library, options=options, samples=300)
    path = r"^Stacks\.main;Jni\.run;Jni\.call;Jni\.spin;(\[frames skipped\]|Java_Jni_spin)"
    assert share(stacks_of(trace, "main"), path) > 95


def test_a_deoptimized_frame_keeps_its_inlined_methods(profile, trace):
    options = ["-Xbatch", *compile_commands("dontinline", "Deoptimize::inner")]
    profile("deoptimize", options=options, samples=200)
    path = r"^Stacks\.main;Deoptimize\.run;Deoptimize\.outer;Deoptimize\.middle;Deoptimize\.inner"
    assert share(stacks_of(trace, "main"), path) > 99


def test_deep_stacks_are_whole_up_to_the_copy_and_then_cut(profile, trace):
    profile("deep", 300, samples=300)
    assert (
        share(stacks_of(trace, "main"), r"^Stacks\.main;Deep\.run(;Deep\.descend){300};Plain") > 50
    )
    trace.unlink()
    profile("deep", 5000, options=["-Xint", "-Xss8m"], samples=100)
    assert share(stacks_of(trace, "main"), r"^\[stack cut\](;Deep\.descend){100}") > 80


NAMES = {"checkout-worker-with-a-long-name-1", "größe-of-the-latin-1-thread", "注文-処理-🧵-thread"}
HEAPS = {
    "default": (8, []),
    "wide": (8, ["-XX:-UseCompressedOops", "-XX:-UseCompressedClassPointers"]),
    "compact": (25, ["-XX:+UseCompactObjectHeaders"]),
    "z": (17, ["-XX:+UseZGC", "-XX:+DisableExplicitGC"]),
}


@pytest.mark.parametrize("heap", HEAPS)
def test_threads_have_their_java_names(jdk, profile, trace, heap):
    since, options = HEAPS[heap]
    if jdk.major < since:
        pytest.skip(f"it came with JDK {since}")
    profile("names", options=options, samples=300)
    labels = {stack[0] for stack in live.stacks(trace, "-t")}
    assert {label.partition("(")[2][:-1] for label in labels} >= NAMES


@pytest.mark.thorough
def test_no_thread_gets_anothers_name_while_the_collector_moves_them(jdk, trace):
    options = ["-XX:+UseSerialGC", "-XX:MarkSweepDeadRatio=0"]
    with jvm.start(jdk, "Stacks", "moving", options=options) as app:
        record(app.pid, trace, 5000)
    labels = "\n".join(stack[0] for stack in live.stacks(trace, "-t"))
    pairs = set(re.findall(r"Thread (\d+) \(thread-with-the-moving-name-(\d+)\)", labels))
    assert pairs and all(len(set(column)) == len(pairs) for column in zip(*pairs, strict=True))


def test_a_sleeping_thread_has_its_java_stack(jdk, trace, kernel_events):
    with jvm.start(jdk, "Stacks", "names") as app:
        run("profile", "-p", app.pid, *PERF, "-e", "wall", "-d", "1s", "-o", trace)
    stacks = stacks_of(trace, "renamed-main-that-sleeps", "-e", "wall")
    assert share(stacks, r"^Stacks\.main;Names\.run;Names\.nap;java\.lang\.Thread\.sleep") > 90


def test_virtual_threads_are_walked_as_far_as_they_are_mounted(jdk, profile, trace):
    if jdk.major < 21:
        pytest.skip("virtual threads came with JDK 21")
    options = ["-Djdk.virtualThreadScheduler.parallelism=2", *DETAIL]
    profile("virtual", options=options, samples=1000)
    stacks = stacks_of(trace, "ForkJoinPool-.*")
    carrier = r"^java\.util\.concurrent\.ForkJoinWorkerThread\.run;.*Continuation\.run;"
    assert share(stacks, carrier + r".*VirtualThread\.run;.*Virtual\.steady;Plain\.spin") > 10
    assert share(stacks, carrier + r"\[frames on the heap\];(Virtual\.descend;)*Virtual\.work") > 10
    assert whole(stacks) >= 98


def test_classes_and_threads_churn_and_no_name_is_invented(jdk, trace, request):
    seconds = 60 if request.config.getoption("runtimes") == "all" else 5
    options = ["-Xmx64m", "-Xbatch", "-XX:+UsePerfData", "-XX:+PerfDisableSharedMem"]
    # Or the JIT puts an earlier thread's class into a lane, where a later one tests its type.
    options += compile_commands("dontinline", "Churn::lane*", "Gen*::run")
    with jvm.start(jdk, "Stacks", "churn", options=options) as app:
        args = "-p", app.pid, *PERF, "-i", "499hz", "-d", seconds, "-o", trace
        run("profile", *args, timeout=seconds + live.PATIENCE)
        assert app.poll() is None
    declared = set(re.findall(r"(\w+)\(", "".join(p.read_text() for p in SOURCES.glob("*.java"))))
    classes = set()
    for label, *stack in live.stacks(trace, "--raw", "-t"):
        text = ";".join(stack)
        generated = set(re.findall(r"(?:Gen|inner|outer)(\d{6})", text))
        numbers = generated | set(re.findall(r"\(churn-(\d+)\)", label))
        assert len(numbers) <= 1, (label, stack)
        for lane in re.findall(r"Churn\.lane(\d)", text):
            assert all(int(number) % 4 == int(lane) for number in numbers), (label, stack)
        for method in re.findall(r"(?:Churn|Gen\d)[\w$]*\.(\w+)", text):
            assert re.sub(r"\d{6}", "000000", method) in declared, stack
        classes |= generated
    assert len(classes) >= 2


def test_few_methods_are_unknown_while_classes_are_unloaded(jdk, profile, trace):
    if jdk.major < 21:
        pytest.skip("before JDK 20 the GC's clock does not show that code is still there")
    options = ["-Xmx64m", "-Xbatch", "-XX:+UsePerfData", "-XX:+PerfDisableSharedMem"]
    options += compile_commands("dontinline", "Churn::lane*", "Gen*::run")
    profile("churn", options=options, samples=2500)
    # It takes a batch of samples to see that classes are being unloaded.
    stacks = live.stacks(trace, "--raw", "--from", "0.5s")
    assert share(stacks, r"Gen\d{6}") > 10
    assert share(stacks, r"\[unknown Java method\]") < 5


def test_code_is_not_named_after_the_code_that_takes_its_place(jdk, profile, trace):
    if jdk.major < 21:
        pytest.skip("before JDK 20 a sweeper frees code, and too slowly for this")
    options = ["-Xmx16m", "-Xbatch", "-XX:-TieredCompilation", "-XX:CompileThreshold=1000"]
    options += compile_commands("exclude", "Recompile::run", "Recompile::only*")
    options += compile_commands("dontinline", "Recompile::spin")
    profile("recompile", options=options, samples=4000)
    # It takes a few batches of samples to see that code is being replaced.
    stacks = stacks_of(trace, "main", "--from", "1s")
    assert share(stacks, r"only(\d);Recompile\.twin(?!\1)") == 0
    assert share(stacks, r"only\d;(Recompile\.twin\d|\[unknown Java method\]);Recompile\.spin") > 25


def test_a_jvm_with_an_unknown_layout_is_left_to_flight_recorder(default_jdk, trace):
    field = b"_scope_decode_offset\0"
    with jvm.start(default_jdk, "Stacks", "split", "brief") as app:
        with open(f"/proc/{app.pid}/mem", "r+b", buffering=0) as memory:
            for line in Path(f"/proc/{app.pid}/maps").read_text().splitlines():
                if re.search(r" r-.p .*/libjvm\.so$", line):
                    start, end = (int(word, 16) for word in line.split()[0].split("-"))
                    for match in re.finditer(field, os.pread(memory.fileno(), end - start, start)):
                        os.pwrite(memory.fileno(), b"X", start + match.start())
        assert "its VMStructs tables lack PcDesc::_scope_decode_offset" in record(
            app.pid, trace, 50
        )
        assert not any("Split" in name for name in live.shares(trace))
        chosen = run("profile", "-p", app.pid, "-d", "3s", cwd=trace.parent)
    assert "Using the jfr engine" in chosen.stderr
    assert "Split" in chosen.stdout


def test_a_jvm_that_is_not_hotspot_is_said_to_be_so(tmp_path, trace):
    (tmp_path / "main.c").write_text(
        "long Java_Jni_spin(); int main(void) { for (int i = 0; i < 3000; i++) Java_Jni_spin(); }"
    )
    build = "cc -O2 -shared -fPIC -o libjvm.so $0 && cc -o java main.c -L. -ljvm -Wl,-rpath,$PWD"
    subprocess.run(["sh", "-c", build, SOURCES / "spin.c"], cwd=tmp_path, check=True)
    said = run("profile", *PERF, "-o", trace, "--", tmp_path / "java").stderr
    assert "the JVM cannot be read: it is not HotSpot" in said
    assert live.shares(trace)["Java_Jni_spin"] > 50


def test_a_jvm_whose_memory_is_closed_is_refused_with_the_remedy(default_jdk, tmp_path, trace):
    """Yama does this, but for all processes. So the file is covered by one that will not open."""
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True, check=False).returncode:
        pytest.skip("mount namespaces are refused here")
    os.mknod(tmp_path / "closed", stat.S_IFSOCK)
    with jvm.start(default_jdk, "Stacks", "split", "brief") as app:
        script = f'mount --bind {tmp_path}/closed /proc/{app.pid}/mem && exec "$@"'
        command = ["unshare", "--mount", "sh", "-c", script, "sh", SIDEFLAME, "profile"]
        command += [str(app.pid), *PERF, "-d", "1s", "-o", trace]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert "the JVM's memory" in done.stderr
    assert "SYS_PTRACE" in done.stderr


@pytest.mark.thorough
def test_javac_is_walked_whole(jdk, trace, tmp_path):
    (tmp_path / "classes").mkdir()
    try:
        sources = jdk.unpack_sources(tmp_path / "src")
    except UnavailableError as error:
        pytest.skip(str(error))
    command = jdk.command("Stacks", "javac", sources, tmp_path / "classes", 6)
    args = *PERF, "-i", "499hz", "-o", trace, "--", *command
    errors = run("profile", *args, timeout=5 * live.PATIENCE).stderr
    assert ".java:" not in errors  # Neither a compiler's error nor an exception.

    stacks = stacks_of(trace, "main")
    assert share(stacks, r"^Stacks\.main;Javac\.run;.*com\.sun\.tools\.javac") > 50
    assert whole(stacks) >= 97
    assert share(stacks, r"\[unknown Java method\]") < 1
    assert whole(stacks_of(trace, "C[12] CompilerThre.*")) >= 97
