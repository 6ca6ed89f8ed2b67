"""watch: finding processes, sampling them period after period, the folder and the trigger."""

import contextlib
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

import jvm
from containers import NO_PERF_EVENTS, bind
from harness import SIDEFLAME, run, start
from live import children_of, info, is_running, open_sockets, shares, wait_until
from watching import NOBODY_AT_ALL, QUICK, about, errand, errands, pprof, samples, watching


def profiles(folder, app=None):
    return sorted(folder.glob(f"*-{app.pid if app else '*'}.pb.gz"))


def labels_in(go, folder, app):
    (labels,) = {frozenset(labels.items()) for labels, _, _ in samples(go, *profiles(folder, app))}
    return dict(labels)


@pytest.mark.parametrize("engine", ["perf", "agent"])
@pytest.mark.sanitized
def test_periods_add_up_as_processes_come_and_go(
    request, engine, newest_runtime, default_jdk, go, tmp_path
):
    if engine == "perf":
        request.getfixturevalue("perf_events")
    options = f"ancestor={os.getpid()},name=Errand", *QUICK, "--engine", engine, "--dir", tmp_path
    named = {"OTEL_SERVICE_NAME": "../till \x1b[31m{x}"}
    with (
        start(newest_runtime, "Errand", env=named) as dotnet,
        watching(*options, "--label", "team=a b") as watch,
    ):
        assert watch.attached(dotnet) == engine
        errand(dotnet, "First", 1200)
        with jvm.start(default_jdk, "Errand") as java:
            watch.attached(java)
            errand(java, "Second", 400)
            wait_until(lambda: profiles(tmp_path, java), "the JVM has a profile")
            # What is sampled in a period that the process does not outlive is kept too.
            errand(dotnet, "Second", 300)
            dotnet.stdin.close()
            watch.expect(rf"No longer watching .*{dotnet.pid}")
            watch.stop()

    assert watch.log.count("Watching") == 2 and "\x1b" not in watch.log
    assert len(profiles(tmp_path, dotnet)) >= 2
    expected = {(dotnet.pid, "First"): 1200, (dotnet.pid, "Second"): 300, (java.pid, "Second"): 400}
    assert errands(go, *profiles(tmp_path)) == about(expected)
    for app, service, kind in (dotnet, "../till \ufffd[31m{x}", "coreclr"), (java, "Errand", "jvm"):
        labels = {"service": service, "runtime": kind, "pid": str(app.pid), "team": "a b"}
        assert labels_in(go, tmp_path, app).items() >= labels.items()
    raw = pprof(go, "-raw", profiles(tmp_path, dotnet)[1])
    assert f"Engine: {engine} at" in raw and "Errand.dll" not in raw and "thread_id" not in raw


def test_the_agent_names_code_that_is_mapped_between_two_looks(newest_runtime, go, tmp_path):
    with (
        start(newest_runtime, "Errand") as app,
        watching(app.pid, *QUICK, "--engine", "agent", "--dir", tmp_path) as watch,
    ):
        watch.attached(app)
        for _ in range(3):
            errand(app, "First", 300)
            errand(app, "Fresh", 400)
    found = [(ms, frames) for _, ms, frames in samples(go, *profiles(tmp_path))]
    named = sum(ms for ms, frames in found if "FreshCode" in frames and "Errand.Main" in frames)
    burned = sum(ms for ms, frames in found if "Errand.Burn" in frames and "First" not in frames)
    assert burned == about(1200) and named > 0.9 * burned


