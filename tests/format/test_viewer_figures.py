"""For random profiles and choices, the page and the SVG have the command line's figures."""

import json
import random
import re
from urllib.parse import urlencode

import pytest

from answers import ask, top
from jfr_builder import MS, Chunk
from viewer import close_to, in_both_browsers, percent

SEEDS = [*range(2), *(pytest.param(n, marks=pytest.mark.thorough) for n in range(2, 20))]
THREADS = {1: "pool-1", 2: "pool-2", 3: "pool-30", 4: "main"}
METHODS = [f"com/shop/T.m{i}" for i in range(5)] + [f"java/util/L.f{i}" for i in range(4)]
KINDS = ["JIT compiled", "Inlined", "Interpreted"]


def random_trace(rng):
    """Recursive stacks with lines, at times that are no multiples of anything."""
    chunk = Chunk().setting("jdk.ExecutionSample", "period", "10 ms")
    stacks = [
        ";".join(
            f"{method}:{rng.randint(1, 3)}@{rng.choice(KINDS)}"
            for method in rng.choices(METHODS, k=rng.randint(1, 8))
        )
        for _ in range(rng.choice([15, 200]))
    ]
    for tid, name in THREADS.items():
        for tick in range(1, 99):
            when = {"startTime": tick * 10 * MS + rng.randrange(1, 3 * MS)}
            common = {"tid": tid, "thread": name, **when}
            chunk.sample(rng.choice(stacks), **common)
            if tick % 2:
                made = {"objectClass": rng.choice(["[B", "a/C"]), "weight": rng.randint(1, 10**6)}
                chunk.add("jdk.ObjectAllocationSample", rng.choice(stacks), **common, **made)
            if tick % 9 == 1:
                wait = {"monitorClass": "a/D", "duration": rng.randrange(90 * MS)}
                chunk.add("jdk.JavaMonitorEnter", rng.choice(stacks), **common, **wait)
    return chunk.bytes()


def random_choice(rng, event):
    """The same choice as a link's members and as options."""
    thread = rng.choice(["", "pool-*", "main", "2"])
    begin, end = f"{20 * rng.randrange(20)}ms", f"{20 * rng.randrange(30, 49)}ms"
    options = ["-e", event, "--from", begin, "--to", end, *["--thread", thread] * bool(thread)]
    return {"event": event, "from": begin, "to": end, "thread": thread}, options


def shares(rows):
    return {name: percent(cell) for cell, name in rows}


def share_with(trace, options, pattern, total):
    done = ask("report", trace, "topN", "--json", *options, "-I", f"/{pattern}/", check=False)
    return 100 * json.loads(done.stdout)["total"] / total if done.stdout else 0


def matched_share(text):
    return 0 if text.startswith("No match") else percent(text)


def check_table(browser, trace, options, rng):
    report = top(trace, "--inclusive", *options)
    view = browser.press("4")
    for column, key in enumerate(["exclusive_percent", "inclusive_percent"]):
        found = {row[2]: percent(row[column]) for row in view.table}
        assert found == close_to({row["name"]: row[key] for row in report["methods"]})

    index = rng.randrange(len(view.table))
    own, total, name, *_ = view.table[index]
    view = browser.row("listed", index)
    callers = top(trace, *options, "--callers", name)["methods"]
    expected = {row["name"]: 100 * row["exclusive"] / report["total"] for row in callers}
    expected.pop("[no caller]", None)
    assert shares(view.callers or view.owners) == close_to(expected)
    called = sum(shares(view.callees).values())
    assert called + percent(own) == pytest.approx(percent(total), abs=0.06)

    by_line = top(trace, *options, "--lines", "--inclusive")["methods"]
    lines = {row["name"]: row for row in by_line}
    for line, share in shares(view.lines).items():
        row = lines[f"{name}:{line.removeprefix('line ')}"]
        assert row["exclusive_percent"] - 0.006 <= share <= row["inclusive_percent"] + 0.006
    assert sum(shares(view.lines).values()) == pytest.approx(percent(total), abs=0.03)
    return report["total"]


def check_application(browser, trace, options):
    report = json.loads(ask("report", trace, "summary", "--json", "-n", 99, *options).stdout)
    own, outside = (report["application"][key] for key in ("methods", "outside"))
    rows = browser.press("0").summary["application"]["rows"]
    assert {row[1]: percent(row[0]) for row in rows} == close_to(
        {m["name"]: m["percent"] for m in own}
    )
    charged = {row[2]: percent(row[0]) for row in browser.press("4", "a").table if percent(row[0])}
    assert charged == close_to(
        {m["name"]: m["percent"] for m in own + outside if m["percent"] >= 0.005}
    )
    browser.press("a")


@pytest.mark.parametrize("seed", SEEDS)
def test_the_page_has_the_figures_of_the_command_line(browser, page_of, seed):
    rng = random.Random(seed)
    trace = random_trace(rng)
    page = page_of(trace)
    for event in "cpu", "alloc", "lock":
        link, options = random_choice(rng, event)
        assert browser.open(page, urlencode(link)).notice is None
        total = check_table(browser, trace, options, rng)
        check_application(browser, trace, options)

        browser.press(rng.choice("1234"))
        text = rng.choice(METHODS).replace("/", ".")[rng.randrange(12) :] + rng.choice(["", "()"])
        found = matched_share(browser.search(text).matched)
        assert found == close_to(share_with(trace, options, re.escape(text), total))
        browser.pattern()
        pattern = f"m[{rng.randrange(5)}{rng.randrange(9)}]|f{rng.randrange(9)}"
        found = matched_share(browser.search(pattern).matched)
        assert found == close_to(share_with(trace, options, pattern, total))


@in_both_browsers
def test_the_svg_has_the_figures_of_the_command_line(browser, page_of):
    rng = random.Random(1)
    trace = random_trace(rng)
    _, options = random_choice(rng, "alloc")
    browser.open(page_of(trace, *options, extension="svg"))
    for row in top(trace, "--inclusive", *options)["methods"][::2]:
        assert percent(browser.search(row["name"]).status) == close_to(row["inclusive_percent"])
