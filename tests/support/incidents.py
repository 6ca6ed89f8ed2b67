"""Planted incidents: tests/workloads/Incident in a container, and what must be said first."""

import json
import re
import threading
from dataclasses import dataclass

from harness import ROOT

MB = 10**6
SOURCES = {
    "dotnet": ROOT / "tests/workloads/Incident/Incident.cs",
    "jvm": ROOT / "tests/workloads/Incident/Incident.java",
}
# Each mode's kind of problem.
KINDS = {
    "oom": "oom_kill",
    "crash": "process_ended",
    "deadlock": "deadlock",
    "finalizer": "blocked_finalizer",
    "stuck": "stuck_threads",
    "awaits": "stuck_awaits",
    "unanswered": "stuck_awaits",
    "throttled": "cpu_throttled",
    "dependency": "slow_dependency",
    "connections": "pool_exhausted",
    "queue": "pool_exhausted",
    "pool": "pool_exhausted",
    "io": "blocked_workers",
    "starvation": "thread_pool_starvation",
    "lock": "hot_lock",
    "threads": "thread_leak",
    "sockets": "socket_leak",
    "files": "descriptor_leak",
    "leak": "heap_growing",
    "native": "native_memory_growing",
    "full": "memory_near_limit",
    "heap": "heap_near_limit",
    "exceptions": "exception_loop",
    "storm": "allocation_storm",
    "collections": "gc_pauses",
    "spin": "cpu_saturated",
}
CASES = [
    (platform, mode)
    for mode in KINDS
    for platform, source in SOURCES.items()
    if f'case "{mode}"' in source.read_text()
]


def marked_line(platform, mode):
    """The line that the source marks for `mode`, or None."""
    for number, text in enumerate(SOURCES[platform].read_text().splitlines(), 1):
        if (match := re.search(r"\S +// ([a-z ]+)$", text)) and mode in match[1].split():
            return number
    return None


@dataclass
class WithLines:
    """A .NET runtime whose apps have PDBs."""

    runtime: object

    @property
    def root(self):
        return self.runtime.root

    def app(self, name):
        return self.runtime.app(name, "-debug:portable")


def plant(node, platform, runtime, mode):
    """Start the incident on `runtime`, which is a JDK for the platform "jvm"."""
    if platform == "jvm":
        heap = "-Xmx2g" if mode in ("leak", "oom") else "-Xmx256m"
        options = [heap, "-Xmn32m", "-XX:MaxDirectMemorySize=2g"]
        options += ["-XX:+UseSerialGC"] if mode == "heap" else []
        app = node.java_app(runtime, "Incident", mode, options=options)
    else:
        env = ["DOTNET_GCHeapHardLimit=0x4000000"] if mode == "heap" else []
        app = node.app(WithLines(runtime), mode, name="Incident", env=env)
    app.start()
    if mode == "throttled":
        app.control("update", "--cpu-period=100000", "--cpu-quota=10000")
    elif mode == "full":
        app.leave_memory(app.memory_used() // 20)
    elif mode == "oom":
        app.leave_memory((170 if platform == "jvm" else 100) * MB)  # Flight Recorder takes some.
    elif mode == "crash":
        timer = threading.Timer(5, app.popen.stdin.close)
        node.cleanup.callback(timer.cancel)
        timer.start()
    return app


def from_sidecar(node, app, *args):
    """The JSON of `report`, run with no privileges and no target, beside `app`."""
    return json.loads(node.sidecar(app, "report", "--json", *args).run().stdout)
