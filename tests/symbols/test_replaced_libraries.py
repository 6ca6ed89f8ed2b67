"""Libraries that were deleted or replaced on disk, as by an upgrade, are read from memory."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

import jvm
import live
from harness import SIDEFLAME

pytestmark = pytest.mark.usefixtures("perf_events")

LIBRARY = """
static __attribute__((noinline)) long hidden(long x) {
    for (int i = 0; i < 1000000; i++) x = x * x ^ i;
    return x;
}
long exported(long x) { return hidden(x) + 1; }
"""
MAIN = """
#include <stdio.h>
long exported(long);
int main(void) { puts("ready"); fflush(stdout); for (volatile long x = 0;;) x = exported(x); }
"""


def stacks_without_map_files(app, trace):
    """An ordinary user cannot open /proc/PID/map_files, and nor can root without these."""
    drop = ["setpriv", "--bounding-set", "-sys_admin,-checkpoint_restore"]
    command = [
        SIDEFLAME,
        "profile",
        "-p",
        str(app.pid),
        "--engine",
        "perf",
        "-d",
        "2s",
        "-o",
        trace,
    ]
    subprocess.run([*(drop if os.geteuid() == 0 else []), *command], check=True)
    return {";".join(stack): n for stack, n in live.stacks(trace, "--raw").items()}


def share(stacks, text):
    return 100 * sum(n for stack, n in stacks.items() if text in stack) / sum(stacks.values())


@pytest.mark.parametrize("hash_style", ["gnu", "sysv"])
def test_a_replaced_library_is_walked_and_its_exports_are_named(tmp_path, hash_style):
    (tmp_path / "work.c").write_text(LIBRARY)
    (tmp_path / "main.c").write_text(MAIN)
    build = (
        f"cc -O2 -shared -fPIC -Wl,--hash-style={hash_style} -o libwork.so work.c && "
        "cc -O2 -Dexported=other -shared -fPIC -o new.so work.c && "
        "cc -O2 -o app main.c -L. -lwork -Wl,-rpath,$PWD"
    )
    subprocess.run(["sh", "-c", build], cwd=tmp_path, check=True)
    with subprocess.Popen([tmp_path / "app"], stdout=subprocess.PIPE) as app:
        try:
            app.stdout.readline()
            (tmp_path / "new.so").replace(tmp_path / "libwork.so")
            stacks = stacks_without_map_files(app, tmp_path / "a.nettrace")
        finally:
            app.kill()
    assert share(stacks, "main;exported;libwork.so+0x") > 90, stacks


def test_java_frames_are_named_after_libjvm_is_replaced(jdk, tmp_path):
    # A JDK of links, but for a libjvm.so of its own.
    original = next(jdk.home.glob("**/server/libjvm.so"))
    server = tmp_path / original.parent.relative_to(jdk.home)
    server.mkdir(parents=True)
    for sibling in original.parent.parent.iterdir():
        if sibling.name != "server":
            (server.parent / sibling.name).symlink_to(sibling)
    for folder in server.parents[1:]:
        if folder.is_relative_to(tmp_path):
            for entry in (jdk.home / folder.relative_to(tmp_path)).iterdir():
                if not (folder / entry.name).exists():
                    (folder / entry.name).symlink_to(entry)
    libjvm = shutil.copy(original, server)
    options = [f"-XXaltjvm={server}", "-XX:-Inline"]
    with jvm.start(jdk, "Stacks", "plain", options=options) as app:
        os.unlink(libjvm)
        (server / "libjvm.so").write_text("another version")
        assert f"{libjvm} (deleted)" in Path(f"/proc/{app.pid}/maps").read_text()
        stacks = stacks_without_map_files(app, tmp_path / "a.nettrace")
    assert share(stacks, "Stacks.main;Plain.run;Plain.spin") > 80, stacks
