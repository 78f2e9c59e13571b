"""`make demo`: loads test/demo/shop.sql remotely, then shows test/demo/demo.sql in psql."""

from contextlib import suppress

import pymysql

from . import ROOT
from .database import fresh_database
from .process import capture, run
from .servers import running_servers

SCRIPTS = ROOT / "test" / "demo"


def run_demo() -> int:
    with running_servers() as servers, fresh_database(servers.postgres, servers.remote) as database:
        environment = servers.environment() | database.environment()
        print(f"Loading a shop into the remote database {database.remote_name}")
        capture(["sh", "-c", "remote < shop.sql"], env=environment, cwd=SCRIPTS)

        if servers.remote.is_tidb:
            # A cluster splits a table as it grows. Some managed ones refuse to be asked.
            with suppress(pymysql.Error):
                database.remote_sql("SPLIT TABLE orders BETWEEN (0) AND (300000) REGIONS 6")
        else:
            alter = "ALTER SERVER tidb OPTIONS (ADD snapshot 'none')"
            print("\nOnly TiDB can share a snapshot between connections. To scan in parallel,"
                  f" this server has to do without one:\n{alter};")
            database.sql(alter)

        return run(["psql", "--no-psqlrc", "--echo-all", "--pset=pager=off",
                    "--set=ON_ERROR_STOP=1", f"--set=shop={database.remote_name}",
                    f"--file={SCRIPTS / 'demo.sql'}"], env=environment)
