"""Who can read an output, and what becomes of a recording that cannot be written."""

import json
import os
import re
import shlex
import shutil
import signal
import stat
import subprocess
import zipfile
from pathlib import Path

import pytest

from harness import SIDEFLAME, assert_no_sanitizer_report, run, start
from live import EVENTPIPE, PATIENCE, info, shares, spawn, tell, wait_for_samples
from lttng import LINE, assert_work, read_events, require, start_mono, stop
from sampling import AS_NOBODY, NOBODY

METHOD = "Lab.Split.Seventy()"
needs_root = pytest.mark.skipif(os.geteuid(), reason="only root can give files away")


@pytest.fixture(scope="module")
def app(newest_runtime):
    with start(newest_runtime, "Lab", "split") as process:
        yield process


@pytest.fixture
def spare(tmp_path):
    """The environment of a sideflame whose temporary folder is ours."""
    (tmp_path / "spare").mkdir()
    return {**os.environ, "TMPDIR": str(tmp_path / "spare")}


def profile(app, *names, duration="0.5s"):
    return ["profile", app.pid, *EVENTPIPE, "-d", duration, *(w for n in names for w in ("-o", n))]


def access(path):
    status = path.stat()
    return status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)


def assert_private(path, uid=None):
    for each in path, *path.rglob("*"):
        owner, _, mode = access(each)
        assert (owner, mode) == (uid or os.geteuid(), 0o700 if each.is_dir() else 0o600), each


def saved_as(errors):
    assert_no_sanitizer_report(errors)
    return [Path(path) for path in re.findall(r"is saved as (\S+) instead", errors)]


def with_mounts(script, folder, env):
    """Run a script in a mount namespace of its own."""
    private = "unshare", "--mount", "--propagation=private"
    if subprocess.run([*private, "true"], capture_output=True, check=False).returncode:
        pytest.skip("no mount namespace can be made")
    options = {"capture_output": True, "text": True, "timeout": 2 * PATIENCE, "check": False}
    return subprocess.run([*private, "sh", "-ec", script], cwd=folder, env=env, **options)


def shell(words):
    return shlex.join(map(str, [SIDEFLAME, *words]))


@pytest.mark.parametrize("user", [None, pytest.param(NOBODY, marks=needs_root)])
def test_what_comes_of_a_live_process_is_its_owners(app, tmp_path, user):
    names = "x.nettrace", "x.html", "x.pb.gz", "x.ctf"
    sudo = {"SUDO_UID": str(user or ""), "SUDO_GID": str(user or "")}
    run(*profile(app, *names), cwd=tmp_path, umask=0, env={**os.environ, **sudo})
    for name in names:
        assert_private(tmp_path / name, user)


def test_a_drawing_is_as_public_as_its_inputs(tmp_path):
    stacks = tmp_path / "stacks.txt"
    stacks.write_text("main;work 1\n")
    for name, mode, options, expected in [
        ("public.svg", 0o644, [], 0o644),
        ("arguments.svg", 0o644, ["--with-arguments"], 0o600),
        ("private.svg", 0o640, [], 0o600),
    ]:
        stacks.chmod(mode)
        run("convert", stacks, "-o", tmp_path / name, *options, umask=0o022)
        assert access(tmp_path / name)[2] == expected, name


@needs_root
def test_a_replaced_file_keeps_its_owner_and_mode(app, tmp_path):
    paths = [tmp_path / name for name in ("x.nettrace", "x.html")]
    for path in paths:
        path.touch()
        os.chown(path, 1234, 5678)
        path.chmod(0o640)
    run(*profile(app, *paths))
    assert METHOD in shares(paths[0])
    run("convert", paths[0])  # which makes up the page's name
    assert [access(path) for path in paths] == [(1234, 5678, 0o640)] * 2


@needs_root
def test_files_of_other_users_in_a_shared_folder(public_folder):
    stacks, ours, bait = (public_folder / f"shared.{name}" for name in ("txt", "svg", "html"))
    stacks.write_text("main;work 1\n")
    ours.write_text("old" * 100_000)
    ours.chmod(0o666)
    subprocess.run(
        [*AS_NOBODY, public_folder / "sideflame", "convert", stacks, "-o", ours], check=True
    )
    assert access(ours) == (0, 0, 0o666) and ours.read_text().rstrip().endswith("</svg>")
    bait.touch()
    os.chown(bait, NOBODY, NOBODY)
    run("convert", stacks)
    assert access(bait)[0] == 0


