"""Routes and calls of real servers, beside what the load generator saw."""

import contextlib
import http.client
import json
import math
import os
import signal
import socket
import struct
import threading
from collections import defaultdict

import pytest

import services
import store
from conftest import fetch_or_skip
from dotnet_apps import Runtime
from harness import run, start
from live import EVENTPIPE, event_counts, spawn, tell, top
from nettrace_builder import Trace, utf16

FIRST_SCREEN = 24
SECRETS = ["hush", "4111111111111111"]
ENGINES = pytest.mark.parametrize("engine", [(), EVENTPIPE], ids=["auto", "eventpipe"])
MONTHLY = "SELECT pg_sleep(@seconds), ?, @card"
BALANCE = "SELECT pg_sleep(@p0), @p1, ?"
MS = 10**6


@pytest.fixture(scope="module")
def shop(backends):
    with services.aspnet(backends) as started:
        store.send(started.url, ["/both?ms=0", "/ledger?ms=0", "/quote?ms=0", "/fail"])
        yield started


@contextlib.contextmanager
def collecting(pid, trace, *options):
    with spawn("collect", "-p", pid, "--profile", "requests", "-o", trace, *options) as recorder:
        assert any(line.startswith("Recording to") for line in recorder.stderr)
        yield
        recorder.send_signal(signal.SIGINT)
        recorder.finish()


def settle(url):
    """A request ends in the server a moment after its answer has gone."""
    store.send(url, ["/settle"] * 20)


def report(trace, *options):
    return json.loads(run("report", trace, "requests", "--json", "--number", 99, *options).stdout)


def by(key, rows):
    return {row[key]: row for row in rows}


def percentile(values, percent):
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]


@contextlib.contextmanager
def prompt():
    """So that the load generator measures the server, and not its own waits for a processor."""
    thread = threading.get_native_id()
    before = os.getpriority(os.PRIO_PROCESS, thread)
    with contextlib.suppress(PermissionError):
        os.setpriority(os.PRIO_PROCESS, thread, -15)
    try:
        yield
    finally:
        os.setpriority(os.PRIO_PROCESS, thread, before)


def test_counts_and_percentiles_are_the_load_generators(backends, node, tmp_path):
    trace = tmp_path / "shop.nettrace"
    slow = {f"/orders/{i}?ms={2000 + 50 * i}": "GET /orders/{id}" for i in range(20)}
    slow |= {f"/quote?ms={2000 + 100 * i}": "GET /quote" for i in range(10)}
    # Over 4,096 requests, since activity ids are encoded in another way at each size.
    quick = {"/fail": "GET /fail", "/nothing": "GET [no route]", "/Light/?rounds=1": "GET /light"}
    with services.aspnet(backends, node) as shop:
        store.send(shop.url, ["/orders/1?ms=1", "/quote?ms=1", *quick])
        with collecting(shop.pid, trace):
            answers = store.send(shop.url, [*quick] * 1400, clients=3)
            with prompt():
                answers += store.send(shop.url, [*slow], clients=len(slow))
            store.send(shop.url, ["/files/a/b"] * 20)

    seen = defaultdict(list)
    for answer in answers:
        seen[(slow | quick)[answer.path]].append(answer)
    found = report(trace)
    routes = by("route", found["routes"])
    assert set(routes) == {*seen, "GET /files/{user}/{path}"}
    for route, answers in seen.items():
        assert routes[route]["count"] == len(answers)
        assert routes[route]["errors"] == sum(answer.status >= 500 for answer in answers)
    for route in set(slow.values()):
        for percent in 50, 99:
            theirs = percentile([answer.nanoseconds for answer in seen[route]], percent)
            assert routes[route][f"p{percent}_ns"] == pytest.approx(theirs, rel=0.05)

    call = by("kind", found["calls"])["http"]
    assert (call["target"], call["count"]) == (backends.downstream.removeprefix("http://"), 10)
    assert call["route"] == "GET /quote"
    for request in found["slowest"][:20]:
        where = "calls_ns" if request["route"] == "GET /quote" else "awaiting_ns"
        assert request[where] > 0.9 * request["duration_ns"]


def first_screen(shop, path, clients):
    store.send(shop.url, [path.partition("=")[0] + "=0"] * clients, clients)
    with store.load(shop.url, [path], clients):
        text = run("report", "-p", shop.pid, "-d", "1500ms", "requests").stdout
    return text.splitlines()[:FIRST_SCREEN]


