"""The HTML viewer, used in browsers. Its figures are compared with those that were planted."""

import itertools
import random
from collections import Counter
from functools import partial

import pytest

from answers import top
from big_profile import big_profile
from harness import run
from jfr_builder import CAUSED, MS, Chunk, mixed
from nettrace_builder import MAIN, Trace, hostile, hostile_raw_names, shop
from viewer import MATCH, close_to, in_both_browsers, names, percent, widths

PAUSE = "#6741d9"
ADD, RATE, ORDER = "Shop.Cart.Add()", "Shop.Tax.Rate()", "Shop.Orders.ProcessOrder()"


def test_graphs_zoom_and_turn(browser, page_of):
    start = browser.open(page_of(shop().finish()))
    assert start.title == "Shop.dll: CPU time (estimate)"
    for fact in "Shop.dll (pid 4242)", "eventpipe at 1000 Hz", "100 ms", "100 samples":
        assert fact in start.header
    assert widths(start) == [
        *(("all", 100), ("Shop.Program.Main()", 100), (ADD, 90), ("ProcessOrder", 10), (RATE, 20))
    ]
    assert start.boxes[0]["y"] > start.boxes[1]["y"]
    tip = browser.hover(0.5, 2).tooltip
    assert tip.startswith(f"{ADD}\nTotal\n90 ms (90.00%)\nSelf\n70 ms (70.00%)\nSamples\nabout 90")

    assert [width for _, width in widths(browser.click(0.1, 2))] == [100, 100, 100, 22]
    assert "Of zoomed\n22.22%" in browser.hover(0.1, 3).tooltip
    assert browser.button("Zoomed").boxes == start.boxes

    icicle = browser.button("Icicle")
    assert widths(icicle) == widths(start) and icicle.boxes[0]["y"] < icicle.boxes[1]["y"]
    assert browser.hover(0.95, 2).status == f"{ORDER}: 10 ms (10.00%)"

    inverted = browser.button("Inverted")
    assert [width for _, width in widths(inverted)] == [100, 70, 20, 10, 70, 20, 10, 20]
    assert [browser.hover(0.8, depth).status.split(":")[0] for depth in (1, 2, 3)] == [
        *(RATE, ADD, "Shop.Program.Main()")
    ]
    assert browser.open(page_of(shop().finish(), "--invert"), "").boxes == inverted.boxes


def test_search_gives_the_matched_share(browser, page_of):
    browser.open(page_of(shop().finish()))
    browser.pattern()
    found = browser.search("rate|order")
    assert found.matched == "Matched 30 ms (30.00%)"
    assert [box["label"] for box in found.boxes if box["colour"] == MATCH] == ["ProcessOrder", RATE]
    assert "Matched" in [mark.get("text") for mark in found.heat]
    assert browser.press("Enter").status.startswith(RATE)
    assert browser.press("n").status.startswith(ORDER)
    assert browser.search("Add|Rate").matched == "Matched 90 ms (90.00%)"
    missing = browser.search("nowhere")
    assert missing.matched == "No match" and MATCH not in [box["colour"] for box in missing.boxes]
    assert browser.press("Escape").matched is None


def test_the_table_sorts_and_leads_to_callers_and_callees(browser, page_of):
    browser.open(page_of(shop().finish()))
    view = browser.button("Methods")
    assert view.table[0] == ["70 ms 70.00%", "90 ms 90.00%", ADD, "Shop"]
    assert names(view.table) == [ADD, RATE, ORDER, "Shop.Program.Main()"]
    assert view.callers == [["90 ms 90.00%", "Shop.Program.Main()"]]
    assert view.callees == [["20 ms 20.00%", RATE]]
    assert names(browser.button("Total").table) == ["Shop.Program.Main()", ADD, RATE, ORDER]
    assert names(browser.button("Total").table) == [ORDER, RATE, ADD, "Shop.Program.Main()"]
    assert browser.row("listed", 1).selected == RATE
    assert browser.row("callers", 0).selected == ADD
    assert widths(browser.button("Graph callees")) == [("all", 100), (ADD, 100), (RATE, 22)]
    browser.button("Methods")
    assert browser.button("Graph callers").labels == ["all", ADD, "Shop.Program.Main()"]
    browser.button("Methods")
    assert names(browser.search("tax").table) == [RATE]


