"""stats of JVMs beside jstat, of Mono, and metrics in JFR files."""

import contextlib
import json
import subprocess

import pytest
from pytest import approx

import jvm
import lttng
import published
from harness import ROOT, run
from live import info
from metrics import MB, command, following, recorded, total

FAST = ["-i", "200ms"]


@contextlib.contextmanager
def gauges(jdk, *options):
    """It ends by itself, and so removes its file of counters."""
    with jvm.start(jdk, "JavaGauges", options=["-XX:+UsePerfData", *options]) as app:
        yield app
        app.stdin.close()
        app.wait(60)


def jstat(jdk, pid):
    output = subprocess.run(
        [jdk.tool("jstat"), "-J-Xint", "-gc", str(pid)], check=True, capture_output=True, text=True
    )
    names, values = (line.split() for line in output.stdout.splitlines())
    return {
        name: 0 if value == "-" else float(value) for name, value in zip(names, values, strict=True)
    }


@pytest.mark.sanitized
@pytest.mark.parametrize(
    "collector",
    ["G1", *(pytest.param(name, marks=pytest.mark.thorough) for name in ("Serial", "Parallel"))],
)
def test_it_agrees_with_jstat(jdk, collector):
    options = [f"-XX:+Use{collector}GC", "-Xmx240m", "-Xmn30m"]
    with gauges(jdk, *options) as app, following(app.pid, *FAST) as stats:
        before = jstat(jdk, app.pid)
        command(app, "keep 20", "old 4", "allocate 500", "huge 10")
        stats.settled()
        row, after = stats.settled(0.2), jstat(jdk, app.pid)
    kib = {
        "heap_young_bytes": ["EU"],
        "heap_middle_bytes": ["S0U", "S1U"],
        "heap_old_bytes": ["OU"],
    }
    kib |= {"heap_bytes": ["EU", "S0U", "S1U", "OU"], "metaspace_bytes": ["MU"]}
    for name, columns in kib.items():
        assert row[name] == approx(1024 * sum(after[c] for c in columns), abs=1024), name
    assert row["heap_limit_bytes"] == 240 << 20
    for name, column in ("gc_young_per_second", "YGC"), ("gc_old_per_second", "FGC"):
        assert total(stats.rows, name) == approx(after[column] - before[column], rel=0.02), name
    paused = after["GCT"] - before["GCT"]
    assert 0.4 * paused < total(stats.rows, "gc_pause_percent") < 1.02 * paused + 0.002
    assert total(stats.rows, "alloc_bytes_per_second") == approx(620 * MB, rel=0.03)
    assert row["threadpool_queue"] is None and row["exceptions_per_second"] is None


@pytest.mark.parametrize("collector", ["Z", pytest.param("Shenandoah", marks=pytest.mark.thorough)])
def test_concurrent_collectors_give_no_counts_of_pauses_as_collections(jdk, collector):
    if jdk.major < 17:
        pytest.skip("that collector takes JDK 17")
    options = [f"-XX:+Use{collector}GC", "-Xmx240m"]
    with gauges(jdk, *options) as app, following(app.pid, *FAST) as stats:
        command(app, "keep 50", "old 2")
        row = stats.settled(0.1)
    assert row["heap_bytes"] == approx(55 * MB, rel=0.2)
    assert row["heap_limit_bytes"] == 240 << 20
    assert row["gc_old_per_second"] is None
    assert (row["gc_pause_percent"] is None) == (collector == "Shenandoah")
    assert total(stats.rows, "alloc_bytes_per_second") == approx(51 * MB, rel=0.05)


def test_a_jvm_that_shares_no_file_is_read_from_memory(jdk):
    with gauges(jdk, "-XX:+PerfDisableSharedMem") as app:
        command(app, "keep 50", "old 1")
        with following(app.pid) as stats:
            assert stats.rows[0]["heap_bytes"] == approx(53 * MB, rel=0.15)


def test_a_jvm_with_no_counters_is_said_to_have_none(default_jdk):
    with gauges(default_jdk, "-XX:-UsePerfData") as app:
        done = run("stats", app.pid, "--json", "-c1")
        refused = run("stats", app.pid, "--counters", "System.Runtime", check=False)
    row = json.loads(done.stdout)
    assert row["heap_bytes"] is None and row["rss_bytes"] > 0
    assert "-XX:-UsePerfData" in done.stderr
    assert refused.returncode == 1 and "--counters is for .NET" in refused.stderr


def test_our_jfr_files_keep_metrics_that_the_jdk_reads(jdk, tmp_path):
    trace = tmp_path / "a.jfr"
    with gauges(jdk) as app:
        command(app, "keep 50", "old 1")
        run("collect", "-p", app.pid, "--duration", "3s", "-o", trace)
    rows = recorded(trace)
    printed = [jdk.tool("jfr"), "print", "--json", "--events", "sideflame.Metrics", trace]
    events = json.loads(subprocess.run(printed, check=True, capture_output=True).stdout)
    theirs = [event["values"] for event in events["recording"]["events"]]
    assert {row["rss_bytes"] for row in rows} <= {values["rss_bytes"] for values in theirs}
    assert theirs[-1]["threads"] == rows[-1]["threads"] > 5
    assert all(row["heap_bytes"] > 50 * MB and row["sockets"] is not None for row in rows[:1])
    assert sum(row["interval_seconds"] for row in rows) >= 2.9
    assert rows[-1]["elapsed_seconds"] <= info(trace)["duration_ns"] / 1e9 + 0.1


def test_the_jdks_own_recording_gives_metrics(jdk, tmp_path):
    trace = tmp_path / "a.jfr"
    options = [
        "-Xmx240m",
        "-XX:+UseG1GC",
        f"-XX:StartFlightRecording=filename={trace},settings=profile",
    ]
    with gauges(jdk, *options) as app, following(app.pid, *FAST) as stats:
        command(app, "keep 50", "old 2")
        stats.settled(3.2)
    rows = recorded(trace)
    assert [r["heap_after_gc_bytes"] for r in rows if r["heap_after_gc_bytes"]][-1] == approx(
        55 * MB, rel=0.15
    )
    assert 240 << 20 in {row["heap_limit_bytes"] for row in rows}
    assert 0 <= total(rows, "cpu_percent") < total(stats.rows, "cpu_percent") + 2
    assert all(row["sockets"] is None for row in rows)


def test_mono(tmp_path):
    lttng.require("mono", "mcs")
    program, source = tmp_path / "MonoGauges.exe", ROOT / "tests/workloads/MonoGauges/MonoGauges.cs"
    subprocess.run(["mcs", f"-out:{program}", source], check=True)
    with published.running("mono", program) as app, following(app.pid, *FAST) as stats:
        command(app, "go")
        row = stats.settled()
        app.stdin.close()
        app.wait(60)
    assert total(stats.rows, "exceptions_per_second") == approx(300, rel=0.02)
    assert total(stats.rows, "gc_young_per_second") == approx(7, rel=0.02)
    assert total(stats.rows, "gc_old_per_second") == approx(3, rel=0.02)
    assert row["heap_committed_bytes"] > MB and row["heap_bytes"] is None
