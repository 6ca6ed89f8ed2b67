"""perf script text and collapsed stacks as inputs."""

import gzip
import random
import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest

import harness
from answers import FORMATS, ask, collapsed, convert, exclusive_ms, info, refusal, top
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
    "libc.so.6+0x5678;std::vector<int>::push_back(int const&);Shop.Cart.Add(int);schedule": 2,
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
    assert {"format": "perf-script", "events": 3, "samples": 3, "pid": 41}.items() <= info(
        data
    ).items()
    last = json_events(data, "--stacks")[-1]
    assert (last["name"], last["elapsed_ns"], last["stack"]) == (
        "sched:sched_switch",
        2e6,
        ["sleep"],
    )


def perf_text(*samples):
    """Each sample is its heading, and then its frames from the leaf."""
    return "".join(
        f"{heading} \n" + "".join(f"\t{0x4010:16x} {name}+0x4 (/a)\n" for name in frames) + "\n"
        for heading, *frames in samples
    ).encode()


def weights(data, *args):
    return {row["name"]: row["exclusive"] for row in top(data, *args)["methods"]}


def test_cycles_weigh_their_period_whatever_the_gaps():
    ramp = [(f"a 1 1.00000{i}: 1 cycles:P:", "wake") for i in range(6)]
    work = [(f"a 1 {2 + i * i}.0: {7000 + i} cycles:P:", "work") for i in range(3)]
    assert weights(perf_text(*ramp, *work)) == {"work": 21003, "wake": 6}
    assert top(perf_text(*work))["estimate"] is None
    assert top(perf_text(*work))["interval_ns"] == 0


@pytest.mark.parametrize(
    ("first", "second", "both_count"),
    [
        ("cpu-clock:k", "cpu-clock:u", True),
        ("cpu_core/cycles:P/", "cpu_atom/cycles:P/", True),
        ("cpu/cycles/u", "cpu/cycles/k", True),
        ("cpu-clock", "cpu-clock:u", False),
        ("cpu-clock", "task-clock", False),
        ("cpu-clock:u", "cycles:k", False),
        ("cycles:u", "cpu-cycles:k", True),
    ],
)
def test_events_add_up_unless_they_overlap(first, second, both_count):
    data = perf_text((f"a 1 1.0: 100 {first}:", "f"), (f"a 1 1.1: 300 {second}:", "g"))
    assert weights(data) == ({"f": 100, "g": 300} if both_count else {"f": 100})


@pytest.mark.parametrize(
    ("heading", "thread", "weight"),
    [
        ("shop 4711 U       831.100000:    5000000 cpu-clock:u:", "4711 (shop)", 5e6),
        ("shop 4711 [001] K     2027-01-02 14:42:15.123456 8.1: 70 cycles:", "4711 (shop)", 70),
        ("tmux: server 40/4711    5000000 cpu-clock:", "4711 (tmux: server)", 5e6),
        ("worker 2  4711", "4711 (worker 2)", 1e6),
        ("worker 2  4711    5000000", "4711 (worker 2)", 5e6),
        ("add    5000000", "0 (add)", 5e6),
        (" 4711 U", "4711", 1e6),
    ],
)
def test_any_fields_give_the_thread_and_the_period(heading, thread, weight):
    data = perf_text(*[(heading, "f", "main")] * 2)
    count = 2 * weight if "cycles" in heading else 2
    assert collapsed(data, "-t", "--strict") == {f"Thread {thread};main;f": count}
    assert weights(data) == {"f": 2 * weight}


def test_frames_that_lost_their_indentation():
    data = b"a 100 cycles:\n401000 f (/a)\n401100 main (/a)\n\n" * 2
    assert collapsed(data, "--strict") == {"main;f": 2}


def test_idle_processors_are_left_out_but_their_interrupts_are_not():
    idle = "swapper     0 [000] 1.0: 100 cpu-clock:"
    halted = idle, "native_safe_halt", "do_idle"
    others = (idle, "net_rx_action", "__do_softirq"), ("swapper 9 1.0: 100 cpu-clock:", "mine")
    assert weights(perf_text(halted, *others)) == {"net_rx_action": 100, "mine": 100}
    assert "were idle" in refusal("report", perf_text(halted), "topN")


@pytest.mark.parametrize(
    ("text", "shares"),
    [
        ("m;a 0.2\nm;b 0.2\nm;c .4\n", {"a": 25, "b": 25, "c": 50}),
        ("m;a 1e-9\nm;b 3e-9\n", {"a": 25, "b": 75}),
        ("m;a 3000000000000\nm;b 1.0e+12\n", {"a": 75, "b": 25}),
        ("m;a 9000000000000000000\nm;b 27000000000000000000\n", {"a": 25, "b": 75}),
        ("Signal Dispatcher 3\nVM Thread 1\n", {"Signal Dispatcher": 75, "VM Thread": 25}),
        ("m;a 9 1\nm;b 0 3\nm;c 5 0\n", {"a": 25, "b": 75}),
        ("m;pool 1 1\nm;pool 2 3\n", {"pool 1": 25, "pool 2": 75}),
        ("m;pool 1 1\nm;b 3\n", {"pool 1": 25, "b": 75}),
    ],
)
def test_counts_of_every_kind_keep_their_shares(text, shares):
    rows = top(text.encode(), "--strict")["methods"]
    assert {row["name"]: row["exclusive_percent"] for row in rows} == shares


def test_two_counts_are_both_sides_of_a_diff(tmp_path):
    path = tmp_path / "a.folded"
    path.write_text("m;a 10 30\nm;b 30 10\n")
    assert "the second is read" in ask("report", path, "topN").stderr
    assert collapsed(path, "--sample-index", "before") == {"m;a": 10, "m;b": 30}
    done = ask("diff", path, "--fail-above", "49", check=False)
    assert "a grew by 50.00 points" in done.stderr and "warning" not in done.stderr
    path.write_text(FOLDED)
    assert "later profile is missing" in refusal("diff", path, status=2)


def test_other_events_make_no_cpu_profile():
    data = b"a 1 1.0: 9 cache-misses: 40 f (/a)\n"
    assert "its events are cache-misses" in refusal("report", data, "topN", "-e", "cpu")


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
    assert "use -e cpu" in refusal(
        "report", b"a 1 1.0: 9 cpu-clock: 40 f (/a)\n", "topN", "-e", "wall"
    )
    assert "do not say what they count" in refusal("report", FOLDED.encode(), "topN", "-e", "wall")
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


@pytest.mark.parametrize(
    "fields",
    [
        *(f"{fields}ip,sym,dso" for fields in ("", "comm,", "tid,", "pid,tid,", "period,")),
        *(f"{fields},ip,sym,dso" for fields in ("event", "time", "comm,tid,misc", "comm,period")),
        "comm,tid,period,event,ip,sym,dso",
        "+misc",
        "+flags",
        "+insn,+insnlen",
        "-tid,-time",
    ],
)
def test_any_fields_of_real_perf_give_the_same_stacks(perf, fields):
    text, usual = perf("script", "-F", fields), perf("script")
    assert collapsed(text, "--strict") == collapsed(usual)
    if "period" in fields or fields[0] in "+-":
        assert top(text)["total"] == top(usual)["total"]


def test_real_perf_output_gives_the_split_under_csharp_names(perf):
    stacks = collapsed(perf("script"))
    counts = [
        sum(n for s, n in stacks.items() if f"Lab.Split.{name}()" in s)
        for name in ("Seventy", "Twenty", "Ten")
    ]
    assert [100 * count / sum(counts) for count in counts] == pytest.approx([70, 20, 10], abs=10)
