"""Start the sample shop, ask for the verdict as a user would, and leave a page in build/demo.

With the name of an incident, set that off, and follow the verdict's advice. With --run, only run
the shop.
"""

import argparse
import shlex
import subprocess
import sys

from dotnet_apps import BUILD, ROOT, Runtime, start

DIGS_DEEPER = {"leak": ["heap"], "hang": ["stacks"], "slow": ["report", "requests"]}


def show(verb: str, pid: int, *args: str) -> int:
    command = ["build/sideflame", verb, str(pid), *args]
    print(f"\n$ {shlex.join(command)}", flush=True)
    return subprocess.run(command, cwd=ROOT, check=False).returncode


def pass_on_input(shop: subprocess.Popen[str]) -> int:
    assert shop.stdin
    print(f"It has pid {shop.pid}. In another terminal: build/sideflame report {shop.pid}")
    print("Type leak, hang or slow to set off an incident. Ctrl-D ends it.", flush=True)
    for line in sys.stdin:
        shop.stdin.write(line)
    return 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("incident", nargs="?", choices=DIGS_DEEPER)
    parser.add_argument("--run", action="store_true")
    options = parser.parse_args()
    incidents = [options.incident] if options.incident else []
    runtime = Runtime.of_sdk()
    page = (BUILD / "demo/shop.html").relative_to(ROOT)
    (ROOT / page).parent.mkdir(exist_ok=True)

    print(f"\nStarting samples/Shop on .NET {runtime.version}", flush=True)
    # While the runtime recompiles a young process, each call path shows twice, inlined differently.
    dll = runtime.app("Shop", "-debug:portable")
    with start(runtime, dll, *incidents, env={"DOTNET_TieredCompilation": "0"}) as shop:
        if options.run:
            return pass_on_input(shop)
        status = show("report", shop.pid, "-o", str(page))
        if status == 0 and options.incident:
            verb, *args = DIGS_DEEPER[options.incident]
            status = show(verb, shop.pid, *args)
    if status == 0:
        print(f"\nOpen the verdict and the flame graph in a browser: {(ROOT / page).as_uri()}")
    if status == 0 and not options.incident:
        print("Then try an incident: make demo ARGS=leak, ARGS=hang or ARGS=slow")
    return status


if __name__ == "__main__":
    sys.exit(main())
