"""Profiles of real processes whose right answer is known."""

import re
import signal
import subprocess
import time

import pytest

from harness import run, start
from live import (
    EVENTPIPE,
    info,
    parse_collapsed,
    shares,
    socket_of,
    spawn,
    stacks,
    tell,
    top,
    wait_for_samples,
    wait_until_idle,
)
from split import assert_split

SPLIT = {"Lab.Split.Seventy()": 70, "Lab.Split.Twenty()": 20, "Lab.Split.Ten()": 10}
SLEEPER = "Lab.Split.Sleeper(object)"


def record(runtime, mode, trace, samples, *options):
    """Record until there are enough samples, however slow the machine is."""
    with (
        start(runtime, "Lab", mode) as app,
        spawn("profile", *EVENTPIPE, "-p", app.pid, "-d", 0, "-o", trace, *options) as recorder,
    ):
        wait_for_samples(trace, samples)
        recorder.send_signal(signal.SIGINT)
        return recorder.finish(), recorder.output


def record_with(dotnet_trace, runtime, mode, trace):
    with start(runtime, "Lab", mode) as app:
        port = f"{socket_of(app.pid)},connect"
        command = [dotnet_trace, "collect", "--dport", port, "--duration", "00:00:05", "-o", trace]
        subprocess.run(command, check=True, capture_output=True, timeout=120)


@pytest.fixture(scope="module")
def split(runtime, tmp_path_factory):
    folder = tmp_path_factory.mktemp("split")
    trace, live = folder / "split.nettrace", folder / "live.collapsed"
    return trace, live, *record(runtime, "split", trace, 21 * 1500, "-o", live)


def assert_split_leads(trace, sleepers_below):
    methods = top(trace)["methods"]
    assert [method["name"] for method in methods[:3]] == list(SPLIT)
    percents = {method["name"]: method["exclusive_percent"] for method in methods}
    assert_split(lambda name: percents[f"Lab.Split.{name.title()}()"], 8)
    assert shares(trace)[SLEEPER] < sleepers_below


@pytest.mark.sanitized
def test_cpu_finds_the_split_and_leaves_the_sleepers_out(runtime, split):
    # Before .NET 6 there is no frame for Sleep, so the sleepers keep the cost of their waking.
    assert_split_leads(split[0], sleepers_below=2 if runtime.major >= 6 else 10)
    assert "real CPU time" in top(split[0])["estimate"]


def test_cpu_agrees_with_the_kernels_clock(split):
    assert 0.7 < top(split[0])["total"] / info(split[0])["process_cpu_ns"] <= 1.01


def test_wall_gives_every_thread_the_same_time(split):
    wall = top(split[0], "-e", "wall")
    assert shares(split[0], "-e", "wall")[SLEEPER] == pytest.approx(100 * 20 / 21, abs=1.5)
    assert wall["estimate"] is None
    assert wall["total"] == pytest.approx(21 * info(split[0])["duration_ns"], rel=0.25)


def test_the_saved_trace_gives_the_answers_that_were_shown_live(split):
    trace, live, _, _ = split
    assert parse_collapsed(live.read_text()) == stacks(trace)


def test_it_says_what_was_measured_and_shows_the_top_methods(runtime, split):
    trace, _, errors, output = split
    assert re.search(r"eventpipe at \d+ Hz", errors) and "an estimate" in errors
    assert "warning" not in errors
    assert re.search(r"Seventy.*\n.*Twenty.*\n.*Ten", output)
    facts = info(trace)
    assert (facts["engine"], facts["truncated"], facts["lost_events"]) == ("eventpipe", False, 0)
    assert facts["runtime"].startswith(f".NET {runtime.version}")


def test_threads_have_their_names(runtime, split):
    if runtime.major < 5:
        pytest.skip(".NET Core 3.1 does not give a thread's name to the kernel before it starts")
    roots = {stack[0] for stack in stacks(split[0], "-e", "wall", "-t")}
    assert sum(bool(re.fullmatch(r"Thread \d+ \(sleeper-\d+\)", root)) for root in roots) == 20


def test_cpu_from_a_file_that_dotnet_trace_recorded(runtime, dotnet_trace, tmp_path):
    trace = tmp_path / "theirs.nettrace"
    record_with(dotnet_trace, runtime, "split", trace)
    assert "known waits" in top(trace)["estimate"]
    assert [name for name, _ in shares(trace).most_common() if name in SPLIT] == list(SPLIT)
    assert shares(trace)["Lab.Split.Seventy()"] > 50
    if runtime.major >= 6:
        assert shares(trace)[SLEEPER] < 2


