"""pprof files as input: our own, and those of Go's runtime as go tool pprof reads them."""

import gzip
import os
import random
import re
import subprocess

import pytest

from answers import ask, collapsed, convert, info, refusal, top
from nettrace_builder import hostile, shop, shop_stacks
from pprof_builder import Pprof

GO_PROGRAM = """
package main

import ("os"; "runtime"; "runtime/pprof")

var kept [][]byte
var sink int

//go:noinline
func spin(n int) { for i := 0; i < n; i++ { sink += sink>>3 + i } }

//go:noinline
func hoard() { for i := 0; i < 300; i++ { kept = append(kept, make([]byte, 1<<16)) } }

func main() {
    cpu, _ := os.Create("cpu")
    pprof.StartCPUProfile(cpu)
    spin(2e8)
    pprof.StopCPUProfile()
    hoard()
    kept = kept[:100:100]
    kept = append(kept, nil)
    runtime.GC()
    runtime.GC()
    heap, _ := os.Create("heap")
    pprof.WriteHeapProfile(heap)
}
"""


@pytest.fixture(scope="module")
def go_profiles(go, tmp_path_factory):
    folder = tmp_path_factory.mktemp("go")
    (folder / "main.go").write_text(GO_PROGRAM)
    env = {**os.environ, "GOTOOLCHAIN": "local", "GOPROXY": "off"}
    subprocess.run([go, "run", "main.go"], cwd=folder, env=env, check=True)
    return folder


@pytest.mark.parametrize(
    ("name", "column", "unit", "options"),
    [
        ("cpu", "cpu", "ns", []),
        ("heap", "alloc_space", "B", ["-e", "alloc"]),
        ("heap", "inuse_space", "B", ["--sample-index", "inuse_space"]),
    ],
)
def test_go_profiles_read_as_go_reads_them(go, go_profiles, name, column, unit, options):
    command = [go, "tool", "pprof", "-top", "-nodefraction=0", f"-unit={unit}"]
    command += [f"-sample_index={column}", go_profiles / name]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    rows = re.findall(rf"^ *(\d+){unit} +\S+% +\S+% +\S+ +\S+% +(\S+)", text, re.MULTILINE)
    assert rows
    ours = top(convert(go_profiles / name, "pprof", *options))["methods"]
    assert {row["name"]: row["exclusive"] for row in ours} == {n: int(w) for w, n in rows}


def test_our_own_files_come_back_whole():
    packed = convert(shop().finish(), "pprof", "-e", "wall")
    for data in packed, gzip.decompress(packed):
        assert collapsed(data, "-e", "wall") == shop_stacks(wall=True)
    assert collapsed(packed, "--thread", "1") == shop_stacks()
    assert (info(packed)["format"], info(packed)["command"]) == (
        "pprof",
        "/usr/bin/dotnet /app/Shop.dll",
    )
    assert collapsed(convert(hostile(), "pprof")) == collapsed(hostile())


def allocators(drop, keep=""):
    file = Pprof(drop=drop, keep=keep)
    file.sample(["main", "load", "operator new(unsigned long)", "tc_malloc", "mmap"], 1)
    file.sample(["main", "tc_mine", "parse"], 2).sample(["tc_start", "run", "malloc"], 4)
    return file.add([file.location("malloc", "grow"), file.location("main")], 8).bytes()


@pytest.mark.parametrize("keep", ["", "tc_m(?:ine|yself)"])
def test_frames_are_dropped_as_pprof_drops_them(go, keep, tmp_path):
    path = tmp_path / "a.pb"
    path.write_bytes(allocators(r"malloc|tc_\w+|operator new(\[\])?", keep))
    command = [go, "tool", "pprof", "-top", "-symbolize=none", "-unit=ns", path]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    rows = re.findall(r"^ *(\d+)ns +\S+% +\S+% +\S+ +\S+% +(\S+)", text, re.MULTILINE)
    ours = {row["name"]: row["exclusive"] for row in top(path)["methods"]}
    assert ours == {name: int(weight) for weight, name in rows}
    assert ours == {"load": 1, "parse" if keep else "main": 2, "run": 4, "grow": 8}
    assert "mmap" in {row["name"] for row in top(path, "--raw")["methods"]}


@pytest.mark.parametrize(
    "drop", ["(a{999}){999}", "(" * 40 + "a" + ")+" * 40, r"(a*)\1", "a" + "+" * 40]
)
def test_an_expression_that_would_take_for_ever_drops_nothing(drop):
    assert "drop_frames is too intricate" in ask("report", allocators(drop), "topN").stderr


def test_a_sample_with_no_stack_is_in_every_output():
    assert collapsed(Pprof().sample(["a"], 1).sample([], 1).bytes()) == {"a": 1, "[no stack]": 1}


def test_what_a_file_cannot_give_is_refused():
    data = convert(shop().finish(), "pprof")
    assert "holds no events" in refusal("events", data)
    assert "no column 'heap', only samples, cpu" in refusal("convert", data, "--sample-index=heap")


def test_a_cut_or_damaged_file_gives_a_part_or_one_line():
    data, rng = gzip.decompress(convert(shop().finish(), "pprof")), random.Random(1)
    whole = top(data)["total"]
    for _ in range(60):
        at = rng.randrange(1, len(data))
        for changed in data[:at], data[:at] + rng.randbytes(1) + data[at + 1 :]:
            done = ask("convert", changed, "--format", "collapsed", "-o", "-", check=False)
            assert done.returncode == 0 or done.stderr.splitlines()[-1].startswith("sideflame: ")
            if done.returncode == 0 and len(changed) < len(data):
                assert top(changed)["total"] <= whole
