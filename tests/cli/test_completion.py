"""What the program offers to a shell, and its manual pages as `man` shows them."""

import re
import shutil
import subprocess

import pytest

from harness import run, start


def offered(*words):
    kind, *lines = run("--complete", *words).stdout.splitlines()
    return [line.split("\t")[0] for line in lines] if kind == "words" else kind


VERBS = [verb for verb in offered("") if not verb.startswith("-")]


def test_events_are_offered_once_and_after_a_comma():
    events = offered("profile", "-e", "")
    assert {"cpu", "alloc", "lock"} <= set(events) and len(set(events)) == len(events)
    others = [event for event in events if event not in ("cpu", "lock")]
    assert offered("profile", "-e", "cpu,lock,") == [f"cpu,lock,{event}" for event in others]


def test_reports_follow_a_file_or_a_process():
    for earlier in ["a.nettrace"], ["-p", "1"], ["-n", "Shop"], ["--container", "ab"]:
        assert {"summary", "topN", "gc", "threads"} <= set(offered("report", *earlier, ""))
    assert offered("report", "a.nettrace", "lo") == ["locks"]
    assert offered("report", "a.nettrace", "b") == offered("report", "sh") == "files"


def test_processes_come_first(newest_runtime):
    with start(newest_runtime, "Errand") as app:
        for verb in "report", "profile", "stacks", "heap":
            assert str(app.pid) in offered(verb, ""), verb
    assert offered("convert", "") == offered("diff", "a", "") == "files"


@pytest.mark.parametrize("verb", [verb for verb in VERBS if verb != "list-profiles"])
def test_a_manual_page_shows_options_as_the_help_does(verb):
    if not shutil.which("scdoc"):
        pytest.skip("scdoc is not installed")
    source = run("--manual", verb).stdout
    page = subprocess.run(["scdoc"], input=source, capture_output=True, text=True, check=True)
    text = re.sub(r"\\f[BIR]|\\&", "", page.stdout).replace("\\-", "-").replace("\\(cq", "'")
    options = re.findall(r"^ +((?:-\w, )?-[\w-]+(?: \S+)?)", run(verb, "--help").stdout, re.M)
    assert options and [option for option in options if option not in text] == []
