"""Nettrace version 6 and the Universal providers, on generated files that TraceEvent reads too."""

import json
import random
import struct
from collections import Counter

import pytest

from answers import FORMATS, ask, collapsed, convert, exclusive_ms, info, refusal, timelines
from nettrace6_builder import (
    EVENT,
    FORGET_METADATA,
    FORGET_THREADS,
    JIT,
    KERNEL_TEXT,
    LABEL_LISTS,
    LABELS,
    METADATA,
    REMOVE_THREAD,
    THREAD,
    TRACE,
    Trace6,
    machine,
    sized,
    values,
)
from nettrace_builder import MAIN, MS, RUNTIME, SLEEP

SHOP = "Process 10 (Shop);Shop.Program.Main(string[])"
MACHINE_CPU = {
    f"{SHOP};Shop.Cart.Add(int)": 70,
    f"{SHOP};write;ksys_write": 30,
    "Process 20 (db);db::Query(char const*)": 50,
}
LAYOUTS = {
    "one-collect": {},
    "plain": {"compressed": False},
    "no flush": {"flags": 0},
    "flush all": {"flags": FORGET_THREADS | FORGET_METADATA},
    "later minor": {"minor": 3},
    "slow clock": {"hertz": 10**7},
}


def self_ms(data, *args):
    return {name: ms for name, ms in exclusive_ms(data, *args).items() if ms}


def lossy():
    """3 events are lost in a gap, 4 before a thread's removal and 5 before a sequence point."""
    trace = Trace6()
    frames = trace.code("/bin/app", 0x10000, "work")
    for tid in 1, 2, 3:
        trace.cpu(frames, tid)
    trace.lose(3, 1)
    trace.cpu(frames, 1)
    trace.lose(4, 2)
    trace.remove_thread(2)
    trace.lose(5, 3)
    trace.sequence_point(FORGET_THREADS)
    trace.cpu(frames, 3)
    return trace


def eventpipe(**options):
    trace = Trace6(keys={"ProcessId": 4242}, **options)
    trace.thread_names[2] = "idler"
    trace.run(10, [MAIN, "Shop.Cart::Add"], (["Shop.Worker::Idle", SLEEP], False))
    trace.rundown()
    return trace


def forked():
    """The child has its parent's mapping, whose symbols are told once and after the samples."""
    trace = Trace6()
    for pid in 1, 2:
        trace.process(pid, "sh")
        trace.mapping(0x10000, 0x20000, "/bin/sh", mapping_id=77)
        trace.cpu([0x10010], tid=pid, count=pid)
    trace.pid = 1
    trace.symbol(77, 0x10000, 0x10100, "main")
    return trace


@pytest.mark.parametrize("options", LAYOUTS.values(), ids=LAYOUTS)
def test_every_layout_gives_the_same_profile(options):
    trace = machine(**options)
    data = trace.finish()

    assert collapsed(data, "--strict") == MACHINE_CPU
    cpu = {"Shop.Cart.Add(int)": 70, "ksys_write": 30, "db::Query(char const*)": 50}
    assert self_ms(data) == cpu
    assert self_ms(data, "-e", "wall") == {**cpu, "schedule": 150}
    expected = {
        "format_version": 6,
        "start_time": "2024-02-29T12:34:56Z",
        "duration_ns": 300 * MS,
        "events": len(trace.event_ends),
        "samples": 160,
        "threads": 2,
        "lost_events": 0,
        "truncated": False,
    }
    assert expected.items() <= info(data).items()


