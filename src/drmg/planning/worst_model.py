"""The dynamics that hurt one agent most, as a game that can be played."""

import numpy as np

from drmg.kernels.arrays import indices, runs, starts_of
from drmg.model import limits
from drmg.model.errors import DrmgError
from drmg.model.game import MarkovGame
from drmg.planning.backward import Plan
from drmg.planning.passes import new_valuation, outlook_of, row_payoffs
from drmg.uncertainty.ball import Ball


def worst_model(game: MarkovGame, ball: Ball, plan: Plan, agent: int) -> MarkovGame:
    """The worst case against the plan's first track. Free mass pays everyone as the agent's lowest-paid outcome."""
    layout, stepwise, states = game.layout, game.layout.by_step(), np.arange(len(game.states))
    if layout.headcount.max() > 1:
        raise DrmgError("one agent's worst case cannot be written as counts; write the game out by joint action")
    outcomes, lengths = len(game.probability), np.diff(game.outcome_start)
    size = (outcomes + layout.row_count) * (layout.horizon // layout.layers)
    limits.refuse_past(limits.MOST_TRANSITIONS, size, "the worst-case model's transitions")
    poorest = np.lexsort((game.reward[:, agent], np.repeat(np.arange(len(lengths)), lengths)))[game.outcome_start[:-1]]

    sizes = np.zeros(stepwise.row_count, np.int64)
    for step in range(layout.horizon):
        sizes[stepwise.rows_at(step, states)] = lengths[layout.rows_at(step, states)] + 1
    starts = starts_of(sizes)
    next_state, probability, reward = (np.zeros(size, np.int32), np.zeros(size), np.zeros((size, len(game.agents))))

    valuation = new_valuation(layout, game.rows, ball, game.discount)
    worst = np.zeros((len(game.agents), outcomes + layout.row_count))
    for step in range(layout.horizon):
        rows, targets = layout.rows_at(step, states), stepwise.rows_at(step, states)
        row_payoffs(valuation, outlook_of(plan, step), rows, worst)
        source, place = runs(game.outcome_start[rows], lengths[rows]), runs(starts[targets], lengths[rows])
        next_state[place], probability[place], reward[place] = (
            game.next_state[source],
            worst[agent, source],
            game.reward[source],
        )
        present = layout.present[layout.nodes(min(step + 1, layout.horizon - 1), states)]
        free = starts[targets + 1] - 1
        next_state[free] = np.argmin(np.where(present, plan.values[step + 1, :, agent], np.inf))
        probability[free], reward[free] = worst[agent, outcomes + rows], game.reward[poorest[rows]]
    name = f"{game.name}, worst case for {game.agents[agent]}"
    return MarkovGame.from_rows(
        stepwise,
        starts,
        indices(next_state),
        probability,
        reward,
        initial=game.initial,
        discount=game.discount,
        name=name,
    )
