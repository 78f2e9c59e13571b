"""The statements to compare, each with what its comparison must allow."""

from dataclasses import dataclass

from .selects import Selects
from .tables import TARGETS, UNIQUE_TARGET

DEPTH = 2


@dataclass(frozen=True)
class Case:
    sql: str
    ordered: bool = False
    ambiguous: tuple = ()  # the positions of columns that may show any of several equal values
    rounded: bool = False  # the last column is a float sum
    certain: bool = False  # every plan computes the same things, so it raises the same error
    source: str = ""  # the SELECT of an INSERT
    targets: tuple = ()

    def script(self, twin):
        """What a side runs in one round trip. An INSERT is read back, and undone."""
        if not self.targets:
            return self.sql
        columns = ", ".join(each.shown.format(each.stored.format(each.name) if twin else each.name)
                            for each in self.targets)
        return f"BEGIN; {self.sql}; SELECT {columns} FROM target; ROLLBACK"


def query(dice):
    selects = Selects(dice)
    certain = dice.chance(4)
    select = selects.failing() if certain else selects.select(DEPTH, outermost=True)
    return Case(selects.with_clause() + select.sql, select.ordered, select.ambiguous,
                any(each.rounded for each in select.columns), certain)


def insert(dice):
    if dice.chance(5):
        # Alone, so that it does not matter which of the duplicates stays.
        targets, ending = [UNIQUE_TARGET], dice.pick(["", " ON CONFLICT DO NOTHING"])
    else:
        targets, ending = list(dict.fromkeys(dice.some(1, 3, lambda: dice.pick(TARGETS)))), ""
    selects = Selects(dice)
    select = selects.assigned([dice.pick(each.kinds) for each in targets], DEPTH - 1)
    source = selects.with_clause() + select
    return Case(f"INSERT INTO target ({', '.join(each.name for each in targets)}) {source}{ending}",
                source=source, targets=tuple(targets))
