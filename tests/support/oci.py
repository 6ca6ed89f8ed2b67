"""Container images made of this machine's files, as OCI archives."""

import functools
import hashlib
import io
import json
import os
import re
import shutil
import subprocess
import tarfile
from dataclasses import dataclass, field
from pathlib import Path

import pytest

SHELL_TOOLS = "sh", "cat", "chmod", "head", "mkdir", "mkfifo", "rm", "uname", "wc"
MEDIA = "application/vnd.oci.image"


@dataclass
class Image:
    """A layer is a tuple of (path inside, source). A source is a file, a folder or bytes."""

    layers: list = field(default_factory=list)
    entrypoint: list = field(default_factory=list)
    user: tuple = (0, 0)
    env: list = field(default_factory=list)
    says_ready: bool = False


def libraries_of(*programs):
    """The system's libraries that they load. Those that come with them are left out."""
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    paths = set(re.findall(r"^\s.*?(?<!\S)((?:/usr)?/lib\S*) \(0x", listing, re.M))
    return tuple((path, Path(path).resolve()) for path in sorted(paths) if "/jvm/" not in path)


@functools.cache
def programs_layer(*names):
    paths = {name: Path(shutil.which(name, path=os.defpath)).resolve() for name in names}
    files = tuple((f"/bin/{name}", path) for name, path in paths.items())
    return files + libraries_of(*paths.values())


def busybox_root(root):
    program = shutil.which("busybox")
    if not program or not subprocess.run(["ldd", program], capture_output=True).returncode:
        pytest.skip("busybox-static is not installed")
    (root / "bin").mkdir(parents=True)
    shutil.copy(program, root / "bin")
    for name in set(subprocess.check_output([program, "--list"], text=True).split()) - {"busybox"}:
        (root / "bin" / name).symlink_to("busybox")
    return root


@functools.cache
def dotnet_layer(root):
    parts = ["dotnet", "host", "shared/Microsoft.NETCore.App"]
    files = [(f"/opt/lib/dotnet/{part}", (root / part).resolve()) for part in parts]
    # conda-forge's .NET has its libraries beside its root.
    files += [(f"/opt/lib/{path.name}", path.resolve()) for path in root.parent.glob("*.so.?")]
    return (*files, *libraries_of(root / "dotnet", *root.glob(f"{parts[2]}/*/*.so")))


@functools.cache
def java_layer(home):
    """Debian's JDK has links into /etc, so each file is taken by itself."""
    paths = [home / "bin/java", home / "release", *home.glob("lib/**/*"), *home.glob("conf/**/*")]
    paths = [path for path in paths if path.is_file() and path.suffix not in (".zip", ".sym")]
    files = [(f"/opt/jdk/{path.relative_to(home)}", path.resolve()) for path in paths]
    loaded = [home / "bin/java", *home.glob("lib/server/*.so"), *home.glob("lib/libzip.so")]
    return (*files, *libraries_of(*loaded))


def workload_image(layers, command, user, has_shell, env=()):
    # containerd takes the gid from this file, since a kubelet passes on only the image's uid.
    users = (("/etc/passwd", b"app:x:%d:%d::/:\n" % user),)
    layers = [*layers, *[programs_layer(*SHELL_TOOLS)] * has_shell, users]
    return Image(layers, command, user, list(env), says_ready=True)


def dotnet_image(runtime, user=(0, 0), *, app=("Lab", "split"), has_shell=True):
    dll = runtime.app(app[0])
    command = ["/opt/lib/dotnet/dotnet", f"/app/{dll.name}", *app[1:]]
    layers = [dotnet_layer(runtime.root), (("/app", dll.parent),)]
    return workload_image(layers, command, user, has_shell)


def java_image(jdk, user=(0, 0), *, has_shell=True):
    command = ["/opt/jdk/bin/java", "-Xmx64m", "-XX:+UnlockDiagnosticVMOptions"]
    command += ["-XX:+DebugNonSafepoints", "-cp", "/app", "Guest", "split"]
    layers = [java_layer(jdk.home), (("/app", jdk.app("Guest")),)]
    return workload_image(layers, command, user, has_shell)


def add_bytes(archive, name, data, mode=0o755):
    entry = tarfile.TarInfo(name)
    entry.size, entry.mode = len(data), mode
    archive.addfile(entry, io.BytesIO(data))


def pack(layer):
    def for_all_users(entry):
        entry.mode |= 0o555 if entry.mode & 0o100 else 0o444
        return entry

    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        folder = tarfile.TarInfo("tmp")
        folder.type, folder.mode = tarfile.DIRTYPE, 0o1777
        archive.addfile(folder)
        for inside, source in layer:
            if isinstance(source, bytes):
                add_bytes(archive, inside.lstrip("/"), source)
            else:
                archive.add(source, inside.lstrip("/") or ".", filter=for_all_users)
    return data.getvalue()


class Store:
    """Makes archives for one containerd. A layer is only in the first that has it."""

    def __init__(self):
        self.layers = {}

    def archive(self, name, image):
        data = io.BytesIO()
        with tarfile.open(fileobj=data, mode="w") as archive:

            def add(kind, content):
                content = content if isinstance(content, bytes) else json.dumps(content).encode()
                digest = hashlib.sha256(content).hexdigest()
                add_bytes(archive, f"blobs/sha256/{digest}", content)
                size = len(content)
                return {"mediaType": f"{MEDIA}.{kind}", "digest": f"sha256:{digest}", "size": size}

            wanted = image.layers or [()]
            for layer in wanted:
                if layer not in self.layers:
                    self.layers[layer] = add("layer.v1.tar", pack(layer))
            layers = [self.layers[layer] for layer in wanted]
            settings = {"Entrypoint": image.entrypoint, "User": "{}:{}".format(*image.user)}
            config = {
                "os": "linux",
                "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[os.uname().machine],
                "config": {**settings, "Env": ["PATH=/usr/bin:/bin", *image.env]},
                "rootfs": {"type": "layers", "diff_ids": [layer["digest"] for layer in layers]},
            }
            manifest = {"config": add("config.v1+json", config), "layers": layers}
            manifest = add("manifest.v1+json", {"schemaVersion": 2, **manifest})
            manifest["annotations"] = {"io.containerd.image.name": name}
            index = {"schemaVersion": 2, "manifests": [manifest]}
            add_bytes(archive, "index.json", json.dumps(index).encode())
            add_bytes(archive, "oci-layout", b'{"imageLayoutVersion": "1.0.0"}')
        return data.getvalue()
