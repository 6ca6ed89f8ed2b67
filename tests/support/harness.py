"""What every test needs: the program under test, and real .NET processes to aim it at."""

import os
import re
import shlex
import subprocess
from pathlib import Path

from dotnet_apps import BUILD, ROOT, Runtime, start

__all__ = ["BUILD", "ROOT", "SIDEFLAME", "Runtime", "assert_no_sanitizer_report", "run", "start"]

SIDEFLAME = Path(os.environ.get("SIDEFLAME", BUILD / "sideflame")).resolve()

IS_SANITIZED = SIDEFLAME.exists() and b"__asan_init" in SIDEFLAME.read_bytes()
SANITIZER_REPORT = re.compile(r"(ERROR|SUMMARY): \w+Sanitizer|:\d+:\d+: runtime error: ")
# A sanitizer's usual status, 1, would pass for an ordinary failure.
SANITIZER_STATUS = 99
for variable in "ASAN_OPTIONS", "UBSAN_OPTIONS":
    os.environ.setdefault(variable, f"exitcode={SANITIZER_STATUS}:halt_on_error=1")


def _text(output):
    return output.decode(errors="replace") if isinstance(output, bytes) else output or ""


def assert_no_sanitizer_report(stderr):
    """For tests that start sideflame themselves. Takes text or bytes."""
    assert not SANITIZER_REPORT.search(_text(stderr)), _text(stderr)


def run(*args, check=True, timeout=60, **popen_kwargs):
    """Run sideflame and return the CompletedProcess, with its output as text unless text=False.

    A sanitizer report fails the test whatever `check` says. Other keywords go to subprocess.run.
    """
    command = [str(SIDEFLAME), *map(str, args)]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **popen_kwargs}
    if options["text"]:
        options.setdefault("encoding", "utf-8")
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    done = subprocess.run(command, timeout=timeout, check=False, **options)

    assert_no_sanitizer_report(done.stderr)
    if check or done.returncode == SANITIZER_STATUS:
        assert done.returncode == 0, (
            f"{shlex.join(command)} exited with {done.returncode}:\n{_text(done.stderr)}"
        )
    return done
