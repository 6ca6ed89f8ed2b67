"""How samples become wall-clock time, and an estimate of CPU time."""

import pytest

from answers import ask, collapsed, exclusive_ms, refusal, timelines, top
from nettrace_builder import MAIN, SLEEP, Trace, shop, shop_stacks

WORK, NATIVE = ["App::Work"], ["App::CallNative"]


def outside(frames):
    """A thread whose sample says that it was not in managed code."""
    return frames, False


def test_cpu_is_the_default_and_is_labelled_an_estimate():
    data = shop().finish()
    assert collapsed(data) == collapsed(data, "-e", "cpu") == shop_stacks()
    assert ask("report", data).stdout.startswith(b"About ")
    assert b"CPU time (estimate)" in ask("report", data, "topN").stdout
    assert top(data, "-e", "wall")["estimate"] is None


@pytest.mark.parametrize(
    "leaf",
    [
        SLEEP,
        "System.Threading.Monitor::Wait",
        "System.Threading.WaitHandle::WaitOneNoCheck",
        "System.Threading.LowLevelLifoSemaphore::WaitForSignal",
        "System.Threading.LowLevelLifoSemaphore::Block",
        "Interop+Sys::WaitForSocketEvents",
        "Interop+Sys::Read",
        "System.Net.Sockets.Socket::Receive",
    ],
)
def test_known_waits_are_left_out(leaf):
    data = Trace().run(10, WORK, outside([MAIN, leaf])).finish()
    assert exclusive_ms(data) == {"App.Work()": 10}


@pytest.mark.parametrize("leaf", [SLEEP, "System.Threading.WaitSubsystem+ThreadWaitInfo::Wait"])
def test_a_thread_that_the_sampler_holds_as_it_wakes_is_still_waiting(leaf):
    assert exclusive_ms(Trace().run(10, WORK, [MAIN, leaf]).finish()) == {"App.Work()": 10}


def test_spinning_in_a_wait_and_native_work_in_a_library_count():
    deflate = outside(["System.IO.Compression.Deflater::Deflate"])
    data = Trace().run(10, ["System.Threading.SpinWait::SpinOnce"], deflate).finish()
    assert list(exclusive_ms(data).values()) == [10, 10]


@pytest.mark.parametrize("version", ["8.0.1", "10.0.0"])
def test_a_thread_that_stays_in_one_native_call_waits_unless_that_is_known_to_compute(version):
    unknown = outside([MAIN, "System.Future::Park"])
    deflate = outside(["System.IO.Compression.Deflater::Deflate"])
    brief = outside([MAIN, "System.Future::Convert"])
    trace = Trace()
    for _ in range(3):
        trace.run(100, unknown, deflate, outside([SLEEP]))
        trace.run(5, outside([SLEEP]), deflate, brief).run(5, unknown, deflate, outside([SLEEP]))
        trace.run(5, outside([SLEEP]), deflate, outside([SLEEP]))
    trace.runtime_info(version)
    assert exclusive_ms(trace.finish()) == {
        "System.IO.Compression.Deflater.Deflate()": 345,
        "System.Future.Convert()": 15,
    }


def test_the_thread_that_starts_the_session_is_left_out():
    enable = ["System.Diagnostics.Tracing.EventPipeEventProvider::Callback", "System.Guid::Parse"]
    data = Trace().run(10, WORK, enable).finish()
    assert exclusive_ms(data) == exclusive_ms(data, "-e", "wall") == {"App.Work()": 10}
    assert len(collapsed(data, "--raw")) == 2


@pytest.mark.parametrize(
    "version, managed_samples, types_hold",
    [("8.0.1", 1, True), ("10.0.12", 50, True), ("10.0.0", 1, False)],
)
def test_sample_types_are_believed_only_where_they_tell(version, managed_samples, types_hold):
    trace = Trace().run(managed_samples, WORK).run(50, outside(NATIVE)).run(9, outside([SLEEP]))
    trace.runtime_info(version)
    data = trace.finish()

    expected = {"App.Work()": managed_samples} | ({} if types_hold else {"App.CallNative()": 50})
    assert exclusive_ms(data) == expected
    assert ("sample types" in top(data)["estimate"]) == types_hold


def test_a_sample_weighs_the_real_interval_unless_raw():
    trace = Trace().run(100, ["App::Fast"])
    for ms in range(103, 401, 3):
        trace.sample(ms, ["App::Slow"])
    data = trace.finish()
    assert exclusive_ms(data, "-e", "wall") == {"App.Fast()": 100, "App.Slow()": 300}
    assert collapsed(data, "-e", "wall") == {"App.Fast()": 50, "App.Slow()": 150}
    assert list(collapsed(data, "-e", "wall", "--raw").values()) == [100, 100]


def test_a_pause_of_the_whole_process_is_wall_time_and_hardly_cpu_time():
    trace = Trace().run(100, WORK)
    trace.sample(5100, ["App::Paused"])
    data = trace.finish()
    assert exclusive_ms(data, "-e", "wall")["App.Paused()"] == 5000
    assert exclusive_ms(data)["App.Paused()"] < 10


