"""Clocks, and what Linux knows about a backend."""

import os
import random
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median
from typing import Any, TypeVar

from harness import HarnessError
from harness.postgres import Connection

from .tables import Table

T = TypeVar("T")


def interleaved(runs: int, contenders: Sequence[Callable[[], T]],
                warm_up: bool = True) -> list[list[T]]:
    """Each contender's samples. They take turns, so that a slow spell hits all alike."""
    rounds = [[contender() for contender in contenders] for _ in range(warm_up + runs)]
    return [list(samples) for samples in zip(*rounds[warm_up:])]


def medians(runs: int, contenders: Sequence[Callable[[], float]],
            warm_up: bool = True) -> list[float]:
    return [median(samples) for samples in interleaved(runs, contenders, warm_up)]


def shuffled_medians(runs: int, contenders: Sequence[Callable[[], float]]) -> list[float]:
    """For work that leaves the server busy, so that none always follows the same other."""
    rng = random.Random(1)
    samples: list[list[float]] = [[] for _ in contenders]
    for _ in range(1 + runs):
        for index in rng.sample(range(len(contenders)), len(contenders)):
            samples[index].append(contenders[index]())
    return [median(each[1:]) for each in samples]


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def full_scan(session: Connection, table: Table) -> int:
    """Fetch and decode every column, send none to the client, and return how many processes did.

    Unlike an aggregate, this leaves a wrapper nothing to push down.
    """
    [(explained,)] = session.execute(
        f"EXPLAIN (ANALYZE, TIMING OFF, FORMAT JSON) SELECT * FROM {table.name}")
    plan: dict[str, Any] = explained[0]["Plan"]
    if plan["Actual Rows"] != table.rows:
        raise HarnessError(f"a scan of {table.name} gave {plan['Actual Rows']} rows")
    return 1 + int(plan.get("Workers Launched", 0))


def _stat(pid: int) -> list[str]:
    """The fields of /proc/PID/stat, at the indexes that proc(5) gives them."""
    return [""] * 3 + Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def cpu_seconds(session: Connection) -> float:
    """User and system time so far, of the session's backend and of all workers that have ended.

    A statement ends only after the postmaster has reaped its workers, and so taken on their time.
    """
    backend = _stat(session.info.backend_pid)
    postmaster = _stat(int(backend[4]))
    return sum(map(int, backend[14:16] + postmaster[16:18])) / os.sysconf("SC_CLK_TCK")


def memory_bytes(session: Connection, name: str) -> int:
    return process_bytes(session.info.backend_pid, name)


def process_bytes(pid: int, name: str) -> int:
    """A size from /proc/PID/status."""
    status = Path(f"/proc/{pid}/status").read_text()
    return 1024 * int(status.partition(f"{name}:")[2].split()[0])
