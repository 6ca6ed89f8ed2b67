"""Driving a `sideflame watch` over the test's own processes, and reading what it delivers."""

import contextlib
import http.client
import os
import re
import subprocess
import threading
from collections import Counter
from pathlib import Path

import pytest

from harness import assert_no_sanitizer_report, run
from live import PATIENCE, children_of, spawn, tell, wait_until

NOBODY_AT_ALL = f"pid={os.getpid()},runtime=mono"
"""A selector that only the test's own Python process could meet."""
QUICK = "--period", "1s", "-i", "199hz"


def need_feature(name):
    if name not in run("--version").stdout:
        pytest.skip(f"this build lacks {name}")


class Watch:
    def __init__(self, process):
        self.process, self.lines = process, []
        self.reader = threading.Thread(target=lambda: self.lines.extend(process.stderr))
        self.reader.start()

    @property
    def log(self):
        return "".join(self.lines)

    def expect(self, pattern, times=1):
        """Wait for `pattern` in the log, and return its latest match."""

        def matches():
            has_ended = not self.reader.is_alive()
            found = re.findall(pattern, self.log)
            assert len(found) >= times or not has_ended, self.log
            return found[times - 1 :]

        return wait_until(matches, f"the log has {pattern}")[-1]

    def attached(self, app, times=1):
        return self.expect(rf"Watching .* \(pid {app.pid}\b.* with the (\w+) engine", times)

    @property
    def url(self):
        return self.expect(r"Listening on (\S+)")

    def get(self, path, headers=(), method="GET"):
        port = int(self.url.rpartition(":")[2])
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, PATIENCE)) as client:
            client.request(method, path, headers=dict(headers))
            response = client.getresponse()
            return response.status, response.read()

    def metric(self, name):
        text = self.get("/metrics")[1].decode()
        return int(re.search(rf"^sideflame_{re.escape(name)} (\d+)$", text, re.M)[1])

    def children(self, name):
        def is_named(pid):
            with contextlib.suppress(OSError):
                return Path(f"/proc/{pid}/comm").read_text().strip() == name

        return list(filter(is_named, children_of(self.process.pid)))

    def worker_of(self, app):
        def holds_it(worker):
            with contextlib.suppress(OSError):
                return Path(f"/proc/{app.pid}") in map(
                    Path.resolve, Path(f"/proc/{worker}/fd").iterdir()
                )

        return next(filter(holds_it, self.children("sf-worker")))

    def stop(self, status=0):
        self.process.terminate()
        assert self.process.wait(PATIENCE) == status, self.log
        self.reader.join()


@contextlib.contextmanager
def watching(*args, listen="off", env=()):
    """Any selector among `args` must name the test's own processes."""
    environment = {**os.environ, "no_proxy": "127.0.0.1", **dict(env)}
    with spawn("watch", *args, "--listen", listen, env=environment) as process:
        watch = Watch(process)
        try:
            watch.expect("Looking for")
            yield watch
            if process.returncode is None:
                watch.stop()
        finally:
            process.kill()
            watch.reader.join(PATIENCE)
            print(watch.log)
            assert_no_sanitizer_report(watch.log)


def errand(app, method, milliseconds):
    tell(app, f"{method} {milliseconds}", "done")


def work_for_a_profile(app, watch):
    before = watch.metric("profiles_total")
    wait_until(
        lambda: errand(app, "First", 20) or watch.metric("profiles_total") > before, "one is made"
    )


def pprof(go, *args):
    done = subprocess.run(
        [go, "tool", "pprof", "-symbolize=none", *args], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def samples(go, *sources):
    """What pprof reads in files or at a URL: each sample's labels, milliseconds and frames."""
    text = pprof(go, "-traces", "-unit=ns", *sources)
    for record in re.split(r"^-+\+-+\n", text, flags=re.M)[1:-1]:
        head, value, frames = re.match(
            r"(.*?)^ *([\d.]+)(?:ns)?   (.*)", record, re.M | re.S
        ).groups()
        yield dict(re.findall(r"^ *(\w+):  (.*)$", head, re.M)), float(value) / 1e6, frames


def errands(go, *sources):
    """Milliseconds by pid and errand."""
    totals = Counter()
    for labels, milliseconds, frames in samples(go, *sources):
        for method in set(re.findall(r"Errand\.(First|Second)", frames)):
            totals[int(labels["pid"]), method] += milliseconds
    return totals


def about(expected):
    """Timers count a little more than CPU time on a machine whose host is busy."""
    return pytest.approx(expected, rel=0.3)
