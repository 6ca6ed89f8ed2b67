"""Driving a sideflame that records while the test does things to it or to its target."""

import contextlib
import json
import math
import os
import signal
import socket
import struct
import subprocess
import time
from collections import Counter
from pathlib import Path

from harness import SIDEFLAME, assert_no_sanitizer_report, run

PATIENCE = int(os.environ.get("SIDEFLAME_TEST_PATIENCE", 60))
EVENTPIPE = "--engine", "eventpipe"


def wait_until(condition, what):
    """Poll until condition() is true, and return its value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.05)
    return value


class Recorder(subprocess.Popen):
    def finish(self, status=0):
        """Wait for the end, check the exit status, and return standard error."""
        self.output, errors = self.communicate(timeout=PATIENCE)
        assert_no_sanitizer_report(errors)
        assert self.returncode == status, errors
        return errors

    @contextlib.contextmanager
    def frozen(self):
        """With its guards, as in a paused container, so that its sessions stay and back up."""
        pids = [*children_of(self.pid), self.pid]
        for pid in pids:
            os.kill(pid, signal.SIGSTOP)
        yield
        for pid in reversed(pids):
            os.kill(pid, signal.SIGCONT)


@contextlib.contextmanager
def spawn(*args, **options):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with Recorder([SIDEFLAME, *map(str, args)], text=True, **{**pipes, **options}) as recorder:
        try:
            yield recorder
        finally:
            recorder.kill()


def info(trace):
    return json.loads(run("info", trace, "--json").stdout)


def info_so_far(trace):
    """Of a trace that is still being written; {} while there is none."""
    done = run("info", trace, "--json", check=False)
    return json.loads(done.stdout) if done.returncode == 0 else {}


def wait_for_samples(trace, count):
    """A busy machine gives them slowly, so each quarter has the full patience."""
    for part in (math.ceil(count * quarters / 4) for quarters in range(1, 5)):
        wait_until(lambda n=part: info_so_far(trace).get("samples", 0) >= n, f"{part} samples came")


def event_counts(trace):
    return Counter({(e["provider"], e["name"]): e["count"] for e in info(trace)["event_types"]})


def top(trace, *options):
    return json.loads(run("report", trace, "topN", "-n", 100000, "--json", *options).stdout)


def shares(trace, *options):
    """Each method's inclusive share in percent."""
    methods = top(trace, "--inclusive", *options)["methods"]
    return Counter({method["name"]: method["inclusive_percent"] for method in methods})


def parse_collapsed(text):
    lines = (line.rpartition(" ") for line in text.splitlines())
    return Counter({tuple(stack.split(";")): int(count) for stack, _, count in lines})


def stacks(trace, *options):
    return parse_collapsed(
        run("convert", trace, "--format", "collapsed", "-o", "-", *options).stdout
    )


def tell(app, line, answer):
    app.stdin.write(line + "\n")
    assert app.stdout.readline().strip() == answer


def socket_of(pid):
    """The diagnostics socket of an app that harness.start() runs."""
    variables = Path(f"/proc/{pid}/environ").read_text().split("\0")
    folder = next(v.removeprefix("TMPDIR=") for v in variables if v.startswith("TMPDIR="))
    return next(Path(folder).glob(f"dotnet-diagnostic-{pid}-*"))


def ipc_message(command, payload=b""):
    """A diagnostics request or reply. The low byte of the command is its set."""
    return b"DOTNET_IPC_V1\0" + struct.pack("<HHH", 20 + len(payload), command, 0) + payload


def wait_for_providers(app, trace):
    """.NET Core 3.1 answers before it enables them, but it takes one command at a time."""
    wait_until(trace.exists, "the recording has begun")
    unknown_command = ipc_message(0x007F)
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(PATIENCE)
        connection.connect(str(socket_of(app.pid)))
        connection.sendall(unknown_command)
        assert connection.recv(100).startswith(b"DOTNET_IPC_V1")


def open_sockets(pid):
    """Each session holds one, so this tells whether sessions are left in a runtime."""
    count = 0
    for entry in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(OSError):
            count += os.readlink(entry).startswith("socket:")
    return count


def stat_of(pid):
    """The fields of /proc/PID/stat from the state on."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()


def is_running(pid):
    try:
        return stat_of(pid)[0] != "Z"
    except OSError:
        return False


def wait_for_cpu(pid, seconds):
    """Return once the process has run for `seconds` more in user mode."""
    goal = int(stat_of(pid)[11]) + seconds * os.sysconf("SC_CLK_TCK")
    wait_until(lambda: int(stat_of(pid)[11]) > goal, f"{pid} has had {seconds} s of CPU time")


def wait_until_idle(pid):
    """Return once its threads have all slept through a quarter of a second."""

    def clocks():
        return [path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/schedstat")]

    def is_idle():
        before = clocks()
        time.sleep(0.25)
        return clocks() == before

    wait_until(is_idle, f"{pid} is idle")


def children_of(pid):
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
