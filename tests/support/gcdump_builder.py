"""Small .gcdump files as dotnet-gcdump lays them out, for graphs that no runtime would give."""

import struct


def _string(text):
    return struct.pack("<i", -1) if text is None else struct.pack("<i", len(text)) + text.encode()


def _compressed(value):
    count = next(n for n in range(1, 6) if -(1 << 7 * n - 1) <= value < 1 << 7 * n - 1)
    return bytes(value >> 7 * i & 0x7F | (0x80 if i else 0) for i in reversed(range(count)))


def _begin(name, version, oldest):
    return b"\4\4\1" + struct.pack("<ii", version, oldest) + _string(name) + b"\6"


class Gcdump:
    """Nodes are numbers. Node 0 is the root."""

    def __init__(self):
        self.nodes = []
        self.add("[.NET Roots]", 0)
        self.statics = self.add("[static vars]", 0, parent=0)

    def add(self, name, size, parent=None):
        self.nodes.append((name, size, []))
        if parent is not None:
            self.refer(parent, len(self.nodes) - 1)
        return len(self.nodes) - 1

    def refer(self, parent, child):
        self.nodes[parent][2].append(child)

    def static(self, field, name, size):
        return self.add(name, size, self.add(f"[static var {field}]", 0, self.statics))

    def bytes(self, log=None):
        types = {"UNDEFINED": 0}
        blob, offsets = bytearray(2), []
        for index, (name, size, children) in enumerate(self.nodes):
            offsets.append(len(blob))
            numbers = [types.setdefault(name, len(types)) << 1 | 1, size, len(children)]
            blob += b"".join(map(_compressed, numbers + [child - index for child in children]))
        count = len(self.nodes)
        return b"".join(
            [
                _string("!FastSerialization.1"),
                _begin("GCHeapDump", 10, 8),
                _begin("Graphs.MemoryGraph", 1, 0),
                struct.pack("<qii", sum(node[1] for node in self.nodes), 0, len(types)),
                *(_string(name) + bytes(4) + _string(None) for name in types),
                struct.pack(f"<i{count}ii", count, *offsets, len(blob)),
                blob,
                struct.pack("<i", count) + bytes(8 * count) + b"\x08\1\6",
                struct.pack("<?ffBB", True, 1, 1, 1, 1),
                _string(log) + bytes(8) + 2 * _string(None) + bytes(24) + b"\6\6",
            ]
        )


def shop(sessions, orders=0):
    """A list of sessions of 24 bytes, each with a basket of 200; and orders of 1,000 bytes."""
    dump = Gcdump()
    items = dump.add("Shop.Session[]", 8 * sessions, dump.static("Sessions", "List<Session>", 32))
    for _ in range(sessions):
        dump.add("System.Byte[]", 200, dump.add("Shop.Session", 24, items))
    last = dump.static("Orders", "Shop.Queue", 24)
    for _ in range(orders):
        last = dump.add("Shop.Order", 1000, last)
    return dump
