"""Making, unpacking and checking what is shipped."""

import subprocess
import tarfile

from harness import ROOT


def output(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def make(*words, folder=ROOT):
    return output("make", "-C", folder, *words)


def assert_has_notices(prefix, cpu):
    """Each library that the static build links is named, with a licence that is there."""
    folder = prefix / "share/doc/sideflame/licenses"
    listing = (folder / "README").read_text().split(f"sideflame-linux-{cpu}:\n")[1].split("\n\n")[0]
    rows = {name: rest for name, *rest in map(str.split, listing.splitlines())}
    assert {f"lib{name}.a" for name in ("c", "z", "zstd", "elf", "dw", "iberty")} <= set(rows)
    for licence, source in rows.values():
        assert "copyright" in (folder / licence).read_text().lower() and "=" in source
    assert "LESSER GENERAL PUBLIC" in (folder / "LGPL-2.1").read_text()


def unpack(archive, folder):
    with tarfile.open(archive) as opened:
        (top,) = {name.split("/")[0] for name in opened.getnames()}
    output("tar", "-C", folder, "-xf", archive)
    return folder / top
