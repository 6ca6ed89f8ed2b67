"""Loopback clients that keep bench/apps/Web busy, for the benchmarks and the tests."""

from __future__ import annotations

import contextlib
import http.client
import json
import random
import subprocess
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

WEB_CLIENTS = 4
WORDS = ["crash", "login", "export", "search", "billing", "upload", "theme", "backup"]


@contextlib.contextmanager
def web_load(app: subprocess.Popen[str], pause: float = 0) -> Iterator[None]:
    """Browse the app, which has printed "ready" and has its address still to be read.

    Each client rests for `pause` seconds between visits.
    """
    assert app.stdout
    address = urlsplit(app.stdout.readline().strip()).netloc
    stop = threading.Event()
    with ThreadPoolExecutor(WEB_CLIENTS) as pool:
        clients = [pool.submit(_browse, address, seed, pause, stop) for seed in range(WEB_CLIENTS)]
        try:
            yield
        finally:
            stop.set()
        for client in clients:
            client.result()


def _browse(address: str, seed: int, pause: float, stop: threading.Event) -> None:
    dice = random.Random(seed)
    headers = {"Content-Type": "application/json", "Accept-Encoding": "gzip"}
    with contextlib.closing(http.client.HTTPConnection(address, timeout=60)) as connection:
        while not stop.is_set():
            for method, url, body, status in _visit(dice):
                connection.request(method, url, body and body.encode(), headers)
                response = connection.getresponse()
                response.read()
                if response.status != status:
                    raise RuntimeError(f"{method} {url} gave {response.status}, not {status}")
            stop.wait(pause)


def _visit(dice: random.Random) -> list[tuple[str, str, str | None, int]]:
    """One user's requests: method, URL, body, and the status that must come back."""
    url = f"/tickets/{dice.randrange(200)}"
    ticket = {
        "title": " ".join(dice.sample(WORDS, 3)),
        "owner": f"user{dice.randrange(50)}@example.com",
        "priority": dice.randint(1, 5),
        "labels": dice.sample(WORDS, 2),
    }
    return [
        ("PUT", url, json.dumps(ticket), 201),
        ("PUT", url, json.dumps({**ticket, "priority": 9}), 400),
        ("GET", url, None, 200),
        ("GET", "/tickets/1000", None, 404),
        ("GET", f"/tickets?pattern={dice.choice(WORDS)}.*{dice.choice(WORDS)}", None, 200),
        ("GET", "/labels", None, 200),
        ("GET", f"/urgent/{dice.randint(1, 5)}", None, 200),
        ("GET", "/feed", None, 200),
        ("GET", "/broken", None, 500),
    ]
