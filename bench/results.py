"""What a benchmark found, whether that meets the targets, and both as Markdown tables."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from measure import Cost

MIB = 2**20
OUTCOMES = {True: "met", False: "**missed**", None: "not measured"}


@dataclass(frozen=True)
class Verdict:
    target: str
    measured: str
    met: bool | None  # None if it could not be measured


@dataclass(frozen=True)
class Row:
    """One line of the table that bench/run.py prints."""

    work: str
    ours: str = ""
    peer: str = ""
    measured: str = ""
    target: str = ""
    met: bool | None = None


def cost_text(cost: Cost) -> str:
    time = f"{cost.seconds:.1f} s" if cost.seconds >= 1 else f"{cost.seconds * 1000:.0f} ms"
    temporary = cost.temporary_bytes / 1e6
    on_disk = f", {temporary:,.0f} MB on disk" if temporary >= 1 else ""
    return f"{time}, {cost.resident_bytes / MIB:,.0f} MiB{on_disk}"


def table(head: Sequence[str], rows: Sequence[Sequence[str]], text_columns: int) -> str:
    """The first `text_columns` columns are aligned left, and the figures after them right."""
    widths = [max(map(len, column)) for column in zip(head, *rows, strict=True)]
    rule = ["-" * (w - 1) + ("-" if i < text_columns else ":") for i, w in enumerate(widths)]

    def line(cells: Sequence[str]) -> str:
        padded = (
            cell.ljust(widths[i]) if i < text_columns else cell.rjust(widths[i])
            for i, cell in enumerate(cells)
        )
        return f"| {' | '.join(padded)} |"

    return "\n".join(map(line, [head, rule, *rows]))


def verdict_table(verdicts: Sequence[Verdict]) -> str:
    rows = [[verdict.target, verdict.measured, OUTCOMES[verdict.met]] for verdict in verdicts]
    return table(["Target", "Measured", "Outcome"], rows, 3)


def conclude(verdicts: Sequence[Verdict]) -> int:
    """Print their table, and return the exit status: 1 if a target was missed."""
    print(verdict_table(verdicts))
    return int(any(verdict.met is False for verdict in verdicts))


def verdicts_in(text: str) -> list[Verdict]:
    """Read back what verdict_table() made."""
    met = {outcome: value for value, outcome in OUTCOMES.items()}
    rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines())
    return [Verdict(row[0], row[1], met[row[2]]) for row in rows if len(row) == 3 and row[2] in met]


def row_table(rows: Sequence[tuple[str, Row]]) -> str:
    head = ["Row", "Work", "sideflame", "Peer", "Measured", "Target", "Outcome"]
    cells = [
        [name, row.work, row.ours, row.peer, row.measured, row.target, OUTCOMES[row.met]]
        for name, row in rows
    ]
    return table(head, cells, len(head))
