"""Heap dumps in the JVM's format, built byte by byte."""

import struct

OBJECT, BYTE, INT = 2, 8, 10


class Hprof:
    """Methods return the id of what they add. Objects lie as a default JVM would place them."""

    def __init__(self, id_size=8):
        self.id_size, self.records, self.items = id_size, [], []
        self.texts, self.address = {}, 0x10000
        self.header_size, self.array_header_size = (12, 16) if id_size == 8 else (8, 12)

    def id(self, value):
        return value.to_bytes(self.id_size, "big")

    def record(self, tag, body):
        return struct.pack(">BII", tag, 0, len(body)) + body

    def text(self, text):
        if text not in self.texts:
            self.texts[text] = self.id(len(self.texts) + 1)
            self.records.append(self.record(1, self.texts[text] + text.encode()))
        return self.texts[text]

    def place(self, size):
        address = self.address
        self.address += (size + 7) // 8 * 8
        return address

    def declare(self, name):
        address = self.place(104)
        body = struct.pack(">I", address) + self.id(address) + bytes(4) + self.text(name)
        self.records.append(self.record(2, body))
        return address

    def define(self, address, *fields, parent=0, loader=0, **statics):
        """All its fields are references."""
        item = b"\x20" + self.id(address) + bytes(4) + self.id(parent) + self.id(loader)
        item += self.id(0) * 4 + struct.pack(">IHH", 0, 0, len(statics))
        item += b"".join(self.text(n) + bytes([OBJECT]) + self.id(v) for n, v in statics.items())
        item += struct.pack(">H", len(fields))
        self.items.append(item + b"".join(self.text(name) + bytes([OBJECT]) for name in fields))
        return address

    def type(self, name, *fields, **rest):
        return self.define(self.declare(name), *fields, **rest)

    def instance(self, of, *values):
        address = self.place(self.header_size + 4 * len(values))
        head = b"\x21" + self.id(address) + bytes(4) + self.id(of)
        body = b"".join(map(self.id, values))
        self.items.append(head + struct.pack(">I", len(body)) + body)
        return address

    def array(self, of, values):
        address = self.place(self.array_header_size + 4 * len(values))
        head = b"\x22" + self.id(address) + struct.pack(">II", 0, len(values)) + self.id(of)
        self.items.append(head + b"".join(map(self.id, values)))
        return address

    def byte_array(self, length):
        address = self.place(self.array_header_size + length)
        head = b"\x23" + self.id(address) + struct.pack(">IIB", 0, length, BYTE)
        self.items.append(head + bytes(length))
        return address

    def thread(self, address, local):
        """A thread that runs Shop.work(), with one local variable."""
        owner = self.type("Shop")
        frame = self.id(1) + self.text("work") + self.text("()V") + self.id(0)
        self.records.append(self.record(4, frame + struct.pack(">II", owner, 1)))
        self.records.append(self.record(5, struct.pack(">III", 2, 1, 1) + self.id(1)))
        self.items.append(b"\x08" + self.id(address) + struct.pack(">II", 1, 2))
        self.items.append(b"\x03" + self.id(local) + struct.pack(">II", 1, 0))

    def bytes(self, *, backwards=False):
        """With `backwards`, objects come before their classes, and both before their names."""
        step = -1 if backwards else 1
        parts = [*self.records, self.record(0x1C, b"".join(self.items[::step]))]
        header = b"JAVA PROFILE 1.0.2\0" + struct.pack(">IQ", self.id_size, 0)
        return header + b"".join(parts[::step]) + self.record(0x2C, b"")


def shop(sessions, id_size=8):
    """Sessions of 100 bytes of data in a static array, and one of each special reference."""
    dump = Hprof(id_size)
    session = dump.type("shop/Cart$Session", "data")
    items = [dump.instance(session, dump.byte_array(100)) for _ in range(sessions)]
    dump.type("shop/Cart", all=dump.array(dump.type("[Lshop/Cart$Session;"), items))

    reference = dump.type("java/lang/ref/Reference", "referent", "next")
    final = dump.type("java/lang/ref/FinalReference", parent=reference)
    entry = dump.type("java/lang/ThreadLocal$ThreadLocalMap$Entry", "value", parent=reference)
    variable = dump.instance(dump.type("java/lang/ThreadLocal"))
    dump.type("shop/Context", current=variable)
    table = dump.array(
        dump.type("[Ljava/lang/ThreadLocal$ThreadLocalMap$Entry;"),
        [dump.instance(entry, dump.instance(dump.type("shop/User")), variable, 0)],
    )
    locals_ = dump.instance(dump.type("java/lang/ThreadLocal$ThreadLocalMap", "table"), table)
    queued = dump.instance(final, dump.instance(dump.type("shop/File")), variable)
    dump.thread(dump.instance(dump.type("java/lang/Thread", "threadLocals"), locals_), queued)
    return dump
