"""Java thread dumps as input."""

import signal
import subprocess

import pytest

import jvm
from answers import ask, collapsed, info, refusal
from test_text_profiles import VARIANTS

DUMP = """\
2027-01-01 10:00:00
Full thread dump OpenJDK 64-Bit Server VM (25+36 mixed mode, sharing):

"main" #1 [101] prio=5 os_prio=0 cpu=9.00ms elapsed=1.00s tid=0x00007f01 nid=101 waiting  [0x7f]
   java.lang.Thread.State: BLOCKED (on object monitor)
\tat shop.Cart.add(Cart.java:4)
\t- waiting to lock <0x00000006> (a java.lang.Object)
\tat shop.App.main(App.java:5)

"carrier" #22 [102] daemon prio=5 os_prio=0 cpu=1.00ms elapsed=1.00s tid=0x00007f02  [0x7f]
   Carrying virtual thread #21
\tat jdk.internal.vm.Continuation.run(java.base@25/Continuation.java:251)
   Mounted virtual thread #21
\tat shop.Cart.total(Cart.java:9)
\t- locked <0x00000006> (a java.lang.Object)

"VM Thread" os_prio=0 cpu=1.00ms elapsed=1.00s tid=0x00007f03 nid=103 runnable

JNI global refs: 4, weak refs: 0

"""
BLOCKED = "shop.App.main;shop.Cart.add;[BLOCKED on java.lang.Object, held by carrier]"
MOUNTED = "jdk.internal.vm.Continuation.run;shop.Cart.total"
LOG = '"GET /" failed: java.lang.IllegalStateException\n\tat shop.Other.fail(Other.java:1)\n'


@pytest.mark.parametrize("variant", VARIANTS)
def test_each_dump_in_a_log_gives_a_sample_of_each_thread(variant):
    data = VARIANTS[variant](LOG + DUMP + LOG + DUMP + LOG)
    assert collapsed(data, "--strict") == {BLOCKED: 2, MOUNTED: 2}
    assert collapsed(data, "--thread", "102") == {MOUNTED: 2}


def test_dumps_far_apart_in_a_long_log():
    assert collapsed((DUMP + LOG * 200_000 + DUMP).encode(), "--strict") == {BLOCKED: 2, MOUNTED: 2}


def test_a_cut_stack_is_marked():
    data = DUMP[: DUMP.index("App.java")].encode()
    assert collapsed(data) == {"[stack cut];shop.Cart.add;[BLOCKED on java.lang.Object]": 1}
    assert info(data)["damage"] == "thread dump 1 is cut short"


def test_a_dump_is_no_cpu_profile():
    assert "which threads ran" in refusal("report", DUMP.encode(), "topN", "-e", "cpu")


def test_the_three_ways_to_dump_a_real_jvm_agree(jdk):
    def stuck(text):
        return {s: n for s, n in collapsed(text, "-t", "--strict").items() if "deadlock" in s}

    with jvm.start(jdk, "Hang") as app:
        jstack = subprocess.check_output([jdk.tool("jstack"), "-l", str(app.pid)])
        jcmd = subprocess.check_output([jdk.tool("jcmd"), str(app.pid), "Thread.print"])
        app.send_signal(signal.SIGQUIT)
        log = "".join(iter(app.stdout.readline, "Heap\n")).encode()
    assert len(stuck(jstack)) >= 2
    assert stuck(jstack) == stuck(jcmd) == stuck(log)
    assert stuck(jstack + jcmd + log) == dict.fromkeys(stuck(jstack), 3)
    verdict = ask("report", jstack + jcmd).stdout.decode()
    assert "Deadlock" in verdict and verdict.count('"left" in Hang.take') == 1
