"""The page and the SVG in Chromium and in Firefox, each of which stays open for a session."""

import itertools
import json
import os
import re
import subprocess
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest

from answers import ask

MATCH = "#e879f9"

# Firefox is slower to drive, so most tests take it only when thorough. These always do.
in_both_browsers = pytest.mark.parametrize(
    "browser", ["chromium", "firefox"], indirect=True, scope="session"
)


class Browser:
    """Each action of readers/flame_html.cjs is a method, which returns what the page then shows."""

    def __init__(self, driver):
        self.driver = driver

    def act(self, *words):
        print(json.dumps(words), file=self.driver.stdin, flush=True)
        view = SimpleNamespace(**json.loads(self.driver.stdout.readline()))
        assert (view.errors, view.requests) == ([], [])
        assert not view.hacked and not view.overflows
        view.labels = [box["label"] for box in getattr(view, "boxes", None) or [] if box["label"]]
        return view

    def open(self, page, fragment="view=flame", *window):
        """With an empty `fragment`, a page opens on its summary."""
        return self.act("open", f"{page.as_uri()}#{fragment}", *window)

    def __getattr__(self, action):
        return partial(self.act, action)


@pytest.fixture(
    scope="session", params=["chromium", pytest.param("firefox", marks=pytest.mark.thorough)]
)
def browser(request, node_modules):
    program = {request.param.upper(): str(request.getfixturevalue(request.param))}
    command = ["node", Path(__file__).parents[1] / "readers/flame_html.cjs"]
    env = os.environ | {"NODE_PATH": str(node_modules), "FIREFOX": ""} | program
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=env, encoding="utf-8", **pipes) as driver:
        yield Browser(driver)
        driver.communicate(timeout=60)


@pytest.fixture
def page_of(tmp_path):
    numbers = itertools.count()

    def write(trace, *args, extension="html"):
        path = tmp_path / f"{next(numbers)}.{extension}"
        ask("convert", trace, *args, "-o", path)
        return path

    return write


def percent(text):
    return float(re.search(r"([\d.]+)%", text)[1])


def close_to(shares):
    """As far as two decimals tell."""
    return pytest.approx(shares, abs=0.0051)


def widths(view):
    """(label, percent of the graph's width) of each box, from the root outwards."""
    return [(box["label"], round(100 * box["share"])) for box in view.boxes]


def names(rows):
    return [row[2] for row in rows]
