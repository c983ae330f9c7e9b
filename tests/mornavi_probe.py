"""A look inside the product's f-MORNAVI, to compare it with `numpy_mornavi`."""

import numpy as np

from drmg.algorithms.mornavi import Mornavi
from drmg.planning.bellman import next_values_of, policy_of
from drmg.planning.tabular import row_payoffs
from drmg.training.algorithm import Task
from drmg.training.episodes import GameEpisodes


def started(game, ball, episodes, scale):
    source = GameEpisodes(game, ball, 0, judge=False)
    learner = Mornavi(Task(source.problem, ball, budget=episodes), bonus_scale=scale)
    source.begin(learner)
    learner.review(0)
    return learner, source


def after_playing(game, ball, episodes, scale):
    """Dense counts (H, S, A, S), the policy (H, S, A), and Q̄ and Q̲ (H, m, S, A)."""
    learner, source = started(game, ball, episodes, scale)
    while learner.episodes < episodes:
        source.train(learner, episodes - learner.episodes)
    states = len(game.states)
    layout, planner = learner.strategy.layout, learner.strategy.planner
    (row, position), rows = learner.counts.outcomes(layout.row_count), learner.counts.tally.rows
    counts = np.zeros((layout.row_count, states))
    counts[row, rows.next_state[position]] = rows.weight[position]
    by_step = [layout.rows_at(step, np.arange(states)) for step in range(game.horizon)]
    payoffs = [
        row_payoffs(planner.valuation, next_values_of(planner.plan, k), each)[..., : len(each)]
        for k, each in enumerate(by_step)
    ]
    high, low = np.reshape(payoffs, (game.horizon, 2, len(game.agents), states, -1)).swapaxes(0, 1)
    policy = policy_of(layout, planner.plan.support).joint.reshape(game.horizon, states, -1)
    return counts[by_step].reshape(*policy.shape, states), policy, high, low


def rewards_of(game):
    return game.reward[game.outcome_start[:-1]].T.reshape(len(game.agents), len(game.states), -1)