def row_under(title, lines):
    """The first row of a table, and its head."""
    at = next(i for i, line in enumerate(lines) if line.startswith(title))
    return lines[at + 2], lines[at + 1]


def assert_names(lines, title, *words, pool_wait=False):
    row, head = row_under(title, lines)
    assert all(word in row for word in words), "\n".join(lines)
    if pool_wait:
        assert row[head.index("Pool wait") + len("Pool wait") - 1] == "s", "\n".join(lines)


def test_each_fault_of_aspnet_is_on_the_first_screen(backends, node):
    host = backends.downstream.removeprefix("http://")
    calls = "Outgoing calls"
    with services.aspnet(backends, node) as shop:
        assert_names(first_screen(shop, "/quote?ms=200", 4), calls, host, "Pricing.Quote:")
        screen = first_screen(shop, "/stock?ms=100", 8)
        assert_names(screen, calls, host, "Stock.Check:", pool_wait=True)
        assert_names(first_screen(shop, "/report?ms=200", 4), calls, MONTHLY, "Reports.Monthly")
        screen = first_screen(shop, "/ledger?ms=100", 8)
        assert_names(screen, calls, " pool ", "Ledger.Balance", pool_wait=True)
        assert_names(first_screen(shop, "/legacy?ms=200", 4), "Threads that", "Legacy.Fetch")


def test_a_library_that_is_first_used_while_recording_has_its_callers(backends, node, tmp_path):
    trace = tmp_path / "shop.nettrace"
    with services.aspnet(backends, node) as shop, collecting(shop.pid, trace):
        store.send(shop.url, ["/ledger?ms=0"] * 2)
        settle(shop.url)
    assert by("kind", report(trace)["calls"])["pool"]["method"] == "Store.Ledger.Balance(int)"


def test_each_fault_of_tomcat_is_on_the_first_screen(backends, node, jdk):
    port = backends.downstream.rpartition(":")[2]
    paths = ["/quote?ms=200", "/report?ms=300", "/legacy?ms=200", *["/ledger?ms=200"] * 3]
    with services.tomcat(backends, jdk, node) as shop:
        store.send(shop.url, [path.partition("=")[0] + "=1" for path in paths])
        with store.load(shop.url, paths, clients=16), store.load(shop.url, paths[:3], clients=3):
            text = run("report", "-p", shop.pid, "-d", "3s", "requests").stdout
    lines = text.splitlines()[:FIRST_SCREEN]
    assert any(line.startswith("Routes") and "not recorded" in line for line in lines), text
    assert_names(lines, "Outgoing calls", "HikariCP", "Ledger.balance:", pool_wait=True)
    assert any(" http " in line and "Pricing.quote:" in line and port in line for line in lines)
    assert any(" database " in line and f":{backends.postgres}" in line for line in lines), text
    assert_names(lines, "Threads that", "Legacy.fetch")


def test_a_flight_recording_has_each_call_once(backends, jdk, tmp_path):
    trace = tmp_path / "shop.jfr"
    with services.tomcat(backends, jdk) as shop:
        store.send(shop.url, ["/quote?ms=1", "/report?ms=1", "/audit"])
        with collecting(shop.pid, trace):
            paths = ["/quote?ms=800"] * 4 + ["/report?ms=600"] * 3 + ["/audit"]
            answers = store.send(shop.url, paths, clients=len(paths))

    found = report(trace)
    assert (found["routes"], found["routes_recorded"]) == ([], False)
    calls = {
        (call["kind"], (call["method"] or "").partition("(")[0]): call for call in found["calls"]
    }
    quoted_ns = sum(answer.nanoseconds for answer in answers if "quote" in answer.path)
    assert quoted_ns / 2 < calls["http", "Pricing.quote"]["total_ns"] <= quoted_ns
    assert calls["http", "Pricing.quote"]["errors"] is None
    assert calls["database", "Reports.monthly"]["longest_ns"] > 300 * MS
    assert calls["file", "Audit.save"]["target"].endswith("/audit.log")
    assert_has_no_secret(trace.read_bytes())
    assert (
        "not recorded"
        in run(
            "convert", trace, "--route", "/quote", "-o", "-", "--format", "collapsed", check=False
        ).stderr
    )


def assert_has_no_secret(data):
    for secret in SECRETS:
        assert secret.encode() not in data and secret.encode("utf-16-le") not in data


