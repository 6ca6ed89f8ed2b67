"""watch as a black box: triggers, the time before them, the ends of processes, and other events."""

import json
import os
import re
import signal

import pytest

import incidents
import jvm
from harness import run, start
from live import info, shares, top, wait_for_cpu, wait_until
from receiver import receive
from watching import NOBODY_AT_ALL, QUICK, about, errand, need_feature, pprof, watching

EVENTS = "-e", "cpu,alloc,lock,exception"
PLANTED = {"alloc": "makebuffers", "lock": "updateledger", "exception": "parse"}


def report(folder, *options):
    return json.loads(run("report", folder, "--json", *options).stdout)


def events(folder, kind, *options):
    return [event for event in report(folder, *options)["events"] if event["kind"] == kind]


def milliseconds(source, method, *options):
    methods = top(source, "--inclusive", *options)["methods"]
    return sum(each["inclusive"] for each in methods if method in each["name"]) / 1e6


def metrics_of(watch, app):
    text = watch.get("/metrics")[1].decode()
    lines = re.findall(rf'^sideflame_target_(\w+){{.*pid="{app.pid}".*}} (\S+)$', text, re.M)
    return {name: float(value) for name, value in lines}


@pytest.mark.sanitized
def test_a_spike_is_explained_by_the_folder(newest_runtime, trace_event, tmp_path):
    rule = "--trigger", "cpu>8%:3s", "--trigger-duration", "1s"
    with (
        start(newest_runtime, "Errand") as app,
        watching(app.pid, *QUICK, "--dir", tmp_path, *rule) as watch,
    ):
        watch.attached(app)
        errand(app, "First", 2000)
        watch.expect("Saved")
        errand(app, "Second", 300)
    (recording,) = tmp_path.glob("*.nettrace")
    # On a busy machine the spike outlasts the recording.
    assert milliseconds(recording, "Errand.First") > 200
    (theirs,) = trace_event([recording.read_bytes()])
    assert len(theirs["samples"]) == info(recording)["samples"] and not theirs["lost"]

    (spike,) = events(tmp_path, "trigger")
    assert spike["text"].startswith("met cpu>8%:3s for") and spike["file"] == recording.name
    assert "Errand.Burn" in spike["evidence"][0]
    run(*spike["next"].split()[1:])
    # The profiles have the same samples as the recording, and each counts once.
    assert milliseconds(tmp_path, "Errand.First") == about(2000)
    assert milliseconds(tmp_path, "Errand.Second") == about(300)
    assert run("report", tmp_path).stdout.startswith("Watched")


@pytest.mark.parametrize("platform", ["dotnet", pytest.param("jvm", marks=pytest.mark.thorough)])
def test_a_kill_for_memory_is_explained_by_the_folder(request, node, platform, tmp_path):
    runtime = request.getfixturevalue("default_jdk" if platform == "jvm" else "newest_runtime")
    app = incidents.plant(node, platform, runtime, "leak")
    options = "-e", "alloc", "--period", "2s", "--trigger", "memory>75%"
    with watching(app.pid, *options, "--dir", tmp_path / "box") as watch:
        watch.attached(app)
        wait_until(lambda: len(os.listdir(tmp_path / "box")) > 1, "there are profiles")
        app.leave_memory(60 * incidents.MB)
        watch.expect("No longer watching")
    found = report(tmp_path / "box")
    (end,) = events(tmp_path / "box", "end")
    assert found["problems"][0]["kind"] == end["problems"][0]["kind"] == "oom_kill"
    (warning,) = events(tmp_path / "box", "trigger")
    assert warning["text"].startswith("met memory>75%") and "another process" not in str(warning)
    assert any(line.startswith("RSS went from") for line in end["evidence"])
    assert any("allocated" in line and "remember" in line.lower() for line in end["evidence"])
    text = run("report", tmp_path / "box").stdout
    assert "Killed for memory" in text and "no problem found" not in text


@pytest.mark.thorough
def test_garbage_is_no_evidence_of_a_shortage_of_memory(node, newest_runtime, tmp_path):
    app = incidents.plant(node, "dotnet", newest_runtime, "surge")
    with watching(app.pid, "-e", "alloc", "--dir", tmp_path) as watch:
        watch.attached(app)
        wait_for_cpu(app.pid, 3)
        app.leave_memory(60 * incidents.MB)
        app.popen.stdin.close()
        watch.expect("No longer watching")
    (end,) = events(tmp_path, "end")
    # Which of the two depends on how soon runc removes the cgroup that counts the kill.
    (shortage,) = (p for p in end["problems"] if p["kind"] in ("oom_kill", "memory_near_limit"))
    assert end["evidence"] and "allocated" not in str([end["evidence"], shortage])


