"""Make and read pprof files, after proto/profile.proto of google/pprof."""

import gzip
from collections import defaultdict


def varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


class Pprof:
    """A profile with one column, of CPU time in nanoseconds."""

    def __init__(self, period=0, drop="", keep=""):
        self.strings, self.functions, self.locations = {"": 0}, {}, {}
        kind = field(1, self.string("cpu")) + field(2, self.string("nanoseconds"))
        self.parts = [field(1, kind), field(11, kind), field(12, period)]
        self.parts += field(7, self.string(drop)), field(8, self.string(keep))

    def string(self, text):
        return self.strings.setdefault(text, len(self.strings))

    def function(self, name):
        if name not in self.functions:
            self.functions[name] = number = len(self.functions) + 1
            self.parts.append(field(5, field(1, number) + field(2, self.string(name))))
        return self.functions[name]

    def location(self, *names):
        """The innermost comes first, and is inlined into the others."""
        if names not in self.locations:
            self.locations[names] = number = len(self.locations) + 1
            lines = b"".join(field(4, field(1, self.function(name))) for name in names)
            self.parts.append(field(4, field(1, number) + lines))
        return self.locations[names]

    def add(self, locations, weight, tid=0):
        label = field(3, field(1, self.string("thread_id")) + field(3, tid)) if tid else b""
        stack = field(1, b"".join(map(varint, locations)))
        self.parts.append(field(2, stack + field(2, weight) + label))
        return self

    def sample(self, stack, weight, tid=0):
        return self.add([self.location(name) for name in reversed(stack)], weight, tid)

    def bytes(self):
        return b"".join(self.parts + [field(6, text.encode()) for text in self.strings])


def take_varint(data, at):
    value = shift = 0
    while True:
        value, shift, at = value | (data[at] & 127) << shift, shift + 7, at + 1
        if data[at - 1] < 128:
            return value, at


def parse(data):
    fields, at = defaultdict(list), 0
    while at < len(data):
        key, at = take_varint(data, at)
        value, at = take_varint(data, at)
        if key & 7 == 2:
            value, at = data[at : at + value], at + value
        fields[key >> 3].append(value)
    return fields


def unpack(data):
    at = 0
    while at < len(data):
        value, at = take_varint(data, at)
        yield value


def read_samples(packed):
    """(stack from the root, last value) for each sample of a file without inlined frames."""
    file = parse(gzip.decompress(packed))
    names = {f[1][0]: file[6][f[2][0]].decode() for f in map(parse, file[5])}
    frames = {place[1][0]: names[parse(place[4][0])[1][0]] for place in map(parse, file[4])}
    for sample in map(parse, file[2]):
        yield tuple(frames[i] for i in unpack(sample[1][0]))[::-1], list(unpack(sample[2][0]))[-1]
