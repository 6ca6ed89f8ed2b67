"""convert, report and info as commands: files, exit statuses, the terminal and memory."""

import contextlib
import json
import os
import pty
import re
import resource
import select
import stat
import subprocess
import time
import unicodedata
from xml.etree import ElementTree

import pytest

import harness
from answers import FORMATS, ask, collapsed, convert, refusal, spans, timelines, top
from nettrace_builder import MAIN, Trace, hostile, hostile_raw_names, shop, shop_stacks

TRACE = shop().finish()
NO_SAMPLES = Trace().finish()


def lossy():
    trace = shop()
    trace.lose(5)
    return trace.run(1, [MAIN]).finish()


def test_one_pass_writes_a_format_for_each_extension(tmp_path):
    names = ["a.HTML", "a.svg", "a.speedscope.json", "a.chromium.json", "a.pb.gz", "a.folded"]
    ask("convert", TRACE, *(word for name in names for word in ("-o", tmp_path / name)))
    for name, format_name in zip(names, FORMATS, strict=True):
        assert (tmp_path / name).read_bytes() == convert(TRACE, format_name.upper())


def test_timelines_are_per_thread_and_in_order():
    trace = shop(rounds=1)
    trace.thread_name(2, "idler")
    data = trace.finish()
    main, add = "Shop.Program.Main()", "Shop.Cart.Add()"
    expected = {
        "Thread 1": [
            ((main, add), 0, 7),
            ((main, add, "Shop.Tax.Rate()"), 7, 9),
            ((main, "Shop.Orders.ProcessOrder()"), 9, 10),
        ],
        "Thread 2 (idler)": [(("Shop.Worker.Idle()", "System.Threading.Thread.Sleep()"), 0, 10)],
    }
    assert timelines(data, "-e", "wall") == expected

    events = json.loads(convert(data, "chromium", "-e", "wall"))["traceEvents"]
    threads = {e["args"]["name"]: e["tid"] for e in events if e["name"] == "thread_name"}
    for name, tid in threads.items():
        own = [e for e in events if e["tid"] == tid and e["ph"] != "M"]
        steps = [(e["ts"] / 1000, e["name"] if e["ph"] == "B" else None) for e in own]
        assert list(spans(steps)) == expected.pop(name)
    assert not expected


def test_threads_become_roots_only_when_asked():
    assert collapsed(TRACE, "-t") == {f"Thread 1;{s}": n for s, n in shop_stacks().items()}


def test_collapsed_keeps_a_light_stack_and_its_share():
    trace = Trace().run(50, ["A::Heavy"])
    trace.sample(50.001, ["A::Light"])
    data = trace.finish()
    counts = collapsed(data)
    for row in top(data)["methods"]:
        share = 100 * counts[row["name"]] / sum(counts.values())
        assert 0 < share == pytest.approx(row["exclusive_percent"], abs=0.1)


def table(*args):
    lines = ask("report", *args).stdout.decode().splitlines()[2:]
    return [(words[-1], words[0], words[1]) for words in map(str.split, lines)]


def test_top_ranks_by_exclusive_or_inclusive_time():
    assert table(TRACE, "topN") == [
        ("Shop.Cart.Add()", "70.00%", "90.00%"),
        ("Shop.Tax.Rate()", "20.00%", "20.00%"),
        ("Shop.Orders.ProcessOrder()", "10.00%", "10.00%"),
    ]
    assert table(TRACE, "topN", "--inclusive", "-n", "2") == [
        ("Shop.Program.Main()", "0.00%", "100.00%"),
        ("Shop.Cart.Add()", "70.00%", "90.00%"),
    ]


def test_top_counts_recursion_once():
    trace = Trace().run(1, ["A::F"]).run(2, ["A::F", "A::G", "A::F", "A::F"])
    trace.run(3, ["A::H", "A::F", "A::G"]).run(4, ["A::H"])
    rows = top(trace.finish(), "--inclusive")["methods"]
    weights = [(row["name"], row["inclusive"] / 1e6, row["exclusive"] / 1e6) for row in rows]
    assert weights == [("A.H()", 7, 4), ("A.F()", 6, 3), ("A.G()", 5, 3)]


def test_no_samples_is_an_error_that_says_why():
    assert "without the sampler" in refusal("convert", NO_SAMPLES)
    assert "without the sampler" in refusal("report", NO_SAMPLES)
    done = ask("report", TRACE[:300], check=False)
    assert done.returncode == 1 and "none came before the damage" in done.stderr
    assert ask("info", NO_SAMPLES).stdout