@pytest.mark.thorough
def test_the_runtimes_own_samplers_serve_too(newest_runtime, default_jdk, go, tmp_path):
    with start(newest_runtime, "Errand") as dotnet, jvm.start(default_jdk, "Errand") as java:
        for engine, app in ("eventpipe", dotnet), ("jfr", java):
            with watching(
                app.pid, "--period", "2s", "--engine", engine, "--dir", tmp_path
            ) as watch:
                assert watch.attached(app) == engine
                began = time.monotonic()
                errand(app, "First", 6000)
                # Flight Recorder also counts a thread that waits for a processor.
                most = (time.monotonic() - began) * 1000 if engine == "jfr" else 6000
            assert len(profiles(tmp_path, app)) >= 2
            assert 3000 < errands(go, *profiles(tmp_path, app))[app.pid, "First"] < 1.5 * most


def test_the_log_says_how_a_process_has_ended(newest_runtime, tmp_path):
    with start(newest_runtime, "Errand") as app, watching(app.pid, "--dir", tmp_path) as watch:
        watch.attached(app)
        app.kill()
        watch.expect(rf"No longer watching Errand \(pid {app.pid}\): it was ended by signal 9")


def test_selectors(newest_runtime, tmp_path):
    def app(pod, space):
        return start(newest_runtime, "Errand", env={"POD_NAME": pod, "POD_NAMESPACE": space})

    with app("shop-1", "prod") as a, app("shop-2", "test") as b, contextlib.ExitStack() as watches:
        mine = f"ancestor={os.getpid()}"
        cgroup = Path(f"/proc/{a.pid}/cgroup").read_text().splitlines()[-1].split(":", 2)[2]
        cases = {
            (f"{mine},pod=shop-*",): {a, b},
            (f"{mine},pod=shop-*,namespace!=prod",): {b},
            (f"{mine},namespace=prod", f"{mine},errand,pod=*-2"): {a, b},
            (f"{a.pid},cgroup={cgroup}", f"{b.pid},cgroup=/no/such/group"): {a},
            (f"{a.pid},runtime=jvm", f"{b.pid},service=Err*,name=dotnet"): {b},
            (f"ancestor={a.pid}",): {a},
        }
        started = {
            selectors: watches.enter_context(
                watching(*selectors, "--engine", "jfr", "--period", "1s", "--dir", tmp_path)
            )
            for selectors in cases
        }
        # The jfr engine cannot serve .NET, so each choice shows without a session's cost.
        for selectors, watch in started.items():
            watch.expect("cannot sample", len(cases[selectors]))
        time.sleep(0.5)
    for selectors, watch in started.items():
        assert {app for app in (a, b) if f"(pid {app.pid})" in watch.log} == cases[selectors]


def test_trouble_with_one_process_leaves_the_others_alone(newest_runtime, go, tmp_path):
    with (
        start(newest_runtime, "Errand") as sound,
        start(newest_runtime, "Errand") as frozen,
    ):
        frozen.send_signal(signal.SIGSTOP)
        sockets = open_sockets(sound.pid)
        with watching(sound.pid, frozen.pid, *QUICK, "--dir", tmp_path) as watch:
            watch.attached(sound)
            watch.expect(rf"cannot sample Errand \(pid {frozen.pid}\).*stopped")
            frozen.send_signal(signal.SIGCONT)
            watch.attached(frozen)
            worker = watch.worker_of(frozen)

            os.kill(worker, signal.SIGSTOP)
            errand(sound, "First", 300)
            wait_until(lambda: profiles(tmp_path, sound), "the other has a profile")
            os.kill(worker, signal.SIGKILL)
            watch.expect(rf"{frozen.pid}\): its worker has died")
            watch.attached(frozen, times=2)
            assert errands(go, *profiles(tmp_path)) == about({(sound.pid, "First"): 300})

            workers = children_of(watch.process.pid)
            watch.process.kill()
            watch.process.wait()
            wait_until(lambda: not any(map(is_running, workers)), "the workers have ended")
        # An agent keeps its listening socket.
        allowed = sockets + (watch.attached(sound) == "agent")
        wait_until(lambda: open_sockets(sound.pid) <= allowed, "no session is left")


