"""In place of a kubelet and containerd: runs the API server's pods under runc, as they are written.

A field that it does not know of a security context or a volume is an error, so that no test passes
by ignoring one.
"""

import base64
import ctypes
import json
import re
import secrets
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from containers import (
    DEFAULT_SECCOMP,
    DOCKER_CAPABILITIES,
    Container,
    bind,
    default_seccomp,
    tmpfs,
)
from exec_server import ExecServer
from live import wait_until

BUSYBOX = "busybox:1.37"
SECURITY_FIELDS = {
    *("runAsUser", "runAsGroup", "runAsNonRoot", "allowPrivilegeEscalation", "capabilities"),
    *("readOnlyRootFilesystem", "seccompProfile"),
}
STATUS_FIELDS = {
    "initContainers": "initContainerStatuses",
    "containers": "containerStatuses",
    "ephemeralContainers": "ephemeralContainerStatuses",
}


@dataclass
class Image:
    root: Path | None = None
    entrypoint: list = field(default_factory=list)
    user: tuple = (0, 0)
    env: list = field(default_factory=list)
    mounts: list = field(default_factory=list)
    says_ready: bool = False


def busybox_root(root):
    program = shutil.which("busybox")
    if not program or not subprocess.run(["ldd", program], capture_output=True).returncode:
        pytest.skip("busybox-static is not installed")
    (root / "bin").mkdir(parents=True)
    shutil.copy(program, root / "bin")
    for name in set(subprocess.check_output([program, "--list"], text=True).split()) - {"busybox"}:
        (root / "bin" / name).symlink_to("busybox")
    return root


def image_of(app, user=(0, 0), *, has_shell=True):
    mounts = [mount for mount in app.mounts if "type" not in mount]
    if has_shell:
        mounts.append(bind("/bin", "/bin"))
    else:
        mounts = [bind("/usr/lib", "/usr/lib") if m["source"] == "/usr" else m for m in mounts]
    env = app.process["env"][1:]
    return Image(None, app.process["args"], user, env, mounts, says_ready=True)


def dotnet_image(node, runtime, *user, mode="split", **options):
    return image_of(node.app(runtime, mode, tmp=[]), *user, **options)


def java_image(node, jdk, *user, **options):
    flags = ["-Xmx64m", "-XX:+UnlockDiagnosticVMOptions", "-XX:+DebugNonSafepoints"]
    return image_of(node.java_app(jdk, "Guest", "split", options=flags, tmp=[]), *user, **options)


