"""In a trace that the runtime wrote by itself, which has no CPU times, idle threads get none."""

import pytest

from harness import start
from live import top, wait_for_cpu


def test_idle_threads_get_no_cpu_time(runtime, tmp_path):
    if runtime.major == 5:
        pytest.skip(".NET 5 takes no samples in a session that its environment starts")
    trace = tmp_path / "a.nettrace"
    env = {
        "COMPlus_EnableEventPipe": "1",
        "COMPlus_EventPipeConfig": "Microsoft-DotNETCore-SampleProfiler:0:5",
        "COMPlus_EventPipeOutputPath": str(tmp_path if runtime.major < 5 else trace),
    }
    with start(runtime, "Dormant", env=env) as app:
        wait_for_cpu(app.pid, 1)
        app.communicate("end\n")
    (trace,) = tmp_path.glob("*.nettrace")

    def seconds(event, *names):
        methods = top(trace, "-e", event, "--inclusive")["methods"]
        return sum(m["inclusive"] for m in methods if any(n in m["name"] for n in names)) / 1e9

    idle = "Watcher.Run", "LowLevelLifoSemaphore.Block"
    assert seconds("wall", *idle) > 0.5
    assert seconds("cpu", *idle) < seconds("cpu", "Dormant.Work") / 10
