"""The kubectl plugin through a real kubectl, API server, kubelet and containerd."""

import gzip
import json
import os
import random
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path
from urllib.parse import quote_plus
from xml.etree import ElementTree

import pytest

from cluster import DEPLOY, MANIFESTS
from containers import STATIC
from kubelet import BUSYBOX
from laptop import (
    DEFAULT_SECCOMP,
    PLUGIN,
    RESTRICTED,
    SEVENTY,
    USER,
    await_clean,
    await_recording,
    container,
    is_clean,
    processes,
    run_pod,
)
from live import info, shares, wait_until
from oci import Image, dotnet_image, java_image, programs_layer

thorough = pytest.mark.thorough


def ids_of(ephemeral):
    return ephemeral["securityContext"]["runAsUser"], ephemeral["securityContext"]["runAsGroup"]


def grant(cluster, namespace, rules):
    group = f"/apis/rbac.authorization.k8s.io/v1/namespaces/{namespace}"
    binding = {
        "metadata": {"name": "guest"},
        "roleRef": {"kind": "Role", "name": "guest"},
        "subjects": [{"kind": "User", "name": "guest"}],
    }
    cluster.call("PUT", f"{group}/roles/guest", {"metadata": {"name": "guest"}, "rules": rules})
    cluster.call("PUT", f"{group}/rolebindings/guest", binding)
    review = {"user": "guest", "resourceAttributes": {"namespace": namespace}}

    def is_as_granted(rule):
        resource, _, subresource = rule["resources"][0].partition("/")
        asked = {"verb": rule["verbs"][0], "resource": resource, "subresource": subresource}
        review["resourceAttributes"] |= asked
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        return cluster.call("POST", path, {"spec": review})["status"]["allowed"] == (rule in rules)

    wait_until(lambda: all(map(is_as_granted, plugin_rules(cluster))), "the role applies")


def plugin_rules(cluster):
    return cluster.render(MANIFESTS / "plugin-role")[0]["rules"]


def test_an_ordinary_pod_gives_every_output_and_keeps_nothing(kubelet, laptop, newest_runtime):
    pod = run_pod(kubelet, dotnet_image(newest_runtime, USER))
    title = "a \"b\" 'c' $(touch x) `touch y` * \\ -o é"
    names = ["-a $b; 'c'.html", "é.pb.gz", "shop.nettrace", "shop.svg"]
    options = ["--title", title, "-d1", "-o", names[0], f"--output={names[1]}", "-o", names[2]]
    lines = laptop.folder.with_name("lines")
    laptop.add_program(
        "kubectl", f'printf "%s\\0" "$*" >>{lines}; exec {kubelet.cluster.tools}/kubectl "$@"'
    )
    said = laptop.run(pod, *options, "-f", laptop.folder / names[3])

    assert laptop.files() == sorted(names) and f"Wrote {names[1]}\n" in said
    assert SEVENTY in laptop.output.decode() and "Using the agent engine" in said
    assert SEVENTY in (laptop.folder / names[0]).read_text()
    assert SEVENTY.encode() in gzip.decompress((laptop.folder / names[1]).read_bytes())
    assert shares(laptop.folder / names[2])[SEVENTY] > 25
    assert not info(laptop.folder / names[2])["truncated"]
    assert title in [element.text for element in ElementTree.parse(laptop.folder / names[3]).iter()]
    assert is_clean(pod) and not pod.ephemeral_containers()
    # Proxies commonly refuse a request line of over 8 KiB.
    assert max(len(quote_plus(line)) for line in lines.read_text().split("\0")) < 6000


@thorough
def test_a_distroless_pod_with_a_user_that_only_its_image_knows(kubelet, laptop, newest_runtime):
    """As someone who has just the shipped role, in a namespace that is restricted."""
    pod = run_pod(kubelet, dotnet_image(newest_runtime, USER, has_shell=False))
    grant(kubelet.cluster, pod.namespace, plugin_rules(kubelet.cluster))
    said = laptop.run(pod, "--context", "guest", "-d", 1)
    assert "Container shop has no shell." in said and "runs as 1654:2000" in said
    (page,) = laptop.folder.iterdir()
    assert re.fullmatch(r"shop_\d{8}_\d{6}\.html", page.name) and SEVENTY in page.read_text()
    _, second = pod.ephemeral_containers()
    assert ids_of(second) == USER and second["securityContext"].items() >= RESTRICTED.items()

    assert "Pod Security forbids --perf" in laptop.run(pod, "--perf", status=1)
    assert len(pod.ephemeral_containers()) == 2 and laptop.files() == [page.name]


