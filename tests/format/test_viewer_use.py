"""Search, history, links and comparisons in the page."""

import pytest

from harness import run
from jfr_builder import CAUSED, IN_NEW_TLAB, MS, Chunk
from nettrace_builder import shop
from viewer import MATCH, in_both_browsers, names, percent, widths


@pytest.fixture
def pools(page_of):
    """A pool of three runs, and two of them allocate. Another thread only allocates."""
    chunk = Chunk().setting("jdk.ExecutionSample", "period", "10 ms")
    for ms in range(10, 1001, 10):
        for tid in 1, 2, 3:
            chunk.sample(f"a/B.run;a/B.work{tid}", ms=ms, tid=tid, thread=f"pool-{tid}")
        chunk.sample("a/B.main", ms=ms, tid=4, thread="main")
    for tid, name in (1, "pool-1"), (2, "pool-2"), (5, "filler"), (5, "filler"):
        fields = {"tid": tid, "thread": name, "objectClass": "[B", "tlabSize": 1000}
        chunk.add(IN_NEW_TLAB, "a/B.fill", ms=500, **fields)
    return page_of(chunk.bytes())


@pytest.fixture
def comparison(tmp_path):
    before, after, page = (tmp_path / name for name in ("a.txt", "b.txt", "diff.html"))
    before.write_text("m;Shop.Old.Gone() 200\nm;Grew 100\nm;Chance 300\nm;Shrank 400\n")
    after.write_text("m;Grew 490\nm;Shop.New.Fresh() 100\nm;Chance 310\nm;Shrank 100\n")
    run("diff", before, after, "-o", page)
    return page


@in_both_browsers
def test_text_is_text_and_patterns_have_a_switch(browser, page_of):
    browser.open(page_of(b"a;Matcher.find() 1\na;Matcher.findAll() 2\na;[anon] 3\nb 4\n"))
    for text, share in ("Matcher.find()", 10), ("[anon]", 30), (" FINDALL ", 20):
        assert percent(browser.search(text).matched) == share
    assert browser.search("find|anon").matched.startswith("No match as text")
    assert percent(browser.pattern().matched) == 60
    assert browser.search("find(").matched == "This is no regular expression"


def test_a_pattern_that_never_ends_leaves_the_page_alive(browser, page_of):
    browser.open(page_of(b"a;" + b"Name" * 20 + b" 1\n"), "regex=1")
    assert browser.search(r"(\w+\.?)+Foo").matched == "This pattern takes too long"
    assert percent(browser.search("^name").matched) == 100


def test_search_finds_threads(browser, pools):
    browser.open(pools)
    browser.search("pool-")
    view = browser.button("Show 3 threads of that name")
    assert percent(view.matched) == 75
    assert sum(box["colour"] == MATCH for box in view.boxes) == 3


def test_recursion_counts_once_among_callers_and_callees(browser, page_of):
    browser.open(page_of(b"m;r;x;r;r;leaf 6\nm;r;r 3\nm;z 1\n"), "view=table&search=r")
    view = browser.row("listed", 0)
    assert view.table == [["3 30.00%", "9 90.00%", "r"]]
    assert (view.callers, view.callees) == ([["9 90.00%", "m"]], [["6 60.00%", "leaf"]])


def test_types_are_no_callees_and_no_stack_is_no_type(browser, page_of):
    chunk = Chunk().add(IN_NEW_TLAB, "a/B.fill", objectClass="[B", tlabSize=600)
    chunk.add(IN_NEW_TLAB, "a/B.fill;java/util/L.grow", objectClass="[J", tlabSize=300)
    chunk.add(IN_NEW_TLAB, 0, objectClass="[B", tlabSize=100)
    view = browser.open(page_of(chunk.bytes()), "view=table")
    assert names(view.table) == ["a.B.fill()", "java.util.L.grow()", "[no stack]"]
    assert view.types == [["600 B 60.00%", "byte[]"]]
    assert view.callees == [["300 B 30.00%", "java.util.L.grow()"]]
    assert browser.button("By type").table == [
        ["700 B 70.00%", "byte[]"],
        ["300 B 30.00%", "long[]"],
    ]
    view = browser.row("listed", 1)
    assert view.owners == [["300 B 30.00%", "a.B.fill()"]]
    assert view.callers == [["300 B 30.00%", "java.util.L.grow()"]]
    browser.button("Flame")
    assert "Self\n600 B" in browser.hover(0.5, 1).tooltip


