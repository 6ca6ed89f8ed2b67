"""What the Makefile asks of a fresh machine, whose tools are stand-ins that note their calls."""

import os
import shutil
import subprocess

from harness import ROOT

TOOLS = ["scripts/setup", "scripts/fetch", "bin/meson", "bin/ninja"]


def test_clang_builds_only_the_fuzzers_and_is_installed_first(tmp_path):
    shutil.copy(ROOT / "Makefile", tmp_path)
    for tool in (tmp_path / name for name in TOOLS):
        tool.parent.mkdir(exist_ok=True)
        tool.write_text('#!/bin/sh\necho "${CC:-cc} ${0##*/} $1 $2" >>calls\n')
        tool.chmod(0o755)
    env = {"PATH": f"{tmp_path}/bin:{os.defpath}", "PYTHON": "true"}
    subprocess.run(["make", "-s", "fuzz"], cwd=tmp_path, env=env, check=True)
    calls = [line.strip() for line in (tmp_path / "calls").read_text().splitlines()]
    assert "cc meson setup build" in calls
    with_clang = [call for call in calls if call.startswith("clang")]
    assert with_clang == ["clang meson setup build/fuzz"]
    assert calls.index("cc setup fuzz") < calls.index(with_clang[0])
