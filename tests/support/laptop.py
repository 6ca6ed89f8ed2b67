"""Running the kubectl plugin as on a user's machine, and the pods that it is aimed at."""

import contextlib
import subprocess
import time

from containers import APP_UID
from harness import ROOT
from live import PATIENCE, parse_collapsed, wait_until

PLUGIN = ROOT / "deploy/kubectl-sideflame"
SEVENTY = "Lab.Split.Seventy()"
USER = (APP_UID, 2000)
DEFAULT_SECCOMP = {"seccompProfile": {"type": "RuntimeDefault"}}
RESTRICTED = {
    **DEFAULT_SECCOMP,
    "runAsNonRoot": True,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
}


def container(image, name="shop", security=RESTRICTED, **more):
    return {"name": name, "image": image, "securityContext": security, **more}


def run_pod(kubelet, image, level="restricted", **more):
    """A pod that says nothing of its user, as an image's USER has it."""
    security = RESTRICTED if level == "restricted" else DEFAULT_SECCOMP
    spec = {"containers": [container(image, security=security, **more)]}
    return kubelet.run(kubelet.cluster.namespace(level), spec)


class Laptop:
    """A working folder and a temporary one, from which kubectl finds and runs the plugin."""

    def __init__(self, cluster, folder):
        self.cluster, self.folder, self.temporary = cluster, folder / "work", folder / "tmp"
        self.folder.mkdir()
        self.temporary.mkdir()
        self.command = [cluster.tools / "kubectl", "sideflame"]
        self.env = {**cluster.env, "TMPDIR": str(self.temporary)}

    def add_program(self, name, script):
        """One that the plugin finds in place of the machine's."""
        path = self.folder.with_name("bin") / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        self.env["PATH"] = f"{path.parent}:{self.env['PATH']}"

    def pretend_macos(self):
        self.add_program("uname", "echo Darwin")

    def line(self, pod, *args, verb=None):
        words = [*[verb] * bool(verb), "-n", pod.namespace, pod.name, *args]
        return list(map(str, [*self.cluster.sandbox.enter_network, *self.command, *words]))

    def start(self, pod, *args, verb=None):
        command = self.line(pod, *args, verb=verb)
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        options = {"cwd": self.folder, "env": self.env, "start_new_session": True}
        return subprocess.Popen(command, **pipes, **options)

    def finish(self, process, status=0):
        self.output, errors = process.communicate(timeout=PATIENCE)
        assert process.returncode == status, errors.decode()
        assert not list(self.temporary.iterdir()) and not list(self.folder.glob(".sideflame-*"))
        return errors.decode()

    def run(self, pod, *args, status=0, verb=None):
        return self.finish(self.start(pod, *args, verb=verb), status)

    def profile(self, pod, *args, method=SEVENTY):
        """Check that the pod's hottest method is found, and return the messages."""
        said = self.run(pod, *args, "-d", 1, "--format", "collapsed", "-o", "-")
        stacks = parse_collapsed(self.output.decode())
        assert sum(n for stack, n in stacks.items() if method in stack) > stacks.total() / 4, said
        return said

    def files(self):
        return sorted(path.name for path in self.folder.iterdir())


def processes(pod, name="shop"):
    """Their names, by the ids that the container sees."""
    names = {}
    for path in pod.containers[name].path("/proc").glob("[0-9]*/comm"):
        with contextlib.suppress(OSError):
            names[int(path.parent.name)] = path.read_text().strip()
    return names


def leftovers(pod):
    """Our files and processes, zombies too, but for the agent's socket."""
    files = pod.containers["shop"].path("/tmp").glob(".sideflame-*")
    others = [name for pid, name in processes(pod).items() if pid != 1]
    return [path.name for path in files if not path.is_socket()] + others


def is_clean(pod):
    return not leftovers(pod) and processes(pod) == {1: "dotnet"}


def await_clean(pod):
    with contextlib.suppress(AssertionError):
        wait_until(lambda: is_clean(pod), "the pod is clean")
    assert is_clean(pod), leftovers(pod)


def await_recording(pod):
    threads = pod.containers["shop"].path("/proc/1/task")
    wait_until(
        lambda: any(path.read_text() == "sideflame\n" for path in threads.glob("*/comm")),
        "the agent is loaded",
    )
    time.sleep(2)
