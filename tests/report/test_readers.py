"""Every format, read back by the programs that people open it with."""

import itertools
import json
import os
import random
import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest

import harness
from answers import ask, collapsed, info, speedscope_timelines, timelines, top
from nettrace_builder import Trace, hostile, shop
from test_reports import SERVICE
from viewer import percent

READERS = Path(__file__).parents[1] / "readers"


def output_of(*command, env=None):
    done = subprocess.run(
        command, capture_output=True, encoding="utf-8", env=env, timeout=300, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="session")
def node(node_modules):
    def run(script, *args, **env):
        env = os.environ | {"NODE_PATH": node_modules} | env
        return json.loads(output_of("node", READERS / script, *args, env=env))

    return run


@pytest.fixture(scope="session")
def browse(node, chromium):
    def run(script, *args):
        result = node(script, *args, CHROMIUM=chromium)
        assert (result["errors"], result["requests"]) == ([], [])
        return result

    return run


@pytest.fixture
def write(tmp_path):
    def run(trace, name, *args):
        ask("convert", trace, "-o", tmp_path / name, *args)
        return tmp_path / name

    return run


@pytest.fixture(scope="module")
def recording(runtime, tmp_path_factory):
    """A real process that runs every shape of method."""
    path = tmp_path_factory.mktemp("recording") / "names.nettrace"
    with harness.start(runtime, runtime.app("Lab"), "names") as app:
        harness.run("collect", "-p", app.pid, "--duration", "2", "-o", path)
    assert not info(path)["truncated"]
    return path


def uneven():
    """Times of all sizes that use every digit, and callees that end with their callers."""
    trace, rng = Trace(), random.Random(1)
    for step, tid in itertools.product(range(8), range(1, 100)):
        frames = rng.choices(["A::F", "A::G"], k=rng.randint(1, 4))
        trace.sample(3**step + rng.random(), frames, tid)
    return trace.finish()


@pytest.fixture(scope="module")
def profiles(recording):
    """Traces, each with the options to convert it with."""
    return [
        (recording, "-e", "cpu"),
        (recording, "-e", "wall"),
        (recording, "-e", "wall", "--timeline", "false"),
        (shop(pointer_size=4).finish(), "-e", "wall"),
        (uneven(), "-e", "wall"),
        (hostile(), "-e", "wall", "--raw"),
    ]


def assert_agrees_with_top(stacks, trace, *args, tolerance=0.001):
    """Compare [(stack, milliseconds)] with the exclusive and inclusive times of topN."""
    exclusive, inclusive = Counter(), Counter()
    for stack, ms in stacks:
        exclusive[stack[-1]] += ms
        inclusive.update(dict.fromkeys(stack, ms))
    args = [arg for arg in args if arg not in ("--timeline", "false")]
    rows = top(trace, "--inclusive", *args)["methods"]
    for column, seen in ("exclusive", exclusive), ("inclusive", inclusive):
        expected = Counter(dict.fromkeys(seen, 0))
        for row in rows:
            expected[row["name"]] += row[column] / 1e6
        assert {name: seen[name] for name in expected} == pytest.approx(expected, abs=tolerance)


def speedscope_stacks(document):
    timelines = speedscope_timelines(document).values()
    return [(stack, end - start) for timeline in timelines for stack, start, end in timeline]


@pytest.mark.thorough
def test_speedscope_imports_the_same_profile(browse, node, write, profiles):
    files = [write(trace, f"{i}.json", *args) for i, (trace, *args) in enumerate(profiles)]
    assert node("speedscope_schema.cjs", *files) == [[]] * len(files)
    for exported, profile in zip(
        browse("speedscope.cjs", *files)["exports"], profiles, strict=True
    ):
        assert {thread["unit"] for thread in exported["profiles"]} == {"milliseconds"}
        assert_agrees_with_top(speedscope_stacks(exported), *profile)


def test_speedscope_imports_collapsed_stacks(browse, write, recording):
    (exported,) = browse("speedscope.cjs", write(recording, "a.txt"))["exports"]
    counts = Counter()
    for stack, count in speedscope_stacks(exported):
        counts[";".join(stack)] += count
    assert counts == collapsed(recording)

    report = top(recording, "--inclusive")
    for row in report["methods"][:10]:
        count = sum(n for stack, n in counts.items() if row["name"] in stack.split(";"))
        assert 100 * count / counts.total() == pytest.approx(row["inclusive_percent"], abs=0.1)


def test_devtools_imports_the_same_profile(node, write, profiles):
    for trace, *args in profiles:
        threads = node("devtools.cjs", write(trace, "a.chromium.json", *args))
        sampled = [thread for name, thread in threads.items() if name.startswith("Thread ")]
        stacks = [(stack, us / 1000) for thread in sampled for stack, us in thread]
        # Each time is rounded to a microsecond.
        assert_agrees_with_top(stacks, trace, *args, tolerance=0.1)


