"""watch's server, scraped by the real pprof, and its push to a receiver that fails."""

import base64
import contextlib
import os
import shutil
import signal
import socket
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import jvm
from containers import STATIC
from harness import run, start
from live import wait_until
from receiver import HANG_UP, receive
from watching import (
    NOBODY_AT_ALL,
    QUICK,
    about,
    errand,
    errands,
    need_feature,
    pprof,
    watching,
    work_for_a_profile,
)

PROFILE = "/debug/pprof/profile"


@pytest.fixture(autouse=True)
def http_libraries(tmp_path, monkeypatch):
    need_feature("watch --push")
    need_feature("watch --listen")
    monkeypatch.setenv("PPROF_TMPDIR", str(tmp_path / "pprof"))


@pytest.fixture(scope="module")
def app(newest_runtime):
    with start(newest_runtime, "Errand") as process:
        yield process


def test_pprof_scrapes_the_next_seconds_of_all_processes(app, default_jdk, go, tmp_path):
    options = "-i", "199hz", "--period", "1h", "--dir", tmp_path
    with (
        jvm.start(default_jdk, "Errand") as java,
        watching(app.pid, java.pid, *options, listen="0") as watch,
        ThreadPoolExecutor() as pool,
    ):
        engine = watch.attached(app)
        watch.attached(java)
        errand(app, "First", 200)
        whole = pool.submit(errands, go, f"{watch.url}{PROFILE}?seconds=60")
        narrow = pool.submit(errands, go, f"{watch.url}{PROFILE}?seconds=60&select=runtime%3Djvm")
        wait_until(lambda: watch.metric("scrapes_in_progress") == 2, "both have asked")
        errand(app, "Second", 300)
        errand(java, "First", 400)

        # One that ends by itself, meanwhile, has nothing of what came before it.
        (tmp_path / "idle").write_bytes(watch.get(f"{PROFILE}?seconds=1")[1])
        assert not errands(go, tmp_path / "idle")
        assert "Duration: 1" in pprof(go, "-raw", tmp_path / "idle")
        assert watch.metric(f'processes{{engine="{engine}"}}') == 2
        assert watch.metric("samples_total") > 100
        watch.stop()

    during = {(app.pid, "Second"): 300, (java.pid, "First"): 400}
    assert whole.result() == about(during)
    assert narrow.result() == about({(java.pid, "First"): 400})
    # The scrapes have cut the period in parts, and it is whole again.
    files = list(tmp_path.glob("*.pb.gz"))
    assert len(files) == 2 and errands(go, *files) == about({**during, (app.pid, "First"): 200})


def test_routes_and_bad_requests(tmp_path):
    with watching(NOBODY_AT_ALL, listen="localhost:0") as watch:
        assert watch.url.startswith("http://127.0.0.1:")
        assert watch.get("/healthz") == (200, b"ok\n")
        assert watch.get("/debug/pprof/heap")[0] == 404
        assert watch.get("/metrics", method="POST")[0] == 405
        assert watch.get("/metrics", {"Host": "rebound.example"})[0] == 403
        assert watch.get("/metrics", {"Host": "[::1]:1"})[0] == 200
        for query in "seconds=0", "seconds=301", "seconds=x", "select=", "select=name%3Da":
            assert watch.get(f"{PROFILE}?{query}")[0] == 400

        address = "127.0.0.1", int(watch.url.rpartition(":")[2])
        for request in b"\xff" * 99999, b"GET /":
            with socket.create_connection(address) as client:
                client.send(request)
        # A client that has gone has no user any more, so these stay until they are let in.
        with contextlib.ExitStack() as clients:
            for _ in range(48):
                client = clients.enter_context(socket.create_connection(address))
                client.send(f"GET {PROFILE} HTTP/1.0\r\n\r\n".encode())
            wait_until(lambda: watch.metric("scrapes_in_progress") == 48, "all have asked")
        assert watch.get(PROFILE)[0] == 503
        assert watch.get("/healthz")[0] == 200

        done = run("watch", NOBODY_AT_ALL, "--listen", address[1], check=False)
        assert done.returncode == 1 and "Address already in use" in done.stderr


