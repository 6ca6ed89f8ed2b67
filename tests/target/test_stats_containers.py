"""stats of processes in containers, from the host and from a sidecar."""

import pytest
from pytest import approx

from harness import run
from live import info
from metrics import MB, command, parse, recorded


def limited(app, memory, cpu=None):
    app.linux["resources"] = {"memory": {"limit": memory, "swap": memory}, "pids": {"limit": 300}}
    if cpu:
        app.linux["resources"]["cpu"] = {"quota": int(cpu * 100000), "period": 100000}
    return app


def look(node, app, placement, *options):
    if placement == "host":
        return run("stats", app.pid, "--json", *options)
    return node.sidecar(app, "stats", "--json", *options).run()


@pytest.mark.parametrize("placement", ["host", "sidecar"])
def test_dotnet_under_limits(node, newest_runtime, placement):
    app = limited(node.app(newest_runtime, "", name="Gauges"), 300 * MB).start()
    command(app.popen, "keep 40", "spin 1")
    app.control("update", "--cpu-quota=5000", "--cpu-period=100000")
    rows = parse(look(node, app, placement, "--passive", "-d", "1.2s").stdout)
    row = rows[-1]
    assert (row["cpu_limit_percent"], row["thread_limit"]) == (5, 300)
    assert row["memory_limit_bytes"] == approx(300 * MB, abs=4096)
    assert row["memory_percent"] == approx(100 * row["memory_bytes"] / (300 * MB), rel=0.001)
    assert 40 * MB < row["memory_bytes"] < 300 * MB
    assert row["throttled_percent"] > 0 and row["cpu_percent"] < 15 and row["oom_kills"] == 0
    assert row["heap_bytes"] == approx(40 * MB, rel=0.1)


def test_counters_from_a_sidecar(node, newest_runtime):
    app = node.app(newest_runtime, "", name="Gauges").start()
    with node.sidecar(
        app, "stats", "--json", "--counters", "Shop", "--timeout=60s"
    ).running() as stats:
        rows = (parse(stats.stdout.readline())[0] for _ in range(60))
        assert any(row["counters"].get("Shop[stock]") == 1234 for row in rows)


@pytest.mark.parametrize("placement", ["host", "sidecar"])
def test_a_jvm(node, default_jdk, placement):
    app = node.java_app(default_jdk, "JavaGauges", options=["-Xmx240m", "-XX:+UseSerialGC"]).start()
    command(app.popen, "keep 40", "old 1")
    (row,) = parse(look(node, app, placement, "-c1").stdout)
    assert row["heap_old_bytes"] == approx(41 * MB, rel=0.05)
    assert (row["heap_limit_bytes"], row["alloc_bytes_per_second"]) == (240 << 20, 0)
    assert row["memory_limit_bytes"] is None or row["memory_limit_bytes"] > 300 * MB


def test_a_process_near_its_limit_is_asked_for_nothing(node, newest_runtime):
    app = node.app(newest_runtime, "", name="Gauges").start()
    app.leave_memory(3 * MB)
    done = run("stats", app.pid, "--json", "-c2", "-i100ms")
    assert "lock contention" in done.stderr and "memory" in done.stderr
    assert parse(done.stdout)[-1]["heap_bytes"] > 0


def test_flight_recordings_tell_of_throttling(node, default_jdk):
    # A quota so small that it binds on a busy machine too.
    app = limited(
        node.java_app(default_jdk, "JavaGauges", options=["-Xmx100m"]), 500 * MB, 0.2
    ).start()
    app.popen.stdin.write("allocate 10000000\n")
    trace = node.output / "a.jfr"
    done = run(
        "collect", "-p", app.pid, "--duration", "2s", "--timeout", "60s", "-o", trace, timeout=120
    )
    limits = info(trace)["limits"]
    assert limits["cpu_quota"] == 0.2 and 0 < limits["throttled_periods"] <= limits["periods"]
    assert all(row["cpu_limit_percent"] == 20 for row in recorded(trace))
    assert "a quota of 0.2 CPU, throttled" in done.stderr