def test_a_long_pause_is_in_every_range_that_it_covers(browser, page_of):
    chunk = Chunk(events={"jdk.GCPhasePause": [*CAUSED[:3], "gcId int"]})
    chunk.setting("jdk.ExecutionSample", "period", "10 ms")
    for ms in range(10, 1001, 10):
        chunk.sample("a/B.work", ms=ms)
    chunk.add("jdk.GCPhasePause", ms=205, duration=157 * MS, gcId=1)
    browser.open(page_of(chunk.bytes()))
    for share, part in (0.21, "15 ms (75.00%)"), (0.29, "20 ms (100.00%)"), (0.37, "2 ms (10.00%)"):
        assert f"{part} in 1 pause of 157 ms" in browser.point(share).tooltip


def test_another_event_keeps_the_pool_or_says_why_not(browser, pools):
    browser.open(pools)
    browser.thread("pool-*")
    assert browser.button("alloc").chosen == "2 kB, 50.00% of the profile"
    browser.button("cpu")
    browser.thread("Thread 4 (main)")
    view = browser.button("alloc")
    assert view.notice == "Thread 4 (main) has no allocated bytes" and view.empty


def test_matched_counts_only_what_the_graph_shows(browser, page_of):
    browser.open(page_of(b"a;x;p 2\np;x;q 3\nb;p 5\n"), "view=table&search=x")
    browser.button("Graph callees")
    assert browser.search("p").matched == "Matched 2 (20.00%)"
    assert browser.button("Inverted").matched == "Matched 3 (30.00%)"


@in_both_browsers
def test_back_undoes_one_step_and_keeps_the_theme(browser, page_of):
    start = browser.open(page_of(b"a;x;p 2\nb;x;q 2\n"))
    zoomed = browser.click(0.1, 2)
    assert browser.double(0.1, 2).labels == ["all", "x", "p", "q"]
    assert browser.back().boxes == zoomed.boxes
    assert browser.press("/", "p", "q", "Backspace").matched
    view = browser.back()
    assert (view.matched, view.boxes) == (None, zoomed.boxes)
    dark = browser.titled("Light or dark").background
    view = browser.back()
    assert view.labels == start.labels and view.background == dark != start.background


def test_each_direction_keeps_its_zoom(browser, page_of):
    browser.open(page_of(b"a;x;a 2\nb;x;q 2\n"))
    forward = browser.click(0.1, 2).labels
    assert "q" in browser.press("4", "3").labels
    inverted = browser.click(0.9, 1).labels
    assert browser.press("4", "1").labels == forward == ["all", "a", "x", "a"]
    assert browser.press("3").labels == inverted == ["all", "q", "x", "b"]


def test_a_link_is_understood_or_says_that_it_is_not(browser, pools):
    for link, share, notice in [
        ("thread=pool-*", 75, None),
        ("thread=pool-* (7 threads)", 75, None),
        ("thread=main&from=200ms&to=0.6s", 10, None),
        ("thread=nobody", 0, "No thread or pool is called nobody"),
        ("from=5&to=6", 0, "The range lies outside the profile, 0 s to 1 s"),
        ("from=0.21&to=0.4", 20, "Widened to whole steps of 20 ms"),
    ]:
        view = browser.open(pools, link)
        assert (percent(view.chosen), view.notice) == (share, notice), link
    for link, notice in ("from=14:03", "is no range"), ("event=lock", "has no event lock"):
        assert notice in browser.open(pools, link).notice


def test_steps_reach_every_match_both_ways(browser, page_of):
    browser.open(page_of(b"m;xa;k;xb 2\nm;xa 3\nm;xc 3\n"), "search=x")
    seen = [browser.press(key) for key in "nnnnNN"]
    assert [view.status[:2] for view in seen] == ["xa", "xc", "xb", "xa", "xb", "xc"]
    assert [view.matched[-6:] for view in seen[:3]] == ["1 of 3", "2 of 3", "3 of 3"]


