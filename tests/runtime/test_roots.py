"""Giving back the root end to stacks that EventPipe has cut at 100 frames."""

import random
import signal

import pytest

from answers import collapsed, top
from harness import start
from live import EVENTPIPE, spawn, stacks, tell, wait_for_providers
from nettrace_builder import Trace

CUT, INFERRED = "[stack cut at 100 frames]", "[roots inferred beyond 100 frames]"
CHAIN = [f"T::F{i}" for i in range(260)]


def trace_of(*threads):
    """Each thread is a list of the true stacks of its samples."""
    trace = Trace()
    for samples in zip(*threads, strict=True):
        trace.run(1, *(stack[-100:] for stack in samples))
    return trace.finish()


def shown(stack, *label):
    return ";".join([*label, *(frame.replace("::", ".") + "()" for frame in stack)])


def found(*threads):
    return collapsed(trace_of(*threads), "-e", "wall")


@pytest.mark.parametrize("order", [1, -1])
def test_a_root_comes_from_the_sample_before_or_after(order):
    samples = [CHAIN[:60], CHAIN[:130], CHAIN[:130], CHAIN[:220]][::order]
    assert found(samples) == {
        shown(CHAIN[:60]): 1,
        shown(CHAIN[:130], INFERRED): 2,
        shown(CHAIN[:220], INFERRED): 1,
    }
    about = top(trace_of(samples), "-e", "wall")
    assert (about["cut"], about["inferred"]) == (0, about["total"] * 3 // 4)


def test_raw_stacks_stay_as_they_were_recorded():
    raw = collapsed(trace_of([CHAIN[:60], CHAIN[:130]]), "-e", "wall", "--raw")
    assert sorted(stack.count(";") + 1 for stack in raw) == [60, 100]


def test_a_stack_that_shares_nothing_with_its_neighbours_stays_cut():
    assert shown(CHAIN[100:200], CUT) in found([CHAIN[:60], CHAIN[:200], CHAIN[:60]])


def test_another_threads_root_is_not_taken():
    assert shown(CHAIN[30:130], CUT) in found([CHAIN[:60]] * 2, [CHAIN[:130]] * 2)


def test_a_root_is_withdrawn_when_the_thread_gets_there_in_another_way():
    other = ["T::Other", *CHAIN[1:60]]
    assert shown(CHAIN[30:130], CUT) in found([CHAIN[:60], CHAIN[:130], ["T::Idle"], other])


@pytest.mark.parametrize("cycle", [["T::Again"], CHAIN[:70]])
def test_a_recursion_stays_cut(cycle):
    stack = ["T::Main", *(cycle * 150)[:150]]
    assert shown(stack[-100:], CUT) in found([stack[:depth] for depth in range(2, 152)])


@pytest.mark.parametrize("seed", range(10))
def test_in_a_call_tree_each_inferred_stack_is_a_true_one(seed):
    rng, stack, samples = random.Random(seed), ["T::N0"], []
    numbers = {}
    for _ in range(300):
        del stack[max(1, len(stack) - rng.randrange(40)) :]
        for _ in range(rng.randrange(44)):
            callee = stack[-1], rng.random() < 0.02
            stack.append(f"T::N{numbers.setdefault(callee, len(numbers) + 1)}")
        samples.append(stack[:])
    inferred = {line for line in found(samples) if line.startswith(INFERRED)}
    assert inferred and inferred <= {shown(stack, INFERRED) for stack in samples}


def test_the_roots_of_a_real_process(runtime, tmp_path):
    trace = tmp_path / "a.nettrace"
    with start(runtime, "Kinds") as app:
        tell(app, "link", "done")
        with spawn("profile", app.pid, *EVENTPIPE, "-d", 0, "-o", trace) as recorder:
            wait_for_providers(app, trace)
            tell(app, "descend recurse", "done")
            recorder.send_signal(signal.SIGINT)
            assert "Inferred" in recorder.finish()
    by_thread = {}
    for thread, *stack in stacks(trace, "-e", "wall", "-t"):
        by_thread.setdefault(thread, []).append(stack)

    def deep(method):
        """The stacks that were cut, of the thread that runs this method."""
        name = f"Kinds.Program.{method}"
        (mine,) = [some for some in by_thread.values() if any(name in stack for stack in some)]
        return [stack for stack in mine if stack[0] in (CUT, INFERRED)]

    for method in "FromLeft()", "FromRight()":
        restored = [stack for stack in deep(method) if stack[0] == INFERRED]
        assert max(sum("Link<" in frame for frame in stack) for stack in restored) > 120
        for stack in restored:
            links = [frame for frame in stack if "Link<" in frame]
            assert f"Kinds.Program.{method}" in stack and len(links) == len(set(links))
    # One reaches the chain in two ways; how often the other has gone round cannot be told.
    for method in "FromBoth()", "Recurse(int)":
        assert any(stack[0] == CUT for stack in deep(method))
        for stack in deep(method):
            assert sum("Link<" in frame or "Recurse" in frame for frame in stack) <= 100
