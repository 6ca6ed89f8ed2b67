"""The check of src/'s layers, on small trees that each break one rule."""

import subprocess

import pytest

from harness import ROOT

CLEAN = {
    "base/mem.h": "",
    "model/event.h": '#include "base/mem.h"',
    "model/value.h": '#include "model/event.h"',
    "runtime/runtime.c": '#include "runtime/mono/walker.h"\n\t\t.name = "Mono",',
    "runtime/mono/walker.h": '#include "runtime/input.h"\n#include "version.h"',
    "source/perf/perf.c": '#include "source/sampling/run.h"',
    # Only the modules of model/ are kept from including each other.
    "source/sampling/run.c": '#include "source/sampling/sampler.h"',
    "source/sampling/sampler.c": '#include "source/sampling/run.h"',
    "symbols/cpu.h": '#include "symbols/arm64/cpu.h"',
    "symbols/arm64/frames.c": '#include "symbols/cpu.h"',
}


def check(folder, files):
    for name, text in files.items():
        path = folder / "src" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + "\n")
    return subprocess.run([ROOT / "scripts/layers.py"], cwd=folder, capture_output=True, text=True)


def test_a_clean_tree_passes(tmp_path):
    done = check(tmp_path, CLEAN)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        ("base/fd.c", '#include "model/event.h"', "model/ is above base/"),
        ("model/event.c", '#include "model/value.h"', "model/event -> model/value -> model/event"),
        ("source/sampling/a.c", '#include "source/perf/b.h"', "source/perf/ -> source/sampling/"),
        ("runtime/input.h", '#include "runtime/runtime.h"', "runtime/mono/ -> runtime/input ->"),
        ("cli/ps.c", 'if (!strcmp(runtime.name, "Mono"))', "names a runtime"),
        ("cli/ps.c", "if (runtime.id == RUNTIME_MONO)", "names a runtime"),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, name, text, complaint):
    done = check(tmp_path, {**CLEAN, name: text})
    assert done.returncode == 1
    assert complaint in done.stderr and f"src/{name}:1: " in done.stderr


def test_a_new_folder_must_be_given_a_layer(tmp_path):
    assert "not one of the layers" in check(tmp_path, {**CLEAN, "misc/a.c": ""}).stderr
