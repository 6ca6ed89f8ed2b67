"""Workloads as 'dotnet publish' deploys them, which takes packages from NuGet."""

import contextlib
import fcntl
import hashlib
import os
import platform
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import BUILD, ROOT, Runtime


def publish(name, version, cpu=None, **properties):
    """The program of tests/workloads/NAME, or of a source file, built by the SDK once."""
    source = name if isinstance(name, Path) else ROOT / f"tests/workloads/{name}/{name}.cs"
    name = source.stem
    is_web = b"using Microsoft.AspNetCore" in source.read_bytes()
    properties = {
        "OutputType": "Exe",
        "TargetFramework": f"net{version}",
        "SelfContained": True,
        "InvariantGlobalization": True,
        "NuGetAudit": False,
        **properties,
    }
    digest = hashlib.sha256(source.read_bytes() + repr(properties).encode()).hexdigest()[:12]
    folder = BUILD / "apps" / f"published-{name}-{version}-{digest}{cpu or ''}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    # Tests run side by side, and two may want the same program.
    with (folder.parent / f"{folder.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "done").exists():
            build(source, folder, properties, cpu, is_web)
    return folder / "out" / name


def packs_beyond(sdk, version):
    """What lets an SDK build for a .NET that is newer than itself: its own packs, renumbered."""
    if float(version) <= float(sdk.version):
        return ""
    packs = {
        "KnownFrameworkReference": "DefaultRuntimeFramework LatestRuntimeFramework TargetingPack",
        "KnownRuntimePack": "LatestRuntimeFramework",
        "KnownAppHostPack": "AppHostPack",
        "KnownILCompilerPack": "ILCompilerPack",
        "KnownILLinkPack": "ILLinkPack",
    }
    own = f"WithMetadataValue('TargetFramework', 'net{sdk.version}')"
    items = "".join(
        f'<{item} Include="@({item}->{own})" '
        + "".join(f'{name}Version="{version}.0" ' for name in names.split())
        + f'TargetFramework="net{version}" />'
        for item, names in packs.items()
    )
    return (
        f"<PropertyGroup><NETCoreAppMaximumVersion>{version}</NETCoreAppMaximumVersion>"
        "<AllowMissingPrunePackageData>true</AllowMissingPrunePackageData>"
        f"</PropertyGroup><ItemGroup>{items}</ItemGroup>"
        # The newer compiler leaves it to the SDK to call it.
        '<Target Name="CallCompiler" AfterTargets="ComputeResolvedFilesToPublishList" '
        """Condition="'$(PublishAot)' == 'true'" DependsOnTargets="NativeCompile" />"""
    )


def build(source, folder, properties, cpu, is_web):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    shutil.copy(source, folder)
    sdk = Runtime.of_sdk()
    (folder / f"{source.stem}.csproj").write_text(
        f'<Project Sdk="Microsoft.NET.Sdk{".Web" if is_web else ""}"><PropertyGroup>'
        + "".join(f"<{key}>{value}</{key}>" for key, value in properties.items())
        + "</PropertyGroup>"
        + packs_beyond(sdk, properties["TargetFramework"].removeprefix("net"))
        + "</Project>"
    )
    target = {"x86_64": "linux-x64", "aarch64": "linux-arm64"}[cpu or platform.machine()]
    command = [sdk.dotnet, "publish", "-r", target, "-o", "out", "--disable-build-servers"]
    env = {**os.environ, **sdk.tool_env}
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, check=False)
    if missing := re.search(r"error (NU1\d+.*)", done.stdout):
        pytest.skip(f"NuGet cannot supply the packages for {folder.name}: {missing[1]}")
    assert done.returncode == 0, done.stdout
    for scratch in "bin", "obj":
        shutil.rmtree(folder / scratch)
    (folder / "done").touch()


def bare_aot(version):
    """A NativeAOT program with no diagnostics socket and no names."""
    return publish("Aot", version, PublishAot=True, StackTraceSupport=False)


@contextlib.contextmanager
def running(*command, **options):
    """Yield a program once it prints "ready", and then kill it."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        tempfile.TemporaryDirectory() as private,
        subprocess.Popen(command, env={**os.environ, "TMPDIR": private}, **pipes, **options) as app,
    ):
        try:
            assert app.stdout.readline() == "ready\n"
            app.tmpdir = private
            yield app
        finally:
            app.kill()


def aot(version, name="Aot"):
    return publish(name, version, PublishAot=True, EventSourceSupport=True)
