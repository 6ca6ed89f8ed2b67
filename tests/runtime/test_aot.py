"""NativeAOT names, on programs that the real compilers publish."""

import concurrent.futures
import contextlib
import functools
import http.client
import json
import os
import random
import re
import shutil
import signal
import struct
import threading
from collections import Counter

import pytest

import elf
from answers import ask, collapsed, convert, refusal
from harness import run
from live import info_so_far, shares, spawn, stacks, wait_for_samples, wait_until
from nettrace_builder import RUNDOWN, Trace, utf16
from published import aot, bare_aot, running

LOAD_ADDRESS = 0x55D0_C0A0_0000
SPLIT = {f"Shop.Till.Split.{n}()": s for n, s in [("Seventy", 70), ("Twenty", 20), ("Ten", 10)]}
SHAPES = {
    "Box<T>.Box()",
    "Box<T>.Work<U>(T, List<U>)",
    "Box<T>.Lid.Close(T[])",
    "Shapes.AddAsync(int)",
    "Shapes.Items(string)",
    "Shapes.Größe(ref double, int[,], long?)",
    "Shapes.Pay(int)",
    "Shapes.Pay(string)",
    "Shapes.snake_case()",
    "Shapes.IDisposable.Dispose()",
    "Shapes.Reflected(int)",
    "Shapes.ReflectedGeneric<T>(T)",
    "Shapes.Recover()",
    "Shapes.Run.Local(byte)",
    "Shapes.Run.lambda#1()",
}
# What the compiler makes for delegates, reflection and equality. No table has these.
STUB = re.compile(r"__(Invoke\w+|Get)Thunk$|GetFieldHelper|<DynamicInvoke>|^__st(art|op)_")


@pytest.fixture
def program(runtime):
    if runtime.major < 8:
        pytest.skip("NativeAOT is supported from .NET 8 on")
    return aot(runtime.version)


@pytest.fixture
def newest(newest_runtime):
    return aot(newest_runtime.version)


def alone(path, tmp_path):
    """A copy in a folder of its own: a binary as it is deployed, or a .dbg file without one."""
    folder = tmp_path / f"only-{path.name}"
    folder.mkdir(exist_ok=True)
    return folder / shutil.copy(path, folder)


def debug_file(program):
    return program.with_name(f"{program.name}.dbg")


def trace_of(program, addresses, with_module=True):
    """One sample at each link-time address, each in a thread of its own number."""
    trace = Trace()
    for tid, address in enumerate(addresses, 1):
        trace.sample(1, [LOAD_ADDRESS + address], tid=tid)
    if with_module:
        payload = struct.pack("<QQII", LOAD_ADDRESS, 0, 2, 0) + utf16("") + utf16(str(program))
        trace.event(1, RUNDOWN, 154, payload + bytes(46) + utf16(elf.build_id(program).upper()))
    return trace.finish(rundown=False)


def names_at(program, addresses, symbols, *options):
    found = collapsed(trace_of(program, addresses), "-t", "-ewall", "--symbols", symbols, *options)
    by_thread = dict(stack.split(";", 1) for stack in found)
    # A sample in the callback that serves a session is left out, like that whole thread.
    return [
        by_thread.get(f"Thread {tid}", "a session's callback")
        for tid in range(1, len(addresses) + 1)
    ]


@functools.cache
def methods_of(program):
    """{address: (size, symbols)} of the managed code."""
    code = [elf.section(program, name)[0] for name in ("__managedcode", "__unbox")]
    functions = elf.functions(debug_file(program))
    return {a: f for a, f in functions.items() if any(a in part for part in code)}


def letters(name):
    return re.sub(r"[^A-Za-z]", "", name)


def without_arguments(symbol):
    while (shorter := re.sub(r"<[^<>]*>", "", symbol)) != symbol:
        symbol = shorter
    return symbol


def is_symbol_of(raw_name, symbol):
    """Whether the compiler would mangle "Assembly!Type.Method(...)" to that, punctuation aside."""
    assembly, method = re.sub(r"\[.*?\]|\(.*", "", raw_name).split("!", 1)
    plain = letters(without_arguments(symbol.rpartition("<unbox>")[2].removeprefix("unbox_")))
    if primitive := re.match(
        r"System\.(Boolean|S?Byte|U?Int\w+|Char|Double|Single|Object|String)\.", method
    ):
        short = {"Boolean": "Bool", "Byte": "UInt", "SByte": "Int"}.get(primitive[1], primitive[1])
        if plain == letters(short + method[primitive.end() :]):
            return True
    return plain == letters(assembly.replace("System.Private.", "S.P.") + method)


