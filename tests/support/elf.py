"""What binutils says of an ELF file: the independent reader for native names."""

import re
import subprocess


def tool(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def build_id(path):
    return re.search(r"Build ID: (\w+)", tool("readelf", "-n", path))[1]


def section(path, name):
    """The range of its addresses, and its offset in the file."""
    row = re.search(rf"\] {re.escape(name)} +\S+ +(\w+) (\w+) (\w+)", tool("readelf", "-SW", path))
    address, offset, size = (int(number, 16) for number in row.groups())
    return range(address, address + size), offset


def functions(path):
    """{address: (size, [names])}; the size is 0 where the symbol has none."""
    found = {}
    for address, size, name in re.findall(
        r"^(\w+) (?:(\w+) )?[tTW] (.*)$", tool("nm", "-S", "--defined-only", path), re.MULTILINE
    ):
        known_size, names = found.get(int(address, 16), (0, []))
        found[int(address, 16)] = max(known_size, int(size or "0", 16)), [*names, name]
    return found


def lines(path, addresses):
    """(file, line) for each address, or None."""
    text = tool("addr2line", "-e", path, input="".join(f"{a:#x}\n" for a in addresses))
    places = (re.match(r"(.*):([1-9]\d*)", line) for line in text.splitlines())
    return [place and (place[1], int(place[2])) for place in places]
