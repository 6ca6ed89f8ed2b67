"""top, in a real terminal (tmux) and into a pipe."""

import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import subprocess

import pytest

import jvm
from harness import SIDEFLAME, run, start
from live import children_of, spawn, tell, wait_until

SECOND = "二番目の非常に長い名前のメソッドで画面の幅を超えるものです"
QUICK = "--delay", "200ms", "--window", "1s"


class Terminal:
    """A shell that runs one command, and says how it ended and whether the modes are as before."""

    def __init__(self, socket):
        self.socket, self.last = socket, ""

    def tmux(self, *args):
        command = ["tmux", "-u", "-f", "/dev/null", "-S", self.socket, *map(str, args)]
        env = {**os.environ, "LC_ALL": "C.UTF-8", "TMUX": ""}
        return subprocess.run(command, capture_output=True, check=True, env=env).stdout.decode()

    def open(self, *args):
        script = (
            f"trap : INT; was=$(stty -g); echo earlier; {shlex.join(map(str, [SIDEFLAME, *args]))};"
            ' status=$?; [ "$was" = "$(stty -g)" ] && echo "restored $status"; read -r _'
        )
        self.tmux("new-session", "-d", "-x", 100, "-y", 30, "sh", "-c", script)

    def expect(self, pattern):
        def screen():
            self.last = self.tmux("capture-pane", "-p")
            return re.search(pattern, self.last, re.M) and self.last

        try:
            return wait_until(screen, f"the screen has {pattern}")
        finally:
            print(self.last)

    def ask(self, variables):
        return self.tmux("display-message", "-p", variables).strip()

    def assert_restored(self):
        assert "earlier\n" in self.expect("^restored 0$")
        assert self.ask("#{alternate_on} #{cursor_flag} #{wrap_flag}") == "0 1 1"


@pytest.fixture
def terminal(tmp_path_factory):
    if not shutil.which("tmux"):
        pytest.skip("tmux is not installed")
    terminal = Terminal(tmp_path_factory.mktemp("tmux") / "s")
    yield terminal
    with contextlib.suppress(subprocess.CalledProcessError):
        terminal.tmux("kill-server")


@pytest.fixture
def busy(newest_runtime):
    with start(newest_runtime, "Hang") as app:
        tell(app, "first", "0")
        yield app


@pytest.mark.sanitized
def test_it_follows_the_work_takes_keys_and_survives_resizing(terminal, busy):
    terminal.open("top", busy.pid, *QUICK)
    terminal.expect(r"Method *\n.*Hang\.First\(\)")
    assert terminal.ask("#{alternate_on} #{cursor_flag}") == "1 0"
    tell(busy, "second", "0")
    terminal.expect(rf"Method *\n.*{SECOND[:10]}")

    terminal.tmux("send-keys", "s")
    terminal.expect("Total/s")
    terminal.tmux("send-keys", "s", "t", "Enter")
    terminal.expect(r"^Only thread \d+ w.*\[2J界")
    assert terminal.ask("#{pane_title}") != "x"
    terminal.tmux("send-keys", "p")
    terminal.expect("^PAUSED")
    for width, height in (3, 2), (200, 60), (50, 14):
        terminal.tmux("resize-window", "-x", width, "-y", height)
    # Were a wide name to wrap, the heading would scroll away.
    terminal.expect(r"\APAUSED(.*\n)+.*%.*画面の幅を$")
    terminal.tmux("resize-window", "-x", 200, "-y", 60)
    terminal.expect(SECOND)
    terminal.tmux("send-keys", "q")
    terminal.assert_restored()
    tell(busy, "rest", "0")


@pytest.mark.parametrize("end", ["Ctrl-C", "SIGTERM", "the target dies"])
def test_the_terminal_is_restored_however_it_ends(terminal, busy, end):
    terminal.open("top", busy.pid, *QUICK)
    terminal.expect(r"Hang\.First\(\)")
    if end == "Ctrl-C":
        terminal.tmux("send-keys", "C-c")
    elif end == "SIGTERM":
        (pid,) = children_of(terminal.ask("#{pane_pid}"))
        os.kill(pid, signal.SIGTERM)
    else:
        busy.kill()
    terminal.tmux("resize-window", "-x", 200, "-y", 100)
    terminal.assert_restored()


def first_update_with(method, *args):
    with spawn("top", *args, *QUICK, "--json", "-d", "60s") as top:
        for update in map(json.loads, top.stdout):
            if any(row["name"] == method for row in update["methods"][:1]):
                top.stdout.close()
                assert top.wait(60) == 0, "a closed pipe ends it quietly"
                return update
    raise AssertionError(f"{method} was never the hottest")


@pytest.mark.parametrize("engine", ["agent", "eventpipe"])
def test_each_dotnet_engine_feeds_it(busy, engine):
    update = first_update_with("Hang.First()", busy.pid, "--engine", engine)
    assert (update["engine"], update["threads"][0]["hottest"]) == (engine, "Hang.First()")


def test_a_pipe_gets_plain_text(default_jdk):
    with jvm.start(default_jdk, "Hang", options=["-XX:-Inline"]) as app:
        tell(app, "first", "0")
        assert first_update_with("Hang.first()", app.pid)["threads"][0]["name"].startswith("w")
        text = run("top", app.pid, "--delay", "500ms", "-c", 2).stdout
    assert text.count("Hottest method") == 2
    assert "Hang.first()" in text
    assert not re.search("[\x1b\x07\r]", text)
