"""The commands of test/run, which has checked the first argument."""

import os
import signal
import sys
from collections.abc import Sequence

from . import HarnessError
from .database import fresh_database
from .demo import run_demo
from .lint import run_lint
from .process import run, run_main
from .servers import running_servers
from .suite import run_tests


def run_shell(command: Sequence[str]) -> int:
    """Run a command in the surroundings of a pg_regress test."""
    command = command or [os.environ.get("SHELL", "sh")]
    with running_servers() as servers, fresh_database(servers.postgres, servers.remote) as database:
        # Ctrl-C is the command's to interpret: in psql it only cancels a query.
        signal.signal(signal.SIGINT, lambda *_: None)
        try:
            status = run(command, env=servers.environment() | database.environment())
        except OSError as error:
            raise HarnessError(f"cannot run {command[0]}: {error.strerror}") from None
    return status if status >= 0 else 128 - status


def main() -> int:
    task, *arguments = sys.argv[1:]
    if task == "test":
        return run_tests(arguments or os.environ.get("TESTS", "").split())
    if task == "shell":
        return run_shell(arguments)
    if arguments:
        raise HarnessError(f"{task} takes no arguments")
    return run_demo() if task == "demo" else run_lint()


run_main(main)