def check_every_method(program, tmp_path, unlisted_percent=0):
    """The stripped binary must name each method as its symbol does, at both ends of its code."""
    methods = {a: f for a, f in methods_of(program).items() if not all(map(STUB.search, f[1]))}
    if unlisted_percent:
        # An address is also tried as a return address, so one byte alone may go to its neighbour.
        ends = [a + size - 1 for a, (size, _) in methods.items()]
        names = names_at(program, ends, alone(program, tmp_path), "--raw")
        pairs = zip(methods.items(), names, strict=True)
        unlisted = [a for (a, _), name in pairs if name == "?!?"]
        assert 100 * len(unlisted) < unlisted_percent * len(methods)
        methods = {a: f for a, f in methods.items() if a not in unlisted and f[0] > 1}
    places = [
        (a + at, names) for a, (size, names) in methods.items() for at in {0, size - 1} - {-1}
    ]
    addresses = [address for address, _ in places]
    raw = names_at(program, addresses, alone(program, tmp_path), "--raw")
    wrong = [
        (name, symbols)
        for name, (_, symbols) in zip(raw, places, strict=True)
        if not any(is_symbol_of(name.replace("[]", ""), s) for s in symbols)
    ]
    assert len(methods) > 5000 and not wrong, (len(wrong), wrong[:10])


def stem(name):
    return without_arguments(name.partition("(")[0])


def check_split(trace, *options, within):
    found = shares(trace, *options)
    total = sum(found[name] for name in SPLIT)
    assert total > 80, found
    for name, share in SPLIT.items():
        assert 100 * found[name] / total == pytest.approx(share, abs=within), found


@pytest.mark.sanitized
def test_a_stripped_binary_names_every_method_as_its_symbols_do(runtime, program, tmp_path):
    # The compiler of .NET 11 leaves a few out of its tables, most of them delegates' Invoke.
    check_every_method(program, tmp_path, unlisted_percent=0.6 if runtime.major >= 11 else 0)


def test_names_read_as_csharp_from_either_source(program, tmp_path):
    starts = [a for a, (_, names) in methods_of(program).items() if "Aot_Shop_Till" in names[0]]
    shapes = {f"Shop.Till.{name}" for name in SHAPES}
    assert shapes <= set(names_at(program, starts, alone(program, tmp_path)))

    guessed = names_at(program, starts, alone(debug_file(program), tmp_path))
    expected = {name.partition("(")[0].replace("öß", "__") + "(...)" for name in shapes}
    assert expected <= set(guessed)


def test_the_debug_file_names_the_stubs_too(program, tmp_path):
    stubs = [
        a
        for a, (_, names) in methods_of(program).items()
        if re.search(r"__Invoke\w+Thunk$", names[0])
    ]
    assert stubs
    assert names_at(program, stubs, alone(program, tmp_path)) == [f"Aot+{a:#x}" for a in stubs]
    assert all(name.endswith("Thunk(...)") for name in names_at(program, stubs, program.parent))


def test_lines_reach_pprof_and_speedscope(program, go, tmp_path):
    methods = [(a, size) for a, (size, n) in methods_of(program).items() if "Aot_Shop" in n[0]]
    addresses = [a + at for a, size in methods for at in range(0, size, 7)]
    trace = trace_of(program, addresses)
    (tmp_path / "a.pprof").write_bytes(convert(trace, "pprof", "-ewall", "--symbols", program))
    text = elf.tool(go, "tool", "pprof", "-top", "-lines", "-sample_index=0", "-nodefraction=0",
                    "-nodecount=9999", tmp_path / "a.pprof")  # fmt: skip
    found = Counter()
    for count, file, line in re.findall(r"^ +(\d+) .* (\S+\.cs):(\d+)$", text, re.MULTILINE):
        found[file, int(line)] += int(count)
    expected = Counter(filter(None, elf.lines(debug_file(program), addresses)))
    assert found == expected and len(found) > 20

    frames = json.loads(convert(trace, "speedscope", "-ewall", "--symbols", program))
    (frame,) = (f for f in frames["shared"]["frames"] if f["name"] == "Shop.Till.Split.Ten()")
    with open(frame["file"], encoding="utf-8") as source:
        assert "void Ten()" in source.readlines()[frame["line"] - 1]


