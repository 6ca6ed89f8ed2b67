"""An exception counts once, at its first throw, in every output; its rethrows are given apart."""

import json

import pytest

from harness import run, start
from live import info, tell, top
from test_kinds import need, recording, report, tops

EACH = 50
FIRST_THROWS = {
    ("Rethrow.Fail()", "Awaited"): EACH,
    ("Rethrow.Pass()", "Passed"): EACH,
    ("Rethrow.Dispatch()", "Dispatched"): EACH,
    ("Rethrow.Receive()", "Stored"): EACH,
}


@pytest.fixture(scope="module", params=["perf", "eventpipe"])
def trace(request, runtime, tmp_path_factory):
    need(request, request.param)
    trace = tmp_path_factory.mktemp("rethrows") / "a.nettrace"
    with (
        start(runtime, "Rethrow") as app,
        recording(app, trace, "exception,cpu", "--engine", request.param, "-i", "1ms"),
    ):
        tell(app, "go", "done")
    return trace


def test_an_exception_counts_once_at_its_first_throw(trace):
    assert tops(trace, "exception") == FIRST_THROWS
    assert top(trace, "-e", "exception")["total"] == 4 * EACH
    assert report(trace, "exceptions")["exceptions"] == info(trace)["exceptions"] == 4 * EACH
    timeline = json.loads(run("convert", trace, "--format", "chromium", "-o", "-").stdout)
    # A timeline leaves out marks that would be drawn on top of one another.
    assert 0 < sum(event.get("cat") == "exception" for event in timeline["traceEvents"]) <= 4 * EACH


def test_rethrows_are_the_rest_of_the_events_that_trace_event_finds(runtime, trace, trace_event):
    # Three awaits, two awaits and a dispatch. From .NET 9 on, `throw;` writes no event.
    rethrows = EACH * (6 + (runtime.major < 9))
    assert report(trace, "exceptions")["rethrows"] == info(trace)["rethrows"] == rethrows
    (theirs,) = trace_event([trace.read_bytes()])
    assert len(theirs["exceptions"]) == 4 * EACH + rethrows
    assert top(trace, "-e", "exception", "--raw")["total"] == 4 * EACH + rethrows
