"""The small table that most tests of writes use."""

PAIR = "id INT PRIMARY KEY, v INT"

# True, but volatile, so that it keeps an UPDATE or DELETE from being pushed whole
LOCAL = "random() >= 0"


def pairs(count: int) -> list[tuple[int, int]]:
    return [(n, n * 10) for n in range(1, count + 1)]


def series(count: int, values: str = "n, n * 10") -> str:
    """A query over n from 1 up. By default it gives the same rows as pairs()."""
    return f"SELECT {values} FROM generate_series(1, {count}) n"
