"""Record the benchmark's traces with `sideflame collect`, and keep them in build/recordings."""

from __future__ import annotations

import hashlib
import subprocess
import sys
from pathlib import Path

from dotnet_apps import BUILD, ROOT, Runtime, start
from web_load import web_load

SIDEFLAME = BUILD / "sideflame"
FOLDER = BUILD / "recordings"
WEB_SECONDS = 30


def server(megabytes: int) -> Path:
    """A trace of this size, of a server whose many threads mostly sleep."""
    path = _cache_path("Server", f"{megabytes}mb")
    if not path.exists():
        with start(Runtime.of_sdk(), "Server") as app:
            _collect(app.pid, path, "--max-size", str(megabytes * 10**6))
    return path


def web() -> Path:
    """A trace of ASP.NET Core under load, with deep and varied stacks."""
    path = _cache_path("Web", f"{WEB_SECONDS}s")
    if not path.exists():
        with start(Runtime.with_aspnet(), "Web") as app, web_load(app):
            _collect(app.pid, path, "--duration", f"{WEB_SECONDS}s")
    return path


def _cache_path(app: str, length: str) -> Path:
    sources = sorted((ROOT / "bench/apps" / app).glob("*.cs"))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:8]
    return FOLDER / f"{app.lower()}-{length}-{digest}.nettrace"


def _collect(pid: int, path: Path, *limit: str) -> None:
    print(f"Recording {path.relative_to(ROOT)}", file=sys.stderr)
    FOLDER.mkdir(parents=True, exist_ok=True)
    # An interrupted recording is a valid trace, but must not be cached as the whole one.
    partial = FOLDER / "partial.nettrace"
    command = [str(SIDEFLAME), "collect", "-p", str(pid), *limit, "-o", str(partial)]
    subprocess.run(command, stdin=subprocess.DEVNULL, stdout=sys.stderr, check=True)
    partial.rename(path)
