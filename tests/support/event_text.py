"""Parse events as babeltrace 1 and 2 and sideflame print them."""

import json
import os
import re
import subprocess
from collections import namedtuple

from answers import ask

Event = namedtuple("Event", "ns host name context fields")
HEAD = re.compile(
    r"\[(\d+):(\d+):(\d+)\.(\d{9})\] \([-+][\d?]+\.[\d?]{9}\) (\S+) (.*?): (\{.*)", re.S
)
TOKEN = re.compile(r'\[\d+\] =|"(?:[^"\\]|\\.)*"|[][{}]|[^\s,]+', re.S)
# babeltrace 1 escapes nothing, so only what follows a quote tells that it ends a string.
BARE_TOKEN = re.compile(
    r'\[\d+\] =|".*?"(?=, (?:\w+|\[\d+\]) = | [\]}](?:,|$| [\]}]))|[][{}]|[^\s,]+', re.S
)
ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "e": "\x1b", "a": "\a"}
UTC = {**os.environ, "TZ": "UTC"}


def _unescape(match):
    escape = match[1]
    return chr(int(escape[1:], 16)) if len(escape) > 1 else ESCAPES.get(escape, escape)


def _value(token, tokens):
    if token == "{":
        members = {}
        for name in iter(tokens.__next__, "}"):
            assert next(tokens) == "="
            members[name] = _value(next(tokens), tokens)
        return members
    if token == "[":
        return [_value(next(tokens), tokens) for _ in iter(tokens.__next__, "]")]
    if token.startswith('"'):
        return re.sub(r"\\(u[0-9a-f]{4}|x[0-9a-f]{2}|.)", _unescape, token[1:-1])
    return int(token, 0) if re.fullmatch(r"-?\d+|0x\w+", token) else float(token)


def parse(text, is_escaped=True):
    events = []
    for line in re.split(r"\n(?=\[\d\d:)", text.rstrip("\n")) if text else []:
        *clock, host, name, rest = HEAD.fullmatch(line).groups()
        hours, minutes, seconds, fraction = map(int, clock)
        if is_escaped:
            tokens = iter(TOKEN.findall(rest))
        else:
            tokens = (token.replace("\\", "\\\\") for token in BARE_TOKEN.findall(rest))
        *contexts, fields = (_value(token, tokens) for token in tokens)
        context = {key: value for group in contexts for key, value in group.items()}
        ns = (hours * 3600 + minutes * 60 + seconds) * 10**9 + fraction
        events.append(Event(ns, host, name, context, fields))
    return events


def babeltrace(program, folder):
    done = subprocess.run([program, folder], capture_output=True, env=UTC, timeout=60, check=False)
    assert done.returncode == 0, done.stderr
    return parse(done.stdout.decode(), is_escaped=program.name != "babeltrace")


def text_events(trace, *args):
    return parse(ask("events", trace, *args, env=UTC).stdout.decode())


def json_events(trace, *args):
    lines = ask("events", trace, "--json", *args, env=UTC).stdout.splitlines()
    return [json.loads(line) for line in lines]
