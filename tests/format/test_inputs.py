"""What can be given as INPUT: compressed files, archives, pipes, and things that are no trace."""

import gzip
import io
import os
import random
import struct
import subprocess
import zipfile
import zlib

import pytest

import harness
from answers import ask, collapsed, info, refusal
from nettrace_builder import Trace, shop, shop_stacks

TRACE = shop().finish()
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


def zstd(data, block_size=500):
    """A frame of raw blocks (RFC 8878), so that a test knows where each byte lies."""
    out = ZSTD_MAGIC + b"\0\x50"
    for start in range(0, len(data), block_size):
        block, is_last = data[start : start + block_size], start + block_size >= len(data)
        out += (len(block) << 3 | is_last).to_bytes(3, "little") + block
    return out


class Pipe(io.BytesIO):
    """zipfile cannot go back in this to fill in sizes, so it writes descriptors."""

    def seek(self, *_):
        raise OSError


def zipped(members, method=zipfile.ZIP_DEFLATED, streamed=False, zip64=False):
    out = Pipe() if streamed else io.BytesIO()
    with zipfile.ZipFile(out, "w", method) as archive:
        for name, data in members.items():
            with archive.open(name, "w", force_zip64=zip64) as member:
                member.write(data)
    return out.getvalue()


WRAPPED = {
    "gzip": gzip.compress(TRACE),
    "gzip of several members": b"".join(map(gzip.compress, [TRACE[:3], b"", TRACE[3:]])),
    "zstd": zstd(TRACE),
    "zstd of several frames": zstd(TRACE[:3]) + zstd(TRACE[3:]),
    "zstd after a skippable frame": b"\x50\x2a\x4d\x18\4\0\0\0skip" + zstd(TRACE),
    "gzip in zip in zstd": zstd(zipped({"a.gz": gzip.compress(TRACE)})),
}


@pytest.mark.parametrize("name", WRAPPED)
def test_compression_is_opened(name):
    assert collapsed(WRAPPED[name], "--strict") == shop_stacks()
    assert info(WRAPPED[name])["compression"] == name.split()[0]


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize("streamed", [False, True], ids=["sized", "streamed"])
@pytest.mark.parametrize("zip64", [False, True], ids=["zip32", "zip64"])
def test_the_trace_in_a_zip_is_found(method, streamed, zip64):
    members = {
        "run/": b"",
        "run/notes.txt": b"PK\x07\x08 is not where this ends",
        "run/noise.bin": random.Random(1).randbytes(300_000),
        "run/größe.dat": TRACE,
        "run/later.txt": b"later",
    }
    assert collapsed(zipped(members, method, streamed, zip64), "--strict") == shop_stacks()


def long_trace():
    """Larger than any buffer on the way, and hard to compress."""
    trace, rng = Trace(), random.Random(1)
    for ms in range(3000):
        trace.event(ms, "Noise", 1, rng.randbytes(200))
    return trace.finish(rundown=False), trace.event_ends


WRAPPERS = {
    "gzip": gzip.compress,
    "zstd": zstd,
    "stored zip": lambda data: zipped({"t": data}, zipfile.ZIP_STORED),
    "streamed stored zip": lambda data: zipped({"t": data}, zipfile.ZIP_STORED, streamed=True),
    "deflated zip": lambda data: zipped({"t": data}),
}


