"""The kubectl plugin's verbs, whole workloads, and what it leaves to the laptop."""

import json
import os
import pty
import re
import shutil
import signal
import subprocess
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler
from types import SimpleNamespace

import pytest

import harness
from cluster import MANIFESTS, fetch_or_skip, new_cluster
from kubelet import Kubelet
from laptop import SEVENTY, USER, Laptop, await_clean, is_clean, run_pod
from live import info, parse_collapsed, wait_until
from oci import dotnet_image, java_image
from source_lines import LINE, copy_of_app
from watching import need_feature, samples

pytestmark = pytest.mark.thorough
on_each_laptop = pytest.mark.parametrize("system", ["Linux", "macOS"])


def answer(laptop, verb, pod, *args):
    laptop.run(pod, *args, verb=verb)
    return laptop.output.decode()


@pytest.mark.parametrize("has_shell", [True, False], ids=["ordinary", "distroless"])
def test_every_verb_that_answers_at_its_end(kubelet, laptop, newest_runtime, has_shell):
    pod = run_pod(kubelet, dotnet_image(newest_runtime, USER, has_shell=has_shell))
    assert "agent" in answer(laptop, "doctor", pod)
    assert "Lab.Split." in answer(laptop, "stacks", pod)
    verdict = json.loads(answer(laptop, "report", pod, "-d", 1, "--json", "-o", "kept.nettrace"))
    assert "problems" in verdict
    assert SEVENTY in answer(laptop, "report", pod, "topN", "-d", 1)
    laptop.run(pod, "-d", 1, "-o", "a b.nettrace", "--format", "speedscope", verb="collect")
    assert laptop.files() == ["a b.nettrace", "a b.speedscope.json", "kept.nettrace"]
    assert not info(laptop.folder / "a b.nettrace")["truncated"]
    assert SEVENTY in (laptop.folder / "a b.speedscope.json").read_text()
    laptop.run(pod, "-d", 1, verb="collect")
    assert re.fullmatch(r"shop_\d{8}_\d{6}\.nettrace", laptop.files()[-1])
    assert not has_shell or (is_clean(pod) and not pod.ephemeral_containers())


@pytest.mark.parametrize("has_shell", [True, False], ids=["ordinary", "distroless"])
def test_live_verbs_print_as_they_go(kubelet, laptop, newest_runtime, has_shell):
    pod = run_pod(kubelet, dotnet_image(newest_runtime, USER, has_shell=has_shell))
    counters = "--providers", "System.Runtime:0:4:EventCounterIntervalSec=1"
    for verb, options, expected in [
        ("top", [], "Lab.Split."),
        ("events", counters, "EventCounters"),
        ("stats", ["-o", "stats.csv"], "rss_bytes"),
    ]:
        process = laptop.start(pod, "--json", *options, verb=verb)
        lines = iter(process.stdout.readline, b"")
        assert json.loads(next(line for line in lines if expected.encode() in line))
        os.killpg(process.pid, signal.SIGINT)
        laptop.finish(process)
    assert "rss_bytes" in (laptop.folder / "stats.csv").read_text()
    laptop.run(pod, "-d", 1, "-o", "-", verb="collect")
    (laptop.folder / "piped").write_bytes(laptop.output)
    assert not info(laptop.folder / "piped")["truncated"]
    assert "unknown option" in laptop.run(pod, "--nonsense", verb="top", status=2)

    # This verb is left with more to print than the pipes hold.
    process = laptop.start(
        pod, "--providers", "Microsoft-DotNETCore-SampleProfiler", "--stacks", verb="events"
    )
    process.stdout.close()
    assert process.wait() == 141
    process.stderr.close()
    if has_shell:
        await_clean(pod)


@pytest.mark.parametrize("end", ["q", "lost"])
def test_top_takes_a_terminal(kubelet, laptop, newest_runtime, end):
    pod = run_pod(kubelet, dotnet_image(newest_runtime, USER))
    terminal, its_side = pty.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], its_side)
    command, screen = laptop.line(pod, verb="top"), b""
    with subprocess.Popen(command, env=laptop.env, start_new_session=True, **streams) as process:
        os.close(its_side)
        while b"Seventy" not in screen:
            screen += os.read(terminal, 65536)
        if end == "q":
            os.write(terminal, b"q")
        else:
            os.killpg(process.pid, signal.SIGKILL)
    os.close(terminal)
    assert b"\x1b[?1049h" in screen and process.returncode == (0 if end == "q" else -9)
    await_clean(pod)


