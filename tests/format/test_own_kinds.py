"""What a file measures keeps its name and unit in every output."""

import gzip
import json
from xml.etree import ElementTree

import pytest

from answers import ask, collapsed, convert, refusal, top
from harness import run
from pprof_builder import Pprof, field, varint


def pprof(*columns, price=3000, tax=1000):
    profile = Pprof()
    profile.parts = [
        field(1, field(1, profile.string(name)) + field(2, profile.string(unit)))
        for name, unit in columns
    ]
    for name, value in ("price", price), ("tax", tax):
        profile.sample(["main", name], varint(value) * len(columns))
    return profile.bytes()


def perf(event, period=1000):
    sample = "shop 7 1.0: {} {}:\n\t10 {} (/a)\n\t20 main (/a)\n\n"
    return "".join(sample.format(period, event, f) for f in ["price"] * 3 + ["tax"]).encode()


def speedscope(price, tax):
    frames = [{"name": name} for name in ("main", "price", "tax")]
    profile = {"type": "sampled", "name": "t", "unit": "none", "startValue": 0, "endValue": 1}
    profile |= {"samples": [[0, 1], [0, 2]], "weights": [price, tax]}
    schema = "https://www.speedscope.app/file-format-schema.json"
    return json.dumps({"$schema": schema, "shared": {"frames": frames}, "profiles": [profile]})


FOLDED = b"main;price 3000\nmain;tax 1000\n"
INPUTS = {
    "alloc_objects": (pprof(("alloc_objects", "count")), "count", "4,000 alloc_objects"),
    "inuse_space": (pprof(("inuse_space", "bytes")), "bytes", "B of inuse_space"),
    "gc_pause": (pprof(("gc_pause", "nanoseconds")), "nanoseconds", "s of gc_pause"),
    "exception": (pprof(("exceptions", "count")), "count", "4,000 exceptions"),
    "page-faults": (pprof(("page_faults", "count")), "count", "4,000 page faults"),
    "context-switches": (perf("cs"), "count", "4,000 context switches in 4 samples"),
    "cycles": (perf("cpu_core/cycles/P"), "count", "4,000 cycles in 4 samples"),
    "sched:sched_wakeup": (perf("sched:sched_wakeup"), "count", "4,000 sched:sched_wakeup"),
    "samples": (FOLDED, "count", "4,000 samples"),
}


def measured(data, *options):
    found = top(data, *options)
    weights = {row["name"]: row["exclusive"] for row in found["methods"] if row["exclusive"]}
    return found["event"], found["unit"], weights


@pytest.mark.parametrize("event", INPUTS)
def test_every_output_has_the_name_and_the_unit(event):
    data, unit, total = INPUTS[event]
    expected = event, unit, {"price": 3000, "tax": 1000}
    assert measured(data) == expected
    for format_name in "pprof", "speedscope":
        assert measured(convert(data, format_name)) == expected
    assert collapsed(data) == {"main;price": 3000, "main;tax": 1000}
    assert total in "".join(ElementTree.fromstring(convert(data, "svg")).itertext())
    page = convert(data, "html").decode()
    assert f'"event":"{event}"' in page and f'"unit":"{unit}"' in page and total in page
    said = ask("report", data, "topN").stderr
    assert total in said and "CPU time" not in said
    assert ("warning" in said) == (event == "exception")  # which a runtime records beside CPU time


def test_a_column_that_is_asked_for_is_not_taken_for_a_known_one():
    data = pprof(("alloc_space", "bytes"), ("inuse_space", "bytes"))
    assert measured(data)[0] == "alloc"
    assert measured(data, "--sample-index", "inuse_space")[0] == "inuse_space"
    assert "inuse_space" in refusal(
        "report", data, "topN", "--sample-index", "inuse_space", "-e", "cpu"
    )


def test_e_chooses_among_the_events_of_a_file():
    data = perf("page-faults", 1) + perf("cpu-clock") + perf("cycles", 7)
    assert measured(data) == ("cpu", "nanoseconds", {"price": 3000, "tax": 1000})
    assert measured(data, "-e", "faults") == ("page-faults", "count", {"price": 3, "tax": 1})
    assert measured(data, "-e", "cycles") == ("cycles", "count", {"price": 21, "tax": 7})


def test_counts_without_a_unit_stay_counts():
    assert measured(speedscope(3, 1).encode()) == ("samples", "count", {"price": 3, "tax": 1})
    scaled = "millionths of a count", "count", {"price": 1500000, "tax": 500000}
    assert measured(speedscope(1.5, 0.5).encode()) == scaled
    assert measured(b"main;price 1.5\nmain;tax 0.5\n") == scaled


def write(folder, *contents):
    for index, content in enumerate(contents):
        (folder / str(index)).write_bytes(content)
    return [folder / str(index) for index in range(len(contents))]


@pytest.mark.parametrize("data", [FOLDED, perf("cycles")])
def test_counts_and_cycles_do_for_cpu_time(data, tmp_path):
    assert measured(data, "-e", "cpu") == measured(data)
    files = write(tmp_path, data, pprof(("cpu", "nanoseconds"), price=1000))
    for pair, name in (files, "tax"), (files[::-1], "price"):
        assert json.loads(run("diff", *pair, "--json").stdout)["grew"][0]["name"] == name


def test_only_the_same_kind_is_merged_or_compared(tmp_path):
    objects = INPUTS["alloc_objects"][0]
    one, same, other = write(tmp_path, objects, objects, INPUTS["inuse_space"][0])
    merged = json.loads(run("report", one, same, "topN", "--json").stdout)
    assert (merged["event"], merged["methods"][0]["exclusive"]) == ("alloc_objects", 6000)
    assert "4,000 alloc_objects" in run("diff", one, same).stdout
    assert "an earlier input alloc_objects" in refusal("report", one, other, "topN")
    assert "no inuse_space to compare" in refusal("diff", one, other, status=2)


def test_a_name_from_a_file_stays_text():
    data = pprof(('a"</script>\\', "count"))
    assert b'"event":"a__/script__"' in convert(data, "html")
    assert json.loads(convert(data, "chromium"))
    assert b"a__/script__" in gzip.decompress(convert(data, "pprof"))


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("other", "price_ns"),
    [
        (pprof(("cpu", "nanoseconds")), 3000),
        (perf("cycles"), 3000),
        (b"main;price 0.5\nmain;tax 9.5\n", 500000),
    ],
    ids=["time", "cycles", "fractions"],
)
def test_counts_in_a_mixed_merge_are_an_estimate_of_time(other, price_ns, order, tmp_path):
    files = write(tmp_path, FOLDED, other)[::order]
    done = run("report", *files, "topN", "--json")
    found = json.loads(done.stdout)
    assert (found["event"], found["methods"][0]["exclusive"]) == ("cpu", 3e9 + price_ns)
    assert "each of the samples for 1 ms" in found["estimate"] and "warning" not in done.stderr
    timelines = json.loads(run("convert", *files, "--format", "speedscope", "-o", "-").stdout)
    again = top(json.dumps(timelines).encode())
    assert again["total"] == pytest.approx(found["total"])
