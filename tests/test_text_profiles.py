"""perf script text and collapsed stacks as inputs."""

import gzip
import random
import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest

import harness
from answers import FORMATS, ask, collapsed, convert, exclusive_ms, info, refusal
from conftest import working_program
from event_text import json_events
from nettrace_builder import shop, shop_stacks

PERF = """\
# captured on    : a day
.NET TP Worker 41/42 [001] 100.000000:    2000000 cpu-clock:pppH:
\tffffffff81000010 schedule+0x10 ([kernel.kallsyms])
\t    7f0000001000 instance void [Shop] Shop.Cart::Add(int32)[Optimized]+0x1a (/tmp/perf-41.map)
\t            1234 std::vector<int>::push_back(int const&)+0x4 (/usr/lib/lib a (x86).so)
\t            5678 [unknown] (/usr/lib/libc.so.6 (deleted))

worker 2 41/43 [000] 100.001000:    1000000 cpu-clock:pppH:
\t            4010 main+0x3 (/app/shop)

worker 2 41/43 [000] 100.002000:          1 sched:sched_switch: prev_comm=worker 2 ==> next_pid=0
\t            4020 sleep (/app/shop)

"""
PERF_STACKS = {
    "libc.so.6+0x5678;std::vector<int>::push_back(int const&);Shop.Cart.Add(int);schedule": 1,
    "main": 1,
}
FOLDED = "main;parse(char *, int) 30\nmain;löop;read_[k] 12\nmain 1\nmain;parse(char *, int) 7\n"
FOLDED_STACKS = {"main;parse(char *, int)": 37, "main;löop;read": 12, "main": 1}
VARIANTS = {
    "plain": str.encode,
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "no last line end": lambda text: text.rstrip().encode(),
    "byte order mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "UTF-16 big-endian": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "blanks for tabs": lambda text: text.expandtabs().replace("\n", " \n").encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_text_as_users_have_it(variant):
    assert collapsed(VARIANTS[variant](PERF), "--strict") == PERF_STACKS
    assert collapsed(VARIANTS[variant](FOLDED), "--strict") == FOLDED_STACKS


def test_perf_samples_weigh_their_period_and_keep_their_thread():
    data = PERF.encode()
    assert {name: ms for name, ms in exclusive_ms(data).items() if ms} == {"schedule": 2, "main": 1}
    assert "Thread 43 (worker 2);main" in collapsed(data, "-t")
    assert {"format": "perf-script", "events": 3, "samples": 2, "pid": 41}.items() <= info(
        data
    ).items()
    last = json_events(data, "--stacks")[-1]
    assert (last["name"], last["elapsed_ns"], last["stack"]) == (
        "sched:sched_switch",
        2e6,
        ["sleep"],
    )


def test_cycles_are_weighed_by_the_time_between_samples():
    lines = (f"a 1 {1 + i / 250:.6f}: {7000 + i} cycles:P: 40 f (/a)\n" for i in range(1500))
    assert exclusive_ms("".join(lines).encode()) == {"f": 6000}


def test_other_events_make_no_cpu_profile():
    data = b"a 1 1.0: 9 cache-misses: 40 f (/a)\n"
    assert "none is of cpu-clock, task-clock or cycles" in refusal("report", data, "topN")


@pytest.mark.parametrize("format_name", FORMATS)
def test_every_format_can_be_written(format_name):
    for text in PERF, FOLDED:
        written = convert(text.encode(), format_name)
        assert b"main" in (gzip.decompress(written) if format_name == "pprof" else written)


def test_our_own_collapsed_stacks_come_back():
    assert collapsed(convert(shop().finish(), "collapsed")) == shop_stacks()


def test_a_bad_line_is_named_and_the_rest_is_read():
    data = (FOLDED + "main;no count\n" + FOLDED).encode()
    assert info(data)["damage"] == "line 5: a stack has no count"
    assert collapsed(data) == {stack: 2 * count for stack, count in FOLDED_STACKS.items()}
    assert ask("info", data, "--strict", check=False).returncode == 1


def test_a_sample_that_is_cut_is_left_out():
    data = (PERF + PERF[: PERF.index("push_back")]).encode()
    assert collapsed(data) == PERF_STACKS
    assert "cut short" in info(data)["damage"]


@pytest.mark.parametrize("text", ["Log started in 2020\nExit code 0\n", "a,b\n1,2\n", "12\n13\n"])
def test_other_text_is_not_taken_for_stacks(text):
    assert "a text file, not a trace" in refusal("info", text.encode())


def test_what_text_cannot_give():
    assert "hold no events" in refusal("events", FOLDED.encode())
    assert "use -e cpu" in refusal("report", FOLDED.encode(), "topN", "-e", "wall")
    assert "only a nettrace file" in refusal("convert", PERF.encode(), "--format", "nettrace")


def test_mutated_text_never_crashes():
    dice = random.Random(3)
    for _ in range(150):
        data = bytearray(dice.choice([PERF, FOLDED]).encode() * 2)
        for _ in range(6):
            at = dice.randrange(len(data))
            data[at : at + dice.randrange(9)] = dice.choice(
                [b"", b"9" * 19, b"(", b")", b"\n", b":", b" "]
            )
        assert ask("convert", bytes(data), "--format", "speedscope", check=False).returncode in (
            0,
            1,
        )


@pytest.fixture(scope="module")
def perf(newest_runtime, tmp_path_factory):
    """A function that runs a perf command on a recording of a .NET app, and returns its output."""
    program, data = working_program(["perf"], "version"), tmp_path_factory.mktemp("perf") / "data"
    env = {"DOTNET_PerfMapEnabled": "3", "DOTNET_EnableWriteXorExecute": "0"}

    def run(verb, *args):
        command = [program, verb, "-i", data, *args]
        return subprocess.run(command, capture_output=True, check=True).stdout

    with harness.start(newest_runtime, "Lab", "split", env=env) as app:
        options = ["-e", "cpu-clock:u", "-F", "499", "-g", "--no-buildid-cache", "-o", data]
        command = [program, "record", *options, "-p", str(app.pid), "--", "sleep", "2"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    try:
        if done.returncode:
            pytest.skip(f"perf cannot record here: {done.stderr.splitlines()[0]}")
        yield run
    finally:
        for name in "perf", "perfinfo":
            Path(f"/tmp/{name}-{app.pid}.map").unlink(missing_ok=True)


PERFCOLLECT_FIELDS = "comm,pid,tid,time,period,event,ip,sym,dso"


@pytest.mark.parametrize(
    "options",
    [
        "",
        "--header --ns --show-mmap-events",
        "-G",
        f"-F {PERFCOLLECT_FIELDS}",
        "-F comm,tid,time,ip,sym,dso",
    ],
)
def test_real_perf_output_has_the_leaves_of_perf_report(perf, options):
    report = perf("report", "--stdio", "--no-children", "-g", "none", "-n", "--sort", "symbol")
    theirs = Counter()
    for count, symbol in re.findall(
        r"^ +[\d.]+% +(\d+) +\[.\] (.*?)(?: +- +-)? *$", report.decode(), re.M
    ):
        theirs["[unknown]" if symbol.startswith("0x") else symbol] += int(count)
    ours = Counter()
    for stack, count in collapsed(perf("script", *options.split()), "--raw", "--strict").items():
        ours[stack.rpartition(";")[2]] += count
    assert sum(theirs.values()) > 50
    assert ours == theirs


def test_real_perf_output_gives_the_split_under_csharp_names(perf):
    stacks = collapsed(perf("script"))
    counts = [
        sum(n for s, n in stacks.items() if f"Lab.Split.{name}()" in s)
        for name in ("Seventy", "Twenty", "Ten")
    ]
    assert [100 * count / sum(counts) for count in counts] == pytest.approx([70, 20, 10], abs=10)
