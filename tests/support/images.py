"""The images of deploy/Containerfile, for the tests' node."""

import contextlib
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from dotnet_apps import UnavailableError, fetch
from harness import ROOT, SIDEFLAME
from oci import Image, libraries_of, programs_layer

CONTAINERFILE = ROOT / "deploy/Containerfile"
TARGETS = {"sideflame": "minimal", "sideflame-lttng": "lttng"}


def ids(user):
    return tuple(map(int, user.split(":")))


def assembled_images(folder):
    """The minimal one by the Containerfile's own script. The other adds this machine's LTTng."""
    if not shutil.which("dpkg-query"):
        pytest.skip("the image is made of Debian's packages")
    subprocess.run([ROOT / "deploy/image-root", SIDEFLAME, folder], check=True)
    last_stage = CONTAINERFILE.read_text().rpartition("\nFROM ")[2]
    settings = dict(re.findall(r"^([A-Z]+) (.*)", last_stage, re.M))
    user, entrypoint = ids(settings["USER"]), json.loads(settings["ENTRYPOINT"])
    own = (("/", folder / "root"),)
    lttng = [own]
    if consumer := next(Path("/usr/lib").glob("*/lttng/libexec/lttng-consumerd"), None):
        lttng += [programs_layer("sh", "lttng", "lttng-sessiond")]
        files = consumer, Path("/usr/share/xml/lttng"), Path("/etc/group")
        lttng += [(*((str(path), path) for path in files), *libraries_of(consumer))]
    return {
        "sideflame": Image([own], entrypoint, user, [settings["ENV"]]),
        "sideflame-lttng": Image(lttng, entrypoint, user),
    }


def built_images(folder, cleanup):
    """By buildah, with a store of its own, on a Debian from debootstrap."""
    if os.geteuid() or not shutil.which("buildah"):
        pytest.skip("building the images takes root and buildah")
    try:
        debian = fetch("debian")
    except UnavailableError as error:
        pytest.skip(str(error))

    def buildah(*args):
        store = ["--root", folder / "store", "--runroot", folder / "run", "--storage-driver=vfs"]
        done = subprocess.run(["buildah", *store, *args], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
        return done.stdout.strip()

    cleanup.callback(shutil.rmtree, folder / "store")
    base = buildah("from", "scratch")
    buildah("copy", base, debian, "/")
    buildah("config", "--env", "PATH=/usr/sbin:/usr/bin:/sbin:/bin", base)
    buildah("commit", base, "localhost/base")
    images = {}
    for name, target in TARGETS.items():
        options = (
            "--layers",
            "--pull-never",
            "--isolation=chroot",
            "--build-arg=BASE=localhost/base",
        )
        buildah("build", *options, "-f", CONTAINERFILE, "--target", target, "-t", name, ROOT)
        config = json.loads(buildah("inspect", "--type=image", name))["OCIv1"]["config"]
        root = Path(buildah("mount", buildah("from", "--pull-never", name)))
        images[name] = Image(
            [(("/", root),)], config["Entrypoint"], ids(config["User"]), config["Env"]
        )
    return images


@pytest.fixture(scope="session")
def images(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    with contextlib.ExitStack() as cleanup:
        is_built = request.config.getoption("build_images")
        yield built_images(folder, cleanup) if is_built else assembled_images(folder)


def pytest_addoption(parser):
    parser.addoption(
        "--build-images",
        action="store_true",
        help="test deploy/ on images that buildah makes of the Containerfile, which takes minutes",
    )
