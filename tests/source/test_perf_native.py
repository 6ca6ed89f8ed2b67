"""The perf engine on native programs: unwinding, limits, loss, and the recording's format."""

import os
import re
import resource
import shutil
import signal
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from containers import Container, bind, tmpfs
from harness import assert_no_sanitizer_report, run
from live import (
    children_of,
    info,
    is_running,
    shares,
    spawn,
    stacks,
    tell,
    top,
    wait_for_cpu,
    wait_for_samples,
    wait_until,
)
from sampling import NOBODY, holds, is_whole, native, sample, share_of, with_frame
from split import assert_split

pytestmark = pytest.mark.usefixtures("perf_events")

FAST = "-i", "1999hz"


def assert_shapes_split(found, tolerance=3):
    assert_split(lambda name: share_of(found, lambda stack: holds(stack, "split", name)), tolerance)


def native_container(node, shapes, mode):
    mounts = [bind(shapes, "/shapes"), tmpfs("/tmp")]
    mounts += [bind(path, path) for path in ("/usr", "/lib", "/lib64") if Path(path).exists()]
    return Container(node, ["/shapes", mode], uid=1000, mounts=mounts).start()


def test_a_program_with_no_frame_pointers(shapes, tmp_path):
    trace = tmp_path / "split.nettrace"
    with native(shapes, "split") as app:
        sample(app.pid, trace, 5000, "-i", "5000hz")
    assert_shapes_split(stacks(trace))
    assert share_of(stacks(trace), lambda s: s[0] == "_start" and holds(s, "main", "split")) > 99.5
    assert info(trace)["interval_ns"] == 200_000
    if not info(trace)["lost_events"] and not info(trace)["caveats"]:
        assert top(trace)["total"] == pytest.approx(info(trace)["process_cpu_ns"], rel=0.15)


def test_the_vdso_signal_frames_and_realigned_stacks(shapes, tmp_path):
    trace = tmp_path / "odd.nettrace"
    with native(shapes, "odd") as app:
        sample(app.pid, trace, 2000, *FAST)
    for leaf, path in [
        ("tell_time", "main;odd;tell_time"),
        ("handler", "main;odd;signal_self;.*;.signal.;handler"),
        ("compare", "main;odd;realigned;.*;compare"),
    ]:
        pattern = re.compile(f"_start;.*;{path}")
        found = with_frame(trace, leaf)
        assert share_of(found, lambda s, pattern=pattern: pattern.match(";".join(s))) > 99
    assert any(method["module"] == "[vdso]" for method in top(trace)["methods"])
    assert share_of(stacks(trace), is_whole) > 99


def test_a_stripped_program_and_its_debug_file(shapes, tmp_path):
    stripped, debug = tmp_path / "my app", tmp_path / "symbols/any.debug"
    debug.parent.mkdir()
    subprocess.run(["objcopy", "--only-keep-debug", shapes, debug], check=True)
    subprocess.run(["strip", shapes, "-o", stripped], check=True)
    with native(stripped, "split") as app:
        said = sample(app.pid, tmp_path / "bare.nettrace", 300, *FAST)
        sample(app.pid, tmp_path / "named.nettrace", 300, *FAST, "--symbols", debug.parent)
    symbols = subprocess.check_output(["nm", shapes], text=True)
    address = int(re.search(r"(\w+) t seventy", symbols)[1], 16)
    assert top(tmp_path / "bare.nettrace")["methods"][0]["name"] == f"my app+{address:#x}"
    assert re.search(
        r"warning: .*% of the profile is in code with no name.*my app.*--symbols", said
    )
    assert top(tmp_path / "named.nettrace")["methods"][0]["name"] == "seventy"


def test_a_perf_map_inside_a_container(node, shapes):
    app, trace = native_container(node, shapes, "generated"), node.output / "a.nettrace"
    with spawn("profile", app.pid, *FAST, "-d", 0, "-o", trace) as recorder:
        wait_for_samples(trace, 100)
        for name in "first <b>&amp;", "second":
            tell(app.popen, name, "listed")
            wait_until(lambda name=name: shares(trace)[name], f"{name} is seen")
        recorder.send_signal(signal.SIGINT)
        assert "[anon] is code that was made at run time" in recorder.finish()
    assert all(holds(stack, "main", "generated", "second") for stack in with_frame(trace, "second"))
    assert share_of(stacks(trace), is_whole) > 99


def test_in_a_container_brief_threads_are_seen(node, shapes, kernel_events):
    app, trace = native_container(node, shapes, "churn"), node.output / "a.nettrace"
    membership = Path(f"/proc/{app.pid}/cgroup").read_text()
    if not re.search(f"(perf_event|^0:):.*{app.id}", membership, re.M):
        pytest.skip("runc gave the container no cgroup that perf events can follow")
    sample(app.pid, trace, 400, "-i", "199hz")
    found = shares(trace)
    assert 0.6 < found["brief"] / found["lasting"] < 1.6


