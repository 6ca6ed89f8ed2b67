"""stacks and the locks report say why a process is stuck: locks and their owners, and awaits."""

import collections
import contextlib
import json
import os
import re
import signal
import subprocess
import threading
import time
from pathlib import Path

import pytest

import dotnet_apps
import jvm
from containers import bind
from harness import run, start
from live import stat_of, wait_until

SOURCES = Path(__file__).parents[1] / "workloads" / "Knot"
FIRST_READABLE = 8


def line_of(comment, source="Knot.cs"):
    lines = (SOURCES / source).read_text().splitlines()
    (number,) = (n for n, line in enumerate(lines, 1) if line.endswith(f"// {comment}"))
    return number


def knot(runtime, *ways, **options):
    return start(runtime, runtime.app("Knot", "-debug:portable"), *ways, **options)


def look(app, *options):
    return json.loads(run("stacks", app.pid, "--json", *options).stdout)


def waits(found):
    """For each thread that waits for a lock, its name and its owners' names."""
    names = {t["tid"]: t["name"] for group in found["groups"] for t in group["threads"]}
    return {
        thread["name"]: (group["lock"]["name"], [names[tid] for tid in group["lock"]["owners"]])
        for group in found["groups"]
        if group["lock"]
        for thread in group["threads"]
    }


def cycles(found):
    """Each from its first name on."""
    names = {t["tid"]: t["name"] for group in found["groups"] for t in group["threads"]}
    named = [[names[tid] for tid in cycle] for cycle in found["deadlocks"]]
    return [c[c.index(min(c)) :] + c[: c.index(min(c))] for c in named]


def chains(found):
    """The application's methods of each chain with their lines, what it awaits, and how many do."""
    counts = collections.Counter()
    for group in found["awaiting"]:
        own = [f for f in group["frames"] if re.match(r"Knot\.(?!lambda|unchecked)", f["name"])]
        places = tuple((re.match(r"Knot\.(\w+)", f["name"])[1], f.get("line")) for f in own)
        counts[places, group["awaited"]] += group["count"]
    return {key: count for key, count in counts.items() if key[0] and key[0][0][0] != "Churn"}


def place(method, comment, source="Knot.cs"):
    return method, line_of(comment, source)


AWAITS = {
    ((place("TakeSlot", "slot"), place("Checkout", "checkout")), "SemaphoreSlim"): 137,
    ((place("Nap", "nap"),), "Task.Delay"): 29,
    ((place("Reply", "reply"), place("Gather", "gather")), "TaskCompletionSource"): 22,
    ((place("Produce", "produce"), place("Consume", "consume")), "Channel"): 5,
    ((place("Pooled", "pooled"), place("CallPooled", "call pooled")), "Task.Delay"): 3,
}
CYCLE = ["order", "quote", "reserve"]


def dotnet_waits(runtime):
    stock = ("Knot.stock (Monitor)", ["reserve"])
    return {
        "reserve": (f"Knot.orders ({'Lock' if runtime.major > 8 else 'Monitor'})", ["order"]),
        "order": ("Knot.prices (ReaderWriterLockSlim, to write)", ["quote"]),
        "quote": stock,
        **{f"browse-{i}": stock for i in range(4)},
        **{
            f"reader-{i}": ("Knot.rates (ReaderWriterLockSlim, to read)", ["refresh"])
            for i in range(2)
        },
        "patient": ("Knot.Account (Monitor)", ["timed"]),
        "timed": ("Knot.Account (Monitor)", ["patient"]),
    }


def settled(take, count):
    """On a busy machine, threads take a while to fall asleep."""

    def has_all():
        found = take()
        return len(waits(found)) >= count and found

    return wait_until(has_all, "all threads wait")


def check_knot(found, runtime):
    assert waits(found) == dotnet_waits(runtime)
    assert cycles(found) == [CYCLE]
    assert chains(found) == AWAITS
    assert found["finalizer"]["blocked"] and found["finalizer"]["queued"] >= 499


ALL_WAYS = "cycle", "timed", "writer", "awaits", "finalizer"


@pytest.fixture(scope="module")
def stuck(newest_runtime):
    with knot(newest_runtime, *ALL_WAYS) as app:
        settled(lambda: look(app), len(dotnet_waits(newest_runtime)))
        yield app


@pytest.mark.sanitized
def test_dotnet_locks_awaits_and_finalizer_are_exact(runtime):
    with knot(runtime, *ALL_WAYS) as app:
        if runtime.major >= FIRST_READABLE:
            check_knot(settled(lambda: look(app), len(dotnet_waits(runtime))), runtime)
            return
        done = run("stacks", app.pid, "--json")
    found = json.loads(done.stdout)
    assert found["deadlocks"] is None and found["awaiting"] is None
    assert "not recorded: only the memory of .NET 8" in done.stderr


