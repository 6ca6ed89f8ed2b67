"""Write small nettrace files, after NetTraceFormat_v5.md of microsoft/perfview.

Times are in milliseconds. Stacks are lists from the root to the leaf; a frame is an address, or
"Namespace.Type::Method", which gets an address here and a name in the rundown.
"""

import struct

SAMPLER = "Microsoft-DotNETCore-SampleProfiler"
RUNTIME = "Microsoft-Windows-DotNETRuntime"
RUNDOWN = "Microsoft-Windows-DotNETRuntimeRundown"
SAMPLER_TID = 9999
MODULE_ID = 0x7000
METHOD_SIZE = 0x80
MS = 1_000_000
BLOCK_SIZE = 100_000


def utf16(text):
    return text.encode("utf-16-le", "surrogatepass") + b"\0\0"


def varint(value):
    out = bytearray()
    while value >= 0x80:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes(out) + bytes([value])


class Rows:
    """The content of an event or metadata block."""

    def __init__(self, compressed):
        self.compressed = compressed
        self.data = bytearray()
        self.ends = []
        self.times = []
        self.last = (0, 0, 0, 0, 0, 0, 0)

    def add(self, metadata, sequence, capture, tid, stack, ticks, payload, is_sorted=False):
        row = (metadata, sequence, capture, tid, stack, ticks, len(payload))
        encode = self._compressed_header if self.compressed else self._plain_header
        self.data += encode(row, is_sorted) + payload
        self.ends.append(len(self.data))
        if not self.compressed:
            self.data += bytes(-len(self.data) % 4)
        self.times.append(ticks)
        self.last = row

    def _plain_header(self, row, is_sorted):
        metadata, sequence, capture, tid, stack, ticks, size = row
        fields = (metadata | is_sorted << 31, sequence, tid, capture, 0, stack, ticks, size)
        return struct.pack("<IIIQQIIQ32xI", 76 + size + -size % 4, *fields)

    def _compressed_header(self, row, is_sorted):
        metadata, sequence, capture, tid, stack, ticks, size = row
        last = self.last
        step = (sequence - last[1] - (metadata != 0)) % 2**32
        has_activity = len(self.ends) == 1 and metadata
        parts = [
            (1, metadata != last[0], varint(metadata)),
            (2, step or capture != last[2], varint(step) + varint(capture) + varint(0)),
            (4, tid != last[3], varint(tid)),
            (8, stack != last[4], varint(stack)),
            (0, True, varint((ticks - last[5]) % 2**64)),
            (16 | 32, has_activity, bytes(range(32))),
            (64, is_sorted, b""),
            (128, size != last[6], varint(size)),
        ]
        flags = sum(flag for flag, present, _ in parts if present)
        return bytes([flags]) + b"".join(data for _, present, data in parts if present)

    def header(self, reserved):
        times = min(self.times), max(self.times)
        return struct.pack("<HHQQ", 20 + reserved, self.compressed, *times) + b"\xee" * reserved


