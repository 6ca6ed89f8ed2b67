"""OTLP profiles, read back with OpenTelemetry's own classes."""

import re
import subprocess
from collections import Counter
from pathlib import Path

from answers import collapsed, convert, info, top
from harness import run
from nettrace_builder import hostile, hostile_raw_names, shop, shop_stacks
from watching import pprof

STORED = Path(__file__).parents[1] / "stored/perf-0.1.0.nettrace.zst"


def stacks(profile):
    weights = Counter()
    for sample in profile["samples"]:
        weights[";".join(f["name"] for f in reversed(sample["frames"]))] += sample["value"]
    return weights


def test_stacks_threads_and_the_service(read_otlp, tmp_path):
    trace, output = tmp_path / "shop.nettrace", tmp_path / "shop.otlp"
    trace.write_bytes(shop().finish())
    run("convert", trace, "-e", "wall", "-o", output)
    export = read_otlp(output.read_bytes())
    (profile,) = export["profiles"]
    assert export["scope"] == "sideflame" and export["resource"]["service.name"] == "Shop.dll"
    assert export["resource"]["process.pid"] == info(trace)["pid"]
    assert profile["type"] == ["wall", "nanoseconds"]
    assert stacks(profile) == {stack: ms * 10**6 for stack, ms in shop_stacks(wall=True).items()}
    assert len({sample["thread.id"] for sample in profile["samples"]}) == 2


def test_a_real_recording_keeps_its_figures_and_addresses(read_otlp, go, tmp_path):
    (profile,) = read_otlp(convert(STORED, "otlp"))["profiles"]
    assert sum(stacks(profile).values()) == top(STORED)["total"]
    (raw,) = read_otlp(convert(STORED, "otlp", "--raw"))["profiles"]
    assert stacks(raw).keys() == collapsed(STORED, "--raw").keys()
    unnamed = [f for s in profile["samples"] for f in s["frames"] if "+0x" in f["name"]]
    assert unnamed and all(int(frame["process.executable.build_id.gnu"], 16) for frame in unnamed)
    run("convert", STORED, "-o", tmp_path / "same.pb.gz")
    listed = re.findall(r"0x(\w+) M=\d+ (\S+\+0x\w+)", pprof(go, "-raw", tmp_path / "same.pb.gz"))
    places = {(name, int(address, 16) % 2**40) for address, name in listed}
    assert {(frame["name"], frame["offset"]) for frame in unnamed} == places


def test_each_kind_is_a_profile_of_its_own(read_otlp):
    profiles = read_otlp(convert(shop().finish(), "otlp", "-e", "cpu,wall"))["profiles"]
    assert [profile["type"][0] for profile in profiles] == ["cpu", "wall"]
    assert profiles[0]["id"] != profiles[1]["id"]
    assert stacks(profiles[0]).keys() == shop_stacks().keys()


def test_names_stay_text_and_a_cut_is_told(read_otlp):
    (profile,) = read_otlp(convert(hostile(), "otlp", "--raw"))["profiles"]
    assert {s["frames"][0]["name"] for s in profile["samples"]} == set(hostile_raw_names())
    whole = subprocess.check_output(["zstd", "-dc", STORED])
    (cut,) = read_otlp(convert(whole[: len(whole) * 9 // 10], "otlp"))["profiles"]
    assert "offset" in cut["sideflame.caveats"]
