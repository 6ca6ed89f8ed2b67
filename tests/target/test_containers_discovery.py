"""ps, and choosing a process, on every kind of runtime."""

import json
import os
import re
import secrets
import shutil
import subprocess
import uuid
from pathlib import Path

import pytest

from containers import APP_UID
from harness import run, start
from live import shares, wait_until
from published import bare_aot, publish, running
from sampling import sample


def listed(pid):
    (process,) = [p for p in json.loads(run("ps", "--json").stdout) if p["pid"] == pid]
    return process


def cause_for(pid):
    report = json.loads(run("doctor", pid, "--engine", "eventpipe", "--json", check=False).stdout)
    return {e["name"]: e["cause"] for e in report["processes"][0]["engines"]}["eventpipe"]


def need(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")


def test_coreclr(runtime):
    with start(runtime, "Lab", "idle") as app:
        process = listed(app.pid)
        assert re.search(
            rf"^{app.pid} +{app.pid} .*CoreCLR .* Lab ", run("ps").stdout, re.MULTILINE
        )
    assert (process["runtime"], process["version"]) == ("CoreCLR", runtime.framework().name)
    assert (process["name"], process["uid"]) == ("Lab", os.geteuid())


def test_a_jvm(tmp_path):
    need("java", "javac")
    (tmp_path / "Till.java").write_text(
        "package shop; public class Till { public static void main(String[] a) throws Exception {"
        'System.out.println("ready"); System.out.println(System.getProperty("java.version"));'
        "System.in.read(); } }"
    )
    subprocess.run(["javac", "-d", tmp_path, tmp_path / "Till.java"], check=True)
    options = "-Xmx32m", "--limit-modules", "java.base", "--add-reads", "java.base=ALL-UNNAMED"
    with running("java", *options, "-cp", tmp_path, "shop.Till") as app:
        process = listed(app.pid)
        assert (process["runtime"], process["name"]) == ("JVM", "shop.Till")
        assert process["version"] == app.stdout.readline().strip()
        assert str(app.pid) in run("ps", "--name", "Till").stdout
        assert cause_for(app.pid) == "wrong-runtime" and app.poll() is None


def test_mono(tmp_path):
    need("mono", "mcs")
    (tmp_path / "Till.cs").write_text(
        'class Till { static void Main() { System.Console.WriteLine("ready");'
        "System.Console.Read(); } }"
    )
    subprocess.run(["mcs", tmp_path / "Till.cs"], check=True)
    with running("mono", "--debug", tmp_path / "Till.exe") as app:
        process = listed(app.pid)
        assert cause_for(app.pid) == "wrong-runtime"
    assert (process["runtime"], process["name"]) == ("Mono", "Till")
    assert f"version {process['version']} " in subprocess.check_output(["mono", "-V"], text=True)


@pytest.mark.parametrize("properties", [[], ["PublishSingleFile"]], ids=["folder", "single-file"])
def test_a_self_contained_app_whose_files_are_deleted(newest_runtime, properties, tmp_path):
    program = publish("Lab", newest_runtime.version, **dict.fromkeys(properties, True))
    shutil.copytree(program.parent, tmp_path / "app")
    with running(tmp_path / "app/Lab", "split") as app:
        process = listed(app.pid)
        assert (process["runtime"], process["name"]) == ("CoreCLR", "Lab")
        assert re.fullmatch(rf"{newest_runtime.version}\.\d{{1,2}}", process["version"])
        for name in "Lab", "libcoreclr.so":
            (tmp_path / "app" / name).unlink(missing_ok=True)
        if properties or not os.geteuid():
            assert listed(app.pid) == process
        sample(app.pid, tmp_path / "deleted.nettrace", 100)
    assert shares(tmp_path / "deleted.nettrace")["Lab.Split.Seventy()"] > 40


def test_nativeaot(newest_runtime):
    with running(bare_aot(newest_runtime.version), "split") as app:
        process = listed(app.pid)
        assert cause_for(app.pid) == "no-event-source-support"
        assert "EventSourceSupport" in run("ps", "--name", "Aot").stderr
    assert (process["runtime"], process["name"]) == ("NativeAOT", "Aot")
    assert process["eventpipe_limit"] == "no-socket"
    assert process["version"].startswith(newest_runtime.version)


def test_a_container_in_a_pod(node, newest_runtime):
    app = node.app(newest_runtime, "idle", env=["HOSTNAME=shop-7d9c-x2x"]).in_user_namespace(200000)
    account = app.root / "var/run/secrets/kubernetes.io/serviceaccount"
    (account / "..data").mkdir(parents=True)
    (account / "..data/namespace").write_text("retail")
    (account / "namespace").symlink_to("..data/namespace")
    process = listed(app.start().pid)
    assert (process["inner_pid"], process["user"], process["uid"]) == (1, "app", 200000 + APP_UID)
    assert (process["container_id"], process["container_manager"]) == (app.id, "containerd")
    assert (process["pod"], process["pod_namespace"]) == ("shop-7d9c-x2x", "retail")
    assert process["pod_uid"] == app.pod_uid
    for selector in app.id[:12], f"containerd://{app.id}", "shop-7d9c-x2x", app.pod_uid:
        table = run("ps", "--container", selector).stdout.splitlines()
        assert len(table) == 2 and f"{app.id[:12]}  retail/shop-7d9c-x2x" in table[1]


def test_a_process_that_we_may_not_look_into_is_still_listed(node, runtime):
    app = node.app(runtime, "idle").start()
    (process,) = json.loads(node.sidecar(app, "ps", "--json", uid=1000).run().stdout)
    assert (process["runtime"], process["accessible"], process["name"]) == ("CoreCLR", False, "Lab")


@pytest.mark.parametrize(
    ("path", "manager", "has_pod"),
    [
        ("docker/{id}", "docker", False),
        ("system.slice/docker-{id}.scope", "docker", False),
        ("machine.slice/libpod-{id}.scope/container", "podman", False),
        ("kubepods/besteffort/pod{uid}/{id}", None, True),
        (
            "kubepods.slice/kubepods-pod{slice_uid}.slice/cri-containerd-{id}.scope",
            "containerd",
            True,
        ),
        ("kubepods.slice/kubepods-burstable-pod{slice_uid}.slice/crio-{id}.scope", "cri-o", True),
        ("docker/" + "ab" * 32 + "/kubepods/pod{uid}/crio-{id}", "cri-o", True),
    ],
)
@pytest.mark.parametrize("version", ["cgroup", "cgroup2"])
def test_cgroup_paths_as_each_manager_makes_them(newest_runtime, path, manager, has_pod, version):
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    mounts = [m[1] for m in mounts if m[2] == version and (version == "cgroup2" or "pids" in m[3])]
    if not mounts or not os.access(mounts[0], os.W_OK):
        pytest.skip(f"no {version} hierarchy can be written")
    container, uid = secrets.token_hex(32), str(uuid.uuid4())
    top = Path(mounts[0], f"sideflame-test-{secrets.token_hex(4)}")
    leaf = top / path.format(id=container, uid=uid, slice_uid=uid.replace("-", "_"))
    leaf.mkdir(parents=True)
    try:
        with start(newest_runtime, "Lab", "idle") as app:
            (leaf / "cgroup.procs").write_text(str(app.pid))
            process = listed(app.pid)
            if version == "cgroup2":
                (top / "cgroup.freeze").write_text("1")
                wait_until(lambda: "frozen 1" in (leaf / "cgroup.events").read_text(), "it freezes")
                assert cause_for(app.pid) == "frozen"
    finally:
        for folder in [leaf, *leaf.parents][: len(leaf.relative_to(top).parts) + 1]:
            folder.rmdir()
    assert (process["container_id"], process["container_manager"]) == (container, manager)
    assert (process["pod_uid"] == uid) == has_pod


def test_an_ambiguous_choice_lists_the_candidates(node, newest_runtime, tmp_path):
    first, second = (node.app(newest_runtime, "idle").start() for _ in range(2))
    for selector in [], ["--name", "Lab"], ["-n", "Lab.dll"], ["-n", "dotnet"]:
        done = run("profile", *selector, check=False, cwd=tmp_path)
        assert done.returncode == 1 and "choose one" in done.stderr
        assert first.id[:12] in done.stderr and second.id[:12] in done.stderr
    chosen = run("doctor", "--name", "lab", "--container", second.id[:8], "--json").stdout
    assert [process["pid"] for process in json.loads(chosen)["processes"]] == [second.pid]
    done = run("profile", "--name", "Nobody", check=False, cwd=tmp_path)
    assert done.returncode == 1 and "called Nobody" in done.stderr and first.id[:12] in done.stderr


def test_a_hostile_name_stays_text(newest_runtime, tmp_path):
    original, folder = newest_runtime.app("Lab"), tmp_path / "app"
    shutil.copytree(original.parent, folder)
    name = "-$(x) \x1b[31m`y`"
    for suffix in ".dll", ".runtimeconfig.json":
        (folder / f"Lab{suffix}").rename(folder / f"{name}{suffix}")
    (tmp_path / "out").mkdir()
    with start(newest_runtime, folder / f"{name}.dll", "split") as app:
        done = run("profile", app.pid, "-d", 0.5, cwd=tmp_path / "out")
        said = run("ps").stdout + run("doctor", app.pid).stdout + done.stdout + done.stderr
    assert "$(x)" in said and "\x1b" not in said
    (page,) = (tmp_path / "out").iterdir()
    assert re.fullmatch(r"\w+\.html", page.name.replace("\ufffd", "_"))