def test_without_names_pprof_gets_all_that_it_needs(newest, go, tmp_path):
    (address,) = (a for a, (_, n) in methods_of(newest).items() if n[0].endswith("Split__Ten"))
    trace = trace_of(newest, [address + 4])
    done = ask("convert", trace, "-ewall", "-o", tmp_path / "a.pprof")
    (advice,) = (line for line in done.stderr.splitlines() if "--symbols" in line)
    assert elf.build_id(newest) in advice
    assert collapsed(trace, "-ewall") == {f"Aot+{address + 4:#x}": 1}
    raw = elf.tool(go, "tool", "pprof", "-raw", "-symbolize=none", tmp_path / "a.pprof")
    place = int(re.search(r"1: (0x\w+) M=2 ", raw)[1], 16)
    mapping = re.search(r"^2: (\w+)/(\w+)/(\w+) (\S+) (\w+) *$", raw, re.MULTILINE).groups()
    start, limit, offset = (int(number, 16) for number in mapping[:3])
    assert mapping[3:] == (str(newest), elf.build_id(newest)) and start <= place < limit
    code, code_offset = elf.section(newest, "__managedcode")
    assert place - start + offset - code_offset + code.start == address + 4


def test_another_build_is_refused(newest, newest_runtime, tmp_path):
    other, trace = bare_aot(newest_runtime.version), trace_of(newest, list(methods_of(newest))[:9])
    for symbols in other, other.parent, alone(debug_file(other), tmp_path):
        line = refusal("convert", trace, "--symbols", symbols, "-o", tmp_path / "a.html")
        assert elf.build_id(other) in line and elf.build_id(newest) in line
    assert not (tmp_path / "a.html").exists()
    assert "no NativeAOT program" in refusal("report", trace, "--symbols", "/bin/sh")
    assert "No such file" in refusal("report", trace, "--symbols", tmp_path / "absent")

    # Among other files and under another name, the right one is found by its build id.
    shutil.copy(other, tmp_path / "Aot")
    shutil.copy(newest, tmp_path / "renamed")
    assert "+0x" not in "".join(
        collapsed(trace_of(newest, [seventy(newest)]), "--symbols", tmp_path)
    )


def seventy(program):
    return next(a for a, (_, n) in methods_of(program).items() if n[0].endswith("Split__Seventy"))


def test_a_program_without_stack_trace_data_needs_its_debug_file(newest_runtime, tmp_path):
    program = bare_aot(newest_runtime.version)
    trace = trace_of(program, [seventy(program)])
    done = ask("report", trace, "--symbols", alone(program, tmp_path))
    assert "StackTraceSupport=false" in done.stderr and elf.build_id(program) in done.stderr
    assert collapsed(trace, "--symbols", program) == {"Shop.Till.Split.Seventy(...)": 1}


def test_pointers_may_be_left_to_the_loader(newest, tmp_path):
    """The GNU linker fills them in, and LLVM's does not."""
    data = bytearray(newest.read_bytes())
    places = [elf.section(newest, name) for name in (".data", "__modules")]
    for address in re.findall(
        r"^(\w+) .*_RELATIVE", elf.tool("readelf", "-rW", newest), re.MULTILINE
    ):
        for addresses, offset in places:
            if int(address, 16) in addresses:
                struct.pack_into("<Q", data, offset + int(address, 16) - addresses.start, 0)
    assert not any(data[places[1][1] :][:8])
    (tmp_path / "Aot").write_bytes(data)
    assert names_at(newest, [seventy(newest)], tmp_path) == ["Shop.Till.Split.Seventy()"]


def test_damaged_metadata_does_no_harm(newest, tmp_path):
    trace, seed = trace_of(newest, list(methods_of(newest))[::20]), random.Random(5)
    data, damaged = newest.read_bytes(), tmp_path / "Aot"
    metadata = data.index(struct.pack("<I", 0xDEADDFFD))
    for cut in False, False, False, True:
        copy = bytearray(data)
        for _ in range(20000):
            copy[seed.randrange(metadata, metadata + 400_000)] = seed.randrange(256)
        damaged.write_bytes(copy[: metadata + 1000] if cut else copy)
        done = ask("report", trace, "--symbols", damaged, check=False)
        assert done.returncode == int(cut) and "--symbols" in done.stderr, done.stderr


