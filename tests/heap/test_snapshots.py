"""What heap and diff make of snapshots, and .gcdump files to and from dotnet-gcdump."""

import gzip
import json
import os
import re
import subprocess
from pathlib import Path

import pytest

import gcdump_builder
import harness
from conftest import fetch_or_skip
from containers import Container, bind
from harness import run

COUNT = 5000


def heap(*args):
    return json.loads(run("heap", *args, "--json").stdout)


def types(found):
    return {row["name"]: row for row in found["types"]}


def save(path, dump):
    path.write_bytes(dump.bytes())
    return path


@pytest.fixture(scope="module")
def shop(newest_runtime, tmp_path_factory):
    """One process with a static list: our live report, our snapshot and dotnet-gcdump's."""
    tool = fetch_or_skip("dotnet-gcdump")
    folder = tmp_path_factory.mktemp("shop")
    env = {**os.environ, **newest_runtime.tool_env, "TMPDIR": str(folder)}

    def gcdump(*args):
        command = [tool, *map(str, args)]
        return subprocess.run(command, env=env, check=True, capture_output=True, text=True).stdout

    with harness.start(newest_runtime, "Hoard", COUNT, "list", env={"TMPDIR": str(folder)}) as app:
        live = heap(app.pid, "--max-pause", "1m", "-o", folder / "ours.gcdump")
        gcdump("collect", "-p", app.pid, "-o", folder / "theirs.gcdump", "--timeout", 120)
    return live, folder, gcdump


def test_a_saved_snapshot_gives_the_live_report(shop):
    live, folder, _ = shop
    saved = heap(folder / "ours.gcdump")
    assert live["pause_ns"] > 0
    assert live["suspects"][0]["path"][0] == "static Shop.Store.Sessions"
    assert types(saved) == types(live)
    assert {**saved, "types": None} == {**live, "types": None, "pause_ns": None}


def test_the_parts_of_the_rss_add_up(shop):
    live = shop[0]
    parts = [live[f"{part}_bytes"] for part in ("managed", "native", "stack", "code", "file")]
    assert all(parts)
    assert sum(parts) == live["rss_bytes"]
    assert live["managed_bytes"] >= COUNT * 248


def test_dotnet_gcdump_opens_ours(shop):
    live, folder, gcdump = shop
    report = gcdump("report", folder / "ours.gcdump").replace(",", "")
    assert re.search(rf"^ *{live['bytes']}  GC Heap bytes", report, re.MULTILINE)
    assert re.search(rf"^ *24 +{COUNT}  Shop\.Session$", report, re.MULTILINE)


def test_we_open_those_of_dotnet_gcdump(shop):
    live, folder, gcdump = shop
    theirs = heap(folder / "theirs.gcdump")
    report = gcdump("report", folder / "theirs.gcdump").replace(",", "")
    total = int(re.search(r"(\d+)  GC Heap bytes", report)[1])
    assert theirs["bytes"] + theirs["unreachable_bytes"] == total
    for name in ("Shop.Session", "Shop.Session[]", "System.Collections.Generic.List<Session>"):
        assert types(theirs)[name] == types(live)[name]
    assert theirs["suspects"][0]["path"][0] == "static Sessions"
    assert not theirs["caveats"]


def test_suspects_come_largest_first_with_their_paths(tmp_path):
    path = save(tmp_path / "a.gcdump", gcdump_builder.shop(1000, orders=100))
    assert [tuple(suspect.values()) for suspect in heap(path)["suspects"]] == [
        (
            "Shop.Session",
            1000,
            224000,
            ["static Sessions", "List<Session>", "Shop.Session[]", "Shop.Session"],
        ),
        ("Shop.Order", 100, 100000, ["static Orders", "Shop.Queue", "Shop.Order"]),
    ]
    assert run("heap", path).stdout.startswith(
        "Suspect      224 kB (67%) in 1,000 Shop.Session\n"
        "             held by static Sessions -> List<Session> -> Shop.Session[] -> Shop.Session\n"
    )


def test_the_applications_type_is_named_among_larger_plumbing(tmp_path):
    dump = gcdump_builder.Gcdump()
    queue = dump.static("Instances", "System.Threading.TimerQueue", 80)
    for _ in range(100):
        timer = dump.add("System.Timers.Timer", 300, queue)
        dump.add("Shop.Session", 200, timer)
        dump.add("System.Threading.Timer", 50, timer)
    first = heap(save(tmp_path / "a.gcdump", dump))["suspects"][0]
    assert first["path"][-2:] == ["System.Timers.Timer", "Shop.Session"]


def test_a_heap_spread_evenly_has_no_suspect(tmp_path):
    dump = gcdump_builder.Gcdump()
    for i in range(50):
        dump.static(f"Field{i}", f"Shop.Type{i}", 100)
    assert heap(save(tmp_path / "a.gcdump", dump))["suspects"] == []


def test_a_very_deep_path_leaves_out_its_middle(tmp_path):
    dump = gcdump_builder.Gcdump()
    last = dump.static("Top", "Shop.Top", 8)
    for i in range(200):
        last = dump.add(f"Shop.Layer{i}", 8, last)
    dump.add("System.Byte[]", 100000, last)
    (suspect,) = heap(save(tmp_path / "a.gcdump", dump))["suspects"]
    assert suspect["path"][:2] == ["static Top", "Shop.Top"]
    assert suspect["path"][-2:] == ["...", "byte[]"]
    assert suspect["retained_bytes"] == 100000


