"""Where freely moved mass lands, in a game whose rewards depend on the outcome: at the least reward + γ value."""

from typing import NamedTuple

import numpy as np

from drmg.kernels.arrays import WIDTH, Flags, Floats, Ints
from drmg.kernels.compiling import inline, inner, kernel
from drmg.model.moved_mass import MovedRewards
from drmg.model.rows import node_at

# How many of the worst states are ranked. A row that has its own reward for them all is set against every state.
_RANKED = 16
_BY_VALUE = 0
_BY_ARRIVAL = 1


class Destinations(NamedTuple):
    """What is known of the states that mass can be moved to."""

    rewards: MovedRewards  # with no arrivals, mass earns the row's lowest reward
    layers: int
    present: Flags  # (nodes,)
    horizon: int


class Ranking(NamedTuple):
    """The worst next states at one step, for each column of values."""

    states: Ints  # (columns, 2, ranked): by value, and by the reward for arriving + γ value; then -1
    keys: Floats  # (ranked,): scratch
    floors: Floats  # (WIDTH,): what `find_floors` gives
    landings: Ints  # (WIDTH,): and where


def new_ranking(columns: int) -> Ranking:
    states = np.zeros((columns, 2, _RANKED), np.int64)
    return Ranking(states, np.zeros(_RANKED), np.zeros(WIDTH), np.zeros(WIDTH, np.int64))


def existing_states(destinations: Destinations, step: int) -> Flags:
    """Whether each exists after `step`."""
    if destinations.layers == 1 or step + 1 == destinations.horizon:
        return np.ones(len(destinations.present) // destinations.layers, bool)
    return destinations.present[step + 1 :: destinations.layers]


@inline
def _exists(destinations: Destinations, step: int, state: int) -> bool:
    """Whether a state exists after `step`."""
    last = step + 1 == destinations.horizon
    return last or bool(destinations.present[node_at(destinations.layers, step + 1, state)])


@kernel
def rank_states(destinations: Destinations, discount: float, step: int, values: Floats, ranking: Ranking) -> None:
    """Call this before valuing a step's rows, whenever the next `values` have changed."""
    arrivals = destinations.rewards.arrival[step % len(destinations.rewards.arrival)]
    keys = ranking.keys
    for column in range(values.shape[1]):
        player = column % arrivals.shape[1]
        for order in range(2):
            ranked = ranking.states[column, order]
            for place in range(_RANKED):
                ranked[place] = -1
                keys[place] = np.inf
            for state in range(len(values)):
                key = discount * values[state, column] + (arrivals[state, player] if order == _BY_ARRIVAL else 0.0)
                if key < keys[_RANKED - 1] and _exists(destinations, step, state):
                    place = _RANKED - 1
                    while place > 0 and keys[place - 1] > key:
                        keys[place] = keys[place - 1]
                        ranked[place] = ranked[place - 1]
                        place -= 1
                    keys[place] = key
                    ranked[place] = state


@kernel
def find_floors(
    destinations: Destinations,
    discount: float,
    step: int,
    values: Floats,
    rows: Ints,
    seat: int,
    column: int,
    ranking: Ranking,
) -> None:
    """For each of `rows`, the least that moved mass can earn, and the state where it does.

    `ranking.floors` comes in with a reward that each row is known to pay, or inf, for where the table has none.
    """
    rewards = destinations.rewards
    arrivals = rewards.arrival[step % len(rewards.arrival)]
    player = column % arrivals.shape[1]
    for lane, row in enumerate(rows):
        row_lowest = rewards.row_lowest[row, seat]
        row_lowest = row_lowest if row_lowest < np.inf else ranking.floors[lane]
        floor = np.inf
        landing = 0
        settled = 0
        for order in range(2):
            for state in ranking.states[column, order]:
                if state >= 0:
                    ahead = discount * values[state, column]
                    usual = row_lowest if order == _BY_VALUE else arrivals[state, player]
                    exception = _exception(rewards.next_state, rewards.start[row], rewards.stop[row], state)
                    paid = max(row_lowest, arrivals[state, player]) if rewards.negated else usual
                    paid = rewards.reward[exception, seat] if exception >= 0 else paid
                    if paid + ahead < floor:
                        floor = paid + ahead
                        landing = state
                    if usual + ahead < floor:
                        continue  # a state further down may still be worse
                settled += 1
                break
        # Where the larger of the two rewards counts, either ranking settles it, but an exception may pay less.
        if (settled == 0 or rewards.start[row] < rewards.stop[row]) if rewards.negated else settled < 2:
            exception = rewards.start[row]
            for state in range(len(values)):
                paid = arrivals[state, player]
                paid = max(row_lowest, paid) if rewards.negated else min(row_lowest, paid)
                if exception < rewards.stop[row] and rewards.next_state[exception] == state:
                    paid = rewards.reward[exception, seat]
                    exception += 1
                if paid + discount * values[state, column] < floor and _exists(destinations, step, state):
                    floor = paid + discount * values[state, column]
                    landing = state
        ranking.floors[lane] = floor
        ranking.landings[lane] = landing


@inner
def _exception(next_state: np.ndarray, first: int, stop: int, state: int) -> int:
    """The position of `state` among the rising entries `first : stop`, or -1."""
    while first < stop:
        middle = (first + stop) // 2
        if next_state[middle] == state:
            return middle
        if next_state[middle] < state:
            first = middle + 1
        else:
            stop = middle
    return -1