def test_trace_event_finds_the_same(trace_event):
    traces = [machine(**options) for options in LAYOUTS.values()]
    traces += [lossy(), forked(), eventpipe()]
    files = [trace.finish() for trace in traces]

    for trace, data, theirs in zip(traces, files, trace_event(files), strict=True):
        ours = info(data)
        assert ours["events"] == theirs["events"]
        assert ours["lost_events"] == theirs["lost"]
        assert ours["samples"] == len(theirs["samples"])
        assert ours["threads"] == len({sample["tid"] for sample in theirs["samples"]})

        # TraceEvent leaves "::" in symbols' names, and has its own short names for files.
        has_labels = len({sample["pid"] for sample in theirs["samples"]}) > 1
        their_stacks, our_stacks = Counter(), Counter()
        for sample in theirs["samples"]:
            names = tuple(name.replace("::", ".") for _, name in sample["frames"])
            their_stacks[sample["pid"], names] += 1
        for stack, count in collapsed(data, "--raw", "-e", "wall").items():
            frames = stack.replace("::", ".").split(";")
            pid = int(frames.pop(0).split()[1]) if has_labels else ours["pid"]
            our_stacks[pid, tuple(frame.split("!")[1] for frame in frames)] += count
        assert our_stacks == their_stacks

        ticks = sum(sample["value"] for sample in theirs["samples"] if sample["name"] == "cswitch")
        assert self_ms(data, "-e", "wall").get("schedule", 0) == ticks * 1000 / trace.hertz


def test_cpu_time_is_measured_and_wall_time_says_what_it_lacks():
    trace = Trace6(interval=10 * MS)
    trace.process(7, "app")
    trace.cpu(trace.code("/bin/app", 0x10000, "work"), value=3)
    trace.cpu([])
    data = trace.finish()

    assert self_ms(data) == {"work": 30, "[no stack]": 10}
    assert {"pid": 7, "command": "app"}.items() <= info(data).items()
    assert b"estimate" not in convert(data, "svg")
    assert b"no context switches" in convert(data, "svg", "-e", "wall")
    assert b"estimate" not in convert(machine().finish(), "svg", "-e", "wall")


def test_an_unknown_interval_makes_an_estimate():
    trace = Trace6(interval=None)
    trace.cpu([0x10], count=2)
    assert b"takes each sample for 1 ms" in convert(trace.finish(), "svg")


def test_waits_alone_give_wall_time():
    trace = Trace6()
    trace.wait(trace.code("/bin/app", 0x10000, "idle"), 40)
    data = trace.finish()
    assert self_ms(data) == {"idle": 40}
    assert "no sample shows a running thread" in ask("report", data, "topN").stderr


def test_no_samples_is_explained():
    trace = Trace6()
    trace.code("/bin/app", 0x10000, "work")
    assert "cpu-sampling" in refusal("report", trace.finish(), "topN")


def test_timelines_have_named_threads_and_waits_in_place():
    spans = timelines(machine(rounds=1).finish(), "-e", "wall")["Thread 11 (Größe worker)"]
    unit = spans[0][2] / 7
    assert [(stack[-1], start / unit, end / unit) for stack, start, end in spans] == [
        ("Shop.Cart.Add(int)", 0, 7),
        ("ksys_write", 7, 10),
        ("schedule", 10, 25),
    ]


def test_stacks_can_be_split_by_thread():
    assert collapsed(machine().finish(), "-t") == {
        f"Thread {'21' if 'db' in stack else '11 (Größe worker)'};{stack}": count
        for stack, count in MACHINE_CPU.items()
    }


@pytest.mark.parametrize("format_name", FORMATS)
def test_every_format_is_written(format_name):
    assert convert(machine().finish(), format_name, "--strict", "-e", "wall")


def test_native_and_kernel_frames_have_kinds_of_their_own():
    trace = Trace6()
    trace.cpu(trace.code("/bin/app", 0x10000, "work"))
    assert b">native<" in convert(trace.finish(), "svg")
    assert b">kernel<" not in convert(trace.finish(), "svg")
    picture = convert(machine().finish(), "svg")
    assert all(word in picture for word in [b">application<", b">native<", b">kernel<"])


def test_frames_without_symbols_show_module_and_offset():
    trace = Trace6()
    library = trace.mapping(0x7000_0000, 0x7800_0000, "/lib/libbig.so (deleted)", offset=0x2000)
    trace.mapping(0x9000_0000, 0x9001_0000, JIT)
    trace.symbol(library, 0, 2**64 - 1, "from a zeroed kallsyms")
    trace.symbol(library, 0x7700_0020, 0x7700_0000, "backwards")
    trace.cpu([0x500, 0x9000_0040, 0x7700_0010, KERNEL_TEXT])
    data = trace.finish()

    assert collapsed(data) == {"0x500;0x90000040;libbig.so+0x7002010;vmlinux+0xffffffff81000000": 1}
    assert collapsed(data, "--raw") == {"?!?;?!?;libbig.so!?;vmlinux!?": 1}
    assert "100.00% of the profile has frames with no name" in ask("report", data, "topN").stderr


