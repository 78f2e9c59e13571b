"""The section that runs mixed work from many clients, and watches for errors and leaks."""

import re
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import mean

from harness import HarnessError
from harness.database import Database, fresh_database
from harness.process import capture, scratch_folder, wait_until

from .measure import process_bytes
from .report import Result, figure, verdict
from .workbench import Workbench

CLIENTS = 50
ACCOUNTS = 10_000
BRANCHES = 100
BALANCE = 1000
TARGET_MB = 1

# Each script starts with a line "-- NAME WEIGHT".
SCRIPTS = re.findall(r"^-- (\w+) (\d+)\n((?:.+\n)+)",
                     Path(__file__).with_suffix(".sql").read_text(), re.MULTILINE)

# Lets a script fail its client on a wrong answer.
EXPECT = """CREATE FUNCTION expect(got numeric, wanted numeric) RETURNS void LANGUAGE plpgsql
    AS $$BEGIN ASSERT got = wanted, format('got %s, not %s', got, wanted); END$$"""


def mixed_work(bench: Workbench) -> Iterator[Result]:
    with fresh_database(bench.servers.postgres, bench.servers.remote) as db:
        user = _set_up(db)
        with ThreadPoolExecutor() as pool:
            run = pool.submit(_pgbench, bench, db)
            sizes, connections = [], []
            while not run.done():
                if len(backends := _backends(db)) == CLIENTS:
                    sizes.append(mean(map(_private_megabytes, backends)))
                    connections.append(_remote_connections(db, user))
                time.sleep(1)
            output = run.result()
        wait_until(lambda: not _remote_connections(db, user), "the remote connections to close")
        _check_books(db)

    done, conflicts = (int(re.findall(rf"^number of {what}: (\d+)", output, re.MULTILINE)[0])
                       for what in ("transactions actually processed", "failed transactions"))
    yield Result(f"soak: {CLIENTS} clients for {bench.options.duration} s",
                 f"{done:,} transactions", target=verdict("no errors", True),
                 note=f"{conflicts:,} conflicts; at most {max(connections)} remote connections,"
                      " and none left")

    # The last sample may have met backends on their way out.
    quarters = [sizes[(len(sizes) - 2) * n // 4] for n in range(1, 5)]
    growth = quarters[3] - quarters[1]
    yield Result("soak: backend growth over the second half", figure(growth, "MB"),
                 target=verdict(f"<= {TARGET_MB} MB", growth <= TARGET_MB),
                 note="after each quarter: " + ", ".join(figure(each, "MB") for each in quarters))


def _set_up(db: Database) -> str:
    """Return the name of a remote user that only the clients log in as."""
    db.create_table("account", "id INT PRIMARY KEY, branch INT NOT NULL, balance BIGINT NOT NULL,"
                               " note VARCHAR(40), KEY (branch)",
                    [(n, n % BRANCHES, BALANCE, f"é{n}") for n in range(ACCOUNTS)])
    db.create_table("history", "account INT NOT NULL, delta INT NOT NULL")
    db.create_table("report", "client INT, id INT, balance BIGINT, PRIMARY KEY (client, id)")
    db.sql(EXPECT)
    user = db.create_remote_user()
    db.sql("ALTER USER MAPPING FOR CURRENT_USER SERVER tidb"
           f" OPTIONS (SET username '{user.user}', SET password '{user.password}')")
    return user.user


def _pgbench(bench: Workbench, db: Database) -> str:
    """It counts conflicts and goes on. Any other error makes it fail."""
    options = bench.options
    command = ["pgbench", "--no-vacuum", "--random-seed=1", f"--client={CLIENTS}",
               f"--time={options.duration}", f"--define=accounts={ACCOUNTS}",
               f"--define=branches={BRANCHES}", f"--define=balance={BALANCE}",
               *([f"--rate={options.rate}"] if options.rate else [])]
    with scratch_folder() as folder:
        for name, weight, script in SCRIPTS:
            (folder / name).write_text(script)
            command.append(f"--file={folder / name}@{weight}")
        return capture(command, env=bench.servers.environment() | db.environment())


def _backends(db: Database) -> list[int]:
    return [pid for pid, in db.sql(
        "SELECT pid FROM pg_stat_activity WHERE datname = current_database()"
        " AND application_name = 'pgbench' AND backend_type = 'client backend'")]


def _private_megabytes(pid: int) -> float:
    try:
        return process_bytes(pid, "RssAnon") / 1e6
    except (OSError, IndexError):  # it has just ended
        return 0


def _remote_connections(db: Database, user: str) -> int:
    return len(db.remote_sql("SELECT id FROM information_schema.processlist WHERE user = %s",
                             [user]))


def _check_books(db: Database) -> None:
    """Every transfer must have committed whole or not at all."""
    [(total, wrong)] = db.remote_sql(
        f"SELECT SUM(balance), SUM(balance <> {BALANCE} + COALESCE(moved, 0)) FROM account"
        " LEFT JOIN (SELECT account AS id, SUM(delta) AS moved FROM history GROUP BY 1) AS h"
        " USING (id)")
    if (total, wrong) != (ACCOUNTS * BALANCE, 0):
        raise HarnessError(f"the balances add up to {total}, and {wrong} differ from their history")