@thorough
@pytest.mark.parametrize(
    ("kind", "user", "has_shell"),
    [
        pytest.param("dotnet", (0, 0), False, id="dotnet-root-distroless"),
        pytest.param("jvm", USER, False, id="jvm-non-root-distroless"),
        pytest.param("jvm", (0, 0), True, id="jvm-root-ordinary"),
    ],
)
def test_each_kind_of_target(kubelet, laptop, newest_runtime, default_jdk, kind, user, has_shell):
    if kind == "jvm":
        image = java_image(default_jdk, user, has_shell=has_shell)
    else:
        image = dotnet_image(newest_runtime, user, has_shell=has_shell)
    pod = run_pod(kubelet, image, "restricted" if user[0] else "baseline")
    method = "Guest.seventy(long, int)" if kind == "jvm" else SEVENTY
    assert "Using the agent engine" in laptop.profile(pod, method=method)
    if has_shell:
        assert not pod.ephemeral_containers()
        return
    scout, kept = pod.ephemeral_containers()
    assert ids_of(kept) == user
    assert f"Using the ephemeral container {kept['name']}" in laptop.profile(pod, method=method)
    assert len(pod.ephemeral_containers()) == 2
    wait_until(lambda: "terminated" in pod.state(scout["name"]), "the first has ended")


@thorough
def test_known_ids_take_one_container_until_it_ends(kubelet, laptop, newest_runtime):
    image = dotnet_image(newest_runtime, USER, has_shell=False)
    own = {key: value for key, value in RESTRICTED.items() if key != "seccompProfile"}
    shared = {**DEFAULT_SECCOMP}
    own["runAsUser"], shared["runAsUser"], shared["runAsGroup"] = USER[0], 7, USER[1]
    spec = {"securityContext": shared, "containers": [container(image, security=own)]}
    pod = kubelet.run(kubelet.cluster.namespace("restricted"), spec)
    laptop.profile(pod)
    (first,) = pod.ephemeral_containers()
    pod.container(first["name"]).kill()
    laptop.profile(pod)
    assert [ids_of(found) for found in pod.ephemeral_containers()] == [USER, USER]


@thorough
@pytest.mark.parametrize(
    ("capabilities", "level"),
    [
        ({"drop": ["ALL"]}, "baseline"),
        ({"add": ["NET_ADMIN"]}, "privileged"),
    ],
)
def test_root_gets_the_targets_capabilities(kubelet, laptop, newest_runtime, capabilities, level):
    image = dotnet_image(newest_runtime, has_shell=False)
    spec = {
        "containers": [container(image, security={**DEFAULT_SECCOMP, "capabilities": capabilities})]
    }
    pod = kubelet.run(kubelet.cluster.namespace(level), spec)
    laptop.profile(pod)
    assert pod.ephemeral_containers()[-1]["securityContext"]["capabilities"] == capabilities


@thorough
@pytest.mark.parametrize("flag", ["--perf", "--perf=admin"])
def test_perf_gives_the_kernels_frames(perf_events, kubelet, laptop, newest_runtime, flag):
    pod = run_pod(kubelet, dotnet_image(newest_runtime, USER), "privileged")
    said = laptop.profile(pod, flag)
    assert re.search(r"Engine +perf", said) and "user frames only" not in said
    if flag == "--perf":
        assert "Using the ephemeral" in laptop.profile(pod, flag)
        assert "Using the agent" in laptop.profile(pod, "--ephemeral")


