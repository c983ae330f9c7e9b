"""Simulators and small games for the learners that draw from a sampler."""

import numpy as np

import drmg


class Counted:
    def __init__(self, function):
        self.function, self.calls, self.draws = function, 0, 0

    def __call__(self, states, *rest):
        self.calls, self.draws = self.calls + 1, self.draws + len(states)
        return self.function(states, *rest)


def simulator_of(case):
    """An `awkward_game`, drawn from its dense arrays."""

    def function(states, actions, rng, step=0):
        assert all(mask[states, own].all() for mask, own in zip(case.legal, actions.T, strict=True))
        assert not np.isin(states, case.terminal).any()
        row = (step, states, *actions.T)
        following = (case.transitions[row].cumsum(axis=1) > rng.random((len(states), 1))).argmax(axis=1)
        return following, np.stack([own[(*row, following)] for own in case.rewards], axis=1)

    game, span = case.game, (case.rewards.min(), case.rewards.max())
    shape = {"states": len(game.states), "actions": dict(zip(game.agents, game.actions, strict=True))}
    return drmg.Simulator(function, **shape, reward_range=span, changing=game.layout.layers > 1, **case.settings)


def gamble():
    """Each agent takes 0.6 at once, or 1 a step later if a shared coin of 0.8 comes up. Prudence turns on the ball."""
    states = ["start", *(f"paid {first}{second}" for first in "01" for second in "01")]
    transitions, rewards = np.zeros((5, 2, 2, 5)), np.zeros((2, 5, 2, 2))
    transitions[1:, :, :, 1] = 1
    for first, second in np.ndindex(2, 2):
        transitions[0, first, second, 1] = 0.2
        transitions[0, first, second, 1 + 2 * first + second] += 0.8
        rewards[:, 0, first, second] = 0.6 * (1 - first), 0.6 * (1 - second)
        rewards[0, 1 + 2 * first + second], rewards[1, 1 + 2 * first + second] = first, second
    return drmg.MarkovGame.from_arrays(transitions, rewards, horizon=2, states=states, actions=[["safe", "risky"]] * 2)
