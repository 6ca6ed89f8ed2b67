"""Whose time is sampled: threads that last a millisecond, our own, and those on any processor."""

import os
import subprocess

import pytest

from harness import SIDEFLAME, run, start
from live import info, shares, stacks, top
from sampling import PERF, native, sample

pytestmark = pytest.mark.usefixtures("perf_events")

MISSED = "[not sampled]"


def total_ns(trace):
    return top(trace)["total"]


def assert_halves(trace):
    """The workload runs one loop in a thread of its own, and the same in its first thread."""
    found = shares(trace)
    assert 100 * found["brief"] / (found["brief"] + found["lasting"]) == pytest.approx(50, abs=5)


def test_with_privilege_they_have_their_share(shapes, kernel_events, tmp_path):
    trace = tmp_path / "a.nettrace"
    with native(shapes, "churn") as app, native(shapes, "split"):
        sample(app.pid, trace, 1200, "-i", "199hz")
    assert_halves(trace)
    assert total_ns(trace) == pytest.approx(info(trace)["process_cpu_ns"], rel=0.2)
    assert "split" not in shares(trace)


@pytest.mark.thorough
def test_so_they_have_in_a_launched_commands_children(shapes, kernel_events, tmp_path):
    trace = tmp_path / "a.nettrace"
    script = f"{shapes} churn 4000; {shapes} odd 300; true"
    with native(shapes, "split"):
        run("profile", "-i", "299hz", "-o", trace, "--", "sh", "-c", script)
    assert_halves(trace)
    assert total_ns(trace) == pytest.approx(4.3e9, rel=0.2)
    assert "odd" in shares(trace) and "split" not in shares(trace)


@pytest.mark.parametrize("mode", ["churn", "split"])
def test_without_privilege_what_is_missed_has_a_frame(shapes, public_folder, unprivileged, mode):
    trace = public_folder / f"{mode}-unprivileged.nettrace"
    command = public_folder / "sideflame", "profile", "-i", "299hz", "-o", trace
    command += "--", shapes, mode, "4000" if mode == "churn" else "1000"
    subprocess.run([*unprivileged, *command], check=True, capture_output=True)
    if mode == "split":
        assert MISSED not in shares(trace)
        return
    assert total_ns(trace) == pytest.approx(4e9, rel=0.2)
    assert shares(trace)["lasting"] == pytest.approx(50, abs=8)
    assert any(MISSED in caveat for caveat in info(trace)["caveats"])


def test_under_the_agent_too(newest_runtime, tmp_path):
    trace = tmp_path / "a.nettrace"
    with start(newest_runtime, "Brief") as app:
        sample(app.pid, trace, 300, "--engine", "agent", "-i", "199hz")
    assert total_ns(trace) == pytest.approx(info(trace)["process_cpu_ns"], rel=0.2)
    assert shares(trace)[MISSED] > 40 and shares(trace)["Brief.Lasting()"] < 55


@pytest.mark.parametrize("engine", ["perf", "agent"])
def test_the_thread_that_streams_our_session_is_left_out(newest_runtime, engine, tmp_path):
    trace = tmp_path / "a.nettrace"
    with start(newest_runtime, "Shapes", "faults") as app:
        options = "--engine", engine, "-e", "cpu,exception", "-i", "999hz", "-d", "2s"
        run("profile", app.pid, *options, "-o", trace)
    threads = {stack[0] for stack in stacks(trace, "-e", "cpu", "-t")}
    assert threads and not any("EventPipe" in thread for thread in threads)


def test_a_virtual_list_of_processors_is_not_believed(shapes, tmp_path):
    processor = max(os.sched_getaffinity(0))
    if not processor or subprocess.run(["unshare", "--mount", "true"], check=False).returncode:
        pytest.skip("it takes two processors and a mount namespace")
    trace, online = tmp_path / "a.nettrace", tmp_path / "online"
    online.write_text("0\n")
    script = f'mount --bind {online} /sys/devices/system/cpu/online && exec "$@"'
    command = SIDEFLAME, "profile", *PERF, "-o", trace
    command += "--", "taskset", "-c", str(processor), shapes, "split", "1000"
    subprocess.run(["unshare", "--mount", "sh", "-c", script, "sh", *command], check=True)
    assert shares(trace)["split"] * total_ns(trace) / 100 == pytest.approx(1e9, rel=0.3)
