"""Events that a runtime sends only if they were on when it started."""

import re

from harness import run, start
from live import spawn

SAMPLED = "--clrevents", "gcsampledobjectallocationhigh"


def first_event(*args):
    with spawn("events", *args) as follower:
        return follower.stdout.readline()


def test_the_reason_is_told_and_the_other_event_comes(runtime):
    with start(runtime, "Aot", "alloc") as app:
        done = run("events", app.pid, "-d", "1s", *SAMPLED)
        assert "GCSampledObjectAllocation" not in done.stdout
        assert "only if they were on when it started" in done.stderr
        event, options = re.search(r"(\w+) \((--clrevents.*?)\)", done.stderr).groups()
        assert event in first_event(app.pid, *options.split(), "-e", f"{event}*")


def test_it_is_told_to_one_who_only_names_the_event(newest_runtime):
    with start(newest_runtime, "Aot", "alloc") as app:
        said = run("events", app.pid, "-d", "200ms", "-e", "GCSampledObjectAllocationLow").stderr
    assert "when the runtime started. GCAllocationTick" in said


def test_a_launched_command_has_them(newest_runtime):
    command = newest_runtime.dotnet, newest_runtime.app("Lab"), "brief", 0
    done = run("events", *SAMPLED, "--", *command)
    assert "GCSampledObjectAllocationHigh" in done.stdout
    assert "only if" not in done.stderr
