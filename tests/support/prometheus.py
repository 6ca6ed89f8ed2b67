"""Debian's Prometheus on loopback, and its HTTP API."""

import contextlib
import http.client
import json
import re
import subprocess
from urllib.parse import urlencode

from cluster import fetch_or_skip
from live import PATIENCE, wait_until


@contextlib.contextmanager
def prometheus(folder, job, sandbox=None):
    """Runs one scrape job. Yields a function that gives the data of an API route."""
    config, log = folder / "prometheus.yaml", folder / "prometheus.log"
    config.write_text(json.dumps({"scrape_configs": [{"job_name": "sideflame", **job}]}))
    command = [fetch_or_skip("prometheus"), f"--config.file={config}"]
    command += ["--web.listen-address=127.0.0.1:0", f"--storage.tsdb.path={folder}/tsdb"]
    with log.open("w") as errors:
        server = subprocess.Popen(
            [*(sandbox.enter_network if sandbox else []), *command], stderr=errors, env={}
        )

    def port_once_ready():
        text = log.read_text()
        assert server.poll() is None, text
        return "Server is ready" in text and re.search(r'"Listening on" address=\S+:(\d+)', text)

    def ask(route, **query):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, PATIENCE)) as client:
            if sandbox:
                sandbox.in_network(client.connect)
            client.request("GET", f"/api/v1/{route}?{urlencode(query)}")
            return json.load(client.getresponse())["data"]

    try:
        port = int(wait_until(port_once_ready, "Prometheus is ready")[1])
        yield ask
    finally:
        server.kill()
        server.wait()