def test_the_first_screen_has_the_causes_and_idle_threads_are_one_line(stuck):
    text = run("stacks", stuck.pid).stdout
    screen = text.splitlines()[:24]
    assert screen[2] == "Deadlock of 3 threads:"
    for wanted in (
        f"(quote) at Knot.Quote (Knot.cs:{line_of('quote')})",
        f"blocked at Knot.Handle.Finalize (Knot.cs:{line_of('finalizer')})",
        f"at Knot.Refresh (Knot.cs:{line_of('refresh')}), in System.Threading.Thread.Sleep",
        f"137 async calls waiting for SemaphoreSlim at Knot.TakeSlot (Knot.cs:{line_of('slot')})",
    ):
        assert any(wanted in line for line in screen), wanted
    order = ["Knot.Reserve()", "Finalize()", "Knot.Refresh()", "Knot.Browse()"]
    assert sorted(order, key=text.index) == order
    assert re.search(r"\n\d+ idle threads: .*\.NET .*\n\Z", text)
    everything = run("stacks", stuck.pid, "--all").stdout
    for idle in "TimerQueue.TimerThread", "Console.ReadLine":
        assert idle not in text and idle in everything


def test_a_writer_waits_for_every_reader_and_an_upgrader_not_for_itself(newest_runtime):
    with knot(newest_runtime, "crowd") as app:
        found = settled(lambda: look(app), 301)
    owners = {name: sorted(owners) for name, (_, owners) in waits(found).items()}
    assert owners.pop("upgrader") == ["reading-0", "reading-1"]
    assert owners == {f"writer-{i}": ["reading-0", "reading-1", "upgrader"] for i in range(300)}
    assert found["deadlocks"] == []


def test_filters_choose_awaits_too(stuck):
    found = look(stuck, "-I", "Checkout")
    assert found["groups"] == [] and [group["count"] for group in found["awaiting"]] == [137]


def test_a_stopped_process_gives_what_needs_no_names_and_stays_stopped(stuck):
    stuck.send_signal(signal.SIGSTOP)
    try:
        wait_until(lambda: stat_of(stuck.pid)[0] == "T", "it has stopped")
        done = run("stacks", stuck.pid, "--json")
        assert stat_of(stuck.pid)[0] == "T"
    finally:
        stuck.send_signal(signal.SIGCONT)
    found = json.loads(done.stdout)
    assert chains(found) == AWAITS and found["finalizer"] is None
    assert waits(found)["quote"] == ("Knot.stock (Monitor)", ["reserve"])
    assert "waits for a ReaderWriterLockSlim are not seen" in done.stderr


def test_an_engine_without_the_memory_says_so(stuck):
    done = run("stacks", stuck.pid, "--json", "--engine", "eventpipe")
    assert json.loads(done.stdout)["deadlocks"] is None
    assert "not recorded by the eventpipe engine" in done.stderr


def test_a_saved_recording_has_the_deadlock(stuck, tmp_path):
    trace = tmp_path / "stuck.nettrace"
    run("report", stuck.pid, "-d", "1s", "-o", trace)
    report = json.loads(run("report", trace, "locks", "--json").stdout)
    threads = [t for t in report["stuck_threads"] if t["state"] == "deadlocked"]
    assert sorted(thread["name"] for thread in threads) == CYCLE


@pytest.mark.parametrize("gc", ["0", pytest.param("1", marks=pytest.mark.thorough)])
def test_awaits_are_exact_while_the_heap_churns(newest_runtime, gc):
    env = {"DOTNET_gcServer": gc, "DOTNET_GCgen0size": "400000"}
    with knot(newest_runtime, "awaits", "20", "churn", env=env) as app:
        wait_until(lambda: chains(look(app)) == AWAITS, "all calls wait")
        for _ in range(3):
            found = look(app)
            assert chains(found) == AWAITS
            assert found["deadlocks"] == [] and not found["finalizer"]["blocked"]


@pytest.mark.parametrize("rights", ["ptrace", "none"])
def test_a_sidecar_sees_the_same(newest_runtime, node, rights):
    app = node.app(newest_runtime, ALL_WAYS[0], name="Knot")
    built = newest_runtime.app("Knot", "-debug:portable").parent
    app.mounts.append(bind(node.reachable(built), "/app"))
    app.process["args"] += ALL_WAYS[1:]
    app.start()

    def take():
        sidecar = node.sidecar(app, "stacks", "--json")
        if rights == "none":  # Only the agent can read its memory.
            sidecar.forbid_ptrace()
            sidecar.forbid_reading_memory()
        return json.loads(sidecar.run().stdout)

    found = settled(take, len(dotnet_waits(newest_runtime)))
    assert found["engine"] == ("proc" if rights == "ptrace" else "agent")
    check_knot(found, newest_runtime)


