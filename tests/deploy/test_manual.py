"""The manual's links lead somewhere, and its transcripts are what sideflame prints.

A transcript is a `console` block after a comment that names an incident of samples/Shop:

    <!-- shop: leak; varies: PATTERN -->

Its commands run in turn against one such shop, which `4242` and `-n Shop` stand for. Each line
under a command must be in that command's output. Numbers and their units may differ, but not source
lines. `...` stands for lines that were left out, and those that match PATTERN are not checked.
"""

import os
import re
import subprocess

import pytest

from harness import ROOT, SIDEFLAME, assert_no_sanitizer_report, start

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
QUESTIONS = ["slow", "stuck", "growing", "died", "trace", "fleet"]
TRANSCRIPT = re.compile(r"<!-- shop: (\w+)(?:; varies: (.+?))? -->\n```console\n(?s:(.*?))```")
NUMBER = r"\d(?:[\d.,]*\d)?(?: (?:[nmu]?s|[kMG]?B)\b)?"
SOURCE_LINE = r"\.cs:\d+"
ENGINE = r"(?:perf|agent) engine"


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def anchors(page):
    """As GitHub makes them of headings."""
    headings = re.findall(r"(?m)^#+ (.+)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    for link in re.findall(r"\]\(([^)]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        if "://" not in path:
            yield (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_anchors_resolve(page):
    broken = [
        f"{path}#{anchor}"
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert broken == []


def test_the_readme_leads_to_every_page():
    assert set(PAGES[1:]) - {path for path, _ in links(PAGES[0])} == set()


def test_the_pages_that_code_names_exist():
    folders = "agent", "bench", "deploy", "packaging", "scripts", "src", "tests", "viewer"
    files = [ROOT / "Makefile", *(file for name in folders for file in (ROOT / name).rglob("*"))]
    named = {
        (file, name.decode())
        for file in files
        if file.is_file() and "__pycache__" not in file.parts
        for name in re.findall(
            rb"(?:[ _]docs|doc/sideflame)/([a-z-]+\.md)(?! of )", file.read_bytes()
        )
    }
    assert named and [pair for pair in named if not (ROOT / "docs" / pair[1]).exists()] == []


def test_every_transcript_is_run():
    for page in PAGES:
        text = page.read_text()
        count = len(TRANSCRIPT.findall(text))
        assert count == text.count("```console"), page.name
        assert count or page.stem not in ["README", *QUESTIONS], page.name


def pattern_of(line):
    parts = re.split(f"({SOURCE_LINE}|{NUMBER}|{ENGINE})", " ".join(line.split()))
    return "".join(
        next((free for free in (NUMBER, ENGINE) if re.fullmatch(free, part)), re.escape(part))
        for part in parts
    )


def transcripts():
    for page in PAGES:
        marks = [] if page.stem == "README" else [pytest.mark.thorough]
        for found in TRANSCRIPT.findall(page.read_text()):
            yield pytest.param(*found, id=f"{page.stem}-{found[0]}", marks=marks)


@pytest.mark.parametrize(("incident", "varies", "text"), list(transcripts()))
def test_a_transcript_is_what_sideflame_prints(newest_runtime, tmp_path, incident, varies, text):
    (tmp_path / "sideflame").symlink_to(SIDEFLAME)
    env = {**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    dll = newest_runtime.app("Shop", "-debug:portable")
    incidents = [] if incident == "healthy" else [incident]
    # As `make demo` starts it.
    with start(newest_runtime, dll, *incidents, env={"DOTNET_TieredCompilation": "0"}) as shop:
        for step in re.split(r"(?m)^\$ ", text)[1:]:
            command, *lines = step.splitlines()
            done = subprocess.run(
                ["sh", "-c", re.sub("4242|-n Shop", str(shop.pid), command)],
                cwd=tmp_path,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
                timeout=120,
                check=False,
            )
            assert_no_sanitizer_report(done.stdout)
            assert done.returncode == 0, f"{command}\n{done.stdout}"
            printed = " ".join(done.stdout.split())
            missing = [
                line
                for line in lines
                if line != "..."
                and not (varies and re.search(varies, line))
                and not re.search(pattern_of(line), printed)
            ]
            assert missing == [], f"{command}\n{done.stdout}"