@pytest.mark.parametrize("verb", ["convert", "report", "info"])
@pytest.mark.parametrize("data", [TRACE[:-1], lossy()], ids=["cut", "lossy"])
def test_strict_turns_a_warning_into_a_failure(verb, data):
    assert "warning" in ask(verb, data).stderr
    assert ask(verb, data, "--strict", check=False).returncode == 1
    assert "warning" not in ask(verb, TRACE, "--strict").stderr


@pytest.mark.parametrize(
    "call",
    [
        "convert --format gif",
        "convert --format",
        "convert -o what.is.this",
        "convert -o a.svg -o a.svg",
        "convert -e heat",
        "convert --nonsense",
        "report bottomN",
        "report topN -n many",
        "info extra",
    ],
)
def test_a_wrong_call_exits_with_2(tmp_path, call):
    verb, *args = call.split()
    assert "--help" in refusal(verb, TRACE, *args, status=2, cwd=tmp_path)
    assert not list(tmp_path.iterdir())


def limit_file_size():
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))


FAILURES = {
    "no trace": (b"hello", [], None),
    "no samples": (NO_SAMPLES, [], None),
    "strict": (TRACE[:-1], ["--strict"], None),
    "disk full": (TRACE, [], limit_file_size),
}


@pytest.mark.parametrize("failure", FAILURES)
def test_a_failure_leaves_no_new_file_and_damages_no_old_one(tmp_path, failure):
    data, args, prepare = FAILURES[failure]
    old = tmp_path / "old.html"
    old.write_text("precious")
    outputs = ["-o", old, "-o", tmp_path / "new.svg"]
    assert ask("convert", data, *outputs, *args, check=False, preexec_fn=prepare).returncode == 1
    assert list(tmp_path.iterdir()) == [old]
    assert old.read_text() == "precious"


def test_an_output_is_replaced_through_its_link_and_keeps_its_mode(tmp_path):
    real, link = tmp_path / "real.folded", tmp_path / "link.folded"
    real.touch(0o600)
    link.symlink_to(real)
    ask("convert", TRACE, "-o", link)
    assert link.is_symlink() and real.read_bytes() == convert(TRACE, "collapsed")
    assert stat.S_IMODE(real.stat().st_mode) == 0o600


def test_the_input_is_never_the_output(tmp_path):
    path = tmp_path / "trace.html"
    path.write_bytes(TRACE)
    assert "replace the input" in refusal("convert", path, status=2)
    assert path.read_bytes() == TRACE


@pytest.mark.parametrize("verb", ["convert", "report", "info"])
def test_a_closed_pipe_is_no_failure_but_a_full_disk_is(verb):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as closed, open("/dev/full", "wb") as full:
        assert "sideflame:" not in ask(verb, TRACE, stdout=closed).stderr
        done = ask(verb, TRACE, stdout=full, check=False)
    assert done.returncode == 1 and "No space left" in done.stderr


def assert_harmless(text):
    kinds = {unicodedata.category(character) for character in text.replace("\n", "")}
    assert not kinds & {"Cc", "Cf", "Cs", "Cn", "Zl", "Zp"}


def test_hostile_names_stay_text_in_files():
    data, names = hostile(), hostile_raw_names()
    assert collapsed(data, "--raw") == {name.replace(";", ":"): 1 for name in names}
    (timeline,) = timelines(data, "--raw").values()
    assert [stack[0] for stack, _, _ in timeline] == names
    events = json.loads(convert(data, "chromium", "--raw"))["traceEvents"]
    assert [event["name"] for event in events if event["ph"] == "B"] == names
    assert {row["name"] for row in top(data, "--raw")["methods"]} == set(names)
    svg = ElementTree.fromstring(convert(data, "svg", "--raw", "--title", "</title>&\x1b"))
    titles = [title.text for title in svg.iterfind(".//{*}title")]
    assert titles[0] == "</title>&\ufffd"
    assert {title.rsplit(" (", 1)[0] for title in titles[1:]} == set(names)


@pytest.mark.parametrize(
    "call", ["report -n 99", "report -n 99 --raw", "info", "convert --format collapsed -t"]
)
def test_hostile_names_stay_text_on_the_terminal(tmp_path, call):
    path = tmp_path / "\x1b[2J\n.nettrace"
    path.write_bytes(hostile()[:-1])  # so that a warning names the file
    verb, *args = call.split()
    done = ask(verb, path, *args, *(["-o", "-"] if verb == "convert" else []))
    assert "[31mred" in done.stdout.decode() and "[2J" in done.stderr
    assert_harmless(done.stdout.decode() + done.stderr)


@contextlib.contextmanager
def terminal(columns):
    ours, theirs = pty.openpty()
    subprocess.run(["stty", "cols", str(columns), "rows", "24"], stdin=theirs, check=True)
    try:
        yield ours, theirs
    finally:
        os.close(ours)
        os.close(theirs)


