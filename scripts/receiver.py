"""Stand-ins for profile stores on loopback, which can be made to fail. For tests and benchmarks.

At Pyroscope's route it refuses what Pyroscope would, by api/push/v1/push.proto and
pkg/validation/validate.go of grafana/pyroscope, with their default limits. What is posted as
application/x-protobuf is OTLP, and is kept as it came.
"""

from __future__ import annotations

import contextlib
import gzip
import re
import ssl
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

ROUTE = "/push.v1.PusherService/Push"
HANG_UP = 0
PROFILE_TYPES = {
    "process_cpu:cpu:nanoseconds:cpu:nanoseconds",
    "memory:alloc_space:bytes:space:bytes",
    "mutex:delay:nanoseconds:contentions:count",
    "exception:exception:count:cpu:nanoseconds",
}


def _varint(stream: Iterator[int], byte: int) -> int:
    value, shift = byte & 0x7F, 7
    while byte & 0x80:
        byte = next(stream)
        value, shift = value | (byte & 0x7F) << shift, shift + 7
    return value


def fields(message: bytes) -> dict[int, list[Any]]:
    """The numbers and byte strings of a protobuf message, by field."""
    found = defaultdict(list)
    stream = iter(message)
    for byte in stream:
        key, value = _varint(stream, byte), _varint(stream, next(stream))
        assert key & 7 in (0, 2), f"wire type {key & 7}"
        found[key >> 3].append(bytes([next(stream) for _ in range(value)]) if key & 7 else value)
    return found


@dataclass(frozen=True)
class Pushed:
    labels: dict[str, str]
    pprof: bytes
    headers: dict[str, str]


def _check_profile(name: str, pprof: bytes, max_age: float) -> None:
    profile = fields(gzip.decompress(pprof))
    strings = [string.decode() for string in profile[6]]
    types = [
        tuple(strings[fields(kind)[n][0]] for n in (1, 2)) for kind in profile[1] + profile[11]
    ]
    count, weight, period = types
    assert count[1] == "count" and ":".join((name, *weight, *period)) in PROFILE_TYPES, types
    assert -600 < time.time() - profile[9][0] / 1e9 < max_age, "outside of the ingestion window"
    assert all(fields(entry)[1][0] for entry in profile[4] + profile[5]), "an id is 0"


def _read_request(body: bytes, headers: dict[str, str], max_age: float) -> Pushed:
    assert headers["Content-Type"] == "application/proto"
    (series,) = map(fields, fields(body)[1])
    pairs = [(pair[1][0].decode(), pair[2][0].decode()) for pair in map(fields, series[1])]
    labels = dict(pairs)
    assert len(labels) == len(pairs) <= 30, "labels are repeated, or too many"
    assert labels["__name__"] and labels["service_name"]
    for name, value in pairs:
        assert re.fullmatch(r"[a-zA-Z_]\w*", name) and len(value.encode()) <= 2048
    (sample,) = map(fields, series[2])
    uuid.UUID(sample[2][0].decode())
    _check_profile(labels["__name__"], sample[1][0], max_age)
    return Pushed(labels, sample[1][0], headers)


@dataclass(frozen=True)
class Export:
    path: str
    headers: dict[str, str]
    body: bytes
    status: int


@dataclass
class Receiver:
    url: str = ""
    status: int = 200
    """What it answers with; HANG_UP for no answer."""
    limited: set[str] = field(default_factory=set)
    """The services that are over a limit, and get 429."""
    attempts: list[float] = field(default_factory=list)
    accepted: list[Pushed] = field(default_factory=list)
    exports: list[Export] = field(default_factory=list)
    reply: bytes = b""
    retry_after: int = 0
    max_age: float = 3600
    """In seconds, as Pyroscope's reject_older_than."""
    faults: list[str] = field(default_factory=list)


@contextlib.contextmanager
def receive(tls: ssl.SSLContext | None = None, address: str = "127.0.0.1") -> Iterator[Receiver]:
    receiver = Receiver()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self) -> None:
            body, status = self.rfile.read(int(self.headers["Content-Length"])), receiver.status
            reply = receiver.reply
            if self.headers["Content-Type"] == "application/x-protobuf":
                receiver.exports.append(Export(self.path, dict(self.headers), body, status))
            else:
                status = self.take_push(body, status)
            receiver.attempts.append(time.monotonic())
            self.close_connection = status == HANG_UP
            if status != HANG_UP:
                self.send_response_only(status)
                self.send_header("Content-Length", str(len(reply)))
                if receiver.retry_after:
                    self.send_header("Retry-After", str(receiver.retry_after))
                self.end_headers()
                self.wfile.write(reply)

        def take_push(self, body: bytes, status: int) -> int:
            try:
                assert self.path == ROUTE, self.path
                pushed = _read_request(body, dict(self.headers), receiver.max_age)
            except Exception as error:
                receiver.faults.append(repr(error))
                return 400
            if pushed.labels["service_name"] in receiver.limited:
                return 429
            if status == 200:
                receiver.accepted.append(pushed)
            return status

    with ThreadingHTTPServer((address, 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        receiver.url = f"{'https' if tls else 'http'}://{address}:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
        try:
            yield receiver
        finally:
            server.shutdown()
    assert not receiver.faults, receiver.faults
