"""Recordings that earlier releases made must open, whole, in every later one."""

from pathlib import Path

import pytest

from live import info, shares, stacks, top

STORED = Path(__file__).parent / "stored"


def test_an_eventpipe_recording_of_0_1_0():
    """Lab's 70/20/10 split as pid 1 of a container with half a CPU and 300 MiB."""
    trace = STORED / "eventpipe-0.1.0.nettrace.zst"
    facts = info(trace)
    assert (facts["recorder"], facts["engine"]) == ("sideflame 0.1.0", "eventpipe")
    assert (facts["truncated"], facts["lost_events"], facts["runtime"]) == (
        False,
        0,
        ".NET 10.0.12",
    )
    assert (facts["limits"]["cpu_quota"], facts["limits"]["memory_limit"]) == (0.5, 300 << 20)
    assert "real CPU time" in top(trace)["estimate"]
    for method, share in ("Seventy", 70), ("Twenty", 20), ("Ten", 10):
        assert shares(trace)[f"Lab.Split.{method}()"] == pytest.approx(share, abs=5)
    assert (
        sum("(sleeper-" in root for root in {s[0] for s in stacks(trace, "-e", "wall", "-t")}) == 20
    )


def test_a_perf_recording_of_0_1_0():
    """Shapes' calls into the kernel as pid 1 of a container, for two seconds with its waits."""
    trace = STORED / "perf-0.1.0.nettrace.zst"
    facts = info(trace)
    assert (facts["recorder"], facts["engine"], facts["pid"]) == ("sideflame 0.1.0", "perf", 1)
    assert (facts["truncated"], facts["lost_events"]) == (False, 0)
    assert top(trace)["total"] == pytest.approx(facts["process_cpu_ns"], rel=0.02)
    for name in "Shapes.Kernel.Fill(nint)", "getrandom", "__x64_sys_getrandom":
        assert shares(trace)[name] > 98
    assert shares(trace, "--raw")["Shapes!Shapes.Kernel.Fill(int)"] > 98
    wall = top(trace, "-e", "wall")["total"]
    assert wall == pytest.approx(facts["threads"] * facts["duration_ns"], rel=0.15)
