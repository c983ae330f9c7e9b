"""Seeded games, policies and balls that several test files use."""

import itertools
import os
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from oracles import Line, Table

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


TABLE_STYLES = ("sparse", "declared", "complete", "fixed", "absent states", "complete with absent states", "many")


def awkward_table(seed, style):
    """A game table for agents a and b, and its lines for `oracles.Table`. Play starts in 0 and ends in the last state.

    In the style "many", rows give a high reward of their own for reaching each of the 20 worst states.
    """
    rng = np.random.default_rng([seed, TABLE_STYLES.index(style)])
    count = 26 if style == "many" else int(rng.integers(3, 7))
    horizon = 3
    changing = "absent" in style or rng.random() < 0.5
    ending = count - 1
    acting = [[s for s in range(ending) if s in (0, step % ending) or rng.random() < 0.5] for step in range(horizon)]
    if "absent" not in style:
        acting = [list(range(ending))] * horizon
    declared = {"sparse": 0, "fixed": 0, "declared": 0.4, "absent states": 0.4, "many": 0.1}.get(style, 1)
    lines = []
    for step in range(horizon if changing else 1):
        reachable = [*(acting[step + 1] if step + 1 < horizon else set().union(*acting)), ending]
        named = sorted({ending}.union(*acting))
        for state, joint_action in itertools.product(acting[step], itertools.product("xy", "uv"[: 1 + seed % 2])):
            own = tuple(rng.normal(size=2).round(1) - (3 * (state < 20) if style == "many" else 0))
            targets = reachable if declared == 1 and seed % 3 == 0 else rng.choice(reachable, rng.integers(1, 4))
            targets = [*targets, ending] if state == 0 else targets
            outcomes = list(zip(targets, rng.dirichlet(np.ones(len(targets))), strict=True))
            for target in named:
                if rng.random() < (declared if target not in targets else 0.1 * (0 < declared < 1)):
                    outcomes.append((target, 0.0))
            for target, chance in outcomes:
                rewards = own if style == "fixed" else tuple(own + rng.normal(size=2).round(1))
                lines.append(Line(step, state, joint_action, int(target), chance, rewards))
            if style == "many" and rng.random() < 0.7:
                lines += [Line(step, state, joint_action, target, 0.0, (50.0, 40.0)) for target in range(20)]
    columns = ["step", "state", "action_a", "action_b", "next_state", "probability", "reward_a", "reward_b"]
    frame = pd.DataFrame([(*x[:2], *x.joint_action, *x[3:5], *x.rewards) for x in lines], columns=columns)
    if not changing:
        frame = frame.drop(columns="step")
        lines = [line._replace(step=step) for step in range(horizon) for line in lines]
    settings = {"horizon": horizon, "initial": 0, "discount": float(rng.choice([1.0, 0.9]))}
    game = drmg.MarkovGame.from_table(frame.sample(frac=1, random_state=seed), terminal=[ending], **settings)
    return SimpleNamespace(game=game, table=Table(lines), settings=settings, **settings)


def uniform_values(game, ball):
    """(states, agents) at step 0."""
    return drmg.evaluate(game, drmg.Policy.uniform(game.layout), ball).state_values[0]


def assert_table_values(case, ball, worst):
    """`worst(agent, key, p, v, next_states)` is the ball's oracle."""
    found = uniform_values(case.game, ball)
    for agent in range(2):
        wanted = case.table.uniform_values(agent, partial(worst, agent), case.discount)
        assert {state: found[case.game.states.index(state), agent] for state in wanted} == pytest.approx(
            wanted, abs=1e-7
        )


def one_agent_table(*lines, **more_columns):
    return pd.DataFrame(lines, columns=["state", "action", "next_state", "probability", "reward"]).assign(
        **more_columns
    )
