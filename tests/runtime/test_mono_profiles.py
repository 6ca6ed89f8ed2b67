"""Profiles of real Mono, and perfcollect's zip as TraceEvent reads it."""

import signal
import zipfile
from collections import Counter

import pytest

from conftest import trace_event_program
from harness import SIDEFLAME, run
from live import shares, stacks, tell, wait_until
from lttng import WORK, assert_work, await_line, read_events, with_module, with_ust0
from split import assert_split

DO = ("Tally.Program.Main(string[])", "Tally.Program.Do(string[])")
REPEAT = "Tally.Program.Repeat(int, Action)"
BURN = "Tally.Program.Burn(int)"
SPLIT = {"Seventy": 70, "Twenty": 20, "Ten": 10}


def own_frames(stack):
    return tuple(frame for frame in stack if frame.startswith("Tally."))


def share(found, condition):
    return sum(count for stack, count in found.items() if condition(stack)) / found.total()


def is_faulty(stack):
    return any(frame.startswith(("[broken", "[stack cut", "[anon")) for frame in stack)


def assert_burning_splits(trace):
    found = stacks(trace)
    burning = Counter({stack: count for stack, count in found.items() if BURN in stack})
    assert burning.total() > 0.7 * found.total()

    def percent_of(name):
        whole = (*DO, REPEAT, "Tally.Program.Split()", f"Tally.Program.{name.title()}()", BURN)
        return 100 * share(burning, lambda stack: own_frames(stack) == whole)

    assert_split(percent_of, 5)
    assert share(burning, is_faulty) == 0
    assert all("mono_main" in stack for stack in burning)


@pytest.mark.sanitized
def test_split_of_a_launched_mono(perf_events, mono_app, tmp_path):
    trace = tmp_path / "split.nettrace"
    run("profile", "-i", "1ms", "-o", trace, "--", "mono", mono_app / "Tally.exe", "split", 600)
    assert_burning_splits(trace)
    assert "Tally!Tally.Program:Seventy ()" in shares(trace, "--raw")


def test_split_of_a_mono_attached_later(perf_events, room, mono_app):
    """Its methods were compiled before we came, and it has no LTTng."""
    (room.folder / "liblttng-ust.so.1").write_text("broken")
    app = room.app("mono", mono_app / "Tally.exe", env=with_module(f"{room.folder}:{mono_app}"))
    tell(app, "split 1", "done")
    assert not room.finding(app.pid, "perf")["detail"]
    trace = room.folder / "split.nettrace"
    recorder = room.spawn(SIDEFLAME, "profile", app.pid, "-i", "1ms", "-d", 0, "-o", trace)
    await_line(recorder, "Recording to")
    tell(app, "split 600", "done")
    recorder.send_signal(signal.SIGINT)
    recorder.finish()
    assert_burning_splits(trace)


def test_frames_of_every_form(perf_events, mono_app, tmp_path):
    trace = tmp_path / "shapes.nettrace"
    script = f"mono {mono_app}/Tally.exe shapes 500; mono {mono_app}/Tally.exe dynamic 9000"
    run("profile", "-i", "1ms", "-o", trace, "--", "sh", "-c", script)
    found = stacks(trace)
    chains = {own_frames(stack)[len(DO) :] for stack in found}

    shapes = (REPEAT, "Tally.Program.Shapes()")
    hold = "Tally.Program.Box<T>.Hold(List<T>, double[], ref long)"
    assert (*shapes, hold, "Tally.Program.Large(Program.Kilobyte[])", BURN) in chains
    assert (*shapes, hold, BURN) in chains  # in a finally block
    assert (*shapes, "Tally.Program.Items(...)", BURN) in chains
    assert (*shapes, REPEAT, "Tally.Program.Throw()") in chains
    assert any(
        "System.Collections.Generic.List<T>.Sort(Comparison<T>)" in stack
        and own_frames(stack)[-1].startswith("Tally.Program.Shapes.lambda#")
        for stack in found
    )
    # There were more of these than the module has slots.
    made = Counter()
    for stack, count in found.items():
        if BURN in stack and "Tally.Program.Dynamic(int)" in stack:
            made[stack[stack.index(BURN) - 1]] += count
    assert made["Made9000(int)"] > 0.98 * made.total()
    assert share(found, is_faulty) < 0.01


