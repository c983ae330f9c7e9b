"""Sparse rows of outcomes, as kernels read them."""

from typing import Any, NamedTuple

import numpy as np

from drmg.kernels.arrays import Floats, Indices, Ints
from drmg.kernels.compiling import inline, kernel
from drmg.kernels.lanes import prefetch


class Rows(NamedTuple):
    """Row r holds the outcomes `start[r] : stop[r]`. Weights are probabilities or counts."""

    start: Ints  # (rows,)
    stop: Ints  # (rows,)
    next_state: Indices  # (outcomes,)
    weight: Floats  # (outcomes,)
    reward: Floats  # (outcomes, seats)
    one_reward: bool = False  # each row is known to pay the same in all their outcomes


def rows_from(starts: Ints, next_state: Indices, weight: Floats, reward: Floats) -> Rows:
    """Rows that stand end to end."""
    changes = np.zeros(len(reward) + 1, bool)
    for paid in reward.T:
        changes[1:-1] |= paid[1:] != paid[:-1]
    changes[starts] = False
    return Rows(starts[:-1], starts[1:], next_state, weight, reward, not changes.any())


@inline
def node_at(layers: int, step: int, state: int) -> int:
    return state * layers + (step if layers > 1 else 0)


@inline
def fetch_row(rows: Rows, row: int) -> None:
    """Start loading a row that will soon be read."""
    prefetch(rows.weight, rows.start[row])
    prefetch(rows.weight, rows.stop[row] - 1)
    prefetch(rows.next_state, rows.start[row])
    prefetch(rows.next_state, rows.stop[row] - 1)
    prefetch(rows.reward, rows.start[row] * rows.reward.shape[1])


@inline
def pick(probability: Floats, start: int, stop: int, uniform: float) -> int:
    """The position in `start : stop` that a uniform number selects."""
    # Counting, rather than leaving the loop, spares a mispredicted branch on every draw.
    position = start
    for passed in range(start, stop - 1):
        uniform -= probability[passed]
        position += int(uniform >= 0.0)
    return position


@inline
def same_rewards(first: Floats, position: int, second: Floats, other: int) -> bool:
    same = True
    for seat in range(first.shape[1]):
        same &= first[position, seat] == second[other, seat]
    return same


@kernel
def merge_outcomes(
    starts: Ints, next_state: Indices, probability: Floats, reward: Floats, latest: Ints, earlier: Ints
) -> int:
    """Drop impossible outcomes and merge equal ones, in place. Returns how many are left.

    `latest` (states,) starts at -1, and `earlier` is as long as the longest row. Together they chain a row's
    outcomes that share a next state.
    """
    kept = 0
    begin = 0
    for row in range(len(starts) - 1):
        row_first = kept
        for outcome in range(begin, starts[row + 1]):
            if probability[outcome] == 0.0:
                continue
            state = next_state[outcome]
            twin = latest[state]
            while twin >= row_first and not same_rewards(reward, twin, reward, outcome):
                twin = earlier[twin - row_first]
            if twin >= row_first:
                probability[twin] += probability[outcome]
                continue
            next_state[kept] = state
            probability[kept] = probability[outcome]
            for seat in range(reward.shape[1]):
                reward[kept, seat] = reward[outcome, seat]
            earlier[kept - row_first] = latest[state]
            latest[state] = kept
            kept += 1
        begin = starts[row + 1]
        starts[row + 1] = kept
    return kept


def counted_outcomes(
    row: Ints, next_state: Indices, reward: Floats, *, noisy: bool
) -> tuple[Ints, Indices, Floats, Floats]:
    """The different outcomes among some draws, by row: each one's row, next state, count and rewards.

    If `noisy`, draws with one next state are one outcome, with their mean rewards.
    """
    keys: list[Any] = [next_state, row] if noisy else [*reward.T, next_state, row]
    order = np.lexsort(keys)
    firsts = np.flatnonzero(np.append(True, np.any([np.diff(key[order]) != 0 for key in keys], axis=0)))
    times = np.diff(firsts, append=len(row)).astype(np.float64)
    paid = np.add.reduceat(reward[order], firsts) / times[:, None] if noisy else reward[order[firsts]]
    return row[order[firsts]], next_state[order[firsts]], times, paid