def test_a_launched_commands_children_are_followed(shapes, tmp_path):
    trace = tmp_path / "script.nettrace"
    script = f"{shapes} split 300 & {shapes} odd 300; wait; exec {shapes} generated 300"
    done = run("profile", *FAST, "-o", trace, "--", "sh", "-c", script)
    found = stacks(trace)
    for name in "split", "odd", "generated":
        assert share_of(found, lambda s, name=name: holds(s, "main", name)) > 12
        assert len({stack[0] for stack in found if name in stack}) == 1
    assert len({stack[0] for stack in found if re.match(r"Process \d+ \(shapes\)", stack[0])}) == 3
    assert "exited with status 0" in done.stderr and info(trace)["command"] == "sh"


OUTLIVES_MAIN = """#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>
void late(void) { for (volatile int i = 0; i < 100000000; i++); }
static void *load(void *library) {
    while (!access("/proc/self/root", F_OK)) usleep(1000);
    ((void (*)(void))dlsym(dlopen(library, RTLD_NOW), "late"))();
    _exit(0);
}
int main(int argc, char **argv) {
    pthread_create(&(pthread_t){ 0 }, NULL, load, argv[1]);
    pthread_exit(NULL);
}"""


def test_a_commands_files_are_found_once_its_first_thread_has_gone(tmp_path):
    """As happens to every process while it exits."""
    source, program, library = (tmp_path / name for name in ("a.c", "a", "liblate.so"))
    source.write_text(OUTLIVES_MAIN)
    subprocess.run(["gcc", "-pthread", source, "-ldl", "-o", program], check=True)
    subprocess.run(["gcc", "-shared", "-fPIC", source, "-o", library], check=True)
    run("profile", *FAST, "-o", tmp_path / "a.nettrace", "--", program, library)
    assert shares(tmp_path / "a.nettrace")["late"] > 50


def test_a_thousand_threads_without_privilege_or_limits_to_spare(
    shapes, public_folder, unprivileged
):
    def confine():
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (65536, 65536))

    # The memory that may be locked is counted by user, and other tests run meanwhile.
    unprivileged = [word.replace(str(NOBODY), str(NOBODY - 1)) for word in unprivileged]
    trace = public_folder / "crowd.nettrace"
    with native(*unprivileged, shapes, "crowd") as app:
        command = [*unprivileged, public_folder / "sideflame", "profile", str(app.pid)]
        command += ["-i", "499hz", "-d", "0", "-o", trace]
        pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, preexec_fn=confine, **pipes) as recorder:
            try:
                wait_until(trace.exists, "the recording has begun")
                keepers = children_of(recorder.pid)
                app.stdin.write("go\n")
                wait_for_samples(trace, 500)
            finally:
                recorder.kill()
            assert_no_sanitizer_report(recorder.stderr.read())
    assert keepers
    wait_until(lambda: not any(map(is_running, keepers)), "the helpers have ended too")
    found = stacks(trace, "-t")
    assert share_of(found, lambda s: "(late worker)" in s[0] and "late_work" in s) > 95
    assert_shapes_split(found, tolerance=9)
    assert "user frames only" in info(trace)["caveats"][0]
    assert all(method["module"] != "[kernel]" for method in top(trace)["methods"])


