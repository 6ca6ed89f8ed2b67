"""Find JDKs, and build and start small Java apps on them: for the tests and benchmarks."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import re
import shutil
import subprocess
import tempfile
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from dotnet_apps import APP_FOLDERS, BUILD, ROOT, UnavailableError, await_ready, fetch

MATRIX = ["8", "11", "17", "21", "25"]
VISUALVM_HEAP = Path(
    "/usr/share/visualvm/visualvm/modules/org-graalvm-visualvm-lib-jfluid-heap.jar"
)


def jars(app: str) -> list[str]:
    """The libraries that the app's jars.txt lists, if it has one."""
    lists = [path for folder in APP_FOLDERS for path in folder.glob(f"{app}/jars.txt")]
    paths = [jar for path in lists for jar in path.read_text().split()]
    for jar in paths:
        if not Path(jar).exists():
            raise UnavailableError(f"{jar} is not installed")
    return paths


@dataclass(frozen=True)
class Jdk:
    """One installed JDK: its feature version, and its JAVA_HOME."""

    major: int
    home: Path

    @staticmethod
    def of_version(version: str) -> Jdk:
        return Jdk(int(version), fetch("jdk", version))

    @staticmethod
    @functools.cache
    def of_machine() -> Jdk:
        """The one whose javac is on PATH."""
        javac = shutil.which("javac")
        if not javac:
            raise UnavailableError("no JDK is installed")
        home = Path(javac).resolve().parent.parent
        release = (home / "release").read_text() if (home / "release").exists() else ""
        version = re.search(r'^JAVA_VERSION="(?:1\.)?(\d+)', release, re.MULTILINE)
        if not version:
            raise UnavailableError(f"{javac} is not in a JDK's bin folder")
        return Jdk(int(version[1]), home)

    def tool(self, name: str) -> Path:
        return self.home / "bin" / name

    def app(self, name: str) -> Path:
        """Compile NAME/*.java from one of APP_FOLDERS, unless that is done; return the class path.

        NAME/21/*.java is compiled too by JDK 21 and later, and likewise for any other number.
        """
        sources = sorted(
            path
            for folder in APP_FOLDERS
            for path in (folder / name).rglob("*.java")
            if not path.parent.name.isdigit() or int(path.parent.name) <= self.major
        )
        if not sources:
            raise FileNotFoundError(f"no app is named {name}")
        digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]
        folder = BUILD / "apps" / f"{name}-jdk{self.major}-{digest}"
        if folder.exists():
            return folder
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            staged = Path(scratch, name)
            staged.mkdir()
            command = [str(self.tool("javac")), "-J-XX:TieredStopAtLevel=1", "-encoding", "UTF-8"]
            command += [
                "-cp",
                ":".join([str(staged), *jars(name)]),
                "-d",
                str(staged),
                *map(str, sources),
            ]
            done = subprocess.run(command, capture_output=True, text=True, check=False)
            if done.returncode != 0:
                raise RuntimeError(f"{name} does not compile:\n{done.stdout}{done.stderr}")
            try:
                staged.rename(folder)
            except OSError:
                if not folder.exists():  # Otherwise another run built it first.
                    raise
        return folder

    def unpack_sources(self, folder: Path) -> Path:
        """Put two packages of this version's own library under `folder`; return their root."""
        name = "lib/src.zip" if self.major > 8 else "src.zip"
        # Debian has the sources in a package of their own.
        jdk = self if (self.home / name).exists() else Jdk.of_version(str(self.major))
        with zipfile.ZipFile(jdk.home / name) as archive:
            wanted = re.compile(r"(java\.base/)?java/(time|util/stream)/.*\.java")
            archive.extractall(folder, [n for n in archive.namelist() if wanted.match(n)])
        return folder / "java.base" if self.major > 8 else folder

    def command(self, app: str, *args: object, options: Sequence[str] = ()) -> list[str]:
        """What runs the class named `app`. Without PerfData, a killed JVM leaves no file behind."""
        java = [str(self.tool("java")), "-XX:-UsePerfData", *options]
        return [*java, "-cp", ":".join([str(self.app(app)), *jars(app)]), app, *map(str, args)]


def visualvm_command(*args: object) -> list[str]:
    """What runs tests/readers/VisualVmHeap.java."""
    java = [str(Jdk.of_machine().tool("java")), "-cp", str(VISUALVM_HEAP)]
    return [*java, str(ROOT / "tests/readers/VisualVmHeap.java"), *map(str, args)]


@contextlib.contextmanager
def start(
    jdk: Jdk,
    app: str,
    *args: object,
    options: Sequence[str] = (),
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
) -> Iterator[subprocess.Popen[str]]:
    """Run an app with the JVM's `options`, yield it once it prints "ready", and then kill it.

    Its standard input and output are line-buffered text pipes. `env` adds to the environment.
    """
    with tempfile.TemporaryDirectory(prefix="app-") as private:
        process = subprocess.Popen(
            jdk.command(app, *args, options=[f"-Djava.io.tmpdir={private}", *options]),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
            bufsize=1,
            cwd=cwd or private,
            env={**os.environ, **(env or {})},
        )
        with process:
            try:
                await_ready(process)
                yield process
            finally:
                Path(f"/tmp/.java_pid{process.pid}").unlink(missing_ok=True)
                process.kill()