def test_the_keyboard_does_it_all(browser, page_of):
    start = browser.open(page_of(shop().finish()))
    assert browser.press("ArrowUp", "ArrowUp").status.startswith(ADD)
    assert browser.press("ArrowRight").status.startswith(ORDER)
    assert browser.press("Enter").labels == ["all", "Shop.Program.Main()", ORDER]
    assert widths(browser.press("Backspace")) == widths(start)
    assert browser.press("Escape", "2", "ArrowDown", "ArrowDown", "f").labels == ["all", ADD, RATE]
    assert browser.press("ArrowDown", "ArrowDown", "m").selected == RATE
    assert browser.press("ArrowDown").selected == ORDER
    assert browser.press("/", "t", "a", "x", "Enter").matched == "Matched 20 ms (20.00%)"
    assert browser.press("Escape", "e").title == "Shop.dll: wall-clock time"
    assert browser.press("]", "]").range == "0.01 s to 0.02 s"
    assert browser.press("+").chosen == "40 ms, 20.00% of the profile"
    assert browser.press("Escape", "t", "End", "Escape").chosen.startswith("100 ms, 50.00%")
    assert "Next event" in browser.press("?").help
    assert browser.press("Escape").help is None


def test_the_url_holds_the_state(browser, page_of):
    page = page_of(shop().finish())
    browser.open(page)
    browser.button("wall")
    browser.thread("Thread 1")
    browser.drag(0.205, 0.595)
    browser.button("Icicle")
    browser.search("a&b=c|rate")
    whole = browser.pattern()
    zoomed = browser.click(0.5, 2)
    assert zoomed.boxes != whole.boxes
    assert browser.back().boxes == whole.boxes
    again = browser.open(page, zoomed.url.split("#")[1])
    for member in "boxes", "pressed", "matched", "range", "chosen", "title":
        assert getattr(again, member) == getattr(zoomed, member)
    nonsense = "view=x&event=x&from=x&to=1e99&zoom=zz.-1&focus=-3&sort=x&method=zzz"
    assert widths(browser.open(page, nonsense)) == widths(browser.open(page))


def test_light_and_dark_wide_and_narrow(browser, page_of):
    page = page_of(shop().finish())
    light, dark = browser.open(page), browser.open(page, "view=flame", 360, 640, "dark")
    assert light.background != dark.background
    assert light.boxes[2]["colour"] != dark.boxes[2]["colour"]
    assert [width for _, width in widths(dark)] == [width for _, width in widths(light)]
    assert browser.press("d").background == light.background
    assert browser.press("4").selected == ADD


def test_a_tall_graph_opens_at_its_root(browser, page_of):
    start = browser.open(page_of(Trace().run(1, [MAIN] + ["A::Deep"] * 3000).finish()))
    assert "Shop.Program.Main()" in start.labels and "more levels" in start.more
    assert browser.hover(0.5, 0).status == "all: 1 ms (100.00%)"
    assert browser.scroll("scroller", 0).more.startswith("Scroll down for 2,9")
    assert browser.press("4").table[0][:2] == ["1 ms 100.00%", "1 ms 100.00%"]


def test_a_long_trunk_gives_way_to_where_stacks_part(browser, page_of):
    trunk = ";".join(f"t{i}" for i in range(60))
    view = browser.open(page_of(f"{trunk};left 3\n{trunk};right;{trunk} 1\n".encode()))
    assert view.labels[:6] == ["t56", "t57", "t58", "t59", "left", "right"]
    assert view.more.endswith("down for 57 more levels")
    assert browser.press("ArrowUp").status.startswith("left")


