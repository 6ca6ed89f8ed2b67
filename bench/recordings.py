"""Record the benchmark's traces with `sideflame collect`, and keep them in build/recordings."""

from __future__ import annotations

import hashlib
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from dotnet_apps import BUILD, ROOT, Runtime, start
from web_load import web_load

SIDEFLAME = BUILD / "sideflame"
FOLDER = BUILD / "recordings"
WEB_SECONDS = 30


def cached(name: str, suffix: str, recipe: bytes, make: Callable[[Path], object]) -> Path:
    """The file that `make` writes, which is made again only when `recipe` changes."""
    path = FOLDER / f"{name}-{hashlib.sha256(recipe).hexdigest()[:8]}{suffix}"
    if path.exists():
        return path
    print(f"Making {path.relative_to(ROOT)}", file=sys.stderr)
    FOLDER.mkdir(parents=True, exist_ok=True)
    # An interrupted recording is a valid trace, but must not be cached as the whole one.
    partial = FOLDER / f"partial{suffix}"
    make(partial)
    return partial.rename(path)


def collect(pid: int, path: Path, *options: str) -> None:
    command = [str(SIDEFLAME), "collect", "-p", str(pid), *options, "-o", str(path)]
    subprocess.run(command, stdin=subprocess.DEVNULL, stdout=sys.stderr, check=True)


def server(megabytes: int) -> Path:
    """A trace of this size, of a server whose many threads mostly sleep."""

    def record(path: Path) -> None:
        with start(Runtime.of_sdk(), "Server") as app:
            collect(app.pid, path, "--max-size", str(megabytes * 10**6))

    return cached(f"server-{megabytes}mb", ".nettrace", _source_of("Server"), record)


def web() -> Path:
    """A trace of ASP.NET Core under load, with deep and varied stacks."""

    def record(path: Path) -> None:
        with start(Runtime.with_aspnet(), "Web") as app, web_load(app):
            collect(app.pid, path, "--duration", f"{WEB_SECONDS}s")

    return cached(f"web-{WEB_SECONDS}s", ".nettrace", _source_of("Web"), record)


def _source_of(app: str) -> bytes:
    return b"".join(path.read_bytes() for path in sorted((ROOT / "bench/apps" / app).glob("*.cs")))
