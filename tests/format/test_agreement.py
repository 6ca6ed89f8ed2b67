"""Random profiles: every input, output, report and filter agrees on every share and total."""

import json
import random
import re
import xml.etree.ElementTree as ET
from collections import Counter, defaultdict
from typing import NamedTuple

import pytest

from answers import ask, collapsed, convert, spans, speedscope_timelines, top
from pprof_builder import Pprof, read_samples

SEEDS = [*range(12), *(pytest.param(n, marks=pytest.mark.thorough) for n in range(12, 120))]
POINT = 0.01
WEIGHTS = [
    lambda rng: 10_000_000,
    lambda rng: rng.randrange(1, 3_000_000),
    lambda rng: rng.choice([1_000] * 20 + [900_000_000]),
    lambda rng: int(rng.lognormvariate(12, 3)) + 1,
    lambda rng: rng.randrange(1, 2_000),
    lambda rng: rng.randrange(100_000, 101_000),
]


class Sample(NamedTuple):
    tid: int
    start: int
    weight: int
    stack: tuple


def random_profile(seed):
    """With recursion, gaps, and weights from equal to wildly unequal."""
    rng = random.Random(seed)
    methods = [f"m{i}" for i in range(rng.choice([4, 12, 60]))]
    stacks = [tuple(rng.choices(methods, k=rng.randint(1, 7))) for _ in range(rng.choice([6, 300]))]
    # perf's text begins with the end of its first sample, so that one is all but empty.
    samples, clocks = [Sample(1, -1, 1, stacks[0])], Counter()
    for _ in range(rng.choice([9, 80, 700])):
        tid, weight = rng.randint(1, 3), WEIGHTS[seed % len(WEIGHTS)](rng)
        clocks[tid] += rng.choice([0, 0, weight])
        samples.append(Sample(tid, clocks[tid], weight, rng.choice(stacks)))
        clocks[tid] += weight
    return sorted(samples, key=lambda sample: sample.start + sample.weight)


def as_perf_script(samples):
    return "".join(
        "a {} {}.{:09}: {} cpu-clock:\n".format(tid, *divmod(10**9 + start + weight, 10**9), weight)
        + "".join(f"\t{0x4010:16x} {name} (/a)\n" for name in reversed(stack))
        + "\n"
        for tid, start, weight, stack in samples
    ).encode()


def as_pprof(samples):
    file = Pprof(period=10**9)
    for sample in samples:
        file.sample(sample.stack, sample.weight, sample.tid)
    return file.bytes()


def as_speedscope(samples):
    names = sorted({name for sample in samples for name in sample.stack})
    profiles = [
        {
            "weights": [s.weight / 1e9 for s in samples if s.tid == tid],
            "samples": [[names.index(name) for name in s.stack] for s in samples if s.tid == tid],
            "name": f"Thread {tid}",
            "type": "sampled",
            "unit": "seconds",
        }
        for tid in (1, 2, 3)
    ]
    frames = [{"name": name} for name in names]
    return json.dumps({"profiles": profiles, "shared": {"frames": frames}}).encode()


def as_collapsed(samples):
    return "".join(f"{';'.join(s.stack)} {s.weight / 1e6}\n" for s in samples).encode()


def figures(stacks):
    """{("exclusive" or "inclusive", method): weight}, and the whole under "total"."""
    found = Counter()
    for stack, weight in stacks:
        found.update({("inclusive", name): weight for name in stack})
        found.update({("exclusive", stack[-1]): weight, "total": weight})
    return +found


def figures_of(samples):
    return figures((sample.stack, sample.weight) for sample in samples)


def table_figures(report):
    columns = "exclusive", "inclusive"
    found = {(column, row["name"]): row[column] for row in report["methods"] for column in columns}
    return +Counter(found, total=report["total"])


def assert_same_shares(found, truth, what):
    for key in found | truth:
        assert abs(found[key] / found["total"] - truth[key] / truth["total"]) <= POINT / 10, what


def read_collapsed(data, *args):
    return [(stack.split(";"), count) for stack, count in collapsed(data, *args).items()]


def read_speedscope(data, *args):
    file = json.loads(convert(data, "speedscope", *args))
    if "--timeline" not in args:
        timelines = speedscope_timelines(file).values()
        return [(stack, (end - start) * 1e6) for line in timelines for stack, start, end in line]
    return [
        ([file["shared"]["frames"][i]["name"] for i in stack], ms * 1e6)
        for thread in file["profiles"]
        for stack, ms in zip(thread["samples"], thread["weights"], strict=True)
    ]


def read_chromium(data, *args):
    threads = defaultdict(list)
    for event in json.loads(convert(data, "chromium", *args))["traceEvents"]:
        if event["ph"] in "BE":
            name = event["name"] if event["ph"] == "B" else None
            threads[event["tid"]].append((event["ts"], name))
    return [(s, (end - start) * 1e3) for line in threads.values() for s, start, end in spans(line)]


def read_pprof(data, *args):
    return read_samples(convert(data, "pprof", *args))


