"""The two servers that every command but lint runs between."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from . import ROOT
from .installation import Installation
from .postgres import Postgres, scratch_postgres
from .remote import Remote
from .remote_servers import chosen_remote

# For everything but the benchmark, which keeps PostgreSQL's defaults.
NO_DURABILITY = {"fsync": "off", "full_page_writes": "off"}


@dataclass(frozen=True)
class Servers:
    installation: Installation
    postgres: Postgres
    remote: Remote

    def environment(self) -> dict[str, str]:
        """Leads client programs to both servers, and PATH to psql, pgbench and `remote`."""
        path = [ROOT / "test" / "bin", self.installation.path("BINDIR"), os.environ["PATH"]]
        return {**self.postgres.environment(), **self.remote.environment(),
                "PATH": os.pathsep.join(map(str, path))}


@contextmanager
def running_servers(settings: Mapping[str, str] = NO_DURABILITY) -> Iterator[Servers]:
    installation = Installation()
    print(f"Building for {installation.version}")
    with scratch_postgres(installation, settings) as postgres, chosen_remote() as remote:
        yield Servers(installation, postgres, remote)
