"""Size limits. Past them, input is refused before anything that large is allocated."""

import os

from drmg.model.errors import TooLargeError

MOST_STEPS = 100_000
MOST_AGENTS = 30
MOST_TRANSITIONS = 500_000_000
# Rows that a learner keeps counts for.
MOST_LEARNED_ROWS = 100_000_000
# Joint actions in one state, times agents.
MOST_STAGE_PAYOFFS = 50_000_000
# Steps × states × agents: the values that one backward pass holds.
MOST_VALUES = 500_000_000
# Entries of any one dense array: `policy.joint`, or a stage game's simplex tableau.
MOST_DENSE_ENTRIES = 500_000_000
# Sums of rewards, and their squares, must stay finite.
LARGEST_REWARD = 1e100


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def refuse_past(limit: int, size: float, what: str) -> None:
    if size > limit:
        raise TooLargeError(f"too large: {what} come to {size:,.0f}, and the limit is {limit:,}")