def test_the_threads_clock_tells_native_work_from_an_unknown_wait(runtime, tmp_path):
    trace = tmp_path / "native.nettrace"
    record(runtime, "native", trace, 2000)
    assert shares(trace, "-e", "wall")["Lab.Native.Blocked()"] > 30
    assert shares(trace)["Lab.Native.Blocked()"] < 2
    assert shares(trace)["Lab.Native.Compress(byte[])"] > 90


@pytest.mark.thorough
def test_a_servers_socket_thread_is_named_and_is_not_cpu(runtime, dotnet_trace, tmp_path):
    ours, theirs = tmp_path / "ours.nettrace", tmp_path / "theirs.nettrace"
    record(runtime, "sockets", ours, 2000)
    record_with(dotnet_trace, runtime, "sockets", theirs)
    for trace in ours, theirs:
        wall = top(trace, "-e", "wall")
        assert wall["unnamed"] < 0.02 * wall["total"]
        assert shares(trace, "-e", "wall")["Lab.Sockets.Run()"] < 60
        assert shares(trace)["Lab.Sockets.Run()"] > 80


def test_brief_threads_get_the_cpu_time_that_they_used(runtime, tmp_path):
    trace = tmp_path / "churn.nettrace"
    record(runtime, "churn", trace, 6000)
    found = shares(trace)
    # It is half. On a crowded machine many a brief thread ends before the sampler gets to run.
    assert found["Lab.Churn.Brief()"] > 10
    # .NET 9 marks running and blocked threads alike, so the brief ones share their half.
    blocked = found["Lab.Churn.Blocked()"]
    misplaced = blocked if runtime.major == 9 else 0
    assert found["Lab.Churn.Brief()"] + misplaced < 65
    assert found["Lab.Churn.Brief()"] + misplaced + found["Lab.Churn.Lasting()"] > 60
    assert blocked - misplaced < 10 < shares(trace, "-e", "wall")["Lab.Churn.Blocked()"]
    assert top(trace)["total"] < 1.1 * info(trace)["process_cpu_ns"]


def test_names_read_as_the_source_does(runtime, tmp_path):
    trace = tmp_path / "names.nettrace"
    record(runtime, "names", trace, 3000)
    found = shares(trace, "-e", "wall")
    for name in (
        "Lab.Names.AddAsync(int)",
        "Lab.Names.Items(string)",
        "Lab.Names.Größe(ref double, int[,], long?)",
        "Lab.Names.ProcessOrder()",
        "Lab.Names.Run.Local(int)",
        "Lab.Box<int>.Work<U>(int, List<U>)",
    ):
        assert found[name] > 0, name
    ours = [name for name in found if name.startswith("Lab.")]
    assert any(re.fullmatch(r"Lab\.Names\.Run\.lambda#\d+\(\)", name) for name in ours)
    assert not [name for name in ours if re.search(r"MoveNext|__|`|\+", name)]
    assert not [stack for stack in stacks(trace) if "PollGC" in stack[-1]]
    assert any("<AddAsync>d__" in name for name in shares(trace, "-e", "wall", "--raw"))


def test_stacks_at_the_cap_sit_under_one_marked_root(runtime, tmp_path):
    trace = tmp_path / "deep.nettrace"
    errors, _ = record(runtime, "deep", trace, 600)
    deep = [stack for stack in stacks(trace) if "Lab.Names.Deep(int)" in stack]
    first = "System.Environment.CallEntryPoint" if runtime.major >= 11 else "Lab.Program.Main"
    assert {stack[0].partition("(")[0] for stack in deep} == {"[stack cut at 100 frames]", first}
    assert "lack their root end" in errors


def test_reused_addresses_are_named_by_time(runtime, tmp_path):
    trace = tmp_path / "dynamic.nettrace"
    record(runtime, "dynamic", trace, 1200)
    pairs = {
        (stack[at - 1], frame)
        for stack in stacks(trace, "-e", "wall")
        for at, frame in enumerate(stack)
        if frame.startswith("Lab.Dynamic.Under")
    }
    assert len(pairs) > 10
    for caller, callee in pairs:
        assert callee == f"Lab.Dynamic.Under{re.match(r'[A-Za-z]*', caller)[0]}()", caller


