"""Whether the foreign tables' outcome is one that local tables could have given."""

import math
import re
from collections import Counter
from itertools import product

from .twins import LOST

OUT_OF_RANGE = ("22003", "22008")
INTEGER_OVERFLOW = re.compile(r"(smallint|integer|bigint) out of range")
# Where PostgreSQL's own operators and casts raise errors
ARITHMETIC = {"int.c", "int8.c", "numeric.c", "float.c", "date.c", "timestamp.c"}
EARLY_ERRORS = {*product(OUT_OF_RANGE, ARITHMETIC), ("22001", "varchar.c")}
SHOWN_ROWS = 4


def difference(twins, case, found, expected):
    """What is wrong, or nothing."""
    if not found.sqlstate and not expected.sqlstate:
        if found.types != expected.types:
            return f"the types are {found.types}, not {expected.types}"
        return _different_rows(case, found, expected)
    if expected.sqlstate[:2] not in ("", "22", "23") and LOST != found.sqlstate:
        return f"the twins cannot run this: {_summary(expected)}"
    if not _errors_agree(twins, case, found, expected):
        return f"foreign: {_summary(found)}\ntwins:   {_summary(expected)}"
    if not found.sqlstate and not case.targets and INTEGER_OVERFLOW.fullmatch(expected.message):
        widened = twins.run_widened(case)
        if not widened.sqlstate:
            return _different_rows(case, found, widened)
    return ""


def _summary(outcome):
    if outcome.sqlstate:
        return f"{outcome.sqlstate} {outcome.message}"
    return f"{len(outcome.rows)} rows, starting {_shown(outcome.rows)}"


def _errors_agree(twins, case, found, expected):
    if found.sqlstate == expected.sqlstate:
        return True
    if found.sqlstate and expected.sqlstate:
        # Of several faulty values, a plan may meet any first. And in a twin, a CHECK stands in
        # for the limits of the remote column.
        return not case.certain and found.sqlstate[:2] in ("22", "23")
    if found.sqlstate:
        # A local plan may compute a value for a row that the twins' plan drops first.
        return not case.certain and (found.sqlstate, found.raised_in) in EARLY_ERRORS
    if case.targets and not twins.twin.run(case.source).sqlstate:
        return False  # a value did not fit its column
    return bool(INTEGER_OVERFLOW.fullmatch(expected.message)
                or not case.certain and expected.sqlstate in OUT_OF_RANGE)


def _different_rows(case, found, expected):
    if found.written != expected.written:
        return f"it counts {found.written} rows written, not {expected.written}"
    ours, theirs = ([_plain(row, case.ambiguous) for row in each.rows] if case.ambiguous
                    else each.rows for each in (found, expected))
    if ours == theirs or case.rounded and _close(ours, theirs, found.types[-1]):
        return ""
    extra, missing = Counter(ours) - Counter(theirs), Counter(theirs) - Counter(ours)
    if extra or missing:
        return (f"{extra.total()} extra rows:   {_shown(list(extra))}\n"
                f"{missing.total()} missing rows: {_shown(list(missing))}")
    if not case.ordered:
        return ""
    first = next(n for n, pair in enumerate(zip(ours, theirs)) if pair[0] != pair[1])
    return (f"from row {first + 1} the order is {_shown(ours[first:])}\n"
            f"and should be {_shown(theirs[first:])}")


def _plain(row, positions):
    """Without trailing zeros and the sign of zero, in those columns."""
    def plain(value):
        if b"." in value and b"e" not in value:
            value = value.rstrip(b"0").rstrip(b".")
        return b"0" if value == b"-0" else value

    return tuple(plain(value) if value and n in positions else value for n, value in enumerate(row))


def _close(ours, theirs, last_type):
    """Whether the rows are the same but for rounding in the last column."""
    def by_group(rows):
        return sorted((repr(row[:-1]), row[-1] is None, float(row[-1] or 0)) for row in rows)

    tolerance = 1e-4 if last_type == 700 else 1e-11  # the OID of real
    return len(ours) == len(theirs) and all(
        a[:2] == b[:2] and math.isclose(a[2], b[2], rel_tol=tolerance, abs_tol=tolerance * 100)
        for a, b in zip(by_group(ours), by_group(theirs)))


def _shown(rows):
    return " ".join("(" + ", ".join("NULL" if value is None
                                    else repr(value.decode(errors="replace")[:80])
                                    for value in row) + ")" for row in rows[:SHOWN_ROWS])