class Trace:
    def __init__(self, version=4, pointer_size=8, compressed=True, hertz=10**9, reserved=0):
        self.version, self.pointer_size, self.compressed = version, pointer_size, compressed
        self.hertz, self.reserved = hertz, reserved
        self.start_ticks = 5000 * hertz
        self.now = 0
        self.event_ends = []  # the offset just past each event
        self.sequences, self.types, self.addresses, self.stack_ids = {}, {}, {}, {}
        self._start_blocks()

        self.data = bytearray(b"Nettrace\x14\0\0\0!FastSerialization.1")
        self._begin("Trace", version, 4)
        self.data += struct.pack("<8H", 2024, 2, 4, 29, 12, 34, 56, 0)
        self.data += struct.pack("<QQIIII", self.start_ticks, hertz, pointer_size, 4242, 2, MS)
        self.data.append(6)
        self.header_size = len(self.data)

    def _start_blocks(self):
        self.metadata, self.rows = Rows(self.compressed), Rows(self.compressed)
        self.new_stacks = []

    def _begin(self, name, version, oldest_reader):
        self.data += b"\5\5\1" + struct.pack("<III", version, oldest_reader, len(name))
        self.data += name.encode() + b"\6"

    def block(self, name, content, size=None, version=2):
        """Append a block as it is, and return the offset of its content."""
        self._begin(name, version, version)
        self.data += struct.pack("<I", len(content) if size is None else size)
        self.data += bytes(-len(self.data) % 4) + content + b"\6"
        return len(self.data) - 1 - len(content)

    def flush(self):
        """End the current block of events."""
        if self.metadata.data:
            self.block("MetadataBlock", self.metadata.header(self.reserved) + self.metadata.data)
        if self.new_stacks:
            first = len(self.stack_ids) - len(self.new_stacks) + 1
            stacks = b"".join(struct.pack("<I", len(stack)) + stack for stack in self.new_stacks)
            self.block("StackBlock", struct.pack("<II", first, len(self.new_stacks)) + stacks)
        if self.rows.data:
            header = self.rows.header(self.reserved)
            start = self.block("EventBlock", header + self.rows.data) + len(header)
            self.event_ends += [start + end for end in self.rows.ends]
        self._start_blocks()

    def sequence_point(self):
        """After this, stack ids start again from 1."""
        self.flush()
        threads = b"".join(struct.pack("<QI", *item) for item in self.sequences.items())
        head = struct.pack("<QI", self._ticks(self.now), len(self.sequences))
        self.block("SPBlock", head + threads)
        self.stack_ids = {}

    def finish(self, rundown=True):
        if rundown:
            self.rundown()
        self.flush()
        return bytes(self.data) + b"\1"

    def _ticks(self, ms):
        return self.start_ticks + round(ms * self.hertz / 1000)

    def _type_id(self, provider, event_id, name):
        key = provider, event_id
        if key not in self.types:
            self.types[key] = len(self.types) + 1
            payload = struct.pack("<I", self.types[key]) + utf16(provider)
            payload += struct.pack("<I", event_id) + utf16(name) + struct.pack("<QIII", 0, 1, 4, 0)
            if self.version >= 5:
                payload += struct.pack("<IBB", 1, 1, 10)  # an opcode
                payload += struct.pack("<IB", 3, 99) + b"new"  # a tag of some later version
            self.metadata.add(0, 0, 0, 0, 0, self.start_ticks, payload)
        return self.types[key]

    def address(self, frame):
        if isinstance(frame, int):
            return frame
        base = 0x7F12_0000_0000 if self.pointer_size == 8 else 0xF000_0000
        return self.addresses.setdefault(frame, base + 0x100 * len(self.addresses)) + 0x10

    def _stack_id(self, frames):
        if not frames:
            return 0
        stack = b"".join(
            self.address(f).to_bytes(self.pointer_size, "little") for f in frames[::-1]
        )
        if stack not in self.stack_ids:
            self.stack_ids[stack] = len(self.stack_ids) + 1
            self.new_stacks.append(stack)
        return self.stack_ids[stack]

    def lose(self, count, capture=SAMPLER_TID):
        self.sequences[capture] = (self.sequences.get(capture, 0) + count) % 2**32

    def event(self, ms, provider, event_id, payload=b"", name="", tid=1, capture=None, stack=0):
        capture = capture or tid
        self.lose(1, capture)
        type_id = self._type_id(provider, event_id, name)
        sequence = self.sequences[capture]
        self.rows.add(type_id, sequence, capture, tid, stack, self._ticks(ms), payload)
        self.now = max(self.now, ms)
        if len(self.rows.data) > BLOCK_SIZE:
            self.flush()

    def sample(self, ms, frames, tid=1, managed=True, stack_id=None):
        payload = struct.pack("<I", 2 if managed else 1)
        stack = stack_id or self._stack_id(frames)
        self.event(ms, SAMPLER, 0, payload, tid=tid, capture=SAMPLER_TID, stack=stack)

    def run(self, count, *threads):
        """Sample threads 1, 2... each millisecond. Each is a stack, or (stack, managed)."""
        for _ in range(count):
            ms = self.now + 1
            for tid, thread in enumerate(threads, 1):
                frames, managed = thread if isinstance(thread, tuple) else (thread, True)
                self.sample(ms, frames, tid, managed)
        return self

    def alternate(self, one, other, blocks):
        """Blocks of 10,000 samples of one thread whose stack keeps changing, made in bulk."""
        for _ in range(blocks):
            self.flush()
            self.run(1, one).run(1, other).run(1, one).run(1, other)
            self.rows.data += self.rows.data[self.rows.ends[1] :] * 4998
            self.lose(9996)
            self.now += 9996
            self.rows.times.append(self._ticks(self.now))
            self.flush()
        return self

    def method(self, ms, provider, event_id, start, frame):
        """A verbose method event: 143 loads, 144 unloads, and the rundown's 144 lists."""
        type_name, name, signature = [*frame.split("::"), "void  ()"][:3]
        payload = struct.pack("<QQQIII", start, MODULE_ID, start, METHOD_SIZE, 0x06000001, 8)
        payload += utf16(type_name) + utf16(name) + utf16(signature) + bytes(2)
        self.event(ms, provider, event_id, payload, tid=7)

    def rundown(self, module="/app/Shop.dll"):
        for frame, start in self.addresses.items():
            self.method(self.now, RUNDOWN, 144, start, frame)
        payload = struct.pack("<QQII", MODULE_ID, 1, 0, 0) + utf16(module) + utf16("") + bytes(46)
        self.event(self.now, RUNDOWN, 154, payload, tid=7)
        self.event(self.now, RUNDOWN, 146, bytes(2), tid=7)

    def process_info(self, command):
        payload = utf16(command) + utf16("Linux") + utf16("x64")
        self.event(self.now, "Microsoft-DotNETCore-EventPipe", 1, payload, "ProcessInfo", tid=7)

    def runtime_info(self, version):
        path = f"/usr/share/dotnet/shared/Microsoft.NETCore.App/{version}/libcoreclr.so"
        payload = bytes(25) + utf16("") + bytes(16) + utf16(path)
        self.event(self.now, RUNDOWN, 187, payload, tid=7)

    def own_event(self, event_id, payload):
        self.event(self.now, "Sideflame", event_id, payload, tid=8)

    def thread_name(self, tid, name):
        self.own_event(2, struct.pack("<Q", tid) + utf16(name))

    def promise_cpu_times(self):
        self.own_event(1, utf16("thread-cpu") + utf16("1"))

    def thread_cpu(self, tid, window, cpu, queued=0, idle_before=0):
        """What a thread did in the window that ends now. `cpu` is None if that is unknown."""
        self.now += 0.001  # after the samples that it covers
        cpu_ns = 2**64 - 1 if cpu is None else cpu * MS
        self.own_event(
            3, struct.pack("<5Q", tid, idle_before * MS, window * MS, cpu_ns, queued * MS)
        )


