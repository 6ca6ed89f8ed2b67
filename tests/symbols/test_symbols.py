"""Native names and lines, checked against binutils; and what the writers make of them."""

import json
import lzma
import random
import re
import shutil
import struct
from collections import Counter

import pytest

import elf
from answers import ask, collapsed, convert, top
from harness import ROOT, run
from live import shares
from nettrace6_builder import Trace6, values
from published import running

MANAGED, UNNAMED, INLINED, INTERPRETED = 0, 2, 7, 8
SOURCES = [ROOT / f"src/base/{name}.c" for name in ("text", "units", "buffer", "mem", "fd")]
FLAGS = ["-O2", "-D_GNU_SOURCE", f"-I{ROOT / 'src'}", "-shared", "-fPIC"]

SPIN = """
#include <stdio.h>
#include <unistd.h>
static volatile long sink;
static __attribute__((noinline)) void hidden_spin(void) { for (;;) sink++; }
int main(void) { alarm(60); puts("ready"); fflush(stdout); hidden_spin(); }
"""


class Frames(Trace6):
    """A recording as the perf engine writes it."""

    def frame(self, name, kind=MANAGED, line=0, offset=0, module="", file="", path="", build_id=""):
        self.ids += 1
        address = 0x1000 * self.ids
        payload = values(address, kind, 0, line, offset, name, "", module, file, path, build_id)
        self.event(self.now, "Sideflame", 6, payload, "Frame")
        return address


def unnamed_trace(library, addresses):
    """A sample at each address, in a thread of its own number, as if the library was stripped."""
    trace, (text, offset), build_id = Frames(), elf.section(library, ".text"), elf.build_id(library)
    for tid, address in enumerate(addresses, 1):
        place = {
            "path": "/app/lib.so",
            "build_id": build_id,
            "offset": address - text.start + offset,
        }
        trace.cpu([trace.frame(f"lib.so+{address:#x}", UNNAMED, module="lib.so", **place)], tid)
    return trace.finish()


def names_at(library, addresses, symbols):
    found = collapsed(unnamed_trace(library, addresses), "-t", "--symbols", symbols)
    by_thread = dict(stack.split(";") for stack in found)
    return [by_thread[f"Thread {tid}"] for tid in range(1, len(addresses) + 1)]


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("library") / "lib.so"
    elf.tool("cc", *FLAGS, "-g", "-Wl,--build-id", *SOURCES, "-o", path)
    return path


def split(binary, folder):
    """Make a stripped copy in `folder`, linked to a debug file beside it. Returns both."""
    folder.mkdir(parents=True, exist_ok=True)
    stripped, debug = folder / binary.name, folder / "the.debug"
    elf.tool("objcopy", "--only-keep-debug", binary, debug)
    elf.tool("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", binary, stripped)
    return stripped, debug


def sized_functions(library):
    return {a: f for a, f in elf.functions(library).items() if f[0]}


def test_a_symbol_names_all_of_its_function_and_no_more(library, tmp_path):
    functions = sized_functions(library)
    inside = {a + at: names for a, (size, names) in functions.items() for at in (0, size - 1)}
    ends = {a + size for a, (size, _) in functions.items()} - elf.functions(library).keys()
    after = sorted(ends & set(elf.section(library, ".text")[0]))
    assert len(after) > 10
    for symbols in library, split(library, tmp_path)[1]:
        for name, names in zip(names_at(library, inside, symbols), inside.values(), strict=True):
            assert name in names
        assert names_at(library, after, symbols) == [f"lib.so+{a:#x}" for a in after]


