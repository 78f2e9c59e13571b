"""The eight tables of TPC-H, with seeded rows that follow its distributions, and one of events."""

import json
import re
from collections.abc import Callable, Iterator
from datetime import date, datetime, timedelta
from functools import cache
from itertools import count
from random import Random

from .tables import INSTRUCTIONS, LINEITEM, SHIP_MODES, WORDS, Row, Table, order_key, prose

REGIONS = ["AFRICA", "AMERICA", "ASIA", "EUROPE", "MIDDLE EAST"]
NATIONS = [("ALGERIA", 0), ("ARGENTINA", 1), ("BRAZIL", 1), ("CANADA", 1), ("EGYPT", 4),
           ("ETHIOPIA", 0), ("FRANCE", 3), ("GERMANY", 3), ("INDIA", 2), ("INDONESIA", 2),
           ("IRAN", 4), ("IRAQ", 4), ("JAPAN", 2), ("JORDAN", 4), ("KENYA", 0), ("MOROCCO", 0),
           ("MOZAMBIQUE", 0), ("PERU", 1), ("CHINA", 2), ("ROMANIA", 3), ("SAUDI ARABIA", 4),
           ("VIETNAM", 2), ("RUSSIA", 3), ("UNITED KINGDOM", 3), ("UNITED STATES", 1)]
COLORS = """almond antique aquamarine azure beige bisque black blanched blue blush brown burlywood
burnished chartreuse chiffon chocolate coral cornflower cornsilk cream cyan dark deep dim dodger
drab firebrick floral forest frosted gainsboro ghost goldenrod green grey honeydew hot indian ivory
khaki lace lavender lawn lemon light lime linen magenta maroon medium metallic midnight mint misty
moccasin navajo navy olive orange orchid pale papaya peach peru pink plum powder puff purple red
rose rosy royal saddle salmon sandy seashell sienna sky slate smoke snow spring steel tan thistle
tomato turquoise violet wheat white yellow""".split()
TYPES = [f"{size} {finish} {metal}" for size in "STANDARD SMALL MEDIUM LARGE ECONOMY PROMO".split()
         for finish in "ANODIZED BURNISHED PLATED POLISHED BRUSHED".split()
         for metal in "TIN NICKEL BRASS STEEL COPPER".split()]
CONTAINERS = [f"{size} {kind}" for size in "SM LG MED JUMBO WRAP".split()
              for kind in "CASE BOX BAG JAR PKG PACK CAN DRUM".split()]
SEGMENTS = ["AUTOMOBILE", "BUILDING", "FURNITURE", "MACHINERY", "HOUSEHOLD"]
PRIORITIES = ["1-URGENT", "2-HIGH", "3-MEDIUM", "4-NOT SPECIFIED", "5-LOW"]
DAYS = [str(date(1992, 1, 1) + timedelta(n)) for n in range(2600)]
TODAY, LAST_ORDER = DAYS.index("1995-06-17"), DAYS.index("1998-08-02")

MONEY = "DECIMAL(15, 2)"
COLUMNS = {
    "region": "r_regionkey BIGINT; r_name CHAR(25); r_comment VARCHAR(152)",
    "nation": "n_nationkey BIGINT; n_name CHAR(25); n_regionkey BIGINT; n_comment VARCHAR(152)",
    "part": "p_partkey BIGINT; p_name VARCHAR(55); p_mfgr CHAR(25); p_brand CHAR(10);"
            f" p_type VARCHAR(25); p_size BIGINT; p_container CHAR(10); p_retailprice {MONEY};"
            " p_comment VARCHAR(23)",
    "supplier": "s_suppkey BIGINT; s_name CHAR(25); s_address VARCHAR(40); s_nationkey BIGINT;"
                f" s_phone CHAR(15); s_acctbal {MONEY}; s_comment VARCHAR(101)",
    "partsupp": f"ps_partkey BIGINT; ps_suppkey BIGINT; ps_availqty BIGINT; ps_supplycost {MONEY};"
                " ps_comment VARCHAR(199)",
    "customer": "c_custkey BIGINT; c_name VARCHAR(25); c_address VARCHAR(40); c_nationkey BIGINT;"
                f" c_phone CHAR(15); c_acctbal {MONEY}; c_mktsegment CHAR(10);"
                " c_comment VARCHAR(117)",
    "orders": f"o_orderkey BIGINT; o_custkey BIGINT; o_orderstatus CHAR(1); o_totalprice {MONEY};"
              " o_orderdate DATE; o_orderpriority CHAR(15); o_clerk CHAR(15);"
              " o_shippriority BIGINT; o_comment VARCHAR(79)",
    "events": "id BIGINT; created_at TIMESTAMP; user_id BIGINT; kind VARCHAR(16); country CHAR(2);"
              " path VARCHAR(60); duration_ms INT; amount DECIMAL(10, 2); properties JSON",
}
# Also those of the local copies, which correlated subqueries need
KEYS = {name: columns.split()[0] for name, columns in COLUMNS.items()} | {
    "partsupp": "ps_partkey, ps_suppkey", "lineitem": "l_orderkey, l_linenumber"}
