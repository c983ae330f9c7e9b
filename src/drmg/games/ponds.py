"""A game with continuous states, which can also be put on a grid."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any

import numpy as np

from drmg.model.errors import whole_number

if TYPE_CHECKING:
    from drmg.model.game import MarkovGame
    from drmg.model.simulator import Simulator

FARMS = ("east", "west")
ACTIONS = ("feed", "force", "sell")
START = (0.4, 0.4)
DEAD = (0.0, 0.0)
# Each action's usual effect on its farm's stock. Luck moves that by up to `LUCK` either way.
GROWTH = {"feed": 0.05, "force": -0.02, "sell": -0.2}
LUCK = 0.05
# Forcing may bring a bloom.
BLOOM = 0.6
BLOOM_CHANCE = {"feed": 0.0, "force": 0.17, "sell": 0.0}
FOULING = 0.02
LEAST_STOCK = 0.1
REWARD_RANGE = (0.0, 1.0)


def ponds(grid: int = 0, horizon: Any = 10) -> MarkovGame | Simulator:
    """Two fish farms share a lake, and each has a stock from 0 to 1. The states are continuous, unless `grid` is given.

    Feeding grows a stock steadily. Forcing it gambles on a bloom, and fouls the water for the neighbour.
    Selling pays well unless both sell. With `grid`, each stock takes that many values, and the game is a table.
    """
    from drmg.model.simulator import Simulator

    if whole_number("grid", grid, 0, 61):
        return _on_a_grid(whole_number("grid", grid, 6), horizon)
    actions = dict.fromkeys(FARMS, ACTIONS)
    lake = Simulator.from_function(
        _step, initial=START, actions=actions, horizon=horizon, terminal=[DEAD], reward_range=REWARD_RANGE
    )
    lake.fixed_rewards = True
    return lake


def _means_and_rewards(stocks: Any, joint: tuple[str, ...]) -> tuple[list[Any], list[Any]]:
    """The stocks may be numbers or arrays."""
    pairs = list(zip(stocks, joint, joint[::-1], strict=True))
    means = [stock + GROWTH[own] - FOULING * (other == "force") for stock, own, other in pairs]
    rewards = [stock * (0.5 + (own == "sell") * (0.2 if other == "sell" else 0.5)) for stock, own, other in pairs]
    return means, rewards


def _step(stocks: tuple[float, ...], joint: tuple[str, ...], rng: np.random.Generator) -> tuple[Any, list[float]]:
    means, rewards = _means_and_rewards(stocks, joint)
    after = [
        mean + LUCK * (2 * rng.random() - 1) + BLOOM * (rng.random() < BLOOM_CHANCE[own])
        for mean, own in zip(means, joint, strict=True)
    ]
    return DEAD if max(after) < LEAST_STOCK else tuple(min(max(stock, 0.0), 1.0) for stock in after), rewards


def _on_a_grid(points: int, horizon: Any) -> MarkovGame:
    """Each stock goes to the nearest point."""
    from drmg.model.coded_game import game_from_codes

    levels = np.linspace(0, 1, points)
    edges = np.concatenate([[-np.inf], (levels[1:] + levels[:-1]) / 2, [np.inf]])
    low = levels < LEAST_STOCK
    alive = ~np.outer(low, low).ravel()
    # All the dead states are one, which comes first.
    number = np.cumsum(alive) * alive
    stocks = np.array(list(itertools.product(levels, repeat=2)))[alive]

    def spread(means: Any) -> Any:
        return np.diff(np.clip((edges - means[:, None]) / (2 * LUCK) + 0.5, 0, 1))

    parts = []
    for places in itertools.product(range(len(ACTIONS)), repeat=2):
        joint = tuple(ACTIONS[place] for place in places)
        means, rewards = _means_and_rewards(stocks.T, joint)
        east, west = (
            (1 - BLOOM_CHANCE[own]) * spread(mean) + BLOOM_CHANCE[own] * spread(mean + BLOOM)
            for mean, own in zip(means, joint, strict=True)
        )
        chances = (east[:, :, None] * west[:, None]).reshape(len(stocks), -1)
        state, cell = np.nonzero(chances > 1e-12)
        taken = [np.full(len(state), place) for place in places]
        parts.append((state + 1, *taken, number[cell], chances[state, cell], rewards[0][state], rewards[1][state]))
    state, *columns = map(np.concatenate, zip(*parts, strict=True))
    states = [DEAD, *map(tuple, stocks.round(12).tolist())]
    return game_from_codes(
        states=states,
        agents=FARMS,
        actions=[ACTIONS] * 2,
        state=state,
        action=columns[:2],
        next_state=columns[2],
        probability=columns[3],
        reward=columns[4:],
        horizon=horizon,
        initial=states[1 + np.abs(stocks - START).sum(axis=1).argmin()],
        name="ponds",
        fixed_rewards=True,
    )
