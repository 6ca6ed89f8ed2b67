"""Find .NET runtimes, and build and start small apps on them: for the tests, demo and benchmarks.

Apps are compiled by the SDK's C# compiler against a runtime's own assemblies, so one SDK serves
every runtime and nothing comes from NuGet.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import json
import os
import re
import select
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
APP_FOLDERS = (ROOT / "tests/workloads", ROOT / "samples", ROOT / "bench/apps")
CORE = "Microsoft.NETCore.App"
ASPNET = "Microsoft.AspNetCore.App"
READY_TIMEOUT_S = 60


class UnavailableError(Exception):
    """This machine cannot supply a tool. The message says why."""


@functools.cache
def fetch(*what: str) -> Path:
    """The path that scripts/fetch prints, after it has installed the tool if need be."""
    command = [str(ROOT / "scripts/fetch"), *what]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise UnavailableError(done.stderr.strip().rpartition("\n")[2])
    return Path(done.stdout.strip())


def _newest(folder: Path, pattern: str) -> Path:
    """The match in the highest version's subfolder."""

    def version(path: Path) -> list[int]:
        return [int(number) for number in re.findall(r"\d+", path.relative_to(folder).parts[0])]

    return max(folder.glob(pattern), key=version)


@dataclass(frozen=True)
class Runtime:
    """One installed .NET: its version, as in "8.0", and its DOTNET_ROOT."""

    version: str
    root: Path

    @staticmethod
    def of_version(version: str) -> Runtime:
        return Runtime(version, fetch("runtime", version))

    @staticmethod
    def of_sdk() -> Runtime:
        """The newest runtime that came with the SDK."""
        return Runtime._newest_with(CORE, fetch("sdk"))

    @staticmethod
    def with_aspnet() -> Runtime:
        return Runtime._newest_with(ASPNET, fetch("aspnet"))

    @staticmethod
    def _newest_with(framework: str, root: Path) -> Runtime:
        full_version = _newest(root / "shared" / framework, "*").name
        return Runtime(".".join(full_version.split(".")[:2]), root)

    @property
    def major(self) -> int:
        return int(self.version.partition(".")[0])

    @property
    def dotnet(self) -> Path:
        return self.root / "dotnet"

    @property
    def tool_env(self) -> dict[str, str]:
        """What a .NET tool needs to run on this runtime, wherever it is and with or without ICU."""
        return {
            "DOTNET_ROOT": str(self.root),
            "DOTNET_ROLL_FORWARD": "Major",
            "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1",
        }

    def framework(self, name: str = CORE) -> Path:
        """The folder of a shared framework, which is named after its full version."""
        return _newest(self.root / "shared" / name, f"{self.version}.*")

    def app(self, name: str, *flags: str) -> Path:
        """Build NAME/*.cs from one of APP_FOLDERS, unless that is done, and return the dll.

        `flags` are for the compiler, as "-debug:portable" is.
        """
        sources = sorted(path for folder in APP_FOLDERS for path in folder.glob(f"{name}/*.cs"))
        if not sources:
            raise FileNotFoundError(f"no app is named {name}")
        text = b"".join(path.read_bytes() for path in sources)
        frameworks = [self.framework()]
        if b"using Microsoft.AspNetCore" in text:
            frameworks.append(self.framework(ASPNET))

        recipe = Path(__file__).read_bytes() + repr((frameworks, flags)).encode()
        digest = hashlib.sha256(text + recipe).hexdigest()[:12]
        folder = BUILD / "apps" / f"{name}-{self.version}-{digest}"
        if not folder.exists():
            folder.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                staged = Path(scratch, name)
                staged.mkdir()
                self.compile(sources, frameworks, staged / f"{name}.dll", *flags)
                try:
                    staged.rename(folder)
                except OSError:
                    if not folder.exists():  # Otherwise another run built it first.
                        raise
        return folder / f"{name}.dll"

    def compile(self, sources: list[Path], frameworks: list[Path], dll: Path, *flags: str) -> None:
        sdk = Runtime.of_sdk()
        compiler = _newest(sdk.root / "sdk", "*/Roslyn/bincore/csc.dll")
        command = [str(sdk.dotnet), str(compiler), "-nologo", "-noconfig", "-nostdlib"]
        command += ["-optimize", "-unsafe", "-deterministic", "-warnaserror", "-langversion:latest"]
        command += [f"-define:NET_MAJOR_{self.major}", f"-out:{dll}"]
        command += [f"-define:NET{major}_0_OR_GREATER" for major in range(5, self.major + 1)]
        command += [f"-r:{path}" for folder in frameworks for path in sorted(folder.glob("*.dll"))]
        command += [*flags, *map(str, sources)]
        env = {**os.environ, **sdk.tool_env}
        done = subprocess.run(command, capture_output=True, text=True, env=env, check=False)
        if done.returncode != 0:
            raise RuntimeError(f"{dll.stem} does not compile:\n{done.stdout}{done.stderr}")

        options = {
            "framework": {"name": frameworks[-1].parent.name, "version": frameworks[-1].name},
            "configProperties": {"System.Globalization.Invariant": True},
        }
        dll.with_suffix(".runtimeconfig.json").write_text(json.dumps({"runtimeOptions": options}))


def await_ready(app: subprocess.Popen[str]) -> None:
    """Read a byte at a time, so that all output after the line stays in the pipe."""
    assert app.stdout
    deadline = time.monotonic() + READY_TIMEOUT_S
    seen = b"\n"
    while not seen.endswith(b"\nready\n"):
        if not select.select([app.stdout], [], [], max(0, deadline - time.monotonic()))[0]:
            raise TimeoutError(f"{app.args!r} was not ready in {READY_TIMEOUT_S} s: {seen!r}")
        byte = os.read(app.stdout.fileno(), 1)
        if not byte:
            raise RuntimeError(f"{app.args!r} ended before it was ready: {seen!r}")
        seen += byte


@contextlib.contextmanager
def start(
    runtime: Runtime, app: str | Path, *args: object, env: Mapping[str, str] | None = None
) -> Iterator[subprocess.Popen[str]]:
    """Run an app (a name, or a built dll), yield it once it prints "ready", and then kill it.

    Its standard input and output are line-buffered text pipes. `env` adds to the environment.
    Unless it sets TMPDIR, the app has one of its own, so a killed app leaves no socket behind.
    """
    dll = app if isinstance(app, Path) else runtime.app(app)
    # The name is short because a socket's whole path must fit in 108 bytes.
    with tempfile.TemporaryDirectory(prefix="app-") as private:
        process = subprocess.Popen(
            [str(runtime.dotnet), str(dll), *map(str, args)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
            bufsize=1,
            env={**os.environ, "DOTNET_ROOT": str(runtime.root), "TMPDIR": private, **(env or {})},
        )
        with process:
            try:
                await_ready(process)
                yield process
            finally:
                process.kill()
