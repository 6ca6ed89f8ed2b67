"""`report` on a folder of watch's: its times, its peaks and caveats, and what 0.1.0 has left."""

import gzip
import json
import os
import random
import shutil
from datetime import UTC, datetime, timedelta

import pytest

from harness import ROOT, run
from live import top, wait_until
from pprof_builder import Pprof, field
from receiver import receive
from watching import NOBODY_AT_ALL, errands, need_feature, watching

STORED = ROOT / "tests/stored"
EVENING = datetime(2026, 3, 4, 23, 50, tzinfo=UTC)
MINUTE = timedelta(minutes=1)
MS = 10**6
TIME, DURATION, CAVEAT = 9, 10, 1000


def plant(folder, start, method, milliseconds, service="Shop", pid=7, caveat=None):
    """A profile of one minute."""
    profile = Pprof(period=10 * MS).sample(["Shop.Main()", method], milliseconds * MS)
    profile.parts += field(TIME, int(start.timestamp()) * 10**9), field(DURATION, 60 * 10**9)
    if caveat:
        profile.parts.append(field(CAVEAT, profile.string(caveat)))
    path = folder / f"{start:%Y%m%dT%H%M%S}.000Z-{service}-{pid}.pb.gz"
    path.write_bytes(gzip.compress(profile.bytes()))
    return path


def report(folder, *options, zone="UTC", check=True):
    return run("report", folder, *options, env={**os.environ, "TZ": zone}, check=check)


def found(folder, *options, zone="UTC"):
    return json.loads(report(folder, "--json", *options, zone=zone).stdout)


@pytest.fixture
def night(tmp_path):
    """Twenty minutes over midnight, in which minute N has 100 + N milliseconds."""
    for minute in range(20):
        plant(tmp_path, EVENING + minute * MINUTE, "Shop.Sell()", 100 + minute)
    return tmp_path


@pytest.mark.parametrize(
    ("options", "zone", "minutes"),
    [
        ([], "UTC", range(20)),
        (["--from", "23:58", "--to", "00:03"], "UTC", range(8, 13)),
        (["--from", "00:05"], "UTC", range(15, 20)),
        (["--to", "23:52"], "UTC", range(2)),
        (["--to", "06:00"], "UTC", range(20)),
        (["--from", "2026-03-05"], "UTC", range(10, 20)),
        (["--from", "2026-03-04 23:55", "--to", "2026-03-04T23:57:00"], "UTC", range(5, 7)),
        (["--from", "02:08"], "EET-2", range(18, 20)),
        (["--from", "2026-03-05T00:08Z"], "EET-2", range(18, 20)),
        (["--from", "3m", "--to", "5m"], "UTC", range(3, 5)),
        (["--from", "00:01:10", "--to", "00:01:12"], "UTC", [11]),
    ],
)
def test_a_range_goes_by_the_files_own_times(night, options, zone, minutes):
    answer = found(night, *options, zone=zone)
    assert answer["total"] == sum(100 + minute for minute in minutes) * MS
    assert answer["from_unix_ns"] == int((EVENING + minutes[0] * MINUTE).timestamp()) * 10**9
    assert answer["duration_ns"] == len(minutes) * 60 * 10**9


def test_any_cut_leaves_each_profile_on_one_side(night):
    generator, whole = random.Random(21), found(night)["total"]
    for _ in range(8):
        cut = f"{generator.randrange(61, 1140, 2)}s"
        assert found(night, "--to", cut)["total"] + found(night, "--from", cut)["total"] == whole


def test_a_time_of_day_is_the_last_one(night):
    plant(night, EVENING + timedelta(days=1, minutes=2), "Shop.Sell()", 400)
    assert found(night, "--from", "23:52", "--to", "23:53")["total"] == 400 * MS


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--from", "12:00", "--to", "13:00"], "from 2026-03-04 23:50:00 to 2026-03-05 00:10:00"),
        (["--from", "soon"], "is no time"),
        (["--from", "5m", "--to", "1m"], "is later than"),
        (["--name", "Till"], "no files of such a process"),
    ],
)
def test_what_a_folder_cannot_answer(night, options, message):
    done = report(night, *options, check=False)
    assert done.returncode and message in done.stderr


