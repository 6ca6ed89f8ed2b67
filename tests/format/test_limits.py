"""Files past a stated limit are refused at once, under caps on memory and processor time."""

import gzip
import resource
import struct
import subprocess

import pytest

import harness
from answers import ask, convert, info
from nettrace_builder import Trace, shop
from pprof_builder import Pprof

MIB = 2**20


def capped():
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
    if not harness.IS_SANITIZED:  # ASan reserves terabytes of addresses
        resource.setrlimit(resource.RLIMIT_AS, (256 * MIB, 256 * MIB))


def zstd(data):
    return subprocess.check_output(["zstd", "-c"], input=data)


def endless(start, repeated):
    """A few hundred bytes that decompress to 16 GiB."""
    return zstd(zstd(start) + zstd(repeated * (16 * MIB // len(repeated))) * 1024)


def oversized_block():
    trace = shop()
    trace.block("EventBlock", b"", size=17 * MIB)
    return trace.finish()


def nested_gzip(layers):
    return gzip.compress(nested_gzip(layers - 1)) if layers else b"a;b 1\n"


def many_frames():
    """28 million distinct frames in a few kilobytes: one deep location under each of many roots."""
    file = Pprof()
    deep = file.location(*["f"] * 8000)
    for root in range(3500):
        file.add([deep, file.location(f"root{root}")], 1)
    return gzip.compress(file.bytes())


def deep_stack():
    file = Pprof().sample(["a"], 1)
    return file.add([file.location("f")] * 9000, 1).bytes()


def in_speedscope(profile):
    return b'{"shared":{"frames":[{"name":"a"}]},"profiles":[{"unit":"none",' + profile


FILES = {
    "for a file of its size": many_frames,
    "8,192 frames in a stack": deep_stack,
    "deeper than the limit of 8,192": lambda: in_speedscope(b'"samples":[[' + b"0," * 9000),
    "nested deeper": lambda: in_speedscope(b'"x":' + b"[" * 1000),
    "a value is longer": lambda: zstd(in_speedscope(b'"name":"' + b"a" * (17 * MIB))),
    "limit of 2^62": lambda: in_speedscope(b'"samples":[[0]],"weights":[1e300]}]}'),
    "limit of 10^27": lambda: b"a;b 1\na;c 1e28\n",
    "2,000 times its size": lambda: endless(b"a;b 1\n", b"a;" + b"b" * 4000 + b" 1\n"),
    "decompresses to over": lambda: endless(
        b"\x50\x2a\x4d\x18" + bytes(4), b"\x50\x2a\x4d\x18\xf8\3\0\0" + bytes(1016)
    ),
    "compressed more than 4 times": lambda: nested_gzip(6),
    "8,192 frames": lambda: b"a;b 1\n" + b"a;" * 9000 + b"b 1\n",
    "8,192": lambda: Trace().run(1, ["A::B"]).run(1, ["A::B"] * 9000).finish(),
    "16 MiB": oversized_block,
    "line": lambda: zstd(b"a;b 1\n" + b"a" * (17 * MIB)),
    "too much memory": lambda: b"\x28\xb5\x2f\xfd\0" + struct.pack("B", 21 << 3) + bytes(8),
}


@pytest.mark.parametrize("words", FILES)
def test_the_limit_is_named(words, tmp_path):
    path = tmp_path / "large"
    path.write_bytes(FILES[words]())
    # In a nettrace file these cannot be told from damage.
    strict = ["--strict"] if words in ("8,192", "16 MiB") else []
    done = ask("convert", path, *strict, "-o", tmp_path / "a.html", check=False, preexec_fn=capped)
    assert done.returncode == 1
    assert words in done.stderr and str(path) in done.stderr
    assert list(tmp_path.iterdir()) == [path]


def towers(count, depth, name):
    """@count equal stacks of @depth frames, each under a root of its own."""
    file = Pprof()
    tower = file.location(*[name] * depth)
    for root in range(count):
        file.add([tower, file.location(f"root{root}")], 1)
    return gzip.compress(file.bytes())


@pytest.mark.parametrize("format_name", ["svg", "collapsed", "chromium"])
def test_a_small_file_cannot_make_a_huge_one(format_name, tmp_path):
    args = "--format", format_name, "--timeline", "false", "-o", tmp_path / "a"
    done = ask("convert", towers(20, 8000, "f" * 30_000), *args, check=False, preexec_fn=capped)
    assert done.returncode == 1
    assert f"as {format_name} it would take more than the limit" in done.stderr
    assert not list(tmp_path.iterdir())


def test_a_crowded_svg_leaves_out_its_narrowest_frames_and_says_so():
    picture = convert(towers(5000, 60, "f" * 100), "svg")
    assert len(picture) < 50e6 and b"Not drawn: frames under" in picture


def test_long_names_cannot_fill_memory():
    rest = gzip.compress(b"x" * (4 * MIB) + b" 1\n")
    lines = [gzip.compress(b"a;f%d" % i) + rest for i in range(70)]
    data = gzip.compress(b"a;b 1\n") + b"".join(lines)
    done = ask("convert", data, "--format", "collapsed", "-o", "-", preexec_fn=capped)
    assert done.stdout.count(b"\n") == 71


def test_a_very_dull_trace_is_within_the_limit():
    trace = shop(rounds=1)
    trace.alternate(["A::B"], ["A::C"], blocks=20)
    data = trace.finish()
    assert info(zstd(data))["samples"] == info(data)["samples"]
