"""The SVG flame graph, used in browsers."""

import xml.etree.ElementTree as ET
from functools import partial

import pytest

from nettrace_builder import hostile, hostile_raw_names, shop
from viewer import percent


@pytest.fixture
def picture_of(page_of):
    return partial(page_of, extension="svg")


def shares(view):
    return {frame["name"].split(".")[-1]: round(frame["share"], 2) for frame in view.frames}


def test_it_zooms_and_searches(browser, picture_of):
    start = browser.open(picture_of(shop().finish()))
    assert shares(start) == {"Main()": 1, "Add()": 0.9, "Rate()": 0.2, "ProcessOrder()": 0.1}
    assert start.frames[-1]["label"] == "ProcessOrder()"
    assert shares(browser.frame("Shop.Cart.Add")) == {"Main()": 1, "Add()": 1, "Rate()": 0.22}
    assert browser.press("Escape").frames == start.frames
    assert browser.search("order(").status == "Matched 10 ms, 10.00%"
    assert browser.search("add|rate").status == "No match"
    nested = browser.pattern()
    assert nested.status == "Matched 90 ms, 90.00%"
    assert [frame["highlighted"] for frame in nested.frames] == [False, True, False, True]


def test_frames_too_narrow_to_draw_are_found_and_leave_no_gap(browser, picture_of):
    stacks = "".join(f"main;many;c{i};hot 1\n" for i in range(4000)) + "main;big 396000\n"
    path = picture_of(stacks.encode())
    assert path.stat().st_size < 100_000
    (joined,) = ET.parse(path).find("{*}g[@id='narrow']")
    assert float(joined.get("width")) == pytest.approx(11.8)
    browser.open(path)
    assert percent(browser.search("hot").status) == 1
    callees = [frame for frame in browser.frame("many").frames if frame["name"].startswith("c")]
    assert sum(frame["share"] for frame in callees) == pytest.approx(1)


def test_keys_work_and_the_result_stays_in_the_window(browser, picture_of):
    tower = ";".join(f"f{i}" for i in range(200))
    browser.open(picture_of(f"{tower};xa 3\nxb 1\n".encode()))
    assert browser.press("/", "x").status == "Matched 4, 100.00%"
    view = browser.press("Escape", "n")
    assert (view.search, view.status) == ("x", "Matched 4, 100.00%; 1 of 2")
    assert view.frames[-1]["name"] == "xa" and view.frames[-1]["isInWindow"]
    (other,) = browser.press("N").frames
    assert other["name"] == "xb" and other["isInWindow"]
    assert len(browser.press("Backspace").frames) == 202
    assert browser.press("Escape").search == ""


def test_long_titles_and_wide_letters_fit(browser, picture_of):
    stacks = "".join(f"main;{letter * 200} 1\n" for letter in "W\u6f22\U0001f525")
    for title in "W" * 300, "\u6f22" * 300:
        start = browser.open(picture_of(stacks.encode(), "--title", title))
        for view in start, browser.search("W"):
            assert all(frame["label"] and not frame["overruns"] for frame in view.frames)


def test_hostile_names_stay_text(browser, picture_of):
    names, title = sorted(hostile_raw_names()), "]]></title><script>globalThis.hacked=1</script>"
    start = browser.open(picture_of(hostile(), "--raw", "--title", title))
    assert [frame["name"] for frame in start.frames] == names
    (name,) = (name for name in names if "<img" in name)
    assert [frame["label"] for frame in browser.frame(name).frames] == [name]