def test_prometheus_reads_the_metrics(tmp_path):
    parser = pytest.importorskip("prometheus_client.parser")
    with receive() as receiver:
        sinks = "--dir", tmp_path, "--push", receiver.url, "--spool", tmp_path / "spool"
        with watching(NOBODY_AT_ALL, *sinks, listen="0") as watch:
            text = watch.get("/metrics")[1].decode()
    types = {family.name: family.type for family in parser.text_string_to_metric_families(text)}
    assert types["sideflame_push_accepted"] == "counter" and types["sideflame_processes"] == "gauge"
    assert set(types.values()) == {"counter", "gauge"}


def test_a_token_guards_all_but_health(tmp_path):
    token = tmp_path / "token"
    token.write_text("sesame\r\n")
    with watching(NOBODY_AT_ALL, "--token-file", token, listen="0") as watch:

        def status(word, path="/metrics"):
            return watch.get(path, {"Authorization": f"Bearer {word}", "Host": "pod.example"})[0]

        assert [watch.get(path)[0] for path in ("/healthz", "/metrics", PROFILE)] == [200, 401, 401]
        assert [status(word) for word in ("", "sesam", "sesamesesame", "Sesame")] == [401] * 4
        assert status("sesame") == 200
        token.write_text("rotated")
        assert (status("sesame"), status("rotated")) == (401, 200)
        token.write_text("")
        assert status("") == 401


@pytest.mark.parametrize(
    ("args", "complaint"),
    [
        (["--listen", "0.0.0.0:0"], "it takes --token-file"),
        (["--listen", "[::]:0"], "it takes --token-file"),
        (["--listen", ":0"], "it takes --token-file"),
        (["--listen", "host:1"], "is no address"),
        (["--listen", "0", "--token-file", "/dev/null"], "must hold one line"),
        (["--push", "127.0.0.1"], "--push takes an address"),
        (["--push", "http://me:secret@127.0.0.1"], "put USER:PASSWORD in a file"),
        (["--push", "http://127.0.0.1", "--push-tenant", "a\r\nb: c"], "takes ASCII"),
        (["--push", "http://127.0.0.1", "--push-auth", "missing"], "cannot read missing"),
    ],
)
def test_wrong_calls(args, complaint, tmp_path):
    done = run("watch", NOBODY_AT_ALL, "--listen", "off", *args, check=False, cwd=tmp_path)
    assert done.returncode and complaint in done.stderr and "secret" not in done.stderr


def test_the_static_build_says_what_it_lacks(tmp_path):
    for args in ["--listen", "0"], ["--listen", "off", "--push", "http://127.0.0.1"]:
        command = [STATIC, "watch", NOBODY_AT_ALL, *args]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
        assert done.returncode == 1 and "the static build cannot load" in done.stderr


def test_nothing_is_lost_to_an_outage_or_a_restart(app, go, tmp_path):
    spool, folder, auth = tmp_path / "spool", tmp_path / "folder", tmp_path / "auth"
    auth.write_text("1234:pass:word\n")
    with receive() as receiver:
        options = app.pid, *QUICK, "--dir", folder, "--push", receiver.url + "/", "--spool", spool
        options += "--push-auth", auth, "--push-tenant", "shop", "--label", "env=prod"
        with watching(*options, listen="0") as watch:
            watch.attached(app)
            work_for_a_profile(app, watch)
            wait_until(lambda: receiver.accepted, "one is accepted")
            done = run("watch", *options, "--listen", "off", check=False)
            assert done.returncode == 1 and "another watch uses the spool" in done.stderr

            for receiver.status in 503, HANG_UP:
                failures = watch.metric("push_failures_total")
                work_for_a_profile(app, watch)
                wait_until(lambda n=failures: watch.metric("push_failures_total") > n, "it fails")
            assert watch.metric("spool_profiles") >= 2
            assert watch.metric("push_failures_total") < 12, "there is no pause between tries"
            receiver.status = 429
        assert "status 503" in watch.log and "for the next run" in watch.log

        auth.write_text("a.token\n")
        with watching(NOBODY_AT_ALL, *options[1:]) as watch:
            watch.expect("status 429")
            receiver.status = 200
            watch.expect("works again")
            wait_until(lambda: not os.listdir(spool), "the spool is empty")

    files = sorted(folder.iterdir())
    assert sorted(pushed.pprof for pushed in receiver.accepted) == sorted(
        file.read_bytes() for file in files
    )
    assert errands(go, *files)[app.pid, "First"]
    first, last = receiver.accepted[0], receiver.accepted[-1]
    labels = {
        "__name__": "process_cpu",
        "service_name": "Errand",
        "runtime": "coreclr",
        "env": "prod",
    }
    assert first.labels.items() >= labels.items() and first.headers["X-Scope-OrgID"] == "shop"
    assert first.headers["Authorization"] == f"Basic {base64.b64encode(b'1234:pass:word').decode()}"
    assert last.headers["Authorization"] == "Bearer a.token"