def test_a_stripped_file_has_its_exports_its_plt_and_perhaps_embedded_symbols(library, tmp_path):
    stripped, debug = split(library, tmp_path)
    starts = {names[0]: a for a, (_, names) in sized_functions(library).items()}
    exported = set(elf.tool("nm", "-D", "--defined-only", "-j", library).split())
    elf.tool("objcopy", "--strip-debug", debug)
    (tmp_path / "mini.xz").write_bytes(lzma.compress(debug.read_bytes()))
    debug.unlink()
    assert starts.keys() - exported
    for name, found in zip(starts, names_at(library, starts.values(), stripped), strict=True):
        assert found == name if name in exported else "+0x" in found

    stubs = re.findall(r"^(\w+) <(\w+@plt)>:", elf.tool("objdump", "-d", library), re.MULTILINE)
    addresses = [int(address, 16) + 1 for address, _ in stubs]
    assert stubs and names_at(library, addresses, stripped) == [name for _, name in stubs]

    elf.tool("objcopy", f"--add-section=.gnu_debugdata={tmp_path / 'mini.xz'}", stripped)
    assert names_at(library, starts.values(), stripped) == list(starts)


@pytest.mark.parametrize(
    "layout", [".build-id/{0:.2}/{1}.debug", "{0}/debuginfo", "app/lib.so.debug", "renamed"]
)
def test_folders_of_symbols(library, layout, tmp_path):
    build_id = elf.build_id(library)
    place = tmp_path / "symbols" / layout.format(build_id, build_id[2:])
    place.parent.mkdir(parents=True)
    split(library, tmp_path)[1].rename(place)
    address, (_, names) = next(iter(sized_functions(library).items()))
    assert names_at(library, [address], tmp_path / "symbols") == names


def lines_in_pprof(go, path):
    text = elf.tool(go, "tool", "pprof", "-raw", "-symbolize=none", path)
    places = re.findall(r"^ +\d+: 0x0 M=\d+ \S+ (\S+):([1-9]\d*)", text, re.MULTILINE)
    return {(file, int(line)) for file, line in places}


@pytest.mark.parametrize("form", ["-gdwarf-3", "-gdwarf-4 -gz", "-gdwarf-5 -ffunction-sections"])
def test_lines_are_those_of_addr2line(form, go, tmp_path):
    library = tmp_path / "lib.so"
    elf.tool("cc", *FLAGS, *form.split(), "-Wl,--build-id", SOURCES[0], SOURCES[2], "-o", library)
    addresses = [a + at for a, (n, _) in sized_functions(library).items() for at in range(0, n, 3)]
    trace = unnamed_trace(library, addresses)
    (tmp_path / "a.pprof").write_bytes(convert(trace, "pprof", "--symbols", library))
    expected = set(filter(None, elf.lines(library, addresses)))
    assert lines_in_pprof(go, tmp_path / "a.pprof") == expected and len(expected) > 100


@pytest.mark.parametrize("size", [0, 23, 24, 25])
def test_compressed_lines_that_end_with_their_header_leave_the_names(size, library, tmp_path):
    copy, (address, (_, names)) = tmp_path / "lib.so", next(iter(sized_functions(library).items()))
    elf.tool("objcopy", "--compress-debug-sections=zlib-gabi", library, copy)
    place, offset = elf.section(copy, ".debug_line")
    whole, cut = (struct.pack("<2Q", offset, n) for n in (len(place), size))
    assert copy.read_bytes().count(whole) == 1
    copy.write_bytes(copy.read_bytes().replace(whole, cut))
    assert names_at(library, [address], copy) == names


def test_damaged_files_do_no_harm(library, tmp_path):
    functions, seed = sized_functions(library), random.Random(1)
    trace, data = unnamed_trace(library, functions), library.read_bytes()
    (headers,) = struct.unpack_from("<Q", data, 0x28)
    named = 0
    for attempt in range(60):
        copy = bytearray(data)
        for _ in range(20):
            copy[seed.randrange(headers if attempt % 2 else 0, len(data))] = seed.randrange(256)
        (tmp_path / "lib.so").write_bytes(
            copy[: seed.randrange(len(data))] if attempt < 5 else copy
        )
        found = collapsed(trace, "--symbols", tmp_path)
        assert sum(found.values()) == len(functions)
        named += "text_clean" in found
    assert named > 10


