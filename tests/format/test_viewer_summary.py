"""The page's summary, its metrics and its routes; and that every view is accessible."""

import json
import re

import pytest

import gcdump_builder
import harness
from harness import run
from jfr_builder import CAUSED, IN_NEW_TLAB, MS, Chunk
from viewer import percent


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
        mark["text"].split(" · ")
        for mark in view.heat
        if re.match("(CPU|RSS|Heap) ·", mark.get("text", ""))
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