@ENGINES
@pytest.mark.sanitized
def test_calls_are_told_apart_and_no_secret_is_kept(shop, engine, tmp_path, trace_event):
    trace = tmp_path / "shop.nettrace"
    paths = ["/both?ms=1000", "/ledger?ms=50", "/quote?ms=50&token=hushtoken", "/fail"]
    paths += ["/files/hushuser/hush/a%5D,%5Bb,%20hush", "/files/hushuser/hushfile", "/hush1"]
    with collecting(shop.pid, trace, *engine):
        store.send(shop.url, paths * 2, clients=2 * len(paths))
        settle(shop.url)

    calls = by("target", report(trace)["calls"])
    # Two commands of one request overlap, and the second to begin ends first.
    assert calls[MONTHLY]["count"] == calls["SELECT now()"]["count"] == 2
    assert calls[MONTHLY]["p50_ns"] >= 1000 * MS > calls["SELECT now()"]["p50_ns"]
    # Entity Framework and Npgsql both tell of this one.
    assert (calls[BALANCE]["count"], calls[BALANCE]["route"]) == (2, "GET /ledger")

    assert_has_no_secret(trace.read_bytes())
    assert_has_no_secret(run("events", trace, "--json", text=False).stdout)
    assert_has_no_secret(run("report", trace, "requests", "--number", 99, text=False).stdout)
    (theirs,) = trace_event([trace.read_bytes()])
    assert theirs["events"] >= sum(
        n for (who, _), n in event_counts(trace).items() if who == "Sideflame"
    )


def test_a_wrong_method_does_not_turn_a_secret_into_a_route(shop, tmp_path):
    trace = tmp_path / "shop.nettrace"
    server = http.client.HTTPConnection(shop.url.removeprefix("http://"))
    with collecting(shop.pid, trace), contextlib.closing(server):
        for method in "POST", "OPTIONS":
            server.request(method, "/orders/hush1")
            answer = server.getresponse()
            assert (answer.status, answer.read()) == (405, b"")
        store.send(shop.url, ["/fail"])
        settle(shop.url)

    routes = by("route", report(trace)["routes"])
    assert set(routes) >= {"POST [no route]", "OPTIONS /orders/...", "GET /fail"}
    assert_has_no_secret(trace.read_bytes())


@ENGINES
def test_cpu_goes_to_the_route_that_used_it(shop, engine, tmp_path):
    trace = tmp_path / "shop.nettrace"
    with collecting(shop.pid, trace, *engine):
        store.send(shop.url, ["/light?rounds=12000000", "/heavy?rounds=12000000"] * 20, clients=2)
        settle(shop.url)

    def hashing(*options):
        return by("name", top(trace, *options)["methods"])["Store.Work.Hash(int)"]["exclusive"]

    routes = by("route", report(trace)["routes"])
    light, heavy = routes["GET /light"]["cpu_ns"], routes["GET /heavy"]["cpu_ns"]
    assert 100 * heavy / (light + heavy) == pytest.approx(75, abs=8)
    light, heavy = hashing("--route", "/light"), hashing("--route", "GET /h*")
    assert 100 * heavy / (light + heavy) == pytest.approx(75, abs=8)
    assert light + heavy == pytest.approx(hashing(), rel=0.02)
    assert [r["route"] for r in report(trace, "--route", "/heavy")["routes"]] == ["GET /heavy"]


def test_calls_that_connect_fail_or_never_end(backends, tmp_path):
    trace = tmp_path / "shop.nettrace"
    named = services.Backends(backends.downstream.replace("127.0.0.1", "localhost"), 0)
    with services.aspnet(named) as shop, socket.socket() as client, collecting(shop.pid, trace):
        # The downstream service hangs up on this one.
        store.send(shop.url, ["/quote?ms=-1"])
        client.connect(("127.0.0.1", int(shop.url.rpartition(":")[2])))
        client.sendall(b"GET /quote?ms=600000 HTTP/1.1\r\nHost: store\r\n\r\n")
        store.send(shop.url, ["/orders/1?ms=1000"])

    found = report(trace)
    (call,) = found["calls"]
    for row in by("route", found["routes"])["GET /quote"], call:
        assert (row["count"], row["errors"], row["unfinished"]) == (1, 1, 1)
    assert call["target"].startswith("localhost:") and call["dns_ns"] and call["connect_ns"]
    statuses = {r["status"] for r in found["slowest"] if r["route"] == "GET /quote"}
    assert statuses == {"exception", "unfinished"}


