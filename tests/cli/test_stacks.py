"""stacks, on real processes that hang in known places."""

import json
import re
import signal
import subprocess

import pytest

import jvm
from harness import run, start
from live import tell, wait_until

POOL = {f"pool-{i}" for i in range(8)}


def look(app, *options):
    return json.loads(run("stacks", app.pid, "--json", *options).stdout)


def names(group):
    return [frame["name"] for frame in group["frames"]]


def group_in(found, method):
    (group,) = (g for g in found["groups"] if any(n.startswith(method) for n in names(g)))
    return group


def threads_in(found, method):
    return {thread["name"] for thread in group_in(found, method)["threads"]}


def settled(app, method, *options):
    """On a busy machine the pool's threads take a while to reach their wait."""

    def has_one_pool():
        found = look(app, *options)
        pools = [g for g in found["groups"] if any(n.startswith(method) for n in names(g))]
        return [len(group["threads"]) for group in pools] == [len(POOL)] and found

    return wait_until(has_one_pool, "the pool waits in one place")


@pytest.fixture(scope="module")
def hung(newest_runtime):
    with start(newest_runtime, "Hang") as app:
        yield app


@pytest.mark.sanitized
def test_a_dotnet_deadlock_is_seen_and_no_sleep_is_disturbed(runtime):
    with start(runtime, "Hang") as app:
        found = settled(app, "Hang.AwaitJob")
        for method in "Hang.LeftThenRight", "Hang.RightThenLeft":
            assert group_in(found, method)["state"] == "sleeping"
        if runtime.major > 3:  # which does not tell the kernel its threads' names
            assert threads_in(found, "Hang.AwaitJob") == POOL
            assert threads_in(found, "Hang.RightThenLeft") == {"right"}
        assert names(group_in(found, "Hang.Descend")).count("Hang.Descend(int)") == 4001
        tell(app, "rest", "0")


def test_text_folds_what_repeats_and_keeps_names_as_text(hung):
    settled(hung, "Hang.AwaitJob")
    text = run("stacks", hung.pid).stdout
    assert re.search(r"\n8 threads sleeping.*\(pool-0\).*\(pool-7\)", text)
    assert "    Hang.Descend(int)\n    ... the last 1 frame 4,000 more times\n" in text
    assert "[.NET runtime]" in text and "libcoreclr.so+" not in text
    assert not re.search("[\x1b\x07]", text)


@pytest.mark.parametrize("engine", ["perf", "agent", "eventpipe"])
def test_a_running_thread_is_seen_beside_the_sleepers(request, hung, engine):
    if engine == "perf":
        request.getfixturevalue("perf_events")
    tell(hung, "first", "0")
    try:
        found = look(hung, "--engine", engine, "-d", "1s")
    finally:
        tell(hung, "rest", "0")
    assert found["engine"] == engine
    assert group_in(found, "Hang.Work")["state"] == "running"
    assert threads_in(found, "Hang.LeftThenRight") == {"left"}


def test_filters_choose_threads(hung):
    settled(hung, "Hang.AwaitJob")
    assert look(hung, "--thread", "pool-*", "-I", "AwaitJob")["thread_count"] == 8
    done = run("stacks", hung.pid, "-I", "Nothing", check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert "leaves none of its" in done.stderr


def java_frames_by_thread(dump):
    """Of the text that jstack prints."""
    return {
        name: re.findall(r"^\tat (Hang\.[a-zA-Z]+)\(Hang.java:(\d+)\)", body, re.M)
        for name, body in re.findall(r'^"([\w-]+)" .*\n((?:.+\n)*)', dump, re.M)
    }


def test_a_java_deadlock_is_named_as_jstack_has_it(jdk):
    with jvm.start(jdk, "Hang") as app:
        found = settled(app, "Hang.awaitJob")
        command = [jdk.tool("jstack"), str(app.pid)]
        dump = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert found["engine"] == "jcmd"
    for thread, other, method in (
        ("left", "right", "leftThenRight"),
        ("right", "left", "rightThenLeft"),
    ):
        group = group_in(found, f"Hang.{method}")
        assert names(group)[0] == f"[BLOCKED on java.lang.Object, held by {other}: deadlock]"
        ours = [(frame["name"], str(frame["line"])) for frame in group["frames"][1:3]]
        assert ours == java_frames_by_thread(dump)[thread]
    assert threads_in(found, "Hang.work") == {'w\ufffd]0;x\ufffd\ufffd[2J界 "quoted" line'}


def test_a_stopped_jvm_is_read_and_stays_stopped(jdk):
    with jvm.start(jdk, "Hang") as app:
        app.send_signal(signal.SIGSTOP)
        for _ in range(2):
            found = settled(app, "Hang.awaitJob")
            assert found["engine"] == "proc"
            assert group_in(found, "Hang.leftThenRight")["state"] == "stopped"
        app.send_signal(signal.SIGCONT)
        tell(app, "rest", "0")
