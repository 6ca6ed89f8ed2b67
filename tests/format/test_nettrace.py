"""The nettrace reader, on generated files: layouts, clocks, stacks, loss and names."""

import struct

import pytest

from answers import ask, collapsed, exclusive_ms, info, refusal, timelines, top
from nettrace_builder import MAIN, RUNDOWN, RUNTIME, SAMPLER_TID, Trace, shop, shop_stacks


@pytest.mark.parametrize("version", [4, 5])
@pytest.mark.parametrize("pointer_size", [4, 8])
@pytest.mark.parametrize("compressed", [True, False], ids=["compressed", "plain"])
def test_every_layout_gives_the_same_profile(version, pointer_size, compressed):
    trace = shop(version=version, pointer_size=pointer_size, compressed=compressed)
    data = trace.finish()

    assert collapsed(data, "-e", "wall") == shop_stacks(wall=True)
    expected = {
        "format": "nettrace",
        "format_version": version,
        "pointer_size": pointer_size,
        "pid": 4242,
        "command": "/usr/bin/dotnet /app/Shop.dll",
        "start_time": "2024-02-29T12:34:56Z",
        "events": len(trace.event_ends),
        "samples": 200,
        "threads": 2,
        "lost_events": 0,
        "truncated": False,
    }
    assert expected.items() <= info(data).items()


def test_additions_of_later_versions_are_skipped():
    trace = shop(reserved=12)
    trace.block("FutureBlock", b"\1" * 50)
    assert collapsed(trace.finish(), "--strict") == shop_stacks()


def test_a_later_version_is_named():
    data = b"Nettrace" + struct.pack("<III", 0, 7, 0) + bytes(100)
    assert "version 7" in refusal("info", data)


@pytest.mark.parametrize("hertz", [1000, 3_579_545, 10**7, 24 * 10**6, 10**12])
def test_any_clock_gives_the_same_times(hertz):
    data = shop(hertz=hertz).finish()
    assert info(data)["duration_ns"] == pytest.approx(100e6, abs=300)
    assert exclusive_ms(data)["Shop.Cart.Add()"] == pytest.approx(70, abs=0.01)


def test_a_day_on_a_fast_clock_does_not_overflow():
    trace = Trace(hertz=3 * 10**9)
    trace.sample(86_400_000, [MAIN])
    assert info(trace.finish())["duration_ns"] == 86_400 * 10**9


@pytest.mark.parametrize("compressed", [True, False])
def test_time_may_go_back_between_threads(compressed):
    trace = Trace(compressed=compressed)
    for ms in range(1, 11):
        trace.event(ms + 500, "Other", 1, tid=50)
        trace.sample(ms, [MAIN])
    data = trace.finish()
    assert timelines(data) == {"Thread 1": [(("Shop.Program.Main()",), 0, 10)]}
    assert info(data)["duration_ns"] == 510e6


def test_a_thread_whose_time_goes_back_is_not_counted_twice():
    trace = Trace()
    for ms, frame in [(1, "A::A"), (2, "A::A"), (3, "A::A"), (1, "B::B"), (4, "C::C")]:
        trace.sample(ms, [frame])
    assert timelines(trace.finish()) == {"Thread 1": [(("A.A()",), 0, 3), (("C.C()",), 3, 4)]}


def test_thread_ids_have_64_bits():
    trace = Trace()
    trace.sample(1, [MAIN], tid=2**63 + 5)
    trace.sample(1, [MAIN], tid=5)
    assert set(timelines(trace.finish())) == {f"Thread {2**63 + 5}", "Thread 5"}


def test_stack_ids_expire_at_a_sequence_point():
    trace = Trace().run(2, ["A::First"]).run(1, ["A::Second"])
    trace.sequence_point()
    trace.run(4, ["A::Third"])  # takes id 1 again
    trace.sample(8, [], stack_id=2)
    expected = {"A.First()": 2, "A.Second()": 1, "A.Third()": 4, "[no stack]": 1}
    assert collapsed(trace.finish()) == expected


def test_a_stack_id_declared_again_as_empty_loses_its_frames():
    trace = Trace().run(1, [MAIN])
    trace.flush()
    trace.block("StackBlock", struct.pack("<III", 1, 1, 0))
    trace.sample(2, [], stack_id=1)
    assert collapsed(trace.finish()) == {"Shop.Program.Main()": 1, "[no stack]": 1}


def test_lost_events_are_counted_from_gaps_and_sequence_points():
    trace = Trace()
    trace.lose(3)  # before a thread's first event
    trace.run(5, [MAIN])
    trace.lose(40)
    trace.run(5, [MAIN])
    trace.lose(500, capture=77)  # a thread that lost all it wrote
    trace.sequence_point()
    trace.sequence_point()
    trace.event(11, "Other", 1, tid=77)
    data = trace.finish()

    assert info(data)["lost_events"] == 543
    assert "warning: standard input: 543 events" in ask("report", data).stderr


