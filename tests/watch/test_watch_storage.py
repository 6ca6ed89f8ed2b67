"""watch loses no new profile to a full disk or a refusal, and shows none to other users."""

import contextlib
import os
import stat
import subprocess
import sys
import time
from pathlib import Path

import pytest

from harness import start
from live import PATIENCE, info, wait_until
from receiver import receive
from sampling import AS_NOBODY
from watching import NOBODY_AT_ALL, QUICK, errand, need_feature, watching, work_for_a_profile

DAY = 24 * 3600


@pytest.fixture(autouse=True)
def http_libraries():
    need_feature("watch --push")
    need_feature("watch --listen")


@pytest.fixture(scope="module")
def app(newest_runtime):
    with start(newest_runtime, "Errand") as process:
        yield process


@pytest.fixture
def disk(tmp_path):
    """A file system of 1 MiB, in a mount namespace that ends with the test."""
    script = f"mount -t tmpfs -o size=1m disk {tmp_path} && echo mounted && read -r _"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["unshare", "--mount", "sh", "-c", script], **pipes) as holder:
        if not holder.stdout.readline():
            pytest.skip("no file system may be mounted")
        yield Path(f"/proc/{holder.pid}/root{tmp_path}")


def plant(folder, second, extension, size, age=0):
    path = folder / f"20200101T{second:06}.000Z-old-1{extension}"
    path.write_bytes(bytes(size))
    os.utime(path, (time.time() - age,) * 2)
    return path


def fill(disk):
    with (disk / "filler").open("ab", buffering=0) as file, contextlib.suppress(OSError):
        while True:
            file.write(bytes(4096))


def test_age_alone_removes_nothing_and_recordings_go_last(tmp_path):
    recordings = [plant(tmp_path, i, ".nettrace", 8000, 2 * DAY) for i in range(2)]
    profiles = [plant(tmp_path, 10 + i, ".pb.gz", 3000, 2 * DAY) for i in range(5)]

    def run_with(*options):
        with watching(NOBODY_AT_ALL, "--dir", tmp_path, *options) as watch:
            pass
        return sorted(tmp_path.iterdir()), watch.log

    assert run_with()[0] == run_with("--max-age", "49h")[0] == recordings + profiles
    left, log = run_with("--max-size", "21kB")
    assert left == recordings + profiles[4:] and "Removed 4 old profiles" in log
    left, log = run_with("--max-size", "10kB")
    assert left == recordings[1:] and f"Removed the recording {recordings[0]}" in log
    left, log = run_with("--max-age", "1d")
    assert not left and f"{recordings[1]}, to keep within --max-age" in log


def test_a_full_disk_keeps_the_newest_profiles(app, disk):
    recording = plant(disk, 0, ".jfr", 4096)
    old = [plant(disk, 1 + i, ".pb.gz", 4096) for i in range(40)]
    fill(disk)
    with watching(app.pid, *QUICK, "--dir", disk, listen="0") as watch:
        watch.attached(app)
        work_for_a_profile(app, watch)
        work_for_a_profile(app, watch)
        made = watch.metric("profiles_total")
    assert len(list(disk.glob("*-Errand-*"))) >= made
    assert recording.exists() and old[-1].exists() and not old[0].exists()
    assert "since the disk is full" in watch.log


def test_a_trigger_recording_is_given_room_on_a_full_disk(app, disk):
    for i in range(200):
        plant(disk, i, ".pb.gz", 4096)
    fill(disk)
    rule = "--trigger", "cpu>5%:1s", "--trigger-duration", "1s"
    with watching(app.pid, "--period", "1s", "--dir", disk, *rule) as watch:
        wait_until(lambda: errand(app, "First", 100) or "Saved" in watch.log, "it is saved")
    (recording,) = disk.glob("*.nettrace")
    assert not info(recording)["truncated"]


def test_profiles_that_fit_nowhere_fail_the_run(app, disk):
    fill(disk)
    with watching(app.pid, *QUICK, "--dir", disk, listen="0") as watch:
        watch.attached(app)
        work_for_a_profile(app, watch)
        watch.stop(status=1)
    assert "No space left" in watch.log and "were lost" in watch.log


