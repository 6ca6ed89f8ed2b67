"""Filters and merges, on seeded traces whose every sample is known."""

import json
import random
from collections import Counter

import pytest

from answers import FORMATS, ask, collapsed, convert, refusal, timelines, top
from nettrace_builder import Trace, shop, shop_stacks

METHODS = ["Cart::Add", "Cart::AddAll", "Tax::Rate", "Tax::Round", "Db::Query"]
SEEDS = range(4)
LENGTH_MS = 120


def seeded(seed):
    """A trace of three busy threads, and a (thread, stack) for each of its samples."""
    rng, trace, samples = random.Random(seed), Trace(), []
    for tid, name in enumerate(["main", "worker-1", "worker-2"], 1):
        trace.thread_name(tid, name)
    for _ in range(LENGTH_MS):
        stacks = [rng.choices(METHODS, k=rng.randint(1, 4)) for _ in range(3)]
        trace.run(1, *stacks)
        for tid, stack in enumerate(stacks, 1):
            samples.append((tid, tuple(name.replace("::", ".") + "()" for name in stack)))
    return trace.finish(), samples


def count(stacks):
    return dict(Counter(map(";".join, stacks)))


@pytest.mark.parametrize("seed", SEEDS)
def test_frames_and_threads_select_what_they_name(seed):
    trace, samples = seeded(seed)
    cases = [
        (["-I", "Cart.Add"], lambda tid, stack: "Cart.Add()" in stack),
        (["-I", "Cart.Add*"], lambda tid, stack: "Cart.Add" in "".join(stack)),
        (["-X", "/R(ate|ound)/"], lambda tid, stack: "Tax" not in "".join(stack)),
        (["--thread", "worker-*"], lambda tid, stack: tid > 1),
        (
            ["--thread", "1,worker-2", "-I", "Db", "-I", "Round", "-X", "Rate"],
            lambda tid, stack: (
                tid != 2
                and {"Db.Query()", "Tax.Round()"} & set(stack)
                and "Tax.Rate()" not in stack
            ),
        ),
    ]
    for options, keeps in cases:
        expected = count(stack for tid, stack in samples if keeps(tid, stack))
        assert collapsed(trace, *options) == expected, options
        assert top(trace, *options)["total"] == 1e6 * sum(expected.values())


@pytest.mark.parametrize("seed", SEEDS)
def test_inverted_stacks_and_callers(seed):
    trace, samples = seeded(seed)
    stacks = [stack for _, stack in samples]
    assert collapsed(trace, "--invert") == count(stack[::-1] for stack in stacks)
    called = [stack[: stack.index("Tax.Rate()") + 1] for stack in stacks if "Tax.Rate()" in stack]
    assert collapsed(trace, "--callers", "Rate") == count(stack[::-1] for stack in called)
    rows = top(trace, "--callers", "Rate")["methods"]
    direct = Counter(stack[-2] if stack[1:] else "[no caller]" for stack in called)
    assert {row["name"]: row["exclusive"] / 1e6 for row in rows} == direct


@pytest.mark.parametrize("seed", SEEDS)
def test_the_ranges_around_any_moment_add_up_to_the_whole(seed):
    trace, _ = seeded(seed)
    moment = random.Random(seed).randrange(10_000, 1000 * LENGTH_MS - 10_000)
    early, late = top(trace, "--to", f"{moment}us"), top(trace, "--from", f"{moment}us")
    assert early["total"] == pytest.approx(3000 * moment, abs=3e6)
    assert early["total"] + late["total"] == top(trace)["total"]
    assert early["filter"]["kept_percent"] + late["filter"]["kept_percent"] == pytest.approx(100)


def test_a_timeline_keeps_only_its_range_and_threads():
    found = timelines(shop().finish(), "-e", "wall", "--thread", "1", "--from=20ms", "--to=30ms")
    (spans,) = found.values()
    assert (spans[0][1], spans[-1][2]) == pytest.approx((20, 30), abs=0.01)


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        (["-I", "Nothing"], 1, "--include Nothing leaves nothing"),
        (["--thread", "77"], 1, "no such thread"),
        (["--from", "1h"], 1, "the trace lasts"),
        (["-I", "/(/"], 2, "/(/"),
        (["-X", ""], 2, "needs a value"),
        (["--from", "soon"], 2, "soon"),
    ],
)
def test_a_filter_that_is_wrong_or_leaves_nothing_says_so(options, status, words):
    assert words in refusal("convert", shop().finish(), *options, status=status)


def test_sums_have_no_times_or_threads():
    assert "need times" in refusal("convert", b"a;b 1\n", "--from", "1s")
    assert "needs threads" in refusal("convert", b"a;b 1\n", "--thread", "1")


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("options", [[], ["-X", "Db", "--invert"]])
def test_a_merge_of_any_formats_is_the_sum(seed, options, tmp_path):
    traces = [seeded(10 * seed + i)[0] for i in range(3)]
    paths = [tmp_path / name for name in "abc"]
    paths[0].write_bytes(traces[0])
    paths[1].write_bytes(convert(traces[1], "pprof"))
    paths[2].write_bytes(convert(traces[2], "collapsed"))
    expected = sum((Counter(collapsed(trace, *options)) for trace in traces), Counter())
    ask("convert", *paths, "-o", tmp_path / "all.folded", *options)
    assert collapsed(tmp_path / "all.folded") == expected


def test_merged_inputs_follow_one_another_in_every_format(tmp_path):
    path = tmp_path / "a"
    path.write_bytes(shop().finish())
    for name in FORMATS:
        assert ask("convert", path, path, "--format", name, "-o", "-").stdout
    ask("convert", path, path, "-o", tmp_path / "m.speedscope.json", "-o", tmp_path / "m.folded")
    assert collapsed(tmp_path / "m.folded") == shop_stacks(rounds=20)
    (profile,) = json.loads((tmp_path / "m.speedscope.json").read_text())["profiles"]
    assert profile["events"][-1]["at"] == pytest.approx(200, abs=1)


def test_a_bad_part_of_a_merge_is_named(tmp_path):
    (tmp_path / "bad").write_bytes(b"\0\1\2")
    assert "bad: " in refusal("convert", shop().finish(), tmp_path / "bad", cwd=tmp_path)