class Pod:
    def __init__(self, kubelet, manifest):
        self.kubelet, self.node, self.spec = kubelet, kubelet.node, manifest["spec"]
        self.metadata = manifest["metadata"]
        self.name, self.namespace, self.uid = map(self.metadata.get, ("name", "namespace", "uid"))
        self.path = f"/api/v1/namespaces/{self.namespace}/pods/{self.name}"
        self.containers, self.statuses = {}, {}
        self.folder = self.node.folder / "kubelet/pods" / self.uid
        (kubelet.host / f"var/log/pods/{self.namespace}_{self.name}_{self.uid}").mkdir(parents=True)
        self.shm = self.volume_folder("shm")
        pause = ["sh", "-c", "trap '' CHLD; echo ready; exec cat"]
        busybox = bind(kubelet.images[BUSYBOX].root / "bin", "/bin")
        self.sandbox = Container(self.node, pause, uid=65535, mounts=[busybox]).start()

    def volume_folder(self, name):
        folder = self.folder / "volumes" / name
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(0o777)
        return folder

    def read(self, kind, name):
        path = f"/api/v1/namespaces/{self.namespace}/{kind}/{name}"
        return self.kubelet.cluster.call("GET", path)["data"]

    def mount(self, wanted):
        volume = next(v for v in self.spec["volumes"] if v["name"] == wanted["name"])
        folder = self.volume_folder(volume["name"])
        if "hostPath" in volume:
            folder = self.kubelet.host / volume["hostPath"]["path"].lstrip("/")
        elif "secret" in volume:
            for name, text in self.read("secrets", volume["secret"]["secretName"]).items():
                (folder / name).write_bytes(base64.b64decode(text))
        elif "projected" in volume:
            (folder / "namespace").write_text(self.namespace)
        else:
            assert "emptyDir" in volume
        return bind(folder, wanted["mountPath"], "ro" if wanted.get("readOnly") else "rw")

    def variable(self, entry):
        source = entry.get("valueFrom", {})
        if "fieldRef" in source:
            return self.metadata[source["fieldRef"]["fieldPath"].removeprefix("metadata.")]
        if reference := source.get("configMapKeyRef"):
            return self.read("configmaps", reference["name"])[reference["key"]]
        return entry["value"]

    def create(self, spec, image):
        own = spec.get("securityContext", {})
        security = {**self.spec["securityContext"], **own}
        assert set(security) <= SECURITY_FIELDS
        uid = security.get("runAsUser", image.user[0])
        gid = security.get("runAsGroup", 0 if "runAsUser" in security else image.user[1])
        assert uid or not security.get("runAsNonRoot")
        dropped, added = (own.get("capabilities", {}).get(key, []) for key in ("drop", "add"))
        held = [] if "ALL" in dropped else [c for c in DOCKER_CAPABILITIES if c not in dropped]
        held += added

        env = {"HOSTNAME": self.name, "KUBERNETES_SERVICE_HOST": "127.0.0.1"}
        env |= {entry["name"]: self.variable(entry) for entry in spec.get("env", [])}
        args = [
            re.sub(r"\$\$|\$\(([^)]*)\)", lambda m: env.get(m[1], m[0]) if m[1] else "$", word)
            for word in [*spec.get("command", image.entrypoint), *spec.get("args", [])]
        ]
        termination_log = self.folder / "containers" / spec["name"] / secrets.token_hex(4)
        termination_log.parent.mkdir(parents=True)
        termination_log.touch()
        mounts = [*image.mounts, bind(termination_log, "/dev/termination-log", "rw")]
        mounts += [{**bind(self.shm, "/dev/shm"), "options": ["rbind", "rw", "noexec"]}]
        mounts += map(self.mount, spec.get("volumeMounts", []))
        env = [*image.env, *(f"{name}={value}" for name, value in env.items())]
        container = Container(
            self.node, args, uid=uid, gid=gid, capabilities=held, env=env, mounts=mounts
        )
        container.mounts[1] = {**tmpfs("/dev"), "options": ["nosuid", "mode=755"]}
        container.put_in_pod(self.uid)
        container.is_read_only = security.get("readOnlyRootFilesystem", False)
        container.process["noNewPrivileges"] = not security.get("allowPrivilegeEscalation", True)
        if security.get("seccompProfile", {}).get("type") == "RuntimeDefault":
            container.linux["seccomp"] = default_seccomp(*held)
        if limit := spec.get("resources", {}).get("limits", {}).get("memory"):
            container.linux["resources"] = {
                "memory": {"limit": int(limit.removesuffix("Mi")) << 20}
            }
        lockable = self.kubelet.lockable_bytes
        container.process["rlimits"] = [
            {"type": "RLIMIT_MEMLOCK", "soft": lockable, "hard": lockable}
        ]
        if image.root:
            subprocess.run(["cp", "-al", f"{image.root}/.", container.root], check=True)
        if not (container.root / "tmp").exists():
            (container.root / "tmp").mkdir()
            (container.root / "tmp").chmod(0o1777)
        self.join_namespaces(container, spec)
        return container

    def join_namespaces(self, container, spec):
        owners = dict.fromkeys(["network", "ipc", "uts"], self.sandbox)
        if self.spec.get("hostPID"):
            del container.namespaces["pid"]
        elif self.spec.get("shareProcessNamespace"):
            owners["pid"] = self.sandbox
        elif target := spec.get("targetContainerName"):
            owners["pid"] = self.containers[target]
        for kind, owner in owners.items():
            container.namespaces[kind] = {"path": f"/proc/{owner.pid}/ns/{kind[:3]}"}

    def start(self, spec):
        """Returns the container's status."""
        status = {"name": spec["name"], "image": spec["image"], "imageID": "", "restartCount": 0}
        if not (image := self.kubelet.images.get(spec["image"])):
            message = f'failed to pull image "{spec["image"]}": not found'
            return {**status, "state": {"waiting": {"reason": "ErrImagePull", "message": message}}}
        container = self.create(spec, image)
        status["containerID"] = f"containerd://{container.id}"
        container.log = container.bundle / "log"
        with container.log.open("w") as log:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
            command = container.command()
            pid_file = container.bundle / "pid"
            command[-1:-1] = ["--pid-file", pid_file]
            container.popen = subprocess.Popen(command, text=True, bufsize=1, **pipes)
        self.node.cleanup.enter_context(container.popen)
        wait_until(lambda: pid_file.exists() or container.popen.poll() is not None, "it starts")
        if not pid_file.exists():
            failure = {"reason": "StartError", "exitCode": 128}
            failure["message"] = container.log.read_text()
            return {**status, "state": {"terminated": failure}}
        container.pid = int(pid_file.read_text())
        if image.says_ready:
            assert container.popen.stdout.readline() == "ready\n", container.log.read_text()
        self.containers[spec["name"]] = container
        self.kubelet.server.containers[self.namespace, self.name, spec["name"]] = container
        if self.kubelet.tells_users:
            status["user"] = {"linux": container.process["user"]}
        return {**status, "state": {"running": {"startedAt": "2026-01-01T00:00:00Z"}}}

    def sync(self, spec):
        """Start what is new in the spec, and report what has changed."""
        self.spec, before = spec, json.dumps(self.statuses)
        for name, container in self.containers.items():
            if (code := container.popen.poll()) is not None:
                self.statuses[name]["state"] = {"terminated": {"exitCode": code}}
        status = {"phase": "Running"}
        for kind, status_field in STATUS_FIELDS.items():
            for container in spec.get(kind, []):
                if container["name"] not in self.statuses:
                    self.statuses[container["name"]] = self.start(container)
            status[status_field] = [self.statuses[c["name"]] for c in spec.get(kind, [])]
        if json.dumps(self.statuses) != before:
            self.kubelet.cluster.call("PATCH", f"{self.path}/status", {"status": status})

    def ephemeral_containers(self):
        return self.kubelet.cluster.call("GET", self.path)["spec"].get("ephemeralContainers", [])

    def in_network(self, function, *args):
        """Call `function` on a thread of the pod's network, where a socket that it makes stays."""

        def enter_and_call():
            with (self.node.proc / f"{self.sandbox.pid}/ns/net").open() as namespace:
                assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0
            return function(*args)

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(enter_and_call).result()


