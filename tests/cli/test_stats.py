"""stats on a terminal, into files and pipes, and of recordings that were made by hand."""

import csv
import io
import math
import random
import re
import struct
import subprocess

import pytest
from pytest import approx

from harness import ROOT, run, start
from live import info
from metrics import command, following, parse, recorded, total
from nettrace_builder import Trace
from test_top import terminal

__all__ = ["terminal"]
SECOND = 10**9
UNKNOWN = math.nan


@pytest.fixture
def sleeper():
    with subprocess.Popen(["sleep", "600"]) as process:
        yield process
        process.kill()


def write_readings(path, readings, window_ns=SECOND):
    """Each has the values of the table's first metrics: CPU, its limit, throttling, its time,
    the quota's periods, and RSS."""
    trace = Trace()
    for number, values in enumerate(readings, 1):
        payload = struct.pack(f"<2Q{len(values)}d", number * window_ns, window_ns, *values)
        trace.event(1000 * number, "Sideflame", 13, payload)
    path.write_bytes(trace.finish())
    return path


@pytest.mark.sanitized
def test_the_screen_follows_scrolls_and_leaves_a_summary(terminal, newest_runtime):
    with start(newest_runtime, "Gauges") as app:
        terminal.open("stats", app.pid, "-i", "200ms")
        terminal.expect(r"^Gauges \(pid \d+\), \.NET \d+.*\n +Now +Average +Highest +Trend")
        command(app, "queue 4321")
        terminal.expect(r"^Pool queue +4,321 +\S+ +4,321 +▁.*█$")
        for width, height in (3, 2), (80, 12):
            terminal.tmux("resize-window", "-x", width, "-y", height)
        terminal.expect("arrows scroll")
        terminal.tmux("send-keys", "End")
        assert not re.search("^CPU", terminal.expect("^JIT time"), re.M)
        terminal.tmux("resize-window", "-x", 100, "-y", 50)
        terminal.tmux("send-keys", "q")
        assert re.search(r"^Pool queue +4,321", terminal.expect("^restored 0$"), re.M)


def test_every_output_has_the_same_figures(sleeper, tmp_path):
    paths = [tmp_path / name for name in ("a.csv", "a.json", "a.nettrace")]
    outputs = [word for path in paths for word in ("-o", path)]
    rows = parse(run("stats", sleeper.pid, "--json", "-c3", "-i100ms", *outputs).stdout)
    assert len(rows) == 3 and rows == parse(paths[1].read_text())
    assert (rows[-1]["threads"], rows[-1]["cpu_percent"], rows[-1]["heap_bytes"]) == (1, 0, None)
    for row, line in zip(rows, csv.DictReader(io.StringIO(paths[0].read_text())), strict=True):
        assert line.pop("time") == row["time"] and set(row) - set(line) == {"time", "counters"}
        assert all(row[name] == (float(text) if text else None) for name, text in line.items())
    kept = recorded(paths[2])[-1]
    assert all(kept[name] == rows[-1][name] for name in ("rss_bytes", "descriptors", "heap_bytes"))
    assert not info(paths[2])["truncated"]
    heading, line = run("stats", sleeper.pid, "-c1").stdout.splitlines()
    assert heading.split()[:2] == ["Seconds", "CPU"] and line.split()[-5:-3] == ["1", "-"]


def test_it_ends_with_the_process(sleeper):
    with following(sleeper.pid, "-i100ms") as stats:
        sleeper.kill()
        rest, errors = stats.process.communicate(timeout=60)
    assert (stats.process.returncode, errors) == (0, "The process has ended.\n")
    assert all(row["rss_bytes"] is not None for row in parse(rest))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-i", "10ms"], "at least 100ms"),
        (["--counters", "A[b"], "not 'A[b'"),
        (["--counters", "A,,B"], "not ''"),
        (["--counters", "A;x=1"], "not 'A;x=1'"),
        (["--counters", "A", "--passive"], "--passive forbids"),
        (["-o", "a.html"], "does not tell what to write"),
        (["--json", "--csv"], "only one of"),
        (["--from", "1s"], "for a recording"),
    ],
)
def test_mistakes_are_explained(sleeper, arguments, message, tmp_path):
    done = run("stats", sleeper.pid, *arguments, check=False, cwd=tmp_path)
    assert done.returncode == 2 and message in done.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("count", [7, 1024, 1025, 5000])
def test_a_long_recording_keeps_its_totals_and_its_spike(count, tmp_path):
    dice = random.Random(count)
    periods = [dice.randrange(11) for _ in range(count)]
    throttled = [dice.randint(0, n) for n in periods]
    cpu = [dice.uniform(0, 100) for _ in range(count)]
    cpu[dice.randrange(count)] = 777
    readings = [
        (c, 50, 100 * t / (p or 1), t, p, 1000 + i)
        for i, (c, p, t) in enumerate(zip(cpu, periods, throttled, strict=True))
    ]
    path = write_readings(tmp_path / "a.nettrace", readings)
    rows, limits, table = recorded(path), info(path)["limits"], run("stats", path).stdout
    assert min(count, 512) <= len(rows) <= 1024
    assert total(rows, "cpu_percent") == approx(sum(cpu) / 100, rel=1e-4)
    assert (rows[-1]["rss_bytes"], rows[-1]["threads"]) == (999 + count, None)
    assert (limits["periods"], limits["throttled_periods"]) == (sum(periods), sum(throttled))
    assert re.search(r"^CPU, of 50.0% .* 777.0% +[▁▂]*█", table, re.M)
    assert re.search(
        rf"^Throttled periods +\S+ +{100 * sum(throttled) / sum(periods):.1f}% ", table, re.M
    )


def test_ranges_and_several_recordings(tmp_path):
    path = write_readings(tmp_path / "a.nettrace", [(10 * i,) for i in range(1, 7)])
    assert [r["cpu_percent"] for r in recorded(path, "--from", "2s", "--to", "4s")] == [30, 40]
    assert [r["cpu_percent"] for r in recorded(path, path)] == 2 * [10, 20, 30, 40, 50, 60]


def test_impossible_values_are_unknown(tmp_path):
    readings = [(5, value, value, value, value, value) for value in (math.inf, -1, 1e300, UNKNOWN)]
    path = write_readings(tmp_path / "a.nettrace", readings)
    assert [(row["cpu_percent"], row["rss_bytes"]) for row in recorded(path)] == 4 * [(5, None)]
    assert info(path)["limits"]["periods"] == 0


def test_a_recording_without_metrics_says_so():
    done = run("stats", ROOT / "tests/stored/perf-0.1.0.nettrace.zst", check=False)
    assert done.returncode == 1 and "has no metrics" in done.stderr
