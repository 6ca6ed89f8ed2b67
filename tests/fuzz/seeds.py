"""First inputs for each fuzzer. Usage: seeds.py NAME FOLDER"""

import gzip
import io
import json
import struct
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import gcdump_builder
import harness
import hprof_builder
import jfr_builder
import jvm
import nettrace6_builder
import nettrace_builder
import published
from dotnet_apps import ROOT, Runtime
from live import ipc_message
from pprof_builder import Pprof
from test_speedscope_input import DOTNET_TRACE, PY_SPY
from test_text_profiles import FOLDED, PERF
from test_thread_dumps import DUMP

SYMBOL = b"Shop_Shop_Cart_1___c<Int32>___Add_g__Sum_3_0_d__MoveNext<__Array<Bool>__Char>"


def number(value: int) -> bytes:
    return b"\x0f" + struct.pack("<I", value)


def aot_tables() -> bytes:
    """Shop.Cart.Add(Cart<Cart[]>), its state machine, and a method that reflection sees."""
    metadata = bytearray(4)

    def add(*members: int | bytes) -> int:
        offset = len(metadata)
        metadata.extend(b"".join(m if isinstance(m, bytes) else number(m) for m in members))
        return offset

    def string(text: bytes) -> int:
        return add(len(text), text)

    def handle(kind: int, *members: int) -> int:
        return add(*members) << 8 | kind

    space = add(handle(0x38, 0, string(b"Shop")), string(b"Shop"))
    cart = add(0, 0, space, string(b"Cart`1"), 0, 0, 0)
    machine = add(0, 0, space, string(b"<Add>d__1"), 0, 0, cart)
    parameter = handle(0x3C, cart << 8 | 0x3A, 1, handle(0x37, handle(0x3F, 0)))
    signature = add(0, 0, parameter, 1, parameter)
    methods = [(cart, string(b"Add")), (machine, string(b"MoveNext"))]
    stack_map = struct.pack("<I", len(methods)) + b"".join(
        struct.pack("<BI", 7, 0x3A << 24 | owner) + number(name) + number(signature) + bytes(4)
        for owner, name in methods
    )
    one_slot = bytes([0, 2, 4, 0, 2])
    invoke_map = one_slot + b"".join(map(number, [0x20, add(0, 0, methods[0][1], signature), 1, 2]))
    type_map = one_slot + number(0) + number(0x3A << 24 | cart)
    fixups = struct.pack("<3i", 0x100000, 0x100100, 64)
    dehydrated = bytes(4) + bytes([29 << 3 | 1, 200, 4 << 3, 1, 2, 3, 4, 1 << 3 | 4, 0, 0, 0, 0])
    tables = [bytes(metadata), stack_map, invoke_map, type_map, fixups, dehydrated]
    return b"".join(struct.pack("<I", len(table)) for table in tables) + b"".join(tables) + SYMBOL


def aot_metadata():
    yield aot_tables()


def binary():
    compiler = ["cc", "-shared", "-O1", "-Wl,-z,noseparate-code", f"-I{ROOT / 'src'}"]
    for flags in ["-gdwarf-4"], ["-gdwarf-5"], ["-g", "-gz"]:
        with tempfile.NamedTemporaryFile() as output:
            source = ROOT / "src/base/arena.c"
            subprocess.run([*compiler, *flags, source, "-o", output.name], check=True)
            yield Path(output.name).read_bytes()


def recorded(*options):
    """The start of a short recording: a fuzzer gets nowhere with a whole one."""
    runtime = Runtime.of_sdk()
    work = ["collect", "1", "throw", "2", "contend", "1", "allocate", "1", "note", "1"]
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder, "a.nettrace")
        command = [runtime.dotnet, runtime.app("Tally"), *work]
        harness.run("collect", *options, "--rundown:false", "-o", trace, "--", *command)
        return trace.read_bytes()[:30_000]


