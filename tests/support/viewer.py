"""The HTML viewer in Chromium, which stays open for all tests of a session."""

import json
import os
import subprocess
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest


class Browser:
    """Each action of readers/flame_html.cjs is a method, which returns what the page then shows."""

    def __init__(self, driver):
        self.driver = driver

    def act(self, *words):
        print(json.dumps(words), file=self.driver.stdin, flush=True)
        view = SimpleNamespace(**json.loads(self.driver.stdout.readline()))
        assert (view.errors, view.requests) == ([], [])
        assert not view.hacked and not view.overflows
        view.labels = [box["label"] for box in view.boxes or [] if box["label"]]
        return view

    def open(self, page, fragment="", *window):
        return self.act("open", f"{page.as_uri()}#{fragment}", *window)

    def __getattr__(self, action):
        return partial(self.act, action)


@pytest.fixture(scope="session")
def browser(node_modules, chromium):
    command = ["node", Path(__file__).parents[1] / "readers/flame_html.cjs"]
    env = os.environ | {"NODE_PATH": str(node_modules), "CHROMIUM": str(chromium)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=env, encoding="utf-8", **pipes) as driver:
        yield Browser(driver)
        driver.communicate(timeout=60)
