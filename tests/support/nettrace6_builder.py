"""Write small nettrace files of version 6, after NetTraceFormat.md and UniversalProviders.md of
microsoft/perfview, and with the habits of microsoft/one-collect, which collect-linux runs.

Events belong to the process in `Trace6.pid`.
"""

import struct

from nettrace_builder import MS, SAMPLER_TID, Rows, Trace, varint

EVENTS, SYSTEM = "Universal.Events", "Universal.System"
TRACE, EVENT, METADATA, SEQUENCE_POINT, STACK, THREAD, REMOVE_THREAD, LABELS = range(1, 9)
FORGET_THREADS, FORGET_METADATA = 1, 2
VARUINT, UTF8 = 21, 23
KERNEL = 0xFFFF_8000_0000_0000
KERNEL_TEXT = 0xFFFF_FFFF_8100_0000
JIT = "/memfd:doublemapper (deleted)"

FIELDS = {
    "cpu": "Value",
    "cswitch": "Value",
    "ExistingProcess": "NamespaceId Name NamespaceName",
    "ProcessMapping": "Id StartAddress EndAddress FileOffset FileName MetadataId",
    "ProcessSymbol": "Id MappingId StartAddress EndAddress Name",
    "ProcessMappingMetadata": "Id SymbolMetadata VersionMetadata",
}


def string(text):
    return varint(len(text.encode())) + text.encode()


def sized(data):
    return struct.pack("<H", len(data)) + data


def values(*items):
    return b"".join(varint(i) if isinstance(i, int) else sized(i.encode()) for i in items)


# Two lists, with every kind of label.
LABEL_LISTS = b"".join(
    [
        struct.pack("<II", 1, 2),
        b"\1" + bytes(range(16)) + b"\2" + bytes(range(16)) + b"\3" + bytes(range(16)),
        b"\4spanspan\x85" + string("key") + string("value"),
        b"\6" + string("number") + varint(300) + b"\7\0\x08keywords\x09\4\x8a\1",
    ]
)


class Rows6(Rows):
    def _labels(self, count):
        return count // 2 % 3

    def add(self, *row):
        super().add(*row)
        del self.data[self.ends[-1] :]  # no padding

    def _plain_header(self, row, is_sorted):
        metadata, sequence, capture, thread, stack, ticks, size = row
        fields = metadata | is_sorted << 31, sequence, thread, capture, 0, stack, ticks
        return struct.pack("<IIIQQIIQII", 48 + size, *fields, self._labels(len(self.ends)), size)

    def _compressed_header(self, row, is_sorted):
        metadata, sequence, capture, thread, stack, ticks, size = row
        last, count = self.last, len(self.ends)
        step = (sequence - last[1] - 1) % 2**32
        parts = [
            (1, metadata != last[0], varint(metadata)),
            (2, step or capture != last[2], varint(step) + varint(capture) + varint(0)),
            (4, thread != last[3], varint(thread)),
            (8, stack != last[4], varint(stack)),
            (0, True, varint((ticks - last[5]) % 2**64)),
            (16, count % 2 == 0, varint(self._labels(count))),
            (64, is_sorted, b""),
            (128, size != last[6], varint(size)),
        ]
        flags = sum(flag for flag, present, _ in parts if present)
        return bytes([flags]) + b"".join(data for _, present, data in parts if present)


