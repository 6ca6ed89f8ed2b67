"""The first screen: whose code a frame is, what it is charged, and the runtime's folded frames."""

import json
import re
import shutil
import subprocess
import zipfile

import pytest

from harness import run, start
from live import shares, stacks, top
from sampling import PERF, native, sample, share_of

ADDRESS = re.compile(r"\+0x[0-9a-f]+$")
TOMCAT = "java.lang.Thread.run();org.apache.tomcat.util.threads.ThreadPoolExecutor.runWorker(W)"
SERVER = {
    f"{TOMCAT};com.shop.Cart.total();java.util.regex.Pattern.Pattern(String);java.A.b()": 500,
    f"{TOMCAT};com.shop.Cart.total()": 100,
    f"{TOMCAT};com.shop.Cart.total();com.fasterxml.Json.write(Object);com.shop.Item.name()": 150,
    f"{TOMCAT};org.apache.coyote.Parser.parse();java.lang.String.indexOf(int)": 200,
    "start_thread;ConcurrentGCThread::run;mark": 50,
}


@pytest.fixture
def folded(tmp_path):
    def write(found, name="stacks"):
        (tmp_path / name).write_text("".join(f"{stack} {n}\n" for stack, n in found.items()))
        return tmp_path / name

    return write


def application(trace, *options):
    done = run("report", trace, "summary", "--json", "-n", 1000, *options)
    return json.loads(done.stdout)["application"]


def weights(rows):
    return {row["name"]: row["weight"] for row in rows}


def test_a_sample_is_charged_to_its_innermost_application_frame(folded):
    found = application(folded(SERVER))
    assert weights(found["methods"]) == {"com.shop.Cart.total()": 600, "com.shop.Item.name()": 150}
    assert weights(found["outside"]) == {"org.apache.coyote.Parser.parse()": 200, "[GC]": 50}
    assert found["split"] == {"application": 250, "libraries": 700, "gc": 50}
    lines = run("report", folded(SERVER)).stdout.splitlines()
    assert re.fullmatch(r" 60\.0%  com\.shop\.Cart\.total\(\) +in new Pattern\(\.\.\.\)", lines[1])
    assert "Running in: application 25%, libraries 70%, GC 5%" in lines


def test_app_says_what_the_application_is(folded):
    found = application(folded(SERVER), "--app", "com.fasterxml.*", "--app", "coyote")
    assert weights(found["methods"]) == {
        "org.apache.coyote.Parser.parse()": 200,
        "com.fasterxml.Json.write(Object)": 150,
    }
    assert "--app matches no method" in run("report", folded(SERVER), "--app", "nothing").stderr


def test_without_an_application_the_libraries_are_ranked(folded):
    bare = {stack: n for stack, n in SERVER.items() if "com.shop" not in stack}
    lines = run("report", folded(bare)).stdout.splitlines()
    assert "none of it in application code" in lines[0]
    assert lines[1].startswith(" 80.0%  org.apache.coyote.Parser.parse()")


def gate(folded, before, after, *options):
    return run("diff", folded(before, "a"), folded(after, "b"), *options, check=False)


def test_the_gate_blames_the_method_that_calls_the_library(folded):
    slower = {**SERVER, f"{TOMCAT};com.shop.Tax.add();java.math.BigDecimal.add(BigDecimal)": 300}
    done = gate(folded, SERVER, slower, "--fail-above", 5)
    assert done.returncode == 1 and "com.shop.Tax.add() grew by 23.08 points" in done.stderr


@pytest.mark.parametrize("options", [[], ["--inclusive"]])
def test_the_gate_never_fails_on_chance_or_on_an_address(folded, options):
    done = gate(folded, {"f": 7, "g": 3}, {"f": 4, "g": 6}, "--fail-above", 5, *options)
    assert done.returncode == 0 and "may be chance" in done.stderr
    builds = ({"main;libx.so+0x10": 900, "main": 100}, {"main;libx.so+0x20": 900, "main": 100})
    assert gate(folded, *builds, "--fail-above", 5, *options).returncode == 0


