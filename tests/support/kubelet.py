"""A real kubelet and containerd as the cluster's one node, and the pods that tests run on it."""

import contextlib
import json
import os
import secrets
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from live import children_of, wait_until
from oci import Image, Store, busybox_root
from sandbox import NODE_ADDRESS, PATH, in_network

BUSYBOX = "busybox:1.37"
NODE_NAME = "node"
SOCKET = "/run/containerd/containerd.sock"
CNI_PLUGINS = Path("/usr/lib/cni")
CONTAINERD = """
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs",
  "io.containerd.snapshotter.v1.btrfs", "io.containerd.snapshotter.v1.devmapper",
  "io.containerd.snapshotter.v1.zfs"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "docker.io/library/pause:1"
restrict_oom_score_adj = true # Lowering it takes CAP_SYS_RESOURCE.
disable_apparmor = true # Its profile would be loaded into the machine's kernel.
disable_cgroup = {lacks_controllers}
cni = {{ bin_dir = "{plugins}", conf_dir = "{folder}/cni" }}
registry = {{ config_path = "{folder}/registries" }}
"""
ADDRESSES = {
    "type": "host-local",
    "subnet": "10.98.0.0/24",
    "routes": [{"dst": f"{NODE_ADDRESS}/32"}],
}
NETWORK = {
    "cniVersion": "0.4.0",
    "name": "pods",
    "plugins": [{"type": "ptp", "ipam": ADDRESSES}],
}
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "containerRuntimeEndpoint": f"unix://{SOCKET}",
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "protectKernelDefaults": True,
    "makeIPTablesUtilChains": False,
    "volumePluginDir": "/var/lib/kubelet/volume-plugins",
    "oomScoreAdj": 0,
    "failSwapOn": False,
    "resolvConf": "",
    "evictionHard": {"memory.available": "1Mi"},
    "imageGCHighThresholdPercent": 100,
    "localStorageCapacityIsolation": False,
}


def full_name(name):
    name = name if "/" in name else f"library/{name}"
    return f"docker.io/{name}" if ":" in name else f"docker.io/{name}:latest"


class Container:
    """One that runs. Its `process` is the folder of its first process in the node's /proc."""

    def __init__(self, pod, status):
        self.pod, self.name, self.id = pod, status["name"], status["containerID"].split("/")[-1]
        root = pod.kubelet.sandbox.root
        task = root / "run/containerd/io.containerd.runtime.v2.task/k8s.io" / self.id
        self.process = root / "proc" / (task / "init.pid").read_text()
        self.log = pod.log_of(self.name)

    def path(self, inside):
        return self.process / "root" / inside.lstrip("/")

    def kill(self, how=signal.SIGKILL):
        """Returns its exit status."""
        self.pod.kubelet.ctr("task", "kill", f"--signal={how.name}", self.id)

        def ended():
            status = self.pod.statuses()[self.name]
            return status["state"].get("terminated") or status["lastState"].get("terminated")

        return wait_until(ended, "it has ended")["exitCode"]

    def tell(self, line, answer):
        (self.process / "fd/0").write_text(line + "\n")
        wait_until(lambda: f" {answer}\n" in self.log.read_text(), "it answers")


class Pod:
    def __init__(self, kubelet, manifest):
        self.kubelet, self.spec, self.containers = kubelet, manifest["spec"], {}
        self.name, self.namespace, self.uid = map(
            manifest["metadata"].get, ("name", "namespace", "uid")
        )
        self.path = f"/api/v1/namespaces/{self.namespace}/pods/{self.name}"

    def read(self):
        return self.kubelet.cluster.call("GET", self.path)

    def statuses(self):
        status = self.read()["status"]
        kinds = "initContainerStatuses", "containerStatuses", "ephemeralContainerStatuses"
        return {found["name"]: found for kind in kinds for found in status.get(kind, [])}

    def state(self, name):
        return self.statuses().get(name, {}).get("state", {})

    def log_of(self, name):
        folder = f"var/log/pods/{self.namespace}_{self.name}_{self.uid}"
        return self.kubelet.sandbox.folder / folder / name / "0.log"

    def container(self, name):
        """Waits until it runs."""

        def runs():
            state = self.state(name)
            assert "terminated" not in state, (state, self.log_of(name).read_text())
            reason = state.get("waiting", {}).get("reason", "PodInitializing")
            assert reason in ("ContainerCreating", "PodInitializing"), state
            return "running" in state

        wait_until(runs, f"{name} runs; see {self.kubelet.sandbox.folder}/kubelet.log")
        return Container(self, self.statuses()[name])

    def wait(self):
        for spec in *self.spec.get("initContainers", []), *self.spec["containers"]:
            found = self.containers[spec["name"]] = self.container(spec["name"])
            if self.kubelet.images[spec["image"]].says_ready:
                wait_until(lambda log=found.log: " ready\n" in log.read_text(), "it is ready")
        return self

    def ephemeral_containers(self):
        return self.read()["spec"].get("ephemeralContainers", [])

    def in_network(self, function, *args):
        return in_network(next(iter(self.containers.values())).process, function, *args)