def test_processes_run_side_by_side_and_a_peak_comes_first(night):
    assert not found(night)["events"]
    for minute in range(20):
        load = ("Till.Retry()", 2000) if minute == 13 else ("Till.Ring()", 50)
        plant(night, EVENING + minute * MINUTE, *load, service="my-till", pid=8)
    answer = found(night)
    (peak,) = answer["events"]
    assert (peak["kind"], peak["service"], peak["pid"]) == ("peak", "my-till", 8)
    assert "Till.Retry()" in peak["evidence"][0] and answer["duration_ns"] == 1200 * 10**9
    assert report(night).stdout.splitlines()[2].startswith("2026-03-05 00:03:00  my-till (pid 8)")
    assert found(night, "-n", "my-*")["total"] == (2000 + 19 * 50) * MS


def test_caveats_are_said_once_and_damage_spoils_nothing_else(tmp_path):
    for minute in range(30):
        caveat = f"it was throttled for {minute + 1}.5 {'ms' if minute % 2 else 's'} in all"
        plant(tmp_path, EVENING + minute * MINUTE, "Shop.Sell()", 100, caveat=caveat)
    plant(tmp_path, EVENING + 30 * MINUTE, "Shop.Sell()", 100).write_bytes(b"\0" * 50)
    (tmp_path / "notes.txt").write_text("not ours")
    text = report(tmp_path).stdout
    assert text.count("it was throttled") == 1 and "in 29 more" in text
    assert "files that could not be read: 1" in text and found(tmp_path)["total"] == 3000 * MS
    assert report(tmp_path, "--strict", check=False).returncode


def test_a_folder_of_0_1_0(go):
    """Errand's Second, First and Second again, with the trigger cpu>15%:2s."""
    folder = STORED / "watch-0.1.0"
    (recording,), profiles = folder.glob("*.nettrace"), sorted(folder.glob("*.pb.gz"))
    answer = json.loads(report(folder, "--json", "--strict").stdout)
    (trigger,) = [event for event in answer["events"] if event["kind"] == "trigger"]
    assert trigger["file"] == recording.name and "Errand.Burn" in trigger["evidence"][0]
    methods = {each["name"]: each["inclusive"] for each in top(folder, "--inclusive")["methods"]}
    theirs = errands(go, *profiles)
    assert len(theirs) == 2 and answer["total"] == sum(top(path)["total"] for path in profiles)
    for (_, method), milliseconds in theirs.items():
        assert methods[f"Errand.{method}(int)"] == pytest.approx(milliseconds * MS)


@pytest.mark.parametrize("option", ["--push", "--push-otlp"])
def test_a_spool_of_0_1_0(option, read_otlp, tmp_path):
    need_feature("watch --push")
    (stored,) = (STORED / "spool-0.1.0").iterdir()
    shutil.copy(stored, tmp_path)
    profile = STORED / "watch-0.1.0" / stored.with_suffix(".pb.gz").name
    with receive() as receiver:
        receiver.max_age = float("inf")
        with watching(NOBODY_AT_ALL, option, receiver.url, "--spool", tmp_path):
            wait_until(lambda: not os.listdir(tmp_path), "the spool is empty")
    if option == "--push":
        (pushed,) = receiver.accepted
        assert pushed.labels["service_name"] == "Errand"
        assert pushed.pprof == profile.read_bytes()
    else:
        (export,) = map(read_otlp, (each.body for each in receiver.exports))
        assert export["resource"]["service.name"] == "Errand"
        total = sum(sample["value"] for sample in export["profiles"][0]["samples"])
        assert total == top(profile)["total"]
