"""Reading the JVM's heap dumps."""

import gzip
import random
import re
from collections import Counter

import pytest

import jvm
from harness import run
from hprof_builder import Hprof, shop
from java_heap import by_type, heap, jcmd, visualvm_counts


def written(folder, data):
    (folder / "a.hprof").write_bytes(data)
    return folder / "a.hprof"


def source_name(name):
    name = re.sub(r"\$\$Lambda.*", "$$Lambda", name)
    name = re.sub(r"[/+.](0x[0-9a-f]+|\d+)$", "", name)
    return re.sub(r"(?<![$.])\$(?=[A-Z])", ".", name)


def test_reachable_objects_are_those_that_visualvm_finds(jdk, default_jdk, tmp_path):
    dump = tmp_path / "a.hprof"
    with jvm.start(jdk, "JavaLeaks", "cache:500", "local:300", "shapes:200") as app:
        jcmd(jdk, app, "GC.heap_dump", "-all", dump)
    ours = by_type(heap(dump))
    theirs = visualvm_counts(dump)
    searched = Counter()
    for name, (_, count) in theirs.items():
        searched[source_name(name)] += count

    # To the library, a class is not an instance of java.lang.Class.
    del ours["java.lang.Class"], searched["java.lang.Class"]
    assert ours == +searched
    for name in "Session", "Small", "Large", "Large[]", "Weakly", "Orphan":
        assert ours.get(f"JavaLeaks.{name}", 0) == theirs[f"JavaLeaks${name}"][0]
    assert (ours["JavaLeaks.Session"], ours["JavaLeaks.Softly"]) == (800, 200)
    assert not {"JavaLeaks.Weakly", "JavaLeaks.Orphan"} & set(ours)


@pytest.mark.parametrize(
    ("since", "option"),
    [
        (8, "-XX:+UseSerialGC"),
        (8, "-XX:-UseCompressedOops"),
        pytest.param(8, "-XX:+UseG1GC", marks=pytest.mark.thorough),
        pytest.param(8, "-XX:-UseCompressedClassPointers", marks=pytest.mark.thorough),
        pytest.param(8, "-XX:ObjectAlignmentInBytes=32", marks=pytest.mark.thorough),
        pytest.param(17, "-XX:+UseZGC", marks=pytest.mark.thorough),
        pytest.param(17, "-XX:+UseShenandoahGC", marks=pytest.mark.thorough),
        pytest.param(25, "-XX:+UseCompactObjectHeaders", marks=pytest.mark.thorough),
    ],
)
def test_sizes_are_the_jvms_own(jdk, since, option, tmp_path):
    if jdk.major < since:
        pytest.skip(f"{option} needs JDK {since}")
    dump = tmp_path / "a.hprof"
    options = [option, "-Xmx200m", "-XX:-PrintWarnings", *["-Xshare:off"] * ("Pointers" in option)]
    with jvm.start(jdk, "JavaLeaks", "list:100", "shapes:500", options=options) as app:
        histogram = jcmd(jdk, app, "GC.class_histogram")
        jcmd(jdk, app, "GC.heap_dump", dump)
    truth = {name: int(size) for size, name in re.findall(r"(\d+) +(\S*JavaLeaks\S+)", histogram)}
    sizes = by_type(heap(dump), "bytes")
    for name in "Session", "Small", "Middle", "Large":
        assert sizes[f"JavaLeaks.{name}"] == truth[f"JavaLeaks${name}"], name
    assert sizes["JavaLeaks.Large[]"] == truth["[LJavaLeaks$Large;"]


@pytest.mark.parametrize(("id_size", "session_size"), [(8, 16 + 120), (4, 16 + 112)])
def test_any_order_and_compression_give_one_answer(id_size, session_size, tmp_path):
    dump = shop(1000, id_size)
    plain = heap(written(tmp_path, dump.bytes()))
    assert by_type(plain, "retained_bytes")["shop.Cart.Session"] == 1000 * session_size
    assert plain["suspects"][0]["path"][0] == "static shop.Cart.all"
    # The JVM compresses each block by itself.
    blocks = gzip.compress(dump.bytes()[:5000]) + gzip.compress(dump.bytes()[5000:])
    for data in blocks, dump.bytes(backwards=True):
        other = heap(written(tmp_path, data))
        assert by_type(other, "retained_bytes") == by_type(plain, "retained_bytes")


@pytest.mark.parametrize(
    ("name", "root"),
    [
        ("shop.User", "thread static shop.Context.current"),
        ("shop.File", "finalizer queue"),
        ("java.lang.ref.FinalReference", "stack of Shop.work()"),
    ],
)
def test_roots_are_named(name, root, tmp_path):
    assert root in run("heap", written(tmp_path, shop(1).bytes()), "--type", name).stdout


def test_an_object_keeps_its_class_loader(tmp_path):
    dump = Hprof()
    loader = dump.instance(dump.type("PluginLoader", "code"), dump.byte_array(100_000))
    dump.type("Host", last=dump.instance(dump.type("Plugin", loader=loader)))
    assert by_type(heap(written(tmp_path, dump.bytes())), "retained_bytes")["Plugin"] > 100_000


def test_a_cut_dump_is_an_error_with_the_offset(tmp_path):
    data = shop(20).bytes()
    for size in len(data) - 9, *random.Random(1).sample(range(20, len(data)), 40):
        done = run("heap", written(tmp_path, data[:size]), check=False)
        offset = re.search(r"a\.hprof: offset (0x\w+): the dump (is cut|ends before)", done.stderr)
        assert done.returncode and not done.stdout and offset, done.stderr
        assert size - 300 < int(offset[1], 16) <= size


@pytest.mark.parametrize(
    ("item", "cause"),
    [
        (b"\x77", "unknown tag"),
        (b"\x23" + bytes(16) + b"\x03", "unknown type"),
        (b"\x23" + bytes(12) + b"\xff\xff\xff\xff\x0b", "past the end of its record"),
    ],
)
def test_damage_is_an_error_with_the_offset(item, cause, tmp_path):
    dump = shop(3)
    dump.items.append(item)
    done = run("heap", written(tmp_path, dump.bytes()), check=False)
    assert done.returncode and cause in done.stderr
    assert f"offset {len(dump.bytes()) - 9 - len(item):#x}" in done.stderr


def test_a_class_that_extends_itself_is_refused(tmp_path):
    dump = Hprof()
    loop = dump.declare("Loop")
    dump.instance(dump.define(loop, parent=loop))
    assert "superclasses" in run("heap", written(tmp_path, dump.bytes()), check=False).stderr