def test_a_symbol_ends_at_its_last_byte_or_after_it():
    trace = Trace6()
    mapping = trace.mapping(0x1000, 0x2000, "/bin/app")
    trace.symbol(mapping, 0x1100, 0x11FF, "second")
    trace.symbol(mapping, 0x1000, 0x1100, "first")
    trace.cpu([0x1000, 0x10FF, 0x1100, 0x11FF, 0x1200])
    assert collapsed(trace.finish()) == {"first;first;second;second;app+0x200": 1}


def test_an_address_is_named_by_what_was_there_at_the_time():
    trace = Trace6()
    for count, path, names in (1, "/a.so", ["a"]), (2, "/b.so", ["b"]), (3, "/c.so", []):
        trace.now += 1
        trace.code(path, 0x10000, *names)
        trace.cpu([0x10010], count=count)
    assert collapsed(trace.finish()) == {"a": 1, "b": 2, "c.so+0x10": 3}


def test_processes_share_the_symbols_of_a_mapping():
    assert collapsed(forked().finish()) == {"Process 1 (sh);main": 1, "Process 2 (sh);main": 2}


MANAGED_NAMES = {
    "instance void [Shop] Shop.Cart::.ctor(string[],uint8&,native uint,native int)[QuickJitted]": (
        "Shop.Cart.Cart(string[], ref byte, nuint, nint)"
    ),
    "valuetype [Net]Net.Error [Shop] Shop.Pal::Stop(class [Core]Core.Handle,valuetype A/B)[T]": (
        "Shop.Pal.Stop(Handle, A.B)"
    ),
    "instance !0 [Shop] Shop.Cache`2[System.Int32,System.__Canon]::Get(!1,int32[])[Optimized]": (
        "Shop.Cache<int, T2>.Get(T2, int[])"
    ),
    "!!0[] [Shop] Shop.Lists::Copy(class [Core]Core.List`1<!!0>)[Optimized]": (
        "Shop.Lists.Copy<T>(List<T>)"
    ),
    "A.B /* MT: 0x7F10 */ [Shop] dynamicClass::IL_STUB_PInvoke(A/C /* MT: 0x7F20 */[])[T]": (
        "IL_STUB_PInvoke(A.C[])"
    ),
    "instance bool [Shop] Shop.Cart+<>c::<Total>b__7_1(int32& modreq([Core]Core.In))[T]": (
        "Shop.Cart.Total.lambda#1(ref int)"
    ),
    "System.Int32 Shop.Tax::Rate(System.String, System.Char*, Shop.Tax+Kind)": (
        "Shop.Tax.Rate(string, char*, Tax.Kind)"
    ),
    "Shop.Cache`1<System.__Canon>::Clear()": "Shop.Cache<T>.Clear()",
    "stub<45> GenerateResolveStub<Resolve>": "stub<45> GenerateResolveStub<Resolve>",
}


def test_managed_symbols_read_as_source_code():
    trace = Trace6()
    trace.cpu(trace.code("/app/Shop.dll", 0x10000, *MANAGED_NAMES))
    (stack,) = collapsed(trace.finish())
    assert stack.split(";") == [*MANAGED_NAMES.values()]


def test_async_methods_are_folded_unless_raw():
    trace = Trace6()
    names = [
        "instance class Task [Shop] Shop.Cart::AddAsync(int32)[QuickJitted]",
        "void [Core] System.Runtime.CompilerServices.AsyncMethodBuilderCore::Start(!!0&)[T]",
        "instance void [Shop] Shop.Cart+<AddAsync>d__3::MoveNext()[QuickJitted]",
    ]
    trace.cpu(trace.code(JIT, 0x10000, *names))
    assert collapsed(trace.finish()) == {"Shop.Cart.AddAsync(int)": 1}
    (raw,) = collapsed(trace.finish(), "--raw")
    assert raw.split(";")[::2] == [
        "Shop!Shop.Cart.AddAsync(int32)",
        "Shop!Shop.Cart+<AddAsync>d__3.MoveNext()",
    ]


