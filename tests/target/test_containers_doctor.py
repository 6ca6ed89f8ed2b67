"""Every cause that doctor names, provoked for real; and its fix applied, if that is a setting."""

import contextlib
import json
import os
import re
import signal
import socket
import struct
import subprocess

import pytest

from containers import APP_UID, DOCKER_CAPABILITIES, NO_PERF_EVENTS, NO_UNIX_SOCKETS, bind, tmpfs
from harness import run, start
from live import EVENTPIPE, ipc_message, socket_of, wait_until


def finding(output):
    report = json.loads(output)
    if report["problem"]:
        return report["problem"]
    (process,) = report["processes"]
    return next(engine for engine in process["engines"] if engine["name"] == "eventpipe")


def from_host(pid, cause, tmp_path):
    """doctor names the cause, and a failing profile and collect print the same diagnosis."""
    done = run("doctor", "-p", pid, *EVENTPIPE, "--json", "--timeout", 1, check=False)
    found = finding(done.stdout)
    assert (done.returncode, found["cause"]) == (1, cause), found
    for verb in ["doctor"], ["profile"], ["collect"]:
        done = run(*verb, "-p", pid, *EVENTPIPE, "--timeout", 1, check=False, cwd=tmp_path)
        assert done.returncode == 1
        for part in "detail", "fix", "docker", "kubernetes":
            assert (found[part] or "") in done.stdout + done.stderr
    assert not list(tmp_path.iterdir())
    return found


def from_sidecar(make, cause):
    """As from_host(), with `make` giving a sidecar for the arguments."""
    found = finding(make("doctor", "--json").run(status=1).stdout)
    assert found["cause"] == cause, found
    errors = make("profile", "-d", 1).run(status=1).stderr
    assert all(found[part] in errors for part in ("detail", "fix", "docker", "kubernetes"))
    return found


def advised(docker, **options):
    """A sidecar's options once the Docker flags of a diagnosis are added."""
    if user := re.search(r"--user (\d+):?(\d*)", docker):
        options.update(uid=int(user[1]), gid=int(user[2] or 0))
    added = re.findall(r"--cap-add (\w+)", docker)
    return {**options, "capabilities": [*options.get("capabilities", []), *added]}


def test_all_is_well(node, newest_runtime):
    app = node.app(newest_runtime, "idle").start()
    assert "eventpipe: works" in node.sidecar(app, "doctor").run().stdout
    found = finding(run("doctor", "--container", app.id, "--json").stdout)
    assert found["works"] and found["cause"] is None


@pytest.mark.parametrize("target", [[], ["-p", 1], ["-p", 4321]], ids=str)
def test_the_pid_namespace_is_not_shared(node, newest_runtime, target):
    node.app(newest_runtime, "idle").start()
    found = from_sidecar(lambda *args: node.sidecar(None, *args, *target), "pid-namespace")
    assert "--pid=container:" in found["docker"] and "shareProcessNamespace" in found["kubernetes"]


@pytest.mark.parametrize(
    ("app_options", "ours", "cause", "detail"),
    [
        ({}, {"uid": 1000}, "uid-mismatch", f"uid {APP_UID} and sideflame as uid 1000"),
        ({}, {"uid": APP_UID, "gid": 0}, "gid-mismatch", f"gid {APP_UID} and sideflame as gid 0"),
        ({"uid": 0}, {"uid": 1000}, "uid-mismatch", "uid 0"),
        ({}, {"uid": 0}, "missing-capability", "neither SETUID and SETGID"),
        ({}, {"uid": 0, "capabilities": ["SYS_PTRACE"]}, "missing-capability", "DAC_OVERRIDE"),
        (
            {"uid": 0, "capabilities": DOCKER_CAPABILITIES},
            {"uid": 0},
            "missing-capability",
            "holds",
        ),
        ({"uid": 0, "capabilities": ["CHOWN"]}, {"uid": 1000}, "missing-capability", "holds"),
    ],
)
def test_ids_and_capabilities(node, newest_runtime, app_options, ours, cause, detail):
    app = node.app(newest_runtime, "idle", **app_options).start()
    found = from_sidecar(lambda *args: node.sidecar(app, *args, **ours), cause)
    assert detail in found["detail"] and "securityContext" in found["kubernetes"]
    node.sidecar(app, "doctor", **advised(found["docker"], **ours)).run()


