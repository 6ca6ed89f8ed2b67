"""The types that a NativeAOT program allocates, which its events give only as addresses."""

import pytest

from harness import run
from live import stacks
from published import aot, running


@pytest.mark.parametrize(("engine", "events"), [("eventpipe", "alloc")])
def test_allocations_have_their_types(request, runtime, tmp_path, engine, events):
    if int(runtime.version.split(".")[0]) < 8:
        pytest.skip("NativeAOT is supported from .NET 8 on")
    if engine == "perf":
        request.getfixturevalue("perf_events")
    trace = tmp_path / "a.nettrace"
    with running(aot(runtime.version), "alloc") as app:
        run("profile", app.pid, "--engine", engine, "-e", events, "-d", 1, "-o", trace)
    types = {stack[-1] for stack in stacks(trace, "-e", "alloc")}
    assert types >= {"byte[]", "Shop.Till.Shapes", "Shop.Till.Box<int>", "Shop.Till.Box<string>[]"}
    assert "[unknown type]" not in types
