"""Seeded games, policies and balls that several test files use."""

import os
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import drmg

BALLS = {
    "tv": drmg.TV,
    "tv-nominal": lambda radius: drmg.TV(radius, support="nominal"),
    "kl": drmg.KL,
    "chi2": drmg.ChiSquare,
    "contamination": drmg.Contamination,
}
NOTIONS = ("cce", "ce", "nash")


def reference_file(name):
    if "DRMG_REFERENCE_DATA" not in os.environ:
        pytest.skip("DRMG_REFERENCE_DATA is not set")
    return Path(os.environ["DRMG_REFERENCE_DATA"]) / name


def awkward_game(seed, agents=None):
    """A small game with a random mix of every feature, and the dense arrays that it came from."""
    rng = np.random.default_rng(seed)
    states, horizon = int(rng.integers(2, 6)), int(rng.integers(1, 5))
    actions = rng.integers(1, 4, agents or rng.integers(1, 4)).tolist()
    steps = horizon if rng.random() < 0.5 else 1
    transitions = rng.random((steps, states, *actions, states)) ** 3
    transitions[(transitions < 0.2) & (transitions < transitions.max(axis=-1, keepdims=True))] = 0
    transitions /= transitions.sum(axis=-1, keepdims=True)
    rewards = rng.normal(rng.choice([-2, 0, 2]), 1, (len(actions), steps, states, *actions, rng.choice([1, states])))
    rewards = rewards.round() if rng.random() < 0.3 else rewards
    legal = [rng.random((states, count)) < 0.8 for count in actions]
    for mask in legal:
        mask[np.arange(states), rng.integers(mask.shape[1], size=states)] = True
    terminal, discount = [states - 1] * int(rng.random() < 0.5), float(rng.choice([1.0, 0.9]))
    rewards[:, :, terminal] = 0
    initial = rng.dirichlet(np.ones(states))
    settings = {"horizon": horizon, "initial": initial, "terminal": terminal, "discount": discount, "legal": legal}
    full = (horizon, states, *actions, states)
    return SimpleNamespace(
        game=drmg.MarkovGame.from_arrays(transitions, rewards, **settings),
        transitions=np.broadcast_to(transitions, full),
        rewards=np.broadcast_to(rewards, (len(actions), *full)),
        settings=settings,
        **settings,
    )


def random_joint(case, seed, product=False):
    rng, (horizon, states, *actions, _) = np.random.default_rng(seed), case.transitions.shape
    joint = np.ones((horizon, states, *actions)) if product else rng.random((horizon, states, *actions)) ** 4
    for agent, mask in enumerate(case.legal):
        shape = [count if other == agent else 1 for other, count in enumerate(actions)]
        joint = joint * (mask * rng.random((horizon, *mask.shape))).reshape(horizon, states, *shape)
    return joint / joint.sum(axis=tuple(range(2, joint.ndim)), keepdims=True)


def awkward_payoffs(rng, shape):
    """A stage game that is random, tied, clipped, constant-sum or has repeated actions, at any scale."""
    payoffs, style = rng.random((len(shape), *shape)), rng.integers(7)
    if style == 1:
        payoffs = np.floor(payoffs * rng.integers(2, 5))
    elif style == 2:
        payoffs = np.minimum(payoffs, rng.random())
    elif style == 3:
        payoffs = np.floor(payoffs * rng.choice([3, 1000]))
        payoffs[-1] = -payoffs[:-1].sum(axis=0)
    elif style == 4:
        for axis, count in enumerate(shape, 1):
            payoffs = np.take(payoffs, rng.integers(count, size=count), axis=axis)
    elif style == 5:
        payoffs = np.floor(payoffs * 3) + rng.random(payoffs.shape) * 10.0 ** rng.integers(-12, -3)
    return payoffs * 10.0 ** rng.choice([-12, 0, 0, 12])
