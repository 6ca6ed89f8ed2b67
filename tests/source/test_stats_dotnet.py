"""stats of .NET processes that do known amounts of work, beside /proc and dotnet-counters."""

import csv
import io
import os
import re
import signal
import subprocess
from pathlib import Path
from statistics import median

import pytest
from pytest import approx

import published
from conftest import fetch_or_skip
from harness import run, start
from live import open_sockets, socket_of, wait_until
from metrics import MB, command, following, parse, recorded, total

FAST = ["--passive", "-i", "200ms"]
CONTENTIONS = "lock_contentions_per_second"


def needs(runtime, major):
    if runtime.major < major:
        pytest.skip(f"that takes .NET {major}")


def rates(rows, name):
    return [row["counters"][name] for row in rows if name in row["counters"]]


def repeat_until(app, line, stats, condition):
    """A row has the last counters that came, so on a busy machine one burst may be in none."""

    def holds(row):
        command(app, line)
        return condition(row)

    return stats.until(holds)


def thread_names(pid):
    return [path.read_text().strip() for path in Path(f"/proc/{pid}/task").glob("*/comm")]


@pytest.mark.sanitized
@pytest.mark.parametrize("server", ["0", "1"], ids=["workstation", "server"])
def test_memory_alone_gives_what_the_runtime_says(runtime, server):
    needs(runtime, 8)
    env = {"DOTNET_gcServer": server, "DOTNET_GCgen0size": "10000000", "DOTNET_gcConcurrent": "0"}
    env["DOTNET_GCDynamicAdaptationMode"] = "0"
    with start(runtime, "Gauges", env=env) as app, following(app.pid, *FAST) as stats:
        assert (stats.rows[0]["threadpool_threads"], stats.rows[0]["threadpool_queue"]) == (0, 0)
        command(app, "allocate 100", "throw 300", "young 30", "old 20")
        stats.settled()
        assert total(stats.rows, "alloc_bytes_per_second") == approx(100 * MB, rel=0.03)
        assert total(stats.rows, "exceptions_per_second") == approx(300, rel=0.02)
        assert total(stats.rows, "gc_young_per_second") == approx(30, abs=1.5)
        assert total(stats.rows, "gc_old_per_second") == approx(20, abs=1.5)
        assert total(stats.rows, "gc_pause_percent") > 0
        assert total(stats.rows, "jit_methods_per_second") > 0

        heap, workers, queue = command(app, "keep 10", "fragment 20", "queue 5000", "none 0")
        row = stats.settled()
        assert row["heap_bytes"] == approx(heap, rel=0.01)
        assert row["heap_large_bytes"] == approx(20 << 20, rel=0.02)
        assert row["heap_old_bytes"] + row["heap_middle_bytes"] == approx(10 * MB, rel=0.1)
        assert row["heap_after_gc_bytes"] == approx(heap, rel=0.05)
        assert (row["threadpool_threads"], row["threadpool_queue"]) == (workers, queue)
        assert queue == 5000
        assert row[CONTENTIONS] is None
        assert open_sockets(app.pid) == 1, "only the listener"


