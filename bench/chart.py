"""The README's chart of the headline ratios, in SVG."""

from collections.abc import Sequence
from html import escape
from math import log10

from .report import Result

HEADLINES = {
    "lineitem: full scan": "Full scan of 600,000 rows",
    "lineitem: REFRESH MATERIALIZED VIEW": "REFRESH MATERIALIZED VIEW",
    "lineitem: key lookup, prepared protocol": "Prepared key lookup",
    "lineitem: join with 1000 local keys": "Join with 1000 local keys",
    "TPC-H at scale 0.1: geometric mean": "Derived from TPC-H, scale 0.1",
    "dashboard: geometric mean": "Dashboard queries",
    "lineitem: INSERT ... SELECT": "Loading by INSERT ... SELECT",
    "narrow: UPDATE joined to a local table": "UPDATE joined to a local table",
    "narrow: single-row INSERT, prepared protocol": "Prepared single-row INSERT"}

# In pixels
WIDTH, TOP, LINE, BAR, LABELS, AXIS, DECADE = 720, 44, 28, 18, 230, 310, 180


def _text(x: float, y: float, anchor: str, words: str) -> str:
    """With a white edge, so that no line of the grid runs through it."""
    return (f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" stroke="white" stroke-width="4"'
            f' paint-order="stroke">{escape(words)}</text>')


def _bar(y: int, label: str, ratio: float) -> str:
    end = AXIS + DECADE * log10(ratio)
    digits = 2 if ratio < 10 else 0
    return (f'{_text(LABELS, y + 14, "end", label)}'
            f'<rect x="{min(end, AXIS):.0f}" y="{y}" width="{abs(end - AXIS):.0f}" height="{BAR}"'
            f' fill="{"#336791" if ratio >= 1 else "#b5482a"}"/>'
            f'{_text(max(end, AXIS) + 6, y + 14, "start", f"{ratio:.{digits}f}x")}')


def draw(results: Sequence[Result]) -> str:
    """A bar for each headline that was measured."""
    ratios = {each.work: float(each.ratio[:-1]) for each in results if each.work in HEADLINES}
    shown = [(label, ratios[work]) for work, label in HEADLINES.items() if work in ratios]
    bottom = TOP + LINE * len(shown)
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 24}"'
        f' width="{WIDTH}" font-family="sans-serif" font-size="14">',
        '<rect width="100%" height="100%" fill="white"/>',
        _text(WIDTH / 2, 22, "middle", "Times as fast as mysql_fdw (logarithmic)"),
        *(f'<path d="M{AXIS + DECADE * power} {TOP - 6}V{bottom}" stroke="#bbb"/>'
          + _text(AXIS + DECADE * power, bottom + 16, "middle", f"{10 ** power}x")
          for power in range(3)),
        *(_bar(TOP + LINE * n, *each) for n, each in enumerate(shown)),
        "</svg>\n"])
