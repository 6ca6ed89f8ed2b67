"""Processes that have the agent as a guest, and what it may leave behind in them."""

import contextlib
import os
import shutil
import subprocess
import zlib
from pathlib import Path

import pytest

from harness import ROOT, SIDEFLAME, run
from live import spawn, wait_for_samples, wait_until

AGENT = "--engine", "agent"
FAST = "-i", "4ms"
IMAGE = SIDEFLAME.parent / "agent" / "agent.so"
PATH_MARK = b"@the path of the agent's socket@"

only_x86 = pytest.mark.skipif(os.uname().machine != "x86_64", reason="these tests are for x86-64")


def ask(app, line=""):
    """The rounds of work that a workload has done, and the faults that it has seen."""
    app.stdin.write(line + "\n")
    app.stdin.flush()
    return tuple(map(int, app.stdout.readline().split()))


def assert_unharmed(app):
    rounds, _ = ask(app)
    wait_until(lambda: ask(app)[0] > rounds, "it has done more work")
    assert ask(app)[1] == 0


@contextlib.contextmanager
def native_host(compiler, folder):
    """workloads/Host with the agent in it, patched and named as sideflame would have it."""
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    source = ROOT / "tests/workloads/Host/host.c"
    options = ["-D_GNU_SOURCE", "-O1", "-pthread", "-o", folder / "host"]
    subprocess.run([compiler, *options, source, "-ldl"], check=True)
    image = IMAGE.read_bytes()
    name = f"sideflame-{zlib.crc32(image):08x}-0"
    path = f"./.{name}".encode().ljust(len(PATH_MARK), b"\0")
    (folder / "image").write_bytes(image.replace(PATH_MARK, path))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [folder / "host", "image", name]
    with subprocess.Popen(command, cwd=folder, env={"TMPDIR": "."}, **pipes) as app:
        try:
            assert app.stdout.readline() == "ready\n"
            app.socket = folder / f".{name}"
            yield app
        finally:
            app.kill()


@contextlib.contextmanager
def profiling(pid, trace, *options, samples=20):
    """A recorder that has taken so many samples, and goes on."""
    with spawn("profile", pid, *AGENT, *FAST, "-d", 0, "-o", trace, *options) as recorder:
        wait_for_samples(trace, samples)
        yield recorder


def record(pid, trace, *options, samples=20):
    """Returns what it said."""
    with profiling(pid, trace, *options, samples=samples) as recorder:
        recorder.terminate()
        return recorder.finish()


def refusal(pid, cause, folder):
    """doctor names the cause, and a failing profile prints the same. Returns that."""
    found = run("doctor", pid, *AGENT, check=False)
    assert found.returncode == 1 and f"agent: will not work ({cause})" in found.stdout
    done = run("profile", pid, *AGENT, "-o", folder / "refused.html", check=False)
    assert done.returncode == 1 and found.stdout.splitlines()[-1] in done.stderr
    return done.stderr


def lines_of(pid, name):
    return Path(f"/proc/{pid}/{name}").read_text().splitlines()


def status_of(pid, key):
    return next(line.split()[1] for line in lines_of(pid, "status") if line.startswith(key))


def copies_in(pid):
    """The names of the agent's copies, and of its ring."""
    return {line.split()[5] for line in lines_of(pid, "maps") if "/memfd:sideflame" in line}


def is_sampled(pid):
    has_timers = Path(f"/proc/{pid}/timers").exists() and lines_of(pid, "timers")
    has_handler = int(status_of(pid, "SigCgt"), 16) >> 22 & 1
    return bool(has_timers or has_handler or "/memfd:sideflame-ring" in copies_in(pid))
