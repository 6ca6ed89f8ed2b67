"""watch --push-otlp, against a stand-in on loopback whose requests OpenTelemetry's classes read."""

import gzip
import os

import pytest

from harness import run, start
from live import wait_until
from receiver import receive
from watching import NOBODY_AT_ALL, QUICK, errand, errands, need_feature, watching

PREFIX = "OTEL_EXPORTER_OTLP_"


@pytest.fixture(autouse=True)
def http_libraries():
    need_feature("watch --push")


@pytest.fixture(scope="module")
def app(newest_runtime):
    with start(newest_runtime, "Errand") as process:
        yield process


def reply(text, rejected=None):
    """A Status; or with `rejected`, a response that tells of a partial success."""
    message = bytes([0x12, len(text)]) + text.encode()
    if rejected is None:
        return b"\x08\x03" + message
    return bytes([0x0A, len(message) + 2, 0x08, rejected]) + message


def test_an_outage_and_a_restart_lose_nothing(app, go, read_otlp, tmp_path):
    spool, folder = tmp_path / "spool", tmp_path / "folder"
    with receive() as receiver:
        options = *QUICK, "--push-otlp", receiver.url, "--spool", spool, "--dir", folder
        labels = "--label", "pod=shop-1", "--label", "container=web", "--label", "team=pay"
        receiver.status, receiver.reply, receiver.retry_after = 503, reply("no room"), 600
        with watching(app.pid, *options, *labels) as watch:
            watch.attached(app)
            errand(app, "First", 300)
            watch.expect("status 503: no room")
            wait_until(lambda: errand(app, "First", 20) or len(os.listdir(spool)) > 3, "more wait")
            assert len(receiver.exports) == 1, "Retry-After is ignored"
        receiver.status, receiver.reply, receiver.retry_after = 200, b"", 0
        with watching(NOBODY_AT_ALL, *options):
            wait_until(lambda: not os.listdir(spool), "the spool is empty")

    assert {export.path for export in receiver.exports} == {"/v1development/profiles"}
    accepted = [export.body for export in receiver.exports if export.status == 200]
    assert accepted[0] == receiver.exports[0].body, "a repeated profile has another id"
    exports = list(map(read_otlp, accepted))
    assert exports[0]["resource"] == {
        "service.name": "Errand",
        "k8s.pod.name": "shop-1",
        "k8s.container.name": "web",
        "team": "pay",
        "process.runtime.name": "coreclr",
        "process.pid": app.pid,
    }
    profiles = [profile for export in exports for profile in export["profiles"]]
    assert len({profile["id"] for profile in profiles}) == len(list(folder.glob("*.pb.gz")))
    nanoseconds = sum(
        sample["value"]
        for profile in profiles
        for sample in profile["samples"]
        if any("Errand.First" in frame["name"] for frame in sample["frames"])
    )
    in_folder = errands(go, *folder.glob("*.pb.gz"))[app.pid, "First"]
    assert in_folder and nanoseconds / 1e6 == pytest.approx(in_folder, rel=1e-6)


def test_the_usual_variables_and_a_rejection(app, read_otlp, tmp_path):
    (tmp_path / "20200101T000000.000Z-a-1.push").write_bytes(b"damaged")
    with receive() as receiver:
        env = {
            f"{PREFIX}ENDPOINT": f"{receiver.url}/unused",
            f"{PREFIX}PROFILES_ENDPOINT": f"{receiver.url}/own/path",
            f"{PREFIX}HEADERS": "api-key = a%20b%3D=, X-Team=pay",
            f"{PREFIX}COMPRESSION": "gzip",
        }
        receiver.reply = reply("over the quota", rejected=1)
        with watching(app.pid, *QUICK, "--push-otlp", "env", "--spool", tmp_path, env=env) as watch:
            watch.expect("a file in the spool is damaged")
            watch.attached(app)
            errand(app, "First", 100)
            watch.expect("rejected: over the quota.*not sent again")
            receiver.reply = reply("only a hint", rejected=0)
            wait_until(lambda: errand(app, "First", 20) or "works again" in watch.log, "one passes")
    first = receiver.exports[0]
    assert first.path == "/own/path" and first.headers["Content-Encoding"] == "gzip"
    assert first.headers["api-key"] == "a b==" and first.headers["X-Team"] == "pay"
    assert read_otlp(gzip.decompress(first.body))["resource"]["process.pid"] == app.pid
    assert len({export.body for export in receiver.exports}) == len(receiver.exports)
    assert os.listdir(tmp_path) == ["20200101T000000.000Z-a-1.refused.push"]


@pytest.mark.parametrize(
    ("name", "value", "complaint"),
    [
        ("ENDPOINT", "", "needs OTEL_EXPORTER_OTLP_ENDPOINT"),
        ("PROTOCOL", "grpc", "only http/protobuf"),
        ("HEADERS", "a=b,key=secret%0D%0AHost: x", "entry 2 of"),
        ("TIMEOUT", "10s", "milliseconds"),
        ("COMPRESSION", "zstd", "gzip or none"),
        ("CLIENT_KEY", "/missing.pem", "cannot read /missing.pem"),
    ],
)
def test_wrong_variables(name, value, complaint, tmp_path):
    with receive() as receiver:
        env = {**os.environ, f"{PREFIX}ENDPOINT": receiver.url, PREFIX + name: value}
        options = "--push-otlp", "env", "--spool", tmp_path, "--listen", "off", "-d", "1s"
        done = run("watch", NOBODY_AT_ALL, *options, env=env, check=False)
    assert done.returncode and complaint in done.stderr and "secret" not in done.stderr
