"""Each way to install sideflame, used from outside the checkout."""

import hashlib
import os
import platform
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest
import yaml

from harness import BUILD, ROOT, run, start
from live import shares
from lttng import require
from packages import assert_has_notices, make, output, unpack
from published import running

CPU = platform.machine()
MODULE = "lib/libmono-profiler-sideflame.so"


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def verbs():
    return re.findall(r"(?m)^  (\S+)", run("--help").stdout)


def assert_profiles(command, runtime, folder):
    with start(runtime, "Lab", "split") as app:
        output(*command, "profile", str(app.pid), "-d", "2", "-o", "lab.nettrace", cwd=folder)
    assert any("Seventy" in name for name in shares(folder / "lab.nettrace"))


def assert_solves_the_leak(command, runtime, folder):
    """The incident of `make demo ARGS=leak`."""
    with start(runtime, runtime.app("Shop", "-debug:portable"), "leak") as shop:
        verdict = output(*command, "report", str(shop.pid), cwd=folder)
        assert "Growing heap" in verdict and f"sideflame heap {shop.pid}" in verdict
        suspects = output(*command, "heap", str(shop.pid), cwd=folder)
    assert "held by static Shop.Receipts.Recent" in suspects


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    stage = tmp_path_factory.mktemp("a stage")
    make("install", f"DESTDIR={stage}", "PREFIX=/opt/tools")
    return stage / "opt/tools"


def test_an_installed_program_profiles(prefix, newest_runtime, tmp_path):
    assert_profiles([prefix / "bin/sideflame"], newest_runtime, tmp_path)
    static = prefix / f"lib/sideflame/sideflame-linux-{CPU}"
    assert "Linking: static" in output(static, "--version")


def test_the_plugin_is_installed_with_its_page(prefix):
    assert "--ephemeral" in output(prefix / "bin/kubectl-sideflame", "--help")
    assert "ephemeral" in (prefix / "share/man/man1/kubectl-sideflame.1").read_text()


def test_the_static_program_comes_with_its_notices(prefix):
    require("dpkg-query")
    assert_has_notices(prefix, CPU)


def test_each_verb_has_a_page_with_all_its_options(prefix):
    def page(name):
        return re.sub(r"\\f.|\\&|\\", "", (prefix / f"share/man/man1/{name}.1").read_text())

    for verb in verbs():
        assert f"sideflame-{verb}(1)" in page("sideflame")
        for option in re.findall(r"--[a-z-]+", run(verb, "--help").stdout):
            assert option in page(f"sideflame-{verb}")


@pytest.mark.thorough
def test_man_shows_every_page_without_a_warning(prefix):
    require("man")
    for path in prefix.glob("share/man/man1/*"):
        command = ["man", "--warnings", "--local-file", path]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        assert f"{path.stem} - " in done.stdout and not done.stderr


def complete_in_bash(prefix, line):
    script = """. "$1"; shift; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        compopt() { [[ $2 != default ]] || COMPREPLY=(*); }
        _sideflame "$1" "${COMP_WORDS[-1]}"; echo "${COMPREPLY[@]}" """
    words = line.replace("=", " = ").split(" ")
    return "bash", "-c", script, "-", prefix / "share/bash-completion/completions/sideflame", *words


def complete_in_zsh(prefix, line):
    """Only a terminal completes, so one is typed at, and told to print the line."""
    script = r"""zmodload zsh/zpty; zpty shell zsh -fi
        zpty -w shell "fpath=(${(q)1} \$fpath); autoload compinit; compinit -uD; bindkey -e"
        zpty -w shell "$2"$'\t'" EN''DED"$'\C-A'"print -r -- "
        zpty -r shell said '*ENDED*'; print -r -- $said"""
    return "zsh", "-fc", script, "-", prefix / "share/zsh/site-functions", line


def complete_in_fish(prefix, line):
    path = prefix / "share/fish/vendor_completions.d/sideflame.fish"
    return "fish", "-c", "source $argv[1]; complete --do-complete $argv[2]", path, line


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_completion(prefix, shell, tmp_path):
    require(shell)
    complete = {"bash": complete_in_bash, "zsh": complete_in_zsh, "fish": complete_in_fish}[shell]
    (tmp_path / "shop.nettrace").touch()
    env = {"PATH": f"{prefix}/bin:{os.environ['PATH']}", "HOME": str(tmp_path), "TERM": "dumb"}
    for line, wanted in {
        "conv": "convert",
        "profile --dur": "--duration",
        "profile --engine ag": "agent",
        "convert x --format=spe": "speedscope",
        "convert sh": "shop.nettrace",
    }.items():
        said = output(*complete(prefix, f"sideflame {line}"), env=env, cwd=tmp_path, timeout=60)
        assert wanted in said, line