def test_a_thread_gets_no_time_for_rounds_that_it_missed():
    data = Trace().run(5, WORK, NATIVE).run(20, WORK).run(5, WORK, NATIVE).finish()
    stack = ("App.CallNative()",)
    assert timelines(data)["Thread 2"] == [(stack, 0, 5), (stack, 25, 30)]


def test_only_waiting_falls_back_to_wall_unless_cpu_was_asked_for():
    data = Trace().run(10, outside([SLEEP])).finish()
    done = ask("convert", data, "--format", "collapsed")
    assert done.stdout == b"System.Threading.Thread.Sleep() 10\n"
    assert "warning" in done.stderr and "wall-clock" in done.stderr
    assert "-e wall" in refusal("report", data, "-e", "cpu")


def measured():
    trace = Trace()
    trace.promise_cpu_times()
    return trace


def test_thread_clocks_tell_native_work_from_native_waiting():
    trace = measured()
    for _ in range(3):
        trace.run(100, WORK, outside(NATIVE), outside(["App::Blocked"]))
        for tid, cpu in (1, 100), (2, 100), (3, 0):
            trace.thread_cpu(tid, window=100, cpu=cpu)
    data = trace.finish()
    assert exclusive_ms(data) == pytest.approx({"App.Work()": 300, "App.CallNative()": 300}, abs=2)
    assert "real CPU time" in top(data)["estimate"]
    assert exclusive_ms(data, "-e", "wall")["App.Blocked()"] == pytest.approx(300, abs=1)


def test_a_thread_that_queued_for_a_processor_keeps_its_shares():
    trace = measured().run(75, WORK).run(25, outside(NATIVE))
    trace.thread_cpu(1, window=100, cpu=40, queued=60)
    expected = {"App.Work()": 30, "App.CallNative()": 10}
    assert exclusive_ms(trace.finish()) == pytest.approx(expected, abs=0.5)


def test_native_calls_get_what_managed_code_leaves_and_waits_get_nothing():
    trace = measured().run(20, WORK).run(40, outside(NATIVE)).run(40, outside([SLEEP]))
    trace.thread_cpu(1, window=100, cpu=30)
    expected = {"App.Work()": 20, "App.CallNative()": 10}
    assert exclusive_ms(trace.finish()) == pytest.approx(expected, abs=1.1)


def test_samples_from_before_a_thread_woke_get_nothing():
    trace = measured().run(300, outside(["App::Blocked"])).run(100, outside(NATIVE))
    trace.thread_cpu(1, window=100, cpu=100, idle_before=300)
    assert exclusive_ms(trace.finish()) == pytest.approx({"App.CallNative()": 100}, abs=1.1)


@pytest.mark.parametrize("idle_before", [0, 100])
def test_a_blocked_thread_gets_nothing_from_before_its_clock_was_first_read(idle_before):
    threads = outside(NATIVE), outside(["App::Blocked"])
    trace = measured().run(40, *threads)
    for tid in 1, 2:
        trace.thread_cpu(tid, window=0, cpu=0)
    trace.run(100 + idle_before, *threads)
    trace.thread_cpu(1, window=100 + idle_before, cpu=100 + idle_before)
    trace.thread_cpu(2, window=100, cpu=0, idle_before=idle_before)
    expected = {"App.CallNative()": 100 + idle_before}
    assert exclusive_ms(trace.finish()) == pytest.approx(expected, abs=1.1)


def test_a_thread_that_is_still_blocked_as_the_process_ends_gets_nothing():
    trace = measured().run(280, outside(["App::Blocked"]), outside(["App::Joined"]))
    trace.run(20, outside(["App::Blocked"]), outside(NATIVE))
    for tid in 1, 2:
        trace.thread_cpu(tid, window=100, cpu=None, idle_before=200)
    assert exclusive_ms(trace.finish()) == pytest.approx({"App.CallNative()": 20}, abs=1.1)


def test_a_thread_whose_clock_is_gone_is_judged_by_its_samples():
    trace = measured().run(50, WORK).run(50, outside([SLEEP]))
    trace.thread_cpu(1, window=100, cpu=None)
    assert exclusive_ms(trace.finish()) == {"App.Work()": 50}


def test_a_starved_thread_gets_no_more_than_its_clock_says():
    """The sampler is held up for the second half of each window, as on an overloaded machine."""
    trace = Trace()
    trace.promise_cpu_times()
    trace.thread_cpu(1, window=0, cpu=0)
    for start in range(0, 1000, 100):
        for ms in range(start + 1, start + 50):
            trace.sample(ms, WORK)
        trace.now = start + 100
        trace.thread_cpu(1, window=100, cpu=10, queued=90)
    assert exclusive_ms(trace.finish())["App.Work()"] == pytest.approx(100, rel=0.1)