def read_svg(data, *args):
    """Frames come in the order of a walk, and what no callee covers is a frame's own."""
    widths, path = Counter(), []
    for title, box, _ in ET.fromstring(convert(data, "svg", *args)).find("{*}g[@id='frames']"):
        while path and path[-1][0] <= int(box.get("y")):
            path.pop()
        path.append((int(box.get("y")), title.text.split(" (")[0]))
        stack = tuple(name for _, name in path)
        widths[stack] += float(box.get("width"))
        widths[stack[:-1]] -= float(box.get("width"))
    return [(stack, width) for stack, width in widths.items() if stack]


def assert_all_agree(data, samples, *args, is_time=True):
    truth = figures_of(samples)
    assert table_figures(top(data, "--inclusive", *args)) == truth
    assert figures(read_pprof(data, *args)) == truth
    for read in read_collapsed, read_svg:
        assert_same_shares(figures(read(data, *args)), truth, read)
    for layout in [[]] * is_time + [["--timeline", "false"]]:
        # The readers take a count for a millisecond or a microsecond.
        for read, per_count in (read_speedscope, 1e6), (read_chromium, 1e3):
            found = figures(read(data, *args, *layout))
            assert_same_shares(found, truth, read)
            total = found["total"] / (1 if is_time else per_count)
            assert total == pytest.approx(truth["total"], rel=POINT / 10)
        again = convert(data, "speedscope", *args, *layout)
        assert table_figures(top(again, "--inclusive")) == truth


@pytest.mark.parametrize("seed", SEEDS)
def test_every_input_gives_the_same_figures_in_every_output(seed):
    samples = random_profile(seed)
    for write in as_perf_script, as_pprof, as_speedscope:
        assert_all_agree(write(samples), samples)
    # Counts that add up to less than 1 would be scaled up.
    heavier = [sample._replace(weight=1000 * sample.weight) for sample in samples]
    assert_all_agree(as_collapsed(heavier), heavier, is_time=False)


def clipped(samples, begin, end):
    for sample in samples:
        start = max(sample.start, 0)
        weight = min(start + sample.weight, end) - max(start, begin)
        if weight > 0:
            yield sample._replace(weight=weight)


@pytest.mark.parametrize("seed", SEEDS)
def test_filters_keep_the_same_samples_in_every_output(seed):
    samples = random_profile(seed)
    data, chosen = as_perf_script(samples), random.Random(seed).choice(samples[1:])
    name, middle = chosen.stack[0], (chosen.start + chosen.weight // 2) // 1000 * 1000 + 1000
    for args, kept in (
        (["--thread", chosen.tid], [s for s in samples if s.tid == chosen.tid]),
        (["-I", name], [s for s in samples if name in s.stack]),
        (["-X", name], [s for s in samples if name not in s.stack]),
        (["--to", f"{middle // 1000}us"], list(clipped(samples, 0, middle))),
        (["--from", f"{middle // 1000}us"], list(clipped(samples, middle, 2**62))),
    ):
        if len(kept) > 1:
            assert_all_agree(data, kept, *args)
    inverted = figures((sample.stack[::-1], sample.weight) for sample in samples)
    assert figures(read_pprof(data, "--invert")) == inverted
    assert_same_shares(figures(read_collapsed(data, "--invert")), inverted, "--invert")
    split = figures(((f"Thread {s.tid} (a)", *s.stack), s.weight) for s in samples)
    assert_same_shares(figures(read_collapsed(data, "-t")), split, "-t")


@pytest.mark.parametrize("seed", SEEDS)
def test_reports_merges_and_diffs_agree(seed, tmp_path):
    samples, others = random_profile(seed), random_profile(seed + 1000)
    one, other = tmp_path / "one", tmp_path / "other"
    one.write_bytes(as_perf_script(samples))
    other.write_bytes(as_pprof(others))
    before, after = figures_of(samples), figures_of(others)

    def report(*args):
        return json.loads(ask(*args, "--json", "-n", 1000).stdout)

    threads = report("report", one, "threads")["threads"]
    assert {thread["tid"]: thread["cpu_ns"] for thread in threads} == {
        tid: sum(s.weight for s in samples if s.tid == tid) for tid in {s.tid for s in samples}
    }
    assert table_figures(report("report", one, other, "topN", "--inclusive")) == before + after
    changes = report("diff", one, other)
    assert changes["grew"] and changes["shrank"]
    for row in changes["grew"] + changes["shrank"]:
        for side, truth in ("before", before), ("after", after):
            share = 100 * truth["exclusive", row["name"]] / truth["total"]
            assert row[side]["exclusive_percent"] == pytest.approx(share, abs=0.01)


@pytest.mark.parametrize("seed", SEEDS[:6])
def test_the_page_agrees(browser, seed, tmp_path):
    samples = random_profile(seed)
    truth = figures_of(samples)
    ask("convert", as_perf_script(samples), "-o", tmp_path / "a.html")
    browser.open(tmp_path / "a.html", "regex=1")
    for name in "m1", "m2", "m3":
        if truth["inclusive", name]:
            share = float(re.search(r"([\d.]+)%", browser.search(f"^{name}$").matched)[1])
            assert share == pytest.approx(100 * truth["inclusive", name] / truth["total"], abs=0.1)
