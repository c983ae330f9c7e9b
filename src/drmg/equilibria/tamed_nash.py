"""Mixed Nash equilibria of games with huge penalties: solve a milder game, then restore the penalties."""

from collections.abc import Iterator

import numpy as np

from drmg.equilibria.mixed_nash import any_nash, joint_play
from drmg.kernels.arrays import Floats
from drmg.model.errors import SolverError

# The widest ratio between neighbouring regrets in each milder game. A wider one is truer, and harder to solve.
_LEAPS = (1e3, 30.0, 1e5, 1e2, 1e4, 1e7)
_ROUNDS = 5
_RESTORING_STEPS = 8


def nash_candidates(payoffs: Floats) -> Iterator[Floats]:
    """Joint plays (rows,) that may be equilibria of `payoffs` (m, A1..Am). The caller checks them."""
    regrets = np.array([_regrets(own, agent) for agent, own in enumerate(payoffs)])
    random = np.random.default_rng(0)
    for attempt, leap in enumerate(_LEAPS * _ROUNDS):
        tamed = np.array([_tamed(own, leap) for own in regrets])
        weights = np.ones(len(tamed))
        if attempt >= len(_LEAPS):
            # Not every equilibrium survives the true penalties. Weighing the agents anew leads to others.
            weights = 10.0 ** random.uniform(-2, 0, len(tamed))
        scaled = [1.0 - weight * own / (own.max() or 1.0) for weight, own in zip(weights, tamed, strict=True)]
        try:
            mixtures = any_nash(np.array(scaled))
        except SolverError:
            continue
        yield joint_play(mixtures)
        for share in np.linspace(0.0, 1.0, _RESTORING_STEPS + 1):
            mixtures = _rebalanced(tamed ** (1 - share) * regrets**share, mixtures)
        yield joint_play(mixtures)


def _regrets(own: Floats, agent: int) -> Floats:
    """What the agent loses against its best reply. Differences that are only rounding count as none."""
    regrets = own.max(axis=agent, keepdims=True) - own
    return np.where(regrets > 1e-14 * np.abs(own), regrets, 0.0)


def _tamed(regrets: Floats, leap: float) -> Floats:
    """The regrets in the same order, with none more than `leap` times the next smaller one."""
    levels = np.unique(regrets[regrets > 0])
    if len(levels) == 0:
        return regrets
    shrinking = np.cumprod(np.append(1.0, np.minimum(1.0, leap * levels[:-1] / levels[1:])))
    return np.asarray(regrets * shrinking[np.searchsorted(levels, regrets)])


def _rebalanced(regrets: Floats, mixtures: list[Floats]) -> list[Floats]:
    """Mixtures on the same supports that leave each agent indifferent, by Newton's method.

    Each equation says log(what an action wins against the agent's likeliest) = log(what it loses). In the logarithms
    of the probabilities that is nearly linear, and a chance of 1e-20 is found as precisely as a chance of 1/2.
    """
    supports = [np.flatnonzero(mixture > 0) for mixture in mixtures]
    chances = [mixture[support] for mixture, support in zip(mixtures, supports, strict=True)]
    played = [own[np.ix_(*supports)] for own in regrets]
    ends = np.cumsum([len(support) for support in supports])
    for _ in range(20):
        joint = joint_play(chances).reshape(played[0].shape)
        errors = []
        slopes = []
        for agent, own in enumerate(played):
            usual = int(np.argmax(chances[agent]))
            others = joint.sum(axis=agent, keepdims=True)
            for action in range(len(chances[agent])):
                difference = others * (own.take([action], agent) - own.take([usual], agent))
                losses = np.maximum(difference, 0.0)
                wins = np.maximum(-difference, 0.0)
                if losses.any() and wins.any():
                    errors.append(np.log(losses.sum()) - np.log(wins.sum()))
                    slopes.append(_marginals(losses / losses.sum() - wins / wins.sum(), agent, len(chances[agent])))
        if np.abs(errors).max(initial=0.0) < 1e-14:
            break
        step = np.linalg.lstsq(np.array(slopes), -np.array(errors), rcond=1e-12)[0]
        step *= 10.0 / max(10.0, np.abs(step).max())
        chances = [chance * np.exp(part) for chance, part in zip(chances, np.split(step, ends[:-1]), strict=True)]
        chances = [chance / chance.sum() for chance in chances]
    rebalanced = [np.zeros(len(mixture)) for mixture in mixtures]
    for mixture, support, chance in zip(rebalanced, supports, chances, strict=True):
        mixture[support] = chance
    return rebalanced


def _marginals(weights: Floats, agent: int, actions: int) -> Floats:
    """The total weight on each action of each agent, with 0 for the `actions` of `agent` itself."""
    totals = [np.moveaxis(weights, axis, 0).reshape(count, -1).sum(axis=1) for axis, count in enumerate(weights.shape)]
    totals[agent] = np.zeros(actions)
    return np.concatenate(totals)