def nettrace():
    for compressed in True, False:
        yield nettrace_builder.shop(2, compressed=compressed).finish()
        yield nettrace6_builder.machine(2, compressed=compressed).finish()
    yield nettrace_builder.hostile()
    served = nettrace_builder.shop(2)
    served.own_event(1, nettrace_builder.utf16("routes") + nettrace_builder.utf16("1"))
    for event, numbers in (19, 8), (20, 7), (21, 4):
        texts = nettrace_builder.utf16("GET /a") * 2
        served.own_event(event, struct.pack(f"<{numbers}Q", *[1] * numbers) + texts)
    yield served.finish()
    for stored in sorted((ROOT / "tests/stored").glob("*.nettrace.zst")):
        yield subprocess.check_output(["zstd", "-dc", stored])[:30_000]
    yield recorded("--clrevents", "gc+exception+contention+threading", "--clreventlevel", "5")
    yield recorded("--clrevents", "jit+loader", "--providers", "Tally-Events")
    runtime = Runtime.of_sdk()
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder, "a.nettrace")
        with harness.start(runtime, "Knot", "cycle", "awaits", "finalizer") as app:
            harness.run("report", app.pid, "-d", "500ms", "-o", trace)
        yield trace.read_bytes()


def jfr():
    last = jfr_builder.Chunk(start_s=1).setting("jdk.ActiveRecording", "version", "4.0")
    last.add("profiler.WallClockSample", "a/B.c;libc.read@Native;.sys@Kernel", samples=2)
    last.add("jdk.ObjectAllocationSample", "a/B.c", weight=9).add("jdk.DataLoss", amount=1)
    yield jfr_builder.mixed().bytes() + last.bytes()
    with tempfile.TemporaryDirectory() as folder, jvm.start(jvm.Jdk.of_machine(), "Hang") as app:
        trace = Path(folder, "a.jfr")
        harness.run("collect", "-p", app.pid, "--duration", "1s", "-o", trace)
        yield trace.read_bytes()


def text():
    others = "a;b 1 2.5\na 3e2 0\n", "a 1 \n\t            4010 f\n\n", DUMP * 2
    for sample in PERF, FOLDED, json.dumps(DOTNET_TRACE), json.dumps(PY_SPY), *others:
        yield sample.encode()
        yield sample.replace("\n", "\r\n").encode("utf-16")


def pprof():
    yield Pprof(drop=r"(?:b|c)\w*?", keep="[c-d]+").sample(["a", "b", "c"], 1).bytes()
    with tempfile.TemporaryDirectory() as folder:
        trace, profile = Path(folder, "trace"), Path(folder, "a.pb.gz")
        for seed in next(jfr()), next(nettrace()), PERF.encode():
            trace.write_bytes(seed)
            harness.run("convert", trace, "-o", profile)
            yield gzip.decompress(profile.read_bytes())


def archive():
    trace = nettrace_builder.shop(1).finish()
    yield gzip.compress(trace)
    yield subprocess.check_output(["zstd", "-c"], input=trace)
    for method in zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED:
        for name, member in ("a/a.nettrace", trace), ("a.trace/perf.data.txt", PERF):
            data = io.BytesIO()
            with zipfile.ZipFile(data, "w", method) as packed:
                packed.writestr("a.trace/perf-41.map", "7f0000001000 40 Shop.Cart::Add()\n")
                packed.writestr(name, member)
            yield data.getvalue()


def pdb():
    runtime = Runtime.of_sdk()
    yield runtime.app("Lines", "-debug:portable").with_suffix(".pdb").read_bytes()
    yield runtime.app("Lines", "-debug:embedded").read_bytes()
    yield (
        published.publish("Lines", "10.0", PublishReadyToRun=True).with_suffix(".dll").read_bytes()
    )
    yield (Runtime.of_version("8.0").framework() / "System.Web.HttpUtility.dll").read_bytes()


def perf_map():
    yield b"7f0000001000 40 Shop.Cart::Add()\r\n0x7f0000001020 0x100 JS:*run a.js:1\n10 8 x\n"


