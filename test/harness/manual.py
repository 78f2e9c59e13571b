"""Running the examples in the manual's pages."""

import re

from psycopg.sql import Literal

from . import ROOT
from .database import Database
from .process import capture


def blocks(page: str, language: str) -> list[str]:
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def with_own_server(db: Database, script: str) -> str:
    """With the test's remote server and database in place of the manual's."""
    server = db.server
    for name, value in (("host", server.host), ("port", server.port), ("username", server.user),
                        ("password", server.password), ("dbname", db.remote_name)):
        option = f"{name} {Literal(str(value)).as_string(None)}"
        if name == "host" and server.sslmode:
            option += f", sslmode '{server.sslmode}'"
        script = re.sub(rf"\b{name} '[^']*'", option.replace("\\", r"\\"), script)
    return script.replace("FOREIGN SCHEMA shop ", f"FOREIGN SCHEMA {db.remote_name} ")


def psql(db: Database, script: str) -> str:
    """What psql prints, without spaces at the ends of lines."""
    options = [f"--command={each}" for each in re.split(r"(?<=;)\n", script) if each.strip()]
    output = capture(["psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", *options],
                     env=db.environment())
    return re.sub(r" +\n", "\n", output)
