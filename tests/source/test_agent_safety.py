"""The agent in processes that have little to spare: a seccomp filter, a full stack, low limits."""

import contextlib
import os
import resource
import subprocess
import tempfile
from pathlib import Path

import pytest

import jvm
from guests import AGENT, assert_unharmed, copies_in, only_x86, record, refusal, status_of
from harness import ROOT, SIDEFLAME, run, start
from live import children_of, spawn, stacks

pytestmark = only_x86

ACTIONS = {"kill": "80000000", "trap": "30000", "refuse": "50001"}
CALLS = {"timer_create": 222, "fchmod": 91, "ppoll": 271, "getsockopt": 55, "chown": 92}
UNUSED_CALL = 163  # acct


@pytest.fixture(scope="module")
def hardships(tmp_path_factory):
    library = tmp_path_factory.mktemp("hardships") / "hardships.so"
    options = "-D_GNU_SOURCE", "-shared", "-fPIC", "-Wl,-z,now", "-o", library
    subprocess.run(["cc", *options, ROOT / "tests/workloads/Host/hardships.c"], check=True)
    return str(library)


@pytest.fixture
def guest(request, hardships):
    def begin(kind, **env):
        env["LD_PRELOAD"] = hardships
        if kind == "dotnet":
            return start(request.getfixturevalue("newest_runtime"), "Guest", "work", env=env)
        jdk = request.getfixturevalue("default_jdk")
        return jvm.start(jdk, "Guest", "split", options=["-XX:+UseSerialGC", "-Xmx64m"], env=env)

    return begin


@pytest.mark.parametrize(
    ("kind", "action", "call"),
    [
        ("jvm", "kill", "timer_create"),
        ("jvm", "trap", "fchmod"),
        ("dotnet", "kill", "getsockopt"),
        ("dotnet", "refuse", "ppoll"),
    ],
)
def test_a_forbidden_call_is_named(guest, kind, action, call, tmp_path):
    with guest(kind, FILTER=f"{ACTIONS[action]} {CALLS[call]}") as app:
        done = run("profile", app.pid, *AGENT, "-d", 1, "-o", tmp_path / "a.html", check=False)
        assert done.returncode == 1 and f"forbids {call}" in done.stderr
        assert_unharmed(app)
        assert not children_of(app.pid)


@pytest.mark.parametrize("call", ["getsockopt", "chown"])
def test_a_jvm_that_attaching_would_kill_is_left_alone(guest, call, tmp_path):
    if os.geteuid() or status_of("self", "Seccomp:") != "0":
        pytest.skip("reading a seccomp filter takes root with no filter")
    with guest("jvm", FILTER=f"{ACTIONS['kill']} {CALLS[call]}") as app:
        assert f"forbids {call}" in refusal(app.pid, "seccomp", tmp_path)
        run("profile", app.pid, "-e", "alloc", "-d", 1, "-o", tmp_path / "a.html", check=False)
        run("watch", app.pid, "-d", 1, "--dir", tmp_path / "watch", "--listen", "off", check=False)
        assert_unharmed(app)


def test_a_jvm_whose_own_filter_cannot_be_read_is_left_alone(guest, tmp_path):
    if os.geteuid() or "Seccomp_filters" not in Path("/proc/self/status").read_text():
        pytest.skip("this takes root, and a kernel that counts filters")
    if os.stat("/proc/self/ns/pid").st_ino != 0xEFFFFFFC and status_of("self", "Seccomp:") == "0":
        pytest.skip("in a container, one filter is taken to be the container's")
    command = "setpriv", "--bounding-set=-sys_admin", SIDEFLAME, "profile", *AGENT, "-d", "1"
    with guest("jvm", FILTER=f"{ACTIONS['kill']} {CALLS['chown']}") as app:
        done = subprocess.run([*command, str(app.pid)], capture_output=True, cwd=tmp_path)
        assert done.returncode == 1 and b"may not read" in done.stderr
        assert_unharmed(app)


def test_it_works_under_a_filter_that_kills_for_other_calls(guest, tmp_path):
    with guest("jvm", FILTER=f"{ACTIONS['kill']} {UNUSED_CALL}") as app:
        record(app.pid, tmp_path / "a.nettrace")
        assert_unharmed(app)


@pytest.mark.parametrize(("kind", "size"), [("jvm", 32768), ("dotnet", 1 << 20)])
def test_a_nearly_full_stack_gets_no_signal_and_its_time_counts(guest, kind, size, tmp_path):
    trace = tmp_path / "a.nettrace"
    with guest(kind, STACK=f"{size} 600") as app:
        record(app.pid, trace, samples=100)
        assert_unharmed(app)
    assert any("cramped" in stack[0] for stack in stacks(trace, "-t"))


@pytest.mark.parametrize("kind", ["jvm", "dotnet"])
def test_first_loads_at_once_leave_one_agent(guest, kind, tmp_path):
    with guest(kind) as app, contextlib.ExitStack() as stack:
        line = "profile", app.pid, *AGENT, "-d", "200ms", "-o"
        recorders = [stack.enter_context(spawn(*line, tmp_path / f"{i}.html")) for i in range(3)]
        assert 0 in [recorder.wait() for recorder in recorders]
        assert len(copies_in(app.pid) - {"/memfd:sideflame-ring"}) == 1


def test_a_long_tmpdir(guest, tmp_path):
    with tempfile.TemporaryDirectory(dir="/tmp") as parent:
        folder = Path(f"{parent}/".ljust(80, "x"))
        folder.mkdir()
        with guest("dotnet", TMPDIR=str(folder)) as app:
            assert "agent: works" in run("doctor", app.pid, *AGENT).stdout
            record(app.pid, tmp_path / "a.nettrace")


def test_it_is_not_loaded_without_descriptors_to_spare(guest, tmp_path):
    with guest("dotnet") as app:
        limit = len(os.listdir(f"/proc/{app.pid}/fd")) + 2
        resource.prlimit(app.pid, resource.RLIMIT_NOFILE, (limit, limit))
        refusal(app.pid, "low-descriptors", tmp_path)
        assert not copies_in(app.pid)