def test_a_target_that_is_not_dumpable(node, newest_runtime):
    app = node.app(newest_runtime, "private").start()
    found = from_sidecar(lambda *args: node.sidecar(app, *args), "missing-capability")
    assert "not dumpable" in found["detail"]
    node.sidecar(app, "doctor", **advised(found["docker"])).run()


def test_a_target_in_another_user_namespace(node, newest_runtime):
    app = node.app(newest_runtime, "idle").in_user_namespace(200000).start()
    ours = {"uid": 200000 + APP_UID}
    found = from_sidecar(lambda *args: node.sidecar(app, *args, **ours), "missing-capability")
    assert "user namespace" in found["detail"]
    node.sidecar(app, "doctor", **advised(found["docker"], **ours)).run()


def test_our_seccomp_profile(node, newest_runtime):
    app = node.app(newest_runtime, "idle").start()

    def confined(*args):
        sidecar = node.sidecar(app, *args)
        refused = NO_UNIX_SOCKETS["syscalls"] + NO_PERF_EVENTS["syscalls"]
        sidecar.linux["seccomp"] = {**NO_UNIX_SOCKETS, "syscalls": refused}
        return sidecar

    assert "sideflame's seccomp profile" in from_sidecar(confined, "seccomp")["detail"]


def test_the_targets_seccomp_profile(node, newest_runtime, tmp_path):
    app = node.app(newest_runtime, "idle")
    app.linux["seccomp"] = NO_UNIX_SOCKETS
    assert "its seccomp profile" in from_host(app.start().pid, "seccomp", tmp_path)["detail"]


@pytest.mark.parametrize(
    "switch",
    ["DOTNET_EnableDiagnostics", "COMPlus_EnableDiagnostics", "DOTNET_EnableDiagnostics_IPC"],
)
def test_diagnostics_are_disabled(node, newest_runtime, switch, tmp_path):
    app = node.app(newest_runtime, "idle", env=[f"{switch}=0"]).start()
    found = from_host(app.pid, "diagnostics-disabled", tmp_path)
    fixed = node.app(newest_runtime, "idle", env=[found["docker"].removeprefix("-e ")]).start()
    run("doctor", fixed.pid)


@pytest.mark.parametrize(
    "fault", ["does not exist", "is on a read-only file system", "may not be written", "is full"]
)
def test_there_is_no_writable_tmp(node, newest_runtime, fault, tmp_path):
    mounts = {
        "may not be written": [tmpfs("/tmp", "mode=755")],
        "is full": [tmpfs("/tmp", "nr_inodes=1")],
    }
    app = node.app(newest_runtime, "idle", tmp=mounts.get(fault, []))
    if "read-only" in fault:
        (app.root / "tmp").mkdir(mode=0o1777)
    found = from_host(app.start().pid, "no-writable-tmp", tmp_path)
    assert f"/tmp {fault}" in found["detail"]
    assert found["docker"] == "--tmpfs /tmp" and "emptyDir" in found["kubernetes"]


def test_the_tmpdir_is_too_long(node, newest_runtime, tmp_path):
    folder = "/" + "l" * 99
    app = node.app(newest_runtime, "idle", tmp=[tmpfs(folder)], env=[f"TMPDIR={folder}"]).start()
    from_host(app.pid, "tmpdir-too-long", tmp_path)


