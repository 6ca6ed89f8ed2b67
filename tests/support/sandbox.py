"""Namespaces and cgroups in which a whole cluster runs without changing the machine."""

import ctypes
import os
import secrets
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from live import children_of, wait_until

NODE_ADDRESS = "10.99.0.1"
PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
KUBELET_SETTINGS = [
    *("vm/overcommit_memory", "vm/panic_on_oom", "kernel/panic", "kernel/panic_on_oops"),
    *("kernel/keys/root_maxkeys", "kernel/keys/root_maxbytes", "net/ipv4/ip_forward"),
]


def machine_settings():
    """What a kubelet or its network plugin would change."""
    mounts = Path("/proc/self/mounts").read_text().splitlines()
    settings = {name: Path("/proc/sys", name).read_text() for name in KUBELET_SETTINGS}
    settings["cgroup mounts"] = [line for line in mounts if " /sys/fs/cgroup" in line]
    # Other runs have nodes of their own, whose cgroups come and go during the walk.
    settings["cgroups"] = sorted(
        folder
        for folder, _, _ in os.walk("/sys/fs/cgroup")
        if folder.endswith("/kubepods") and "/node-" not in folder
    )
    return settings


def own_cgroups():
    """This process's folder in each hierarchy, with whether that is of version 2."""
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    paths = dict(line.split(":", 2)[1:] for line in lines)
    for line in Path("/proc/self/mounts").read_text().splitlines():
        _, mount, kind, options, *_ = line.split()
        for names, path in paths.items():
            is_it = kind == "cgroup" and {*names.split(",")} <= {*options.split(",")}
            if mount.startswith("/sys/fs/cgroup") and (is_it if names else kind == "cgroup2"):
                yield Path(mount + path), not names


def in_network(process, function, *args):
    """Call `function` in the network of a /proc folder, where a socket that it makes stays."""

    def enter_and_call():
        with (process / "ns/net").open() as namespace:
            assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0
        return function(*args)

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(enter_and_call).result()


def remove_cgroup(top):
    def is_removed():
        try:
            for folder, _, _ in os.walk(top, topdown=False):
                os.rmdir(folder)
        except OSError:
            return False
        return True

    wait_until(is_removed, f"{top} is empty")


class Sandbox:
    """Its network has no way out. With `only_v2`, it sees no cgroup hierarchy of version 1."""

    def __init__(self, folder, cleanup, *, only_v2=False):
        if os.geteuid() or not shutil.which("ip", path=PATH):
            pytest.skip("a cluster's namespaces take root and iproute2")
        self.folder, self.cgroups = folder, []
        cleanup.callback(self.assert_unchanged, machine_settings())
        name = f"node-{secrets.token_hex(4)}"
        for parent, is_v2 in own_cgroups():
            if is_v2 or not only_v2:
                self.add_cgroup(parent / name, is_v2, cleanup)
        if not self.cgroups:
            pytest.skip("no such cgroup hierarchy is mounted")
        command = ["unshare", "--mount", "--net", "--pid", "--ipc", "--uts", "--fork"]
        command += ["--mount-proc", "sh", Path(__file__).with_name("node_namespaces.sh")]
        command += [folder, NODE_ADDRESS, *self.cgroups]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        holder = cleanup.enter_context(
            subprocess.Popen(command, env={"PATH": PATH}, start_new_session=True, **pipes)
        )
        assert holder.stdout.readline() == b"ready\n"
        (self.pid,) = children_of(holder.pid)
        self.root = Path(f"/proc/{self.pid}/root")
        self.enter_network = [shutil.which("nsenter"), f"--target={self.pid}", "--net"]

    def add_cgroup(self, folder, is_v2, cleanup):
        try:
            folder.mkdir()
        except OSError as error:
            pytest.skip(f"no cgroup can be made: {error}")
        cleanup.callback(remove_cgroup, folder)
        self.cgroups.append(folder)
        for name in "cpuset.cpus", "cpuset.mems":
            if not is_v2 and (folder / name).exists():
                (folder / name).write_text((folder.parent / name).read_text())

    def assert_unchanged(self, before):
        assert machine_settings() == before

    def command(self, *args):
        """A command line that runs `args` in all of its namespaces and cgroups."""
        join = "".join(f"echo 0 >'{cgroup}/cgroup.procs' && " for cgroup in self.cgroups)
        enter = [*self.enter_network, "--mount", "--pid", "--ipc", "--uts", "--cgroup"]
        return ["/bin/sh", "-c", join + 'exec "$@"', "sh", *enter, *map(str, args)]

    def in_network(self, function, *args):
        return in_network(self.root.parent, function, *args)