TABLE_NAME = re.compile(rf"\b({'|'.join(KEYS)})\b")


def _numbers(rng: Random) -> Callable[[int, int], int]:
    """As randint, in a third of the time."""
    uniform = rng.random
    return lambda low, high: low + int(uniform() * (high - low + 1))


def _retail_cents(part: int) -> int:
    return 90_000 + part // 10 % 20_001 + 100 * (part % 1000)


class Schema:
    """The tables at one scale, which is part of their remote names."""

    def __init__(self, scale: float) -> None:
        self.suppliers = round(10_000 * scale)
        self.parts, self.customers = 20 * self.suppliers, 15 * self.suppliers
        orders = 10 * self.customers
        self._prefix = f"sf{scale:g}_".replace(".", "_")
        self.tables = {name: self._table(name, rows, generate) for name, rows, generate in (
            ("region", 5, self._regions), ("nation", 25, self._nations),
            ("part", self.parts, self._parts), ("supplier", self.suppliers, self._suppliers),
            ("partsupp", 4 * self.parts, self._offers),
            ("customer", self.customers, self._customers), ("orders", orders, self._orders),
            ("lineitem", 4 * orders, self._lineitems), ("events", 2 * orders, self._events))}

    def sql(self, text: str) -> str:
        """A statement with the tables' plain names replaced."""
        return TABLE_NAME.sub(self._prefix + r"\1", text)

    def _table(self, name: str, rows: int, generate: Callable[[Random], Iterator[Row]]) -> Table:
        columns = LINEITEM.columns if name == "lineitem" else (
            f"{COLUMNS[name].replace(';', ' NOT NULL,')} NOT NULL,"
            f" PRIMARY KEY ({KEYS[name]}) /*T![clustered_index] CLUSTERED */")
        return Table(self._prefix + name, rows, columns, generate)

    def _regions(self, rng: Random) -> Iterator[Row]:
        text = prose(rng, WORDS)
        return ((key, name, text(31, 115)) for key, name in enumerate(REGIONS))

    def _nations(self, rng: Random) -> Iterator[Row]:
        text = prose(rng, WORDS)
        return ((key, *nation, text(31, 114)) for key, nation in enumerate(NATIONS))

    def _parts(self, rng: Random) -> Iterator[Row]:
        text, between = prose(rng, WORDS), _numbers(rng)
        for key in count(1):
            maker = between(1, 5)
            yield (key, " ".join(rng.sample(COLORS, 5)), f"Manufacturer#{maker}",
                   f"Brand#{maker}{between(1, 5)}", rng.choice(TYPES), between(1, 50),
                   rng.choice(CONTAINERS), _retail_cents(key) / 100, text(5, 22))

    def _account(self, rng: Random, title: str, key: int) -> Row:
        """What suppliers and customers have in common."""
        between = _numbers(rng)
        nation = between(0, 24)
        return (key, f"{title}#{key:09}", rng.randbytes(between(5, 20)).hex(), nation,
                f"{nation + 10}-{between(100, 999)}-{between(100, 999)}-{between(1000, 9999)}",
                between(-99_999, 999_999) / 100)

    def _suppliers(self, rng: Random) -> Iterator[Row]:
        text = prose(rng, WORDS)
        remarks = {358: "Complaints", 1358: "Recommends"}  # each for 5 in 10,000
        for key in count(1):
            remark = remarks.get(key % 2000)
            yield (*self._account(rng, "Supplier", key),
                   f"Customer {text(10, 70)} {remark}" if remark else text(25, 100))

    def _customers(self, rng: Random) -> Iterator[Row]:
        text = prose(rng, WORDS)
        for key in count(1):
            yield *self._account(rng, "Customer", key), rng.choice(SEGMENTS), text(29, 116)

    def _suppliers_of(self, part: int) -> list[int]:
        step = self.suppliers // 4 + (part - 1) // self.suppliers
        if any(n * step % self.suppliers == 0 for n in (1, 2, 3)):  # only at tiny scales
            step = 1
        return [(part + n * step) % self.suppliers + 1 for n in range(4)]

    def _offers(self, rng: Random) -> Iterator[Row]:
        text, between = prose(rng, WORDS), _numbers(rng)
        for part in count(1):
            for supplier in self._suppliers_of(part):
                yield part, supplier, between(1, 9999), between(100, 100_000) / 100, text(49, 198)

    def _sales(self, rng: Random) -> Iterator[tuple[Row, list[Row]]]:
        """Each order with its lines. Two orders have eight lines, so that the total is known."""
        text, between, suppliers_of = prose(rng, WORDS), _numbers(rng), cache(self._suppliers_of)
        size = 0
        for n in count():
            key, ordered = order_key(n), between(0, LAST_ORDER)
            size = 8 - size if n % 2 else between(1, 7)
            lines: list[Row] = []
            total = still_open = 0
            for line in range(1, size + 1):
                part, quantity = between(1, self.parts), between(1, 50)
                cents, discount, tax = quantity * _retail_cents(part), between(0, 10), between(0, 8)
                shipped = ordered + between(1, 121)
                received = shipped + between(1, 30)
                total += cents * (100 - discount) * (100 + tax) // 10_000
                still_open += shipped > TODAY
                lines.append((
                    key, part, suppliers_of(part)[between(0, 3)], line, quantity, cents / 100,
                    discount / 100, tax / 100, "RA"[between(0, 1)] if received <= TODAY else "N",
                    "O" if shipped > TODAY else "F", DAYS[shipped], DAYS[ordered + between(30, 90)],
                    DAYS[received], INSTRUCTIONS[between(0, 3)], SHIP_MODES[between(0, 6)],
                    text(10, 43)))
            buyer = between(0, self.customers // 3 - 1) * 3 + between(1, 2)  # a third never buy
            status = "F" if not still_open else "O" if still_open == size else "P"
            yield (key, buyer, status, total / 100, DAYS[ordered], PRIORITIES[between(0, 4)],
                   f"Clerk#{between(1, self.suppliers // 10):09}", 0, text(19, 78)), lines

    def _orders(self, rng: Random) -> Iterator[Row]:
        return (order for order, _ in self._sales(rng))

    def _lineitems(self, rng: Random) -> Iterator[Row]:
        return (line for _, lines in self._sales(rng) for line in lines)

    def _events(self, rng: Random) -> Iterator[Row]:
        """A web shop's, spread over 2024."""
        between = _numbers(rng)
        kinds = ["view"] * 12 + ["click"] * 4 + ["search", "signup", "purchase", "error"]
        countries = "US US US US DE DE GB FR IN IN BR JP CN CA AU".split()
        gap = timedelta(days=366) / self.tables["events"].rows
        for n in count():
            kind = rng.choice(kinds)
            properties = {"browser": rng.choice(["Chrome", "Chrome", "Safari", "Firefox", "Edge"]),
                          "plan": rng.choice(["free", "free", "team", "enterprise"]),
                          "utm": {"source": rng.choice(["search", "mail", "social", "direct"])}}
            yield (n + 1, (datetime(2024, 1, 1) + n * gap).replace(microsecond=0),
                   between(1, self.customers), kind, rng.choice(countries),
                   f"/{rng.choice(['shop', 'Shop', 'blog', 'help'])}/{rng.choice(COLORS)}",
                   int(rng.expovariate(1 / 300)),
                   between(100, 50_000) / 100 if kind == "purchase" else 0, json.dumps(properties))
