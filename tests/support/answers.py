"""Ask sideflame about a trace, given as bytes or as a path, and parse what it says."""

import json
import subprocess
from collections import Counter

import harness

FORMATS = ["html", "svg", "speedscope", "chromium", "pprof", "collapsed"]


def ask(verb, trace, *args, **options):
    """Like harness.run(). Standard output is bytes, and standard error is text."""
    if isinstance(trace, bytes):
        trace, options = "-", {"input": trace, **options}
    done = harness.run(verb, trace, *args, text=False, **options)
    return subprocess.CompletedProcess(
        done.args, done.returncode, done.stdout, (done.stderr or b"").decode()
    )


def refusal(verb, trace, *args, status=1, **options):
    """The one line with which sideflame fails."""
    done = ask(verb, trace, *args, check=False, **options)
    assert done.returncode == status, done.stderr
    assert not done.stdout
    (line,) = done.stderr.splitlines()
    assert line.startswith("sideflame: ")
    return line


def info(trace):
    return json.loads(ask("info", trace, "--json").stdout)


def convert(trace, format_name, *args):
    return ask("convert", trace, "--format", format_name, "-o", "-", *args).stdout


def collapsed(trace, *args):
    """{"root;leaf": count}"""
    stacks = Counter()
    for line in convert(trace, "collapsed", *args).decode().splitlines():
        stack, count = line.rsplit(" ", 1)
        stacks[stack] += int(count)
    return dict(stacks)


def top(trace, *args):
    return json.loads(ask("report", trace, "topN", "--json", "-n", "100000", *args).stdout)


def exclusive_ms(trace, *args):
    """{method: milliseconds}"""
    return {row["name"]: row["exclusive"] / 1e6 for row in top(trace, *args)["methods"]}


def spans(events):
    """(stack, start, end) for each stretch between (time, frame or None to close) events."""
    stack, last = [], 0
    for time, frame in events:
        assert time >= last
        if stack and time > last:
            yield tuple(stack), last, time
        if frame is None:
            stack.pop()
        else:
            stack.append(frame)
        last = time
    assert not stack


def speedscope_timelines(document):
    """{thread: [(stack, start, end)]} of a speedscope file with evented profiles."""
    names = [frame["name"] for frame in document["shared"]["frames"]]
    return {
        profile["name"]: list(
            spans(
                (event["at"], names[event["frame"]] if event["type"] == "O" else None)
                for event in profile["events"]
            )
        )
        for profile in document["profiles"]
    }


def timelines(trace, *args):
    return speedscope_timelines(json.loads(convert(trace, "speedscope", *args)))