def test_uninstall_removes_only_what_was_installed(prefix, tmp_path):
    copy = shutil.copytree(prefix, tmp_path / "local")
    (copy / "bin/other").touch()
    make("uninstall", f"PREFIX={copy}")
    assert files_in(copy) == {"bin/other"} and not (copy / "lib/sideflame").exists()
    with pytest.raises(AssertionError, match="is not installed in"):
        make("uninstall", f"PREFIX={copy}")


@pytest.mark.thorough
def test_the_tarball(newest_runtime, tmp_path):
    require("dpkg-query")
    make("dist", f"DIST={tmp_path}", f"CPUS={CPU}")
    top = unpack(next(tmp_path.glob(f"*-linux-{CPU}.tar.gz")), tmp_path)
    assert "NEEDED" not in output("readelf", "-d", top / "bin/sideflame")
    assert_solves_the_leak([top / "bin/sideflame"], newest_runtime, tmp_path)
    assert_has_notices(top, CPU)
    assert (top / "share/man/man1/sideflame-profile.1").exists()
    if (BUILD / "agent/mono/libmono-profiler-sideflame.so").stat().st_size:
        output(top / "bin/sideflame", "mono-module", "-o", tmp_path / "module.so")
        assert (top / MODULE).read_bytes() == (tmp_path / "module.so").read_bytes()
    source = unpack(next(tmp_path.glob("*-source.tar.gz")), tmp_path)
    assert {"Makefile", "src/cli/main.c"} <= files_in(source)

    (platform,) = yaml.safe_load((tmp_path / "sideflame.yaml").read_text())["spec"]["platforms"]
    plugin = Path(platform["uri"].removeprefix("file://"))
    assert platform["sha256"] == hashlib.sha256(plugin.read_bytes()).hexdigest()
    with tarfile.open(plugin) as archive:
        assert all(member.isfile() or member.isdir() for member in archive)
        assert {platform["bin"], f"lib/sideflame/sideflame-linux-{CPU}"} <= {*archive.getnames()}


# What dpkg changes is seen only in this mount namespace, and ends with it.
OVERLAY = """mount -t tmpfs none layers
for folder in /usr /var/lib/dpkg; do
    mkdir -p layers$folder/new layers$folder/work
    mount -t overlay -o lowerdir=$folder,upperdir=layers$folder/new,workdir=layers$folder/work \
        none $folder
done
"""
DPKG = "PATH=$PATH:/usr/sbin:/sbin dpkg --no-triggers --log=/dev/null >&2"
INSTALL = f"{DPKG} --install sideflame_*.deb\n"
REMOVE = f"{DPKG} --remove sideflame; find layers/usr/new -type f"


def privately(script):
    return "unshare", "--mount", "sh", "-ec", OVERLAY + script, "-"


@pytest.mark.thorough
def test_the_deb(newest_runtime, mono_app, perf_events, tmp_path):
    require("dpkg-shlibdeps", "unshare")
    (tmp_path / "layers").mkdir()
    if subprocess.run(privately(":"), cwd=tmp_path, check=False).returncode:
        pytest.skip("installing a .deb privately takes root and overlayfs")
    make("deb", f"DIST={tmp_path}")
    depends = output("dpkg-deb", "--field", next(tmp_path.glob("*.deb")), "Depends")
    assert "libc6 (>= " in depends and "libdw1" in depends

    installed = privately(INSTALL + 'exec /usr/bin/sideflame "$@"')
    assert_solves_the_leak(installed, newest_runtime, tmp_path)

    mono = privately(INSTALL + 'exec mono --profile=sideflame "$@"')
    program = shutil.copy(mono_app / "Tally.exe", tmp_path)
    with running(*mono, program, "split", "1000000", cwd=tmp_path) as app:
        output(*installed, "profile", str(app.pid), "-d", "2", "-o", "mono.nettrace", cwd=tmp_path)
    assert "Tally.Program.Seventy()" in shares(tmp_path / "mono.nettrace")

    left = output(*privately(INSTALL + REMOVE), cwd=tmp_path)
    assert not left


@pytest.mark.thorough
def test_a_build_from_a_clone(newest_runtime, tmp_path):
    require("git")
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    output("git", "clone", ROOT.as_uri(), tmp_path / "clone")
    make("install", f"PREFIX={tmp_path}/local", "CPUS=", folder=tmp_path / "clone")
    shutil.rmtree(tmp_path / "clone")
    assert_solves_the_leak([tmp_path / "local/bin/sideflame"], newest_runtime, tmp_path)