@pytest.mark.parametrize("recovers", [True, False])
def test_a_spool_on_a_full_disk_does_not_stop_pushing(app, disk, recovers):
    fill(disk)
    with receive() as receiver:
        receiver.status = 503
        options = app.pid, *QUICK, "--push", receiver.url, "--spool", disk
        with watching(*options, listen="0") as watch:
            watch.attached(app)
            work_for_a_profile(app, watch)
            watch.expect("status 503")
            made = watch.metric("profiles_total")
            receiver.status = 200 if recovers else 503
            watch.stop(status=0 if recovers else 1)
    assert len(receiver.accepted) >= made if recovers else "were lost" in watch.log


def test_refused_profiles_are_kept_until_the_receiver_takes_them(app, tmp_path):
    with receive() as receiver:
        receiver.status = 400
        options = app.pid, *QUICK, "--push", receiver.url, "--spool", tmp_path
        with watching(*options, listen="0") as watch:
            watch.attached(app)
            work_for_a_profile(app, watch)
            watch.stop(status=1)
        assert "has refused every profile" in watch.log
        kept = len(os.listdir(tmp_path))
        assert kept == len(receiver.attempts) > 0

        with watching(*options, listen="0") as watch:
            wait_until(lambda: watch.metric("push_rejected_total") >= kept, "they are tried again")
            watch.attached(app)
            receiver.status = 200
            work_for_a_profile(app, watch)
            wait_until(lambda: not os.listdir(tmp_path), "the spool is empty")
    assert len(receiver.accepted) > kept


def test_folders_and_spools_are_their_owners_alone(app, tmp_path):
    top, rule = tmp_path / "new", ("--trigger", "cpu>5%:1s", "--trigger-duration", "1s")
    with receive() as receiver:
        receiver.status = 503
        options = "--dir", top / "folder", "--push", receiver.url, "--spool", top / "spool"
        with watching(app.pid, *QUICK, *options, *rule) as watch:
            wait_until(lambda: errand(app, "First", 100) or "Saved" in watch.log, "it is saved")
    modes = {(path.suffix, stat.S_IMODE(path.stat().st_mode)) for path in [top, *top.rglob("*")]}
    assert modes == {("", 0o700), (".gz", 0o600), (".push", 0o600), (".nettrace", 0o600)}


CLIENT = """
import socket, sys
host, port, path, token = sys.argv[1:]
with socket.create_connection((host, port)) as client:
    client.sendall(f"GET {path} HTTP/1.0\\r\\nAuthorization: Bearer {token}\\r\\n\\r\\n".encode())
    print(client.makefile("rb").readline().split()[1].decode())
"""


def status_for(user, watch, path, host="127.0.0.1", token="none"):
    command = *user, sys.executable, "-c", CLIENT, host, watch.url.rpartition(":")[2], path, token
    return int(subprocess.run(command, capture_output=True, check=True, timeout=PATIENCE).stdout)


@pytest.mark.skipif(os.geteuid() != 0, reason="it takes root to be another user")
def test_without_a_token_profiles_go_to_no_other_user(tmp_path):
    profile = "/debug/pprof/profile?seconds=1"
    with watching(NOBODY_AT_ALL, listen="0") as watch:
        # Java reaches an IPv4 address through an IPv6 socket.
        for host in ["127.0.0.1"] + ["::ffff:127.0.0.1"] * os.path.exists("/proc/net/tcp6"):
            assert status_for(AS_NOBODY, watch, profile, host) == 403
            assert status_for((), watch, profile, host) == 200
        assert status_for(AS_NOBODY, watch, "/metrics") == 200
        assert status_for(AS_NOBODY, watch, "/healthz") == 200

    (tmp_path / "token").write_text("sesame")
    with watching(NOBODY_AT_ALL, "--token-file", tmp_path / "token", listen="0") as watch:
        assert status_for(AS_NOBODY, watch, profile, token="sesame") == 200