def test_the_folder_keeps_to_its_limits(tmp_path):
    def plant(name, size, age):
        (tmp_path / name).write_bytes(bytes(size))
        os.utime(tmp_path / name, (time.time() - age,) * 2)
        return name

    foreign = [plant(name, 50000, 9999) for name in ("a.pb.gz", "20200101T000000.000Z-a-1.txt")]
    plant("20200101T000000.000Z-old-1.nettrace", 10, 3700)
    recent = [plant(f"20200101T0001{i:02}.000Z-a-1.pb.gz", 3000, 60) for i in range(10)]
    plant("20200101T000200.000Z-ageing-1.pb.gz", 10, 18)
    limits = "--dir", tmp_path, "--period", "1s", "--max-size", "20kB"
    with watching(NOBODY_AT_ALL, *limits, "--max-age", "1h"):
        pass
    assert {path.name for path in tmp_path.glob("*-a-1.pb.gz")} == set(recent[4:])
    assert not list(tmp_path.glob("*.nettrace"))
    with watching(NOBODY_AT_ALL, *limits, "--max-age", "20s"):
        wait_until(lambda: {p.name for p in tmp_path.iterdir()} == set(foreign), "all have expired")


def test_a_trigger_records_once_and_cools_down(newest_runtime, tmp_path):
    rule = "--trigger", "cpu>5%:1s", "--trigger-duration", "1s", "--cool-down", "1h"
    with (
        start(newest_runtime, "Errand") as busy,
        start(newest_runtime, "Errand") as idle,
        watching(busy.pid, idle.pid, "--period", "1s", "--dir", tmp_path, *rule) as watch,
    ):
        watch.attached(busy)
        watch.attached(idle)
        wait_until(lambda: errand(busy, "First", 100) or "Saved" in watch.log, "it is saved")
        errand(busy, "First", 600)
    (recording,) = tmp_path.glob("*.nettrace")
    assert recording.name.endswith(f"-Errand-{busy.pid}.nettrace")
    assert watch.log.count("taking a detailed recording") == 1
    assert shares(recording)["Errand.First(int)"] > 80 and not info(recording)["truncated"]
    assert profiles(tmp_path, busy)


def test_a_trigger_follows_a_resize_in_a_cgroup_that_systemd_named(node, newest_runtime, tmp_path):
    app = node.app(newest_runtime, "", name="Errand")
    app.linux["cgroupsPath"] = rf"my\x2dapp-{app.id}"
    app.start()
    selector = rf"{app.pid},cgroup=*/my\x2dapp-*"
    rule = "--trigger", "cpu>20%:1s", "--trigger-duration", "1s"
    with watching(selector, *QUICK, "--dir", tmp_path, *rule, "--cool-down", "1s") as watch:
        watch.attached(app)
        app.control("update", "--cpu-period", "100000", "--cpu-quota", "30000")
        wait_until(
            lambda: errand(app.popen, "First", 50) or "of its CPU quota" in watch.log, "it fires"
        )

    # A sidecar finds the cgroup by the target's mounts, where the backslash is escaped.
    node.sidecar(app, "profile", "--engine", "eventpipe", "-d", "0.1", "-o", "a.nettrace").run()
    assert info(node.output / "a.nettrace")["limits"]["cpu_quota"] == 0.3


@pytest.mark.parametrize("is_same_pod", [True, False])
def test_only_our_own_pod_gets_our_name(node, newest_runtime, is_same_pod):
    """A watch on the node's network shares it with processes that are in no pod."""

    def mount_termination_log(container, uid):
        log = node.folder / f"kubelet/pods/{uid}/containers/c{container.id[:8]}/0a1b2c3d"
        log.parent.mkdir(parents=True)
        log.touch()
        container.mounts.append(bind(log, "/dev/termination-log"))

    app = node.app(newest_runtime, "", name="Errand")
    app.linux["cgroupsPath"] = app.id
    if is_same_pod:
        mount_termination_log(app, app.pod_uid)
    app.start()
    options = *QUICK, "--dir", "/out", "--listen", "off"
    sidecar = node.sidecar(app, "watch", *options, env=["POD_NAME=ours"])
    sidecar.namespaces["network"] = {"path": f"/proc/{app.pid}/ns/net"}
    mount_termination_log(sidecar, app.pod_uid)
    with sidecar.running() as beside:
        line = next(line for line in beside.stderr if "Watching" in line)
    assert ("pod ours" in line) == is_same_pod