def test_a_match_among_slivers_is_marked(browser, page_of):
    browser.open(page_of("".join(f"a;m{i:04} 1\n" for i in range(1000)).encode()))
    view = browser.search("m0502")
    (found,) = (box for box in view.boxes if box["colour"] == MATCH)
    assert (found["x"], found["width"]) == pytest.approx((0.502 * 1200, 1.2))
    assert sum(box["width"] for box in view.boxes[2:]) == pytest.approx(1200)


def test_the_heatmap_has_the_pauses(browser, page_of):
    chunk = Chunk(events={"jdk.GCPhasePause": [*CAUSED[:3], "gcId int"]})
    chunk.setting("jdk.ExecutionSample", "period", "10 ms")
    for ms in range(10, 1001, 10):
        chunk.sample("a/B.work", ms=ms)
    for number, (ms, length) in enumerate([(201, 3), (210, 5), (700, 40)]):
        chunk.add("jdk.GCPhasePause", ms=ms, duration=length * MS, gcId=number)
    view = browser.open(page_of(chunk.bytes()))
    assert "100 Hz" in view.header
    assert "GC pauses · 4.80%" in [mark.get("text") for mark in view.heat]
    strip = next(mark for mark in view.heat if "width" in mark)
    bars = [mark["x"] - strip["x"] for mark in view.heat if mark.get("colour") == PAUSE]
    assert [round(x / strip["width"], 2) for x in bars] == [0.2, 0.7, 0.72]
    assert "8 ms (40.00%) in 2 pauses, the longest 5 ms" in browser.point(0.21).tooltip
    assert "GC" not in browser.point(0.5).tooltip


def test_a_comparison_shows_what_grew_shrank_and_vanished(browser, tmp_path):
    before, after, page = (tmp_path / name for name in ("a.txt", "b.txt", "diff.html"))
    before.write_text("m;<b>gone 20\nm;grew 10\nm;same 30\nm;shrank 40\n")
    after.write_text("m;grew 500\nm;new 100\nm;same 300\nm;shrank 100\n")
    run("diff", before, after, "-o", page)
    view = browser.open(page)
    assert "a.txt" in view.header and "b.txt" in view.header and view.heat is None
    assert widths(view)[2:] == [
        *(("<b>gone", 10), ("grew", 30), ("new", 5), ("same", 30), ("shrank", 25))
    ]
    warmth = [int(box["colour"][1:3], 16) - int(box["colour"][5:], 16) for box in view.boxes[2:]]
    assert [(value > 30) - (value < -30) for value in warmth] == [-1, 1, 1, 0, -1]
    assert browser.hover(0.2, 2).status == "grew: 10.00% → 50.00% (+40.00 points)"
    assert [width for _, width in widths(browser.button("Before"))[2:]] == [20, 10, 30, 40]
    assert [width for _, width in widths(browser.button("After"))[2:]] == [50, 10, 30, 10]
    assert [(row[6], row[2]) for row in browser.button("Methods").table[:4]] == [
        *(("grew", "+40.00"), ("shrank", "\u221230.00"), ("<b>gone gone", "\u221220.00")),
        ("new new", "+10.00"),
    ]


def test_every_event_is_there_unless_some_are_named(browser, page_of):
    trace = mixed().bytes()
    assert browser.open(page_of(trace)).events == ["cpu", "alloc", "lock", "exception"]
    for event, total in ("alloc", "3.9 kB"), ("lock", "41 ms"), ("exception", "1"):
        view = browser.button(event)
        assert top(trace, "-e", event)["methods"][0]["name"] in view.labels
        assert browser.hover(0.5, 0).status == f"all: {total} (100.00%)"
    assert "of allocated bytes" in browser.button("alloc").header
    assert browser.button("Methods").table[0][:3] == ["3 kB 76.92%", "3 kB 76.92%", "a.App.fill()"]
    assert [row[1:] for row in browser.button("By type").table] == [["byte[]"], ["long[]"]]

    named = browser.open(page_of(trace, "-e", "lock,cpu", "--title", "Mine"))
    assert (named.events, named.pressed[1]) == (["lock", "cpu"], "lock")
    assert browser.button("cpu").title == "Mine"
    assert browser.open(page_of(trace, "-e", "cpu")).events is None


