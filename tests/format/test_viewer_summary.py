"""The page's summary, its metrics and its routes; and that every view is accessible."""

import json
import re

import pytest

import gcdump_builder
import harness
import services
import store
from answers import ask, top
from harness import run
from jfr_builder import CAUSED, IN_NEW_TLAB, MS, Chunk
from viewer import MATCH, close_to, percent


def troubled():
    """Three threads queue for a lock, while another is busy in one method and then in a second."""
    chunk = Chunk(events={"jdk.GCPhasePause": [*CAUSED[:3], "gcId int"]})
    chunk.setting("jdk.ExecutionSample", "period", "10 ms")
    for ms in range(10, 1001, 10):
        busy = "a/Cart.add:12;java/util/Regex.Regex" if ms <= 700 else "a/Tax.rate:30"
        chunk.sample(f"java/lang/Thread.run;{busy}", ms=ms)
    for tid in 2, 3, 4:
        for ms in range(0, 900, 100):
            wait = {"duration": 90 * MS, "monitorClass": "a/Db", "tid": tid, "thread": f"w-{tid}"}
            chunk.add("jdk.JavaMonitorEnter", "a/Orders.save", ms=ms, **wait)
    chunk.add(IN_NEW_TLAB, "a/Cart.add;java/util/L.grow", ms=5, objectClass="[B", tlabSize=900)
    return chunk.add("jdk.GCPhasePause", ms=200, duration=3 * MS, gcId=1).bytes()


def heap_page(tmp_path, *orders):
    paths = [tmp_path / f"{count}.gcdump" for count in orders]
    for path, count in zip(paths, orders, strict=True):
        path.write_bytes(gcdump_builder.shop(100, orders=count).bytes())
    page = tmp_path / f"heap{len(orders)}.html"
    done = run("heap" if len(paths) == 1 else "diff", *paths, "--json", "-o", page)
    return page, json.loads(done.stdout)


def test_the_page_opens_on_the_verdict_and_each_part_leads_to_its_view(browser, page_of):
    trace = troubled()
    problem, *_ = json.loads(ask("report", trace, "--json").stdout)["problems"]
    start = browser.open(page_of(trace), "")
    assert f"Hot lock: {problem['text']}" in start.summary["problems"]["text"]
    assert start.summary["application"]["rows"] == [
        ["700 ms 70.00%", "a.Cart.add()", "line 12", "in new Regex"],
        ["300 ms 30.00%", "a.Tax.rate()", "line 30", ""],
    ]
    view = browser.follow("Hot lock")
    assert view.pressed[:2] == ["Flame", "lock"]
    assert [box["label"] for box in view.boxes if box["colour"] == MATCH] == ["a.Orders.save()"]
    assert browser.back().summary == start.summary
    view = browser.follow("Tax.rate")
    assert (view.selected, view.lines) == ("a.Tax.rate()", [["300 ms 30.00%", "line 30"]])
    browser.back()
    (late,) = browser.drag(0.805, 0.895).summary["application"]["rows"]
    assert late[:2] == ["100 ms 100.00%", "a.Tax.rate()"]


def test_a_page_without_a_timeline_has_the_verdict_too(browser, page_of):
    view = browser.open(page_of(troubled(), "--timeline", "false"), "")
    assert view.heat is None and "Hot lock" in view.summary["problems"]["text"]


def test_a_heap_has_suspects_types_and_paths(browser, tmp_path):
    page, report = heap_page(tmp_path, 50)
    summary = browser.open(page, "").summary
    for suspect in report["suspects"]:
        assert suspect["name"] + "\n" + "".join(suspect["path"]) in summary["suspects"]["text"]
    assert "50 kB (68.25%) in 50 Shop.Order" in summary["suspects"]["text"]
    assert len(summary["retained-types"]["rows"]) == len(report["types"])
    assert summary["own-types"]["rows"][1][:3] == ["20 kB", "20 kB", "100"]
    assert "static Sessions" not in summary["retained-types"]["text"]
    assert "static Sessions" in browser.follow("byte[]").summary["retained-types"]["text"]
    assert browser.follow("Shop.Order").matched == "Matched 50 kB (68.25%)"

    summary = browser.open(heap_page(tmp_path, 50, 70)[0], "").summary
    assert "20 kB in 20 more Shop.Order" in summary["suspects"]["text"]
    assert summary["grew"]["rows"] == [["+20 kB", "+20", "+20 kB", "Shop.Order"]]


