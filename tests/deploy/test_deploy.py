"""What a real API server makes of deploy/'s manifests, and their containers run as written."""

import contextlib
import http.client
import json
import os
import re
import secrets
import signal
import subprocess
import time
import zipfile
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import pytest
import tomllib

from cluster import DEPLOY, MANIFESTS, fetch_or_skip, overlay
from containers import APP_UID
from harness import ROOT
from images import TARGETS, ids
from live import PATIENCE, Recorder, wait_until
from lttng import WORK, assert_work, await_line, read_events, require, variables, with_ust0
from oci import dotnet_image, java_image, libraries_of
from prometheus import prometheus
from receiver import receive
from sandbox import NODE_ADDRESS
from watching import need_feature, samples

SEVENTY = {"coreclr": "Lab.Split.Seventy()", "jvm": "Guest.seventy(long, int)"}
# The manifests must name the images by this release's version.
TAG = re.search(r"\bversion: '(.+)'", (ROOT / "meson.build").read_text())[1]
thorough = pytest.mark.thorough


@pytest.fixture
def kubelet(kubelet, images):
    need_feature("watch --push")
    need_feature("watch --listen")
    for name, image in images.items():
        kubelet.add_image(f"{name}:{TAG}", image)
    return kubelet


def apply(cluster, namespace, folder):
    """Returns the pod template, and the name of each object by its kind."""
    objects = cluster.render(folder)
    text = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    strictly = "--server-side", "--force-conflicts", "--validate=strict", "--warnings-as-errors"
    cluster.kubectl("apply", "-n", namespace, *strictly, "-f", "-", input=text)
    cluster.add_service_account(namespace)
    (template,) = [found["spec"]["template"] for found in objects if "spec" in found]
    return template, {found["kind"]: found["metadata"]["name"] for found in objects}


@pytest.fixture
def receiver(kubelet):
    """On the node's own address, where its pods reach it."""
    with contextlib.ExitStack() as cleanup:
        yield kubelet.sandbox.in_network(cleanup.enter_context, receive(address=NODE_ADDRESS))


def deploy(kubelet, namespace, folder, *, receiver=None, shop=None):
    """Run a manifest's pod, with the image `shop` and with settings that name the receiver."""
    template, names = apply(kubelet.cluster, namespace, folder)
    spec = template["spec"]
    for container in *spec.get("initContainers", []), *spec["containers"]:
        name = container["image"].removeprefix("REGISTRY/")
        container["image"] = shop if name == "shop" else name
    if receiver:
        path = f"/api/v1/namespaces/{namespace}/configmaps/{names['ConfigMap']}"
        kubelet.cluster.call("PATCH", path, {"data": {"PYROSCOPE_URL": receiver.url}})
    return kubelet.run(namespace, spec, f"on-{secrets.token_hex(3)}", **template["metadata"])


def await_watching(pod, count):
    sideflame = pod.containers["sideflame"]

    def has_them():
        assert "running" in pod.state("sideflame"), sideflame.log.read_text()
        return sideflame.log.read_text().count("Watching ") >= count

    try:
        wait_until(has_them, "it has found the processes")
    finally:
        print(sideflame.log.read_text())
    return sideflame


def hot_labels(go, profile):
    """The labels of each process in which the workload's hottest method was seen."""
    found = {
        labels["pid"]: labels
        for labels, _, frames in samples(go, profile)
        if SEVENTY[labels["runtime"]].partition("(")[0] in frames
    }
    keys = "runtime", "namespace", "pod", "container"
    return {tuple(labels.get(key) for key in keys) for labels in found.values()}


def pushed_labels(go, pod, receiver, count):
    """Let it sample, and end it as a kubelet would. Returns what was pushed, and its log."""
    sideflame = await_watching(pod, count)
    time.sleep(4)
    assert sideflame.kill(signal.SIGTERM) == 0, sideflame.log.read_text()
    found, file = set(), pod.kubelet.sandbox.folder / "pushed"
    for pushed in receiver.accepted:
        file.write_bytes(pushed.pprof)
        found |= hot_labels(go, file)
    return found, sideflame.log.read_text()


