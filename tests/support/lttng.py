"""A place of its own for LTTng's daemons, the Tally workload, and reading with babeltrace."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from dotnet_apps import UnavailableError, fetch
from harness import ROOT, SANITIZER_STATUS, SIDEFLAME, assert_no_sanitizer_report, run
from live import PATIENCE, Recorder, is_running, wait_until

WORK = ["collect", "7", "throw", "11", "threads", "5", "contend", "3"]
LINE = " ".join(WORK)
EVENT = re.compile(r"\[[^]]*\] \S+ \S+ (\w+):(\w+): (.*)")
FIELD = re.compile(r'(\w+) = ("(?:[^"\\]|\\.)*"|[-+.\w]+)')


def require(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")


def variables(env):
    return [f"{name}={value}" for name, value in (env or {}).items()]


class Room:
    """A mount namespace with an empty /run and /dev/shm, so no daemon of the machine is met."""

    def __init__(self, folder, cleanup):
        self.folder, self.cleanup = folder, cleanup
        self.temporary = folder / "tmp"
        self.temporary.mkdir()
        user = ["--user"] if os.geteuid() else []
        script = "mount -t tmpfs run /run && mount -t tmpfs shm /dev/shm && echo ready && exec cat"
        command = [
            "unshare",
            *user,
            *["--map-root-user"] * len(user),
            "--mount",
            "sh",
            "-c",
            script,
        ]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        holder = cleanup.enter_context(subprocess.Popen(command, **pipes))
        if holder.stdout.readline() != b"ready\n":
            pytest.skip("mount namespaces are refused here")
        self.holder = holder.pid
        self.prefix = ["nsenter", f"--target={holder.pid}", "--mount", f"--wdns={folder}"]
        self.prefix += [*user, *["--preserve-credentials"] * len(user)]
        self.env = {**os.environ, "LTTNG_HOME": str(folder), "TMPDIR": str(self.temporary)}
        cleanup.callback(self.end_processes)

    def processes(self):
        """The name of each that runs in here, by pid."""
        found = {}
        ours = os.readlink(f"/proc/{self.holder}/ns/mnt")
        for path in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if os.readlink(path / "ns/mnt") == ours and int(path.name) != self.holder:
                    found[int(path.name)] = (path / "comm").read_text().strip()
        return {pid: name for pid, name in found.items() if is_running(pid)}

    def end_processes(self):
        for pid in self.processes():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def spawn(self, *command, env=None, **options):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        options = {**pipes, "text": True, "bufsize": 1, "env": self.env, **options}
        # nsenter fails if a preloaded library starts threads in it.
        process = Recorder([*self.prefix, "env", *variables(env), *map(str, command)], **options)
        self.cleanup.callback(process.wait)
        self.cleanup.callback(process.kill)
        return process

    def run(self, *command, status=0, **options):
        process = self.spawn(*command, **options)
        output, errors = process.communicate(timeout=PATIENCE)
        assert_no_sanitizer_report(errors)
        assert process.returncode == status != SANITIZER_STATUS, (output, errors)
        return subprocess.CompletedProcess(command, status, output, errors)

    def sideflame(self, *args, **options):
        return self.run(SIDEFLAME, *args, **options)

    def app(self, *command, env=None):
        app = self.spawn(*command, env=env)
        assert app.stdout.readline() == "ready\n"
        return app

    def recorder(self, *args, **options):
        """A collect that has begun to record."""
        recorder = self.spawn(SIDEFLAME, "collect", *args, **options)
        await_line(recorder, "Tracing ")
        return recorder

    def daemon(self, *prefix):
        daemon = self.spawn(*prefix, "lttng-sessiond", "--no-kernel")
        list_them = [*self.prefix, "lttng", "--no-sessiond", "list"]
        wait_until(
            lambda: not subprocess.run(list_them, capture_output=True, check=False).returncode,
            "the daemon serves",
        )
        return daemon

    def sessions(self):
        return re.findall(r"<session><name>(.*?)<", self.run("lttng", "--mi", "xml", "list").stdout)

    def finding(self, pid, engine="lttng", **options):
        process = self.spawn(SIDEFLAME, "doctor", "-p", pid, "--json", **options)
        return finding(process.communicate(timeout=PATIENCE)[0], engine)


def await_line(process, start):
    seen = ""
    while not (line := process.stderr.readline()).startswith(start):
        assert line, seen
        seen += line


def finding(output, engine="lttng"):
    (process,) = json.loads(output)["processes"]
    return next(found for found in process["engines"] if found["name"] == engine)


def read_events(trace, reader="babeltrace2"):
    """The name and fields of each event."""
    done = subprocess.run([reader, trace], capture_output=True, encoding="utf-8", check=True)
    matches = (EVENT.fullmatch(line) for line in done.stdout.splitlines())
    return [(m[2], {key: value.strip('"') for key, value in FIELD.findall(m[3])}) for m in matches]


def assert_work(events, pid=None):
    """Just what WORK does, which collects before its last exception and starts threads after."""
    names = Counter(name for name, _ in events)
    if pid:
        assert {fields["vpid"] for _, fields in events} == {str(pid)}
    thrown = [
        f for name, f in events if name == "ExceptionThrown_V1" and "Tally" in f["ExceptionType"]
    ]
    assert [(f["ExceptionType"], f["ExceptionMessage"]) for f in thrown] == [
        ("Tally.CountedException", "déjà vu €🔥")
    ] * 11
    last = max(i for i, (_, fields) in enumerate(events) if fields in thrown)
    # With EnableEventLog, CoreCLR also collects when it is asked for its methods' names.
    before = [
        f
        for name, f in events[:last]
        if name == "GCStart_V2" and f.get("procname") != ".NET EventPipe"
    ]
    assert [(f["Depth"], f["Type"]) for f in before] == [("2", "0")] * 7
    # CoreCLR may start a thread for its compiler meanwhile, and has locks of its own.
    assert 8 <= sum(name == "ThreadCreated" for name, _ in events[last:]) <= 9
    assert names["ContentionStart_V2"] + names["ContentionStart_V1"] >= 3


@pytest.fixture
def room(tmp_path):
    require("lttng", "lttng-sessiond", "babeltrace2", "unshare", "nsenter")
    with contextlib.ExitStack() as cleanup:
        yield Room(tmp_path, cleanup)


@pytest.fixture(scope="session")
def mono_app(tmp_path_factory):
    """A folder with Tally.exe and the module."""
    require("mono", "mcs")
    folder = tmp_path_factory.mktemp("mono")
    folder.chmod(0o755)
    if (done := run("mono-module", "-o", folder, check=False)).returncode:
        assert "built without" in done.stderr
        pytest.skip(done.stderr.strip())
    source = ROOT / "tests/workloads/Tally/Tally.cs"
    subprocess.run(["mcs", "-optimize", f"-out:{folder}/Tally.exe", source], check=True)
    return folder


def with_module(folder):
    return {"LD_LIBRARY_PATH": str(folder), "MONO_ENV_OPTIONS": "--profile=sideflame"}


def start_mono(room, mono_app):
    return room.app("mono", mono_app / "Tally.exe", env=with_module(mono_app))


def stop(recorder, status=0):
    recorder.send_signal(signal.SIGINT)
    return recorder.finish(status)


def assert_tidy(room, *pids):
    wait_until(lambda: set(room.processes()) == set(pids), "the daemon and the guard have ended")
    assert not list(room.temporary.glob("sideflame-*"))


@pytest.fixture(scope="session")
def ust0():
    """The folder of the older LTTng-UST that CoreCLR needs."""
    try:
        return fetch("lttng-ust0")
    except UnavailableError as error:
        pytest.skip(str(error))


def has_tracepoints(runtime):
    command = ["readelf", "--wide", "--sections", runtime.framework() / "libcoreclr.so"]
    return b"tracepoints_ptrs" in subprocess.check_output(command)


def need_tracepoints(runtime):
    if not has_tracepoints(runtime):
        pytest.skip(f"this build of .NET {runtime.version} never registers its tracepoints")


def with_ust0(folder):
    # conda-forge's .NET 8 and later does not name the library that it needs.
    return {"LD_LIBRARY_PATH": str(folder), "LD_PRELOAD": f"{folder}/liblttng-ust.so.0"}
