"""The agent engine on a command that sideflame launches."""

import signal
import subprocess

import pytest

from containers import NO_PERF_EVENTS, STATIC, bind
from guests import AGENT, FAST, only_x86
from harness import SIDEFLAME, run
from live import info, info_so_far, shares, stacks, wait_for_samples, wait_until
from published import aot

pytestmark = only_x86


def launch_without_perf(node, container):
    """Have sideflame launch the container's command, as an ordinary user. Returns the trace."""
    trace = node.output / "a.nettrace"
    container.mounts += [bind(STATIC, "/sideflame"), bind(node.output, "/out", "rw")]
    container.linux["seccomp"] = NO_PERF_EVENTS
    container.process["args"][:0] = ["/sideflame", "profile", "-o", f"/out/{trace.name}", "--"]
    return trace


def without_perf_or_privilege(node, container, samples=150):
    """Returns the trace and what sideflame said."""
    trace = launch_without_perf(node, container)
    with container.running() as process:
        assert process.stdout.readline() == "ready\n"
        wait_for_samples(trace, info_so_far(trace).get("samples", 0) + samples)
        process.send_signal(signal.SIGINT)
        said = process.communicate()[1]
    return trace, said


def test_auto_uses_it_for_dotnet_where_perf_is_refused(node, runtime):
    trace, said = without_perf_or_privilege(node, node.app(runtime, "split"))
    assert "Using the agent engine" in said and info(trace)["engine"] == "agent"
    hot = [stack for stack in stacks(trace) if stack[-1] == "Lab.Split.Seventy()"]
    assert hot and all("Lab.Split.Run()" in stack for stack in hot)


def test_auto_uses_it_for_a_jvm_where_perf_is_refused(node, jdk):
    app = node.java_app(jdk, "Stacks", "split", options=["-XX:+UseSerialGC", "-Xmx64m"])
    trace, said = without_perf_or_privilege(node, app)
    assert "Using the agent engine" in said and info(trace)["engine"] == "agent"
    assert any("Stacks.main(String[])" in stack for stack in stacks(trace))


def test_the_next_engine_attaches_if_it_cannot_be_loaded(node, newest_runtime):
    app = node.app(newest_runtime, "split", env=["DOTNET_EnableDiagnostics_Profiler=0"])
    trace, said = without_perf_or_privilege(node, app, 2000)  # each thread, every millisecond
    assert "Using the eventpipe engine, since agent is not possible" in said
    assert "Lab.Split.Seventy()" in shares(trace)


@pytest.mark.thorough
def test_auto_passes_over_it_for_nativeaot(node, newest_runtime):
    app = node.app(newest_runtime, "split")
    app.mounts.append(bind(node.reachable(aot(newest_runtime.version).parent), "/aot"))
    app.process["args"] = [f"/aot/{aot(newest_runtime.version).name}", "split"]
    launch_without_perf(node, app)
    assert "Using the eventpipe engine, since perf is not possible" in app.run().stderr


@pytest.mark.parametrize("language", ["C#", "Java"])
def test_a_scripts_runtime_is_sampled_to_its_end(language, newest_runtime, default_jdk, tmp_path):
    trace = tmp_path / "a.nettrace"
    dotnet = newest_runtime.dotnet, newest_runtime.app("Errand")
    program = dotnet if language == "C#" else default_jdk.command("Errand")
    script = "sh", "-c", '"$@"; exit 3', "sh", *program
    command = SIDEFLAME, "profile", *AGENT, *FAST, "-o", trace, "--", *script
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as recorder:
        wait_until(lambda: trace.exists() and trace.stat().st_size, "it records")
        said = recorder.communicate("First 750\nSecond 250\n", timeout=60)[1]
    assert "The command exited with status 3" in said
    found = stacks(trace)
    first, second, last = (
        sum(weight for stack, weight in found.items() if frame in stack)
        for frame in ("Errand.First(int)", "Errand.Second(int)", "[broken stack]")
    )
    assert second > last  # A JVM's code cannot be read once it has ended.
    assert first / (first + second + last) == pytest.approx(0.75, abs=0.05)


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        (["sh", "-c", "exit 4"], "a .NET runtime or a JVM could be recorded, with status 4"),
        (["sleep", "60"], "timed out while waiting for sleep"),
    ],
)
def test_a_command_with_no_runtime(command, complaint, tmp_path):
    done = run("profile", *AGENT, "--timeout", 1, "--", *command, check=False, cwd=tmp_path)
    assert done.returncode == 1 and complaint in done.stderr
    assert not list(tmp_path.iterdir())