class Kubelet:
    """A node of the cluster. `images` is all that it can pull."""

    def __init__(self, cluster, node):
        if not DEFAULT_SECCOMP.exists():
            pytest.skip("golang-github-containers-common, with its seccomp profile, is missing")
        self.cluster, self.node, self.pods = cluster, node, []
        self.name, self.host = f"node-{secrets.token_hex(4)}", node.folder / "host"
        self.images = {BUSYBOX: Image(busybox_root(node.folder / "busybox"))}
        self.tells_users = False
        # What systemd leaves containerd, and so its containers.
        self.lockable_bytes = 8 << 20
        self.server = ExecServer({}, cluster.certificate, cluster.key)
        self.threads, self.is_stopping = ThreadPoolExecutor(), threading.Event()
        node.isolate()
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self.server.server_port}},
        }
        cluster.call("POST", "/api/v1/nodes", {"metadata": {"name": self.name}, "status": status})

    def __enter__(self):
        self.jobs = [self.threads.submit(self.server.serve_forever, 0.05)]
        self.jobs += [self.threads.submit(self.follow)]
        return self

    def __exit__(self, *_):
        self.is_stopping.set()
        self.server.shutdown()
        self.server.server_close()
        for job in self.jobs:
            job.result()

    def follow(self):
        while not self.is_stopping.wait(0.25):
            for pod in list(self.pods):
                pod.sync(self.cluster.call("GET", pod.path)["spec"])

    def admit(self, namespace, spec, name="shop", **metadata):
        """Have the API server take a pod, without starting its containers."""
        manifest = {"metadata": {**metadata, "name": name}, "spec": {**spec, "nodeName": self.name}}
        path = f"/api/v1/namespaces/{namespace}/pods"
        return Pod(self, self.cluster.call("POST", path, manifest))

    def start(self, pod):
        pod.sync(pod.spec)
        self.pods.append(pod)
        return pod

    def run(self, *args, **metadata):
        return self.start(self.admit(*args, **metadata))