def test_the_perf_engine_finds_the_split_in_a_stripped_program(program, perf_events, tmp_path):
    stripped, trace = alone(program, tmp_path), tmp_path / "a.nettrace"
    with (
        running(stripped, "split") as app,
        spawn("profile", app.pid, "--engine", "perf", "-i", "1999hz", "-o", trace) as recorder,
    ):
        wait_for_samples(trace, 5000)
        recorder.send_signal(signal.SIGINT)
        recorder.finish()
    stripped.unlink()
    check_split(trace, within=3)
    assert shares(trace)["Shop.Till.Program.Main(string[])"] > 95


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("engine", "events"), [("perf", "cpu,exception"), ("eventpipe", "exception")]
)
def test_exceptions_have_types_and_no_stacks(request, program, tmp_path, engine, events):
    if engine == "perf":
        request.getfixturevalue("perf_events")
    trace = tmp_path / "a.nettrace"
    with (
        running(program, "names") as app,
        spawn("profile", app.pid, "--engine", engine, "-e", events, "-o", trace) as recorder,
    ):
        wait_until(lambda: info_so_far(trace).get("exceptions"), "an exception has come")
        recorder.send_signal(signal.SIGINT)
        recorder.finish()
    thrown = stacks(trace, "-e", "exception")
    assert thrown.keys() == {("[no stack]", "System.InvalidOperationException")}


def test_a_recording_without_names_is_named_afterwards(newest_runtime, perf_events, tmp_path):
    program, trace = bare_aot(newest_runtime.version), tmp_path / "a.nettrace"
    with running(alone(program, tmp_path), "names") as app:
        done = run("profile", app.pid, "-d", 1, "-i", "1ms", "-o", trace)
    assert "StackTraceSupport=false" in done.stderr
    found = shares(trace, "--symbols", debug_file(program))
    assert {"Shop.Till.Shapes.Pay(...)", "RhpCallCatchFunclet"} <= found.keys() - shares(
        trace
    ).keys()


def test_eventpipe_names_a_stripped_program_for_good(newest, dotnet_trace, tmp_path):
    program, trace = alone(newest, tmp_path), tmp_path / "a.nettrace"
    with (
        running(program, "split") as app,
        spawn("profile", app.pid, "--engine", "eventpipe", "-o", trace) as recorder,
    ):
        wait_for_samples(trace, 3000)
        shutil.copy(trace, tmp_path / "killed.nettrace")
        recorder.send_signal(signal.SIGINT)
        assert "no name" not in recorder.finish()
    shutil.rmtree(program.parent)
    check_split(trace, within=10)
    assert shares(tmp_path / "killed.nettrace")["Shop.Till.Split.Seventy()"] > 40
    assert max(found := stacks(trace), key=found.get) == (
        "<Module>.StartupCodeMain(...)",
        "Shop.Till.Program.Main(string[])",
        "Shop.Till.Split.Run()",
        "Shop.Till.Split.Seventy()",
    )
    assert "Split.Seventy()" in elf.tool(dotnet_trace, "report", trace, "topN", "-n", 10)


def test_eventpipe_keeps_the_lines_of_a_launched_program(newest, tmp_path):
    run("profile", "--engine", "eventpipe", "-d", 1, "-o", tmp_path / "a.nettrace", "--",
        "sh", "-c", f"sleep 3 | '{newest}' split")  # fmt: skip
    frames = json.loads(convert(tmp_path / "a.nettrace", "speedscope"))["shared"]["frames"]
    (frame,) = (f for f in frames if f["name"] == "Shop.Till.Split.Seventy()")
    assert (frame["file"], frame["line"]) == elf.lines(debug_file(newest), [seventy(newest)])[0]