def test_a_mono_without_the_module(perf_events, room, mono_app):
    app = room.app("mono", mono_app / "Tally.exe", "split", 100000)
    line = "MONO_ENV_OPTIONS=--profile=sideflame"
    assert line in room.finding(app.pid, "perf")["detail"]
    assert line in room.sideflame("profile", app.pid, "-d", "300ms", "-o", "out.svg").stderr


@pytest.fixture(scope="module")
def perfview(newest_runtime, tmp_path_factory):
    folder = tmp_path_factory.mktemp("perfview")
    return trace_event_program(newest_runtime, "PerfcollectDump", folder)


def assert_perfcollect(room, perfview, path, pid):
    with zipfile.ZipFile(path) as archive:
        archive.extractall(room.folder / "unzipped")
    assert_work(read_events(room.folder / "unzipped/shop.trace/lttngTrace"), pid)
    (found,) = perfview(path)

    names = Counter(event["name"] for event in found["events"])
    thrown = [event["fields"] for event in found["events"] if event["name"] == "Exception/Start"]
    assert [f["ExceptionMessage"] for f in thrown if "Tally" in f["ExceptionType"]] == [
        "déjà vu €🔥"
    ] * 11
    assert names["GC/Start"] >= 7 and names["Contention/Stop"] >= 3
    assert {event["pid"] for event in found["events"]} == {pid}
    methods = [
        e["fields"]["MethodName"] for e in found["events"] if e["name"] == "Method/LoadVerbose"
    ]
    assert "Seventy" in methods

    spent = Counter()
    for sample in found["samples"]:
        if f"Tally.dll!{BURN}" in sample["frames"]:
            assert sample["frames"].index(f"Tally.dll!{DO[0]}") > 2
            caller = sample["frames"][sample["frames"].index(f"Tally.dll!{BURN}") - 1]
            assert sample["milliseconds"] == pytest.approx(1)
            spent[caller] += sample["milliseconds"]
    ours = shares(path)
    assert ours[BURN] > 70
    for name, percent in SPLIT.items():
        theirs = spent[f"Tally.dll!Tally.Program.{name}()"] / spent.total()
        assert 100 * theirs == pytest.approx(percent, abs=5)
        assert ours[f"Tally.Program.{name}()"] / ours[BURN] == pytest.approx(theirs, abs=0.002)
    return found


def test_perfcollect_of_mono(perf_events, room, mono_app, perfview):
    path, command = room.folder / "shop.trace.zip", ["mono", mono_app / "Tally.exe"]
    errors = room.sideflame("collect", "-o", path, "--", *command, *WORK, "split", 400).stderr
    pid = int(errors.partition("(pid ")[2].partition(")")[0])
    found = assert_perfcollect(room, perfview, path, pid)
    modules = [e["fields"] for e in found["events"] if e["name"] == "Loader/ModuleLoad"]
    assert str(mono_app / "Tally.exe") in [fields["ModuleILPath"] for fields in modules]
    assert [entry.name for entry in room.folder.glob("shop*")] == [path.name]


def test_perfcollect_of_coreclr(perf_events, room, newest_runtime, ust0, perfview):
    env = {**with_ust0(ust0), "DOTNET_EnableEventLog": 1, "DOTNET_TieredCompilation": 0}
    app = room.app(newest_runtime.dotnet, newest_runtime.app("Tally"), env=env)
    path = room.folder / "shop.trace.zip"
    recorder = room.recorder("-p", app.pid, "--format", "perfcollect", "-o", path)
    tell(app, " ".join([*WORK, "split", "400"]), "done")
    recorder.send_signal(signal.SIGINT)
    recorder.finish()
    assert_perfcollect(room, perfview, path, app.pid)


def test_a_killed_perfcollect_leaves_its_contents(perf_events, room, mono_app):
    app = room.app("mono", mono_app / "Tally.exe", env=with_module(mono_app))
    recorder = room.recorder("-p", app.pid, "-o", "shop.trace.zip")
    tell(app, " ".join([*WORK, "split", "50"]), "done")
    recorder.kill()
    wait_until(lambda: set(room.processes()) == {app.pid}, "all helpers have ended")
    (folder,) = room.folder.glob("shop*")
    assert_work(read_events(folder))
    assert "Tally.Program.Seventy()" in shares(folder / "perf.data.txt")
