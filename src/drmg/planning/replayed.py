"""Exact values and deviations of a `ReplayPolicy`, in the game whose state also holds the policy's index.

A deviating agent, and each agent's worst case, therefore know the index. The agent does not know the step's own
draw, beyond the action that it is told under CE.
"""

from typing import NamedTuple

import numpy as np

from drmg.kernels.arrays import Floats, Ints, floats, ints, starts_of
from drmg.kernels.compiling import direct, inline, kernel
from drmg.kernels.lanes import WIDTH
from drmg.model.errors import DrmgError
from drmg.model.game import MarkovGame
from drmg.model.mixture import multiply_out
from drmg.model.replay import ReplayPolicy, Visits
from drmg.model.stages import Stages, node_at
from drmg.planning.backward import find_extremes
from drmg.planning.passes import game_valuation, longest_row
from drmg.planning.row_values import value_rows
from drmg.planning.valuation import MIDDLE, NextValues, new_row_scratch, prepare_step
from drmg.uncertainty.ball import Ball

# Entries are valued in blocks of about this many rows.
_ROWS_IN_A_BLOCK = 4096


class _Sums(NamedTuple):
    """Weighted means over the entries so far: they are the values at the index that follows those entries."""

    values: Floats  # (horizon + 1, states, 2 * agents): obeying, then deviating
    extremes: Floats  # (horizon + 1, 2, 2 * agents)
    switched: Floats  # (horizon, states, agents, told, taken); one `told` stands for all unless swaps are allowed
    product: Floats  # (most rows in a state,): scratch


def replayed_values(game: MarkovGame, policy: ReplayPolicy, ball: Ball, *, swaps: bool) -> Floats:
    """(2, agents): the values from the start, and those of each agent's best deviation."""
    layout, outline, horizon, agents = game.layout, policy.outline, game.horizon, len(game.agents)
    if not outline.layout.matches(layout):
        raise DrmgError("V-learning's policy fits only a game with the same agents, states, actions and horizon")
    states, widest, most = len(layout.states), outline.menus.shape[2], int(layout.choices.max())
    valuation, stages = game_valuation(game, ball, sides=[MIDDLE, MIDDLE]), layout.stages
    sums = _Sums(
        np.zeros((horizon + 1, states, 2 * agents)),
        np.zeros((horizon + 1, 2, 2 * agents)),
        np.zeros((horizon, states, agents, widest if swaps else 1, widest)),
        np.zeros(most),
    )
    groups = np.zeros((max(most, _ROWS_IN_A_BLOCK) // WIDTH + 2, WIDTH), np.int64)
    numbers, payoffs = groups.reshape(-1), np.zeros((2, agents, groups.size))
    scratch, nothing = new_row_scratch(longest_row(game.rows), 2 * agents), np.zeros((0, 0))
    aheads = [NextValues(step, sums.values[step + 1], sums.extremes[step + 1]) for step in range(horizon)]
    list_rows, value, fold = direct(_list_rows), direct(value_rows), direct(_fold)

    def add(visits: Visits, step: int, first: int, stop: int) -> None:
        prepare_step(valuation, aheads[step], scratch)
        while first < stop:
            end, filled = list_rows(stages, step, visits.state, first, stop, numbers)
            value(valuation, aheads[step], groups[:filled], scratch, payoffs, nothing)
            fold(stages, visits, step, first, end, payoffs, sums)
            first = end

    for step in reversed(range(horizon)):
        playing = np.flatnonzero(layout.choices[step])
        uniform = floats(outline.uniform_play(outline.nodes_at(step)[playing]))
        add(Visits(starts_of([0]), ints(playing), np.zeros(len(playing)), uniform), step, 0, len(playing))
    total, first = np.zeros(2 * agents), policy.visits.first.tolist()
    for index, weight in enumerate(policy.start.tolist()):
        if weight:
            total += weight * (game.initial @ sums.values[0])
        # First step first, so that each entry looks ahead to the batches before its own.
        for step in range(horizon if index + 1 < len(policy.start) else 0):
            add(policy.visits, step, first[index * horizon + step], first[index * horizon + step + 1])
    return total.reshape(2, agents)


@kernel
def _list_rows(stages: Stages, step: int, states: Ints, first: int, stop: int, numbers: Ints) -> tuple[int, int]:
    """List the rows of as many entries as fit. Returns the entry that it stopped at, and the groups filled."""
    filled = 0
    while first < stop:
        node = node_at(stages.layers, step, states[first])
        if filled + stages.row_start[node + 1] - stages.row_start[node] > len(numbers) - WIDTH:
            break
        for row in range(stages.row_start[node], stages.row_start[node + 1]):
            numbers[filled], filled = row, filled + 1
        first += 1
    for spare in range(filled, filled + WIDTH):
        numbers[spare] = numbers[0]
    return first, (filled + WIDTH - 1) // WIDTH


@kernel
def _fold(stages: Stages, visits: Visits, step: int, first: int, stop: int, payoffs: Floats, sums: _Sums) -> None:
    offset, agents, table = 0, payoffs.shape[1], stages.table
    for entry in range(first, stop):
        state, keep = visits.state[entry], visits.keep[entry]
        shape = stages.shape_of[node_at(stages.layers, step, state)]
        size = multiply_out(visits.play[entry], stages.options[shape], 1.0 - keep, sums.product)
        for agent, options in enumerate(stages.options[shape]):
            switched, obeying = sums.switched[step, state, agent], keep * sums.values[step, state, agent]
            for told in range(len(switched)):
                for taken in range(options):
                    switched[told, taken] *= keep
            for choice in range(size):
                column, weight = stages.table_start[shape] + choice, sums.product[choice]
                obeying += weight * payoffs[0, agent, offset + choice]
                told = min(table.action[agent, column], len(switched) - 1)
                for taken in range(options):
                    moved = table.moves[table.context[agent, column] + taken]
                    switched[told, taken] += weight * payoffs[1, agent, offset + moved]
            sums.values[step, state, agent] = obeying
            sums.values[step, state, agents + agent] = _best_of_each(switched, options)
        offset += size
    find_extremes(stages.layers, stages.present, sums.values, sums.extremes, step)


@inline
def _best_of_each(switched: Floats, options: int) -> float:
    total = 0.0
    for told in range(len(switched)):
        best = -np.inf
        for taken in range(options):
            best = max(best, switched[told, taken])
        total += best
    return total