@thorough
@pytest.mark.parametrize("tmp", ["none", "too small", "emptyDir"])
def test_a_read_only_root(kubelet, laptop, newest_runtime, tmp):
    security = {**RESTRICTED, "readOnlyRootFilesystem": True}
    image = dotnet_image(newest_runtime, USER)
    place = "/sockets" if tmp == "none" else "/tmp"
    mounts = [{"name": "tmp", "mountPath": place}]
    volume = {"medium": "Memory", "sizeLimit": "512Ki"} if tmp == "too small" else {}
    spec = {"containers": [container(image, security=security, volumeMounts=mounts)]}
    spec["volumes"] = [{"name": "tmp", "emptyDir": volume}]
    pod = kubelet.run(kubelet.cluster.namespace("restricted"), spec)
    if tmp == "none":
        assert "has no folder where" in laptop.run(pod, verb="doctor", status=1)
        assert "/tmp" in laptop.output.decode()
        return
    said = laptop.profile(pod)
    assert "has no room in /tmp" in said if tmp == "too small" else not pod.ephemeral_containers()
    assert not [p for p in pod.containers["shop"].path("/tmp").glob(".side*") if p.is_dir()]


@thorough
@pytest.mark.parametrize("shares_pids", [False, True], ids=["apart", "shared pids"])
def test_several_containers(kubelet, laptop, newest_runtime, default_jdk, shares_pids):
    proxy = kubelet.busybox_image(["cat"], USER)
    billing = java_image(default_jdk, USER, has_shell=False)
    spec = {
        "containers": [container(proxy, "proxy"), container(dotnet_image(newest_runtime, USER))]
    }
    spec["initContainers"] = [container(billing, "billing", restartPolicy="Always")]
    spec["shareProcessNamespace"] = shares_pids
    default = {"kubectl.kubernetes.io/default-container": "shop"}
    pod = kubelet.run(kubelet.cluster.namespace("restricted"), spec, annotations=default)

    assert "Taking container shop, of: proxy shop billing." in laptop.profile(pod)
    laptop.profile(pod, "-c", "billing", "--name", "Guest", method="Guest.seventy(long, int)")
    assert "no managed process" in laptop.run(pod, "-cproxy", status=1)
    assert "no managed process called Guest" in laptop.run(pod, "--name=Guest", status=1)
    assert "it has: proxy shop billing" in laptop.run(pod, "-c", 'x")]}{.spec', status=1)
    default = "kubectl.kubernetes.io/default-container=billing"
    kubelet.cluster.kubectl("annotate", "--overwrite", "-n", pod.namespace, "pod/shop", default)
    laptop.profile(pod, method="Guest.seventy(long, int)")
    assert not laptop.files()


@thorough
def test_a_workload_stands_for_one_of_its_pods(kubelet, laptop, newest_runtime):
    namespace = kubelet.cluster.namespace("restricted")
    kubelet.cluster.kubectl("apply", "-n", namespace, "-k", MANIFESTS / "examples/shop")
    template = kubelet.cluster.render(MANIFESTS / "examples/shop")[0]["spec"]["template"]
    workload = kubelet.admit(namespace, template["spec"], "pending", "away", **template["metadata"])
    workload.name = "deploy/shop"
    assert "deploy/shop has no running pod" in laptop.run(workload, status=1)
    (shop,) = template["spec"]["containers"]

    def add(name, image, **more):
        spec = {**template["spec"], "containers": [{**shop, "image": image}], **more}
        return kubelet.admit(namespace, spec, name, **template["metadata"])

    def has_crashed(pod):
        return pod.statuses().get("shop", {}).get("restartCount") and "running" not in pod.state(
            "shop"
        )

    # By name and by age, one of those that crash would come first or last.
    crashing = [add("shop-0", kubelet.busybox_image(["false"]), restartPolicy="Always")]
    ready = add("shop-1", dotnet_image(newest_runtime)).wait()
    crashing += [add("shop-2", kubelet.busybox_image(["false"]), restartPolicy="Always")]
    wait_until(lambda: all(map(has_crashed, crashing)), "they have crashed")
    kubelet.cluster.kubectl("wait", "-n", namespace, "--for=condition=Ready", "pod/shop-1")
    assert "Taking pod shop-1." in laptop.profile(workload)
    inside = "exec", "-n", namespace, "deploy/shop", "--", "cat", "/etc/hostname"
    assert kubelet.cluster.kubectl(*inside).stdout == "shop-1\n"
    for pod in crashing:
        kubelet.cluster.call("DELETE", pod.path)
    for ready.name in "po/shop-1", "pods/shop-1":
        assert "there is no process 999" in laptop.run(ready, "-p", 999, status=1)
    kubelet.cluster.kubectl("expose", "-n", namespace, "deploy/shop", "--port=80")
    workload.name = "service/shop"
    assert "Taking pod shop-1." in laptop.run(workload, "-p", 999, status=1)

    other = kubelet.cluster.render(MANIFESTS / "examples/shop")[0]
    ((key, value),) = template["metadata"]["labels"].items()
    terms = [(key, "In", ["till", value]), (key, "NotIn", ["till"]), ("x", "DoesNotExist", [])]
    terms = [dict(zip(("key", "operator", "values"), term, strict=True)) for term in terms]
    other["metadata"]["name"], other["spec"]["selector"] = "other", {"matchExpressions": terms}
    kubelet.cluster.kubectl("apply", "-n", namespace, "-f", "-", input=json.dumps(other))
    workload.name = "deploy/other"
    assert "Taking pod shop-1." in laptop.run(workload, "-p", 999, status=1)
    finalizer = json.dumps({"metadata": {"finalizers": ["example.com/hold"]}})
    kubelet.cluster.kubectl("patch", "-n", namespace, "pod/shop-1", "-p", finalizer)
    kubelet.cluster.kubectl("delete", "-n", namespace, "pod/shop-1", "--wait=false")
    assert "has no running pod" in laptop.run(workload, status=1)


