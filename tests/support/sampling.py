"""Fixtures and helpers for the engines that sample from outside."""

import contextlib
import ctypes
import os
import platform
import shutil
import signal
import struct
import subprocess
import tempfile
from pathlib import Path

import pytest

from dotnet_apps import await_ready
from harness import ROOT, SIDEFLAME
from live import spawn, stacks, wait_for_samples

PERF = "--engine", "perf"
NOBODY = 65534
AS_NOBODY = "setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"
PERF_EVENT_OPEN = {"x86_64": 298, "aarch64": 241}
EXCLUDE_KERNEL = 1 << 5


def perf_refusal(flags):
    """Why the kernel refuses a CPU clock on this process, asked without sideflame; or None."""
    if platform.machine() not in PERF_EVENT_OPEN:
        return "the perf engine is for x86-64 and arm64"
    attributes = struct.pack("<IIQ24xQ", 1, 64, 0, flags).ljust(64, b"\0")
    libc = ctypes.CDLL(None, use_errno=True)
    fd = libc.syscall(PERF_EVENT_OPEN[platform.machine()], attributes, 0, -1, -1, 0)
    return os.strerror(ctypes.get_errno()) if fd < 0 else os.close(fd)


@pytest.fixture(scope="session")
def perf_events():
    if refusal := perf_refusal(EXCLUDE_KERNEL):
        pytest.skip(f"perf events are refused: {refusal}")


@pytest.fixture(scope="session")
def kernel_events(perf_events):
    if refusal := perf_refusal(0):
        pytest.skip(f"the kernel may not be sampled: {refusal}")


@pytest.fixture(scope="session")
def public_folder():
    """A folder that any user can use, with a copy of sideflame."""
    with tempfile.TemporaryDirectory(prefix="public-") as folder:
        os.chmod(folder, 0o1777)
        shutil.copy(SIDEFLAME, Path(folder, "sideflame"))
        yield Path(folder)


@pytest.fixture(scope="session")
def shapes(public_folder):
    program = public_folder / "shapes"
    flags = ["-O2", "-g", "-fomit-frame-pointer", "-fno-optimize-sibling-calls", "-pthread"]
    flags += ["-fno-ipa-icf", "-fno-ipa-cp", "-fno-ipa-sra", "-Wl,--build-id"]
    source = ROOT / "tests/workloads/native/shapes.c"
    subprocess.run(["gcc", *flags, source, "-o", program], check=True)
    return program


@pytest.fixture
def unprivileged(perf_events):
    """The words that run a command as a user who may sample only user space."""
    if Path("/proc/sys/kernel/perf_event_paranoid").read_text().strip() != "2":
        pytest.skip("kernel.perf_event_paranoid is not 2")
    return AS_NOBODY if os.geteuid() == 0 else ()


@contextlib.contextmanager
def native(*command):
    """Run a program until it prints "ready", yield it, and kill it."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(list(map(str, command)), text=True, bufsize=1, **pipes) as process:
        try:
            await_ready(process)
            yield process
        finally:
            process.kill()


def sample(pid, trace, count, *options):
    """Record until there are enough samples, however slow the machine is. Returns what was said."""
    with spawn("profile", pid, "-d", 0, "-o", trace, *options) as recorder:
        wait_for_samples(trace, count)
        recorder.send_signal(signal.SIGINT)
        return recorder.finish()


def with_frame(trace, name, *options):
    """{stack: count} of the stacks that hold this frame. There must be some."""
    found = {stack: count for stack, count in stacks(trace, *options).items() if name in stack}
    assert found, f"no stack has {name}"
    return found


def is_whole(stack):
    return not {"[stack cut]", "[broken stack]"} & set(stack)


def share_of(found, condition):
    """The percentage of samples whose stack meets the condition."""
    return 100 * sum(n for stack, n in found.items() if condition(stack)) / sum(found.values())


def holds(stack, *frames):
    """Whether the frames follow one another in the stack."""
    return any(stack[i : i + len(frames)] == frames for i in range(len(stack)))
