"""The benchmark's inputs. Each is made once, and kept in build/recordings."""

from __future__ import annotations

import hashlib
import os
import random
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import java_apps
import measure
from dotnet_apps import BUILD, ROOT, Runtime, UnavailableError, start
from java_apps import Jdk
from web_load import web_load

SIDEFLAME = Path(os.environ.get("SIDEFLAME", BUILD / "sideflame")).resolve()
FOLDER = BUILD / "recordings"
WEB_SECONDS = 30
# Small allocation buffers give in a minute the events that a day's recording would have.
JVM_OPTIONS = ["-Xmx256m", "-XX:+UseSerialGC", "-XX:TLABSize=4k", "-XX:-ResizeTLAB"]
JFR_SETTINGS: dict[str, dict[str, str]] = {
    "ExecutionSample": {"period": "1 ms"},
    "ObjectAllocationInNewTLAB": {"stackTrace": "true"},
    "ObjectAllocationOutsideTLAB": {"stackTrace": "true"},
    "JavaMonitorEnter": {"stackTrace": "true", "threshold": "0 ms"},
    "GarbageCollection": {},
    "ActiveSetting": {},
}
ASPROF_OPTIONS = ["-e", "cpu", "-i", "1ms", "--alloc", "2k", "--lock", "0", "--wall", "20ms"]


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


def peer_path(variable: str) -> Path:
    """Where the environment says that a peer is which no package has."""
    if not os.environ.get(variable):
        raise UnavailableError(f"{variable} is not set")
    return Path(os.environ[variable]).resolve()


def flight(megabytes: int) -> Path:
    """A file of about this size from the JDK's Flight Recorder: nearly all allocations."""
    jdk = Jdk.of_machine()
    settings_text = _settings_text()

    def record(path: Path) -> None:
        with (
            tempfile.NamedTemporaryFile("w", suffix=".jfc") as settings,
            java_apps.start(jdk, "Desk", options=JVM_OPTIONS) as app,
        ):
            print(settings_text, file=settings, flush=True)
            collect(app.pid, path, "--settings", settings.name, "--max-size", f"{megabytes}MB")

    recipe = _source_of("Desk") + f"{settings_text}{JVM_OPTIONS}".encode()
    return cached(f"desk-jdk{jdk.major}-{megabytes}mb", ".jfr", recipe, record)


def async_profiler(megabytes: int) -> Path:
    """A file of at least this size from async-profiler, with every kind of sample."""

    def record(path: Path) -> None:
        asprof = str(peer_path("ASPROF"))
        with java_apps.start(Jdk.of_machine(), "Desk", options=["-Xmx256m"]) as app:
            command = [asprof, "start", *ASPROF_OPTIONS, "-f", str(path), str(app.pid)]
            subprocess.run(command, stdout=sys.stderr, check=True)
            while path.stat().st_size < megabytes * 10**6 and app.poll() is None:
                time.sleep(0.1)
            subprocess.run([asprof, "stop", str(app.pid)], stdout=sys.stderr, check=True)

    recipe = _source_of("Desk") + str(ASPROF_OPTIONS).encode()
    return cached(f"asprof-{megabytes}mb", ".jfr", recipe, record)


def compiler_stacks(megabytes: int) -> Path:
    """So much of the collapsed stacks in which javac allocates: deep, and nearly all distinct."""
    options = "start,event=alloc,alloc=4k,collapsed"

    def record(path: Path) -> None:
        agent = peer_path("ASPROF").parent.parent / "lib/libasyncProfiler.so"
        jdk = Jdk.of_machine()
        with tempfile.TemporaryDirectory() as folder:
            root, stacks = jdk.unpack_sources(Path(folder)), Path(folder, "stacks")
            javac = [jdk.tool("javac"), f"-J-agentpath:{agent}={options},file={stacks}"]
            javac += ["--patch-module", f"java.base={root}", "-d", folder]
            measure.output_of(*javac, *root.rglob("*.java"))
            with stacks.open("rb") as lines:
                path.write_bytes(b"".join(lines.readlines(megabytes * 10**6)))

    return cached(f"javac-{megabytes}mb", ".collapsed", options.encode(), record)


def scattered(samples: int) -> Path:
    """`perf script` text with a new stack in each sample, and a thread for every twenty."""

    def write(path: Path) -> None:
        dice = random.Random(1)
        methods = [
            f"\t{0x400000 + 16 * i:x} com.shop.p{i % 50}.C{i // 8:06}.m{i % 8}+0x10 "
            f"(/lib{i % 9}.so)\n"
            for i in range(samples // 4)
        ]
        stacks = [dice.choices(methods, k=20)]
        with path.open("w") as text:
            for i in range(samples):
                callers = dice.choice(stacks)[: dice.randint(12, 18)]
                stacks.append(callers + dice.choices(methods, k=20 - len(callers)))
                tid = 100 + dice.randrange(samples // 20)
                text.write(f"worker-{tid} 99/{tid} {100 + i / 1000:.6f}: 1000000 cpu-clock:\n")
                text.writelines([*reversed(stacks[-1]), "\n"])

    return cached(f"scattered-{samples}", ".perf", b"", write)


def converted(trace: Path, suffix: str, *options: str) -> Path:
    """`trace` in the format of `suffix`, as sideflame writes it."""

    def write(path: Path) -> None:
        measure.output_of(SIDEFLAME, "convert", trace, *options, "-o", path)

    return cached(
        trace.stem, suffix, f"{trace.name}{trace.stat().st_size}{options}".encode(), write
    )


def gzipped(trace: Path) -> Path:
    def write(path: Path) -> None:
        with path.open("wb") as packed:
            subprocess.run(["gzip", "-c", trace], stdout=packed, check=True)

    return cached(trace.stem, f"{trace.suffix}.gz", b"", write)


def joined(trace: Path, copies: int) -> Path:
    """Copies of a JFR file end to end. Each starts later, or it would count as a repeat."""

    def write(path: Path) -> None:
        data = bytearray(trace.read_bytes())
        with path.open("wb") as file:
            for _ in range(copies):
                file.write(data)
                at = 0
                while at < len(data):
                    size, _, _, start_ns = struct.unpack_from(">4Q", data, at + 8)
                    struct.pack_into(">Q", data, at + 32, start_ns + 1000 * 10**9)
                    at += size

    return cached(f"{trace.stem}-x{copies}", trace.suffix, b"", write)


def _settings_text() -> str:
    text = '<configuration version="2.0">'
    for event, settings in JFR_SETTINGS.items():
        text += f'<event name="jdk.{event}">'
        for name, value in {"enabled": "true", **settings}.items():
            text += f'<setting name="{name}">{value}</setting>'
        text += "</event>"
    return text + "</configuration>"


def _source_of(app: str) -> bytes:
    folder = ROOT / "bench/apps" / app
    return b"".join(
        path.read_bytes() for path in sorted([*folder.glob("*.cs"), *folder.glob("*.java")])
    )
