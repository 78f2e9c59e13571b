"""The table of results."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass


@dataclass(frozen=True)
class Result:
    work: str
    ours: str = ""
    theirs: str = ""
    ratio: str = ""
    target: str = ""
    note: str = ""


HEADER = Result("Work", "tidb_fdw", "mysql_fdw", "Ratio", "Target", "Note")


def figure(value: float, unit: str) -> str:
    return f"{value:.{3 if value < 1 else 2 if value < 100 else 0}f} {unit}"


def rate(rows_a_second: float) -> str:
    return f"{rows_a_second:,.0f} rows/s"


def verdict(target: str, met: bool) -> str:
    return f"{target} {'met' if met else 'MISSED'}"


def comparison(work: str, ours: float, theirs: float, unit: str, target: float | None = None,
               note: str = "") -> Result:
    """Two figures of which the lower is better, and the least ratio wanted."""
    ratio = theirs / ours
    return Result(work, figure(ours, unit), figure(theirs, unit), f"{ratio:.2f}x",
                  verdict(f">= {target:g}x", ratio >= target) if target else "", note)


def rate_comparison(work: str, ours: float, theirs: float, target: float, note: str = "") -> Result:
    """Two figures in rows a second, and the least ratio wanted."""
    ratio = ours / theirs
    return Result(work, rate(ours), rate(theirs), f"{ratio:.2f}x",
                  verdict(f">= {target:g}x", ratio >= target), note)


def print_report(setting: str, results: Sequence[Result]) -> None:
    """In Markdown, ready for docs/benchmarks.md."""
    header, *rows = [astuple(result) for result in (HEADER, *results)]
    widths = [max(map(len, column)) for column in zip(header, *rows)]
    print(f"\n{setting}\n")
    for cells in (header, ["-" * width for width in widths], *rows):
        print("|", " | ".join(cell.ljust(width) for cell, width in zip(cells, widths)), "|")
