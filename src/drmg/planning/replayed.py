"""Exact values and deviations of a `ReplayPolicy`, in the game whose state also holds the policy's index.

A deviating agent, and each agent's worst case, therefore know the index. The agent does not know the step's own
draw, beyond the action that it is told under CE.
"""

from typing import NamedTuple

import numpy as np

from drmg.equilibria.stage import CE
from drmg.kernels.arrays import WIDTH, Floats, Ints, floats, ints, starts_of
from drmg.kernels.compiling import direct, inline, kernel
from drmg.model.errors import DrmgError
from drmg.model.game import MarkovGame
from drmg.model.products import multiply_out
from drmg.model.replay import ReplayPolicy, Visits
from drmg.model.rows import node_at
from drmg.model.stages import Stages
from drmg.planning.backward import Decision, Plan, find_extremes
from drmg.planning.bellman import BellmanOperator, backward_induction, next_values_of
from drmg.planning.row_values import value_rows
from drmg.planning.tabular import game_valuation, longest_row
from drmg.planning.valuation import MIDDLE, new_row_scratch, prepare_step
from drmg.uncertainty.ball import Ball

# Entries are valued in blocks of about this many rows.
_ROWS_IN_A_BLOCK = 4096
_NOTHING = np.zeros((0, 0))


class _Sums(NamedTuple):
    """Weighted means over the entries so far: they are the values at the index that follows those entries."""

    values: Floats  # (horizon + 1, states, 2 * agents): obeying, then deviating
    extremes: Floats  # (horizon + 1, 2, 2 * agents)
    switched: Floats  # (horizon, states, agents, told, taken); one `told` stands for all unless swaps are allowed
    product: Floats  # (most rows in a state,): scratch


class ReplayOperator(BellmanOperator):
    """Backward induction gives the values at index 0, where play is uniform. Each batch then moves them on by one."""

    def __init__(self, game: MarkovGame, ball: Ball, decision: Decision, policy: ReplayPolicy) -> None:
        layout = game.layout
        super().__init__(layout, decision)
        if not policy.layout.matches(layout):
            raise DrmgError("V-learning's policy fits only a game with the same agents, states, actions and horizon")
        self._replayed = policy
        self._initial = game.initial
        self._valuation = game_valuation(game, ball, sides=[MIDDLE, MIDDLE])
        agents = len(game.agents)
        widest = layout.menus.shape[2]
        most = int(layout.choices.max())
        self._plan = super().new_plan()
        switched = np.zeros((*layout.choices.shape, agents, widest if decision.notion == CE else 1, widest))
        self._sums = _Sums(self._plan.values, self._plan.extremes, switched, np.zeros(most))
        self._groups = np.zeros((max(most, _ROWS_IN_A_BLOCK) // WIDTH + 2, WIDTH), np.int64)
        self._numbers = self._groups.reshape(-1)
        self._payoffs = np.zeros((2, agents, self._groups.size))
        self._scratch = new_row_scratch(longest_row(game.rows), 2 * agents)
        self._aheads = [next_values_of(self._plan, step) for step in range(layout.horizon)]

    def new_plan(self) -> Plan:
        return self._plan

    def apply(self, plan: Plan, first: int, stop: int) -> None:
        for step in reversed(range(first, stop)):
            playing = np.flatnonzero(self.layout.choices[step])
            uniform = floats(self.layout.uniform_play(self.layout.nodes(step, playing)))
            self._add(Visits(starts_of([0]), ints(playing), np.zeros(len(playing)), uniform), step, 0, len(playing))

    def values_at_start(self) -> Floats:
        """(2, agents): the values from the start, and those of each agent's best deviation."""
        policy = self._replayed
        horizon = self.layout.horizon
        values = backward_induction(self).values
        total = policy.start[0] * (self._initial @ values[0])
        first = policy.visits.first.tolist()
        for batch, weight in enumerate(policy.start[1:].tolist()):
            # First step first, so that each entry looks ahead to the batches before its own.
            for step in range(horizon):
                self._add(policy.visits, step, first[batch * horizon + step], first[batch * horizon + step + 1])
            if weight:
                total += weight * (self._initial @ values[0])
        return floats(total.reshape(2, -1))

    def _add(self, visits: Visits, step: int, first: int, stop: int) -> None:
        """Fold the entries `first : stop` of one step into the sums."""
        stages = self.layout.stages
        prepare_step(self._valuation, self._aheads[step], self._scratch)
        while first < stop:
            end, filled = _list_rows_directly(stages, step, visits.state, first, stop, self._numbers)
            groups = self._groups[:filled]
            _value_directly(self._valuation, self._aheads[step], groups, self._scratch, self._payoffs, _NOTHING)
            _fold_directly(stages, visits, step, first, end, self._payoffs, self._sums)
            first = end


@kernel
def _list_rows(stages: Stages, step: int, states: Ints, first: int, stop: int, numbers: Ints) -> tuple[int, int]:
    """List the rows of as many entries as fit. Returns the entry that it stopped at, and the groups filled."""
    filled = 0
    while first < stop:
        node = node_at(stages.layers, step, states[first])
        if filled + stages.row_start[node + 1] - stages.row_start[node] > len(numbers) - WIDTH:
            break
        for row in range(stages.row_start[node], stages.row_start[node + 1]):
            numbers[filled] = row
            filled = filled + 1
        first += 1
    for spare in range(filled, filled + WIDTH):
        numbers[spare] = numbers[0]
    return first, (filled + WIDTH - 1) // WIDTH


@kernel
def _fold(stages: Stages, visits: Visits, step: int, first: int, stop: int, payoffs: Floats, sums: _Sums) -> None:
    offset = 0
    agents = payoffs.shape[1]
    table = stages.table
    for entry in range(first, stop):
        state = visits.state[entry]
        keep = visits.keep[entry]
        shape = stages.shape_of[node_at(stages.layers, step, state)]
        size = multiply_out(visits.play[entry], stages.options[shape], 1.0 - keep, sums.product)
        for agent, options in enumerate(stages.options[shape]):
            switched = sums.switched[step, state, agent]
            obeying = keep * sums.values[step, state, agent]
            for told in range(len(switched)):
                for taken in range(options):
                    switched[told, taken] *= keep
            for choice in range(size):
                column = stages.table_start[shape] + choice
                weight = sums.product[choice]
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


_list_rows_directly = direct(_list_rows)
_value_directly = direct(value_rows)
_fold_directly = direct(_fold)
