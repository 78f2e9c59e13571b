"""The SQL of the README and the tutorial runs, and prints what they show."""

import re

import pytest

from harness.manual import blocks, psql, with_own_server
from harness.samples import PAIR

TUTORIAL = "docs/tutorial.md"


def run(db, page):
    db.sql("DROP EXTENSION tidb_fdw CASCADE")
    return psql(db, with_own_server(db, "".join(blocks(page, "sql"))))


def test_the_readme(db):
    db.create_table("orders", PAIR, [(1, 10), (4711, 20)])
    assert "4711 | 20" in run(db, "README.md")
    assert db.sql("TABLE report ORDER BY id") == db.stored("orders")


def test_it_prints_what_it_shows(db):
    output = run(db, TUTORIAL)
    assert len(blocks(TUTORIAL, "text")) == 2
    for shown in blocks(TUTORIAL, "text"):
        assert shown in output


@pytest.mark.tidb_only
def test_its_rollups_run_inside_tidb(db):
    run(db, TUTORIAL)
    rollups = re.findall(r"INSERT INTO (?:daily|monthly).*?;", "".join(blocks(TUTORIAL, "sql")),
                         re.DOTALL)
    assert len(rollups) == 2
    for rollup in rollups:
        plan = db.explain(rollup, "ANALYZE")
        assert re.search(r"Remote SQL: INSERT INTO .* SELECT", plan) and "Ran Locally" not in plan
