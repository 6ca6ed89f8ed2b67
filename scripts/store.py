"""The Store workload and what it talks to, all on loopback: for the tests and the benchmarks."""

from __future__ import annotations

import asyncio
import contextlib
import http.server
import itertools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

from dotnet_apps import READY_TIMEOUT_S, Runtime, UnavailableError, fetch

NOBODY = 65534


def store_dll(runtime: Runtime, with_database: bool = True) -> Path:
    """Build tests/workloads/Store. Its routes that use the database need NuGet and .NET 10."""
    if not with_database:
        return runtime.app("Store", "-debug:portable")
    folder = fetch("npgsql")
    libraries = [*sorted(folder.glob("*EntityFrameworkCore*.dll")), folder / "Npgsql.dll"]
    references = [f"-r:{path}" for path in libraries]
    dll = runtime.app("Store", "-debug:portable", "-define:WITH_DATABASE", *references)
    for path in libraries:
        if not (dll.parent / path.name).exists():
            os.replace(shutil.copy(path, dll.parent / str(os.getpid())), dll.parent / path.name)
    return dll


@contextlib.contextmanager
def postgres() -> Iterator[int]:
    """Run a new PostgreSQL whose user is "store", and yield its port."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
    if not programs or not (programs / "initdb").exists():
        raise UnavailableError("PostgreSQL is not installed")
    # It refuses to run as root.
    user: dict[str, Any] = {} if os.geteuid() else {"user": NOBODY, "group": NOBODY}
    quiet: dict[str, Any] = {"stdout": subprocess.DEVNULL, "cwd": "/", **user}
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port: int = probe.getsockname()[1]
    with tempfile.TemporaryDirectory(prefix="postgres-") as folder:
        if user:
            os.chown(folder, NOBODY, NOBODY)
        options = ["--no-sync", "--no-locale", "--auth=trust", "--username=store"]
        subprocess.run([programs / "initdb", *options, folder], check=True, **quiet)
        command = [str(programs / "postgres"), "-D", folder, "-h", "127.0.0.1", "-p", str(port)]
        command += ["-k", "", "-F", "-c", "log_min_messages=panic"]
        with subprocess.Popen(command, **quiet) as server:
            try:
                deadline = time.monotonic() + READY_TIMEOUT_S
                ask = [str(programs / "pg_isready"), "-h", "127.0.0.1", "-p", str(port)]
                while subprocess.run(ask, check=False, **quiet).returncode:
                    if server.poll() is not None or time.monotonic() > deadline:
                        raise RuntimeError("PostgreSQL did not start")
                    time.sleep(0.05)
                yield port
            finally:
                server.send_signal(signal.SIGQUIT)


class _Delay(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        time.sleep(int(parse_qs(urlsplit(self.path).query)["ms"][0]) / 1000)
        with contextlib.suppress(ConnectionError):
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")


class _Downstream(http.server.ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, *_: object) -> None:
        """Its clients are killed."""


@contextlib.contextmanager
def downstream() -> Iterator[str]:
    """Run a service that answers ?ms=N after so many milliseconds, and yield its URL."""
    with _Downstream(("127.0.0.1", 0), _Delay) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@dataclass(frozen=True)
class Answer:
    path: str
    status: int
    nanoseconds: int


async def _client(
    url: str, paths: Iterator[str], answers: list[Answer], stop: threading.Event
) -> None:
    address = urlsplit(url)
    reader, writer = await asyncio.open_connection(address.hostname, address.port)
    with contextlib.closing(writer):
        for path in paths:
            if stop.is_set():
                return
            start = time.monotonic_ns()
            writer.write(
                f"GET {path} HTTP/1.1\r\nHost: store\r\nCookie: id=hushid\r\n\r\n".encode()
            )
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            if b"transfer-encoding: chunked" in head:
                await reader.readuntil(b"\r\n0\r\n\r\n")
            else:
                await reader.readexactly(int(head.split(b"content-length: ")[1].split()[0]))
            answers.append(Answer(path, int(head.split()[1]), time.monotonic_ns() - start))
            if b"connection: close" in head:
                await _client(url, paths, answers, stop)


def _run(url: str, paths: Iterator[str], clients: int, stop: threading.Event) -> list[Answer]:
    answers: list[Answer] = []

    async def run() -> None:
        await asyncio.gather(*(_client(url, paths, answers, stop) for _ in range(clients)))

    asyncio.run(run())
    return answers


def send(url: str, paths: Sequence[str], clients: int = 1) -> list[Answer]:
    """Get each of the paths once, over so many connections."""
    return _run(url, iter(paths), clients, threading.Event())


@contextlib.contextmanager
def load(url: str, paths: Sequence[str], clients: int = 1) -> Iterator[None]:
    """Get the paths over and over while the block runs; then wait for the last answers."""
    stop = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(_run, url, itertools.cycle(paths), clients, stop)
        try:
            yield
        finally:
            stop.set()
        running.result()
