"""Start the sample shop, profile it as a user would, and leave a flame graph in build/demo."""

import shlex
import subprocess
import sys

from dotnet_apps import BUILD, ROOT, Runtime, start

SECONDS = 10


def main() -> int:
    runtime = Runtime.of_sdk()
    graph = (BUILD / "demo/shop.html").relative_to(ROOT)
    (ROOT / graph).parent.mkdir(exist_ok=True)

    print(f"\nStarting samples/Shop on .NET {runtime.version}", flush=True)
    # While the runtime recompiles a young process, each call path shows twice, inlined differently.
    dll = runtime.app("Shop", "-debug:portable")
    with start(runtime, dll, env={"DOTNET_TieredCompilation": "0"}) as shop:
        command = ["build/sideflame", "profile", "-p", str(shop.pid), "-d", f"{SECONDS}s"]
        command += ["-o", str(graph)]
        print(f"$ {shlex.join(command)}", flush=True)
        status = subprocess.run(command, cwd=ROOT, check=False).returncode
    if status == 0:
        print(f"\nOpen the flame graph in a browser: {(ROOT / graph).as_uri()}")
    return status


if __name__ == "__main__":
    sys.exit(main())
