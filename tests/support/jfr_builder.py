"""Write JFR files by hand, for the cases that no JVM can be made to produce."""

import random
import struct
from collections import Counter

MS = 1_000_000
START_NS = 1_700_000_000 * 10**9
PRIMITIVES = ["boolean", "byte", "char", "short", "int", "long", "float", "double"]
STRING = "java.lang.String"
IN_NEW_TLAB, OUTSIDE_TLAB = "jdk.ObjectAllocationInNewTLAB", "jdk.ObjectAllocationOutsideTLAB"
# A field is "name type", then any of: pool, array, ticks, span.
SAMPLE = ["startTime long ticks", "sampledThread java.lang.Thread pool"]
SAMPLE += ["stackTrace jdk.types.StackTrace pool", "state jdk.types.ThreadState pool"]
CAUSED = ["startTime long ticks", "duration long span", "eventThread java.lang.Thread pool"]
CAUSED += ["stackTrace jdk.types.StackTrace pool"]
CLASS = "java.lang.Class pool"
TYPES = {
    **{name: [] for name in [*PRIMITIVES, STRING, "jdk.jfr.Timestamp", "jdk.jfr.Timespan"]},
    "jdk.types.Symbol": [f"string {STRING}"],
    "jdk.types.FrameType": [f"description {STRING}"],
    "jdk.types.ThreadState": [f"name {STRING}"],
    "java.lang.Class": ["name jdk.types.Symbol pool"],
    "java.lang.Thread": [
        *(f"osName {STRING}", "osThreadId long", f"javaName {STRING}", "virtual boolean")
    ],
    "jdk.types.Method": [
        *(f"type {CLASS}", "name jdk.types.Symbol pool", "descriptor jdk.types.Symbol pool")
    ],
    "jdk.types.StackFrame": [
        *("method jdk.types.Method pool", "lineNumber int", "type jdk.types.FrameType pool")
    ],
    "jdk.types.StackTrace": ["truncated boolean", "frames jdk.types.StackFrame array"],
}
EVENTS = {
    "jdk.ExecutionSample": SAMPLE,
    "jdk.NativeMethodSample": SAMPLE,
    "profiler.WallClockSample": [*SAMPLE, "samples int"],
    "jdk.CPUTimeSample": [*CAUSED, "failed boolean", "samplingPeriod long span"],
    "jdk.ObjectAllocationSample": [*CAUSED, f"objectClass {CLASS}", "weight long"],
    IN_NEW_TLAB: [*CAUSED, f"objectClass {CLASS}", "tlabSize long"],
    OUTSIDE_TLAB: [*CAUSED, f"objectClass {CLASS}", "allocationSize long"],
    "jdk.JavaMonitorEnter": [*CAUSED, f"monitorClass {CLASS}"],
    "jdk.JavaExceptionThrow": [*CAUSED, f"message {STRING}", f"thrownClass {CLASS}"],
    "jdk.ActiveSetting": ["startTime long ticks", "id long", f"name {STRING}", f"value {STRING}"],
    "jdk.ActiveRecording": ["startTime long ticks", f"name {STRING}"],
    "jdk.DataLoss": ["startTime long ticks", "amount long"],
}


def integer(value):
    value &= 2**64 - 1
    out = bytearray()
    while value >= 0x80 and len(out) < 8:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*out, value])


def string(text):
    data = text if isinstance(text, bytes) else (text or "").encode()
    return b"\0" if text is None else b"\3" + integer(len(data)) + data


def record(type_id, body, is_padded=True):
    """Its size may be padded to four bytes, as the JVM often has it."""
    if not is_padded and len(body) < 120:
        return integer(1 + len(integer(type_id)) + len(body)) + integer(type_id) + body
    size = 4 + len(integer(type_id)) + len(body)
    padded = bytes(size >> shift & 0x7F | (shift < 21) << 7 for shift in (0, 7, 14, 21))
    return padded + integer(type_id) + body