@pytest.mark.thorough
@pytest.mark.parametrize("version", ["6.0", "8.0", "9.0"])
def test_older_versions_of_aspnet(backends, version, tmp_path):
    trace = tmp_path / "shop.nettrace"
    runtime = Runtime(version, fetch_or_skip("aspnet", version))
    paths = ["/stock?ms=200"] * 6 + ["/fail", "/legacy?ms=300", "/heavy?rounds=30000000"]
    with services.aspnet(backends, runtime=runtime) as shop, collecting(shop.pid, trace):
        store.send(shop.url, ["/orders/7?ms=0"] * 300)
        store.send(shop.url, paths, clients=len(paths))
        settle(shop.url)

    found = report(trace)
    routes, call = by("route", found["routes"]), by("kind", found["calls"])["http"]
    assert (routes["GET /orders/{id}"]["count"], routes["GET /fail"]["errors"]) == (300, 1)
    assert routes["GET /heavy"]["cpu_ns"] > routes["GET /stock"]["cpu_ns"] / 4 >= 0
    assert (call["count"], call["route"]) == (6, "GET /stock") and "Stock.Check" in call["method"]
    assert call["pool_wait_ns"] > 200 * MS
    assert "Legacy.Fetch" in found["blocked"][0]["method"]


@pytest.mark.thorough
def test_sqlclient_names_its_server_and_its_statement(newest_runtime, tmp_path):
    """There is no SQL Server here, so both fail; SqlClient tells of them all the same."""
    folder, trace = fetch_or_skip("sqlclient"), tmp_path / "sql.nettrace"
    library = "Microsoft.Data.SqlClient.dll"
    built = newest_runtime.app("SqlServer", f"-r:{folder / library}", "-nowarn:1701")
    for path in (
        *built.parent.iterdir(),
        *folder.glob("*.dll"),
        *folder.glob("runtimes/unix/lib/*/*"),
    ):
        (tmp_path / path.name).write_bytes(path.read_bytes())
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        server = f"tcp:127.0.0.1,{closed.getsockname()[1]}"
        with (
            start(newest_runtime, tmp_path / built.name, server) as app,
            collecting(app.pid, trace),
        ):
            tell(app, "go", "done")

    calls = by("target", report(trace)["calls"])
    for target in server, "SELECT Name FROM Users WHERE Token = ?":
        assert (calls[target]["count"], calls[target]["errors"]) == (1, 1)
        assert "Users.Find" in calls[target]["method"]
    assert_has_no_secret(trace.read_bytes())


def write_requests(path, *requests):
    """Each has a route, and its start and duration in milliseconds."""
    trace = Trace()
    trace.own_event(1, utf16("routes") + utf16("1"))
    for number, (route, start_ms, ms) in enumerate(requests):
        numbers = struct.pack("<8Q", number, start_ms * MS, ms * MS, 200, 0, 0, 0, 0)
        trace.own_event(19, numbers + utf16(route) + utf16(""))
    trace.sample(5000, ["Shop.Program::Main"])
    path.write_bytes(trace.finish())
    return path


def test_recordings_merge_and_times_filter(tmp_path):
    one = write_requests(tmp_path / "1.nettrace", ("GET /a", 0, 10), ("GET /b", 2000, 500))
    other = write_requests(tmp_path / "2.nettrace", ("GET /a", 0, 30), ("GET /a", 3000, 20))
    merged = json.loads(run("report", one, other, "requests", "--json").stdout)
    a = by("route", merged["routes"])["GET /a"]
    assert (a["count"], a["p50_ns"], a["p99_ns"], a["cpu_ns"]) == (3, 20 * MS, 30 * MS, None)
    assert [request["duration_ns"] // MS for request in merged["slowest"]] == [500, 30, 20, 10]
    assert [row["route"] for row in report(one, "--from", "1s")["routes"]] == ["GET /b"]


def test_a_route_is_only_text_and_their_number_is_bounded(tmp_path):
    routes = [(f"GET /\x1b[2J{number}", 0, 1) for number in range(10050)]
    trace = write_requests(tmp_path / "many.nettrace", *routes)
    assert "\x1b" not in run("report", trace, "requests").stdout
    assert by("route", report(trace)["routes"])["[others]"]["count"] == 50


def test_without_requests_it_says_how_to_record_them(tmp_path):
    trace = Trace()
    trace.sample(1, ["Shop.Program::Main"])
    (path := tmp_path / "plain.nettrace").write_bytes(trace.finish())
    for options in ["requests"], ["topN", "--route", "/a"]:
        done = run("report", path, *options, check=False)
        assert done.returncode == 1 and "collect --profile requests" in done.stderr