@thorough
@pytest.mark.parametrize("shell", ["dash", "bash --posix", "busybox sh"])
def test_ctrl_c_gives_the_profile_so_far(kubelet, laptop, newest_runtime, shell):
    pod = run_pod(kubelet, dotnet_image(newest_runtime, USER))
    laptop.command = [shutil.which(shell.split()[0]), *shell.split()[1:], PLUGIN]
    if "busybox" in shell:
        laptop.env["PATH"] = f"{kubelet.busybox}/bin:{laptop.cluster.tools}"
    process = laptop.start(pod, "-d", 0, "-o", "so far.nettrace", "-o", "so far.html")
    await_recording(pod)
    os.killpg(process.pid, signal.SIGINT)
    assert "Stopping" in laptop.finish(process)
    assert SEVENTY in (laptop.folder / "so far.html").read_text()
    assert not info(laptop.folder / "so far.nettrace")["truncated"] and is_clean(pod)
    laptop.profile(pod, "--ephemeral")


@thorough
def test_a_second_signal_does_not_cut_the_clean_up_short(kubelet, laptop, newest_runtime):
    """A lost connection can give the pod's shell both SIGPIPE and SIGTERM."""
    pod = run_pod(kubelet, dotnet_image(newest_runtime, USER))
    process = laptop.start(pod, "-d", 0, "-o", "a.html")
    await_recording(pod)
    first_named = {name: pid for pid, name in sorted(processes(pod).items(), reverse=True)}
    script = "kill -STOP $2; kill -PIPE $1; sleep 1; kill $1; sleep 1; kill -CONT $2"
    command = "sh", "-c", script, "sh", str(first_named["sh"]), str(first_named["sideflame"])
    kubelet.cluster.kubectl("exec", "-n", pod.namespace, pod.name, "--", *command)
    laptop.finish(process, status=1)
    await_clean(pod)


@thorough
def test_a_failure_leaves_nothing_on_either_side(kubelet, laptop, newest_runtime):
    pod = run_pod(kubelet, dotnet_image(newest_runtime, USER))
    (laptop.folder / "old.html").write_text("old")

    def check(said, expected):
        assert expected in said
        assert laptop.files() == ["old.html"] and (laptop.folder / "old.html").read_text() == "old"
        await_clean(pod)

    outputs = "-o", "new.svg", "-o", "old.html"
    process = laptop.start(pod, "-d", 0, *outputs)
    await_recording(pod)
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    (kubectl,) = [
        pid for pid in children if b"\0exec\0" in Path(f"/proc/{pid}/cmdline").read_bytes()
    ]
    os.kill(int(kubectl), signal.SIGKILL)
    check(laptop.finish(process, status=1), "ended before the answer came")

    check(laptop.run(pod, *outputs, "--nonsense", status=2), "unknown option --nonsense")
    check(laptop.run(pod, *outputs, "-p", 999, status=1), "there is no process 999")
    check(laptop.run(pod, *outputs, "-o", "missing/a.html", status=1), "cannot write missing/a")

    process = laptop.start(pod, "-d", 0, *outputs)
    wait_until(lambda: "sideflame" in processes(pod).values(), "it runs")
    time.sleep(1)
    pod.containers["shop"].kill()
    assert "ended before the answer came" in laptop.finish(process, status=1)
    assert "is not running" in laptop.run(pod, status=1) and laptop.files() == ["old.html"]


