"""Real web apps: tests/workloads/Store on ASP.NET Core and on Tomcat, with PostgreSQL behind them.

with services.aspnet(backends) as shop, store.load(shop.url, ["/quote?ms=200"], clients=4):
    harness.run("report", "-p", shop.pid, "-d", "2s", "requests")
"""

import contextlib
from dataclasses import dataclass

import pytest

import dotnet_apps
import java_apps
import store
from containers import bind
from dotnet_apps import Runtime, UnavailableError


@dataclass(frozen=True)
class Backends:
    downstream: str  # a URL
    postgres: int  # a port


@dataclass(frozen=True)
class Shop:
    pid: int
    url: str
    container: object = None


@contextlib.contextmanager
def _or_skip():
    try:
        yield
    except UnavailableError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def backends():
    with _or_skip(), store.postgres() as port, store.downstream() as url:
        yield Backends(url, port)


def _in_container(container, backends):
    """It shares our loopback, where the backends and the load are."""
    del container.namespaces["network"]
    container.process["args"] += [backends.downstream, str(backends.postgres)]
    container.start()
    return Shop(container.pid, container.popen.stdout.readline().strip(), container)


@contextlib.contextmanager
def aspnet(backends, node=None, runtime=None, env=None):
    """Run Store.cs, in a container if there is a `node`. Before .NET 10 it has no database."""
    with _or_skip():
        runtime = runtime or Runtime.with_aspnet()
        dll = store.store_dll(runtime, with_database=runtime.major >= 10)
    if node:
        container = node.app(runtime, "", env=[f"{k}={v}" for k, v in (env or {}).items()])
        container.mounts.append(bind(node.reachable(dll.parent), "/store"))
        container.process["args"][1:] = [f"/store/{dll.name}"]
        container.process["cwd"] = "/store"
        yield _in_container(container, backends)
        return
    env = {"DOTNET_CONTENTROOT": str(dll.parent), **(env or {})}
    with dotnet_apps.start(runtime, dll, backends.downstream, backends.postgres, env=env) as app:
        yield Shop(app.pid, app.stdout.readline().strip())


@contextlib.contextmanager
def tomcat(backends, jdk, node=None):
    """The same for Store.java."""
    if jdk.major < 11:
        pytest.skip("Tomcat 10 needs JDK 11")
    with _or_skip():
        jdk.app("Store")
    options = ["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
    if node:
        container = node.java_app(jdk, "Store", options=options)
        container.process["args"][-2] = ":".join(["/app", *java_apps.jars("Store")])
        yield _in_container(container, backends)
        return
    arguments = [backends.downstream, backends.postgres]
    with java_apps.start(jdk, "Store", *arguments, options=options) as app:
        yield Shop(app.pid, app.stdout.readline().strip())
