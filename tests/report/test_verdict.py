"""`report TARGET`: the verb itself. test_incidents.py has what it finds."""

import json
import os
import subprocess
import time

import pytest

import harness
import incidents
import published
from answers import refusal
from lttng import start_mono


def verdict(*args, **options):
    return json.loads(harness.run("report", *args, "--json", **options).stdout)


def test_the_recording_gives_the_same_verdict(newest_runtime, tmp_path):
    trace, page = tmp_path / "lock.nettrace", tmp_path / "lock.html"
    with harness.start(newest_runtime, "Trouble", "lock") as app:
        live = verdict(app.pid, "-d", "1.5s", "-o", trace, "-o", page)
        locks = verdict("-p", app.pid, "locks", "-d", "1s")
    saved = verdict(trace.name, cwd=tmp_path)
    assert live["problems"][0]["method"] == "Trouble.UpdateLedger()"
    assert live["problems"][0]["next"] == f"sideflame report {app.pid} locks"
    assert json.dumps(live).replace(f" {app.pid} ", " PID ") == json.dumps(saved).replace(
        " lock.nettrace ", " PID "
    )
    assert locks["sites"][0]["method"] == "Trouble.UpdateLedger()"
    assert page.read_text().startswith("<!")


def test_a_file_wins_over_a_process_of_that_number(tmp_path):
    (tmp_path / "1").write_text("main;work 7\n")
    assert "work" in harness.run("report", "1", cwd=tmp_path).stdout
    assert "for a live process" in refusal("report", "1", "-d", "1s", cwd=tmp_path, status=2)
    assert "whole number" in refusal("report", "1", "-n", "many", cwd=tmp_path, status=2)


def test_a_process_that_can_afford_nothing_is_judged_by_its_metrics(node, newest_runtime):
    app = node.app(newest_runtime, "idle", name="Calm").start()
    app.leave_memory(3 * incidents.MB)
    found = incidents.from_sidecar(node, app, "-d", "1s", "-o", "/out/full.nettrace")
    assert [problem["kind"] for problem in found["problems"]] == ["memory_near_limit"]
    assert "deadlock" in found["not_checked"]
    assert verdict(node.output / "full.nettrace")["problems"][0]["kind"] == "memory_near_limit"


def test_a_frozen_process_is_called_so(node, newest_runtime):
    app = node.app(newest_runtime, "idle", name="Calm").start()
    app.control("pause")
    command = {"SIDEFLAME_COMMAND": "kubectl sideflame {verb} shop"}
    found = verdict("--container", app.id[:12], "-d", "0.3s", env={**os.environ, **command})
    app.control("resume")
    (problem,) = found["problems"]
    assert (problem["kind"], problem["next"]) == (
        "process_stopped",
        "kubectl sideflame stacks shop",
    )


@pytest.mark.parametrize("engine", ["auto", "eventpipe"])
def test_the_end_of_the_process_is_in_the_recording(newest_runtime, engine, tmp_path):
    trace = tmp_path / "end.nettrace"
    with harness.start(newest_runtime, "Incident", "crash") as app:
        command = [harness.SIDEFLAME, "report", str(app.pid), "--engine", engine, "-o", trace]
        with subprocess.Popen([*command, "-d", "60"], stdout=subprocess.PIPE, text=True) as report:
            while not trace.exists() and report.poll() is None:
                time.sleep(0.05)
            app.stdin.close()
            text = report.communicate(timeout=60)[0]
    assert text.startswith("Problem      Process ended") and "exited with status 3" in text
    assert "exited with status 3" in verdict(trace)["problems"][0]["text"]


def assert_spins(found, method):
    first = found["problems"][0]
    assert first["kind"] == "cpu_saturated" and method in first["method"], found["problems"]


def test_mono(perf_events, room, mono_app):
    app = start_mono(room, mono_app)
    print("split 1000000", file=app.stdin, flush=True)
    assert_spins(verdict(app.pid, "-d", "2s"), "Burn")


@pytest.mark.parametrize("build", [published.aot, published.bare_aot], ids=["events", "bare"])
@pytest.mark.thorough
def test_native_aot(perf_events, newest_runtime, build):
    with published.running(build(newest_runtime.version), "split") as app:
        assert_spins(verdict(app.pid, "-d", "2s"), "")


def test_compilations_of_a_live_process(newest_runtime):
    with harness.start(newest_runtime, "Trouble", "varied") as app:
        found = verdict(app.pid, "jit", "-d", "0.5s", "--number", 1000)
    assert any("Made" in row["method"] for row in found["methods"])