def test_the_spool_is_bounded_and_a_refused_profile_blocks_no_other(app, tmp_path):
    old = [tmp_path / f"20200101T00000{i}.000Z-a-1.push" for i in range(4)]
    with receive() as receiver:
        receiver.status = 503
        options = "--push", receiver.url, "--spool", tmp_path, "--spool-size", "20kB"
        for path in old:
            path.write_bytes(bytes(4990))
        with watching(app.pid, *QUICK, *options, listen="0") as watch:
            # They are no requests, so the receiver refuses them.
            wait_until(lambda: watch.metric("push_rejected_total") == 4, "all are refused")
            receiver.faults.clear()
            watch.attached(app)
            (sender,) = watch.children("sf-sender")
            wait_until(lambda: len(list(tmp_path.glob("*.refused.push"))) == 4, "they are kept")
            os.kill(sender, signal.SIGSTOP)
            old = sorted(tmp_path.glob("*.refused.push"))
            assert watch.metric("spool_bytes") > 19000
            work_for_a_profile(app, watch)
            assert watch.metric("spool_dropped_total") and watch.metric("spool_bytes") <= 20000
            assert (
                not old[0].exists()
                and old[-1].exists()
                and "the spool is full" in watch.expect(".*full")
            )

            for path in old:
                path.unlink(missing_ok=True)
            receiver.status = 200
            os.kill(sender, signal.SIGKILL)
            wait_until(lambda: errand(app, "First", 20) or receiver.accepted, "a new sender runs")
            watch.stop(status=1)
        assert "were lost, since the spool had no room" in watch.log


def test_a_profile_over_a_limit_waits_and_blocks_no_other(app, tmp_path):
    with receive() as receiver:
        options = app.pid, *QUICK, "--push", receiver.url, "--spool", tmp_path
        receiver.limited = {"big"}
        with watching(*options, "--label", "service=big", listen="0") as watch:
            watch.attached(app)
            work_for_a_profile(app, watch)
            watch.expect("status 429")
        waiting = len(os.listdir(tmp_path))
        with watching(*options) as watch:
            wait_until(lambda: errand(app, "First", 20) or receiver.accepted, "a later one passes")
            assert "works again" not in watch.log
            receiver.limited = set()
            watch.expect("works again")
    services = [pushed.labels["service_name"] for pushed in receiver.accepted]
    assert services[0] == "Errand" and services.count("big") == waiting > 0


def test_tls_trusts_only_the_given_authority(app, tmp_path):
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    for name in "right", "wrong":
        command = ["openssl", "req", "-x509", "-newkey", "ec", "-nodes", "-subj", f"/CN={name}"]
        command += ["-pkeyopt", "ec_paramgen_curve:P-256", "-addext", "subjectAltName=IP:127.0.0.1"]
        command += ["-keyout", f"{name}.key", "-out", f"{name}.pem"]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "right.pem", tmp_path / "right.key")
    state = {"XDG_STATE_HOME": str(tmp_path / "state"), "STATE_DIRECTORY": ""}

    with receive(tls) as receiver:
        push = "--push", receiver.url, "--push-ca"
        with watching(app.pid, *QUICK, *push, tmp_path / "wrong.pem", env=state) as watch:
            watch.attached(app)
            errand(app, "First", 100)
            watch.expect("cannot push.*certificate")
        assert not receiver.attempts and list(tmp_path.glob("state/sideflame/spool-*/*.push"))
        with watching(NOBODY_AT_ALL, *push, tmp_path / "right.pem", env=state):
            wait_until(lambda: receiver.accepted, "it is accepted")
    assert not {"Authorization", "X-Scope-OrgID"} & receiver.accepted[0].headers.keys()
