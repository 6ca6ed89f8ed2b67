"""LTTng and Mono from a sidecar container."""

import signal
import subprocess
import zipfile
from pathlib import Path

import pytest

from containers import APP_UID, DOCKER_CAPABILITIES, Container, bind, tmpfs
from live import Recorder, tell
from lttng import (
    WORK,
    assert_work,
    await_line,
    finding,
    read_events,
    require,
    variables,
    with_module,
    with_ust0,
)
from test_mono_profiles import assert_burning_splits

SYSTEM = [bind(path, path) for path in ("/usr", "/lib", "/lib64", "/bin") if Path(path).exists()]
RUNDIR = "/var/run/lttng"


def mono_mounts(node, mono_app):
    return [*SYSTEM, bind("/etc/mono", "/etc/mono"), bind(node.reachable(mono_app), "/app")]


def mono_container(node, mono_app, *mounts):
    mounts = [*mono_mounts(node, mono_app), *mounts]
    env = variables(with_module("/app"))
    return Container(node, ["mono", "/app/Tally.exe"], uid=APP_UID, mounts=mounts, env=env).start()


def trace_work(node, app, sidecar):
    command = sidecar.command()
    with Recorder(command, text=True, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE) as recorder:
        try:
            await_line(recorder, "Tracing ")
            tell(app.popen, " ".join(WORK), "done")
        finally:
            recorder.send_signal(signal.SIGINT)
        recorder.finish()
    assert_work(read_events(node.output / "trace"), pid=1)


@pytest.fixture
def shm(node):
    require("lttng", "lttng-sessiond", "babeltrace2")
    return bind(node.shared_folder("shm"), "/dev/shm", "rw")


def test_mono_from_a_root_sidecar(node, mono_app, shm):
    rundir = bind(node.shared_folder("rundir"), RUNDIR, "rw")
    app = mono_container(node, mono_app, rundir, shm)

    def sidecar(*args, mounts):
        options = {"uid": 0, "capabilities": DOCKER_CAPABILITIES, "mounts": [*SYSTEM, *mounts]}
        return node.sidecar(app, *args, **options)

    def cause(*mounts):
        command = sidecar("doctor", "--json", mounts=mounts).command()
        return finding(subprocess.run(command, capture_output=True, check=False).stdout)["cause"]

    assert cause(tmpfs(RUNDIR), shm) == "rundir-not-shared"
    assert cause(rundir, tmpfs("/dev/shm")) == "shm-not-shared"
    assert cause(rundir, shm) is None
    trace_work(node, app, sidecar("collect", "-o", "trace", mounts=[rundir, shm]))


def test_coreclr_from_a_sidecar_without_privilege(node, newest_runtime, ust0, shm):
    shared = [bind(node.shared_folder("home"), "/lttng", "rw"), shm]
    env = variables({**with_ust0("/ust0"), "DOTNET_EnableEventLog": 1, "LTTNG_HOME": "/lttng"})
    app = node.app(newest_runtime, "idle", env=env, tmp=[tmpfs("/tmp"), *shared])
    tally = node.reachable(newest_runtime.app("Tally").parent)
    app.mounts += [bind(node.reachable(ust0), "/ust0"), bind(tally, "/tally")]
    app.process["args"][1:] = ["/tally/Tally.dll"]
    app.start()

    args = "collect", "--engine", "lttng", "-o", "trace"
    errors = node.sidecar(app, *args, mounts=[*SYSTEM, shm]).run(status=1).stderr
    assert "the same folder as LTTNG_HOME" in errors
    trace_work(node, app, node.sidecar(app, *args, mounts=[*SYSTEM, *shared]))


def test_profiling_mono_in_a_container_that_can_write_nowhere(perf_events, node, mono_app):
    app = mono_container(node, mono_app)
    app.popen.stdin.write("split 100000\n")
    args = "profile", "-d", "2s", "-i", "1ms", "-o", "split.nettrace"
    errors = node.sidecar(app, *args).run(status=1).stderr
    assert "refuses perf events" in errors and "--cap-add PERFMON" in errors

    sidecar = node.sidecar(app, *args)
    del sidecar.linux["seccomp"]
    sidecar.run()
    assert_burning_splits(node.output / "split.nettrace")


def test_launching_mono_where_perf_is_refused_and_nothing_may_be_run_from(node, mono_app, shm):
    mounts = [*mono_mounts(node, mono_app), tmpfs("/tmp"), shm]

    def launch(*args, status=0):
        args = *args, "--", "mono", "/app/Tally.exe", *WORK
        return node.sidecar(None, *args, mounts=mounts, env=["HOME=/tmp"]).run(status).stderr

    assert "refuses perf events" in launch("profile", status=1)
    errors = launch("collect", "-o", "shop.trace.zip")
    assert "no CPU samples: sideflame's seccomp profile refuses perf events" in errors
    with zipfile.ZipFile(node.output / "shop.trace.zip") as archive:
        archive.extractall(node.output)
    assert_work(read_events(node.output / "shop.trace"))


def test_a_daemon_on_the_host(node, room, mono_app, shm):
    """From the host, where the process has another pid; then from a sidecar that cannot see it."""
    rundir = bind(node.shared_folder("rundir"), RUNDIR, "rw")
    room.run("mount", "--mkdir", "--bind", rundir["source"], RUNDIR)
    room.daemon()
    app = mono_container(node, mono_app, rundir, shm)

    recorder = room.recorder("-p", app.pid, "-o", "trace")
    tell(app.popen, " ".join(WORK), "done")
    recorder.send_signal(signal.SIGINT)
    recorder.finish()
    assert_work(read_events(room.folder / "trace"), pid=1)

    mounts = [*SYSTEM, rundir, shm, bind(node.output, node.output, "rw")]
    options = {"uid": 0, "capabilities": DOCKER_CAPABILITIES, "mounts": mounts}
    trace_work(node, app, node.sidecar(app, "collect", "-o", node.output / "trace", **options))
    assert room.sessions() == []