@pytest.mark.parametrize("earlier_events", [10, 2**31 + 10])
def test_a_reused_thread_id_is_no_loss(earlier_events):
    trace = Trace()
    for _ in range(2):
        trace.lose(earlier_events // 2 - 1)
        trace.run(1, [MAIN])
    trace.sequences[SAMPLER_TID] = 0
    trace.run(3, [MAIN])
    trace.sequence_point()
    assert info(trace.finish())["lost_events"] == earlier_events - 2


def test_sequence_numbers_wrap():
    trace = Trace()
    for _ in range(4):
        trace.lose(2**30 - 2)
        trace.run(1, [MAIN])
    trace.run(10, [MAIN])
    assert info(trace.finish())["lost_events"] == 4 * (2**30 - 2)


def test_lost_time_is_not_given_to_the_next_sample():
    trace = Trace().run(10, ["A::Before"])
    trace.lose(1000)
    trace.now += 1000
    trace.run(10, ["A::After"])
    assert exclusive_ms(trace.finish(), "-e", "wall") == {"A.Before()": 10, "A.After()": 10}


@pytest.mark.parametrize("late", [False, True], ids=["in order", "told late"])
def test_a_reused_address_is_named_by_time(late):
    start = 0x5000
    changes = [(0, 143, "D::Even"), (10.2, 144, "D::Even"), (10.4, 143, "D::Odd")]
    changes += [(30.5, 144, "D::Odd"), (30.5, 143, "D::Last")]
    trace = Trace()
    for ms in range(1, 36):
        while not late and changes and changes[0][0] < ms:
            at, event_id, frame = changes.pop(0)
            trace.method(at, RUNTIME, event_id, start, frame)
        trace.sample(ms, [start + 8, "A::Leaf"])
    trace.flush()
    for at, event_id, frame in changes:
        trace.method(at, RUNTIME, event_id, start, frame)
    trace.method(35, RUNDOWN, 144, start, "D::Last")

    assert collapsed(trace.finish()) == {
        "D.Even();A.Leaf()": 10,
        "D.Odd();A.Leaf()": 20,
        "D.Last();A.Leaf()": 5,
    }


def test_a_call_that_ends_a_method_belongs_to_it():
    trace = Trace()
    end = trace.address(MAIN) - 0x10 + 0x80
    trace.run(1, [end]).run(2, [end + 1])
    assert collapsed(trace.finish()) == {"Shop.Program.Main()": 1, f"{end + 1:#x}": 2}


def test_without_a_rundown_frames_are_addresses_and_a_warning_says_why():
    data = Trace().run(3, [0x1234, 0xABCD]).finish(rundown=False)
    assert collapsed(data) == {"0x1234;0xabcd": 3}
    assert "without a rundown" in ask("report", data).stderr
    assert top(data)["unnamed"] == 3e6


def test_stacks_cut_at_100_frames_share_one_marked_root():
    trace = Trace()
    trace.run(1, ["A::Deep"] * 100).run(2, ["A::Other"] + ["A::Deep"] * 99)
    trace.run(3, [MAIN] + ["A::Deep"] * 98)
    trace.run(4, ["System.Threading.Thread::StartCallback"] + ["A::Deep"] * 99)
    data = trace.finish()

    roots = sorted((count, stack.split(";")[0]) for stack, count in collapsed(data).items())
    assert roots == [
        (1, "[stack cut at 100 frames]"),
        (2, "[stack cut at 100 frames]"),
        (3, "Shop.Program.Main()"),
        (4, "System.Threading.Thread.StartCallback()"),
    ]
    assert top(data)["cut"] == 3e6
    assert not any("cut" in stack for stack in collapsed(data, "--raw"))


def test_an_async_method_is_one_frame_before_and_after_its_first_await():
    stub = "Shop.Cart::AddAsync::class System.Threading.Tasks.Task  (int32)"
    builder = "System.Runtime.CompilerServices.AsyncMethodBuilderCore::Start"
    body = "Shop.Cart+<AddAsync>d__3::MoveNext"
    trace = Trace().run(1, [MAIN, stub, builder, body]).run(2, [MAIN, body])
    trace.run(4, [MAIN, body, stub, builder, body, "System.Threading.Thread::PollGCWorker"])
    data = trace.finish()

    assert collapsed(data) == {
        "Shop.Program.Main();Shop.Cart.AddAsync(int)": 3,
        "Shop.Program.Main();Shop.Cart.AddAsync(int);Shop.Cart.AddAsync(int)": 4,
    }
    raw = "Shop!Shop.Program.Main();Shop!Shop.Cart+<AddAsync>d__3.MoveNext()"
    assert collapsed(data, "--raw")[raw] == 2


def test_an_overloaded_async_method_gets_no_guessed_parameters():
    trace = Trace().run(1, ["Shop.Cart+<AddAsync>d__3::MoveNext"])
    trace.address("Shop.Cart::AddAsync::void  (int32)")
    trace.address("Shop.Cart::AddAsync::void  (bool)")
    assert collapsed(trace.finish()) == {"Shop.Cart.AddAsync(...)": 1}
