"""Random queries, and INSERTs of them, give on foreign tables what they give on local twins.

QUERY_SEED   chooses other data and statements
QUERY_COUNT  how many queries; there are a quarter as many INSERTs
QUERY_FIRST  the number of the first, to repeat a part of a long run
QUERY_LOG    a file that gets every statement, with how it ran
"""

import os
from collections import Counter
from contextlib import ExitStack

import pytest

from harness.database import fresh_database
from harness.plans import Pushed, fallback_reasons, how_pushed, obstacles, remote_statements
from querygen import cases
from querygen.dice import Dice, shrink
from querygen.tables import create_remote
from querygen.twins import LOST, Twins
from querygen.verdict import difference

SEED = os.environ.get("QUERY_SEED", "1")
COUNT = int(os.environ.get("QUERY_COUNT", "2400"))
FIRST = int(os.environ.get("QUERY_FIRST", "0"))
LOG = os.environ.get("QUERY_LOG", os.devnull)

ZONES = ["UTC", "America/New_York", "Asia/Kolkata", "UTC", "Australia/Lord_Howe",
         "America/Sao_Paulo", "UTC"]
LOCALES = {"C.UTF-8": "", "C": "LOCALE 'C'", "ICU en-US": "LOCALE_PROVIDER icu ICU_LOCALE 'en-US'"}
BATCH = 15  # statements between changes of the zone and the locale
SHRUNK = 15  # differences, after which the rest are shown as found
PROGRESS = 10_000


@pytest.fixture(scope="module")
def databases(postgres, remote):
    """Twins in each locale, all over one remote database."""
    with ExitStack() as cleanup:
        owner = cleanup.enter_context(fresh_database(postgres, remote))
        create_remote(owner, SEED)
        yield [Twins(cleanup.enter_context(
            fresh_database(postgres, remote, owner.remote_name, options)), name)
            for name, options in LOCALES.items() if "ICU" not in name or postgres.has_icu()]


def describe(twins, case, found, problem):
    lines = [f"{twins.settings()} -- in a database with the locale {twins.locale}",
             case.sql + ";", problem]
    if found.plan:
        lines += [f"Remote SQL: {each}" for each in remote_statements(found.plan)]
        lines += [f"Ran Locally: {each}" for each in fallback_reasons(found.plan)]
    elif found.sqlstate != LOST:  # an error leaves no plan
        plan = twins.foreign.run(f"EXPLAIN (VERBOSE) {case.sql}").rows
        lines += [line.decode().strip() for line, in plan if b"Remote SQL" in line]
    return "\n".join(lines)


def shortest(twins, generate, rolls, original):
    """The description of a short case that differs, with the same SQLSTATE as the original."""
    def still_fails(case):
        found, expected = twins.run(case)
        problem = found.sqlstate == original.sqlstate and difference(twins, case, found, expected)
        if problem:
            descriptions.append(describe(twins, case, found, problem))
        return problem

    descriptions = [""]
    shrink(generate, rolls, still_fails)
    return descriptions[-1]


def compare(databases, generate, count):
    """Print each difference and a summary, and return the numbers of the cases that differ."""
    def summarize():
        print(f"\n{ways.total()} of {generate.__name__}, seed {SEED}: {len(differing)} differ; "
              + ", ".join(f"{number} {way}" for way, number in ways.items())
              + f"; {empty} with no rows")

    ways = Counter({each.value: 0 for each in Pushed})
    reasons, differing, empty = Counter(), [], 0
    with open(LOG, "a", encoding="utf-8") as log:
        for number in range(FIRST, FIRST + count):
            batch = number // BATCH
            twins = databases[batch % len(databases)]
            if number == FIRST or number % BATCH == 0:
                twins.start_batch(ZONES[batch % len(ZONES)], cuts_tables=batch % 4 == 3)
            dice = Dice(f"{SEED} {generate.__name__} {number}")
            case = generate(dice)
            found, expected = twins.run(case)

            way = "raised an error" if found.sqlstate else how_pushed(found.plan).value
            why = fallback_reasons(found.plan) if found.plan else []
            ways[way] += 1
            reasons.update(why)
            empty += not expected.rows and not expected.sqlstate
            print(number, way, twins.locale, twins.zone, case.sql, found.message, *why,
                  *(obstacles(found.plan) if found.plan else []), sep="\t", file=log)

            if problem := difference(twins, case, found, expected):
                differing.append(number)
                whole = describe(twins, case, found, problem)
                worth_shrinking = len(differing) <= SHRUNK and found.sqlstate not in (LOST, "57014")
                short = worth_shrinking and shortest(twins, generate, dice.rolls, found)
                print(f"\n-- {generate.__name__} {number} differs\n{short or whole}")
                print(whole, file=log)
            if ways.total() % PROGRESS == 0 and ways.total() < count:
                summarize()
    summarize()
    for reason, number in reasons.most_common(8):
        print(f"{number:8} fell back: {reason}")
    return differing


def test_queries(databases, capsys):
    with capsys.disabled():
        differing = compare(databases, cases.query, COUNT)
    assert not differing


def test_inserts(databases, capsys):
    with capsys.disabled():
        differing = compare(databases, cases.insert, max(1, COUNT // 4))
    assert not differing