def test_a_trace_of_dotnet_trace(newest, newest_runtime, dotnet_trace, tmp_path):
    program, trace = alone(newest, tmp_path), tmp_path / "a.nettrace"
    with running(program, "split") as app:
        with open(f"/proc/{app.pid}/maps", encoding="utf-8") as maps:
            load_address = int(maps.read().partition("-")[0], 16)
        command = [dotnet_trace, "collect", "-p", app.pid, "--duration", "00:00:03", "-o", trace]
        elf.tool(*command, env={**os.environ, "TMPDIR": app.tmpdir})
    check_split(trace, "--symbols", program, within=10)
    assert all(re.fullmatch(r"Aot\+0x\w+", name) for name in shares(trace))

    # Without its end it has no module event.
    cut = trace.read_bytes()
    cut = cut[: cut.index(struct.pack("<QQ", load_address, 0))]
    assert "--symbols" in ask("report", cut).stderr
    named = collapsed(cut, "--symbols", program, "--load-address", hex(load_address))
    assert max(named, key=named.get).endswith("Split.Seventy()")
    assert collapsed(cut, "--symbols", program.parent) == named
    wrong = ["--load-address", hex(load_address + 0x1000)]
    assert "does not match" in refusal("report", cut, "--symbols", program, *wrong)
    other = bare_aot(newest_runtime.version)
    assert "--load-address" in refusal("report", cut, "--symbols", other)
    assert "in hex" in refusal("report", cut, "--load-address", "high", status=2)


def test_ps_and_doctor_say_when_there_is_no_sampler(program, runtime):
    expected = "no-sampler" if runtime.major < 10 else None
    with running(program, "split") as app:
        (listed,) = (p for p in json.loads(run("ps", "--json").stdout) if p["pid"] == app.pid)
        assert listed["runtime"] == "NativeAOT" and listed["version"].startswith(runtime.version)
        assert listed["eventpipe_limit"] == expected
        (process,) = json.loads(run("doctor", app.pid, "--json", check=False).stdout)["processes"]
        assert {e["name"]: e["cause"] for e in process["engines"]}["eventpipe"] == expected
        if expected:
            done = run("profile", app.pid, "--engine", "eventpipe", "-o", "-", "--format", "svg",
                       check=False)  # fmt: skip
            assert done.returncode == 1 and "no sampler" in done.stderr


@contextlib.contextmanager
def under_load(program):
    def load(address):
        connection = http.client.HTTPConnection(address.removeprefix("http://"))
        while not stop.is_set():
            connection.request("GET", "/tickets/300")
            assert len(json.load(connection.getresponse())) == 300

    stop = threading.Event()
    with running(program) as app, concurrent.futures.ThreadPoolExecutor() as pool:
        client = pool.submit(load, app.stdout.readline().strip())
        try:
            yield app
        finally:
            stop.set()
        client.result()


@pytest.fixture
def web(newest_runtime):
    return aot(newest_runtime.version, "AotWeb")


@pytest.mark.parametrize("engine", ["perf", "eventpipe"])
def test_a_stripped_aspnet_app_is_named_under_load(web, engine, request, tmp_path):
    trace, code = tmp_path / "a.nettrace", elf.section(web, "__managedcode")[0]
    with under_load(alone(web, tmp_path)) as app:
        options = []
        if engine == "perf":
            request.getfixturevalue("perf_events")
            options = ["-i", "1ms"]
        run("profile", app.pid, "--engine", engine, "-d", 2, "-o", trace, *options)
    frames = Counter(frame for stack, count in stacks(trace).items() for frame in stack * count)
    named = sum(count for frame, count in frames.items() if re.match(r"[^(:]+\.[^:]+\)$", frame))
    offsets = {frame: frame.removeprefix("AotWeb+") for frame in frames if "AotWeb+" in frame}
    unnamed = sum(frames[frame] for frame, offset in offsets.items() if int(offset, 16) in code)
    print(f"{engine}: {named} of {named + unnamed} managed frames are named")
    assert named >= 0.95 * (named + unnamed) and any("Kestrel" in frame for frame in frames)
    assert "AotWeb.Program.Search(HttpContext)" in frames


def test_an_aspnet_app_has_the_same_names_from_each_source(web, tmp_path):
    check_every_method(web, tmp_path)
    addresses = list(methods_of(web))
    both = zip(
        names_at(web, addresses, alone(web, tmp_path)),
        names_at(web, addresses, alone(debug_file(web), tmp_path)),
        strict=True,
    )
    same = [stem(one) == stem(other) for one, other in both if "+0x" not in one]
    print(f"{sum(same)} of {len(same)} methods read the same from the .dbg file alone")
    assert sum(same) >= 0.99 * len(same)
