"""The types that a NativeAOT program allocates, which its events give only as addresses."""

import pytest

from harness import run
from live import stacks
from published import aot, running


@pytest.mark.parametrize(("engine", "events"), [("eventpipe", "alloc"), ("perf", "cpu,alloc")])
def test_allocations_have_their_types(request, newest_runtime, tmp_path, engine, events):
    if int(newest_runtime.version.split(".")[0]) < 10:
        pytest.skip("AllocationSampled is from .NET 10 on")
    if engine == "perf":
        request.getfixturevalue("perf_events")
    trace = tmp_path / "a.nettrace"
    with running(aot(newest_runtime.version), "alloc") as app:
        run("profile", app.pid, "--engine", engine, "-e", events, "-d", 1, "-o", trace)
    types = {stack[-1] for stack in stacks(trace, "-e", "alloc")}
    assert types >= {
        "byte[]",
        "System.Version",
        "System.Collections.Generic.List<int>",
        "Shop.Till.Box<string>[]",
    }
    assert "[unknown type]" not in types