MAIN = "Shop.Program::Main"
SLEEP = "System.Threading.Thread::Sleep"


def shop(rounds=10, **options):
    """One thread spends 70, 20 and 10 percent in three methods, while another sleeps."""
    trace = Trace(**options)
    trace.process_info("/usr/bin/dotnet /app/Shop.dll")
    sleeper = ["Shop.Worker::Idle", SLEEP], False
    for _ in range(rounds):
        trace.run(7, [MAIN, "Shop.Cart::Add"], sleeper)
        trace.run(2, [MAIN, "Shop.Cart::Add", "Shop.Tax::Rate"], sleeper)
        trace.run(1, [MAIN, "Shop.Orders::ProcessOrder"], sleeper)
        trace.flush()
    return trace


def shop_stacks(rounds=10, wall=False):
    """The right answer for shop(), in samples, which are also milliseconds."""
    stacks = {
        "Shop.Program.Main();Shop.Cart.Add()": 7 * rounds,
        "Shop.Program.Main();Shop.Cart.Add();Shop.Tax.Rate()": 2 * rounds,
        "Shop.Program.Main();Shop.Orders.ProcessOrder()": rounds,
    }
    if wall:
        stacks["Shop.Worker.Idle();System.Threading.Thread.Sleep()"] = 10 * rounds
    return stacks


# Each could end a string, a line, an element or a script, or command a terminal.
HOSTILE_NAMES = [
    "</script><script>globalThis.hacked=1</script>",
    "<!--<script>",
    "<img src=x onerror='globalThis.hacked=1'>",
    "]]></title></svg>&amp;&lt",
    'quote" back\\slash\\u0041',
    "semi;colon 12",
    "%s%n@DATA@${1}",
    "Größe名前😀",
    "new\nline\ttab\rreturn",
    "\x1b[31mred\x1b]0;title\x07\x9b2J\x7f",
    "flip\u202ebreak\u2028bad\uffff\ud800",
]


def hostile():
    """One sample in each hostile name, which is also in every other text that a trace holds."""
    trace = Trace()
    everything = " ".join(HOSTILE_NAMES)
    trace.process_info(f"{HOSTILE_NAMES[2].replace(' ', chr(0x1B))}.dll {everything}")
    trace.thread_name(1, everything)
    trace.event(0, everything, 1, name=everything)
    for name in HOSTILE_NAMES:
        trace.run(1, [f"T::{name}"])
    trace.rundown(module="/app/<b>\x1b\"m&'.dll")
    return trace.finish(rundown=False)


def hostile_raw_names():
    """What --raw must call the frames of hostile(): the same, but for harmful characters."""
    harmful = dict.fromkeys(map(ord, "\x1b\x07\x9b\x7f\u202e\u2028\uffff\ud800"), "\ufffd")
    table = harmful | dict.fromkeys(map(ord, "\n\t\r"), " ")
    return [f"<b>\x1b\"m&'!T.{name}()".translate(table) for name in HOSTILE_NAMES]