class Kubelet:
    def __init__(self, cluster, tools):
        if not (CNI_PLUGINS / "ptp").exists() or not shutil.which("runc", path=PATH):
            pytest.skip("runc or containernetworking-plugins is not installed")
        self.cluster, self.sandbox, self.tools = cluster, cluster.sandbox, tools
        self.store, self.images, self.pods = Store(), {}, []
        folder, cgroups = self.sandbox.folder, self.sandbox.root / "sys/fs/cgroup"
        controllers = cgroups / "cgroup.controllers"
        lacks_controllers = controllers.exists() and "memory" not in controllers.read_text()
        self.configure(folder, lacks_controllers)
        path = {"PATH": f"{tools}:{PATH}"}
        cluster.serve(tools / "containerd", path, config=folder / "containerd.toml")
        wait_until((self.sandbox.root / SOCKET[1:]).exists, "containerd listens")
        self.server = cluster.serve(
            tools / "kubelet",
            path,
            config=folder / "kubelet.json",
            kubeconfig=cluster.env["KUBECONFIG"],
            hostname_override=NODE_NAME,
            node_ip=NODE_ADDRESS,
            cert_dir=folder / "pki",
        )
        self.busybox = busybox_root(folder / "busybox")
        self.add_image(BUSYBOX, self.busybox_image(["sh"]))
        reaper = "trap '' CHLD; exec sleep 100000"
        self.add_image("pause:1", self.busybox_image(["sh", "-c", reaper], (65535, 65535)))

        def has_registered():
            assert self.server.poll() is None, (folder / "kubelet.log").read_text()[-4000:]
            return "spec" in cluster.call("GET", f"/api/v1/nodes/{NODE_NAME}", check=False)

        wait_until(has_registered, "the node has registered")

    def configure(self, folder, lacks_controllers):
        settings = {"lacks_controllers": json.dumps(lacks_controllers), "plugins": CNI_PLUGINS}
        no_limits = {"cgroupsPerQOS": False, "enforceNodeAllocatable": []}
        files = {
            "containerd.toml": CONTAINERD.format(folder=folder, **settings),
            "cni/pods.conflist": json.dumps(NETWORK),
            "kubelet.json": json.dumps(KUBELET | (no_limits if lacks_controllers else {})),
            # So a pull fails at once, at a closed port of the node's own loopback.
            "registries/docker.io/hosts.toml": 'server = "http://127.0.0.1:5000"\n',
        }
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)

    def ctr(self, *args, **options):
        command = self.sandbox.command(self.tools / "ctr", "--namespace=k8s.io", *args)
        done = subprocess.run(command, capture_output=True, check=False, env={}, **options)
        assert done.returncode == 0, done.stderr.decode()

    @contextlib.contextmanager
    def stopped(self):
        (pid,) = children_of(self.server.pid)
        os.kill(pid, signal.SIGSTOP)
        try:
            yield
        finally:
            # nsenter stops when its child does.
            for each in pid, self.server.pid:
                os.kill(each, signal.SIGCONT)

    def busybox_image(self, command, user=(0, 0)):
        return Image([(("/", self.busybox),)], command, user)

    def add_image(self, name, image):
        """Returns a name for it that no other image has had, unless `name` has a tag."""
        name = name if ":" in name else f"{name}:{secrets.token_hex(4)}"
        if name not in self.images:
            self.ctr("images", "import", "-", input=self.store.archive(full_name(name), image))
        self.images[name] = image
        return name

    def admit(self, namespace, spec, name="shop", node=NODE_NAME, **metadata):
        """A container's image may be an Image. Workloads end with their input, so it stays open."""
        spec = {"restartPolicy": "Never", **spec, "nodeName": node, "dnsPolicy": "Default"}
        for container in *spec.get("initContainers", []), *spec["containers"]:
            container["stdin"] = True
            if isinstance(container["image"], Image):
                container["image"] = self.add_image(container["name"], container["image"])
        manifest = {"metadata": {**metadata, "name": name}, "spec": spec}
        path = f"/api/v1/namespaces/{namespace}/pods"
        self.pods.append(Pod(self, self.cluster.call("POST", path, manifest)))
        return self.pods[-1]

    def run(self, *args, **options):
        return self.admit(*args, **options).wait()

    def processes(self):
        """Those in containers, by their pids on the node."""
        ours = (self.sandbox.root.parent / "ns/mnt").readlink()
        for process in (self.sandbox.root / "proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if (process / "ns/mnt").readlink() != ours:
                    yield process

    def remove_pods(self):
        """At once, since the next test's DaemonSet would see what is left."""
        while self.pods:
            self.cluster.call(
                "DELETE", self.pods.pop().path, {"gracePeriodSeconds": 0}, check=False
            )

        def kill_all():

            pids = [process.name for process in self.processes()]
            if pids:
                kill = self.sandbox.command("/bin/sh", "-c", 'kill -9 "$@"', "sh", *pids)
                subprocess.run(kill, capture_output=True, check=False)
            return not pids

        wait_until(kill_all, "the pods have ended")