@pytest.mark.parametrize("engine", ["auto", pytest.param("eventpipe", marks=pytest.mark.thorough)])
def test_each_end_is_saved_with_its_cause(newest_runtime, engine, tmp_path):
    options = "--engine", engine, "--period", "1h", "-i", "199hz", "--dir", tmp_path
    with (
        start(newest_runtime, "Errand") as killed,
        start(newest_runtime, "Errand") as done,
        watching(killed.pid, done.pid, *options) as watch,
    ):
        watch.attached(killed)
        watch.attached(done)
        errand(killed, "First", 400)
        killed.send_signal(signal.SIGKILL)
        done.stdin.close()
        watch.expect("Saved", 2)
    ends = {event["pid"]: event for event in events(tmp_path, "end")}
    assert "signal 9" in ends[killed.pid]["text"] and ends[done.pid]["text"].startswith("ended")
    last = tmp_path / ends[killed.pid]["file"]
    assert report(last)["problems"][0]["kind"] == "process_ended"
    assert json.loads(run("stats", last, "--json").stdout.splitlines()[0])["rss_bytes"] > 10**7
    assert engine == "eventpipe" or milliseconds(last, "Errand.First") == about(400)
    assert [event["pid"] for event in events(tmp_path, "end", "-p", done.pid)] == [done.pid]


def test_the_end_of_a_process_that_cannot_be_sampled(newest_runtime, tmp_path):
    with (
        start(newest_runtime, "Errand", env={"DOTNET_EnableDiagnostics": "0"}) as app,
        watching(app.pid, "--engine", "eventpipe", "--dir", tmp_path) as watch,
    ):
        watch.expect("cannot sample")
        app.send_signal(signal.SIGKILL)
        watch.expect("Saved")
    assert "signal 9" in events(tmp_path, "end")[0]["text"]


def test_a_recording_reaches_back_to_before_its_trigger(newest_runtime, tmp_path):
    """The work is over, and in a period that has been stored, before the rule can hold."""
    rule = "--trigger", "threads>1:4s", "--trigger-duration", "1s"
    with (
        start(newest_runtime, "Errand") as app,
        watching(app.pid, *QUICK, "--dir", tmp_path, *rule) as watch,
    ):
        watch.attached(app)
        errand(app, "Second", 200)
        watch.expect("Saved")
    (recording,) = tmp_path.glob("*.nettrace")
    assert milliseconds(recording, "Errand.Second") == about(200)
    facts = info(recording)
    assert facts["duration_ns"] > 4.5e9 and "Errand" in facts["command"] and not facts["truncated"]


@pytest.mark.thorough
def test_a_flood_of_exceptions_leaves_a_whole_recording(newest_runtime, tmp_path):
    """Segments end early by their size, and the records alone fill more than one block."""
    options = "-e", "exception", "--period", "1h", "--dir", tmp_path
    with (
        start(newest_runtime, "Trouble", "exceptions") as app,
        watching(app.pid, *options) as watch,
    ):
        watch.attached(app)
        wait_for_cpu(app.pid, 8)
        app.kill()
        watch.expect("Saved")
    (recording,), (profile,) = tmp_path.glob("*.nettrace"), tmp_path.glob("*.pb.gz")
    assert not info(recording)["truncated"] and "signal 9" in events(tmp_path, "end")[0]["text"]
    assert (
        10000
        < top(recording, "-e", "exception")["total"]
        <= top(profile, "-e", "exception")["total"]
    )


def test_triggers_choose_what_to_capture(newest_runtime, tmp_path):
    rules = "rss>1MB:stacks", "threads>1:2s:heap", "rss>100GB", "threads<1", "metaspace>1"
    options = [word for rule in rules for word in ("--trigger", rule)]
    with (
        start(newest_runtime, "Errand") as app,
        watching(app.pid, "--dir", tmp_path, *options) as watch,
    ):
        watch.expect("Saved", 2)
    assert watch.log.count("has met") == 2 and not list(tmp_path.glob("*.nettrace"))
    (stacks,), (heap,) = events(tmp_path, "stacks"), events(tmp_path, "heap")
    assert "Errand.Main" in (tmp_path / stacks["file"]).read_text()
    assert json.loads(run("heap", tmp_path / heap["file"], "--json").stdout)["objects"] > 100
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("--trigger", "latency>5", "no metric 'latency'"),
        ("--trigger", "cpu>80", "takes a percentage"),
        ("--trigger", "threadpool_queue>80%", "takes no percentage"),
        ("--trigger", "rss>lots", "is no size"),
        ("--trigger", "threads>nan", "is no number"),
        ("--trigger", "memory>80%:core", "not 'core'"),
        ("-e", "cpu,wall", "not 'wall'"),
    ],
)
def test_what_is_refused(option, value, message, tmp_path):
    done = run("watch", NOBODY_AT_ALL, "--dir", tmp_path, option, value, check=False)
    assert done.returncode == 2 and message in done.stderr