def test_metrics_lie_on_the_time_axis(browser, page_of, newest_runtime, tmp_path):
    trace = tmp_path / "a.nettrace"
    with harness.start(newest_runtime, "Lab", "split") as app:
        run("profile", "-p", app.pid, "-d", "2500ms", "-o", trace)
    readings = [json.loads(line) for line in run("stats", trace, "--json").stdout.splitlines()]
    readings = [row for row in readings if row["cpu_percent"] is not None]
    view = browser.open(page_of(trace))
    rows = dict(
        mark["text"].split(" ≤ ")
        for mark in view.heat
        if re.match("(CPU|RSS|Heap) ≤", mark.get("text", ""))
    )
    assert rows.keys() == {"CPU", "RSS", "Heap"}
    assert percent(rows["CPU"]) == pytest.approx(
        max(row["cpu_percent"] for row in readings), abs=0.051
    )

    tip = browser.point(0.2).tooltip
    begin, end = (float(time) for time in re.match(r"([\d.]+) s to ([\d.]+) s", tip).groups())
    near = [
        row["cpu_percent"]
        for row in readings
        if row["elapsed_seconds"] - row["interval_seconds"] <= end
        and row["elapsed_seconds"] >= begin
    ]
    assert min(near) - 0.051 <= percent(tip.split("\nCPU\n")[1]) <= max(near) + 0.051


def test_a_route_narrows_the_graph_as_the_option_does(
    browser, page_of, backends, perf_events, tmp_path
):
    trace = tmp_path / "a.nettrace"
    with (
        services.aspnet(backends) as shop,
        store.load(shop.url, ["/heavy?rounds=20000000", "/quote?ms=50"], clients=2),
    ):
        run("collect", "-p", shop.pid, "--profile", "requests", "--duration", "3s", "-o", trace)
    report = json.loads(run("report", trace, "requests", "--json").stdout)
    summary = browser.open(page_of(trace), "").summary
    for key, name in ("routes", "route"), ("calls", "target"):
        listed = [(row[-1], int(row[0].replace(",", ""))) for row in summary[key]["rows"]]
        assert listed and listed == [(row[name], row["count"]) for row in report[key]]

    view = browser.follow("GET /heavy")
    (heavy,) = (row for row in report["routes"] if row["route"] == "GET /heavy")
    assert "CPU time" in view.title and heavy["cpu_ns"]
    assert percent(view.chosen) == close_to(100 * heavy["cpu_ns"] / top(trace)["total"])
    expected = top(trace, "--inclusive", "--route", "GET /heavy")["methods"]
    shares = {(row["name"], row["module"]): row["inclusive_percent"] for row in expected}
    found = {(row[2], row[3]): percent(row[1]) for row in browser.press("4").table}
    assert len(found) >= min(len(shares), 50)
    assert found == close_to({method: shares[method] for method in found})


@pytest.mark.parametrize(("theme", "width"), [("light", 1232), ("dark", 400)])
def test_every_view_is_accessible(browser, page_of, tmp_path, theme, width):
    profile, comparison = page_of(troubled()), tmp_path / "diff.html"
    (tmp_path / "a.txt").write_text("m;gone 200\nm;grew 100\nm;chance 300\n")
    (tmp_path / "b.txt").write_text("m;new 100\nm;grew 400\nm;chance 510\n")
    run("diff", tmp_path / "a.txt", tmp_path / "b.txt", "-o", comparison)
    for page, link, keys in [
        (profile, "view=summary", ""),
        (profile, "view=flame&search=add&from=0.11&to=0.5&mine=1", "n"),
        (profile, "view=inverted", "?"),
        (profile, "view=table&event=alloc&rows=types", ""),
        (comparison, "view=table", ""),
        (heap_page(tmp_path, 50)[0], "view=summary", ""),
    ]:
        browser.open(page, link, width, 800, theme)
        browser.press(*keys)
        assert browser.audit().violations == [], link