def run_tenants(kubelet, runtime, jdk):
    """A root and a non-root pod. Returns the labels that they should get."""
    shop, expected = dotnet_image(runtime, (APP_UID, 2000), has_shell=False), set()
    for name, kind, image in ("shop", "coreclr", shop), ("billing", "jvm", java_image(jdk)):
        spec = {"containers": [{"name": name, "image": image}]}
        spec["containers"][0]["ports"] = [{"containerPort": 80}, {"containerPort": 443}]
        labels = {"sideflame": "scrape", "app" if kind == "jvm" else "app.kubernetes.io/name": name}
        pod = kubelet.run(kubelet.cluster.namespace("baseline"), spec, f"{name}-1", labels=labels)
        expected.add((kind, pod.namespace, pod.name, name))
    return expected


@pytest.mark.parametrize(
    ("example", "components", "level"),
    [
        ("sidecar", [], "restricted"),
        ("root-sidecar", [], "baseline"),
        ("lttng-sidecar", [], "restricted"),
        ("lttng-sidecar", ["as-root"], "baseline"),
        ("daemonset", [], "privileged"),
        ("daemonset", ["scrape", "alloy"], "privileged"),
    ],
)
def test_a_manifest_is_accepted_at_its_level_and_no_stricter_one(
    cluster, tmp_path, example, components, level
):
    namespace = "sideflame" if example == "daemonset" else cluster.namespace(level)
    template, _ = apply(cluster, namespace, overlay(tmp_path, f"examples/{example}", components))

    # Pod Security enforces its level only on the pods that a controller then makes.
    template["metadata"]["generateName"] = "pod-"
    cluster.call("POST", f"/api/v1/namespaces/{namespace}/pods", template)
    if stricter := {"privileged": "baseline", "baseline": "restricted"}.get(level):
        path = f"/api/v1/namespaces/{cluster.namespace(stricter)}/pods"
        refusal = cluster.call("POST", path, template, check=False)
        assert "violates PodSecurity" in refusal["message"]


def test_the_plugins_role_counts_only_where_it_is_bound(cluster):
    cluster.kubectl("apply", "--validate=strict", "-k", MANIFESTS / "plugin-role")
    namespace = cluster.namespace("restricted")
    binding = "rolebinding", "guest", "--clusterrole=kubectl-sideflame", "--user=guest"
    cluster.kubectl("create", "-n", namespace, *binding)
    may = "--context=guest", "auth", "can-i", "create", "pods", "--subresource=exec"
    wait_until(lambda: not cluster.kubectl(*may, "-n", namespace, status=None).returncode, "it may")
    assert cluster.kubectl(*may, "-n", "default", status=1).stdout == "no\n"


@thorough
@pytest.mark.parametrize(("example", "kind"), [("sidecar", "coreclr"), ("root-sidecar", "jvm")])
def test_the_sidecar(kubelet, receiver, newest_runtime, default_jdk, go, tmp_path, example, kind):
    if kind == "jvm":
        shop = java_image(default_jdk, has_shell=False)
    else:
        shop = dotnet_image(newest_runtime, has_shell=False)
    namespace = kubelet.cluster.namespace("restricted" if example == "sidecar" else "baseline")
    folder = overlay(tmp_path, f"examples/{example}")
    pod = deploy(kubelet, namespace, folder, receiver=receiver, shop=shop)
    assert pod.containers["shop"].process.stat().st_uid == (1000 if example == "sidecar" else 0)
    found, log = pushed_labels(go, pod, receiver, 1)
    assert found == {(kind, namespace, pod.name, "shop")} and "with the agent engine" in log


@thorough
def test_the_daemon_set(perf_events, kubelet, receiver, newest_runtime, default_jdk, go, tmp_path):
    expected = run_tenants(kubelet, newest_runtime, default_jdk)
    pod = deploy(kubelet, "sideflame", overlay(tmp_path, "examples/daemonset"), receiver=receiver)
    found, log = pushed_labels(go, pod, receiver, 2)
    assert found == expected
    with open("/proc/sys/kernel/perf_event_paranoid") as level:
        assert log.count("with the perf engine") == 2 or int(level.read()) > 2


def discovered(pod):
    """The targets that Kubernetes discovery makes of a pod: one for each port."""
    metadata, status = pod["metadata"], pod["status"]
    own = {re.sub(r"\W", "_", f"label_{key}"): text for key, text in metadata["labels"].items()}
    own |= {"name": metadata["name"], "host_ip": status["hostIP"]}
    for port in (str(port["containerPort"]) for port in pod["spec"]["containers"][0]["ports"]):
        labels = {f"__meta_kubernetes_pod_{key}": text for key, text in own.items()}
        labels["__meta_kubernetes_pod_container_port_number"] = port
        labels["__meta_kubernetes_namespace"] = metadata["namespace"]
        yield {"targets": [f"{status['podIP']}:{port}"], "labels": labels}