def test_a_targets_metrics_are_served(newest_runtime):
    need_feature("watch --push")
    with (
        start(newest_runtime, "Errand") as app,
        watching(app.pid, "--label", 'team=a "b" \\', listen="0") as watch,
    ):
        watch.attached(app)
        errand(app, "First", 200)
        wait_until(lambda: metrics_of(watch, app).get("cpu_percent", 0) > 0, "it has a rate")
        with open(f"/proc/{app.pid}/statm") as file:
            rss = int(file.read().split()[1]) * os.sysconf("SC_PAGESIZE")
        found = metrics_of(watch, app)
        assert found["rss_bytes"] == pytest.approx(rss, rel=0.2) and "metaspace_bytes" not in found
        assert r'team="a \"b\" \\"' in watch.get("/metrics")[1].decode()
        app.kill()
        watch.expect("No longer watching")
        assert not metrics_of(watch, app)


@pytest.mark.sanitized
@pytest.mark.parametrize(
    ("platform", "engine"),
    [
        ("dotnet", "auto"),
        ("jvm", "auto"),
        pytest.param("dotnet", "eventpipe", marks=pytest.mark.thorough),
        pytest.param("jvm", "jfr", marks=pytest.mark.thorough),
    ],
)
def test_every_kind_reaches_the_folder_and_pyroscope(request, platform, engine, go, tmp_path):
    need_feature("watch --push")
    runtime = request.getfixturevalue("default_jdk" if platform == "jvm" else "newest_runtime")
    folder, names = tmp_path / "box", {"alloc": "memory", "lock": "mutex", "exception": "exception"}
    with (
        (jvm.start if platform == "jvm" else start)(runtime, "Trouble", "varied") as app,
        receive() as receiver,
    ):

        def pushed(name):
            return [each for each in receiver.accepted if each.labels["__name__"] == name]

        options = "--push", receiver.url, "--spool", tmp_path / "spool", "--dir", folder
        with watching(app.pid, *EVENTS, "--engine", engine, "--period", "2s", *options) as watch:
            # A later period must stand without what the first was told.
            wait_until(lambda: all(len(pushed(n)) > 1 for n in names.values()), "all come twice")
            app.kill()
            watch.expect("Saved")
    assert not receiver.faults and pushed("process_cpu")
    assert pushed("memory")[0].labels["__delta__"] == "false"
    (recording,) = folder.glob("*.nettrace")
    for kind, method in PLANTED.items():
        (tmp_path / "pushed.pb.gz").write_bytes(pushed(names[kind])[1].pprof)
        assert method in pprof(go, "-traces", tmp_path / "pushed.pb.gz").lower()
        for source in folder, recording:
            assert any(method in name.lower() for name in shares(source, "-e", kind))
        if engine != "eventpipe":
            in_profiles = run("report", *folder.glob("*.pb.gz"), "-e", kind, "--json").stdout
            assert top(folder, "-e", kind)["total"] == about(json.loads(in_profiles)["total"])


def test_every_kind_reaches_an_otlp_receiver(newest_runtime, read_otlp, tmp_path):
    need_feature("watch --push")
    with start(newest_runtime, "Trouble", "varied") as app, receive() as receiver:
        options = "--push-otlp", receiver.url, "--spool", tmp_path
        with watching(app.pid, *EVENTS, *QUICK, *options):
            wait_until(lambda: len(receiver.exports) >= 8, "two periods have come")
    exports = [read_otlp(export.body) for export in receiver.exports[:8]]
    assert not any(key.startswith("__") for export in exports for key in export["resource"])
    frames = {}
    for (profile,) in (export["profiles"] for export in exports):
        names = {frame["name"] for sample in profile["samples"] for frame in sample["frames"]}
        frames.setdefault(":".join(profile["type"]), []).extend(names)
    assert set(frames) == {"cpu:nanoseconds", "alloc:bytes", "lock:nanoseconds", "exception:count"}
    for kind, names in frames.items():
        assert PLANTED.get(kind.partition(":")[0], "trouble") in " ".join(names).lower()
