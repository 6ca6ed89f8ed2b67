"""`report TARGET`: the verb itself. test_incidents.py has what it finds."""

import json

import harness
from answers import refusal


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