@pytest.mark.parametrize("folder", ["rw", "ro"])
def test_bind_mounted_files_are_written_in_place(app, tmp_path, spare, folder):
    script = f"""
        mkdir pod; mount -t tmpfs pod pod
        for name in x.html x.nettrace; do
            head -c 9000000 /dev/zero >$name; touch pod/$name; mount --bind $name pod/$name
        done
        mount -o remount,{folder} pod
        {shell(profile(app, "pod/x.html", "pod/x.nettrace"))}
        ls -A pod
    """
    done = with_mounts(script, tmp_path, spare)
    assert done.returncode == 0 and done.stdout.endswith("\nx.html\nx.nettrace\n"), done.stderr
    assert METHOD in (page := (tmp_path / "x.html").read_text()) and "\0" not in page
    assert METHOD in shares(tmp_path / "x.nettrace", "--strict")


def assert_all_saved(errors):
    saved = saved_as(errors)
    assert len(saved) == 3, errors
    for path in saved:
        assert_private(path)
    (page,), (trace,) = ([p for p in saved if p.suffix == end] for end in (".html", ".nettrace"))
    assert METHOD in page.read_text() and METHOD in shares(trace, "--strict")
    (ctf,) = (path for path in saved if path.is_dir())
    printed = subprocess.check_output(["babeltrace2", ctf])
    assert printed.count(b"\n") == info(trace)["events"]


def test_the_disk_fills(app, tmp_path, spare):
    require("babeltrace2")
    words = profile(app, "disk/x.html", "disk/x.nettrace", "disk/x.ctf", duration=0)
    script = f"""
        mkdir disk; mount -t tmpfs -o size=16m disk disk
        echo old >disk/x.html
        {shell(words)} & recorder=$!
        until {SIDEFLAME} report disk/x.nettrace topN --inclusive 2>&1 | grep -qF Seventy
        do sleep 0.1; done
        cat /dev/zero >disk/rest 2>/dev/null || wait $recorder || echo $?
        cat disk/x.html
    """
    done = with_mounts(script, tmp_path, spare)
    assert done.stdout.endswith("\n1\nold\n") and "No space left on device" in done.stderr
    assert_all_saved(done.stderr)


def test_the_folder_is_deleted(app, tmp_path, spare):
    require("babeltrace2")
    (folder := tmp_path / "out").mkdir()
    paths = [folder / name for name in ("x.nettrace", "x.html", "x.ctf")]
    with spawn(*profile(app, *paths, duration=0), env=spare) as recorder:
        wait_for_samples(paths[0], 300)
        shutil.rmtree(folder)
        recorder.send_signal(signal.SIGINT)
        assert_all_saved(recorder.finish(status=1))


def test_standard_output_is_full(app, spare):
    with open("/dev/full", "wb") as full:
        done = run(
            *profile(app, "-"), "--format", "speedscope", stdout=full, env=spare, check=False
        )
    (saved,) = saved_as(done.stderr)
    assert done.returncode == 1
    assert METHOD in [frame["name"] for frame in json.loads(saved.read_text())["shared"]["frames"]]


def test_the_temporary_folder_is_full(tmp_path, spare):
    """A long timeline waits in a temporary file."""
    sample = "shop 7 {:.6f}: 1000000 cpu-clock:\n\t401000 f{}+0x1 (/bin/shop)\n\n"
    text = "".join(sample.format(1 + i / 997, i * i % 991) for i in range(300_000))
    (tmp_path / "perf.txt").write_text(text)
    run("convert", "perf.txt", "-o", "usual.chromium.json", cwd=tmp_path)
    convert = shell(["convert", "perf.txt", "-o", "tight.chromium.json"])
    done = with_mounts(f"mount -t tmpfs -o size=8k spare spare; {convert}", tmp_path, spare)
    assert done.returncode == 0, done.stderr
    usual, tight = (tmp_path / f"{name}.chromium.json" for name in ("usual", "tight"))
    assert usual.read_bytes() == tight.read_bytes()


@pytest.mark.parametrize("name", ["trace", "x.trace.zip"])
def test_an_lttng_trace_is_private_and_outlives_its_folder(room, mono_app, name):
    app = start_mono(room, mono_app)
    room.daemon()
    (folder := room.folder / "out").mkdir()

    def record():
        recorder = room.recorder("-p", app.pid, "-o", folder / name)
        tell(app, LINE, "done")
        return recorder

    stop(record())
    assert_private(folder / name)
    shutil.rmtree(folder), folder.mkdir()
    recorder = record()
    shutil.rmtree(folder)
    saved = saved_as(recorder.finish(status=1))[-1]
    assert_private(saved)
    if saved.is_file():
        zipfile.ZipFile(saved).extractall(folder)
        saved = folder / "x.trace/lttngTrace"
    assert_work(read_events(saved), app.pid)
