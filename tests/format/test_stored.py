"""Recordings that earlier releases made must open, whole, in every later one."""

import json
from pathlib import Path

import pytest

from live import info, shares, stacks, top

STORED = Path(__file__).parents[1] / "stored"
AS_FIRST_READ = json.loads((STORED / "as-first-read.json").read_text())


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


@pytest.mark.parametrize("name", AS_FIRST_READ)
def test_every_weight_is_what_the_recordings_own_release_read(name):
    for event, expected in AS_FIRST_READ[name].items():
        methods = top(STORED / name, "-e", event, "--raw", "--inclusive")["methods"]
        assert {m["name"]: f"{m['exclusive']} {m['inclusive']}" for m in methods} == expected