def test_the_gate_on_the_total_fails_a_build_that_does_everything_twice(folded):
    twice = {stack: 2 * n for stack, n in SERVER.items()}
    assert gate(folded, SERVER, twice, "--fail-above", 5).returncode == 0
    done = gate(folded, SERVER, twice, "--fail-total-above", 20)
    assert done.returncode == 1 and "the total grew by 100.0%" in done.stderr
    assert gate(folded, SERVER, twice, "--fail-total-above", 100).returncode == 0
    assert gate(folded, {"f": 4}, {"f": 8}, "--fail-total-above", 20).returncode == 0


def test_an_error_of_diff_is_not_a_failed_gate(folded, tmp_path):
    assert run("diff", folded(SERVER), tmp_path / "absent", check=False).returncode == 2


def record(runtime, mode, folder, count, *options, app="Blame"):
    with start(runtime, app, mode, env={"DOTNET_GCgen0size": "400000"}) as process:
        said = sample(process.pid, folder / "a.nettrace", count, *options)
    return folder / "a.nettrace", said


def test_the_method_and_its_call_come_first(runtime, perf_events, tmp_path):
    trace, said = record(runtime, "regex", tmp_path, 300, *PERF, "-i", "2ms")
    first = run("report", trace).stdout.splitlines()[1]
    # .NET 5 and 6 may inline the constructor.
    call = r"(new Regex|Regex\.Init)" if runtime.major in (5, 6) else "new Regex"
    assert re.search(rf"%  Blame\.BuildRegex\(\) .* in {call}\(\.\.\.\)$", first)
    assert "libcoreclr" not in said
    assert "[runtime stub]" not in {frame for stack in stacks(trace) for frame in stack[1:]}


def test_idle_threads_are_left_out_of_wall_clock_time(newest_runtime, tmp_path):
    trace, _ = record(newest_runtime, "nap", tmp_path, 60, "-e", "wall")
    found = application(trace, "-e", "wall")
    assert found["methods"][0]["name"] == "Blame.Nap()"
    assert found["idle"] > 2 * found["total"]
    assert found["idle"] + found["total"] == top(trace, "-e", "wall")["total"]
    assert "wall-clock time, by application method" in run("report", trace).stdout


@pytest.mark.parametrize("engine", ["perf", "eventpipe"])
def test_deps_json_tells_a_package_from_a_project(newest_runtime, perf_events, engine, tmp_path):
    dll = tmp_path / "app/Blame.dll"
    shutil.copytree(newest_runtime.app("Blame").parent, dll.parent)
    library = {"runtime": {"System.Text.RegularExpressions.dll": {}}}
    deps = {
        "runtimeTarget": {"name": "net"},
        "targets": {"net": {"Blame/1.0": {"runtime": {"Blame.dll": {}}}, "Rx/1.0": library}},
        "libraries": {n: {"type": "project", "sha512": ""} for n in ("Blame/1.0", "Rx/1.0")},
    }
    shutil.copy(newest_runtime.framework() / "System.Text.RegularExpressions.dll", dll.parent)
    dll.with_suffix(".deps.json").write_text(json.dumps(deps))
    trace, _ = record(newest_runtime, "regex", tmp_path, 100, "--engine", engine, app=dll)
    modules = {row["module"] for row in application(trace)["methods"]}
    assert "System.Text.RegularExpressions" in modules and "System.Private.CoreLib" not in modules