def alloy_job(cluster):
    """config.alloy's rules, for Prometheus, whose rules they are. Debian's cannot discover pods."""
    text = re.sub(r"(?m)^\s*//.*", "", (MANIFESTS / "alloy/config.alloy").read_text())

    def blocks(name):
        found = re.findall(rf"\t{name} {{\n(.*?)\n\t}}", text, re.S)
        return [tomllib.loads(block) for block in found]

    (selector,) = blocks("selectors")
    query = urlencode({"labelSelector": selector["label"], "fieldSelector": selector["field"]})
    found = [
        group
        for pod in cluster.call("GET", f"/api/v1/pods?{query}")["items"]
        for group in discovered(pod)
    ]
    job = {"static_configs": found, "relabel_configs": blocks("rule")}
    return {**job, "metrics_path": "/debug/pprof/profile", "scrape_interval": "1d"}


@thorough
def test_the_daemon_set_for_scrapers(kubelet, newest_runtime, default_jdk, go, tmp_path):
    cluster, expected = kubelet.cluster, run_tenants(kubelet, newest_runtime, default_jdk)
    folder = overlay(tmp_path, "examples/daemonset", ["scrape", "alloy"])
    apply(cluster, "sideflame", folder)
    (tmp_path / "token").write_text("sesame\n")
    secret = "secret", "generic", "sideflame", f"--from-file=token={tmp_path}/token"
    cluster.kubectl("-n", "sideflame", "create", *secret)
    pod = deploy(kubelet, "sideflame", folder)
    await_watching(pod, 2)
    (spec,) = pod.spec["containers"]
    (port,) = spec["ports"]

    def get(path, **headers):
        address = pod.read()["status"]["podIP"], port["containerPort"]
        with contextlib.closing(http.client.HTTPConnection(*address, PATIENCE)) as client:
            kubelet.sandbox.in_network(client.connect)
            client.request("GET", path, headers=headers)
            response = client.getresponse()
            return response.status, response.read()

    def scrape(path):
        (tmp_path / "scraped").write_bytes(get(path, Authorization="Bearer sesame")[1])
        return hot_labels(go, tmp_path / "scraped")

    assert get(spec["livenessProbe"]["httpGet"]["path"])[0] == 200
    assert get("/debug/pprof/profile")[0] == 401
    assert scrape("/debug/pprof/profile?seconds=4") == expected

    with prometheus(tmp_path, alloy_job(cluster), kubelet.sandbox) as ask:
        wait_until(lambda: len(ask("targets")["activeTargets"]) >= 2, "it has found the pods")
        targets = ask("targets")["activeTargets"]
    services = {}
    for target in targets:
        url = urlsplit(target["scrapeUrl"])
        assert url.netloc == f"{NODE_ADDRESS}:{port['hostPort']}"
        services[target["labels"]["service_name"]] = scrape(f"{url.path}?{url.query}&seconds=2")
    assert len(targets) == 2 and services == {labels[-1]: {labels} for labels in expected}


