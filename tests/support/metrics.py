"""Following `stats` while it runs, and adding up what it says."""

import contextlib
import json
import signal
import subprocess
import time
from datetime import datetime

from harness import SIDEFLAME, assert_no_sanitizer_report, run

MB = 1_000_000


def command(app, *lines):
    """Have a Gauges workload do each thing. Returns the numbers of its last answer."""
    for line in lines:
        app.stdin.write(line + "\n")
        app.stdin.flush()
        done, *numbers = app.stdout.readline().split()
        assert done == "done"
    return [int(number) for number in numbers]


def total(rows, name):
    """What a rate adds up to; for one in percent, in seconds."""
    values = [row[name] if name in row else row["counters"].get(name) for row in rows]
    assert any(value is not None for value in values), name
    amount = sum((v or 0) * row["interval_seconds"] for v, row in zip(values, rows, strict=True))
    return amount / 100 if name.endswith("_percent") else amount


def parse(text):
    return [json.loads(line) for line in text.splitlines()]


def recorded(path, *options):
    return parse(run("stats", path, "--json", *options).stdout)


class Follower:
    def __init__(self, process):
        self.process, self.rows = process, []

    def next(self):
        line = self.process.stdout.readline()
        assert line, self.process.stderr.read()
        self.rows.append(json.loads(line))
        return self.rows[-1]

    def until(self, condition):
        for _ in range(100):
            if condition(self.next()):
                return self.rows[-1]
        raise AssertionError(f"it never came to that: {self.rows[-1]}")

    def settled(self, seconds=0):
        """The first row whose whole window lies that long after this moment."""
        moment = time.time() + seconds

        def begin(row):
            return datetime.fromisoformat(row["time"]).timestamp() - row["interval_seconds"]

        return self.until(lambda row: begin(row) > moment)

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        _, errors = self.process.communicate(timeout=60)
        assert_no_sanitizer_report(errors)
        assert self.process.returncode == 0, errors
        return errors


@contextlib.contextmanager
def following(pid, *options):
    """A Follower of `stats --json` that has its first row."""
    arguments = [SIDEFLAME, "stats", str(pid), "--json", "--timeout=60s", *map(str, options)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(arguments, **pipes) as process:
        try:
            follower = Follower(process)
            follower.next()
            yield follower
        finally:
            process.kill()
