"""What helps a network over a long horizon, and where rewards are rare."""

import numpy as np

from drmg.kernels.arrays import Floats, Ints
from drmg.model.problem import Problem
from drmg.training.steps import Steps

_SHORT_HORIZON = 20
_MILDEST = 0.99
_STRONGEST = 0.9
# Rewards are rare if at most this share of the steps pays.
_RARE = 0.2
# It then looks this many times as far ahead as a quick episode waits for its reward. Under luck, haste has a price.
_WAITS_AHEAD = 2
_WAITS_AHEAD_UNDER_LUCK = 5
_STEPS_BEFORE = 3.3
# Steps are replayed in stretches of this many, and a later step's error counts for this share less with each step.
_STRETCH = 16
_TRACE = 0.95


def is_long(problem: Problem) -> bool:
    return problem.effective_horizon > _SHORT_HORIZON


def hurried_discount(problem: Problem, steps: Steps, *, deterministic: bool) -> float:
    """The discount to learn with. Without one, errors pile up over the steps.

    And where rewards are rare, dawdling would cost nothing, so the least error would send a policy round in circles.
    """
    if problem.endless or not is_long(problem):
        return problem.discount
    prizes = _rare_prizes(steps)
    if not len(prizes):
        return min(problem.discount, _MILDEST)
    ahead = np.quantile(steps.step[prizes] + 1, 0.1) * (_WAITS_AHEAD if deterministic else _WAITS_AHEAD_UNDER_LUCK)
    return min(problem.discount, float(np.clip(1 - 1 / ahead, _STRONGEST, _MILDEST)))


def drawn_for_replay(
    problem: Problem, steps: Steps, count: int, rng: np.random.Generator, *, deterministic: bool
) -> Steps:
    """Where prizes are rare, half come from just before one, unless that would misstate some chance.

    Otherwise, over a long horizon, they come in stretches, along which `later_errors` can look ahead.
    """
    prizes = _rare_prizes(steps)
    if is_long(problem) and not len(prizes):
        firsts = rng.integers(len(steps.step), size=count // _STRETCH)
        return steps.where((firsts[:, None] + np.arange(_STRETCH)).ravel() % len(steps.step))
    drawn = rng.integers(len(steps.step), size=count)
    if deterministic and len(prizes):
        near = rng.choice(prizes, len(drawn[::2]))
        drawn[::2] = near - np.minimum(rng.geometric(1 / _STEPS_BEFORE, len(near)) - 1, steps.step[near])
    return steps.where(drawn)


def later_errors(sample: Steps, errors: Floats, chances: Floats, discount: float) -> Floats:
    """(steps, agents): the fading sum of the critic's errors at the steps that follow each in its stretch.

    Added to a target, it carries news back many steps in one round, as in Q(λ). Its mean is 0 once the critic is right.
    `chances` are the actor's for the joint actions taken. What follows one that it would shun says little of its play.
    """
    episode, step = (part.reshape(-1, _STRETCH) for part in (sample.episode, sample.step))
    goes_on = (np.diff(episode) == 0) & (np.diff(step) == 1)
    weights = _TRACE * discount * goes_on * np.minimum(2 * chances, 1).reshape(step.shape)[:, 1:]
    errors = errors.reshape(*step.shape, -1)
    later = np.zeros_like(errors)
    for place in reversed(range(_STRETCH - 1)):
        later[:, place] = weights[:, place, None] * (errors[:, place + 1] + later[:, place + 1])
    return later.reshape(len(sample.step), -1)


def _rare_prizes(steps: Steps) -> Ints:
    """The steps that pay more than 0, or none if most steps pay something."""
    paying = np.flatnonzero(np.abs(steps.rewards) @ np.ones(steps.rewards.shape[1]))
    if len(paying) > _RARE * len(steps.step):
        return paying[:0]
    return paying[(steps.rewards[paying] > 0).any(axis=1)]
