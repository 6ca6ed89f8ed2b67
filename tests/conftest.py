"""Fixtures for the real runtimes and the independent readers. Each skips with its reason."""

import json
import os
import shutil
import signal
import subprocess
import sys
import zlib
from pathlib import Path

import pytest

import musl
from dotnet_apps import ROOT, Runtime, UnavailableError, fetch

pytest_plugins = [
    "containers",
    "cluster",
    "images",
    "jvm",
    "sampling",
    "lttng",
    "services",
    "viewer",
]

MATRIX = ["3.1", "5.0", "6.0", "7.0", "8.0", "9.0", "10.0", "11.0"]
LIVE_FIXTURES = {
    "runtime",
    "newest_runtime",
    "jdk",
    "default_jdk",
    "node",
    "backends",
    "perf_events",
    "browser",
}
LIVE_STRIDE = 12


def pytest_addoption(parser):
    parser.addoption(
        "--runtimes",
        metavar="VERSIONS",
        help='.NET versions to test on, as in "8.0,10.0-musl", or "all" (default: that of the SDK)',
    )
    parser.addoption(
        "--few-live",
        action="store_true",
        help=f"of the tests that run a real runtime or program, take one in {LIVE_STRIDE}",
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "thorough: too slow for any run but --runtimes=all")
    config.addinivalue_line("markers", "sanitized: a path that every sanitizer run must take")
    # nohup and a script's & ignore these, and the programs that tests signal would inherit that.
    for number in signal.SIGHUP, signal.SIGINT, signal.SIGQUIT:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def is_among_few(item):
    """Adding or moving a test does not change which others are taken."""
    return item.get_closest_marker("sanitized") or zlib.crc32(item.name.encode()) % LIVE_STRIDE == 0


def pytest_collection_modifyitems(config, items):
    def leave_out(left_out):
        config.hook.pytest_deselected(items=list(left_out))
        items[:] = [item for item in items if item not in left_out]

    if config.getoption("runtimes") != "all":
        leave_out({item for item in items if item.get_closest_marker("thorough")})
    if config.getoption("few_live"):
        live = [item for item in items if LIVE_FIXTURES & set(item.fixturenames)]
        leave_out({item for item in live if not is_among_few(item)})
    # One worker takes a whole file, so the longest must not come last.
    items.sort(key=lambda item: item.path.name not in ("test_incidents.py", "test_soak.py"))


def pytest_generate_tests(metafunc):
    if "runtime" not in metafunc.fixturenames:
        return
    wanted = metafunc.config.getoption("runtimes") or Runtime.of_sdk().version
    # pytest keeps a fixture only while its parameter is the very same object.
    versions = MATRIX if wanted == "all" else list(map(sys.intern, wanted.split(",")))
    name = f"{metafunc.module.__name__.rpartition('.')[2]}::{metafunc.function.__name__}"
    if wanted == "all" and name in musl.SHARED_TESTS:
        versions = [*versions, "10.0-musl"]
    metafunc.parametrize("runtime", versions, indirect=True, scope="session", ids="net{}".format)


def fetch_or_skip(*what):
    try:
        return fetch(*what)
    except UnavailableError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def read_otlp():
    """Gives what OpenTelemetry's own classes read in some bytes: see readers/otlp_dump.py."""
    command = [fetch_or_skip("otlp-python"), Path(__file__).parent / "readers/otlp_dump.py"]
    return lambda data: json.loads(subprocess.check_output(command, input=data))


def working_program(names, probe):
    """The first of `names` on PATH that answers `probe`. Ubuntu's chromium may be a mere stub."""
    for path in filter(None, map(shutil.which, names)):
        if subprocess.run([path, probe], capture_output=True, check=False).returncode == 0:
            return Path(path)
    pytest.skip(f"no working {names[0]} on PATH")


@pytest.fixture(scope="session")
def runtime(request):
    if request.param.endswith("-musl"):
        return musl.runtime(request.param.removesuffix("-musl"))
    return Runtime(request.param, fetch_or_skip("runtime", request.param))


@pytest.fixture(scope="session")
def newest_runtime():
    return Runtime.of_sdk()


@pytest.fixture(scope="session")
def dotnet_trace(newest_runtime):
    tool = fetch_or_skip("dotnet-trace")
    os.environ.update(newest_runtime.tool_env)
    return tool


@pytest.fixture(scope="session")
def node_modules():
    return fetch_or_skip("node-modules")


def working_browser(*names):
    path = working_program(names, "--version")
    if Path("/snap/bin", path.name.removesuffix("-browser")).exists():
        pytest.skip(f"{path.name} is a snap, which cannot read the tests' temporary files")
    return path


@pytest.fixture(scope="session")
def chromium():
    return working_browser("chromium", "chromium-browser", "google-chrome")


@pytest.fixture(scope="session")
def firefox():
    path = working_browser("firefox-esr", "firefox")
    version = subprocess.check_output([path, "--version"], text=True).split()[-1]
    if int(version.split(".")[0]) < 143:
        pytest.skip(f"Firefox {version} lacks commands that Playwright needs")
    return path


@pytest.fixture(scope="session")
def go():
    return working_program(["go"], "version")


def trace_event_program(newest_runtime, name, folder, library="trace-event"):
    """Build tests/readers/NAME.cs. Returns a function from its arguments to its lines of JSON."""
    libraries = [*fetch_or_skip(library).glob("[AM]*.dll")]  # Microsoft's, and Azure's for ClrMD
    framework, dll = newest_runtime.framework(), folder / "Dump.dll"
    compiler = max(newest_runtime.root.glob("sdk/*/Roslyn/bincore/csc.dll"))

    def dotnet(*args):
        env = {**os.environ, **newest_runtime.tool_env}
        command = [newest_runtime.dotnet, *args]
        done = subprocess.run(command, capture_output=True, text=True, env=env, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    references = [f"-r:{shutil.copy(path, folder)}" for path in libraries]
    references += [f"-r:{path}" for path in framework.glob("*.dll")]
    source = ROOT / f"tests/readers/{name}.cs"
    dotnet(compiler, "-noconfig", "-nostdlib", f"-out:{dll}", *references, source)
    options = {"framework": {"name": framework.parent.name, "version": framework.name}}
    dll.with_suffix(".runtimeconfig.json").write_text(json.dumps({"runtimeOptions": options}))
    return lambda *args: [json.loads(line) for line in dotnet(dll, *args).splitlines()]


@pytest.fixture(scope="session")
def trace_event(newest_runtime, tmp_path_factory):
    """A function from traces to what TraceEvent finds in each."""
    folder = tmp_path_factory.mktemp("trace-event")
    dump = trace_event_program(newest_runtime, "TraceEventDump", folder)

    def read(traces):
        paths = [folder / f"{i}.nettrace" for i in range(len(traces))]
        for path, data in zip(paths, traces, strict=True):
            path.write_bytes(data)
        return dump(*paths)

    return read
