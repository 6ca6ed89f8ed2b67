"""The arm64 build, as far as qemu-user can run it. That has no perf events."""

import contextlib
import itertools
import os
import platform
import re
import shutil
import subprocess
import zlib
from pathlib import Path

import pytest

from conftest import fetch_or_skip
from guests import AGENT, PATH_MARK
from harness import BUILD, ROOT, Runtime, run
from jfr_builder import busy
from live import info, stacks, wait_for_samples, wait_until
from packages import assert_has_notices, make, unpack
from published import publish
from sampling import is_whole, share_of
from split import assert_split
from test_hotspot import CALLEES

pytestmark = pytest.mark.thorough

PROGRAM = BUILD / "arm64/sideflame"
COMPILER = "aarch64-linux-gnu-gcc"
NATIVE = ROOT / "tests/workloads/native"
STORED = sorted((ROOT / "tests/stored").glob("*.zst"))


@pytest.fixture(scope="module", autouse=True)
def sysroot():
    if platform.machine() != "x86_64":
        pytest.skip("arm64 is emulated only on x86-64")
    folder = fetch_or_skip("arm64-libraries")
    make("arm64")
    return folder


def emulate(*words):
    return subprocess.run(["qemu-aarch64", *words], check=True, stdout=subprocess.PIPE).stdout


@pytest.mark.parametrize("name", ["unwind", "hotspot", "mono"])
def test_the_unit_tests_that_differ_between_processors(name, sysroot):
    emulate("-L", sysroot, BUILD / f"arm64/tests/unit/test_{name}")


@pytest.mark.parametrize("trace", STORED, ids=lambda path: path.stem)
def test_conversions_are_those_of_x86_64_byte_for_byte(trace):
    lines = [("info", trace, "--json"), ("report", trace, "topN", "--json"), ("events", trace)]
    for name in "html", "svg", "speedscope", "chromium", "pprof", "collapsed":
        lines.append(("convert", trace, "--format", name, "-o", "-"))
    for line in lines:
        assert emulate(PROGRAM, *line) == run(*line, text=False).stdout, line


def test_dense_allocations_add_up_as_on_x86_64(tmp_path):
    """The ends of their integers are found with other instructions."""
    trace = tmp_path / "a.jfr"
    trace.write_bytes(busy(3, 10)[0].bytes())
    line = ("convert", trace, "-e", "alloc", "--format", "speedscope", "-o", "-")
    assert emulate(PROGRAM, *line) == run(*line, text=False).stdout


def test_each_tarball_has_its_own_program_and_both_for_the_plugin(tmp_path):
    make("dist", f"DIST={tmp_path}")
    for cpu, elf_machine in ("x86_64", 62), ("aarch64", 183):
        top = unpack(next(tmp_path.glob(f"*-linux-{cpu}.tar.gz")), tmp_path)
        for name in "bin/sideflame", "lib/libmono-profiler-sideflame.so":
            assert (top / name).read_bytes()[18] == elf_machine
        assert len(list(top.glob("lib/sideflame/sideflame-linux-*"))) == 2
        assert_has_notices(top, "aarch64")
    assert b"static" in emulate(top / "bin/sideflame", "--version")


def runtimes():
    return fetch_or_skip("arm64-runtimes")


@pytest.fixture
def record(tmp_path):
    """A function from an arm64 command to its recording by the arm64 agent and unwinders.

    sideflame cannot offer the agent to an emulated process, so workloads/native/emulated.c loads
    it. In sideflame's mount namespace, that file's copy of the mappings hides the kernel's.
    """
    if subprocess.run(["unshare", "--mount", "true"], check=False).returncode:
        pytest.skip("a mount namespace takes root")
    image = (BUILD / "arm64/agent/agent.so").read_bytes()
    name = f"sideflame-{zlib.crc32(image):08x}-{os.getpid():x}"
    preload, maps, trace = tmp_path / "emulated.so", tmp_path / "maps", tmp_path / "a.nettrace"
    options = "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", preload
    subprocess.run([COMPILER, *options, NATIVE / "emulated.c"], check=True)

    @contextlib.contextmanager
    def started(*command, **options):
        with subprocess.Popen(
            list(map(str, command)), cwd=tmp_path, text=True, **options
        ) as process:
            try:
                yield process
            finally:
                process.kill()

    def record(*command, samples=800, tmpdir=".", env=None):
        socket = f"{tmpdir}/.{name}".encode().ljust(len(PATH_MARK), b"\0")
        (tmp_path / "image").write_bytes(image.replace(PATH_MARK, socket))
        qemu = "qemu-aarch64", "-cpu", "max,pauth-impdef=on,sve=off", "-L", runtimes()
        variables = {"PATH": "/usr/bin:/bin", "TMPDIR": tmpdir, "AGENT_NAME": name, **(env or {})}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with started(*qemu, "-E", f"LD_PRELOAD={preload}", *command, env=variables, **pipes) as app:
            assert app.stdout.readline() == "ready\n"
            maps.write_text("")
            wait_until(maps.read_text, "the mappings are known")
            hide = f'mount --no-mtab --bind maps /proc/{app.pid}/maps; exec qemu-aarch64 "$@"'
            line = PROGRAM, "profile", app.pid, *AGENT, "-i", "4ms", "-d", 0, "-o", trace
            with started("unshare", "--mount", "sh", "-ec", hide, "-", *line) as recorder:
                wait_for_samples(trace, samples)
                recorder.terminate()
                assert recorder.wait() == 0
            assert app.poll() is None
        assert info(trace)["engine"] == "agent"
        return trace

    yield record
    Path(f"/tmp/.{name}").unlink(missing_ok=True)