def test_each_runtime_names_the_code_of_its_own_process():
    trace = Trace6()
    for pid in 1, 2:
        trace.pid = pid
        trace.method(trace.now, RUNTIME, 143, 0x10000, f"App{pid}::Run")
        trace.cpu([0x10010], tid=pid)
    assert collapsed(trace.finish()) == {"Process 1;App1.Run()": 1, "Process 2;App2.Run()": 1}


@pytest.mark.parametrize("pointer_size", [4, 8])
def test_eventpipe_samples_and_methods(pointer_size):
    data = eventpipe(pointer_size=pointer_size).finish()
    assert collapsed(data, "--strict") == {"Shop.Program.Main();Shop.Cart.Add()": 10}
    assert collapsed(data, "-t", "-e", "wall") == {
        "Thread 1;Shop.Program.Main();Shop.Cart.Add()": 10,
        "Thread 2 (idler);Shop.Worker.Idle();System.Threading.Thread.Sleep()": 10,
    }


def test_measured_samples_take_the_place_of_eventpipes():
    trace = eventpipe()
    trace.cpu([MAIN], count=3)
    assert collapsed(trace.finish(), "-e", "wall") == {"Shop.Program.Main()": 3}


def test_eventpipe_samples_of_two_processes_are_refused():
    trace = eventpipe()
    trace.pid = 5
    trace.run(1, [MAIN])
    assert "several processes" in refusal("report", trace.finish(), "topN")
    assert info(trace.finish())["events"] == len(trace.event_ends)


def test_runtime_events_without_a_version_have_the_newest_layout():
    """one-collect declares them with the provider's GUID alone."""
    trace = Trace6()
    trace.type_options = b"\7" + bytes(16)
    history = bytes(82) + struct.pack("<I", 1) + struct.pack("<10Q", 5000, 0, 0, *[0] * 7)
    trace.event(1, RUNTIME, 9, struct.pack("<IIH", 1, 7, 0))
    trace.event(1, RUNTIME, 1, struct.pack("<IIIIHQ", 7, 2, 1, 0, 0, 0))
    trace.event(2, RUNTIME, 204, history)
    trace.event(3, RUNTIME, 2, struct.pack("<IIH", 7, 2, 0))
    trace.event(3, RUNTIME, 3, bytes(2))
    data = trace.finish()

    gc = json.loads(ask("report", data, "gc", "--json").stdout)
    assert [row["generation"] for row in gc["generations"]] == ["old"]
    assert [row["reason"] for row in gc["reasons"]] == ["induced"]
    assert gc["heap_peak_bytes"] == 5000
    assert b"Count = 7, Depth = 2, Reason = 1" in ask("events", data).stdout


def test_lost_events_are_counted():
    assert info(lossy().finish())["lost_events"] == 12


def test_threads_outlive_the_removal_of_others():
    trace = Trace6()
    for tid in range(2, 200):
        trace.cpu([0x10], tid=1)
        trace.cpu([0x20], tid=tid)
        trace.remove_thread(tid)
    assert collapsed(trace.finish(), "--strict") == {"0x10": 198, "0x20": 198}


def test_events_may_follow_the_stated_end_of_their_block():
    trace = Trace6()
    trace.cpu([0x10], count=5)
    del trace.rows.times[-2:]
    assert collapsed(trace.finish(), "--strict") == {"0x10": 5}


def _forgotten(trace, forget):
    threads, types = dict(trace.threads), dict(trace.types)
    forget()
    trace.threads, trace.types = threads, types
    trace.cpu([0x10])


def _far_time(trace):
    trace.cpu([0x10])
    trace.rows.times[0] -= 10**12