@thorough
def test_a_container_near_its_memory_limit_is_spared(kubelet, laptop, newest_runtime):
    image = dotnet_image(newest_runtime, USER)
    pod = run_pod(kubelet, image, resources={"limits": {"memory": "64Mi"}})
    assert "MiB of memory left" in laptop.run(pod, status=1) and is_clean(pod)
    laptop.profile(pod, "--ephemeral")


@thorough
def test_each_missing_right_is_named(kubelet, laptop, newest_runtime):
    image = dotnet_image(newest_runtime, USER, app=("Lab", "idle"), has_shell=False)
    pod, rules = run_pod(kubelet, image), plugin_rules(kubelet.cluster)
    for rule in rules:
        grant(kubelet.cluster, pod.namespace, [other for other in rules if other is not rule])
        said = laptop.run(pod, "--as=guest", status=1)
        assert "RBAC does not let you" in said
        assert f"[{', '.join(rule['verbs'])}] on the resource {rule['resources'][0]}" in said
    assert not pod.ephemeral_containers()
    pod.name = "other"
    assert '"other" not found' in laptop.run(pod, status=1)


@thorough
def test_an_image_that_cannot_be_pulled_or_run(kubelet, laptop, newest_runtime):
    image = dotnet_image(newest_runtime, USER, has_shell=False)
    security = {**RESTRICTED, "runAsUser": USER[0], "runAsGroup": USER[1]}
    spec = {"containers": [container(image, security=security)]}
    pod = kubelet.run(kubelet.cluster.namespace("restricted"), spec)
    laptop.env["SIDEFLAME_DEBUG_IMAGE"] = "absent:1"
    for _ in range(2):
        said = laptop.run(pod, status=1)
        assert re.search("cannot pull absent:1: (ErrImagePull|ImagePullBackOff)", said)
    assert len(pod.ephemeral_containers()) == 1 and "--image" in said
    empty = kubelet.add_image("empty", Image(entrypoint=["none"]))
    assert "needs sh" in laptop.run(pod, "--image", empty, status=1)
    odd = 'a","command":["$(x)"]\\'
    assert f"invalid image name {json.dumps(odd)}" in laptop.run(pod, "--image", odd, status=1)

    mirror = f"--image={BUSYBOX}"
    with kubelet.stopped():
        said = laptop.run(pod, mirror, "--ephemeral", "--start-timeout", 1, status=1)
    assert "has not started in 1 s" in said
    assert "Using the ephemeral" in laptop.profile(pod, mirror)
    assert "Using the ephemeral" in laptop.profile(pod)


@thorough
def test_a_pod_below_the_level_that_is_now_enforced(kubelet, laptop, newest_runtime):
    pod = run_pod(kubelet, dotnet_image(newest_runtime), "baseline")
    stricter = "pod-security.kubernetes.io/enforce=restricted"
    kubelet.cluster.kubectl("label", "--overwrite", "namespace", pod.namespace, stricter)
    laptop.profile(pod)
    assert "below the level that is now enforced" in laptop.run(pod, "--ephemeral", status=1)


