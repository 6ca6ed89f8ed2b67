"""A scrape holds its own seconds, however it falls among the periods and whichever the engine."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import jvm
from harness import start
from watching import errand, errands, need_feature, watching

SECONDS = 3


def scrape(watch, app, method, path):
    """Keep the app in `method` during a scrape. Returns the milliseconds that it burned."""
    burned = 0
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(watch.get, f"/debug/pprof/profile?seconds={SECONDS}")
        while not answer.done():
            errand(app, method, 100)
            burned += 100
    path.write_bytes(answer.result()[1])
    return burned


@pytest.mark.thorough
@pytest.mark.parametrize("engine", ["jfr", "eventpipe"])
@pytest.mark.parametrize("period", ["1h", "2s"])
def test_a_fallback_engine_gives_each_scrape_its_own_seconds(
    engine, period, newest_runtime, default_jdk, go, tmp_path
):
    need_feature("watch --listen")
    options = "--engine", engine, "--period", period, "-i", "99hz", "--dir", tmp_path / "folder"
    with (
        (
            jvm.start(default_jdk, "Errand") if engine == "jfr" else start(newest_runtime, "Errand")
        ) as app,
        watching(app.pid, *options, listen="0") as watch,
    ):
        watch.attached(app)
        errand(app, "Second", 200)
        burned = {name: scrape(watch, app, name, tmp_path / name) for name in ("First", "Second")}

    stored = errands(go, *(tmp_path / "folder").iterdir())
    for name, milliseconds in burned.items():
        found = errands(go, tmp_path / name)
        assert list(found) == [(app.pid, name)]
        # Flight Recorder also samples a thread that waits for a processor.
        assert milliseconds / 3 < found[app.pid, name] < 1300 * SECONDS
        assert stored[app.pid, name] >= 0.99 * found[app.pid, name]
