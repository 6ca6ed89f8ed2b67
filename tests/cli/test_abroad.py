"""Live processes under paths with spaces and non-ASCII, and in locales that are not English."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

import jvm
from harness import run, start

ODD = "größe 名前 'a'"


@pytest.fixture(scope="module")
def turkish(tmp_path_factory):
    """An environment with decimal commas, and in which I is not the capital of i."""
    folder = tmp_path_factory.mktemp("locale")
    command = ["localedef", "-i", "tr_TR", "-f", "UTF-8", folder / "tr_TR.UTF-8"]
    if not shutil.which("localedef") or subprocess.run(command, check=False).returncode:
        pytest.skip("the sources of locales are not installed")
    return {"LOCPATH": str(folder), "LC_ALL": "tr_TR.UTF-8"}


@pytest.fixture
def folder():
    with tempfile.TemporaryDirectory(prefix=ODD) as path:
        yield Path(path)


def assert_profiles(app, engine, method, folder, locale):
    trace = folder / f"{ODD}.{'jfr' if engine == 'jfr' else 'nettrace'}"
    env = {**os.environ, **locale, "TMPDIR": str(folder)}

    def report(**options):
        return run("report", trace, "TOPN", "--inclusive", "--json", "-n", 99, **options).stdout

    done = run("profile", app.pid, "--engine", engine, "-d", "1.5s", "-o", trace, env=env)
    assert str(trace) in done.stderr
    assert method in report()
    assert json.loads(report(env=env)) == json.loads(report())
    run("convert", trace, "--format", "CHROMIUM", env=env)
    assert json.loads(trace.with_suffix(".chromium.json").read_text())["traceEvents"]


def test_dotnet(newest_runtime, turkish, folder):
    dll = shutil.copytree(newest_runtime.app("Guest").parent, folder / ODD) / "Guest.dll"
    with start(newest_runtime, dll, "work", env={**turkish, "TMPDIR": str(folder)}) as app:
        for engine in "eventpipe", "agent", "auto":
            assert_profiles(app, engine, "Guest.Work()", folder, turkish)


@pytest.mark.parametrize("language", ["tr-TR", pytest.param("ar-EG", marks=pytest.mark.thorough)])
def test_a_jvm(default_jdk, turkish, folder, language):
    """Egypt's digits are not ASCII, and the JVM formats some of its replies by its locale."""
    options = [f"-Duser.language={language[:2]}", f"-Duser.country={language[3:]}", "-XX:-Inline"]
    options += [f"-Djava.io.tmpdir={folder}"]
    with jvm.start(default_jdk, "Guest", "split", options=options, env=turkish, cwd=folder) as app:
        for engine in "jfr", "agent":
            assert_profiles(app, engine, "Guest.seventy", folder, turkish)
        assert "Guest.split" in run("stacks", app.pid).stdout