def test_the_folder_came_too_late(node, newest_runtime, tmp_path):
    app = node.app(newest_runtime, "idle", env=["TMPDIR=/tmp/late"])
    harmless = [{"names": ["kexec_load"], "action": "SCMP_ACT_ERRNO"}]
    app.linux["seccomp"] = {**NO_UNIX_SOCKETS, "syscalls": harmless}
    app.start().path("/tmp/late").mkdir()
    app.path("/tmp/late").chmod(0o1777)
    from_host(app.pid, "no-socket", tmp_path)


def test_the_socket_was_deleted(newest_runtime, tmp_path):
    with start(newest_runtime, "Lab", "idle") as app:
        socket_of(app.pid).unlink()
        from_host(app.pid, "socket-deleted", tmp_path)


def test_the_sockets_mode_was_changed(node, newest_runtime):
    shared = node.shared_folder("tmp")
    app = node.app(newest_runtime, "idle", tmp=[bind(shared, "/tmp", "rw")]).start()
    next(shared.glob("dotnet-diagnostic-*")).chmod(0)
    from_sidecar(lambda *args: node.sidecar(app, *args), "access-denied")


def test_a_frozen_container(node, newest_runtime, tmp_path):
    app = node.app(newest_runtime, "idle").start()
    app.control("pause")
    assert "docker unpause" in from_host(app.pid, "frozen", tmp_path)["docker"]
    assert finding(node.sidecar(app, "doctor", "--json").run(status=1).stdout)["cause"] == "frozen"
    app.control("resume")
    run("doctor", app.pid)


def test_a_stopped_process(newest_runtime, tmp_path):
    with start(newest_runtime, "Lab", "idle") as app:
        app.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, app.pid, os.WSTOPPED | os.WNOWAIT)
        assert from_host(app.pid, "stopped", tmp_path)["fix"].endswith(f"kill -CONT {app.pid}")


def test_another_tool_holds_the_runtimes_attention(newest_runtime, tmp_path):
    with start(newest_runtime, "Lab", "idle") as app, socket.socket(socket.AF_UNIX) as other:
        other.connect(str(socket_of(app.pid)))
        other.sendall(b"DOTNET")
        from_host(app.pid, "not-responding", tmp_path)


def test_other_tools_hold_all_the_sessions(newest_runtime, tmp_path):
    provider = struct.pack("<QII", 0, 4, 2) + "x\0".encode("utf-16le") + bytes(4)
    payload = struct.pack("<II?I", 1, 1, False, 1) + provider
    request = ipc_message(0x0302, payload)
    with start(newest_runtime, "Lab", "idle") as app, contextlib.ExitStack() as sessions:
        for _ in range(64):
            other = sessions.enter_context(socket.socket(socket.AF_UNIX))
            other.connect(str(socket_of(app.pid)))
            other.sendall(request)
            assert other.recv(28)[16:18] == b"\xff\0"
        from_host(app.pid, "sessions-refused", tmp_path)


def test_a_shared_pid_namespace_with_no_managed_process(node, newest_runtime):
    app = node.app(newest_runtime, "idle")
    app.process["args"] = ["/usr/bin/env", "sh", "-c", "echo ready; read line"]
    report = node.sidecar(app.start(), "doctor", "--json").run(status=1).stdout
    assert finding(report)["cause"] == "no-process"


def test_a_process_that_is_not_managed(newest_runtime, tmp_path):
    with (
        start(newest_runtime, "Lab", "idle"),
        subprocess.Popen(["cat"], stdin=subprocess.PIPE) as cat,
    ):
        wait_until(lambda: os.readlink(f"/proc/{cat.pid}/exe").endswith("cat"), "cat has started")
        assert "(cat)" in from_host(cat.pid, "not-managed", tmp_path)["detail"]


def test_a_process_that_does_not_exist(newest_runtime):
    with start(newest_runtime, "Lab", "idle") as app:
        done = run("doctor", "-p", 2**31 - 1, "--json", check=False)
        assert finding(done.stdout)["cause"] == "no-process"
        assert str(app.pid) in run("profile", "-p", 2**31 - 1, check=False).stderr
