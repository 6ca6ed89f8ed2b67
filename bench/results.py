"""What the benchmark found, whether that meets the targets, and both as Markdown tables."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from agreement import Agreement
from measure import Cost

MIB = 2**20
MIN_SPEEDUP = 200
MAX_RESIDENT_MIB = 32
MAX_TIME_GROWTH = 12
MAX_MEMORY_GROWTH = 1.5


@dataclass(frozen=True)
class Conversion:
    cost: Cost
    output_bytes: int


@dataclass(frozen=True)
class Result:
    """All measurements of one trace. Without a run of the peer there is no agreement either."""

    name: str
    trace_bytes: int
    events: int
    threads: int
    wall: Conversion
    cpu: Conversion
    scan: Cost
    peer: Conversion | None
    agreement: Agreement | None

    def speedup(self, cost: Cost) -> float | None:
        return self.peer.cost.seconds / cost.seconds if self.peer else None


@dataclass(frozen=True)
class Verdict:
    target: str
    measured: str
    met: bool | None  # None if it could not be measured


def conversion_verdicts(result: Result) -> Iterator[Verdict]:
    speedup = result.speedup(result.wall.cost)
    target = f"{result.name}: at least {MIN_SPEEDUP}x faster"
    if speedup is None:
        yield Verdict(target, "", None)
    else:
        yield Verdict(target, f"{speedup:,.0f}x", speedup >= MIN_SPEEDUP)
    mib = result.wall.cost.resident_bytes / MIB
    target = f"{result.name}: within {MAX_RESIDENT_MIB} MiB"
    yield Verdict(target, f"{mib:.1f} MiB", mib <= MAX_RESIDENT_MIB)


def growth_verdicts(short: Result, long: Result | None) -> Iterator[Verdict]:
    time_target = f"ten times the length: at most {MAX_TIME_GROWTH}x the time"
    memory_target = f"ten times the length: at most {MAX_MEMORY_GROWTH}x the memory"
    if long is None:
        yield from (Verdict(time_target, "", None), Verdict(memory_target, "", None))
        return
    growth = long.wall.cost.seconds / short.wall.cost.seconds
    length = long.events / short.events
    measured = f"{growth:.1f}x, for {length:.1f}x the events"
    yield Verdict(time_target, measured, growth <= MAX_TIME_GROWTH)
    growth = long.wall.cost.resident_bytes / short.wall.cost.resident_bytes
    yield Verdict(memory_target, f"{growth:.2f}x", growth <= MAX_MEMORY_GROWTH)


def agreement_verdicts(results: Sequence[Result]) -> Iterator[Verdict]:
    for result in results:
        if found := result.agreement:
            measured = f"{found.shared_stacks:.2%} of stacks, time {found.time_difference:+.2%}"
            yield Verdict(f"{result.name}: the same samples as dotnet-trace", measured, found.holds)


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
    outcomes = {True: "met", False: "**missed**", None: "not measured"}
    rows = [[verdict.target, verdict.measured, outcomes[verdict.met]] for verdict in verdicts]
    return table(["Target", "Measured", "Outcome"], rows, 3)


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.{1 if size >= 10**6 else 2}f} MB" if size else "0"


def _cost_rows(result: Result) -> Iterator[list[str]]:
    def row(command: str, cost: Cost, output_bytes: int | None) -> list[str]:
        speedup = result.speedup(cost)
        runs = cost.all_seconds
        return [
            result.name,
            command,
            f"{cost.seconds:.{1 if cost.seconds >= 10 else 3}f} s",
            f"{min(runs):.3f} to {max(runs):.3f}" if len(runs) > 1 else "one run",
            f"{speedup:,.0f}x" if speedup else "",
            f"{cost.resident_bytes / MIB:,.1f} MiB",
            _megabytes(cost.temporary_bytes),
            "" if output_bytes is None else _megabytes(output_bytes),
        ]

    if result.peer:
        yield row("`dotnet-trace convert`", result.peer.cost, result.peer.output_bytes)
    yield row("`sideflame convert -e wall`", result.wall.cost, result.wall.output_bytes)
    yield row("`sideflame convert -e cpu`", result.cpu.cost, result.cpu.output_bytes)
    yield row("`sideflame info`", result.scan, None)


def markdown(results: Sequence[Result], verdicts: Sequence[Verdict]) -> str:
    traces = [
        [
            result.name,
            _megabytes(result.trace_bytes),
            f"{result.events:,}",
            f"{result.threads:,}",
            f"{result.agreement.distinct_stacks:,}" if result.agreement else "",
        ]
        for result in results
    ]
    costs = [row for result in results for row in _cost_rows(result)]
    cost_head = ["Trace", "Command", "Time", "Range", "Speed", "Memory", "Temporary", "Output"]
    return "\n\n".join(
        [
            table(["Trace", "Size", "Events", "Threads", "Distinct stacks"], traces, 1),
            table(cost_head, costs, 2),
            verdict_table(verdicts),
        ]
    )
