"""What a real API server makes of deploy/'s manifests, and their containers run as written."""

import contextlib
import http.client
import json
import os
import subprocess
import time
import zipfile

import pytest

from cluster import DEPLOY, MANIFESTS, overlay
from containers import APP_UID, bind
from dotnet_apps import UnavailableError, fetch
from images import ids
from kubelet import dotnet_image, image_of, java_image
from live import PATIENCE, Recorder, tell, wait_until
from lttng import WORK, assert_work, await_line, read_events, require, variables, with_ust0
from receiver import receive
from watching import need_feature, samples

SEVENTY = {"coreclr": "Lab.Split.Seventy()", "jvm": "Guest.seventy(long, int)"}
thorough = pytest.mark.thorough


@pytest.fixture
def kubelet(kubelet, images):
    need_feature("watch --push")
    need_feature("watch --listen")
    kubelet.images |= {f"REGISTRY/{name}:1": image for name, image in images.items()}
    return kubelet


def apply(cluster, namespace, folder):
    """Returns the pod template, and the name of each object by its kind."""
    objects = cluster.render(folder)
    text = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    strictly = "--server-side", "--validate=strict", "--warnings-as-errors"
    cluster.kubectl("apply", "-n", namespace, *strictly, "-f", "-", input=text)
    cluster.add_service_account(namespace)
    (template,) = [found["spec"]["template"] for found in objects if "spec" in found]
    return template, {found["kind"]: found["metadata"]["name"] for found in objects}


def listen_in(pod):
    """A receiver on the pod's own loopback."""
    return pod.in_network(pod.node.cleanup.enter_context, receive())


def deploy(kubelet, namespace, folder):
    """Run a manifest's pod. Returns it, and the receiver that its settings now name."""
    template, names = apply(kubelet.cluster, namespace, folder)
    pod = kubelet.admit(namespace, template["spec"], f"on-{kubelet.name}", **template["metadata"])
    receiver = listen_in(pod)
    if "ConfigMap" in names:
        path = f"/api/v1/namespaces/{namespace}/configmaps/{names['ConfigMap']}"
        settings = kubelet.cluster.call("GET", path)
        settings["data"] = {"PYROSCOPE_URL": receiver.url}
        kubelet.cluster.call("PUT", path, settings)
        kubelet.node.cleanup.callback(kubelet.cluster.call, "DELETE", path)
    return kubelet.start(pod), receiver


def await_watching(pod, count):
    sideflame = pod.containers["sideflame"]

    def has_them():
        assert sideflame.popen.poll() is None, sideflame.log.read_text()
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
    sideflame.control("kill")
    assert sideflame.popen.wait(PATIENCE) == 0, sideflame.log.read_text()
    found = set()
    for pushed in receiver.accepted:
        (pod.folder / "pushed").write_bytes(pushed.pprof)
        found |= hot_labels(go, pod.folder / "pushed")
    return found, sideflame.log.read_text()


def run_tenants(kubelet, runtime, jdk):
    """A root and a non-root pod. Returns the labels that they should get."""
    kubelet.images["shop"] = dotnet_image(kubelet.node, runtime, (APP_UID, 2000), has_shell=False)
    kubelet.images["billing"] = java_image(kubelet.node, jdk)
    expected = set()
    for name, kind in ("shop", "coreclr"), ("billing", "jvm"):
        spec = {"containers": [{"name": name, "image": name}]}
        pod = kubelet.run(kubelet.cluster.namespace("baseline"), spec, f"{name}-1")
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
        ("daemonset", ["scrape"], "privileged"),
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
def test_the_sidecar(kubelet, newest_runtime, default_jdk, go, tmp_path, example, kind):
    if kind == "jvm":
        kubelet.images["shop"] = java_image(kubelet.node, default_jdk, has_shell=False)
    else:
        kubelet.images["shop"] = dotnet_image(kubelet.node, newest_runtime, has_shell=False)
    namespace = kubelet.cluster.namespace("restricted" if example == "sidecar" else "baseline")
    pod, receiver = deploy(kubelet, namespace, overlay(tmp_path, f"examples/{example}"))
    assert pod.containers["shop"].process["user"]["uid"] == (1000 if example == "sidecar" else 0)
    found, log = pushed_labels(go, pod, receiver, 1)
    assert found == {(kind, namespace, pod.name, "shop")} and "with the agent engine" in log


@thorough
def test_the_daemon_set(perf_events, kubelet, newest_runtime, default_jdk, go, tmp_path):
    expected = run_tenants(kubelet, newest_runtime, default_jdk)
    kubelet.lockable_bytes = 64 << 10  # as on older nodes
    pod, receiver = deploy(kubelet, "sideflame", overlay(tmp_path, "examples/daemonset"))
    found, log = pushed_labels(go, pod, receiver, 2)
    assert found == expected
    with open("/proc/sys/kernel/perf_event_paranoid") as level:
        assert log.count("with the perf engine") == 2 or int(level.read()) > 2


