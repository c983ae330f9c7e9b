"""Exact values and best responses in the game that `FictitiousTV` defines."""

import numpy as np
from scipy.sparse import csr_array

from drmg.kernels.arrays import Floats, Ints, floats, indices, ints, runs, starts_of
from drmg.model.game import MarkovGame
from drmg.model.layout import Layout
from drmg.model.outline import Outline
from drmg.model.policy import Policy
from drmg.model.rows import Rows
from drmg.planning.backward import Plan, find_extremes
from drmg.planning.confidence_sets import LOW
from drmg.planning.passes import new_valuation, row_payoffs
from drmg.planning.valuation import NextValues
from drmg.uncertainty.fictitious_tv import FictitiousTV
from drmg.uncertainty.tv import TV


def fictitious_plan(game: MarkovGame, policy: Policy, ball: FictitiousTV) -> Plan:
    """Two tracks: the policy's values, and each agent's best response's.

    An agent that obeys and plays a faces the others' play given a. One that deviates faces their marginal play.
    """
    layout, support, stages, agents = game.layout, policy.support, game.layout.stages, len(game.agents)
    frame, table, radii = Outline.of(layout).frame, stages.table, ball.radii(game.agents)
    shape = layout.row_count, len(layout.states)
    dynamics = csr_array((game.probability, game.next_state, game.outcome_start), shape=shape)
    rewards = np.add.reduceat(game.probability[:, None] * game.reward, game.outcome_start[:-1])
    values = np.zeros((layout.horizon + 1, len(layout.states), 2 * agents))
    extremes = np.zeros((layout.horizon + 1, 2, 2 * agents))

    def worth(step: int, column: int, cells: Ints, rows: Ints, weights: Floats, count: int) -> Floats:
        """(count,): each cell's total weight times the robust value of its weighted mean of rows."""
        mixing = csr_array((weights, (cells, rows)), shape=(count, layout.row_count))
        ahead = values[step + 1, :, column], extremes[step + 1, LOW, column]
        later = _worst_next(frame, mixing @ dynamics, *ahead, radii[column % agents])
        paid = np.bincount(cells, weights * rewards[rows, column % agents], count)
        return np.asarray(paid + game.discount * np.bincount(cells, weights, count) * later)

    for step in reversed(range(layout.horizon)):
        states = np.flatnonzero(layout.choices[step])
        nodes, sizes = layout.nodes(step, states), support.size[step, states]
        entries, owner = runs(support.first[step, states], sizes), np.repeat(np.arange(len(states)), sizes)
        first_row, choice, weight = (
            layout.row_start[nodes][owner],
            support.choice[entries],
            support.probability[entries],
        )
        columns = stages.table_start[stages.shape_of[nodes]][owner] + choice
        for agent in range(agents if len(states) else 0):
            options = layout.options[nodes, agent]
            cell_start, each = starts_of(options), options[owner]
            told = cell_start[owner] + table.action[agent, columns]
            obeying = worth(step, agent, told, first_row + choice, weight, cell_start[-1])
            values[step, states, agent] = np.add.reduceat(obeying, cell_start[:-1])
            moved = np.repeat(first_row, each) + table.moves[runs(table.context[agent, columns], each)]
            taken = runs(cell_start[owner], each)
            deviating = worth(step, agents + agent, taken, moved, np.repeat(weight, each), cell_start[-1])
            values[step, states, agents + agent] = np.maximum.reduceat(deviating, cell_start[:-1])
        find_extremes(layout.layers, layout.present, values, extremes, step)
    return Plan(values, extremes, support, np.zeros(0, np.int64))


def _worst_next(frame: Layout, mixed: csr_array, ahead: Floats, lowest: float, radius: float) -> Floats:
    """The worst mean of `ahead` around each line of `mixed`, once scaled to sum to 1."""
    if not mixed.nnz:
        return np.zeros(mixed.shape[0])
    starts = ints(mixed.indptr)
    rows = Rows(starts[:-1], starts[1:], indices(mixed.indices), floats(mixed.data), np.zeros((mixed.nnz, 1)))
    next_values = NextValues(0, floats(ahead[:, None]), np.full((2, 1), lowest))
    payoffs = row_payoffs(new_valuation(frame, rows, TV(radius), 1.0), next_values, np.arange(mixed.shape[0]))
    return payoffs[0, 0, : mixed.shape[0]]