class Trace6(Trace):
    def __init__(self, interval=MS, minor=0, keys=(), **options):
        """With `minor`, whatever can grow has bytes that only a later version knows."""
        super().__init__(**options)
        self.pid, self.extra = 4242, b"\x63new" * minor
        self.threads, self.thread_names, self.thread_count, self.ids = {}, {}, 0, 0
        self.has_labels = False
        self.type_options = b"\x08\4\x09\1"  # level 4, version 1
        self.one_capture = False  # one-collect numbers all events as one thread's

        keys = {"HardwareThreadCount": 2, "ExpectedCPUSamplingRate": interval, **dict(keys)}
        keys = [string(key) + string(str(value)) for key, value in keys.items() if value]
        header = struct.pack("<8H", 2024, 2, 4, 29, 12, 34, 56, 0)
        header += struct.pack("<QQII", self.start_ticks, self.hertz, self.pointer_size, len(keys))
        self.data = bytearray(b"Nettrace" + struct.pack("<III", 0, 6, minor))
        self.block(TRACE, header + b"".join(keys))
        self.header_size = len(self.data)

    def _start_blocks(self):
        self.metadata, self.new_threads, self.new_stacks = b"", b"", []
        self.rows = Rows6(self.compressed)

    def block(self, kind, content):
        self.data += struct.pack("<I", kind << 24 | len(content)) + content
        return len(self.data) - len(content)

    def flush(self):
        if self.extra:
            self.block(200, self.extra)
        if self.metadata:
            self.block(METADATA, sized(self.extra) + self.metadata)
        if self.new_stacks:
            first = len(self.stack_ids) - len(self.new_stacks) + 1
            stacks = b"".join(struct.pack("<I", len(stack)) + stack for stack in self.new_stacks)
            self.block(STACK, struct.pack("<II", first, len(self.new_stacks)) + stacks)
        if self.new_threads:
            self.block(THREAD, self.new_threads)
        if self.rows.data:
            if not self.has_labels:
                self.block(LABELS, LABEL_LISTS)
            self.has_labels = True
            header = self.rows.header(len(self.extra))
            start = self.block(EVENT, header + self.rows.data) + len(header)
            self.event_ends += [start + end for end in self.rows.ends]
        self._start_blocks()

    def sequence_point(self, flags=0):
        self.flush()
        threads = [] if self.one_capture else [values(*item) for item in self.sequences.items()]
        head = struct.pack("<QII", self._ticks(self.now), flags, len(threads))
        self.block(SEQUENCE_POINT, head + b"".join(threads))
        self.stack_ids, self.has_labels = {}, False
        if flags & FORGET_THREADS:
            self.threads, self.sequences, self.thread_count = {}, {}, 0
        if flags & FORGET_METADATA:
            self.types = {}

    def remove_thread(self, tid):
        self.flush()
        index = self.threads.pop((self.pid, tid))
        self.block(REMOVE_THREAD, values(index, self.sequences.pop(index, 0)))

    def finish(self, rundown=False):
        return super().finish(rundown)[:-1] + bytes(4)

    def _type_id(self, provider, event_id, name):
        key = provider, event_id
        if key not in self.types:
            self.types[key] = len(self.types) + 1
            fields = FIELDS.get(name, "").split()
            row = varint(self.types[key]) + string(provider) + varint(event_id) + string(name)
            row += struct.pack("<H", len(fields))
            for field in fields:
                code = UTF8 if field.endswith(("Name", "Metadata")) else VARUINT
                row += sized(string(field) + bytes([code]) + self.extra)
            self.metadata += sized(row + sized(self.type_options) + self.extra)
        return self.types[key]

    def _thread(self, tid, pid=None):
        key = self.pid if pid is None else pid, tid
        if key not in self.threads:
            self.threads[key] = index = self.thread_count
            self.thread_count += 1
            row = values(index, 2, key[0], 3, tid) + b"\4" + string("key") + string("value")
            if tid in self.thread_names:
                row += b"\1" + string(self.thread_names[tid])
            self.new_threads += sized(row)
        return self.threads[key]

    def lose(self, count, capture=SAMPLER_TID):
        super().lose(count, self._thread(capture))

    def event(self, ms, provider, event_id, payload=b"", name="", tid=1, capture=None, stack=0):
        index = self._thread(0, pid=0) if self.one_capture else self._thread(capture or tid)
        super().lose(1, index)
        type_id = self._type_id(provider, event_id, name)
        row = type_id, self.sequences[index], index, self._thread(tid), stack, self._ticks(ms)
        self.rows.add(*row, payload, True)  # TraceEvent follows threads only at sorted rows
        self.now = max(self.now, ms)

    def _system(self, event_id, name, *items):
        self.event(self.now, SYSTEM, event_id, values(*items), name, tid=0)

    def process(self, pid, name):
        self.pid = pid
        self._system(0, "ExistingProcess", 1, name, "Unknown")

    def mapping(self, start, end, path, offset=0, mapping_id=None):
        self.ids += 1
        mapping_id = mapping_id or self.ids
        self._system(5, "ProcessMappingMetadata", self.ids, "", "")
        self._system(3, "ProcessMapping", mapping_id, start, end, offset, path, self.ids)
        return mapping_id

    def symbol(self, mapping_id, start, end, name):
        self.ids += 1
        self._system(4, "ProcessSymbol", self.ids, mapping_id, start, end, name)

    def code(self, path, start, *names):
        """Map a file with these symbols, and return an address in each."""
        bounds = (KERNEL, 2**64 - 1) if start >= KERNEL else (start, start + 0x10000)
        mapping_id = self.mapping(*bounds, path)
        starts = [start + 0x100 * i for i in range(len(names))]
        for first, name in zip(starts, names, strict=True):
            self.symbol(mapping_id, first, first + 0x7F, name)
        return [first + 0x10 for first in starts]

    def cpu(self, frames, tid=1, count=1, value=1):
        for _ in range(count):
            stack = self._stack_id(frames)
            self.event(self.now + value, EVENTS, 1, values(value), "cpu", tid, stack=stack)

    def wait(self, frames, ms, tid=1):
        payload = values(round(ms * self.hertz / 1000))
        self.event(self.now, EVENTS, 2, payload, "cswitch", tid, stack=self._stack_id(frames))
        self.now += ms


def machine(rounds=10, flags=FORGET_THREADS, **options):
    """An app that runs 10 ms and waits 15 ms a round, and a database at the same addresses."""
    trace = Trace6(**options)
    trace.one_capture = True
    trace.thread_names[11] = "Größe worker"
    trace.process(10, "Shop")
    main, add = trace.code(
        JIT,
        0x7F00_0000_0000,
        "void [Shop] Shop.Program::Main(string[])[QuickJitted]",
        "instance void [Shop] Shop.Cart::Add(int32)[OptimizedTier1]",
    )
    (write,) = trace.code("/usr/lib/libc.so.6", 0x7F10_0000_0000, "write")
    sys_write, schedule = trace.code("vmlinux", KERNEL_TEXT, "ksys_write", "schedule")
    trace.process(20, "db")
    (query,) = trace.code("/usr/bin/db", 0x7F00_0000_0000, "db::Query(char const*)")
    for _ in range(rounds):
        trace.pid = 10
        trace.cpu([main, add], tid=11, count=7)
        trace.cpu([main, write, sys_write], tid=11, count=3)
        trace.wait([main, write, sys_write, schedule], 15, tid=11)
        trace.pid = 20
        trace.cpu([query], tid=21, count=5)
        trace.sequence_point(flags)
    return trace
