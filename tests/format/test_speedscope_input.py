"""speedscope files as input: dotnet-trace's, py-spy's and our own."""

import json
import subprocess

import pytest

import harness
import jfr_builder
from answers import ask, collapsed, convert, exclusive_ms, info, refusal, timelines, top
from nettrace_builder import hostile, shop
from test_text_profiles import VARIANTS

NAMES = [
    "Process64 dotnet (7) Args: Shop.dll --password=hunter2!",
    "Thread (7) (main)",
    "Shop!Shop.Cart..ctor(int32,class System.String)",
    "System.Private.CoreLib!System.Threading.Thread.Sleep(int32)",
    "CPU_TIME",
    "UNMANAGED_CODE_TIME",
]
STEPS = "O0@5 O1@5 O2@5 O4@5 C4@8 O3@8 O5@8 C5@18 C3@18 C2@18 C1@18 C0@18"
DOTNET_TRACE = {
    "shared": {"frames": [{"name": name} for name in NAMES]},
    "profiles": [
        {
            "type": "evented",
            "name": "Thread (7) (main)",
            "unit": "milliseconds",
            "startValue": 5,
            "events": [{"type": s[0], "frame": int(s[1]), "at": int(s[3:])} for s in STEPS.split()],
        }
    ],
}
PY_SPY = {
    "$schema": "https://www.speedscope.app/file-format-schema.json",
    "profiles": [
        {
            "type": "sampled",
            "name": 'Thread 0x1F "MainThread"',
            "unit": "seconds",
            "startValue": 0.0,
            "samples": [[0, 1], [0, 2], [], [0, 3], [0, 1]],
            "weights": [0.01] * 5,
        }
    ],
    "shared": {
        "frames": [
            {"name": name, "file": "/app/shop.py", "line": line, "col": None}
            for name, line in (("<module>", 9), ("prïce", 2), ("prïce", 3), ("tax", 6))
        ]
    },
    "activeProfileIndex": None,
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_sampled_profiles_as_users_have_them(variant):
    data = VARIANTS[variant](json.dumps(PY_SPY, indent="\t", ensure_ascii=False))
    root = "Thread 31 (MainThread);<module>"
    assert collapsed(data, "-t", "--strict") == {f"{root};prïce": 3, f"{root};tax": 1}
    assert exclusive_ms(data) == {"prïce": 30, "tax": 10}


@pytest.mark.parametrize("sort_keys", [False, True])
def test_dotnet_traces_own_frames_tell_running_from_waiting_and_go(sort_keys):
    data = json.dumps(DOTNET_TRACE, sort_keys=sort_keys).encode()
    cart, sleep = "Shop.Cart.Cart(int, string)", "System.Threading.Thread.Sleep(int)"
    assert exclusive_ms(data) == {cart: 3}
    assert timelines(data, "-e", "wall") == {
        "Thread 7 (main)": [((cart,), 0, 3), ((cart, sleep), 3, 13)]
    }
    assert b"hunter2" not in convert(data, "html", "--raw") + convert(data, "html")


def test_a_real_file_of_dotnet_trace_gives_the_split(newest_runtime, dotnet_trace, tmp_path):
    trace = tmp_path / "a.nettrace"
    with harness.start(newest_runtime, "Lab", "split") as app:
        harness.run("collect", "-p", app.pid, "--duration", "2", "-o", trace)
    command = [dotnet_trace, "convert", trace, "--format", "speedscope", "-o", tmp_path / "a"]
    subprocess.run(command, check=True, capture_output=True)
    rows = top(tmp_path / "a.speedscope.json", "--inclusive", "--strict")["methods"]
    shares = {row["name"]: row["inclusive_percent"] for row in rows}
    split = [shares[f"Lab.Split.{name}()"] for name in ("Seventy", "Twenty", "Ten")]
    assert split == pytest.approx([70, 20, 10], abs=10)


@pytest.mark.parametrize("event", ["cpu", "wall", "alloc", "lock", "exception"])
def test_our_own_files_come_back_with_their_kind(event):
    trace = shop().finish() if event in ("cpu", "wall") else jfr_builder.mixed().bytes()
    first, again = top(trace, "-e", event), top(convert(trace, "speedscope", "-e", event))
    for member in "event", "unit", "estimate", "total", "methods":
        assert again[member] == first[member]


def test_hostile_names_come_back():
    assert collapsed(convert(hostile(), "speedscope")) == collapsed(hostile())


def test_a_cut_file_gives_what_came_before_or_the_cause():
    text = json.dumps(DOTNET_TRACE)
    cut = text[: text.index('"at": 18')].encode()
    assert "cut short" in info(cut)["damage"]
    assert list(exclusive_ms(cut, "-e", "wall").values()) == [3]
    assert "before the names of its frames" in refusal("info", json.dumps(PY_SPY)[:200].encode())


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"frame": 3, "at": 18', '"frame": 1, "at": 18', "not the innermost"),
        ('"frame": 3, "at": 18', '"frame": 3', "lacks its type, frame or time"),
        ('"frame": 3', '"frame": 99', "a frame that is not there"),
        ('"frame": 3,', '"frame": 3;', "offset 0x"),
    ],
)
def test_damage_is_told(old, new, words):
    data = json.dumps(DOTNET_TRACE).replace(old, new).encode()
    assert words in ask("report", data, "topN").stderr