DAMAGE = {
    "removed": (lambda t: _forgotten(t, lambda: t.remove_thread(1)), "thread was never declared"),
    "flushed": (lambda t: _forgotten(t, lambda: t.sequence_point(1)), "thread was never declared"),
    "type": (lambda t: _forgotten(t, lambda: t.sequence_point(2)), "type was never declared"),
    "time": (_far_time, "time is outside"),
    "removal": (lambda t: t.block(REMOVE_THREAD, b"\x55\1"), "thread was never declared"),
    "thread": (lambda t: t.block(THREAD, sized(b"\5\1\x20name")), "in the ThreadBlock"),
    "labels": (lambda t: t.block(LABELS, LABEL_LISTS[:-1]), "in the LabelListBlock"),
    "metadata": (lambda t: t.block(METADATA, bytes(2) + sized(b"\5\x20")), "ends early"),
    "rows": (lambda t: t.block(EVENT, b"\2\0"), "in the EventBlock"),
    "header": (lambda t: t.block(TRACE, b""), "out of place"),
    "end": (lambda t: t.block(0, b""), "more data follows"),
}


@pytest.mark.parametrize(("damage", "words"), DAMAGE.values(), ids=DAMAGE)
def test_damage_is_named_and_what_came_before_is_kept(damage, words):
    trace = Trace6()
    trace.cpu([0x10], count=4)
    trace.flush()
    damage(trace)
    done = ask("convert", trace.finish(), "--format", "collapsed", "-o", "-")
    assert done.stdout == b"0x10 4\n"
    assert words in done.stderr


def test_a_cut_file_yields_every_whole_event():
    trace = machine(rounds=2)
    data = trace.finish()
    assert "cut short" in refusal("info", data[: trace.header_size - 1])
    for size in [*range(trace.header_size, len(data), 17), len(data) - 4, len(data) - 1]:
        found = info(data[:size])
        assert found["truncated"]
        assert found["events"] == sum(end <= size for end in trace.event_ends)


def test_zeroes_after_a_crash_are_not_events():
    trace = Trace6()
    trace.cpu([0x10], count=100)
    kept = trace.finish()[: trace.event_ends[9]]
    found = info(kept + bytes(4096))
    assert (found["events"], found["truncated"]) == (10, True)


def test_random_damage_ends_in_an_answer_or_a_message():
    rng = random.Random(6)
    names = Trace6()
    names.cpu(names.code("/app/Shop.dll", 0x10000, *MANAGED_NAMES))
    files = [t.finish() for t in (machine(2, flags=3), lossy(), eventpipe(), forked(), names)]
    for _ in range(250):
        data = bytearray(rng.choice(files))
        for _ in range(rng.choice([1, 1, 4])):
            at = rng.randrange(12, len(data))
            patch = rng.choice([rng.randbytes(1), b"\0", b"\xff" * 9, struct.pack("<I", 2**31)])
            data[at : at + len(patch)] = patch
        args = "--format", rng.choice(FORMATS), "-e", "wall", "-o", "-"
        done = ask("convert", bytes(data), *args, check=False, timeout=20)
        assert done.stdout if done.returncode == 0 else done.returncode == 1 and done.stderr


def own_frame(trace, address, kind, name, file="", line=0, later=b""):
    payload = values(address, kind, 0, line, 0, name, f"raw {name}", "app", file, "", "") + later
    trace.event(trace.now, "Sideflame", 6, payload, "Frame")
    return address


def test_our_own_frames_and_kinds_of_sample():
    """Inlined and interpreted frames, a kind and a field of a later version, and allocations."""
    trace = Trace6()
    frames = [
        own_frame(trace, 0x1001, 8, "Cart.add(int)", "Cart.java", 12),
        own_frame(trace, 0x1005, 7, "Item.price()", later=b"new"),
        own_frame(trace, 0x1009, 99, "future"),
    ]
    trace.cpu(frames, count=3)
    for kind, weight in (2, 4096), (2, 1024), (77, 5):
        stack = trace._stack_id(frames[:2])
        trace.event(trace.now, "Sideflame", 7, values(kind, weight), "Sample", stack=stack)
    data = trace.finish()

    assert collapsed(data) == {"Cart.add(int);Item.price();future": 3}
    assert collapsed(data, "--raw") == {"raw Cart.add(int);raw Item.price();raw future": 3}
    assert collapsed(data, "-e", "alloc") == {"Cart.add(int);Item.price()": 5120}
    legend = convert(data, "svg").decode()
    assert all(f"{kind}</text>" in legend for kind in ("interpreted", "inlined", "native"))
    assert b'"file":"Cart.java"' in convert(data, "speedscope")
