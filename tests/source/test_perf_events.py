"""Page faults, context switches and the processor's counters, against the kernel's own counts."""

import json
import subprocess
from pathlib import Path

import pytest

from harness import ROOT, run
from live import shares, top
from sampling import native, sample

pytestmark = pytest.mark.usefixtures("perf_events")


@pytest.fixture(scope="module")
def counted(public_folder):
    program = public_folder / "counted"
    source = ROOT / "tests/workloads/native/counted.c"
    subprocess.run(["gcc", "-O1", source, "-o", program], check=True)
    return program


def assert_three_to_one(trace):
    found = shares(trace)
    assert (found["often"], found["seldom"]) == pytest.approx((75, 25), abs=5)


def record(trace, event, *command):
    """The number of events, as the command has it from getrusage()."""
    done = run("profile", "-e", event, "-o", trace, "--", *command)
    return int(done.stdout.splitlines()[0])


def test_page_faults(counted, tmp_path):
    trace = tmp_path / "a.nettrace"
    truth = record(trace, "page-faults", counted, "faults", 15, 10000)
    found = top(trace)
    assert (found["event"], found["unit"]) == ("page-faults", "count")
    assert found["total"] == pytest.approx(truth, rel=0.05)
    assert found["estimate"]
    assert_three_to_one(trace)
    threads = json.loads(run("report", trace, "threads", "--json").stdout)["threads"]
    assert [(t["other"], t["cpu_ns"]) for t in threads] == [(found["total"], None)]
    refused = run("report", trace, "topN", "-e", "cpu", check=False)
    assert "recorded with -e page-faults" in refused.stderr


def test_context_switches(counted, tmp_path, kernel_events):
    trace = tmp_path / "a.nettrace"
    # On a busy machine the kernel lets one sample stand for hundreds of events.
    truth = record(trace, "cs", counted, "switches", 6, 600)
    assert top(trace)["event"] == "context-switches"
    assert top(trace)["total"] == pytest.approx(truth, rel=0.05)
    assert_three_to_one(trace)


def test_a_running_process(counted, tmp_path):
    trace = tmp_path / "a.nettrace"
    with native("sh", "-c", f"echo ready; exec {counted} faults 100000 10000") as process:
        sample(process.pid, trace, 1500, "-e", "faults")
    assert_three_to_one(trace)


def test_cycles_are_sampled_or_refused_with_the_cause(counted, tmp_path):
    trace = tmp_path / "a.nettrace"
    command = counted, "faults", 15, 10000
    done = run("profile", "-e", "cycles", "-o", trace, "--", *command, check=False)
    if done.returncode:
        assert "this machine cannot sample cycles" in done.stderr and not trace.exists()
        assert not Path("/sys/bus/event_source/devices/cpu/events/cpu-cycles").exists()
    else:
        assert top(trace)["event"] == "cycles"
        assert_three_to_one(trace)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-e", "cpu,page-faults"], "together with other events"),
        (["-e", "page-faults", "--engine", "eventpipe"], "cannot profile -e page-faults"),
        (["-e", "retained"], "unknown event"),
    ],
)
def test_what_cannot_be_recorded_is_refused(options, message, tmp_path):
    done = run("profile", *options, "-o", tmp_path / "a.html", "--", "true", check=False)
    assert done.returncode == 2 and message in done.stderr


def test_managed_frames_have_their_names(node, runtime, kernel_events):
    app, trace = node.app(runtime, "waits", name="Shapes").start(), node.output / "a.nettrace"
    sample(app.pid, trace, 30, "-e", "cs")
    assert top(trace)["event"] == "context-switches"
    assert any(name.startswith("Shapes.Waits.") for name in shares(trace))
