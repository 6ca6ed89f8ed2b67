"""Real containers, run by runc: an application as its pod would have it, and sidecars."""

import contextlib
import itertools
import json
import os
import secrets
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

import pytest

from harness import BUILD
from live import PATIENCE

STATIC = BUILD / "static" / "sideflame"
APP_UID = 1654
DOCKER_CAPABILITIES = [
    *("CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE", "NET_RAW"),
    *("SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT", "AUDIT_WRITE"),
]
NO_UNIX_SOCKETS = {
    "defaultAction": "SCMP_ACT_ALLOW",
    "syscalls": [
        {
            "names": ["socket"],
            "action": "SCMP_ACT_ERRNO",
            "args": [{"index": 0, "value": 1, "op": "SCMP_CMP_EQ"}],
        }
    ],
}
NO_PERF_EVENTS = {
    "defaultAction": "SCMP_ACT_ALLOW",
    "syscalls": [{"names": ["perf_event_open"], "action": "SCMP_ACT_ERRNO"}],
}


def bind(source, destination, mode="ro"):
    return {"destination": str(destination), "source": str(source), "options": ["rbind", mode]}


def tmpfs(destination, *options):
    options = ["nosuid", "noexec", "mode=1777", *options]
    return {"destination": destination, "type": "tmpfs", "source": "tmpfs", "options": options}


PROC = {"destination": "/proc", "type": "proc", "source": "proc"}
CGROUPS = {"destination": "/sys/fs/cgroup", "type": "cgroup", "source": "cgroup", "options": ["ro"]}


def leave_descriptors(pid, room, **as_user):
    """Lower the soft limit of a process, so that it can open only so many more."""
    taken = {int(name) for name in os.listdir(f"/proc/{pid}/fd")}
    free = (number for number in itertools.count() if number not in taken)
    limit = next(itertools.islice(free, room, None))
    subprocess.run(["prlimit", f"--pid={pid}", f"--nofile={limit}:"], check=True, **as_user)


