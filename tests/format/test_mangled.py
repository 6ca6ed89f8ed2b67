"""Binary traces that a terminal or a shell has taken for text."""

import gzip
import os
import pty
import random
import subprocess
import zipfile

import pytest

import harness
from answers import ask, collapsed, refusal
from dotnet_apps import ROOT
from jfr_builder import mixed
from test_inputs import zipped

STORED = (ROOT / "tests/stored/eventpipe-0.1.0.nettrace.zst").read_bytes()
NETTRACE = subprocess.check_output(["zstd", "-dc"], input=STORED)
TRACES = {
    "nettrace": NETTRACE,
    "jfr": mixed().bytes(),
    "gzip": gzip.compress(NETTRACE),
    "zstd": STORED,
    "zip": zipped({"a.nettrace": NETTRACE}),
}


def through_terminal(path):
    """What `kubectl exec -t POD -- cat FILE` delivers."""
    ours, theirs = pty.openpty()
    data = b""
    with subprocess.Popen(["cat", path], stdout=theirs):
        os.close(theirs)
        try:
            while more := os.read(ours, 65536):
                data += more
        except OSError:  # That is how a terminal ends.
            pass
    os.close(ours)
    return data


@pytest.mark.parametrize("name", TRACES)
def test_what_a_terminal_did_is_undone(name, tmp_path):
    path = tmp_path / "trace"
    path.write_bytes(TRACES[name])
    mangled = through_terminal(path)
    assert mangled != TRACES[name]
    assert collapsed(mangled) == collapsed(TRACES[name])
    path.write_bytes(mangled)
    assert "came through a terminal" in harness.run("info", path).stderr


def test_windows_text_in_an_archive_is_left_alone():
    dice = random.Random(1)
    text = "".join(f"main;f{i} {dice.randrange(1, 99)}\r\n" for i in range(500)).encode()
    for packed in gzip.compress(text, 0, mtime=0), zipped({"a.txt": text}, zipfile.ZIP_STORED):
        assert len(collapsed(packed)) == 500
        assert not ask("info", packed).stderr


@pytest.mark.parametrize("name", ["nettrace", "jfr", "gzip", "zip"])
@pytest.mark.parametrize(("read_as", "written_as"), [("cp437", "utf-16"), ("utf-8", "utf-8")])
def test_what_powershell_did_is_named(name, read_as, written_as, tmp_path):
    text = TRACES[name].decode(read_as, "replace").replace("\n", "\r\n")
    (tmp_path / "trace").write_bytes(text.encode(written_as))
    assert f"{written_as.upper()} text, as PowerShell" in refusal("info", tmp_path / "trace")


@pytest.mark.parametrize("name", ["nettrace", "jfr"])
def test_messages_before_the_trace_are_named(name, tmp_path):
    (tmp_path / "trace").write_bytes(b"Attached to Shop (pid 1)\r\n" + TRACES[name])
    assert "leave out -t" in refusal("info", tmp_path / "trace")
