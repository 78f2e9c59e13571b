"""How much of a query ran remotely, by its EXPLAIN (ANALYZE, FORMAT JSON)."""

from collections.abc import Iterator
from enum import Enum
from typing import Any

Node = dict[str, Any]

# Joins, aggregates, windows and set operations
COMBINING = {"Nested Loop", "Hash Join", "Merge Join", "Aggregate", "Group", "Unique", "WindowAgg",
             "SetOp", "Append", "Merge Append", "Recursive Union"}


class Pushed(Enum):
    WHOLLY = "wholly pushed"
    PARTLY = "partly pushed"
    FELL_BACK = "fell back"
    NOT = "not pushed"
    SCANS = "plain scans"  # nothing combines rows, here or there


def executed(node: Node) -> Iterator[Node]:
    if node["Actual Loops"]:
        yield node
        for child in node.get("Plans", []):
            yield from executed(child)


def remote_statements(plan: Node) -> list[str]:
    return [node["Remote SQL"] for node in executed(plan) if "Remote SQL" in node]


def fallback_reasons(plan: Node) -> list[str]:
    return [node["Ran Locally"] for node in executed(plan) if "Ran Locally" in node]


def obstacles(plan: Node) -> list[str]:
    """Why parts stayed local, if the plan is VERBOSE."""
    return [node["Kept Local"] for node in executed(plan) if "Kept Local" in node]


def how_pushed(plan: Node) -> Pushed:
    if fallback_reasons(plan):
        return Pushed.FELL_BACK
    nodes = list(executed(plan))
    combines = any(node["Node Type"] in COMBINING for node in nodes)
    if any(node.get("Custom Plan Provider") == "TiDB Query" for node in nodes):
        return Pushed.PARTLY if combines else Pushed.WHOLLY
    return Pushed.NOT if combines else Pushed.SCANS
