"""What sampling saves on: wake-ups, and waiting for a runtime that has nothing more to say."""

import re
import time
from pathlib import Path

import pytest

from harness import run, start
from live import open_sockets, shares, spawn, wait_for_samples, wait_until
from sampling import PERF

pytestmark = pytest.mark.usefixtures("perf_events")


def eventpipe_threads(pid):
    """One serves the diagnostics socket, and one more streams each session."""
    names = []
    for thread in Path(f"/proc/{pid}/task").iterdir():
        try:
            names.append((thread / "comm").read_text().strip())
        except OSError:  # It has just ended.
            continue
    return names.count(".NET EventPipe")


def wakings(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(r"^voluntary_ctxt_switches:\s*(\d+)", status, re.MULTILINE)[1])


def test_a_quiet_runtime_is_left_with_no_session(runtime, tmp_path):
    trace = tmp_path / "a.nettrace"
    with start(runtime, "Shapes", "loops") as app:
        before, threads = open_sockets(app.pid), eventpipe_threads(app.pid)
        for _ in range(2):
            run("profile", app.pid, *PERF, "-i", "997hz", "-d", "1.5s", "-o", trace)
            assert any("Shapes.Loops.Spin" in name for name in shares(trace))
            wait_until(lambda: open_sockets(app.pid) == before, "the session to end")
            wait_until(lambda: eventpipe_threads(app.pid) == threads, "its thread to end")
        assert app.poll() is None


@pytest.mark.parametrize("engine", ["perf", "agent"])
def test_a_steady_process_wakes_us_seldom(newest_runtime, engine, tmp_path):
    trace = tmp_path / "a.nettrace"
    with (
        start(newest_runtime, "Shapes", "loops") as app,
        spawn("profile", app.pid, "--engine", engine, "-d", "2m", "-o", trace) as recorder,
    ):
        wait_for_samples(trace, 60)
        before, began = wakings(recorder.pid), time.monotonic()
        time.sleep(3)
        # A busy machine can only make them fewer.
        assert (wakings(recorder.pid) - before) / (time.monotonic() - began) < 9
        recorder.terminate()
        recorder.finish()