def read_terminal(fd, wait):
    text = b""
    while select.select([fd], [], [], wait)[0]:
        text += os.read(fd, 65536)
    return text.decode()


def test_slow_reading_shows_progress_on_a_terminal_and_then_erases_it():
    data = Trace().alternate(["A::One"], ["A::Other"], blocks=1).finish()
    command = [harness.SIDEFLAME, "convert", "-", "-o", "/dev/null", "--format", "svg"]
    with (
        terminal(60) as (ours, theirs),
        subprocess.Popen(command, stdin=subprocess.PIPE, stderr=theirs, bufsize=0) as process,
    ):
        screen, sent, deadline = "", 0, time.monotonic() + 30
        while "Reading" not in screen and time.monotonic() < deadline:
            sent += process.stdin.write(data[sent : sent + 100])
            screen += read_terminal(ours, 0.05)
        process.communicate(data[sent:], timeout=60)
        screen += read_terminal(ours, 0.2)
    assert process.returncode == 0
    progress, _, rest = screen.rpartition("\r\x1b[K")
    assert re.search(r"Reading: [\d.]+ k?B \(standard input\)", progress)
    assert "Reading" not in rest and "Wrote" in rest


def test_a_terminal_gets_names_that_fit_and_no_binary():
    name = "Some.Very.Long.Namespace.That.Goes.On.And.On.Größe::TheMethod::void  (int32,bool)"
    data = Trace().run(1, [name]).finish()
    with terminal(70) as (ours, theirs):
        ask("report", data, "topN", stdout=theirs)
        row = read_terminal(ours, 0.2).splitlines()[-1]
        assert "Größe.TheMethod(" in row and len(row) <= 70
        ask("report", data, "--verbose", stdout=theirs)
        assert "Some.Very.Long" in read_terminal(ours, 0.2)
        assert "terminal" in refusal("convert", data, "--format", "pprof", status=2, stdout=theirs)
        assert "terminal" in refusal("info", "-", stdin=theirs)


def output_size(data, *args):
    """The size of an output that is too large to keep, and the messages."""
    with subprocess.Popen(["wc", "-c"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as counter:
        messages = ask("convert", data, *args, stdout=counter.stdin).stderr
        return int(counter.communicate()[0]), messages


@pytest.mark.parametrize("name, depth", [("speedscope", 90), ("chromium", 55)])
def test_a_timeline_too_large_for_its_viewer_is_aggregated(name, depth):
    def trace(blocks):
        return Trace().alternate(["A::One"] * depth, ["A::Other"] * depth, blocks).finish()

    done = ask("convert", trace(3), "--format", name)
    assert "aggregated" in done.stderr and "--timeline" in done.stderr
    assert done.stdout == convert(trace(3), name, "--timeline", "false")
    assert len(done.stdout) < 100_000

    size, messages = output_size(trace(3), "--format", name, "--timeline")
    foretold = float(re.search(r"about ([\d.]+) MB", done.stderr)[1]) * 1e6
    assert size > 200e6 and foretold == pytest.approx(size, rel=0.15)
    assert "aggregated" not in messages

    size, messages = output_size(trace(2), "--format", name)
    assert 100e6 < size < 200e6 and "aggregated" not in messages


def peak_memory(data, *args):
    """In kB. It is read while the program waits to write: a child's rusage includes its parent."""
    command = [harness.SIDEFLAME, "convert", "-", *args]
    env = os.environ | {"ASAN_OPTIONS": "quarantine_size_mb=0"}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env) as child:
        child.stdin.write(data)
        child.stdin.close()
        assert child.stdout.read(1_000_000)
        with open(f"/proc/{child.pid}/status") as status:
            peak = int(re.search(r"VmHWM:\s*(\d+)", status.read())[1])
        child.kill()
    return peak


def test_memory_does_not_grow_with_the_length_of_a_trace():
    short, long = (
        peak_memory(
            Trace().alternate(["A::One"], ["A::Other"], n).finish(), "--format", "speedscope"
        )
        for n in (20, 200)
    )
    assert long < short + 2000  # the long one's timelines alone take 20 MB


def test_a_spilled_timeline_is_whole_or_an_error(tmp_path):
    data = Trace().alternate(["A::One"], ["A::Other"], blocks=25).finish()
    env = os.environ | {"TMPDIR": str(tmp_path)}
    output = ask("convert", data, "--format", "speedscope", env=env).stdout
    assert output.count(b'"O"') == 250_000 and b'"endValue":250000.000000' in output
    assert not list(tmp_path.iterdir())

    path = tmp_path / "out.json"
    done = ask("convert", data, "-o", path, check=False, preexec_fn=limit_file_size)
    assert done.returncode == 1 and "temporary file" in done.stderr
    assert not path.exists()