def test_it_agrees_with_proc(newest_runtime):
    def ticks():
        fields = Path(f"/proc/{app.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    with start(newest_runtime, "Gauges") as app, following(app.pid, *FAST) as stats:
        before = ticks()
        command(app, "allocate 2000", "socket 7", "file 11")
        os.kill(app.pid, signal.SIGSTOP)
        row = stats.settled(0.1)
        status = Path(f"/proc/{app.pid}/status").read_text()
        links = [os.readlink(path) for path in Path(f"/proc/{app.pid}/fd").iterdir()]
        assert total(stats.rows, "cpu_percent") == approx(ticks() - before, abs=0.05, rel=0.02)
        assert row["rss_bytes"] == approx(
            1024 * int(re.search(r"VmRSS:\s*(\d+)", status)[1]), rel=0.01
        )
        assert row["threads"] == len(thread_names(app.pid))
        assert row["descriptors"] == len(links)
        assert row["sockets"] == sum(link.startswith("socket:") for link in links) >= 7
        assert row["processors"] == len(os.sched_getaffinity(app.pid))


@pytest.mark.thorough
def test_it_agrees_with_dotnet_counters(runtime, newest_runtime, tmp_path):
    needs(runtime, 6)
    tool, theirs = fetch_or_skip("dotnet-counters"), tmp_path / "theirs.csv"

    def their_values(name):
        rows = csv.reader(io.StringIO(theirs.read_text() if theirs.exists() else ""))
        return [float(row[-1]) for row in rows if len(row) == 5 and row[2].startswith(name)]

    with start(runtime, "Gauges") as app:
        arguments = [tool, "collect", "-p", str(app.pid), "-o", theirs]
        arguments += ["--counters", "EventCounters\\System.Runtime"]
        env = {**os.environ, **newest_runtime.tool_env, "TMPDIR": str(socket_of(app.pid).parent)}
        quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
        with subprocess.Popen(arguments, env=env, **quiet) as peer:
            try:
                wait_until(lambda: their_values("Exception Count"), "dotnet-counters has begun")
                with following(app.pid) as stats:
                    stats.until(lambda row: row[CONTENTIONS] is not None)
                    command(app, "allocate 300", "throw 500", "keep 40", "old 10")
                    repeat_until(app, "contend 2", stats, lambda row: row[CONTENTIONS])
                    command(app, "queue 700")
                    stats.until(lambda row: row["threadpool_queue"] == 700)
                    row = stats.next()
                    wait_until(
                        lambda: their_values("ThreadPool Queue")[-2:] == [700, 700], "it is seen"
                    )
                    assert stats.stop() == ""
            finally:
                peer.kill()
    assert row["threadpool_queue"] == 700
    assert row["threadpool_threads"] == their_values("ThreadPool Thread Count")[-1]
    assert row["heap_bytes"] == approx(their_values("GC Heap Size")[-1] * MB, rel=0.05)
    assert row["rss_bytes"] == approx(their_values("Working Set")[-1] * MB, rel=0.05)
    if runtime.major >= 8:
        pairs = {"alloc_bytes_per_second": "Allocation Rate", "gc_old_per_second": "Gen 2 GC Count"}
        for ours, name in {**pairs, "exceptions_per_second": "Exception Count"}.items():
            assert total(stats.rows, ours) == approx(sum(their_values(name)), rel=0.03), ours
        paused = sum(their_values("Time paused by GC")) / 1000
        assert total(stats.rows, "gc_pause_percent") == approx(paused, rel=0.03)


@pytest.mark.sanitized
def test_the_applications_own_counters_and_meters(runtime, tmp_path):
    needs(runtime, 8)
    wanted = "Shop, Shop-Events[shelves,debt,milliseconds],+SUM(A1)"
    wanted += ",System.Runtime[assembly-count],Nope[x]"
    files = ["-o", tmp_path / "a.csv", "-o", tmp_path / "a.nettrace"]
    with start(runtime, "Gauges") as app:
        sockets = open_sockets(app.pid)
        with following(app.pid, "--counters", wanted, *files) as stats:
            row = stats.until(
                lambda row: {"Shop[stock]", "Shop-Events[debt]"} <= set(row["counters"])
            )
            for name in "Shop[orders;region=eu]", "Shop[price;Percentile=95]":
                repeat_until(
                    app, "order 9", stats, lambda row, name=name: row["counters"].get(name)
                )
            stats.until(lambda _: len(rates(stats.rows, "Shop[milliseconds]")) >= 3)
            assert "no value came for Nope[x]\n" in stats.stop()
        wait_until(lambda: open_sockets(app.pid) == sockets, "the session has ended")
    assert row["counters"]["Shop[stock]"] == 1234
    assert (row["counters"]["Shop-Events[shelves]"], row["counters"]["Shop-Events[debt]"]) == (
        42,
        -7.5,
    )
    assert row["counters"]["System.Runtime[assembly-count]"] > 5
    assert not any("alloc-rate" in name for name in row["counters"])
    for name in "Shop[milliseconds]", "Shop-Events[milliseconds]":
        assert median(rates(stats.rows, name)) == approx(1000, rel=0.25)
    assert {row["counters"].get("Shop[price;Percentile=95]") for row in stats.rows} == {None, 64}

    kept = recorded(tmp_path / "a.nettrace")
    assert [row["counters"] for row in kept[: len(stats.rows)]] == [
        r["counters"] for r in stats.rows
    ]
    text = (tmp_path / "a.csv").read_text()
    values = {row["name"]: row["value"] for row in csv.DictReader(io.StringIO(text))}
    assert values["Shop[stock]"] == "1234"
    assert values["'+SUM(A1)[odd;tag=\"\ufffd[2J]"] == "1"


@pytest.mark.thorough
def test_nativeaot(runtime):
    needs(runtime, 8)
    program = published.aot(runtime.version, "Gauges")
    with (
        published.running(program) as app,
        following(app.pid, "--counters", "Shop-Events") as stats,
    ):
        repeat_until(app, "throw 30", stats, lambda row: row["exceptions_per_second"])
        heap, _, _ = command(app, "fragment 20", "queue 50")
        row = stats.until(lambda row: row["threadpool_queue"] == 50)
    assert row["heap_bytes"] == approx(heap, rel=0.03)
    assert row["heap_large_bytes"] == approx(20 << 20, rel=0.02)
    assert row["counters"]["Shop-Events[shelves]"] == 42


def test_without_a_socket_the_rest_is_shown(newest_runtime):
    with start(newest_runtime, "Gauges", env={"DOTNET_EnableDiagnostics": "0"}) as app:
        wait_until(
            lambda: "lock contention" in run("stats", app.pid, "-c2", "-i100ms").stderr,
            "it is said",
        )
        (row,) = parse(run("stats", app.pid, "--json", "-c1").stdout)
        refused = run("stats", app.pid, "--counters", "Shop", check=False)
    assert row["heap_bytes"] > 0 and row[CONTENTIONS] is None
    assert refused.returncode == 1 and "DOTNET_EnableDiagnostics" in refused.stderr


def test_a_killed_run_leaves_its_rows_and_no_session(newest_runtime, tmp_path):
    with start(newest_runtime, "Gauges") as app:
        sockets = open_sockets(app.pid)
        with following(app.pid, "-o", tmp_path / "a.nettrace") as stats:
            stats.until(lambda row: row[CONTENTIONS] is not None)
            stats.next()
        wait_until(lambda: open_sockets(app.pid) == sockets, "the guard has ended the session")
    assert len(recorded(tmp_path / "a.nettrace")) >= len(stats.rows) - 1


@pytest.mark.parametrize(
    "engine", ["perf", "eventpipe", pytest.param("agent", marks=pytest.mark.thorough)]
)
def test_profiles_keep_metrics(request, newest_runtime, engine, tmp_path):
    if engine == "perf":
        request.getfixturevalue("perf_events")
    with start(newest_runtime, "Gauges") as app:
        command(app, "keep 30", "queue 123", "spin 1")
        run("profile", app.pid, "--engine", engine, "-d", "1.5s", "-o", tmp_path / "a.nettrace")
    rows = recorded(tmp_path / "a.nettrace")
    assert rows[0]["heap_bytes"] == approx(30 * MB, rel=0.2)
    assert rows[0]["threadpool_queue"] == 123
    assert all(row["cpu_percent"] > 0 and row["rss_bytes"] > 30 * MB for row in rows)
    assert re.search(
        r"^Pool queue +123 +123 +123 +▁+$", run("stats", tmp_path / "a.nettrace").stdout, re.M
    )


def test_event_counters_in_another_tools_trace(newest_runtime, dotnet_trace, tmp_path):
    trace = tmp_path / "a.nettrace"
    providers = ",".join(
        f"{name}:0:4:EventCounterIntervalSec=1" for name in ("System.Runtime", "Shop-Events")
    )
    with start(newest_runtime, "Gauges") as app:
        heap, _, _ = command(app, "keep 30", "queue 123")
        arguments = ["collect", "-p", str(app.pid), "--providers", providers, "-o", trace]
        env = {**os.environ, "TMPDIR": str(socket_of(app.pid).parent)}
        subprocess.run(
            [dotnet_trace, *arguments, "--duration", "00:00:00:03"],
            env=env,
            check=True,
            capture_output=True,
        )
    row = recorded(trace)[0]
    assert row["heap_bytes"] == approx(heap, rel=0.1)
    assert (row["threadpool_queue"], row["gc_old_per_second"], row["gc_young_per_second"]) == (
        123,
        0,
        0,
    )
    assert row["counters"]["Shop-Events[shelves]"] == 42
    assert row["sockets"] is None