def test_type_shows_each_holder(tmp_path):
    dump = gcdump_builder.shop(100)
    dump.static("Last", "Shop.Session", 24)
    path = save(tmp_path / "a.gcdump", dump)
    for name in ("Shop.Session", "Session", "Sess*n"):
        holders = heap(path, "--type", name)["holders"]
        assert [(holder["count"], holder["path"][0]) for holder in holders] == [
            (100, "static Sessions"),
            (1, "static Last"),
        ]
    assert heap(path, "--type", "byte[]")["holders"][0]["bytes"] == 20000
    done = run("heap", path, "--type", "ession", check=False)
    assert done.returncode == 1
    assert "no reachable object has the type 'ession'" in done.stderr


def test_the_flame_graph_is_of_retained_sizes(tmp_path, browser):
    path = save(tmp_path / "a.gcdump", gcdump_builder.shop(10, orders=3))
    run("heap", path, "-o", tmp_path / "a.html", "-o", tmp_path / "a.collapsed")
    assert set((tmp_path / "a.collapsed").read_text().splitlines()) == {
        "static Orders;Shop.Queue 24",
        "static Orders;Shop.Queue;Shop.Order 3000",
        "static Sessions;List<Session> 32",
        "static Sessions;List<Session>;Shop.Session[] 80",
        "static Sessions;List<Session>;Shop.Session[];Shop.Session 240",
        "static Sessions;List<Session>;Shop.Session[];Shop.Session;byte[] 2000",
    }
    assert "retained memory" in str(browser.open(tmp_path / "a.html"))


def test_diff_names_what_grew_and_not_what_is_largest(tmp_path):
    before = save(tmp_path / "a.gcdump", gcdump_builder.shop(2000, orders=10))
    after = tmp_path / "b.gz"
    after.write_bytes(gzip.compress(gcdump_builder.shop(1900, orders=25).bytes()))
    found = json.loads(run("diff", before, after, "--json", "-o", tmp_path / "d.html").stdout)
    assert found["holders"] == [
        {
            "name": "Shop.Order",
            "count_change": 15,
            "retained_bytes_change": 15000,
            "path": ["static Orders", "Shop.Queue", "Shop.Order"],
        }
    ]
    assert [row["name"] for row in found["grew"]] == ["Shop.Order"]
    assert found["shrank"][0]["name"] == "byte[]"
    assert "15.0 kB in 15 more Shop.Order" in run("diff", before, after).stdout


def test_a_cut_snapshot_is_refused_with_the_offset(tmp_path):
    whole = gcdump_builder.shop(3).bytes()
    for size in range(60, len(whole) - 2, 23):
        done = run("heap", "-", input=whole[:size], text=False, check=False)
        assert done.returncode == 1
        assert f"offset {size:#x}: the snapshot is cut short".encode() in done.stderr


def test_a_reference_to_no_node_is_refused_with_the_offset(tmp_path):
    dump = gcdump_builder.shop(3)
    dump.refer(4, 1000)
    done = run("heap", save(tmp_path / "a.gcdump", dump), check=False)
    assert done.returncode == 1
    assert re.search(r"a\.gcdump: offset 0x\w+: a reference leads to no node", done.stderr)


def test_objects_that_the_recorder_lost_are_told_of(tmp_path):
    dump = gcdump_builder.shop(3)
    for _ in range(2000):
        dump.add("UNDEFINED", 0, parent=4)
    assert "2,000 objects are referred to but missing" in (
        run("heap", save(tmp_path / "a.gcdump", dump)).stderr
    )


def test_verbs_for_traces_point_to_heap(tmp_path):
    done = run("report", save(tmp_path / "a.gcdump", gcdump_builder.shop(1)), check=False)
    assert "a heap snapshot, not a trace; use: sideflame heap FILE" in done.stderr


@pytest.mark.thorough
def test_a_list_of_ten_million_spills_to_disk_under_a_memory_limit(node, newest_runtime):
    if subprocess.check_output(["stat", "-f", "-c%T", node.output]) == b"tmpfs\n":
        pytest.skip("the temporary folder is in memory")
    nodes, limit = 10_000_000, 200 << 20  # In memory, the graph takes about twice that.
    with harness.start(newest_runtime, "Hoard", nodes, "chain") as app:
        live = heap(app.pid, "--max-pause", "1m", "-o", node.output / "a.gcdump")
    assert live["suspects"][0]["path"] == ["static Shop.Store.Chain", "Shop.Node"]
    assert types(live)["Shop.Node"]["retained_bytes"] == 24 * nodes

    mounts = [bind(path, path) for path in ("/usr", "/lib", "/lib64") if Path(path).exists()]
    mounts += [bind(harness.SIDEFLAME, "/sideflame"), bind(node.output, "/out", "rw")]
    command = ["/sideflame", "heap", "/out/a.gcdump", "--json"]
    small = Container(node, command, uid=0, mounts=mounts, env=["TMPDIR=/out"])
    small.linux["resources"] = {"memory": {"limit": limit, "swap": limit}}
    assert json.loads(small.run().stdout)["suspects"] == live["suspects"]
