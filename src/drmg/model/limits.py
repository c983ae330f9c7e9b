"""Size limits. Past them, input is refused before anything that large is allocated."""

import sys
from contextlib import suppress
from pathlib import Path

from drmg.model.errors import TooLargeError

MOST_STEPS = 100_000
MOST_AGENTS = 30
# Agents in a game over counts.
MOST_INDIVIDUALS = 1_000_000
MOST_TRANSITIONS = 500_000_000
# Rows that a learner keeps counts for.
MOST_LEARNED_ROWS = 100_000_000
# Joint actions in one state, times agents.
MOST_STAGE_PAYOFFS = 50_000_000
# Steps × states × agents: the values that one backward pass holds.
MOST_VALUES = 500_000_000
# Entries of any one dense array: `policy.joint`, or a stage game's simplex tableau.
MOST_DENSE_ENTRIES = 500_000_000
# A search of a user's function takes its states to keep growing past this many, unless told otherwise.
MOST_FOUND_STATES = 300_000
# Likewise past this many outcomes in states that play cannot reach within the horizon.
MOST_WORK_PAST_HORIZON = 5_000_000
# How far probabilities may sum from 1: enough for those held in single precision.
SUM_TOLERANCE = 1e-6
# Sums of rewards, and their squares, must stay finite.
LARGEST_REWARD = 1e100

# Estimates of memory are rough, so some is left over. Below this size it is not worth asking how much is free.
_SHARE_OF_MEMORY = 0.8
_ALWAYS_FITS = 2e8
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def refuse_past(limit: int, size: float, what: str) -> None:
    if size > limit:
        raise TooLargeError(f"too large: {what} come to {size:,.0f}, and the limit is {limit:,}")


def refuse_past_memory(size: float, what: str) -> None:
    """`size` estimates the bytes that a job takes at its peak."""
    if size > _ALWAYS_FITS and size > (free := _SHARE_OF_MEMORY * free_memory()):
        raise TooLargeError(
            f"too large: {what} would take about {size / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB can be spared"
        )


def refuse_past_learned_rows(rows: float, seats: int) -> None:
    refuse_past(MOST_LEARNED_ROWS, rows, "the rows to learn")
    refuse_past_memory(rows * (100 + 60 * seats), f"learning {rows:,.0f} rows (states × joint actions)")


def free_memory() -> float:
    """The bytes that this process may still take, within the machine, its container and its own limit."""
    import psutil

    used = psutil.Process().memory_info()
    free = float(psutil.virtual_memory().available)
    for name in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            free = min(free, int(Path(name).read_text()) - used.rss)
    if sys.platform != "win32":
        import resource

        most, _ = resource.getrlimit(resource.RLIMIT_AS)
        if most != resource.RLIM_INFINITY:
            free = min(free, most - used.vms)
    return max(free, 0.0)
