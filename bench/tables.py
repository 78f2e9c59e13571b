"""The benchmark's remote tables, and their seeded rows."""

import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import date, timedelta

Row = tuple[object, ...]

WORDS = """accounts across against asymptotes blithely bold carefully courts deposits dolphins even
express final fluffily foxes furiously haggle ideas instructions ironic nag packages pending pinto
platelets quickly regular requests silent sleep slyly special theodolites unusual wake""".split()
FOREIGN_WORDS = "café größer naïve señor данные 数据库 分布式".split()
INSTRUCTIONS = ("DELIVER IN PERSON", "COLLECT COD", "NONE", "TAKE BACK RETURN")
SHIP_MODES = ("REG AIR", "AIR", "RAIL", "SHIP", "TRUCK", "MAIL", "FOB")


@dataclass(frozen=True)
class Table:
    name: str
    rows: int
    columns: str
    generate: Callable[[random.Random], Iterator[Row]]  # at least `rows`, in key order
    options: str = ""  # of CREATE TABLE


def prose(rng: random.Random, words: list[str]) -> Callable[[int, int], str]:
    """Gives pieces of one long text, as TPC-H's generator does."""
    text = " ".join(rng.choices(words, k=200_000))

    def piece(shortest: int, longest: int) -> str:
        start = rng.randrange(len(text) - longest)
        return text[start:start + rng.randint(shortest, longest)]

    return piece


def order_key(n: int) -> int:
    """TPC-H uses the first 8 of every 32 keys."""
    return n // 8 * 32 + n % 8 + 1


def _lineitems(rng: random.Random) -> Iterator[Row]:
    text = prose(rng, WORDS)
    days = [str(date(1992, 1, 1) + timedelta(n)) for n in range(2600)]
    today = days.index("1995-06-17")
    for order in range(2**31):
        ordered = rng.randrange(2406)
        for line in range(1, rng.randint(1, 7) + 1):
            part, quantity = rng.randint(1, 20_000), rng.randint(1, 50)
            cents = quantity * (90_000 + part // 10 % 20_001 + 100 * (part % 1000))
            shipped = ordered + rng.randint(1, 121)
            received = shipped + rng.randint(1, 30)
            yield (order_key(order), part, rng.randint(1, 1000), line, quantity, cents / 100,
                   rng.randint(0, 10) / 100, rng.randint(0, 8) / 100,
                   rng.choice("RA") if received <= today else "N", "O" if shipped > today else "F",
                   days[shipped], days[ordered + rng.randint(30, 90)], days[received],
                   rng.choice(INSTRUCTIONS), rng.choice(SHIP_MODES), text(10, 43))


def _readings(rng: random.Random) -> Iterator[Row]:
    for key in range(2**31):
        yield key, rng.randrange(10_000), rng.randrange(10**9)


def _articles(rng: random.Random) -> Iterator[Row]:
    text = prose(rng, WORDS + FOREIGN_WORDS)
    for key in range(2**31):
        yield key, text(8, 30), text(20, 80), text(50, 250), text(200, 1200)


LINEITEM = Table("lineitem", 600_000, """
    l_orderkey BIGINT NOT NULL, l_partkey BIGINT NOT NULL, l_suppkey BIGINT NOT NULL,
    l_linenumber INT NOT NULL, l_quantity DECIMAL(15, 2) NOT NULL,
    l_extendedprice DECIMAL(15, 2) NOT NULL, l_discount DECIMAL(15, 2) NOT NULL,
    l_tax DECIMAL(15, 2) NOT NULL, l_returnflag CHAR(1) NOT NULL, l_linestatus CHAR(1) NOT NULL,
    l_shipdate DATE NOT NULL, l_commitdate DATE NOT NULL, l_receiptdate DATE NOT NULL,
    l_shipinstruct CHAR(25) NOT NULL, l_shipmode CHAR(10) NOT NULL, l_comment VARCHAR(44) NOT NULL,
    PRIMARY KEY (l_orderkey, l_linenumber) /*T![clustered_index] CLUSTERED */""", _lineitems)

LARGE_LINEITEM = replace(LINEITEM, name="large_lineitem", rows=6_000_000)

NARROW = Table("narrow", 1_000_000, """
    id BIGINT PRIMARY KEY, sensor INT NOT NULL, reading BIGINT NOT NULL""", _readings)

TEXT_HEAVY = Table("text_heavy", 100_000, """
    id BIGINT PRIMARY KEY, author VARCHAR(30) NOT NULL, title VARCHAR(80) NOT NULL,
    summary VARCHAR(250) NOT NULL, body TEXT NOT NULL""", _articles)