@pytest.mark.parametrize("proof", ["--build-id", "--build-id=none"])
def test_a_live_process_uses_only_its_own_debug_file(proof, perf_events, tmp_path):
    for name, flag in ("spin", "-O1"), ("other", "-O2"):
        elf.tool("cc", flag, "-g", f"-Wl,{proof}", "-xc", "-", "-o", tmp_path / name, input=SPIN)
    program, debug = split(tmp_path / "spin", tmp_path / "app")

    with running(program) as app:

        def profile(*options):
            trace = tmp_path / "a.nettrace"
            done = run("profile", app.pid, "-d", "500ms", "-i", "2ms", "-o", trace, *options)
            return shares(trace), done.stderr

        assert profile()[0]["hidden_spin"] > 90
        (tmp_path / "kept").mkdir()
        shutil.move(debug, tmp_path / "kept")
        split(tmp_path / "other", tmp_path)[1].rename(debug)
        found, errors = profile()
        assert "hidden_spin" not in found and f"{debug} is of another build" in errors
        (address,) = (
            a for a, f in elf.functions(tmp_path / "spin").items() if "hidden_spin" in f[1]
        )
        assert found[f"spin+{address:#x}"] > 90 and found["_start"] > 90
        assert profile("--symbols", tmp_path / "kept")[0]["hidden_spin"] > 90


def variants():
    """Add() is mostly interpreted under Main(), and inlined under Other(); at three lines."""
    trace = Frames()
    main, other = (trace.frame(name, file="Main.java", line=3) for name in ("Main()", "Other()"))
    for caller, kind, line, count in [
        (main, MANAGED, 10, 4),
        (main, INTERPRETED, 10, 3),
        (main, INTERPRETED, 11, 2),
        (other, INLINED, 12, 1),
    ]:
        trace.cpu([caller, trace.frame("Add()", kind, line, file="Cart.java")], count=count)
    return trace.finish()


def test_frames_that_differ_in_line_or_kind_are_one_box():
    trace = variants()
    assert convert(trace, "collapsed") == b"Main();Add() 9\nOther();Add() 1\n"
    rows = [(row["name"], row["exclusive_percent"]) for row in top(trace)["methods"]]
    assert rows == [("Add()", 100)]

    page = convert(trace, "html").decode()
    frames = json.loads(re.search(r'"frames":(\[.*?\]\])', page, re.DOTALL)[1])
    # A frame has its shade, colour and line; then its name, or the place of its box's first frame.
    names = [name if isinstance(name, str) else frames[name][3] for _, _, _, name, *_ in frames]
    assert [frame[3] for frame in frames if len(frame) == 5] == ["Main()", "Add()", "Other()"]
    of_add = [frame for frame, name in zip(frames, names, strict=True) if name == "Add()"]
    assert {shade for shade, *_ in of_add} == {INTERPRETED, INLINED}
    assert {line for _, _, line, *_ in of_add} == {f"Cart.java:{n}" for n in (10, 11, 12)}
    assert convert(trace, "svg").count(b"<title>Add()") == 2
    events = json.loads(convert(trace, "chromium"))["traceEvents"]
    assert Counter(e["name"] for e in events if e["ph"] == "B")["Add()"] == 2

    for layout in "true", "false":
        document = json.loads(ask("convert", trace, "-o", "-", "--format", "speedscope",
                                  "--timeline", layout).stdout)  # fmt: skip
        (add,) = (frame for frame in document["shared"]["frames"] if frame["name"] == "Add()")
        assert (add["file"], add["line"]) == ("Cart.java", 10)


def test_pprof_keeps_lines_apart(go, tmp_path):
    (tmp_path / "a.pprof").write_bytes(convert(variants(), "pprof"))
    text = elf.tool(go, "tool", "pprof", "-top", "-lines", "-sample_index=0", tmp_path / "a.pprof")
    found = re.findall(r"^ +(\d+) .* Add\(\) Cart.java:(\d+)$", text, re.MULTILINE)
    assert found == [("7", "10"), ("2", "11"), ("1", "12")]