def test_a_pod_that_has_a_verbs_name(kubelet, laptop, newest_runtime):
    spec = {"containers": [{"name": "shop", "image": dotnet_image(newest_runtime)}]}
    pod = kubelet.run(kubelet.cluster.namespace("baseline"), spec, "stats")
    laptop.profile(pod, 1)
    assert "Lab.Split." in answer(laptop, "stacks", pod)
    pod.name = "heap"
    assert "For the verb, put a pod" in laptop.run(pod, status=1)


def set_memory_limit(pod, limit):
    """The container's and the pod's, which a kubelet keeps equal."""
    cgroups = pod.kubelet.sandbox.root / "sys/fs/cgroup"
    (folder,) = [
        *cgroups.glob(f"memory/kubepods/**/pod{pod.uid}"),
        *cgroups.glob(f"kubepods/**/pod{pod.uid}"),
    ]
    name = "memory.max" if (folder / "memory.max").exists() else "memory.limit_in_bytes"
    for level in folder / pod.containers["shop"].id, folder:
        (level / name).write_text(str(limit))


@on_each_laptop
def test_a_heap_whose_graph_does_not_fit_in_the_pod(kubelet, laptop, newest_runtime, system):
    """An ephemeral container has no limit of its own, but is under the pod's."""
    count = 1_000_000
    image = dotnet_image(newest_runtime, USER, app=["Hoard", str(count), "list"])
    pod = run_pod(kubelet, image, resources={"limits": {"memory": "1Gi"}})
    status = (pod.containers["shop"].process / "status").read_text()
    limit = (int(re.search(r"RssAnon:\s+(\d+)", status)[1]) << 10) + (90 << 20)
    set_memory_limit(pod, limit)
    if system == "macOS":
        laptop.pretend_macos()
    outputs = "-o", "shop.gcdump", "-o", "heap.html"
    said = laptop.run(pod, "--json", "--max-pause", "1m", *outputs, verb="heap")
    found = json.loads(laptop.output)
    assert (found["suspects"][0]["name"], found["suspects"][0]["count"]) == ("Shop.Session", count)
    assert ("The process was paused" in said) == (system == "Linux") and pod.ephemeral_containers()
    again = json.loads(harness.run("heap", laptop.folder / "shop.gcdump", "--json").stdout)
    assert (
        again["types"] == found["types"] and "Session" in (laptop.folder / "heap.html").read_text()
    )
    assert "running" in pod.state("shop")


def run_workload(kubelet, images):
    namespace = kubelet.cluster.namespace("restricted")
    kubelet.cluster.kubectl("apply", "-n", namespace, "-k", MANIFESTS / "examples/shop")
    template = kubelet.cluster.render(MANIFESTS / "examples/shop")[0]["spec"]["template"]
    (shop,), pods = template["spec"]["containers"], []
    for name, image in images.items():
        probe = {"readinessProbe": {"tcpSocket": {"port": 1}}} if name == "unready" else {}
        spec = {**template["spec"], "containers": [{**shop, "image": image, **probe}]}
        pods.append(kubelet.admit(namespace, spec, name, **template["metadata"]))
    for pod in pods:
        if pod.wait().name != "unready":
            kubelet.cluster.kubectl(
                "wait", "-n", namespace, "--for=condition=Ready", "pod", pod.name
            )
    return SimpleNamespace(namespace=namespace, name="deploy/shop"), pods


@on_each_laptop
def test_all_pods_merge_under_their_names(kubelet, laptop, newest_runtime, default_jdk, go, system):
    images = {
        "shop-1": dotnet_image(newest_runtime),
        "shop.2": java_image(default_jdk, has_shell=False),
    }
    workload, pods = run_workload(kubelet, {**images, "unready": kubelet.busybox_image(["cat"])})
    if system == "macOS":
        laptop.pretend_macos()
    outputs = "-o", "all.collapsed", "-o", "all.pb.gz"
    said = laptop.run(workload, "--all", "-d", 2, "-i5ms", "--title", "-x", *outputs)
    assert "not ready: unready." in said and SEVENTY in laptop.output.decode()
    stacks = parse_collapsed((laptop.folder / "all.collapsed").read_text())
    assert {stack[0] for stack in stacks} == {"pod=shop-1", "pod=shop.2"}
    assert {stack[0] for stack in stacks if SEVENTY in stack} == {"pod=shop-1"}
    found = samples(go, laptop.folder / "all.pb.gz")
    assert {labels["pod"] for labels, _, frames in found if "Guest.seventy" in frames} == {"shop.2"}

    process = laptop.start(workload, "--all", "-d", 0)
    guest = pods[1].container(pods[1].ephemeral_containers()[-1]["name"])

    def has_recorded(container):
        files = container.path("/tmp").glob(".sideflame-*/out/*.recording")
        return any(b"eventy" in path.read_bytes().replace(b"\0", b"") for path in files)

    wait_until(lambda: has_recorded(pods[0].containers["shop"]) and has_recorded(guest), "they do")
    os.killpg(process.pid, signal.SIGINT)
    laptop.finish(process)
    (page,) = laptop.folder.glob("shop_*.html")
    assert "pod=shop-1" in page.read_text() and is_clean(pods[0])


