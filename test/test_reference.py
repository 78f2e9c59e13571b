"""docs/reference.md lists every name that the extension has."""

import re

import pytest

from harness import ROOT
from harness.outcomes import fails

TEXT = (ROOT / "docs" / "reference.md").read_text()

# The error for an unknown option lists those of its level.
LEVELS = {
    "server": "ALTER SERVER tidb",
    "user mapping": "ALTER USER MAPPING FOR CURRENT_USER SERVER tidb",
    "table": "ALTER FOREIGN TABLE t",
    "column": "ALTER FOREIGN TABLE t ALTER id",
    "import": "IMPORT FOREIGN SCHEMA shop FROM SERVER tidb INTO public",
}


@pytest.mark.parametrize("level", LEVELS)
def test_options(db, level):
    db.sql("CREATE FOREIGN TABLE t (id int) SERVER tidb")
    with fails(match="Valid options here are: ") as failure:
        db.sql(f"{LEVELS[level]} OPTIONS (qqqqqqqqqqqq '1')")
    listed = set()
    for names, levels in re.findall(r"^\| (`.*?`) \| (.*?) \|", TEXT, re.MULTILINE):
        if level in (["import"] if names.startswith("`import_") else levels.split(", ")):
            listed |= set(re.findall(r"\w+", names))
    assert listed == set(re.findall(r"\w+", failure.hint.partition(":")[2]))


def test_settings_and_their_defaults(db):
    db.sql("SELECT tidb_fdw_connections()")  # loads the library
    assert dict(re.findall(r"^\| `(tidb_fdw\.\w+)` \| `?(.*?)`? \|", TEXT, re.MULTILINE)) == dict(
        db.sql("SELECT name, coalesce(nullif(current_setting(name), ''), 'empty')"
               " FROM pg_settings WHERE name LIKE 'tidb_fdw.%'"))


def test_functions_views_and_tables(db):
    names = db.sql("SELECT proname FROM pg_proc WHERE pronamespace = 'public'::regnamespace UNION"
                   " SELECT relname FROM pg_class WHERE relnamespace = 'public'::regnamespace"
                   " AND relkind IN ('r', 'v')")
    assert set(re.findall(r"tidb_fdw_\w+", TEXT)) == {name for name, in names}