def test_a_jar_names_its_main_class(default_jdk, perf_events, tmp_path):
    """Its main method has returned, so only the manifest tells which of the two is the library."""
    sources = {
        "com/shop/Main.java": """package com.shop; public class Main implements Runnable {
            public void run() { System.out.println("ready"); while (true) org.other.Sum.spin(); }
            public static void main(String[] a) { new Thread(new Main()).start(); } }""",
        "org/other/Sum.java": """package org.other; public class Sum { static volatile int n;
            public static void spin() { for (int i = 0; i < 100000; i++) n++; } }""",
    }
    for name, text in sources.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    subprocess.run([default_jdk.tool("javac"), *sources], cwd=tmp_path, check=True)
    with zipfile.ZipFile(tmp_path / "app.jar", "w", zipfile.ZIP_DEFLATED) as jar:
        jar.writestr("META-INF/MANIFEST.MF", "Main-Class: com.sh\r\n op.Main\r\n")
        for path in tmp_path.rglob("*.class"):
            jar.write(path, path.relative_to(tmp_path))
    command = default_jdk.tool("java"), "-XX:-UsePerfData", "-XX:-Inline", "-jar", jar.filename
    with native(*command) as app:
        sample(app.pid, tmp_path / "a.nettrace", 100, *PERF, "-i", "2ms")
    found = application(tmp_path / "a.nettrace")
    assert found["name"] == "com.shop.*"
    (row,) = found["methods"]
    assert (row["name"], row["call"]) == ("com.shop.Main.run()", "org.other.Sum.spin()")
    assert row["line"] == 2


def need_stripped(runtime):
    if runtime.major < 5:
        pytest.skip("the libraries of .NET Core 3.1 name their functions, so nothing is folded")


@pytest.mark.parametrize(
    ("mode", "method", "frames"),
    [
        ("allocate", "Blame.Allocate()", {"[allocation]", "[GC]"}),
        ("compile", "Blame.Compile()", {"[JIT]"}),
    ],
)
def test_the_runtimes_frames_say_what_they_do(runtime, perf_events, tmp_path, mode, method, frames):
    need_stripped(runtime)
    trace, _ = record(runtime, mode, tmp_path, 600, *PERF, "-i", "1ms")
    found = {stack: n for stack, n in stacks(trace).items() if method in stack}
    assert frames <= {frame for stack in found for frame in stack}
    assert share_of(found, frames.intersection) > 25
    assert not any("libcoreclr.so+" in frame for stack in found for frame in stack)


def test_a_start_up_has_no_bare_addresses_but_pprof_and_raw_do(runtime, perf_events, go, tmp_path):
    need_stripped(runtime)
    trace, pprof = tmp_path / "a.nettrace", tmp_path / "a.pb.gz"
    command = runtime.dotnet, runtime.app("Lab"), "brief", 0
    run("profile", *PERF, "-i", "200us", "-o", trace, "-o", pprof, "--", *command)
    if "libc.so.6 is stripped" in run("events", trace, "-e", "Property").stdout:
        pytest.skip("the C library's debug file is not installed, so it has bare addresses")
    for source in trace, pprof:
        rows = top(source)["methods"]
        assert sum(r["exclusive_percent"] for r in rows if ADDRESS.search(r["name"])) < 1
        assert "[JIT]" in shares(source)
    assert "[type loader]" in shares(trace)
    assert any("libclrjit.so+0x" in name for name in shares(trace, "--raw"))
    run("convert", trace, trace, "-o", merged := tmp_path / "merged.pb.gz")
    for path in pprof, merged:
        command = [go, "tool", "pprof", "-raw", "-symbolize=none", path]
        listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        assert "libclrjit.so+0x" in listing and "[JIT]" not in listing


def test_a_flat_profile_is_divided_into_its_largest_parts(folded):
    sizes = {"parse": 24, "bind": 22, "lower": 20, "emit": 18, "write": 16}
    flat = {
        f"C.main;C.run;C.enter_{part};C.{part};C.{part}{i};java.util.List.add": 1
        for part, size in sizes.items()
        for i in range(size)
    }
    parts = run("report", folded(flat)).stdout.partition("No method stands out")[2]
    assert re.findall(r"(\d+)\.0%  C\.(\w+)", parts) == [(str(n), p) for p, n in sizes.items()]