def test_a_pod_that_fails_leaves_the_others(kubelet, laptop, default_jdk):
    images = {"shop-1": java_image(default_jdk), "shop-2": kubelet.busybox_image(["cat"])}
    workload, _ = run_workload(kubelet, images)
    said = laptop.run(
        workload, "--all", "-d", 2, "--engine=jfr", "-o", "-", "--format=collapsed", status=1
    )
    assert re.search("^shop-2: .*no managed process", said, re.M) and "no recording: shop-2" in said
    assert {stack[0] for stack in parse_collapsed(laptop.output.decode())} == {"pod=shop-1"}

    process = laptop.start(workload, "--all", "-d", 1, "-I", "Absent")
    kept = re.search(r"is kept in (.*)", process.communicate()[1].decode())[1]
    assert process.returncode == 1 and info(f"{kept}/shop-1.recording")["samples"]


def run_without_pdb(kubelet, runtime, tmp_path, pdbs):
    dll = copy_of_app(runtime, tmp_path / "app")
    pdbs.mkdir()
    shutil.move(dll.with_suffix(".pdb"), pdbs)
    image = dotnet_image(runtime, USER, app=["Lines", "loops"])
    image.layers[1] = (("/app", dll.parent),)
    return run_pod(kubelet, image)


def test_symbols_are_fetched_by_the_laptop(kubelet, laptop, newest_runtime, tmp_path):
    need_feature("watch --push")
    pod = run_without_pdb(kubelet, newest_runtime, tmp_path, tmp_path / "served")

    class ByName(SimpleHTTPRequestHandler):
        def translate_path(self, path):
            return str(tmp_path / "served" / path.rpartition("/")[2].capitalize())

    with kubelet.sandbox.in_network(HTTPServer, ("127.0.0.1", 0), ByName) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        laptop.env["SIDEFLAME_SYMBOL_SERVERS"] = f"http://127.0.0.1:{server.server_port}"
        laptop.env["XDG_CACHE_HOME"] = str(tmp_path / "cache")
        table = answer(laptop, "profile", pod, "-d", 1, "--fetch-symbols", "--lines")
        server.shutdown()
    assert f"TwoLoops(long, int):{LINE['seventy']}" in table and not pod.ephemeral_containers()
    assert re.fullmatch(r"shop_\d{8}_\d{6}\.html", *laptop.files())


@on_each_laptop
def test_the_laptops_symbols_apply(kubelet, laptop, newest_runtime, tmp_path, system):
    pod = run_without_pdb(kubelet, newest_runtime, tmp_path, laptop.folder / "my pdbs")
    if system == "macOS":
        laptop.pretend_macos()
        assert "give their folder to --symbols" in laptop.run(pod, "--fetch-symbols", status=1)
    line = r"Lines\.TwoLoops\(long, int\):\d+"
    options = "-d", 1, "--lines", "--format=collapsed", "-o", "-"
    assert not re.search(line, answer(laptop, "profile", pod, *options, "--symbols", "/app"))
    assert re.search(line, answer(laptop, "profile", pod, *options, "--symbols", "my pdbs"))
    assert bool(pod.ephemeral_containers()) == (system == "macOS")
    assert "Lines.cs:" in answer(laptop, "stacks", pod, "--symbols=my pdbs/Lines.pdb")


def test_a_node_with_only_cgroup_v2(runc_works, newest_runtime, tmp_path):
    with new_cluster(tmp_path, only_v2=True) as cluster:
        kubelet, laptop = (
            Kubelet(cluster, fetch_or_skip("kubernetes-node")),
            Laptop(cluster, tmp_path),
        )
        images = {
            name: dotnet_image(newest_runtime, USER, app=["Lab", mode])
            for name, mode in [("shop", "split"), ("other", "idle")]
        }
        spec = {"containers": [{"name": name, "image": image} for name, image in images.items()]}
        pod = kubelet.run(cluster.namespace("baseline"), {**spec, "shareProcessNamespace": True})
        assert " - cgroup2 " in (pod.containers["shop"].process / "mountinfo").read_text()
        laptop.profile(pod)
        laptop.profile(pod, "--ephemeral")
        assert json.loads(answer(laptop, "heap", pod, "--json", "-c", "other"))["objects"]