@thorough
def test_the_daemon_set_for_scrapers(kubelet, newest_runtime, default_jdk, go, tmp_path):
    expected = run_tenants(kubelet, newest_runtime, default_jdk)
    folder = overlay(tmp_path, "examples/daemonset", ["scrape"])
    apply(kubelet.cluster, "sideflame", folder)
    (tmp_path / "token").write_text("sesame\n")
    secret = "secret", "generic", "sideflame", f"--from-file=token={tmp_path}/token"
    kubelet.cluster.kubectl("-n", "sideflame", "create", *secret)
    pod, _ = deploy(kubelet, "sideflame", folder)
    await_watching(pod, 2)
    (spec,) = pod.spec["containers"]

    def get(path, **headers):
        port = spec["ports"][0]["containerPort"]
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, PATIENCE)) as client:
            pod.in_network(client.connect)
            client.request("GET", path, headers=headers)
            response = client.getresponse()
            return response.status, response.read()

    assert get(spec["livenessProbe"]["httpGet"]["path"])[0] == 200
    assert get("/debug/pprof/profile")[0] == 401
    _, profile = get("/debug/pprof/profile?seconds=4", Authorization="Bearer sesame")
    (tmp_path / "scraped").write_bytes(profile)
    assert hot_labels(go, tmp_path / "scraped") == expected


@thorough
@pytest.mark.parametrize("is_root", [False, True], ids=["non-root", "root"])
def test_the_lttng_sidecar(kubelet, newest_runtime, ust0, tmp_path, is_root):
    require("lttng", "lttng-sessiond", "babeltrace2")
    node, cluster = kubelet.node, kubelet.cluster
    app = node.app(newest_runtime, "", name="Tally", env=variables(with_ust0("/ust0")), tmp=[])
    app.process["args"].pop()
    app.mounts.append(bind(node.reachable(ust0), "/ust0"))
    kubelet.images["shop"] = image_of(app)
    removal = [{"op": "remove", "path": "/spec/template/spec/securityContext"}]
    patches = [{"target": {"name": "shop"}, "patch": json.dumps(removal)}] * is_root
    folder = overlay(tmp_path, "examples/lttng-sidecar", ["as-root"] * is_root, patches=patches)
    pod, _ = deploy(kubelet, cluster.namespace("baseline" if is_root else "restricted"), folder)

    inside = "exec", "-n", pod.namespace, pod.name, "-c", "sideflame", "--"
    listing = *inside, "lttng", "--no-sessiond", "list", "--userspace"
    wait_until(lambda: "dotnet" in cluster.kubectl(*listing, status=None).stdout, "it registers")
    command = [cluster.tools / "kubectl", *inside, "sideflame", "collect"]
    command += ["--format", "perfcollect", "-o", "-"]
    with (tmp_path / "shop.trace.zip").open("wb") as output:
        pipes = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": subprocess.PIPE}
        with Recorder(command, text=True, env=cluster.env, **pipes) as recorder:
            try:
                await_line(recorder, "Tracing ")
                tell(pod.containers["shop"].popen, " ".join(WORK), "done")
            finally:
                pod.containers["shop"].control("kill", "KILL")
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
    if "pid" in service:
        spec["targetContainerName"] = service["pid"].removeprefix("service:")
    return spec


@thorough
@pytest.mark.parametrize("user", ["1654:1654", "0:0"])
def test_the_compose_example(kubelet, newest_runtime, go, tmp_path, user):
    """Compose itself reads the file, which takes no engine."""
    try:
        compose = fetch("compose")
    except UnavailableError as error:
        pytest.skip(str(error))
    kubelet.images["shop"] = dotnet_image(kubelet.node, newest_runtime)
    empty = {"containers": [{"name": "app", "image": "shop"}]}
    pod = kubelet.admit(kubelet.cluster.namespace("baseline"), empty)
    receiver = listen_in(pod)
    env = {"APP_IMAGE": "shop", "APP_USER": user, "SIDEFLAME_IMAGE": "REGISTRY/sideflame:1"}
    env |= {"PYROSCOPE_URL": receiver.url, "HOME": str(tmp_path), "PATH": os.defpath}
    env["DOCKER_HOST"] = f"unix://{tmp_path}/no-engine"
    command = [compose, "-f", DEPLOY / "compose.yaml", "config", "--format", "json"]
    project = json.loads(subprocess.check_output(command, env=env))

    pod.spec["volumes"] = [{"name": name, "emptyDir": {}} for name in project["volumes"]]
    for name in "app", "sideflame":
        pod.start(as_container(name, project["services"][name]))
    found, log = pushed_labels(go, pod, receiver, 1)
    assert len(found) == 1 and "with the agent engine" in log