@pytest.mark.thorough
def test_pending_chains_agree_with_dumpasync(newest_runtime, tmp_path):
    try:
        tool = dotnet_apps.fetch("dotnet-dump")
    except dotnet_apps.UnavailableError as error:
        pytest.skip(str(error))
    env = {**os.environ, **newest_runtime.tool_env, "TMPDIR": "/tmp"}

    def dotnet_dump(*args):
        command = [tool, *map(str, args)]
        return subprocess.run(command, env=env, check=True, capture_output=True, text=True).stdout

    with knot(newest_runtime, "awaits", env={"TMPDIR": "/tmp"}) as app:
        wait_until(lambda: chains(look(app)) == AWAITS, "all calls wait")
        ours = chains(look(app))
        dotnet_dump("collect", "-p", app.pid, "--type", "Heap", "-o", tmp_path / "core")
        app.stdin.close()  # so that it removes its socket
        app.wait()
    text = dotnet_dump("analyze", tmp_path / "core", "-c", "dumpasync", "-c", "exit")
    theirs = collections.Counter(
        tuple(re.findall(r"\(\d+\) Knot\+<(\w+)>d__", stack)) for stack in text.split("STACK ")
    )
    counts = {tuple(name for name, _ in places): count for (places, _), count in ours.items()}
    for chain in ("TakeSlot", "Checkout"), ("Nap",), ("Reply", "Gather"):
        assert counts[chain] == theirs[chain]
    # It does not follow async iterators, and does not see pooled methods.
    assert counts["Produce", "Consume"] == theirs[("Produce",)] == theirs[("Consume",)]
    assert counts["Pooled", "CallPooled"] == theirs[("CallPooled",)]


def java_knot(jdk, *ways):
    return jvm.start(jdk, "Knot", *ways)


def test_java_locks_and_finalizer(jdk):
    with java_knot(jdk, "cycle", "finalizer") as app:
        wait_until(lambda: look(app)["finalizer"]["blocked"], "the finalizer blocks")
        found = settled(lambda: look(app), 7)
        text = run("stacks", app.pid).stdout
    stock = ("java.lang.Object", ["reserve"])
    assert waits(found) == {
        "reserve": ("java.lang.Object", ["order"]),
        "order": ("java.util.concurrent.locks.ReentrantLock", ["quote"]),
        "quote": stock,
        **{f"browse-{i}": stock for i in range(4)},
    }
    assert cycles(found) == [CYCLE] and found["awaiting"] == []
    assert text.splitlines()[2] == "Deadlock of 3 threads:"


@pytest.mark.parametrize("version", ["21", pytest.param("25", marks=pytest.mark.thorough)])
def test_unmounted_virtual_threads_are_counted(version):
    wanted = {
        ((place("takeSlot", "slot", "Knot.java"),), "Semaphore.acquire"): 137,
        ((place("nap", "nap", "Knot.java"),), "Thread.sleep"): 29,
    }
    with java_knot(jvm.jdk_or_skip(version), "virtual") as app:
        wait_until(lambda: sum(chains(look(app)).values()) >= 166, "all threads are parked")
        assert chains(look(app)) == wanted


def top_holder(app, tmp_path, *options):
    trace = tmp_path / f"locks{'.jfr' if 'jfr' in options else '.nettrace'}"
    run("profile", "-p", app.pid, "-e", "cpu,lock", "-d", "2s", "-o", trace, *options)
    holder = json.loads(run("report", trace, "locks", "--json").stdout)["holders"][0]
    assert holder["holder"] in run("report", trace, "locks").stdout
    return holder


def test_a_dotnet_logger_on_a_slow_pipe_leads_to_the_write(newest_runtime, tmp_path):
    with knot(newest_runtime, "logger") as app:
        holder = top_holder(app, tmp_path)
    assert holder["lock"] == "Knot.logGate (Monitor)"
    # Which function that is depends on what the JIT has inlined by now.
    where, _, call = holder["holder"].partition(", in ")
    assert where == f"Knot.WriteLog (Knot.cs:{line_of('write')})" and "Write" in call


@contextlib.contextmanager
def slow_pipe(path):
    os.mkfifo(path)
    fd, done = os.open(path, os.O_RDWR | os.O_NONBLOCK), threading.Event()

    def drain():
        while not done.is_set():
            with contextlib.suppress(BlockingIOError):
                os.read(fd, 4096)
            time.sleep(0.1)

    reader = threading.Thread(target=drain)
    reader.start()
    try:
        yield path
    finally:
        done.set()
        reader.join()
        os.close(fd)


@pytest.mark.parametrize(
    ("engine", "way"),
    [
        ("auto", "monitor"),
        ("jfr", "lock"),
        pytest.param("jfr", "monitor", marks=pytest.mark.thorough),
    ],
)
def test_a_java_logger_on_a_slow_pipe_leads_to_the_write(default_jdk, tmp_path, engine, way):
    with slow_pipe(tmp_path / "pipe") as pipe, java_knot(default_jdk, f"{way}:{pipe}") as app:
        holder = top_holder(app, tmp_path, "--engine", engine)
    method = "Knot.writeLog" if way == "monitor" else "probably Knot.appendLog"
    assert holder["holder"].startswith(f"{method} (")
    assert holder["holder"].endswith(", in java.io.FileOutputStream.writeBytes")
