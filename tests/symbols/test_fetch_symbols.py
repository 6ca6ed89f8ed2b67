"""--fetch-symbols, against Debian's debuginfod and a stand-in for the symbol server."""

import contextlib
import http.server
import os
import shutil
import socket
import struct
import subprocess
import threading
import uuid

import pytest

import elf
from answers import ask, collapsed
from harness import SIDEFLAME, start
from live import wait_until
from sampling import sample
from source_lines import LINE, copy_of_app
from test_symbols import SPIN, Frames, unnamed_trace


class StandIn(http.server.BaseHTTPRequestHandler):
    """Like Microsoft's, it answers with a redirection to where the file is."""

    def do_GET(self):
        self.server.asked.append(self.path)
        body = self.server.files.get(self.path.removeprefix("/blob"))
        is_blob = self.path.startswith("/blob")
        self.send_response(404 if body is None else 200 if is_blob else 302)
        self.send_header("Location", f"/blob{self.path}")
        self.send_header("Content-Length", len(body) + self.server.missing_bytes if is_blob else 0)
        self.end_headers()
        self.wfile.write(body if is_blob else b"")

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    """The only server that sideflame knows of."""
    with http.server.HTTPServer(("127.0.0.1", 0), StandIn) as stand_in:
        stand_in.asked, stand_in.files, stand_in.missing_bytes = [], {}, 0
        stand_in.cache = tmp_path / "cache/sideflame/symbols"
        monkeypatch.setenv("SIDEFLAME_SYMBOL_SERVERS", f"http://127.0.0.1:{stand_in.server_port}/")
        monkeypatch.setenv("DEBUGINFOD_URLS", "")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=stand_in.serve_forever, args=[0.01], daemon=True).start()
        yield stand_in
        stand_in.shutdown()


class Program:
    """A debug file, and a recording that has only an address in its program."""

    def __init__(self, folder, *flags):
        folder.mkdir()
        binary, self.debug = folder / "spin", folder / "spin.debug"
        compiler = ["gcc", "-g", "-O1", "-Wl,--build-id", *flags, "-xc", "-", "-o", binary]
        subprocess.run(compiler, input=SPIN.encode(), check=True)
        elf.tool("objcopy", "--only-keep-debug", binary, self.debug)
        symbols = [line.split() for line in elf.tool("nm", binary).splitlines()]
        (address,) = (int(words[0], 16) for words in symbols if words[-1] == "hidden_spin")
        self.trace = unnamed_trace(binary, [address])
        self.key = f"/_.debug/elf-buildid-sym-{elf.build_id(binary).ljust(40, '0')}/_.debug"
        self.build_id = elf.build_id(binary)
        binary.unlink()

    def fetch(self):
        """Whether it gets its name, and what is said."""
        done = ask("convert", self.trace, "--fetch-symbols", "--format", "collapsed", "-o", "-")
        return done.stdout.startswith(b"hidden_spin "), done.stderr


@pytest.fixture
def program(tmp_path):
    return Program(tmp_path / "program", "-Wl,--build-id=md5")


def test_a_debug_file_is_fetched_on_request_and_once(server, program):
    server.files[program.key] = program.debug.read_bytes()
    assert "hidden_spin" not in collapsed(program.trace)
    assert not server.asked
    is_named, said = program.fetch()
    assert is_named
    assert "Fetched the symbols of lib.so" in said
    server.asked.clear()
    assert program.fetch()[0]
    assert not server.asked
    (cached,) = server.cache.iterdir()
    cached.write_bytes(b"damaged")
    assert program.fetch()[0]


def test_what_is_missing_wrong_or_cut_is_not_kept(server, program, tmp_path):
    assert not program.fetch()[0]
    server.files[program.key] = Program(tmp_path / "other").debug.read_bytes()
    is_named, said = program.fetch()
    assert not is_named
    assert "is not of that build" in said
    server.files[program.key], server.missing_bytes = program.debug.read_bytes(), 100
    is_named, said = program.fetch()
    assert not is_named
    assert "no more symbols from http://127.0.0.1" in said
    assert not [*server.cache.iterdir()]