@pytest.mark.parametrize(("source", "size"), [("InNewTLAB", "tlabSize"), ("Sample", "weight")])
def test_bytes_and_counts_are_moments_and_waits_last(browser, page_of, source, size):
    chunk = Chunk()
    for ms in 850, 150, 450, 160:  # A file need not be in order of time.
        fields = {"ms": ms, "objectClass": "[B", size: 10**9}
        chunk.add(f"jdk.ObjectAllocation{source}", "a/B.fill", **fields)
        chunk.add("jdk.JavaExceptionThrow", "a/B.pay", ms=ms, thrownClass="a/No")
    for _ in range(2):
        chunk.add("jdk.JavaMonitorEnter", "a/B.save", ms=300, duration=400 * MS, monitorClass="a/D")
    page = page_of(chunk.bytes())
    for event, chosen in ("alloc", "3 GB, 75"), ("exception", "3, 75"), ("lock", "400 ms, 50"):
        assert browser.open(page, f"event={event}&from=0.1&to=0.5").chosen.startswith(chosen)


def test_dense_allocations_get_longer_buckets_and_stay_in_them(browser, page_of):
    chunk = Chunk()
    for i in range(12_000):
        fields = {"ms": i // 12, "objectClass": "[B", "tlabSize": 1000}
        chunk.add("jdk.ObjectAllocationInNewTLAB", "a/B.fill", **fields)
    view = browser.open(page_of(chunk.bytes()), "from=0.11&to=0.34")
    assert (view.range, view.chosen) == ("0.1 s to 0.35 s", "3 MB, 25.00% of the profile")


def test_no_times_no_heatmap(browser, page_of):
    view = browser.open(page_of(b"a;b 3\na;c 1\n"), "from=1&to=2")
    assert (view.heat, view.threads) == (None, None) and "have no times" in view.notice
    assert widths(view) == [("all", 100), ("a", 100), ("b", 75), ("c", 25)]
    view = browser.open(page_of(shop().finish(), "-e", "wall", "--timeline", "false"))
    assert view.heat is None and "Thread 2" in view.threads


def test_threads_option_opens_with_threads_apart(browser, page_of, tmp_path):
    page = page_of(shop().finish(), "-e", "wall", "-t", "-o", tmp_path / "a.txt")
    assert widths(browser.open(page))[:3] == [("all", 100), ("Thread 1", 50), ("Thread 2", 50)]
    assert (tmp_path / "a.txt").read_text().startswith("Thread 1;Shop")
    assert not any(label.startswith("Thread 1") for label in browser.thread("").labels)


def shares_by(samples, keys_of):
    """{key: percent} of the samples whose stacks have each key, however often."""
    counts = Counter(key for *_, stack in samples for key in set(keys_of(stack)))
    return {key: 100 * count / len(samples) for key, count in counts.items()}


def frame_before(method, stack):
    return stack[: stack.index(method)][-1:] if method in stack else []


def test_any_choice_of_threads_and_time_adds_up(browser, page_of):
    rng = random.Random(0)
    threads = {1: "pool-1", 2: "pool-2", 3: "pool-30", 4: "main"}
    chunk, samples = Chunk().setting("jdk.ExecutionSample", "period", "10 ms"), []
    for ms, tid in itertools.product(range(10, 1001, 10), threads):
        stack = rng.choices("abcde", k=rng.randint(1, 6))
        chunk.sample(";".join(f"p/T.{m}" for m in stack), ms=ms, tid=tid, thread=threads[tid])
        samples.append((ms, tid, [f"p.T.{m}()" for m in stack]))
    browser.open(page_of(chunk.bytes()))

    for group, tids in ("", threads), ("pool-*", (1, 2, 3)), ("Thread 4 (main)", (4,)):
        browser.thread(group)
        begin, end = 20 * rng.randrange(20), 20 * rng.randrange(30, 50)
        view = browser.drag((begin + 5) / 1000, (end - 5) / 1000)
        assert view.range == f"{begin / 1000:g} s to {end / 1000:g} s"
        kept = [(ms, tid, stack) for ms, tid, stack in samples if begin < ms <= end and tid in tids]
        assert percent(view.chosen) == close_to(100 * len(kept) / len(samples))

        view = browser.button("Methods")
        own = {row[2]: percent(row[0]) for row in view.table if percent(row[0])}
        assert own == close_to(shares_by(kept, lambda stack: stack[-1:]))
        assert {row[2]: percent(row[1]) for row in view.table} == close_to(shares_by(kept, list))
        chosen = view.selected
        callers = shares_by(kept, partial(frame_before, chosen))
        callees = shares_by([(stack[::-1],) for *_, stack in kept], partial(frame_before, chosen))
        assert {name: percent(cell) for cell, name in view.callers} == close_to(callers)
        assert {name: percent(cell) for cell, name in view.callees} == close_to(callees)

        for button, turn in ("Icicle", 1), ("Inverted", -1):
            browser.button(button)
            path, share = [], rng.random()
            for depth in 1, 2, 3:
                view = browser.hover(share, depth)
                if view.tooltip:
                    path.append(view.tooltip.split("\n")[0])
                    count = sum(stack[::turn][:depth] == path for *_, stack in kept)
                    assert percent(view.status) == close_to(100 * count / len(kept))
            assert path


@in_both_browsers
def test_a_double_click_merges_all_calls(browser, page_of):
    browser.open(page_of(b"a;x;p 2\nb;x;p 1\nb;x;x;q 1\nb;y 4\n"))
    merged = browser.double(0.1, 2)
    assert widths(merged) == [("all", 100), ("x", 100), ("p", 75), ("x", 25), ("q", 25)]
    assert browser.hover(0.5, 1).status.endswith("(50.00%)")


def test_hostile_text_stays_text(browser, page_of):
    expected, title = sorted(hostile_raw_names()), "</title><script>globalThis.hacked=1</script>"
    start = browser.open(page_of(hostile(), "--raw", "--title", title))
    assert start.title == title and title in start.header
    hovered = [browser.hover((i + 0.5) / len(expected), 1) for i in range(len(expected))]
    assert [view.status.rsplit(": ", 1)[0] for view in hovered] == expected
    assert [view.tooltip.split("\n")[0] for view in hovered] == expected
    assert sorted(names(browser.button("Methods").table)) == expected

    thread = start.threads[-1]
    assert "</script><script>globalThis.hacked=1</script> <!--<script> <img src=x" in thread
    assert "100.00%" in browser.thread(thread).chosen
    assert percent(browser.search("<img src=x onerror='").matched) == close_to(100 / len(expected))
    assert "<img src=x" in browser.button("Graph callees").labels[1]


def test_a_large_profile_keeps_its_figures(browser, page_of):
    """Its names are packed, its times rounded, and its table longer than what is first shown."""
    trace = big_profile(10_000, 12_000)
    page = page_of(trace)
    assert "Contoso.Billing" not in page.read_text()
    browser.open(page, "view=table&sort=total")
    rows = browser.scroll("listing", 10**6).table
    expected = {row["name"]: row for row in top(trace, "--inclusive")["methods"]}
    assert len(rows) > 100
    for own, total, name, *_ in rows:
        assert percent(own) == close_to(expected[name]["exclusive_percent"])
        assert percent(total) == close_to(expected[name]["inclusive_percent"])