@thorough
@pytest.mark.parametrize("is_root", [False, True], ids=["non-root", "root"])
def test_the_lttng_sidecar(kubelet, newest_runtime, ust0, tmp_path, is_root):
    require("lttng", "lttng-sessiond", "babeltrace2")
    cluster, shop = kubelet.cluster, dotnet_image(newest_runtime, app=["Tally"])
    shop.layers += [(("/ust0", ust0), *libraries_of(*ust0.glob("*.so.*")))]
    shop.env = variables(with_ust0("/ust0"))
    removal = [{"op": "remove", "path": "/spec/template/spec/securityContext"}]
    patches = [{"target": {"name": "shop"}, "patch": json.dumps(removal)}] * is_root
    folder = overlay(tmp_path, "examples/lttng-sidecar", ["as-root"] * is_root, patches=patches)
    namespace = cluster.namespace("baseline" if is_root else "restricted")
    pod = deploy(kubelet, namespace, folder, shop=shop)

    inside = "exec", "-n", pod.namespace, pod.name, "-c", "sideflame", "--"
    listing = *inside, "lttng", "--no-sessiond", "list", "--userspace"

    def has_registered():
        listed = cluster.kubectl(*listing, status=None)
        print(listed.stderr, *(found.log.read_text() for found in pod.containers.values()))
        return "dotnet" in listed.stdout

    wait_until(has_registered, "it registers")
    command = [*cluster.command, *inside, "sideflame", "collect"]
    command += ["--format", "perfcollect", "-o", "-"]
    with (tmp_path / "shop.trace.zip").open("wb") as output:
        pipes = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": subprocess.PIPE}
        with Recorder(command, text=True, env=cluster.env, **pipes) as recorder:
            try:
                await_line(recorder, "Tracing ")
                pod.containers["shop"].tell(" ".join(WORK), "done")
            finally:
                pod.containers["shop"].kill()
            recorder.finish()
    with zipfile.ZipFile(tmp_path / "shop.trace.zip") as archive:
        archive.extractall(tmp_path / "trace")
    assert_work(read_events(tmp_path / "trace"))


def as_container(name, service):
    """A Compose service in a pod's terms. No setting of it may be one that is not carried over."""
    ignored = {"build", "depends_on", "restart", "networks", "entrypoint", "pid"}
    carried = {"image", "user", "command", "read_only", "security_opt", "volumes"}
    assert set(service) <= {*ignored, *carried, "mem_limit"}
    security = dict(zip(("runAsUser", "runAsGroup"), ids(service["user"]), strict=True))
    security |= {
        "readOnlyRootFilesystem": service.get("read_only", False),
        "allowPrivilegeEscalation": "no-new-privileges:true" not in service.get("security_opt", []),
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    spec = {"name": name, "image": service["image"], "securityContext": security}
    spec["args"] = service.get("command") or []
    spec["volumeMounts"] = [
        {"name": volume["source"], "mountPath": volume["target"]}
        for volume in service.get("volumes", [])
    ]
    if "mem_limit" in service:
        spec["resources"] = {"limits": {"memory": f"{int(service['mem_limit']) >> 20}Mi"}}
    return spec


@thorough
@pytest.mark.parametrize("user", ["1654:1654", "0:0"])
def test_the_compose_example(kubelet, receiver, newest_runtime, go, tmp_path, user):
    """Compose itself reads the file, which takes no engine."""
    compose, shop = (
        fetch_or_skip("compose"),
        kubelet.add_image("shop", dotnet_image(newest_runtime)),
    )
    env = {"APP_IMAGE": shop, "APP_USER": user, "SIDEFLAME_IMAGE": f"sideflame:{TAG}"}
    env |= {"PYROSCOPE_URL": receiver.url, "HOME": str(tmp_path), "PATH": os.defpath}
    env["DOCKER_HOST"] = f"unix://{tmp_path}/no-engine"
    command = [compose, "-f", DEPLOY / "compose.yaml", "config", "--format", "json"]
    project = json.loads(subprocess.check_output(command, env=env))

    services = project["services"]
    spec = {
        "containers": [as_container(name, services[name]) for name in ("app", "sideflame")],
        "volumes": [{"name": name, "emptyDir": {}} for name in project["volumes"]],
        "shareProcessNamespace": services["sideflame"]["pid"] == "service:app",
    }
    pod = kubelet.run(kubelet.cluster.namespace("baseline"), spec)
    found, log = pushed_labels(go, pod, receiver, 1)
    assert len(found) == 1 and "with the agent engine" in log


@thorough
def test_the_images_recipe_names_each_stage_and_architecture(tmp_path):
    env = {"REGISTRY": "mine", "HOME": str(tmp_path), "DOCKER_HOST": f"unix://{tmp_path}/no-engine"}
    command = [fetch_or_skip("compose"), "-f", DEPLOY / "images.yaml", "config", "--format", "json"]
    services = json.loads(subprocess.check_output(command, env=env))["services"].values()
    stages = {service["image"]: service["build"]["target"] for service in services}
    assert stages == {f"mine/{name}:{TAG}": stage for name, stage in TARGETS.items()}
    for build in (service["build"] for service in services):
        assert build["platforms"] == ["linux/amd64", "linux/arm64"]
        assert f" AS {build['target']}\n" in Path(build["context"], build["dockerfile"]).read_text()
