"""Real JVMs for the tests: the `jdk` fixture, and start() to run a workload on one."""

import sys

import pytest

from dotnet_apps import UnavailableError
from java_apps import MATRIX, Jdk, start

__all__ = ["Jdk", "jdk_or_skip", "start"]


def jdk_or_skip(version):
    try:
        return Jdk.of_machine() if version == "default" else Jdk.of_version(version)
    except UnavailableError as error:
        pytest.skip(str(error))


def pytest_addoption(parser):
    parser.addoption(
        "--jdks",
        metavar="VERSIONS",
        help='JDKs to test on, as in "8,21", or "all" (default: by --runtimes, or that on PATH)',
    )


def pytest_generate_tests(metafunc):
    if "jdk" not in metafunc.fixturenames:
        return
    option = metafunc.config.getoption
    wanted = option("jdks") or ("all" if option("runtimes") == "all" else "default")
    versions = MATRIX if wanted == "all" else list(map(sys.intern, wanted.split(",")))
    metafunc.parametrize("jdk", versions, indirect=True, scope="session", ids="jdk-{}".format)


@pytest.fixture(scope="session")
def jdk(request):
    return jdk_or_skip(request.param)


@pytest.fixture(scope="session")
def default_jdk():
    return jdk_or_skip("default")
