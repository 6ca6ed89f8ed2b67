"""Attach and be killed, again and again, while the target has little to spare."""

import contextlib
import os
import random
import signal
import subprocess
from pathlib import Path

import pytest

from containers import tmpfs
from guests import assert_unharmed, is_sampled, lines_of
from harness import assert_no_sanitizer_report
from live import PATIENCE, children_of, is_running, spawn, wait_until

MIB = 2**20
DISK = 128 * MIB
JOBS = {
    "perf-dotnet": ("--engine", "perf", "-e", "cpu,exception"),
    "agent-dotnet": ("--engine", "agent"),
    "eventpipe-dotnet": ("--engine", "eventpipe", "-e", "cpu,alloc"),
    "auto-dotnet": ("-e", "wall"),
    "perf-jvm": ("--engine", "perf"),
    "agent-jvm": ("--engine", "agent"),
    "jfr-jvm": ("--engine", "jfr", "-e", "alloc"),
    "auto-jvm": ("-e", "cpu,lock"),
}
# A runtime pays most the first time, so each run of cycles has a new process.
CYCLES, RUNS = 25, 5


def start_guest(request, node, kind):
    tmp = [tmpfs("/tmp", f"size={DISK}")]
    if kind == "dotnet":
        runtime = request.getfixturevalue("newest_runtime")
        env = ["DOTNET_GCgen0size=100000", "DOTNET_TieredCompilation=0"]
        return node.app(runtime, "work", name="Guest", tmp=tmp, env=env).start()
    options = ["-Xms48m", "-Xmx48m", "-XX:+AlwaysPreTouch", "-XX:+UseSerialGC"]
    jdk = request.getfixturevalue("default_jdk")
    return node.java_app(jdk, "Guest", "split", options=options, tmp=tmp).start()


def leave_disk(app, room):
    filler = app.path("/tmp/filler")
    filler.unlink(missing_ok=True)
    system = os.statvfs(filler.parent)
    if (size := system.f_bavail * system.f_frsize - room) > 0:
        with filler.open("wb") as file:
            os.posix_fallocate(file.fileno(), 0, size)


def squeeze(app, chance):
    """Usually one of the three is tight, so that the others' checks are reached too."""
    tight = chance.choice(["memory", "descriptors", "disk", "all", "none"])
    is_tight = {name: tight in (name, "all") for name in ("memory", "descriptors", "disk")}
    app.leave_memory((chance.choice([6, 10, 14, 20, 30, 60]) if is_tight["memory"] else 300) * MIB)
    app.leave_descriptors(chance.choice([0, 1, 2, 4, 8, 12]) if is_tight["descriptors"] else 500)
    leave_disk(app, chance.choice([0, 4096, MIB, 20 * MIB]) if is_tight["disk"] else DISK)


def clients_of(app):
    """A connection belongs to its client's network namespace, so ours are not in the app's list."""
    own = {f"socket:[{line.split()[6]}]" for line in lines_of(app.pid, "net/unix")}
    links = set()
    for entry in Path(f"/proc/{app.pid}/fd").iterdir():
        with contextlib.suppress(OSError):
            links.add(os.readlink(entry))
    return {link for link in links if link.startswith("socket:")} - own


def attach_and_die(app, job, trace, chance):
    """Returns whether it had begun to record."""
    trace.unlink(missing_ok=True)
    with spawn("profile", app.pid, *job, "-d", 0, "-o", trace) as recorder:
        if chance.random() < 0.5:
            wait_until(lambda: trace.exists() or recorder.poll() is not None, "it has decided")
        with contextlib.suppress(subprocess.TimeoutExpired):
            recorder.wait(chance.random() ** 2 / 4)
        helpers = children_of(recorder.pid) if recorder.poll() is None else []
        recorder.send_signal(chance.choice([signal.SIGKILL] * 3 + [signal.SIGTERM]))
        errors = recorder.communicate(timeout=PATIENCE)[1]
        assert_no_sanitizer_report(errors)
        assert recorder.returncode in (0, 1, -signal.SIGKILL, -signal.SIGTERM), errors
    wait_until(lambda: not any(map(is_running, helpers)), "its helpers have ended")
    return trace.exists()


def soak(request, node, scene, seed, cycles):
    engine, kind = scene.split("-")
    if engine == "perf":
        request.getfixturevalue("perf_events")
    app = start_guest(request, node, kind)
    trace = node.output / ("a.jfr" if engine == "jfr" else "a.nettrace")
    chance, recorded = random.Random(f"{scene} {seed}"), 0
    for _ in range(cycles):
        squeeze(app, chance)
        recorded += attach_and_die(app, JOBS[scene], trace, chance)
        assert app.popen.poll() is None
        wait_until(lambda: not clients_of(app) and not is_sampled(app.pid), "it pays no more")
        assert_unharmed(app.popen)

    app.leave_memory(300 * MIB)
    app.leave_descriptors(500)
    leave_disk(app, DISK)
    if kind == "jvm":
        jcmd = [request.getfixturevalue("default_jdk").tool("jcmd"), str(app.pid), "JFR.check"]
        wait_until(
            lambda: b"(running)" not in subprocess.check_output(jcmd, timeout=PATIENCE), "JFR ends"
        )
    with spawn("profile", app.pid, *JOBS[scene], "-d", 0, "-o", trace.with_stem("b")) as recorder:
        wait_until(lambda: trace.with_stem("b").exists(), "it can still be recorded")
        recorder.terminate()
        recorder.communicate(timeout=PATIENCE)
    app.popen.stdin.close()
    assert app.popen.wait(PATIENCE) == 0
    return recorded


@pytest.mark.parametrize("scene", ["eventpipe-dotnet", "agent-jvm"])
def test_a_few_cycles(request, node, scene):
    soak(request, node, scene, "few", 8)


@pytest.mark.thorough
@pytest.mark.parametrize("seed", range(RUNS))
@pytest.mark.parametrize("scene", JOBS)
def test_a_thousand_cycles(request, node, scene, seed):
    assert soak(request, node, scene, seed, CYCLES), "no cycle got as far as recording"