@pytest.mark.parametrize(
    "verb",
    [
        ["profile", *EVENTPIPE, "-d", "0"],
        ["collect"],
        ["collect", "--profile", "dotnet-sampled-thread-time"],
    ],
    ids=["profile", "collect", "sampler-alone"],
)
def test_a_killed_target_still_has_its_names(runtime, verb, tmp_path):
    trace = tmp_path / "killed.nettrace"
    with start(runtime, "Lab", "late") as app, spawn(*verb, "-p", app.pid, "-o", trace) as recorder:
        wait_for_samples(trace, 400)
        tell(app, "go", "after")
        wait_for_samples(trace, info(trace)["samples"] + 1500)
        app.kill()
        assert "killed" in recorder.finish()
    found = shares(trace)
    assert found["Lab.Late.Before()"] > 0 and found["Lab.Late.After()"] > 0
    # .NET Core 3.1 has no event for the first use of precompiled code.
    if runtime.major >= 5:
        assert any(name.startswith("System.Numerics.BigInteger.Pow") for name in found)
        assert top(trace)["unnamed"] < 0.02 * top(trace)["total"]
    assert not info(trace)["truncated"] and "killed" in info(trace)["cut_short"]
    assert run("info", trace, "--strict", check=False).returncode == 1


@pytest.mark.parametrize("engine", ["auto", "eventpipe"])
def test_a_launched_command_is_profiled_until_it_exits(runtime, engine, tmp_path):
    command = [runtime.dotnet, runtime.app("Lab"), "brief", 3]
    done = run("profile", "--engine", engine, "--", *command, cwd=tmp_path, check=False)
    assert done.returncode == 3
    (page,) = tmp_path.iterdir()
    assert re.fullmatch(r"Lab_\d{8}_\d{6}\.html", page.name)
    assert "Lab.Program.Startup()" in page.read_text()
    assert done.stdout.startswith("ready\n") and "exited with status 3" in done.stderr


def test_async_profilers_spellings(newest_runtime, tmp_path):
    svg, folded = tmp_path / "title.svg", tmp_path / "out"
    with start(newest_runtime, "Lab", "split") as app:
        run("profile", "-d", 1, "-f", svg, "--title", "a <title>", "-e", "itimer", app.pid)
        options = "-d", 1, "-o", "collapsed", "-f", folded, "-t", "-i", "10ms"
        done = run("profile", *EVENTPIPE, *options, app.pid)
    assert "a &lt;title&gt;" in svg.read_text() and "Seventy" in svg.read_text()
    assert all(stack[0].startswith("Thread ") for stack in parse_collapsed(folded.read_text()))
    assert "interval is ignored" in done.stderr


def test_standard_output_holds_the_profile_and_nothing_else(newest_runtime):
    command = [newest_runtime.dotnet, newest_runtime.app("Lab"), "brief", 0]
    done = run("profile", "--format", "collapsed", "-o", "-", "--", *command)
    assert any("Lab.Program.Startup()" in stack for stack in parse_collapsed(done.stdout))
    assert "ready" in done.stderr and "Running in: " in done.stderr


def test_an_idle_process_is_said_to_be_idle(newest_runtime, tmp_path):
    trace = tmp_path / "idle.nettrace"
    with start(newest_runtime, "Lab", "idle") as app:
        wait_until_idle(app.pid)
        done = run("profile", *EVENTPIPE, "-d", 1, "-o", trace, app.pid)
    assert "no sample shows a running thread" in done.stderr and "wall-clock" in done.stdout
    refusal = run("report", trace, "-e", "cpu", check=False)
    assert refusal.returncode == 1 and "-e wall" in refusal.stderr


def test_a_link_planted_at_the_default_name_is_not_followed(newest_runtime, tmp_path):
    victim, folder = tmp_path / "victim", tmp_path / "shared"
    victim.write_text("precious")
    folder.mkdir()
    with start(newest_runtime, "Lab", "split") as app:
        for second in range(120):
            stamp = time.strftime("%Y%m%d_%H%M%S", time.localtime(time.time() + second - 1))
            (folder / f"Lab_{stamp}.html").symlink_to(victim)
        run("profile", app.pid, "-d", 0.5, cwd=folder)
    assert victim.read_text() == "precious"
    assert sum(path.is_symlink() for path in folder.iterdir()) == 119
