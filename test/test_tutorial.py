"""The tutorial's SQL runs, and prints what the tutorial shows."""

import re

import pytest

from harness import ROOT
from harness.process import capture

TEXT = (ROOT / "docs" / "tutorial.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", TEXT, re.DOTALL)


def run(db):
    """All but the first block, which the fixture stands in for."""
    script = "".join(blocks("sql")[1:]).replace("SCHEMA shop", f"SCHEMA {db.remote_name}")
    options = [f"--command={each}" for each in re.split(r"(?<=;)\n", script) if each.strip()]
    output = capture(["psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", *options],
                     env=db.environment())
    return re.sub(r" +\n", "\n", output)


def test_it_prints_what_it_shows(db):
    output = run(db)
    assert len(blocks("text")) == 2
    for shown in blocks("text"):
        assert shown in output


@pytest.mark.tidb_only
def test_its_rollups_run_inside_tidb(db):
    run(db)
    rollups = re.findall(r"INSERT INTO (?:daily|monthly).*?;", TEXT, re.DOTALL)
    assert len(rollups) == 2
    for rollup in rollups:
        plan = db.explain(rollup, "ANALYZE")
        assert re.search(r"Remote SQL: INSERT INTO .* SELECT", plan) and "Ran Locally" not in plan