def replies():
    words = ["dotnet Shop.dll", "Linux", "x64", "Shop", "8.0.11+a"]
    strings = b"".join(struct.pack("<I", len(w) + 1) + nettrace_builder.utf16(w) for w in words)
    yield ipc_message(0x00FF, struct.pack("<Q16x", 7) + strings)
    yield ipc_message(0xFFFF, struct.pack("<I", 0x80131385))
    yield b"0\nRecording 1: name=a (running)\n"
    yield b"-1\njava.lang.IllegalArgumentException: Unknown diagnostic command\n"
    with jvm.start(jvm.Jdk.of_machine(), "Hang") as app:
        yield subprocess.check_output([jvm.Jdk.of_machine().tool("jstack"), str(app.pid)])
    counter = struct.pack("<II8xI24s4s", 48, 20, 44, b"sun.rt.jvmCapabilities", b"1")
    yield struct.pack("<4s20xI4x", b"\xca\xfe\xc0\xc0", 32) + counter


def request_events():
    """A request with a query and a call over a new connection."""
    request, call, step = b"\1\x11\0\0", b"\1\x11\x10\0", b"\1\x11\x11\0"
    matched = b"\0.EndpointMatched\0\3Method\0GET\0Path\0/a/1\0Values\0[id, 1]\0"
    lines = [b"\0" + request + b"GET\0/a/1\0", b"\2" + request + matched]
    lines += [b"\3" + call + b"\0Command\0\1CommandText\0SELECT $a$b$a$, 'c', \"d\" /* e */\0"]
    lines += [b"\4" + call + b"\0Command\0\0", b"\x08" + call + b"http\0host\0P\0"]
    lines += [b"\x0b" + step + b"InterNetwork:16:{0,80,127,0,0,1}\0", b"\x0c" + step]
    yield b"\n".join([*lines, b"\x09" + call, b"\1" + request])


def agent_ring():
    code, stack = 0x7F0000001000, 0x7FFC00000000
    frames = b"".join(struct.pack("<QQ", stack + 16 * i + 16, code + i) for i in range(8))
    registers = struct.pack("<17Q", *[stack] * 16, code)
    copy = struct.pack("<4Q", 0x10000, 16, code, 0)
    size = 72 + len(registers) + len(frames) + len(copy)
    head = struct.pack("<Q4I2Q8xI4x16s", 0, size, 0, 7, len(frames), 1000, 1, len(copy), b"worker")
    yield (head + registers + frames + copy) * 3


def gcdump():
    yield gcdump_builder.shop(3, orders=3).bytes()
    log = "sideflame heap 1\nfield 4 1 items\nstatics 4 A\nsize 3 5000000000\nspace 9 gen 2\n"
    yield gcdump_builder.shop(20).bytes(log + "rss 1 2 3 4 5\nunreachable 1 8\ncaveat some\n")


def hprof():
    yield hprof_builder.shop(3).bytes()
    yield hprof_builder.shop(3, id_size=4).bytes(backwards=True)


def hotspot():
    yield bytes(range(256))


def clr_heap():
    yield bytes(range(8))


def command_line():
    yield b"-f\ntrue\n--tristate:false\n-n5\n-d\n01:02:03\n--interval=99hz\n-s\n1.5GiB\n--\nls"
    yield b"-a\n0x55d0\nA:0xf:5:k=v;l=w,B\ncpu-sampling,gc-verbose\ngc+jit\nverbose\nName:x,Id:1"
    yield b"14:03:07.5\n2.5s\nCart.*(int)\nShop.Cart.Add(int)\ncpu>80%:30s\npod!=a*,pid=1\n[::1]:80"


if __name__ == "__main__":
    seeds = list(globals()[sys.argv[1]]())  # all or none: a folder with any counts as seeded
    for number, seed in enumerate(seeds):
        Path(sys.argv[2], f"seed-{number}").write_bytes(seed)
