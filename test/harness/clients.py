"""The tables that every driver's tests use, each with a local twin."""

from .database import Database
from .samples import PAIR, pairs
from .twins import add_twin, same_rows

ROWS = 5000

TYPED = ("id BIGINT PRIMARY KEY, name VARCHAR(20) COLLATE utf8mb4_general_ci COMMENT 'who',"
         " price DECIMAL(8, 2) NOT NULL DEFAULT 1.5, ratio DOUBLE, day DATE, seen DATETIME(6),"
         " stamp TIMESTAMP(3) NULL, data BLOB, doc JSON")


def add_client_tables(db: Database) -> None:
    """`t` has rows, and new sessions take it to be large enough for streams. `typed` has none."""
    db.create_table("t", PAIR, pairs(ROWS))
    add_twin(db, "t")
    db.sql("ALTER TABLE twin.t ADD PRIMARY KEY (id)")
    db.create_table("typed", TYPED)
    db.sql("CREATE TABLE twin.typed (LIKE typed INCLUDING ALL)")
    if not db.server.is_tidb:
        db.sql("ALTER FOREIGN TABLE typed ALTER doc TYPE jsonb")  # MariaDB's JSON is text
        db.sql("ALTER TABLE twin.typed ALTER doc TYPE jsonb USING NULL")
    db.sql(f"ALTER DATABASE {db.name} SET min_parallel_table_scan_size = 0")


def assert_twins_are_equal(db: Database, table: str) -> None:
    same_rows(db.sql(f"TABLE public.{table}"), db.sql(f"TABLE twin.{table}"))