def test_the_next_server_is_asked_if_one_is_down(server, program, monkeypatch):
    server.files[program.key] = program.debug.read_bytes()
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("DEBUGINFOD_URLS", f"http://me:secret@127.0.0.1:{deaf.getsockname()[1]}")
        is_named, said = program.fetch()
    assert is_named
    assert "no more symbols from 127.0.0.1" in said
    assert "secret" not in said


def test_names_from_a_trace_cannot_choose_a_path(server):
    trace = Frames()
    for path, pdb_id in ("a b?.pdb", "ab" * 16), ("a.pdb", "../../x"), ("..pdb", "cd" * 16):
        trace.cpu([trace.frame("M()", offset=1 << 32, path=path, build_id=pdb_id)], 1)
    assert collapsed(trace.finish(), "--fetch-symbols").keys() == {"M()"}
    assert not server.asked


@contextlib.contextmanager
def debuginfod(folder):
    """It listens on every address, so it and its client get a network namespace."""
    script = (
        'ip link set lo up && exec env -u DEBUGINFOD_URLS debuginfod -d :memory: -p 8002 -F "$0"'
    )
    with subprocess.Popen(["unshare", "-n", "sh", "-c", script, folder]) as process:
        try:
            yield ["nsenter", f"--net=/proc/{process.pid}/ns/net"], process
        finally:
            process.kill()


def test_debuginfod(server, program, monkeypatch):
    tools = all(map(shutil.which, ["debuginfod", "ip"]))
    if not tools or subprocess.run(["unshare", "-n", "true"], check=False).returncode:
        pytest.skip("it needs debuginfod, ip and a network namespace")
    monkeypatch.setenv("DEBUGINFOD_URLS", "http://127.0.0.1:8002")
    monkeypatch.setenv("SIDEFLAME_SYMBOL_SERVERS", "")
    with debuginfod(program.debug.parent) as (inside, process):
        command = [*inside, SIDEFLAME, "convert", "-", "--fetch-symbols", "-o", "-"]
        command += ["--format", "collapsed"]

        def is_named():
            done = subprocess.run(command, input=program.trace, capture_output=True, check=True)
            return done.stdout.startswith(b"hidden_spin ")

        ours = os.readlink("/proc/self/ns/net")
        wait_until(lambda: os.readlink(f"/proc/{process.pid}/ns/net") != ours, "it has a network")
        wait_until(is_named, "debuginfod has indexed the file")
    assert [path.name for path in server.cache.iterdir()] == [f"{program.build_id}.debug"]


def pdb_key(pdb):
    """The id is the first thing in the stream that comes first."""
    data = pdb.read_bytes()
    (offset,) = struct.unpack_from("<I", data, data.index(b"#Pdb") - 8)
    return f"/lines.pdb/{uuid.UUID(bytes_le=data[offset : offset + 16]).hex}FFFFFFFF/lines.pdb"


@pytest.mark.parametrize("engine", ["agent", "eventpipe"])
def test_a_live_profile_fetches_pdbs(server, newest_runtime, engine, tmp_path):
    pdb = copy_of_app(newest_runtime, tmp_path / "app").with_suffix(".pdb")
    server.files[pdb_key(pdb)] = pdb.read_bytes()
    pdb.unlink()
    options = "--engine", engine, "--fetch-symbols", "--lines", "-o", tmp_path / "app.collapsed"
    with start(newest_runtime, pdb.with_suffix(".dll"), "loops") as app:
        sample(app.pid, tmp_path / "app.nettrace", 50, *options)
    assert f"TwoLoops(long, int):{LINE['seventy']} " in (tmp_path / "app.collapsed").read_text()
