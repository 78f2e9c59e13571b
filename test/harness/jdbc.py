"""Compiling and running test/jdbc/Client.java with Debian's pgJDBC."""

from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlencode

from . import ROOT
from .database import Database
from .process import capture

DRIVER = "/usr/share/java/postgresql.jar"


def compile_client(folder: Path, *flags: str) -> str:
    return capture(["javac", *flags, "-cp", DRIVER, "-d", folder, ROOT / "test/jdbc/Client.java"])


def run_client(folder: Path, db: Database, scene: str, properties: Mapping[str, str]) -> list[str]:
    """The lines that it prints. The driver gives the session the JVM's time zone."""
    server = db.postgres
    url = (f"jdbc:postgresql://{server.host}:{server.port}/{db.name}?"
           + urlencode({"user": server.user, **properties}))
    return capture(["env", "-u", "JAVA_TOOL_OPTIONS", "java", "-Duser.timezone=Europe/Berlin",
                    "-cp", f"{DRIVER}:{folder}", "Client", url, scene],
                   env={"LC_ALL": "C.UTF-8"}, timeout=300).splitlines()