def matching(found, pattern, under=None):
    """Of the samples with the frame `under`, the percentage whose whole stack matches."""
    found = {stack: count for stack, count in found.items() if not under or under in stack}
    assert found, f"no stack has {under}"
    return share_of(found, lambda stack: is_whole(stack) and re.search(pattern, ";".join(stack)))


def assert_split_under(found, pattern, under):
    assert_split(lambda name: matching(found, "(?i)" + pattern.format(name), under), 8)


BUILDS = {
    "signed": ["-mbranch-protection=standard"],
    "no-frame-pointers": ["-fomit-frame-pointer"],
    "no-frame-information": ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables"],
}


def compile_shapes(folder, build):
    flags = ["-O2", "-fno-optimize-sibling-calls", "-fno-ipa-icf", "-fno-ipa-cp", "-fno-ipa-sra"]
    command = [COMPILER, *flags, *BUILDS[build], NATIVE / "shapes.c", "-o", folder / "shapes"]
    subprocess.run(command, check=True)
    return folder / "shapes"


@pytest.mark.parametrize("build", BUILDS)
def test_the_agent_gives_whole_stacks_and_true_shares(record, build, tmp_path):
    found = stacks(record(compile_shapes(tmp_path, build), "split"))
    assert_split_under(found, "^_start;.*;main;split;{}$", "split")


def test_callbacks_and_signal_frames(record, tmp_path):
    found = stacks(record(compile_shapes(tmp_path, "signed"), "odd"))
    assert matching(found, "^_start;.*;main;odd;realigned;qsort.*;compare", "compare") > 98, found
    assert matching(found, r"^_start;.*;main;odd;signal_self;.*;handler", "handler") > 98, found


def test_a_deep_stack(record, tmp_path):
    found = stacks(record(compile_shapes(tmp_path, "signed"), "deep", samples=100))
    assert matching(found, "^_start;.*;main;deep(;deep_by){201}$", "deep_by") > 90, found


@pytest.mark.parametrize("tier", ["-Xint", "-XX:TieredStopAtLevel=1", "-XX:-TieredCompilation"])
def test_hotspot_frames_have_their_true_callers(record, default_jdk, tier):
    java = runtimes() / "usr/lib/jvm/default-java/bin/java"
    options = "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xmx64m", "-XX:-Inline", tier
    command = java.resolve(), *options, "-cp", default_jdk.app("Stacks"), "Stacks", "calls"
    found = stacks(record(*command, tmpdir="/tmp"), "--raw")  # A JVM's agent listens only there.
    assert matching(found, "Stacks.main;Calls.run", "Calls.round") > 98, found
    assert share_of(found, is_whole) > 95, found
    for stack in found:
        own = [frame for frame in stack if frame.startswith(("Calls", "Stacks"))]
        for caller, callee in itertools.pairwise(own):
            assert callee in CALLEES.get(caller, ()), stack


def test_coreclr_under_a_replaced_method(record):
    found = stacks(record(publish("Shapes", Runtime.of_sdk().version, "aarch64"), "loops"))
    pattern = r"Program\.Main.*;Shapes\.Loops\.Forever\(\);Shapes\.Loops\.{}\(\);"
    assert_split_under(found, pattern, "Shapes.Loops.Spin(int)")


def test_nativeaot(record):
    # The SDK names the target with an option that only Clang knows.
    linker = BUILD / "arm64/linker"
    linker.write_text(f'#!/bin/bash\nexec {COMPILER} "${{@/#--target=*/-O2}}"\n')
    linker.chmod(0o755)
    tools = {"CppCompilerAndLinker": str(linker), "ObjCopyName": "aarch64-linux-gnu-objcopy"}
    built = publish("Aot", Runtime.of_sdk().version, "aarch64", PublishAot=True, **tools)
    found = stacks(record(built, "shapes"))
    main = r"Shop\.Till\.Program\.Main\(string\[\]\);Shop\.Till\.Shapes\.Run\(\);"
    assert matching(found, main, "Shop.Till.Shapes.Pay(int)") > 98, found


def test_mono_with_its_module(record, mono_app, tmp_path):
    program = shutil.copy(mono_app / "Tally.exe", tmp_path)
    module = {"LD_LIBRARY_PATH": BUILD / "arm64/agent/mono"}
    mono = runtimes() / "usr/bin/mono-sgen"
    found = stacks(record(mono, "--profile=sideflame", program, "split", 1000000, env=module))
    pattern = r"mono_main;.*;Tally\.Program\.Split\(\);Tally\.Program\.{}\(\);"
    assert_split_under(found, pattern, "Tally.Program.Burn(int)")
