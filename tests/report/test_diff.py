"""diff: shares that are known, the gate for CI, the pictures, and a regression in a real build."""

import json
import os
import random
import re
import subprocess
from xml.etree import ElementTree

import pytest

from answers import ask, refusal
from harness import ROOT, run, start
from nettrace_builder import HOSTILE_NAMES, hostile, shop
from sampling import PERF, native, sample

BEFORE = {"main;price": 700, "main;tax": 100, "main;gone": 200}
AFTER = {"main;price": 1000, "main;tax;round": 200, "main;tax": 800}
SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture
def folded(tmp_path):
    def write(name, stacks):
        (tmp_path / name).write_text("".join(f"{stack} {n}\n" for stack, n in stacks.items()))
        return tmp_path / name

    return write


@pytest.fixture
def pair(folded):
    return folded("before", BEFORE), folded("after", AFTER)


def diff(*args):
    return json.loads(run("diff", *args, "--json").stdout)


def points(rows, measure="exclusive"):
    return [(row["name"], pytest.approx(row[f"{measure}_points"])) for row in rows]


def test_shares_are_compared_whatever_the_totals(pair):
    found = diff(*pair)
    assert points(found["grew"]) == [("tax", 30), ("round", 10)]
    assert sorted(points(found["shrank"]), key=str) == [("gone", -20), ("price", -20)]
    assert (found["before"]["samples"], found["after"]["samples"]) == (1000, 2000)
    assert points(diff(*pair, "--inclusive")["grew"], "inclusive") == [("tax", 40), ("round", 10)]
    assert re.search(r"\+30\.00 +10\.00% +40\.00% +\+40\.00  tax\n", run("diff", *pair).stdout)


def test_a_longer_recording_of_the_same_work_changes_nothing(tmp_path):
    (tmp_path / "long").write_bytes(shop(rounds=30).finish())
    done = ask("diff", shop().finish(), tmp_path / "long", "--fail-above", "0")
    assert b"No method's share has changed" in done.stdout


def test_few_samples_are_marked_as_chance(folded, pair):
    few = folded("a", {"f": 7, "g": 3}), folded("b", {"f": 5, "g": 5})
    assert [row["may_be_chance"] for row in diff(*few)["grew"]] == [True]
    assert "+20.00?" in run("diff", *few).stdout
    assert not any(row["may_be_chance"] for row in diff(*pair)["grew"])


@pytest.mark.parametrize("seed", range(5))
def test_changes_add_up_to_nothing_and_mirror_each_other(folded, seed):
    rng = random.Random(seed)

    def stacks():
        paths = (";".join(rng.choices("abcdefgh", k=rng.randint(1, 5))) for _ in range(40))
        return {path: rng.randint(1, 50) for path in paths}

    one, other = folded("one", stacks()), folded("other", stacks())
    there, back = diff(one, other), diff(other, one)
    assert there["grew"]
    rows = there["grew"] + there["shrank"]
    assert sum(row["exclusive_points"] for row in rows) == pytest.approx(0, abs=0.05)
    mirrored = {row["name"]: -row["exclusive_points"] for row in back["shrank"]}
    assert dict(points(there["grew"])) == mirrored


@pytest.mark.parametrize(
    ("options", "status"),
    [(["29.9"], 1), (["30"], 0), (["30%", "--inclusive"], 1), (["5", "-X", "tax"], 1)],
)
def test_the_gate_fails_above_its_limit_and_still_writes_all(pair, tmp_path, options, status):
    done = run("diff", *pair, "-o", tmp_path / "d.svg", "--fail-above", *options, check=False)
    assert done.returncode == status
    assert ("grew by" in done.stderr) == bool(status)
    assert "Grew" in done.stdout
    assert (tmp_path / "d.svg").stat().st_size


def test_a_closed_pipe_does_not_open_the_gate(pair):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as closed:
        assert run("diff", *pair, "--fail-above", 1, stdout=closed, check=False).returncode == 1


