"""pg_dump's scripts, in a form that can be compared."""

import re

from .database import Database
from .process import capture


def dump(db: Database, *options: str) -> str:
    """Without the lines that hold a random key."""
    script = capture(["pg_dump", "--encoding=UTF8", *options, db.name])
    return re.sub(r"^\\(un)?restrict .*\n", "", script, flags=re.MULTILINE)
