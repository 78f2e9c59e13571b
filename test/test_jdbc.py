"""Through pgJDBC, foreign tables behave as their local twins. test/jdbc has the scenes."""

import pytest

from harness.clients import ROWS, add_client_tables, assert_twins_are_equal
from harness.jdbc import compile_client, run_client
from harness.process import scratch_folder

# Under a fetch size, PostgreSQL runs such a plan without its workers.
PARALLEL = "-cparallel_setup_cost=0 -cparallel_tuple_cost=0"


@pytest.fixture(scope="module")
def classes():
    with scratch_folder() as folder:
        compile_client(folder)
        yield folder


@pytest.fixture
def play(classes, db):
    add_client_tables(db)
    return lambda scene, **properties: run_client(classes, db, scene, properties)


def play_on_both(play, scene, **properties):
    lines = play(scene, **properties)
    assert lines == play(scene, currentSchema="twin", **properties)
    return lines


@pytest.mark.parametrize("options", ["-cmax_parallel_workers_per_gather=0", PARALLEL],
                         ids=["serial", "parallel"])
def test_a_fetch_size_with_writes_between_fetches(play, db, options):
    lines = play_on_both(play, "fetching", options=options)
    assert f"{ROWS}|{ROWS}|{5 * ROWS * (ROWS + 1)}" in lines
    assert_twins_are_equal(db, "t")


@pytest.mark.tidb_only
def test_a_fetch_size_reads_ranges_as_rows_are_wanted(play):
    [progress] = play("streaming", options=PARALLEL)
    ranges, rows = map(int, progress.split("|"))
    assert ranges > 1 and rows < ROWS


@pytest.mark.parametrize("plans", ["auto", "force_generic_plan"])
def test_server_prepared_statements(play, db, plans):
    lines = play_on_both(play, "preparing", options=f"-cplan_cache_mode={plans}")
    assert sum("|Zoë's \\ " in line for line in lines) > 20
    assert lines[-1] == "2"
    assert_twins_are_equal(db, "typed")


@pytest.mark.parametrize("properties", [{}, {"reWriteBatchedInserts": "true"},
                                        {"autosave": "always"}], ids=str)
def test_batches(play, db, properties):
    assert play_on_both(play, "batching", **properties)[-2:] == ["23505", "23505"]
    assert_twins_are_equal(db, "t")


def test_generated_keys(classes, db):
    db.create_table("t", "id INT AUTO_INCREMENT PRIMARY KEY, v INT")
    lines = run_client(classes, db, "generating", {})
    assert len(lines) == 3 and lines == [f"{id}|{v}" for id, v in db.stored()]


def test_metadata(play):
    assert set(play_on_both(play, "describing")) >= {
        "typed|null", "name|varchar|20|0|YES|null|who", "price|numeric|8|2|typed|0"}


def test_a_sync_commits_its_ranges(play, db):
    db.sql("CREATE TABLE copy (LIKE t, PRIMARY KEY (id))")
    assert play("syncing") == [f"succeeded|{ROWS}"]
    assert db.sql("TABLE copy ORDER BY id") == db.stored()