class Chunk:
    """`shuffle`, a random.Random, gives the types other ids and their fields another order."""

    def __init__(self, *, start_s=0, ticks_per_s=10**9, types=None, events=None, shuffle=None):
        self.start_s, self.ticks_per_s = start_s, ticks_per_s
        self.event_names = {*EVENTS, *(events or {})}
        described = {**TYPES, **(types or {}), **EVENTS, **(events or {})}
        self.types = {name: [f.split() for f in fields] for name, fields in described.items()}
        ids = shuffle.sample(range(2, 5000), len(described)) if shuffle else range(2, 5000)
        self.ids = dict(zip(self.types, ids, strict=False))
        for fields in self.types.values() if shuffle else ():
            shuffle.shuffle(fields)
        self.first_key = shuffle.choice([1, 2**40, 2**63]) if shuffle else 1
        self.pools, self.records = {}, []
        self.is_padded = True

    def constant(self, type_name, value):
        data = value if isinstance(value, bytes) else self.value(type_name, value)
        pool = self.pools.setdefault(type_name, {})
        return pool.setdefault(data, self.first_key + len(pool))

    def value(self, type_name, value):
        """A struct is a dict, or the value of its one field."""
        fields = self.types[type_name]
        if fields:
            value = value if isinstance(value, dict) else {fields[0][0]: value}
            return b"".join(self.field(field, value.get(field[0])) for field in fields)
        if type_name == STRING:
            return string(value)
        return bytes([value or 0]) if type_name in ("boolean", "byte") else integer(value or 0)

    def field(self, field, value):
        name, type_name, *traits = field
        if "array" in traits:
            one = [name, type_name, *(trait for trait in traits if trait != "array")]
            return integer(len(value or [])) + b"".join(self.field(one, v) for v in value or [])
        if "pool" in traits:
            is_key = value is None or isinstance(value, int)
            return integer(value or 0 if is_key else self.constant(type_name, value))
        if "ticks" in traits or "span" in traits:
            value = (value or 0) * self.ticks_per_s // 10**9
        return self.value(type_name, value)

    def stack(self, text, truncated=False):
        """ "a/B.root;a/B.leaf", where a frame may end in ":LINE", then in "@KIND"."""
        frames = []
        for frame in reversed(text.split(";")):
            frame, _, kind = frame.partition("@")
            frame, _, line = frame.partition(":")
            holder, _, name = frame.rpartition(".")
            method = {"type": holder, "name": name, "descriptor": "()V"}
            kind = kind or "JIT compiled"
            frames.append({"method": method, "lineNumber": int(line or 7), "type": kind})
        return self.constant("jdk.types.StackTrace", {"truncated": truncated, "frames": frames})

    def encode(self, event, stack=None, *, ms=0, thread="main", tid=1, **fields):
        who = {"javaName": thread, "osThreadId": tid, "virtual": not tid}
        common = {"startTime": ms * MS, "sampledThread": who, "eventThread": who}
        common["stackTrace"] = self.stack(stack) if isinstance(stack, str) else stack
        return record(self.ids[event], self.value(event, {**common, **fields}), self.is_padded)

    def add(self, event, *args, **fields):
        self.records.append(self.encode(event, *args, **fields))
        return self

    def sample(self, stack, state="STATE_RUNNABLE", **fields):
        return self.add("jdk.ExecutionSample", stack, state=state, **fields)

    def setting(self, event, name, value):
        return self.add("jdk.ActiveSetting", id=self.ids[event], name=name, value=value)

    def metadata(self, renamed=None):
        strings = {}

        def element(tag, children=(), **attributes):
            words = [tag, *(str(w) for pair in attributes.items() for w in pair)]
            tag, *pairs = (integer(strings.setdefault(w, len(strings))) for w in words)
            counted = [integer(len(attributes)), *pairs, integer(len(children)), *children]
            return b"".join([tag, *counted])

        def field(name, type_name, *traits):
            times = {"ticks": "jdk.jfr.Timestamp", "span": "jdk.jfr.Timespan"}
            notes = [{"class": self.ids[times[t]], "value": "TICKS"} for t in traits if t in times]
            more = {"class": self.ids[type_name]}
            more |= {"constantPool": "true"} if "pool" in traits else {}
            more |= {"dimension": 1} if "array" in traits else {}
            return element("field", [element("annotation", **n) for n in notes], name=name, **more)

        classes = []
        for name, fields in self.types.items():
            more = {"superType": "jdk.jfr.Event"} if name in self.event_names else {}
            if name.startswith("jdk.types.") and len(fields) == 1:
                more["simpleType"] = "true"
            members = [field(*f) for f in fields]
            stored = (renamed or {}).get(name, name)
            classes.append(element("class", members, name=stored, id=self.ids[name], **more))
        root = element("root", [element("metadata", classes), element("region")])
        return record(0, b"\0\0\1" + integer(len(strings)) + b"".join(map(string, strings)) + root)

    def checkpoint(self):
        body = b"\0\0\0\1" + integer(len(self.pools))
        for name, pool in self.pools.items():
            body += integer(self.ids[name]) + integer(len(pool))
            body += b"".join(integer(key) + data for data, key in pool.items())
        return record(1, body)

    def flush(self):
        """As JDK 14 and later do every second."""
        self.records += [self.checkpoint(), self.metadata()]
        return self

    def bytes(self):
        events, pools, metadata = b"".join(self.records), self.checkpoint(), self.metadata()
        pools_at = 68 + len(events)
        places = (pools_at + len(pools) + len(metadata), pools_at, pools_at + len(pools))
        clock = (START_NS + self.start_s * 10**9, 10**9, 0, self.ticks_per_s)
        return (
            b"FLR\0" + struct.pack(">2H7QI", 2, 1, *places, *clock, 1) + events + pools + metadata
        )