def test_labels_of_a_pod_from_the_node_and_from_a_sidecar(node, newest_runtime, go, tmp_path):
    app = node.app(newest_runtime, "", name="Errand", env=["HOSTNAME=claimed", "POD_NAME=forged"])
    log = node.folder / f"kubelet/pods/{app.pod_uid}/containers/till/0a1b2c3d"
    log.parent.mkdir(parents=True)
    log.touch()
    app.mounts.append(bind(log, "/dev/termination-log"))
    (app.root / "etc/resolv.conf").write_text("search searched.svc.cluster.local cluster.local\n")
    for entry in f"prod_shop-7d9_{app.pod_uid}", "other_pod_0123":
        (tmp_path / "pods" / entry).mkdir(parents=True)
    app.start()

    sidecar = node.sidecar(app, "watch", *QUICK, "--dir", "/out", "--listen", "off")
    assert sidecar.linux["seccomp"] == NO_PERF_EVENTS
    selector = f"{app.pid},container={app.id[:8]},container=till,namespace=prod"
    options = "--pod-logs", tmp_path / "pods", "--dir", tmp_path, "--no-agent"
    with watching(selector, *QUICK, *options) as watch, sidecar.running() as beside:
        watch.attached(app)
        line = next(line for line in beside.stderr if "Watching" in line)
        assert "the agent engine, since perf is not possible" in line
        errand(app.popen, "First", 300)
        wait_until(lambda: profiles(tmp_path) and profiles(node.output), "both have profiles")

    common = {"service": "Errand", "container": "till", "runtime": "coreclr"}
    from_node = {**common, "pod": "shop-7d9", "namespace": "prod", "pid": str(app.pid)}
    assert labels_in(go, tmp_path, app) == from_node
    from_inside = {**common, "pod": "forged", "namespace": "searched", "pid": "1"}
    assert labels_in(go, node.output, None) == from_inside


@pytest.mark.parametrize(
    ("args", "complaint"),
    [
        (["colour=red"], "there is no key 'colour'"),
        (["pod="], "nothing to match"),
        (["ancestor=init"], "takes a process id"),
        (["--label", "a-b=c"], "--label takes KEY=VALUE"),
        (["--label", "pid=1"], "cannot replace pid"),
        (["--period", "10ms"], "--period must be"),
        (["--engine", "lttng"], "cannot sample continuously"),
        (["--trigger", "cpu>80%:30s"], "needs --dir"),
        (["--trigger", "cpu", "--dir", "."], "--trigger takes a rule"),
        (["--trigger", "cpu>80%:", "--dir", "."], "--trigger takes a rule"),
        (["--push-tenant", "a"], "need --push"),
        ([], "give --dir or --push"),
    ],
)
def test_wrong_calls(args, complaint, tmp_path):
    done = run("watch", NOBODY_AT_ALL, "--listen", "off", *args, check=False, cwd=tmp_path)
    assert done.returncode == 2 and complaint in done.stderr


def test_a_folder_that_cannot_be_written_fails_at_once(tmp_path):
    (tmp_path / "file").touch()
    done = run("watch", NOBODY_AT_ALL, "--listen", "off", "--dir", tmp_path / "file/x", check=False)
    assert done.returncode == 1 and "Not a directory" in done.stderr


def test_other_verbs_load_no_http_library():
    needed = subprocess.run(["ldd", SIDEFLAME], capture_output=True, text=True, check=False).stdout
    assert "curl" not in needed and "microhttpd" not in needed and "tls" not in needed