@thorough
def test_what_a_pod_answers_stays_text(kubelet, laptop):
    """Here the image's `sh` answers whatever the test has put in /tmp."""
    script = (
        b"#!/bin/dash\ncase $2 in pod_probe*) echo fit $(uname -m) /tmp; exit; esac\n"
        b"head -c $5 >/dev/null; cat /tmp/reply; printf 'a\\033[2Jb' >&2\n"
    )
    layers = [programs_layer("dash", "uname", "head", "cat"), (("/bin/sh", script),)]
    pod = run_pod(kubelet, Image(layers, ["cat"], USER))
    reply = pod.containers["shop"].path("/tmp/reply")

    for line in "../x.sh:1", "a_1./../x.json:1", "a_1.sh:1", "a_1.html:a[$(touch x)]", "*":
        reply.write_text(f"done 0 {line}\nx")
        assert "makes no sense" in laptop.run(pod, status=1) and not laptop.files()
    reply.write_text("done 0 2-a.html:1\nx")
    assert "makes no sense" in laptop.run(pod, "-o", "a.html", status=1) and not laptop.files()

    reply.write_text("done 0 1-a.html:2\nx")
    assert "cut short" in laptop.run(pod, "-o", "a.html", status=1) and not laptop.files()

    data = random.Random(1).randbytes(300000)
    (laptop.folder / "link.pprof").symlink_to("real")
    reply.write_bytes(b"done 0 1-../../x:%d stdout:5\n%bc\x1b[Hd" % (len(data), data))
    assert "a[2Jb" in laptop.run(pod, "-o", "link.pprof") and laptop.output == b"c[Hd"
    assert (
        laptop.files() == ["link.pprof", "real"] and (laptop.folder / "real").read_bytes() == data
    )
    reply.write_bytes(b"done 0 stdout:%d\n%b" % (len(data), data))
    laptop.run(pod, "-o", "-")
    assert laptop.output == data


@thorough
def test_an_installed_plugin_finds_the_pods_binary(kubelet, laptop, newest_runtime, tmp_path):
    pod = run_pod(kubelet, dotnet_image(newest_runtime, USER))
    prefix, machine = tmp_path / "a prefix", os.uname().machine
    for folder in "bin", "lib/sideflame", "links":
        (prefix / folder).mkdir(parents=True)
    shutil.copy(PLUGIN, prefix / "bin")
    (tmp_path / PLUGIN.name).symlink_to(prefix / "links/plugin")
    (prefix / "links/plugin").symlink_to(f"../bin/{PLUGIN.name}")
    laptop.env["PATH"] = laptop.env["PATH"].replace(str(DEPLOY), str(tmp_path))
    assert "no static sideflame for x86_64 or aarch64" in laptop.run(pod, status=1)

    other, number = ("aarch64", 183) if machine == "x86_64" else ("x86_64", 62)
    foreign = prefix / f"lib/sideflame/sideflame-linux-{other}"
    foreign.write_bytes(STATIC.read_bytes()[:18] + bytes([number, 0]))
    assert f"no static sideflame for {machine}\n" in laptop.run(pod, status=1)
    shutil.copy(STATIC, prefix / f"lib/sideflame/sideflame-linux-{machine}")
    laptop.run(pod, "-d", 1, "-f", "asprof", "-o", "collapsed")
    assert SEVENTY in (laptop.folder / "asprof").read_text()

    laptop.env["SIDEFLAME_BINARY"] = str(foreign)
    assert f"is no program for {machine}" in laptop.run(pod, status=1)
    shutil.rmtree(prefix / "lib")
    laptop.env["SIDEFLAME_BINARY"] = str(STATIC)
    laptop.run(pod, "-d", 1, "--format", "speedscope")
    (written,) = laptop.folder.glob("shop_*.speedscope.json")
    assert SEVENTY in written.read_text()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "name a pod"),
        ("Shop;x", "is not a pod's name"),
        ("shop -c", "-c needs a value"),
        ("shop other", "'other' is not a process id"),
        ("shop 1 --name Shop", "not both"),
        ("--app here shop", "put the pod before"),
        ("heap shop other", "'other' is not a process id"),
        ("shop --all", "--all is for profile, with a workload"),
        ("heap deploy/shop --all", "--all is for profile"),
        ("stacks shop --fetch-symbols", "give --symbols the folder"),
        ("collect shop --format ctf", "CTF is a folder"),
        ("shop -- dotnet", "takes no command"),
    ],
)
def test_a_wrong_call(line, message, tmp_path):
    (tmp_path / "kubectl").symlink_to(shutil.which("false"))
    env = {"PATH": f"{tmp_path}:{os.defpath}"}
    done = subprocess.run([PLUGIN, *line.split()], capture_output=True, text=True, env=env)
    assert done.returncode == 2 and message in done.stderr