def mixed(**options):
    """A chunk with samples of every kind."""
    chunk = Chunk(**options).setting("jdk.ExecutionSample", "period", "10 ms")
    for i in range(30):
        chunk.sample("a/App.main;a/App.hot" if i % 3 else "a/App.main;a/App.cold", ms=10 * i + 10)
    chunk.add("jdk.NativeMethodSample", "a/App.main;a/App.accept@Native")
    chunk.add(IN_NEW_TLAB, "a/App.fill", objectClass="[B", tlabSize=3000)
    chunk.add(OUTSIDE_TLAB, "a/App.big", objectClass="[J", allocationSize=900)
    chunk.add("jdk.JavaMonitorEnter", "a/App.save", ms=50, duration=40 * MS, monitorClass="a/Db")
    chunk.add("jdk.JavaMonitorEnter", "a/App.load", ms=99, duration=MS, monitorClass="a/Db")
    thrown = "a/App.pay;a/No.<init>;java/lang/Exception.<init>;java/lang/Throwable.<init>"
    return chunk.add("jdk.JavaExceptionThrow", thrown, message="no", thrownClass="a/No")


def busy(megabytes, longest_burst, lock_share=0.02):
    """A chunk with bursts of equal events, and what they add up to, by kind of sample."""
    dice = random.Random(megabytes)
    chunk = Chunk()
    choices = []
    for _ in range(1000):
        method, amount = dice.randrange(20), 1 + dice.getrandbits(dice.choice([6, 12, 20, 29]))
        is_lock = dice.random() < lock_share
        event = "jdk.JavaMonitorEnter" if is_lock else dice.choice([IN_NEW_TLAB, OUTSIDE_TLAB])
        fields = dict.fromkeys(["objectClass", "monitorClass"], "A")
        fields |= dict.fromkeys(["duration"] if is_lock else ["tlabSize", "allocationSize"], amount)
        chunk.is_padded = dice.random() < 0.1
        data = chunk.encode(event, f"a/App.m{method}", ms=dice.randrange(1000), **fields)
        choices.append((data, "lock" if is_lock else "alloc", f"a.App.m{method}();A", amount))
    weights = {"alloc": Counter(), "lock": Counter(), "events": Counter()}
    size = 0
    while size < megabytes * 2**20:
        (data, kind, stack, amount), count = dice.choice(choices), dice.randint(1, longest_burst)
        chunk.records.append(data * count)
        weights[kind][stack] += amount * count
        weights["events"][kind] += count
        size += len(data) * count
    return chunk, weights
