"""Work on which tidb_fdw must be right and no slower, and on which mysql_fdw may fail."""

from collections.abc import Callable
from functools import partial

import psycopg

from harness import HarnessError

from .measure import medians, seconds
from .report import Result, comparison, figure
from .workbench import Side, Workbench


def contest(bench: Workbench, work: str, answer: Callable[[Side], object], expected: object,
            timed: Callable[[Side], float] | None = None,
            sides: tuple[Side, Side] | None = None) -> Result:
    """Check each side's answer, and then time it, or else `timed`, which returns its seconds."""
    def sample(side: Side) -> float:
        return 1000 * (timed(side) if timed else seconds(partial(answer, side)))

    ours, theirs = sides or bench.sides
    if (found := answer(ours)) != expected:
        raise HarnessError(f"{work} gave {found!r:.200}, not {expected!r:.200}")
    try:
        fault = "" if answer(theirs) == expected else "mysql_fdw answers wrongly"
    except (psycopg.Error, HarnessError):
        fault = "mysql_fdw fails"

    contenders = [partial(sample, side) for side in ([ours] if fault else [ours, theirs])]
    times = medians(bench.options.runs, contenders, warm_up=False)
    result = (Result(work, figure(times[0], "ms"), note=fault) if fault
              else comparison(work, times[0], times[1], "ms", 1))
    print("", *filter(None, [work, result.ours, result.theirs, fault]), sep="  ")
    return result


def query_contest(bench: Workbench, work: str, sql: str, parameters: list[object] | None = None,
                  repeats: int = 1, sides: tuple[Side, Side] | None = None) -> Result:
    """A query that must give what it does in the schema `local`. With parameters it is prepared."""
    def answer(side: Side) -> object:
        return side.session.execute(sql, parameters, prepare=bool(parameters)).fetchall()

    def timed(side: Side) -> float:
        return seconds(lambda: [answer(side) for _ in range(repeats)]) / repeats

    return contest(bench, work, answer, answer(bench.local), timed, sides)
