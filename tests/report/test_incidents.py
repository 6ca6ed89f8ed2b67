"""`report TARGET` names a planted incident first, with its line, and leaves healthy apps alone."""

import contextlib
import json
from pathlib import Path

import pytest

import harness
import incidents
import services
import store
from incidents import CASES, KINDS
from services import backends  # noqa: F401
from web_load import web_load

RUNS = 10
QUICK = {
    ("dotnet", "deadlock"): "1.5s",
    ("dotnet", "throttled"): "2s",
    ("dotnet", "files"): "3.2s",
    ("jvm", "io"): "1.5s",
    ("jvm", "oom"): "30s",  # It ends with the process.
}
SLOW_ROUTES = {
    "/quote?ms=400": ("slow_dependency", "pricing.quote"),
    "/report?ms=400": ("slow_dependency", "reports.monthly"),
    "/ledger?ms=100": ("pool_exhausted", "ledger.balance"),
}
HEALTHY_ROUTES = ["/orders/7?ms=20", "/light?rounds=100000", "/quote?ms=5", "/report?ms=5"]


def verdict(*args):
    return json.loads(harness.run("report", *args, "--json").stdout)


@pytest.fixture
def plant(request, node):
    def planted(platform, mode):
        runtime = request.getfixturevalue("default_jdk" if platform == "jvm" else "newest_runtime")
        return incidents.plant(node, platform, runtime, mode)

    return planted


def assert_named_first(found, platform, mode):
    assert found["problems"], found["not_checked"]
    first = found["problems"][0]
    assert first["kind"] == KINDS[mode], found["problems"]
    assert first["line"] == incidents.marked_line(platform, mode), first
    assert mode == "crash" or first["next"].startswith("sideflame ")


@pytest.mark.parametrize(("platform", "mode"), QUICK)
def test_a_short_look_is_enough(plant, platform, mode, tmp_path):
    trace = tmp_path / "incident.nettrace"
    live = verdict(plant(platform, mode).pid, "-d", QUICK[platform, mode], "-o", trace)
    assert_named_first(live, platform, mode)
    texts = [[problem["text"] for problem in v["problems"]] for v in (live, verdict(trace))]
    assert texts[0] == texts[1]


@pytest.mark.thorough
@pytest.mark.parametrize(("platform", "mode"), CASES)
def test_an_incident_is_named_first(plant, platform, mode):
    assert_named_first(verdict(plant(platform, mode).pid), platform, mode)


# A sidecar ends with the first process of the namespace that it shares.
@pytest.mark.thorough
@pytest.mark.parametrize(("platform", "mode"), [c for c in CASES if c[1] not in ("oom", "crash")])
def test_and_from_a_sidecar(plant, node, platform, mode):
    assert_named_first(incidents.from_sidecar(node, plant(platform, mode)), platform, mode)


def test_a_throttled_jvm_is_spared_flight_recorder(plant):
    app = plant("jvm", "throttled")
    done = harness.run("report", app.pid, "-d", "2s", "--json")
    found = json.loads(done.stdout)
    assert found["problems"][0]["kind"] == "cpu_throttled"
    assert "exception_loop" in found["not_checked"] and "is left out" in done.stderr
    threads = "".join(p.read_text() for p in Path(f"/proc/{app.pid}/task").glob("*/comm"))
    assert "VM Thread" in threads and "JFR" not in threads


@pytest.mark.parametrize(
    ("incident", "duration", "kind"),
    [
        ("hang", "1s", "deadlock"),
        pytest.param("leak", "10s", "heap_growing", marks=pytest.mark.thorough),
        pytest.param("slow", "10s", "slow_dependency", marks=pytest.mark.thorough),
    ],
)
def test_the_sample_shop(newest_runtime, incident, duration, kind):
    dll = newest_runtime.app("Shop", "-debug:portable")
    with harness.start(newest_runtime, dll, incident) as shop:
        assert verdict(shop.pid, "-d", duration)["problems"][0]["kind"] == kind


def serve(request, name):
    node, behind = request.getfixturevalue("node"), request.getfixturevalue("backends")
    if name == "tomcat":
        return services.tomcat(behind, request.getfixturevalue("default_jdk"), node)
    return services.aspnet(behind, node)


@pytest.mark.thorough
@pytest.mark.parametrize("path", SLOW_ROUTES)
@pytest.mark.parametrize("server", ["aspnet", "tomcat"])
def test_what_a_web_app_waits_for(request, server, path):
    with serve(request, server) as shop, store.load(shop.url, [path], clients=8):
        problems = verdict(shop.pid)["problems"]
    kind, method = SLOW_ROUTES[path]
    assert problems[0]["kind"] == kind, problems
    assert method in (problems[0]["method"] or "").lower(), problems


@contextlib.contextmanager
def healthy(request, name, is_busy):
    """Yield the pid of an app that has got over its start."""
    node = request.getfixturevalue("node")
    if name == "calm":
        runtime = request.getfixturevalue("newest_runtime")
        yield node.app(runtime, "busy" if is_busy else "idle", name="Calm").start().pid
    elif name == "desk":
        jdk = request.getfixturevalue("default_jdk")
        yield node.java_app(jdk, "Desk", 20 if is_busy else 600_000).start().pid
    elif name == "web":
        app = node.app(harness.Runtime.with_aspnet(), "", name="Web")
        del app.namespaces["network"]
        app.start()
        with web_load(app.popen, 0.2) if is_busy else contextlib.nullcontext():
            yield app.pid
    else:
        with serve(request, name) as shop:
            store.send(shop.url, HEALTHY_ROUTES * 20, clients=4)
            with store.load(shop.url, HEALTHY_ROUTES, 4) if is_busy else contextlib.nullcontext():
                yield shop.pid


def test_a_healthy_process_gets_the_all_clear(request):
    with healthy(request, "calm", is_busy=True) as pid:
        text = harness.run("report", pid, "-d", "3.2s").stdout
    assert text.startswith("Verdict      no problem found\n"), text
    checked = text.partition("Checked")[2].partition("Not checked")[0]
    assert "deadlocks" in checked and "socket leaks" in checked


@pytest.mark.thorough
@pytest.mark.parametrize("is_busy", [False, True], ids=["idle", "busy"])
@pytest.mark.parametrize("name", ["web", "aspnet", "tomcat", "desk", "calm"])
def test_a_healthy_app_raises_no_problem(request, name, is_busy):
    with healthy(request, name, is_busy) as pid:
        assert [verdict(pid)["problems"] for _ in range(RUNS)] == [[]] * RUNS
