"""Profiling a container from the host and from a sidecar, and what it cannot do to us."""

import json
import os
import re
import select
import signal
import socket
import subprocess

import pytest

from containers import APP_UID, DOCKER_CAPABILITIES, STATIC, bind, tmpfs
from harness import run
from live import (
    EVENTPIPE,
    info,
    parse_collapsed,
    shares,
    spawn,
    stacks,
    tell,
    top,
    wait_for_cpu,
    wait_for_samples,
    wait_until,
)

MB = 1 << 20


def assert_good_profile(trace):
    """CPU times reach the samples only if thread ids were carried across the pid namespace."""
    assert top(trace)["methods"][0]["name"] == "Lab.Split.Seventy()"
    assert "real CPU time" in top(trace)["estimate"] and info(trace)["pid"] == 1
    assert any(stack[0] == "Thread 1 (dotnet)" for stack in stacks(trace, "-t"))


def files_in(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize("placement", ["non-root", "root", "user namespace"])
def test_from_the_host(node, runtime, placement, tmp_path):
    if placement == "root":
        app = node.app(runtime, "split", uid=0, capabilities=DOCKER_CAPABILITIES).start()
    elif placement == "user namespace":
        app = node.app(runtime, "split").in_user_namespace().start()
    else:
        app = node.app(runtime, "split").start()
    before = files_in(app.path("/tmp"))
    run(
        "profile", *EVENTPIPE, "--container", app.id[:12], "-d", 2, "-o", tmp_path / "host.nettrace"
    )
    assert_good_profile(tmp_path / "host.nettrace")
    assert files_in(app.path("/tmp")) == before


def test_from_a_sidecar_with_no_arguments_and_no_capabilities(node, runtime):
    app = node.app(runtime, "split").start()
    done = node.sidecar(app, "profile", "-d", 2).run()
    (page,) = node.output.iterdir()
    assert (
        re.fullmatch(r"Lab_\d+_\d+\.html", page.name) and "Lab.Split.Seventy()" in page.read_text()
    )
    assert "Seventy" in done.stdout
    node.sidecar(app, "collect", "--process-id", 1, "-d", 2, "-o", "sidecar.nettrace").run()
    assert_good_profile(node.output / "sidecar.nettrace")


@pytest.mark.parametrize(
    ("app_uid", "capabilities"),
    [
        (APP_UID, ["SETUID", "SETGID"]),
        (APP_UID, ["SYS_PTRACE", "DAC_OVERRIDE"]),
        (APP_UID, DOCKER_CAPABILITIES),
        (0, DOCKER_CAPABILITIES),
        (0, ["SYS_PTRACE"]),
    ],
    ids=["takes the ids", "ptrace", "docker's defaults", "root target", "root target, ptrace"],
)
def test_from_a_root_sidecar(node, newest_runtime, app_uid, capabilities):
    held = [] if app_uid else DOCKER_CAPABILITIES
    folder = [tmpfs("/scratch")]
    options = {"uid": app_uid, "capabilities": held, "tmp": folder, "env": ["TMPDIR=/scratch"]}
    app = node.app(newest_runtime, "split", **options).start()
    command = ["profile", *EVENTPIPE, "-d", 2, "-o", "root.nettrace"]
    node.sidecar(app, *command, uid=0, capabilities=capabilities).run()
    assert_good_profile(node.output / "root.nettrace")
    assert (node.output / "root.nettrace").stat().st_uid == 0


def test_a_sidecar_that_can_write_nowhere(node, newest_runtime):
    app = node.app(newest_runtime, "split").start()

    def stuck(*args):
        container = node.sidecar(app, "profile", "-d", 1, *args)
        container.process["cwd"] = "/"
        return container

    assert "-o -" in stuck().run(status=1).stderr
    folded = stuck("--format", "collapsed", "-o", "-").run().stdout
    assert any("Lab.Split.Seventy()" in stack for stack in parse_collapsed(folded))
    with_tmp = stuck()
    with_tmp.mounts.append(bind(node.output, "/tmp", "rw"))
    assert "Wrote /tmp/Lab_" in with_tmp.run().stderr and len(files_in(node.output)) == 1


def test_a_sidecar_that_shares_only_tmp(node, newest_runtime):
    shared = [bind(node.shared_folder("tmp"), "/tmp", "rw")]
    node.app(newest_runtime, "split", tmp=shared).start()
    line = "collect --process-id 1 --format speedscope --duration 00:00:02 -o shared.nettrace"
    assert "another pid namespace" in node.sidecar(None, *line.split(), mounts=shared).run().stderr
    assert shares(node.output / "shared.nettrace")["Lab.Split.Seventy()"] > 40
    assert "Lab.Split.Sleeper" in (node.output / "shared.speedscope.json").read_text()


@pytest.mark.parametrize(
    "folder", ["/scratch/", "scratch", "/link", "/" + "long" * 16, "/" + "longer" * 15]
)
def test_the_targets_own_tmpdir(node, newest_runtime, folder, tmp_path):
    real = "/scratch" if folder == "/link" else "/" + folder.strip("/")
    app = node.app(newest_runtime, "split", tmp=[tmpfs(real)], env=[f"TMPDIR={folder}"])
    (app.root / "link").symlink_to("/../../scratch")
    run("profile", *EVENTPIPE, "-p", app.start().pid, "-d", 1, "-o", tmp_path / "own.nettrace")
    assert shares(tmp_path / "own.nettrace")["Lab.Split.Seventy()"] > 40


def test_stale_sockets_and_impostors_get_no_request(node, newest_runtime, tmp_path):
    app = node.app(newest_runtime, "split").start()
    (real,) = app.path("/tmp").glob("dotnet-diagnostic-*")
    real.rename(real.with_name("dotnet-diagnostic-1-5-socket"))
    with socket.socket(socket.AF_UNIX) as impostor:
        impostor.bind(str(real))
        impostor.listen()
        for key in range(6, 30):
            with socket.socket(socket.AF_UNIX) as stale:
                stale.bind(str(real.with_name(f"dotnet-diagnostic-1-{key}-socket")))
        os.mkfifo(real.with_name("dotnet-diagnostic-1-99-socket"))
        run("profile", *EVENTPIPE, "-p", app.pid, "-d", 1, "-o", tmp_path / "stale.nettrace")
        assert select.select([impostor], [], [], 0)[0]
        while select.select([impostor], [], [], 0)[0]:
            with impostor.accept()[0] as connection:
                assert connection.recv(100) == b""
    assert shares(tmp_path / "stale.nettrace")["Lab.Split.Seventy()"] > 40


def links_to(host_path):
    """Ways for a link in a container to name a host file. The last needs the host's pids."""
    return [str(host_path), "../" * 12 + str(host_path), f"/proc/{os.getpid()}/root{host_path}"]


@pytest.mark.parametrize("way", range(3), ids=["absolute", "dot-dot", "through proc"])
def test_a_planted_link_does_not_lead_to_the_host(node, newest_runtime, way, tmp_path):
    host = node.shared_folder("host")
    (host / "passwd").write_text(f"host-secret:x:{APP_UID}:0::/:\n")
    (host / "namespace").write_text("host-secret")
    app = node.app(newest_runtime, "idle", tmp=[tmpfs("/run")], env=["TMPDIR=/run/tmp"])
    del app.namespaces["pid"]
    (app.root / "etc/passwd").unlink()
    (app.root / "etc/passwd").symlink_to(links_to(host / "passwd")[way])
    (app.root / "var/run/secrets/kubernetes.io").mkdir(parents=True)
    (app.root / "var/run/secrets/kubernetes.io/serviceaccount").symlink_to(links_to(host)[way])
    app.start().path("/run/tmp").symlink_to(links_to(host)[way])
    if way != 1:  # the kernel stops ".." at the top of the container's mounts
        assert "host-secret" in app.path("/etc/passwd").read_text()

    with socket.socket(socket.AF_UNIX) as service:
        service.bind(str(host / f"dotnet-diagnostic-{app.pid}-1-socket"))
        service.listen()
        before = {path.name: path.stat().st_mtime_ns for path in host.iterdir()}
        said = run("ps", "--container", app.id, "--json").stdout
        assert json.loads(said)[0]["user"] == str(APP_UID)
        for verb in "doctor", "profile", "collect":
            done = run(verb, *EVENTPIPE, "-p", app.pid, check=False, cwd=tmp_path)
            assert done.returncode == 1
            said += done.stdout + done.stderr
        assert not select.select([service], [], [], 0)[0]
    assert "host-secret" not in said and "/run/tmp does not exist" in said
    assert {path.name: path.stat().st_mtime_ns for path in host.iterdir()} == before


@pytest.mark.parametrize("trap", ["fifo", "device", "loop", "kernel file"])
def test_a_planted_fifo_device_or_loop_does_not_block_us(node, newest_runtime, trap):
    app = node.app(newest_runtime, "idle", env=[f"LINE=\nleaked:x:{APP_UID}:\n"])
    passwd = app.root / "etc/passwd"
    passwd.unlink()
    app.mounts.append(tmpfs("/traps"))
    passwd.symlink_to("/traps/passwd")
    planted = app.start().path("/traps/passwd")
    if trap == "fifo":
        os.mkfifo(planted)
    elif trap == "device":
        os.mknod(planted, 0o20666, os.makedev(1, 5))  # /dev/zero
    elif trap == "loop":
        planted.symlink_to("/etc/passwd")
    else:
        planted.symlink_to("/proc/1/environ")
    assert json.loads(run("ps", "--container", app.id, "--json").stdout)[0]["user"] == str(APP_UID)
    assert "works" in run("doctor", app.pid).stdout


def test_a_reused_pid_is_never_touched(node, newest_runtime, tmp_path):
    """A recorder is held while its target dies and another runtime gets the same pid."""
    script = """
        $APP & pid=$!
        until $SIDEFLAME doctor $pid >/dev/null 2>&1; do sleep 0.1; done
        $SIDEFLAME collect -p $pid -o first.nettrace -d 60 2>errors & recorder=$!
        until [ -s first.nettrace ]; do sleep 0.1; done
        kill -STOP $recorder; kill -KILL $pid; wait $pid
        echo $((pid - 1)) >/proc/sys/kernel/ns_last_pid
        $OTHER & echo "pids $pid $!"
        until $SIDEFLAME doctor $pid >/dev/null 2>&1; do sleep 0.1; done
        kill -INT $recorder; kill -CONT $recorder; wait $recorder
        echo "status $?"; kill -0 $pid && echo alive
    """
    lab = f"{newest_runtime.dotnet} {newest_runtime.app('Lab')}"
    env = {**os.environ, "APP": f"{lab} split", "OTHER": f"{lab} names", "SIDEFLAME": str(STATIC)}
    command = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child", "sh", "-c", script]
    options = {"capture_output": True, "text": True, "timeout": 120, "cwd": tmp_path}
    done = subprocess.run(command, env={**env, "TMPDIR": str(node.output)}, check=False, **options)
    assert re.search(r"pids (\d+) \1\n", done.stdout) and "status 0\nalive" in done.stdout, done
    assert "was killed" in info(tmp_path / "first.nettrace")["cut_short"]
    assert b"L\0a\0b\0.\0N\0a\0m\0e\0s" not in (tmp_path / "first.nettrace").read_bytes()


def limited(app, cpu=None, memory=None):
    app.linux["resources"] = {}
    if cpu:
        app.linux["resources"]["cpu"] = {"quota": int(cpu * 100000), "period": 100000}
    if memory:
        app.linux["resources"]["memory"] = {"limit": memory, "swap": memory}
    return app


@pytest.mark.parametrize("placement", ["host", "sidecar"])
def test_limits_are_part_of_the_answer(node, newest_runtime, placement):
    app = limited(node.app(newest_runtime, "split"), cpu=0.2, memory=200 * MB).start()
    trace, page = node.output / "limits.nettrace", node.output / "limits.html"
    if placement == "host":
        done = run("profile", *EVENTPIPE, "-p", app.pid, "-d", 3, "-o", trace, "-o", page)
    else:
        done = node.sidecar(
            app, "profile", *EVENTPIPE, "-d", 3, "-o", trace.name, "-o", page.name
        ).run()
    limits = info(trace)["limits"]
    assert (limits["cpu_quota"], limits["memory_limit"]) == (0.2, 200 * MB)
    assert limits["throttled_ns"] > 0 and 0 < limits["throttled_periods"] <= limits["periods"]
    assert MB < limits["memory_used"] < 200 * MB
    assert top(trace)["total"] < 0.3 * info(trace)["duration_ns"]
    assert re.search(r"warning: .*a quota of 0.2 CPU, throttled", done.stderr)
    assert "a quota of 0.2 CPU" in page.read_text() and "limit of 210 MB" in page.read_text()
    assert 20 < int(re.search(r"a buffer of (\d+) MB", done.stderr)[1]) < 50


def test_a_stalled_recorder_does_not_get_its_target_killed(node, newest_runtime, tmp_path):
    """With dotnet-trace's 256 MB, these events would take the target past its limit."""
    app = limited(node.app(newest_runtime, "events"), memory=100 * MB).start()
    trace = tmp_path / "stalled.nettrace"
    with spawn("collect", "-p", app.pid, "--providers", "Lab-Events", "-o", trace) as recorder:
        wait_until(trace.exists, "the recording has begun")
        with recorder.frozen():
            tell(app.popen, "x" * 500 + " 200000", "done")
        recorder.send_signal(signal.SIGINT)
        recorder.finish()
    assert info(trace)["lost_events"] > 0 and app.popen.poll() is None
    done = run("collect", "-p", app.pid, "--buffersize", 256, "-d", 0.1, "-o", trace)
    assert "--buffersize 256 is more than" in done.stderr


@pytest.mark.thorough
def test_the_sessions_of_a_verdict_share_the_room_for_buffers(node, newest_runtime, tmp_path):
    """With its guards stopped too, only the size of a buffer bounds what a flood takes."""
    app = node.app(newest_runtime, "exceptions", name="Trouble", env=["DOTNET_GCgen0size=100000"])
    app.start().leave_memory(140 * MB)
    trace = tmp_path / "verdict.nettrace"
    with spawn("report", app.pid, "-d", 0, "-o", trace) as recorder:
        wait_until(lambda: "Exception" in run("events", trace, check=False).stdout, "events come")
        before = app.memory_used()
        with recorder.frozen():
            wait_for_cpu(app.pid, 4)
            growth = app.memory_used() - before
        recorder.send_signal(signal.SIGINT)
        recorder.finish()
    assert info(trace)["lost_events"] > 0 and growth < 140 * MB / 8


def test_a_target_killed_for_memory_still_gives_a_named_profile(node, newest_runtime, tmp_path):
    app = limited(node.app(newest_runtime, "hoard"), memory=150 * MB).start()
    trace = tmp_path / "oom.nettrace"
    with spawn("profile", *EVENTPIPE, "-p", app.pid, "-d", 0, "-o", trace) as recorder:
        wait_for_samples(trace, 1000)
        app.popen.stdin.write("go\n")
        assert "killed" in recorder.finish()
    assert app.popen.wait() == 128 + signal.SIGKILL
    assert shares(trace)["Lab.Burn.For(int)"] > 30


def test_the_static_program_is_one_small_file_that_needs_no_root_file_system(node, newest_runtime):
    assert STATIC.stat().st_size < 5_000_000
    app = node.app(newest_runtime, "split").start()
    run("collect", "-p", app.pid, "-d", 1, "-o", node.output / "a.nettrace")
    subprocess.run(["zstd", "-q", "--rm", node.output / "a.nettrace"], check=True)

    def bare(*args):
        (node.output / "sideflame").write_bytes(STATIC.read_bytes())
        (node.output / "sideflame").chmod(0o755)
        command = ["chroot", node.output, "/sideflame", *args]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    assert re.search(r"Linking: static\n(.*\n)*Optional features:", bare("--version").stdout)
    assert bare("convert", "/a.nettrace.zst", "-o", "/a.svg").returncode == 0
    assert files_in(node.output) == ["a.nettrace.zst", "a.svg", "sideflame"]
    assert json.loads(bare("doctor", "--json").stdout)["problem"]["cause"] == "no-proc"