class Container:
    """A bundle with an empty, read-only root and namespaces of its own. Adjust it, then run it."""

    def __init__(self, node, args, *, uid, gid=None, capabilities=(), env=(), mounts=()):
        self.node, self.id, self.pod_uid = node, secrets.token_hex(32), str(uuid.uuid4())
        self.bundle = node.folder / self.id[:12]
        self.root = self.bundle / "root"
        self.root.mkdir(parents=True)
        self.is_read_only = True
        held = [f"CAP_{name}" for name in capabilities]
        self.namespaces = {name: {} for name in ("pid", "mount", "network", "ipc", "uts", "cgroup")}
        self.mounts = [PROC, tmpfs("/dev"), CGROUPS, *mounts]
        pod = f"kubepods-burstable-pod{self.pod_uid.replace('-', '_')}.slice"
        self.linux = {"cgroupsPath": f"{pod}:cri-containerd:{self.id}"}
        self.process = {
            "args": list(map(str, args)),
            "cwd": "/",
            "env": ["PATH=/usr/bin:/bin", *env],
            "user": {"uid": uid, "gid": uid if gid is None else gid},
            "noNewPrivileges": True,
            "capabilities": dict.fromkeys(["bounding", "effective", "permitted"], held),
        }

    def forbid_ptrace(self):
        refused = {"names": ["ptrace", "process_vm_readv"], "action": "SCMP_ACT_ERRNO"}
        self.linux["seccomp"] = {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [refused]}

    def forbid_reading_memory(self):
        """Of pid 1, as Yama does."""
        self.linux["maskedPaths"] = ["/proc/1/mem"]
        # The mask's owner is taken for the file's, which must stay the application's user.
        null = {"type": "c", "major": 1, "minor": 3}
        self.linux["resources"] = {"devices": [{**null, "allow": True, "access": "rwm"}]}
        self.linux["devices"] = [{**null, "path": "/dev/null", "uid": APP_UID}]

    def command(self):
        namespaces = [{"type": name, **rest} for name, rest in self.namespaces.items()]
        config = {
            "ociVersion": "1.0.2",
            "root": {"path": "root", "readonly": self.is_read_only},
            "process": self.process,
            "mounts": self.mounts,
            "linux": {**self.linux, "namespaces": namespaces},
        }
        (self.bundle / "config.json").write_text(json.dumps(config))
        self.node.started.append(self.id)
        return [*self.node.runc, "run", "--bundle", self.bundle, self.id]

    def run(self, status=0):
        options = {"capture_output": True, "text": True, "stdin": subprocess.DEVNULL}
        done = subprocess.run(self.command(), timeout=PATIENCE, check=False, **options)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    @contextlib.contextmanager
    def running(self):
        """Its runc, which passes signals on, in the background."""
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(self.command(), text=True, **pipes) as process:
            try:
                yield process
            finally:
                process.terminate()

    def start(self):
        """Run it in the background, and wait until it prints "ready"."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.popen = subprocess.Popen(self.command(), text=True, bufsize=1, **pipes)
        self.node.cleanup.enter_context(self.popen)
        assert self.popen.stdout.readline() == "ready\n"
        self.pid = json.loads(self.control("state"))["pid"]
        return self

    def control(self, verb, *args):
        command = [*self.node.runc, verb, self.id, *args]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    def memory_used(self):
        """What its cgroup holds that the kernel cannot drop."""
        memory = json.loads(self.control("events", "--stats"))["data"]["memory"]
        stat = memory["raw"]
        return memory["usage"]["usage"] - stat["inactive_file"] - stat["active_file"]

    def leave_memory(self, room):
        """Set its limit so many bytes above what it uses."""
        limit = self.memory_used() + room
        self.control("update", f"--memory={limit}", f"--memory-swap={limit}")

    def leave_descriptors(self, room):
        user = self.process["user"]
        leave_descriptors(self.pid, room, user=user["uid"], group=user["gid"])

    def path(self, inside):
        """For a test to plant things with. This follows links as the host would."""
        return Path(f"/proc/{self.pid}/root") / inside.lstrip("/")

    def in_user_namespace(self, first_id=200000):
        if subprocess.run(
            ["unshare", "--user", "true"], capture_output=True, check=False
        ).returncode:
            pytest.skip("user namespaces are refused here")
        self.namespaces["user"] = {}
        mapping = [{"containerID": 0, "hostID": first_id, "size": 65536}]
        self.linux.update(uidMappings=mapping, gidMappings=mapping)
        for path in self.root, *self.root.rglob("*"):
            os.lchown(path, first_id, first_id)
        return self


class Node:
    """The containers of one test."""

    def __init__(self, folder, cleanup):
        self.folder, self.cleanup, self.started = folder, cleanup, []
        self.runc = [
            shutil.which("runc", path=os.environ["PATH"] + ":/usr/sbin"),
            "--root",
            folder / "state",
        ]
        self.output = self.shared_folder("output")

    def shared_folder(self, name):
        (self.folder / name).mkdir()
        (self.folder / name).chmod(0o1777)
        return self.folder / name

    def reachable(self, path):
        """A folder as any user can reach it, even if the checkout is in root's home."""
        if all(parent.stat().st_mode & 1 for parent in path.parents):
            return path
        copy = self.folder / f"copy-{secrets.token_hex(4)}"
        subprocess.run(["cp", "-a", "--reflink=auto", path, copy], check=True)
        return copy

    def app(self, runtime, mode, *, name="Lab", uid=APP_UID, tmp=None, **options):
        """A workload as pid 1. `tmp` is its list of mounts for temporary files."""
        dll = runtime.app(name)
        mounts = [tmpfs("/tmp")] if tmp is None else list(tmp)
        # conda-forge's .NET has its libraries beside its root.
        libraries = self.reachable(runtime.root.parent)
        mounts += [bind(libraries, "/opt/lib"), bind(self.reachable(dll.parent), "/app")]
        mounts += [bind(path, path) for path in ("/usr", "/lib", "/lib64") if Path(path).exists()]
        args = [f"/opt/lib/{runtime.root.name}/dotnet", f"/app/{dll.name}", mode]
        container = Container(self, args, uid=uid, mounts=mounts, **options)
        (container.root / "etc").mkdir()
        (container.root / "etc/passwd").write_text(
            f"root:x:0:0::/:\napp:x:{APP_UID}:{APP_UID}::/:\n"
        )
        return container

    def java_app(self, jdk, name, *args, options=(), tmp=None):
        """The same. conda-forge's JDKs have libraries above their home, and Debian's in /etc."""
        prefix = jdk.home.parent.parent if jdk.home.name == "jvm" else jdk.home
        mounts = [tmpfs("/tmp")] if tmp is None else list(tmp)
        mounts += [bind(p, p) for p in ("/usr", "/lib", "/lib64", "/etc") if Path(p).exists()]
        mounts += [bind(self.reachable(prefix), "/opt/jdk")]
        mounts += [bind(self.reachable(jdk.app(name)), "/app")]
        java = Path("/opt/jdk", jdk.tool("java").relative_to(prefix))
        command = [java, *options, "-cp", "/app", name, *args]
        return Container(self, command, uid=APP_UID, mounts=mounts)

    def sidecar(self, app, *args, uid=APP_UID, mounts=(), **options):
        """The static program alone in a root, sharing nothing but the pid namespace of `app`."""
        mounts = [bind(STATIC, "/sideflame"), bind(self.output, "/out", "rw"), *mounts]
        container = Container(self, ["/sideflame", *args], uid=uid, mounts=mounts, **options)
        container.process["cwd"] = "/out"
        # As the default profiles of Docker and containerd have it.
        if not {"PERFMON", "SYS_ADMIN"} & set(options.get("capabilities", ())):
            container.linux["seccomp"] = NO_PERF_EVENTS
        if app:
            container.namespaces["pid"] = {"path": f"/proc/{app.pid}/ns/pid"}
        return container

    def remove_containers(self):
        for name in reversed(self.started):
            subprocess.run(
                [*self.runc, "delete", "--force", name], check=False, capture_output=True
            )


@contextlib.contextmanager
def new_node():
    with tempfile.TemporaryDirectory(prefix="node-") as folder, contextlib.ExitStack() as cleanup:
        os.chmod(folder, 0o755)
        node = Node(Path(folder), cleanup)
        try:
            yield node
        finally:
            node.remove_containers()


@pytest.fixture(scope="session")
def runc_works():
    if os.geteuid():
        pytest.skip("containers need root")
    assert STATIC.exists(), "run 'make static' first"
    with new_node() as node:
        if not node.runc[0]:
            pytest.skip("runc is not installed")
        probe = Container(node, ["/bin/true"], uid=0, mounts=[bind("/", "/host")])
        probe.process["args"] = [f"/host{STATIC}", "--version"]
        done = subprocess.run(probe.command(), capture_output=True, text=True, check=False)
    if done.returncode and "runc" in done.stderr:
        pytest.skip(f"runc cannot start a container here: {done.stderr.strip()}")


@pytest.fixture
def node(runc_works):
    with new_node() as created:
        yield created
