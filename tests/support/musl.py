"""Microsoft's .NET for Alpine, and NativeAOT programs, on Debian's musl.

As Alpine's, that is stripped and has next to no call frame information. It is copied so as to have
Alpine's file name too. No glibc is loaded: musl takes libc.so.6 and libm.so.6 to mean itself.
"""

import fcntl
import functools
import hashlib
import platform
import shutil
import subprocess
from pathlib import Path

import pytest

from dotnet_apps import BUILD, ROOT, Runtime, UnavailableError, fetch

LOADER = "ld-musl-x86_64.so.1"
GLIBC_LOADER = "/lib64/ld-linux-x86-64.so.2"
SOURCES = ROOT / "tests/workloads/musl"
# Tests of other files that --runtimes=all runs on musl too. None of them needs a container.
SHARED_TESTS = {
    "test_call_graph::test_coreclr",
    "test_perf_dotnet::test_a_throw_passes_through_native_code",
    "test_nativemem::test_a_leak_in_dotnet",
    "test_async::test_each_way_of_awaiting_gets_its_own_callers_and_no_others",
    "test_async::test_what_is_awaited_is_on_top_in_every_output",
    "test_kinds::test_dotnet_locks_are_weighed_by_time_and_idle_threads_are_left_out",
    "test_stacks_stuck::test_dotnet_locks_awaits_and_finalizer_are_exact",
    "test_stats_dotnet::test_memory_alone_gives_what_the_runtime_says",
    "test_dotnet::test_a_leak_is_the_first_suspect",
}
PACKS = {"8.0": "8.0.34", "10.0": "10.0.12"}


def made_once(name, make):
    """The folder that make(folder) has filled."""
    if platform.machine() != "x86_64" or not shutil.which("musl-gcc"):
        pytest.skip("this takes musl-gcc on x86-64")
    recipe = b"".join(path.read_bytes() for path in [Path(__file__), *sorted(SOURCES.iterdir())])
    folder = BUILD / "apps" / f"musl-{name}-{hashlib.sha256(recipe).hexdigest()[:8]}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with (folder.parent / f"{folder.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "done").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            make(folder)
            (folder / "done").touch()
    return folder


def libraries():
    def make(folder):
        shutil.copy(f"/lib/{LOADER}", folder)
        for name in "libstdc++.so.6", "libgcc_s.so.1", "libz.so.1":
            path = subprocess.check_output(["cc", f"-print-file-name={name}"], text=True)
            shutil.copy(path.strip(), folder)
        # What is built for glibc asks for its loader by name, and gets this instead.
        name = Path(GLIBC_LOADER).name
        command = ["musl-gcc", "-D_GNU_SOURCE", "-O2", "-shared", "-fPIC", f"-Wl,-soname,{name}"]
        subprocess.run([*command, "-o", folder / name, SOURCES / "glibc_extras.c"], check=True)

    return made_once("lib", make)


def link_options():
    """What makes musl-gcc's programs load libraries()."""
    lib = libraries()
    return [f"-Wl,--dynamic-linker={lib / LOADER},-rpath={lib}"]


@functools.cache
def runtime(version):
    def make(root):
        try:
            shutil.copytree(fetch("musl-runtime", PACKS[version]), root, dirs_exist_ok=True)
        except UnavailableError as error:
            pytest.skip(str(error))
        hostfxr = next(root.glob("host/fxr/*/libhostfxr.so"))
        command = ["musl-gcc", "-O2", f"-Wl,-rpath={hostfxr.parent}", *link_options()]
        command += ["-Wl,--no-as-needed", libraries() / Path(GLIBC_LOADER).name]
        subprocess.run([*command, "-o", root / "dotnet", SOURCES / "dotnet.c"], check=True)

    return Runtime(version, made_once(version, make))


def rehosted(program):
    """A copy of a NativeAOT program that musl loads. Start it in its own folder."""

    def make(folder):
        shutil.copytree(libraries(), folder, dirs_exist_ok=True, ignore=lambda *_: ["done"])
        shutil.copytree(program.parent, folder, dirs_exist_ok=True)
        loader = LOADER.encode().ljust(len(GLIBC_LOADER), b"\0")
        (folder / program.name).write_bytes(
            program.read_bytes().replace(GLIBC_LOADER.encode(), loader, 1)
        )

    return made_once(program.parent.parent.name, make) / program.name