def test_devtools_shows_the_tracks_of_the_runtime(node, write):
    threads = node("devtools.cjs", write(SERVICE, "a.chromium.json"))
    assert sum(us for _, us in threads["GC pauses"]) == 505_000
    assert threads["Lock waits: Thread 2"] == [[["Lock"], 8000]] * 100
    assert len(threads["Exceptions: Thread 3"]) == 25


def pprof_stacks(text):
    """Parse -traces -unit=ns: after a rule come labels, then the value and frames from the leaf."""
    for record in re.split(r"^-+\+-+\n", text, flags=re.MULTILINE)[1:-1]:
        value, frames = re.search(r"^ *([\d.]+)(?:ns)?   (.*)", record, re.M | re.S).groups()
        yield [line.strip() for line in frames.splitlines()][::-1], float(value) / 1e6


def test_pprof_reads_the_same_profile(go, write, profiles):
    for trace, *args in profiles:
        path = write(trace, "a.pb.gz", *args)
        text = output_of(go, "tool", "pprof", "-traces", "-unit=ns", path)
        assert_agrees_with_top(pprof_stacks(text), trace, *args)


def test_pprof_shows_what_was_measured_and_on_which_threads(go, write):
    trace = shop()
    trace.thread_name(1, "main")
    path = write(trace.finish(), "a.pb.gz")

    def pprof(*args):
        return output_of(go, "tool", "pprof", *args, path)

    assert re.search(r"Type: cpu\n(.*\n)+ +70ms 70.00% .* Shop.Cart.Add\(\)\n", pprof("-top"))
    assert re.search(r" 20 20.00% .* Shop.Tax.Rate\(\)", pprof("-top", "-sample_index=samples"))
    raw = pprof("-raw")
    assert "samples/count cpu/nanoseconds[dflt]" in raw and "Period: 1000000" in raw
    assert "an estimate" in raw and "Time: 2024-0" in raw
    assert re.search(r"thread_id: .*\n.*: 1\n\s*thread_name: .*\n.*: main\n", pprof("-tags"))


def test_graphs_of_a_real_process_match_what_top_says(browser, write, recording):
    name = "Lab.Names.ProcessOrder()"
    report = top(recording, "--inclusive")
    (row,) = (row for row in report["methods"] if row["name"] == name)
    for graph in "a.html", "a.svg":
        browser.open(write(recording, graph))
        view = browser.search(name)
        share = percent(view.status if graph == "a.svg" else view.matched)
        assert share == pytest.approx(row["inclusive_percent"], abs=0.011)


def changes(stacks):
    return [stack for stack, _ in itertools.groupby(stacks)]


def test_dotnet_trace_finds_the_same_stacks_and_times(dotnet_trace, recording, tmp_path):
    output_of(dotnet_trace, "convert", recording, "--format", "speedscope", "-o", tmp_path / "peer")
    document = json.loads((tmp_path / "peer.speedscope.json").read_text())
    # It puts frames of its own around each stack, and slivers of time between them.
    theirs = {
        re.search(r"\d+", thread)[0]: [
            (tuple(frame for frame in stack if "!" in frame), end - start)
            for stack, start, end in timeline
            if stack[-1] in ("CPU_TIME", "UNMANAGED_CODE_TIME")
        ]
        for thread, timeline in speedscope_timelines(document).items()
    }
    # We also name some precompiled stubs, which it calls "?!?".
    known = {frame["name"] for frame in document["shared"]["frames"]}
    ours = {
        re.search(r"\d+", thread)[0]: changes(
            tuple(frame if frame in known else "?!?" for frame in stack) for stack, _, _ in timeline
        )
        for thread, timeline in timelines(recording, "-e", "wall", "--raw").items()
    }
    # It gives a sample the time until the next, so a thread's last one is not there.
    for thread, timeline in theirs.items():
        assert changes(stack for stack, _ in timeline) in (ours[thread], ours[thread][:-1])

    rows = top(recording, "-e", "wall", "--inclusive")["methods"]
    inclusive = {row["name"]: row["inclusive"] / 1e6 for row in rows}
    for method, tolerance in ("Lab.Program.Main", 0.1), ("Lab.Names.ProcessOrder", 0.5):
        (name,) = (name for name in inclusive if name.startswith(method))
        spans = itertools.chain(*theirs.values())
        total = sum(ms for stack, ms in spans if method in ";".join(stack))
        assert inclusive[name] == pytest.approx(total, rel=tolerance)
