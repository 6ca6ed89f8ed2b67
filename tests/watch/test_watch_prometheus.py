"""A real Prometheus scrapes watch's /metrics."""

import re
import subprocess
from pathlib import Path

import pytest

import harness
from cluster import fetch_or_skip
from live import wait_until
from prometheus import prometheus
from watching import QUICK, need_feature, watching


@pytest.mark.thorough
def test_prometheus_stores_every_metric(newest_runtime, tmp_path):
    need_feature("watch --listen")
    token = tmp_path / "token"
    token.write_text("sesame\n")
    options = *QUICK, "--dir", tmp_path / "profiles", "--token-file", token
    with (
        harness.start(newest_runtime, "Lab", "split") as app,
        watching(app.pid, *options, listen="0") as watch,
    ):
        engine = watch.attached(app)
        job = {
            "scrape_interval": "1s",
            "authorization": {"credentials_file": str(token)},
            "static_configs": [{"targets": [watch.url.removeprefix("http://")]}],
        }
        with prometheus(tmp_path, job) as ask:

            def query(expression):
                return ask("query", query=expression)["result"]

            wait_until(lambda: query("rate(sideflame_samples_total[1m]) > 0"), "samples add up")
            (sampled,) = query("sideflame_processes == 1")
            (busy,) = wait_until(lambda: query("sideflame_target_cpu_percent > 0"), "it has a rate")
            stored = {found["metric"]["__name__"] for found in query('{__name__=~"sideflame_.*"}')}
        text = watch.get("/metrics", {"Authorization": "Bearer sesame"})[1]
    assert sampled["metric"]["engine"] == engine
    assert (busy["metric"]["service"], busy["metric"]["pid"]) == ("Lab", str(app.pid))
    # A target's metrics appear as they become known.
    own = {name for name in stored if not name.startswith("sideflame_target_")}
    assert own == set(re.findall(r"^sideflame_(?!target_)\w+", text.decode(), re.M))
    promtool = Path(fetch_or_skip("prometheus")).with_name("promtool")
    subprocess.run([promtool, "check", "metrics"], input=text, check=True)
