"""Exact values and best responses in the game that `FictitiousTV` defines."""

import numpy as np
from scipy.sparse import csr_array

from drmg.kernels.arrays import Floats, Ints, floats, indices, ints, runs, starts_of
from drmg.model.game import MarkovGame
from drmg.model.policy import TabularPolicy
from drmg.model.rows import Rows
from drmg.planning.backward import Decision, Plan, find_extremes
from drmg.planning.bellman import BellmanOperator, next_values_of
from drmg.planning.confidence_sets import LOW
from drmg.planning.tabular import new_valuation, row_payoffs
from drmg.planning.valuation import NextValues
from drmg.uncertainty.fictitious_tv import FictitiousTV
from drmg.uncertainty.tv import TV


class FictitiousOperator(BellmanOperator):
    """Two tracks: the policy's values, and each agent's best response's.

    The ball surrounds a mean of rows, so no row has a Q-value of its own. An agent that obeys and plays a faces the
    others' play given a. One that deviates faces their marginal play.
    """

    def __init__(self, game: MarkovGame, ball: FictitiousTV, decision: Decision, policy: TabularPolicy) -> None:
        super().__init__(game.layout.with_individuals(), decision, policy)
        self._discount = game.discount
        self._radii = ball.radii(game.agents)
        shape = game.layout.row_count, len(game.states)
        self._dynamics = csr_array((game.probability, game.next_state, game.outcome_start), shape=shape)
        self._rewards = np.add.reduceat(game.probability[:, None] * game.reward, game.outcome_start[:-1])

    def apply(self, plan: Plan, first: int, stop: int) -> None:
        for step in reversed(range(first, stop)):
            states = np.flatnonzero(self.layout.choices[step])
            if len(states):
                self._back_up(plan, step, states)
            find_extremes(self.layout.layers, self.layout.present, plan.values, plan.extremes, step)

    def _back_up(self, plan: Plan, step: int, states: Ints) -> None:
        layout = self.layout
        support = plan.support
        table = layout.stages.table
        ahead = next_values_of(plan, step)
        nodes = layout.nodes(step, states)
        sizes = support.size[step, states]
        entries = runs(support.first[step, states], sizes)
        owner = np.repeat(np.arange(len(states)), sizes)
        first_row = layout.row_start[nodes][owner]
        choice = support.choice[entries]
        weight = support.probability[entries]
        columns = layout.stages.table_start[layout.stages.shape_of[nodes]][owner] + choice
        agents = len(layout.agents)
        for agent in range(agents):
            # A cell is a state with one of the agent's own actions.
            options = layout.options[nodes, agent]
            cell_start = starts_of(options)
            told = cell_start[owner] + table.action[agent, columns]
            obeying = self._worth(ahead, agent, told, first_row + choice, weight, cell_start[-1])
            plan.values[step, states, agent] = np.add.reduceat(obeying, cell_start[:-1])
            each = options[owner]
            moved = np.repeat(first_row, each) + table.moves[runs(table.context[agent, columns], each)]
            taken = runs(cell_start[owner], each)
            deviating = self._worth(ahead, agents + agent, taken, moved, np.repeat(weight, each), cell_start[-1])
            plan.values[step, states, agents + agent] = np.maximum.reduceat(deviating, cell_start[:-1])

    def _worth(self, ahead: NextValues, column: int, cells: Ints, rows: Ints, weights: Floats, count: int) -> Floats:
        """(count,): each cell's total weight times the robust value of its weighted mean of rows."""
        agent = column % len(self._radii)
        mixed = csr_array((weights, (cells, rows)), shape=(count, self.layout.row_count)) @ self._dynamics
        paid = np.bincount(cells, weights * self._rewards[rows, agent], count)
        if not mixed.nnz:
            return floats(paid)
        starts = ints(mixed.indptr)
        means = Rows(starts[:-1], starts[1:], indices(mixed.indices), floats(mixed.data), np.zeros((mixed.nnz, 1)))
        alone = TV(self._radii[agent]).for_kernels([self.layout.agents[agent]])
        valuation = new_valuation(self.layout, means, TV(0), 1.0)._replace(ball=alone, owner=np.zeros(1, np.int64))
        own = NextValues(0, floats(ahead.values[:, [column]]), np.full((2, 1), ahead.extremes[LOW, column]))
        later = row_payoffs(valuation, own, np.arange(count))[0, 0, :count]
        return np.asarray(paid + self._discount * np.bincount(cells, weights, count) * later)