def test_waits_need_privilege(shapes, public_folder, unprivileged):
    command = [*unprivileged, public_folder / "sideflame", "profile", "--engine", "perf"]
    command += ["-e", "wall", "-o", "-", "--", shapes, "split", "10"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 1 and "PERFMON" in done.stderr and not done.stdout


def test_copies_grow_to_what_the_stacks_need(shapes, tmp_path):
    """At this rate the first copies are shorter than the 42 KB of the stack."""
    trace = tmp_path / "deep.nettrace"
    with (
        native(shapes, "deep") as app,
        spawn("profile", app.pid, "-i", "2500hz", "-d", 0, "-o", trace) as recorder,
    ):
        wait_for_samples(trace, 100)
        assert share_of(stacks(trace), lambda stack: stack[0] == "[stack cut]") > 0
        if os.geteuid():
            pytest.skip("larger copies need more locked memory")
        wait_until(
            lambda: any(s.count("deep_by") == 201 for s in stacks(trace)), "stacks are whole"
        )
        wait_for_samples(trace, info(trace)["samples"] + 2500)
        recorder.send_signal(signal.SIGINT)
        recorder.finish()
    found = info(trace)
    taken_ns = (found["samples"] + found["lost_events"]) * found["interval_ns"]
    assert taken_ns == pytest.approx(found["process_cpu_ns"], rel=0.1), "the change left a gap"
    assert all(stack[0] == "_start" for stack in stacks(trace) if stack.count("deep_by") == 201)


def test_a_storm_of_switches(shapes, kernel_events, tmp_path):
    trace = tmp_path / "ping.nettrace"
    with (
        native(shapes, "ping") as app,
        spawn("profile", app.pid, "-e", "wall", "-d", 0, "-o", trace) as recorder,
    ):
        wait_for_samples(trace, 1)
        wait_until(lambda: info(trace)["caveats"], "fewer stacks are taken")
        recorder.send_signal(signal.SIGINT)
        assert "only some waits have their own stack" in recorder.finish()
    found = shares(trace, "-e", "wall")
    assert found["ping"] > 25 and found["echo"] > 25


def test_samples_are_lost_and_counted_while_we_are_stopped(shapes, trace_event, tmp_path):
    trace = tmp_path / "lost.nettrace"
    with (
        native(shapes, "split") as app,
        spawn("profile", app.pid, *FAST, "-d", 0, "-o", trace, "--strict") as recorder,
    ):
        wait_for_samples(trace, 100)
        recorder.send_signal(signal.SIGSTOP)
        wait_for_cpu(app.pid, 1)  # The rings overflow.
        recorder.send_signal(signal.SIGINT)  # so that nothing is recorded after the loss
        recorder.send_signal(signal.SIGCONT)
        assert "were lost" in recorder.finish(status=1)
    found = info(trace)
    assert trace_event([trace.read_bytes()])[0]["lost"] == found["lost_events"] > 500
    taken_ns = (found["samples"] + found["lost_events"]) * found["interval_ns"]
    assert taken_ns == pytest.approx(found["process_cpu_ns"], rel=0.2)


def test_trace_event_reads_the_same_stacks(shapes, trace_event, kernel_events, tmp_path):
    trace, live = tmp_path / "a.nettrace", tmp_path / "live.collapsed"
    script = f"{shapes} churn 200; sleep 0.1; {shapes} odd 200"
    run("profile", "-e", "wall", *FAST, "-o", trace, "-o", live, "--", "sh", "-c", script)
    moved = shutil.move(trace, tmp_path / "moved")
    again = run("convert", moved, "-e", "wall", "--format", "collapsed", "-o", "-").stdout
    assert again == live.read_text()

    (theirs,) = trace_event([moved.read_bytes()])
    assert (theirs["events"], theirs["lost"]) == (info(moved)["events"], info(moved)["lost_events"])
    assert len(theirs["samples"]) == info(moved)["samples"]
    ran = [each for each in theirs["samples"] if each["name"] == "cpu"]
    ours = Counter()
    for stack, count in stacks(moved, "-e", "cpu").items():
        ours[stack[1:]] += count
    assert Counter(tuple(name for _, name in each["frames"]) for each in ran) == ours
    assert any(["shapes", "odd"] in each["frames"] for each in ran)
    ticks = sum(each["value"] for each in theirs["samples"] if each["name"] == "cswitch")
    assert ticks == top(moved, "-e", "wall")["total"] - top(moved, "-e", "cpu")["total"]


def test_max_size_is_kept(shapes, tmp_path):
    trace = tmp_path / "full.nettrace"
    with native(shapes, "odd") as app:
        done = run("profile", app.pid, "-i", "5000hz", "--max-size", "100kB", "-d", 0, "-o", trace)
    assert "reached --max-size" in done.stderr
    assert 80_000 < trace.stat().st_size <= 100_000 and not info(trace)["truncated"]


@pytest.mark.parametrize("interval", ["6000hz", "2s"])
def test_a_rate_out_of_range_is_a_wrong_call(interval, tmp_path):
    done = run("profile", "-i", interval, "--", "true", check=False, cwd=tmp_path)
    assert done.returncode == 2 and "5000hz" in done.stderr and not list(tmp_path.iterdir())


def test_a_launched_command_keeps_its_descriptor_limit(shapes, tmp_path):
    def confine():
        resource.setrlimit(resource.RLIMIT_NOFILE, (100, 1000))

    command = "sh", "-c", f"ulimit -n; {shapes} split 100"
    done = run("profile", *FAST, "--", *command, cwd=tmp_path, preexec_fn=confine)
    assert done.stdout.startswith("100\n")


def test_frame_information_that_leads_in_a_circle(tmp_path):
    source, program = tmp_path / "circle.s", tmp_path / "circle"
    lines = [".globl main", ".type main, @function", "main: .cfi_startproc"]
    lines += ["lea 2f(%rip), %rbx", "mov $200000000, %ecx", ".cfi_def_cfa rsp, 0"]
    lines += [".cfi_register rip, rbx", "1: dec %ecx", "2: jnz 1b"]
    lines += ["xor %edi, %edi", "mov $60, %eax", "syscall"]
    source.write_text("\n".join([*lines, ".cfi_endproc", ".size main, .-main", ""]))
    subprocess.run(["gcc", "-z", "noexecstack", source, "-o", program], check=True)
    run("profile", *FAST, "-o", tmp_path / "a.nettrace", "--", program)
    assert max(stack.count("main") for stack in stacks(tmp_path / "a.nettrace")) == 1
    assert stacks(tmp_path / "a.nettrace").most_common(1)[0][0] == ("[broken stack]", "main")
