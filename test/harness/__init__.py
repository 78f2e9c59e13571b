"""Builds the extension and runs it between scratch servers, for tests, demo and benchmark."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"


class HarnessError(Exception):
    """A failure that its message explains, so that no traceback is shown."""