@pytest.mark.parametrize("name", WRAPPERS)
def test_a_cut_compressed_file_gives_its_start(name):
    wrapped = WRAPPERS[name](long_trace()[0])
    assert info(wrapped)["events"] == 3000
    answer = info(wrapped[: len(wrapped) * 2 // 3])
    assert 1980 < answer["events"] < 2020
    assert f"the {name.split()[-1]} data is cut short" in answer["damage"]


def test_a_cut_gzip_gives_all_that_zlib_can():
    data, event_ends = long_trace()
    cut = gzip.compress(data)[:400_000]
    size = len(zlib.decompressobj(31).decompress(cut))
    answer = info(cut)
    assert answer["events"] == sum(end <= size for end in event_ends)
    assert answer["damage"].startswith(f"offset {size}: ")


def test_a_damaged_zstd_block_does_not_cost_those_before_it():
    data, event_ends = long_trace()
    wrapped = bytearray(zstd(data))
    wrapped[6 + 503 * 700] |= 6  # the reserved type of block
    answer = info(bytes(wrapped))
    assert answer["events"] == sum(end <= 500 * 700 for end in event_ends)
    assert "zstd" in answer["damage"]


@pytest.mark.parametrize("name, checksum_at", [("gzip", -8), ("deflated zip", 14)])
def test_a_wrong_checksum_is_told(name, checksum_at):
    wrapped = bytearray(WRAPPERS[name](TRACE))
    wrapped[checksum_at] ^= 1
    assert "data is damaged" in info(bytes(wrapped))["damage"]
    assert collapsed(bytes(wrapped)) == shop_stacks()


def test_a_pipe_may_deliver_a_few_bytes_at_a_time():
    command = [harness.SIDEFLAME, "convert", "-", "--format", "nettrace", "--strict"]
    # In packet mode each read yields one write.
    reader, writer = os.pipe2(os.O_DIRECT)
    with subprocess.Popen(command, stdin=reader, stdout=subprocess.PIPE) as process:
        os.close(reader)
        for start in range(0, len(TRACE), 7):
            os.write(writer, TRACE[start : start + 7])
        os.close(writer)
        assert process.communicate(timeout=60)[0] == TRACE
    assert process.returncode == 0


@pytest.mark.parametrize(
    "name, output",
    [
        ("trace.zip", "trace.html"),
        ("no-extension", "no-extension.html"),
        ("größe 名前.nettrace.gz", "größe 名前.html"),
        (os.fsdecode(b"latin-\xe9.nettrace"), os.fsdecode(b"latin-\xe9.html")),
    ],
    ids=["wrong extension", "no extension", "UTF-8", "not UTF-8"],
)
def test_content_decides_and_any_name_will_do(tmp_path, name, output):
    (tmp_path / name).write_bytes(TRACE)
    ask("convert", tmp_path / name)
    assert b"Shop.Cart.Add()" in (tmp_path / output).read_bytes()


def with_zip_field(offset, value):
    data = zipped({"t": TRACE})
    return data[:offset] + struct.pack("<H", value) + data[offset + 2 :]


FOREIGN = {
    "an empty file": b"",
    "a text file": b"Unhandled exception.\n",
    "netperf": b"\x14\0\0\0!FastSerialization.1\4\4\1",
    "JSON": b'\xef\xbb\xbf {"$schema": "speedscope"}',
    "HTML": b"<!doctype html><title>Sign in</title>",
    "ELF": b"\x7fELF\2\1\1\0",
    "perf.data": b"PERFILE2h\0\0\0",
    "PowerShell": b"\xff\xfe" + "Nettrace".encode("utf-16-le"),
    "git lfs pull": b"version https://git-lfs.github.com/spec/v1\n",
    "xz -dc": b"\xfd7zXZ\0\0",
    "tar archive": bytes(257) + b"ustar\0",
    "binary data": bytes(range(256)),
    "inside the gzip compression, this is a text file": gzip.compress(b"hello\n"),
    "gzip data is cut short": gzip.compress(TRACE)[:12],
    "compressed more than": zstd(zstd(zstd(zstd(zstd(zstd(TRACE)))))),
    "an empty zip": zipped({}),
    "holds no trace": zipped({"a.txt": b"hello"}),
    "cut short before any trace": zipped({"a.bin": bytes(range(256)), "t": TRACE})[:100],
    "encrypted": with_zip_field(6, 1),
    "compression method 12": with_zip_field(8, 12),
}


@pytest.mark.parametrize("words", FOREIGN)
def test_anything_else_gets_one_line_that_says_what_it_is(tmp_path, words):
    path = tmp_path / "a.nettrace"
    path.write_bytes(FOREIGN[words])
    line = refusal("convert", path.name, cwd=tmp_path)
    assert line.startswith("sideflame: a.nettrace: ") and words in line
    assert list(tmp_path.iterdir()) == [path]


def test_a_folder_and_a_missing_file(tmp_path):
    assert "this is a folder" in refusal("info", tmp_path)
    assert "No such file" in refusal("info", tmp_path / "missing")