def test_a_comparison_marks_changes_and_lists_growth_apart(browser, comparison):
    assert [(row[6], row[2]) for row in browser.open(comparison, "view=table").table[:5]] == [
        *(("Grew", "+39.00"), ("Shrank", "\u221230.00"), ("Shop.Old.Gone() gone", "\u221220.00")),
        *(("Shop.New.Fresh() new", "+10.00"), ("Chance", "+1.00?")),
    ]
    grew = [row[6] for row in browser.button("Grew").table]
    assert grew == ["Grew", "Shop.New.Fresh() new", "Chance"]
    assert [row[6] for row in browser.button("Shrank").table] == ["Shrank", "Shop.Old.Gone() gone"]


def test_narrow_windows_keep_names_and_shares(browser, page_of, comparison):
    for width in 1100, 900, 400:
        assert not {"Old.Gone", "New.Fresh"} & {*browser.open(comparison, "view=table", width).cut}
    browser.open(page_of(shop().finish()), "view=flame", 400)
    view = browser.hover(0.95, 2)
    assert view.status == "Shop.Orders.ProcessOrder(): 10 ms (10.00%)" and not view.cut


def test_sorting_shows_the_top_and_a_stale_selection_goes(browser, page_of, pools):
    browser.open(page_of("".join(f"m{i} {i + 1}\n" for i in range(300)).encode()), "view=table")
    browser.row("listed", 3)
    view = browser.button("Self")
    assert (view.scrolled, view.table[0][2], view.selected) == (0, "m0", "m296")

    browser.open(pools, "view=table&search=work3")
    browser.row("listed", 0)
    browser.press("Escape")
    assert browser.thread("Thread 4 (main)").selected == "a.B.main()"


def test_my_code_folds_libraries_into_their_callers(browser, page_of):
    chunk = Chunk().setting("jdk.ExecutionSample", "period", "10 ms")
    served = "java/lang/Thread.run;a/B.serve:3"
    for ms, stack in enumerate(
        [f"{served};java/util/L.sort;a/B.compare@Inlined;java/lang/S.hash"] * 5
        + [f"{served};java/util/L.sort;java/util/L.swap@Inlined"] * 2
        + ["java/lang/Thread.run;a/B.serve:9", *["java/lang/Thread.run;java/util/T.tick"] * 2]
    ):
        chunk.sample(stack, ms=10 * ms + 10)
    view = browser.open(page_of(chunk.bytes()))
    is_green = {box["label"]: box["colour"][3:5] > box["colour"][5:] for box in view.boxes[1:]}
    assert {name for name in is_green if is_green[name]} == {"a.B.serve()", "a.B.compare()"}
    assert widths(browser.button("My code"))[1:] == [
        *(("[outside the application]", 20), ("a.B.serve()", 80)),
        *(("java.util.T.tick()", 20), ("a.B.compare()", 50)),
    ]
    browser.button("Methods")
    view = browser.search("serve")
    assert view.table[0][:2] == ["30 ms 30.00%", "80 ms 80.00%"]
    assert view.lines == [["70 ms 70.00%", "line 3"], ["10 ms 10.00%", "line 9"]]


def test_the_way_to_the_application_is_folded(browser, page_of):
    way = ";".join(f"java.lang.T.f{i}()" for i in range(14))
    stacks = f"{way};a.B.main() 95\n{way[:33]};java.lang.S.spin() 5\n"
    start = browser.open(page_of(stacks.encode()))
    assert start.labels[1] == "+ 13 frames, T.f0 to T.f12" and start.labels[-1] == "a.B.main()"
    assert [width for _, width in widths(start)] == [100, 100, 5, 95, 95]
    assert "java.lang.T.f7()" in browser.search("f7").labels
    browser.press("Escape", "Escape")
    assert len(browser.click(0.5, 1).boxes) == 17
    assert browser.button("Roots").boxes == start.boxes


@pytest.mark.thorough
def test_where_lines_are_too_many_the_application_keeps_them(browser, page_of):
    chunk = Chunk().setting("jdk.ExecutionSample", "period", "10 ms")
    callees = ";".join(f"java/util/L.f{i}" for i in range(100))
    for line in range(1, 2101):
        chunk.sample(f"a/B.main:3;java/util/L.wide:{line};{callees}", ms=10 * line)
    browser.open(page_of(chunk.bytes()), "view=table")
    assert browser.search("main").lines == [["21 s 100.00%", "line 3"]]
    view = browser.search("wide")
    assert (view.table[0][1], view.lines) == ("21 s 100.00%", [])