def test_filters_apply_to_both_sides(pair):
    assert points(diff(*pair, "-I", "tax")["grew"]) == [("round", 20)]
    assert "leaves nothing" in refusal("diff", pair[0], pair[1], "-I", "round", status=2)


@pytest.mark.parametrize("options", [[], ["--invert"]])
def test_the_picture_is_red_where_a_share_grew(pair, options):
    done = run("diff", *pair, "--format", "svg", "-o", "-", *options)
    assert "Grew" in done.stderr
    boxes = {}
    for group in ElementTree.fromstring(done.stdout).find(f"{SVG}g[@id='frames']"):
        red, _, blue = bytes.fromhex(group.find(f"{SVG}rect").get("fill")[1:])
        boxes[group.find(f"{SVG}title").text] = red - blue
    tax = "40.00%" if options else "50.00%"
    assert boxes[f"tax ({'800' if options else '1,000'}, {tax}, before 10.00%)"] > 50
    assert boxes["price (1,000, 50.00%, before 70.00%)"] < -30


def test_names_stay_text(tmp_path):
    (tmp_path / "a\x1b[2J").write_bytes(shop().finish())
    (tmp_path / "b").write_bytes(hostile())
    done = run("diff", tmp_path / "a\x1b[2J", tmp_path / "b", "-n", 99, "-o", tmp_path / "d.svg")
    assert not re.search("[\x1b\x07\x9b\u202e]", done.stdout + done.stderr)
    frames = ElementTree.parse(tmp_path / "d.svg").find(f"{SVG}g[@id='frames']")
    assert len(frames) == len(HOSTILE_NAMES)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--fail-above", "lots"], "a percentage"),
        (["--fail-above", "-1"], "a percentage"),
        (["--fail-above", "."], "a percentage"),
        (["-o", "d.pb.gz"], "html or svg"),
        (["-e", "cpu,alloc"], "one event"),
    ],
)
def test_wrong_calls(pair, tmp_path, options, words):
    assert words in refusal("diff", *pair, *options, status=2, cwd=tmp_path)


def releases(folder, suffix):
    """The workload's source with 10% of its work in Tax, and then with 50%."""
    text = (ROOT / f"tests/workloads/Release/Release{suffix}").read_text()
    for weight in 1, 9:
        source = folder / str(weight) / f"Release{suffix}"
        source.parent.mkdir()
        source.write_text(text.replace("Weight = 1;", f"Weight = {weight};"))
        yield source


def assert_tax_is_named(folder):
    traces = folder / "1/a.nettrace", folder / "9/a.nettrace"
    done = run("diff", *traces, "--json", "--fail-above", 20, check=False)
    assert done.returncode == 1
    assert re.search(r"Release\.Tax\(long\) grew by", done.stderr)
    worst = json.loads(done.stdout)["grew"][0]
    assert worst["exclusive_points"] == pytest.approx(40, abs=12)
    assert not worst["may_be_chance"]


def test_a_regression_between_two_dotnet_builds(newest_runtime, perf_events, tmp_path):
    for source in releases(tmp_path, ".cs"):
        dll = source.with_suffix(".dll")
        newest_runtime.compile([source], [newest_runtime.framework()], dll)
        with start(newest_runtime, dll, env={"DOTNET_TieredCompilation": "0"}) as app:
            sample(app.pid, source.with_name("a.nettrace"), 600, *PERF, "-i", "1ms")
    assert_tax_is_named(tmp_path)


def test_a_regression_between_two_java_builds(default_jdk, perf_events, tmp_path):
    for source in releases(tmp_path, ".java"):
        subprocess.run([default_jdk.tool("javac"), source], check=True)
        flags = "-XX:-UsePerfData", "-XX:-Inline", "-XX:TieredStopAtLevel=1"
        with native(default_jdk.tool("java"), *flags, "-cp", source.parent, "Release") as app:
            sample(app.pid, source.with_name("a.nettrace"), 600, *PERF, "-i", "1ms")
    assert_tax_is_named(tmp_path)
