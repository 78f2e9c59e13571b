"""Foreign tables in the schema `public`, their local copies in `twin`, and comparing the two."""

import datetime
from collections import Counter

from .database import Database
from .plans import Node, Pushed, executed, how_pushed
from .remote import Rows

CUSTOMERS = 200
SALES = 2000
FIRST_DAY = datetime.date(2024, 1, 1)

# They differ in ways that a remote collation overlooks, and sort otherwise in en-US than in C.
REGIONS = ["north", "North", "north ", "Süd", "sud", "east", None]

SALE = "id INT PRIMARY KEY, customer_id INT, day DATE, amount DECIMAL(10, 2), quantity INT"


def add_twin(db: Database, name: str) -> None:
    db.sql(f"CREATE SCHEMA IF NOT EXISTS twin; CREATE TABLE twin.{name} AS TABLE public.{name}")


def add_shop(db: Database) -> None:
    """Some customers have no sale, and some sales no customer. A quantity may be 0 or NULL."""
    db.create_table("customer", "id INT PRIMARY KEY, name VARCHAR(20),"
                    " region VARCHAR(10) COLLATE utf8mb4_general_ci",
                    [(n, f"c{n}", REGIONS[n % 7]) for n in range(1, CUSTOMERS + 1)])
    db.create_table("sale", SALE,
                    [(n, n * 7 % 190 + 20 if n % 97 else None,
                      FIRST_DAY + datetime.timedelta(n % 90), n * 37 % 1000 / 4,
                      n % 5 if n % 11 else None) for n in range(1, SALES + 1)])
    add_twin(db, "customer")
    add_twin(db, "sale")
    db.sql("CREATE FUNCTION own(int) RETURNS int LANGUAGE plpgsql IMMUTABLE"
           " AS 'BEGIN RETURN $1; END'")


def on_twins(db: Database, statement: str) -> Rows:
    db.sql("SET search_path = twin, public")
    try:
        return db.sql(statement)
    finally:
        db.sql("RESET search_path")


def same_rows(found: Rows, expected: Rows, ordered: bool = False) -> None:
    """As text, so that 1.0 is not 1.00."""
    a, b = list(map(repr, found)), list(map(repr, expected))
    assert b and (a == b if ordered else Counter(a) == Counter(b)), f"{a[:9]} is not {b[:9]}"


def run_plan(db: Database, statement: str) -> Node:
    plan: Node = db.value(f"EXPLAIN (ANALYZE, VERBOSE, FORMAT JSON) {statement}")[0]["Plan"]
    return plan


def compare(db: Database, statement: str, ordered: bool = False) -> Node:
    """Check the answer against the twins', and return the plan as it ran."""
    same_rows(db.sql(statement), on_twins(db, statement), ordered)
    return run_plan(db, statement)


def values_of(plan: Node, name: str) -> list[str]:
    return [node[name] for node in executed(plan) if name in node]


def remote_rows(plan: Node) -> int:
    return sum(map(int, values_of(plan, "Remote Rows")))


def assert_one_query(plan: Node) -> None:
    """The server did all the work, in one query."""
    assert how_pushed(plan) == Pushed.WHOLLY, [
        [node.get(name) for name in ("Node Type", "Total Cost", "Kept Local", "Ran Locally")]
        for node in executed(plan)]
    assert len(values_of(plan, "Remote SQL")) == 1
    assert remote_rows(plan) == plan["Actual Rows"]
