"""Measure how much --async and -e await slow a web app that serves 1,000 requests a second.

Exits with 1 if a target is missed. The method is that of requests_cost.py.
"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

import dotnet_apps
import store
from dotnet_apps import Runtime
from profilers import Contender
from recordings import SIDEFLAME
from requests_cost import judge, on_own_processor, warm_up
from results import conclude

MAX_SLOWDOWN_PERCENT = 2


def profile(*options: str) -> Contender:
    def command(pid: int, folder: Path) -> list[object]:
        return [SIDEFLAME, "profile", pid, *options, "-d", 0, "-o", folder / "a.nettrace"]

    return Contender(" ".join(["profile", *options]), command, is_ours=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=12, help="recordings of each (default 12)")
    rounds = max(parser.parse_args().rounds, 2)
    contenders = [profile("--async"), profile("-e", "await")]
    runtime = Runtime.with_aspnet()
    dll = store.store_dll(runtime, with_database=False)
    with (
        store.downstream() as downstream,
        on_own_processor(lambda: dotnet_apps.start(runtime, dll, downstream, 0)) as app,
    ):
        assert app.stdout
        url = app.stdout.readline().strip()
        path = warm_up(app, url, "/light", contenders[0])
        verdicts = [
            judge(app, url, path, ours, rounds=rounds, limit=MAX_SLOWDOWN_PERCENT)
            for ours in contenders
        ]
    return conclude(verdicts)


if __name__ == "__main__":
    sys.exit(main())
